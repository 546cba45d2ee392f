"""The one decorator for compiled kernels.

A kernel takes contiguous arrays and scalars, alone or in named tuples, and is always called with
the same types.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, TypeVar, cast, overload

import numba
from numba.core import codegen, compiler, event, registry, types

from beliefnet.core import progress
from beliefnet.core.kernel_cache import KernelCache, is_ours

F = TypeVar("F", bound=Callable[..., Any])


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(
    *, reorder: bool = False, inline: bool = False, helper: bool = False, linked: bool = False
) -> Callable[[F], F]: ...
def kernel(
    function: Any = None,
    /,
    *,
    reorder: bool = False,
    inline: bool = False,
    helper: bool = False,
    linked: bool = False,
) -> Any:
    """Compile a function on first use, and keep the result on disk.

    `reorder` lets sums be reassociated and fused, which vector code needs; NaN and infinities
    keep their meaning. `inline` copies a small function into the kernels that call it.
    A `helper` allocates and returns no array, and Python cannot call it. In exchange it compiles
    sooner and counts no references, so a hot loop may pass it named tuples of arrays.
    A `linked` one is a helper that becomes machine code only within the kernels that call it.
    Numba otherwise compiles it again at each level of calls, which is slow where they nest deeply.
    """
    if function is None:
        return partial(kernel, reorder=reorder, inline=inline, helper=helper, linked=linked)
    helper = helper or linked
    compiled = numba.njit(  # type: ignore[call-overload]
        nogil=True,
        error_model="numpy",
        fastmath={"reassoc", "contract"} if reorder else False,
        forceinline=inline,
        no_cfunc_wrapper=True,
        no_cpython_wrapper=helper,
        _nrt=not helper,
        pipeline_class=_LinkingCompiler if linked else compiler.Compiler,
    )(function)
    if compiled is function:  # NUMBA_DISABLE_JIT is set
        return function
    compiled.__class__ = _Helper if helper else _Kernel
    # With no writable folder, or no source file, each process compiles for itself.
    with suppress(RuntimeError, ValueError, OSError):
        compiled._cache = KernelCache(compiled)
    return compiled


class _Kernel(registry.CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile it again for each constant that another kernel passes to it."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class _Helper(_Kernel):
    """Has no entry point for Python, so an unchecked call would crash."""

    def __call__(self, *arguments: Any) -> NoReturn:
        raise TypeError(f"only kernels can call {self.py_func.__name__}")


class _LinkedLibrary(codegen.JITCodeLibrary):
    """Keeps its functions for callers to link to, and neither optimises nor emits them."""

    def _optimize_final_module(self) -> None:
        defined = list(self.get_defined_functions())
        for function in defined:
            function.linkage = "linkonce_odr"
        self._shared_module = self._final_module.clone()
        for function in defined:
            function.linkage = "available_externally"


class _LinkingCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _Announcer(event.Listener):
    """Explains the pause of the first run."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        dispatcher = cast(dict[str, Any], started.data)["dispatcher"]
        if not self.announced and is_ours(dispatcher.py_func.__module__):
            self.announced = True
            later = "later runs reuse them"
            if dispatcher.stats.cache_path is None:
                later = "set NUMBA_CACHE_DIR to a writable folder to keep them"
            progress.say(f"compiling kernels for this machine; {later}")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
