"""Numba, set up for a library: small machine code, one signature, and a cache that is safe."""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import codegen, compiler, event, registry, types

from beliefnet.core import progress
from beliefnet.core.interpreter import is_ours
from beliefnet.core.kernel_cache import KernelCache, KernelFiles


def dispatcher(
    function: Callable[..., Any],
    reorder: bool = False,
    inline: bool = False,
    helper: bool = False,
    linked: bool = False,
) -> Any:
    """What compiles the function on its first call. `jit.kernel` explains the options."""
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
    compiled.__class__ = _Dispatcher
    # With no writable folder, or no source file, each process compiles for itself.
    with suppress(RuntimeError, ValueError, OSError):
        compiled._cache = KernelCache(compiled)
    return compiled


def type_of(intrinsic: Any) -> Any:
    context = registry.cpu_target.typing_context
    context.refresh()
    return context.resolve_value_type(intrinsic)


class _Dispatcher(registry.CPUDispatcher):
    _cache: Any

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile it again for each constant that another kernel passes to it."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def compile(self, sig: Any) -> Any:
        """The collector would take a tenth of the time, and find little."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile(sig)
        finally:
            if collecting:
                gc.enable()

    @property
    def files(self) -> KernelFiles | None:
        return self._cache.files if isinstance(self._cache, KernelCache) else None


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
