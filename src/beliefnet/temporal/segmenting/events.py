"""The times of events, as a series of counts."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.types import Array
from beliefnet.data.sequences.roles import names_a_time, why_no_reading

COUNTS = "events"
_BINS = 100  # at least so many, unless that leaves under two events in each
_CALENDAR_UNITS = "Y", "M", "W", "D", "h", "m", "s", "ms", "us"


def event_column(table: pl.DataFrame) -> str | None:
    """The column of dates or uneven times, if the table has no readings beside it."""
    times = [column for column in table if _holds_times(column)]
    others = [column for column in table if not _holds_times(column)]
    if len(times) == 1 and all(map(why_no_reading, others)):
        gaps = times[0].to_physical().sort().diff()
        if not others or gaps.drop_nulls().n_unique() > 1:
            return times[0].name
    return None


def _holds_times(column: pl.Series) -> bool:
    if column.dtype in (pl.Date, pl.Datetime):
        return True
    return column.dtype.is_numeric() and names_a_time(column.name) and column.is_sorted()


def counted(table: pl.DataFrame, time: str, sequence: str | None) -> pl.DataFrame:
    """A row for each round span of time, from each sequence's first event to its last."""
    table = table.filter(table.get_column(time).is_not_null())
    if not len(table):
        raise DataError(f"{time!r} has no values")
    parts = table.partition_by(sequence, maintain_order=True) if sequence else [table]
    wanted = min(_BINS, len(table) / len(parts) / 2)
    times = table.get_column(time).to_numpy()
    for unit in _units(times):
        bins = _bins(times, unit)
        if np.ptp(bins) + 1 >= wanted or (_edges(bins, unit) == times).all():
            break
    series = []
    for part in parts:
        bins = _bins(part.get_column(time).to_numpy(), unit)
        counts = np.bincount(bins - bins.min())
        edges = _edges(bins.min() + np.arange(len(counts)), unit)
        names = {sequence: part.get_column(sequence)[[0] * len(counts)]} if sequence else {}
        series.append(pl.DataFrame(names | {time: edges, COUNTS: counts}))
    return pl.concat(series)


def _units(times: Array) -> Iterator[str | int]:
    """Widths of bins, the widest first: NumPy's units for dates, and else powers of ten."""
    if times.dtype.kind == "M":
        return iter(_CALENDAR_UNITS)
    widest = math.floor(math.log10(np.ptp(times) or 1))
    return iter(range(widest, widest - 4, -1))


def _bins(times: Array, unit: str | int) -> Array:
    if isinstance(unit, str):
        return times.astype(f"M8[{unit}]").astype(np.int64)
    return np.floor(np.round(times / 10.0**unit, 6)).astype(np.int64)  # 0.3 / 0.1 is below 3


def _edges(bins: Array, unit: str | int) -> Array:
    if isinstance(unit, str):
        return bins.astype(f"M8[{unit}]").astype("M8[us]")
    return bins * 10**unit if unit >= 0 else bins / 10**-unit
