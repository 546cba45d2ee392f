"""Timestamped noisy positions, as smoothed positions and velocities with their uncertainty."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from beliefnet.core import checks, text
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import DataError, warn
from beliefnet.core.types import Array, Bools, Floats, Frame, Names
from beliefnet.data.columns.frames import check_names, find_column, is_a
from beliefnet.data.sequences.frames import Key, arrange, choose_columns, numbers_of
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.data.tables import like, read_table
from beliefnet.tracking import earth, positions
from beliefnet.tracking.columns import find_interleaved, find_position, find_sequence, find_times
from beliefnet.tracking.motion import Fixes, Motion
from beliefnet.tracking.result import Track
from beliefnet.tracking.steps import steps_and_turns

_FEWEST = 4  # intervals between fixes
_FAR = 100  # times the extent of a track, between it and an origin that is no place on it
_CALENDAR_TIMES = 10_000  # times that start later than this count from some calendar's origin
_RAW_JITTER = 1.0  # metres; an ordinary receiver's own fixes scatter by more


@checks.public
def track(
    frame: Frame,
    *,
    time: str | None = None,
    columns: Names = None,
    latitude: str | None = None,
    longitude: str | None = None,
    sequence: Key = None,
    error: str | None = None,
    outliers: bool | None = None,
) -> Track:
    """Smooth timestamped positions, estimating the noise and the manner of motion from them.

    - `frame`: a table or a GPX file, in any order. A row with only a time gets a prediction.
    - `time`: the column of dates or numbers.
    - `columns`: axes that share a unit, such as x and y.
    - `latitude`, `longitude`: in place of those, the columns of degrees.
    - `sequence`: the column that tells animals or vehicles apart, or False for none.
    - `error`: a column in proportion to each fix's standard error.
    - `outliers`: whether a detour of one fix is a bad fix, and not a real move.

    Columns that are not given are found by name and type, except `error`. By default a detour is
    a bad fix, unless such detours are a habit of an object that otherwise rests.
    """
    table = read_table(frame)
    if table.is_empty():
        raise DataError("the table has no rows")
    guessed = time is None and sequence is None
    clock = find_times(table, time)
    error = None if error is None else find_column(error, table.columns)
    given = () if columns is None else choose_columns(table, columns, (), None, True)
    alone = sequence is False or sequence == ""
    sequence = None if alone else find_sequence(table, sequence, [clock.name, *given])
    taken = clock.name, sequence, error
    names, geographic = find_position(table, given, taken, latitude, longitude)

    measured = numbers_of(table, names)
    _check_positions(measured, names, geographic)
    unfixed = _without_a_fix(measured, geographic)
    measured[unfixed] = np.nan
    timeless = clock.is_null().to_numpy()
    points = earth.to_space(*measured.T) if geographic else measured.copy()
    points[timeless] = np.nan
    if sequence is None and not alone:
        others = [column for column in table if column.name not in (clock.name, error, *names)]
        sequence = find_interleaved(others, clock, points)
    keys = [clock] if sequence is None else [table.get_column(sequence), clock]
    check_names([*(key.name for key in keys), *names], "the track")
    _, layout = arrange(_placed(keys, timeless), sequence, clock.name)
    order = np.arange(len(table)) if layout.order is None else layout.order
    errors = _variances(table, error)[order]
    fixes = Fixes(points[order], layout, errors=errors, dimensions=len(names))
    _check_times(fixes.rows(fixes.seen), clock.name, guessed)

    smoothed, motion, report = positions.estimate(fixes, geographic, outliers)
    means, variances, flagged = map(layout.restore, smoothed)
    unknown = np.isinf(variances[..., 0]) | timeless[:, None]
    means[unknown] = variances[unknown] = np.nan
    if geographic:
        results = _on_earth(names, measured, means, np.sqrt(variances))
    else:
        results = _on_axes(names, means, np.sqrt(variances))
    results.append(("outlier", flagged))
    points[flagged] = np.nan
    taken_names = {*(key.name for key in keys), *names}
    for name, values in _movement(points, layout, timeless, geographic).items():
        results.append((f"{name}_" if name in taken_names else name, values))
    notes = _notes(table.get_column(clock.name), unfixed, geographic, motion)
    return Track(
        frame=_as_given(frame, keys, results),
        measured=measured,
        time=clock.name,
        columns=tuple(names),
        geographic=geographic,
        sequence=sequence,
        noise=math.sqrt(motion.noise),
        memory=motion.memory,
        noise_tail=motion.noise_tail,
        motion_tail=motion.motion_tail,
        outliers=int(flagged.sum()),
        report=replace(report, notes=(*report.notes, *notes)),
    )


def _movement(
    points: Floats, layout: SequenceLayout, timeless: Bools, geographic: bool
) -> dict[str, Floats]:
    """The steps and turns between the fixes themselves, in the order of the table's rows."""
    order = np.arange(layout.steps) if layout.order is None else layout.order
    starts = offsets(1 - timeless[order].astype(np.int64))[layout.starts]
    timed = order[~timeless[order]]
    columns = {}
    for name, values in steps_and_turns(points[timed], starts, geographic).items():
        columns[name] = np.full(len(points), np.nan)
        columns[name][timed] = values
    return columns


def _as_given(frame: Frame, keys: list[pl.Series], results: list[tuple[str, Array]]) -> Frame:
    """The result as the input's kind of frame. Times from pandas get their zone back."""
    series = [*keys, *(pl.Series(name, values, nan_to_null=True) for name, values in results)]
    check_names([column.name for column in series], "the track")
    result = like(frame, pl.DataFrame(series))
    if is_a(frame, "pandas", "DataFrame"):
        given = frame.iloc[:, list(map(str, frame.columns)).index(keys[-1].name)]
        if getattr(given.dtype, "tz", None):
            result.isetitem(len(keys) - 1, given.array)
    return result


def _placed(keys: list[pl.Series], timeless: Bools) -> pl.DataFrame:
    """The keys, where a row with no time borrows those of one that has, so as to keep its row."""
    if timeless.all():
        raise DataError(f"no row has a value of {keys[-1].name!r}")
    if timeless.any():
        warn(f"rows with no value of {keys[-1].name!r}, left empty: {timeless.sum():,}")
    return pl.DataFrame(keys)[np.where(timeless, timeless.argmin(), np.arange(len(timeless)))]


def _without_a_fix(measured: Floats, geographic: bool) -> Bools:
    """The rows at exactly 0,0, which a receiver writes while it has no fix.

    On a map's grid the origin may be a place, unless the whole track lies far away from it.
    """
    zero = (measured[:, :2] == 0).all(axis=1)
    if geographic or not zero.any():
        return zero
    others = measured[~zero & ~np.isnan(measured).any(axis=1), :2]
    if others.shape[1] == 2 and len(others) > _FEWEST:
        extent = np.ptp(others, axis=0).max()
        if np.abs(others).max(axis=1).min() > _FAR * extent > 0:
            return zero
    return np.zeros_like(zero)


def _notes(times: pl.Series, unfixed: Bools, geographic: bool, motion: Motion) -> Iterator[str]:
    if unfixed.any():
        yield f"{text.counted(int(unfixed.sum()), 'row')} at exactly 0,0 counted as having no fix"
    if geographic and motion.noise < _RAW_JITTER**2:
        jitter = text.number(math.sqrt(motion.noise), 2)
        yield (
            f"the fixes jitter by only {jitter} m, as when a receiver smooths "
            "its own: position_sd reflects this jitter, and is not the error of the position"
        )
    if times.dtype.is_numeric() and times.drop_nulls().gt(_CALENDAR_TIMES).all():
        yield (
            f"{times.name!r} holds plain numbers, so velocities are per unit of it: per day "
            "for a spreadsheet's serial dates, and per second or millisecond for Unix times"
        )


def _check_positions(measured: Floats, names: list[str], geographic: bool) -> None:
    limits = [90, 360] if geographic else [1e20] * len(names)
    unit = " degrees" if geographic else ""
    for name, values, limit in zip(names, measured.T, limits):
        beyond = np.abs(values) > limit
        if beyond.any():
            row = int(beyond.argmax())
            raise DataError(
                f"{name!r} must lie within ±{limit:g}{unit}, "
                f"but data row {row + 1:,} has {values[row]:g}"
            )


def _check_times(fixes: Fixes, time: str, guessed: bool) -> None:
    assert fixes.elapsed is not None
    if not np.isfinite(fixes.elapsed).all():
        raise DataError(f"{time!r} holds a time that is not finite")
    clashes = int(((fixes.elapsed == 0) & (fixes.strides > 0)).sum())
    if clashes > len(fixes.values) / 4:
        fact = f"{clashes:,} rows repeat a value of {time!r} with another position"
        if guessed:
            raise DataError(
                f"{fact}; name the column that tells objects apart with sequence=, or the right "
                "column of times with time= (--sequence, --time)"
            )
        warn(f"{fact}; they count as further readings of the same object")
    if (fixes.elapsed > 0).sum() < _FEWEST:
        raise DataError(f"estimating the noise takes positions at {_FEWEST + 1} or more times")


def _variances(table: pl.DataFrame, error: str | None) -> Floats:
    """Each fix's variance relative to the median one. A gap or a zero stands for the median."""
    if error is None:
        return np.ones(len(table))
    values = numbers_of(table, [error])[:, 0]
    stated = values > 0
    if (values < 0).any() or np.isinf(values).any() or not stated.any():
        raise DataError(f"{error!r} must hold positive standard errors")
    return np.where(stated, values / np.median(values[stated]), 1.0) ** 2


def _on_earth(
    names: list[str], measured: Floats, means: Floats, deviations: Floats
) -> list[tuple[str, Floats]]:
    latitude, longitude, east, north = earth.to_surface(means[..., 0], means[..., 1])
    if (measured[:, 1] > 180).any():  # the input counts from 0 to 360
        longitude %= 360
    return [
        *zip(names, (latitude, longitude)),
        ("position_sd", deviations[:, 0, 0]),
        ("velocity_east", east),
        ("velocity_north", north),
        ("velocity_sd", deviations[:, 0, 1]),
        ("speed", np.hypot(east, north)),
    ]


def _on_axes(names: list[str], means: Floats, deviations: Floats) -> list[tuple[str, Floats]]:
    kinds = {
        "": means[..., 0],
        "_sd": deviations[..., 0],
        "_velocity": means[..., 1],
        "_velocity_sd": deviations[..., 1],
    }
    columns = [(n + kind, v[:, i]) for kind, v in kinds.items() for i, n in enumerate(names)]
    return [*columns, ("speed", np.linalg.norm(means[..., 1], axis=1))]
