"""What a first pass learns of a column, in bounded memory, wherever the chunks are cut."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from beliefnet.core.types import MAX_STATES, Codes, Floats, Ints, Label
from beliefnet.data.columns import cell_types
from beliefnet.data.columns.factorise import Factorised, Few
from beliefnet.data.columns.keys import count_positions
from beliefnet.data.columns.rules import Rules

_MANY = 1000
_MOST_STRAYS = 5  # distinct texts, such as "unknown", that a column of numbers may hold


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
        keys = [part.keys >> (shift - part.shift) for part in (self, other)]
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


@dataclass
class Measures:
    """A column read as numbers or dates, in every form that it allows."""

    histograms: dict[str, Histogram]
    example: str = ""
    strays: frozenset[str] = frozenset()
    """The few texts that look like neither."""

    @classmethod
    def of(cls, values: pl.Series, counts: Floats) -> Self:
        """From values that are typed, or tidy text."""
        if values.dtype != pl.String:
            histogram = Histogram.of(cell_types.measure(values).to_numpy(), counts)
            if values.dtype.is_temporal():
                return cls(dict.fromkeys(cell_types.DATE_FORMS, histogram))
            whole = values.dtype.is_integer() or cell_types.is_whole(values.fill_nan(None))
            return cls(dict.fromkeys(cell_types.NUMBER_FORMS if whole else ["point"], histogram))
        stray = ~(
            cell_types.looks_like(values, dates=False) | cell_types.looks_like(values, dates=True)
        )
        strays = frozenset(values.filter(stray).unique().head(_MOST_STRAYS + 1))
        if len(strays) > _MOST_STRAYS:
            return cls({})
        values = values.set(stray, None)
        forms = cell_types.forms_of(values)
        example = cell_types.example_of(values, forms)

        def read_as(form: str) -> Histogram:
            return Histogram.of(
                cell_types.measure(cell_types.convert(values, form)).to_numpy(), counts
            )

        if plain := forms & {"digits", "date"}:  # then every form reads the same
            return cls(dict.fromkeys(forms, read_as(min(plain))), example, strays)
        return cls({form: read_as(form) for form in forms}, example, strays)

    def merge(self, other: "Measures") -> "Measures":
        strays = self.strays | other.strays
        if len(strays) > _MOST_STRAYS:
            return Measures({})
        merged: dict[tuple[int, int], Histogram] = {}  # several forms often share a histogram
        histograms = {}
        for form in self.histograms.keys() & other.histograms.keys():
            a, b = self.histograms[form], other.histograms[form]
            histograms[form] = merged[id(a), id(b)] = merged.get((id(a), id(b))) or a.merge(b)
        return Measures(histograms, self.example or other.example, strays)


@dataclass
class ColumnSummary:
    """The weight of each label; or, for measurements and too many labels, their measures."""

    counts: dict[Label, float] = field(default_factory=dict)
    measures: Measures | None = None
    declared: bool = False
    """`counts` is in the order of the column's own categories, unused ones included."""

    def measured(self) -> Measures:
        if self.measures is not None:
            return self.measures
        return Measures.of(self._values(), np.array(list(self.counts.values()), np.float64))

    def _values(self) -> pl.Series:
        labels = list(self.counts)
        if all(type(value) in (int, float) for value in labels) and labels:
            return pl.Series(np.array(labels, np.float64))
        return pl.Series(list(map(str, labels)), dtype=pl.String)

    def merge(self, other: "ColumnSummary") -> "ColumnSummary":
        """Both tallies as one. This one may be changed."""
        if self.measures is None and other.measures is None:
            if self.counts and other.counts:  # chunks that each declare their own agree on no order
                self.declared &= other.declared and list(self.counts) == list(other.counts)
            elif other.counts:
                self.declared = other.declared
            before = len(self.counts)
            for value, count in other.counts.items():
                self.counts[value] = self.counts.get(value, 0) + count
            # A wide table has short chunks, none of which shows that a column is measurements.
            grown = 0 < before <= 2 * _MANY < len(self.counts) and not self.declared
            if len(self.counts) > MAX_STATES or (grown and _are_measurements(self._values())):
                return ColumnSummary(measures=self.measured())
            return self
        return ColumnSummary(measures=self.measured().merge(other.measured()))


def tally(
    column: Factorised, positions: Codes, weights: Floats | None, rules: Rules
) -> ColumnSummary:
    if isinstance(column, Few):
        size = len(column.values)
        if weights is None or not size:
            counts = count_positions(positions, size).tolist()
        else:
            counts = np.bincount(positions % size, weights, size).tolist()
        pairs = zip(column.values, counts)
        found, rules = (
            ColumnSummary(declared=column.declared),
            rules.for_enums if column.enum else rules,
        )
    else:
        column = cell_types.tidy(column, rules) if column.dtype == pl.String else column
        table = pl.DataFrame({"value": column, "count": 1.0 if weights is None else weights})
        if rules.numeric_gaps and column.dtype.is_numeric():
            table = table.filter(~pl.col("value").cast(pl.Float64).is_in(list(rules.numeric_gaps)))
        table = table.drop_nulls()
        if column.dtype == pl.String or not _are_measurements(column):
            table = table.group_by("value").sum()
        if len(table) > MAX_STATES + 1 or _are_measurements(table["value"]):
            return ColumnSummary(measures=Measures.of(table["value"], table["count"].to_numpy()))
        exact = dict(zip(table["value"].to_list(), table["count"].to_list()))
        if column.dtype.is_integer() or (column.dtype == pl.String and cell_types.is_ascii(column)):
            return ColumnSummary().merge(ColumnSummary(exact))  # nothing is left to clean
        pairs, found = zip(exact, exact.values()), ColumnSummary()
    for raw, count in pairs:
        value = rules.clean(raw) if isinstance(raw, str) else raw
        if value is not None and not rules.is_gap(value):
            found.counts[value] = found.counts.get(value, 0) + count
    return ColumnSummary().merge(found) if len(found.counts) > MAX_STATES else found


def _are_measurements(values: pl.Series) -> bool:
    """Whether many values can never be labels, so that a histogram will do from the start."""
    if values.dtype != pl.String:
        real = values.dtype.is_float() and len(values) > _MANY
        return values.dtype.is_temporal() or (
            real and not cell_types.is_whole(values.fill_nan(None))
        )
    forms = cell_types.forms_of(values) if len(values) > _MANY else frozenset()
    return bool(forms) and "whole" not in forms
