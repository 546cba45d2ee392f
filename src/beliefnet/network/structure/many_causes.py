"""A graph for labels that have many small causes, which no table could afford as parents.

BIC makes children of most such causes, or leaves them out. A search by the score of additive
families does not, but it costs as much as the first search, so it waits for a sign.
"""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.counting.counter import Counter, FamilyBatch
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.label_nodes import LEAST_GAIN
from beliefnet.network.structure.mixed.additive_score import AdditiveScorer
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import Score
from beliefnet.network.structure.search.orders import search_orders

_NEIGHBOURS = 5, 24  # fewer fit in a table; of more, no node that is small enough could take all
_CAUTION = 2.0  # standard errors
_MOST_CELLS = 1 << 18  # of an additive node as a table, so that the network stays tabular


class _Excess(Score):
    """The log-likelihood, less what chance adds to it on average."""

    def penalty(self, cases: float) -> float:
        return 0.5


class _TabularScorer(AdditiveScorer):
    def __call__(self, batch: FamilyBatch, floors: Floats | float = -np.inf) -> Floats:
        cells = self.sizes[batch.families].prod(axis=1, dtype=np.float64)[batch.owners]
        return np.where(cells * self.sizes[batch.extras] > _MOST_CELLS, -np.inf, self.exact(batch))


def suspected(counter: Counter, constraints: Constraints, arcs: Bools, costly: Bools) -> Bools:
    """The variables among which BIC's graph shows a sign of many causes.

    `costly` are the arcs that are too dear for BIC.
    """
    one_way = constraints.allowed & ~constraints.allowed.T  # such a cause cannot become a child
    hubs = _explained_away(counter, arcs)
    signs = (one_way & costly) | ((arcs | arcs.T) & hubs)
    return signs.any(axis=0) | signs.any(axis=1)


def _explained_away(counter: Counter, arcs: Bools) -> Bools:
    """The variables with many neighbours that are independent, but not once the variable is known.

    That marks them as its causes, so it counts where the graph has not made them its parents.
    """
    joined, (fewest, most) = arcs | arcs.T, _NEIGHBOURS
    hubs = np.flatnonzero(joined.sum(axis=1) >= fewest)
    triples = [(a, b, v) for v in hubs for a, b in combinations(joined[v].nonzero()[0][:most], 2)]
    if not triples:
        return np.zeros(len(arcs), np.bool_)
    scorer, sizes = Scorer(counter, _Excess()), counter.sizes
    a, b, hub = np.array(triples).T
    independent = _gains(scorer, a[:, None], b) < math.log(counter.weight)
    missed = independent & ~joined[a, b] & ~(arcs[hub, a] & arcs[hub, b])
    gains = _gains(scorer, np.column_stack([a, hub])[missed], b[missed])
    degrees = ((sizes[a] - 1) * (sizes[b] - 1) * sizes[hub])[missed]
    excess = np.bincount(hub[missed], gains, len(arcs))
    errors = np.sqrt(np.bincount(hub[missed], degrees, len(arcs)) / 2)
    many = np.bincount(hub, independent, len(arcs)) >= math.comb(fewest, 2)
    return many & (excess - _CAUTION * errors > LEAST_GAIN * counter.weight)


def _gains(scorer: Scorer, families: Ints, extras: Ints) -> Floats:
    """What a further parent adds to each family; 0 where the table is too large to count."""
    larger = scorer(FamilyBatch(families, np.arange(len(families)), extras))
    smaller = scorer(FamilyBatch.plain(families))
    return np.subtract(larger, smaller, np.zeros(len(families)), where=larger > -np.inf)


def search_additive(
    counter: Counter, constraints: Constraints, rival: Bools, free: Bools, seed: int
) -> Bools:
    """Only the arcs among the `free` variables may differ from the `rival`'s."""
    among = free & free[:, None]
    kept = constraints.required | (rival & ~among)
    constraints = replace(constraints, required=kept, allowed=kept | (constraints.allowed & among))
    return search_orders(_TabularScorer.of(counter.dataset), constraints, kept, seed)
