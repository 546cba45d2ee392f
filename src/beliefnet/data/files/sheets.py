"""Workbooks of Excel and LibreOffice, read and written."""

import io
import logging
import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from beliefnet.core import files
from beliefnet.core.errors import DataError, TooLarge, listing, unknown, warn
from beliefnet.data.chunks.open_table import OpenTable, table_in_memory
from beliefnet.data.columns.numerals import is_whole
from beliefnet.data.columns.rules import Rules
from beliefnet.data.files.header import SAMPLE_ROWS, data_rows, find_header, without_totals

_DIGITS = 15  # all that a spreadsheet keeps of a number
_STYLES = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", timedelta: "[h]:mm:ss"}


def open_sheet(path: Path, sheet: str | None, has_header: bool | None, rules: Rules) -> OpenTable:
    import fastexcel

    logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)  # it logs empty columns
    try:
        with files.open_binary(path, DataError) as file:
            book = fastexcel.read_excel(file.read())
        sheet = _first_table(book, path) if sheet is None else sheet
        if sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names, f"in {path}")
        load = partial(book.load_sheet, sheet, header_row=None, schema_sample_rows=None)
        text = load(skip_rows=0, dtypes="string").to_polars()
        spaced = replace(rules, every_row=False)  # a sheet has no other way to write a blank row
        header = find_header(text[:SAMPLE_ROWS].fill_null("").rows(), has_header, spaced, str(path))
        load = partial(load, skip_rows=header.start)
        table = _cells(load, text[header.start :])
        numerals = _numerals_as_text(load, table)
    except fastexcel.FastExcelError as error:
        raise DataError(f"cannot read {path}: {str(error).splitlines()[0]}") from error
    table = data_rows(table, header, path, last=True)
    table = without_totals(table, [table], path)
    batch = {  # a workbook holds every number as a float
        name: column.cast(pl.Int64) if column.dtype.is_float() and is_whole(column) else column
        for name, column in zip(header.names, table)
    }
    quoted = frozenset(name for name, column in batch.items() if column.dtype == pl.String)
    texts = frozenset(name for j, name in enumerate(header.names) if j in numerals)
    return table_in_memory(batch, replace(rules, untyped=True, quoted=quoted, text_columns=texts))


def _first_table(book: Any, path: Path) -> str:
    """The first visible sheet that has several columns, and so is no cover sheet."""
    names: list[str] = book.sheet_names
    if len(names) == 1:
        return names[0]
    sheets = [book.load_sheet(name, header_row=None, n_rows=1, dtypes="string") for name in names]
    chosen = min(sheets, key=lambda sheet: (sheet.visible != "visible", sheet.width < 2)).name
    others = listing(name for name in names if name != chosen)
    warn(f"read sheet {chosen!r} of {path}; Source(sheet=...) or --sheet picks {others}")
    return chosen


def _cells(load: Any, text: pl.DataFrame) -> pl.DataFrame:
    """Each column in its own type, or as `text` if it mixes several. An error is a gap."""
    import fastexcel

    try:
        typed = load().to_polars()
    except fastexcel.CalamineCellError:  # it finds no type for a column with the likes of #NAME?
        typed = load(dtypes={j: "string" for j, c in enumerate(text) if c.has_nulls()}).to_polars()
    # Among numbers, the reader takes words such as "None" for gaps.
    columns = [own if own.count() == words.count() else words for own, words in zip(typed, text)]
    table = pl.DataFrame({str(j): column for j, column in enumerate(columns)})
    numbers = table.select(pl.col(pl.String).cast(pl.Float64, strict=False))
    if any(column.count() for column in numbers):  # as text, a number is cut to nine decimals
        exact = load(dtypes="float").to_polars()
        for rounded in numbers:
            full = exact[:, int(rounded.name)]
            restored = pl.when(rounded != full).then(full.cast(pl.String)).otherwise(rounded.name)
            table = table.with_columns(restored.alias(rounded.name))
    return table


def _numerals_as_text(load: Any, table: pl.DataFrame) -> list[int]:
    """The columns such as "274" whose cells are all text, in a sheet that has true numbers too."""
    numerals = [
        j
        for j, column in enumerate(table)
        if column.dtype == pl.String and column.cast(pl.Float64, strict=False).count()
    ]
    if not numerals or not any(dtype.is_numeric() for dtype in table.dtypes):
        return []
    truths = load(dtypes="boolean").to_polars()  # a number has a truth value, and text has none
    return [j for j in numerals if not truths[:, j].count()]


def write_sheet(pieces: Iterator[pl.DataFrame], path: Path) -> None:
    import xlsxwriter

    zipped = io.BytesIO()  # on a full disk, the library would leave its own file open
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        book = xlsxwriter.Workbook(zipped, {"constant_memory": True, "tmpdir": folder})
        styles = {kind: book.add_format({"num_format": code}) for kind, code in _STYLES.items()}
        sheet = book.add_worksheet()
        first = next(pieces)
        rows = (row for piece in chain([first], pieces) for row in piece.iter_rows())
        for i, row in enumerate(chain([first.columns], rows)):
            for j, value in enumerate(row):
                if _write_cell(sheet, i, j, value, styles):
                    raise TooLarge(
                        f"column {first.columns[j]!r} of row {i:,} is past a limit of workbooks: "
                        "1,048,575 rows, 16,384 columns, and 32,767 characters in a cell; "
                        "write .parquet or .csv"
                    )
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from error
    path.write_bytes(zipped.getvalue())


def _write_cell(sheet: Any, i: int, j: int, value: Any, styles: dict[type, Any]) -> int:
    """What a sheet would change is written as text. The result is 0 if the value fits."""
    if value is None or value != value:
        return sheet.write_blank(i, j, None)
    if isinstance(value, bool):
        return sheet.write_boolean(i, j, value)
    is_short = isinstance(value, int | Decimal) and len(str(value)) <= _DIGITS
    if is_short or (isinstance(value, float) and math.isfinite(value)):
        return sheet.write_number(i, j, value)
    is_day = isinstance(value, date) and value.year > 1900 and not getattr(value, "tzinfo", None)
    if is_day or (isinstance(value, timedelta) and value >= timedelta(0)):
        return sheet.write_datetime(i, j, value, styles[type(value)])
    text = str(value)
    if text.startswith("<r>"):  # the writer would take it for markup, unless it comes in parts
        return sheet.write_rich_string(i, j, text[0], text[1], text[2:])
    return sheet.write_string(i, j, text)
