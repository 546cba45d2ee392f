"""Growing a decision tree from encoded columns, in batches of nodes that threads share."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnet.core import arrays, progress, threads
from beliefnet.core.errors import TooLarge
from beliefnet.core.jit import expect_steps
from beliefnet.core.types import Floats, Ints
from beliefnet.trees import partitioning
from beliefnet.trees.cells import RADIX_BITS, Cells, Levels, Sorter
from beliefnet.trees.nodes import Nodes
from beliefnet.trees.partitioning import (
    BRANCHES,
    COLUMN,
    DEPTH,
    FIRST,
    HIGH,
    LOW,
    START,
    Growth,
    Tallies,
)
from beliefnet.trees.splitting import GrowthOptions, Scratch, Sweep

_FEW = 1024  # a column with more values is always sorted, and never counted into a histogram
_BATCH_CELLS = 1 << 19  # rows times columns, so that a batch of small nodes stays in the cache
_GENERATIONS = 12  # how many times over a batch's rows may be handed down in one call
_FIELDS = 8  # what a row or a node takes beside its columns or its classes
_NODE_ROOM, _ROUTE_ROOM = 1 << 21, 1 << 20  # entries; a call that fills them returns early
_TABULATED = 1 << 16  # x log x is looked up below this, and a histogram has no more slots
_STEPS_PER_CELL = 6  # turns of loops, at each depth of the tree
_ROWS_PER_STATE = 2000  # enough to tell which states are alike


class TreeColumn(NamedTuple):
    codes: NDArray[np.signedinteger[Any]]
    """For each row, a state or the rank of a number among the distinct ones; MISSING for a gap."""
    size: int
    between: Callable[[Ints, Ints], Floats] | None = None
    """For a column that is ordered: thresholds above some codes, and up to some others."""
    absence: bool = False
    """It says if another column has a gap, and is tested only where that is seen to predict."""
    before: int = -1
    """A column that is tested ahead of this one, wherever it can be."""


class _Waiting(NamedTuple):
    """A batch of nodes to split. Node i has the rows bounds[i] : bounds[i + 1]."""

    numbers: Ints
    depths: Ints
    bounds: Ints
    rows: Ints
    weights: Floats

    def part(self, start: int, stop: int) -> "_Waiting":
        bounds = self.bounds[start : stop + 1]
        nodes, rows = slice(start, stop), slice(bounds[0], bounds[-1])
        heads = self.numbers[nodes], self.depths[nodes], bounds - bounds[0]
        return _Waiting(*heads, self.rows[rows], self.weights[rows])


def grow_tree(
    columns: list[TreeColumn], target: TreeColumn, weights: Floats, options: GrowthOptions
) -> tuple[Nodes, Floats]:
    """The full tree, and for each test the log of the number that it was picked from.

    Rows with no target or no weight play no part.
    """
    rows = np.flatnonzero((target.codes >= 0) & (weights > 0))
    depth = math.log2(len(rows) + 1)
    expect_steps(partitioning.grow, _STEPS_PER_CELL * len(rows) * len(columns) * depth)
    grower = _Grower(columns, target, weights, options)
    fields, scores, counts, grown_routes = grower.run(rows, weights[rows])
    tests = fields[:, BRANCHES] > 0
    column = np.full(len(fields), -1)
    column[tests] = grower.order[fields[tests, COLUMN]]
    gain, choices = np.where(tests[:, None], scores, 0.0).T
    bits = np.maximum(gain, 0) / np.where(tests, counts.sum(axis=1), 1) / math.log(2)
    sizes = np.array([0 if c.between else c.size for c in columns], np.int64)
    routes = np.empty(sizes[column[tests]].sum(), np.int64)
    branches, threshold = fields[:, BRANCHES].copy(), np.zeros(len(fields))
    nodes = Nodes(column, branches, threshold, routes, counts, bits, sizes)
    for index in nodes.tested:
        at, size, between = column == index, columns[index].size, columns[index].between
        if between:
            threshold[at] = between(fields[at, LOW] - 1, fields[at, HIGH] - 1)
            continue
        own = grown_routes[fields[at, LOW, None] + np.arange(size)]
        if (own < 0).any():
            own = _completed(own, _likeness(columns[index], target, rows, weights))
        routes[nodes.start[at, None] + np.arange(size)] = own
    return nodes, choices


class _Grower:
    def __init__(
        self, columns: list[TreeColumn], target: TreeColumn, weights: Floats, options: GrowthOptions
    ) -> None:
        self.options, self.classes = options, target.size
        self.order = np.argsort([column.size for column in columns], kind="stable")
        self.table = _laid_out(columns, self.order, target, weights)
        self.most_states = max([2, *(c.size for c in columns if not c.between)])
        self.batch_rows = _BATCH_CELLS // (len(columns) + _FIELDS) + 1
        n = np.arange(min(len(target.codes), _TABULATED) + 1.0)
        self.logs = n * np.log(np.maximum(n, 1))

    def run(self, rows: Ints, weights: Floats) -> tuple[Ints, Floats, Floats, Ints]:
        """The nodes' fields, scores and counts, level by level; and the routes."""
        root = np.zeros(1, np.int64)
        batches = [_Waiting(root, root, arrays.offsets([len(rows)]), rows, weights)]
        parts: list[tuple[Any, ...]] = []
        made, routed = 1, 0
        with progress.task("Growing the tree", weights.sum()) as advance:
            while batches:
                wave, batches = batches, []
                for batch, (settled, rest) in zip(wave, threads.in_order(self._split, wave)):
                    # A call numbers its nodes and routes from 0; give them their places.
                    nodes, _, counts, routes = settled
                    roots, tests = len(batch.numbers), nodes[:, BRANCHES] > 0
                    born = len(nodes) + len(rest.numbers) - roots
                    numbers = np.append(batch.numbers, np.arange(made, made + born))
                    nodes[tests, FIRST] += made - roots
                    ordered = self.table.ordered[nodes[tests, COLUMN]]
                    nodes[tests, LOW] += np.where(ordered, 0, routed)
                    parts.append((numbers[: len(nodes)], *settled))
                    batches += self._cut(rest._replace(numbers=numbers[rest.numbers]))
                    made += born
                    routed += len(routes)
                    if made * self.classes + routed > 2 * arrays.MAX_TABLE_ENTRIES:
                        raise TooLarge("the tree would take more than 1 GB; raise min_leaf")
                    advance(counts[~tests].sum(), f"{made:,} nodes")
        numbers, nodes, scores, counts, routes = map(np.concatenate, zip(*parts))
        place = np.argsort(numbers)
        order = np.zeros_like(place)
        partitioning.level_order(nodes[place], order)
        place = place[order]
        return nodes[place], scores[place], counts[place], routes

    def _split(self, batch: _Waiting) -> tuple[list[Any], _Waiting]:
        """The settled nodes' fields, scores, counts and routes; and the nodes that still wait."""
        roots, held = len(batch.numbers), len(batch.rows)
        room = _GENERATIONS * min(self.batch_rows, 4 * held + 1)
        if held > self.batch_rows:  # a large node is split once, so that threads share its children
            room = held * 5 // 2
        capacity = roots + self.most_states + min(room, _NODE_ROOM // (self.classes + _FIELDS)) + 2
        nodes = np.empty((capacity, partitioning.FIELDS), np.int64)
        nodes[: roots + 1, START], nodes[:roots, DEPTH] = batch.bounds, batch.depths
        scores, counts = np.empty((capacity, 2)), np.empty((capacity, self.classes))
        route_room = self.most_states + min(self.most_states * capacity, _ROUTE_ROOM)
        routes = np.full(route_room, -1, np.int16)
        scratch, tallies = self._room_for(int(np.diff(batch.bounds).max()))
        done = 0
        while not done:  # a node with many gaps and many branches may need more room
            rows, weights = np.empty(room, np.int64), np.empty(room)
            rows[:held], weights[:held] = batch.rows, batch.weights
            growth = Growth(nodes, scores, counts, routes, rows, weights)
            done, made, used = partitioning.grow(
                self.table, self.options, scratch, tallies, growth, roots
            )
            room *= 2
        every = _Waiting(np.arange(made), nodes[:, DEPTH], nodes[:, START], rows, weights)
        settled: list[Any] = [nodes[:done], scores[:done], counts[:done], routes[:used]]
        rest = _Waiting._make(array.copy() for array in every.part(done, made))
        return [array.copy() for array in settled], rest  # copies, so that the room is freed

    def _room_for(self, rows: int) -> tuple[Scratch, Tallies]:
        """What splitting a node of so many rows takes. It has no more cells or branches."""
        span, columns = max(rows, self.classes) + 2, len(self.order)
        level, first, label, order, branch, by_row, by_group = np.empty((7, span), np.int64)
        mass, known, left, term, share, owed = np.empty((6, span))
        scratch = Scratch(
            Cells(level, first, label, mass),
            Sorter(np.empty((2, span), np.int64), np.empty(1 << RADIX_BITS, np.int64)),
            Sweep(order, branch, known, left, term, self.logs),
            histogram=np.empty(min(int(self.table.starts[-1]) * self.classes, _TABULATED)),
            worth=np.empty(columns),
            information=np.empty(columns),
        )
        return scratch, Tallies(by_row, by_group, share, owed)

    def _cut(self, batch: _Waiting) -> Iterator[_Waiting]:
        """Pieces of about `batch_rows` rows; a larger node is a piece of its own."""
        start = 0
        while start < len(batch.numbers):
            reach = batch.bounds[start] + self.batch_rows
            stop = max(start + 1, int(batch.bounds.searchsorted(reach, "right")) - 1)
            yield batch.part(start, stop)
            start = stop


def _laid_out(given: list[TreeColumn], order: Ints, target: TreeColumn, weights: Floats) -> Levels:
    columns = [given[index] for index in order]
    rows, starts = len(target.codes), arrays.offsets([column.size + 1 for column in columns])
    few = sum(c.size <= _FEW and end < 1 << 15 for c, end in zip(columns, starts[1:].tolist()))
    slots = np.empty((rows, few), np.int16)

    def fill(part: slice) -> None:
        block = np.array([column.codes[part] for column in columns[:few]], np.int16)
        block += (starts[:few, None] + 1).astype(np.int16)
        slots[part] = block.T

    if few:
        list(threads.in_order(fill, threads.slices(rows, 4096)))
    wide = np.array([column.codes for column in columns[few:]], np.int32).reshape(-1, rows)
    ordered = np.array([column.between is not None for column in columns], bool)
    absence = np.array([column.absence for column in columns], bool)
    before = np.append(order.argsort(), -1)[[column.before for column in columns]]
    kinds = ordered, absence, int(absence.sum()), before
    classes = np.array(target.codes, np.int16)
    return Levels(slots.view(np.uint16), wide, starts, *kinds, classes, np.array(weights, float))


def _likeness(column: TreeColumn, target: TreeColumn, rows: Ints, weights: Floats) -> Floats:
    """A place on a line for each state, where states with like classes lie close together."""
    rows = rows[:: 1 + len(rows) // (_ROWS_PER_STATE * column.size)]
    cells = (column.codes[rows] + np.int64(1)) * target.size + target.codes[rows]
    flat = np.bincount(cells, weights[rows], (column.size + 1) * target.size)
    table = flat.reshape(-1, target.size)
    overall, sizes = table.sum(axis=0) / table.sum(), table[1:].sum(axis=1, keepdims=True)
    centred = (table[1:] + overall) / (sizes + 1) - overall
    axis = np.linalg.eigh(centred.T @ (sizes * centred))[1][:, -1]
    return centred @ (axis * np.sign(axis[np.abs(axis).round(9).argmax()]))


def _completed(routes: Ints, places: Floats) -> Ints:
    """Routes of shape (tests, states), where a state that a test never saw follows its nearest."""
    order = np.argsort(places, kind="stable")
    routes, line = routes[:, order], np.concatenate([places[order], [np.inf, -np.inf]])
    here = np.arange(len(order))
    below = np.maximum.accumulate(np.where(routes < 0, -1, here), axis=1)
    above = np.minimum.accumulate(np.where(routes < 0, len(order), here)[:, ::-1], axis=1)[:, ::-1]
    nearest = np.where(line[here] - line[below] <= line[above] - line[here], below, above)
    return np.take_along_axis(routes, nearest, axis=1)[:, np.argsort(order)]
