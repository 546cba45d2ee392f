"""The working memory of the covariance recursions, and arithmetic on its padded matrices."""

from typing import NamedTuple

import numpy as np

from beliefnet.core import simd
from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, load, store, store_some, zeros
from beliefnet.core.types import Floats
from beliefnet.temporal.kalman.system import place_in

_STEADY = 1e-14  # relative change below which a covariance has converged

# These constants are NumPy scalars, because Numba compiles a helper anew for each literal.
PLAIN, TRANSPOSED = np.False_, np.True_

# Numba compiles a kernel once for each type of its arguments, and a tuple's length is part of its
# type. So `len(narrow)` is a constant to the compiler, and narrow models get machine code of their
# own, in which `breaks_promise` has told it the strides and the bounds of the loops.
NarrowTag = tuple[bool, ...]
_NARROW, _ANY_SIZE = (True,), ()


class Workspace(NamedTuple):
    """Views of one padded block of memory. A final t marks a transpose."""

    zero: Floats
    F: Floats
    Ft: Floats
    Q: Floats
    H: Floats
    Ht: Floats
    R: Floats
    P: Floats  # the filtered covariance
    pending: Floats  # the next P, or the next N, while it is computed
    scratch: Floats
    # The sensors are taken one at a time. Row j of these is about the innovation of sensor j,
    # which is what it adds to the sensors before it.
    S: Floats  # its covariance with the sensors
    HP: Floats  # its covariance with the state
    Z: Floats  # its row of the observation matrix
    K: Floats  # its Kalman gain
    N: Floats  # the variance of r, the smoother's summary of later readings
    ZF: Floats  # how the previous state's error shows in the innovations
    L: Floats  # and how it lives on
    smoothed: Floats
    vectors: Floats


# The rows of `vectors`. The smoother keeps r in MEAN. `SCALE` holds each predicted variance as it
# would be if nothing cancelled in it, and `PRECISION` is zero for a gap.
MEAN, PREDICTED, READING, PRECISION, VARIANCE, SEEN, SCALE = np.arange(7)


def allocate(n: int, p: int) -> tuple[Floats, NarrowTag]:
    """The first two arguments of both kernels. A model is narrow if every row is one vector."""
    side = simd.padded(max(n, p))
    return simd.workspace(
        len(Workspace._fields), side, side
    ), _NARROW if side == WIDTH else _ANY_SIZE


@kernel(inline=True, helper=True)
def breaks_promise(memory: Floats, n: int, p: int) -> bool:
    """Never true of a narrow model; the test is there for the compiler to learn from."""
    return not (memory.shape[1] == memory.shape[2] == WIDTH and 0 < n <= WIDTH and 0 < p <= WIDTH)


@kernel(inline=True)
def views(m: Floats) -> Workspace:
    model = m[0], m[1], m[2], m[3], m[4], m[5], m[6]
    filtering = m[7], m[8], m[9], m[10], m[11], m[12], m[13]
    smoothing = m[14], m[15], m[16], m[17]
    return Workspace(*(model + filtering + smoothing + (m[18],)))


@kernel(inline=True, helper=True)
def resume(vectors: Floats, matrix: Floats, mean: Floats, spread: Floats, s: int) -> None:
    for i in range(mean.shape[1]):
        vectors[MEAN, i] = mean[s, i]
        for j in range(mean.shape[1]):
            matrix[i, j] = matrix[j, i] = spread[s, i, j]


@kernel(inline=True, helper=True)
def suspend(vectors: Floats, matrix: Floats, mean: Floats, spread: Floats, s: int) -> None:
    for i in range(mean.shape[1]):
        mean[s, i] = vectors[MEAN, i]
        for j in range(mean.shape[1]):
            spread[s, i, j] = matrix[i, j]


@kernel(inline=True, helper=True)
def settle(to: Floats, of: Floats, n: int) -> bool:
    """Copy the lower triangle to both halves of `to`. True if that left it as it was."""
    steady = True
    for i in range(n):
        room = _STEADY * _STEADY * of[i, i]
        for j in range(i + 1):
            change = of[i, j] - to[i, j]
            steady &= change * change <= room * of[j, j]
            to[i, j] = to[j, i] = of[i, j]
    return steady


@kernel(inline=True, helper=True)
def product(
    out: Floats,
    base: Floats,
    sign: float,
    left: Floats,
    transposed: bool,
    right: Floats,
    rows: int,
    inner: int,
    columns: int,
) -> None:
    """out = base + sign * left @ right, four rows at a time. `out` may be `base`."""
    for i in range(0, rows, 4):
        for c in range(0, columns, WIDTH):
            s0, s1 = load(base, (i, c)), load(base, (i + 1, c))
            s2, s3 = load(base, (i + 2, c)), load(base, (i + 3, c))
            for k in range(inner):
                row = sign * load(right, (k, c))
                s0 += (left[k, i] if transposed else left[i, k]) * row
                s1 += (left[k, i + 1] if transposed else left[i + 1, k]) * row
                s2 += (left[k, i + 2] if transposed else left[i + 2, k]) * row
                s3 += (left[k, i + 3] if transposed else left[i + 3, k]) * row
            store(out, (i, c), s0)
            store(out, (i + 1, c), s1)
            store(out, (i + 2, c), s2)
            store(out, (i + 3, c), s3)


@kernel(inline=True, helper=True)
def apply(vectors: Floats, out: int, row: int, matrix: Floats, inner: int, columns: int) -> None:
    """One row of `vectors` times a matrix, into another row."""
    for c in range(0, columns, WIDTH):
        total = zeros()
        for k in range(inner):
            total += vectors[row, k] * load(matrix, (k, c))
        store(vectors, (out, c), total)


@kernel(inline=True, helper=True)
def add_row(to: Floats, i: int, factor: float, of: Floats, j: int, columns: int) -> None:
    for c in range(0, columns, WIDTH):
        store(to, (i, c), load(to, (i, c)) + factor * load(of, (j, c)))


@kernel(helper=True)
def fetch(to: Floats, transpose: Floats, stack: Floats, index: int) -> None:
    """Copy a matrix of a stack into the workspace, and its transpose."""
    place = place_in(stack, index)
    for i in range(stack.shape[1]):
        for j in range(stack.shape[2]):
            to[i, j] = transpose[j, i] = stack[place, i, j]


@kernel(inline=True, helper=True)
def write(stack: Floats, t: int, matrix: Floats, n: int) -> None:
    for i in range(n):
        for c in range(0, n, WIDTH):
            store_some(stack, (t, i, c), n - c, load(matrix, (i, c)))
