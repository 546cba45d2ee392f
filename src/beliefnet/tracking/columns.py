"""Which columns of a table hold the time, the position and the name of what moves."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, listing
from beliefnet.core.types import Floats, Ints
from beliefnet.data.columns.frames import find_column
from beliefnet.data.sequences import roles
from beliefnet.data.sequences.roles import words

# Names of what moves, the likeliest first. Each may be followed by "id", the last one too.
_MOVERS = [
    "individual local identifier",
    "animal",
    "individual",
    "bird",
    "track",
    "trajectory",
    "trip",
    "vehicle",
    "vessel",
    "mmsi",
    "object",
    "device",
    "tag local identifier",
    "tag",
    "user",
    "sequence",
    "name",
    "",
]
_ANGLES = {"latitude": {"lat", "latitude"}, "longitude": {"lon", "long", "lng", "longitude"}}
_AXES = (("x", "y", "z"), ("easting", "northing"), ("east", "north", "up"))
_SHORTEST = 5  # fixes in an average track
_ZIGZAG = 3  # times longer steps, when the fixes of several objects are taken for one's


def _one(candidates: Sequence[str], option: str, table: pl.DataFrame) -> str:
    if len(candidates) != 1:
        raise DataError(
            f"cannot tell which column is the {option}; name it with {option}= (--{option}), "
            f"from {listing(candidates or table.columns, 20)}"
        )
    return candidates[0]


def _clock(column: pl.Series) -> pl.Series | None:
    """Times of day, or times on a stopwatch, as durations; None for any other column."""
    column = column.alias("")
    if column.dtype == pl.Time:
        return column.cast(pl.Duration("us"))
    if column.dtype != pl.String or column.null_count() == len(column):
        return None
    parts = column.str.extract_groups(r"^(\d+):(\d\d)(?::(\d\d(?:\.\d*)?))?$").struct.unnest()
    hours, minutes, seconds = parts.cast(pl.Float64).get_columns()
    if hours.null_count() > column.null_count():
        return None
    total = (hours * 60 + minutes) * 60 + seconds.fill_null(0)
    return (total * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def find_times(table: pl.DataFrame, given: str | None) -> pl.Series:
    """The column of times. Times of day are added to the column of dates, if there is one."""
    columns = {column.name: column.alias("") for column in table.get_columns()}
    read = {name: _clock(column) for name, column in columns.items()}
    clocks = {name: clock for name, clock in read.items() if clock is not None}
    moments = {name: c for name, c in columns.items() if c.dtype in (pl.Date, pl.Datetime)}
    dates = [name for name, c in moments.items() if (c.dt.truncate("1d") == c).all()]
    if given is not None:
        name = find_column(given, table.columns)
    else:
        found = roles.find_time(table.with_columns(**clocks), required=True)
        candidates = [found] if found else []
        name = _one(list(clocks) if clocks and found in dates else candidates, "time", table)
    if name not in clocks:
        return columns[name].alias(name)
    if len(dates) > 1:
        raise DataError(f"{name!r} holds times of day, but which of {listing(dates)} is the date?")
    if dates:
        return (columns[dates[0]].cast(pl.Datetime("us")) + clocks[name]).alias(name)
    return (clocks[name].cast(pl.Int64) / 1e6).alias(name)


def find_sequence(table: pl.DataFrame, given: object, taken: Sequence[str]) -> str | None:
    """The column that tells animals or vehicles apart, if any. A row number is not one."""
    if given is not None:
        return find_column(given, table.columns)
    for mover in _MOVERS:
        for name in table.columns:
            column, parts = table.get_column(name), words(name)
            named = parts and parts in (mover.split(), [*mover.split(), "id"], [mover + "id"])
            repeats = named and 2 * column.n_unique() <= len(column) > column.null_count()
            if repeats and name not in taken:
                return name
    return None


def find_interleaved(columns: Sequence[pl.Series], clock: pl.Series, points: Floats) -> str | None:
    """A column, of any name, that is proved to tell objects apart.

    The proof is that the fixes zigzag in order of time, and make short steps within each label.
    """
    order = clock.arg_sort().to_numpy()
    order = order[~np.isnan(points[order]).any(axis=1)]
    if len(order) < 2 * _SHORTEST:
        return None

    def step(rows: Ints, quantile: float) -> float:
        return float(np.quantile(np.linalg.norm(np.diff(points[rows], axis=0), axis=1), quantile))

    limit = step(order, 0.5) / _ZIGZAG
    proved = {}
    for column in columns:
        labels = column.dtype.is_integer() or column.dtype in (pl.String, pl.Categorical, pl.Enum)
        if labels and not column.has_nulls() and 1 < column.n_unique() <= len(order) / _SHORTEST:
            groups = column.alias("").rank("dense").to_numpy()[order]
            # Nearly all steps must shorten, or good fixes would be parted from poor ones.
            within = step(order[np.argsort(groups, kind="stable")], 0.8)
            if within < limit:
                proved[column.name] = within
    return min(proved, key=proved.__getitem__, default=None)


def find_position(
    table: pl.DataFrame, named: Sequence[str], taken: Sequence[str | None], *angles: str | None
) -> tuple[list[str], bool]:
    """The position's columns, which may have been `named`, and whether they are angles."""
    among = named or [name for name in table.columns if name not in taken]
    found = _find_angles(table, among, *angles)
    if found and named and set(named) != set(found):
        raise DataError(f"a position is {listing(found)} alone, or axes that share a unit")
    return found or list(named) or _find_axes(table, among), bool(found)


def _find_angles(
    table: pl.DataFrame, among: Sequence[str], latitude: str | None, longitude: str | None
) -> list[str]:
    """The latitude and the longitude, or nothing if the table has no sign of them."""
    found = {}
    for (angle, spellings), given in zip(_ANGLES.items(), (latitude, longitude)):
        loose = [name for name in among if spellings.intersection(words(name))]
        exact = [name for name in loose if set(words(name)) <= spellings | {"location"}]
        found[angle] = (exact or loose) if given is None else [find_column(given, table.columns)]
    if not any(found.values()):
        return []
    return [_one(names, angle, table) for angle, names in found.items()]


def _find_axes(table: pl.DataFrame, among: Sequence[str]) -> list[str]:
    """Coordinates on a plane or in space: named as axes are, or else the only numbers there are."""
    numeric = [name for name in among if roles.holds_numbers(table.get_column(name))]
    for axes in _AXES:
        found = [[name for name in among if axis in words(name)] for axis in axes]
        found = [[n for n in names if words(n) == [a]] or names for a, names in zip(axes, found)]
        if found[0] and all(len(names) <= 1 for names in found):
            return [name for names in found for name in names]
    others = roles.not_readings([table.get_column(name) for name in numeric])
    numeric = [name for name in numeric if name not in others]
    if not 1 <= len(numeric) <= 2:
        raise DataError(
            "cannot tell which columns are the position; name them with latitude= and longitude=, "
            "or with columns= for axes (--latitude, --longitude, --column), from "
            f"{listing(table.columns, 20)}"
        )
    return numeric
