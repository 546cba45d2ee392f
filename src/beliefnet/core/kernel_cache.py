"""Compiled kernels on disk, keyed by all that is compiled in, and never a cause of failure.

Numba's own key is the kernel's file alone, so it misses a change to a helper elsewhere. Its index
of numbered files can also lead to the wrong one, after a full disk or a race between processes.
Here the whole key is in a file's name, and a checksum is in the file.
"""

import hashlib
import inspect
import math
import os
import pickle
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, EnumType
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize, types
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import Signature

from beliefnet.core.interpreter import is_compilable, is_ours, names_in

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_STALE_AFTER = 24 * 3600  # seconds; until then, a process with the older code may still want it


class KernelCache(caching.FunctionCache):
    """Numba chooses the folder, and turns machine code into a value to pickle."""

    def __init__(self, kernel: Dispatcher) -> None:
        super().__init__(kernel.py_func)
        self.files = KernelFiles(Path(self._cache_path), kernel)
        self._cache_file: Any = self.files
        for value in list(kernel.py_func.__globals__.values()):
            _source_of(value)  # now, since an upgrade may replace the files under this process

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run some time, and nothing else
            super().save_overload(sig, data)


class KernelFiles:
    """One kernel's files: NAME-CODE-VARIANT.nbc, a variant being a signature and a processor.

    Until there is one, NAME-CODE-steps holds what earlier runs left of the interpreter's allowance.
    """

    def __init__(self, folder: Path, kernel: Dispatcher) -> None:
        self.folder, self.kernel = folder, kernel
        name = kernel.py_func.__qualname__.replace("<", "").replace(">", "")
        self.name = f"{kernel.py_func.__module__}.{name}.{sys.implementation.cache_tag}"

    @cached_property
    def _prefix(self) -> str:
        versions = numba.__version__, llvmlite.__version__, np.__version__
        return f"{self.name}-{_fingerprint(versions, self.kernel)}-"

    def _path(self, key: tuple[Any, ...]) -> Path:
        signature, processor = key[:2]
        variant = _fingerprint(signature, processor, vars(numba.config)["BOUNDSCHECK"])
        return self.folder / f"{self._prefix}{variant}.nbc"

    def load(self, key: tuple[Any, ...]) -> Any:
        content = self._path(key).read_bytes()
        checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(pickled) if hashlib.sha256(pickled).digest() == checksum else None

    def save(self, key: tuple[Any, ...], data: Any) -> None:
        pickled = serialize.dumps(data)
        _write(self._path(key), hashlib.sha256(pickled).digest() + pickled)
        for other in self.folder.glob(f"{self.name}-*"):
            is_old = time.time() - other.stat().st_mtime > _STALE_AFTER
            if is_old and not other.name.startswith(self._prefix):
                other.unlink()

    def steps_left(self) -> float:
        if any(self.folder.glob(f"{self._prefix}*.nbc")):
            return 0
        try:
            return int(self._steps.read_bytes())
        except (OSError, ValueError):
            return math.inf

    def keep_steps_left(self, steps: float) -> None:
        with suppress(OSError):
            if 0 < steps < self.steps_left():
                _write(self._steps, b"%d" % steps)

    @property
    def _steps(self) -> Path:
        return self.folder / f"{self._prefix}steps"

    def flush(self) -> None:
        for path in self.folder.glob(f"{self._prefix}*"):
            path.unlink(missing_ok=True)


def _write(path: Path, content: bytes) -> None:
    unfinished = path.with_suffix(f".{os.getpid()}")
    try:
        unfinished.write_bytes(content)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _fingerprint(*values: object) -> str:
    return hashlib.sha256(repr(list(_describe(values, set()))).encode()).hexdigest()[:16]


def _describe(value: Any, seen: set[object]) -> Iterator[object]:
    """All that Numba may compile in from a value, in terms that are the same in every process."""
    inside: Iterable[object] = ()
    if is_compilable(value):
        value = value.native
    match value:
        case Enum():
            inside = value.name, value.value
        case np.ndarray() | np.generic():
            yield value.dtype, value.shape, value.tobytes()
        case None | int() | float() | complex() | str() | bytes() | np.dtype():
            yield value
        case tuple():
            yield len(value), getattr(value, "_fields", None)
            inside = value
        case set() | frozenset():
            yield sorted(map(repr, value))
        case types.BaseTuple():
            inside = getattr(value, "instance_class", None), tuple(getattr(value, "types", ()))
        case types.Type() | Signature():
            yield str(value)
        case EnumType():
            inside = value.__members__.items()
        case type() if hasattr(value, "_fields"):
            yield value.__module__, value.__qualname__, value._fields
            inside = getattr(value, "_field_defaults", {}).values()
        case CodeType():
            yield value.co_code, value.co_names, value.co_varnames
            inside = value.co_consts
        case Dispatcher():
            inside = *sorted(value.targetoptions.items()), *_reached_by(value.py_func, seen)
        case _:  # an intrinsic of ours is defined by its whole file, and a library by its version
            yield getattr(value, "__name__", None)
            if source := _source_of(value):
                inside = source, *_reached_by(inspect.unwrap(value), seen)
    for item in inside:
        yield from _describe(item, seen)


def _reached_by(function: Any, seen: set[object]) -> list[object]:
    """A function's code, and the values that it names, directly or through modules of ours."""
    if not isinstance(function, FunctionType):
        return []
    if function in seen:
        return [function.__module__, function.__qualname__]
    seen.add(function)
    reached: list[object] = [function.__code__, function.__defaults__]
    reached += [cell.cell_contents for cell in function.__closure__ or ()]
    names = sorted(names_in(function.__code__))
    namespaces = [function.__globals__]
    for namespace in namespaces:
        for value in (namespace[name] for name in names if name in namespace):
            if not isinstance(value, ModuleType):
                reached.append(value)
            elif is_ours(value.__name__) and all(vars(value) is not old for old in namespaces):
                namespaces.append(vars(value))
    return reached


def _source_of(value: object) -> bytes | None:
    """A digest of the file that a module, function or class of ours came from."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return _digest(name) if is_ours(name) else None


@cache
def _digest(name: str) -> bytes:
    module: Any = sys.modules[name]  # its loader reads zip files and bytecode too
    return hashlib.sha256(module.__loader__.get_data(module.__file__)).digest()
