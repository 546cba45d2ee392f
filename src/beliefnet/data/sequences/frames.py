"""Frames as steps that are cut into sequences. Polars is loaded only once there is a frame."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from numbers import Number
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from beliefnet.core import checks
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import DataError, UnknownName, listing
from beliefnet.core.grouping import group_keys
from beliefnet.core.text import counted
from beliefnet.core.types import Array, Floats, Frame, Names
from beliefnet.core.variable import Variable
from beliefnet.data import column
from beliefnet.data.sequences.arrays import has_axes, pandas_index, stack
from beliefnet.data.sequences.layout import SequenceLayout

if TYPE_CHECKING:
    import polars as pl

    from beliefnet.data.chunks.dataset import Chunks

Key: TypeAlias = str | Literal[False] | None
"""A sequence or time column: its name, False for none, or None for the model's own."""


class AbsentColumn(UnknownName, DataError):
    """A frame lacks a column that the model was fitted with."""


def is_frame(y: Any) -> bool:
    """Whether this is a table, a path, a dict of columns, a list of dicts or a list of those."""
    if type(y) is np.ndarray:
        return False
    if isinstance(y, list | tuple):
        filled = (item for item in y if item is not None and (type(item) is not list or item))
        first = next(filled, "")
        return not isinstance(first, str) and is_frame(first)
    if isinstance(y, str | PathLike | Mapping):
        return True
    if hasattr(type(y), "columns") or hasattr(type(y), "schema"):
        return True
    if isinstance(y, Sized | Number | np.generic):
        return False
    from beliefnet.data.source import Source

    return isinstance(y, Source)


def arrange_arrays(
    y: Any, width: int | None, time: Key, *names: str | None
) -> tuple[Array, SequenceLayout]:
    """Observations that are no frame, so that no column can be named. pandas may have dates."""
    for name in (time, *names):
        if name:
            raise DataError(f"{name!r} names a column, but the observations are not a frame")
    values, layout = stack(y, width)
    if time is False or layout.index is None or layout.index.is_monotonic_increasing:
        return values, layout
    from beliefnet.data.sequences.ordering import by_dates

    layout = by_dates(layout)
    return values if layout.order is None else values[layout.order], layout


def arrange(
    frame: Frame,
    sequence: str | None = None,
    time: Key = False,
    columns: Names = None,
    domain: Sequence[Variable] = (),
) -> tuple["pl.DataFrame", SequenceLayout]:
    """A frame's rows by sequence, in order of first appearance, and by time within each.

    If `time` is None, any dates that the frame has give the order. If `columns` are given, others
    need not be read. The states of `domain` stay as written.
    """
    from beliefnet.data.sequences.ordering import by_dates

    keys = [name for name in (sequence, time) if isinstance(name, str)]
    wanted = None if columns is None else [*checks.names(columns), *keys]
    table, layout = _read(frame, keys, wanted, domain)
    if keys:
        layout = _by_keys(table, layout, sequence, time)
    if time is None and columns is None:
        lone = table.width <= len(keys) + 1  # and so observed, whatever its name
        layout = by_dates(layout, [] if lone else [table], sequence)
    elif time is None and len(table):
        parts = frame if _holds_frames(frame) else [frame]
        layout = by_dates(layout, parts, sequence, checks.names(columns))
    return table if layout.order is None else table[layout.order], layout


def timed_by_index(layout: SequenceLayout) -> SequenceLayout:
    """With the dates of a pandas index as its times, if it has such and they rise."""
    index = layout.index
    if hasattr(index, "to_timestamp"):  # periods
        index = index.to_timestamp()
    if index is None or index.dtype.kind != "M":
        return layout
    from beliefnet.data.columns.frames import column_of, series_of

    stamps = series_of(column_of(index)).alias(str(index.name or "time"))
    times = column.numbers_of(stamps if layout.order is None else stamps[layout.order], stamps.name)
    if not (np.diff(times)[~layout.first_steps[1:]] >= 0).all():
        return layout
    return replace(layout, times=times, dated=True, clock=stamps.clear())


def _by_keys(
    table: "pl.DataFrame", layout: SequenceLayout, sequence: str | None, time: Key
) -> SequenceLayout:
    if sequence is None:
        groups = layout.owners
    else:
        names = _key_column(table, sequence)
        firsts, groups = group_keys(names.rank("dense").to_numpy().astype(np.int64))
        starts = offsets(np.bincount(groups))
        layout = replace(layout, starts=starts, names=tuple(names.gather(firsts)))
        layout = replace(layout, sequence=names.name)
    ranks = [groups]
    if isinstance(time, str):
        from beliefnet.data.columns.date_text import periods

        stamps = periods(_key_column(table, time))
        dated = stamps.dtype.is_temporal()
        if len(stamps) and not (dated or stamps.dtype.is_numeric()):
            raise DataError(f"{stamps.name!r} must hold numbers or dates, not {stamps[0]!r}")
        times: Any = column.numbers_of(stamps, time)
        layout = replace(layout, times=times, dated=dated, clock=stamps.clear())
        ranks.insert(0, stamps.to_physical().to_numpy())  # nanoseconds outrun a float
        changes = np.diff(times)[np.diff(groups) == 0]
        if changes.any() and (changes <= 0).all():  # newest first, and so are rows of equal times
            ranks.insert(0, -np.arange(len(table)))
    order = np.lexsort(ranks)
    if (order[1:] > order[:-1]).all():
        return layout
    times = None if layout.times is None else layout.times[order]
    return replace(layout, order=order, times=times)


def _read(
    frame: Frame, keys: Sequence[str], wanted: Sequence[str] | None, domain: Sequence[Variable]
) -> tuple["pl.DataFrame", SequenceLayout]:
    """A frame, or a list of them end to end. Where keys place the rows, a blank one has none."""
    import polars as pl

    from beliefnet.data.columns.frames import match_columns
    from beliefnet.data.source import Source, open_table
    from beliefnet.data.tables import read_table

    if _holds_frames(frame):
        tables, layouts = zip(*(_read(part, keys, wanted, domain) for part in frame))
        layout = SequenceLayout.joined(list(map(len, tables)), [part.index for part in layouts])
        names = max((table.columns for table in tables), key=len)  # as one of them spells them
        matches = [match_columns(names, table.columns).items() for table in tables]
        alike = [t.rename({old: new for new, old in pairs}) for t, pairs in zip(tables, matches)]
        return pl.concat(alike, how="diagonal_relaxed"), layout
    if isinstance(frame, list | tuple) and not frame:
        return pl.DataFrame(), SequenceLayout.of([0])
    source = frame if isinstance(frame, Source) else Source(frame)
    labels = {state for variable in domain for state in variable.states if isinstance(state, str)}
    opened = open_table(replace(source, gaps=[g for g in source.gaps if g not in labels]), True)
    if any(label[-1:].isdecimal() for label in labels):  # once typed, "3.10" would be 3.1
        text = frozenset(opened.names).difference(match_columns(keys, opened.names).values())
        opened = replace(opened, rules=replace(opened.rules, text_columns=text))
    table, index = read_table(opened, wanted), pandas_index(source.data)
    if keys and all(values.has_nulls() for values in table):
        filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        table = table.filter(filled)
        index = None if index is None else index[filled.to_numpy()]
    return table, SequenceLayout(offsets([len(table)]), index=index)


def _key_column(table: "pl.DataFrame", name: str) -> "pl.Series":
    from beliefnet.data.columns.frames import find_column

    values = table.get_column(find_column(name, table.columns))
    if values.null_count():
        row = values.is_null().arg_true()[0] + 1
        raise DataError(f"{values.name!r} orders the steps, but data row {row:,} has no value")
    return values


def present_columns(y: Frame) -> list[str]:
    from beliefnet.data.source import column_names

    if _holds_frames(y):
        return list(dict.fromkeys(name for part in y for name in present_columns(part)))
    return column_names(y)


def key_columns(
    y: Any, given: Sequence[Key], remembered: Sequence[Key] = (None, None)
) -> tuple[str | None, Key]:
    """The sequence and time columns: those given, or else those that a model remembers.

    False says that there is no such column. In a list of frames, each may be a sequence.
    """
    sequence, time = [key if key is None or key is False else str(key) or False for key in given]
    if time is None and remembered[1] is False:
        time = False
    if not any(remembered) or not is_frame(y):
        return sequence or None, time
    from beliefnet.data.columns.frames import match_columns

    wanted = [old if new is None else None for new, old in zip(given, remembered)]
    present = present_columns(y)
    found = match_columns([name for name in wanted if name], present)
    for option, name in zip(("sequence", "time"), wanted):
        if name and name not in found and not (option == "sequence" and _holds_frames(y)):
            raise AbsentColumn(
                f"the model's {option} column {name!r} is not among {listing(present)}; name "
                f"another with {option}=, or give {option}=False (--{option} '') if there is none"
            )
    own_sequence, own_time = (found.get(name) if name else None for name in wanted)
    return sequence or own_sequence, own_time if time is None else time


def kept_keys(given: Sequence[Key], remembered: Sequence[Key]) -> dict[str, Any]:
    """What a fitted model remembers: the keys that `fit` was given, or else those it had."""
    keys = [old if new is None else new for new, old in zip(given, remembered)]
    return dict(zip(("sequence", "time"), key_columns(None, keys)))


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


def choose_columns(
    table: "pl.DataFrame",
    columns: Names,
    keys: Iterable[Key],
    width: int | None,
    numeric: bool | None,
) -> tuple[str, ...]:
    """The observed columns: those named, or else the readings, of which a model takes `width`.

    The `keys` are no readings. Nor is text, if they must be `numeric`; None leaves that to them.
    """
    from beliefnet.data.columns.frames import find_column
    from beliefnet.data.sequences.roles import readings

    if columns is not None:
        names = [find_column(name, table.columns) for name in checks.names(columns)]
    else:
        taken = {find_column(key, table.columns) for key in keys if isinstance(key, str)}
        offered = [values for values in table if values.name not in taken]
        names = [values.name for values in readings(offered, width, numeric)]
    if not names:
        raise DataError("the table has no column of observations")
    if width is not None and len(names) != width:
        raise DataError(
            f"the model observes {counted(width, 'value')} at each step, but the table "
            f"gives {listing(names)}; choose with columns="
        )
    return tuple(names)


def numbers_of(table: "pl.DataFrame", names: Sequence[str]) -> Floats:
    """These columns as an array of shape (steps, components), NaN for a gap."""
    return np.column_stack([column.numbers_of(table.get_column(name), name) for name in names])
