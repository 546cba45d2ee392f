"""The recursions in logarithms: slower than the scaled ones, and right whatever the numbers.

`forward` and `backward` are those of `forward_backward`, with alpha and beta as logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.temporal.hmm.arcs import FIRST, IN_USE, MESSAGE, PREDICTION, SCRATCH, SUMS, Arcs
from beliefnet.temporal.hmm.evidence import Evidence

_PLAIN = IN_USE  # this row of `work` holds the message again, without logarithms
_SAFE = 1e-200  # a sum this large has lost nothing that matters to underflow
_NEGLIGIBLE = -45  # a term this far below the greatest is lost in rounding


class LogRecursion(NamedTuple):
    evidence: Evidence
    arcs: tuple[Ints, Ints, Floats]
    """As `Arcs.listed`."""
    work: Floats
    pairs: Floats
    """The expected number of transitions along each arc; empty if they are not counted."""
    logs: Floats


def begin(arcs: Arcs, evidence: Evidence, counting: bool) -> LogRecursion:
    work = arcs.log_work[:, : len(arcs.first)].copy()
    pairs = np.zeros(len(arcs.listed[1]) if counting else 0)
    logs = np.zeros(len(evidence.starts) - 1)
    return LogRecursion(evidence, arcs.listed, work, pairs, logs)


def transitions(arcs: Arcs, pairs: Floats) -> Floats:
    counts = np.zeros(arcs.matrix.shape)
    counts.T[arcs.matrix.T > 0] = pairs
    return counts


@kernel
def forward(recursion: LogRecursion, low: int, high: int, smoothing: bool, out: Floats) -> None:
    (table, offsets, index, starts, _), (firsts, sources, weights), work, pairs, logs = recursion
    message, plain, scratch = work[MESSAGE], work[_PLAIN], work[SCRATCH]
    for s in range(len(starts) - 1):
        for t in range(max(starts[s], low), min(starts[s + 1], high)):
            _predict(firsts, sources, weights, work, t == starts[s])
            if smoothing:
                for j in range(len(message)):
                    scratch[j] = work[PREDICTION, j] + table[index[t], j] + out[t, j]
                _normalise(scratch, out[t])
                if len(pairs) > 0 and t != starts[s]:
                    _count(firsts, sources, weights, work, out, t, pairs)
            for j in range(len(message)):
                message[j] = work[PREDICTION, j] + table[index[t], j]
            logs[s] += _normalise(message, plain) + offsets[index[t]]
            if len(out) > 0 and not smoothing:
                for j in range(len(message)):
                    out[t, j] = message[j]


@kernel
def backward(recursion: LogRecursion, low: int, high: int, smoothing: bool, out: Floats) -> None:
    (table, _, index, starts, _), (firsts, sources, weights), work, pairs, _ = recursion
    message, plain, scratch = work[MESSAGE], work[_PLAIN], work[SCRATCH]
    for s in range(len(starts) - 2, -1, -1):
        for t in range(min(starts[s + 1], high) - 1, max(starts[s], low) - 1, -1):
            _predict(firsts, sources, weights, work, t == starts[s + 1] - 1)
            if smoothing:
                for j in range(len(message)):
                    scratch[j] = work[PREDICTION, j] + out[t, j]
                _normalise(scratch, out[t])
                if len(pairs) > 0 and t != starts[s + 1] - 1:
                    _count(firsts, sources, weights, work, out, t, pairs)
            else:
                for j in range(len(message)):
                    out[t, j] = work[PREDICTION, j]
            for j in range(len(message)):
                message[j] = work[PREDICTION, j] + table[index[t], j]
            _normalise(message, plain)


@kernel(inline=True)
def _predict(firsts: Ints, sources: Ints, weights: Floats, work: Floats, fresh: bool) -> None:
    """Carry the message along the arcs; without logarithms where the sum is large enough."""
    for j in range(work.shape[1]):
        if fresh:
            work[PREDICTION, j] = work[FIRST, j]
            continue
        top, mass = 0.0, 0.0
        for a in range(firsts[j], firsts[j + 1]):
            mass += work[_PLAIN, sources[a]] * weights[a, 0]
        work[SUMS, j] = mass
        if not mass > _SAFE:
            top, mass = -1e308, 0.0
            for a in range(firsts[j], firsts[j + 1]):
                top = max(top, work[MESSAGE, sources[a]] + weights[a, 1])
            for a in range(firsts[j], firsts[j + 1]):
                gap = work[MESSAGE, sources[a]] + weights[a, 1] - top
                mass += math.exp(gap) if gap > _NEGLIGIBLE else 0.0
        work[PREDICTION, j] = top + math.log(mass)


@kernel(inline=True)
def _count(
    firsts: Ints, sources: Ints, weights: Floats, work: Floats, out: Floats, t: int, pairs: Floats
) -> None:
    """Share each state's smoothed probability among its arcs, as they made up its prediction."""
    for j in range(out.shape[1]):
        if not out[t, j] > 0:
            continue
        for a in range(firsts[j], firsts[j + 1]):
            if work[SUMS, j] > _SAFE:
                share = work[_PLAIN, sources[a]] * weights[a, 0] / work[SUMS, j]
            else:
                share = math.exp(work[MESSAGE, sources[a]] + weights[a, 1] - work[PREDICTION, j])
            pairs[a] += out[t, j] * share


@kernel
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


@kernel
def _look_back(filtered: Floats, incoming: Floats, logs: Floats, plain: Floats) -> None:
    """P(state | the next state, observations so far), from the logs of the arcs into that one."""
    for i in range(len(logs)):
        logs[i] = filtered[i] + incoming[i]
    _normalise(logs, plain)


@kernel
def sample_backward(
    incoming: Floats, filtered: Floats, starts: Ints, uniforms: Floats, path: Ints
) -> None:
    """Draw a path through the logs of filtered beliefs. incoming[j, i] is log P(i -> j)."""
    size = len(incoming)
    logs, plain, flat = np.empty(size), np.empty(size), np.zeros(size)
    for s in range(len(starts) - 1):
        for t in range(starts[s + 1] - 1, starts[s] - 1, -1):
            arcs = flat if t == starts[s + 1] - 1 else incoming[path[t + 1]]
            _look_back(filtered[t], arcs, logs, plain)
            left = uniforms[t]
            path[t] = 0
            for i in range(size):
                if plain[i] > 0 and left >= 0:
                    path[t] = i
                    left -= plain[i]


@kernel
def fixed_lag(
    incoming: Floats, low: int, high: int, filtered: Floats, ring: Floats, out: Floats
) -> None:
    """For the steps low to high of one sequence, the beliefs len(ring) steps later or at its end.

    `ring` keeps the latest look-back matrices between calls, which must come in order from 0.
    """
    size, lag, last = len(incoming), len(ring), len(filtered) - 1
    logs, belief, earlier = np.empty(size), np.empty(size), np.empty(size)
    for now in range(low, high):
        if now > 0:
            for j in range(size):
                _look_back(filtered[now - 1], incoming[j], logs, ring[now % lag, j])
        for i in range(size):
            belief[i] = math.exp(filtered[now, i])
        for t in range(now, max(now - lag, 0) - 1, -1):
            if now == last or t == now - lag:
                for i in range(size):
                    out[t, i] = belief[i]
            for i in range(size):
                earlier[i] = 0.0
            for j in range(size):
                for i in range(size):
                    earlier[i] += belief[j] * ring[t % lag, j, i]
            belief, earlier = earlier, belief
