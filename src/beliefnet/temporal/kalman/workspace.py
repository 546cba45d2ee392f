"""The working memory of the covariance recursions, and arithmetic on its padded matrices."""

from typing import NamedTuple

from beliefnet.core import simd
from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH, load, store, store_some, zeros
from beliefnet.core.types import Floats
from beliefnet.temporal.kalman.system import place_in

_STEADY = 1e-14  # relative change below which a covariance has converged

# Numba compiles a kernel once for each type of its arguments, and a tuple's length is part of its
# type. So `len(narrow)` is a constant to the compiler, and narrow models get machine code of their
# own, in which `breaks_promise` has told it the strides and the bounds of the loops.
NarrowTag = tuple[bool, ...]
_NARROW, _ANY_SIZE = (True,), ()
_Shape = tuple[int, int, int]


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
    mean: Floats  # from here on, vectors. This is the filtered mean, or the smoother's r
    predicted: Floats
    reading: Floats  # the predicted one, or the smoother's P r
    seen: Floats  # 1 for a reading and 0 for a gap
    variance: Floats  # of each innovation
    precision: Floats  # its inverse, but 0 for a gap
    scale: Floats  # each predicted variance, as it would be if nothing cancelled in it


def allocate(n: int, p: int) -> tuple[Floats, NarrowTag]:
    """The first two arguments of both kernels. A model is narrow if every row is one vector."""
    side = simd.padded(max(n, p))
    return simd.workspace(19, side, side), _NARROW if side == WIDTH else _ANY_SIZE


@kernel(inline=True, linked=True)
def breaks_promise(memory: Floats, n: int, p: int) -> bool:
    """Never true of a narrow model; the test is there for the compiler to learn from."""
    return not (memory.shape[1] == memory.shape[2] == WIDTH and 0 < n <= WIDTH and 0 < p <= WIDTH)


@kernel(inline=True, linked=True)
def vectors(array: Floats, columns: int) -> range:
    """Where the vectors of a row start. Of a narrow model, the compiler sees that there is one."""
    return range(0, WIDTH if array.shape[-1] == WIDTH else columns, WIDTH)


@kernel(inline=True)
def views(m: Floats) -> Workspace:
    model = m[0], m[1], m[2], m[3], m[4], m[5], m[6]
    filtering = m[7], m[8], m[9], m[10], m[11], m[12], m[13]
    smoothing = m[14], m[15], m[16], m[17]
    rows = m[18, 0], m[18, 1], m[18, 2], m[18, 3], m[18, 4], m[18, 5], m[18, 6]
    return Workspace(*(model + filtering + smoothing + rows))


@kernel(inline=True, linked=True)
def resume(vector: Floats, matrix: Floats, mean: Floats, spread: Floats, s: int) -> None:
    for i in range(mean.shape[1]):
        vector[i] = mean[s, i]
        for j in range(mean.shape[1]):
            matrix[i, j] = matrix[j, i] = spread[s, i, j]


@kernel(inline=True, linked=True)
def suspend(vector: Floats, matrix: Floats, mean: Floats, spread: Floats, s: int) -> None:
    for i in range(mean.shape[1]):
        mean[s, i] = vector[i]
        for j in range(mean.shape[1]):
            spread[s, i, j] = matrix[i, j]


@kernel(inline=True, linked=True)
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


@kernel(inline=True, linked=True)
def product(
    out: Floats, base: Floats, sign: float, left: Floats, right: Floats, shape: _Shape
) -> None:
    """out = base + sign * left @ right, four rows at a time. `out` may be `base`."""
    rows, inner, columns = shape
    for i in range(0, rows, 4):
        for c in vectors(out, columns):
            s0, s1 = load(base, (i, c)), load(base, (i + 1, c))
            s2, s3 = load(base, (i + 2, c)), load(base, (i + 3, c))
            for k in range(inner):
                row = sign * load(right, (k, c))
                s0 += left[i, k] * row
                s1 += left[i + 1, k] * row
                s2 += left[i + 2, k] * row
                s3 += left[i + 3, k] * row
            store(out, (i, c), s0)
            store(out, (i + 1, c), s1)
            store(out, (i + 2, c), s2)
            store(out, (i + 3, c), s3)


@kernel(inline=True, linked=True)
def apply(out: Floats, vector: Floats, matrix: Floats, inner: int, columns: int) -> None:
    """out = vector @ matrix."""
    for c in vectors(out, columns):
        total = zeros()
        for k in range(inner):
            total += vector[k] * load(matrix, (k, c))
        store(out, (c,), total)


@kernel(inline=True, linked=True)
def add(to: Floats, factor: float, row: Floats, columns: int) -> None:
    for c in vectors(to, columns):
        store(to, (c,), load(to, (c,)) + factor * load(row, (c,)))


@kernel(inline=True, linked=True)
def scale(to: Floats, factor: float, row: Floats, columns: int) -> None:
    for c in vectors(to, columns):
        store(to, (c,), factor * load(row, (c,)))


@kernel(linked=True)
def fetch(to: Floats, transpose: Floats, stack: Floats, index: int) -> None:
    """Copy a matrix of a stack into the workspace, and its transpose."""
    place = place_in(stack, index)
    for i in range(stack.shape[1]):
        for j in range(stack.shape[2]):
            to[i, j] = transpose[j, i] = stack[place, i, j]


@kernel(inline=True, linked=True)
def write(stack: Floats, t: int, matrix: Floats, n: int) -> None:
    for i in range(n):
        for c in vectors(matrix, n):
            store_some(stack, (t, i, c), n - c, load(matrix, (i, c)))
