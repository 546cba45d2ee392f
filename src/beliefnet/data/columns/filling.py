"""Imputed states, written into the gaps of the columns that they came from."""

from contextlib import suppress
from itertools import pairwise

import numpy as np
import polars as pl

from beliefnet.core.labels import label
from beliefnet.core.types import MISSING, Codes, Frame
from beliefnet.core.variable import Variable
from beliefnet.data.columns import cell_types
from beliefnet.data.columns.frames import series_of_labels, to_pandas
from beliefnet.data.columns.rules import Rules


def filled(
    column: pl.Series, variable: Variable, before: Codes, after: Codes, rules: Rules
) -> pl.Series:
    """The column with states in its gaps. It keeps its type if that can hold every state."""
    values = _values(variable, column, rules)
    if values is None:
        column, values = column.cast(pl.String), series_of_labels(variable.states).cast(pl.String)
    rows = np.flatnonzero((before == MISSING) & (after != MISSING))
    # A label that the model has not seen is no evidence, but it is not a gap to write over.
    cells = column.gather(rows)
    if cells.dtype.is_numeric():
        gaps = cells.cast(pl.Float64).fill_nan(None).is_in(list(rules.numeric_gaps)).fill_null(True)
    else:
        gaps = cell_types.tidy(cells.cast(pl.String), rules).is_null()
    rows = rows[gaps.to_numpy()]
    where = np.full(len(column), len(values))
    where[rows] = after[rows]
    return values.extend_constant(None, 1).gather(where).fill_null(column.cast(values.dtype))


def _values(variable: Variable, column: pl.Series, rules: Rules) -> pl.Series | None:
    """What to write for each state in the column, if its type has a value for every state."""
    states, dtype = series_of_labels(variable.states), column.dtype
    if dtype == pl.Boolean:
        truths = {variable.find(truth): truth for truth in (False, True)}
        states = pl.Series([truths.get(code) for code in range(len(states))], dtype=pl.Boolean)
    elif variable.edges is not None and not isinstance(dtype, pl.Enum):
        states = _typical(variable)
    if dtype == pl.Null:
        return states
    if dtype == pl.String:
        return _spelled(states, column, rules)
    if dtype in (pl.Enum, pl.Categorical):
        states = states.cast(pl.String)
    elif dtype.is_integer() and states.dtype.is_float() and not cell_types.is_whole(states):
        return states
    values = states.cast(dtype, strict=False)
    return None if values.has_nulls() else values


def _spelled(values: pl.Series, column: pl.Series, rules: Rules) -> pl.Series:
    """Values as text that reads as the rest of the column does."""
    if values.dtype == pl.Boolean:
        return pl.Series(list(map(str, values)))
    text = values.cast(pl.String)
    if values.dtype.is_temporal():
        return text.str.replace(r"( 00:00:00)?\.0+$", "")
    if values.dtype.is_float():
        marks = cell_types.forms_of(cell_types.tidy(column, rules)) & {"point", "comma"}
        usual = rules.decimal == "," if rules.decimal else rules.semicolons
        if "comma" in marks if len(marks) == 1 else usual:
            return text.str.replace(".", ",", literal=True)
    return text


def _typical(variable: Variable) -> pl.Series:
    """A value in each bin: the median that was seen, or else the middle, or next to the edge."""
    edges = variable.edges or (1.0,)
    middles = [edges[0] - 1, *((a + b) / 2 for a, b in pairwise(edges)), edges[-1]]
    values = pl.Series(variable.typical or middles[: len(variable.states)], dtype=pl.Float64)
    if variable.unit == "date":
        return (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    return values.cast(pl.Int64) if cell_types.is_whole(values) else values


def filled_pandas(frame: Frame, columns: dict[str, pl.Series]) -> Frame:
    """A copy of a pandas frame with these columns, under their own labels and types."""
    keys = {str(key): key for key in frame.columns}
    result = frame.copy()
    for name, column in columns.items():
        key = keys.get(name, name)
        result[key] = to_pandas(column)
        if name in keys:
            with suppress(TypeError, ValueError):
                result[key] = _as_before(result[key], frame[key])
    return result


def _as_before(column: Frame, before: Frame) -> Frame:
    if column.dtype.kind == "O" or before.dtype == object:
        # Objects such as the intervals of `pandas.cut` have been read as their text.
        own = {str(label(v)): v for v in before.dropna().unique() if not isinstance(v, str)}
        column = column.astype(object).map(lambda v: own.get(str(v), v)) if own else column
    if before.dtype == "category":
        known = column.dropna().isin(before.cat.categories).all()
        return column.astype(before.dtype if known else "category")
    if getattr(before.dtype, "tz", None):
        return column.dt.tz_localize("UTC").astype(before.dtype)
    restored = column.astype(before.dtype)
    return (
        restored
        if (restored.dropna().astype(object) == column.dropna().astype(object)).all()
        else column
    )
