"""One column, or one value, as states, codes or numbers: the same as a frame would give.

A column is a list, or a NumPy, masked, pandas, Polars or Arrow array. Plain numbers and exact
labels take microseconds here, and do not load Polars; all else goes the way of a table's column.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from beliefnet.core.labels import is_gap, native, natural_key
from beliefnet.core.types import MAX_STATES, MISSING, Codes, Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.data.columns.rules import DEFAULT_RULES, Rules


def states_of(column: Any, name: str, rules: Rules = DEFAULT_RULES) -> list[Label]:
    """The labels that occur, in natural order; or the column's declared categories, in theirs."""
    whole = _small_whole_numbers(column, rules)
    if whole is not None:
        return [*np.flatnonzero(np.bincount(whole + np.int64(1))[1:]).tolist()]
    from beliefnet.data.columns import states

    return states.labels_in(column, name, rules)


def merged_states(parts: Iterable[Sequence[Label]]) -> list[Label]:
    """The states of a column, from `states_of` each of its chunks."""
    filled = [list(part) for part in parts if part]
    if filled and all(part == filled[0] for part in filled):
        return filled[0]
    return sorted({state for part in filled for state in part}, key=natural_key)


def codes_of(column: Any, variable: Variable, rules: Rules = DEFAULT_RULES) -> Codes:
    """The position of each value among the variable's states, or MISSING for a gap.

    A value that is no state is an error if the states were declared, and else a gap and a warning.
    """
    whole = _small_whole_numbers(column, rules)
    if whole is not None and whole.max(initial=MISSING) < variable.own_codes:
        return whole
    values = column.tolist() if type(column) is np.ndarray and column.dtype == object else column
    if type(values) is list:
        try:
            known = variable.codes
            return np.array([MISSING if v is None else known[v] for v in values], np.int16)
        except (KeyError, TypeError):
            pass  # some value is not exactly a state
    from beliefnet.data.columns import codes

    return codes.column_codes(column, variable, rules)


def numbers_of(column: Any, name: str, rules: Rules = DEFAULT_RULES) -> Floats:
    """Floats, with NaN for a gap. Dates are seconds since 1970; durations and times are seconds.

    The result may be the column itself, so never change it. Any other value is an error.
    """
    if _is_numeric(column) and not rules.numeric_gaps:
        return np.require(column, np.float64, ("C", "W", "A"))
    from beliefnet.data.columns import numbers

    return numbers.column_numbers(column, name, rules)


def code_of(value: Any, variable: Variable) -> int:
    """`codes_of` for one value."""
    if isinstance(value, str | int | float | np.number) and value in variable.codes:
        return variable.codes[value]  # type: ignore[index]
    return MISSING if is_gap(value) else int(codes_of([value], variable)[0])


def number_of(value: Any, name: str) -> float:
    """`numbers_of` for one value."""
    if isinstance(value, np.timedelta64):  # which is an `np.integer`
        value = native(value)
    if isinstance(value, float | int | np.floating | np.integer):
        return float(value)
    return math.nan if is_gap(value) else float(numbers_of([value], name)[0])


def _is_numeric(column: Any) -> bool:
    return type(column) is np.ndarray and column.dtype.kind in "biuf"


def _small_whole_numbers(column: Any, rules: Rules) -> Codes | None:
    """The column as codes, if it holds nothing but gaps and whole numbers that could be codes."""
    if not _is_numeric(column) or column.dtype.kind == "b" or rules.numeric_gaps:
        return None
    if column.dtype.kind != "f":
        fits = column.min(initial=0) >= 0 and column.max(initial=0) < MAX_STATES
        return column.astype(np.int16) if fits else None
    if ((column < 0) | (column >= MAX_STATES) | (column > np.floor(column))).any():
        return None
    return np.fmax(column, MISSING).astype(np.int16)
