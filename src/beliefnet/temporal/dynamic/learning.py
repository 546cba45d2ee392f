"""From a table to a dynamic network: its variables, its steps, and the search that suits them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from beliefnet.core.errors import BeliefnetError, DataError, warn
from beliefnet.core.report import Report
from beliefnet.core.types import Frame, Label
from beliefnet.core.variable import previous
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.columns.cell_types import FEW_NUMBERS
from beliefnet.data.columns.frames import find_column
from beliefnet.data.encoding import discover
from beliefnet.data.sequences import frames, grid
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.data.sequences.roles import COUNTER, why_no_reading
from beliefnet.data.source import open_table
from beliefnet.network.structure.scores import score_of
from beliefnet.temporal.dynamic.observations import StepCodes, read_codes
from beliefnet.temporal.dynamic.options import SearchOptions
from beliefnet.temporal.dynamic.tabular.structure import TransitionSearch
from beliefnet.temporal.dynamic.two_slice import TwoSlice

_STRAYS = 0.05  # the share of rows that may lie off a grid, as extra or late readings do
_UNEVEN = "the times are uneven, and each row is taken for one step; step= puts them on a grid"
_EVENTS = "the times are uneven, so this is an event log; for a panel of visits, give step="


class Reading(NamedTuple):
    """The options of `DynamicNetwork.learn` that concern the table."""

    sequence: str | None
    time: frames.Key
    step: grid.Step
    events: bool | None
    ignore: Sequence[str]
    states: Mapping[str, Sequence[Label]]
    bins: Any
    numeric: Sequence[str]


def learn(
    y: Frame, reading: Reading, options: SearchOptions
) -> tuple[TwoSlice, grid.Step, str | None, Report]:
    """The network, its step and time zone, and a report."""
    tables = _needs_tables(reading, options)
    if reading.events and (tables or reading.step or not reading.time):
        raise BeliefnetError(
            "an event log needs time=, and takes no step, bins, hidden, prior or score of counts"
        )
    data = _variables(y, reading, options.constraints, keep_numbers=not tables)
    rows = read_codes(y, data.variables, reading.sequence, reading.time, False)
    step, events, notes = _timing(rows, reading, tables)
    steps = rows.on_grid(step, data.variables)
    if steps.layout.first_steps.all():
        raise DataError("learning how things change needs a sequence of at least two steps")
    if steps.places is not None:
        taken = len(set(steps.places.tolist()))
        empty = steps.layout.steps - taken
        merged = len(steps.places) - taken
        notes.append(f"a step is {step}; steps with no row: {empty:,}; rows merged: {merged:,}")
    if events or data.numeric:
        from beliefnet.temporal.dynamic.mixed.structure import MixedSearch

        net, report = MixedSearch(data.variables, steps, events, step, options).run()
    else:
        net, report = TransitionSearch(data.variables, steps, options).run()
    report = replace(report, notes=(*data.notes, *notes, *report.notes))
    return net, step, rows.layout.zone, report


def _needs_tables(reading: Reading, options: SearchOptions) -> bool:
    """Whether some option has a meaning for labels alone, so that numbers must go into bins."""
    if options.hidden or reading.bins is not None or options.prior is not None:
        return True
    return options.method == "pc" or not score_of(options.score or "bic").is_likelihood


def _timing(rows: StepCodes, reading: Reading, tables: bool) -> tuple[grid.Step, bool, list[str]]:
    """The step; whether the table is an event log; and a note if its times decided."""
    if reading.events:
        return False, True, []
    if reading.step is not None:
        if reading.step and not reading.time:
            raise BeliefnetError("step= needs time=, the column of times that it divides")
        return reading.step, False, []
    # Among labels alone, a row between the steps is an event, which a grid would lose.
    step = grid.find_step(rows.layout, 0.0 if rows.numbers is None else _STRAYS)
    if step is not False:
        return step, False, []
    if reading.events is False or tables or grid.is_schedule(rows.layout):
        return False, False, [_UNEVEN]
    if not _a_label_changes(rows):
        return False, False, [_UNEVEN]
    return False, True, [_EVENTS]


def _a_label_changes(rows: StepCodes) -> bool:
    """A number has the same code at every step that observes it."""
    before, now = rows.codes[:, :-1], rows.codes[:, 1:]
    observed = (before >= 0) & (now >= 0) & ~rows.layout.first_steps[1:]
    return bool((observed & (before != now)).any())


def _variables(
    y: Frame, reading: Reading, constraints: Mapping[str, Any], keep_numbers: bool
) -> Dataset:
    """Times, row numbers and ids are no variables, unless an option names them."""
    sequence, time = reading.sequence, reading.time
    states, bins, numeric = reading.states, reading.bins, reading.numeric
    if not frames.is_frame(y):
        raise DataError("a dynamic network is learned from a frame, or a list of frames")
    table, layout = frames.arrange(y, sequence, time)
    ignore = [*reading.ignore, *(key for key in (sequence, time) if key)]
    named = [*ignore, *states, *numeric, *(bins if isinstance(bins, Mapping) else ())]
    settled = {find_column(name, table.columns) for name in named}
    settled |= {name.removesuffix(previous("")) for name in _names_in([*constraints.values()])}
    reasons = {name: why_no_reading(table[name]) for name in table.columns if name not in settled}
    if sequence is None and "sequence" in reasons:  # as `sample` writes it
        reasons["sequence"] = "an id"
    notes = []
    for name, reason in reasons.items():
        if reason == COUNTER and keep_numbers and _is_an_age(table[name], layout):
            continue
        if reason and not _recurs(table[name], layout):
            ignore.append(name)
            notes.append(f"left out column {name!r}: it is {reason}")
    if notes and not (sequence and time):
        notes.append("if such a column splits or orders the rows, name it with sequence= or time=")
        warn("; ".join(notes))
    written = table if isinstance(y, list | tuple) else open_table(y, steps=True)
    kinds: dict[str, Any] = {}
    if keep_numbers:
        kinds = {"numeric": numeric or None, "keep_numbers": True}
    data = discover(written, ignore=ignore, states=states, bins=bins, **kinds)
    return replace(data, notes=(*notes, *data.notes))


def _is_an_age(counter: pl.Series, layout: SequenceLayout) -> bool:
    """Whether sequences start it at their own values, and not each where the last one stopped."""
    starts = counter.filter(layout.first_steps).drop_nulls()
    return counter.n_unique() > FEW_NUMBERS and not starts.is_sorted()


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
    pairs = pl.DataFrame({"sequence": layout.owners, "value": column}).drop_nulls()
    distinct = pairs.n_unique()
    runs = pairs.to_struct().rle().len()
    is_trait = pairs["sequence"].n_unique() == distinct
    is_shared = pairs["value"].n_unique() < distinct
    return runs > distinct or (is_trait and is_shared)
