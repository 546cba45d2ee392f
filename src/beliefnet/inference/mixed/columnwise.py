"""Loops over the columns of a block, which the interpreter takes in one turn.

In `for b in each(count)`, b is one column after another in machine code, and an array of them all
in the interpreter. So the body may not branch on a column's values, and no turn may read or write
what another writes. The other functions here stand in for those of Python that take no arrays.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from beliefnet.core.jit import Intrinsic, Kernel, kernel


class _StandIn(Intrinsic):
    """A function for the interpreter, in whose place compiled kernels call another."""

    def __init__(self, compiled: Any, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._compiled = compiled

    @property
    def native(self) -> Any:
        return self._compiled.native if isinstance(self._compiled, Kernel) else self._compiled


@partial(_StandIn, range)
def each(count: int) -> Iterable[Any]:
    return [np.arange(count)]


each.steps = 20  # for a body of a few NumPy calls


@kernel(inline=True, helper=True)
def _select(condition: bool, then: float, otherwise: float) -> float:
    return then if condition else otherwise


@partial(_StandIn, _select)
def where(condition: Any, then: Any, otherwise: Any) -> Any:
    return np.where(condition, then, otherwise)[()]


@partial(_StandIn, max)
def larger(a: Any, b: Any) -> Any:
    return np.where(b > a, b, a)[()]


@partial(_StandIn, np.uint64)
def unsigned(index: Any) -> Any:
    """An index that is not negative, so that machine code need not check for that."""
    return index
