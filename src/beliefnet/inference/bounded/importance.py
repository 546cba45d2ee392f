"""Importance sampling from weighted mini-buckets (Liu, Fisher and Ihler), or from the prior.

Neither proposal's weights can pass a known bound. So, unlike other samplers, this one can tell when
it has drawn enough to have met every part of the posterior that matters.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beliefnet.core import checks, progress
from beliefnet.core.arrays import log
from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Bools, Codes, Floats
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.answers import Diagnostics
from beliefnet.inference.approximate.sampling import Sampler, Tally
from beliefnet.inference.bounded.minibuckets import add_rows, eliminate
from beliefnet.inference.bounded.partition import Partition, partition_within
from beliefnet.inference.bounded.reduction import Reduction

_TOLERANCE = 0.01  # for every probability
_LOG_TOLERANCE = 0.005  # for the standard error of the log evidence
_ERRORS = 5  # standard errors, which chance alone hardly ever passes
_MISSES = 8  # a part of the posterior that is due this many draws is missed once in 3,000 runs
_TRIAL, _LEAST_EFFECTIVE = 1 / 16, 10  # a proposal goes on if this share is worth so many draws
_PASSES = 3  # over the mini-buckets
_ORDER_SHARE, _TABLE_SHARE = 0.05, 0.3  # of the work
_BYTE, _BUCKET, _NODE = 3 * _PASSES, 100, 15  # nanoseconds: of tables; to draw from one of either
_LEAST_CHUNK, _MOST_CHUNK = 1 << 12, 1 << 18  # states drawn at a time


class Estimate(NamedTuple):
    log_evidence: float
    marginals: Floats
    how: Diagnostics


class Proposal(NamedTuple):
    log_bound: float
    """No log weight is higher."""
    samples: int
    """As many as the work allows."""
    chunks: Iterator[tuple[Codes, Floats]]
    """Codes of shape (variables, samples), and log weights."""


def from_prior(graph: FactorGraph, evidence: Floats, work: float, seed: int | None) -> Proposal:
    """Likelihood weighting, for a directed graph. It is the better where evidence is scant."""
    log_bound = log(np.maximum.reduceat(evidence, graph.state_starts[:-1])).sum()
    samples = math.ceil(work / (_NODE * len(graph)))
    return Proposal(log_bound, samples, Sampler(graph, evidence).weighted_chunks(samples, seed))


def from_minibuckets(case: Reduction, memory: float, work: float, seed: int | None) -> Proposal:
    graph, order = case.graph, case.better_order(case.order, _ORDER_SHARE * work).variables
    parts = partition_within(graph, order, min(memory, _TABLE_SHARE * work / _BYTE))
    log_bound, tables = eliminate(parts, log(graph.values), len(order), _PASSES)
    step = max(int(np.clip(memory / 1000, _LEAST_CHUNK, _MOST_CHUNK)) // len(case.codes), 16)
    count = math.ceil(work / (_BUCKET * (1 + len(order) + parts.splits) * step))
    entropy, ranks = checks.seed(seed), np.argsort(order)

    def draw(chunk: int) -> tuple[Codes, Floats]:
        uniforms = np.random.default_rng([entropy, chunk]).random((step, len(order)))
        states, logs = np.zeros(uniforms.shape, np.int64), np.full(step, log_bound)
        _draw(parts, tables, uniforms, states, logs, np.empty(graph.sizes.max(initial=0)))
        return case.model_codes(states.T[ranks]), logs

    return Proposal(log_bound, count * step, map(draw, range(count)))


def sample(graph: FactorGraph, proposals: Iterator[Proposal], watched: Bools) -> Estimate | None:
    """Try each proposal, then go on with the best until the `watched` states are within tolerance.

    None if no draw agrees with the evidence.
    """
    runs = []
    for proposal in proposals:
        run = _Run(graph, proposal, watched)
        run.draw(_TRIAL)
        if run.found and run.found.how.converged:
            return run.found
        runs.append(run)
    best = max(runs, key=lambda run: run.effective)
    if best.effective >= _LEAST_EFFECTIVE:
        best.draw(1.0)
    return best.found


class _Run:
    def __init__(self, graph: FactorGraph, proposal: Proposal, watched: Bools) -> None:
        self._proposal, self._watched, self._tally = proposal, watched, Tally(graph)
        self.found: Estimate | None = None
        self.effective = 0.0

    def draw(self, share: float) -> None:
        """Until the estimate converges, or this share of the proposal's samples is drawn."""
        if self._proposal.log_bound == -math.inf:
            self.found = Estimate(-math.inf, np.empty(0), Diagnostics("mini-buckets"))
            return
        tally, wanted = self._tally, share * self._proposal.samples
        with progress.task("importance sampling", wanted - tally.samples) as advance:
            for codes, logs in self._proposal.chunks:
                tally.add(codes, logs)
                advance(len(logs))
                self._judge()
                if tally.samples >= wanted or (self.found and self.found.how.converged):
                    break

    def _judge(self) -> None:
        found = self._tally.estimate("importance-sampling")
        if found is None:
            return
        log_evidence, marginals, how = found
        assert how.errors is not None and how.effective_samples is not None
        samples, self.effective = self._tally.samples, how.effective_samples
        log_error = math.sqrt(max(1 / self.effective - 1 / samples, 0.0))
        spread = _ERRORS * how.errors[self._watched].max(initial=0)
        # A part of the posterior with probability q is due at least q times this many draws.
        assured = samples * math.exp(log_evidence - self._proposal.log_bound)
        converged = assured * (_TOLERANCE - spread) >= _MISSES and log_error <= _LOG_TOLERANCE
        error = float(min(spread + _MISSES / (assured if converged else self.effective), 1.0))
        how = replace(how, converged=bool(converged), error=error, log_evidence_error=log_error)
        self.found = Estimate(log_evidence, marginals, how)


@kernel
def _draw(
    parts: Partition, tables: Floats, uniforms: Floats, states: Array, logs: Floats, row: Floats
) -> None:
    """Draw a row of `states` for each of `uniforms`, and add to its log weight."""
    for i in range(len(logs)):
        drawn = states[i]
        for v in range(len(parts.sizes) - 1, -1, -1):
            size = parts.sizes[v]
            add_rows(parts, tables, v, drawn, row, 0)
            peak = -math.inf
            for s in range(size):
                peak = max(peak, row[s])
            if peak == -math.inf:
                logs[i] = peak
                break
            total = 0.0
            for s in range(size):
                total += math.exp(row[s] - peak)
                row[s] = total
            if parts.firsts[v + 1] - parts.firsts[v] > 1:  # a lone table adds up to 1
                logs[i] += peak + math.log(total)
            for s in range(size - 1):
                if row[s] <= uniforms[i, v] * total:
                    drawn[v] = s + 1
