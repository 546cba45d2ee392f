"""Gibbs sampling in independent chains, whose disagreement gives standard errors and R-hat.

Zeros can wall a chain in. In a directed network each sweep therefore also proposes a fresh
likelihood-weighted sample, by Metropolis-Hastings, which can reach every possible world.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core import checks, progress, threads
from beliefnet.core.arrays import log
from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph, Topology
from beliefnet.inference.answers import Diagnostics
from beliefnet.inference.approximate.sampling import Sampler

_CHAINS = 32
_MOST_R_HAT = 1.05
_RARE = 0.01  # rarer states say little about mixing
_DRAWS_PER_CALL = 200_000  # few enough for one chunk of proposals


class _Chain(NamedTuple):
    log_values: Floats
    log_evidence: Floats
    world: Ints
    visits: Floats
    scores: Floats
    zeros: Ints
    """For each state of the variable in hand: its finite log factors' sum; the others' number."""


def gibbs(
    graph: FactorGraph, evidence: Floats, samples: int, seed: int | None
) -> tuple[None, Floats, Diagnostics] | None:
    """All the marginals; None if the chains found no world that agrees with the evidence."""
    length = max(4, math.ceil(samples / _CHAINS))
    burn_in = max(length // 4, 20)
    sampler = Sampler(graph, evidence) if graph.directed else None
    log_values, log_evidence = log(graph.values), log(evidence)

    def run_chain(stream: np.random.SeedSequence) -> Floats:
        rng = np.random.default_rng(stream)
        world, visits, scores = rng.integers(graph.sizes), *np.zeros((2, len(evidence)))
        chain = _Chain(log_values, log_evidence, world, visits, scores, scores.astype(np.int64))
        for piece in threads.slices(burn_in + length, max(1, _DRAWS_PER_CALL // len(world))):
            sweeps = piece.stop - piece.start
            proposals, logs = np.empty((0, 0), np.int16), np.empty(0)
            if sampler:
                proposals, logs = next(sampler.weighted_chunks(sweeps, int(rng.integers(1 << 62))))
            uniforms = rng.random((sweeps, len(world) + 1))
            _walk(graph.topology, chain, proposals, logs, uniforms, burn_in - piece.start)
        return visits

    streams = np.random.SeedSequence(checks.seed(seed)).spawn(_CHAINS)
    shares = []
    with progress.task("Gibbs sampling", _CHAINS) as advance:
        for visits in threads.in_order(run_chain, streams):
            advance()
            if visits[: graph.sizes[0]].sum() == length:  # it was in a possible world throughout
                shares.append(visits / length)
    return (None, *_pool(np.array(shares), length)) if len(shares) > 1 else None


def _pool(shares: Floats, length: int) -> tuple[Floats, Diagnostics]:
    """From each chain's marginals: their mean, and Gelman and Rubin's comparison of variances."""
    p, between = shares.mean(axis=0), shares.var(axis=0, ddof=1)
    within = (shares * (1 - shares)).mean(axis=0)
    varied = (p > _RARE) & (p < 1 - _RARE)
    r_hat = math.sqrt(1 + (between / np.maximum(within, 1 / length))[varied].max(initial=0))
    worth = len(shares) * p * (1 - p) / np.maximum(between, 1e-300)
    return p, Diagnostics(
        "gibbs",
        exact=False,
        converged=r_hat < _MOST_R_HAT and len(shares) == _CHAINS,
        iterations=len(shares) * length,
        residual=r_hat,
        effective_samples=float(worth[varied].min(initial=len(shares) * length)),
        errors=np.sqrt(between / len(shares)),
    )


@kernel
def _walk(
    graph: Topology, chain: _Chain, proposals: Codes, logs: Floats, uniforms: Floats, burn_in: int
) -> None:
    """One sweep for each row of `uniforms`, and then that sweep's proposal, if there are any."""
    n = len(chain.world)
    for sweep in range(len(uniforms)):
        possible = True
        for v in range(n):
            possible &= _resample(graph, chain, v, uniforms[sweep, v])
        if len(logs):
            log_weight = _log_weight(graph, chain) if possible else -math.inf
            if logs[sweep] > log_weight + math.log(uniforms[sweep, n]):
                possible = True
                for v in range(n):
                    chain.world[v] = proposals[v, sweep]
        if possible and sweep >= burn_in:
            for v in range(n):
                chain.visits[graph.state_starts[v] + chain.world[v]] += 1


@kernel(helper=True, inline=True)
def _resample(graph: Topology, chain: _Chain, v: int, uniform: float) -> bool:
    """Draw v given its Markov blanket. If every state meets zeros, go to the fewest: False."""
    log_values, log_evidence, world, _, scores, zeros = chain
    first, size = graph.state_starts[v], graph.sizes[v]
    for s in range(size):
        excluded = log_evidence[first + s] == -math.inf
        scores[s] = 0.0 if excluded else log_evidence[first + s]
        zeros[s] = len(graph.touches) + 1 if excluded else 0
    for t in range(graph.touch_starts[v], graph.touch_starts[v + 1]):
        at, stride = _entry(graph, world, graph.touches[t], v)
        for s in range(size):
            value = log_values[at + s * stride]
            zeros[s] += 0 if value > -math.inf else 1
            scores[s] += value if value > -math.inf else 0.0
    best = 0
    for s in range(size):
        if zeros[s] < zeros[best] or (zeros[s] == zeros[best] and scores[s] > scores[best]):
            best = s
    peak, total = scores[best], 0.0
    for s in range(size):
        total += math.exp(scores[s] - peak) if zeros[s] == zeros[best] else 0.0
        scores[s] = total
    world[v] = 0
    while scores[world[v]] <= uniform * total:
        world[v] += 1
    return zeros[best] == 0


@kernel(helper=True, inline=True)
def _log_weight(graph: Topology, chain: _Chain) -> float:
    """The weight that likelihood weighting would have given the chain's world."""
    log_weight = 0.0
    for v in range(len(chain.world)):
        first, weighted = graph.state_starts[v], False
        for s in range(graph.sizes[v]):
            weighted |= chain.log_evidence[first + s] != 0
        if weighted:
            at, _ = _entry(graph, chain.world, v, v)
            mass = -math.inf
            for s in range(graph.sizes[v]):
                mass = np.logaddexp(mass, chain.log_values[at + s] + chain.log_evidence[first + s])
            log_weight += mass
    return log_weight


@kernel(helper=True, inline=True)
def _entry(graph: Topology, world: Ints, f: int, v: int) -> tuple[int, int]:
    """Where factor f holds this world with v in its first state, and the stride of v."""
    at, stride, step = graph.value_starts[f], 0, 1
    for i in range(graph.scope_starts[f + 1] - 1, graph.scope_starts[f] - 1, -1):
        member = graph.scopes[i]
        if member == v:
            stride = step
        else:
            at += world[member] * step
        step *= graph.sizes[member]
    return at, stride
