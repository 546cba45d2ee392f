"""The default learner's second search, for the arcs that BIC refuses for the size of a table.

BIC charges for every cell. A shrunk table pays only for the cells that the data can tell apart, so
this search goes on from BIC's graph by the leave-one-out likelihood of shrunk tables.
"""

import math
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from beliefnet.core import threads
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.counting.counter import Counter, FamilyBatch, families_of
from beliefnet.network.counting.shrinkage import leave_one_out
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scorer import Scorer, closest_pairs
from beliefnet.network.structure.scores import LogLikelihood, rounded
from beliefnet.network.structure.search.hill_climbing import hill_climb
from beliefnet.network.structure.search.orders import search_orders
from beliefnet.network.structure.search.thinning import within_budget
from beliefnet.optimize.selection import penalty

# For a row. Unless some move gains this much, BIC's graph stays. On long samples of a network of
# tables the best move gains about a tenth of it, and on real tables commonly ten times as much.
_WORTHWHILE = 0.02
_FAR_OFF = 0.02  # share of the loss; a graph that climbing improves so much is worth reordering
# A new pair pays this times (1 + log n), for n variables. The gain of a chance pair is about
# chi-square with one degree of freedom, and the best of n * n of those is about 4 log n.
_TOLL = 4.0
_CELL_PRICE = 1e-3  # so that a table is large only where that pays for its memory
_CANDIDATES = 12  # for each variable, the others that tell most about it alone
_PAIRS_AT_ONCE = 1 << 18  # bounds the memory of a batch


class ShrunkScorer(Scorer):
    """The leave-one-out log-likelihood of complete rows, less the tolls of a family's arcs."""

    def __init__(self, counter: Counter, affinity: Floats | None = None) -> None:
        """`affinity` is what each pair gains, if some score has measured that already."""
        super().__init__(counter, LogLikelihood())
        self.equivalent = False
        # Both are indexed [child, parent], with a last column for NONE.
        self._tolls = np.zeros((len(self), len(self) + 1))
        affinity = self._pair_gains() if affinity is None else affinity
        self._affinity = np.pad(affinity, [(0, 0), (0, 1)], constant_values=-np.inf)

    def with_tolls(self, tolls: Floats) -> Self:
        twin = copy(self)
        twin._tolls = np.pad(tolls, [(0, 0), (0, 1)])
        return twin

    def _pair_gains(self) -> Floats:
        alone, _ = leave_one_out(self.counter, families_of([()] * len(self)))
        sizes = self.sizes[:-1]
        pairs = np.argwhere(np.triu(np.outer(sizes, sizes) <= self.most_cells, 1))
        gains = np.zeros((len(self), len(self)))
        for part in threads.slices(len(pairs), _PAIRS_AT_ONCE):
            children, parents = pairs[part].T
            together, _ = leave_one_out(self.counter, np.ascontiguousarray(pairs[part]))
            gains[children, parents] = together - alone[children]
        return gains + gains.T

    def candidates(self) -> Bools:
        """The pairs of which one is among the other's closest."""
        return closest_pairs(self._affinity[:, :-1], _CANDIDATES)

    def ranked(self, families: Ints) -> Ints:
        """The families with their parents in the order of the levels: the most telling first."""
        children, parents = families[:, :1], families[:, 1:]
        order = np.lexsort((parents, -self._affinity[children, parents]))
        return np.hstack([children, np.take_along_axis(parents, order, axis=1)])

    def ranked_families(self, arcs: Bools) -> list[list[int]]:
        return [row[row >= 0].tolist() for row in self.ranked(families_of(parents_of(arcs)))]

    def exact(self, batch: FamilyBatch) -> Floats:
        families = self.ranked(np.column_stack([batch.families[batch.owners], batch.extras]))
        values, _ = leave_one_out(self.counter, families)
        tolls = self._tolls[families[:, :1], families[:, 1:]].sum(axis=1)
        return rounded(values - tolls - _CELL_PRICE * self.counter.cells(batch), self.grid.shift)


def too_costly(counter: Counter, constraints: Constraints, arcs: Bools) -> Bools:
    """The arcs that BIC may have refused though they gain something worthwhile.

    A refused arc gains no more than its penalty, so this reads no data. Where the tables are small
    beside the rows there is none, and the second search costs nothing.
    """
    sizes = counter.sizes[:-1]
    rows = np.where(arcs, sizes, 1).prod(axis=1, dtype=np.float64)
    parameters = np.outer(rows * (sizes - 1), sizes - 1)
    costly = penalty("bic", counter.weight) * parameters > _WORTHWHILE * counter.weight
    return costly & constraints.allowed & ~arcs


def search_shrunk(scorer: ShrunkScorer, constraints: Constraints, arcs: Bools, seed: int) -> Bools:
    """A better graph than BIC's that is still cheap to query; or else `arcs` itself.

    A first climb takes only the moves that are worthwhile by themselves. If those show BIC's graph
    to be far off, a search over orders follows, in which any arc that beats chance is welcome.
    """
    joined = arcs | arcs.T
    allowed = constraints.allowed & (scorer.candidates() | joined)
    refused = allowed & too_costly(scorer.counter, constraints, arcs)
    chance = np.where(joined, 0.0, _TOLL * (1 + math.log(len(scorer))) * scorer.arc_effects)
    # A reversal joins no new pair, and pays half.
    worthwhile = np.select([arcs, joined], [0, 0.5], 1) * (_WORTHWHILE * scorer.counter.weight)
    strict = scorer.with_tolls(np.maximum(chance, worthwhile, dtype=float))
    first_moves = replace(constraints, allowed=arcs | refused)
    found = hill_climb(strict, first_moves, arcs, seed, tabu=0, restarts=0)
    if not (found & ~arcs).any():
        return arcs

    scorer = scorer.with_tolls(chance)
    before = scorer.total(parents_of(arcs))
    far_off = scorer.total(parents_of(found)) - before > _FAR_OFF * abs(before)
    if far_off or len(scorer) <= _CANDIDATES:  # a narrow table is soon searched anyway
        found = search_orders(scorer, replace(constraints, allowed=allowed), found, seed)
    found = within_budget(scorer, constraints, found, arcs)
    return found if scorer.total(parents_of(found)) > before else arcs
