"""The square-root filter and smoother, which keep a root S of each covariance S'S.

A row of S is what one independent standard normal source adds to the state. A step lists every
source as a row over the columns (sensors | next state | present sources) and brings the rows to a
triangle by Householder reflections. The smoother follows those back, so no covariance is ever
subtracted or inverted.

An unknown start is a source of size `DIFFUSE`. Pivoting keeps such rows from swamping the others,
and sums that cancel are flushed to zero, so the result is the limit itself, to rounding error.
Flushing also finds the readings that singular noise makes redundant.

`spans` is as in `covariance.py`. There are n states and p sensors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.arrays import frozen
from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, flush, load, padded, size, store, workspace, zeros
from beliefnet.core.types import Floats, Ints
from beliefnet.temporal.kalman.system import FilterState, System, index_at, place_in

DIFFUSE = 2.0**400
INFINITE = 2.0**200  # a standard deviation past this comes from a diffuse source
_ROUNDING = 1e-14  # a smaller share of a variance, for each dimension, is taken as zero
_AGREE = 1e-8  # how closely a reading must match what is already certain

_FIRST: Any = np.int64(0)  # Numba would compile a helper anew for the literal


class Links(NamedTuple):
    """What the filter leaves for the smoother; empty if not wanted.

    `rows[offsets[s] + t]` has the 2n + 1 rows (A, E, b) by which the previous step's sources are
    u A + e E + b, where u are this step's sources and e are sources that no later reading sees.
    """

    rows: Floats
    offsets: Ints


NO_LINKS = Links(np.empty((0, 0, 0)), np.empty(0, np.int64))


class SquareRootFilter:
    """`forward` with its working memory."""

    def __init__(self, n: int, p: int) -> None:
        w, maps = workspace(2, 2 * n + p + 2, padded(p) + 2 * padded(n))
        self._memory = w, maps, workspace(n, n)

    def __call__(
        self, system: System, spans: Ints, y: Floats, state: FilterState, links: Links = NO_LINKS
    ) -> int:
        return forward(self._memory, system, spans, y, state, links)


def turns(n: int, p: int) -> int:
    """About how many turns of a kernel's loops one step takes."""
    return 250 * (n + p) ** 2


def root_of(matrix: Floats) -> Floats:
    """S with S'S equal to a semi-definite matrix, whose infinite variances are diffuse."""
    root = np.empty_like(matrix)
    _cholesky(frozen(np.minimum(matrix, DIFFUSE**2)[None]), _FIRST, root, _FIRST)
    return root


@kernel
def forward(
    memory: tuple[Floats, Floats, Floats],
    system: System,
    spans: Ints,
    y: Floats,
    state: FilterState,
    links: Links,
) -> int:
    """Filter. Returns -1, or a step whose reading is impossible.

    If links are wanted, `covariances` gets roots. The rows of `w` are the sources (state, process
    noise, sensor noise), then the mean at row 2n + p, then the size of the terms in that mean.
    """
    w, maps, root = memory
    F, Q, H, R, transition_index, observation_index, control_offsets = system
    mean, spread, log_likelihood, means, covariances = state
    rows, offsets = links
    n, p = mean.shape[1], y.shape[1]
    x = maps.shape[1] - 2 * root.shape[1]  # the first column of the state
    u = x + root.shape[1]  # and of the present sources
    width = u + n if len(rows) else u
    centre = 2 * n + p
    dynamics = sensors = -2
    for s in range(len(spans)):
        for t in range(spans[s, 1], spans[s, 2]):
            first = t == spans[s, 0]
            now = -1 if first else index_at(transition_index, t)
            if dynamics != now or sensors != index_at(observation_index, t):
                dynamics = now
                sensors = index_at(observation_index, t)
                _prepare(memory, F, Q, H, R, dynamics, sensors)
            predict_root(w, maps, root, spread, s, centre, width)
            predict_mean(w, maps, mean, control_offsets, s, t, x, centre, first)
            top, log_evidence = update(w, H, place_in(H, sensors), y, t, x, width)
            if top < 0:
                return t
            log_likelihood[s] += log_evidence
            for i in range(n):  # a triangle of the sources that are left is the new root
                mean[s, i] = w[centre, x + i]
                found = _reflect(w, top, centre, x + i, width)
                for j in range(n):
                    root[i, j] = spread[s, i, j] = w[top, x + j] if found and j >= i else 0.0
                if len(rows):
                    for j in range(n):
                        rows[offsets[s] + t, i, j] = w[top, u + j] if found else 0.0
                        covariances[t, i, j] = root[i, j]
                if found:
                    top += 1
            if len(rows):
                _link_unseen(w, rows, offsets[s] + t, top, centre, u)
            elif len(covariances):
                _square(covariances, t, root, root, w)
            if len(means):
                for i in range(n):
                    means[t, i] = mean[s, i]
    return -1


@kernel(linked=True)
def _prepare(
    memory: tuple[Floats, Floats, Floats],
    F: Floats,
    Q: Floats,
    H: Floats,
    R: Floats,
    dynamics: int,
    sensors: int,
) -> None:
    """Fill `maps` with the rows of a step, the first n as if the state's root were the identity.

    A negative `dynamics` is the start of a sequence, which no transition leads into.
    """
    w, maps, root = memory
    p, n = H.shape[1], H.shape[2]
    u = maps.shape[1] - root.shape[1]
    x = u - root.shape[1]
    for i in range(n):  # w maps a state to (sensors | state)
        for c in range(0, u, WIDTH):
            store(w, (i, c), 0.0)
        w[i, x + i] = maps[i, u + i] = 1.0
        for j in range(p):
            w[i, j] = H[place_in(H, sensors), j, i]
        for j in range(n):
            root[i, j] = F[place_in(F, dynamics), j, i] if dynamics >= 0 else i == j
    _product(maps, _FIRST, root, w, n, u)
    if dynamics >= 0:
        _cholesky(Q, place_in(Q, dynamics), root, _FIRST)
    else:
        for i in range(n):
            root[i, i] = 0.0
    _product(maps, n, root, w, n, u)
    _cholesky(R, place_in(R, sensors), maps, 2 * n)


@kernel(inline=True, linked=True)
def predict_root(
    w: Floats, maps: Floats, root: Floats, spread: Floats, s: int, centre: int, width: int
) -> None:
    """List the sources: the state's root carried forward, and the two noises. The mean is zero."""
    n, u = len(root), maps.shape[1] - root.shape[1]
    for i in range(n):
        for j in range(n):
            root[i, j] = spread[s, i, j]
    _product(w, _FIRST, root, maps, n, u)
    for c in range(0, width, WIDTH):
        for k in range(0 if c >= u else n, centre + 1):
            store(w, (k, c), load(maps, (k, c)))


@kernel(inline=True, linked=True)
def predict_mean(
    w: Floats, maps: Floats, mean: Floats, Bu: Floats, s: int, t: int, x: int, row: int, first: bool
) -> None:
    """F mean + B u into a row of `w`, or the mean itself at the first step."""
    for i in range(mean.shape[1]):
        if first:
            w[row, x + i] = mean[s, i]
            continue
        w[row, x + i] = Bu[t, i] if len(Bu) else 0.0
        for k in range(mean.shape[1]):
            w[row, x + i] += mean[s, k] * maps[k, x + i]


@kernel(inline=True, linked=True)
def update(
    w: Floats, H: Floats, place: int, y: Floats, t: int, x: int, width: int
) -> tuple[int, float]:
    """Condition on each reading in turn: gather its sources into one row, which it then settles.

    Returns the number of rows so used up, or -1 for an impossible reading, and the log density.
    """
    p, n = H.shape[1], H.shape[2]
    centre = 2 * n + p
    for j in range(p):
        w[centre + 1, j] = 0.0
        for i in range(n):
            term = H[place, j, i] * w[centre, x + i]
            w[centre, j] += term
            w[centre + 1, j] += abs(term)
    top, log_density = _FIRST, 0.0
    for j in range(p):
        if math.isnan(y[t, j]):
            continue
        innovation = y[t, j] - w[centre, j]
        if not _reflect(w, top, centre, j, width):  # the reading is already certain
            if abs(innovation) > _AGREE * (abs(y[t, j]) + w[centre + 1, j]):
                return -1, log_density
            continue
        deviation = w[top, j]
        innovation /= deviation
        for i in range(j + 1, p):
            w[centre + 1, i] += abs(innovation * w[top, i])
        for c in range(0, width, WIDTH):
            store(w, (centre, c), load(w, (centre, c)) + innovation * load(w, (top, c)))
        if deviation > INFINITE:
            deviation /= DIFFUSE
        log_density -= 0.5 * innovation * innovation + math.log(deviation * math.tau**0.5)
        top += 1
    return top, log_density


@kernel(inline=True, linked=True)
def _link_unseen(w: Floats, rows: Floats, link: int, top: int, centre: int, u: int) -> None:
    """The rows E and b of a link."""
    n = rows.shape[2]
    for i in range(n):
        rows[link, 2 * n, i] = w[centre, u + i]
        found = _reflect(w, top, centre, u + i, u + n)
        for j in range(n):
            rows[link, n + i, j] = w[top, u + j] if found and j >= i else 0.0
        if found:
            top += 1


@kernel
def backward(
    w: Floats, scratch: Floats, spans: Ints, state: FilterState, links: Links, crosses: Floats
) -> None:
    """Smooth in place. `state` carries the distribution of a step's sources, given all.

    If `crosses` has any length, `crosses[t]` gets the covariance of the states at t - 1 and t.
    """
    mean, spread, _, means, covariances = state
    rows, offsets = links
    n = mean.shape[1]
    own, given, smoothed, earlier = scratch[0], scratch[1], scratch[2], scratch[3]
    for s in range(len(spans)):
        for t in range(spans[s, 2] - 1, spans[s, 1] - 1, -1):
            for i in range(n):  # from the sources to the state, by its filtered root
                for j in range(n):
                    own[i, j] = spread[s, i, j]
                    given[i, j] = covariances[t, i, j]
                    means[t, j] += mean[s, i] * given[i, j]
            _product(smoothed, _FIRST, own, given, n, n)
            _square(covariances, t, smoothed, smoothed, given)
            step_back(w, own, given, mean, s, rows, offsets[s] + t)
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
                if found:
                    top += 1


@kernel(inline=True, linked=True)
def step_back(
    w: Floats, root: Floats, A: Floats, mean: Floats, s: int, rows: Floats, link: int
) -> None:
    """The previous step's sources: their mean u A + b, and in `w` their rows (root A, E)."""
    n = mean.shape[1]
    for j in range(n):
        w[0, j] = rows[link, 2 * n, j]
    for i in range(n):
        for j in range(n):
            A[i, j] = rows[link, i, j]
            w[n + i, j] = rows[link, n + i, j]
            w[0, j] += mean[s, i] * A[i, j]
    for j in range(n):
        mean[s, j] = w[0, j]
    _product(w, _FIRST, root, A, n, n)


@kernel
def _cholesky(stack: Floats, index: int, out: Floats, top: int) -> None:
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
        rest = math.sqrt(rest)
        deviation = math.sqrt(stack[index, pivot, pivot])
        for j in range(n):
            if j != pivot and out[top + j, j] == 0:
                left = stack[index, pivot, j]
                for k in range(n):
                    left -= out[top + k, pivot] * out[top + k, j]
                floor = _ROUNDING * n * math.sqrt(stack[index, j, j]) * deviation
                out[top + pivot, j] = left / rest if abs(left) > floor else 0.0
        out[top + pivot, pivot] = rest


@kernel(linked=True)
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


@kernel(linked=True)
def _reflect(w: Floats, top: int, bottom: int, j: int, width: int) -> bool:
    """Gather column `j` of the rows `top:bottom` into row `top`. False if it is all zero."""
    pivot, largest, square = top, 0.0, 0.0
    for k in range(top, bottom):
        square += w[k, j] * w[k, j]
        if abs(w[k, j]) > largest:
            pivot, largest = k, abs(w[k, j])
    if square < 1e-300:
        return False
    norm = math.sqrt(square)
    sign = math.copysign(1.0, w[pivot, j])
    scale = 1 / (norm + largest)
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


@kernel(linked=True)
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
