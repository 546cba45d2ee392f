"""Dividing data into what is learned from and what is measured on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, warn
from beliefnet.core.types import Array, Bools, Frame, Ints
from beliefnet.data.chunks.open_table import table_in_memory
from beliefnet.data.columns.frames import batch_of, find_column, is_a
from beliefnet.data.counted import MOST_CASES, few_cases
from beliefnet.data.sequences import frames
from beliefnet.data.source import Source, open_table
from beliefnet.data.tables import read_table
from beliefnet.data.weights import Weights, known_counts, with_weights
from beliefnet.evaluation.measure import row_weights

_MOST_CLASSES = 50  # among numbers; with a class for each, the seed would not shuffle the folds
_LIKE_COUNTS = 2  # a mean weight; those that only rebalance the rows average about 1


class Part(NamedTuple):
    """Some of the data."""

    rows: Ints
    """In an order in which the first few make a smaller training set."""
    counts: Ints | None = None
    """Where a row stands for several cases, how many of them are in this part."""

    @property
    def size(self) -> int:
        return len(self.rows) if self.counts is None else int(self.counts.sum())

    def cut_to(self, size: int | None, seed: int) -> "Part":
        """So many of the cases, or all, by rising row."""
        if self.counts is None:
            return Part(np.sort(self.rows[:size]))
        if size is None:
            return self
        rng = np.random.default_rng(seed)
        if size > MOST_CASES:  # too many to draw singly, and enough for their number to vary little
            return _counted(self.rows, rng.binomial(self.counts, size / self.size))
        owners = self.counts.cumsum().searchsorted(rng.choice(self.size, size, False), "right")
        return _counted(self.rows, np.bincount(owners, minlength=len(self.rows)))


class Division(NamedTuple):
    training: Part
    testing: Part
    past: Part | None = None
    """In a single series, the steps before those of `testing`, which are given."""


@dataclass(frozen=True, eq=False)
class Groups:
    """Rows or steps in groups, which are never divided. A row may be a group of its own."""

    groups: Ints
    """Each row's group, from 0."""
    classes: Ints | None = None
    """Each group's class, if the classes are to be spread evenly."""

    def folds(self, count: int, seed: int) -> list[Division]:
        order, shuffled = self._dealt(seed)
        sizes = np.bincount(self.groups)
        if len(sizes) < len(self.groups):  # so many groups, so many folds at most
            count = min(count, max(len(sizes), 2))
            order = order[np.argsort(-sizes[order], kind="stable")]
        fold = np.empty(self._enough(count), np.int64)
        fold[order] = np.arange(len(order)) % count
        return [self._split(fold == k, shuffled) for k in range(count)]

    def held(self, share: float, seed: int) -> Division:
        total = self._enough(2)
        count = _held_count(total, share)
        order, shuffled = self._dealt(seed)
        tested = np.zeros(total, bool)
        tested[order[(np.arange(count) * 2 + 1) * total // (2 * count)]] = True  # evenly spaced
        return self._split(tested, shuffled)

    def _enough(self, parts: int) -> int:
        count = int(self.groups.max(initial=-1)) + 1
        return _enough(count, "rows" if count == len(self.groups) else "groups", parts)

    def _dealt(self, seed: int) -> tuple[Ints, Ints]:
        """The groups shuffled and then sorted by class; and the rows shuffled, group by group."""
        rng = np.random.default_rng(seed)
        order = rng.permutation(self._enough(2))
        if self.classes is not None:
            order = order[np.argsort(self.classes[order], kind="stable")]
        return order, np.argsort(rng.permutation(len(order))[self.groups], kind="stable")

    def _split(self, tested: Bools, shuffled: Ints) -> Division:
        rows = tested[self.groups]
        return Division(Part(shuffled[~rows[shuffled]]), Part(np.flatnonzero(rows)))


@dataclass(frozen=True, eq=False)
class FrequencyTable:
    """Rows that count too many cases to write out. Every case is dealt at random by itself."""

    counts: Ints

    def folds(self, count: int, seed: int) -> list[Division]:
        dealt = np.random.default_rng(seed).multinomial(self.counts, np.full(count, 1 / count))
        return [self._split(tested) for tested in dealt.T]

    def held(self, share: float, seed: int) -> Division:
        return self._split(np.random.default_rng(seed).binomial(self.counts, share))

    def _split(self, tested: Ints) -> Division:
        rows = np.arange(len(self.counts))
        return Division(_counted(rows, self.counts - tested), _counted(rows, tested))


@dataclass(frozen=True)
class Timeline:
    """One series, in which only the past may be learned from."""

    steps: int

    def folds(self, count: int, seed: int) -> list[Division]:
        """There is one part more than `count`, which is never measured on."""
        ends = np.linspace(0, _enough(self.steps, "rows", count + 1), count + 2).round().astype(int)
        return [self._split(start, stop) for start, stop in pairwise(ends[1:])]

    def held(self, share: float, seed: int) -> Division:
        count = _held_count(_enough(self.steps, "rows", 2), share)
        return self._split(self.steps - count, self.steps)

    def _split(self, start: int, stop: int) -> Division:
        past = np.arange(start)
        return Division(Part(past[::-1]), Part(np.arange(start, stop)), Part(past))


class Taken(NamedTuple):
    """A part's data and its weights, in the forms that the whole was given in."""

    data: Any
    weights: Weights = None
    cases: Weights = None
    """What each row counts for in a measure, on the scale of the whole."""


Divider = Groups | FrequencyTable | Timeline
Take = Callable[[Part], Taken]


def _counted(rows: Ints, counts: Ints) -> Part:
    return Part(rows[counts > 0], counts[counts > 0])


def _enough(count: int, what: str, parts: int) -> int:
    if count < parts:
        raise DataError(f"{count:,} {what} are too few to divide into {parts:,} parts")
    return count


def _held_count(total: int, share: float) -> int:
    return min(max(round(total * share), 1), total - 1)


def divide_table(
    data: Frame, target: str | None, group: str | None, weights: Weights
) -> tuple[Divider, Take]:
    """pandas stays pandas, a `Source` keeps its reading rules, and the rest is Polars."""
    opened = open_table(data)
    keys = [name for name in (target, group) if name is not None] or opened.names[:1]
    whole = data
    if isinstance(data, pl.DataFrame) or is_a(data, "pandas", "DataFrame"):
        table = read_table(opened, keys)
    else:
        whole = table = read_table(opened)
    weighted, column = with_weights(opened, weights)
    rules = weighted.rules
    if rules.survey_scale is not None:  # the parts' weights are scaled, so their fractions tell
        rules = replace(rules, weighting=None, survey_scale=None)
    amounts: Any = row_weights(opened, opened.rules.weights if weights is None else weights)
    counted = amounts is not None and not (amounts % 1).any()
    cases = np.arange(len(table))
    if counted and (amounts.sum() <= len(table) or few_cases(amounts.sum(), len(opened.names))):
        cases = cases.repeat(amounts.astype(np.int64))
        amounts, counted = np.ones(len(cases), np.int64), False

    def take(part: Part) -> Taken:
        rows = cases[part.rows]
        taken = whole[rows] if isinstance(whole, pl.DataFrame) else whole.take(rows)
        own = part.counts
        if own is None and amounts is not None:
            own = amounts[part.rows]
        given: Weights = own
        if own is not None and column in opened.names:
            taken, given = _with_column(taken, opened.names.index(column), own), weights
        if isinstance(data, Source) or rules.weights:
            taken = table_in_memory(batch_of(taken), rules)
        return Taken(taken, known_counts(given) if counted else given, known_counts(own))

    if group is not None:
        return Groups(_numbered(table, group, cases)), take
    if counted:
        return FrequencyTable(amounts.astype(np.int64)), take
    if amounts is not None and amounts.sum() > _LIKE_COUNTS * len(amounts):
        warn("the counts have fractions, so each row is held out whole; round them")
    classes = None if target is None else _strata(table, target, cases)
    return Groups(np.arange(len(cases)), classes), take


def _with_column(table: Frame, position: int, values: Array) -> Frame:
    """A Polars or pandas frame with other values in one column."""
    name = table.columns[position]
    if isinstance(table, pl.DataFrame):
        return table.with_columns(pl.Series(name, values))
    table = table.copy()
    table[name] = values
    return table


def _strata(table: pl.DataFrame, target: str, rows: Ints) -> Ints:
    """The target's classes; or, if it is a number or a date of many values, its tenths."""
    column = table.get_column(find_column(target, table.columns)).alias("")
    measured = column.dtype.is_numeric() or column.dtype.is_temporal()
    if not measured or column.n_unique() <= _MOST_CLASSES:
        return _numbered(table, target, rows)
    return column.rank("min").fill_null(0).to_numpy().astype(np.int64)[rows] * 10 // len(column)


def _numbered(table: pl.DataFrame, name: str, rows: Ints) -> Ints:
    """The value of each of these rows as a number from 0. Gaps are one more value."""
    column = table.get_column(find_column(name, table.columns)).alias("")
    ranks = column.cast(pl.String).rank("dense").fill_null(0).to_numpy()
    return np.unique(ranks[rows], return_inverse=True)[1]


def divide_sequences(data: Any, sequence: str | None, time: frames.Key) -> tuple[Divider, Take]:
    """Several sequences are divided whole, and a single one along time."""
    steps: Any
    if frames.is_frame(data):
        steps, layout = frames.arrange(data, sequence, time)
    else:
        steps, layout = frames.arrange_arrays(data, None, time)
        steps = steps[:, 0] if steps.shape[1] == 1 else steps
    lengths = layout.lengths[layout.lengths > 0]
    groups = np.arange(len(lengths)).repeat(lengths)

    def take(part: Part) -> Taken:
        if len(lengths) < 2 or layout.names is not None:
            return Taken(steps[part.rows])
        starts = np.flatnonzero(np.diff(groups[part.rows])) + 1
        return Taken([steps[rows] for rows in np.split(part.rows, starts)])

    return Timeline(layout.steps) if len(lengths) < 2 else Groups(groups), take
