"""Finding a table's variables: one pass to read and summarise, and cheap ones over what it kept."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from numbers import Real
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import DataError, listing
from beliefnet.core.types import MISSING, Floats, Frame, Label
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.data.chunks.open_table import OpenTable
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns import binning
from beliefnet.data.columns.cell_types import FEW_NUMBERS
from beliefnet.data.columns.codes import recode, split_few, split_numbers
from beliefnet.data.columns.factorise import Few, over_columns
from beliefnet.data.columns.frames import find_column, match_columns, series_of_labels
from beliefnet.data.columns.numbers import measurements
from beliefnet.data.columns.remarks import Unseen, notes_on_gaps
from beliefnet.data.columns.rules import Rules
from beliefnet.data.columns.states import Assessment, LeftOut, ToBin, Verdict, with_new_labels
from beliefnet.data.source import open_table
from beliefnet.data.staging import (
    Staged,
    Survey,
    merged,
    real_columns,
    stage,
    stage_and_survey,
    summarised,
)
from beliefnet.data.weights import Weights, with_weights

_MOST_CLASSES = 256  # of a target that bins are fitted to
_MOST_BINS = 1000

Bins = int | str | Mapping[str, int | Sequence[float]] | None


@dataclass(frozen=True, eq=False)
class _Encoded(Rows):
    infinite: list[tuple[Variable, Counter[str]]] = field(default_factory=list)
    """The values that a numeric variable could not take, and which are now gaps."""


class _Choice(NamedTuple):
    """A staged column, the variable that it becomes, and the form of its text."""

    column: int
    variable: Variable
    form: str | None = None


@dataclass
class _Plan:
    """What becomes of the columns, by their positions among those staged."""

    coded: dict[int, _Choice] = field(default_factory=dict)
    numeric: list[_Choice] = field(default_factory=list)
    to_bin: dict[int, ToBin] = field(default_factory=dict)
    row_numbers: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    keep_numbers: bool = False

    def add(self, j: int, name: str, verdict: Verdict, apart: bool) -> None:
        outcome, form, note = verdict
        if note:
            self.notes.append(note)
        if isinstance(outcome, Variable):
            self.coded[j] = _Choice(j, outcome, form)
        elif isinstance(outcome, LeftOut):
            self.notes.append(f"left out column {name!r}: {outcome.reason}")
            if outcome.row_number:
                self.row_numbers.append(name)
        elif self.keep_numbers or apart:
            self.add_numbers(_Choice(j, outcome.variable, form))
        else:
            self.coded[j] = _Choice(j, outcome.variable, form)
            self.to_bin[j] = outcome

    def add_numbers(self, choice: _Choice) -> None:
        """A column that is not to be binned. Its variable has one bin."""
        if self.keep_numbers:
            number = replace(choice.variable, numeric=True)
            self.coded[choice.column] = choice._replace(variable=number)
            return
        self.numeric.append(choice)
        if choice.variable.words:
            self.coded[choice.column] = choice

    def cut(self, j: int, edges: list[float]) -> None:
        """Give a column its bins."""
        one, values, counts = self.to_bin[j]
        variable = binning.binned(one.name, edges, one.unit == "date", one.words, one.symbol)
        variable = replace(variable, typical=binning.medians(values, counts, edges))
        self.coded[j] = self.coded[j]._replace(variable=variable)


def discover(
    frame: Frame,
    *,
    target: str | None = None,
    ignore: Iterable[str] = (),
    states: Mapping[str, Sequence[Label]] | None = None,
    bins: Bins = None,
    weights: Weights = None,
    numeric: Iterable[str] | None = None,
    keep_numbers: bool = False,
) -> Dataset:
    """Find the variables of a table, in the order of its columns, and encode it.

    `states` declares the labels of some columns, in order. `bins` is the number of bins, or for
    some columns a number or the edges, or "auto". `weights` is a column's name or a number for
    each row. With `keep_numbers` and no `bins`, numbers and the columns in `numeric` become
    `numeric` variables. With `numeric` alone, they stay apart from the variables, as decision
    trees take them, but for the target.
    """
    plan = _Plan(keep_numbers=keep_numbers and bins is None)
    apart = numeric is not None and not keep_numbers
    table, weight = with_weights(open_table(frame), weights)
    rules = table.rules
    target = None if target is None else find_column(target, table.names)
    names = _used_columns(table, target, ignore, weight)
    declared = {find_column(name, table.names): labels for name, labels in (states or {}).items()}
    bins_for_all, bins_for = _asked_bins(bins, table.names)
    measured = {*bins_for, *(find_column(name, table.names) for name in checks.names(numeric))}

    reals: set[int] = set()
    if plan.keep_numbers or apart:
        exempt = {"", *declared, target if apart else None}
        reals = {j for j, name in enumerate(names) if name not in exempt}
    chunks = stream(table, [*names, weight] if weight else names)
    staged = chunks.map(stage, names, weight, rules, frozenset(reals))
    if reals:
        reals &= real_columns(staged, rules, 1 if apart else FEW_NUMBERS + 1)
    survey = merged(staged.each(summarised, rules, reals), rules)
    rows = sum(survey.lengths)
    if not rows:
        raise DataError("the table has no rows")
    if not survey.weight:
        raise DataError("no row of the table has a weight above zero")
    scale = max(1.0, rows / survey.weight)  # a survey's rows weigh less than their number

    for j, (name, summary) in enumerate(zip(names, survey.summaries)):
        if name in declared:
            plan.coded[j] = _Choice(j, Variable(name, declared[name]))  # type: ignore[arg-type]
        elif j in reals:
            plan.add_numbers(_Choice(j, binning.binned(name, [], dates=False)))
        else:
            verdict = Assessment(
                name, summary, rules, scale, name == target, name in measured, plan.keep_numbers
            ).verdict()
            if name == target and isinstance(verdict.outcome, LeftOut):
                raise DataError(f"column {name!r} cannot be the target: {verdict.outcome.reason}")
            plan.add(j, name, verdict, apart and name != target)
    if not plan.coded and not plan.numeric:
        raise DataError("no column of the table can be a variable; " + "; ".join(plan.notes[:5]))

    for j, found in plan.to_bin.items():
        plan.cut(j, _edges(found, bins_for.get(names[j], bins_for_all)))
    if target is not None and bins_for_all is None:
        free = [j for j in plan.to_bin if names[j] != target and names[j] not in bins_for]
        _cut_by_target(plan, free, names.index(target), staged, rules, scale)
    return _encoded(plan, staged, survey, rules)


def extend(frame: Frame, variables: Sequence[Variable]) -> tuple[Variable, ...]:
    """The variables, with the frame's new labels after the states that they learned before."""
    table = open_table(frame)
    open_ended = {v.name: v for v in variables if v.learned and v.edges is None}
    found = match_columns([variable.name for variable in variables], table.names)
    found = {name: column for name, column in found.items() if name in open_ended}
    if not found:
        return tuple(variables)
    columns = list(found.values())
    surveys = stream(table, columns).each(stage_and_survey, columns, table.rules)
    for name, summary in zip(found, merged(surveys, table.rules).summaries):
        open_ended[name] = with_new_labels(open_ended[name], summary, table.rules)
    return tuple(open_ended.get(variable.name, variable) for variable in variables)


def _used_columns(
    table: OpenTable, target: str | None, ignore: Iterable[str], weight: str | None
) -> list[str]:
    skipped = {weight, *(find_column(name, table.names) for name in checks.names(ignore))}
    if target is not None and target in skipped:
        raise DataError(f"column {target!r} is the target, so it cannot be ignored or the weights")
    names = [name for name in table.names if name not in skipped]
    if not names:
        raise DataError("every column of the table is ignored")
    return names


def _asked_bins(bins: Bins, names: Sequence[str]) -> tuple[int | None, dict[str, Any]]:
    """The number of bins for all columns, and a number or the edges for some."""
    if bins is None or (isinstance(bins, str) and bins == "auto"):
        return None, {}
    if not isinstance(bins, Mapping):
        return _bin_count(bins), {}
    return None, {
        find_column(name, names): _bin_count(asked) if isinstance(asked, Real) else asked
        for name, asked in bins.items()
    }


def _bin_count(asked: Any) -> int:
    if not isinstance(asked, Real):
        raise DataError(
            f'bins must be a number, "auto", or a mapping from columns to bins, not {asked!r}'
        )
    if asked not in range(2, _MOST_BINS + 1):
        raise DataError(f"the number of bins must be from 2 to {_MOST_BINS:,}, not {asked}")
    return checks.whole(asked, "bins")


def _edges(found: ToBin, asked: int | Sequence[float] | None) -> list[float]:
    dates = found.variable.unit == "date"
    if asked is not None and not isinstance(asked, int):
        return binning.given_edges(found.variable.name, asked, dates)
    cuts = binning.quantile_cuts(found.counts, asked or binning.default_bins(found.counts.sum()))
    return binning.round_edges(found.values, cuts, dates)


def _cut_by_target(
    plan: _Plan, free: list[int], target: int, staged: Chunks[Staged], rules: Rules, scale: float
) -> None:
    """Bins that tell the target's states apart. A column with no such cut keeps its quantiles."""
    if not free or len(plan.coded[target].variable.states) > _MOST_CLASSES:
        return
    candidates = {j: binning.candidate_cuts(plan.to_bin[j].counts) for j in free}
    fine = []
    for j, cuts in candidates.items():
        one, values, _ = plan.to_bin[j]
        labels = tuple(f"bin {n}" for n in range(len(cuts) + 1))
        variable = replace(one, states=labels, edges=tuple(values[cuts]), words=())
        fine.append(plan.coded[j]._replace(variable=variable))
    for j, counts in zip(free, staged.total(_cross, [plan.coded[target], *fine], rules)):
        cuts = candidates[j][binning.supervised_cuts(counts * scale) - 1]
        if len(cuts):
            one, values, _ = plan.to_bin[j]
            plan.cut(j, binning.round_edges(values, cuts, one.unit == "date"))


def _cross(staged: Staged, choices: list[_Choice], rules: Rules) -> list[Floats]:
    """For each choice but the first, the weight of each of its states with each of the first's."""
    classes, *others = _encode(staged, choices, [], rules).codes.astype(np.int64) - MISSING
    width = len(choices[0].variable.states) + 1
    tables = []
    for codes, choice in zip(others, choices[1:]):
        size = (len(choice.variable.states) + 1) * width
        counts = np.bincount(codes * width + classes, staged.weights, size)
        tables.append(counts.reshape(-1, width)[1:, 1:].astype(np.float64))
    return tables


def _encoded(plan: _Plan, staged: Chunks[Staged], survey: Survey, rules: Rules) -> Dataset:
    coded = list(plan.coded.values())
    chosen = {one.column: one for one in plan.numeric} | plan.coded
    if plan.to_bin:
        plan.notes.append(
            f"binned {listing(found.variable.name for found in plan.to_bin.values())}"
        )
    markers = [(one.variable, survey.summaries[one.column].markers) for one in chosen.values()]
    chunks = staged.map(_encode, coded, plan.numeric, rules)
    if any(one.variable.numeric for one in coded):
        markers += chain.from_iterable(chunks.each(attrgetter("infinite")))
    return Dataset.placed(
        (choice.variable for choice in coded),
        chunks,
        survey.lengths,
        notes=(*plan.notes, *notes_on_gaps(markers)),
        numeric=tuple(choice.variable for choice in plan.numeric),
        row_numbers=tuple(plan.row_numbers),
        survey=rules.survey_scale is not None,
    )


def _encode(staged: Staged, coded: list[_Choice], apart: list[_Choice], rules: Rules) -> Rows:
    rows = staged.positions.shape[1]
    numeric = apart or [choice for choice in coded if choice.variable.numeric]
    number_rows = {choice.column: row for row, choice in enumerate(numeric)}
    codes = np.empty((len(coded), rows), np.int16)
    numbers = np.empty((len(numeric), rows))

    def write_codes(v: int) -> Unseen:
        j, variable, form = coded[v]
        column, positions = staged.columns[j], staged.positions[j]
        if not variable.numeric:
            return recode(column, positions, variable, rules, form, codes[v])
        own = numbers[number_rows[j]]
        if isinstance(column, Few):
            return split_few(column, positions, variable, rules, form, codes[v], own)
        return split_numbers(column, variable, rules, form, codes[v], own)

    infinite = [
        (choice.variable, Counter({str(value): count for value, count in unseen.items()}))
        for choice, unseen in zip(coded, over_columns(write_codes, *codes.shape))
        if unseen and choice.variable.numeric
    ]
    for v, (j, variable, form) in enumerate(apart):
        column = staged.columns[j]
        if isinstance(column, Few):
            values = measurements(series_of_labels(column.values), variable, rules, form)[0]
            numbers[v] = values[staged.positions[j]]
        else:
            numbers[v] = measurements(column, variable, rules, form)[0]
    return _Encoded(codes, staged.weights, numbers=numbers if numeric else None, infinite=infinite)
