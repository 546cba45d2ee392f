"""Exact, independent draws given evidence: forward filtering, backward sampling.

Eliminating a variable leaves its distribution given those that are eliminated later. Together
these form a network without evidence, whose joint distribution is the posterior.
"""

import math
from collections.abc import Iterator

import numpy as np

from beliefnet.core.arrays import log
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.approximate.sampling import Sampler
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact.buckets import Buckets
from beliefnet.inference.exact.engine import Engine
from beliefnet.inference.exact.planner import Draft

BYTES_PER_ENTRY = 32  # a clique's entry is held in up to four arrays at once


def sample_posterior(
    engine: Engine, case: Case, rows: int, seed: int | None
) -> Iterator[Codes] | None:
    """Codes of shape (variables, rows), a piece at a time; None if the evidence is impossible."""
    graph = engine.graph
    draft = engine.draft(engine.planner.goal("joint", ()), *case)
    if draft is None:
        return None
    engine.afford(BYTES_PER_ENTRY * draft.order.entries, "exact sampling")
    states = [draft.states(v) for v in range(len(graph.sizes))]
    families = _conditionals(graph, case, draft, states)
    if families is None:
        return None
    barren = np.flatnonzero(~draft.part.active).tolist()  # no evidence lies below these
    for v in barren:
        states[v] = np.arange(graph.sizes[v])
    for v in barren:
        families[v] = graph.scope(v).tolist(), _restricted(graph, v, states)
    scopes, tables = zip(*families)
    posterior = FactorGraph.build([len(own) for own in states], scopes, tables, directed=True)
    narrowed = np.flatnonzero(posterior.sizes < graph.sizes).tolist()

    def widen(codes: Codes) -> Codes:
        for v in narrowed:
            codes[v] = states[v].take(codes[v])
        return codes

    return map(widen, Sampler(posterior).chunks(rows, seed))


def _conditionals(
    graph: FactorGraph, case: Case, draft: Draft, states: list[Ints]
) -> list[tuple[list[int], Floats]] | None:
    """The scope of each variable, and weights for its `states` given the rest of that scope."""
    order = draft.order.variables.tolist()
    buckets = Buckets(order)
    for f in np.flatnonzero(draft.part.active).tolist():
        scope = [v for v in graph.scope(f).tolist() if len(states[v]) > 1]
        buckets.add(scope, log(_restricted(graph, f, states)).squeeze())
    likelihood = case.weights(graph.state_starts)
    families = [([v], np.ones(1)) for v in range(len(states))]
    for v in order:
        buckets.add([v], log(likelihood[graph.state_starts[v] + states[v]]))
        families[v] = buckets.sum_out(v)
    return families if buckets.product(None)[1] > -math.inf else None


def _restricted(graph: FactorGraph, factor: int, states: list[Ints]) -> Floats:
    return np.asarray(graph.table(factor)[np.ix_(*(states[v] for v in graph.scope(factor)))])
