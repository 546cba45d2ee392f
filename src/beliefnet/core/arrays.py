"""Checked, read-only arrays for immutable models, and small operations on arrays."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from beliefnet.core.errors import ModelError, TooLarge
from beliefnet.core.types import Array, Floats, Ints

SUM_TOLERANCE = 1e-3  # rounded tables, such as 0.3333 three times, are renormalised
MAX_TABLE_ENTRIES = 1 << 26
_CACHE_LINE = 64  # bytes


def numbers(values: ArrayLike, what: str, *, signed: bool = False) -> Floats:
    """A read-only copy of finite numbers, none negative unless `signed`."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{what} must be a rectangular array of numbers") from error
    if array.size:
        low, high = array.min(), array.max()
        if not (math.isfinite(low) and math.isfinite(high)):
            raise ModelError(f"{what} holds a value that is not finite")
        if low < 0 and not signed:
            raise ModelError(f"{what} holds the negative value {low:g}")
    array.flags.writeable = False
    return array


def distributions(values: ArrayLike, what: str, axes: Sequence[str] = ()) -> Floats:
    """A read-only copy whose last axis holds probability distributions. `axes` names the others."""
    array = numbers(values, what)
    if array.ndim == 0 or array.size == 0:
        raise ModelError(f"{what} must hold at least one row of probabilities")
    sums = array.sum(axis=-1, keepdims=True)
    error = np.abs(sums - 1)
    worst = error.max()
    if worst > SUM_TOLERANCE * (1 + 1e-9):
        row = [int(i) for i in np.argwhere(error > SUM_TOLERANCE)[0][:-1]]
        where = f"row {row} of " if row else ""
        if row and len(row) == len(axes):
            states = (f"state {i + 1} of {name!r}" for i, name in zip(row, axes))
            where = f"row {row} ({', '.join(states)}) of "
        raise ModelError(f"{where}{what} sums to {sums[tuple(row)][0]:.6g}, not 1")
    if worst > 1e-13:  # rows that are already right keep their bits through a save and a load
        array = np.where(error > 1e-13, array / sums, array)
        array.flags.writeable = False
    return array


def check_table_size(name: str, shape: Iterable[int]) -> None:
    """Refuse a full table that is too large, before it is allocated."""
    entries = math.prod(map(int, shape))
    if entries > MAX_TABLE_ENTRIES:
        count = f"{entries:,}" if entries < 10**18 else f"1e{math.log10(entries):.0f}"
        raise TooLarge(
            f"a full table for {name!r} would have {count} entries, past the limit of "
            f"{MAX_TABLE_ENTRIES:,}; give it fewer parents, or a compact form such as NoisyOr"
        )


def offsets(lengths: Sequence[int] | Ints) -> Ints:
    """Where each of these pieces starts when they are laid end to end, and where the last ends."""
    result = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=result[1:], dtype=np.int64)
    return result


def normalised(counts: Floats) -> Floats:
    """Distributions along the last axis, proportional to `counts`. An empty row is uniform."""
    filled = np.where(counts.any(axis=-1, keepdims=True), counts, 1.0)
    return filled / filled.sum(axis=-1, keepdims=True)


def log(probabilities: Floats) -> Floats:
    """The logarithm, with -inf for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def log_softmax(scores: Floats) -> Floats:
    """Log probabilities along the last axis, from log odds."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles a kernel once for these, and again for writable arrays."""
    view = array.view()
    view.flags.writeable = False
    return view


def aligned_zeros(shape: Sequence[int], dtype: DTypeLike = np.float64) -> Array:
    """Zeros that start on a cache line; a vector load that straddles two costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    skip = -memory.ctypes.data % _CACHE_LINE
    return memory[skip : skip + size].view(dtype).reshape(shape)
