"""What advice needs of a network."""

from functools import cached_property

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.graphical.additive import Column
from beliefnet.graphical.distribution import Distribution
from beliefnet.network.advice.shapes import POINTS, Grid
from beliefnet.network.intervals.uncertain import Uncertain


class Advisable(Uncertain):
    """A network that keeps what all its explanations and pictures share."""

    @cached_property
    def prior_grids(self) -> dict[str, Grid]:
        """The distribution of each parent and each number when nothing is known."""
        parents = {parent for above in self.parent_indices for parent in above}
        wanted = [v for v, one in enumerate(self.domain) if one.numeric or v in parents]
        domain = [self.domain[v] for v in wanted]
        if self.tabular:
            marginals = self.query([v.name for v in domain]).items()
            return {name: _label_grid(np.array(list(p.values()))) for name, p in marginals}
        levels = tuple((np.arange(POINTS) + 0.5) / POINTS)
        found = self.mixed.marginals(self.mixed.case({}), wanted, levels, log_evidence=False)
        ends = np.cumsum([len(v.states) for v in domain])
        # A variable that is always a word has no numbers. Any will do, since they weigh nothing.
        numbers = zip(np.nan_to_num(found.quantiles[..., 0]), np.nan_to_num(found.means[:, 0]))
        grids = {}
        for v, p in zip(domain, np.split(found.probabilities[:, 0], ends)):
            node = self.distribution(v.name)
            grids[v.name] = _number_grid(node, p, *next(numbers)) if v.numeric else _label_grid(p)
        return grids


def _label_grid(probabilities: Floats) -> Grid:
    return Grid(Column(np.arange(len(probabilities))), probabilities)


def _number_grid(node: Distribution, probabilities: Floats, quantiles: Floats, mean: float) -> Grid:
    words = np.arange(1, len(probabilities))
    numbers = np.r_[quantiles, np.full(len(words), np.nan)]
    # The quantiles miss the far end of a long tail. The last point on that side makes up for it.
    missed = POINTS * mean - quantiles.sum()
    numbers[POINTS - 1 if missed > 0 else 0] += missed
    scale = getattr(node, "scale", None)
    if scale is not None and None not in (scale.low, scale.high):
        numbers = numbers.clip(min(scale.low, quantiles[0]), max(scale.high, quantiles[-1]))
    points = Column(np.r_[np.zeros(POINTS, np.int64), words], numbers)
    return Grid(points, np.r_[np.full(POINTS, probabilities[0] / POINTS), probabilities[1:]])
