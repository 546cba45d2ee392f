"""Exact inference in overlapping regions, with belief propagation's messages at their edges.

A region has all its own loops right, so the error at its centre falls as the budget lets it grow.
"""

import math
from dataclasses import replace

import numpy as np

from beliefnet.core import progress
from beliefnet.core.types import Bools, Floats
from beliefnet.inference.approximate.belief_propagation import Messages
from beliefnet.inference.bounded.neighbourhoods import nearest
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact import costs
from beliefnet.inference.exact.engine import Engine
from beliefnet.inference.exact.planner import Draft

_CORE = 1 / 4  # the share of a region, nearest its centre, that needs no region of its own
_SHRINK = 0.8  # a region's variables, while it is too dear
_VISIT = 15_000  # nanoseconds to find one of them


def refine(
    engine: Engine, case: Case, whole: Draft, messages: Messages, beliefs: Floats, work: float
) -> Floats | None:
    """`beliefs`, with each wanted variable's from the region in which it lies deepest.

    None if the work allows no region.
    """
    graph = replace(engine.graph, directed=False)  # a region may lack a variable's own table
    local, is_open = Engine(graph, memory=engine.memory), whole.part.widths > 1
    pending, depths = whole.goal.wanted & is_open, np.ones(len(is_open))
    refined, size, rng = beliefs.copy(), float(is_open.sum()), np.random.default_rng(0)
    with progress.task("regions", int(pending.sum())) as advance:
        while pending.any() and size > 1:
            centre = int(rng.choice(np.flatnonzero(pending)))
            near = np.array(nearest(graph, is_open, centre, int(size), rng))
            core = near[: math.ceil(_CORE * len(near))]
            draft = _region(local, whole, np.isin(np.arange(len(is_open)), near))
            spent = costs.planning(graph) + _VISIT * len(near)
            cost = spent + costs.slice_alone(draft.tree, backward=True)
            # Cores overlap, so only about half of each is new.
            if draft.bytes > local.memory or cost > work * min(len(core) / 2 / pending.sum(), 1):
                size, work = _SHRINK * size, work - spent
                continue
            found = np.zeros((len(beliefs), 1))
            likelihood = _from_outside(whole, draft, messages, case)
            if local.solve(draft, case.known, likelihood, found) > -math.inf:
                own = np.ones(len(is_open))
                own[near] = np.arange(len(near)) / len(near)
                deeper = (own < depths).repeat(graph.sizes)
                refined[deeper], depths = found[deeper, 0], np.minimum(own, depths)
            advance(pending[core].sum())
            pending[core] = False
            size, work = min(size / _SHRINK, len(is_open)), work - cost
    return refined if depths.min() < 1 else None


def _region(local: Engine, whole: Draft, inside: Bools) -> Draft:
    """A plan for the factors whose unobserved variables are all inside."""
    graph, part = local.graph, whole.part
    factors = np.arange(len(graph)).repeat(np.diff(graph.scope_starts))
    active = part.active.copy()
    active[factors[((part.widths > 1) & ~inside)[graph.scopes]]] = False
    region = part._replace(active=active, widths=np.where(inside, part.widths, 1), soft=inside)
    return local.planner.draft(local.planner.goal("marginals").only(inside), region, uses=0)


def _from_outside(whole: Draft, region: Draft, messages: Messages, case: Case) -> Floats:
    """The likelihood of the region's variables, times the messages of the factors left out."""
    graph, lengths = whole.graph, np.diff(messages.edge_starts)
    left_out = (whole.part.active & ~region.part.active).repeat(np.diff(graph.scope_starts))
    shifts = graph.state_starts[graph.scopes] - messages.edge_starts[:-1]
    states = np.arange(lengths.sum()) + shifts.repeat(lengths)
    heard = np.where(left_out.repeat(lengths), messages.from_factors, 0.0)
    logs = np.bincount(states, heard, graph.state_starts[-1])
    logs -= np.maximum.reduceat(logs, graph.state_starts[:-1]).repeat(graph.sizes)
    weights = np.exp(logs) * case.weights(graph.state_starts)
    return np.where(region.part.soft.repeat(graph.sizes), weights, 1.0)
