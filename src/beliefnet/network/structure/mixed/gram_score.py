"""What the scores that come from Gram matrices share."""

import numpy as np

from beliefnet.core.types import Floats, Ints
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.network.counting.counter import FamilyBatch
from beliefnet.network.structure.mixed.design import Design
from beliefnet.network.structure.mixed.insertion import Terms
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import RoundingGrid, Score

_GRID_SHIFT = 1.5 * 2.0**42  # steps of 1/1024, far above rounding error, so equivalent graphs tie
_LABELS_FIRST = 1 / 64  # settles such ties for arcs from labels to numbers, which answer exactly


class GramScorer(Scorer):
    """A scorer whose families have no tables, so that no size rules one out."""

    tolls: Floats
    """[child, parent]: what an arc pays beside its subclass's score. The last column is NONE."""

    def __init__(self, dataset: Dataset, design: Design, score: Score, cases: float) -> None:
        self.design, self.score, self.cases, self.rows = design, score, cases, dataset.rows
        self.design_effects = dataset.design_effects
        self.names = [variable.name for variable in design.variables]
        states = [max(len(variable.states), 2) for variable in design.variables]
        self.sizes = np.array([*states, 1], np.int64)
        self.equivalent = False
        grid = RoundingGrid.of(cases * len(states))
        self.grid = grid._replace(shift=max(grid.shift, _GRID_SHIFT))
        self.tolls = np.zeros((len(states), len(states) + 1))

    def prefer_labels_first(self) -> None:
        labels = [not variable.numeric for variable in self.design.variables]
        self.tolls[np.ix_(np.flatnonzero(labels), self.design.numeric)] += _LABELS_FIRST

    def ceilings(self, children: Ints | int, cells: Floats) -> Floats:
        return np.full(np.shape(cells), np.inf)

    def __call__(self, batch: FamilyBatch, floors: Floats | float = -np.inf) -> Floats:
        return self.exact(batch)

    def families(self, families: Ints) -> Floats:
        return self.exact(FamilyBatch.plain(families))

    def terms(self) -> Terms | None:
        """The same score in the form that the search by insertions takes, if it has one."""
        return None


def block_penalty(freedom: Ints | Floats, penalty: float) -> Floats:
    """The gain that chance gives so many parameters as seldom as it gives one `penalty`.

    A block of shrunk effects pays off from about there on, long before it could pay for each.
    """
    from scipy.special import chdtrc, chdtri

    distinct, places = np.unique(freedom, return_inverse=True)
    gains = chdtri(np.maximum(distinct, 1), chdtrc(1, 2 * penalty)) / 2
    return gains[places].reshape(np.shape(freedom))
