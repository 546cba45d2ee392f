"""Anything that users pass as a table, opened."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.text import parse_size
from beliefnet.core.types import Frame
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.chunks.open_table import OpenTable, table_in_memory
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns import cell_types
from beliefnet.data.columns.cell_types import GAPS, Rules
from beliefnet.data.columns.frames import ColumnBatch, batch_of, find_column, is_a, series_of


@dataclass(frozen=True, eq=False)
class Source:
    """A table, and how to read it. It is accepted wherever a frame or a path is."""

    data: Frame
    """A frame; a path to a file or a folder; a glob; or a list of paths."""
    _: KW_ONLY
    header: bool | None = None
    """Whether the first row names the columns. By default it must look as if it does."""
    gaps: Sequence[str] = GAPS
    """The text that means "not observed", as an empty cell always does."""
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    """The sheet of a workbook; by default the first that has several columns."""
    decimal: str | None = None
    """The decimal mark, "." or ",", for numbers such as 1,234."""
    day_first: bool | None = None
    """Whether 03/04/2024 is in April, for columns whose other dates do not tell."""
    fold_case: bool | None = None
    """Whether labels that differ only in letter case are the same label."""
    memory: int | str | None = None
    """The budget for data, in bytes or as "500MB". The default is BELIEFNET_MEMORY, or 1 GB."""
    scheduler: Any = None
    """The address of a Dask scheduler, or a client, whose workers are to hold the data."""

    def __post_init__(self) -> None:
        gaps = [self.gaps] if isinstance(self.gaps, str | int | float) else self.gaps
        object.__setattr__(self, "gaps", tuple(str(gap).strip() for gap in gaps))
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not re.fullmatch(r"[\t !#-~]", self.separator):
            raise DataError(f"the separator must be one ASCII character, not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")


def open_table(frame: Frame, steps: bool = False, every_row: bool = False) -> OpenTable:
    """Find a table's columns, without reading its rows. The options are those of `Rules`."""
    if isinstance(frame, OpenTable):
        return frame
    source = frame if isinstance(frame, Source) else Source(frame)
    gaps = frozenset(("", *source.gaps))
    rules = Rules(
        gaps, source.decimal, source.day_first, source.fold_case, steps=steps, every_row=every_row
    )
    data = source.data
    paths = data if isinstance(data, list | tuple) else [data]
    if isinstance(data, Source | OpenTable):
        return open_table(data, steps, every_row)
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        from beliefnet.data.files.readers import open_files

        opened = open_files(paths, source, rules)
    elif isinstance(data, pl.LazyFrame):
        from beliefnet.data.files.readers import lazy_feed

        opened = lazy_feed(data, rules)
    elif is_a(data, "dask.dataframe", "DataFrame"):
        from beliefnet.data.chunks.dask import dask_feed

        opened = dask_feed(data, rules, source.scheduler)
    else:
        opened = table_in_memory(batch_of(data), rules)
    if not opened.names:
        raise DataError("the table has no columns")
    if source.scheduler is not None and opened.client is None:
        from beliefnet.data.chunks.dask import connect

        opened = replace(opened, client=connect(source.scheduler))
    memory = os.environ.get("BELIEFNET_MEMORY") if source.memory is None else source.memory
    return opened if memory is None else replace(opened, memory=int(min(parse_size(memory), 1e15)))


def column_names(frame: Frame) -> list[str]:
    return list(open_table(frame).names)


def read_table(frame: Frame, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """A whole table, or some of its columns, in memory: gaps null, numbers and dates typed."""
    return pl.concat(read_chunks(frame, columns).each(pl.DataFrame.clone), how="vertical_relaxed")


def read_chunks(frame: Frame, columns: Sequence[str] | None = None) -> Chunks[pl.DataFrame]:
    """As `read_table`, in chunks that stay on disk or on the cluster if the table is large."""
    opened = open_table(frame, steps=True)
    names = opened.names if columns is None else [find_column(c, opened.names) for c in columns]
    tidied = stream(opened, list(dict.fromkeys(names))).map(_tidy, opened.rules)
    return tidied.map(_typed, _forms(tidied.each(_look), opened.rules, strict=True))


def text_forms(opened: OpenTable) -> dict[str, str]:
    """The form of each column of text that holds numbers or dates beyond doubt. Takes a pass."""
    if not opened.rules.untyped:
        return {}
    return _forms(
        stream(opened, opened.names).each(_tidy_and_look, opened.rules), opened.rules, strict=False
    )


def with_types(table: pl.DataFrame, forms: dict[str, str], rules: Rules) -> pl.DataFrame:
    """Rows that are passed on, with the columns that `text_forms` found as numbers and dates."""
    piece = batch_of(table)
    text = {name: piece[name] for name in forms if piece[name].dtype == pl.String}
    return pl.DataFrame(piece | batch_of(_typed(_tidy(text, rules), forms)))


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


def _tidy(piece: ColumnBatch, rules: Rules) -> _Tidied:
    columns, marked = {}, set()
    for name, array in piece.items():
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


def _tidy_and_look(piece: ColumnBatch, rules: Rules) -> dict[str, _Seen]:
    return _look(_tidy(piece, rules))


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
