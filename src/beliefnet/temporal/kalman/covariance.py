"""The fast recursions: the filter on covariances, and the Bryson-Frazier smoother.

They subtract covariances, so they watch for cancellation and give up before it costs more than
four digits; `square_root.py` then takes those steps. While the matrices and the pattern of gaps
stay the same, a covariance that has converged to rounding error is not computed again.

Both kernels take the steps `spans[s]` = (first, begin, end) of each sequence `s`, where `first`
is the step at which it starts, and carry its state between calls in `mean[s]` and `spread[s]`.
They return -1, or how many steps into a sequence they gave up.
"""

import math
from typing import Any

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, load, load_some, prefetch, store, store_some, zeros
from beliefnet.core.types import Floats, Ints

KEPT = 1e-4  # the least share of a variance that may survive a subtraction
_STILL = 1e-14  # relative change below which a covariance has converged

# `(True,)` if every row is one vector, else `()`. Its length is part of a kernel's type, so small
# models get a version of their own in which the compiler knows the strides and the loops' bounds.
Small = tuple[bool, ...]

# The matrices of the workspace: zeros, the model's (T for transposed), the covariance _P, scratch
# and vectors. These are NumPy scalars, because Numba compiles a helper anew for each literal.
SLOTS = 15
_NUMBERS: Any = np.arange(SLOTS)
_0, _F, _FT, _Q, _H, _HT, _R, _P, _A, _B, _G, _K, _S, _N, _V = _NUMBERS
_MEAN, _STATE, _READING, _WEIGHT, _VARIANCE, _SEEN, _SCALE = _NUMBERS[:7]  # rows of _V
_PLAIN, _TURNED = _NUMBERS[:2] > 0


@kernel(inline=True)
def _product(
    w: Floats, out: int, base: int, sign: float, left: int, turned: bool, right: int,
    rows: int, inner: int, columns: int,
) -> None:  # fmt: skip
    """out = base + sign * left @ right, with `left` transposed if `turned`. `out` may be `base`."""
    for i in range(0, rows, 4):
        for c in range(0, columns, WIDTH):
            s0, s1 = load(w, (base, i, c)), load(w, (base, i + 1, c))
            s2, s3 = load(w, (base, i + 2, c)), load(w, (base, i + 3, c))
            for k in range(inner):
                row = sign * load(w, (right, k, c))
                s0 += (w[left, k, i] if turned else w[left, i, k]) * row
                s1 += (w[left, k, i + 1] if turned else w[left, i + 1, k]) * row
                s2 += (w[left, k, i + 2] if turned else w[left, i + 2, k]) * row
                s3 += (w[left, k, i + 3] if turned else w[left, i + 3, k]) * row
            store(w, (out, i, c), s0)
            store(w, (out, i + 1, c), s1)
            store(w, (out, i + 2, c), s2)
            store(w, (out, i + 3, c), s3)


@kernel(inline=True)
def _apply(w: Floats, out: int, row: int, matrix: int, inner: int, columns: int) -> None:
    """One row of _V times a matrix, into another row."""
    for c in range(0, columns, WIDTH):
        total = zeros()
        for k in range(inner):
            total += w[_V, row, k] * load(w, (matrix, k, c))
        store(w, (_V, out, c), total)


@kernel(inline=True)
def _add_row(w: Floats, to: int, i: int, factor: float, of: int, j: int, columns: int) -> None:
    for c in range(0, columns, WIDTH):
        store(w, (to, i, c), load(w, (to, i, c)) + factor * load(w, (of, j, c)))


@kernel(inline=True)
def _settle(w: Floats, to: int, of: int, n: int) -> bool:
    """Copy the lower triangle to both halves of `to`. True if that left it as it was."""
    still = True
    for i in range(n):
        room = _STILL * _STILL * w[of, i, i]
        for j in range(i + 1):
            change = w[of, i, j] - w[to, i, j]
            still &= change * change <= room * w[of, j, j]
            w[to, i, j] = w[to, j, i] = w[of, i, j]
    return still


@kernel
def _fetch(w: Floats, to: int, turned: int, stack: Floats, index: int) -> None:
    """Copy a matrix of a stack into the workspace, and its transpose."""
    for i in range(stack.shape[1]):
        for j in range(stack.shape[2]):
            w[to, i, j] = w[turned, j, i] = stack[index, i, j]


@kernel(inline=True)
def _update(w: Floats, n: int, p: int, first: bool, smoothing: bool) -> bool:
    """The covariance after _P into _A, by eliminating one sensor at a time. False if imprecise.

    Row j of _S, _G and _N then belongs to what sensor j adds to the sensors before it: its
    covariance with the sensors and with the state, and its row of the observation matrix.
    """
    if not first:
        _product(w, _B, _0, 1.0, _P, _PLAIN, _FT, n, n, n)
        _product(w, _A, _Q, 1.0, _F, _PLAIN, _B, n, n, n)
    for c in range(0, n, WIDTH):  # each predicted variance, were nothing to cancel in it
        total = zeros()
        for k in range(n):
            if first:
                store(w, (_A, k, c), load(w, (_P, k, c)))
            else:
                total += w[_P, k, k] * load(w, (_FT, k, c)) * load(w, (_FT, k, c))
        store(w, (_V, _SCALE, c), total)
    for i in range(n):
        w[_V, _SCALE, i] += w[_A, i, i]
    _product(w, _G, _0, 1.0, _H, _PLAIN, _A, p, n, n)
    _product(w, _S, _R, 1.0, _G, _PLAIN, _HT, p, n, p)
    if smoothing:
        for j in range(p):
            for c in range(0, n, WIDTH):
                store(w, (_N, j, c), load(w, (_H, j, c)))
    precise = True
    for j in range(p):
        variance = w[_S, j, j] if w[_V, _SEEN, j] else 1.0
        weight = w[_V, _SEEN, j] / variance  # a gap weighs nothing
        w[_V, _VARIANCE, j], w[_V, _WEIGHT, j] = variance, weight
        for i in range(j + 1, p):
            factor = -w[_S, j, i] * weight
            _add_row(w, _S, i, factor, _S, j, p)
            _add_row(w, _G, i, factor, _G, j, n)
            if smoothing:
                _add_row(w, _N, i, factor, _N, j, n)
        for c in range(0, n, WIDTH):
            store(w, (_K, j, c), weight * load(w, (_G, j, c)))
        scale = w[_R, j, j] + 1e-100
        for i in range(n):
            scale += w[_H, j, i] * w[_H, j, i] * w[_V, _SCALE, i]
        precise &= (variance > KEPT * scale * w[_V, _SEEN, j]) & (variance < 1e100)
    _product(w, _A, _A, -1.0, _G, _TURNED, _K, n, p, n)
    for i in range(n):
        precise &= (w[_A, i, i] >= KEPT * w[_V, _SCALE, i]) & (w[_A, i, i] < 1e100)
    return precise


@kernel
def forward(
    w: Floats, small: Small, spans: Ints, y: Floats, pushes: Floats, moves: Ints, looks: Ints,
    transition: Floats, process: Floats, observation: Floats, noise: Floats,
    mean: Floats, spread: Floats, log_likelihood: Floats, means: Floats, covariances: Floats,
    sources: Ints, gains: Floats, surprises: Floats,
) -> int:  # fmt: skip
    """Filter. Outputs of length zero are not wanted; the last three are for `backward`.

    `sources[t]` is the step that last computed a covariance, and only those steps fill `gains`
    (steps, 2, sensors, states) or, when smoothing, `covariances`. `gains` holds _N and _G, and
    `surprises` the innovations, all scaled to unit variance.
    """
    n, p = mean.shape[1], y.shape[1]
    if len(small) and not (w.shape[1] == w.shape[2] == WIDTH and 0 < n <= WIDTH and 0 < p <= WIDTH):
        return 0
    smoothing = len(sources) > 0
    move = look = -1
    for s in range(len(spans)):
        first, begin, end = spans[s, 0], spans[s, 1], spans[s, 2]
        if begin >= end:
            continue
        _fetch(w, _P, _P, spread, s)
        for i in range(n):
            w[_V, _MEAN, i] = mean[s, i]
        steady, source = False, begin
        total, volume = 0.0, 1.0  # a product of variances takes the place of most logarithms
        for t in range(begin, end):
            if move != (moves[t] if len(moves) else 0):
                steady, move = False, moves[t] if len(moves) else 0
                _fetch(w, _F, _FT, transition, move if len(transition) > 1 else 0)
                _fetch(w, _Q, _Q, process, move if len(process) > 1 else 0)
            if look != (looks[t] if len(looks) else 0):
                steady, look = False, looks[t] if len(looks) else 0
                _fetch(w, _H, _HT, observation, look if len(observation) > 1 else 0)
                _fetch(w, _R, _R, noise, look if len(noise) > 1 else 0)
            for j in range(p):
                seen = 1.0 if y[t, j] == y[t, j] else 0.0
                steady &= seen == w[_V, _SEEN, j]
                w[_V, _SEEN, j] = seen
            if not steady:
                if not _update(w, n, p, t == first, smoothing):
                    return t - first
                steady, source = _settle(w, _P, _A, n) and t > first, t
                for j in range(p if smoothing else 0):
                    root = math.sqrt(w[_V, _WEIGHT, j])
                    for c in range(0, n, WIDTH):
                        store_some(gains, (t, 0, j, c), n - c, root * load(w, (_N, j, c)))
                        store_some(gains, (t, 1, j, c), n - c, root * load(w, (_G, j, c)))

            if t > first:
                _apply(w, _STATE, _MEAN, _FT, n, n)
                for c in range(0, n if len(pushes) else 0, WIDTH):
                    store(
                        w,
                        (_V, _STATE, c),
                        load(w, (_V, _STATE, c)) + load_some(pushes, (t, c), n - c),
                    )
            for c in range(0, n, WIDTH):
                store(w, (_V, _MEAN, c), load(w, (_V, _STATE if t > first else _MEAN, c)))
            _apply(w, _READING, _STATE if t > first else _MEAN, _HT, n, p)
            for j in range(p):
                error = y[t, j] - w[_V, _READING, j] if w[_V, _SEEN, j] else 0.0
                _add_row(w, _V, _MEAN, error, _K, j, n)
                _add_row(w, _V, _READING, error * w[_V, _WEIGHT, j], _S, j, p)
                total += error * error * w[_V, _WEIGHT, j] + w[_V, _SEEN, j] * math.log(math.tau)
                volume *= w[_V, _VARIANCE, j]
                if not 1e-150 < volume < 1e150:
                    total, volume = total + math.log(volume), 1.0
                if smoothing:
                    surprises[t, j] = error * math.sqrt(w[_V, _WEIGHT, j])

            if smoothing:
                sources[t] = source
            for c in range(0, n if len(means) else 0, WIDTH):
                store_some(means, (t, c), n - c, load(w, (_V, _MEAN, c)))
            for i in range(n if len(covariances) and (source == t or not smoothing) else 0):
                for c in range(0, n, WIDTH):
                    store_some(covariances, (t, i, c), n - c, load(w, (_P, i, c)))
        log_likelihood[s] -= 0.5 * (total + math.log(volume))
        for i in range(n):
            mean[s, i] = w[_V, _MEAN, i]
            for j in range(n):
                spread[s, i, j] = w[_P, i, j]
    return -1


@kernel
def backward(
    w: Floats, small: Small, spans: Ints, moves: Ints, transition: Floats, mean: Floats,
    spread: Floats, means: Floats, covariances: Floats, sources: Ints, gains: Floats,
    surprises: Floats,
) -> int:  # fmt: skip
    """Turn the filtered means and covariances into smoothed ones, in place.

    The state is what later readings say: with r in `mean` and N in `spread`, a filtered (m, P)
    becomes (m + P r, P - P N P).
    """
    n, p = mean.shape[1], surprises.shape[1]
    if len(small) and not (w.shape[1] == w.shape[2] == WIDTH and 0 < n <= WIDTH and 0 < p <= WIDTH):
        return 0
    move = -1
    for s in range(len(spans)):
        first, begin, end = spans[s, 0], spans[s, 1], spans[s, 2]
        if begin >= end:
            continue
        _fetch(w, _N, _N, spread, s)
        for i in range(n):
            w[_V, _MEAN, i] = mean[s, i]
        steady, source = False, -1
        for t in range(end - 1, begin - 1, -1):
            if source != sources[t]:
                steady, source = False, sources[t]
                if move != (moves[t] if len(moves) else 0):
                    move = moves[t] if len(moves) else 0
                    _fetch(w, _F, _FT, transition, move if len(transition) > 1 else 0)
                for c in range(0, n, WIDTH):
                    for i in range(n):
                        store(w, (_P, i, c), load_some(covariances, (source, i, c), n - c))
                        prefetch(covariances, (source, i, c), -3 * n * n)
                    for j in range(p):
                        store(w, (_S, j, c), load_some(gains, (source, 0, j, c), n - c))
                        store(w, (_G, j, c), load_some(gains, (source, 1, j, c), n - c))
                        prefetch(gains, (source, 0, j, c), -6 * p * n)
                        prefetch(gains, (source, 1, j, c), -6 * p * n)
                # How the previous state's error shows in the innovations (_H) and lives on (_K).
                _product(w, _H, _0, 1.0, _S, _PLAIN, _F, p, n, n)
                _product(w, _K, _F, -1.0, _G, _TURNED, _H, n, p, n)
            if not steady:
                _product(w, _B, _0, 1.0, _N, _PLAIN, _P, n, n, n)
                _product(w, _Q, _P, -1.0, _P, _PLAIN, _B, n, n, n)
                _product(w, _B, _0, 1.0, _N, _PLAIN, _K, n, n, n)
                _product(w, _A, _0, 1.0, _H, _TURNED, _H, n, p, n)
                _product(w, _A, _A, 1.0, _K, _TURNED, _B, n, n, n)
                steady = _settle(w, _N, _A, n)
                for i in range(n):
                    if not w[_Q, i, i] >= KEPT * w[_P, i, i]:
                        return t - first
                    for j in range(i):
                        w[_Q, j, i] = w[_Q, i, j]

            _apply(w, _READING, _MEAN, _P, n, n)
            _apply(w, _STATE, _MEAN, _K, n, n)
            for c in range(0, n, WIDTH):
                total = load(w, (_V, _STATE, c))
                for j in range(p):
                    total += surprises[t, j] * load(w, (_H, j, c))
                store(w, (_V, _MEAN, c), total)
            for i in range(n):
                means[t, i] += w[_V, _READING, i]
                for c in range(0, n, WIDTH):
                    store_some(covariances, (t, i, c), n - c, load(w, (_Q, i, c)))
        for i in range(n):
            mean[s, i] = w[_V, _MEAN, i]
            for j in range(n):
                spread[s, i, j] = w[_N, i, j]
    return -1
