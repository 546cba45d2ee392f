"""The Bayesian network that users call."""

from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np

from beliefnet.core import graph, text
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.labels import is_gap
from beliefnet.graphical.table import Table
from beliefnet.inference.evidence import Given, by_name
from beliefnet.network.advising import Advising
from beliefnet.network.asking import Names
from beliefnet.network.predicting import Predicting

_KEPT_INTERVENTIONS = 16


class Network(Predicting, Advising):
    """A Bayesian network: named variables, and a conditional distribution for each.

    Build one from `Table`s, or get one from `load` or `learn`. It is immutable: `fit`, `update`,
    `replace` and `intervene` return a new one.
    """

    def intervene(self, do: Given) -> Self:
        """The network in which these variables are cut from their parents and set to a state."""
        settings = by_name(do, "do").items()
        codes = frozenset((name, self.variable(name).code(state)) for name, state in settings)
        if (cut := self._interventions.get(codes)) is None:
            variables = [(self.variable(name), code) for name, code in codes]
            cut = self.replace(
                *(Table(v.name, v, np.arange(len(v.states)) == c) for v, c in variables)
            )
            if len(self._interventions) >= _KEPT_INTERVENTIONS:
                self._interventions.clear()
            self._interventions[codes] = cut
        return cut

    @cached_property
    def _interventions(self) -> dict[frozenset[tuple[str, int]], Self]:
        return {}

    def markov_blanket(self, name: str) -> tuple[str, ...]:
        """The variables that, once known, make all others irrelevant to this one."""
        blanket = graph.markov_blanket(self.parent_indices, self.index(name))
        return tuple(self.variables[v] for v in sorted(blanket))

    def d_separated(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Whether the graph alone makes `first` and `second` independent once `given` is known."""
        sources, observed = self._positions(first), self._positions(given)
        if both := set(observed) & {*sources, *self._positions(second)}:
            raise BeliefnetError(f"{self.variables[min(both)]!r} is both asked about and given")
        connected = graph.d_connected(self.parent_indices, sources, observed)
        return connected.isdisjoint(self._positions(second))

    def describe(self, name: str) -> str:
        """One variable's distribution, as a table for people."""
        return self.distribution(name).describe(self.parent_variables(name))

    def __str__(self) -> str:
        title = f"{text.plain(self.name)}: " if self.name else ""
        size = f"{len(self.domain):,} variables, {len(self.arcs):,} arcs"
        rows = [
            [d.name, ", ".join(d.parents) or "-", _brief(list(map(str, d.states)))]
            for d in self.distributions
        ]
        table = text.columns([["variable", "parents", "states"], *rows])
        return f"{title}{size}, {self.free_parameters:,} free parameters\n{table}"

    def _findings(self, given: Given | None) -> Given:
        given = given if type(given) is dict else by_name(given)
        if not self._indicators:
            return given
        # A value that is given was observed, and one given as None was not.
        watched = ((name, flag) for name, flag in self._indicators.items() if name in given)
        return {flag: self.states(flag)[not is_gap(given[name])] for name, flag in watched} | given


def _brief(states: list[str], room: int = 50) -> str:
    ends = accumulate(len(state) + 2 for state in states)
    shown = max(1, sum(end - 2 <= room for end in ends))
    return ", ".join(states[:shown]) + (f", ... ({len(states)})" if shown < len(states) else "")
