"""Finding a table's variables: one pass to read and tally, and cheap ones over what it kept."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, listing
from beliefnet.core.types import MISSING, Codes, Floats, Frame, Label
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks, Dataset, Narrow, Rows
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns import binning
from beliefnet.data.columns.cell_types import DATE_FORMS, as_measured
from beliefnet.data.columns.codes import recode
from beliefnet.data.columns.factorise import Factorised, Few, factorise, over_columns
from beliefnet.data.columns.frames import (
    ColumnBatch,
    find_column,
    height,
    match_columns,
    series_of_labels,
)
from beliefnet.data.columns.numbers import measurements
from beliefnet.data.columns.rules import Rules
from beliefnet.data.columns.states import LeftOut, Numbers, settle, with_new_labels
from beliefnet.data.columns.summary import ColumnSummary, tally
from beliefnet.data.source import open_table
from beliefnet.data.weights import Weights, weights_of, with_weights

_MOST_CLASSES = 256  # of a target that bins are fitted to

Bins = int | Mapping[str, int | Sequence[float]] | None


class _Staged(NamedTuple):
    """A chunk that has been read, but whose states are not known yet."""

    columns: list[Factorised]
    positions: Codes
    weights: Floats | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Staged, (self.columns, Narrow(self.positions), self.weights)


class _Survey(NamedTuple):
    lengths: list[int]
    weight: float
    tallies: list[ColumnSummary]


class _Choice(NamedTuple):
    """A staged column, the variable that it becomes, and the form of its text."""

    column: int
    variable: Variable
    form: str | None = None


def discover(
    frame: Frame,
    *,
    target: str | None = None,
    ignore: Iterable[str] = (),
    states: Mapping[str, Sequence[Label]] | None = None,
    bins: Bins = None,
    weights: Weights = None,
    numeric: Iterable[str] | None = None,
) -> Dataset:
    """Find the variables of a table, in the order of its columns, and encode it.

    `states` declares the labels of some columns, in order. `bins` is the number of bins, or for
    some columns a number or the edges. `weights` is a column's name or a number for each row.
    With `numeric`, those columns and all that would be binned, but the target, stay numbers.
    """
    table, weight = with_weights(open_table(frame), weights)
    ignore = [ignore] if isinstance(ignore, str) else ignore
    skipped = {weight, *(find_column(name, table.names) for name in ignore)}
    target = None if target is None else find_column(target, table.names)
    if target is not None and target in skipped:
        raise DataError(f"column {target!r} is the target, so it cannot be ignored or the weights")
    names = [name for name in table.names if name not in skipped]
    if not names:
        raise DataError("every column of the table is ignored")
    declared = {find_column(name, table.names): labels for name, labels in (states or {}).items()}
    bins = int(bins) if isinstance(bins, np.integer) else bins
    wanted = _wanted_bins(bins, table.names)
    wanted |= {find_column(name, table.names): 2 for name in numeric or ()}
    counters, measured = [], []
    staged = stream(table, [*names, weight] if weight else names).map(
        _stage, names, weight, table.rules
    )
    survey = reduce(_merge, staged.each(_survey, table.rules))
    rows = sum(survey.lengths)
    if not rows:
        raise DataError("the table has no rows")

    choices, pending, notes = {}, {}, []
    scale = max(1.0, rows / survey.weight) if survey.weight else 1.0
    for j, (name, found) in enumerate(zip(names, survey.tallies)):
        if name in declared:
            choices[j] = _Choice(j, Variable(name, declared[name]))  # type: ignore[arg-type]
            continue
        outcome, form, note = settle(
            name, found, table.rules, scale=scale, target=name == target, to_bin=name in wanted
        )
        notes += [note] if note else []
        if isinstance(outcome, Variable):
            choices[j] = _Choice(j, outcome, form)
        elif isinstance(outcome, LeftOut):
            if name == target:
                raise DataError(f"column {name!r} cannot be the target: {outcome.reason}")
            notes.append(f"left out column {name!r}: {outcome.reason}")
            if outcome.row_number:
                counters.append(name)
        elif numeric is not None and name != target:
            measured.append(_Choice(j, binning.binned(name, [], form in DATE_FORMS), form))
        else:
            pending[j] = outcome._replace(counts=outcome.counts * scale)
            asked = wanted.get(name, bins if isinstance(bins, int) else None)
            choices[j] = _Choice(
                j, _by_quantiles(name, pending[j], form in DATE_FORMS, asked), form
            )
    if not choices and not measured:
        raise DataError("no column of the table can be a variable; " + "; ".join(notes[:5]))
    if pending:
        notes.append(f"binned {listing(names[j] for j in pending)}")
    if target is not None and not isinstance(bins, int):
        free = {j: found for j, found in pending.items() if names[j] not in (target, *wanted)}
        choices |= _by_target(staged, free, choices, names.index(target), table.rules, scale)
    chunks = staged.map(_encode, list(choices.values()), table.rules, measured)
    return Dataset.placed(
        (c.variable for c in choices.values()),
        chunks,
        survey.lengths,
        notes=tuple(notes),
        numeric=tuple(c.variable for c in measured),
        row_numbers=tuple(counters),
    )


def extend(frame: Frame, variables: Sequence[Variable]) -> tuple[Variable, ...]:
    """The variables, with the frame's new labels after the states that they learned before."""
    table = open_table(frame)
    open_ended = {v.name: v for v in variables if v.learned and v.edges is None}
    found = match_columns([variable.name for variable in variables], table.names)
    found = {name: column for name, column in found.items() if name in open_ended}
    if not found:
        return tuple(variables)
    columns = list(found.values())
    survey = reduce(_merge, stream(table, columns).each(_stage_and_survey, columns, table.rules))
    for name, seen in zip(found, survey.tallies):
        open_ended[name] = with_new_labels(open_ended[name], seen, table.rules)
    return tuple(open_ended.get(variable.name, variable) for variable in variables)


def _wanted_bins(bins: Bins, names: Sequence[str]) -> dict[str, int | Sequence[float]]:
    for count in bins.values() if isinstance(bins, Mapping) else [bins]:
        if isinstance(count, int) and not 2 <= count <= 1000:
            raise DataError(f"the number of bins must be from 2 to 1,000, not {count}")
    if bins is None or isinstance(bins, int):
        return {}
    if not isinstance(bins, Mapping):
        raise DataError(f"bins must be a number, or a mapping from columns to bins, not {bins!r}")
    return {find_column(name, names): asked for name, asked in bins.items()}


def _stage(batch: ColumnBatch, names: list[str], weight: str | None, rules: Rules) -> _Staged:
    positions = np.zeros((len(names), height(batch)), np.int16)

    def work(j: int) -> Factorised:
        column = factorise(batch[names[j]], positions[j])
        if isinstance(column, pl.Series) and column.dtype == pl.String:
            return as_measured(column, rules)
        return column

    columns = over_columns(work, *positions.shape)
    return _Staged(columns, positions, weights_of(batch, weight, rules))


def _survey(staged: _Staged, rules: Rules) -> _Survey:
    columns, positions, weights = staged
    tallies = over_columns(
        lambda j: tally(columns[j], positions[j], weights, rules), *positions.shape
    )
    rows = positions.shape[1]
    return _Survey([rows], rows if weights is None else float(weights.sum()), tallies)


def _stage_and_survey(batch: ColumnBatch, names: list[str], rules: Rules) -> _Survey:
    return _survey(_stage(batch, names, None, rules), rules)


def _merge(first: _Survey, second: _Survey) -> _Survey:
    for j, other in enumerate(second.tallies):  # in place, since a histogram may be large
        first.tallies[j] = first.tallies[j].merge(other)
    return _Survey(first.lengths + second.lengths, first.weight + second.weight, first.tallies)


def _encode(
    staged: _Staged, choices: list[_Choice], rules: Rules, measured: Sequence[_Choice] = ()
) -> Rows:
    codes = np.empty((len(choices), staged.positions.shape[1]), np.int16)

    def work(v: int) -> None:
        j, variable, form = choices[v]
        recode(staged.columns[j], staged.positions[j], variable, rules, form, codes[v])

    over_columns(work, *codes.shape)
    numbers = np.empty((len(measured), codes.shape[1]))
    for v, (j, variable, form) in enumerate(measured):
        column = staged.columns[j]
        if isinstance(column, Few):
            values = measurements(series_of_labels(column.values), variable, rules, form)[0]
            numbers[v] = values[staged.positions[j]]
        else:
            numbers[v] = measurements(column, variable, rules, form)[0]
    return Rows(codes, staged.weights, numbers=numbers if measured else None)


def _by_quantiles(
    name: str, found: Numbers, dates: bool, asked: int | Sequence[float] | None
) -> Variable:
    if asked is None or isinstance(asked, int):
        cuts = binning.quantile_cuts(
            found.counts, asked or binning.default_bins(found.counts.sum())
        )
        return _binned(name, found, dates, binning.round_edges(found.values, cuts, dates))
    return _binned(name, found, dates, binning.given_edges(name, asked, dates))


def _binned(name: str, found: Numbers, dates: bool, edges: list[float]) -> Variable:
    variable = binning.binned(name, edges, dates)
    return replace(variable, typical=binning.medians(*found, edges))


def _by_target(
    staged: Chunks[_Staged], pending: dict[int, Numbers], choices: dict[int, _Choice],
    target: int, rules: Rules, scale: float,
) -> dict[int, _Choice]:  # fmt: skip
    """Bins that tell the target's states apart. A column with no such cut keeps its quantiles."""
    if not pending or len(choices[target].variable.states) > _MOST_CLASSES:
        return {}
    candidates = {j: binning.candidate_cuts(found.counts) for j, found in pending.items()}
    fine = []
    for j, cuts in candidates.items():
        labels, coarse = tuple(f"bin {n}" for n in range(len(cuts) + 1)), choices[j].variable
        variable = Variable(coarse.name, labels, tuple(pending[j].values[cuts]), coarse.unit, True)
        fine.append(choices[j]._replace(variable=variable))
    chosen = {}
    for j, table in zip(pending, staged.total(_cross, [choices[target], *fine], rules)):
        cuts = candidates[j][binning.supervised_cuts(table * scale) - 1]
        if len(cuts):
            name, dates = choices[j].variable.name, choices[j].form in DATE_FORMS
            edges = binning.round_edges(pending[j].values, cuts, dates)
            variable = _binned(name, pending[j], dates, edges)
            chosen[j] = choices[j]._replace(variable=variable)
    return chosen


def _cross(staged: _Staged, choices: list[_Choice], rules: Rules) -> list[Floats]:
    """For each choice but the first, the weight of each of its states with each of the first's."""
    classes, *others = _encode(staged, choices, rules).codes.astype(np.int64) - MISSING
    width = len(choices[0].variable.states) + 1
    tables = []
    for codes, choice in zip(others, choices[1:]):
        size = (len(choice.variable.states) + 1) * width
        table = np.bincount(codes * width + classes, staged.weights, size)
        tables.append(table.reshape(-1, width)[1:, 1:].astype(np.float64))
    return tables
