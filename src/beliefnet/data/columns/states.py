"""From a column's tally to a variable: labels, bins, or no variable at all."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, listing
from beliefnet.core.labels import natural_key
from beliefnet.core.types import Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.data.columns import cell_types
from beliefnet.data.columns.codes import find_states, plain_text
from beliefnet.data.columns.factorise import factorise
from beliefnet.data.columns.frames import column_of
from beliefnet.data.columns.rules import Rules
from beliefnet.data.columns.summary import ColumnSummary, tally

_ALWAYS_LABELS = 10  # distinct whole numbers
_MOST_WHOLE_LABELS = 24
_MOST_REAL_LABELS = 10
_MOST_CLASSES = 50  # distinct whole numbers in a target
_ID_NAME = re.compile(
    r"(?i:(^|[\W_]|user|item|customer|product|movie|session|order|patient|person|row)id)$"
    r"|[a-z]I[Dd]$"
)


class Numbers(NamedTuple):
    """A column to be binned: its distinct finite values, rising, and their weights."""

    values: Floats
    counts: Floats


class LeftOut(NamedTuple):
    reason: str
    row_number: bool = False


class Verdict(NamedTuple):
    outcome: Variable | Numbers | LeftOut
    form: str | None = None
    """How the column's text is read, if it is not labels."""
    note: str | None = None


def settle(
    name: str, found: ColumnSummary, rules: Rules, *, scale: float, target: bool, to_bin: bool
) -> Verdict:
    """What becomes of a column. `scale` turns weights into rows."""
    if found.measures is None and not found.counts:
        return Verdict(LeftOut("it has no values"))
    if not name:
        return Verdict(LeftOut("it has no name"))
    if not (to_bin or _may_be_measured(found, rules, scale, target)):
        return Verdict(_as_labels(name, found, rules, scale, target))
    measures = found.measured()
    form = cell_types.choose_form(measures.histograms, rules, name, measures.example)
    if form is None or not len(measures.histograms[form].keys):
        if to_bin:
            raise DataError(f"column {name!r} cannot be binned: it holds no numbers or dates")
        return Verdict(_as_labels(name, found, rules, scale, target))
    if garbled := sorted(text for text in measures.strays if re.search(r"\d", text)):
        kind = "dates" if form in cell_types.DATE_FORMS else "numbers"
        trouble = f"column {name!r} holds {kind}, apart from {listing(garbled)}"
        outcome = _as_labels(name, found, rules, scale, False)
        if to_bin or isinstance(outcome, LeftOut):
            raise DataError(f"{trouble}; correct that, name it with --gap, or --ignore the column")
        return Verdict(outcome, note=f"{trouble}, so it has a state for each value")

    histogram = measures.histograms[form]
    numbers, note = Numbers(*histogram.finite()), None
    if measures.strays:
        note = f"read {listing(sorted(measures.strays))} in column {name!r} as a gap"
    if form in cell_types.DATE_FORMS or to_bin:
        return Verdict(numbers, form, note)
    whole = form in ("digits", "whole") and not target
    if not (whole and _ID_NAME.search(name)):
        if whole and _counts_rows(numbers, histogram.shift):
            return Verdict(LeftOut("it looks like a row number", row_number=True))
        if found.measures or not _are_labels(
            histogram.values(), histogram.counts.sum() * scale, target
        ):
            return Verdict(numbers, form, note)
    if found.measures or measures.strays or not rules.untyped:
        return Verdict(_as_labels(name, found, rules, scale, target))
    return Verdict(
        _as_labels(name, ColumnSummary(_parsed(found.counts, form)), rules, scale, target), form
    )


def _may_be_measured(found: ColumnSummary, rules: Rules, scale: float, target: bool) -> bool:
    """False, cheaply, for most columns of labels."""
    counts = found.counts
    if found.measures or found.declared:
        return found.measures is not None
    if len(counts) > _MOST_WHOLE_LABELS:
        return True
    if any(isinstance(value, str) for value in counts):
        # Where cells have types, a few labels such as "1" are text on purpose.
        test = cell_types.may_be_measured if rules.untyped else cell_types.may_be_date
        return all(test(str(value)) for value in counts)
    return not _are_labels(counts, sum(counts.values()) * scale, target)


def _as_labels(
    name: str, found: ColumnSummary, rules: Rules, scale: float, target: bool
) -> Variable | LeftOut:
    if found.measures is not None:
        return LeftOut("it has too many different values, as identifiers and free text do")
    if not target and (reason := _why_no_variable(name, found, scale)):
        return LeftOut(reason)
    return Variable(name, tuple(_distinct_labels(name, found, rules)), learned=True)


def _parsed(counts: Mapping[Label, float], form: str) -> dict[Label, float]:
    numbers = cell_types.convert(pl.Series(list(map(str, counts))), form).to_list()
    merged: dict[Label, float] = {}
    for number, count in zip(numbers, counts.values()):
        merged[number] = merged.get(number, 0) + count
    return merged


def _are_labels(values: Collection[Any], rows: float, target: bool) -> bool:
    """Whether numbers are few, and repeated, enough to be states as they are."""
    if len(values) > _MOST_CLASSES or not all(map(math.isfinite, values)):
        return False
    repeated = rows >= 2 * len(values)
    if all(value == int(value) for value in values):
        most = _MOST_CLASSES if target else _MOST_WHOLE_LABELS
        return len(values) <= (most if repeated else _ALWAYS_LABELS)
    return len(values) <= (_MOST_REAL_LABELS if repeated else 2)


def _counts_rows(numbers: Numbers, shift: int) -> bool:
    """Whole numbers that each occur once, with hardly a hole between them."""
    if len(numbers.values) <= _ALWAYS_LABELS:
        return False
    span = numbers.values[-1] - numbers.values[0] + 1
    if shift:  # cells of several numbers each: none may hold more rows than numbers
        once = (numbers.counts[:-1] <= np.ceil(np.diff(numbers.values))).all()
    else:
        once = (numbers.counts == 1).all()
    return bool(once and numbers.counts.sum() >= 0.75 * span)


def _why_no_variable(name: str, found: ColumnSummary, scale: float) -> str | None:
    counts = found.counts
    used, rows = sum(count > 0 for count in counts.values()), sum(counts.values()) * scale
    if used < 5 or (found.declared and used < len(counts)):
        return None
    wordy = sum(str(value).count(" ") for value in counts) >= 3 * len(counts)
    unique = used >= rows and (used >= _ALWAYS_LABELS or bool(_ID_NAME.search(name)))
    if unique or (used > _MOST_WHOLE_LABELS and 2 * used > rows) or (wordy and used > 200):
        kind = "free text" if wordy else "an identifier"
        return f"it looks like {kind}, with {used:,} different values in {rows:,.0f} rows"
    return None


def _distinct_labels(name: str, found: ColumnSummary, rules: Rules) -> list[Label]:
    """One label for each meaning, in the declared order or else the natural one."""
    counts = found.counts
    if all(not isinstance(value, float) or value.is_integer() for value in counts):
        counts = {int(v) if isinstance(v, float) else v: count for v, count in counts.items()}
    labels = list(counts) if found.declared else sorted(counts, key=natural_key)
    kept = [same[0] for same in _grouped(labels, str)]
    if rules.untyped and not found.declared:
        texts = set(map(str, kept))
        kept = [v for v in kept if not (str(v).endswith(".0") and str(v)[:-2] in texts)]
        kept = [max(same, key=counts.__getitem__) for same in _grouped(kept, plain_text)]
    elif rules.fold_case is None:  # a program or a declaration made these labels, not a typist
        return kept
    if rules.fold_case is False:
        return kept
    groups = _grouped(kept, lambda value: str(value).casefold())
    if not rules.fold_case and len(groups) < len(kept):
        alike = next(group for group in groups if len(group) > 1)
        raise DataError(
            f"column {name!r} has labels that differ only in letter case: "
            f"{listing(alike)}; pass --fold-case if they mean the same, or "
            "--keep-case if not (in Python, Source(fold_case=...))"
        )
    return [max(group, key=counts.__getitem__) for group in groups]


def _grouped(labels: Iterable[Label], key: Callable[[Label], str]) -> list[list[Label]]:
    groups: dict[str, list[Label]] = {}
    for value in labels:
        groups.setdefault(key(value), []).append(value)
    return list(groups.values())


def with_new_labels(variable: Variable, found: ColumnSummary, rules: Rules) -> Variable:
    """The variable with a state added for each label that means none of its own."""
    counts = {value: count for value, count in found.counts.items() if count}
    has_text = any(isinstance(value, str) for value in counts)
    if has_text and all(type(state) in (int, float) for state in variable.states):
        measures = ColumnSummary(counts).measured()
        form = cell_types.choose_form(measures.histograms, rules, variable.name, measures.example)
        if form in cell_types.NUMBER_FORMS and not measures.strays:
            counts = _parsed(counts, form)
    codes = find_states(list(counts), variable, rules, None)
    new = {value: count for (value, count), code in zip(counts.items(), codes) if code is None}
    labels = _distinct_labels(variable.name, ColumnSummary(new, declared=found.declared), rules)
    return replace(variable, states=(*variable.states, *labels))


def labels_in(column: Any, name: str, rules: Rules) -> list[Label]:
    """A state for every label of one column, however many there are."""
    array = column_of(column)
    positions = np.empty(len(array), np.int16)
    values = factorise(array, positions)
    if isinstance(values, pl.Series) and values.dtype.is_temporal():
        values = cell_types.as_text(values)
    found = tally(values, positions, None, rules)
    if found.measures is not None:
        raise DataError(f"{name!r} has too many different values to be labels")
    if any(value in (math.inf, -math.inf) for value in found.counts):
        raise DataError(f"a value of {name!r} is infinite; a gap is NaN")
    return _distinct_labels(name, found, rules)
