"""A network for a table with numbers: its graph, then the form of each node.

A table that a conditional Gaussian network describes gets one, which answers exactly. Any other
gets the graph of the additive score, and each family the simplest form that fits it.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from beliefnet.core.graph import Parents, topological_order
from beliefnet.core.report import Report
from beliefnet.core.types import Bools
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.data.chunks.resampling import bounded_sample
from beliefnet.graphical.additive import columns_of
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.table import Table
from beliefnet.network.counting.shrinkage import leave_one_out
from beliefnet.network.network import Network
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import family_tables, fit_network
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.parameters.revision import with_observed_ranges
from beliefnet.network.structure.label_nodes import MANY_STATES, choose_form
from beliefnet.network.structure.mixed import gaussian, linear
from beliefnet.network.structure.mixed.additive_score import MOST_CURVED, AdditiveScorer
from beliefnet.network.structure.mixed.conditional_score import MOST_LABELS, ConditionalScorer
from beliefnet.network.structure.mixed.design import Design
from beliefnet.network.structure.mixed.doubts import HARM, entangled, ill_suited, selective
from beliefnet.network.structure.mixed.gaps import first_completion, inflations
from beliefnet.network.structure.mixed.graphs import find_graph
from beliefnet.network.structure.mixed.parity import with_interactions
from beliefnet.network.structure.spec import WIDE, SearchSpec
from beliefnet.regression.node import learn_node, side_by_side

# The chance that the tests of the residuals turn down what is normal: a whole table, or one node.
_TABLE_LEVEL, _NODE_LEVEL = 0.002, 0.05
_LEAST_TOL = 1e-3  # each pass of Monte Carlo EM learns nodes again, which is slow and noisy
_MOST_ADDITIVE = 1000  # variables; an additive node takes up to a tenth of a second to learn
_ROWS_PER_GROUP = 30  # with fewer, the effects of a number's labels are better added up and shrunk


def learn_mixed(spec: SearchSpec, prior: Prior, fitting: dict[str, Any]) -> tuple[Network, Report]:
    """`fitting` has the options of `fit_network`."""
    learner = MixedLearner(spec)
    net, cases, notes = learner.gaussian_network, spec.cases, learner.notes
    unsettled = np.full(len(learner.domain), cases.gappy.any())
    if net is None:
        net, unsettled = learner.additive_network()
        if cases.gappy.any():
            net = with_observed_ranges(net, None, range(len(net.domain)), learner.sample.chunks)
        if learner.sample.rows < spec.dataset.rows:
            notes.append(f"the graph and its additive nodes are from {learner.sample.rows:,} rows")
            cases = Cases(learner.sample) if cases.gappy.any() else cases
    if unsettled.any() and prior is None and entangled(net, learner.rows):
        unsettled[:] = False
        notes.append("rows have too many related gaps for EM, so nodes are from one draw of them")
    report = Report("regressions", 1, learner.score, True, (learner.score,))
    if unsettled.any() or prior is not None:
        nodes = zip(net.distributions, unsettled)
        fixed = [node.name for node, open_ in nodes if not (open_ or isinstance(node, Table))]
        if not learner.gaussian_network:
            fitting = fitting | {"tol": max(fitting["tol"], _LEAST_TOL)}
            if not learner.selective.any():  # with no bias to undo, long runs only overfit
                fitting["least_gain"] = float(HARM * cases.weight * unsettled.sum())
        fitted = fit_network(net, cases, prior=prior, fixed=fixed, **fitting)
        assert fitted.report
        # An M-step that chooses other terms may never get back to where it started.
        if prior is not None or fitted.report.objective >= fitted.report.trace[0]:
            net, report = fitted, fitted.report
    return net, replace(report, notes=(*notes, *report.notes))


class MixedLearner:
    def __init__(self, spec: SearchSpec) -> None:
        self.spec, self.domain = spec, spec.dataset.variables
        self.sample = bounded_sample(spec.dataset)
        self.rows = self.sample.collect()
        self.design_effects = spec.dataset.design_effects
        self.straight = Design.of(self.domain, self.rows, straight=True)
        self.inflations = inflations(self.rows) if spec.cases.gappy.any() else None
        self.score = 0.0
        """Of the graph that was found last."""
        self.selective = np.zeros(len(self.domain), np.bool_)
        """The variables of the additive network whose gaps go with the values of others."""
        self.notes: list[str] = []

    @cached_property
    def gaussian_network(self) -> Network | None:
        """The best conditional Gaussian network, if its residuals are as it says."""
        labels = [v for v in self.domain if len(v.states) > 1]
        if self.spec.named or len(labels) > MOST_LABELS or any(v.numeric for v in labels):
            return None
        if any(map(gaussian.is_coarse, np.asarray(self.rows.numbers))):
            return None
        spec = self.widened if len(labels) > 1 else self.spec  # the tests catch other interactions
        completed = self.completed(self.straight)
        parents = self.graph(spec, self.straight, completed)
        nodes = self._normals(completed, parents, self.straight.scales)
        suspects = spec.constraints.first_graph(parents)
        if len(nodes) <= MOST_CURVED:
            suspects = spec.constraints.allowed & ~_descendants(parents)
        level = _TABLE_LEVEL / len(nodes)
        misfits = gaussian.misfits(nodes, completed.collect(), self.straight, suspects, level)
        if next(misfits, None) is not None:
            return None
        if (whole := self._whole(completed)) is not completed:
            parents = self.graph(spec, self.straight, whole, parents)
            nodes = self._normals(whole, parents, nodes)
        return Network(self._with_the_rest(nodes, completed, parents, range(len(parents))))

    def additive_network(self) -> tuple[Network, Bools]:
        """The network, and the variables whose nodes still need EM."""
        design = Design.of(self.domain, self.rows)
        completed = self.completed(design)
        if len(self.domain) > _MOST_ADDITIVE and not self.spec.named:
            return self._linear_network(design, completed), np.zeros(len(self.domain), np.bool_)
        if self.spec.named:
            parents = self.graph(self.spec, self.straight, self._whole(completed))
        else:
            parents = self.graph(self.widened, design, completed)
        net = Network(self.nodes(completed, parents, range(len(parents))))
        if self.inflations is None:
            return net, np.zeros(len(parents), np.bool_)
        self.selective = selective(self.rows, design)
        unsettled = self.selective.copy()
        if len(parents) <= WIDE:  # among more, only a bias repays the minutes of Monte Carlo EM
            unsettled |= ill_suited(net, self.rows, completed.collect())
        return net, unsettled

    def nodes(
        self, completed: Dataset, parents: Parents, children: Sequence[int]
    ) -> list[Distribution]:
        """Each of these in the simplest form that fits it."""
        plain = [v for v in children if self.domain[v].numeric]
        plain = [v for v in plain if self._may_be_normal(v, parents[v])]
        nodes, rows = self._normals(completed, parents, plain), completed.collect()
        if nodes:
            arcs = self.spec.constraints.first_graph(parents)
            for v in list(gaussian.misfits(nodes, rows, self.straight, arcs, _NODE_LEVEL)):
                del nodes[v]
        if (whole := self._whole(completed)) is not completed:
            nodes = self._normals(whole, parents, nodes)
        return self._with_the_rest(nodes, completed, parents, children)

    def plain_search(self) -> tuple[Dataset, Callable[[Dataset], Parents]]:
        """The completed rows that the graph is searched for in, and that search."""
        spec = self.spec if self.spec.named else self.widened
        if spec.named or self.gaussian_network:
            whole = self._whole(self.completed(self.straight))
            return whole, partial(self.graph, spec, self.straight)
        design = Design.of(self.domain, self.rows)
        return self.completed(design), partial(self.graph, spec, design)

    @cached_property
    def widened(self) -> SearchSpec:
        """With the arcs of interactions that have no main effect."""
        return replace(self.spec, constraints=with_interactions(self.spec, self.rows))

    def completed(self, design: Design) -> Dataset:
        rows = first_completion(self.rows, design, self.spec.seed)
        return replace(self.sample, chunks=Chunks([rows]))

    def graph(
        self, spec: SearchSpec, design: Design, complete: Dataset, start: Parents | None = None
    ) -> Parents:
        """By the conditional Gaussian score for the straight design, or else the additive one."""
        kind = ConditionalScorer if design is self.straight else AdditiveScorer
        scorer = kind(complete, design, spec.score)
        parents = find_graph(spec, scorer, self.inflations, start)
        self.score = scorer.total(parents)
        return parents

    def _linear_network(self, design: Design, completed: Dataset) -> Network:
        scorer = AdditiveScorer(completed, design, self.spec.score, curves=False)
        graph = find_graph(self.spec, scorer, self.inflations)
        self.score = scorer.total(graph)
        self.notes.append(f"with over {_MOST_ADDITIVE:,} variables, nodes have no curves or pairs")
        columns = columns_of(self.domain, self.rows.codes, self.rows.numbers)
        rows = completed.collect()
        nodes: list[Distribution] = []
        for v, (variable, parents) in enumerate(zip(self.domain, graph)):
            if variable.numeric:
                nodes.append(linear.number_node(scorer, v, parents, columns[variable.name]))
            elif len(parents) <= 1 and (table := self._table(v, parents)):
                nodes.append(table)
            else:
                nodes.append(linear.label_node(scorer, v, parents, rows, self.rows.codes[v]))
        return Network(nodes)

    def _whole(self, completed: Dataset) -> Dataset:
        """All the rows, if they have no gaps and the sample is only some of them."""
        dataset = self.spec.dataset
        return dataset if completed.rows < dataset.rows and self.inflations is None else completed

    def _may_be_normal(self, child: int, parents: Sequence[int]) -> bool:
        """A repeated value shows rounding or an atom, which a `Normal` node would not keep."""
        members = [child, *(v for v in parents if self.domain[v].numeric)]
        numbers, *above = np.asarray(self.rows.numbers)[self.straight.numeric.searchsorted(members)]
        groups = math.prod(len(self.domain[v].states) for v in parents)
        words = any(self.domain[v].words for v in (child, *parents))
        if words or groups * _ROWS_PER_GROUP > len(numbers) or any(map(gaussian.is_extreme, above)):
            return False
        return gaussian.most_repeats(numbers) == 1 and not gaussian.is_coarse(numbers)

    def _normals(
        self, complete: Dataset, parents: Parents, children: Collection[int]
    ) -> dict[int, Normal]:
        return gaussian.normal_nodes(complete, self.straight, parents, children)

    def _with_the_rest(
        self,
        normals: dict[int, Normal],
        completed: Dataset,
        parents: Parents,
        children: Sequence[int],
    ) -> list[Distribution]:
        """These nodes, a table for each label of labels, and an additive node for any other."""
        simple = {v: normals.get(v) or self._table(v, parents[v]) for v in children}
        rest, rows = [v for v in children if simple[v] is None], completed.collect()

        def additive(v: int) -> Distribution:
            return self._additive(rows, v, parents[v])

        learned = dict(zip(rest, side_by_side(additive, rest, len(rest), len(rows))))
        return [simple[v] or learned[v] for v in children]

    def _table(self, child: int, parents: Sequence[int]) -> Distribution | None:
        """From the rows that observe the family, if it is labels alone and not too large."""
        if any(self.domain[v].numeric for v in (child, *parents)):
            return None
        counter = self.spec.cases.counter
        if self.spec.named or not parents:
            return family_tables(counter, [(child, *parents)])[0]
        groups = math.prod(len(self.domain[v].states) for v in parents)
        small = len(parents) == 1 or groups * _ROWS_PER_GROUP <= counter.weight
        if small:
            return choose_form(counter, child, parents)
        if len(self.domain[child].states) > MANY_STATES:
            return self._table_of_one(child, parents)
        return None

    def _table_of_one(self, child: int, parents: Sequence[int]) -> Distribution:
        """With the parents that are required, or else with the one that predicts best."""
        counter = self.spec.cases.counter
        kept = np.flatnonzero(self.spec.constraints.required[child]).tolist()
        if not kept:
            values = leave_one_out(counter, np.array([(child, parent) for parent in parents]))[0]
            kept = [parents[int(values.argmax())]]
        return choose_form(counter, child, kept)

    def _additive(self, rows: Rows, child: int, parents: Sequence[int]) -> Distribution:
        columns = columns_of(self.domain, rows.codes, rows.numbers)
        name = self.domain[child].name
        columns[name] = columns[name]._replace(codes=self.rows.codes[child])  # with its gaps
        required = self.spec.constraints.required[child]
        keep = [self.domain[v].name for v in parents if self.spec.named or required[v]]
        above = [self.domain[v] for v in parents]
        effect = self.design_effects[child]
        fitted = learn_node(
            self.domain[child], above, columns, rows.weights, keep=keep, design_effect=effect
        )
        return fitted.distribution


def _descendants(parents: Parents) -> Bools:
    """[variable, other], with each variable among its own."""
    below = np.eye(len(parents), dtype=np.bool_)
    for v in reversed(topological_order(parents)):
        below[list(parents[v])] |= below[v]
    return below
