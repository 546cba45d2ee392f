"""Files, folders and globs as one table, each file opened by the reader of its format."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from beliefnet.core import files
from beliefnet.core.errors import DataError, listing
from beliefnet.core.types import FilePath
from beliefnet.data.chunks.open_table import BatchReader, OpenTable
from beliefnet.data.columns import cell_types
from beliefnet.data.columns.frames import ColumnBatch, batch_of, height, match_columns
from beliefnet.data.columns.rules import Rules
from beliefnet.data.files.arff import open_arff
from beliefnet.data.files.delimited import open_delimited
from beliefnet.data.files.gpx import open_gpx
from beliefnet.data.files.json_lines import open_json_lines
from beliefnet.data.files.parquet import open_parquet
from beliefnet.data.files.sheets import open_sheet
from beliefnet.data.files.text import TextFile, reading

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"  # the folder of the rows that have a gap
_START_BYTES = 1000
# Control bytes in the first line, unless it is marked as UTF-16; Parquet; markup; HDF5; PDF.
_NO_TABLE = re.compile(
    rb"(?!\xff\xfe|\xfe\xff).*[\0-\x08]|PAR1\x15|\W*<(?i:\?xml|!doctype|html|gpx)|\x89|%PDF-"
)


class FileOptions(NamedTuple):
    """The options of `Source` that concern files."""

    header: bool | None
    separator: str | None
    encoding: str | None
    sheet: str | None


def open_files(places: Sequence[FilePath], options: FileOptions, rules: Rules) -> OpenTable:
    paths: dict[Path, None] = {}
    for place in places:
        found = files.expand(place)
        if not found:
            raise DataError(f"found no tables in {place}")
        paths |= dict.fromkeys(found)
    tables = [_open_file(path, options, rules) for path in paths]
    keys = _partitions(places, list(paths), tables[0])
    return _joined(list(paths), tables, keys) if keys or len(tables) > 1 else tables[0]


def _open_file(path: Path, options: FileOptions, rules: Rules) -> OpenTable:
    if path.exists() and not path.is_file():
        raise DataError(f"{path} is not a regular file; save the table first")
    extension = files.extension(path)
    if extension in (".parquet", ".pq"):
        return open_parquet(path, rules)
    if extension in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return open_sheet(path, options.sheet, options.header, rules)
    if extension == ".gpx":
        return open_gpx(path, rules)
    if options.encoding is None:
        _check_is_text(path)
    file = TextFile.at(path, options.encoding)
    if extension == ".arff":
        return open_arff(file, rules)
    if extension in (".jsonl", ".ndjson", ".json"):
        return open_json_lines(file, rules)
    return open_delimited(file, options.separator, options.header, rules)


def _check_is_text(path: Path) -> None:
    with files.open_binary(path, DataError) as file:
        if _NO_TABLE.match(file.read(_START_BYTES)):
            raise DataError(
                f"{path} is not a text table: it is binary or markup. Export it as CSV, give it "
                "its extension if that is .parquet, .xlsx, .xls, .ods, .gpx or .gz, or name its "
                "encoding if that is UTF-16"
            )


def _partitions(places: Sequence[FilePath], paths: Sequence[Path], first: OpenTable) -> ColumnBatch:
    """The columns that folders such as year=2024 give, with a row for each file.

    Only the folders below the one that all the `places` share count.
    """
    shared = os.path.commonprefix([_start(place).parts for place in places])  # noqa: RUF071
    folders = [_start(path).parts[len(shared) : -1] for path in paths]
    keys = [dict(name.split("=", 1) for name in names if "=" in name[1:]) for names in folders]
    columns = {}
    for key in dict.fromkeys(key for found in keys for key in found):
        if not match_columns([unquote(key)], first.names):
            text = pl.Series([unquote(found.get(key, "")) for found in keys])
            columns[unquote(key)] = _typed(text.replace(_NO_PARTITION, ""), key, first.rules)
    return columns


def _start(place: FilePath) -> Path:
    """The absolute path of a file or a folder. For a glob, the folder above its partitions."""
    path = Path(os.path.normpath(Path(place).expanduser().absolute()))
    if path.exists():
        return path
    return next(part for part in path.parents if part.exists() and "=" not in part.name)


def _typed(text: pl.Series, name: str, rules: Rules) -> pl.Series:
    """As a text file's column, which a table without types will do by itself."""
    text = cell_types.tidy(text, rules)
    if rules.untyped or not text.count():
        return text
    form = cell_types.type_of(text, rules).table_form(name, replace(rules, untyped=True))
    typed = cell_types.convert(text, form) if form else text
    return typed if typed.n_unique() == text.n_unique() else text  # v=3.1 is not v=3.10


def _joined(paths: Sequence[Path], tables: Sequence[OpenTable], keys: ColumnBatch) -> OpenTable:
    def cut(columns: Sequence[str], cells: int) -> Iterator[BatchReader]:
        own = [name for name in columns if name not in keys] or first.names[:1]
        for i, (table, found) in enumerate(zip(tables, matches)):
            constants = {name: values[i : i + 1] for name, values in keys.items()}
            for reader in table.cut([found[name] for name in own], cells):
                yield partial(_read, reader, own, constants, columns)

    first = tables[0]
    matches = [match_columns(first.names, table.names) for table in tables]
    for path, table, found in zip(paths, tables, matches):
        odd = ({*first.names} - {*found}) | ({*table.names} - {*found.values()})
        if odd:
            raise DataError(f"{paths[0]} and {path} differ in the columns {listing(sorted(odd))}")
    counts = [table.rows for table in tables if table.rows is not None]
    rules = replace(
        first.rules,
        untyped=any(table.rules.untyped for table in tables),
        quoted=first.rules.quoted.union(keys),
    )
    rows = sum(counts) if len(counts) == len(tables) else None
    return OpenTable([*first.names, *keys], cut, rules, rows)


def _read(
    reader: BatchReader, names: Sequence[str], constants: ColumnBatch, columns: Sequence[str]
) -> ColumnBatch:
    """A file's batch under the first file's names, and with the values of its folders."""
    batch = dict(zip(names, reader().values()))
    rows = height(batch)
    batch |= {name: value.new_from_index(0, rows) for name, value in constants.items()}
    return {name: batch[name] for name in columns}


def open_lazy(table: pl.LazyFrame, rules: Rules) -> OpenTable:
    def cut(columns: Sequence[str], cells: int) -> Iterator[BatchReader]:
        chosen = table.select(pl.nth([names.index(name) for name in columns]))
        with reading("the lazy frame"):
            batches = iter(chosen.collect_batches(chunk_size=max(1, cells // len(columns))))
            first = next(batches, None)
            yield partial(dict, batch_of(chosen.clear().collect() if first is None else first))
            for batch in batches:
                yield partial(dict, batch_of(batch))

    with reading("the lazy frame"):
        names = table.collect_schema().names()
    return OpenTable(names, cut, rules)
