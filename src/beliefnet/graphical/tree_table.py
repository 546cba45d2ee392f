"""A conditional distribution in the shape of a decision tree."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks
from beliefnet.core.errors import ModelError, UnknownName, unknown
from beliefnet.core.types import Document, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Distribution, Link, States

_DENSE_ENTRIES = 4096  # inference is quicker on a full table up to this size than on a chain


class Split(NamedTuple):
    parent: int
    cases: tuple[tuple[Label, ...], ...]
    branches: list[int]
    """For each case, then for all other states: the number of a test, or ~(that of a leaf)."""


class TreeTable(Distribution):
    """A table whose rows are shared: tests on the parents lead to a leaf's probabilities.

    - `name`, `states`, `parents`: as for `Table`.
    - `nodes`: the tree from the root, each test followed by its subtrees. A leaf is a list of
      probabilities. A test is `{"test": parent, "cases": [labels, ...]}`, and has a subtree for
      each list of labels, then one for all other states.
    - `counts`: as in `Table`, with a row for each leaf.
    """

    kind = "tree"
    counted = True
    extensible = True
    tests: tuple[Split, ...]

    @checks.public
    def __init__(
        self,
        name: str,
        states: States,
        nodes: Sequence[Any],
        parents: Sequence[str] = (),
        counts: ArrayLike | None = None,
    ) -> None:
        super().__init__(name, states, None, parents)
        tests: list[Split] = []
        leaves: list[ArrayLike] = []
        waiting: list[list[int]] = [[]]  # for each subtree still to come, its test's branches
        for node in nodes:
            if not waiting:
                raise ModelError(f"the tree of {name!r} has more nodes than its tests lead to")
            if isinstance(node, Mapping):
                waiting.pop().append(len(tests))
                tests.append(self._read_test(node))
                waiting += [tests[-1].branches] * (len(tests[-1].cases) + 1)
            else:
                waiting.pop().append(~len(leaves))
                leaves.append(node)
        if waiting:
            raise ModelError(
                f"the tree of {name!r} ends early: a test needs a subtree for each of its cases, "
                "then one for all other states"
            )
        table = arrays.distributions(leaves, f"the leaves of {name!r}")  # type: ignore[arg-type]
        if table.shape[1:] != (len(self.states),):
            raise ModelError(f"each leaf of {name!r} needs {len(self.states)} probabilities")
        self._set(tests=tuple(tests), numbers=table)
        self._set_counts(counts)

    @property
    def probabilities(self) -> Floats:
        """Shape (leaves, states)."""
        return self.numbers

    def _read_test(self, node: Mapping[str, Any]) -> Split:
        cases = node.get("cases")
        if set(node) != {"test", "cases"} or not isinstance(cases, list | tuple):
            raise ModelError(f'a test of {self.name!r} needs a "test" and a list of "cases"')
        if str(node["test"]) not in self.parents:
            error = unknown("parent", node["test"], self.parents, f"in the tree of {self.name!r}")
            raise ModelError(str(error))
        lists = (case if isinstance(case, list | tuple) else [case] for case in cases)
        labels = (tuple(s.item() if isinstance(s, np.generic) else s for s in c) for c in lists)
        return Split(self.parents.index(str(node["test"])), tuple(labels), [])

    def _routes(self, parents: Sequence[Variable]) -> list[Ints]:
        """For each test, where each state of its parent leads."""
        routes = []
        for index, cases, branches in self.tests:
            parent = parents[index]
            route = np.full(len(parent.states), branches[-1])
            for case, branch in zip(cases, branches):
                codes = [parent.code(label) for label in case]
                if (route[codes] != branches[-1]).any():
                    raise ModelError(
                        f"the tree of {self.name!r} has a state of {parent.name!r} in two cases"
                    )
                route[codes] = branch
            routes.append(route)
        return routes

    def check(self, parents: Sequence[Variable]) -> None:
        try:
            self._routes(parents)
        except UnknownName as error:
            raise ModelError(f"the tree of {self.name!r} tests an {error}") from None

    def _grid(self, parents: Sequence[Variable]) -> Ints:
        """The leaf of each row of the full table."""
        shape = self.shape(parents)[:-1]
        leaves = np.zeros(math.prod(shape), np.int64)
        arrived = {0: np.arange(len(leaves))}
        for number, (test, route) in enumerate(zip(self.tests, self._routes(parents))):
            rows = arrived.pop(number)
            onward = route[rows // math.prod(shape[test.parent + 1 :]) % len(route)]
            leaves[rows] = ~onward
            arrived |= {branch: rows[onward == branch] for branch in test.branches if branch > 0}
        return leaves.reshape(shape)

    def dense(self, parents: Sequence[Variable]) -> Floats:
        arrays.check_table_size(self.name, self.shape(parents))
        return self.probabilities[self._grid(parents)]

    def _chain(self, parents: Sequence[Variable]) -> list[tuple[Link, Ints]]:
        """The links, each with the leaf that every row of its table is a copy of, or -1.

        Each test below the root has a flag that says whether it is reached. The child's value is
        handed from test to test, and is drawn afresh by the one that reaches a leaf.
        """
        size = len(self.states)
        if not self.tests:
            return [(Link((), self.probabilities[0]), np.array(0))]
        if math.prod(self.shape(parents)) <= _DENSE_ENTRIES:
            grid = self._grid(parents)
            return [(Link(tuple(range(len(parents))), self.probabilities[grid]), grid)]
        chain: list[tuple[Link, Ints]] = []

        def add(inputs: tuple[int, ...], table: Floats, leaves: Ints | int = -1) -> int:
            chain.append((Link(inputs, table), np.broadcast_to(leaves, table.shape[:-1])))
            return len(parents) + len(chain) - 1

        flags = {0: add((), np.array([0.0, 1.0]))}
        value = add((), (np.arange(size) == 0).astype(float))
        for number, (test, route) in enumerate(zip(self.tests, self._routes(parents))):
            inputs = flags[number], test.parent
            reached = np.array([[False], [True]])
            for branch in (b for b in test.branches if b > 0):
                flags[branch] = add(inputs, np.eye(2)[(reached & (route == branch)).astype(int)])
            if min(test.branches) < 0:
                arrays.check_table_size(self.name, (2, len(route), size, size))
                leaves = np.where(reached & (route < 0), ~route, -1)[..., None]
                table = np.where(leaves[..., None] < 0, np.eye(size), self.probabilities[leaves])
                value = add((*inputs, value), table, leaves)
        return chain

    def links(self, parents: Sequence[Variable]) -> list[Link]:
        return [link for link, _ in self._chain(parents)]

    def wiring(self, parents: Sequence[Variable]) -> tuple[Ints, Ints]:
        columns = np.arange(len(self.states))
        entries, numbers = [], []
        start = 0
        for link, leaves in self._chain(parents):
            rows = np.flatnonzero(leaves >= 0)[:, None]
            entries.append(start + rows * len(columns) + columns)
            numbers.append(leaves.ravel()[rows] * len(columns) + columns)
            start += link.table.size
        return np.concatenate(entries).ravel(), np.concatenate(numbers).ravel()

    def with_states(self, family: Sequence[Variable], counts: Floats) -> Self:
        """A new state of a parent is among a test's other states; one of the child is smoothed."""
        size = len(family[-1].states)
        counts = np.hstack([counts, np.full((len(counts), size - len(self.states)), 1 / size)])
        wider = self._copy(variable=family[-1], numbers=counts)
        return wider.with_numbers(arrays.normalised(counts), counts)

    def parameters(self) -> Document:
        nodes: list[Any] = []
        stack = [0 if self.tests else ~0]
        while stack:
            number = stack.pop()
            if number < 0:
                nodes.append(self.numbers[~number].tolist())
                continue
            parent, cases, branches = self.tests[number]
            nodes.append({"test": self.parents[parent], "cases": [list(case) for case in cases]})
            stack += reversed(branches)
        return {"nodes": nodes}
