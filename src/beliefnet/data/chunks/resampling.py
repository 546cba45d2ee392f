"""Resamples and subsamples of a table, drawn where the chunks live."""

from dataclasses import replace

import numpy as np

from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows

_POISSON = np.cumsum(np.exp(-1) / np.cumprod([1.0, *range(1, 15)]))  # P(at most k), mean 1
_NORMAL = 1e9  # SciPy has no quantiles for much larger means, where the two hardly differ
_GOLDEN = 0.6180339887498949  # its multiples fill the unit interval most evenly

_CELLS = 1 << 21  # 16 MB of numbers
# A small budget makes the sample smaller. It is copied twice, beside the chunks that are kept.
_BYTES_PER_CELL, _FEWEST_CELLS = 64, 1 << 19
_FEWEST_ROWS, _MOST_ROWS = 2000, 50_000  # however wide or narrow the table is


def resample(dataset: Dataset, seed: int, number: int) -> Dataset:
    """Each case, or each row of a survey, is taken a Poisson number of times.

    That needs no view of the whole table.
    """
    chunks = dataset.chunks.map(_resample, seed, number, dataset.survey)
    placed = Dataset.placed(dataset.variables, chunks, list(chunks.each(len)))
    return replace(dataset, chunks=placed.chunks, rows=placed.rows)


def _resample(rows: Rows, seed: int, number: int, survey: bool) -> Rows:
    # A row's draw follows from its place in the table, whatever the chunking.
    stream = np.random.PCG64([seed, number]).advance(rows.start)
    uniforms = np.random.Generator(stream).random(len(rows))
    if rows.weights is None or survey:
        return taken(rows, np.arange(len(rows)).repeat(np.searchsorted(_POISSON, uniforms)))
    from scipy.stats import norm, poisson

    weights = rows.weights
    normal = weights + np.sqrt(weights) * norm.ppf(uniforms)
    draws = np.where(weights < _NORMAL, poisson.ppf(uniforms, weights), normal)
    return replace(rows, weights=np.maximum(draws, 0))


def subsample(dataset: Dataset, share: float, target: int | None = None) -> Dataset:
    """That share of the rows, in memory. With `target`, of those that observe it and have weight.

    Rows are picked by their place in the table, evenly but with no period.
    """
    picked = Chunks(dataset.chunks.each(_pick, share, target))
    rows = replace(dataset, chunks=picked).collect()
    return replace(dataset, chunks=Chunks([rows]), rows=len(rows))


def observing(rows: Rows, target: int) -> Bools:
    """Which rows observe the target, and have weight."""
    observed = rows.codes[target] >= 0
    return observed if rows.weights is None else observed & (rows.weights > 0)


def evenly(start: int, count: int, share: float | Floats) -> Bools:
    """Which of the rows from `start` on are in an even share of a table."""
    places = np.arange(start, start + count) * _GOLDEN
    return places - np.floor(places) < share


def _pick(rows: Rows, share: float, target: int | None) -> Rows:
    kept = evenly(rows.start, len(rows), share)
    if target is not None:
        kept &= observing(rows, target)
    return taken(rows, np.flatnonzero(kept))


def taken(rows: Rows, places: Ints) -> Rows:
    weights = None if rows.weights is None else rows.weights[places]
    numbers = None if rows.numbers is None else rows.numbers.take(places, axis=1)
    return Rows(rows.codes.take(places, axis=1), weights, numbers=numbers)


def bounded_sample(dataset: Dataset, most: int = _MOST_ROWS) -> Dataset:
    """The rows that a large table's shape is judged from: an even share, as a chunk in memory."""
    cells = min(_CELLS, max(dataset.chunks.memory / _BYTES_PER_CELL, _FEWEST_CELLS))
    rows = min(max(cells // len(dataset.variables), _FEWEST_ROWS), most)
    return subsample(dataset, rows / max(dataset.rows, 1))
