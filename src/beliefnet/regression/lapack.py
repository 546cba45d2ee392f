"""LAPACK's triangular routines, called without the interpreter lock, which SciPy's wrappers hold.

Each works in place, on lower triangles, in single or double precision. Arrays are in Fortran order.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cython_blas as blas
from scipy.linalg import cython_lapack as lapack

from beliefnet.core.types import Array

_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}


def factorise(matrix: Array) -> bool:
    """Cholesky's factorisation. False if the matrix is not positive definite."""
    size, failed, zero = len(matrix), np.zeros(1, np.intc), np.zeros(1, matrix.dtype)
    _call(lapack, "potrf", matrix.dtype, b"L", size, matrix, size, failed)
    _call(lapack, "laset", matrix.dtype, b"U", size, size - 1, zero, zero, matrix[:, 1:], size)
    return not failed[0]


def invert(triangle: Array) -> None:
    size, failed = len(triangle), np.zeros(1, np.intc)
    _call(lapack, "trtri", triangle.dtype, b"L", b"N", size, triangle, size, failed)


def times_transposed(matrix: Array, triangle: Array) -> None:
    """matrix @= triangle.T, in half the operations."""
    rows, size = matrix.shape
    form = b"R", b"L", b"T", b"N"  # on the right, lower, transposed, with its own diagonal
    one, stride = np.ones(1, matrix.dtype), max(rows, 1)
    _call(blas, "trmm", matrix.dtype, *form, rows, size, one, triangle, size, matrix, stride)


def _call(library: ModuleType, name: str, dtype: np.dtype, *arguments: Array | int | bytes) -> None:
    routine = _routine(library, _PREFIXES[dtype] + name, len(arguments))
    routine(*map(_pointer, arguments))


def _pointer(argument: Array | int | bytes) -> object:
    if isinstance(argument, np.ndarray):
        assert argument.flags.f_contiguous
        return argument.ctypes.data
    return ctypes.byref(ctypes.c_int(argument)) if isinstance(argument, int) else argument


@cache
def _routine(library: ModuleType, name: str, arguments: int) -> Callable[..., None]:
    address = get_cython_function_address(library.__name__, name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)
