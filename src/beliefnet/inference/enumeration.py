"""Inference by enumeration: sum the product of the tables over every world. The oracle."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from beliefnet.core import text
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import Floats
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.evidence import Case

MOST_LOOKUPS = 20_000_000
MOST_TERMS_SHOWN = 10_000

World = tuple[int, ...]


class Enumeration:
    """Products are sums of logarithms here, so that a thousand findings do not underflow."""

    def __init__(self, model: GraphicalModel, case: Case) -> None:
        self.model, graph = model, model.factor_graph
        self.choices = [
            range(len(variable.states)) if code < 0 else [code]
            for variable, code in zip(model.domain, case.known.tolist())
        ]
        self.worlds = math.prod(map(len, self.choices))
        if self.worlds * len(graph) > MOST_LOOKUPS:
            raise TooLarge(
                f"enumeration would sum {text.count(self.worlds)} terms, past the limit of "
                f"{MOST_LOOKUPS // len(graph):,} for this model; use the junction tree"
            )
        self.factors: list[tuple[str, list[int], Floats]]
        if isinstance(model, BayesNet):
            families = enumerate(zip(model.variables, model.parent_indices))
            self.factors = [("P", [*above, v], model.table(name)) for v, (name, above) in families]
        else:
            self.factors = [
                ("f", graph.scope(f).tolist(), graph.table(f)) for f in range(len(graph))
            ]
        if case.likelihood is not None:
            weights = enumerate(np.split(case.likelihood, graph.state_starts[1:-1]))
            self.factors += [("L", [v], weight) for v, weight in weights if (weight != 1).any()]

    def terms(self) -> Iterator[tuple[World, list[float], float]]:
        """Each world that agrees with the evidence, its table entries, and their log product."""
        for world in product(*self.choices):
            entries = [table.item(*(world[v] for v in scope)) for _, scope, table in self.factors]
            yield world, entries, sum(map(math.log, entries)) if all(entries) else -math.inf

    def ask(self) -> tuple[float, Floats]:
        """The log evidence, and the marginals laid out by `state_starts`."""
        starts = self.model.factor_graph.state_starts
        firsts, sums = starts[: len(self.choices)], np.full(starts[-1], -math.inf)
        for world, _, log_term in self.terms():
            sums[firsts + world] = np.logaddexp(sums[firsts + world], log_term)
        log_evidence = float(np.logaddexp.reduce(sums[: starts[1]]))
        return log_evidence, np.exp(sums - log_evidence) if log_evidence > -math.inf else sums

    def working(self, targets: Sequence[int]) -> str:
        """The sums for each state of the targets, written out as in a textbook."""
        if self.worlds > MOST_TERMS_SHOWN:
            raise TooLarge(f"the working has {self.worlds:,} terms; {MOST_TERMS_SHOWN:,} are shown")
        groups: dict[str, list[tuple[World, list[float], float]]] = {}
        for term in self.terms():
            groups.setdefault(self._spell(term[0], targets), []).append(term)
        sums = {
            key: np.logaddexp.reduce([term[2] for term in terms]) for key, terms in groups.items()
        }
        total = np.logaddexp.reduce(list(sums.values()))
        lines = []
        for key, terms in groups.items():
            lines.append(f"P({key}, evidence) =" if key else "P(evidence) =")
            for i, (world, entries, log_term) in enumerate(terms):
                names = " ".join(self._name(kind, scope, world) for kind, scope, _ in self.factors)
                numbers = " * ".join(f"{entry:.6g}" for entry in entries)
                lines += [
                    f"  {'+' if i else ' '} {names}",
                    f"      = {numbers} = {_number(log_term)}",
                ]
            lines.append(f"  = {_number(sums[key])}")
        lines.append(f"P(evidence) = {' + '.join(map(_number, sums.values()))} = {_number(total)}")
        return "\n".join(
            lines
            + [f"P({key} | evidence) = {_number(s - total)}" for key, s in sums.items() if key]
        )

    def _spell(self, world: World, variables: Sequence[int]) -> str:
        domain = self.model.domain
        return text.plain(
            ", ".join(f"{domain[v].name}={domain[v].states[world[v]]}" for v in variables)
        )

    def _name(self, kind: str, scope: list[int], world: World) -> str:
        if kind == "P" and len(scope) > 1:
            return f"P({self._spell(world, scope[-1:])} | {self._spell(world, scope[:-1])})"
        return f"{kind}({self._spell(world, scope)})"


def _number(log: float) -> str:
    return f"{math.exp(log):.6g}" if abs(log) < 700 or math.isinf(log) else f"exp({log:.6g})"
