"""Observations together with their times and controls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from beliefnet.core import checks, dates
from beliefnet.core.errors import DataError, warn
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.data.column import numbers_of
from beliefnet.data.sequences import frames, grid
from beliefnet.data.sequences.arrays import as_numbers, stack
from beliefnet.data.sequences.layout import SequenceLayout

if TYPE_CHECKING:
    import polars as pl

_NAME = (str, int, np.integer)  # of a column; pandas numbers them by default


class Conventions(NamedTuple):
    """How a model reads data unless a call says otherwise; see `LinearGaussian`."""

    columns: tuple[str, ...] | None = None
    sequence: str | None = None
    time: frames.Key = None
    dated: bool | None = None
    """Whether it was fitted in continuous time on dates or on numbers; the other is refused."""
    step: float = 1.0
    """The time between steps that come without times: after a fit, its usual interval."""
    components: tuple[str, ...] = ()
    """For each state of a structural model, the component that it belongs to."""
    regressors: tuple[str, ...] = ()
    """The columns whose coefficients are the last states."""

    def check_unit(self, dated: bool) -> None:
        """Refuse dates for a model whose rates are per unit of some number, or the reverse."""
        if self.dated is not None and dated != self.dated:
            kinds = {True: "dates or durations, in seconds", False: "plain numbers or steps"}
            raise DataError(
                f"the model was fitted with time counted in {kinds[self.dated]}, but these times "
                f"are {kinds[dated]}; give time= as it was then, or fit a new model"
            )


@dataclass(frozen=True, eq=False)
class TimeSeries:
    values: Floats
    """Shape (steps, components), C-contiguous and writable, NaN for a gap. Never modify it."""
    layout: SequenceLayout
    controls: Floats | None = None
    """Shape (steps, controls). Row t acts between steps t and t + 1."""
    conventions: Conventions = Conventions()  # noqa: RUF009 (it is immutable)
    """How it was read."""
    regressors: Floats | None = None
    """Shape (steps, regressors). Where one is NaN, so is the reading."""
    before_gaps: tuple[SequenceLayout, Ints] | None = None
    """If gaps were put in for skipped times: the layout of the input, and each row's step."""

    @property
    def given(self) -> SequenceLayout:
        """The layout of the input's own rows."""
        return self.layout if self.before_gaps is None else self.before_gaps[0]

    def by_row(self, per_step: Floats) -> Floats:
        """An array over the steps, for the input's rows in their order."""
        if self.before_gaps is not None:
            per_step = per_step[self.before_gaps[1]]
        return self.given.restore(per_step)

    @cached_property
    def elapsed(self) -> Floats | None:
        """The time since the step before, which is zero at the start of a sequence."""
        times = self.layout.times
        if times is None:
            return None
        elapsed = np.where(self.layout.first_steps, 0.0, times - np.roll(times, 1))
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

    @cached_property
    def usual_interval(self) -> float:
        if self.elapsed is None or not self.elapsed.any():
            return self.conventions.step
        return float(np.median(self.elapsed[self.elapsed > 0]))

    @cached_property
    def roughness(self) -> Floats:
        """For each component, the mean squared change from one reading to the next."""
        changes = [np.diff(column[~np.isnan(column)]) for column in self.values.T]
        return np.array([np.square(each).mean() if len(each) else 0.0 for each in changes])

    @property
    def inputs(self) -> Floats | None:
        """The controls that act on the way into each step."""
        return None if self.controls is None else np.roll(self.controls, 1, axis=0)


def read_series(
    y: Any, width: int, inputs: int, given: tuple[Any, ...], own: Conventions
) -> TimeSeries:
    """Read `width` observed components and `inputs` controls.

    `given` are a call's columns, sequence, time and controls; the last two name columns or are
    arrays in the order of the input. What a call leaves out, a model's `own` columns supply.
    """
    columns, sequence, time, controls = given
    check_controls(controls, inputs)
    times = None if time is None or isinstance(time, _NAME) else time
    keys: Any = sequence, time if times is None else False
    sequence, time = frames.key_columns(y, keys, (own.sequence, own.time))
    named = [str(controls)] if isinstance(controls, _NAME) else controls
    if not (isinstance(named, list | tuple) and named and isinstance(named[0], str)):
        named = ()
    regressors = None
    if frames.is_frame(y):
        columns = own.columns if columns is None else columns
        wanted = None if columns is None else [*checks.names(columns), *named, *own.regressors]
        table, layout = frames.arrange(y, sequence, time, wanted)
        if named:
            controls = layout.restore(numbers_in(table, named))
        if own.regressors:
            regressors = as_numbers(numbers_in(table, own.regressors), layout)
        others = sequence, time, *named, *own.regressors
        names = frames.choose_columns(table, columns, others, width, True)
        values = frames.numbers_of(table, names)
        own = own._replace(columns=names)
    else:
        values, layout = frames.arrange_arrays(y, width, time, sequence, *named, *own.regressors)
    if controls is not None:
        controls = per_step(controls, "controls", inputs, layout)
    if times is not None:
        seconds = per_step(times, "time", 1, layout)[:, 0]
        dated = any(map(is_dated, stack(times, 1)[0].flat[:1]))
        layout = replace(layout, times=seconds, dated=dated)
    elif own.components and time is None:
        layout = frames.timed_by_index(layout)
    if layout.times is not None and layout.steps:
        own.check_unit(layout.dated)
    series = TimeSeries(as_numbers(values, layout), layout, controls, own, regressors)
    return _with_gaps(series) if own.components else series


def date_column(y: Any, sequence: str | None) -> str | None:
    """The column of dates that orders a frame, if it has one."""
    if not frames.is_frame(y):
        return None
    from beliefnet.data.columns.date_text import periods
    from beliefnet.data.sequences.roles import find_time

    table = frames.arrange(y)[0]
    others = [column.name for column in table if not periods(column).dtype.is_temporal()]
    return find_time(table, sequence if sequence in table.columns else None, others)


def numbers_in(table: "pl.DataFrame", names: Sequence[str]) -> Floats:
    return frames.numbers_of(table, frames.choose_columns(table, names, (), None, True))


def _with_gaps(series: TimeSeries) -> TimeSeries:
    """A structural model's steps: a skipped time is a gap, and so is a row without a regressor."""
    layout, values, regressors = series.layout, series.values, series.regressors
    if regressors is not None:
        if set(series.conventions.regressors) & set(series.conventions.columns or ()):
            raise DataError("the observed column cannot be a regressor too")
        unusable = np.isnan(regressors).any(axis=1, keepdims=True) & ~np.isnan(values)
        if unusable.any():
            warn(f"{unusable.sum():,} readings lack a regressor, and are taken as gaps")
            series = replace(series, values=np.where(unusable, np.nan, values))
    step = grid.find_step(layout)
    if step is False and series.elapsed is not None:
        repeated = (series.elapsed == 0) & ~layout.first_steps
        if repeated.any():
            raise DataError(
                f"the time repeats at {layout.locate(int(repeated.argmax()))}; tell the series "
                "apart with sequence=, or give time=False to take the rows as they come"
            )
        warn("the times are uneven, but the model takes each row as one step")
    if not step:
        return series
    full, places = grid.on_grid(layout, step)

    def spread(per_row: Floats) -> Floats:
        per_step = np.full((full.steps, per_row.shape[1]), np.nan)
        per_step[places] = per_row
        return per_step

    regressors = None if regressors is None else spread(regressors)
    series = replace(series, values=spread(series.values), regressors=regressors)
    return replace(series, layout=full, before_gaps=(layout, places))


def is_dated(time: Any) -> bool:
    """Whether a time is a date or a duration, and so counts in seconds."""
    if isinstance(time, str):
        return dates.seconds(time) is not None
    return isinstance(time, np.timedelta64) or not isinstance(time, Number)


def check_controls(controls: Any, inputs: int, what: str = "controls") -> None:
    if controls is None and inputs:
        raise DataError(f"the model has a control matrix, so it needs {what}=")
    if controls is not None and not inputs:
        raise DataError(f"{what}= was given, but the model has no control matrix")


def per_step(given: Any, what: str, width: int, layout: SequenceLayout) -> Floats:
    """Numbers without gaps for every step, or for the steps that all sequences share."""
    try:
        cells = stack(given, width)[0]
        values = as_numbers(numbers_of(cells.ravel(), what).reshape(cells.shape), layout)
    except DataError as error:
        raise DataError(f"{what} must hold {width} finite numbers for each step") from error
    if len(values) != layout.steps:
        if not (layout.lengths == len(values)).all():
            raise DataError(f"{what} has {len(values):,} rows for {layout.steps:,} steps")
        values = np.tile(values, (len(layout), 1))
    elif layout.order is not None:
        values = values[layout.order]
    gaps = np.isnan(values).any(axis=1)
    if gaps.any():
        raise DataError(f"{what} has a gap at {layout.locate(int(gaps.argmax()))}")
    return values
