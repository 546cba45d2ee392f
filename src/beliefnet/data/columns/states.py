"""From a column's summary to a variable: labels, bins, or no variable at all."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, listing
from beliefnet.core.labels import natural_key
from beliefnet.core.types import Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.data.columns import cell_types, date_text, numerals
from beliefnet.data.columns.binning import binned
from beliefnet.data.columns.cell_types import FEW_AS_TEXT, FEW_NUMBERS, ColumnType
from beliefnet.data.columns.codes import find_states, plain_text
from beliefnet.data.columns.factorise import factorise
from beliefnet.data.columns.frames import column_of
from beliefnet.data.columns.rules import Rules
from beliefnet.data.columns.summary import ColumnSummary, Histogram, summarise

_MOST_WHOLE_LABELS = 24  # distinct whole numbers that repeat, such as hours
_MOST_CLASSES = 50  # the same in a target
_FEWEST_IDENTIFIERS = 5  # fewer different values are always labels
_MOST_SENTENCES = 200  # more different texts of several words are free text
_ROW_NUMBER_DENSITY = 0.75  # the share of a range that row numbers fill, after some rows are gone
_AS_NUMBERS = "numeric= or bins= makes it numbers"

_ID_NAME = re.compile(
    r"(?i:(^|[\W_]|user|item|customer|product|movie|session|order|patient|person|row)id)$"
    r"|[a-z]I[Dd]$|^rownames$|^Unnamed: 0$"  # the last two are R's and pandas' saved index
)
_YEARS_NAME = re.compile(r"(?i)(^|[\W_])(years?|yr|age)($|[\W_])")  # which may count up, too
_CLOCK = re.compile(r"\d+(:\d\d){1,2}(\.\d+)?( ?[AaPp][Mm])?")
_NUMERAL_START = re.compile(r"[A-Z]{0,3}\W{0,4}\d")


class ToBin(NamedTuple):
    """A column of measurements: its distinct finite values, rising, and their weights in rows."""

    variable: Variable
    """With one bin."""
    values: Floats
    counts: Floats


class LeftOut(NamedTuple):
    reason: str
    row_number: bool = False


class Verdict(NamedTuple):
    outcome: Variable | ToBin | LeftOut
    form: str | None = None
    """How the column's text is read, if it is not labels."""
    note: str | None = None


@dataclass(frozen=True)
class Assessment:
    """What decides which variable a column becomes, if any."""

    name: str
    summary: ColumnSummary
    rules: Rules
    scale: float
    """What turns weights into rows."""
    target: bool
    to_bin: bool
    """The user asked for it to be numbers."""
    keep_numbers: bool = False
    """Numbers will not be binned, so that nothing is gained by reading them as labels."""

    def verdict(self) -> Verdict:
        if self.summary.measures is None and not self.summary.counts:
            return Verdict(LeftOut("it has no values"))
        if not self.name:
            return Verdict(LeftOut("it has no name"))
        if not (self.to_bin or self._may_be_measured()):
            return Verdict(self._as_labels())
        found, histograms = self.summary.measured(self.rules)
        found = replace(found, marked=bool(self.summary.markers))
        if not self.to_bin and found.are_codes(self.name, self.rules):
            labels = self._as_labels()
            if isinstance(labels, Variable):
                return Verdict(labels, note=self._note_on_codes(labels))
            if found.are_addresses:
                return Verdict(labels)
            # Fractions that hardly repeat are measurements, however they are spelled.
            if "digits" in found.forms:
                return Verdict(LeftOut(f"{labels.reason}; it is text, but {_AS_NUMBERS}"))
        form = found.form(self.name, self.rules)
        if form is None or not len(histograms[form].keys):
            if self.to_bin:
                raise DataError(
                    f"column {self.name!r} cannot be binned: it is not numbers or dates"
                    + _such_as(found.words)
                )
            return Verdict(self._as_labels(found.words), note=self._note_on_clocks())
        return self._as_measured(found, form, histograms[form])

    def _may_be_measured(self) -> bool:
        """False, cheaply, for most columns of labels."""
        counts = self.summary.counts
        if self.summary.measures or self.summary.declared:
            return self.summary.measures is not None
        if len(counts) > _MOST_WHOLE_LABELS:
            return True
        if not any(isinstance(value, str) for value in counts):
            return not self._are_labels(counts, sum(counts.values()))
        texts = [str(value) for value in counts if value not in self.rules.gaps]
        likely = [t for t in texts if _NUMERAL_START.match(t) or cell_types.may_be_measured(t)]
        if len(likely) > FEW_NUMBERS:
            return True
        if self.rules.is_text(self.name):
            likely = [text for text in likely if re.match(date_text.LIKE_A_DATE, text)]
        return 0 < len(likely) == len(texts)

    def _as_measured(self, found: ColumnType, form: str, histogram: Histogram) -> Verdict:
        dates = form in date_text.FORMS
        whole = form in ("digits", "whole") and not self.target and found.symbol is None
        values, counts = histogram.finite()
        labels = False
        if not (dates or self.to_bin):
            labels = whole and bool(_ID_NAME.search(self.name))
            if not labels and whole and not found.words and self._numbers_rows(histogram):
                return Verdict(LeftOut("it looks like a row number", row_number=True))
            if not labels and self.summary.measures is None:
                labels = self._are_labels(histogram.values(), histogram.counts.sum())
        if labels:
            spelling_matters = found.words or found.symbol or self.rules.is_text(self.name)
            if spelling_matters or self.summary.measures:
                return Verdict(self._as_labels())
            parsed = ColumnSummary(_parsed(self.summary.counts, form))
            return Verdict(replace(self, summary=parsed)._as_labels(), form)
        if found.misfits:
            return self._despite_misfits(found, "dates" if dates else "numbers")
        words = _distinct_labels(
            self.name, ColumnSummary(dict.fromkeys(found.words, 1)), self.rules
        )
        variable = binned(self.name, [], dates, tuple(map(str, words)), found.symbol)
        note = None
        if words:
            note = f"column {self.name!r} has a state for {listing(words)} beside its numbers"
        return Verdict(ToBin(variable, values, counts * self.scale), form, note)

    def _numbers_rows(self, histogram: Histogram) -> bool:
        """Whole numbers that each occur once, with hardly a hole between them."""
        values, counts = histogram.finite()
        if len(values) <= FEW_NUMBERS or _YEARS_NAME.search(self.name):
            return False
        rows, span = round(counts.sum() * self.scale), values[-1] - values[0] + 1
        if self.rules.survey_scale is not None:  # one row may weigh anything, so only totals tell
            once = rows <= span + np.diff(values).max() if histogram.shift else rows <= len(values)
        elif histogram.shift:  # cells of several numbers each: none may hold more rows than numbers
            once = (counts[:-1] <= np.ceil(np.diff(values))).all()
        else:
            once = (counts == 1).all()
        return bool(once and rows >= _ROW_NUMBER_DENSITY * span)

    def _despite_misfits(self, found: ColumnType, kind: str) -> Verdict:
        trouble = f"column {self.name!r} holds {kind}, apart from {listing(found.misfits)}"
        labels = replace(self, target=False)._as_labels()
        named = "digits" in found.forms and "" not in found.symbols  # as in 12a and 12b
        if isinstance(labels, LeftOut) and named and not (self.to_bin or self.target):
            return Verdict(LeftOut(f"its numbers differ in their units: {listing(found.misfits)}"))
        if self.to_bin or isinstance(labels, LeftOut):
            raise DataError(
                f"{trouble}; correct that, name it in Source(gaps=...) or with --gap, "
                "or ignore the column"
            )
        return Verdict(labels, note=f"{trouble}, so it has a state for each value")

    def _note_on_codes(self, labels: Variable) -> str | None:
        if len(labels.states) <= FEW_AS_TEXT:
            return None
        return f"column {self.name!r} is text, so each value is a state; {_AS_NUMBERS}"

    def _note_on_clocks(self) -> str | None:
        values = self.summary.counts
        clocks = sum(bool(_CLOCK.fullmatch(str(value))) for value in values)
        if len(values) <= FEW_AS_TEXT or 2 * clocks < len(values):
            return None
        return (
            f"column {self.name!r} holds times, which are read as labels; "
            "turn them into minutes or seconds to use their order"
        )

    def _are_labels(self, values: Collection[Any], weight: float) -> bool:
        """Whether numbers are few, and repeated, enough to be states as they are."""
        if len(values) > _MOST_CLASSES or not all(map(math.isfinite, values)):
            return False
        whole = all(value == int(value) for value in values)
        if weight * self.scale < 2 * len(values):  # they hardly repeat
            return len(values) <= (FEW_NUMBERS if whole else 2)
        if not whole or (self.keep_numbers and not _count_up(values)):
            return len(values) <= FEW_NUMBERS
        return len(values) <= (_MOST_CLASSES if self.target else _MOST_WHOLE_LABELS)

    def _as_labels(self, examples: Collection[str] = ()) -> Variable | LeftOut:
        if self.summary.measures is not None:
            reason = "it has too many different values, as identifiers and free text do"
            return LeftOut(reason + _such_as(examples))
        why = None if self.target else self._why_no_variable()
        if why:
            return LeftOut(why + _such_as(examples or self.summary.counts))
        labels = _distinct_labels(self.name, self.summary, self.rules)
        ordered = self.keep_numbers and self.summary.declared and self.summary.ordered
        return Variable(self.name, tuple(labels), learned=True, ordered=ordered)

    def _why_no_variable(self) -> str | None:
        counts = self.summary.counts
        used = sum(count > 0 for count in counts.values())
        rows = sum(counts.values()) * self.scale
        if used < _FEWEST_IDENTIFIERS or (self.summary.declared and used < len(counts)):
            return None
        wordy = sum(str(value).count(" ") for value in counts) >= 3 * len(counts)
        unique = used >= rows and (used >= FEW_NUMBERS or bool(_ID_NAME.search(self.name)))
        scattered = used > _MOST_WHOLE_LABELS and 2 * used > rows
        if not (unique or scattered or (wordy and used > _MOST_SENTENCES)):
            return None
        kind = "free text" if wordy else "an identifier"
        return f"it looks like {kind}, with {used:,} different values in {rows:,.0f} rows"


def _such_as(values: Iterable[Label]) -> str:
    first = min(map(str, values), default=None)
    return "" if first is None else f", such as {first[:40]!r}"


def _parsed(counts: Mapping[Label, float], form: str) -> dict[Label, float]:
    numbers = cell_types.convert(pl.Series(list(map(str, counts))), form).to_list()
    merged: dict[Label, float] = {}
    for number, count in zip(numbers, counts.values()):
        if number is not None:
            merged[number] = merged.get(number, 0) + count
    return merged


def _count_up(values: Collection[float]) -> bool:
    """Whether distinct whole numbers count from 0 or 1 with no hole, as codes for classes do."""
    first = min(values, default=0)
    return first in (0, 1) and max(values, default=0) == first + len(values) - 1


def _distinct_labels(name: str, found: ColumnSummary, rules: Rules) -> list[Label]:
    """One label for each meaning, in the declared order or else the natural one."""
    counts = found.counts
    if found.markers and not found.declared:
        counts = _without_markers_among_numbers(counts, rules)
    if all(not isinstance(value, float) or value.is_integer() for value in counts):
        counts = {int(v) if isinstance(v, float) else v: count for v, count in counts.items()}
    commonest = partial(max, key=counts.__getitem__)
    labels = list(counts) if found.declared else sorted(counts, key=natural_key)
    typed_by_hand = rules.untyped and not found.declared
    if typed_by_hand and name not in rules.text_columns and name not in rules.quoted:
        texts = {str(value) for value in labels}
        labels = [v for v in labels if not (str(v).endswith(".0") and str(v)[:-2] in texts)]
    same = _grouped(labels, plain_text if typed_by_hand else _composed)
    if len(same) < len(labels):
        labels = list(map(commonest, same))
    if rules.fold_case is False or (rules.fold_case is None and not typed_by_hand):
        return labels
    groups = _grouped(labels, lambda value: str(value).casefold())
    if not rules.fold_case and len(groups) < len(labels):
        alike = next(group for group in groups if len(group) > 1)
        raise DataError(
            f"column {name!r} has labels that differ only in letter case: {listing(alike)}; say "
            "whether they are the same with Source(fold_case=...), --fold-case or --keep-case"
        )
    return list(map(commonest, groups))


def _without_markers_among_numbers(counts: dict[Label, float], rules: Rules) -> dict[Label, float]:
    """Among numbers and dates, "NA" marks a gap in any table."""
    others = {value: count for value, count in counts.items() if value not in rules.gaps}
    measured = all(cell_types.may_be_measured(str(value)) for value in others)
    return others if others and measured else counts


def _composed(value: Label) -> str:
    return unicodedata.normalize("NFC", str(value))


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
        kind = ColumnSummary(counts).measured(rules).type
        form = None if kind.words or kind.symbol else kind.form(variable.name, rules)
        if form in numerals.FORMS:
            counts = _parsed(counts, form)
    codes = find_states(list(counts), variable, rules, None)
    meaningful = _without_markers_among_numbers(dict.fromkeys(variable.states, 1) | counts, rules)
    unmatched = (value for value, code in zip(counts, codes) if code is None)
    new = {value: counts[value] for value in unmatched if value in meaningful}
    labels = _distinct_labels(variable.name, ColumnSummary(new, declared=found.declared), rules)
    return replace(variable, states=(*variable.states, *labels))


def labels_in(column: Any, name: str, rules: Rules) -> list[Label]:
    """A state for every label of one column, however many there are."""
    array = column_of(column)
    positions = np.empty(len(array), np.int16)
    values = factorise(array, positions)
    if isinstance(values, pl.Series) and values.dtype.is_temporal():
        values = cell_types.as_text(values)
    found = summarise(values, positions, None, rules)
    if found.measures is not None:
        raise DataError(f"{name!r} has too many different values to be labels")
    if math.inf in found.counts or -math.inf in found.counts:
        raise DataError(f"a value of {name!r} is infinite; a gap is NaN")
    return _distinct_labels(name, found, rules)
