"""The one decorator for kernels, and the choice between interpreting and compiling them.

A kernel takes contiguous arrays and scalars, alone or in named tuples, and is always called with
the same types. Machine code that is on disk is used. Where there is none, a kernel is interpreted
until that has cost half of what compiling would, over all runs. So a small job does not wait for
Numba, and one that is run again and again ends up compiled.
"""

import atexit
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial, update_wrapper
from typing import Any, TypeVar, overload

from beliefnet.core import interpreter
from beliefnet.core.interpreter import Allowance, Declined

F = TypeVar("F", bound=Callable[..., Any])

# Steps of the interpreter that take as long as loading Numba, and half as long as compiling.
_STEPS_TO_LOAD = 500_000
_STEPS_PER_KERNEL = 350_000
_STEPS_PER_INSTRUCTION = 750

_disabled = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"

_before_loading = Allowance(0)


def expect_one_question() -> None:
    """Say that the process will end soon, so that even loading Numba may not pay."""
    if "numba" not in sys.modules:
        _before_loading.steps = _STEPS_TO_LOAD


def expect_steps(function: Any, steps: float) -> None:
    """Say about how many turns of loops a kernel is to take, over its coming calls.

    If the interpreter would have to give up on the way, it does not start.
    """
    undecided = function._run == function._choose and not _disabled
    if undecided and steps > _STEPS_PER_KERNEL and steps > function._before_compiling.steps:
        function._run = function.native


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(
    *, reorder: bool = False, inline: bool = False, helper: bool = False, linked: bool = False
) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: bool) -> Any:
    """Compile a function once that pays, and keep the result on disk.

    `reorder` lets sums be reassociated and fused, which vector code needs; NaN and infinities
    keep their meaning. `inline` copies a small function into the kernels that call it.
    A `helper` allocates and returns no array, and Python cannot call it. In exchange it compiles
    sooner and counts no references, so a hot loop may pass it named tuples of arrays.
    A `linked` one is a helper that becomes machine code only within the kernels that call it.
    Numba otherwise compiles it again at each level of calls, which is slow where they nest deeply.
    """
    if function is None:
        return partial(kernel, **options)
    return Kernel(function, options)


class Kernel:
    """Stands for Numba's dispatcher, which is made only when it is needed."""

    steps = 0  # for a call in the interpreter, beside those of its loops

    def __init__(self, function: Callable[..., Any], options: dict[str, bool]) -> None:
        update_wrapper(self, function)
        self.function, self.options = function, options
        self._run: Callable[..., Any] = self._choose

    def __call__(self, *arguments: Any) -> Any:
        return self._run(*arguments)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @cached_property
    def native(self) -> Any:
        from beliefnet.core import compiler

        _before_loading.steps = 0
        return compiler.dispatcher(self.function, **self.options)

    @property
    def _numba_type_(self) -> Any:
        """How Numba sees it, when another kernel calls it."""
        return self.native._numba_type_

    @cached_property
    def _before_compiling(self) -> Allowance:
        size = interpreter.instructions(self.function)
        allowance = Allowance(_STEPS_PER_KERNEL + _STEPS_PER_INSTRUCTION * size)
        if files := self.native.files:
            allowance.steps = min(allowance.steps, files.steps_left())
            atexit.register(lambda: files.keep_steps_left(allowance.steps))
        return allowance

    def _choose(self, *arguments: Any) -> Any:
        if self.options.get("helper") or self.options.get("linked"):
            raise TypeError(f"only kernels can call {self.function.__name__}")
        if _disabled:
            return interpreter.run(self.function, arguments)
        if os.environ.get("BELIEFNET_COMPILE") != "1":
            with suppress(Declined):
                return interpreter.attempt(self.function, arguments, _before_loading)
            with suppress(Declined):
                return interpreter.attempt(self.function, arguments, self._before_compiling)
        self._run = self.native
        return self._run(*arguments)


class Intrinsic:
    """A function that compiled kernels find in `intrinsics.py`, as machine instructions."""

    steps = 5  # for a call in the interpreter

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @cached_property
    def native(self) -> Any:
        from beliefnet.core import intrinsics

        return getattr(intrinsics, self.function.__name__)

    @cached_property
    def _numba_type_(self) -> Any:
        from beliefnet.core import compiler

        return compiler.type_of(self.native)
