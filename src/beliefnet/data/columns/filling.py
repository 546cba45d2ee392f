"""Imputed values, written into the gaps of the columns that they came from."""

import ast
import math
from contextlib import suppress
from datetime import time
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core.dates import DAY
from beliefnet.core.labels import label
from beliefnet.core.types import MISSING, Array, Bools, Codes, Floats, Frame, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.columns import cell_types, date_text, numerals
from beliefnet.data.columns.decoding import typed_numbers
from beliefnet.data.columns.frames import is_a, series_of_labels, to_pandas
from beliefnet.data.columns.rules import Rules


def filled(
    column: pl.Series, variable: Variable, before: Codes, after: Codes, rules: Rules
) -> pl.Series:
    """The column with states in its gaps. It keeps its type if that can hold every state."""
    column = _of_the_right_kind(column, variable)
    values = _values(variable, column.dtype)
    if values is None:
        column = cell_types.as_text(column)
        states = series_of_labels(variable.states) if variable.edges is None else _typical(variable)
        values = _as_written(states, variable, column, rules)
    rows = _fillable(column, before, after, rules)
    return _written(column, rows, values, after[rows])


def filled_numbers(
    column: pl.Series,
    variable: Variable,
    before: Codes,
    after: Codes,
    numbers: Floats,
    step: float,
    rules: Rules,
) -> pl.Series:
    """As `filled`, for a numeric variable. The column becomes text only if it must hold a word.

    Integers stay integers if the variable's `step` is whole, and otherwise become floats.
    """
    rows = _fillable(column, before, after, rules)
    if len(column) and not len(rows):  # with no rows at all, Dask is asking for the type
        return column
    column = _of_the_right_kind(column, variable)
    if column.dtype == pl.Date:
        step = DAY
    elif variable.unit == "number" and (column.dtype.is_float() or column.dtype == pl.Null):
        step = 0.0
    codes, values = after[rows], typed_numbers(variable, numbers[rows], step)
    if variable.symbol and 0 < step < 1 and column.dtype == pl.String:
        values = values.round(math.ceil(-math.log10(step)))  # money is written in whole cents
    fitted = None if codes.any() else _in_type(values, column.dtype)
    if fitted is not None:
        return _written(column, rows, fitted, np.arange(len(rows)))
    column = cell_types.as_text(column)
    choices = np.where(codes == 0, np.arange(len(rows)), len(rows) + codes.astype(np.int64) - 1)
    return _written(column, rows, _as_written(values, variable, column, rules), choices)


def are_gaps(cells: pl.Series, rules: Rules) -> Bools:
    if cells.dtype.is_numeric():
        gaps = cells.cast(pl.Float64).fill_nan(None).is_in(list(rules.numeric_gaps)).fill_null(True)
    else:
        gaps = cell_types.tidy(cell_types.as_text(cells), rules).is_null()
    return gaps.to_numpy()


def _of_the_right_kind(column: pl.Series, variable: Variable) -> pl.Series:
    """Without a type that would turn dates into numbers, or numbers into dates.

    pandas takes any empty column for floats. One that holds something becomes text.
    """
    dtype = column.dtype
    typed = dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean
    dated = dtype in (pl.Date, pl.Datetime)
    if variable.edges is None or not typed or dated == (variable.unit == "date"):
        return column
    if dtype.is_float():
        column = column.fill_nan(None)
    return cell_types.as_text(column) if column.count() else pl.Series([None] * len(column))


def _fillable(column: pl.Series, before: Codes, after: Codes, rules: Rules) -> Ints:
    """A value that the model has not seen is no evidence, but it is not a gap to write over."""
    rows = np.flatnonzero((before == MISSING) & (after != MISSING))
    return rows[are_gaps(column.gather(rows), rules)]


def _written(column: pl.Series, rows: Ints, values: pl.Series, choices: Array) -> pl.Series:
    """The column in the type of `values`, with the chosen one of them in each of the rows."""
    sources = np.arange(len(column)) + len(values)
    sources[rows] = choices
    return pl.concat([values.alias(""), column.cast(values.dtype)]).gather(sources)


def _in_type(values: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """Numbers or moments in a column's type, or else in their own; None if the column is text."""
    if not (dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Null, pl.Boolean)):
        return None
    if dtype in (pl.Null, pl.Boolean) or (dtype.is_integer() and values.dtype.is_float()):
        return values
    if dtype == pl.Time:
        return (values.clip(0, DAY - 1) * 1e9).cast(pl.Int64).cast(pl.Time)
    try:
        return _cast(values, dtype)
    except pl.exceptions.PolarsError:  # too large for the type
        return values


def _values(variable: Variable, dtype: pl.DataType) -> pl.Series | None:
    """What to write for each state, if this type is not text and has a value for every state."""
    if dtype == pl.String:
        return None
    states = series_of_labels(variable.states)
    if dtype == pl.Boolean:
        truths = {variable.find(truth): truth for truth in (False, True)}
        states = pl.Series([truths.get(code) for code in range(len(states))], dtype=pl.Boolean)
    elif variable.edges is not None and not isinstance(dtype, pl.Enum):
        if variable.words:
            return None
        states = _typical(variable)
    if dtype == pl.Null:
        return states
    if dtype.is_integer() and states.dtype.is_float() and not numerals.is_whole(states):
        return states
    try:
        values = _cast(states, dtype)
    except (pl.exceptions.PolarsError, SyntaxError, TypeError, ValueError):
        return None
    return None if values.has_nulls() else values


def _cast(states: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The inverse of what `factorise` does to a column of this type."""
    if dtype in (pl.Enum, pl.Categorical):
        return states.cast(pl.String).cast(dtype)
    if dtype == pl.Duration:
        return (states.cast(pl.Float64) * 1e6).round().cast(pl.Duration("us")).cast(dtype)
    if dtype == pl.Time:
        return pl.Series([time.fromisoformat(state) for state in states])
    if dtype.is_nested() or dtype == pl.Binary:
        return pl.Series([ast.literal_eval(state) for state in states], dtype=dtype)
    return states.cast(dtype)


def _as_written(
    values: pl.Series, variable: Variable, column: pl.Series, rules: Rules
) -> pl.Series:
    """The values and then the variable's words, as text that reads as the column does."""
    text = (
        pl.Series(list(map(str, values))) if values.dtype == pl.Boolean else values.cast(pl.String)
    )
    if values.dtype.is_temporal():
        pattern = _date_pattern(variable.name, column, rules)
        text = text.str.replace(r"( 00:00:00)?\.0+$", "")
        if pattern and "%#z" not in pattern:
            text = values.cast(pl.Datetime("us")).dt.strftime(pattern)
    elif values.dtype.is_float() or variable.symbol:
        found = cell_types.ColumnType.of(column, rules)[0]
        marks = found.forms & {"point", "comma"}
        comma = rules.decimal == "," if rules.decimal else rules.semicolons
        if len(marks) == 1:
            comma = "comma" in marks
        if comma:
            text = text.str.replace(".", ",", literal=True)
        if variable.symbol and variable.symbol in found.symbols:
            in_front = found.symbols[variable.symbol].lstrip("-+(").startswith(variable.symbol)
            text = variable.symbol + text if in_front else text + f" {variable.symbol}"
    return pl.concat([text, pl.Series(variable.words, dtype=pl.String)])


def _date_pattern(name: str, column: pl.Series, rules: Rules) -> str | None:
    """How the column's first date is written."""
    text = cell_types.tidy(column, rules)
    dates = text.filter(date_text.looks_like(text))
    form = cell_types.ColumnType.of(dates, rules)[0].form(name, rules)
    return date_text.pattern_of(dates[0], form) if form in date_text.FORMS else None


def _typical(variable: Variable) -> pl.Series:
    """A value in each bin: the median that was seen, or else the middle, or next to the edge."""
    edges = variable.edges
    middles = [0.0]
    if edges:
        middles = [edges[0] - 1, *((a + b) / 2 for a, b in pairwise(edges)), edges[-1]]
    values = pl.Series(variable.typical or middles, dtype=pl.Float64)
    if variable.unit == "date":
        return (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    return values.cast(pl.Int64) if numerals.is_whole(values) else values


def filled_pandas(frame: Frame, columns: dict[str, pl.Series]) -> Frame:
    """A copy of a pandas frame with these columns, under their own labels and types."""
    keys = {str(key): key for key in frame.columns}
    result = frame.copy()
    for name, column in columns.items():
        key = keys.get(name, name)
        result[key] = to_pandas(column)
        if name in keys:
            with suppress(TypeError, ValueError, NotImplementedError):  # the last is Arrow's
                result[key] = _as_before(result[key], frame[key], column)
    return result


def _new_numbers(text: pl.Series, cells: Frame) -> dict[Any, Any]:
    """The numbers that were written as text into a column of objects, among numbers and words."""
    new = text.filter(~text.is_in([cell for cell in cells if isinstance(cell, str)])).unique()
    floats = zip(new, new.cast(pl.Float64, strict=False))
    integers = zip(new, new.cast(pl.Int64, strict=False))
    return {cell: number for cell, number in (*floats, *integers) if number is not None}


def _as_before(column: Frame, before: Frame, values: pl.Series) -> Frame:
    if before.dtype == object or (before.dtype == "category" and column.dtype.kind == "O"):
        # Objects, such as lists or the intervals of `pandas.cut`, have been read as their text.
        cells = before if before.dtype == object else before.cat.categories
        own = {label(cell): cell for cell in cells.tolist() if not isinstance(cell, str)}
        own |= {str(key): cell for key, cell in own.items()}
        own.pop("None", None)
        if values.dtype == pl.String and any(type(key) in (int, float) for key in own):
            own = _new_numbers(values, cells) | own
        objects = np.fromiter((own.get(label(v), v) for v in values.to_list()), object)
        column = type(column)(objects, column.index, dtype=object)
        if before.dtype == object:
            return column
    if before.dtype == "category":
        known = column.dropna().isin(before.cat.categories).all()
        return column.astype(before.dtype if known else "category")
    zone = getattr(getattr(before.dtype, "pyarrow_dtype", before.dtype), "tz", None)
    if column.dtype.kind == "M" and zone:
        aware = column if column.dt.tz else column.dt.tz_localize("UTC")
        return aware.astype(before.dtype)
    if column.dtype == before.dtype:
        return column
    restored = column.astype(before.dtype)
    periods = is_a(before.dtype, "pandas", "PeriodDtype")
    if periods or column.dtype.kind == restored.dtype.kind == "M":
        # A date or a period equals neither its moment nor its text.
        return restored if restored.astype(column.dtype).equals(column) else column
    unchanged = (restored.dropna().astype(object) == column.dropna().astype(object)).all()
    return restored if unchanged else column
