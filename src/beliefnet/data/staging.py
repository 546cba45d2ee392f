"""The first pass over a table: each chunk is read once and kept, and its columns are summarised."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks, Narrow
from beliefnet.data.columns import keys
from beliefnet.data.columns.cell_types import markers_in
from beliefnet.data.columns.factorise import Factorised, Few, factorise, over_columns
from beliefnet.data.columns.frames import ColumnArray, ColumnBatch, height, series_of
from beliefnet.data.columns.numbers import as_measured
from beliefnet.data.columns.rules import Rules
from beliefnet.data.columns.summary import ColumnSummary, summarise
from beliefnet.data.weights import weights_of

_CODE_LENGTH, _FEWEST_TEXTS = 8, 200  # longer or more numerals than these are no codes
_HEAD = 64  # values that are looked at for a fraction
_VARIED = _HEAD // 3  # with so many different ones among those, a column seldom repeats


class Staged(NamedTuple):
    """A chunk that has been read, but whose states are not known yet."""

    columns: list[Factorised]
    positions: Codes
    weights: Floats | None
    markers: dict[int, Counter[str]]
    """The gaps' text in the columns that are parsed already."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Staged, (self.columns, Narrow(self.positions), self.weights, self.markers)


class Survey(NamedTuple):
    lengths: list[int]
    weight: float
    summaries: list[ColumnSummary]


def real_columns(staged: Chunks[Staged], rules: Rules, distinct: int) -> set[int]:
    """The columns that hold only floats, and start with so many different ones, not all whole.

    They are numbers whatever else they hold, so they need no summary.
    """
    others, fractions = staged.total(_float_columns, rules, distinct)
    return set(np.flatnonzero((others == 0) & (fractions > 0)).tolist())


def _float_columns(staged: Staged, rules: Rules, distinct: int) -> tuple[Ints, Ints]:
    """Which columns hold anything but floats, and which show fractions."""
    others, fractions = np.zeros((2, len(staged.columns)), np.int64)
    for j, column in enumerate(staged.columns):
        if isinstance(column, Few):
            kinds = set(map(type, column.values))
            others[j] = column.declared or not kinds <= {int, float, type(None)}
            head: list[Any] = column.values[:_HEAD]
        else:
            others[j] = not column.dtype.is_float()
            head = column.head(_HEAD).to_list()
        fractions[j] = not others[j] and _show_fractions(head, rules, distinct)
    return others, fractions


def _show_fractions(head: list[float | None], rules: Rules, distinct: int) -> bool:
    numbers = {x for x in head if x is not None and math.isfinite(x)} - rules.numeric_gaps
    return len(numbers) >= distinct and any(x % 1 for x in numbers)


def _seldom_repeats(column: ColumnArray, rules: Rules) -> bool:
    """Whether it holds floats, or a file's text for them, that start with different fractions."""
    if isinstance(column, np.ndarray) and column.dtype in (np.float32, np.float64):
        return _show_fractions(column[:_HEAD].tolist(), rules, _VARIED)
    if not isinstance(column, pl.Series):
        return False
    if column.dtype.is_float():
        return _show_fractions(column.head(_HEAD).to_list(), rules, _VARIED)
    if column.dtype != pl.String or not rules.untyped:
        return False
    head = column.head(_HEAD)
    if not _show_fractions(head.cast(pl.Float64, strict=False).to_list(), rules, _VARIED):
        return False
    # Short numerals that repeat may be codes, whose spelling matters.
    short = head.str.len_bytes().sum() < _CODE_LENGTH * len(head)
    return not short or column.n_unique() >= max(len(column) / 2, _FEWEST_TEXTS)


def stage(
    batch: ColumnBatch,
    names: list[str],
    weight: str | None,
    rules: Rules,
    may_be_real: Collection[int],
) -> Staged:
    """Where a column `may_be_real`, fractions that seldom repeat stay numbers, as they come."""
    positions = np.zeros((len(names), height(batch)), np.int16)
    markers = {}

    def work(j: int) -> Factorised:
        column = batch[names[j]]
        if j in may_be_real and _seldom_repeats(column, rules):
            column = series_of(column)
        else:
            column = factorise(column, positions[j])
        if isinstance(column, Few) or column.dtype != pl.String:
            return column
        parsed = as_measured(column, rules)
        if parsed.count() < column.count():
            markers[j] = markers_in(column.filter(parsed.is_null()), rules)
        return parsed

    keys.expect_cells(positions.size)
    columns = over_columns(work, *positions.shape)
    return Staged(columns, positions, weights_of(batch, weight, rules), markers)


def summarised(staged: Staged, rules: Rules, skipped: Collection[int] = ()) -> Survey:
    columns, positions, weights, markers = staged

    def work(j: int) -> ColumnSummary:
        if j in skipped:
            return ColumnSummary()
        return summarise(columns[j], positions[j], weights, rules)

    summaries = over_columns(work, *positions.shape)
    for j, found in markers.items():
        summaries[j].markers += found
    rows = positions.shape[1]
    return Survey([rows], rows if weights is None else float(weights.sum()), summaries)


def stage_and_survey(batch: ColumnBatch, names: list[str], rules: Rules) -> Survey:
    return summarised(stage(batch, names, None, rules, may_be_real=()), rules)


def merged(surveys: Iterator[Survey], rules: Rules) -> Survey:
    lengths, weight, summaries = next(surveys)
    for survey in surveys:
        lengths += survey.lengths
        weight += survey.weight
        for j, other in enumerate(survey.summaries):  # in place, since a histogram may be large
            summaries[j] = summaries[j].merge(other, rules)
    return Survey(lengths, weight, summaries)
