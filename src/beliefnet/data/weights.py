"""Row weights, from a column or from an array: numbers of cases, or those of a survey.

Learners take every weight for a number of cases. A survey's weights are therefore scaled here, to
add up to Kish's (1965) effective sample size, sum(w)^2 / sum(w^2). A weighted count then varies
from sample to sample as a plain count of that size does, which is what scores and tests assume.
A label that the weights go with has another effective size: see `Dataset.design_effects`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats
from beliefnet.data.chunks.open_table import BatchReader, OpenTable
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns.binning import binned
from beliefnet.data.columns.frames import ColumnBatch, find_column, height, stacked, to_polars
from beliefnet.data.columns.numbers import measurements
from beliefnet.data.columns.rules import Rules

Weights: TypeAlias = str | ArrayLike | None

_ADDED = "\0weights"  # no table has a column of this name
# Rounding, so that the chunking changes no scaled weight, and equal ones become exactly 1.
_SCALE_DIGITS, _WEIGHT_DECIMALS = 12, 10
_HEAVY, _SURVEY_ROWS = 50, 500  # whole weights can be a survey's from this size, in so many rows
_FIRST_ROWS = 5000  # that show whether a table is a tally
_EXPECTED_REPEATS = 10  # of rows in a sample, for their absence to be no chance


class _Counts:
    """Marks weights as numbers of cases. They still serve as the name or the array that they are,
    so the mark passes through a user's function, where a frame could carry none."""


class _CountsName(_Counts, str):
    pass


class _CountsNumber(_Counts, int):
    """Of a column that is named by a number."""


class _CountsArray(_Counts, np.ndarray):
    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from counts need not be counts."""
        return array[()] if return_scalar else array


def known_counts(weights: Weights) -> Weights:
    """The same weights, which are then numbers of cases whatever their values suggest."""
    if isinstance(weights, str):
        return _CountsName(weights)
    if isinstance(weights, int | np.integer):
        return _CountsNumber(weights)
    return None if weights is None else np.asarray(weights).view(_CountsArray)


class _Sums(NamedTuple):
    total: float
    norm: float
    """Euclidean."""
    rows: int
    heavy_rows: int
    fractions: bool


def with_weights(table: OpenTable, weights: Weights) -> tuple[OpenTable, str | None]:
    """A table that has the weights as a column, and that column's name.

    Its rules have a `survey_scale` if the weights are a survey's, which takes a pass over them.
    """
    table, name = _with_column(table, weights)
    if isinstance(weights, _Counts):
        table = as_counts(table)
    rules = table.rules
    if name is None or rules.weighting == "counts" or rules.survey_scale is not None:
        return table, name
    sums = list(stream(table, _with_height(table, name)).each(_sums, name, rules))
    totals, norms, rows, heavy_rows, fractions = zip(*sums)
    total, norm = math.fsum(totals), math.hypot(*norms)
    survey = rules.weighting == "survey" or any(fractions)
    if not survey and sum(rows) >= _SURVEY_ROWS and 2 * sum(heavy_rows) > sum(rows):
        are_equal = math.isclose(total / norm, math.sqrt(sum(rows)))
        survey = not (are_equal or _is_tally(table, name))
    if norm == 0 or not survey:
        return as_counts(table), name
    scale = float(f"{total / norm / norm:.{_SCALE_DIGITS}g}")
    return replace(table, rules=replace(rules, survey_scale=scale)), name


def as_counts(table: OpenTable) -> OpenTable:
    """The table, with weights that count cases even if they have fractions, unless it says not."""
    return replace(table, rules=replace(table.rules, weighting=table.rules.weighting or "counts"))


def _with_height(table: OpenTable, name: str) -> list[str]:
    """The columns to read for the weights. An array needs another, which counts the rows."""
    return [table.names[0], name] if name == _ADDED else [name]


def _sums(batch: ColumnBatch, name: str, rules: Rules) -> _Sums:
    weights = weights_of(batch, name, rules)
    assert weights is not None
    rows = int((weights > 0).sum()), int((weights >= _HEAVY).sum())
    return _Sums(weights.sum(), np.hypot.reduce(weights), *rows, bool((weights % 1).any()))


def _is_tally(table: OpenTable, weights: str) -> bool:
    """Whether it lists each combination once, where a sample of people would repeat some.

    A column that never repeats, such as a row number, says nothing of that.
    """
    names = [name for name in table.names if name != weights]
    if len(names) < 2:  # a list of values and how often each was seen
        return True
    first = _first_rows(table, names)
    columns = [column for column in first if column.n_unique() < first.height]
    combinations = math.prod(column.n_unique() for column in columns)
    if math.comb(first.height, 2) < _EXPECTED_REPEATS * combinations:
        return False
    return bool(columns) and not pl.DataFrame(columns).is_duplicated().any()


def _first_rows(table: OpenTable, names: list[str]) -> pl.DataFrame:
    frames, rows = [], 0
    for frame in stream(table, names).each(to_polars):
        frames.append(frame)
        rows += frame.height
        if rows >= _FIRST_ROWS:
            break
    return stacked(frames).head(_FIRST_ROWS)[names]


def _with_column(table: OpenTable, weights: Weights) -> tuple[OpenTable, str | None]:
    if weights is None:
        return table, table.rules.weights
    if isinstance(weights, str | int | np.integer):
        return table, find_column(weights, table.names)
    array = np.asarray(weights)
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise DataError("the weights must be a column's name, or a number for each row")
    return replace(table, cut=partial(_cut_with_array, table, array)), _ADDED


def _cut_with_array(
    table: OpenTable, array: np.ndarray, columns: Sequence[str], cells: int
) -> Iterator[BatchReader]:
    start = 0
    for reader in table.cut([name for name in columns if name != _ADDED], cells):
        batch = reader()
        stop = start + height(batch)
        if stop <= len(array):
            yield partial(dict, batch | {_ADDED: array[start:stop]})
        start = stop
    if start != len(array):
        raise DataError(f"there are {len(array):,} weights for {start:,} rows")


def weights_of(batch: ColumnBatch, name: str | None, rules: Rules) -> Floats | None:
    if name is None:
        return None
    weights = np.array(measurements(batch[name], binned(name, [], dates=False), rules)[0], float)
    bad = weights[~(np.isfinite(weights) & (weights >= 0))]
    if len(bad):
        where = "the weights hold" if name == _ADDED else f"the weights in column {name!r} hold"
        what = "a gap or text" if np.isnan(bad[0]) else f"{bad[0]:g}"
        raise DataError(f"{where} {what}; each must be a number, zero or more")
    if rules.survey_scale is None:
        return weights
    return np.round(weights * rules.survey_scale, _WEIGHT_DECIMALS)
