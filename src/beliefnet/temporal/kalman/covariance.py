"""The fast recursions: Kalman's filter on covariances, and the Bryson-Frazier smoother.

They subtract covariances, so they watch for cancellation and give up before it costs more than
four digits; `square_root.py` then takes those steps. While the matrices and the pattern of gaps
stay the same, a covariance that has reached its steady state is not computed again.

Both kernels take the steps `spans[s]` = (first, begin, end) of each sequence `s`, where `first`
is the step at which it starts. They return -1, or how many steps into a sequence they gave up.
There are n states and p sensors.
"""

import math
from typing import NamedTuple

from beliefnet.core.jit import kernel
from beliefnet.core.simd import load, load_some, prefetch, store, store_some, zeros
from beliefnet.core.types import Floats, Ints
from beliefnet.temporal.kalman import workspace as ws
from beliefnet.temporal.kalman.system import FilterState, System, index_at
from beliefnet.temporal.kalman.workspace import NarrowTag, Workspace

KEPT = 1e-4  # the least share of a variance that may survive a subtraction


class Innovations(NamedTuple):
    """What the filter leaves for the smoother, scaled to unit variance; empty if not wanted."""

    sources: Ints
    """The step that last computed a covariance. Only those fill `gains` and `covariances`."""
    gains: Floats
    """Z and HP, with shape (steps, 2, p, n)."""
    values: Floats


def turns(n: int, p: int) -> int:
    """About how many turns of a kernel's loops one step takes."""
    return 250 + 15 * (n + p) ** 2


@kernel
def forward(
    memory: Floats,
    narrow: NarrowTag,
    system: System,
    spans: Ints,
    y: Floats,
    state: FilterState,
    innovations: Innovations,
) -> int:
    """Filter."""
    F, Q, H, R, transition_index, observation_index, control_offsets = system
    mean, spread, log_likelihood, means, covariances = state
    sources, gains, values = innovations
    n, p = mean.shape[1], y.shape[1]
    if len(narrow) and ws.breaks_promise(memory, n, p):
        return 0
    w = ws.views(memory)
    smoothing = len(sources) > 0
    dynamics = sensors = -1
    for s in range(len(spans)):
        first, begin, end = spans[s, 0], spans[s, 1], spans[s, 2]
        if begin >= end:
            continue
        ws.resume(w.mean, w.P, mean, spread, s)
        steady = False
        source = begin
        deviance, determinant = 0.0, 1.0
        for t in range(begin, end):
            if dynamics != index_at(transition_index, t):
                dynamics = index_at(transition_index, t)
                ws.fetch(w.F, w.Ft, F, dynamics)
                ws.fetch(w.Q, w.Q, Q, dynamics)
                steady = False
            if sensors != index_at(observation_index, t):
                sensors = index_at(observation_index, t)
                ws.fetch(w.H, w.Ht, H, sensors)
                ws.fetch(w.R, w.R, R, sensors)
                steady = False
            steady &= _mark_gaps(w.seen, y, t)
            if not steady:
                predict_covariance(w, n, t == first)
                if not update_covariance(w, n, p, smoothing):
                    return t - first
                steady = ws.settle(w.P, w.pending, n) and t > first
                source = t
                if smoothing:
                    _keep_gains(w, gains, t, n, p)
            predict_mean(w, control_offsets, t, n, t == first)
            deviance, determinant = update_mean(w, y, values, t, n, deviance, determinant)
            if smoothing:
                sources[t] = source
            if len(means):
                for c in ws.vectors(w.mean, n):
                    store_some(means, (t, c), n - c, load(w.mean, (c,)))
            if len(covariances) and (source == t or not smoothing):
                ws.write(covariances, t, w.P, n)
        log_likelihood[s] -= 0.5 * (deviance + math.log(determinant))
        ws.suspend(w.mean, w.P, mean, spread, s)
    return -1


@kernel(inline=True, linked=True)
def predict_covariance(w: Workspace, n: int, first: bool) -> None:
    """pending = F P F' + Q, or P itself at the first step."""
    if not first:
        ws.product(w.scratch, w.zero, 1.0, w.P, w.Ft, (n, n, n))
        ws.product(w.pending, w.Q, 1.0, w.F, w.scratch, (n, n, n))
    for c in ws.vectors(w.mean, n):
        total = zeros()
        for k in range(n):
            if first:
                store(w.pending, (k, c), load(w.P, (k, c)))
            else:
                total += w.P[k, k] * load(w.Ft, (k, c)) * load(w.Ft, (k, c))
        store(w.scale, (c,), total)
    for i in range(n):
        w.scale[i] += w.pending[i, i]


@kernel(inline=True, linked=True)
def update_covariance(w: Workspace, n: int, p: int, smoothing: bool) -> bool:
    """pending -= (HP)' K, by eliminating one sensor at a time. False if precision was lost."""
    ws.product(w.HP, w.zero, 1.0, w.H, w.pending, (p, n, n))
    ws.product(w.S, w.R, 1.0, w.HP, w.Ht, (p, n, p))
    if smoothing:
        for j in range(p):
            ws.scale(w.Z[j], 1.0, w.H[j], n)
    precise = True
    for j in range(p):
        variance = w.S[j, j] if w.seen[j] else 1.0
        precision = w.seen[j] / variance
        w.variance[j] = variance
        w.precision[j] = precision
        for i in range(j + 1, p):
            factor = -w.S[j, i] * precision
            ws.add(w.S[i], factor, w.S[j], p)
            ws.add(w.HP[i], factor, w.HP[j], n)
            if smoothing:
                ws.add(w.Z[i], factor, w.Z[j], n)
        ws.scale(w.K[j], precision, w.HP[j], n)
        scale = w.R[j, j] + 1e-100
        for i in range(n):
            scale += w.H[j, i] * w.H[j, i] * w.scale[i]
        precise &= (variance > KEPT * scale * w.seen[j]) & (variance < 1e100)
    ws.product(w.pending, w.pending, -1.0, w.HP.T, w.K, (n, p, n))
    for i in range(n):
        precise &= (w.pending[i, i] >= KEPT * w.scale[i]) & (w.pending[i, i] < 1e100)
    return precise


@kernel(inline=True, linked=True)
def predict_mean(w: Workspace, control_offsets: Floats, t: int, n: int, first: bool) -> None:
    """predicted = F mean + B u, or the mean itself at the first step."""
    if first:
        ws.scale(w.predicted, 1.0, w.mean, n)
        return
    ws.apply(w.predicted, w.mean, w.Ft, n, n)
    if len(control_offsets):
        for c in ws.vectors(w.mean, n):
            offset = load_some(control_offsets, (t, c), n - c)
            store(w.predicted, (c,), load(w.predicted, (c,)) + offset)


@kernel(inline=True, linked=True)
def update_mean(
    w: Workspace, y: Floats, values: Floats, t: int, n: int, deviance: float, determinant: float
) -> tuple[float, float]:
    """mean = predicted + K' (y - H predicted). Minus twice the log-likelihood so far is
    `deviance` + log `determinant`: a running product takes the place of most logarithms."""
    p = y.shape[1]
    ws.scale(w.mean, 1.0, w.predicted, n)
    ws.apply(w.reading, w.predicted, w.Ht, n, p)
    for j in range(p):
        innovation = y[t, j] - w.reading[j] if w.seen[j] else 0.0
        ws.add(w.mean, innovation, w.K[j], n)
        ws.add(w.reading, innovation * w.precision[j], w.S[j], p)
        deviance += innovation * innovation * w.precision[j] + w.seen[j] * math.log(math.tau)
        determinant *= w.variance[j]
        if not 1e-150 < determinant < 1e150:
            deviance += math.log(determinant)
            determinant = 1.0
        if len(values):
            values[t, j] = innovation * math.sqrt(w.precision[j])
    return deviance, determinant


@kernel
def backward(
    memory: Floats,
    narrow: NarrowTag,
    system: System,
    spans: Ints,
    state: FilterState,
    innovations: Innovations,
) -> int:
    """Turn the filtered means and covariances into smoothed ones, in place.

    `state` carries what later readings say: r as its `mean`, and N as its `spread`.
    """
    F, transition_index = system.transition, system.transition_index
    r, N, _, means, covariances = state
    sources, gains, values = innovations
    n, p = r.shape[1], values.shape[1]
    if len(narrow) and ws.breaks_promise(memory, n, p):
        return 0
    w = ws.views(memory)
    dynamics = -1
    for s in range(len(spans)):
        first, begin, end = spans[s, 0], spans[s, 1], spans[s, 2]
        if begin >= end:
            continue
        ws.resume(w.mean, w.N, r, N, s)
        steady = False
        source = -1
        for t in range(end - 1, begin - 1, -1):
            if source != sources[t]:
                source = sources[t]
                if dynamics != index_at(transition_index, t):
                    dynamics = index_at(transition_index, t)
                    ws.fetch(w.F, w.Ft, F, dynamics)
                _recall_gains(w, covariances, gains, source, n, p)
                steady = False
            if not steady:
                if not smooth_covariance(w, n, p):
                    return t - first
                steady = ws.settle(w.N, w.pending, n)
            smooth_mean(w, means, values, t, n, p)
            ws.write(covariances, t, w.smoothed, n)
        ws.suspend(w.mean, w.N, r, N, s)
    return -1


@kernel(inline=True, linked=True)
def smooth_covariance(w: Workspace, n: int, p: int) -> bool:
    """smoothed = P - P N P, and pending = (ZF)' ZF + L' N L. False if precision was lost."""
    ws.product(w.scratch, w.zero, 1.0, w.N, w.P, (n, n, n))
    ws.product(w.smoothed, w.P, -1.0, w.P, w.scratch, (n, n, n))
    for i in range(n):
        if not w.smoothed[i, i] >= KEPT * w.P[i, i]:  # a reduction with & compiles to slow code
            return False
        for j in range(i):
            w.smoothed[j, i] = w.smoothed[i, j]
    ws.product(w.scratch, w.zero, 1.0, w.N, w.L, (n, n, n))
    ws.product(w.pending, w.zero, 1.0, w.ZF.T, w.ZF, (n, p, n))
    ws.product(w.pending, w.pending, 1.0, w.L.T, w.scratch, (n, n, n))
    return True


@kernel(inline=True, linked=True)
def smooth_mean(w: Workspace, means: Floats, values: Floats, t: int, n: int, p: int) -> None:
    """mean += P r, and then r = (ZF)' innovations + L' r."""
    ws.apply(w.reading, w.mean, w.P, n, n)
    ws.apply(w.predicted, w.mean, w.L, n, n)
    for c in ws.vectors(w.mean, n):
        total = load(w.predicted, (c,))
        for j in range(p):
            total += values[t, j] * load(w.ZF, (j, c))
        store(w.mean, (c,), total)
    for i in range(n):
        means[t, i] += w.reading[i]


@kernel(inline=True, linked=True)
def _keep_gains(w: Workspace, gains: Floats, t: int, n: int, p: int) -> None:
    for j in range(p):
        root = math.sqrt(w.precision[j])
        for c in ws.vectors(w.mean, n):
            store_some(gains, (t, 0, j, c), n - c, root * load(w.Z, (j, c)))
            store_some(gains, (t, 1, j, c), n - c, root * load(w.HP, (j, c)))


@kernel(inline=True, linked=True)
def _recall_gains(w: Workspace, covariances: Floats, gains: Floats, t: int, n: int, p: int) -> None:
    """P, Z and HP as the filter left them at step t; then ZF, and L = F - (HP)' ZF."""
    for c in ws.vectors(w.mean, n):
        for i in range(n):
            store(w.P, (i, c), load_some(covariances, (t, i, c), n - c))
            prefetch(covariances, (t, i, c), -3 * n * n)
        for j in range(p):
            store(w.Z, (j, c), load_some(gains, (t, 0, j, c), n - c))
            store(w.HP, (j, c), load_some(gains, (t, 1, j, c), n - c))
            prefetch(gains, (t, 0, j, c), -6 * p * n)
            prefetch(gains, (t, 1, j, c), -6 * p * n)
    ws.product(w.ZF, w.zero, 1.0, w.Z, w.F, (p, n, n))
    ws.product(w.L, w.F, -1.0, w.HP.T, w.ZF, (n, p, n))


@kernel(inline=True, linked=True)
def _mark_gaps(marks: Floats, y: Floats, t: int) -> bool:
    """Note which sensors have a reading. True if they are the same as at the step before."""
    same = True
    for j in range(y.shape[1]):
        seen = 0.0 if math.isnan(y[t, j]) else 1.0
        same &= seen == marks[j]
        marks[j] = seen
    return same
