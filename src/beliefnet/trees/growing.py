"""Growing a decision tree from encoded columns, in batches of nodes that threads share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnet.core import arrays, progress, threads
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import Bools, Codes, Floats, Ints
from beliefnet.trees import kernels as kernels
from beliefnet.trees.kernels import CHOICES, COLUMN, DEPTH, FIRST, GAIN, START

CRUMB = 1 / 64  # a row with a gap is not divided into parts that are lighter on average
_FEW = 1024  # a column with more values is always sorted, and never counted into a histogram
_BATCH_CELLS = 1 << 19  # rows times columns, so that a batch of small nodes stays in the cache
_GENERATIONS = 12  # how many times over a batch's rows may be handed down in one call


class Column(NamedTuple):
    codes: NDArray[np.signedinteger[Any]]
    """For each row, a state or the rank of a number among the distinct ones; MISSING for a gap."""
    size: int
    ordered: bool


@dataclass(frozen=True, eq=False)
class Tree:
    """A row for each node. The root is first, and siblings are adjacent and after their parent."""

    column: Ints
    """What the node tests; -1 for a leaf."""
    first: Ints
    width: Ints
    """The children are first, ..., first + width - 1."""
    low: Ints
    high: Ints
    """Of an ordered column, codes up to low take the first branch, and from high the second.
    Of any other, state s takes the branch routes[low + s]."""
    routes: Codes
    counts: Floats
    """Shape (nodes, classes): the weight of the rows that arrived."""
    gain: Floats
    """What the test adds to the log-likelihood."""
    choices: Floats
    """The log of the number of tests that it was picked from."""


class _Batch(NamedTuple):
    """Nodes that wait to be split. Node i has the rows bounds[i] : bounds[i + 1]."""

    numbers: Ints
    depths: Ints
    bounds: Ints
    rows: Ints
    weights: Floats


@dataclass(frozen=True, eq=False)
class _Grower:
    slots: kernels.Slots
    wide: kernels.Wide
    starts: Ints
    ordered: Bools
    classes: Codes
    logs: Floats
    size: int
    """The number of classes."""
    settings: tuple[bool, bool, float, int, float]

    @property
    def batch_rows(self) -> int:
        return _BATCH_CELLS // (len(self.ordered) + 8) + 1

    def work(self, batch: _Batch) -> tuple[_Batch, Ints, Floats, Floats, Codes, _Batch]:
        """Split a batch: the settled nodes' fields, scores, counts and routes, and what is left."""
        roots, held = len(batch.numbers), len(batch.rows)
        sizes = np.diff(self.starts)
        states = int(sizes[~self.ordered].max(initial=2))
        largest = int(np.diff(batch.bounds).max())
        # A large node is split once, so that threads can share its children.
        small = _GENERATIONS * min(self.batch_rows, 4 * held + 1)
        room = held * 5 // 2 if held > self.batch_rows else small
        capacity = roots + states + min(room, (1 << 21) // (self.size + 8)) + 2
        nodes = np.empty((capacity, kernels.INT_FIELDS), np.int64)
        nodes[: roots + 1, START], nodes[:roots, DEPTH] = batch.bounds, batch.depths
        scores = np.empty((capacity, kernels.REAL_FIELDS))
        counts = np.empty((capacity, self.size))
        routes = np.empty(states + min(states * capacity, 1 << 20), np.int16)
        span = max(largest, self.size, len(sizes)) + 2
        ints, reals = (
            np.empty((kernels.INT_ROWS, span), np.int64),
            np.empty((kernels.REAL_ROWS, span)),
        )
        histogram = np.empty(min(int(self.starts[-1]) * self.size, 1 << 16))
        tally, done = np.empty(1 << 11, np.int64), 0
        while not done:  # a node with many gaps and many branches may need more room
            rows, weights = np.empty(room, np.int64), np.empty(room)
            rows[:held], weights[:held] = batch.rows, batch.weights
            done, made, used = kernels.grow(
                self.slots, self.wide, self.starts, self.ordered, self.classes, self.logs, rows,
                weights, nodes, scores, counts, routes, ints, reals, tally, histogram, roots,
                *self.settings,
            )  # fmt: skip
            room *= 2
        bounds = nodes[done : made + 1, START]
        kept = slice(bounds[0], bounds[-1])
        waiting = _Batch(
            np.arange(done, made),
            nodes[done:made, DEPTH].copy(),
            bounds - bounds[0],
            rows[kept].copy(),
            weights[kept].copy(),
        )
        settled = nodes[:done].copy(), scores[:done].copy(), counts[:done].copy()
        return batch, *settled, routes[:used].copy(), waiting

    def cut(self, batch: _Batch) -> list[_Batch]:
        """Pieces of about `batch_rows` rows; a larger node is a piece of its own."""
        pieces, start = [], 0
        while start < len(batch.numbers):
            reach = batch.bounds[start] + self.batch_rows
            stop = max(start + 1, int(batch.bounds.searchsorted(reach, "right")) - 1)
            bounds = batch.bounds[start : stop + 1]
            nodes, rows = slice(start, stop), slice(bounds[0], bounds[-1])
            heads = batch.numbers[nodes], batch.depths[nodes], bounds - bounds[0]
            pieces.append(_Batch(*heads, batch.rows[rows], batch.weights[rows]))
            start = stop
        return pieces


def _lay_out(
    columns: Sequence[Column], starts: Ints, rows: int
) -> tuple[kernels.Slots, kernels.Wide]:
    """The columns as the kernels read them. They come in rising order of size."""
    few = sum(c.size <= _FEW and end < 1 << 15 for c, end in zip(columns, starts[1:].tolist()))
    slots = np.empty((rows, few), np.int16)

    def fill(part: slice) -> None:
        block = np.array([column.codes[part] for column in columns[:few]], np.int16)
        block += (starts[:few, None] + 1).astype(np.int16)
        slots[part] = block.T

    list(threads.in_order(fill, threads.slices(rows if few else 0, 4096)))
    wide = np.array([column.codes for column in columns[few:]], np.int32)
    return slots.view(np.uint16), wide.reshape(len(columns) - few, rows)


def grow_tree(
    columns: Sequence[Column],
    target: Column,
    weights: Floats | None = None,
    *,
    ratio: bool = False,
    multiway: bool = False,
    min_leaf: float = 1.0,
    max_depth: int | None = None,
) -> Tree:
    """The full tree. Rows with no target or no weight play no part."""
    count = len(target.codes)
    weights = np.ones(count) if weights is None else weights
    rows = np.flatnonzero((target.codes >= 0) & (weights > 0))
    order = np.argsort([column.size for column in columns], kind="stable")  # narrow ones first
    given, columns = columns, [columns[index] for index in order]
    starts = offsets([column.size + 1 for column in columns])
    whole = np.arange(min(count, 1 << 16) + 1.0)
    depth = count if max_depth is None else int(max_depth)
    grower = _Grower(
        *_lay_out(columns, starts, count),
        starts,
        np.array([column.ordered for column in columns], bool),
        np.array(target.codes, np.int16),
        whole * np.log(np.maximum(whole, 1)),
        target.size,
        (bool(ratio), bool(multiway), float(min_leaf), depth, CRUMB),
    )
    origin = np.zeros(1, np.int64)
    batches = [_Batch(origin, origin, offsets([len(rows)]), rows, weights[rows])]
    parts: list[tuple[Any, ...]] = []
    total = routed = 0
    with progress.task("Growing the tree", weights[rows].sum()) as advance:
        while batches:
            wave, batches = batches, []
            for batch, nodes, scores, counts, routes, rest in threads.in_order(grower.work, wave):
                roots, tests = len(batch.numbers), nodes[:, COLUMN] >= 0
                born = len(nodes) + len(rest.numbers) - roots
                numbers = np.append(batch.numbers, np.arange(total + 1, total + 1 + born))
                nodes[tests, FIRST] += total + 1 - roots
                ranked = grower.ordered[nodes[tests, COLUMN]]
                nodes[tests, kernels.LOW] += np.where(ranked, -1, routed)
                nodes[tests, kernels.HIGH] -= 1
                nodes[tests, COLUMN] = order[nodes[tests, COLUMN]]
                parts.append((numbers[: len(nodes)], nodes, scores, counts, routes))
                batches += grower.cut(rest._replace(numbers=numbers[rest.numbers]))
                total, routed = total + born, routed + len(routes)
                if total * target.size + routed // 4 > 2 * arrays.MAX_TABLE_ENTRIES:
                    raise TooLarge("the tree would take more than 1 GB; raise min_leaf")
                advance(counts[~tests].sum(), f"{total:,} nodes")
    numbers, nodes, scores, counts, routes = map(np.concatenate, zip(*parts))
    place = np.argsort(numbers)
    column, first, width, low, high = np.ascontiguousarray(nodes[place, COLUMN:].T)
    gain, choices = scores[place, GAIN], scores[place, CHOICES]
    tree = Tree(column, first, width, low, high, routes, counts[place], gain, choices)
    for index in np.unique(tree.column[tree.width > 0]):
        if not given[index].ordered and given[index].size > 2:
            at = tree.low[tree.column == index][:, None] + np.arange(given[index].size)
            if (routes[at] < 0).any():
                routes[at] = _complete(routes[at], _likeness(given[index], target, rows, weights))
    return tree


def _likeness(column: Column, target: Column, rows: Ints, weights: Floats) -> Floats:
    """A place on a line for each state, where states with like classes lie close together."""
    rows = rows[:: 1 + len(rows) // (2000 * column.size)]
    cells = (column.codes[rows] + np.int64(1)) * target.size + target.codes[rows]
    flat = np.bincount(cells, weights[rows], (column.size + 1) * target.size)
    table = flat.reshape(-1, target.size)
    overall, sizes = table.sum(axis=0) / table.sum(), table[1:].sum(axis=1, keepdims=True)
    centred = (table[1:] + overall) / (sizes + 1) - overall
    axis = np.linalg.eigh(centred.T @ (sizes * centred))[1][:, -1]
    return centred @ (axis * np.sign(axis[np.abs(axis).round(9).argmax()]))


def _complete(routes: Codes, places: Floats) -> Codes:
    """Routes of shape (tests, states), where a state that a test never saw follows its nearest."""
    order = np.argsort(places, kind="stable")
    routes, line = routes[:, order], np.concatenate([places[order], [np.inf, -np.inf]])
    here = np.arange(len(order))
    below = np.maximum.accumulate(np.where(routes < 0, -1, here), axis=1)
    above = np.minimum.accumulate(np.where(routes < 0, len(order), here)[:, ::-1], axis=1)[:, ::-1]
    nearest = np.where(line[here] - line[below] <= line[above] - line[here], below, above)
    return np.take_along_axis(routes, nearest, axis=1)[:, np.argsort(order)]
