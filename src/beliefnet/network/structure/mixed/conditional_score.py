"""The conditional Gaussian score: numbers are jointly normal in each configuration of the labels.

A family's likelihood is that of all its members over that of its parents. For a number this is a
regression in each configuration, and for a label of labels a table: the usual score. It also
serves a label whose parents are numbers (Andrews, Ramsey and Cooper, 2018).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.errors import BeliefnetError, TooLarge, listing
from beliefnet.core.graph import Parents
from beliefnet.core.types import Floats, Ints
from beliefnet.data.chunks.dataset import Dataset, effective_cells
from beliefnet.data.chunks.resampling import bounded_sample
from beliefnet.network.counting.counter import NONE, FamilyBatch, families_of
from beliefnet.network.structure.mixed.design import Design, covariances, grouped_grams
from beliefnet.network.structure.mixed.determinants import Moments, scores_of_sets
from beliefnet.network.structure.mixed.gaps import first_completion
from beliefnet.network.structure.mixed.gram_score import GramScorer
from beliefnet.network.structure.mixed.insertion import Terms
from beliefnet.network.structure.scores import Score, rounded

MOST_LABELS = 6  # for `terms`, which takes a pass over the rows for every set of them
_ROWS_PER_GROUP = 8  # on average; no search tries a family that has fewer
_MOST_KEPT, _MOST_AT_ONCE = 1 << 21, 1 << 26  # entries of Gram matrices: 16 and 512 MB
_ENTROPY = (1 + math.log(2 * math.pi)) / 2  # of a standard normal

Labels = tuple[int, ...]


def score_graph(dataset: Dataset, parents: Parents, score: Score) -> float:
    """A graph's score. Gaps are filled by draws."""
    if not score.is_likelihood:
        raise BeliefnetError(
            f"the score {score.name!r} is for tables of counts; a network with numbers takes "
            "'bic', 'mdl', 'aic' or 'loglik'"
        )
    design = Design.of(dataset.variables, bounded_sample(dataset).collect(), straight=True)
    complete = replace(dataset, chunks=dataset.chunks.map(first_completion, design, 0))
    return ConditionalScorer(complete, design, score).total(parents)


class ConditionalScorer(GramScorer):
    """For complete rows, and a design whose scales are straight."""

    def __init__(self, dataset: Dataset, design: Design, score: Score) -> None:
        self.dataset, self.design = dataset, design
        self._states = np.array([len(v.states) for v in design.variables] + [1], np.float64)
        self._kept: dict[Labels, Floats] = {}
        super().__init__(dataset, design, score, self._grams((), design.numeric)[0, 0, 0])
        self._most_groups = max(self.cases / _ROWS_PER_GROUP, self._states.max())
        self._entropies = np.zeros(len(self))
        """Of each number in its own unit, if it were normal and alone."""
        for v, scale in design.scales.items():
            self._entropies[v] = _ENTROPY + math.log(scale.values[1] - scale.values[0])

    def __call__(self, batch: FamilyBatch, floors: Floats | float = -np.inf) -> Floats:
        cells = self._states[batch.families].prod(axis=1)[batch.owners] * self._states[batch.extras]
        hopeful = cells <= self._most_groups
        scores = np.full(len(hopeful), -np.inf)
        scores[hopeful] = self.exact(batch.select(hopeful))
        return scores

    def exact(self, batch: FamilyBatch) -> Floats:
        shift = self.grid.shift
        return rounded(self._plain(batch, shift) - batch.paid(self.tolls), shift)

    def total(self, parents: Parents) -> float:
        """The textbook's score: with no tolls, and not rounded."""
        return math.fsum(self._plain(FamilyBatch.plain(families_of(parents)), 0.0))

    def _plain(self, batch: FamilyBatch, shift: float) -> Floats:
        """The penalised likelihood of each family. Each joint one is put on the grid of `shift`."""
        members = np.column_stack([batch.families[batch.owners, 1:], batch.extras, batch.children])
        joint = self._joint(members)
        labelled = self._states[batch.children] > 1  # the parents alone then have other groups
        joint[labelled, 0] = self._joint(members[labelled, :-1])[:, 1]
        without, within = rounded(joint, shift).T
        return within - without - self.cases * self._entropies[batch.children]

    def terms(self) -> Terms:
        """With the groups of every set of labels that is worth trying, and has room."""
        labels, numbers = np.flatnonzero(self._states > 1).tolist(), self.design.numeric
        masks = range(1 << len(labels))
        sets = [tuple(v for i, v in enumerate(labels) if mask >> i & 1) for mask in masks]
        most = min(self._most_groups, _MOST_KEPT / (len(numbers) + 1) ** 2 / max(len(labels), 1))
        usable = [own if self._cells(own) <= max(most, 1) else None for own in sets]
        moments = self._moments(usable, numbers)
        moments.bits[labels] = 1 << np.arange(len(labels))
        tolls = rounded(self.tolls, self.grid.shift)
        curves, ceilings = np.full(tolls.shape, NONE), np.full(len(self), np.inf)
        return Terms(moments, curves, ceilings, tolls, self.grid.shift)

    def _joint(self, members: Ints) -> Floats:
        """The score of each set in its own labels' groups, without and with its last member."""
        joint = np.empty((len(members), 2))
        labels = np.sort(np.where(self._states[members] > 1, members, NONE), axis=1)
        order = np.lexsort(labels.T)
        firsts = np.flatnonzero(np.diff(labels[order], axis=0).any(axis=1)) + 1
        for part in np.split(order, firsts) if len(order) else ():
            own = tuple(v for v in labels[part[0]].tolist() if v != NONE)
            numbers = self.design.numeric
            if not self._has_room(own):
                numbers = np.intersect1d(numbers, members[part])
            moments = self._moments([own], numbers) if own else self._pooled
            joint[part] = scores_of_sets(moments, members[part])
        return joint

    @cached_property
    def _pooled(self) -> Moments:
        return self._moments([()], self.design.numeric)

    def _moments(self, sets: Sequence[Labels | None], numbers: Ints) -> Moments:
        """A mask for each set, whose score is -inf if the set is None."""
        grams = [self._grams(own, numbers) if own is not None else None for own in sets]
        pooled = next(own for own in grams if own is not None).sum(axis=0, keepdims=True)
        stacks, spans = [pooled], np.zeros((len(sets), 2), np.int64)
        constants, prices = np.full(len(sets), -np.inf), np.zeros(len(sets))
        for mask, stack in enumerate(grams):
            if stack is not None:
                groups = self._effective_cells(sets[mask] or ())
                prices[mask] = self.score.penalty(self.cases) * groups
                seen = stack[stack[:, 0, 0] > 0]
                constants[mask] = seen[:, 0, 0] @ np.log(seen[:, 0, 0] / self.cases) - prices[mask]
                first = sum(map(len, stacks))
                spans[mask] = (first, first + len(seen)) if sets[mask] else (0, 1)
                stacks.append(seen if sets[mask] else seen[:0])
        whole = np.concatenate(stacks)
        starts = offsets(np.isin(np.arange(len(self)), numbers).astype(np.int64))
        weights, bits = whole[:, 0, 0].copy(), np.zeros(len(self), np.int64)
        return Moments(covariances(whole), weights, spans, constants, prices, starts, bits)

    def _grams(self, labels: Labels, numbers: Ints) -> Floats:
        """One pass over the rows, unless the result was kept."""
        if labels in self._kept:
            return self._kept[labels]
        if self._cells(labels) * (len(numbers) + 1) ** 2 > _MOST_AT_ONCE:
            names = listing(self.design.variables[v].name for v in labels)
            raise TooLarge(f"a family with the labels {names} has too many configurations to score")
        grams = self.dataset.chunks.total(grouped_grams, self.design, labels, numbers.tolist())
        if self._has_room(labels):
            self._kept[labels] = grams
        return grams

    def _has_room(self, labels: Labels) -> bool:
        """Whether the Gram matrices of all the numbers are kept for these labels, or can be."""
        room = _MOST_KEPT - sum(grams.size for grams in self._kept.values())
        needed = self._cells(labels) * (len(self.design.numeric) + 1) ** 2
        return not labels or labels in self._kept or needed <= room

    def _effective_cells(self, labels: Labels) -> float:
        if not self.dataset.survey:
            return self._cells(labels)
        return float(effective_cells(self._states[list(labels)], self.design_effects[list(labels)]))

    def _cells(self, labels: Labels) -> float:
        return self._states[list(labels)].prod()
