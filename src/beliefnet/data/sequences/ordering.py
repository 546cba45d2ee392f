"""The order of steps when no time column is named: that of the table's dates, if it has any."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, UnknownName, warn
from beliefnet.core.types import Frame
from beliefnet.data.chunks.open_table import OpenTable
from beliefnet.data.columns import date_text
from beliefnet.data.columns.frames import column_of, match_columns, series_of
from beliefnet.data.columns.numerals import HEAD
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.data.sequences.roles import TIMES, RowOrder, names_a_time, rank_as_time
from beliefnet.data.source import open_table
from beliefnet.data.tables import read_table

_PEEK = 10_000  # cells that are read to see which columns may be dates


def by_dates(
    layout: SequenceLayout,
    parts: Sequence[Frame] = (),
    sequence: str | None = None,
    observed: Collection[str] = (),
) -> SequenceLayout:
    """The layout in order of a pandas index, or of a column that these frames do not observe."""
    times = [*_times_in_index(layout.index), *_times_in_frames(parts, sequence, observed)]
    times = [column for column in times if column.count() > column.null_count()]
    if not times:
        return layout
    groups = layout.restore(layout.owners)
    ranks = [rank_as_time(column, groups) for column in times]
    best = max(range(len(times)), key=ranks.__getitem__)
    column, order = times[best], ranks[best].order
    what = repr(column.name) if column.name else "the index"
    if order in (RowOrder.NONE, RowOrder.RISING):
        return layout
    if order is RowOrder.STACKED:
        warn(
            f"{what} goes back in time, but the rows keep their order; split several series with "
            "sequence=, or give a column to sort by with time=, or time=False for none"
        )
        return layout
    if order is RowOrder.DOUBTFUL or column.has_nulls():
        raise DataError(
            f"the rows are not in order of {what}; give the column to sort them by with time= "
            "(--time), or keep their order with time=False (--time '')"
        )
    warn(f"the rows were put in order of {what}; name the column with time=, or give time=False")
    stamps = column.to_physical().to_numpy()
    return replace(layout, order=np.lexsort((-np.arange(len(stamps)), stamps, groups)))


def _times_in_index(index: Any) -> Iterator[pl.Series]:
    for level in range(getattr(index, "nlevels", 0)):
        values = index.get_level_values(level)
        name = "" if values.name is None else str(values.name)
        if hasattr(values, "to_timestamp"):  # periods
            values = values.to_timestamp()
        if values.dtype.kind == "M" or names_a_time(name):
            yield series_of(column_of(values)).alias(name)


def _times_in_frames(
    parts: Sequence[Frame], sequence: str | None, observed: Collection[str]
) -> Iterator[pl.Series]:
    """Each has the rows that are steps: with a sequence column, those that have a value in it."""
    if not parts:
        return
    first = open_table(parts[0], steps=True)
    keys = [] if sequence is None else [sequence]
    taken = match_columns([*keys, *observed], first.names).values()
    for name in _likely_times(first, [name for name in first.names if name not in taken]):
        with suppress(DataError, UnknownName, pl.exceptions.PolarsError):  # it is not needed
            tables = [read_table(part, [*keys, name]) for part in (first, *parts[1:])]
            columns = [t.filter(t[:, 0].is_not_null())[:, 1] if keys else t[:, 0] for t in tables]
            joined = pl.concat([c.to_frame("") for c in columns], how="vertical_relaxed")
            yield date_text.periods(joined.to_series().alias(name))


def _likely_times(table: OpenTable, names: list[str]) -> Iterator[str]:
    """By their names and their first cells, so that no other column is read in full."""
    if not names:
        return
    reader = next(iter(table.cut(names, _PEEK)))
    for name, cells in reader().items():
        head = date_text.periods(series_of(cells[:HEAD]))
        written = head.dtype == pl.String and date_text.looks_like(head).any()
        if written or head.dtype in TIMES or names_a_time(name):
            yield name
