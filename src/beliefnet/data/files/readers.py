"""An open table for each format of file, and for many files as one table."""

import glob
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from beliefnet.core import files
from beliefnet.core.errors import DataError, listing, unknown, warn
from beliefnet.core.types import FilePath
from beliefnet.data.chunks.open_table import BatchReader, OpenTable, even_slices, table_in_memory
from beliefnet.data.columns.cell_types import is_whole
from beliefnet.data.columns.frames import ColumnBatch, batch_of, match_columns
from beliefnet.data.columns.rules import Rules
from beliefnet.data.files.arff import open_arff
from beliefnet.data.files.delimited import open_delimited
from beliefnet.data.files.header import SAMPLE_ROWS, data_rows, find_layout
from beliefnet.data.files.json_lines import open_json_lines
from beliefnet.data.files.text import TextFile, reading

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_IN_FOLDERS = (*PARQUET, *JSON_LINES, ".csv", ".tsv", ".arff", ".xlsx")


class FileOptions(NamedTuple):
    """The options of `Source` that concern files."""

    header: bool | None
    separator: str | None
    encoding: str | None
    sheet: str | None


def open_files(patterns: Sequence[FilePath], options: FileOptions, rules: Rules) -> OpenTable:
    """Files, folders and globs as one table."""
    paths = {path: hive for pattern in patterns for path, hive in _expand(Path(pattern))}
    feeds = {path: _open_file(path, hive, options, rules) for path, hive in paths.items()}
    (first_path, first), *_ = feeds.items()
    if len(feeds) == 1:
        return first
    renamed = []
    for path, opened in feeds.items():
        found = match_columns(first.names, opened.names)
        if odd := {*first.names} - {*found} | {*opened.names} - {*found.values()}:
            raise DataError(f"{first_path} and {path} differ in the columns {listing(sorted(odd))}")
        renamed.append((opened, found))
    counts = [opened.rows for opened in feeds.values() if opened.rows is not None]
    rules = replace(first.rules, untyped=any(opened.rules.untyped for opened in feeds.values()))
    rows = sum(counts) if len(counts) == len(feeds) else None
    return OpenTable(first.names, partial(_chain, renamed), rules, rows)


def _expand(path: Path) -> list[tuple[Path, bool]]:
    """Each file, and whether the names of its folders hold columns, as in year=2024/."""
    path = path.expanduser()
    if path.is_dir():
        inside = [item.relative_to(path) for item in sorted(path.rglob("*")) if item.is_file()]
        found = [
            (path / item, "=" in str(item.parent))
            for item in inside
            if files.extension(item) in _IN_FOLDERS and not any(p[0] in "._" for p in item.parts)
        ]
    elif path.exists() or not glob.has_magic(str(path)):
        return [(path, False)]
    else:
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (the pattern may be absolute)
        found = [(Path(match), False) for match in sorted(matches)]
    if not found:
        raise DataError(f"found no tables in {path}")
    return found


def _chain(
    feeds: list[tuple[OpenTable, dict[str, str]]], columns: Sequence[str], cells: int
) -> Iterator[BatchReader]:
    for opened, found in feeds:
        for part in opened.cut([found[name] for name in columns], cells):
            yield partial(_renamed, part, columns)


def _renamed(part: BatchReader, columns: Sequence[str]) -> ColumnBatch:
    return dict(zip(columns, part().values()))


def _open_file(path: Path, hive: bool, options: FileOptions, rules: Rules) -> OpenTable:
    extension = files.extension(path)
    if path.exists() and not path.is_file():
        raise DataError(f"{path} is not a regular file; save the table first")
    if extension in PARQUET:
        with files.open_binary(path, DataError), reading(path):
            table = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=hive)
            rows = table.select(pl.len()).collect().item()
            names = table.collect_schema().names()
        return OpenTable(
            names, partial(_parquet_parts, path.resolve(), hive, names, rows), rules, rows
        )
    if extension in _WORKBOOKS:
        return table_in_memory(_read_sheet(path, options, rules), replace(rules, untyped=True))
    file = TextFile.at(path, options.encoding)
    if extension == ".arff":
        return open_arff(file, rules)
    if extension in (*JSON_LINES, ".json"):
        return open_json_lines(file, rules)
    text = open_delimited(file, options.separator, options.header, rules)
    rules = replace(rules, untyped=True, semicolons=text.separator == ";")
    return OpenTable(text.layout.names, text.parts, rules)


def _parquet_parts(
    path: Path, hive: bool, names: list[str], rows: int, columns: Sequence[str], cells: int
) -> Iterator[BatchReader]:
    positions = [names.index(name) for name in columns]
    for piece in even_slices(rows, len(columns), cells):
        yield partial(_read_parquet, path, hive, positions, piece)


def _read_parquet(path: Path, hive: bool, positions: list[int], rows: slice) -> ColumnBatch:
    with reading(path):
        table = pl.scan_parquet(path, glob=False, hive_partitioning=hive)
        return batch_of(table.select(pl.nth(positions))[rows].collect())


def open_lazy(table: pl.LazyFrame, rules: Rules) -> OpenTable:
    def cut(columns: Sequence[str], cells: int) -> Iterator[BatchReader]:
        chosen, empty = table.select(pl.nth([names.index(name) for name in columns])), True
        with reading("the lazy frame"):
            for batch in chosen.collect_batches(chunk_size=max(1, cells // len(columns))):
                empty = False
                yield partial(dict, batch_of(batch))
            if empty:
                yield partial(dict, batch_of(chosen.clear().collect()))

    with reading("the lazy frame"):
        names = table.collect_schema().names()
    return OpenTable(names, cut, rules)


def _read_sheet(path: Path, options: FileOptions, rules: Rules) -> ColumnBatch:
    import fastexcel

    logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)  # it logs empty columns
    try:
        with files.open_binary(path, DataError) as file:
            book = fastexcel.read_excel(file.read())
        sheet, names = options.sheet, book.sheet_names
        if sheet is None and len(names) > 1:
            tables = (name for name in names if book.load_sheet(name, n_rows=1).width > 1)
            sheet = next(tables, names[0])  # past a cover sheet
            others = listing(name for name in names if name != sheet)
            warn(f"read sheet {sheet!r} of {path}; --sheet picks {others}")
        sheet = names[0] if sheet is None else sheet
        if sheet not in names:
            raise unknown("sheet", sheet, names, f"in {path}")
        load = partial(book.load_sheet, sheet, header_row=None, schema_sample_rows=None)
        head = load(skip_rows=0, n_rows=SAMPLE_ROWS, dtypes="string").to_polars().fill_null("")
        rules = replace(rules, every_row=False)  # a sheet has no other way to write a blank row
        layout = find_layout(head.rows(), options.header, rules, str(path))
        table = load(skip_rows=layout.start).to_polars()
    except fastexcel.FastExcelError as error:
        raise DataError(f"cannot read {path}: {str(error).splitlines()[0]}") from error
    table = data_rows(table, layout, path, last=True)
    columns = (  # a workbook holds every number as a float
        column.cast(pl.Int64) if column.dtype.is_float() and is_whole(column) else column
        for column in table.get_columns()
    )
    return dict(zip(layout.names, columns))
