"""The one decorator for compiled kernels, and their cache on disk.

A kernel takes contiguous arrays and scalars, alone or in named tuples, and is always called with
the same types.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import caching, event

from beliefnet.core import progress

F = TypeVar("F", bound=Callable[..., Any])


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(*, reorder: bool = False, inline: bool = False) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, *, reorder: bool = False, inline: bool = False) -> Any:
    """Compile a function on first use, and keep the result on disk.

    `reorder` lets sums be reassociated and fused, which vector code needs; NaN and infinities
    keep their meaning. `inline` is for small helpers that only other kernels call.
    """
    if function is None:
        return partial(kernel, reorder=reorder, inline=inline)
    compiled = numba.njit(  # type: ignore[call-overload]
        nogil=True,
        error_model="numpy",
        fastmath={"reassoc", "contract"} if reorder else False,
        forceinline=inline,
        no_cfunc_wrapper=True,
    )(function)
    with suppress(RuntimeError):  # with no writable folder, each process compiles for itself
        compiled._cache = _Cache(function)
    return compiled


class _Cache(caching.FunctionCache):
    """Numba's cache, keyed by all that is compiled in, and never a cause of failure.

    Numba's own key is the kernel's file alone, so it misses a change to a helper elsewhere.
    """

    def _open(self) -> None:
        # The key is in the files' names, so that no index can lead to older machine code.
        name = f"{self._impl.filename_base}.{_fingerprint(self._py_func)}"
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, name, source_stamp=None)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        self._open()
        try:
            return super().load_overload(sig, target_context)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run some time, and nothing else
            super().save_overload(sig, data)


def _fingerprint(function: Any) -> str:
    """A digest of the source files and the constants that a kernel reaches."""
    modules = {__name__}
    constants = set()
    reached = [function]
    for caller in reached:
        modules.add(caller.__module__)
        for name, value in _globals_of(caller):
            callee = getattr(value, "py_func", None)
            if callee is not None and callee not in reached:
                reached.append(callee)
            elif isinstance(value, int | float | str | tuple):
                constants.add(f"{name}={value!r}")
            elif _is_ours(getattr(value, "__module__", "")):  # a named tuple or an intrinsic
                modules.add(value.__module__)
    parts = [*map(_digest, sorted(modules)), *sorted(constants)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:12]


def _globals_of(function: Any) -> list[tuple[str, Any]]:
    """The global values that a function names, directly or as attributes of our modules."""
    names = _names_in(function.__code__)
    found = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
    for _, value in list(found):
        if isinstance(value, ModuleType) and _is_ours(value.__name__):
            found += [(name, vars(value)[name]) for name in names if name in vars(value)]
    # The fields of a named tuple that is only passed in are compiled in as well.
    return found + list(inspect.get_annotations(function).items())


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*inner)


def _is_ours(module: str) -> bool:
    return module.startswith("beliefnet.")


@cache
def _digest(module: str) -> str:
    return hashlib.sha256(Path(str(sys.modules[module].__file__)).read_bytes()).hexdigest()


class _Announcer(event.Listener):
    """Explains the pause of the first run."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        dispatcher = cast(dict[str, Any], started.data)["dispatcher"]
        if not self.announced and _is_ours(dispatcher.py_func.__module__):
            self.announced = True
            later = "later runs reuse them"
            if dispatcher.stats.cache_path is None:
                later = "set NUMBA_CACHE_DIR to a writable folder to keep them"
            progress.say(f"compiling kernels for this machine; {later}")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
