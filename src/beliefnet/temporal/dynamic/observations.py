"""What users observe, as codes of shape (variables, steps)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.errors import DataError, listing, unknown, warn
from beliefnet.core.types import MISSING, Array, Codes, Floats, Frame, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.column import codes_of
from beliefnet.data.sequences import frames, grid
from beliefnet.data.sequences.arrays import pandas_index
from beliefnet.data.sequences.frames import Key
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.hmm.chain import BATCH

_ONE_STEP = SequenceLayout.of([1])


class StepCodes(NamedTuple):
    """Whole sequences, laid end to end in order of time."""

    codes: Codes
    layout: SequenceLayout
    numbers: Floats | None = None
    """Shape (numeric variables, steps), if there are any."""
    rows: SequenceLayout | None = None
    """The layout of the input's rows, if they were put on a grid."""
    places: Ints | None = None
    """The step of each of those rows, in order of time."""

    @property
    def row_layout(self) -> SequenceLayout:
        return self.layout if self.rows is None else self.rows

    def by_row(self, per_step: Array) -> Array:
        """An array over the steps as one over the input's rows, in their order."""
        return self.row_layout.restore(per_step if self.places is None else per_step[self.places])

    def on_grid(self, step: grid.Step, domain: Sequence[Variable]) -> "StepCodes":
        """With gaps in the steps that have no row. Of several values in one, the last counts."""
        step = grid.find_step(self.layout) if step is None else step
        if not step or self.layout.times is None or not self.layout.steps:
            return self
        layout, places = grid.on_grid(self.layout, step)
        if layout.steps == len(places) and np.diff(places).all():
            return self
        firsts = self.layout.times[self.layout.starts[layout.owners]]
        layout = replace(layout, times=firsts + grid.length_of(step) * layout.positions)
        codes = np.full((len(domain), layout.steps), MISSING, np.int16)
        for own, given in zip(codes, self.codes):
            own[places[given != MISSING]] = given[given != MISSING]
        numbers = None
        if self.numbers is not None:
            numbers = np.full((len(self.numbers), layout.steps), np.nan)
            observed = self.codes[[variable.numeric for variable in domain]] != MISSING
            for row, values, seen in zip(numbers, self.numbers, observed):
                row[places[seen]] = values[seen]
        return StepCodes(codes, layout, numbers, self.layout, places)

    def batches(self, steps: int = BATCH) -> list[tuple[slice, "StepCodes"]]:
        """The parts that a thread takes at a time, each after the steps that it holds."""
        return [
            (span, StepCodes(np.ascontiguousarray(self.codes[:, span]), SequenceLayout(starts)))
            for span, starts in self.layout.batches(steps)
        ]

    def one_step_back(self, variables: Ints) -> Codes:
        """The codes of these variables at the step before each, or MISSING at the first."""
        earlier = np.roll(self.codes[variables], 1, axis=1)
        earlier[:, self.layout.first_steps] = MISSING
        return earlier


def keys_of(
    y: Any, variables: Sequence[str], given: Sequence[Key], remembered: Sequence[Key]
) -> tuple[str | None, Key]:
    """The sequence and time columns. A frame needs those that the model remembers. Variables that
    are written out in dicts and lists, as an HMM's readings are in an array, do not.
    """
    if any(remembered) and _is_written_out(y):
        from beliefnet.data.columns.frames import match_columns

        present = frames.present_columns(y) if frames.is_frame(y) else []
        found = match_columns([*variables, *(key for key in remembered if key)], present)
        if set(present) <= {"", *found.values()}:  # or another column may be a key, renamed
            remembered = [None if name and name not in found else name for name in remembered]
    return frames.key_columns(y, given, remembered)


def _is_written_out(y: Any) -> bool:
    if isinstance(y, list | tuple):
        return all(map(_is_written_out, y))
    return y is None or isinstance(y, Mapping)


class _Part(NamedTuple):
    """One frame or written sequence, in the order of its rows."""

    codes: Codes
    pandas_index: Any = None
    keys: Frame = None
    table: Frame = None
    """All of it, unless it holds nothing but variables."""
    numbers: Floats | None = None


def read_codes(
    y: Any, domain: Sequence[Variable], sequence: str | None, time: Key, step: grid.Step
) -> StepCodes:
    """Anything that `DynamicNetwork` takes as observations."""
    many = isinstance(y, list | tuple) and not all(map(frames.is_step, y))
    parts = [_read_part(part, domain, sequence, time) for part in (y if many else [y])]
    codes = np.hstack([part.codes for part in parts]) if many else parts[0].codes
    lengths = [part.codes.shape[1] for part in parts]
    layout = SequenceLayout.joined(lengths, [part.pandas_index for part in parts])
    if sequence or time:
        _, by_keys = frames.arrange([part.keys for part in parts], sequence, time or False)
        layout = replace(by_keys, index=layout.index)
    if time is None and all(part.table is not None for part in parts):
        from beliefnet.data.sequences.ordering import by_dates

        names = [variable.name for variable in domain]
        layout = by_dates(layout, [part.table for part in parts], sequence, names)
    numbers = None
    if parts[0].numbers is not None:
        numbers = np.hstack([np.asarray(part.numbers) for part in parts])
    if layout.order is not None:
        codes = codes.take(layout.order, axis=1)
        numbers = None if numbers is None else numbers.take(layout.order, axis=1)
    return StepCodes(codes, layout, numbers).on_grid(step, domain)


def read_one_step(
    observation: Any, domain: Sequence[Variable], sequence: str | None = None, time: Key = None
) -> StepCodes:
    """A dict or a pandas row. It must have any `time`, and may have the `sequence`."""
    step = dict(observation) if hasattr(observation, "keys") else observation
    if not frames.is_step(step):
        raise DataError("an update takes one step: a dict with a state for some variables")
    if time:
        if time not in (step or ()):
            raise DataError(f"each update needs its time, {time!r}")
        if step.keys() <= {sequence, time}:  # an event of which only the time is known
            step[domain[0].name] = None
        return read_codes([step], domain, sequence if sequence in step else None, time, False)
    part = _from_columns(_as_columns([step]), domain, 1)
    return StepCodes(part.codes, _ONE_STEP, part.numbers)


def _read_part(y: Any, domain: Sequence[Variable], sequence: str | None, time: Key) -> _Part:
    is_steps = isinstance(y, list | tuple) and all(map(frames.is_step, y))
    if not (is_steps or frames.is_frame(y)) or frames.is_step(y):
        raise DataError(
            "observations must be a frame, a dict of lists, or a list with a dict for each step"
        )
    if sequence or time or not (is_steps or isinstance(y, Mapping)):
        return _from_table(y, domain, sequence, time)
    if is_steps:
        return _from_columns(_as_columns(y), domain, len(y))
    lengths = {len(values) if hasattr(values, "__len__") else 1 for values in y.values()}
    if len(lengths) > 1:
        raise DataError(f"the columns differ in length: {listing(sorted(lengths))}")
    return _from_columns(y, domain, *lengths)


def _as_columns(steps: Sequence[Any]) -> dict[Any, list[Any]]:
    keys = dict.fromkeys(key for step in steps for key in step or ())
    return {key: [(step or {}).get(key) for step in steps] for key in keys}


def _from_columns(columns: Mapping[Any, Any], domain: Sequence[Variable], steps: int) -> _Part:
    """Columns that are named exactly are read without the cost of making a table."""
    places = {variable.name: v for v, variable in enumerate(domain)}
    if not columns.keys() <= places.keys():
        from beliefnet.data.columns.frames import match_columns

        if not match_columns(list(places), map(str, columns)):
            raise unknown("variable", next(iter(columns)), places)
        return _from_table(dict(columns), domain, None, None)
    if any(variable.numeric for variable in domain):
        blank = {variable.name: [None] * steps for variable in domain}
        return _from_table(blank | dict(columns), domain, None, None)._replace(table=None)
    codes = np.full((len(domain), steps), MISSING, np.int16)
    for name, values in columns.items():
        codes[places[name]] = codes_of(values, domain[places[name]])
    return _Part(codes)


def _from_table(y: Frame, domain: Sequence[Variable], sequence: str | None, time: Key) -> _Part:
    """The encoder sees the cells as they are: once typed, the state "3.10" would be 3.1."""
    from beliefnet.data.encoding import encode
    from beliefnet.data.source import Source, open_table
    from beliefnet.data.tables import read_table

    table = open_table(y, steps=True)
    rows = encode(table, domain).collect()
    codes, numbers = rows.codes, rows.numbers
    index = pandas_index(y.data if isinstance(y, Source) else y)
    unread = sequence is None and "sequence" in {*table.names} - {v.name for v in domain}
    if unread and read_table(table, ["sequence"]).n_unique() > 1:  # as `sample` writes it
        warn("all rows count as one sequence; to split them, give sequence='sequence'")
    if not (sequence or time):
        return _Part(codes, index, None, table, numbers)
    keys = read_table(table, [key for key in (sequence, time) if key])
    filled = (codes >= 0).any(axis=0) | np.any([key.is_not_null() for key in keys], axis=0)
    # With one more column, a row that lacks its keys is refused, and not taken for a blank one.
    keys = keys.filter(filled).with_row_index(f"row of {sequence} {time}")
    index = None if index is None else index[filled]
    numbers = None if numbers is None else numbers.compress(filled, axis=1)
    return _Part(codes.compress(filled, axis=1), index, keys, table, numbers)
