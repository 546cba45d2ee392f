"""Which part of a user's data is the series."""

from datetime import date
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefnet.core import checks
from beliefnet.core.errors import DataError
from beliefnet.core.types import MISSING, Array, Floats, Names
from beliefnet.core.variable import Variable
from beliefnet.data.column import codes_of, states_of
from beliefnet.data.columns.frames import find_column
from beliefnet.data.sequences import frames, roles
from beliefnet.data.sequences.arrays import as_numbers
from beliefnet.data.sequences.frames import Key
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.data.tables import read_table
from beliefnet.temporal.horizon import time_column
from beliefnet.temporal.segmenting import events


class Series(NamedTuple):
    """Its arrays are in order of time."""

    y: Any
    reading: dict[str, Any]
    """The columns, sequence and time by which a model reads `y`."""
    layout: SequenceLayout
    values: Floats
    """Shape (steps, columns): numbers, or the positions of labels; NaN for a gap."""
    labelled: bool
    """Whether any column holds labels."""
    stamps: Array
    """Each step's time or, with no time column, its number in its sequence."""
    counts_events: bool = False


def read_series(y: Any, columns: Names, sequence: Key, time: Key, labels: Any) -> Series:
    sequence, time = frames.key_columns(y, (sequence, time))
    label_column = str(labels) if isinstance(labels, str | int) else None
    if frames.is_frame(y):
        return _from_frame(y, columns, (sequence, time, label_column))
    cells, layout = frames.arrange_arrays(y, None, time, sequence, label_column)
    if not cells.size:
        raise DataError("the series has no steps")
    if cells.shape[1] == 1 and isinstance(cells[0, 0], date | np.datetime64):
        return _from_frame({"time": cells[:, 0]}, None, (None, None, None))
    reading = {"columns": columns, "sequence": sequence, "time": time}
    layout, stamps = _by_index(layout, time)
    if cells.dtype.kind in "OU" and roles.are_labels(table := dict(enumerate(cells.T))):
        return Series(y, reading, layout, _positions(read_table(table)), True, stamps)
    return Series(y, reading, layout, as_numbers(cells, layout), False, stamps)


def _from_frame(y: Any, columns: Names, keys: tuple[Any, ...]) -> Series:
    table, layout = frames.arrange(y)
    if not len(table):
        raise DataError("the table has no rows")
    if len(table) == 1 and columns is None and all(map(roles.holds_numbers, table)):
        return read_series(frames.numbers_of(table, table.columns)[0], None, None, None, None)
    if len(layout) == 1 and layout.index is None:
        y = table  # so that a file is read once
    sequence, time, labels = (key and find_column(key, table.columns) for key in keys)
    named = [find_column(name, table.columns) for name in checks.names(columns)]
    offered = named or [name for name in table.columns if name not in (sequence, labels)]
    if dates := events.event_column(pl.DataFrame(map(table.get_column, offered))):
        counts = events.counted(table, dates, sequence)
        return _from_frame(counts, events.COUNTS, (sequence, dates, None))._replace(
            counts_events=True
        )

    taken = {sequence, labels, *named}
    indexed = frames.timed_by_index(layout).dated
    if time is None and not indexed and (named or len(set(table.columns) - taken) > 1):
        time = roles.find_time(table[: layout.starts[1]], sequence, taken)
    table, layout = frames.arrange(y, sequence, time, named or None)
    if not named:
        readings = frames.choose_columns(table, None, (sequence, time, labels), None, False)
        named = [*frames.choose_columns(table, None, {*table.columns} - {*readings}, None, True)]
    observed = pl.DataFrame(map(table.get_column, named))
    labelled = not all(map(roles.is_measured, observed))
    values = _positions(observed) if labelled else frames.numbers_of(observed, named)
    if time:
        stamps = _stamps(table.get_column(time), layout.zone)
    else:
        layout, stamps = _by_index(layout, time)
    reading = {"columns": named, "sequence": sequence, "time": time}
    return Series(y, reading, layout, as_numbers(values, layout), labelled, stamps)


def _positions(table: pl.DataFrame) -> Floats:
    variables = (Variable("y", tuple(states_of(column, "y"))) for column in table)
    codes = np.column_stack([*map(codes_of, table, variables)])
    return np.where(codes == MISSING, np.nan, codes)


def _by_index(layout: SequenceLayout, time: Key) -> tuple[SequenceLayout, Array]:
    """With no time column, the stamps are the dates of a pandas index, or else step numbers."""
    if time is None:
        layout = frames.timed_by_index(layout)
    if layout.times is None or layout.clock is None:
        return layout, layout.positions
    return layout, _stamps(time_column(layout.times, layout.clock), layout.zone)


def _stamps(column: pl.Series, zone: str | None) -> Array:
    """The times; as dates, if they have no zone and none has a time of day."""
    stamps = column.to_numpy()
    days = stamps.astype("M8[D]") if stamps.dtype.kind == "M" and not zone else stamps
    return days if (days == stamps).all() else stamps
