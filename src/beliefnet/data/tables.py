"""A table as a Polars frame: gaps null, and numbers and dates typed."""

import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any

import polars as pl

from beliefnet.core import checks
from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats, Frame
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.chunks.open_table import OpenTable
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns import cell_types
from beliefnet.data.columns.cell_types import ColumnType, type_of
from beliefnet.data.columns.decoding import probability_frame, probability_names
from beliefnet.data.columns.frames import (
    ColumnBatch,
    batch_of,
    find_column,
    is_a,
    series_of,
    stacked,
    to_pandas,
)
from beliefnet.data.columns.rules import Rules
from beliefnet.data.source import Source, open_table


@checks.public
def read_table(frame: Frame, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """A whole table, or some of its columns, in memory: gaps null, numbers and dates typed.

    - `frame`: any table, a path, or a `Source`.
    - `columns`: the names of those to read; by default all.
    """
    return stacked(read_chunks(frame, columns).each(pl.DataFrame.clone))


def read_chunks(frame: Frame, columns: Sequence[str] | None = None) -> Chunks[pl.DataFrame]:
    """As `read_table`, in chunks that stay on disk or on the cluster if the table is large."""
    table = open_table(frame, steps=True)
    names = table.names
    if columns is not None:
        names = list(dict.fromkeys(find_column(name, names) for name in checks.names(columns)))
    chunks = stream(table, names).map(_as_series, table.rules)
    types = reduce(_merge, chunks.each(_types, table.rules))
    forms = {name: found.table_form(name, table.rules) for name, found in types.items()}
    return chunks.map(_typed, forms, table.rules)


def text_forms(table: OpenTable) -> dict[str, str]:
    """The form of each column of text that holds bare numbers or dates beyond doubt."""
    if not table.rules.untyped:
        return {}
    forms = {}
    for name, found in reduce(_merge, stream(table, table.names).each(_types, table.rules)).items():
        with suppress(DataError):
            form = found.table_form(name, table.rules)
            if form and found.symbol is None:
                forms[name] = form
    return forms


def with_types(rows: pl.DataFrame, forms: Mapping[str, str], rules: Rules) -> pl.DataFrame:
    """Rows that are passed on, with the columns that `text_forms` found as numbers and dates."""
    batch = batch_of(rows)
    text = {name: batch[name] for name in forms if batch[name].dtype == pl.String}
    return pl.DataFrame(batch | batch_of(_typed(text, forms, rules)))


def _as_series(batch: ColumnBatch, rules: Rules) -> dict[str, pl.Series]:
    """Polars columns, with null for a gap in all but those of text."""
    columns = {}
    for name, array in batch.items():
        column = series_of(array)
        if isinstance(column.dtype, pl.Enum):
            own = rules.for_enums if isinstance(array, pl.Series) else rules.for_labels
            kept = cell_types.tidy(column.dtype.categories, own).drop_nulls()
            if not kept.equals(column.dtype.categories):
                column = cell_types.tidy(column.cast(pl.String), own)
                column = column.cast(pl.Enum(kept.unique(maintain_order=True)))
        elif column.dtype == pl.Categorical:
            column = column.cast(pl.String)
        elif column.dtype.is_float() and math.isnan(column.sum()):  # or it holds no NaN
            column = column.fill_nan(None)
        if rules.numeric_gaps and column.dtype.is_numeric():
            column = column.set(column.cast(pl.Float64).is_in(list(rules.numeric_gaps)), None)
        columns[name] = column
    return columns


def _types(batch: ColumnBatch, rules: Rules) -> dict[str, ColumnType]:
    text = {name: series_of(array) for name, array in batch.items()}
    return {
        name: type_of(column, rules) for name, column in text.items() if column.dtype == pl.String
    }


def _merge(first: dict[str, ColumnType], second: dict[str, ColumnType]) -> dict[str, ColumnType]:
    shared = {name: first[name].merge(second[name]) for name in first.keys() & second.keys()}
    return first | second | shared


def _typed(batch: ColumnBatch, forms: Mapping[str, str | None], rules: Rules) -> pl.DataFrame:
    columns = dict(batch)
    for name, column in batch.items():
        if column.dtype != pl.String:
            continue
        form = forms.get(name)
        if form:
            columns[name] = cell_types.convert(cell_types.tidy(column, rules), form)
        else:
            columns[name] = cell_types.tidy(column, rules.for_labels)
            if rules.untyped and not cell_types.is_ascii(column):
                columns[name] = columns[name].str.normalize("NFC").str.replace_all("\u00a0", " ")
    return pl.DataFrame(columns)


def like(frame: Frame, result: pl.DataFrame) -> Frame:
    """`result` for whoever passed `frame`: pandas gives pandas, with its index; else Polars."""
    given = _pandas_in(frame)
    if given is None:
        return result
    index = given.index if len(given) == len(result) else None
    if all(dtype == pl.Float64 for dtype in result.dtypes):
        return _pandas_of(result.to_numpy(writable=True), index, result.columns)
    arrays = {column.name: to_pandas(column) for column in result.get_columns()}
    return sys.modules["pandas"].DataFrame(arrays, index, copy=False)


def probabilities_like(frame: Frame, variables: Sequence[Variable], probabilities: Floats) -> Frame:
    """As `like` of a `probability_frame`, but pandas gets the array itself."""
    given = _pandas_in(frame)
    if given is None:
        return probability_frame(variables, probabilities)
    return _pandas_of(probabilities.T, given.index, probability_names(variables))


def _pandas_in(frame: Frame) -> Frame | None:
    frame = frame.data if isinstance(frame, Source) else frame
    return frame if is_a(frame, "pandas", "DataFrame") else None


def _pandas_of(array: Floats, index: Any, names: Sequence[str]) -> Frame:
    columns = _pandas_names(tuple(names)).view()
    return sys.modules["pandas"].DataFrame(array, index, columns, copy=False)


@lru_cache(maxsize=64)
def _pandas_names(names: tuple[str, ...]) -> Any:
    """Making this index is most of the cost of a small frame."""
    return sys.modules["pandas"].Index(list(names))
