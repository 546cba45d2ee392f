"""Approximate inference by sampling: likelihood weighting, and Gibbs sampling."""

import math
from dataclasses import replace

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.answers import Diagnostics
from beliefnet.inference.approximate.belief_propagation import propagate_beliefs
from beliefnet.inference.approximate.sampling import Sampler, seed_sequence
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact.runner import Runner

_CHAINS = 32
_ENOUGH = 100  # effective samples, below which an answer is not called converged
_UNSEEN = 1e-3  # a state with less of the samples than this may have been overlooked
_NO_SAMPLE = "no sample agreed with the evidence, which is very unlikely or impossible"


def estimate(
    model: GraphicalModel, runner: Runner, case: Case, method: str, samples: int, seed: int | None
) -> tuple[float | None, Floats, Diagnostics]:
    """The log evidence if the method gives it, all the marginals, and how far to trust them."""
    graph = runner.graph
    evidence = case.weights(graph.state_starts) * runner.possible_states(*case)
    if not evidence.any():
        return -math.inf, evidence, Diagnostics(method)
    sample = gibbs if method == "gibbs" else weigh_likelihood
    log_evidence, p, how = sample(graph, evidence, samples, seed)
    if how.converged and graph.directed and (evidence[p < _UNSEEN] > 0).any():
        suspects = (p < _UNSEEN) & (propagate_beliefs(model, runner, case)[1] > 10 * _UNSEEN)
        if suspects.any() and _share(graph, evidence, suspects, samples, seed) > 10 * _UNSEEN:
            how = replace(how, converged=False)
    return log_evidence, p, how


def _share(
    graph: FactorGraph, evidence: Floats, suspects: Bools, samples: int, seed: int | None
) -> float:
    """The posterior of the suspect states of the earliest variable with any, by forcing them.

    Samples that all miss a rare cause agree with one another, so no statistic of theirs shows it.
    """
    starts = graph.state_starts
    v = next(v for v in Sampler(graph).order if suspects[starts[v] : starts[v + 1]].any())
    forced = evidence.copy()
    forced[starts[v] : starts[v + 1]] *= suspects[starts[v] : starts[v + 1]]

    def log_total(weights: Floats) -> float:
        chunks = Sampler(graph, weights).weighted_chunks(samples, seed)
        return np.logaddexp.reduce(np.concatenate([logs for _, logs in chunks]))

    part, everything = log_total(forced), log_total(evidence)
    return 1.0 if part > everything else math.exp(part - everything) if part > -math.inf else 0.0


def weigh_likelihood(
    graph: FactorGraph, evidence: Floats, samples: int, seed: int | None
) -> tuple[float, Floats, Diagnostics]:
    """Sample forwards with the evidence held fixed, and weigh each sample by its likelihood."""
    if not graph.directed:
        raise BeliefnetError("likelihood weighting needs a directed network; try method='gibbs'")
    sums, peak = np.zeros((2, len(evidence))), -math.inf  # of weights, and of their squares
    with progress.task("likelihood weighting", samples) as advance:
        for codes, logs in Sampler(graph, evidence).weighted_chunks(samples, seed):
            advance(len(logs))
            if logs.max() > peak:
                sums *= np.exp((peak - logs.max()) * np.array([[1], [2]]))
                peak = logs.max()
            if peak > -math.inf:
                _tally(graph.state_starts, codes, np.exp(logs - peak), sums)
    if peak == -math.inf:
        raise BeliefnetError(_NO_SAMPLE)
    total, squares = sums[:, : graph.sizes[0]].sum(axis=1)
    p = sums[0] / np.add.reduceat(sums[0], graph.state_starts[:-1]).repeat(graph.sizes)
    errors = np.sqrt(np.maximum(sums[1] * (1 - 2 * p) + p * p * squares, 0)) / total
    effective = float(total**2 / squares)
    how = Diagnostics(
        "likelihood-weighting", False, effective >= _ENOUGH, samples, None, effective, errors
    )
    return float(peak + math.log(total / samples)), p, how


@kernel
def _tally(state_starts: Ints, codes: Codes, weights: Floats, sums: Floats) -> None:
    for v in range(len(codes)):
        for r in range(len(weights)):
            sums[0, np.uint64(state_starts[v] + codes[v, r])] += weights[r]
            sums[1, np.uint64(state_starts[v] + codes[v, r])] += weights[r] * weights[r]


def gibbs(
    graph: FactorGraph, evidence: Floats, samples: int, seed: int | None
) -> tuple[None, Floats, Diagnostics]:
    """Independent chains, whose disagreement gives the standard errors and R-hat.

    Zeros can wall a chain in. In a directed network each sweep therefore also proposes a fresh
    likelihood-weighted sample, by Metropolis-Hastings, which can reach every possible world.
    """
    length = max(4, math.ceil(samples / _CHAINS))
    burn_in = max(length // 4, 20)
    sampler = Sampler(graph, evidence) if graph.directed else None
    with np.errstate(divide="ignore"):
        log_values, log_evidence = np.log(graph.values), np.log(evidence)

    def run_chain(stream: np.random.SeedSequence) -> Floats:
        rng = np.random.default_rng(stream)
        world, visits = rng.integers(graph.sizes), np.zeros(len(evidence))
        pieces = threads.slices(burn_in + length, max(1, 200_000 // len(world)))
        for piece in pieces:
            sweeps = piece.stop - piece.start
            proposals, logs = np.empty((0, 0), np.int16), np.empty(0)
            if sampler:
                drawn = sampler.weighted_chunks(sweeps, int(rng.integers(1 << 62)))
                proposals, logs = next(drawn)
            _walk(
                graph.state_starts, graph.scope_starts, graph.scopes, graph.value_starts,
                log_values, *graph.touches, log_evidence, proposals, logs,
                rng.random((sweeps, len(world) + 1)), burn_in - piece.start, world, visits,
            )  # fmt: skip
        return visits

    chains = []
    with progress.task("Gibbs sampling", _CHAINS) as advance:
        for visits in threads.in_order(run_chain, seed_sequence(seed).spawn(_CHAINS)):
            advance()
            if visits[: graph.sizes[0]].sum() == length:  # it was in a possible world throughout
                chains.append(visits / length)
    if len(chains) < 2:
        raise BeliefnetError(_NO_SAMPLE)
    p, between = np.mean(chains, axis=0), np.var(chains, axis=0, ddof=1)
    within = np.mean([chain * (1 - chain) for chain in chains], axis=0)
    varied = (p > 0.01) & (p < 0.99)  # rarer states say little about mixing
    r_hat = math.sqrt(1 + (between / np.maximum(within, 1 / length))[varied].max(initial=0))
    worth = len(chains) * p * (1 - p) / np.maximum(between, 1e-300)
    effective = float(worth[varied].min(initial=len(chains) * length))
    converged = r_hat < 1.05 and effective >= _ENOUGH and len(chains) == _CHAINS
    errors = np.sqrt(between / len(chains))
    how = Diagnostics("gibbs", False, converged, len(chains) * length, r_hat, effective, errors)
    return None, p, how


@kernel
def _walk(
    state_starts: Ints, scope_starts: Ints, scopes: Ints, value_starts: Ints, log_values: Floats,
    touch_starts: Ints, touches: Ints, log_evidence: Floats, proposals: Codes, logs: Floats,
    uniform: Floats, burn_in: int, world: Ints, visits: Floats,
) -> None:  # fmt: skip
    """One sweep for each row of `uniform`. From an impossible world, move to fewer zeros."""
    n = len(world)
    scores, zeros = np.empty(len(visits)), np.empty(len(visits), np.int64)
    for sweep in range(len(uniform)):
        possible, log_weight = True, 0.0
        for v in range(n):
            first, size = state_starts[v], state_starts[v + 1] - state_starts[v]
            for s in range(size):
                excluded = log_evidence[first + s] == -math.inf
                scores[s] = 0.0 if excluded else log_evidence[first + s]
                zeros[s] = len(touches) + 1 if excluded else 0
            for f in touches[touch_starts[v] : touch_starts[v + 1]]:
                at, stride = _entry(state_starts, scope_starts, scopes, world, f, v)
                for s in range(size):
                    value = log_values[value_starts[f] + at + s * stride]
                    zeros[s] += value == -math.inf
                    scores[s] += value if value > -math.inf else 0.0
            best, total = 0, 0.0
            for s in range(size):
                if zeros[s] < zeros[best] or (zeros[s] == zeros[best] and scores[s] > scores[best]):
                    best = s
            peak = scores[best]
            for s in range(size):
                total += math.exp(scores[s] - peak) if zeros[s] == zeros[best] else 0.0
                scores[s] = total
            world[v] = 0
            while scores[world[v]] <= uniform[sweep, v] * total:
                world[v] += 1
            possible &= zeros[best] == 0

        for v in range(n if len(logs) and possible else 0):
            at, _ = _entry(state_starts, scope_starts, scopes, world, v, v)
            mass, weighted = -math.inf, False
            for i in range(state_starts[v], state_starts[v + 1]):
                weighted |= log_evidence[i] != 0
            for s in range(state_starts[v + 1] - state_starts[v] if weighted else 0):
                term = log_values[value_starts[v] + at + s] + log_evidence[state_starts[v] + s]
                mass = np.logaddexp(mass, term)
            log_weight += mass if weighted else 0.0
        needed = log_weight + math.log(uniform[sweep, n]) if possible else -math.inf
        if len(logs) and logs[sweep] > needed:
            possible = True
            for v in range(n):
                world[v] = proposals[v, sweep]
        for v in range(n if possible and sweep >= burn_in else 0):
            visits[state_starts[v] + world[v]] += 1


@kernel(inline=True)
def _entry(
    state_starts: Ints, scope_starts: Ints, scopes: Ints, world: Ints, f: int, v: int
) -> tuple[int, int]:
    """Where factor f holds this world with v in its first state, and the stride of v."""
    at, stride, step = 0, 0, 1
    for i in range(scope_starts[f + 1] - 1, scope_starts[f] - 1, -1):
        if scopes[i] == v:
            stride = step
        else:
            at += world[scopes[i]] * step
        step *= state_starts[scopes[i] + 1] - state_starts[scopes[i]]
    return at, stride
