"""A table that is written as a mapping from its parents' labels to rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.errors import ModelError, unknown
from beliefnet.core.types import Floats, Ints
from beliefnet.core.variable import Variable

Key = tuple[Any, ...]


def read_rows(
    child: Variable, parents: Sequence[str], given: Mapping[Any, Any], counts: bool
) -> tuple[tuple[Key, ...], Floats]:
    """The keys, and a row of probabilities or of `counts` for each."""
    keys, rows = [], []
    for key, row in flattened(given, (), len(parents)):
        what = _row_name(child.name, parents, key)
        if len(key) != len(parents):
            raise ModelError(f"{what} needs a label for each of the parents {list(parents)}")
        if isinstance(row, Mapping):
            by_code = {_code(child, state, what): p for state, p in row.items()}
            row = [by_code.get(code, 0) for code in range(len(child.states))]
        row = (arrays.numbers if counts else arrays.distributions)(row, what)
        if row.shape != (len(child.states),):
            raise ModelError(f"{what} needs a number for each of the states {list(child.states)}")
        keys.append(key)
        rows.append(row)
    return tuple(keys), np.reshape(rows, (len(rows), len(child.states)))


def flattened(given: Any, key: Key, depth: int) -> Iterator[tuple[Key, Any]]:
    """Keys may be tuples of labels, or mappings may be nested."""
    if len(key) >= depth or not isinstance(given, Mapping):
        yield key, given
        return
    for own, inner in given.items():
        yield from flattened(inner, key + (own if isinstance(own, tuple) else (own,)), depth)


def places(name: str, parents: Sequence[Variable], keys: Sequence[Key]) -> Ints:
    """For each combination of the parents' states, which of the keys names it."""
    names, shape = [parent.name for parent in parents], [len(parent.states) for parent in parents]
    arrays.check_table_size(name, shape)
    found = np.full(shape, -1)
    for number, key in enumerate(keys):
        what = _row_name(name, names, key)
        place = tuple(_code(parent, label, what) for parent, label in zip(parents, key))
        if found[place] >= 0:
            raise ModelError(f"{what} is given twice")
        found[place] = number
    if found.min() < 0:
        first = np.unravel_index(found.argmin(), shape)
        key = tuple(parent.states[code] for parent, code in zip(parents, first))
        raise ModelError(f"{_row_name(name, names, key)} is missing")
    return found


def _code(variable: Variable, label: Any, what: str) -> int:
    code = variable.find(label)
    if code is None:
        error = unknown("state", label, variable.states, f"of {variable.name!r}")
        raise ModelError(f"in {what}: {error}")
    return code


def _row_name(name: str, parents: Sequence[str], key: Key) -> str:
    labels = [f"{parent}={label}" for parent, label in zip(parents, key)]
    spelled = ", ".join([*labels, *map(str, key[len(parents) :])])
    return f"the row {spelled!r} of {name!r}" if key else f"the table of {name!r}"
