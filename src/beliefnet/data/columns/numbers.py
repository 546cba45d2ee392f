"""From a column's values to floats."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.columns import cell_types, date_text, numerals
from beliefnet.data.columns.binning import binned
from beliefnet.data.columns.cell_types import ColumnType
from beliefnet.data.columns.frames import ColumnArray, column_of, series_of
from beliefnet.data.columns.remarks import Unseen
from beliefnet.data.columns.rules import DEFAULT_RULES, Rules


def column_numbers(column: Any, name: str, rules: Rules) -> Floats:
    """Numbers or dates, whichever the column holds. Any other value is an error."""
    values = series_of(column_of(column))
    if values.dtype.is_numeric() or values.dtype in (pl.Date, pl.Datetime):
        return _without_markers(cell_types.measure(values).to_numpy(writable=True), rules)
    text = cell_types.tidy(cell_types.as_text(values), rules)
    symbols = list(ColumnType.of(text, rules)[0].symbols.keys() - {numerals.BRACKETS})
    dates = bool(date_text.looks_like(text).any())
    variable = binned(name or "y", [], dates, symbol=symbols[0] if len(symbols) == 1 else None)
    # A word is named first: beside one, a column's own decimal mark may have been forgotten.
    point, comma = (measurements(values, variable, replace(rules, decimal=m))[1] for m in ".,")
    unread = point.keys() & comma.keys()
    if not unread:
        numbers, found = measurements(values, variable, rules)
        unread = set(found)
    if unread:
        row = text.is_in(list(unread)).arg_true()[0]
        raise DataError(
            f"{name!r} must hold {variable.unit}s, not {text[row]!r} (data row {row + 1:,})"
        )
    return numbers


def among_words(text: pl.Series) -> Floats:
    """The numbers in a column that also has words, however they are written. A word is NaN."""
    return measurements(text, binned(text.name or "y", [], dates=False), DEFAULT_RULES)[0]


def measurements(
    array: ColumnArray, variable: Variable, rules: Rules, form: str | None = None
) -> tuple[Floats, Unseen]:
    """A column in the variable's unit, and the values in it that are neither that nor its words."""
    dates = variable.unit == "date"
    if isinstance(array, pl.Series) and type(array.dtype) in (pl.Float64, pl.Int64) and not dates:
        array = array.to_numpy()
    if isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and not dates:
        return _without_markers(array.astype(np.float64, copy=False), rules), {}
    values = series_of(array)
    if values.dtype == pl.String and form in (None, "digits"):
        parsed = values.cast(pl.Int64, strict=False)
        if parsed.count() < values.count():
            parsed = as_measured(values, rules)
        values = parsed if parsed.dtype.is_temporal() == dates else values
    if dates:
        typed = values.dtype in (pl.Date, pl.Datetime)
    else:
        typed = values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Duration, pl.Time)
    unread: Unseen = {}
    if not typed:
        text = cell_types.tidy(cell_types.as_text(values), rules)
        values = _read(text, variable, rules, form)
        if values.count() < text.count():
            counts = text.filter(values.is_null()).drop_nulls().alias("cell").value_counts()
            unread = {cell: n for cell, n in sorted(counts.rows()) if cell not in variable.words}
    return _without_markers(cell_types.measure(values).to_numpy(writable=True), rules), unread


def _read(text: pl.Series, variable: Variable, rules: Rules, form: str | None) -> pl.Series:
    """Tidy text in the form given or found. If no one form fits all, what is beyond doubt."""

    def form_of(likely: pl.Series) -> str | None:
        found = ColumnType.of(text.filter(likely), rules)[0]
        return None if found.words else found.form(variable.name, rules)

    if variable.unit == "date":
        usual = {None: "date", True: "day first", False: "month first"}[rules.day_first]
        return date_text.parse(text, form or form_of(date_text.looks_like(text)) or usual)
    plain, symbols = numerals.split(text)
    if symbols is not None:
        plain = plain.set(~numerals.same_scale(symbols, variable.symbol), None)
    comma = rules.decimal == "," or (form or form_of(plain.is_not_null())) == "comma"
    return numerals.parse(plain, "comma" if comma else "point")


def as_measured(text: pl.Series, rules: Rules) -> pl.Series:
    """Untidy text as floats or moments if it plainly is that, which spares the search for forms."""
    head = [cell for cell in text.head(numerals.HEAD).to_list() if cell]
    pattern = date_text.pattern_of(head[0], "date") if head else None
    if rules.decimal != "," and numerals.starts_with_fractions(text):
        values = text.cast(pl.Float64, strict=False).fill_nan(None)
    elif pattern and "%y" not in pattern:
        values = date_text.with_pattern(text, pattern)
    else:
        return text
    failed = (
        values.count() < text.count()
        and cell_types.tidy(text.filter(values.is_null()), rules).count()
    )
    return text if failed else values


def _without_markers(numbers: Floats, rules: Rules) -> Floats:
    if not rules.numeric_gaps:
        return numbers
    return np.where(np.isin(numbers, list(rules.numeric_gaps)), np.nan, numbers)
