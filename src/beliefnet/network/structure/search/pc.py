"""PC-stable (Colombo and Maathuis, 2014) with G-tests."""

import math
from collections.abc import Iterator
from itertools import combinations, count, islice

import numpy as np

from beliefnet.core import progress
from beliefnet.core.pdag import PDAG
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.counting.counter import FamilyBatch, padded
from beliefnet.network.counting.g_test import g_tests
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.scorer import Scorer

_MOST_SETS = 500  # conditioning sets of one size for one variable, from its strongest neighbours
_ROWS_PER_DEGREE = 5  # with fewer for each degree of freedom, a conditional test is not made
_TESTS_AT_ONCE = 1 << 20  # bounds the memory of a batch

Separators = dict[frozenset[int], list[Ints]]
"""By rank, the sets that made a pair independent. The empty set is not listed."""


def pc(scorer: Scorer, constraints: Constraints, required: Bools, alpha: float) -> Bools:
    """A graph of the class that the tests point to. Ties go by name, not by column."""
    by_name = np.array(sorted(range(len(scorer)), key=scorer.names.__getitem__))
    rank = by_name.argsort()
    strength, separators = _skeleton(scorer, constraints, alpha, rank)
    # From here on, a variable is its rank.
    ranked = np.ix_(by_name, by_name)
    strength = strength[ranked]
    pdag = _oriented(strength, separators, constraints.allowed[ranked], required[ranked])
    arcs = required.copy()
    for child, parents in enumerate(pdag.extension()):
        row = arcs[by_name[child]]
        for parent in sorted(parents, key=lambda p: (-strength[child, p], p)):
            family = [by_name[child], by_name[parent], *row.nonzero()[0]]
            cells = scorer.sizes[family].prod(dtype=float)
            if row.sum() < constraints.max_parents and cells <= scorer.most_cells:
                row[by_name[parent]] = True
    return arcs


def _skeleton(
    scorer: Scorer, constraints: Constraints, alpha: float, rank: Ints
) -> tuple[Floats, Separators]:
    """How far each edge's weakest test was above chance, -inf for no edge; and the separators."""
    from scipy.special import chdtrc

    strength = np.where(constraints.allowed | constraints.allowed.T, np.inf, -np.inf)
    fixed = constraints.required | constraints.required.T
    separators: Separators = {}
    with progress.task("testing") as advance:
        for level in count():
            frozen = strength.copy()  # "stable": removals wait for the next level
            families = _families(frozen, rank, level)
            tested = False
            while some := list(islice(families, _TESTS_AT_ONCE // len(rank))):
                batch = _tests(scorer, padded(some), (frozen > -np.inf) & ~fixed)
                tested |= len(batch.owners) > 0
                statistics, degrees = g_tests(scorer.counter, batch)
                x, y = batch.children, batch.extras
                parted = (degrees == 0) | (chdtrc(np.maximum(degrees, 1), statistics) > alpha)
                excess = np.round((statistics - degrees) / np.sqrt(2 * np.maximum(degrees, 1)), 6)
                for ends in ((x, y), (y, x)):
                    np.minimum.at(strength, ends, np.where(parted, -np.inf, excess))
                for t in np.flatnonzero(parted & (level > 0)).tolist():
                    given = batch.families[batch.owners[t], 1:]
                    separators.setdefault(frozenset(rank[[x[t], y[t]]]), []).append(rank[given])
                advance(len(x), f"given {level}")
            if not tested:
                break
    return strength, separators


def _oriented(strength: Floats, separators: Separators, allowed: Bools, required: Bools) -> PDAG:
    """Direct the skeleton by the constraints, then by its colliders, then by Meek's rules."""
    edges = strength > -np.inf
    pdag = PDAG([set(np.flatnonzero(row).tolist()) for row in edges])
    for known in (required, edges & ~allowed.T):
        for child, parent in np.argwhere(known).tolist():
            if not pdag.direct(parent, child) and parent in pdag.undirected[child]:
                pdag.remove(parent, child)
    colliders = []
    for middle, around in enumerate(pdag.adjacent):
        for a, b in combinations(sorted(around), 2):
            # The middle is a collider if most of the sets that separate the ends leave it out.
            sets = separators.get(frozenset((a, b)), [np.zeros(0, np.int64)])
            parted = b not in pdag.adjacent[a] and (allowed[a, b] or allowed[b, a])
            if parted and 2 * sum(middle in given for given in sets) < len(sets):
                colliders.append((-min(strength[middle, [a, b]]), a, b, middle))
    for _, a, b, middle in sorted(colliders):
        if middle not in pdag.parents[a] | pdag.parents[b]:
            pdag.direct(a, middle)
            pdag.direct(b, middle)
    pdag.propagate()
    return pdag


def _families(strength: Floats, rank: Ints, level: int) -> Iterator[tuple[int, ...]]:
    """Each variable, followed by `level` of its neighbours."""
    for x, row in enumerate(strength):
        neighbours = np.flatnonzero(row > -np.inf)
        if len(neighbours) > level:
            strongest = neighbours[np.lexsort((rank[neighbours], -row[neighbours]))].tolist()
            while math.comb(len(strongest), level) > _MOST_SETS:
                strongest.pop()
            yield from ((x, *given) for given in combinations(strongest, level))


def _tests(scorer: Scorer, families: Ints, edges: Bools) -> FamilyBatch:
    """Each family against every other neighbour, where there are rows enough."""
    counter = scorer.counter
    others = edges[families[:, 0]]
    others[np.arange(len(families))[:, None], families] = False
    if families.shape[1] == 1:
        others &= families < np.arange(len(edges))  # once for each pair
    batch = FamilyBatch(families, *others.nonzero())
    cells = counter.cells(batch)
    x, y = counter.sizes[batch.children], counter.sizes[batch.extras]
    enough = cells * (1 - 1 / x) * (1 - 1 / y) * _ROWS_PER_DEGREE <= counter.weight
    return batch.select((cells <= scorer.most_cells) & (enough | (families.shape[1] == 1)))
