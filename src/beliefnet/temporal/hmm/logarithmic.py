"""The recursions in logarithms: slower than the scaled ones, and right whatever the numbers.

`forward` and `backward` are those of `forward_backward`, with alpha and beta as logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.temporal.hmm.arcs import IN_USE, MESSAGE, PREDICTION, SCRATCH, SUMS, ArcList
from beliefnet.temporal.hmm.evidence import Evidence

_PLAIN = IN_USE  # this row of `work` holds the message again, without logarithms
_SAFE = 1e-200  # a sum this large has lost nothing that matters to underflow
_NEGLIGIBLE = -45  # a term this far below the greatest is lost in rounding


class LogRecursion(NamedTuple):
    evidence: Evidence
    arcs: ArcList
    work: Floats
    pairs: Floats
    """The expected transitions, shaped like `arcs.weights[0]`; empty if they are not counted."""
    logs: Floats


def begin(arcs: ArcList, evidence: Evidence, counting: bool) -> LogRecursion:
    work = np.zeros((SUMS + 1, len(arcs.log_start)))
    pairs = np.zeros(arcs.weights.shape[1:] if counting else (0, 0))
    return LogRecursion(evidence, arcs, work, pairs, np.zeros(len(evidence.starts) - 1))


@kernel
def forward(recursion: LogRecursion, low: int, high: int, smoothing: bool, out: Floats) -> None:
    (table, offsets, index, starts, _), arcs, work, pairs, logs = recursion
    message, plain, scratch = work[MESSAGE], work[_PLAIN], work[SCRATCH]
    for s in range(len(starts) - 1):
        for t in range(max(starts[s], low), min(starts[s + 1], high)):
            step = min(t, arcs.weights.shape[2] - 1)
            _predict(arcs, step, work, t == starts[s])
            if smoothing:
                for j in range(len(message)):
                    scratch[j] = work[PREDICTION, j] + table[index[t], j] + out[t, j]
                _normalise(scratch, out[t])
                if len(pairs) > 0 and t != starts[s]:
                    _count(arcs, step, work, out, t, pairs)
            for j in range(len(message)):
                message[j] = work[PREDICTION, j] + table[index[t], j]
            logs[s] += _normalise(message, plain) + offsets[index[t]]
            if len(out) > 0 and not smoothing:
                for j in range(len(message)):
                    out[t, j] = message[j]


@kernel
def backward(recursion: LogRecursion, low: int, high: int, smoothing: bool, out: Floats) -> None:
    (table, _, index, starts, _), arcs, work, pairs, _ = recursion
    message, plain, scratch = work[MESSAGE], work[_PLAIN], work[SCRATCH]
    for s in range(len(starts) - 2, -1, -1):
        for t in range(min(starts[s + 1], high) - 1, max(starts[s], low) - 1, -1):
            step = min(t + 1, arcs.weights.shape[2] - 1)
            _predict(arcs, step, work, t == starts[s + 1] - 1)
            if smoothing:
                for j in range(len(message)):
                    scratch[j] = work[PREDICTION, j] + out[t, j]
                _normalise(scratch, out[t])
                if len(pairs) > 0 and t != starts[s + 1] - 1:
                    _count(arcs, step, work, out, t, pairs)
            else:
                for j in range(len(message)):
                    out[t, j] = work[PREDICTION, j]
            for j in range(len(message)):
                message[j] = work[PREDICTION, j] + table[index[t], j]
            _normalise(message, plain)


@kernel(inline=True, linked=True)
def _predict(arcs: ArcList, step: int, work: Floats, fresh: bool) -> None:
    """Carry the message along the arcs; without logarithms where the sum is large enough."""
    log_start, firsts, sources, cells, weights = arcs
    for j in range(work.shape[1]):
        if fresh:
            work[PREDICTION, j] = log_start[j]
            continue
        top, mass = 0.0, 0.0
        for a in range(firsts[j], firsts[j + 1]):
            mass += work[_PLAIN, sources[a]] * weights[0, cells[a], step]
        work[SUMS, j] = mass
        if not mass > _SAFE:
            top, mass = -1e308, 0.0
            for a in range(firsts[j], firsts[j + 1]):
                top = max(top, work[MESSAGE, sources[a]] + weights[1, cells[a], step])
            for a in range(firsts[j], firsts[j + 1]):
                gap = work[MESSAGE, sources[a]] + weights[1, cells[a], step] - top
                mass += math.exp(gap) if gap > _NEGLIGIBLE else 0.0
        work[PREDICTION, j] = top + math.log(mass)


@kernel(inline=True, linked=True)
def _count(arcs: ArcList, step: int, work: Floats, out: Floats, t: int, pairs: Floats) -> None:
    """Share each state's smoothed probability among its arcs, as they made up its prediction."""
    _, firsts, sources, cells, weights = arcs
    for j in range(out.shape[1]):
        if not out[t, j] > 0:
            continue
        for a in range(firsts[j], firsts[j + 1]):
            if work[SUMS, j] > _SAFE:
                share = work[_PLAIN, sources[a]] * weights[0, cells[a], step] / work[SUMS, j]
            else:
                log = work[MESSAGE, sources[a]] + weights[1, cells[a], step]
                share = math.exp(log - work[PREDICTION, j])
            pairs[cells[a], step] += out[t, j] * share


@kernel(linked=True)
def _normalise(logs: Floats, plain: Floats) -> float:
    """Make `logs` a distribution, write it to `plain` too, and return the log of its sum."""
    top, mass = -math.inf, 0.0
    for j in range(len(logs)):
        top = max(top, logs[j])
    for j in range(len(logs)):
        plain[j] = math.exp(logs[j] - top) if logs[j] - top > -700 else 0.0
        mass += plain[j]
    log = math.log(mass)
    for j in range(len(logs)):
        logs[j] = logs[j] - top - log if mass > 0 else -math.inf
        plain[j] = plain[j] / mass if mass > 0 else 0.0
    return top + log


@kernel(linked=True)
def _look_back(
    arcs: ArcList, t: int, j: int, filtered: Floats, logs: Floats, plain: Floats
) -> None:
    """For each arc into j, P(it led to step t | j is the state there, the earlier observations)."""
    _, firsts, sources, cells, weights = arcs
    step = min(t, weights.shape[2] - 1)
    for a in range(firsts[j], firsts[j + 1]):
        logs[a] = filtered[t - 1, sources[a]] + weights[1, cells[a], step]
    _normalise(logs[firsts[j] : firsts[j + 1]], plain[firsts[j] : firsts[j + 1]])


@kernel(linked=True)
def _pick(probabilities: Floats, low: int, high: int, uniform: float) -> int:
    """A place from low to high, with these probabilities; or -1 if they are all zero."""
    picked = -1
    for i in range(low, high):
        if probabilities[i] > 0 and uniform >= 0:
            picked = i
            uniform -= probabilities[i]
    return picked


@kernel
def sample_backward(
    arcs: ArcList, filtered: Floats, starts: Ints, uniforms: Floats, path: Ints
) -> None:
    """Draw a path through the logs of filtered beliefs."""
    size, firsts = filtered.shape[1], arcs.firsts
    logs, plain = np.empty(len(arcs.sources)), np.empty(len(arcs.sources) + size)
    for s in range(len(starts) - 1):
        for t in range(starts[s + 1] - 1, starts[s] - 1, -1):
            if t == starts[s + 1] - 1:
                for j in range(size):
                    plain[j] = math.exp(filtered[t, j])
                path[t] = max(_pick(plain, 0, size, uniforms[t]), 0)
            else:
                j = path[t + 1]
                _look_back(arcs, t + 1, j, filtered, logs, plain)
                path[t] = arcs.sources[max(_pick(plain, firsts[j], firsts[j + 1], uniforms[t]), 0)]


@kernel
def fixed_lag(
    arcs: ArcList,
    low: int,
    high: int,
    first: int,
    end: int,
    filtered: Floats,
    ring: Floats,
    out: Floats,
) -> None:
    """For the steps low to high of the sequence first:end, the beliefs len(ring) steps later.

    `ring` keeps the latest looks back between calls, which must come in order.
    """
    size, lag = filtered.shape[1], len(ring)
    logs, belief, earlier = np.empty(ring.shape[1]), np.empty(size), np.empty(size)
    for now in range(low, high):
        for j in range(size):
            belief[j] = math.exp(filtered[now, j])
            if now > first:
                _look_back(arcs, now, j, filtered, logs, ring[now % lag])
        for t in range(now, max(now - lag, first) - 1, -1):
            for i in range(size):
                earlier[i] = 0.0
                if now == end - 1 or t == now - lag:
                    out[t, i] = belief[i]
            slot = t % lag
            for j in range(size):
                for a in range(arcs.firsts[j], arcs.firsts[j + 1]):
                    earlier[arcs.sources[a]] += belief[j] * ring[slot, a]
            belief, earlier = earlier, belief
