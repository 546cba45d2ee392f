"""An open table for each format of file, and for many files as one table."""

import glob
import json
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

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
from beliefnet.data.files.text import TextFile

if TYPE_CHECKING:
    from beliefnet.data.source import Source

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_CONSTANTS = {"NaN": None, "Infinity": sys.float_info.max, "-Infinity": -sys.float_info.max}
_IN_FOLDERS = (*PARQUET, *JSON_LINES, ".csv", ".tsv", ".arff", ".xlsx")


def open_files(patterns: Sequence[FilePath], source: "Source", rules: Rules) -> OpenTable:
    """Files, folders and globs as one table."""
    paths = {path: hive for pattern in patterns for path, hive in _expand(Path(pattern))}
    feeds = {path: _open_file(path, hive, source, rules) for path, hive in paths.items()}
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


def _open_file(path: Path, hive: bool, source: "Source", rules: Rules) -> OpenTable:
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
        return table_in_memory(_read_sheet(path, source, rules), replace(rules, untyped=True))
    file = TextFile.at(path, source.encoding)
    if extension == ".arff":
        return open_arff(file, rules)
    if extension in (*JSON_LINES, ".json"):
        return _open_json_lines(file, rules)
    text = open_delimited(file, source.separator, source.header, rules)
    rules = replace(rules, untyped=True, semicolons=text.separator == ";")
    return OpenTable(text.layout.names, text.parts, rules)


@contextmanager
def reading(what: object) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise DataError(f"cannot read {what}: {str(error).splitlines()[0]}") from error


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


def lazy_feed(table: pl.LazyFrame, rules: Rules) -> OpenTable:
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


def _open_json_lines(file: TextFile, rules: Rules) -> OpenTable:
    def cut(columns: Sequence[str], cells: int) -> Iterator[BatchReader]:
        chosen = pl.Schema({name: schema[name] for name in columns})
        for line, block in file.blocks(0, 4 * cells):
            yield partial(_read_json_lines, file.path, line, block, chosen)

    # Any line may bring a new key, so finding the columns takes a pass of its own.
    shapes = [
        pl.DataFrame(_read_json_lines(file.path, line, block, None)).clear()
        for line, block in file.blocks(0, 1 << 23)
        if block.strip()
    ]
    if not shapes:
        raise DataError(f"{file.path} is empty")
    with reading(file.path):
        schema = pl.concat(shapes, how="diagonal_relaxed").schema
    return OpenTable(schema.names(), cut, rules)


def _read_json_lines(path: Path, first: int, block: bytes, schema: pl.Schema | None) -> ColumnBatch:
    read = partial(pl.read_ndjson, schema=schema, infer_schema_length=None)
    with suppress(pl.exceptions.PolarsError):
        return batch_of(read(block))
    lines = []  # Python's parser names the line at fault, and takes the NaN that Python writes
    for number, line in enumerate(block.split(b"\n"), first):
        try:
            row = json.loads(line.strip() or "null", parse_constant=_CONSTANTS.get)
        except (ValueError, RecursionError) as error:
            row = error
        if line.strip() and not isinstance(row, dict):
            raise DataError(f"{path}, line {number}: JSON Lines needs one object on each line")
        lines.append("" if row is None else json.dumps(row))
    with reading(path):
        return batch_of(read("\n".join(lines).encode()))


def _read_sheet(path: Path, source: "Source", rules: Rules) -> ColumnBatch:
    import fastexcel

    logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)  # it logs empty columns
    try:
        with files.open_binary(path, DataError) as file:
            book = fastexcel.read_excel(file.read())
        sheet, names = source.sheet, book.sheet_names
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
        layout = find_layout(head.rows(), source.header, rules, str(path))
        table = load(skip_rows=layout.start).to_polars()
    except fastexcel.FastExcelError as error:
        raise DataError(f"cannot read {path}: {str(error).splitlines()[0]}") from error
    table = data_rows(table, layout, path, last=True)
    columns = (  # a workbook holds every number as a float
        column.cast(pl.Int64) if column.dtype.is_float() and is_whole(column) else column
        for column in table.get_columns()
    )
    return dict(zip(layout.names, columns))
