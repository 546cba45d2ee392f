"""The steps after the end of each sequence: their times and inputs, and the frame of a forecast."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from beliefnet.core.dates import DAY
from beliefnet.core.errors import DataError, listing
from beliefnet.core.types import Array, Floats, Frame, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.grid import MONTH
from beliefnet.data.sequences.layout import SequenceLayout

if TYPE_CHECKING:
    import polars as pl


def ahead(past: SequenceLayout, steps: int, interval: float | None = None) -> SequenceLayout:
    """The layout of a forecast, with the times of `past` carried on.

    Steps are `interval` apart, by default the median interval, which may be calendar months.
    """
    layout = past.ahead(steps)
    if past.times is None or not past.lengths.all():
        return layout
    last = past.times[past.starts[1:] - 1].repeat(steps)
    counts = layout.positions + 1
    if interval is None:
        elapsed = np.diff(past.times)[~past.first_steps[1:]]
        if not (elapsed > 0).any():
            return layout
        interval = float(np.median(elapsed[elapsed > 0]))
    dates = _by_calendar(past, last, counts, interval) if interval >= DAY else None
    return replace(layout, times=last + counts * interval if dates is None else dates)


def _by_calendar(
    past: SequenceLayout, last: Floats, counts: Array, interval: float
) -> Floats | None:
    """The times so many intervals after `last`, if the past moves in whole months or days."""
    import polars as pl

    from beliefnet.data.columns.cell_types import measure

    if past.times is None or past.clock is None or past.clock.dtype not in (pl.Date, pl.Datetime):
        return None
    dates, starts = time_column(past.times, past.clock), time_column(last, past.clock)
    months, month_ends = round(interval / MONTH), (dates == dates.dt.month_end()).all()
    same_day = (np.diff(dates.dt.day().to_numpy()) == 0)[~past.first_steps[1:]]
    if months and (interval % MONTH == 0 or (len(same_day) and (month_ends or same_day.all()))):
        moved = starts.dt.offset_by(pl.Series(counts * months).cast(str) + "mo")
        moved = moved.dt.month_end() if month_ends else moved
    elif interval % DAY == 0:  # a day has 23 or 25 hours when the clocks change
        moved = starts.dt.offset_by(pl.Series(counts * round(interval / DAY)).cast(str) + "d")
    else:
        return None
    return measure(moved).to_numpy()


def time_column(times: Floats, clock: "pl.Series") -> "pl.Series":
    """A layout's times, under the name and in the type that the user's frame had."""
    import polars as pl

    if not clock.dtype.is_temporal():
        whole = clock.dtype.is_integer() and not (times % 1).any()
        return pl.Series(clock.name, times).cast(pl.Int64 if whole else pl.Float64)
    microseconds = pl.Series(clock.name, np.round(times * 1e6).astype(np.int64))
    if clock.dtype == pl.Duration:
        return microseconds.cast(pl.Duration("us")).cast(clock.dtype)
    moments = microseconds.cast(pl.Datetime("us"))
    return moments if clock.dtype == pl.Date and (times % DAY).any() else moments.cast(clock.dtype)


def in_zone(local: "pl.Series", zone: str | None) -> "pl.Series":
    """The first moments at which the clocks of `zone` have reached these times."""
    exact = local.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    skipped = local.dt.offset_by("1h")  # where the clocks went forward
    later = skipped.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return exact.fill_null(later)


def future_rows(
    future: Frame | None,
    names: Sequence[str],
    past: SequenceLayout,
    steps: int,
    domain: Sequence[Variable] = (),
    option: str = "future",
) -> "pl.DataFrame | None":
    """The rows with a model's inputs, `steps` for each sequence; None if it has no inputs."""
    if (future is None) == bool(names):
        lacking = f"this model needs {listing(names)} at each step: give a table as {option}="
        raise DataError(lacking if names else f"this model has no inputs to take as {option}=")
    if not names:
        return None
    present = frames.present_columns(future)
    sequence = past.sequence if past.sequence in present else None
    time: frames.Key = False
    if past.clock is not None and past.clock.name in present:
        time = past.clock.name
    table, layout = frames.arrange(future, sequence, time, names, domain)
    if sequence is not None:
        own = {name: index for index, name in enumerate(layout.names or ())}
        found = np.array([own.get(name, -1) for name in past.names or ()], np.int64)
        firsts, lengths = layout.starts[found], np.append(layout.lengths, 0)[found]
    elif len(table) == steps * len(past):
        firsts, lengths = steps * np.arange(len(past)), np.full(len(past), steps)
    else:
        firsts, lengths = np.zeros(len(past), np.int64), np.full(len(past), len(table))
    if (lengths < steps).any() or (sequence is None and (lengths > steps).any() and len(past) > 1):
        raise DataError(f"{option}= needs {steps:,} rows for each sequence, or that all share")
    return table[(firsts[:, None] + np.arange(steps)).ravel()]


def forecast_frame(layout: SequenceLayout, columns: Mapping[str, Array]) -> Frame:
    """Forecasts, after columns for the sequence, the number of steps ahead, and the time."""
    import polars as pl

    keys = [*sequence_column(layout, layout.owners), pl.Series("step", layout.positions + 1)]
    if layout.times is not None:
        clock = layout.clock
        if clock is None:
            clock = pl.Series("time", dtype=pl.Datetime("us") if layout.dated else pl.Float64)
        keys.append(time_column(layout.times, clock))
    table = pl.DataFrame(dict(columns), nan_to_null=True)
    return layout.frame(after_keys(keys, table), per_step=False)


def sequence_column(layout: SequenceLayout, owners: Ints) -> "list[pl.Series]":
    """The names of these sequences; or no column, if there is just one and it has no name."""
    import polars as pl

    if layout.names is None and len(layout) <= 1:
        return []
    names = pl.Series(layout.sequence or "sequence", layout.names or range(len(layout)))
    return [names.gather(owners)]


def after_keys(keys: Sequence["pl.Series"], table: "pl.DataFrame") -> "pl.DataFrame":
    """The table with these columns in front. One whose name is taken gains an underscore."""
    for key in reversed(keys):
        while key.name in table.columns:
            key = key.alias(f"{key.name}_")
        table.insert_column(0, key)
    return table
