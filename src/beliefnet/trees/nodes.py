"""A decision tree as flat arrays, and sending rows down it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnet.core import arrays, threads
from beliefnet.core.errors import ModelError
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Document, Floats, Ints
from beliefnet.core.variable import Variable

_BLOCK = 4096  # rows that a thread takes at a time
_LANES = 256  # rows that go down side by side, so that their loads overlap
# What a test asks of a feature: its state or number; if it is a number, or which word; if a gap.
VALUE, WORD, ABSENCE = range(3)
_COLUMN, _FIRST, _ROUTES, _BRANCHES = range(4)  # of a node's steps


def column_sizes(features: Sequence[Variable]) -> Ints:
    values = [len(feature.states) if feature.edges is None else 0 for feature in features]
    words = [len(feature.states) for feature in features]
    return np.array(values + words + [2] * len(features), np.int64)


@dataclass(frozen=True, eq=False)
class Nodes:
    """A row for each node, level by level from the root. Siblings are adjacent."""

    column: Ints
    """What is tested, which is `question * features + feature`; -1 for a leaf."""
    branches: Ints
    threshold: Floats
    """A number below it takes the first branch, and any other the second."""
    routes: Ints
    """For each test on states in turn, the branch of each state."""
    counts: Floats
    """Shape (nodes, classes): the rows that arrived in learning."""
    gain: Floats
    """The test's information gain, in bits for each of those rows."""
    sizes: Ints
    """The number of states of each column; 0 for numbers."""

    def to_dict(self) -> Document:
        names = ("column", "branches", "threshold", "routes", "counts", "gain")
        return {name: getattr(self, name).tolist() for name in names}

    @classmethod
    def from_dict(cls, document: Document, sizes: Ints) -> "Nodes":
        fields: dict[str, Any] = {"counts": arrays.numbers(document["counts"], "the tree's counts")}
        for name in ("column", "branches", "routes"):
            fields[name] = np.array(document[name], np.int64)
        for name in ("threshold", "gain"):
            fields[name] = arrays.numbers(document[name], f"the tree's {name}", signed=True)
        return cls(**fields, sizes=sizes)

    def check(self, classes: int) -> None:
        """Refuse arrays that are not a tree, since the kernel trusts them."""
        shape, tests = self.column.shape, self.column >= 0
        if not (
            len(shape) == self.routes.ndim == 1
            and self.branches.shape == self.threshold.shape == self.gain.shape == shape
            and self.counts.shape == (*shape, classes)
            and (self.column < len(self.sizes)).all()
            and np.where(tests, self.branches >= 2, self.branches == 0).all()
            and (self.branches < shape[0]).all()
            and self.branches.sum() == shape[0] - 1
            and (self.first > np.arange(shape[0])).all()
            and (self.branches[tests & (self.states == 0)] == 2).all()
            and self.states.sum() == len(self.routes)
            and (self.routes >= 0).all()
            and (self.routes < self.branches.repeat(self.states)).all()
            and (self.rows > 0).all()
        ):
            raise ModelError("the nodes do not make a decision tree")

    def subtree(self, kept: Bools, tests: Bools) -> "Nodes":
        """The nodes that are `kept`, of which only those marked in `tests` still have children."""
        return Nodes(
            np.where(tests, self.column, -1)[kept],
            np.where(tests, self.branches, 0)[kept],
            np.where(tests, self.threshold, 0.0)[kept],
            self.routes[(kept & tests).repeat(self.states)],
            self.counts[kept],
            np.where(tests, self.gain, 0.0)[kept],
            self.sizes,
        )

    @cached_property
    def first(self) -> Ints:
        """Each node's first child."""
        return 1 + arrays.offsets(self.branches)[:-1]

    @cached_property
    def states(self) -> Ints:
        """How many routes each node has."""
        return np.append(self.sizes, 0)[np.maximum(self.column, -1)]

    @cached_property
    def start(self) -> Ints:
        """Where each node's routes begin."""
        return arrays.offsets(self.states)[:-1]

    @cached_property
    def levels(self) -> list[int]:
        """The number of nodes down to each depth."""
        ends = [1]
        while ends[-1] < len(self.first):
            ends.append(int(self.first[ends[-1]]))
        return ends

    @cached_property
    def leaves(self) -> Bools:
        return self.branches == 0

    @cached_property
    def rows(self) -> Floats:
        return self.counts.sum(axis=1)

    @cached_property
    def smoothed(self) -> Floats:
        """Each node's counts, and one more row that is spread as the classes are at the root."""
        return self.counts + arrays.normalised(self.counts[0] + 1)

    @cached_property
    def probabilities(self) -> Floats:
        return arrays.normalised(self.smoothed)

    @cached_property
    def tested(self) -> list[int]:
        """The columns that some node tests."""
        return np.unique(self.column[self.column >= 0]).tolist()

    @cached_property
    def _packed(self) -> "_PackedNodes":
        column = np.where(self.leaves, -1, np.searchsorted(self.tested, self.column))
        start = np.where(self.states > 0, self.start, len(self.routes))
        steps = np.stack([column, self.first, start, self.branches], axis=1).astype(np.int32)
        threshold = np.where(self.states > 0, np.inf, self.threshold)
        share = self.rows / np.append(self.rows[0], self.rows.repeat(self.branches))
        routes = np.append(self.routes, 0).astype(np.int32)
        return _PackedNodes(steps, threshold, routes, share, self.probabilities)

    def predict(self, columns: Sequence[NDArray[Any]], rows: int) -> Floats:
        """Probabilities of shape (classes, rows), from the codes or numbers of `tested`."""
        result, packed = np.zeros((self.counts.shape[1], rows)), self._packed

        def work(part: slice) -> None:
            values = np.array([column[part] for column in columns], np.float64)
            values = values.reshape(len(columns), part.stop - part.start)
            _descend(packed, values, result, part.start)

        list(threads.in_order(work, threads.slices(rows, _BLOCK)))
        return result


class _PackedNodes(NamedTuple):
    """Every test has both a threshold and routes, so that a step needs no branch on its kind.

    A threshold's routes are a 0 at the end, and no state passes a threshold.
    """

    steps: NDArray[np.int32]
    threshold: Floats
    routes: NDArray[np.int32]
    share: Floats
    """Of its parent's rows."""
    probabilities: Floats


@kernel
def _descend(packed: _PackedNodes, values: Floats, result: Floats, offset: int) -> None:
    """Rows go down together until each meets a leaf or a gap; from a gap, down every branch."""
    steps, threshold, routes, share, probabilities = packed
    no_routes = len(routes) - 1
    lanes = np.empty((2, _LANES), np.uint32)  # the lanes still moving; each lane's node
    stack = np.empty((len(steps), 2))  # the nodes that a row has still to visit, with their weights
    for base in range(0, values.shape[1], _LANES):
        count = min(_LANES, values.shape[1] - base)
        for lane in range(count):
            lanes[0, lane], lanes[1, lane] = lane, 0
        moving = count if steps[0, _COLUMN] >= 0 else 0
        while moving:
            kept = np.uint64(0)
            for i in range(moving):
                lane = lanes[0, i]
                node = lanes[1, lane]
                x = values[np.uint32(steps[node, _COLUMN]), np.uint64(base + lane)]
                branch = np.int32(x >= threshold[node])
                known = x == x
                if no_routes:  # the compiler makes a loop for each answer
                    state = np.int64(x if steps[node, _ROUTES] < no_routes else 0.0)
                    branch += routes[np.uint64(steps[node, _ROUTES] + max(state, 0))]
                    known &= state >= 0
                if known:
                    child = np.uint32(steps[node, _FIRST] + branch)
                    lanes[0, kept], lanes[1, lane] = lane, child
                    kept += np.uint64(steps[child, _COLUMN] >= 0)
            moving = np.int64(kept)
        for lane in range(count):
            at, weight, top = np.int64(lanes[1, lane]), 1.0, 0
            while True:
                if steps[at, _COLUMN] < 0:
                    for c in range(len(result)):
                        result[c, offset + base + lane] += weight * probabilities[at, c]
                    if top == 0:
                        break
                    top -= 1
                    at, weight = np.int64(stack[top, 0]), stack[top, 1]
                    continue
                x, first = values[steps[at, _COLUMN], base + lane], np.int64(steps[at, _FIRST])
                state = np.int64(x if steps[at, _ROUTES] < no_routes else 0.0)
                if x == x and state >= 0:
                    at = first + routes[steps[at, _ROUTES] + state] + np.int64(x >= threshold[at])
                else:
                    for other in range(first + 1, first + steps[at, _BRANCHES]):
                        stack[top, 0], stack[top, 1] = other, weight * share[other]
                        top += 1
                    at = first
                    weight *= share[at]
