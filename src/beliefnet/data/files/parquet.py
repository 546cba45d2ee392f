"""Parquet, which Polars reads, except what only PyArrow reads as it was saved."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import polars as pl

from beliefnet.core import files
from beliefnet.core.errors import DataError, listing, warn
from beliefnet.data.chunks.open_table import BatchReader, OpenTable, even_slices
from beliefnet.data.columns.frames import ColumnBatch, batch_of
from beliefnet.data.columns.rules import Rules
from beliefnet.data.files.text import reading

_ODD_OFFSET = re.compile(rb"[+-]\d\d:(?!00)\d\d")  # Polars knows no such time zone as +05:30


def open_parquet(path: Path, rules: Rules) -> OpenTable:
    whole = path.resolve()  # a worker of a cluster has another working folder
    with files.open_binary(path, DataError), reading(path):
        metadata = pl.read_parquet_metadata(whole)
        pandas = json.loads(metadata.get("pandas", "{}"))
        categories = any(c["pandas_type"] == "categorical" for c in pandas.get("columns", ()))
        odd = categories or _ODD_OFFSET.search(base64.b64decode(metadata.get("ARROW:schema", "")))
        if odd and find_spec("pyarrow"):
            from pyarrow.parquet import ParquetFile

            with ParquetFile(whole) as file:
                names, rows = file.schema_arrow.names, file.metadata.num_rows
            cut = partial(_cut_with_arrow, whole)
        else:
            if odd:
                warn(f"install pyarrow to read the order of categories and time zones in {path}")
            table = pl.scan_parquet(whole, glob=False, hive_partitioning=False)
            names, rows = table.collect_schema().names(), table.select(pl.len()).collect().item()
            cut = partial(_cut, whole, names, rows)
    # As in the frame that was saved, the index is no column; but answers keep one that has a name.
    index = [name for name in pandas.get("index_columns", ()) if isinstance(name, str)]
    named = [name for name in index if not name.startswith("__index_level_")]
    if rules.every_row:
        index = [name for name in index if name not in named]
    elif named:
        warn(f"left out the index of {path}, {listing(named)}; to use it, save after reset_index()")
    return OpenTable([name for name in names if name not in index], cut, rules, rows)


def _cut(
    path: Path, names: list[str], rows: int, columns: Sequence[str], cells: int
) -> Iterator[BatchReader]:
    positions = [names.index(name) for name in columns]
    for piece in even_slices(rows, len(columns), cells):
        yield partial(_read, path, positions, piece)


def _read(path: Path, positions: list[int], rows: slice) -> ColumnBatch:
    with reading(path):
        table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        return batch_of(table.select(pl.nth(positions))[rows].collect())


def _cut_with_arrow(path: Path, columns: Sequence[str], cells: int) -> Iterator[BatchReader]:
    from pyarrow.parquet import ParquetFile

    with reading(path), ParquetFile(path) as file:
        if not file.metadata.num_rows:
            yield partial(dict, batch_of(file.read(columns)))
        for batch in file.iter_batches(max(1, cells // len(columns)), columns=columns):
            yield partial(dict, batch_of(batch.select(columns)))
