"""Which columns of a table become the variables of a dynamic network."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, warn
from beliefnet.core.types import Frame, Label
from beliefnet.core.variable import previous
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.columns.frames import find_column
from beliefnet.data.encoding import discover
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.data.sequences.roles import why_no_reading
from beliefnet.data.source import open_table
from beliefnet.temporal.dynamic.observations import StepCodes, read_codes


def read_steps(
    y: Frame,
    sequence: str | None,
    time: str | None,
    ignore: Sequence[str],
    states: Mapping[str, Sequence[Label]],
    bins: Any,
    constraints: Mapping[str, Any],
) -> tuple[Dataset, StepCodes]:
    """The variables of a table, and its steps.

    Times, row numbers and ids are no variables, unless `states`, `bins` or a constraint names them.
    """
    if not frames.is_frame(y):
        raise DataError("a dynamic network is learned from a frame, or a list of frames")
    table, layout = frames.arrange(y, sequence, time)
    ignore = [*ignore, *(key for key in (sequence, time) if key is not None)]
    named = [*ignore, *states, *(bins if isinstance(bins, Mapping) else ())]
    settled = {find_column(name, table.columns) for name in named}
    settled |= {name.removesuffix(previous("")) for name in _names_in([*constraints.values()])}
    reasons = {name: why_no_reading(table[name]) for name in table.columns if name not in settled}
    if sequence is None and "sequence" in reasons:  # as `sample` writes it
        reasons["sequence"] = "an id"
    notes = []
    for name, reason in reasons.items():
        if reason and not _recurs(table[name], layout):
            ignore.append(name)
            notes.append(f"left out column {name!r}: it is {reason}")
    if notes and not (sequence and time):
        notes.append("if such a column splits or orders the rows, name it with sequence= or time=")
        warn("; ".join(notes))
    written = table if isinstance(y, list | tuple) else open_table(y, steps=True)
    data = discover(written, ignore=ignore, states=states, bins=bins)
    return replace(data, notes=(*notes, *data.notes)), read_codes(y, data.variables, sequence, time)


def _names_in(option: Any) -> list[str]:
    if isinstance(option, str) or not isinstance(option, Collection):
        return [str(option)]
    parts = option.items() if isinstance(option, Mapping) else option
    return [name for part in parts for name in _names_in(part)]


def _recurs(column: pl.Series, layout: SequenceLayout) -> bool:
    """Whether values come back, and so can be learned from: within a sequence, as the day of the
    week does, or as a trait that sequences share, such as the id of a ward.
    """
    if column.dtype.is_temporal():
        return False
    sequences = np.arange(len(layout)).repeat(layout.lengths)
    pairs = pl.DataFrame({"sequence": sequences, "value": column}).drop_nulls()
    distinct = pairs.n_unique()
    runs = pairs.to_struct().rle().len()
    return runs > distinct or pairs["sequence"].n_unique() == distinct > pairs["value"].n_unique()
