"""Timestamped noisy positions, as smoothed positions and velocities with their uncertainty."""

import json
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from beliefnet.core import text
from beliefnet.core.errors import DataError, listing, warn
from beliefnet.core.model import Drawable
from beliefnet.core.report import Report
from beliefnet.core.types import Bools, Document, Floats, Frame, Names
from beliefnet.data.sequences.frames import arrange, choose_columns, numbers_of
from beliefnet.tracking import earth

if TYPE_CHECKING:
    import polars as pl

    from beliefnet.tracking.motion import Fixes

_FEWEST = 4  # intervals between fixes
_MANY = 0.05  # the share of outliers that is worth a warning


@dataclass(frozen=True, eq=False)
class Track(Drawable):
    """A smoothed track. Latitudes and longitudes give metres; dates give seconds."""

    frame: Frame = field(repr=False)
    """A row for each row of the input, in its order."""
    measured: Floats = field(repr=False)
    """The positions as they were given, with shape (rows, axes) and NaN for gaps."""
    time: str
    columns: tuple[str, ...]
    """The position's columns, in the input and in `frame`; latitude comes before longitude."""
    geographic: bool
    sequence: str | None
    noise: float
    """The scale of a typical fix's error along one axis."""
    memory: float
    """The time over which the velocity forgets itself."""
    noise_tail: float
    """The Student-t degrees of freedom of the errors: low with outliers, high if Gaussian."""
    motion_tail: float
    """The same for changes of velocity: low when rest alternates with bursts."""
    outliers: int
    report: Report

    def __str__(self) -> str:
        rows = [
            ["time", self.time],
            ["position", ", ".join(self.columns)],
            ["sequence", self.sequence or "none, so all rows are of one object"],
            ["rows", f"{len(self.measured):,}, of which {self.outliers:,} outliers"],
            ["noise", f"{self.noise:.3g}{' m' * self.geographic}, {_tails(self.noise_tail)}"],
            ["motion", f"memory {self.memory:.3g}, {_tails(self.motion_tail)}"],
        ]
        return "\n".join([text.columns(rows), *self.report.notes])

    def to_dict(self) -> Document:
        from beliefnet.data.tables import read_table

        left_out = ("frame", "measured", "report")
        summary = {name: value for name, value in vars(self).items() if name not in left_out}
        rows = json.loads(read_table(self.frame).write_json())
        return summary | {"converged": self.report.converged, "rows": rows}


def _tails(freedom: float) -> str:
    return "Gaussian" if freedom > 30 else f"heavy tails ({freedom:.2g} degrees of freedom)"


def track(
    frame: Frame,
    *,
    time: str | None = None,
    columns: Names = None,
    latitude: str | None = None,
    longitude: str | None = None,
    sequence: str | None = None,
    error: str | None = None,
    outliers: bool = True,
) -> Track:
    """Smooth timestamped positions, estimating the noise and the manner of motion from them.

    The columns are found by name and type unless given: `latitude` and `longitude` in degrees,
    or `columns` for axes that share a unit. `sequence` tells animals or vehicles apart. `error`
    names a column in proportion to each fix's standard error. Rows may be in any order, and a row
    with a time but no position gets a prediction. With `outliers=False` every detour is real.
    """
    import polars as pl

    from beliefnet.data.columns.frames import check_names, find_column
    from beliefnet.data.tables import like, read_table
    from beliefnet.tracking import columns as find
    from beliefnet.tracking import motion, positions

    table = read_table(frame)
    clock, guessed = find.find_time(table, time), time is None and sequence is None
    error = error and find_column(error, table.columns)
    given = None if columns is None else list(choose_columns(table, columns, (), None, True))
    sequence = find.find_sequence(table, sequence, [clock.name, *(given or ())])
    among = given or [name for name in table.columns if name not in (clock.name, sequence, error)]
    angles = find.find_angles(table, among, latitude, longitude)
    if angles and given and set(given) != set(angles):
        raise DataError(f"a position is {listing(angles)} alone, or axes that share a unit")
    names = angles or given or find.find_axes(table, among)
    measured = numbers_of(table, names)
    _check_positions(measured, names, bool(angles))
    timeless = clock.is_null().to_numpy()
    points = earth.to_space(*measured.T) if angles else measured.copy()
    points[timeless] = np.nan
    if sequence is None:
        others = [column for column in table if column.name not in (clock.name, error, *names)]
        sequence = find.find_interleaved(others, clock, points)
    keys = [*([table.get_column(sequence)] if sequence else []), clock]
    check_names([*(key.name for key in keys), *names], "the track")
    _, layout = arrange(_placed(keys, timeless), sequence, clock.name)
    order = np.arange(len(table)) if layout.order is None else layout.order

    origin = points[(~np.isnan(points).any(axis=1)).argmax()]
    errors = _variances(table, error)[order]
    fixes = motion.Fixes(points[order] - origin, layout, errors=errors, dimensions=len(names))
    _check_times(fixes.rows(fixes.seen), clock.name, guessed)
    smooth = positions.smooth if angles else positions.smooth_axes
    (means, variances, flagged), model, report = smooth(fixes, bool(outliers))
    if not report.converged:
        warn("the estimate of the noise had not settled when fitting stopped")
    if (odd := int(flagged.sum())) > _MANY * (total := fixes.seen.sum()):
        warn(
            f"{odd:,} of {total:,} fixes were taken for outliers; if they are real "
            "trips out and back, use --no-outliers (outliers=False in Python)"
        )

    means[..., 0] += origin
    deviations, unknown = np.sqrt(variances), np.isinf(variances[..., 0]) | timeless[order, None]
    means[unknown] = deviations[unknown] = np.nan
    found = layout.restore(means), layout.restore(deviations)
    results = _on_earth(names, measured, *found) if angles else _on_axes(names, *found)
    series = [*keys, *(pl.Series(name, values, nan_to_null=True) for name, values in results)]
    series.append(pl.Series("outlier", layout.restore(flagged)))
    check_names([column.name for column in series], "the track")
    return Track(
        like(frame, pl.DataFrame(series)), measured, clock.name, tuple(names), bool(angles),
        sequence, math.sqrt(model.noise), model.memory, model.noise_tail, model.motion_tail,
        odd, report,
    )  # fmt: skip


def _placed(keys: list["pl.Series"], timeless: Bools) -> "pl.DataFrame":
    """The keys, where a row with no time borrows those of one that has, so as to keep its row."""
    import polars as pl

    if timeless.all():
        raise DataError(f"no row has a value of {keys[-1].name!r}")
    if timeless.any():
        warn(f"rows with no value of {keys[-1].name!r}, left empty: {timeless.sum():,}")
    return pl.DataFrame(keys)[np.where(timeless, timeless.argmin(), np.arange(len(timeless)))]


def _check_positions(measured: Floats, names: list[str], geographic: bool) -> None:
    limits = [90, 360] if geographic else [1e20] * len(names)
    for name, values, limit in zip(names, measured.T, limits):
        if (beyond := np.abs(values) > limit).any():
            row = int(beyond.argmax())
            raise DataError(
                f"{name!r} must lie within ±{limit:g}{' degrees' * geographic}, "
                f"but data row {row + 1:,} has {values[row]:g}"
            )


def _check_times(fixes: "Fixes", time: str, guessed: bool) -> None:
    assert fixes.elapsed is not None
    if not np.isfinite(fixes.elapsed).all():
        raise DataError(f"{time!r} holds a time that is not finite")
    clashes = int(((fixes.elapsed == 0) & (fixes.strides > 0)).sum())
    if clashes > len(fixes.values) / 4:
        fact = f"{clashes:,} rows repeat a value of {time!r} with another position"
        if guessed:
            raise DataError(
                f"{fact}; name the column that tells objects apart with --sequence, or the right "
                "column of times with --time (sequence= and time= in Python)"
            )
        warn(f"{fact}; they count as further readings of the same object")
    if (fixes.elapsed > 0).sum() < _FEWEST:
        raise DataError(f"estimating the noise takes positions at {_FEWEST + 1} or more times")


def _variances(table: "pl.DataFrame", error: str | None) -> Floats:
    """Each fix's variance relative to the median one. A gap or a zero stands for the median."""
    if error is None:
        return np.ones(len(table))
    values = numbers_of(table, [error])[:, 0]
    if (values < 0).any() or np.isinf(values).any() or not (stated := values > 0).any():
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
