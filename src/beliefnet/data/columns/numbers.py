"""From a column's values to floats."""

from typing import Any

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.columns import cell_types, date_text
from beliefnet.data.columns.binning import binned
from beliefnet.data.columns.cell_types import ColumnType
from beliefnet.data.columns.frames import ColumnArray, column_of, series_of
from beliefnet.data.columns.remarks import Unseen
from beliefnet.data.columns.rules import Rules


def column_numbers(column: Any, name: str, rules: Rules) -> Floats:
    """Numbers or dates, whichever the column holds. Any other value is an error."""
    values = series_of(column_of(column))
    dates = values.dtype in (pl.Date, pl.Datetime)
    symbol = None
    if values.dtype == pl.String:
        found = ColumnType.of(values, rules)[0]
        dates = bool(date_text.looks_like(values.str.strip_chars()).any())
        symbol = found.symbol if len(found.symbols) == 1 else None
    numbers, unread = _read(values, binned(name or "y", [], dates, symbol=symbol), rules, None)
    if unread.count():
        row = unread.is_not_null().arg_true()[0]
        kind = "dates" if dates else "numbers"
        raise DataError(f"{name!r} must hold {kind}, not {unread[row]!r} (data row {row + 1:,})")
    return numbers


def measurements(
    array: ColumnArray, variable: Variable, rules: Rules, form: str | None = None
) -> tuple[Floats, Unseen]:
    """A column in the variable's unit, and the values in it that are neither that nor its words."""
    if isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and variable.unit == "number":
        return _without_markers(array, rules), {}
    numbers, unread = _read(series_of(array), variable, rules, form)
    if not unread.count():
        return numbers, {}
    counts = unread.drop_nulls().alias("value").value_counts().sort("value")
    return numbers, {text: n for text, n in counts.iter_rows() if text not in variable.words}


def _read(
    values: pl.Series, variable: Variable, rules: Rules, form: str | None
) -> tuple[Floats, pl.Series]:
    """Floats, and the text of the cells that are neither those nor gaps."""
    dates = variable.unit == "date"
    if values.dtype == pl.String and form is None:
        parsed = cell_types.as_measured(values, rules)
        values = parsed if parsed.dtype.is_temporal() == dates else values
    if dates:
        typed = values.dtype in (pl.Date, pl.Datetime)
    else:
        typed = values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Duration, pl.Time)
    unread = values.clear()
    if not typed:
        text = cell_types.tidy(cell_types.as_text(values), rules)
        values = cell_types.read(text, variable.name, rules, dates, form, variable.symbol)
        unread = text.set(values.is_not_null(), None)
    return _without_markers(cell_types.measure(values).to_numpy(writable=True), rules), unread


def _without_markers(numbers: Floats, rules: Rules) -> Floats:
    if not rules.numeric_gaps:
        return numbers
    return np.where(np.isin(numbers, list(rules.numeric_gaps)), np.nan, numbers)
