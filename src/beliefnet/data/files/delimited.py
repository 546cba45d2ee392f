"""CSV, TSV and space-separated text.

Polars reads a block that is regular. Python's reader, which is slower, takes the rest: padded
cells, stray quotes, short rows and line breaks in cells. It also knows which line is at fault.
"""

import csv
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from beliefnet.core import files
from beliefnet.core.errors import DataError, warn
from beliefnet.data.chunks.open_table import BatchReader, OpenTable
from beliefnet.data.columns.cell_types import convert, may_be_measured
from beliefnet.data.columns.frames import ColumnBatch
from beliefnet.data.columns.rules import WORDS, Rules
from beliefnet.data.files.header import (
    FORMULA,
    SAMPLE_ROWS,
    Header,
    data_rows,
    filled_width,
    find_header,
    is_measured,
    without_totals,
)
from beliefnet.data.files.text import TextBlock, TextFile, count

_SEPARATORS = "\t;,|"  # the first wins a tie, since decimal commas are as regular as semicolons
_SAMPLE_CHARACTERS = 1 << 18  # a wide table's sample is cut short here,
_LEAST_SAMPLE_ROWS = 20  # but not before this many rows
_CHARACTERS_PER_CELL = 2
_END_BYTES = 1 << 16  # enough to hold the last row
_LABEL_WORDS = 3  # labels that all have the same number of words seldom have more
_OPENS_ONLY = re.compile(r'\s*"[^"\s][^"]*$')  # such a quote cannot be the end of an earlier cell
_GUARD = re.compile(f"'{FORMULA}".encode())
_LONG_CELLS = threading.Lock()


def open_delimited(
    file: TextFile, separator: str | None, has_header: bool | None, rules: Rules
) -> OpenTable:
    """Find the separator and the header from the first lines."""
    sample, length = [], 0
    for line in islice(file.lines(), SAMPLE_ROWS):
        sample.append(line)
        length += len(line)
        if length > _SAMPLE_CHARACTERS and len(sample) > _LEAST_SAMPLE_ROWS:
            break
    if sample and re.fullmatch(r"sep=.\n", sample[0]):  # Excel's convention
        separator = separator or sample[0][4]
        sample[0] = "\n"
    named = separator is not None
    separator = separator or _separator_of(sample, file.path, has_header, rules)
    records = _records(sample, separator)
    header = find_header([row for row, _ in records], has_header, rules, str(file.path))
    skip = records[header.start - 1][1] if header.start else 0
    in_evidence = named or any(";" in line for line in sample)  # one column shows no separator
    rules = replace(rules, untyped=True, semicolons=separator == ";" and in_evidence)
    rules = _with_quoted(rules, sample[skip:], separator, header.names)
    return OpenTable(header.names, _Delimited(file, separator, header, skip).cut, rules)


def _separator_of(sample: Sequence[str], path: Path, header: bool | None, rules: Rules) -> str:
    """The separator that most often cuts a line into the same number of cells."""
    lines = [line for line in sample if line.strip()] or [""]
    widths = {mark: [len(row) for row, _ in _records(lines, mark)] for mark in _SEPARATORS}
    best = max(_SEPARATORS, key=lambda mark: _regularity(widths[mark]))
    unsplit = widths[best][0] == 1
    cells = [line.strip() for line in lines[1:] if not rules.is_gap(line)]
    if unsplit and cells and all(re.fullmatch(r"[+-]?\d+(,\d+)?", cell) for cell in cells):
        return ";"  # one column, perhaps with decimal commas
    if unsplit and best == "," and header is not False and _are_numbers(cells):
        if header is None and all("," in cell for cell in cells):
            raise DataError(
                f"{path} may be one column of numbers such as {cells[0]!r}, or a title above "
                "columns with no names; pass Source(header=True) for one column, or False for "
                "several (--header, --no-header)"
            )
        return ";"
    if _regularity(widths[best]) <= 0.5:
        return " " if _spaces_separate(lines, path, titles=len(lines) // 4 or 1) else ","
    return " " if unsplit and _spaces_separate(lines, path, titles=0) else best


def _are_numbers(cells: Sequence[str]) -> bool:
    text = pl.Series(cells, dtype=pl.String)
    return bool(cells) and any(not convert(text, form).has_nulls() for form in ("point", "comma"))


def _regularity(widths: Sequence[int]) -> float:
    split = Counter(width for width in widths if width > 1)
    return (split.total() + max(split.values(), default=0)) / (2 * len(widths))


def _spaces_separate(lines: Sequence[str], path: Path, titles: int) -> bool:
    """Labels hold spaces too, so spaces must fit every line past those that may be `titles`."""
    rows = [row for row, _ in _records(lines, " ")]
    named_otherwise = files.extension(path) in (".csv", ".tsv")
    body = rows if named_otherwise else rows[titles:] or rows
    width = len(body[-1])
    if width < 2 or any(len(row) != width for row in body):
        return False
    if convert(pl.Series([lines[-1].strip()]), "date").count():
        return False
    if width > _LABEL_WORDS or '" "' in lines[-1]:
        return True
    # With so few words, the lines may be labels, or numbers with spaces between thousands.
    if sum(map(is_measured, zip(*body[1:]))) > 1:
        return len(rows[0]) > 1 or not may_be_measured(rows[1][-1])
    if len(rows[0]) == 1 or named_otherwise:
        return False
    warn(f"took the spaces in {path} to separate {width} columns; for one, give separator=','")
    return True


def _with_quoted(rules: Rules, lines: Sequence[str], separator: str, names: Sequence[str]) -> Rules:
    """Note the columns that are quoted without need. Beside bare numbers, they are text."""
    if not any('"' in line for line in lines):
        return rules
    mark = re.escape(separator)
    cell = re.compile(rf' *+("(?:[^"]|"")*+"|[^{mark}]*+) *?(?:{mark}|$)')
    rows = [cell.findall(line.rstrip("\n")) for line in lines]
    quoted, bare_numbers = set(), False
    labels: set[str] = set()
    for name, cells in zip(names, zip(*(row for row in rows if len(row) >= len(names)))):
        values = set(cells) - rules.gaps
        if values and all(value[0] == '"' and separator not in value for value in values):
            quoted.add(name)
            labels.update(cells)
        bare_numbers = bare_numbers or is_measured(values)
    rules = replace(rules, quoted=frozenset(quoted))
    if not bare_numbers:
        return rules
    # R writes the label as "NA", and a gap as NA.
    words = labels.isdisjoint(WORDS) and any(f'"{word}"' in labels for word in WORDS)
    return replace(rules, text_columns=rules.quoted, quotes_words=words)


@dataclass(frozen=True)
class _Delimited:
    """A text file whose separator and columns are known."""

    file: TextFile
    separator: str
    header: Header
    skip: int
    """The number of lines before the data."""

    def cut(self, columns: Sequence[str], cells: int) -> Iterator[BatchReader]:
        blocks = partial(self.file.blocks, self.skip, _CHARACTERS_PER_CELL * cells, quoted=True)
        for block in blocks():
            reader = partial(self._read, block, columns, blocks)
            # Totals take another pass, which a worker of a cluster may be unable to make.
            here = block.last and b"total" in block.data[-_END_BYTES:].lower()
            yield partial(dict, reader()) if here else reader

    def _read(
        self, block: TextBlock, columns: Sequence[str], blocks: Callable[[], Iterator[TextBlock]]
    ) -> ColumnBatch:
        table = self._parse(block)
        if block.last:
            table = without_totals(table, map(self._parse, blocks()), self.file.path)
        if b"'" in block.data and _GUARD.search(block.data):
            table = table.select(pl.all().str.replace(f"^'({FORMULA})", "$1"))
        batch = dict(zip(self.header.names, table.get_columns()))
        return {name: batch[name] for name in columns}

    def _parse(self, block: TextBlock) -> pl.DataFrame:
        """A block's cells as text."""
        schema = pl.Schema({str(j): pl.String for j in range(len(self.header.names))})
        table = _parse_regular(block.data, self.separator, schema)
        if table is None and len(schema) > 1:  # in one column, an empty line is a gap
            table = _parse_regular(_without_empty_lines(block.data), self.separator, schema)
        if table is None:
            rows = list(_irregular_rows(block, self.separator, len(schema), self.file.path))
            table = pl.DataFrame(rows, schema, orient="row")
            table = table.select(pl.all().str.strip_chars().replace("", None))
        return data_rows(table, self.header, self.file.path, block.last)


def _without_empty_lines(data: bytes) -> bytes:
    """Only those that cannot lie inside a quoted cell."""
    if b'"' in data:
        return data.rstrip(b"\n") + b"\n"
    return re.sub(rb"\n\n+", b"\n", data).lstrip(b"\n")


def _parse_regular(data: bytes, separator: str, schema: pl.Schema) -> pl.DataFrame | None:
    """Polars' reader, if each line is a row with every cell, and quotes touch separators."""
    quoted = b'"' in data
    if quoted and separator != " " and f'{separator} "'.encode() in data:
        return None
    try:
        quote = '"' if quoted else None
        table = pl.read_csv(
            data, has_header=False, schema=schema, separator=separator, quote_char=quote
        )
    except pl.exceptions.PolarsError:
        return None
    if not quoted and separator != " " and not table[:, -1].has_nulls() and table.width > 1:
        return table  # a short or empty line would have left a null there
    lines = count(data, "\n") + (0 if data.endswith(b"\n") else 1)
    expected = (table.width - 1) * lines
    separators = count(data, separator)
    if quoted:  # if the count is right, only a short row can have one inside its quotes
        rows = table.filter(table[:, -1].is_null()) if separators == expected else table
        inside = pl.all().str.count_matches(separator, literal=True).sum()
        separators -= rows.select(pl.sum_horizontal(inside)).item()
    padded = separator == " " and any(column.has_nulls() for column in table)
    return table if len(table) == lines and separators == expected and not padded else None


def _irregular_rows(
    block: TextBlock, separator: str, width: int, path: Path
) -> Iterator[list[str]]:
    lines = block.data.decode().removesuffix("\n").split("\n")
    # Many programs never quote between tabs; and a cell of one quote is a ditto mark, or a label.
    if all(line.count(separator) == width - 1 for line in lines if line):
        rows = [line.split(separator) for line in lines if line or width == 1]
        if separator == "\t" or any(_has_lone_quote(row) for row in rows):
            yield from ([_unquoted(cell) for cell in row] for row in rows)
            return
    start = 0
    for row, end in _records([line + "\n" for line in [*lines, ""]], separator):
        where = f"{path}, line {block.line + start}"
        if row and end > len(lines):  # an open quote swallows the empty line that was added
            raise DataError(f"{where}: a quote is opened and never closed")
        if end > start + 1 and all(line.count(separator) >= width - 1 for line in lines[start:end]):
            _doubt_quotes([line.split(separator) for line in lines[start:end]], where)
        start = end
        if end > len(lines) or (width > 1 and len(row) < 2 and not filled_width(row)):
            continue
        if len(row) != width:
            # Programs leave off empty cells at the end; with spaces, any may be the one.
            filled = filled_width(row)
            if filled > width or (0 < filled < width and (len(row) == 1 or separator == " ")):
                raise DataError(
                    f"{where}: expected {width} cells separated by {separator!r}, found {filled}"
                )
            row = (row + [""] * width)[:width]
        yield row


def _has_lone_quote(cells: Sequence[str]) -> bool:
    return any(cell.strip() == '"' for cell in cells)


def _doubt_quotes(rows: Sequence[Sequence[str]], where: str) -> None:
    """For a quoted cell whose lines could each be a row."""
    message = f"{where}: a quote joins {len(rows)} lines that look like rows into one cell"
    if _has_lone_quote(rows[0]) and _has_lone_quote(rows[-1]):
        raise DataError(f'{message}; write a cell of one quote as """"')
    if _OPENS_ONLY.match(next((cell for cell in rows[-1] if '"' in cell), "")):
        raise DataError(f'{message}; close it, or write a quote within quotes as ""')
    if len(rows[0]) > 1 and len(rows) > 2 and len(set(map(len, rows))) == 1:
        warn(message)


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _records(lines: Sequence[str], separator: str) -> list[tuple[list[str], int]]:
    """Each row as Python reads it, with the number of lines up to its end."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    with _LONG_CELLS:  # the limit on a cell's length is the whole process's, so it is put back
        limit = csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
        try:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            return [(row, reader.line_num) for row in reader]
        finally:
            csv.field_size_limit(limit)
