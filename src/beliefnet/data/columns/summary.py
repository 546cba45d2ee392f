"""What a first pass learns of a column, in bounded memory, wherever the chunks are cut."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from beliefnet.core.types import MAX_STATES, Codes, Floats, Ints, Label
from beliefnet.data.columns import cell_types, date_text, numerals
from beliefnet.data.columns.cell_types import ColumnType
from beliefnet.data.columns.factorise import Factorised, Few
from beliefnet.data.columns.keys import count_positions
from beliefnet.data.columns.rules import Rules

_MANY = 1000  # distinct fractions or dates, past which they cannot be labels


class Histogram(NamedTuple):
    """Counts of sorted numbers, less as few of their last bits as keeps them `MAX_STATES`."""

    keys: Ints
    counts: Floats
    shift: int = 0

    @classmethod
    def of(cls, numbers: Floats, counts: Floats) -> "Histogram":
        kept = ~np.isnan(numbers)
        keys, counts = _ordered((numbers[kept] + 0.0).view(np.int64)), counts[kept]
        if (counts == 1).all():  # sorting the keys alone is several times faster
            keys.sort()
        return _gathered(keys, counts, 0)

    def merge(self, other: "Histogram") -> "Histogram":
        shift = max(self.shift, other.shift)
        keys = [side.keys >> (shift - side.shift) for side in (self, other)]
        return _gathered(np.concatenate(keys), np.concatenate([self.counts, other.counts]), shift)

    def values(self) -> Floats:
        """The lowest number that each cell can hold."""
        bits = self.keys << self.shift
        return np.fmax(_ordered(bits).view(np.float64), -np.inf)  # below -inf, bits are NaN

    def finite(self) -> tuple[Floats, Floats]:
        values = self.values()
        return values[np.isfinite(values)], self.counts[np.isfinite(values)]


def _ordered(bits: Ints) -> Ints:
    """The bits of floats as integers in the same order, and back."""
    return bits ^ ((bits >> 63) & np.int64(2**63 - 1))


def _gathered(keys: Ints, counts: Floats, shift: int) -> Histogram:
    order = np.argsort(keys, kind="stable")  # which merges sorted runs in one sweep
    keys, counts = keys[order], counts[order]
    changes = (keys[1:] ^ keys[:-1]).view(np.uint64)  # neighbours part while a bit of this is left
    if np.count_nonzero(changes) >= MAX_STATES:
        more = int(np.partition(changes, -MAX_STATES)[-MAX_STATES]).bit_length()
        keys, shift = keys >> more, shift + more
    starts = np.flatnonzero(np.concatenate([[len(keys) > 0], keys[1:] != keys[:-1]]))
    return Histogram(keys[starts], np.add.reduceat(counts, starts), shift)


class Measures(NamedTuple):
    """A column read as numbers or dates: its type, and a histogram for each of the type's forms."""

    type: ColumnType
    histograms: dict[str, Histogram]

    @classmethod
    def of(cls, values: pl.Series, counts: Floats, rules: Rules) -> Self:
        if values.dtype == pl.String:
            found, readings = ColumnType.of(values, rules)
        else:
            forms: tuple[str, ...] = date_text.FORMS
            if not values.dtype.is_temporal():
                whole = values.dtype.is_integer() or numerals.is_whole(values)
                forms = numerals.FORMS if whole else ("point",)
            found = ColumnType(frozenset(forms), symbols={"": ""}) if len(values) else ColumnType()
            readings = dict.fromkeys(found.forms, values)
        distinct = {id(readings[form]): readings[form] for form in found.forms}  # forms often agree
        histograms = {
            key: Histogram.of(cell_types.measure(reading).to_numpy(), counts)
            for key, reading in distinct.items()
        }
        return cls(found, {form: histograms[id(readings[form])] for form in found.forms})

    def merge(self, other: "Measures") -> "Measures":
        found = self.type.merge(other.type)
        merged: dict[tuple[int, int], Histogram] = {}
        histograms = {}
        for form in found.forms:
            first, second = self.histograms[form], other.histograms[form]
            pair = id(first), id(second)
            if pair not in merged:
                merged[pair] = first.merge(second)
            histograms[form] = merged[pair]
        return Measures(found, histograms)


@dataclass
class ColumnSummary:
    """The weight of each label; or, for measurements and too many labels, their measures."""

    counts: dict[Label, float] = field(default_factory=dict)
    measures: Measures | None = None
    declared: bool = False
    """`counts` is in the order of the column's own categories, unused ones included."""
    markers: Counter[str] = field(default_factory=Counter)
    """The rows that hold each text, such as "NA", that may mark a gap."""
    ordered: bool = False
    """That order, if it is `declared`, ranks the labels."""

    def add(self, values: list[Label | None], weights: list[float], rules: Rules) -> None:
        """Count cells as labels. One of no weight is no label, unless it was declared."""
        for raw, weight in zip(values, weights):
            value = rules.clean(raw) if isinstance(raw, str) else raw
            if value is not None and not rules.is_gap(value) and (weight or self.declared):
                self.counts[value] = self.counts.get(value, 0) + weight

    def measured(self, rules: Rules) -> Measures:
        if self.measures is not None:
            return self.measures
        return Measures.of(self._values(), np.array(list(self.counts.values()), float), rules)

    def _values(self) -> pl.Series:
        labels = list(self.counts)
        if all(type(value) in (int, float) for value in labels):
            return pl.Series(np.array(labels, np.float64))
        return pl.Series(list(map(str, labels)), dtype=pl.String)

    def merge(self, other: "ColumnSummary", rules: Rules) -> "ColumnSummary":
        """Both summaries as one. This one may be changed."""
        self.markers += other.markers
        if self.measures is not None or other.measures is not None:
            measures = self.measured(rules).merge(other.measured(rules))
            return ColumnSummary(measures=measures, markers=self.markers)
        if self.counts and other.counts:  # chunks that each declare their own agree on no order
            self.declared &= other.declared and list(self.counts) == list(other.counts)
        elif other.counts:
            self.declared, self.ordered = other.declared, other.ordered
        before = len(self.counts)
        for value, count in other.counts.items():
            self.counts[value] = self.counts.get(value, 0) + count
        # A wide table has short chunks, none of which shows that a column is measurements.
        grown = 0 < before <= 2 * _MANY < len(self.counts) and not self.declared
        return self._bounded(rules, grown and _are_measurements(self._values(), rules))

    def _bounded(self, rules: Rules, measurements: bool = False) -> "ColumnSummary":
        if measurements or len(self.counts) > MAX_STATES:
            return ColumnSummary(measures=self.measured(rules), markers=self.markers)
        return self


def summarise(
    column: Factorised, positions: Codes, weights: Floats | None, rules: Rules
) -> ColumnSummary:
    """The summary of one chunk of a column."""
    if not isinstance(column, Few):
        return _summarise_many(column, weights, rules)
    markers = count_markers(column, positions, rules)
    found = ColumnSummary(declared=column.declared, markers=markers, ordered=column.ordered)
    size = len(column.values)
    if weights is not None and size:
        counts = np.bincount(positions % size, weights, size).tolist()
    else:
        counts = count_positions(positions, size).tolist()
    found.add(column.values, counts, rules.for_enums if column.enum else rules.for_labels)
    return found


def count_markers(column: Factorised, positions: Codes, rules: Rules) -> Counter[str]:
    """The rows that hold each text, such as "NA", that may mark a gap."""
    if not isinstance(column, Few):
        return cell_types.markers_in(column, rules) if column.dtype == pl.String else Counter()
    texts = [value.strip() if isinstance(value, str) else "" for value in column.values]
    found: Counter[str] = Counter()
    if not rules.markers.isdisjoint(texts):
        for text, rows in zip(texts, count_positions(positions, len(texts)).tolist()):
            if rows and text in rules.markers:
                found[text] += rows
    return found


def _summarise_many(column: pl.Series, weights: Floats | None, rules: Rules) -> ColumnSummary:
    found = ColumnSummary()
    is_text = column.dtype == pl.String
    if is_text:
        found.markers = cell_types.markers_in(column, rules)
        column = cell_types.tidy(column, rules.for_labels)
    counts = np.ones(len(column)) if weights is None else weights
    kept = counts > 0
    if column.has_nulls():
        kept &= column.is_not_null().to_numpy()
    if rules.numeric_gaps and column.dtype.is_numeric():
        kept &= ~np.isin(column.to_numpy(), list(rules.numeric_gaps))
    values, counts = column.filter(pl.Series(kept)), counts[kept]
    if is_text or not _are_measurements(column, rules):
        table = pl.DataFrame({"value": values, "count": counts})
        table = table.group_by("value", maintain_order=is_text).sum()
        values, counts = table["value"], table["count"].to_numpy()
    if len(values) > MAX_STATES + 1 or _are_measurements(values, rules):
        found.measures = Measures.of(values, counts, rules)
    elif column.dtype.is_integer() or (is_text and cell_types.is_ascii(values)):
        found.counts = dict(zip(values.to_list(), counts.tolist()))  # nothing is left to clean
    else:
        found.add(values.to_list(), counts.tolist(), rules.for_labels)
    return found._bounded(rules)


def _are_measurements(values: pl.Series, rules: Rules) -> bool:
    """Whether many values can never be labels, so that a histogram will do from the start."""
    if values.dtype.is_temporal():
        return True
    if len(values) <= _MANY:
        return False
    if values.dtype != pl.String:
        return values.dtype.is_float() and not numerals.is_whole(values)
    found = cell_types.type_of(values, rules)
    return bool(found.forms) and "whole" not in found.forms and not found.misfits
