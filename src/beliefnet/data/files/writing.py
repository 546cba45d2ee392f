"""Writing tables a piece at a time, so that a file appears whole or not at all."""

import gzip
import io
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

import polars as pl

from beliefnet.core import files
from beliefnet.core.errors import BeliefnetError, DataError, TooLarge
from beliefnet.core.types import FilePath
from beliefnet.data.files.header import FORMULA

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384
_ROW_GROUP_CELLS = 1 << 22
_TEXT = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": ",", ".data": ",", "": ","}
_OTHERS = (".parquet", ".pq", ".jsonl", ".ndjson", ".xlsx")


def is_text(path: FilePath | None) -> bool:
    """Whether a table written there is delimited text. An unknown format is an error."""
    extension = "" if path is None else files.extension(path)
    packed = (
        path is not None and files.is_gzipped(path) and extension in (".parquet", ".pq", ".xlsx")
    )
    if packed or (extension not in _TEXT and extension not in _OTHERS):
        raise DataError(
            f"cannot write {path}: tables are written as .csv, .tsv or .jsonl (each also .gz), "
            ".parquet or .xlsx"
        )
    return extension in _TEXT


def write_table(frames: pl.DataFrame | Iterable[pl.DataFrame], path: FilePath | None) -> None:
    """Write one frame, or one or more with the same columns. No path: CSV on standard output."""
    pieces = iter([frames] if isinstance(frames, pl.DataFrame) else frames)
    is_text(path)
    if path is None:
        for number, piece in enumerate(pieces):
            sys.stdout.write(_guarded(piece).write_csv(include_header=number == 0))
        return
    extension = files.extension(path)
    with files.replacing(path) as scratch:
        try:
            if extension in (".parquet", ".pq"):
                _write_parquet(pieces, scratch)
            elif extension == ".xlsx":
                _write_sheet(pieces, scratch)
            else:
                with scratch.open("wb") as file:
                    if files.is_gzipped(path):
                        with gzip.GzipFile("", "wb", 3, file, mtime=0) as packed:
                            _write_lines(pieces, packed, extension)
                    else:
                        _write_lines(pieces, file, extension)
        except pl.exceptions.PolarsError as error:
            raise BeliefnetError(f"cannot write {path}: {str(error).splitlines()[0]}") from error


def _write_lines(pieces: Iterator[pl.DataFrame], file: IO[bytes] | Any, extension: str) -> None:
    for number, piece in enumerate(pieces):
        lines = io.BytesIO()  # so that a full disk is Python's error, with its reason
        if extension in _TEXT:
            _guarded(piece).write_csv(lines, separator=_TEXT[extension], include_header=not number)
        else:
            piece.write_ndjson(lines)
        file.write(lines.getvalue())


def _guarded(piece: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    columns = []
    for column in piece.get_columns():
        values, dtype = column.alias(""), column.dtype
        if isinstance(dtype, pl.Enum):
            values = values.cast(pl.String) if _runs(dtype.categories).any() else values
        elif dtype == pl.Categorical:
            values = values.cast(pl.String)
        elif dtype.is_nested() or dtype in (pl.Duration, pl.Binary, pl.Object):
            values = pl.Series(
                [v if v is None else str(v) for v in values.to_list()], dtype=pl.String
            )
        columns.append(_guard(values) if values.dtype == pl.String else values)
    return pl.DataFrame(dict(zip(_guard(pl.Series(piece.columns, dtype=pl.String)), columns)))


def _runs(text: pl.Series) -> pl.Series:
    suspect = text.str.contains(f"^{FORMULA}")
    return (
        suspect & ~text.str.contains(r"^[+-][\d.,]+([eE][+-]?\d+)?$") if suspect.any() else suspect
    )


def _guard(text: pl.Series) -> pl.Series:
    runs = _runs(text)
    return ("'" + text).zip_with(runs, text) if runs.any() else text


def _write_parquet(pieces: Iterator[pl.DataFrame], path: Path) -> None:
    """Polars pulls the pieces on another thread; this one makes them, and so hears Ctrl-C."""
    first = next(pieces)
    waiting: SimpleQueue[pl.DataFrame | None] = SimpleQueue()
    room = threading.Semaphore()

    def pulled(*_: object) -> Iterator[pl.DataFrame]:
        while (piece := waiting.get()) is not None:
            yield piece
            room.release()

    source = pl.io.plugins.register_io_source(pulled, schema=first.schema)
    rows = min(1 << 17, max(1 << 10, _ROW_GROUP_CELLS // first.width))
    with ThreadPoolExecutor(1) as helper:
        sink = helper.submit(source.sink_parquet, path, row_group_size=rows)
        try:
            for piece in chain([first], pieces):
                while not room.acquire(timeout=0.1):
                    if sink.done():
                        return sink.result()
                waiting.put(_conformed(piece, first.schema))
        finally:
            waiting.put(None)
        sink.result()


def _conformed(piece: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The files of a folder may differ in their types, as where gaps made integers floats."""
    columns = {}
    for column, (name, dtype) in zip(piece.get_columns(), schema.items()):
        columns[name] = column = column.alias("")
        if column.dtype != dtype:
            column = column.fill_nan(None) if column.dtype.is_float() else column
            columns[name] = column.cast(dtype, strict=False)
            if not columns[name].cast(column.dtype, strict=False).equals(column):
                raise DataError(
                    f"column {name!r} is {dtype} in the first rows and {column.dtype} later, "
                    "which one Parquet file cannot hold; write .csv, or leave it out with --keep"
                )
    return pl.DataFrame(columns)


def _write_sheet(pieces: Iterator[pl.DataFrame], path: Path) -> None:
    import xlsxwriter

    options = {
        "constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False,
        "nan_inf_to_errors": True, "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }  # fmt: skip
    book = xlsxwriter.Workbook(path, options)
    sheet, written = book.add_worksheet(), 0
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # even "{=1}"
    for piece in pieces:
        if written + len(piece) > _SHEET_ROWS or piece.width > _SHEET_COLUMNS:
            raise TooLarge(
                f"a workbook holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns; "
                "write .parquet or .csv"
            )
        if not written:
            sheet.write_row(0, 0, piece.columns)
        for row in piece.iter_rows():
            written += 1
            sheet.write_row(written, 0, [str(c) if isinstance(c, list | dict) else c for c in row])
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error
