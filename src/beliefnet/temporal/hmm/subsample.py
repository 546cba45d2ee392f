"""A sample of the sequences, small enough to try many starts on, however the data are stored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.temporal.hmm.observations import Batch

_WINDOW = 256  # steps
_FLOOR = 1e-6  # of the square of a column's small changes
_ROUNDING = 1e-10  # of a column's values; smaller changes are taken for rounding error
_LEVELS = 3  # so few distinct values are taken as exact, and not as rounded


class _Windows(NamedTuple):
    ranks: Ints
    lengths: Ints
    rows: Floats
    labels: Codes


def pilot(chunks: Chunks[Batch], steps: int) -> Batch:
    """About so many steps, as windows that are picked by a hash of where they lie."""
    kept: _Windows | None = None
    for found in chunks.each(_windows, steps):
        if kept is not None:
            ranks, lengths, rows, labels = (np.concatenate([a, b]) for a, b in zip(kept, found))
            picked, places = _first(ranks, lengths, offsets(lengths)[:-1], steps)
            found = _Windows(ranks[picked], lengths[picked], rows[places], labels[places])
        kept = found
    assert kept is not None
    index, labels = np.arange(len(kept.rows), dtype=np.int32), kept.labels
    known = labels if (labels >= 0).any() else None
    return Batch(kept.rows, index, offsets(kept.lengths), False, known, kept.ranks)


def _windows(batch: Batch, steps: int) -> _Windows:
    counts = -(-np.diff(batch.starts) // _WINDOW)
    owners, numbers = np.arange(len(counts)).repeat(counts), _counting(counts)
    firsts = batch.starts[owners] + _WINDOW * numbers
    lengths = np.minimum(batch.starts[owners + 1] - firsts, _WINDOW)
    ranks = _mixed(_mixed(batch.keys[owners]) + numbers)
    picked, places = _first(ranks, lengths, firsts, steps)
    rows = batch.index[places]
    labels = np.full(len(rows), -1) if batch.labels is None else batch.labels[rows]
    return _Windows(ranks[picked], lengths[picked], batch.rows[rows], labels.astype(np.int16))


def _first(ranks: Ints, lengths: Ints, firsts: Ints, steps: int) -> tuple[Ints, Ints]:
    """The windows of lowest rank that hold so many steps, and where those steps are."""
    order = np.argsort(ranks, kind="stable")
    picked = order[offsets(lengths[order])[:-1] < steps]
    return picked, firsts[picked].repeat(lengths[picked]) + _counting(lengths[picked])


def _counting(lengths: Ints) -> Ints:
    """0, 1, 2, ... within each of these pieces."""
    return np.arange(lengths.sum()) - offsets(lengths)[:-1].repeat(lengths)


def _mixed(numbers: Ints) -> Ints:
    for _ in range(2):
        numbers = (numbers ^ (numbers >> 29)) * 0x2545F4914F6CDD1D + 1
    return numbers


def variance_floor(chunks: Chunks[Batch], sample: Batch) -> Floats:
    """The least variance of each column, far below its small changes from step to step.

    Unlike the variance, those are not inflated by an outlier or by states that lie far apart.
    A column that hardly changes goes by its range, and a constant one by its value.
    Where readings are rounded, the peak of the density times their resolution is at most 1, as a
    probability is. Otherwise the likeliest model would give each value a state of its own.
    """
    scales, grids = np.zeros((2, sample.rows.shape[1]))
    for index, column in enumerate(sample.rows.T):
        changes = np.abs(np.diff(seen := column[~np.isnan(column)]))
        if len(changes := changes[changes > 0]):
            small = np.partition(changes, len(changes) // 4)[len(changes) // 4]
            scales[index] = max(small, noise := _ROUNDING * np.median(np.abs(seen)))
            grids[index] = _resolution(seen, noise)
    if not scales.all():
        lows, highs = zip(*chunks.each(_range))
        low, high = np.min(lows, axis=0), np.max(highs, axis=0)
        scales = _first_positive([scales, high - low, np.abs(high), np.ones(len(scales))])
    return np.maximum(_FLOOR * scales**2, grids**2 / (2 * np.pi)).clip(1e-200)


def _resolution(values: Floats, noise: float) -> float:
    """The least gap between values, if some repeat and they are more than a few exact levels."""
    gaps = np.diff(np.sort(values))
    gaps = gaps[gaps > noise]
    return float(gaps.min()) if _LEVELS < len(gaps) + 1 < len(values) else 0.0


def _range(batch: Batch) -> tuple[Floats, Floats]:
    return np.fmin.reduce(batch.rows, initial=np.inf), np.fmax.reduce(batch.rows, initial=-np.inf)


def _first_positive(choices: Sequence[Floats]) -> Floats:
    return np.select([(choice > 0) & (choice < np.inf) for choice in choices], choices)
