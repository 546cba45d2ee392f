"""Estimates by sampling, and the checks that they must pass to be called converged."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from beliefnet.core.errors import BeliefnetError, TooLarge
from beliefnet.core.types import Bools, Floats
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.answers import Diagnostics
from beliefnet.inference.approximate.belief_propagation import propagate_beliefs
from beliefnet.inference.approximate.gibbs import gibbs
from beliefnet.inference.approximate.sampling import Sampler, likelihood_weighting
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact.engine import Engine
from beliefnet.inference.exact.ordering import find_order

_MOST_SAMPLES = 10**10  # these take hours, even on a small network
_ENOUGH = 100  # effective samples, below which an answer is not called converged
_UNSEEN = 1e-3  # a state with less of the samples than this may have been overlooked
_MISSED = 1e-2  # and it was, if it has this much more of the posterior
_MOST_ERRORS = 5  # standard errors, which chance alone hardly ever passes
_CHEAP, _CHEAP_SHARE = 1e5, 0.1  # clique entries: a millisecond's worth, or this share of the draws


def estimate(
    model: GraphicalModel, engine: Engine, case: Case, method: str, samples: int, seed: int | None
) -> tuple[float | None, Floats, Diagnostics]:
    """The log evidence if the method gives it, all the marginals, and how far to trust them."""
    if samples > _MOST_SAMPLES:
        raise TooLarge(f"samples={samples:,} is past the limit of {_MOST_SAMPLES:,}")
    graph = engine.graph
    evidence = case.weights(graph.state_starts) * engine.possible_states(*case)
    if not evidence.any():
        return -math.inf, evidence, Diagnostics(method)
    found = (gibbs if method == "gibbs" else likelihood_weighting)(graph, evidence, samples, seed)
    if found is None:
        raise BeliefnetError(
            "no sample agreed with the evidence, which is very unlikely or impossible"
        )
    log_evidence, p, how = found
    converged = how.converged and (how.effective_samples or 0) >= _ENOUGH
    if converged:
        # Samples that all miss a rare cause agree, so no statistic of their own shows it.
        truth = _exact_if_cheap(engine, case, samples)
        if truth is not None and how.errors is not None:
            converged = bool((np.abs(p - truth) <= _MOST_ERRORS * how.errors + _MISSED).all())
        elif graph.directed and (evidence[p < _UNSEEN] > 0).any():
            suspects = (p < _UNSEEN) & (propagate_beliefs(model, engine, case)[1] > _MISSED)
            converged = _share(graph, evidence, suspects, samples, seed) < _MISSED
    return log_evidence, p, replace(how, converged=converged)


def _exact_if_cheap(engine: Engine, case: Case, samples: int) -> Floats | None:
    graph = engine.graph
    widths = np.where(case.known < 0, graph.sizes, 1)
    order = find_order(graph, np.ones(len(graph), np.bool_), widths, np.zeros_like(widths), uses=0)
    if order.entries <= max(_CHEAP, _CHEAP_SHARE * samples * len(widths)):
        with suppress(TooLarge):
            return engine.ask(*case)[1]
    return None


def _share(
    graph: FactorGraph, evidence: Floats, suspects: Bools, samples: int, seed: int | None
) -> float:
    """The posterior of the suspect states of the earliest variable with any, by forcing them."""
    if not suspects.any():
        return 0.0
    starts = graph.state_starts
    v = next(v for v in Sampler(graph).order if suspects[starts[v] : starts[v + 1]].any())
    forced = evidence.copy()
    forced[starts[v] : starts[v + 1]] *= suspects[starts[v] : starts[v + 1]]

    def log_total(weights: Floats) -> float:
        chunks = Sampler(graph, weights).weighted_chunks(samples, seed)
        return np.logaddexp.reduce([np.logaddexp.reduce(logs) for _, logs in chunks])

    part = log_total(forced)
    return 0.0 if part == -math.inf else math.exp(min(part - log_total(evidence), 0.0))
