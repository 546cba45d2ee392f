"""A network for a table with numbers: its graph, then the form of each node.

A table that a conditional Gaussian network describes gets one, which answers exactly. Any other
gets the graph of the additive score, and each family the simplest form that fits it.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from beliefnet.core import graph, progress
from beliefnet.core.graph import Parents
from beliefnet.core.report import Report
from beliefnet.core.types import Bools
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.graphical.additive import columns_of
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.network.counting.counter import Counter
from beliefnet.network.network import Network
from beliefnet.network.parameters.fit import family_tables, fit_network
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.structure.forms import choose_form
from beliefnet.network.structure.mixed import gaussian
from beliefnet.network.structure.mixed.additive_score import AdditiveScorer
from beliefnet.network.structure.mixed.conditional_score import MOST_LABELS, ConditionalScorer
from beliefnet.network.structure.mixed.design import Design
from beliefnet.network.structure.mixed.gaps import first_completion, inflations
from beliefnet.network.structure.mixed.graphs import find_graph
from beliefnet.network.structure.mixed.sample import bounded_sample
from beliefnet.network.structure.spec import SearchSpec
from beliefnet.regression.node import learn_node

# The chance that the tests of the residuals turn down what is normal: a whole table, or one node.
_TABLE_LEVEL, _NODE_LEVEL = 0.002, 0.05
_ROWS_PER_GROUP = 30  # with fewer, the effects of a number's labels are better added up and shrunk


def learn_mixed(spec: SearchSpec, prior: Prior, fitting: dict[str, Any]) -> BayesNet:
    """With a report. `fitting` has the options of `fit_network`."""
    learner = MixedLearner(spec)
    net = learner.gaussian_network or learner.additive_network()
    if spec.cases.gappy.any() or prior is not None:
        return fit_network(net, spec.cases, prior=prior, **fitting)
    return net.with_report(Report("regressions", 1, learner.score, True, (learner.score,)))


class MixedLearner:
    def __init__(self, spec: SearchSpec) -> None:
        self.spec, self.domain = spec, spec.dataset.variables
        self.rows = bounded_sample(spec.dataset).collect()
        self.straight = Design.of(self.domain, self.rows, straight=True)
        self.inflations = inflations(self.rows) if spec.cases.gappy.any() else None
        self.score = 0.0
        """Of the graph that was found last."""

    @cached_property
    def gaussian_network(self) -> Network | None:
        """The best conditional Gaussian network, if its residuals are as it says."""
        labels = [v for v in self.domain if len(v.states) > 1]
        if self.spec.named or len(labels) > MOST_LABELS or any(v.numeric for v in labels):
            return None
        if any(map(gaussian.is_coarse, np.asarray(self.rows.numbers))):
            return None
        sample = self.completed(self.straight)
        parents = self.graph(sample, self.straight)
        nodes = self._normals(sample, parents, self.straight.scales)
        suspects = self.spec.constraints.allowed & ~_descendants(parents)
        level = _TABLE_LEVEL / len(nodes)
        if gaussian.misfits(nodes, sample.collect(), self.straight, suspects, level):
            return None
        whole = self._whole(sample)
        if whole is not sample:
            parents = self.graph(whole, self.straight, parents)
            nodes = self._normals(whole, parents, nodes)
        return self._with_the_rest(nodes, sample, parents)

    def additive_network(self) -> Network:
        design = Design.of(self.domain, self.rows)
        sample = self.completed(design)
        if self.spec.named:
            parents = self.graph(self._whole(sample), self.straight)
        else:
            parents = self.graph(sample, design)
        plain = [v for v in design.scales if self._may_be_normal(v, parents[v])]
        nodes = self._normals(sample, parents, plain)
        if nodes:
            arcs = self.spec.constraints.first_graph(parents)
            for v in gaussian.misfits(nodes, sample.collect(), self.straight, arcs, _NODE_LEVEL):
                del nodes[v]
        if self._whole(sample) is not sample:
            nodes = self._normals(self._whole(sample), parents, nodes)
        return self._with_the_rest(nodes, sample, parents)

    def plain_search(self) -> tuple[Dataset, Callable[[Dataset], Parents]]:
        """The completed rows that the graph is searched for in, and that search."""
        straight = self.spec.named or self.gaussian_network is not None
        design = self.straight if straight else Design.of(self.domain, self.rows)
        sample = self.completed(design)
        return self._whole(sample) if straight else sample, partial(self.graph, design=design)

    def completed(self, design: Design) -> Dataset:
        rows = first_completion(self.rows, design, self.spec.seed)
        return replace(self.spec.dataset, chunks=Chunks([rows]), rows=len(rows))

    def graph(self, complete: Dataset, design: Design, start: Parents | None = None) -> Parents:
        """By the conditional Gaussian score for the straight design, or else the additive one."""
        kind = ConditionalScorer if design is self.straight else AdditiveScorer
        scorer = kind(complete, design, self.spec.score)
        parents = find_graph(self.spec, scorer, self.inflations, start)
        self.score = scorer.total(parents)
        return parents

    def _whole(self, sample: Dataset) -> Dataset:
        """All the rows, if they are complete and the sample is only some of them."""
        dataset = self.spec.dataset
        return sample if sample.rows == dataset.rows or self.inflations is not None else dataset

    def _may_be_normal(self, child: int, parents: Sequence[int]) -> bool:
        """A repeated value shows rounding or an atom, which a `Normal` node would not keep."""
        numbers = np.asarray(self.rows.numbers)[self.straight.numeric.searchsorted(child)]
        groups = math.prod(len(self.domain[v].states) for v in parents)
        words = any(self.domain[v].words for v in (child, *parents))
        if words or groups * _ROWS_PER_GROUP > len(numbers):
            return False
        return gaussian.most_repeats(numbers) == 1 and not gaussian.is_coarse(numbers)

    def _normals(
        self, complete: Dataset, parents: Parents, children: Collection[int]
    ) -> dict[int, Normal]:
        return {v: gaussian.normal_node(complete, self.straight, v, parents[v]) for v in children}

    def _with_the_rest(
        self, normals: dict[int, Normal], sample: Dataset, parents: Parents
    ) -> Network:
        """These nodes, a table for each label of labels, and an additive node for any other."""
        nodes: list[Distribution] = []
        counter = cache(lambda: Counter(self._whole(sample)))
        with progress.task("fitting nodes", len(parents)) as advance:
            for v, above in enumerate(parents):
                cells = math.prod(len(self.domain[m].states) for m in above)
                if v in normals:
                    nodes.append(normals[v])
                elif any(self.domain[m].numeric for m in (v, *above)):
                    nodes.append(self._additive(sample.collect(), v, above))
                elif self.spec.named or not above:
                    nodes += family_tables(counter(), [(v, *above)])
                elif len(above) == 1 or cells * _ROWS_PER_GROUP <= counter().weight:
                    nodes.append(choose_form(counter(), v, above))
                else:
                    nodes.append(self._additive(sample.collect(), v, above))
                advance()
        return Network(nodes)

    def _additive(self, rows: Rows, child: int, parents: Sequence[int]) -> Distribution:
        columns = columns_of(self.domain, rows.codes, rows.numbers)
        name = self.domain[child].name
        columns[name] = columns[name]._replace(codes=self.rows.codes[child])  # with its gaps
        required = self.spec.constraints.required[child]
        keep = [self.domain[v].name for v in parents if self.spec.named or required[v]]
        above = [self.domain[v] for v in parents]
        return learn_node(self.domain[child], above, columns, rows.weights, keep=keep).distribution


def _descendants(parents: Parents) -> Bools:
    """[variable, other], with each variable among its own."""
    below = np.eye(len(parents), dtype=np.bool_)
    for v in reversed(graph.topological_order(parents)):
        below[list(parents[v])] |= below[v]
    return below
