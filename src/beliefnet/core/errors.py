"""The errors that users can cause, and the wording they share."""

import difflib
import importlib
import sys
import warnings
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import ModuleType


class BeliefnetError(Exception):
    """A mistake in a model, a file, a table or a question. The message names the cause."""


class ModelError(BeliefnetError, ValueError):
    """A model that is not valid: a cycle, a wrong shape, a row that does not sum to 1."""


class DataError(BeliefnetError, ValueError):
    """A table or sequence that cannot be read or used as it is."""


class FormatError(BeliefnetError, ValueError):
    """A model file or program text that cannot be read, or a model that a format cannot hold."""


class ImpossibleEvidence(BeliefnetError, ValueError):
    """The evidence has probability zero under the model."""


class TooLarge(BeliefnetError):
    """The job is past a stated limit. Raised before the memory is taken."""


class MissingExtra(BeliefnetError, ImportError):
    """A feature needs an optional package."""


class UnknownName(BeliefnetError, KeyError):
    """A variable, state, column or option that does not exist."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would wrap the message in quotes


class UnknownKeyword(UnknownName, TypeError):
    """A keyword that a call does not take."""


class BeliefnetWarning(UserWarning):
    """Something the user should know about a result that is still valid."""


def unknown(what: str, name: object, known: Iterable[object], where: str = "") -> UnknownName:
    """The error for a name that is not among `known`, with the nearest valid spelling."""
    spellings = {str(option).casefold(): option for option in known}
    message = f"unknown {what} {name!r}" + (f" {where}" if where else "")
    if nearest := difflib.get_close_matches(str(name).casefold(), spellings, n=1):
        return UnknownName(f"{message}; did you mean {spellings[nearest[0]]!r}?")
    return UnknownName(f"{message}; expected one of {listing(spellings.values())}")


def listing(items: Iterable[object], most: int = 12) -> str:
    """The first few items, quoted, for a message."""
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more


note_sink: ContextVar[Callable[[str], None] | None] = ContextVar("note_sink", default=None)
"""Takes the warnings of a task on a cluster's worker, where nobody would see them."""


def warn(message: str) -> None:
    """Warn in Python, at the user's own line; the command line prints the message as a note."""
    if sink := note_sink.get():
        sink(message)
        return
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("beliefnet."):
        level += 1
        frame = frame.f_back
    warnings.warn(message, BeliefnetWarning, stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'this needs {error.name}; in the beliefnet checkout, run: pip install ".[{extra}]"'
        ) from error
