"""The first pass over a table: each chunk is read once and kept, and its columns are summarised."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.types import Codes, Floats
from beliefnet.data.chunks.dataset import Narrow
from beliefnet.data.chunks.open_table import OpenTable
from beliefnet.data.columns.cell_types import markers_in
from beliefnet.data.columns.factorise import Factorised, Few, factorise, over_columns
from beliefnet.data.columns.frames import (
    ColumnBatch,
    height,
    series_of,
)
from beliefnet.data.columns.numbers import as_measured
from beliefnet.data.columns.rules import Rules
from beliefnet.data.columns.summary import ColumnSummary, summarise
from beliefnet.data.weights import weights_of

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
        if name and isinstance(array, np.ndarray) and array.dtype.kind == "f":
            head = set(filter(math.isfinite, array[:_HEAD].tolist())) - table.rules.numeric_gaps
            if len(head) >= distinct and not all(map(float.is_integer, head)):
                reals.add(name)
    return reals


def stage(
    batch: ColumnBatch, names: list[str], weight: str | None, rules: Rules, reals: Collection[str]
) -> Staged:
    positions = np.zeros((len(names), height(batch)), np.int16)
    markers = {}

    def work(j: int) -> Factorised:
        if names[j] in reals:
            return series_of(batch[names[j]])
        column = factorise(batch[names[j]], positions[j])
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
