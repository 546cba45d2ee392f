"""From a column's values to the codes of a variable's states."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, unknown
from beliefnet.core.labels import label
from beliefnet.core.types import MISSING, Codes, Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.data.columns.cell_types import as_text
from beliefnet.data.columns.factorise import Factorised, Few, as_decimals, factorise
from beliefnet.data.columns.frames import ColumnArray, column_of, series_of, series_of_labels
from beliefnet.data.columns.keys import count_positions, translate
from beliefnet.data.columns.numbers import measurements
from beliefnet.data.columns.remarks import Remarks, Unseen, add_unseen
from beliefnet.data.columns.rules import Rules

_ONE_BY_ONE = 50  # numbers; up to this, Python bins them faster than the way into Polars
_UNSEEN = -2
_SINGLE_PRECISION = ("float32", "Float32", "float", "float[pyarrow]")
_TYPOGRAPHY = str.maketrans("\u00a0\u2018\u2019\u201c\u201d\u2013", " ''\"\"-")


def column_codes(column: Any, variable: Variable, rules: Rules) -> Codes:
    """The codes of one column, with a warning for values that the model has not seen."""
    array = column_of(column)
    codes = np.empty(len(array), np.int16)
    unseen = recode(factorise(array, codes), codes, variable, rules, None, codes)
    Remarks({variable.name: unseen}).tell([variable])
    return codes


def recode(
    column: Factorised,
    positions: Codes,
    variable: Variable,
    rules: Rules,
    form: str | None,
    codes: Codes,
) -> Unseen:
    """Write the column's codes. `form` is that of its text, if a first pass has settled it."""
    if not isinstance(column, Few):
        return _recode_many(column, variable, rules, form, codes)
    lookup = _look_up(column.values, variable, rules, form)
    unseen: Unseen = {}
    if _UNSEEN in lookup:
        counts = count_positions(positions, len(lookup)).tolist()
        unseen = _unseen(variable, column.values, lookup, counts)
        lookup = [max(code, MISSING) for code in lookup]
    if not (column.declared and lookup == [*range(len(lookup) - 1), MISSING]):
        translate(positions, np.array(lookup[-1:] + lookup, np.int16), codes)
    elif codes is not positions:
        codes[:] = positions
    return unseen


def split_numbers(
    array: ColumnArray,
    variable: Variable,
    rules: Rules,
    form: str | None,
    codes: Codes,
    numbers: Floats,
) -> Unseen:
    """Write a numeric variable's column, as `Rows` holds it. An infinite value is unseen."""
    if str(array.dtype if hasattr(array, "dtype") else array.type) in _SINGLE_PRECISION:
        array = as_decimals(series_of(array))
    numbers[:], unread = measurements(array, variable, rules, form)
    finite = np.isfinite(numbers)
    codes[:] = 0
    if finite.all():
        return {}
    codes[~finite] = MISSING
    unseen: Unseen = {}
    for value, count in zip(*np.unique(numbers[np.isinf(numbers)], return_counts=True)):
        add_unseen(unseen, float(value), int(count))
    if variable.words:
        rest = np.flatnonzero(np.isnan(numbers))
        found = np.empty(len(rest), np.int16)
        words = Variable(variable.name, variable.words, learned=True)
        column = factorise(as_text(series_of(array).gather(rest)), found)
        unread = recode(column, found, words, rules, None, found)
        codes[rest] = np.where(found == MISSING, MISSING, found + 1)
    numbers[~finite] = np.nan
    if unread and not variable.learned:
        value = next(iter(unread))
        raise DataError(f"column {variable.name!r} must hold {variable.unit}s, not {value!r}")
    for value, count in unread.items():
        add_unseen(unseen, value, count)
    return unseen


def split_few(
    column: Few,
    positions: Codes,
    variable: Variable,
    rules: Rules,
    form: str | None,
    codes: Codes,
    numbers: Floats,
) -> Unseen:
    """As `split_numbers`, but each distinct value is read once."""
    values = series_of_labels(column.values)
    few_codes, few_numbers = np.empty(len(values), np.int16), np.empty(len(values))
    if split_numbers(values, variable, rules, form, few_codes, few_numbers):  # count their rows
        return split_numbers(values.gather(positions), variable, rules, form, codes, numbers)
    codes[:], numbers[:] = few_codes[positions], few_numbers[positions]
    return {}


def _recode_many(
    column: pl.Series, variable: Variable, rules: Rules, form: str | None, codes: Codes
) -> Unseen:
    codes[:] = MISSING if variable.edges is None else _bin(column, variable, rules, form)
    rest = np.flatnonzero(codes == MISSING)
    left = column.gather(rest)
    distinct = left.drop_nulls().alias("value").value_counts()
    if distinct.is_empty():
        return {}
    values = [label(value) for value in distinct["value"].to_list()]
    lookup = _look_up(values, variable, rules, form)
    found = left.replace_strict(distinct["value"], lookup, default=MISSING, return_dtype=pl.Int16)
    codes[rest] = np.maximum(found.to_numpy(), MISSING)
    return _unseen(variable, values, lookup, distinct["count"].to_list())


def _look_up(
    values: Sequence[Label | None], variable: Variable, rules: Rules, form: str | None
) -> list[int]:
    exact = variable.codes.get
    lookup = [MISSING if value is None else exact(value, _UNSEEN) for value in values]
    if _UNSEEN not in lookup:
        return lookup
    rest: dict[int, Label] = {}
    for i, value in enumerate(values):
        if value is not None and lookup[i] == _UNSEEN:
            value = rules.clean(value) if isinstance(value, str) else value
            if value in variable.codes:  # a state named "NA" is that state
                lookup[i] = variable.codes[value]
            elif rules.is_gap(value):
                lookup[i] = MISSING
            else:
                rest[i] = value
    for i, code in zip(rest, find_states(list(rest.values()), variable, rules, form)):
        lookup[i] = _UNSEEN if code is None else code
    return lookup


def find_states(
    values: list[Label], variable: Variable, rules: Rules, form: str | None
) -> list[int | None]:
    """The states that values mean, when they are not spelled as the states are."""
    if not values:
        return []
    has_text = any(isinstance(value, str) for value in values)
    found: list[int | None]
    one_by_one = not has_text and variable.unit == "number" and len(values) <= _ONE_BY_ONE
    if variable.edges is not None and not one_by_one:
        bins = _bin(series_of_labels(values), variable, rules, form).tolist()
        found = [None if code == MISSING else code for code in bins]
    elif has_text and not any(isinstance(state, str) for state in variable.states):
        numbers = measurements(series_of_labels(values), variable, rules, form)[0].tolist()
        found = [  # past 2**53, a float could be that of a neighbouring identifier
            variable.find(number if abs(number) < 2**53 else value)
            for value, number in zip(values, numbers)
        ]
    else:
        found = [variable.find(value) for value in values]
    if None not in found:
        return found
    loose = {_loose(state, rules): code for code, state in enumerate(variable.states)}
    if len(loose) < len(variable.states) and not rules.fold_case:
        return found
    return [loose.get(_loose(v, rules)) if code is None else code for v, code in zip(values, found)]


def plain_text(value: Label) -> str:
    """Text without what a workbook, a word processor or macOS would change in it."""
    text = str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY)
    return text.strip().removesuffix(" 00:00:00")


def _loose(value: Label, rules: Rules) -> str:
    return plain_text(value).casefold() if rules.fold_case else plain_text(value)


def _bin(values: pl.Series, variable: Variable, rules: Rules, form: str | None) -> Codes:
    numbers = measurements(values, variable, rules, form)[0]
    codes = np.searchsorted(np.array(variable.edges), numbers, side="right").astype(np.int16)
    codes[np.isnan(numbers)] = MISSING
    return codes


def _unseen(
    variable: Variable, values: Sequence[Label | None], lookup: list[int], counts: list[int]
) -> Unseen:
    unseen: Unseen = {}
    for value, code, count in zip(values, lookup, counts):
        if code == _UNSEEN and count:
            if not variable.learned:
                raise unknown("state", value, variable.states, f"in column {variable.name!r}")
            add_unseen(unseen, value, count)
    return unseen
