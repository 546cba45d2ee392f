"""A table as a Polars frame: gaps null, and numbers and dates typed."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.types import Frame
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.chunks.open_table import OpenTable
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns import cell_types
from beliefnet.data.columns.frames import (
    ColumnBatch,
    batch_of,
    find_column,
    is_a,
    series_of,
    to_pandas,
)
from beliefnet.data.columns.rules import Rules
from beliefnet.data.source import Source, open_table


def read_table(frame: Frame, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """A whole table, or some of its columns, in memory: gaps null, numbers and dates typed."""
    return pl.concat(read_chunks(frame, columns).each(pl.DataFrame.clone), how="vertical_relaxed")


def read_chunks(frame: Frame, columns: Sequence[str] | None = None) -> Chunks[pl.DataFrame]:
    """As `read_table`, in chunks that stay on disk or on the cluster if the table is large."""
    table = open_table(frame, steps=True)
    names = table.names if columns is None else [find_column(c, table.names) for c in columns]
    tidied = stream(table, list(dict.fromkeys(names))).map(_tidy, table.rules)
    return tidied.map(_typed, _forms(tidied.each(_look), table.rules, strict=True))


def text_forms(table: OpenTable) -> dict[str, str]:
    """The form of each column of text that holds numbers or dates beyond doubt. Takes a pass."""
    if not table.rules.untyped:
        return {}
    return _forms(
        stream(table, table.names).each(_tidy_and_look, table.rules), table.rules, strict=False
    )


def with_types(table: pl.DataFrame, forms: dict[str, str], rules: Rules) -> pl.DataFrame:
    """Rows that are passed on, with the columns that `text_forms` found as numbers and dates."""
    batch = batch_of(table)
    text = {name: batch[name] for name in forms if batch[name].dtype == pl.String}
    return pl.DataFrame(batch | batch_of(_typed(_tidy(text, rules), forms)))


def _forms(looks: Iterable[dict[str, "_Seen"]], rules: Rules, strict: bool) -> dict[str, str]:
    forms = {}
    for name, seen in reduce(_both, looks).items():
        possible = seen.forms
        # Where cells have types, "1" is text on purpose, unless a marker of a gap forced it.
        if not (rules.untyped or seen.marked):
            possible -= set(cell_types.NUMBER_FORMS)
        with suppress(*[] if strict else [DataError]):
            if seen.filled and (
                form := cell_types.choose_form(possible, rules, name, seen.example)
            ):
                forms[name] = form
    return forms


class _Seen(NamedTuple):
    """What is known of a column of text."""

    forms: frozenset[str]
    example: str
    filled: bool
    marked: bool


_Tidied = tuple[dict[str, pl.Series], set[str]]  # the columns, and those that had marked gaps


def _tidy(batch: ColumnBatch, rules: Rules) -> _Tidied:
    columns, marked = {}, set()
    for name, array in batch.items():
        column = raw = series_of(array)
        if isinstance(raw.dtype, pl.Enum):
            own = rules.for_enums if isinstance(array, pl.Series) else rules
            kept = cell_types.tidy(raw.dtype.categories, own).drop_nulls()
            if not kept.equals(raw.dtype.categories):
                column = cell_types.tidy(raw.cast(pl.String), own)
                column = column.cast(pl.Enum(kept.unique(maintain_order=True)))
        elif raw.dtype in (pl.String, pl.Categorical):
            column = cell_types.tidy(raw.cast(pl.String), rules)
            if rules.untyped and not cell_types.is_ascii(column):
                column = column.str.normalize("NFC")
            if column.null_count() > raw.null_count():
                marked.add(name)
        elif raw.dtype.is_float():
            column = raw.fill_nan(None)
        if rules.numeric_gaps and column.dtype.is_numeric():
            column = column.set(column.cast(pl.Float64).is_in(list(rules.numeric_gaps)), None)
        columns[name] = column
    return columns, marked


def _look(tidied: _Tidied) -> dict[str, _Seen]:
    seen = {}
    for name, column in tidied[0].items():
        if column.dtype == pl.String:
            forms = cell_types.forms_of(column)
            example = cell_types.example_of(column, forms)
            seen[name] = _Seen(forms, example, column.count() > 0, name in tidied[1])
    return seen


def _tidy_and_look(batch: ColumnBatch, rules: Rules) -> dict[str, _Seen]:
    return _look(_tidy(batch, rules))


def _both(first: dict[str, _Seen], second: dict[str, _Seen]) -> dict[str, _Seen]:
    shared = {
        name: _Seen(
            a.forms & b.forms, a.example or b.example, a.filled | b.filled, a.marked | b.marked
        )
        for name, a in first.items()
        if (b := second.get(name))
    }
    return first | second | shared


def _typed(tidied: _Tidied, forms: dict[str, str]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            name: cell_types.convert(column, form)
            if (form := forms.get(name)) and column.dtype == pl.String
            else column
            for name, column in tidied[0].items()
        }
    )


def like(frame: Frame, result: pl.DataFrame) -> Frame:
    """`result` for whoever passed `frame`: pandas gives pandas, with its index; else Polars."""
    frame = frame.data if isinstance(frame, Source) else frame
    if not is_a(frame, "pandas", "DataFrame"):
        return result
    pandas = sys.modules["pandas"]
    index = frame.index if len(frame) == len(result) else None
    if all(dtype == pl.Float64 for dtype in result.dtypes):
        names = _pandas_names(tuple(result.columns)).view()
        return pandas.DataFrame(result.to_numpy(writable=True), index, names, copy=False)
    arrays = {column.name: to_pandas(column) for column in result.get_columns()}
    return pandas.DataFrame(arrays, index, copy=False)


@lru_cache(maxsize=64)
def _pandas_names(names: tuple[str, ...]) -> Any:
    """Making this index is most of the cost of a small frame."""
    return sys.modules["pandas"].Index(list(names))
