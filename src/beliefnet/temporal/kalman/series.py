"""Observations together with their times and controls."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from beliefnet.core.errors import DataError
from beliefnet.core.types import Bools, Floats, Ints, Names
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.arrays import as_numbers, stack
from beliefnet.data.sequences.layout import SequenceLayout


@dataclass(frozen=True, eq=False)
class Series(frames.Sequences):
    controls: Floats | None = None
    """Shape (steps, controls). Row t acts between steps t and t + 1."""

    @cached_property
    def steps(self) -> Ints:
        """Each step's position in its sequence."""
        layout = self.layout
        return np.arange(layout.steps) - np.repeat(layout.starts[:-1], layout.lengths)

    @cached_property
    def elapsed(self) -> Floats | None:
        """The time since the step before, which is zero at the start of a sequence."""
        if (times := self.layout.times) is None:
            return None
        elapsed = np.where(self.steps > 0, times - np.roll(times, 1), 0.0)
        if (elapsed < 0).any():
            raise DataError(f"time runs backwards at {self.layout.locate(int(elapsed.argmin()))}")
        return elapsed

    @cached_property
    def patterns(self) -> list[tuple[Bools, Ints]]:
        """Each set of components that is observed at some steps, with those steps."""
        seen = ~np.isnan(self.values)
        order = np.lexsort(np.packbits(seen, axis=1).T)
        changes = np.flatnonzero((seen[order[1:]] != seen[order[:-1]]).any(axis=1)) + 1
        return [(seen[run[0]], run) for run in np.split(order, changes) if seen[run[0]].any()]

    @property
    def usual_interval(self) -> float:
        elapsed = np.empty(0) if self.elapsed is None else self.elapsed[self.elapsed > 0]
        return float(np.median(elapsed)) if len(elapsed) else 1.0

    @property
    def controls_before(self) -> Floats | None:
        return None if self.controls is None else np.roll(self.controls, 1, axis=0)


def read_series(
    y: Any, width: int, inputs: int, columns: Names, sequence: str | None, time: Any,
    controls: Any,
) -> Series:  # fmt: skip
    """Read `width` observed components and `inputs` controls.

    `time` and `controls` name columns of a frame, or are arrays in the order of the input.
    """
    check_controls(controls, inputs)
    clock = time if isinstance(time, str) else None
    named = [controls] if isinstance(controls, str) else controls
    if isinstance(named, list | tuple) and named and isinstance(named[0], str):
        if not frames.is_frame(y):
            frames.refuse_column_names(*named)
        table, layout = frames.arrange(y, sequence, clock)
        levers = frames.choose_columns(table, named, (), None, True)
        names = frames.choose_columns(table, columns, (sequence, clock, *levers), width, True)
        values = as_numbers(frames.numbers_of(table, names), layout)
        controls = per_step(frames.numbers_of(table, levers), "controls", inputs, layout, False)
    else:
        read = frames.read_sequences(y, width=width, columns=columns, sequence=sequence, time=clock)
        values, layout, names = read.values, read.layout, read.columns  # type: ignore[assignment]
        controls = None if controls is None else per_step(controls, "controls", inputs, layout)
    if time is not None and clock is None:
        layout = replace(layout, times=per_step(time, "time", 1, layout)[:, 0])
    return Series(values, layout, names, controls)


def check_controls(controls: Any, inputs: int, what: str = "controls") -> None:
    if controls is None and inputs:
        raise DataError(f"the model has a control matrix, so it needs {what}=")
    if controls is not None and not inputs:
        raise DataError(f"{what}= was given, but the model has no control matrix")


def per_step(
    given: Any, what: str, width: int, layout: SequenceLayout, arrange: bool = True
) -> Floats:
    """Numbers without gaps for every step, or for the steps that all sequences share."""
    try:
        values = as_numbers(seconds(stack(given, width)[0]), layout)
    except DataError as error:
        raise DataError(f"{what} must hold {width} finite numbers for each step") from error
    if len(values) != layout.steps:
        if not (layout.lengths == len(values)).all():
            raise DataError(f"{what} has {len(values):,} rows for {layout.steps:,} steps")
        values = np.tile(values, (len(layout), 1))
    elif arrange and layout.order is not None:
        values = values[layout.order]
    if (gaps := np.isnan(values).any(axis=1)).any():
        raise DataError(f"{what} has a gap at {layout.locate(int(gaps.argmax()))}")
    return values


def seconds(values: Any) -> Any:
    """Dates and durations as seconds; numbers as they are."""
    if values.dtype == object and values.size and hasattr(values.flat[0], "isoformat"):
        stamps = [t.timestamp() * 1e6 if getattr(t, "tzinfo", None) else t for t in values.flat]
        stamps = [np.datetime64(round(t) if isinstance(t, float) else t, "us") for t in stamps]
        values = np.array(stamps).reshape(values.shape)
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]") - np.datetime64(0, "us")
    return values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values
