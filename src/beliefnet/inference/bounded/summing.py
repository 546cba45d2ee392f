"""Marginals past the memory budget: exact if that is soon done, or else estimated."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from beliefnet.core import threads
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.answers import Diagnostics
from beliefnet.inference.approximate.belief_propagation import propagate_beliefs
from beliefnet.inference.bounded import conditioning, importance, regions
from beliefnet.inference.bounded.importance import Estimate, Proposal
from beliefnet.inference.bounded.reduction import reduce_case
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact import costs
from beliefnet.inference.exact.engine import MOST_MEMORY, Engine
from beliefnet.inference.exact.schedule import Goal

_PRECISE = 0.1  # samples with a smaller error are taken as they are


def ask(
    model: GraphicalModel,
    engine: Engine,
    case: Case,
    wanted: list[int] | None,
    seed: int | None = 0,
    share: float = 1.0,
) -> Estimate:
    """As `Engine.ask`, for a case that it refuses, with this share of the usual work."""
    engine = engine.with_room()
    goal = engine.planner.goal_in_place(wanted)
    found = _condition(engine, case, goal, share * costs.MOST_TO_CONDITION)
    return found or _estimate(model, engine, case, goal, seed, share * costs.MOST_TO_ESTIMATE)


def _condition(engine: Engine, case: Case, goal: Goal, work: float) -> Estimate | None:
    """The exact answer, unless that is past `work`."""
    log_evidence, marginals = -math.inf, np.zeros(goal.outputs)
    for whole in engine.with_memory(MOST_MEMORY).drafts(goal, *case):
        slicing = conditioning.slice_to_fit(engine, whole, work)
        if slicing is None:
            return None
        work -= slicing.cost
        try:
            log_evidence = conditioning.sum_slices(
                engine, whole, slicing, case.likelihood, marginals
            )
        except FloatingPointError:
            return None
    return Estimate(log_evidence, marginals, Diagnostics("cutset-conditioning"))


def _estimate(
    model: GraphicalModel, engine: Engine, case: Case, goal: Goal, seed: int | None, work: float
) -> Estimate:
    """By sampling; or region by region, if the samples are too few to do better."""
    graph = engine.graph
    propagated = Estimate(*propagate_beliefs(model, engine, case))
    if propagated.how.exact:
        return propagated
    draft = engine.draft(goal, *case, uses=0)
    assert draft is not None  # or `_condition` would have found the case impossible

    def proposals() -> Iterator[Proposal]:
        if graph.directed:
            yield importance.from_prior(graph, case.weights(graph.state_starts), work, seed)
        reduced = reduce_case(draft, case.likelihood)
        yield importance.from_minibuckets(reduced, engine.memory, work, seed)

    watched = goal.wanted.repeat(graph.sizes)
    # In this thread alone, since the pool's threads may be waiting for the memory that it holds.
    with engine.reserved(engine.memory), threads.serial():
        sampled = importance.sample(graph, proposals(), watched)
    if sampled and (sampled.how.error or 0.0) <= _PRECISE:
        return sampled
    # Messages that have settled may still be far off, so they are never called converged.
    log_evidence, marginals, how = propagated
    how = replace(how, converged=False, error=1.0)
    refined = regions.refine(engine, case, draft, how.inspect, marginals, work)
    if refined is not None:
        marginals, how = refined, replace(how, method="local-elimination")
    if sampled:
        noise = sampled.how.error or 0.0
        apart = float(np.abs(marginals - sampled.marginals)[watched].max(initial=0))
        if apart > noise:
            return sampled
        log_error = abs(log_evidence - sampled.log_evidence) + (sampled.how.log_evidence_error or 0)
        how = replace(how, error=min(apart + noise, 1.0), log_evidence_error=log_error)
    return Estimate(log_evidence, marginals, how)
