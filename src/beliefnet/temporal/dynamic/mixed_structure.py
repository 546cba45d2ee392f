"""The two slices for a panel with numbers, or for an event log.

The learner of mixed tables takes pairs of neighbouring steps, and then the first steps. What is
most often asked of such a model, an event or the entry to an absorbing state, is then learned as a
target is: from every parent that it may have.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from beliefnet.core import checks, progress
from beliefnet.core.errors import DataError, ModelError
from beliefnet.core.report import Report
from beliefnet.core.types import MISSING, Bools
from beliefnet.core.variable import Variable, earlier, previous
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.graphical.additive import Additive, Term, columns_of
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import count_tables
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.mixed_learning import MixedLearner
from beliefnet.network.structure.scores import score_of
from beliefnet.network.structure.search import algorithm_of
from beliefnet.network.structure.spec import SearchSpec
from beliefnet.regression.node import learn_node
from beliefnet.temporal.dynamic import persistence
from beliefnet.temporal.dynamic.autoregression import extrapolating
from beliefnet.temporal.dynamic.history import WAIT, History
from beliefnet.temporal.dynamic.nodes import at, log_likelihoods
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.persistence import Persistence, observes, one_back, within
from beliefnet.temporal.dynamic.structure import SearchOptions
from beliefnet.temporal.dynamic.two_slice import TwoSlice

_LEAST_FIRSTS = 30  # with fewer values of a variable at the first steps, all steps stand for them
_MOST_EVENTS = 100  # states; a label with more is too slow as a target, and keeps its searched node
_CERTAIN = 100.0  # the score of staying in an absorbing state, which outweighs any other terms


class MixedSearch:
    def __init__(
        self, domain: Sequence[Variable], steps: StepCodes, events: bool, options: SearchOptions
    ) -> None:
        self.domain, self.layout, self.options = domain, steps.layout, options
        columns = columns_of(domain, steps.codes, steps.numbers)
        self.lasting = traits, absorbing, _ = Persistence.of(domain, columns, self.layout)
        now = persistence.filled(columns, self.layout, traits, absorbing)
        self.changing = [variable for variable in domain if variable.name not in traits]
        self.history = None
        if events:
            labels = [variable for variable in self.changing if not variable.numeric]
            event = max(labels, key=lambda variable: len(variable.states), default=None)
            self.history = History.of(event, now, self.layout)
            now |= self.history.observed(now, self.layout)
        self.inputs = self.history.inputs if self.history else ()
        self.columns = now | {previous(name): one_back(c, self.layout) for name, c in now.items()}
        self.both = [*domain, *map(earlier, self.changing), *self.inputs]
        """The variables, then what else they may depend on. A trait is read at its own step."""
        names = [variable.name for variable in self.both]
        rules = Constraints.of(names, left_out=map(previous, traits), **options.constraints)
        self.first_rules = _among(rules, len(domain))
        is_child = np.isin(names, [variable.name for variable in self.changing])
        if rules.required[len(domain) :].any():
            raise ModelError("a required arc cannot point to the step before")
        is_child = is_child[:, None]
        self.rules = replace(
            rules, allowed=rules.allowed & is_child, required=rules.required & is_child
        )

    def run(self) -> tuple[TwoSlice, Report]:
        traits, absorbing, ends = self.lasting
        nodes = {
            v.name: persistence.trait_node(v, traits[v.name])
            for v in self.domain
            if v.name in traits
        }
        few = [v for v in self.changing if not v.numeric and len(v.states) <= _MOST_EVENTS]
        targets = [v for v in few if self.history or v.name in absorbing]
        if len(self.changing) > 1 or len(targets) < len(self.changing):
            nodes = self._searched() | nodes
        with progress.task("fitting nodes", len(targets)) as advance:
            for variable in targets:
                nodes[variable.name] = self._target(variable, nodes)
                advance()
        history = self.history and replace(self.history, wait=self._wait())
        transition = [nodes[variable.name] for variable in self.domain]
        net = TwoSlice(
            self._initial(), transition, persistence.labelled(ends, self.domain), history
        )
        seen = {
            item.name: self._observes_all([item.name, *item.parents])
            for item in transition
            if item.name not in traits
        }
        fit = float(log_likelihoods(net.later, self.columns, seen).sum()) if seen else 0.0
        notes = tuple(self.lasting.notes(self.domain))
        return net, Report("regressions", 1, fit, True, (fit,), self.layout.steps, notes)

    def _observes_all(self, names: Collection[str]) -> Bools:
        """Among the later steps."""
        seen = [self.columns[name].codes != MISSING for name in names]
        return np.all([~self.layout.first_steps, *seen], axis=0)

    def _searched(self) -> dict[str, Distribution]:
        """A pair of steps says nothing of change unless both observe something that changes."""
        names = {variable.name for variable in self.changing} - self.lasting.ends.keys()
        rows = observes(self.columns, names) & observes(self.columns, [*map(previous, names)])
        if not rows.any():
            raise DataError("no two neighbouring steps are both observed; take a longer step=")
        nodes = self._network(self.both, rows, self.rules)
        return {item.name: self._final(item) for item in nodes[: len(self.domain)]}

    def _final(self, item: Distribution) -> Distribution:
        follows_itself = previous(item.name) in item.parents and not item.variable.words
        if type(item) is not Numeric or not follows_itself:
            return item
        rows = self._observes_all([item.name, *item.parents])
        positions = np.flatnonzero(rows) - self.layout.starts[self.layout.owners[rows]]
        parents = [variable for variable in self.both if variable.name in item.parents]
        return extrapolating(item, parents, at(self.columns, rows), positions)

    def _initial(self) -> Sequence[Distribution]:
        rows = self.layout.first_steps
        if (
            min(
                (self.columns[v.name].codes[rows] != MISSING).sum()
                for v in self.changing or self.domain
            )
            < _LEAST_FIRSTS
        ):
            rows = rows | ~within(self.columns, self.lasting.ends)
        return self._network(self.domain, rows, self.first_rules)

    def _network(
        self, variables: Sequence[Variable], rows: Bools, rules: Constraints
    ) -> Sequence[Distribution]:
        columns = at({variable.name: self.columns[variable.name] for variable in variables}, rows)
        codes = np.array([column.codes for column in columns.values()], np.int16)
        numbers = [column.numbers for column in columns.values() if column.numbers is not None]
        cases = Cases(
            Dataset.of(variables, Rows(codes, numbers=np.array(numbers) if numbers else None))
        )
        score, algorithm = score_of(self.options.score or "bic"), algorithm_of(self.options.method)
        named = self.options.score is not None or not algorithm.automatic
        seed = checks.seed(self.options.fitting.seed)
        spec = SearchSpec(cases, score, algorithm, rules, None, seed, None, rows.sum(), named)
        if not numbers:
            return count_tables(
                cases.counter, spec.search(cases.counter).parents, None
            ).distributions
        learner = MixedLearner(spec)
        return (learner.gaussian_network or learner.additive_network()[0]).distributions

    def _target(self, child: Variable, nodes: Mapping[str, Distribution]) -> Distribution:
        """From the steps that are at risk of a change. A gap in the step before counts as the last
        value that was observed."""
        name, columns = child.name, self.columns
        states = self.lasting.absorbing.get(name, [])
        rows = self._observes_all([name]) & ~within(columns, {previous(name): states})
        rows &= ~within(columns, {previous(n): own for n, own in self.lasting.ends.items()})
        v = self.both.index(child)
        required = {p.name for p, needed in zip(self.both, self.rules.required[v]) if needed}
        offered = {p.name for p, allowed in zip(self.both, self.rules.allowed[v]) if allowed}
        offered -= _below(name, nodes)
        if states:  # the step of a death has no readings, and a drawn one must not cause it
            offered -= {variable.name for variable in self.changing} - required
        if self.rules.max_parents < len(self.both) and name in nodes:
            offered = set(nodes[name].parents)
        parents = [variable for variable in self.both if variable.name in offered]
        past = {previous(variable.name) for variable in self.changing} & offered
        last = {n: persistence.carried(columns[n], self.layout) for n in past}
        keep = required | ({previous(name)} & offered if states else set())
        node = learn_node(
            child, parents, columns, rows.astype(float), keep=keep, completions=[last]
        ).distribution
        assert isinstance(node, Softmax)
        if not states or previous(name) not in node.parents:
            return node
        stay = np.diag(_CERTAIN * np.isin(np.arange(len(child.states)), states))
        change = Additive(np.zeros(len(stay)), (Term(previous(name), stay),))
        return node.corrected(change, float(rows.sum()))

    def _wait(self) -> Numeric:
        parents = [earlier(variable) for variable in (*self.domain, *self.inputs)]
        weights = (~self.layout.first_steps).astype(float)
        node = learn_node(Variable.number(WAIT), parents, self.columns, weights).distribution
        assert isinstance(node, Numeric)
        return node


def _among(rules: Constraints, size: int) -> Constraints:
    """For the first so many variables alone."""
    own = np.s_[:size, :size]
    arcs = rules.allowed[own], rules.required[own]
    return Constraints(rules.names[:size], *arcs, rules.max_parents, rules.earlier[own])


def _below(name: str, nodes: Mapping[str, Distribution]) -> set[str]:
    """A variable and its descendants within a step."""
    found = {name}
    while more := {n for n, item in nodes.items() if not found.isdisjoint(item.parents)} - found:
        found |= more
    return found
