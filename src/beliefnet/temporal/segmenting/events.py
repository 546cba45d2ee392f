"""The times of events, as a series of counts."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.types import Array
from beliefnet.data.sequences.roles import names_a_time, why_no_reading
from beliefnet.temporal.horizon import in_zone

COUNTS = "events"
_BINS = 100  # at least so many, unless that leaves under two events in each
_LOCAL_UNITS = "Y", "M", "W", "D"  # these start at a zone's midnight; its hours may come twice
_CALENDAR_UNITS = *_LOCAL_UNITS, "h", "m", "s", "ms", "us"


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
    times = table.get_column(time)
    zone = getattr(times.dtype, "time_zone", None)
    for unit in _units(times.to_numpy()):
        bins = _bins(times, unit, zone)
        on_edges = _edges(bins, unit, zone).to_numpy() == times.to_numpy()
        if np.ptp(bins) + 1 >= wanted or on_edges.all():
            break
    series = []
    for part in parts:
        bins = _bins(part.get_column(time), unit, zone)
        counts = np.bincount(bins - bins.min())
        edges = _edges(bins.min() + np.arange(len(counts)), unit, zone)
        names = {sequence: part.get_column(sequence)[[0] * len(counts)]} if sequence else {}
        series.append(pl.DataFrame(names | {time: edges, COUNTS: counts}))
    return pl.concat(series)


def _units(times: Array) -> Iterator[str | int]:
    """Widths of bins, the widest first: NumPy's units for dates, and else powers of ten."""
    if times.dtype.kind == "M":
        return iter(_CALENDAR_UNITS)
    widest = math.floor(math.log10(np.ptp(times) or 1))
    return iter(range(widest, widest - 4, -1))


def _bins(column: pl.Series, unit: str | int, zone: str | None) -> Array:
    if zone and unit in _LOCAL_UNITS:
        column = column.dt.replace_time_zone(None)
    times = column.to_numpy()
    if isinstance(unit, str):
        return times.astype(f"M8[{unit}]").astype(np.int64)
    return np.floor(np.round(times / 10.0**unit, 6)).astype(np.int64)  # 0.3 / 0.1 is below 3


def _edges(bins: Array, unit: str | int, zone: str | None) -> pl.Series:
    if not isinstance(unit, str):
        return pl.Series(bins * 10**unit if unit >= 0 else bins / 10**-unit)
    edges = pl.Series(bins.astype(f"M8[{unit}]").astype("M8[us]"))
    if zone is None:
        return edges
    return in_zone(edges, zone) if unit in _LOCAL_UNITS else edges.dt.convert_time_zone(zone)
