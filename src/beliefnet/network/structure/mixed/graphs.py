"""The graph of a mixed table: the default search, or one that was asked for by name."""

import math
from dataclasses import replace

import numpy as np

from beliefnet.core.graph import Parents
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.label_nodes import MANY_STATES
from beliefnet.network.structure.mixed.gram_score import GramScorer, block_penalty
from beliefnet.network.structure.mixed.insertion import search_insertions
from beliefnet.network.structure.search import narrowed, sparse_candidates
from beliefnet.network.structure.search.hill_climbing import k2_search
from beliefnet.network.structure.search.orders import search_orders
from beliefnet.network.structure.spec import SearchSpec

_MOST_UNSCREENED = 128  # variables; past this, each is offered only its best parents
_CANDIDATES = 32
_MOST_GROWN = 600  # variables; up to here also the parents that a greedy pass among all gives it
_CASES_PER_PARENT = 8  # with fewer, each further parent fits the noise better than the last
_FALSE_ALARMS = 0.005  # the share of tables of pure noise that may get an arc


def find_graph(
    spec: SearchSpec, scorer: GramScorer, inflations: Floats | None, start: Parents | None = None
) -> Parents:
    """`inflations` are those of the gaps that were drawn in the scorer's rows, if any."""
    algorithm, constraints = spec.algorithm, spec.constraints
    arcs = constraints.first_graph((start or spec.start) if algorithm.resumes else None)
    most = max(int(scorer.cases / _CASES_PER_PARENT), int(arcs.sum(axis=1).max()), 1)
    constraints = replace(constraints, max_parents=min(constraints.max_parents, most))
    penalty, widths = scorer.score.penalty(scorer.cases), np.diff(scorer.design.starts)
    if inflations is not None:
        usual = block_penalty(np.outer(widths, widths), penalty) * scorer.arc_effects
        scorer.tolls[:, :-1] += (inflations - 1) * usual
    scorer.prefer_labels_first()
    if spec.named:
        settings = algorithm.settings_with(spec.seed, spec.target)
        constraints = narrowed(constraints, scorer, arcs, algorithm.screened)
        return parents_of(algorithm.run(scorer, constraints, arcs, **settings))

    constraints = _with_ids_as_parents(constraints, scorer, arcs)
    inflations = scorer.arc_effects * (1 if inflations is None else inflations)
    # Among n variables, chance alone lifts each one's best arc by about log n.
    scorer.tolls[:, :-1] += inflations * max(math.log(len(arcs) / 2) - penalty, 0)
    if len(arcs) > _MOST_UNSCREENED:
        allowed = arcs | sparse_candidates(scorer, constraints.allowed, _CANDIDATES)
        if len(arcs) <= _MOST_GROWN:  # a good further parent may tell little alone
            grown = k2_search(scorer, labels_first(constraints, scorer.design.numeric), arcs)
            allowed |= (grown | grown.T) & constraints.allowed
        constraints = replace(constraints, allowed=allowed)
    order = np.array(labels_first(constraints, scorer.design.numeric).order(arcs))
    restarts = algorithm.settings["restarts"]
    if terms := scorer.terms():
        arcs = search_insertions(terms, constraints, arcs, order, spec.seed, restarts)
    else:
        arcs = search_orders(scorer, constraints, arcs, spec.seed, restarts)
    return parents_of(_without_chance_bridges(scorer, constraints, arcs, inflations))


def _with_ids_as_parents(constraints: Constraints, scorer: GramScorer, arcs: Bools) -> Constraints:
    """A label of many states takes no number as a parent, since each state would need a curve.

    Nor does it take a smaller label, where the arc may run the other way.
    """
    many = scorer.sizes[:-1] > MANY_STATES
    barred = np.outer(many, ~many) & constraints.allowed.T
    barred[:, scorer.design.numeric] |= many[:, None]
    return replace(constraints, allowed=arcs | (constraints.allowed & ~barred))


def labels_first(constraints: Constraints, numeric: Ints) -> Constraints:
    """Constraints whose `order` has the numbers last, unless there are tiers. It bars no arc."""
    if constraints.earlier.any():
        return constraints
    is_number = np.isin(np.arange(len(constraints.names)), numeric)
    return replace(constraints, earlier=np.outer(is_number, ~is_number))


def _without_chance_bridges(
    scorer: GramScorer, constraints: Constraints, arcs: Bools, inflations: Floats
) -> Bools:
    """Without the arcs between parts of the graph that nothing stronger than chance joins.

    A penalty that suits one arc lets some of the many possible ones through. Between variables
    that are related anyway they do little harm, but they must not relate those that are not.
    """
    from scipy.sparse.csgraph import connected_components
    from scipy.special import chdtri

    if not arcs.any():
        return arcs
    pairs, within = np.argwhere(arcs), scorer.losses(arcs, arcs)[arcs]
    alone = scorer.families(pairs) - scorer.families(pairs[:, :1])
    widths = np.diff(scorer.design.starts)[pairs].prod(axis=1)
    # Either direction, and with a curve or without.
    needed = chdtri(1, _FALSE_ALARMS / (2 * len(arcs) ** 2)) / 2
    paid = max(scorer.score.penalty(scorer.cases), math.log(len(arcs) / 2))
    margins = block_penalty(widths, needed) - block_penalty(widths, paid)
    strong = constraints.required.copy()
    strong[arcs] |= np.maximum(within, alone) > margins * inflations[arcs]
    parts = connected_components(strong, directed=False)[1]
    return arcs & (parts[:, None] == parts)
