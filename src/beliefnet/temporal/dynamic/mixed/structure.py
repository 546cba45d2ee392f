"""The two slices for a panel with numbers, or for an event log.

The learner of mixed tables takes pairs of neighbouring steps, and then the first steps. What is
most often asked of such a model, an event or the entry to an absorbing state, is then learned as a
target is: from every parent that it may have.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import compress

import numpy as np

from beliefnet.core import checks, progress
from beliefnet.core.errors import DataError, ModelError
from beliefnet.core.report import Report
from beliefnet.core.types import MISSING, Bools
from beliefnet.core.variable import Variable, earlier, previous
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.sequences import grid
from beliefnet.graphical.additive import columns_of
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.numeric import Numeric
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import count_tables
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.mixed_learning import MixedLearner
from beliefnet.network.structure.scores import score_of
from beliefnet.network.structure.search import algorithm_of
from beliefnet.network.structure.spec import SearchSpec
from beliefnet.regression.node import learn_node
from beliefnet.temporal.dynamic import persistence
from beliefnet.temporal.dynamic.history import WAIT, History
from beliefnet.temporal.dynamic.mixed.autoregression import extrapolating, walking
from beliefnet.temporal.dynamic.mixed.nodes import as_rows, log_likelihoods
from beliefnet.temporal.dynamic.mixed.runs import LEAST_FIRSTS
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.options import SearchOptions
from beliefnet.temporal.dynamic.persistence import (
    Persistence,
    observes,
    observes_all,
    one_back,
    within,
)
from beliefnet.temporal.dynamic.two_slice import TwoSlice

_MOST_EVENTS = 100  # states; a label with more is too slow as a target, and keeps its searched node


class MixedSearch:
    def __init__(
        self,
        domain: Sequence[Variable],
        steps: StepCodes,
        events: bool,
        step: grid.Step,
        options: SearchOptions,
    ) -> None:
        self.events = events
        self.domain, self.layout, self.options = domain, steps.layout, options
        columns = columns_of(domain, steps.codes, steps.numbers)
        self.lasting = Persistence.of(domain, columns, self.layout, options.declared)
        traits = self.lasting.traits
        now = self.lasting.completed(columns, self.layout)
        self.changing = [variable for variable in domain if variable.name not in traits]
        self.history = None
        if events:
            labels = [variable for variable in self.changing if not variable.numeric]
            event = max(labels, key=lambda variable: len(variable.states), default=None)
            self.history = History.of(event, now, self.layout)
        elif isinstance(step, timedelta):
            calendar = History.of_grid(self.layout, step.total_seconds())
            self.history = calendar if calendar.inputs else None
        if self.history:
            for made in self.history.inputs:
                if made.name in now:
                    raise DataError(f"the model makes its own {made.name!r}; rename that column")
            now |= self.history.observed(now, self.layout)
        self.inputs = self.history.inputs if self.history else ()
        self.columns = now | {previous(name): one_back(c, self.layout) for name, c in now.items()}
        self.both = [*domain, *map(earlier, self.changing), *self.inputs]
        """The variables, then what else they may depend on. A trait is read at its own step."""
        names = [variable.name for variable in self.both]
        rules = Constraints.of(names, left_out=map(previous, traits), **options.constraints)
        if rules.required[len(domain) :].any():
            raise ModelError("a required arc cannot point to the step before")
        self.first_rules = _among(rules, len(domain))
        is_child = np.isin(names, [variable.name for variable in self.changing])[:, None]
        self.rules = replace(
            rules, allowed=rules.allowed & is_child, required=rules.required & is_child
        )

    def run(self) -> tuple[TwoSlice, Report]:
        transition = self._transition()
        ends = persistence.labelled(self.lasting.ends, self.domain)
        history = self.history
        used = {parent for item in transition for parent in item.parents}
        if history and self.events:
            history = replace(history, wait=self._wait(history))
        elif used.isdisjoint(made.name for made in self.inputs):
            history = None
        net = TwoSlice(self._initial(), transition, ends, history)
        seen = {v.name: self._complete(net.later.distribution(v.name)) for v in self.changing}
        fit = float(log_likelihoods(net.later, self.columns, seen).sum())
        notes = tuple(self.lasting.notes(self.domain))
        return net, Report("regressions", 1, fit, True, (fit,), self.layout.steps, notes)

    def _transition(self) -> list[Distribution]:
        traits, absorbing, _ = self.lasting
        few = [v for v in self.changing if not v.numeric and len(v.states) <= _MOST_EVENTS]
        targets = [v for v in few if self.events or v.name in absorbing]
        nodes: dict[str, Distribution] = {}
        if len(self.changing) > 1 or len(targets) < len(self.changing):
            nodes = self._searched()
        for variable in self.domain:
            if variable.name in traits:
                nodes[variable.name] = persistence.trait_node(variable, traits[variable.name])
        with progress.task("fitting nodes", len(targets)) as advance:
            for variable in targets:
                nodes[variable.name] = self._target(variable, self._offered(variable, nodes))
                advance()
        return [nodes[variable.name] for variable in self.domain]

    def _complete(self, item: Distribution) -> Bools:
        """The later steps that observe a node's family."""
        return observes_all(self.columns, [item.name, *item.parents]) & ~self.layout.first_steps

    def _searched(self) -> dict[str, Distribution]:
        """A pair of steps says nothing of change unless both observe something that changes."""
        names = {variable.name for variable in self.changing} - self.lasting.ends.keys()
        rows = observes(self.columns, names) & observes(self.columns, [*map(previous, names)])
        if not rows.any():
            raise DataError("no two neighbouring steps are both observed; take a longer step=")
        nodes = self._network(self.both, rows, self.rules)
        return {item.name: self._extrapolating(item) for item in nodes[: len(self.domain)]}

    def _extrapolating(self, item: Distribution) -> Distribution:
        parents = [variable for variable in self.both if variable.name in item.parents]
        item = walking(item)
        return extrapolating(item, parents, self.columns, ~self.layout.first_steps, self.layout)

    def _initial(self) -> Sequence[Distribution]:
        """From the first steps. A variable that few of those observe brings in the steps at which
        it is first seen, and if they are few too, as in a single series, all the steps."""
        rows = self.layout.first_steps.copy()
        for variable in self.changing:
            seen = self.columns[variable.name].codes != MISSING
            if (seen & rows).sum() < LEAST_FIRSTS:
                past = persistence.carried(self.columns[previous(variable.name)], self.layout)
                rows |= seen & (past.codes == MISSING)
            if (seen & rows).sum() < LEAST_FIRSTS:
                rows |= seen & ~within(self.columns, self.lasting.ends)
        return self._network(self.domain, rows, self.first_rules)

    def _network(
        self, variables: Sequence[Variable], rows: Bools, rules: Constraints
    ) -> Sequence[Distribution]:
        """The nodes that the learner of tables finds for these rows."""
        columns = [self.columns[variable.name].at(rows) for variable in variables]
        cases = Cases(Dataset.of(variables, as_rows(columns)))
        score = score_of(self.options.score or "bic")
        algorithm = algorithm_of(self.options.method)
        named = self.options.score is not None or not algorithm.automatic
        seed = checks.seed(self.options.fitting.seed)
        spec = SearchSpec(cases, score, algorithm, rules, None, seed, None, int(rows.sum()), named)
        if not cases.dataset.numeric:
            graph = spec.search(cases.counter).parents
            return count_tables(cases.counter, graph, None).distributions
        learner = MixedLearner(spec)
        return (learner.gaussian_network or learner.additive_network()[0]).distributions

    def _offered(self, child: Variable, nodes: Mapping[str, Distribution]) -> list[Variable]:
        """The parents that a target may have beside the other `nodes`."""
        name, v = child.name, self.both.index(child)
        if self.rules.max_parents < len(self.both):  # which only the search knows how to keep
            searched = nodes.get(name) or self._searched()[name]
            own = [previous(name)] if name in self.lasting.absorbing else []
            kept = {*searched.parents, *own}
            return [parent for parent in self.both if parent.name in kept]
        now = {variable.name: self.columns[variable.name] for variable in self.changing}
        barred = _below(name, nodes) | self.lasting.unseen_on_entry(name, now, self.layout)
        allowed = self.rules.allowed[v] & ~np.isin(self.rules.names, [*barred])
        return list(compress(self.both, allowed | self.rules.required[v]))

    def _target(self, child: Variable, parents: Sequence[Variable]) -> Distribution:
        """From the steps that are at risk of a change. A gap in a parent counts as the last value
        that was observed."""
        before = previous(child.name)
        states = self.lasting.absorbing.get(child.name, [])
        stopped = {previous(name): own for name, own in self.lasting.ends.items()}
        at_risk = ~self.layout.first_steps & ~within(self.columns, stopped | {before: states})
        last = {p.name: persistence.carried(self.columns[p.name], self.layout) for p in parents}
        keep = list(compress(self.rules.names, self.rules.required[self.both.index(child)]))
        if states:
            keep.append(before)
        weights = at_risk.astype(float)
        fitted = learn_node(child, parents, self.columns, weights, keep=keep, completions=[last])
        return persistence.absorbing(fitted.distribution, states)

    def _wait(self, history: History) -> Numeric:
        parents = [earlier(variable) for variable in (*self.domain, *self.inputs)]
        weights = (~self.layout.first_steps).astype(float)
        columns = history.for_wait(self.columns)
        node = learn_node(Variable.number(WAIT), parents, columns, weights).distribution
        assert isinstance(node, Numeric)
        return node


def _among(rules: Constraints, size: int) -> Constraints:
    """For the first so many variables alone."""
    own = np.s_[:size, :size]
    return replace(
        rules,
        names=rules.names[:size],
        allowed=rules.allowed[own],
        required=rules.required[own],
        earlier=rules.earlier[own],
    )


def _below(name: str, nodes: Mapping[str, Distribution]) -> set[str]:
    """A variable and its descendants within a step."""
    found = {name}
    while True:
        children = {child for child, item in nodes.items() if found.intersection(item.parents)}
        if children <= found:
            return found
        found |= children
