"""Checks of the options that users pass. Each returns the value in the form that code wants."""

import inspect
import math
import os
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from numbers import Real
from typing import Any, TypeVar

from beliefnet.core import text
from beliefnet.core.errors import BeliefnetError, TooLarge, UnknownKeyword, unknown

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def whole(value: Any, what: str, least: int = 0) -> int:
    """A whole number, which may be written as 1e6."""
    if type(value) is int and value >= least:  # the usual case, without the slow test for Real
        return value
    if not isinstance(value, Real) or value % 1 != 0 or value < least:
        raise BeliefnetError(f"{what} must be a whole number of at least {least}, not {value!r}")
    return int(value)  # type: ignore[call-overload]


def number(
    value: Any, what: str, low: float = 0.0, high: float = math.inf, *, strict: bool = False
) -> float:
    """A finite number from `low` to `high` or, if `strict`, between them."""
    if isinstance(value, Real) and math.isfinite(value):
        found = float(value)
        if low < found < high or (not strict and found in (low, high)):
            return found
    if high == math.inf:
        wanted = f"above {low:g}" if strict else f"of at least {low:g}"
    else:
        wanted = f"between {low:g} and {high:g}" if strict else f"from {low:g} to {high:g}"
    raise BeliefnetError(f"{what} must be a number {wanted}, not {value!r}")


def one_of(value: T, what: str, options: Collection[Any]) -> T:
    """One of the named options."""
    if not isinstance(value, str) or value not in options:
        raise unknown(what, value, options)
    return value


def names(given: Any) -> tuple[str, ...]:
    """One name, several, or None for none. A pandas column may be named by a number."""
    if given is None:
        return ()
    if isinstance(given, str) or not isinstance(given, Iterable):
        return (str(given),)
    return tuple(map(str, given))


def seed(value: Any) -> int:
    """A seed for random numbers. None asks for a fresh one."""
    if value is None:
        return int.from_bytes(os.urandom(4))
    return whole(value, "seed")


def starts(restarts: Any) -> int:
    """The number of starts of a fit. There is always one, so 0 means the same as 1."""
    return max(1, whole(restarts, "restarts"))


def fits_in_memory(size: float, what: str) -> None:
    """Refuse a result of `size` bytes that is larger than this machine's memory."""
    memory = 10**12  # Windows has no call as simple
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if size > memory:
        raise TooLarge(
            f"{what} would need {text.size(size)}, past the limit of this machine's memory, "
            f"{text.size(memory)}"
        )


def keywords(given: Iterable[str], known: Collection[str], call: str) -> None:
    """Refuse a keyword that a call does not take."""
    for name in given:
        if name not in known:
            error = unknown("option", name, known, f"of {call}")
            raise UnknownKeyword(str(error) if known else f"{call} takes no option {name!r}")


def public(thing: F) -> F:
    """For what users call: an unknown keyword raises our own error, with the nearest spelling.

    On a class, this covers the constructor and the public methods that the class itself defines.
    """
    if not inspect.isclass(thing):
        return _naming_unknown_keywords(thing)
    for name, member in list(vars(thing).items()):
        if name.startswith("_") and name != "__init__":
            continue
        if isinstance(member, classmethod):
            setattr(thing, name, classmethod(_naming_unknown_keywords(member.__func__)))
        elif inspect.isfunction(member):
            setattr(thing, name, _naming_unknown_keywords(member))
    return thing


def _naming_unknown_keywords(function: F) -> F:
    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except TypeError:
            spec = inspect.getfullargspec(function)
            if spec.varkw is None:
                known = [n for n in spec.args + spec.kwonlyargs if n not in ("self", "cls")]
                owner, _, name = function.__qualname__.rpartition(".")
                keywords(options, known, owner if name == "__init__" else name)
            raise

    return call  # type: ignore[return-value]
