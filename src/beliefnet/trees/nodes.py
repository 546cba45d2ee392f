"""A decision tree as flat arrays, and sending rows down it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beliefnet.core import threads
from beliefnet.core.errors import ModelError
from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.trees.pruning import smoothed

_BLOCK = 4096  # rows that a thread takes at a time
_LANES = 256  # rows that go down side by side, so that their loads overlap


@dataclass(frozen=True, eq=False)
class Nodes:
    """A row for each node, level by level from the root. Siblings are adjacent."""

    column: Ints
    """The feature that is tested; -1 for a leaf."""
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
    """The number of states of each feature; 0 for numbers."""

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

    @cached_property
    def first(self) -> Ints:
        """Each node's first child."""
        return 1 + self.branches.cumsum() - self.branches

    @cached_property
    def states(self) -> Ints:
        """How many routes each node has."""
        return np.append(self.sizes, 0)[np.maximum(self.column, -1)]

    @cached_property
    def start(self) -> Ints:
        """Where each node's routes begin."""
        return self.states.cumsum() - self.states

    @cached_property
    def rows(self) -> Floats:
        return self.counts.sum(axis=1)

    @cached_property
    def probabilities(self) -> Floats:
        counts = smoothed(self.counts)
        return counts / counts.sum(axis=1, keepdims=True)

    @cached_property
    def tested(self) -> list[int]:
        """The features that some node tests."""
        return np.unique(self.column[self.column >= 0]).tolist()

    @cached_property
    def _packed(self) -> tuple[Any, Any, Any, Any, Any]:
        """The kernel's view. A threshold's routes are a 0 at the end; states pass no threshold."""
        column = np.where(self.column < 0, -1, np.searchsorted(self.tested, self.column))
        start = np.where(self.states > 0, self.start, len(self.routes))
        steps = np.stack([column, self.first, start, self.branches], axis=1).astype(np.int32)
        threshold = np.where(self.states > 0, np.inf, self.threshold)
        share = self.rows / np.append(self.rows[0], self.rows.repeat(self.branches))
        routes = np.append(self.routes, 0).astype(np.int32)
        return steps, threshold, routes, share, self.probabilities

    def predict(self, columns: Sequence[NDArray[Any]], rows: int) -> Floats:
        """Probabilities of shape (classes, rows), from the codes or numbers of `tested`."""
        result, packed = np.zeros((self.counts.shape[1], rows)), self._packed

        def work(part: slice) -> None:
            values = np.array([column[part] for column in columns], np.float64)
            values = values.reshape(len(columns), part.stop - part.start)
            lanes, stack = np.empty((2, _LANES), np.uint32), np.empty((len(self.column), 2))
            _descend(values, *packed, lanes, stack, result, part.start)

        list(threads.in_order(work, threads.slices(rows, _BLOCK)))
        return result


@kernel
def _descend(
    values: Floats, steps: NDArray[np.int32], threshold: Floats, routes: NDArray[np.int32],
    share: Floats, leaves: Floats, lanes: NDArray[np.uint32], stack: Floats, result: Floats,
    offset: int,
) -> None:  # fmt: skip
    """Rows go down together until each meets a leaf or a gap; from a gap, down every branch."""
    no_routes = len(routes) - 1
    for base in range(0, values.shape[1], _LANES):
        count = min(_LANES, values.shape[1] - base)
        for lane in range(count):
            lanes[0, lane], lanes[1, lane] = lane, 0  # the lanes still moving; each lane's node
        moving = count if steps[0, 0] >= 0 else 0
        while moving:
            kept = np.uint64(0)
            for i in range(moving):
                lane = lanes[0, i]
                node = lanes[1, lane]
                x = values[np.uint32(steps[node, 0]), np.uint64(base + lane)]
                branch, known = np.int32(x >= threshold[node]), x == x
                if no_routes:  # the compiler makes a loop for each answer
                    state = np.int64(x if steps[node, 2] < no_routes else 0.0)
                    branch += routes[np.uint64(steps[node, 2] + max(state, 0))]
                    known &= state >= 0
                if known:
                    child = np.uint32(steps[node, 1] + branch)
                    lanes[0, kept], lanes[1, lane] = lane, child
                    kept += np.uint64(steps[child, 0] >= 0)
            moving = np.int64(kept)
        for lane in range(count):
            at, weight, top = np.int64(lanes[1, lane]), 1.0, 0
            while True:
                if steps[at, 0] < 0:
                    for c in range(len(result)):
                        result[c, offset + base + lane] += weight * leaves[at, c]
                    if top == 0:
                        break
                    top -= 1
                    at, weight = np.int64(stack[top, 0]), stack[top, 1]
                    continue
                x = values[steps[at, 0], base + lane]
                state = np.int64(x if steps[at, 2] < no_routes else 0.0)
                if x == x and state >= 0:
                    at = steps[at, 1] + routes[steps[at, 2] + state] + (x >= threshold[at])
                else:
                    for other in range(steps[at, 1] + 1, steps[at, 1] + steps[at, 3]):
                        stack[top, 0], stack[top, 1] = other, weight * share[other]
                        top += 1
                    at = np.int64(steps[at, 1])
                    weight *= share[at]
