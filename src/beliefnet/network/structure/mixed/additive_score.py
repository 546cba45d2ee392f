"""The score of additive families, from one Gram matrix.

Labels count as their indicators (the degenerate Gaussian score of Andrews, Ramsey and Cooper,
2019), so arcs run freely between labels and numbers, and a family costs the sum of its sizes.

As a number, an indicator that its parents nearly determine would gain without limit, and so would
draw arcs to itself that no node could repay. A label gains at most its entropy.
"""

import numpy as np

from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.chunks.resampling import bounded_sample
from beliefnet.network.counting.counter import NONE, FamilyBatch
from beliefnet.network.structure.mixed.design import HINGES, Design, covariances, design_gram
from beliefnet.network.structure.mixed.determinants import Moments, scores_of_sets
from beliefnet.network.structure.mixed.gram_score import GramScorer, block_penalty
from beliefnet.network.structure.mixed.insertion import Terms
from beliefnet.network.structure.scores import BIC, Score, rounded

MOST_CURVED = 500  # numbers; curves take sixteen times the memory of lines


class AdditiveScorer(GramScorer):
    """A family's score is what its parents gain over none, less a penalty for each arc."""

    def __init__(
        self, dataset: Dataset, design: Design, score: Score | None = None, curves: bool = True
    ) -> None:
        curves = curves and 0 < len(design.scales) <= MOST_CURVED
        gram = dataset.chunks.total(design_gram, design, curves)
        super().__init__(dataset, design, score or BIC(), float(gram[0, 0]))
        self.means, self.covariance = gram[0, 1:] / self.cases, covariances(gram)
        size, penalty = len(self), self.score.penalty(self.cases)
        # Block v is variable v, and the blocks after those are the numbers' curves.
        bends = design.starts[-1] + len(HINGES) * np.arange(1, len(design.scales) + 1)
        self._moments = Moments.pooled(self.covariance, self.cases, np.append(design.starts, bends))
        self._curves = np.full((size, size + 1), NONE)
        """[child, parent]: the block of the parent's curve, where the child shows one."""
        each = np.arange(size)[:, None]
        self._alone = self._joint(each)[:, 1]
        self._most_gains = rounded(self.cases * self._entropies(), self.grid.shift)
        if curves:
            blocks = size + np.arange(len(design.scales))
            self._curves[:, design.numeric] = np.where(self._bent(penalty), blocks, NONE)
        widths = np.diff(design.starts)
        inputs = widths + len(HINGES) * (self._curves[:, :-1] != NONE)
        self.tolls[:, :-1] = block_penalty(widths[:, None] * inputs, penalty) * self.arc_effects

    @classmethod
    def of(cls, dataset: Dataset) -> "AdditiveScorer":
        return cls(dataset, Design.of(dataset.variables, bounded_sample(dataset).collect()))

    def exact(self, batch: FamilyBatch) -> Floats:
        children = batch.children
        parents = batch.families[:, 1:]
        curves = self._curves[batch.families[:, :1], parents]
        shared = np.hstack([parents, curves[:, (curves != NONE).any(axis=0)]])
        own = [batch.extras, self._curves[children, batch.extras], children]
        without, within = self._joint(np.column_stack([shared[batch.owners], *own])).T
        gains = np.minimum(within - without - self._alone[children], self._most_gains[children])
        return gains - rounded(batch.paid(self.tolls), self.grid.shift)

    def terms(self) -> Terms:
        tolls = rounded(self.tolls, self.grid.shift)
        ceilings = self._alone + self._most_gains
        return Terms(self._moments, self._curves, ceilings, tolls, self.grid.shift)

    def _entropies(self) -> Floats:
        """Of each label, as its indicators see it; infinite for a number."""
        from scipy.special import entr

        owners = self.design.owners[: len(self.means)]
        rest = 1 - np.bincount(owners, self.means, len(self))  # the states with no indicator
        entropies = np.bincount(owners, entr(self.means), len(self)) + entr(rest.clip(0, 1))
        entropies[self.design.numeric] = np.inf
        return entropies

    def _joint(self, members: Ints) -> Floats:
        return rounded(scores_of_sets(self._moments, members), self.grid.shift)

    def _bent(self, penalty: float) -> Bools:
        """[child, number]: whether its curve tells more than its line, alone or beside a rival.

        The rival is the child's best single parent, which could otherwise drown a slight curve.
        """
        size, numeric = len(self), self.design.numeric
        children, others = np.indices((size, size)).reshape(2, -1)
        without, within = self._joint(np.column_stack([others, children])).T
        gains = np.where(children == others, -np.inf, within - without).reshape(size, size)
        children, places = np.indices((size, len(numeric))).reshape(2, -1)
        freedom = np.diff(self.design.starts)[children] * len(HINGES)
        bent = np.zeros(len(children), np.bool_)
        for rivals in (np.full(size, NONE), gains.argmax(axis=1)):
            members = np.column_stack([rivals[children], numeric[places], size + places, children])
            curved = np.diff(self._joint(members))[:, 0]
            members[:, 2] = NONE
            straight = np.diff(self._joint(members))[:, 0]
            bent |= (
                curved - straight > block_penalty(freedom, penalty) * self.design_effects[children]
            )
        return bent.reshape(size, len(numeric))
