"""The first pass over a table: each chunk is read once and kept, and its columns are summarised."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks, Narrow
from beliefnet.data.chunks.open_table import OpenTable
from beliefnet.data.columns.cell_types import markers_in
from beliefnet.data.columns.factorise import Factorised, Few, factorise, over_columns
from beliefnet.data.columns.frames import (
    ColumnArray,
    ColumnBatch,
    height,
    series_of,
)
from beliefnet.data.columns.numbers import as_measured
from beliefnet.data.columns.rules import Rules
from beliefnet.data.columns.summary import ColumnSummary, summarise
from beliefnet.data.weights import weights_of

_CODE_LENGTH, _FEWEST_TEXTS = 8, 200  # longer or more numerals than these are no codes
_HEAD = 64  # values that are looked at for a fraction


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


def plainly_real(table: OpenTable, names: list[str], distinct: int) -> set[str]:
    """The columns whose first values show fractions, and so many different ones.

    As numbers, they need no summary.
    """
    if not table.resident:
        return set()
    reals = set()
    for name, array in next(iter(table.readers(names)))().items():
        if isinstance(array, pl.Series) and array.dtype.is_float():
            array = array.head(_HEAD).to_numpy()
        floats = isinstance(array, np.ndarray) and array.dtype.kind == "f"
        if name and floats and _show_fractions(array[:_HEAD].tolist(), table.rules, distinct):
            reals.add(name)
    return reals


def real_columns(staged: Chunks[Staged], names: list[str], rules: Rules, distinct: int) -> set[str]:
    """The same for a table that was not in memory, now that each chunk's types are known."""
    others, fractions = staged.total(_float_columns, rules, distinct)
    return {name for name, real in zip(names, (others == 0) & (fractions > 0)) if name and real}


def _float_columns(staged: Staged, rules: Rules, distinct: int) -> tuple[Ints, Ints]:
    """Which columns hold anything but floats, and which show fractions."""
    others, fractions = np.zeros((2, len(staged.columns)), np.int64)
    for j, column in enumerate(staged.columns):
        values = column.values if isinstance(column, Few) else column.head(_HEAD).to_list()
        numbers = [float(value) for value in values if isinstance(value, int | float)]
        if isinstance(column, Few):
            others[j] = column.declared or len(numbers) + values.count(None) < len(values)
        else:
            others[j] = column.dtype != pl.Float64
        fractions[j] = _show_fractions(numbers[:_HEAD], rules, distinct)
    return others, fractions


def _show_fractions(head: list[float], rules: Rules, distinct: int) -> bool:
    numbers = set(filter(math.isfinite, head)) - rules.numeric_gaps
    return len(numbers) >= distinct and not all(map(float.is_integer, numbers))


def _seldom_repeats(column: ColumnArray, rules: Rules) -> bool:
    """Whether it holds doubles, or their plain text, whose first values are different fractions."""
    if not isinstance(column, pl.Series) or column.dtype not in (pl.Float64, pl.String):
        return False
    head = column.head(_HEAD)
    if column.dtype == pl.String:
        short = sum(len(text or "") for text in head.to_list()) < _CODE_LENGTH * len(head)
        if short and column.n_unique() < max(len(column) / 2, _FEWEST_TEXTS):
            return False  # they may be codes, whose spelling matters
        head = head.cast(pl.Float64, strict=False)
    return _show_fractions(head.to_numpy().tolist(), rules, _HEAD // 3)


def stage(
    batch: ColumnBatch,
    names: list[str],
    weight: str | None,
    rules: Rules,
    reals: Collection[str],
    spot_reals: bool = False,
) -> Staged:
    """With `spot_reals`, fractions that seldom repeat stay numbers, however short the chunk is."""
    positions = np.zeros((len(names), height(batch)), np.int16)
    markers = {}

    def work(j: int) -> Factorised:
        column = batch[names[j]]
        if names[j] in reals:
            return series_of(column)
        if not (spot_reals and _seldom_repeats(column, rules)):
            column = factorise(column, positions[j])
        if isinstance(column, Few) or column.dtype != pl.String:
            return column
        parsed = as_measured(column, rules)
        if parsed.count() < column.count():
            markers[j] = markers_in(column.filter(parsed.is_null()), rules)
        return parsed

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
    return summarised(stage(batch, names, None, rules, ()), rules)


def merged(surveys: Iterator[Survey], rules: Rules) -> Survey:
    lengths, weight, summaries = next(surveys)
    for survey in surveys:
        lengths += survey.lengths
        weight += survey.weight
        for j, other in enumerate(survey.summaries):  # in place, since a histogram may be large
            summaries[j] = summaries[j].merge(other, rules)
    return Survey(lengths, weight, summaries)
