"""Dividing data into what is learned from and what is measured on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.types import Frame, Ints
from beliefnet.data.chunks.open_table import table_in_memory
from beliefnet.data.columns.frames import batch_of, find_column, is_a
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.arrays import stack
from beliefnet.data.source import Source, open_table
from beliefnet.data.tables import read_table


class Split(NamedTuple):
    training: Ints
    """Rows, in an order in which the first few make a smaller training set."""
    testing: Ints
    past: Ints | None = None
    """In a single series, the steps before those of `testing`, which are given."""


@dataclass(frozen=True, eq=False)
class Cases:
    """Rows or steps, in memory."""

    take: Callable[[Ints], Any]
    """Some of them, by rising position, in a form like that of the whole."""
    groups: Ints
    """Each one's group, from 0. A group is never divided."""
    classes: Ints | None = None
    """Each group's class, if the classes are to be spread evenly."""
    series: bool = False
    """They are one series, in which only the past may be learned from."""

    def folds(self, count: int, seed: int) -> list[Split]:
        """Each part in turn is measured on. A series has one part more, which never is."""
        if self.series:
            ends = np.linspace(0, self._enough(count + 1), count + 2).round().astype(int)
            return [_in_time(start, stop) for start, stop in pairwise(ends[1:])]
        order, shuffled = self._dealt(seed)
        sizes = np.bincount(self.groups)
        if len(sizes) < len(self.groups):  # so many groups, so many folds at most
            count = min(count, max(len(sizes), 2))
            order = order[np.argsort(-sizes[order], kind="stable")]
        fold = np.empty(self._enough(count), np.int64)
        fold[order] = np.arange(len(order)) % count
        return [self._split(fold == k, shuffled) for k in range(count)]

    def held(self, share: float, seed: int) -> list[Split]:
        """One split, which measures on a share of the groups, or on the end of a series."""
        total = self._enough(2)
        count = min(max(round(total * share), 1), total - 1)
        if self.series:
            return [_in_time(total - count, total)]
        order, shuffled = self._dealt(seed)
        tested = np.zeros(total, bool)
        tested[order[(np.arange(count) * 2 + 1) * total // (2 * count)]] = True
        return [self._split(tested, shuffled)]

    def _enough(self, parts: int) -> int:
        count = len(self.groups) if self.series else int(self.groups.max(initial=-1)) + 1
        if count < parts:
            what = "rows" if count == len(self.groups) else "groups"
            raise DataError(f"{count:,} {what} are too few to divide into {parts:,} parts")
        return count

    def _dealt(self, seed: int) -> tuple[Ints, Ints]:
        """The groups shuffled and then sorted by class; and the rows shuffled, group by group."""
        rng = np.random.default_rng(seed)
        order = rng.permutation(self._enough(2))
        if self.classes is not None:
            order = order[np.argsort(self.classes[order], kind="stable")]
        return order, np.argsort(rng.permutation(len(order))[self.groups], kind="stable")

    def _split(self, tested: Any, shuffled: Ints) -> Split:
        rows = tested[self.groups]
        return Split(shuffled[~rows[shuffled]], np.flatnonzero(rows))


def _in_time(start: int, stop: int) -> Split:
    past = np.arange(start)
    return Split(past[::-1], np.arange(start, stop), past)


def table_cases(data: Frame, target: str | None, group: str | None) -> Cases:
    """Rows. pandas stays pandas, a `Source` keeps its reading rules, and the rest is Polars."""
    opened = open_table(data)
    take: Callable[[Ints], Any]
    if is_a(data, "pandas", "DataFrame") or isinstance(data, pl.DataFrame):
        named = [name for name in (target, group) if name is not None]
        table = read_table(opened, named or opened.names[:1])
        take = data.__getitem__ if isinstance(data, pl.DataFrame) else data.take
    else:
        table = read_table(opened)
        take = table.__getitem__
        if isinstance(data, Source):
            take = lambda rows: table_in_memory(batch_of(table[rows]), opened.rules)  # noqa: E731
    if group is not None:
        return Cases(take, _numbered(table, group))
    return Cases(take, np.arange(len(table)), None if target is None else _numbered(table, target))


def _numbered(table: pl.DataFrame, name: str) -> Ints:
    """Each row's value as a number from 0. Gaps are one more value."""
    column = table.get_column(find_column(name, table.columns)).alias("")
    ranks = column.cast(pl.String).rank("dense").fill_null(0).to_numpy()
    return np.unique(ranks, return_inverse=True)[1]


def sequence_cases(data: Any, sequence: str | None, time: str | None) -> Cases:
    """Steps. Several sequences are divided whole, and a single one along time."""
    steps: Any
    if frames.is_frame(data):
        steps, layout = frames.arrange(data, sequence, time)
    else:
        steps, layout = stack(data)
        steps = steps[:, 0] if steps.shape[1] == 1 else steps
    lengths = layout.lengths[layout.lengths > 0]
    groups = np.arange(len(lengths)).repeat(lengths)
    if len(lengths) > 1 and layout.names is None:
        return Cases(partial(_as_list, steps, groups), groups)
    return Cases(steps.__getitem__, groups, series=len(lengths) < 2)


def _as_list(steps: Any, groups: Ints, rows: Ints) -> list[Any]:
    return [steps[part] for part in np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1)]
