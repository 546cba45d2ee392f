"""Single values as users give them: labels, sets of labels, and gaps."""

import re
from collections.abc import Collection, Sequence
from datetime import timedelta
from decimal import Decimal

import numpy as np

from beliefnet.core.types import Array, Label

_GAP_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


def is_several(value: object) -> bool:
    """Whether a finding is a set of allowed states."""
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def is_gap(value: object) -> bool:
    """None, NaN, pandas' NA or NaT, or NumPy's `masked`."""
    if type(value).__name__ in _GAP_TYPES:
        return True
    return not is_several(value) and bool(value != value)


def native(value: object) -> object:
    """A NumPy scalar as Python's, unless it is a moment; and any duration as its seconds."""
    if isinstance(value, np.timedelta64):  # its `item` may be a bare count of nanoseconds
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, np.generic) and not isinstance(value, np.datetime64):
        return value.item()
    return value.total_seconds() if isinstance(value, timedelta) else value


def label(value: object) -> Label | None:
    """Any object from a cell as text, a number, a Boolean or None."""
    if type(value) is str:
        return value
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = native(value)
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)  # a database's identifier, which a float might round
    if isinstance(value, float | Decimal):
        return None if value != value else float(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, timedelta):
        return value.total_seconds()
    return None if is_gap(value) else str(value)


def natural_key(value: Label) -> tuple[object, ...]:
    """Numbers by value, then text as a person would sort it: "s2" before "s10"."""
    if not isinstance(value, str):
        return (0, value)
    pieces = re.split(r"([0-9]{1,30})", value.casefold())
    return (1, [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], value)


def label_array(labels: Sequence[Label]) -> Array:
    """An array in which every label keeps its type."""
    kinds = {type(label) for label in labels}
    return np.array(labels, None if len(kinds) == 1 and str not in kinds else object)
