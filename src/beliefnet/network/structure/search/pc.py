"""PC-stable (Colombo and Maathuis, 2014) with G-tests."""

import math
from collections.abc import Iterator
from itertools import combinations, count, islice

import numpy as np

from beliefnet.core import progress
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.counting.counter import Counter, FamilyBatch, padded
from beliefnet.network.counting.g_test import g_tests
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.pdag import PDAG

_MOST_SETS = 500  # conditioning sets of one size for one variable, from its strongest neighbours
_ROWS_PER_DEGREE = 5  # with fewer for each degree of freedom, a conditional test is not made
_TESTS_AT_ONCE = 1 << 20

Separators = dict[tuple[int, int], list[Ints]]


def pc(counter: Counter, constraints: Constraints, alpha: float, most_cells: int) -> Bools:
    """A graph of the class that the tests point to. Ties go by name, not by column."""
    size = len(constraints.names)
    by_name = np.array(sorted(range(size), key=constraints.names.__getitem__))
    rank = by_name.argsort()
    strength, separators = _skeleton(counter, constraints, alpha, most_cells, rank)
    # From here on, a variable is its rank.
    ranked = np.ix_(by_name, by_name)
    strength = strength[ranked]
    allowed, required = constraints.allowed[ranked], constraints.required[ranked]
    pattern = PDAG([set(np.flatnonzero(row > -np.inf).tolist()) for row in strength])
    for known in (required, (strength > -np.inf) & ~allowed.T):
        for child, parent in np.argwhere(known).tolist():
            if not pattern.direct(parent, child) and parent in pattern.loose[child]:
                pattern.remove(parent, child)
    colliders = []
    for middle, around in enumerate(pattern.adjacent):
        for a, b in combinations(sorted(around), 2):
            # The middle is a collider if most of the sets that separate the ends leave it out.
            sets = separators.get(_pair(by_name[a], by_name[b]), [np.zeros(0, np.int64)])
            parted = b not in pattern.adjacent[a] and (allowed[a, b] or allowed[b, a])
            if parted and 2 * sum(by_name[middle] in found for found in sets) < len(sets):
                colliders.append((-min(strength[middle, [a, b]]), a, b, middle))
    for _, a, b, middle in sorted(colliders):
        if middle not in pattern.parents[a] | pattern.parents[b]:
            pattern.direct(a, middle)
            pattern.direct(b, middle)
    pattern.propagate()
    arcs = constraints.required.copy()
    for child, parents in enumerate(pattern.extension()):
        row = arcs[by_name[child]]
        for parent in sorted(parents, key=lambda p: (-strength[child, p], p)):
            family = [by_name[child], by_name[parent], *row.nonzero()[0]]
            if (
                row.sum() < constraints.max_parents
                and counter.sizes[family].prod(dtype=float) <= most_cells
            ):
                row[by_name[parent]] = True
    return arcs


def _pair(a: int, b: int) -> tuple[int, int]:
    return (a, b) if a < b else (b, a)


def _skeleton(
    counter: Counter, constraints: Constraints, alpha: float, most_cells: int, rank: Ints
) -> tuple[Floats, Separators]:
    """How far each edge's weakest test was above chance, -inf for no edge; and what parted pairs.

    Pairs that are independent with nothing given are not listed.
    """
    from scipy.special import chdtrc

    strength = np.where(constraints.allowed | constraints.allowed.T, np.inf, -np.inf)
    fixed = constraints.required | constraints.required.T
    separators: Separators = {}
    with progress.task("testing") as advance:
        for level in count():
            frozen, tested = strength.copy(), False  # "stable": removals wait for the next level
            families = _families(frozen, rank, level)
            while some := list(islice(families, _TESTS_AT_ONCE // len(rank))):
                batch = _tests(counter, padded(some), (frozen > -np.inf) & ~fixed, most_cells)
                tested |= len(batch.owners) > 0
                statistics, degrees = g_tests(counter, batch)
                x, y = batch.families[batch.owners, 0], batch.extras
                parted = (degrees == 0) | (chdtrc(np.maximum(degrees, 1), statistics) > alpha)
                excess = np.round((statistics - degrees) / np.sqrt(2 * np.maximum(degrees, 1)), 6)
                for ends in ((x, y), (y, x)):
                    np.minimum.at(strength, ends, np.where(parted, -np.inf, excess))
                for t in np.flatnonzero(parted & (level > 0)).tolist():
                    found = batch.families[batch.owners[t], 1:]
                    separators.setdefault(_pair(x[t], y[t]), []).append(found)
                advance(len(x), f"given {level}")
            if not tested:
                break
    return strength, separators


def _families(strength: Floats, rank: Ints, level: int) -> Iterator[tuple[int, ...]]:
    """Each variable, followed by `level` of its neighbours."""
    for x, row in enumerate(strength):
        neighbours = np.flatnonzero(row > -np.inf)
        if len(neighbours) > level:
            strongest = neighbours[np.lexsort((rank[neighbours], -row[neighbours]))].tolist()
            while math.comb(len(strongest), level) > _MOST_SETS:
                strongest.pop()
            yield from ((x, *given) for given in combinations(strongest, level))


def _tests(counter: Counter, families: Ints, edges: Bools, most_cells: int) -> FamilyBatch:
    """Each family against every other neighbour, where there are rows enough."""
    others = edges[families[:, 0]]
    others[np.arange(len(families))[:, None], families] = False
    if families.shape[1] == 1:
        others &= families < np.arange(len(edges))  # once for each pair
    batch = FamilyBatch(families, *others.nonzero())
    cells = counter.cells(batch)
    x, y = counter.sizes[families[batch.owners, 0]], counter.sizes[batch.extras]
    enough = cells * (1 - 1 / x) * (1 - 1 / y) * _ROWS_PER_DEGREE <= counter.weight
    return batch.select((cells <= most_cells) & (enough | (families.shape[1] == 1)))
