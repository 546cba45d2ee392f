"""Imputed states, written into the gaps of the columns that they came from."""

import ast
from contextlib import suppress
from datetime import time
from itertools import pairwise

import numpy as np
import polars as pl

from beliefnet.core.labels import label
from beliefnet.core.types import MISSING, Codes, Frame
from beliefnet.core.variable import Variable
from beliefnet.data.columns import cell_types, numerals
from beliefnet.data.columns.frames import series_of_labels, to_pandas
from beliefnet.data.columns.rules import Rules


def filled(
    column: pl.Series, variable: Variable, before: Codes, after: Codes, rules: Rules
) -> pl.Series:
    """The column with states in its gaps. It keeps its type if that can hold every state."""
    values = _values(variable, column, rules)
    if values is None:
        column = cell_types.as_text(column)
        values = _as_written(variable, column, rules)
    rows = np.flatnonzero((before == MISSING) & (after != MISSING))
    # A label that the model has not seen is no evidence, but it is not a gap to write over.
    cells = column.gather(rows)
    if cells.dtype.is_numeric():
        gaps = cells.cast(pl.Float64).fill_nan(None).is_in(list(rules.numeric_gaps)).fill_null(True)
    else:
        gaps = cell_types.tidy(cell_types.as_text(cells), rules).is_null()
    rows = rows[gaps.to_numpy()]
    sources = np.arange(len(column)) + len(values)
    sources[rows] = after[rows]
    return pl.concat([values.alias(""), column.cast(values.dtype)]).gather(sources)


def _values(variable: Variable, column: pl.Series, rules: Rules) -> pl.Series | None:
    """What to write for each state in the column, if its type has a value for every state."""
    dtype = column.dtype
    if dtype == pl.String:
        return _as_written(variable, column, rules)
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


def _as_written(variable: Variable, column: pl.Series, rules: Rules) -> pl.Series:
    """Each state as text that reads as the rest of the column does."""
    values = series_of_labels(variable.states) if variable.edges is None else _typical(variable)
    text = (
        pl.Series(list(map(str, values))) if values.dtype == pl.Boolean else values.cast(pl.String)
    )
    if values.dtype.is_temporal():
        text = text.str.replace(r"( 00:00:00)?\.0+$", "")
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
            with suppress(TypeError, ValueError):
                result[key] = _as_before(result[key], frame[key], column)
    return result


def _as_before(column: Frame, before: Frame, values: pl.Series) -> Frame:
    if before.dtype == object or (before.dtype == "category" and column.dtype.kind == "O"):
        # Objects, such as lists or the intervals of `pandas.cut`, have been read as their text.
        cells = before if before.dtype == object else before.cat.categories
        own = {label(cell): cell for cell in cells.tolist() if not isinstance(cell, str)}
        own |= {str(key): cell for key, cell in own.items()}
        own.pop("None", None)
        objects = np.fromiter((own.get(label(v), v) for v in values.to_list()), object)
        column = type(column)(objects, column.index, dtype=object)
        if before.dtype == object:
            return column
    if before.dtype == "category":
        known = column.dropna().isin(before.cat.categories).all()
        return column.astype(before.dtype if known else "category")
    if column.dtype.kind == "M" and getattr(before.dt, "tz", None):
        return column.dt.tz_localize("UTC").astype(before.dtype)
    restored = column.astype(before.dtype)
    unchanged = (restored.dropna().astype(object) == column.dropna().astype(object)).all()
    return restored if unchanged else column
