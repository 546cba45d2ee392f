"""Writing tables a piece at a time, so that a file appears whole or not at all."""

import gzip
import io
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from queue import SimpleQueue

import polars as pl

from beliefnet.core import files
from beliefnet.core.errors import BeliefnetError, DataError, warn
from beliefnet.core.types import FilePath
from beliefnet.data.columns.cell_types import as_text
from beliefnet.data.columns.frames import batch_of
from beliefnet.data.files.header import FORMULA
from beliefnet.data.files.sheets import write_sheet

_ROW_GROUP_CELLS = 1 << 22
_AS_TEXT = (pl.Duration, pl.Time, pl.Binary, pl.Object, pl.Categorical)
_TEXT = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": ",", ".data": ",", "": ","}


def is_text(path: FilePath | None) -> bool:
    """Whether a table written there is delimited text. An unknown format is an error."""
    extension = files.extension(path or "")
    binary = () if files.is_gzipped(path or "") else (".parquet", ".pq", ".xlsx")
    if extension not in (*_TEXT, ".jsonl", ".ndjson", *binary):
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
        for lines in _lines(pieces, ".csv"):
            _print(lines)
        return
    extension = files.extension(path)
    with files.replacing(path) as scratch:
        try:
            if extension in (".parquet", ".pq"):
                _write_parquet(pieces, scratch)
            elif extension == ".xlsx":
                write_sheet(pieces, scratch)
            else:
                with scratch.open("wb") as file:
                    packed = files.is_gzipped(path)
                    with gzip.GzipFile("", "wb", 3, file, mtime=0) if packed else file as target:
                        target.writelines(_lines(pieces, extension))
        except pl.exceptions.PolarsError as error:
            raise BeliefnetError(f"cannot write {path}: {str(error).splitlines()[0]}") from error


def _print(lines: bytes) -> None:
    """In UTF-8, whatever the terminal's own encoding, which may lack some letters."""
    if not hasattr(sys.stdout, "buffer"):  # as in a notebook
        sys.stdout.write(lines.decode())
        return
    sys.stdout.flush()
    while lines:  # without a buffer, a disk that fills up takes a part and says nothing
        lines = lines[sys.stdout.buffer.write(lines) :]
    sys.stdout.flush()


def _lines(pieces: Iterator[pl.DataFrame], extension: str) -> Iterator[bytes]:
    """Python writes these, so that a full disk is its error, with the reason."""
    for number, piece in enumerate(pieces):
        lines = io.BytesIO()
        if extension in _TEXT:
            _for_csv(piece).write_csv(lines, separator=_TEXT[extension], include_header=not number)
        else:
            _for_json(piece).write_ndjson(lines)
        yield lines.getvalue()


def _for_json(piece: pl.DataFrame) -> pl.DataFrame:
    columns = batch_of(piece)
    for name, column in columns.items():
        if re.search("Binary|Object", repr(column.dtype)) and not isinstance(column.dtype, pl.Enum):
            columns[name] = as_text(column)
        elif column.dtype.is_float() and column.alias("").is_infinite().any():
            warn(f"JSON has no infinity, so column {name!r} has null in its place")
    return pl.DataFrame(columns)


def _for_csv(piece: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    columns = []
    for column in piece.get_columns():
        values, dtype = column.alias(""), column.dtype
        foreign = dtype.is_nested() or dtype in _AS_TEXT
        if foreign or (isinstance(dtype, pl.Enum) and _runs(dtype.categories).any()):
            values = as_text(values)
        columns.append(_guard(values) if values.dtype == pl.String else values)
    return pl.DataFrame(dict(zip(_guard(pl.Series(piece.columns, dtype=pl.String)), columns)))


def _runs(text: pl.Series) -> pl.Series:
    suspect = text.str.contains(f"^{FORMULA}")
    if not suspect.any():
        return suspect
    return suspect & ~text.str.contains(r"^[+-][\d.,]+([eE][+-]?\d+)?$")


def _guard(text: pl.Series) -> pl.Series:
    runs = _runs(text)
    return ("'" + text).zip_with(runs, text) if runs.any() else text


def _write_parquet(pieces: Iterator[pl.DataFrame], path: Path) -> None:
    """Polars pulls the pieces on a thread that Ctrl-C does not reach, so this one makes them."""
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
                    "which one Parquet file cannot hold; write .csv, or leave it out (--keep)"
                )
    return pl.DataFrame(columns)
