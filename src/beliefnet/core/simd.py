"""Eight floats as one value, for kernels on matrices too small for BLAS or for vectorised loops.

Rows are padded to a multiple of `WIDTH`, so a row of a small matrix is one machine vector, and
one compiled kernel serves every size. LLVM splits the vector where registers are narrower.
A float may stand for a vector of equal floats anywhere but on the right of an operator.

Here each operation has its meaning, which the interpreter runs. `intrinsics.py` has its machine
instructions.
"""

from typing import Any

import numpy as np

from beliefnet.core.arrays import aligned_zeros
from beliefnet.core.jit import Intrinsic, kernel
from beliefnet.core.types import VECTOR_WIDTH, Floats

WIDTH = VECTOR_WIDTH
CANCELLED = 1e-11  # a sum this far below its terms is rounding error

Index = tuple[int, ...]


def padded(length: int) -> int:
    return -(-length // WIDTH) * WIDTH


def workspace(*shape: int) -> Floats:
    """Zeros whose rows are whole vectors, aligned to the cache's lines."""
    return aligned_zeros((*shape[:-1], padded(shape[-1])))


class _Vector(np.ndarray[Any, Any]):
    """A value, as a machine's vector is: `+=` changes no other name for it."""

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc]
        return self + other


def _lanes(array: Any, index: Index, count: int = WIDTH) -> Any:
    """A view of the entries that start at the index."""
    start = index[-1]
    return array[index[:-1]][start : start + min(max(count, 0), WIDTH)]


@Intrinsic
def load(array: Floats, index: Index) -> Floats:
    """The vector that starts there."""
    return _lanes(array, index).copy().view(_Vector)


@Intrinsic
def store(array: Floats, index: Index, value: Floats) -> None:
    _lanes(array, index)[:] = value


@Intrinsic
def load_some(array: Floats, index: Index, count: int) -> Floats:
    """For rows that are not padded: only the first `count` lanes are read; the others are 0."""
    found, value = _lanes(array, index, count), zeros()
    value[: len(found)] = found
    return value


@Intrinsic
def store_some(array: Floats, index: Index, count: int, value: Floats) -> None:
    place = _lanes(array, index, count)
    place[:] = np.broadcast_to(value, WIDTH)[: len(place)]


@Intrinsic
def store_int16(array: Any, index: Index, value: Floats) -> None:
    _lanes(array, index)[:] = value


@Intrinsic
def prefetch(array: Floats, index: Index, offset: int) -> None:
    """Ask for the entry `offset` places on, which need not exist. Masked loads do not ask."""


@Intrinsic
def zeros() -> Floats:
    return np.zeros(WIDTH).view(_Vector)


@Intrinsic
def size(value: Floats) -> Floats:
    """Absolute values."""
    return np.abs(value)


@Intrinsic
def if_greater(a: Floats, b: Floats, then: Floats, otherwise: Floats) -> Floats:
    return np.where(a > b, then, otherwise).view(_Vector)


@kernel(helper=True, inline=True)
def flush(value: Any, terms: Any) -> Any:
    """A sum, or zero if it cancelled among terms of this size."""
    return if_greater(CANCELLED * terms, size(value), 0.0, value)


@Intrinsic
def total(value: Floats) -> float:
    """The sum of the lanes."""
    return np.asarray(value).sum()


@Intrinsic
def popcount(word: np.uint64) -> int:
    """The number of bits that are set."""
    return int(word).bit_count()


popcount.steps = 1  # it makes no array
