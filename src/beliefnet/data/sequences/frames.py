"""Arrays, lists of arrays and frames, as one array of steps cut into sequences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from beliefnet.core import checks
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import DataError, listing, warn
from beliefnet.core.text import counted
from beliefnet.core.types import Floats, Frame, Names
from beliefnet.data.sequences.arrays import as_numbers, has_axes, is_gap, pandas_index, stack
from beliefnet.data.sequences.layout import SequenceLayout

if TYPE_CHECKING:
    import polars as pl

    from beliefnet.data.chunks.dataset import Chunks

Key: TypeAlias = str | Literal[False] | None
"""A sequence or time column: its name, False for none, or None for the model's own."""


@dataclass(frozen=True, eq=False)
class Sequences:
    """Numeric observations."""

    values: Floats
    """Shape (steps, components), C-contiguous and writable, NaN for a gap. Never modify it."""
    layout: SequenceLayout
    columns: tuple[str, ...] | None = None
    """The names of the components, if they came from a frame."""


def read_sequences(
    y: Any,
    *,
    width: int | None = None,
    columns: Names = None,
    sequence: str | None = None,
    time: str | None = None,
) -> Sequences:
    """Read numbers from anything that `stack` or `arrange` takes.

    `width` is the number of components, if a model fixes it. `columns` names them in a frame;
    the default is every numeric column other than `sequence` and `time`.
    """
    names = None
    if is_frame(y):
        table, layout = arrange(y, sequence, time, columns)
        names = choose_columns(table, columns, (sequence, time), width, numeric=True)
        values = numbers_of(table, names)
    else:
        refuse_column_names(sequence, time)
        values, layout = stack(y, width)
    return Sequences(as_numbers(values, layout), layout, names)


def is_frame(y: Any) -> bool:
    """Whether this is a table, a path, a dict of columns, a list of dicts or a list of tables."""
    if type(y) is np.ndarray:
        return False
    if isinstance(y, list | tuple):
        first = next((item for item in y if item is not None), "")
        return not isinstance(first, str) and is_frame(first)
    if isinstance(y, str | PathLike | Mapping):
        return True
    return any(hasattr(type(y), name) for name in ("columns", "schema")) or _is_source(y)


def _is_source(y: Any) -> bool:
    return hasattr(y, "day_first")


def refuse_column_names(*names: str | None) -> None:
    if given := [name for name in names if name is not None]:
        raise DataError(f"{given[0]!r} names a column, but the observations are not a frame")


def arrange(
    frame: Frame, sequence: str | None = None, time: str | None = None, columns: Names = None
) -> tuple["pl.DataFrame", SequenceLayout]:
    """A frame's rows by sequence, in order of first appearance, and by time within each.

    If `columns` are given, others need not be read.
    """
    import polars as pl

    from beliefnet.data.columns.frames import find_column
    from beliefnet.data.tables import read_table

    if _holds_frames(frame):
        parts = [arrange(part, None, time, None if sequence else columns)[0] for part in frame]
        table = pl.concat(parts, how="diagonal_relaxed")
        groups = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        layout = SequenceLayout.of([len(part) for part in parts])
        indexes = [pandas_index(part) for part in frame]
        index = None if any(i is None for i in indexes) else indexes[0].append(indexes[1:])
    else:
        keyed = [name for name in (sequence, time) if name is not None]
        wanted = None if columns is None else [*checks.names(columns), *keyed]
        table = read_table(
            _from_dicts(frame) if isinstance(frame, list | tuple | dict) else frame, wanted
        )
        index = pandas_index(getattr(frame, "data", frame) if _is_source(frame) else frame)
        if keyed and all(column.has_nulls() for column in table):
            filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            table = table.filter(filled)
            index = None if index is None else index[filled.to_numpy()]
        groups, layout = None, SequenceLayout.of([len(table)])
    if sequence is not None:
        keys = _without_gaps(table.get_column(find_column(sequence, table.columns)))
        ranks = keys.rank("dense").to_numpy().astype(np.int64)
        _, firsts, groups = np.unique(ranks, return_index=True, return_inverse=True)
        groups = np.argsort(np.argsort(firsts))[groups]
        layout = SequenceLayout(offsets(np.bincount(groups)), tuple(keys.gather(np.sort(firsts))))
    layout = replace(layout, index=index)
    keys_by_rank = [] if groups is None else [groups]
    if time is not None:
        stamps = _without_gaps(table.get_column(find_column(time, table.columns)))
        layout = replace(layout, times=_seconds(stamps), dated=stamps.dtype.is_temporal())
        keys_by_rank.insert(0, stamps.to_physical().to_numpy())  # nanoseconds outrun a float
    order = np.lexsort(keys_by_rank) if keys_by_rank else np.empty(0, np.int64)
    if (order[1:] > order[:-1]).all():
        return table, layout
    times = None if layout.times is None else layout.times[order]
    return table[order], replace(layout, order=order, times=times)


def without_blank_rows(table: "pl.DataFrame") -> "pl.DataFrame":
    """Where keys place the rows, one with no value at all has no place."""
    import polars as pl

    if not all(column.has_nulls() for column in table):
        return table
    return table.filter(pl.any_horizontal(pl.all().is_not_null()))


def present_columns(y: Frame) -> list[str]:
    from beliefnet.data.source import column_names

    if _holds_frames(y):
        return list(dict.fromkeys(name for part in y for name in present_columns(part)))
    return _from_dicts(y).columns if isinstance(y, list | tuple | dict) else column_names(y)


def key_columns(y: Any, given: Sequence[Key], remembered: Sequence[str | None]) -> list[str | None]:
    """The sequence and time columns: those given, or else those that a model remembers.

    False says that there is no such column. In a list of frames, each may be a sequence.
    """
    keys = [None if key is None or key is False or key == "" else str(key) for key in given]
    wanted = [old if new is None else None for new, old in zip(given, remembered)]
    if not any(wanted) or not is_frame(y):
        return keys
    from beliefnet.data.columns.frames import match_columns

    present = present_columns(y)
    found = match_columns([name for name in wanted if name], present)
    sequence, time = wanted
    if sequence and sequence not in found and not _holds_frames(y):
        raise _absent(sequence, "sequence", "all the rows are one sequence", present)
    if time and time not in found:
        raise _absent(time, "time", "the rows are in order, one step apart", present)
    return [key or found.get(old or "") for key, old in zip(keys, wanted)]


def _absent(name: str, option: str, otherwise: str, present: Sequence[str]) -> DataError:
    return DataError(
        f"the model's {option} column {name!r} is not among {listing(present)}; name another "
        f"with {option}=, or give {option}=False if {otherwise}"
    )


def is_step(item: Any) -> bool:
    """Whether this is a dict of one step's values, or None for a step with none."""
    if isinstance(item, Mapping):
        return not any(has_axes(value) or hasattr(value, "to_list") for value in item.values())
    return item is None


def _holds_frames(y: Any) -> bool:
    return isinstance(y, list | tuple) and len(y) > 0 and not is_step(y[0])


def on_cluster(y: Any, sequence: str | None) -> "Chunks[pl.DataFrame] | None":
    """A distributed table as chunks of whole sequences, left on the workers; or else None."""
    if sequence is None or isinstance(y, list | tuple | dict) or not is_frame(y):
        return None
    from beliefnet.data.groups import groups

    return groups(y, sequence)


def _from_dicts(data: Any) -> "pl.DataFrame":
    """A dict of columns, or a dict for each step."""
    import polars as pl

    if not isinstance(data, Mapping):
        if not all(step is None or isinstance(step, Mapping) for step in data):
            raise DataError("a list of dicts must hold a dict, or None, for every step")
        names = dict.fromkeys(name for step in data for name in step or ()) or {"": None}
        data = {name: [(step or {}).get(name) for step in data] for name in names}
    if not all(has_axes(column) or hasattr(column, "dtype") for column in data.values()):
        raise DataError("a dict of observations must map each name to a list over the steps")
    if len(lengths := {len(column) for column in data.values()}) > 1:
        raise DataError(f"the columns differ in length: {listing(sorted(lengths))}")
    plain = {str(name): [None if is_gap(v) else v for v in column] for name, column in data.items()}
    return pl.DataFrame(plain, strict=False)


def _without_gaps(column: "pl.Series") -> "pl.Series":
    if column.null_count():
        row = column.is_null().arg_true()[0] + 1
        raise DataError(f"{column.name!r} orders the steps, but data row {row:,} has no value")
    return column


def _seconds(stamps: "pl.Series") -> Floats:
    import polars as pl

    if stamps.dtype in (pl.Date, pl.Datetime):
        return stamps.dt.epoch("us").to_numpy() / 1e6
    if stamps.dtype in (pl.Time, pl.Duration):
        return stamps.cast(pl.Duration("us")).to_physical().to_numpy() / 1e6
    if len(stamps) and not stamps.dtype.is_numeric():
        raise DataError(f"{stamps.name!r} must hold numbers or dates, not {stamps[0]!r}")
    return stamps.cast(pl.Float64).to_numpy(writable=True)


def choose_columns(
    table: "pl.DataFrame",
    columns: Names,
    keys: Sequence[str | None],
    width: int | None,
    numeric: bool,
) -> tuple[str, ...]:
    """The observed columns: those named, or else the readings, of which a model takes `width`.

    The `keys`, times, row numbers and ids are no readings; nor is text, if they are `numeric`.
    """
    from beliefnet.data.columns.frames import find_column
    from beliefnet.data.sequences.roles import not_readings

    if columns is not None:
        names = [find_column(name, table.columns) for name in checks.names(columns)]
    else:
        taken = {find_column(key, table.columns) for key in keys if key is not None}
        names = [name for name in table.columns if name not in taken]
        others = [name for name in names if numeric and not is_measured(table.get_column(name))]
        if others and len(others) < len(names):
            warn(f"left out columns that do not hold numbers: {listing(others)}")
            names = [name for name in names if name not in others]
        if len(names) != width and (reasons := not_readings(table, names)):
            said = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items())
            warn(f"left out columns that are no readings, unless columns= names them: {said}")
            names = [name for name in names if name not in reasons]
    if not names:
        raise DataError("the table has no column of observations")
    if width is not None and len(names) != width:
        raise DataError(
            f"the model observes {counted(width, 'value')} at each step, but the table "
            f"gives {listing(names)}; choose with columns="
        )
    return tuple(names)


def holds_numbers(column: "pl.Series") -> bool:
    blank = column.null_count() == len(column)
    return blank or column.dtype.is_numeric() or column.dtype.to_python() is bool


def is_measured(column: "pl.Series") -> bool:
    """Whether a column holds numbers, or would but for a few cells that must then be mistakes."""
    if column.dtype.to_python() is not str:
        return holds_numbers(column)
    numbers = column.cast(float, strict=False).drop_nulls()
    return (numbers.n_unique() > 2 and 2 * len(numbers) > column.count()) or not column.count()


def numbers_of(table: "pl.DataFrame", names: Sequence[str]) -> Floats:
    """These columns as an array of shape (steps, components), NaN for a gap."""
    import polars as pl

    values = np.empty((len(table), len(names)))
    for index, name in enumerate(names):
        column = table.get_column(name)
        if not holds_numbers(column):
            cells = column.drop_nulls().cast(pl.String)
            odd = cells.filter(cells.cast(pl.Float64, strict=False).is_null())
            raise DataError(f"{name!r} must hold numbers, not {(odd if len(odd) else cells)[0]!r}")
        values[:, index] = column.cast(pl.Float64).to_numpy()
    return values
