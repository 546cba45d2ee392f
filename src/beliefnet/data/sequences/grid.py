"""Times on a grid: finding its step, and each row's place on it."""

import re
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal, TypeAlias

import numpy as np

from beliefnet.core import checks
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.core.types import Floats, Ints
from beliefnet.data.sequences.layout import SequenceLayout

Step: TypeAlias = float | timedelta | Literal[False] | None
"""The time between steps: False if rows are one step apart, or None if their times are to tell."""

MONTH = 365.25 * 86_400 / 12
_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_SECONDS |= {"mo": MONTH, "q": 3 * MONTH, "y": 12 * MONTH}
_SLACK = 0.12  # steps that a time may be off the grid, as months and summer time are
# Any whole numbers lie on a grid. It is taken for one if so many of the intervals are one step,
# and so many of its steps have a row.
_LEAST_ADJACENT, _LEAST_FILLED = 0.4, 0.25
# A schedule has so many sequences, and on average this share of them has a row at each time.
_LEAST_SHARING, _LEAST_SHARED = 5, 0.5
_MOST_REPEATS = 0.05  # of a schedule's rows, as when a visit was entered twice
_MOST_EMPTY, _MOST_PER_ROW = 1e6, 100  # steps with no row; past both, `step` is a mistake


def checked_step(step: Any) -> Step:
    """From a number, a duration, or text such as "365", "1h" or "3mo"."""
    if step is None or step is False:
        return step
    if isinstance(step, np.timedelta64):
        step = timedelta(seconds=float(step / np.timedelta64(1, "s")))
    if isinstance(step, str):
        found = re.fullmatch(r"(\d+\.?\d*) ?([A-Za-z]*)", step.strip())
        unit = "" if not found else found[2].replace("M", "mo").lower()
        if not found or unit not in ("", *_SECONDS):
            units = ", ".join(_SECONDS)
            raise BeliefnetError(f"step must be a number, or one with a unit ({units}): {step!r}")
        step = timedelta(seconds=float(found[1]) * _SECONDS[unit]) if unit else float(found[1])
    if isinstance(step, timedelta):
        return timedelta(seconds=checks.number(step.total_seconds(), "step", strict=True))
    return checks.number(step, "step", strict=True)


def length_of(step: float | timedelta) -> float:
    """In the units of a layout's times."""
    return step.total_seconds() if isinstance(step, timedelta) else step


def find_step(layout: SequenceLayout, strays: float = 0.0) -> Step:
    """The step of the grid that the times lie on; False if they are uneven; None with no times.

    The share `strays` of the rows may lie between its steps.
    """
    if layout.times is None or layout.first_steps.all():
        return None
    intervals = np.diff(layout.times)[~layout.first_steps[1:]]
    shortest = np.quantile(intervals, 2 * strays, method="lower")  # a stray cuts a step in two
    if not shortest > 0 or not np.isfinite(intervals.max()):
        return False
    single = intervals[intervals < 1.5 * shortest]
    if len(single) < _LEAST_ADJACENT * len(intervals):
        return False
    usual = float(f"{np.median(single):.9g}")  # without the noise of subtraction
    months = MONTH * round(usual / MONTH) if layout.dated and np.ptp(single) else 0
    for length in (months, usual):
        if length and intervals.mean() * _LEAST_FILLED <= length:
            places = _elapsed(layout) / length
            if np.mean(np.abs(places - places.round()) > _SLACK) <= strays:
                return timedelta(seconds=length) if layout.dated else length
    return False


def is_schedule(layout: SequenceLayout) -> bool:
    """Whether the sequences share their times, as the visits of a trial do."""
    assert layout.times is not None
    repeats = (np.diff(layout.times) == 0) & ~layout.first_steps[1:]
    if len(layout) < _LEAST_SHARING or repeats.mean() > _MOST_REPEATS:
        return False
    return layout.steps >= _LEAST_SHARED * len(layout) * len(np.unique(layout.times))


def on_grid(layout: SequenceLayout, step: float | timedelta) -> tuple[SequenceLayout, Ints]:
    """The layout of all the steps, and the nearest one to each row, counting from its sequence's
    first."""
    if layout.dated != isinstance(step, timedelta):
        kind = 'dates, so it must be a duration such as "1d"' if layout.dated else "plain numbers"
        raise DataError(f"the step is {step}, but the times are {kind}")
    within = np.floor(_elapsed(layout) / length_of(step) + 0.5)
    filled = layout.lengths > 0
    lengths = np.zeros(len(layout))
    lengths[filled] = within[layout.starts[1:][filled] - 1] + 1
    if not lengths.sum() <= max(_MOST_EMPTY, _MOST_PER_ROW * layout.steps):
        raise DataError(
            f"a step of {step} spreads {layout.steps:,} rows over {lengths.sum():,.0f} steps; "
            "check the times, or take a longer step"
        )
    starts = offsets(lengths.astype(np.int64))
    places = starts[layout.owners] + within.astype(np.int64)
    return replace(layout, starts=starts, times=None, order=None), places


def _elapsed(layout: SequenceLayout) -> Floats:
    assert layout.times is not None
    return layout.times - layout.times[layout.starts[layout.owners]]
