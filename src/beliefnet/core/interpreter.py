"""Runs a kernel as plain Python, with the arithmetic that it has when it is compiled.

Three things differ, and are made alike: Numba widens small numbers before it computes, its `math`
gives NaN and infinities where Python's raises, and its records have their fields as attributes.
A fourth is for kernels to avoid: NumPy takes the sum of two truth values for their "or".

Work is counted in steps, which are turns of `range` loops, the slower kinds of look-up, and vector
operations. So the clock decides nothing.
"""

import builtins
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

_STEPS_PER_ARRAY = 10  # to copy it there and back, and
_BYTES_PER_STEP = 500

_ALLOCATORS = ("empty", "zeros", "ones", "full")
_SMALL_INTEGERS = {np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32}
_NARROW_FLOATS = {float, np.float32}
_IEEE: dict[str, Callable[[Any], Any]] = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "sqrt": np.sqrt,
    "lgamma": lambda _: math.inf,
}

_running = threading.local()


class Declined(Exception):
    """The call is for the compiler. Its arguments are as they were."""


@dataclass
class Allowance:
    steps: float

    def spend(self, steps: float) -> None:
        self.steps -= steps
        if self.steps <= 0:
            raise Declined


def run(function: Any, arguments: tuple[Any, ...], allowance: Allowance | None = None) -> Any:
    _running.allowance = allowance or Allowance(math.inf)
    read = {id(item): _as_numba_reads(item) for item in _leaves(arguments)}  # each array once
    with np.errstate(all="ignore"):
        result = _plain_versions(function)[function](*_mapped(lambda it: read[id(it)], arguments))
    return _mapped(_as_numba_returns, result)


def attempt(function: Any, arguments: tuple[Any, ...], allowance: Allowance) -> Any:
    """Run on copies of the arrays, and keep the changes only if the allowance lasts."""
    allowance.spend(1)
    arrays = {id(item): item for item in _leaves(arguments) if _can_change(item)}
    for array in arrays.values():
        allowance.spend(_STEPS_PER_ARRAY + array.nbytes / _BYTES_PER_STEP)
    bounds = sorted(map(byte_bounds, arrays.values()))
    if any(end > start for (_, end), (start, _) in pairwise(bounds)):
        raise Declined  # copies would not share their memory
    before = {key: array.copy() for key, array in arrays.items()}
    after = {key: array.copy() for key, array in before.items()}
    copies = _mapped(lambda item: after.get(id(item), item), arguments)
    try:
        result = run(function, copies, allowance)
    except Exception as error:  # Python refuses some things that a machine does, such as 1.0 / 0.0
        raise Declined from error
    for key, array in arrays.items():
        # Only what changed: other threads may have filled in other parts meanwhile.
        entries = np.dtype(f"{'V' if array.dtype.names else 'u'}{array.itemsize}")
        changed = before[key].view(entries) != after[key].view(entries)
        array[changed] = after[key][changed]
    return result


def instructions(function: Any) -> int:
    """How much there is to compile, in a kernel and all that it calls."""
    return sum(len(each.__code__.co_code) // 2 for each in _plain_versions(function))


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that some code names."""
    inner = (names_in(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*inner)


def is_compilable(value: object) -> bool:
    """Whether it is a kernel or an intrinsic."""
    return hasattr(type(value), "native")


def is_ours(module: object) -> bool:
    return isinstance(module, str) and module.startswith("beliefnet.")


@cache
def _plain_versions(kernel: FunctionType) -> dict[FunctionType, FunctionType]:
    """The code of a kernel and of all that it calls, among globals that lead to no compiler."""
    versions: dict[FunctionType, FunctionType] = {}

    def plain(function: FunctionType) -> FunctionType:
        if function not in versions:
            code, defaults = function.__code__, function.__defaults__
            namespace: dict[str, Any] = {"__builtins__": builtins, "range": _counted_range}
            versions[function] = FunctionType(code, namespace, None, defaults, function.__closure__)
            namespace.update(plain_values(function.__globals__, names_in(code)))
        return versions[function]

    def plain_values(namespace: dict[str, Any], names: set[str]) -> dict[str, Any]:
        values = {name: namespace[name] for name in names & namespace.keys()}
        for name, value in values.items():
            if value is math or value is np:
                values[name] = _plain_library(value, names)
            elif isinstance(value, ModuleType) and is_ours(value.__name__):
                values[name] = SimpleNamespace(**plain_values(vars(value), names - {name}))
            elif is_compilable(value):
                values[name] = _charging(value.steps, plain(value.function))
            elif value is np.uint64:
                values[name] = _uint64
            elif isinstance(value, np.ndarray | float):
                values[name] = _as_numba_reads(value)
        return values

    plain(kernel)
    return versions


def _charging(steps: int, function: Callable[..., Any]) -> Callable[..., Any]:
    def charged(*arguments: Any) -> Any:
        _running.allowance.spend(steps)
        return function(*arguments)

    return charged if steps else function


def _counted_range(*bounds: int) -> range:
    turns = range(*bounds)
    _running.allowance.spend(1 + len(turns))
    return turns


def _plain_library(library: ModuleType, names: set[str]) -> SimpleNamespace:
    functions = {name: vars(library)[name] for name in names & vars(library).keys()}
    for name, function in functions.items():
        if library is np and name in _ALLOCATORS:
            functions[name] = partial(_allocate, function)
        elif function is np.uint64:
            functions[name] = _uint64
        elif library is math and name in _IEEE:
            functions[name] = partial(_without_raising, function, _IEEE[name])
    return SimpleNamespace(**functions)


@lru_cache(1 << 16)  # kernels convert most indices, and NumPy takes five times as long as this
def _uint64(number: Any) -> np.uint64:
    return np.uint64(int(number) % (1 << 64))


_uint64.dtype = np.dtype(np.uint64)  # type: ignore[attr-defined]  # so it names a type, too


def _allocate(allocator: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return _as_numba_reads(allocator(*arguments, **options))


def _without_raising(strict: Callable[[Any], float], ieee: Callable[[Any], Any], x: float) -> Any:
    try:
        return np.float64(strict(x))
    except (ValueError, OverflowError):
        return ieee(x)


class _Widening(np.ndarray[Any, Any]):
    """An array of small numbers, whose entries come out as Numba's do."""

    def __getitem__(self, index: Any) -> Any:
        _running.allowance.spend(1)
        found = np.ndarray.__getitem__(self, index)
        if type(found) in _SMALL_INTEGERS:  # the usual case, without a call
            return int(found)
        return _as_numba_reads(found)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))


class _Record:
    """Its fields are attributes, which are quick to read. A change goes to the array too."""

    _entry: np.void

    def __init__(self, entry: np.void) -> None:
        fields = {name: _as_numba_reads(entry[name]) for name in entry.dtype.names or ()}
        vars(self).update(fields, _entry=entry)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._entry[name] = value
        vars(self)[name] = _as_numba_reads(self._entry[name])

    __setitem__ = __setattr__


class _Records:
    """Some places of an array of records. Each record is made once, and shared with slices."""

    def __init__(self, array: NDArray[Any], places: range, made: dict[int, _Record]) -> None:
        self.array, self.places, self.made = array, places, made

    def __getitem__(self, index: Any) -> Any:
        place = self.places[index]
        if isinstance(place, range):
            return _Records(self.array, place, self.made)
        if place not in self.made:
            self.made[place] = _Record(self.array[place])
        return self.made[place]

    def __len__(self) -> int:
        return len(self.places)


def _as_numba_reads(value: Any) -> Any:
    kind = type(value)
    if kind in _SMALL_INTEGERS:
        return int(value)
    if kind in _NARROW_FLOATS:
        return np.float64(value)  # which may be divided by zero
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.names:
        return _Records(value, range(len(value)), {})
    return value.view(np.ndarray if value.dtype.kind == "b" or value.itemsize == 8 else _Widening)


def _as_numba_returns(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, _Records):
        return value.array[value.places]
    return np.asarray(value) if isinstance(value, np.ndarray) else value


def _can_change(value: NDArray[Any] | object) -> bool:
    return isinstance(value, np.ndarray) and value.flags.writeable and value.size > 0


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Tuples, named or not, with each of their leaves changed."""
    if not isinstance(value, tuple):
        return change(value)
    items = [_mapped(change, item) for item in value]
    return getattr(value, "_make", tuple)(items)
