"""Learning from experiments: each node, and its parents, from the rows in which it was not set.

A variable that was set still moves its effects, but no longer follows its causes, which is what
directs the arcs (Cooper and Yoo, 1999).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import ModelError
from beliefnet.core.graph import Parents
from beliefnet.core.report import Report
from beliefnet.core.types import MISSING, Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.data.chunks.resampling import bounded_sample, subsample
from beliefnet.graphical.distribution import Distribution
from beliefnet.inference.mixed.records import Effort, Evidence
from beliefnet.network.counting.counter import Counter, FamilyBatch
from beliefnet.network.network import Network
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import family_tables
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.experiments import Experiments
from beliefnet.network.structure.mixed.additive_score import AdditiveScorer
from beliefnet.network.structure.mixed.design import Design, NormalScores
from beliefnet.network.structure.mixed.gaps import first_completion, inflations
from beliefnet.network.structure.mixed.gram_score import GramScorer
from beliefnet.network.structure.mixed.graphs import find_graph
from beliefnet.network.structure.mixed.quick import quick_network
from beliefnet.network.structure.mixed_learning import MixedLearner
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import CountTables, Score, rounded
from beliefnet.network.structure.search import search_by
from beliefnet.network.structure.spec import SearchSpec

_ROUNDS = 3  # of drawing the gaps and learning again; each leaves about their share of the error


class ExperimentLearner:
    """`complete` is the table, or with gaps a sample of it in which they are drawn."""

    def __init__(self, spec: SearchSpec) -> None:
        assert spec.experiments
        self.spec, self.experiments = spec, spec.experiments
        self.complete, self.inflations, self.score = spec.dataset, None, 0.0
        sample = bounded_sample(spec.dataset)
        self.rows = sample.collect()
        self.design = _design(sample.variables, self.rows, self.experiments)
        if spec.cases.gappy.any():
            self.inflations = inflations(self.rows)
            first = first_completion(self.rows, self.design, spec.seed)
            self.complete = replace(sample, chunks=Chunks([first]))

    def network(self, prior: Prior) -> tuple[Network, Report]:
        """Without the column of interventions. Gaps are handled by stochastic EM."""
        if prior is not None and self.complete.numeric:
            raise ModelError("with interventions, a prior is for a table of labels alone")
        nodes = self._nodes(self.graph(self.complete), prior)
        rounds = 0 if self.inflations is None else _ROUNDS
        for done in range(rounds):
            self.complete = replace(self.complete, chunks=Chunks([self._drawn(nodes, done)]))
            nodes = self._nodes(self.graph(self.complete), prior)
        counts = zip(nodes, self.experiments.cases @ self.experiments.settings)
        were_set = ", ".join(f"{node.name!r} in {cases:,.0f}" for node, cases in counts if cases)
        notes = [f"cases in which a variable was set: {were_set or 'none'}"]
        if self.complete.rows < self.spec.dataset.rows:
            notes.append(f"the table has gaps, so {self.complete.rows:,} of its rows were used")
        del nodes[self.experiments.column]
        method = "nodes from the rows that did not set them"
        return Network(nodes), Report(method, 1 + rounds, self.score, notes=tuple(notes))

    def graph(self, complete: Dataset) -> Parents:
        spec = self.spec
        if complete.numeric:
            scorer = _MixedScorer(complete, self.experiments, self.design, spec.score)
            parents = find_graph(spec, scorer, self.inflations)
            self.score = scorer.total(parents)
            return parents
        size = len(complete.variables)
        tolls = np.zeros((size, size + 1))
        if not spec.named:  # among n variables, the prior odds of an arc are 1 to n squared
            tolls[:, :-1] = 2 * math.log(max(size - 1, 1))
        if self.inflations is not None:
            tolls[:, :-1] *= self.inflations
        counted = _LabelScorer(complete, self.experiments, spec.score, tolls)
        found = search_by(counted, spec.algorithm, spec.constraints, spec.start, spec.seed)
        self.score = found.score
        return found.parents

    def _nodes(self, parents: Parents, prior: Prior) -> list[Distribution]:
        nodes: dict[int, Distribution] = {}
        for group in self.experiments.groups():
            cases = Cases(self.experiments.natural(self.complete, group[0]))
            if self.complete.numeric:
                learner = MixedLearner(replace(self.spec, cases=cases))
                nodes |= zip(group, learner.nodes(learner.sample, parents, group))
            else:
                families = [(v, *parents[v]) for v in group]
                nodes |= zip(group, family_tables(cases.counter, families, prior))
        return [nodes[v] for v in range(len(parents))]

    def _drawn(self, nodes: list[Distribution], done: int) -> Rows:
        """Each row's gaps, from the network in which what its regime set has no parents."""
        rows, drawn = self.rows, self.complete.collect()
        codes = drawn.codes.copy()
        numbers = np.zeros((0, len(rows))) if drawn.numbers is None else drawn.numbers.copy()
        evidence = Evidence(rows.codes, numbers if rows.numbers is None else rows.numbers)
        net, roots = Network(nodes), self._roots
        gappy = (rows.codes == MISSING).any(axis=0)
        for regime, were_set in enumerate(self.experiments.settings):
            own = np.flatnonzero(gappy & (rows.codes[self.experiments.column] == regime))
            if len(own):
                cut = net.replace(*(roots[v] for v in np.flatnonzero(were_set)))
                effort = Effort(seed=self.spec.seed + done)
                draws = cut.mixed.draws(evidence.take(own), effort=effort, first_row=int(own[0]))
                possible = draws.log_evidence > -np.inf  # any other row keeps its last draw
                codes[:, own[possible]] = draws.codes[:, possible]
                numbers[:, own[possible]] = draws.numbers[:, possible]
        return replace(rows, codes=codes, numbers=numbers if len(numbers) else None)

    @cached_property
    def _roots(self) -> list[Distribution]:
        """Each variable as it is in all the rows, with no parents."""
        names = self.spec.constraints.names
        return quick_network(self.complete, Constraints.of(names, max_parents=0))


def _design(variables: Sequence[Variable], rows: Rows, experiments: Experiments) -> Design:
    """A number's scale is that of the rows that left it alone, and goes on straight past them."""
    design = Design.of(variables, rows)
    scales = dict(design.scales)
    for v, numbers in zip(design.scales, () if rows.numbers is None else rows.numbers):
        natural = numbers[~experiments.settings[rows.codes[experiments.column], v]]
        if len(natural) < len(numbers) and len(np.unique(natural[~np.isnan(natural)])) > 1:
            values, scores = scales[v] = NormalScores.of(natural, straight=False)
            if not scales[v].straight:
                reach = np.nanmax(numbers) - np.nanmin(numbers)
                rise = reach * np.ptp(scores) / np.ptp(values)
                scales[v] = NormalScores(_widened(values, reach), _widened(scores, rise))
    return replace(design, scales=scales)


def _widened(points: Floats, step: float) -> Floats:
    return np.r_[points[0] - step, points, points[-1] + step]


class _LabelScorer(Scorer):
    """`tolls` are [child, parent], with a last column for no parent."""

    def __init__(
        self, dataset: Dataset, experiments: Experiments, score: Score, tolls: Floats
    ) -> None:
        super().__init__(Counter(dataset), score)
        self.equivalent = False
        self._experiments, self._tolls = experiments, rounded(tolls, self.grid.shift)
        self._twins = Counter(experiments.with_twins(dataset))

    def on_sample(self, share: float) -> Scorer:
        sample = subsample(self.counter.dataset, share)
        return _LabelScorer(sample, self._experiments, self.score, self._tolls)

    def exact(self, batch: FamilyBatch) -> Floats:
        children, families = batch.children, batch.families.copy()
        families[:, 0] += len(self)
        scores = -batch.paid(self._tolls)
        for part, starts, counts in self._twins.count(batch._replace(families=families)):
            tables = CountTables(counts, starts, self.sizes[children[part]])
            scores[part] += self._penalised(tables, batch.select(part))
        return scores


class _MixedScorer(GramScorer):
    """The additive score, with a Gram matrix for each group of children."""

    def __init__(
        self, dataset: Dataset, experiments: Experiments, design: Design, score: Score
    ) -> None:
        super().__init__(dataset, design, score, float(experiments.cases.sum()))
        groups = experiments.groups()
        checks.fits_in_memory(8.0 * len(groups) * len(design.owners) ** 2, "so many interventions")
        self._parts = [
            (group, AdditiveScorer(experiments.natural(dataset, group[0]), design, score))
            for group in groups
        ]

    def exact(self, batch: FamilyBatch) -> Floats:
        scores = -rounded(batch.paid(self.tolls), self.grid.shift)
        for group, scorer in self._parts:
            if (own := np.isin(batch.children, group)).any():
                scores[own] += scorer.exact(batch.select(own))
        return scores
