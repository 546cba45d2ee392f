"""A greedy search among the graphs that fit one tree decomposition, whose bags are bounded.

Each variable has a bag, which hangs from that of its closest earlier variable. A parent has to be
in every bag between its child's and its own, so an arc is taken only if all of those have room.
The bags then bound the cost of exact inference, and the work is linear in the variables.
"""

from collections.abc import Iterator

import numpy as np

from beliefnet.core import progress
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.counting.counter import families_of, padded
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.scorer import Scorer

# Bags may grow while all of them have so many entries, and each may always have its share of that.
# Twice as many still fit in the default memory of a query.
ENTRIES = 1e8
_LARGEST = 0.1  # of those entries, in one bag
_CANDIDATES = 48  # for each variable, its closest earlier ones


def pair_gains(scorer: Scorer, allowed: Bools) -> Floats:
    """What each pair gains by an arc, counted one way round only; 0 if it gains nothing."""
    each = families_of([()] * len(scorer))
    gains = np.maximum(scorer.gains(each, np.tril(allowed | allowed.T)), 0)
    return gains + gains.T


def search_bounded(
    scorer: Scorer, constraints: Constraints, affinity: Floats, first: Bools
) -> Bools:
    """In each pass, every child takes its best further parent for which there is room.

    `affinity` is symmetric, and highest for the closest pairs. The order agrees with `first`.
    """
    places = np.argsort(constraints.order(first, affinity))
    earlier = places < places[:, None]
    bags = _Bags(np.where(earlier, affinity, -1).argmax(axis=1), places, scorer.sizes)
    arcs = constraints.required.copy()
    for child, parent in np.argwhere(arcs).tolist():
        bags.carry(parent, child, required=True)
    allowed = constraints.allowed & earlier & (scorer.sizes[:-1] > 1)
    closest = np.argsort(np.where(allowed, -affinity, 1), axis=1, kind="stable")[:, :_CANDIDATES]

    growing = list(range(len(arcs)))
    with progress.task("searching") as advance:
        while growing := [v for v in growing if arcs[v].sum() < constraints.max_parents]:
            addable = np.zeros((len(growing), len(arcs)), np.bool_)
            for row, v in zip(addable, growing):
                row[[*closest[v], *bags.nearby(v)]] = True
            families = padded([(v, *arcs[v].nonzero()[0]) for v in growing])
            gains = scorer.gains(families, addable & allowed[growing] & ~arcs[growing])
            rows, parents = (gains > 0).nonzero()
            best_first = np.argsort(-gains[rows, parents], kind="stable")
            grown = set()
            for row, parent in zip(rows[best_first].tolist(), parents[best_first].tolist()):
                child = growing[row]
                if child not in grown and bags.carry(parent, child):
                    arcs[child, parent] = True
                    grown.add(child)
            growing = sorted(grown)
            advance()
    return arcs


class _Bags:
    """A tree decomposition. Bag v hangs from bag `above[v]`, which has an earlier place."""

    def __init__(self, above: Ints, places: Ints, sizes: Ints) -> None:
        self._above, self._places, self._sizes = above.tolist(), places.tolist(), sizes.tolist()
        self._members = [{v} for v in range(len(above))]
        self._entries = [float(size) for size in self._sizes]
        self._total = sum(self._entries)

    def nearby(self, child: int) -> set[int]:
        """The variables that would take up room in no bag but the child's own."""
        return self._members[child] | self._members[self._above[child]]

    def carry(self, parent: int, child: int, required: bool = False) -> bool:
        """Put the parent into the bags up to the child's, if they all have room."""
        lacking = [bag for bag in self._path(parent, child) if parent not in self._members[bag]]
        entries, size = [self._entries[bag] for bag in lacking], self._sizes[parent]
        total = self._total + sum(entries) * (size - 1)
        most = ENTRIES * (_LARGEST if total < ENTRIES else 1 / len(self._members))
        if max(entries, default=0) * size > most and not required:
            return False
        for bag in lacking:
            self._members[bag].add(parent)
            self._entries[bag] *= size
        self._total = total
        return True

    def _path(self, parent: int, child: int) -> Iterator[int]:
        """From the child's bag to one that holds the parent. Both ends climb until they meet."""
        near, far = child, parent
        while near != far and parent not in self._members[near]:
            if self._places[near] > self._places[far]:
                yield near
                near = self._above[near]
            else:
                yield far
                far = self._above[far]
        yield near
