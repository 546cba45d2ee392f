"""Arrays and nested lists of observations, as one array of steps."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from beliefnet.core.errors import DataError, listing, unknown
from beliefnet.core.labels import is_gap
from beliefnet.core.text import counted
from beliefnet.core.types import Array, Floats
from beliefnet.data.column import numbers_of
from beliefnet.data.sequences.layout import SequenceLayout

_ONE_STEP = SequenceLayout.of([1])
_MASKED = {np.ma.MaskedArray, type(np.ma.masked)}


def stack(y: Any, width: int | None = None) -> tuple[Array, SequenceLayout]:
    """Arrays or lists as one array of shape (steps, components), in their own type.

    One sequence has shape (steps,) or (steps, components). Many are a list of arrays, lists of
    unequal length, or an array with three axes. A known `width` settles the doubtful cases.
    """
    if isinstance(y, list | tuple) and _holds_sequences(y, width):
        if set(map(type, y)) == {np.ndarray}:  # the usual case, with no work for each sequence
            with suppress(ValueError, TypeError):
                joined = np.concatenate(y, casting="no")
                return _steps(joined, width), SequenceLayout.of(np.fromiter(map(len, y), np.int64))
        parts = [_steps(part, width) for part in y]
        filled = [part for part in parts if len(part)] or parts[:1]
        widths = {part.shape[1] for part in filled}
        if len(widths) > 1:
            raise DataError(f"the sequences differ in their components: {listing(sorted(widths))}")
        kinds = {part.dtype.kind for part in filled}
        dtype = object if len(kinds) > 1 and "U" in kinds else None
        layout = SequenceLayout.joined(list(map(len, parts)), list(map(pandas_index, y)))
        return np.concatenate(filled, dtype=dtype), layout
    if getattr(y, "ndim", 0) == 3 and len(y):
        count, length, components = y.shape
        return _steps(y.reshape(-1, components), width), SequenceLayout.of([length] * count)
    steps = _steps(y, width)
    return steps, SequenceLayout(np.array([0, len(steps)]), index=pandas_index(y))


def pandas_index(y: Any) -> Any:
    return y.index if hasattr(y, "iloc") and not hasattr(y, "dask") else None


def read_step(observation: Any, width: int, columns: Sequence[str] | None = None) -> list[Any]:
    """The `width` values of one step, with None for a gap.

    A step is a value, a list or array of them, or a dict or a frame's row, whose names are matched
    with `columns` as a frame's are. A lone gap stands for all the values.
    """
    if hasattr(observation, "columns") and len(observation) == 1:
        observation = dict(zip(observation.columns, np.array(observation, object)[0]))
    if isinstance(observation, np.ndarray | np.generic) and observation.dtype.kind in "mM":
        observation = _in_microseconds(observation)
    if hasattr(observation, "keys"):
        values = _by_name({str(key): value for key, value in observation.items()}, columns)
    elif isinstance(observation, np.ndarray) and observation.ndim:
        values = observation.ravel().tolist()  # which has None where a value is masked
    elif is_gap(observation):
        values = [None] * width
    else:
        values = np.array(observation, object).ravel().tolist()
    if len(values) != width:
        raise DataError(
            f"the model observes {counted(width, 'value')} at each step, not {len(values):,}"
        )
    return [_cell(value) for value in values]


def _cell(value: Any) -> Any:
    if type(value) is float:  # the usual case, and much quicker
        return None if value != value else value
    if has_axes(value):
        raise DataError("an update takes one step, with one value for each column")
    if isinstance(value, np.timedelta64 | np.datetime64):
        return _in_microseconds(value).item()
    return None if is_gap(value) else value


def _in_microseconds(times: Any) -> Any:
    """NumPy turns these into Python's durations and moments, but nanoseconds into bare numbers."""
    return times.astype(f"{times.dtype.kind}8[us]")


def _by_name(step: dict[str, Any], columns: Sequence[str] | None) -> list[Any]:
    if columns is None:
        return list(step.values())
    if step.keys() <= set(columns) or step.keys() >= set(columns):
        return [step.get(name) for name in columns]
    from beliefnet.data.columns.frames import match_columns

    found = match_columns(columns, step)
    if not found:
        raise unknown("column", next(iter(step)), columns)
    return [step[found[name]] if name in found else None for name in columns]


def step_numbers(values: Sequence[Any]) -> Floats:
    """What `read_step` gives, as numbers of shape (1, width)."""
    return as_numbers(np.array([values], object), _ONE_STEP)


def _holds_sequences(y: Sequence[Any], width: int | None) -> bool:
    first = next((item for item in y if has_axes(item) and len(item)), None)
    if first is None:
        return len(y) > 0 and has_axes(y[0])
    if not isinstance(first, list | tuple) and first.ndim > 1:
        return True
    if isinstance(first, list | tuple) and any(map(has_axes, first)):
        return True
    if width is not None and width > 1:
        return False
    if len(first) > 1 and (width == 1 or not isinstance(first, list | tuple)):
        return has_axes(y[0]) and has_axes(y[-1])
    lengths = {len(item) for item in y if has_axes(item)}
    if lengths == {1} or not all(map(has_axes, y)):
        return False
    return width == 1 or len(lengths) > 1 or not isinstance(first, list | tuple)


def has_axes(item: Any) -> bool:
    return isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0


def _steps(y: Any, width: int | None) -> Array:
    """One sequence, with shape (steps, components)."""
    if isinstance(y, np.ma.MaskedArray):
        y = np.where(y.mask, np.nan, y.data) if y.dtype.kind in "biuf" else y.tolist()
    elif isinstance(y, list | tuple) and _MASKED.intersection(map(type, y)):
        y = [step.tolist() if type(step) in _MASKED else step for step in y]
    try:
        array = np.asarray(y)
    except ValueError:  # perhaps a lone None or NaN stands for a whole step
        size = max(len(step) for step in y if has_axes(step))
        rows = [[None] * size if not has_axes(step) and is_gap(step) else step for step in y]
        if not all(has_axes(row) and len(row) == size for row in rows):
            raise DataError("the steps of a sequence differ in their components") from None
        array = np.array(rows, object)
    if array.dtype.kind == "U" and not isinstance(y, np.ndarray):
        array = np.array(y, object)  # or a NaN among labels would become the label "nan"
    if array.ndim == 1:
        blank = width not in (None, 1) and all(map(is_gap, array))
        array = np.full((len(array), width or 1), np.nan) if blank else array[:, None]
    if array.ndim != 2 or array.shape[1] == 0:
        raise DataError(f"a sequence has shape (steps,) or (steps, components), not {array.shape}")
    if width is not None and array.shape[1] != width:
        raise DataError(
            f"the model observes {counted(width, 'value')} at each step, but a sequence "
            f"of {len(array):,} steps has {array.shape[1]:,}"
        )
    return array


def as_numbers(values: Array, layout: SequenceLayout) -> Floats:
    """Stacked observations as kernels take them."""
    if values.dtype.kind in "mM":  # a cast would give their own unit, and -9e18 for NaT
        values = (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
    try:
        numbers = np.require(values, np.float64, ("C", "W", "A", "E"))
    except (TypeError, ValueError, OverflowError):  # some are written as a table's cells may be
        numbers = np.column_stack([numbers_of(column, "y") for column in values.T])
    if np.isinf(numbers).any():
        step = int(np.isinf(numbers).any(axis=1).argmax())
        raise DataError(f"the observation at {layout.locate(step)} is infinite; a gap is NaN")
    return numbers
