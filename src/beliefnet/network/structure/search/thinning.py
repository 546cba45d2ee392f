"""Keeping a learned graph within reach of exact inference.

Among n variables, chance alone lifts the best of the n * n possible arcs by about 2 log n, which
is more than BIC asks. Such arcs join far parts of a wide table's graph and blow up its cliques.
"""

import math
from functools import partial

import numpy as np

from beliefnet.core.types import Bools
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact.ordering import find_order
from beliefnet.inference.exact.planner import Planner
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.search.bounded import pair_gains, search_bounded

MOST_ENTRIES = 2.5e8  # what the default memory of a query holds
_NEAR = 1000  # times too costly; up to here, a closer look may show that a graph fits
_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.5, 1, 2)  # gains in units of log n, mildest first
_MOST_USES = 0.02  # an order is searched for as hard as this many queries would repay
_FALSE_ALARMS = 0.05  # a bound on the share of tables of noise that keep an arc
_CHEAP_ENTRIES = 1e7  # a query on so many takes some tens of milliseconds
_MOST_TRIALS = 128  # of a graph's cost; where arcs are more, they are tried in groups


def thinned(scorer: Scorer, constraints: Constraints, arcs: Bools) -> Bools:
    """A graph that is too wide for exact inference, without its weakest arcs.

    If those that chance could explain are not enough, a search among narrow graphs is tried too.
    """
    thin = arcs.copy()
    for threshold in _THRESHOLDS:
        if _entries(scorer, thin) <= MOST_ENTRIES:
            return thin
        _drop_weak(scorer, constraints, thin, threshold * math.log(len(arcs)))
    if _fits(scorer, thin) or not _fits(scorer, constraints.required):
        return thin
    narrow = search_bounded(scorer, constraints, pair_gains(scorer, constraints.allowed), thin)
    while not _fits(scorer, thin):
        threshold *= 2
        _drop_weak(scorer, constraints, thin, threshold * math.log(len(arcs)))
    return max(thin, narrow, key=lambda graph: scorer.total(parents_of(graph)))


def chance_gain(variables: int) -> float:
    """The log-likelihood that the best pair among so many independent variables seldom gains."""
    return math.log(max(math.comb(variables, 2), 1) / _FALSE_ALARMS)


def all_by_chance(scorer: Scorer, constraints: Constraints, arcs: Bools) -> bool:
    """Whether there are arcs to drop, and none gains more than the best pair in noise would."""
    free = arcs & ~constraints.required
    chance = chance_gain(len(arcs)) - scorer.score.penalty(scorer.counter.weight)
    if not free.any():
        return False
    losses = scorer.losses(arcs, free) / scorer.arc_effects
    return bool(losses[free].max() < chance)


def within_budget(scorer: Scorer, constraints: Constraints, arcs: Bools, first: Bools) -> Bools:
    """As many of the arcs, the most valuable first, as leave the graph cheap.

    It may always cost as much as the `first` graph, whose pairs come before any others.
    """
    kept = constraints.required | (arcs & first)
    budget = max(_CHEAP_ENTRIES, _entries(scorer, first, _CHEAP_ENTRIES))
    if (arcs == kept).all() or _entries(scorer, arcs, budget) <= budget:
        return arcs
    children, parents = (arcs & ~kept).nonzero()
    losses = scorer.losses(arcs, arcs & ~kept)[children, parents]
    order = np.lexsort((-losses, ~first[parents, children]))
    for group in np.array_split(order, min(len(order), _MOST_TRIALS)):
        trial = kept.copy()
        trial[children[group], parents[group]] = True
        if _entries(scorer, trial, budget) <= budget:
            kept = trial
    return kept


def _entries(scorer: Scorer, arcs: Bools, enough: float = MOST_ENTRIES) -> float:
    """The total size of the cliques, roughly; or else some bound on it that is small `enough`."""
    sizes = scorer.sizes[:-1]
    joint = math.prod(map(float, sizes))
    if joint <= enough:
        return joint
    graph = _without_values(scorer, arcs)
    everything, one_stage = np.ones(len(arcs), np.bool_), np.zeros(len(arcs), np.int64)
    cheapest = partial(find_order, graph, everything, graph.sizes, one_stage)
    entries = cheapest(uses=0).entries
    if MOST_ENTRIES < entries < MOST_ENTRIES * _NEAR:  # a better order might fit
        entries = cheapest(uses=min(_MOST_USES, MOST_ENTRIES / entries)).entries
    return entries


def _fits(scorer: Scorer, arcs: Bools) -> bool:
    """Whether all the marginals fit in the default memory. No clique is stored whole."""
    entries = _entries(scorer, arcs)
    if not MOST_ENTRIES < entries < MOST_ENTRIES * _NEAR:
        return entries <= MOST_ENTRIES
    planner = Planner(_without_values(scorer, arcs))
    draft = planner.for_rows(planner.goal("marginals"), planner.nothing, planner.nothing, 0)
    return draft.bytes <= 8 * MOST_ENTRIES


def _without_values(scorer: Scorer, arcs: Bools) -> FactorGraph:
    scopes = [(*parents, child) for child, parents in enumerate(parents_of(arcs))]
    return FactorGraph.build(scorer.sizes[:-1], scopes, [], directed=True)


def _drop_weak(scorer: Scorer, constraints: Constraints, arcs: Bools, least: float) -> None:
    """Take from each child the parent that it misses least, while that costs less than `least`."""
    while True:
        losses = scorer.losses(arcs, arcs & ~constraints.required)
        weak = losses.min(axis=1) < least
        if not weak.any():
            return
        arcs[weak, losses[weak].argmin(axis=1)] = False
