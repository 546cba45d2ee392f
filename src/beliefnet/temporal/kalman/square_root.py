"""The careful recursions, which keep a root S of each covariance S'S and never subtract two.

A row of S is what one independent standard normal source adds to the state. A step lists every
source as a row over the columns (sensors | next state | present sources) and rotates the rows to
a triangle. The smoother follows the same rotations back, so nothing is ever inverted.

An unknown start is a source of size `DIFFUSE`. Pivoting keeps such rows from swamping the others,
and sums that cancel are flushed to zero, so the result is the limit itself, to rounding error.
Flushing also finds the readings that singular noise makes redundant.

`spans`, `mean` and `spread` (here a root) are as in `covariance.py`.
"""

import math
from typing import Any

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, flush, load, size, store, zeros
from beliefnet.core.types import Floats, Ints

DIFFUSE = 2.0**400
INFINITE = 2.0**200  # a standard deviation past this comes from a diffuse source
_ROUNDING = 1e-14  # a smaller share of a variance, for each dimension, is taken as zero
_AGREE = 1e-8  # how closely a reading must match what is already certain

_FIRST: Any = np.int64(0)  # Numba would compile a helper anew for the literal


@kernel
def root_of(stack: Floats, index: int, out: Floats, top: int) -> None:
    """Write a root of a semi-definite matrix into `out` from row `top`, by pivoted Cholesky."""
    n = stack.shape[1]
    for i in range(n):
        for j in range(n):
            out[top + i, j] = 0.0
    for _ in range(n):
        pivot, share, rest = -1, _ROUNDING * n, 0.0
        for j in range(n):
            left = stack[index, j, j]
            for k in range(n):
                left -= out[top + k, j] * out[top + k, j]
            if out[top + j, j] == 0 and left > share * stack[index, j, j]:
                pivot, share, rest = j, left / stack[index, j, j], left
        if pivot < 0:
            return
        rest, whole = math.sqrt(rest), math.sqrt(stack[index, pivot, pivot])
        for j in range(n):
            if j != pivot and out[top + j, j] == 0:
                left = stack[index, pivot, j]
                for k in range(n):
                    left -= out[top + k, pivot] * out[top + k, j]
                floor = _ROUNDING * n * math.sqrt(stack[index, j, j]) * whole
                out[top + pivot, j] = left / rest if abs(left) > floor else 0.0
        out[top + pivot, pivot] = rest


@kernel
def _product(out: Floats, top: int, left: Floats, right: Floats, n: int, width: int) -> None:
    """(n by n) `left` times (n by `width`) `right`, into `out` from row `top`."""
    for i in range(n):
        for c in range(0, width, WIDTH):
            total = terms = zeros()
            for k in range(n):
                term = left[i, k] * load(right, (k, c))
                total += term
                terms += size(term)
            store(out, (top + i, c), flush(total, terms))


@kernel
def _reflect(w: Floats, top: int, bottom: int, j: int, width: int) -> bool:
    """Gather column `j` of the rows `top:bottom` into row `top`. False if it is all zero."""
    pivot, largest, square = top, 0.0, 0.0
    for k in range(top, bottom):
        square += w[k, j] * w[k, j]
        if abs(w[k, j]) > largest:
            pivot, largest = k, abs(w[k, j])
    if square < 1e-300:
        return False
    norm, lead = math.sqrt(square), w[pivot, j]
    sign, scale = math.copysign(1.0, lead), 1 / (norm + largest)
    low = j - j % WIDTH
    for c in range(low, width, WIDTH):
        row = load(w, (pivot, c))
        store(w, (pivot, c), load(w, (top, c)))
        store(w, (top, c), row)
    for c in range(low + (width - 1 - low) // WIDTH * WIDTH, low - 1, -WIDTH):  # column j goes last
        total = terms = zeros()
        for k in range(top, bottom):
            term = w[k, j] * load(w, (k, c))
            total += term
            terms += size(term)
        gathered = (1 / norm) * flush(total, terms)
        old = sign * load(w, (top, c))
        shift = scale * flush(gathered + old, size(old))
        store(w, (top, c), gathered)
        for k in range(top + 1, bottom):
            old = load(w, (k, c))
            store(w, (k, c), flush(old - w[k, j] * shift, size(old)))
    return True


@kernel
def _square(out: Floats, t: int, left: Floats, right: Floats, scratch: Floats) -> None:
    """out[t] = left' right, infinite where a diffuse source reaches."""
    n = out.shape[1]
    for i in range(n):
        for c in range(0, n, WIDTH):
            total = terms = zeros()
            for k in range(n):
                term = left[k, i] * load(right, (k, c))
                total += term
                terms += size(term)
            store(scratch, (0, c), flush(total, terms))
        for j in range(n):
            value = scratch[0, j]
            out[t, i, j] = value if abs(value) < INFINITE * INFINITE else value * math.inf


@kernel
def forward(
    w: Floats, maps: Floats, root: Floats, spans: Ints, y: Floats, pushes: Floats,
    moves: Ints, looks: Ints, transition: Floats, process: Floats, observation: Floats,
    noise: Floats, mean: Floats, spread: Floats, log_likelihood: Floats, means: Floats,
    covariances: Floats, links: Floats, slots: Ints,
) -> int:  # fmt: skip
    """Filter. Returns -1, or a step whose reading is impossible.

    If `links` has any length, `covariances` gets roots, and `links[slots[s] + t]` the 2n + 1 rows
    (A, E, b) by which the previous step's sources are u A + e E + b, where u are this step's
    sources and e are sources that no later reading sees.
    """
    n, p = mean.shape[1], y.shape[1]
    x = (p + WIDTH - 1) // WIDTH * WIDTH  # the first column of the state, then of the sources
    u = x + (n + WIDTH - 1) // WIDTH * WIDTH
    width = u + n if len(links) else u
    centre = 2 * n + p  # the rows before it are the sources: state, process noise, sensor noise
    move = look = -2
    for s in range(len(spans)):
        first = spans[s, 0]
        for t in range(spans[s, 1], spans[s, 2]):
            now = -1 if t == first else moves[t] if len(moves) else 0
            if move != now or look != (looks[t] if len(looks) else 0):
                move, look = now, looks[t] if len(looks) else 0
                _prepare(w, maps, root, x, move, look, transition, process, observation, noise)
            for i in range(n):
                for j in range(n):
                    root[i, j] = spread[s, i, j]
            _product(w, _FIRST, root, maps, n, u)
            for c in range(0, width, WIDTH):
                for k in range(0 if c >= u else n, centre + 1):
                    store(w, (k, c), load(maps, (k, c)))
            for i in range(n):
                w[centre, x + i] = mean[s, i] if t == first else pushes[t, i] if len(pushes) else 0
                for k in range(0 if t == first else n):
                    w[centre, x + i] += mean[s, k] * maps[k, x + i]
            for j in range(p):
                w[centre + 1, j] = 0.0  # the size of the terms of each predicted reading
                for i in range(n):
                    term = observation[look if len(observation) > 1 else 0, j, i] * w[centre, x + i]
                    w[centre, j] += term
                    w[centre + 1, j] += abs(term)

            top = _FIRST
            for j in range(p):
                error = y[t, j] - w[centre, j]
                if y[t, j] != y[t, j]:
                    continue
                if not _reflect(w, top, centre, j, width):
                    if abs(error) > _AGREE * (abs(y[t, j]) + w[centre + 1, j]):
                        return t
                    continue
                deviation = w[top, j]
                error /= deviation
                for i in range(j + 1, p):
                    w[centre + 1, i] += abs(error * w[top, i])
                for c in range(0, width, WIDTH):
                    store(w, (centre, c), load(w, (centre, c)) + error * load(w, (top, c)))
                deviation /= DIFFUSE if deviation > INFINITE else 1.0
                log_likelihood[s] -= 0.5 * error * error + math.log(deviation * math.tau**0.5)
                top += 1
            for i in range(n):
                mean[s, i] = w[centre, x + i]
                found = _reflect(w, top, centre, x + i, width)
                for j in range(n):
                    root[i, j] = spread[s, i, j] = w[top, x + j] if found and j >= i else 0.0
                for j in range(n if len(links) else 0):
                    links[slots[s] + t, i, j] = w[top, u + j] if found else 0.0
                    covariances[t, i, j] = root[i, j]
                top += found
            for i in range(n if len(links) else 0):
                links[slots[s] + t, 2 * n, i] = w[centre, u + i]
                found = _reflect(w, top, centre, u + i, width)
                for j in range(n):
                    links[slots[s] + t, n + i, j] = w[top, u + j] if found and j >= i else 0.0
                top += found
            for i in range(n if len(means) else 0):
                means[t, i] = mean[s, i]
            if len(covariances) and not len(links):
                _square(covariances, t, root, root, w)
    return -1


@kernel
def _prepare(
    w: Floats, maps: Floats, root: Floats, x: int, move: int, look: int,
    transition: Floats, process: Floats, observation: Floats, noise: Floats,
) -> None:  # fmt: skip
    """Fill `maps` with the rows of a step, the first n as if the state's root were the identity."""
    p, n = observation.shape[1], observation.shape[2]
    u, step = x + root.shape[1], move if len(transition) > 1 else 0
    for i in range(n):  # w maps a state to (sensors | state)
        for c in range(0, u, WIDTH):
            store(w, (i, c), 0.0)
        w[i, x + i] = maps[i, u + i] = 1.0
        for j in range(p):
            w[i, j] = observation[look if len(observation) > 1 else 0, j, i]
        for j in range(n):
            root[i, j] = transition[step, j, i] if move >= 0 else i == j
    _product(maps, _FIRST, root, w, n, u)
    if move >= 0:
        root_of(process, move if len(process) > 1 else 0, root, _FIRST)
    for i in range(n if move < 0 else 0):
        root[i, i] = 0.0
    _product(maps, n, root, w, n, u)
    root_of(noise, look if len(noise) > 1 else 0, maps, 2 * n)


@kernel
def backward(
    w: Floats, scratch: Floats, spans: Ints, mean: Floats, spread: Floats, means: Floats,
    covariances: Floats, links: Floats, slots: Ints, crosses: Floats,
) -> None:  # fmt: skip
    """Smooth in place. The state is the distribution of a step's sources, given every reading.

    If `crosses` has any length, `crosses[t]` gets the covariance of the states at t - 1 and t.
    """
    n = mean.shape[1]
    own, given, smoothed, earlier = scratch[0], scratch[1], scratch[2], scratch[3]
    for s in range(len(spans)):
        for t in range(spans[s, 2] - 1, spans[s, 1] - 1, -1):
            link = slots[s] + t
            for i in range(n):
                earlier[0, i] = links[link, 2 * n, i]
            for i in range(n):
                for j in range(n):
                    own[i, j], given[i, j] = spread[s, i, j], covariances[t, i, j]
                    means[t, j] += mean[s, i] * given[i, j]
                    earlier[0, j] += mean[s, i] * links[link, i, j]
            _product(smoothed, _FIRST, own, given, n, n)
            _square(covariances, t, smoothed, smoothed, given)
            for i in range(n):
                mean[s, i] = earlier[0, i]
                for j in range(n):
                    given[i, j], w[n + i, j] = links[link, i, j], links[link, n + i, j]
            _product(w, _FIRST, own, given, n, n)
            if len(crosses) and t > spans[s, 0]:
                for i in range(n):
                    for j in range(n):
                        given[i, j] = covariances[t - 1, i, j]
                _product(earlier, _FIRST, w, given, n, n)
                _square(crosses, t, earlier, smoothed, given)
            top = _FIRST
            for i in range(n):
                found = _reflect(w, top, 2 * n, i, n)
                for j in range(n):
                    spread[s, i, j] = w[top, j] if found and j >= i else 0.0
                top += found
