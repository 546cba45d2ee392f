"""The least variance that a state may have in each column, which keeps the likelihood finite."""

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.temporal.hmm.batches import Batch, subsample

_SAMPLE = 2000  # steps from which the least variances are found
_FLOOR = 1e-6  # of the square of a column's small changes
_ROUNDING = 1e-12  # of a column's values; smaller changes are taken for rounding error
_FEW_VALUES = 10  # a column with no more may be codes, whose gaps mean nothing
_COMMON = 0.04  # the least share of the steps on either side of a gap, or they are outliers
_AT_RANDOM = 0.3  # how far the crossings of a gap may differ from those of shuffled steps


def variance_floor(batches: Chunks[Batch]) -> Floats:
    """The least variance of each column, far below its small changes from step to step.

    Unlike the variance, those are not inflated by an outlier or by states that lie far apart.
    Where values repeat, the least gap between two is their resolution, and the peak of the density
    times that is at most 1, as a probability is. Otherwise a state would gain without bound by
    shrinking onto one value, whatever the other columns say.
    """
    floors = []
    for index, column in enumerate(subsample(batches, _SAMPLE).rows.T):
        seen = column[~np.isnan(column)]
        if not np.diff(seen).any():  # it changes so rarely that the sample missed it
            seen = np.unique(np.concatenate([*batches.each(_values, index)])).repeat(2)
        changes = np.abs(np.diff(seen))
        changes = changes[changes > 0]
        if not len(changes):
            floors.append(_FLOOR * (np.abs(seen).max(initial=0) or 1) ** 2)
            continue
        noise = _ROUNDING * np.median(np.abs(seen))
        small = max(np.sort(changes)[len(changes) // 4], noise)
        gaps = np.diff(np.sort(seen))
        real = gaps[gaps > noise]
        repeats = 2 * (gaps == 0).sum() > (gaps <= noise).sum()  # rather than just lie close
        resolution = real.min() if repeats and len(real) else 0.0
        if resolution and (gaps > 0).sum() < _FEW_VALUES:
            resolution = max(resolution, _widest_idle_gap(seen))
        elif resolution:
            resolution = max(resolution, _widest_heap(seen))
        floors.append(max(_FLOOR * small**2, resolution**2 / (2 * np.pi)))
    return np.clip(floors, 1e-200, None)


def _widest_idle_gap(seen: Floats) -> float:
    """The widest gap between neighbouring values that the steps cross as if at random.

    It tells no lasting states apart, however wide it is, as in a column of 0, 1 and 10.
    """
    values = np.unique(seen)
    above = seen[:, None] > values[:-1]
    shares = above.mean(axis=0)
    crossings = (above[1:] != above[:-1]).mean(axis=0) / (2 * shares * (1 - shares))
    idle = (np.minimum(shares, 1 - shares) > _COMMON) & (np.abs(crossings - 1) < _AT_RANDOM)
    return float(np.diff(values)[idle].max(initial=0))


def _widest_heap(seen: Floats) -> float:
    """How coarse the rounding is that heaps steps on a few values, among others that are exact.

    A heap stands for as wide a range as its steps would fill at the density beside it. A value that
    lasts, or that lies at an end as a zero or a limit does, may be a state of its own.
    """
    ordered = np.sort(seen)
    values, firsts, counts = np.unique(ordered, return_index=True, return_counts=True)
    stays = np.bincount(np.searchsorted(values, seen[1:]), seen[1:] == seen[:-1], len(values))
    below, above = firsts - counts // 2, firsts + counts - 1 + counts // 2
    heaped = (counts > _COMMON * len(seen)) & (2 * stays < counts)
    heaped &= (below >= 0) & (above < len(seen))
    reaches = values[heaped] - ordered[below[heaped]], ordered[above[heaped]] - values[heaped]
    return float(np.minimum(*reaches).max(initial=0))


def _values(batch: Batch, index: int) -> Floats:
    column = batch.rows[:, index]
    return np.unique(column[~np.isnan(column)])
