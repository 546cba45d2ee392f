"""CSV, TSV and space-separated text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.data.chunks.open_table import BatchReader
from beliefnet.data.columns.frames import ColumnBatch
from beliefnet.data.columns.rules import Rules
from beliefnet.data.files.header import (
    FORMULA,
    SAMPLE_ROWS,
    Header,
    data_rows,
    filled_width,
    find_layout,
)
from beliefnet.data.files.text import MAX_ROW_CHARACTERS, TextFile, count

_SEPARATORS = "\t;,|"  # the first wins a tie, since decimal commas are as regular as semicolons
_SAMPLE_CHARACTERS = 1 << 18
_GUARD = re.compile(f"'{FORMULA}".encode())

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))


@dataclass(frozen=True)
class Delimited:
    """A text file whose separator and columns are known. `layout.start` counts lines."""

    file: TextFile
    separator: str
    layout: Header
    quote: str = '"'
    escape: str | None = None

    def parts(self, columns: Sequence[str], cells: int) -> Iterator[BatchReader]:
        for block, line, last in self.file.blocks(self.layout.start, 2 * cells, self.quote):
            yield partial(self.parse, block, line, columns, last)

    def parse(
        self, block: bytes, line: int, columns: Sequence[str], last: bool = False
    ) -> ColumnBatch:
        """A block's cells as text."""
        table = self._parse_regular(block)
        if table is None and (dense := self._without_empty_lines(block)) != block:
            table = self._parse_regular(dense)
        if table is None:
            table = self._parse_any(block, line)
        table = data_rows(table, self.layout, self.file.path, last)
        if b"'" in block and _GUARD.search(block):
            table = table.select(pl.all().str.replace(f"^'({FORMULA})", "$1"))
        piece = dict(zip(self.layout.names, table.get_columns()))
        return {name: piece[name] for name in columns}

    def _without_empty_lines(self, block: bytes) -> bytes:
        """Only those that cannot be a gap, or lie inside a quoted cell."""
        if len(self.layout.names) == 1:
            return block
        if self.quote.encode() in block:
            return block.rstrip(b"\n") + b"\n"
        return re.sub(rb"\n\n+", b"\n", block).lstrip(b"\n")

    @property
    def _schema(self) -> dict[str, type[pl.String]]:
        return {str(j): pl.String for j in range(len(self.layout.names))}

    def _parse_regular(self, block: bytes) -> pl.DataFrame | None:
        """Polars' reader, if each line is a row with every cell, and quotes touch separators."""
        separator, quote, width = self.separator.encode(), self.quote.encode(), len(self._schema)
        quoted = quote in block
        if (self.escape and self.escape.encode() in block) or (
            quoted and separator != b" " and (separator + b" " + quote) in block
        ):
            return None
        with suppress(pl.exceptions.PolarsError):
            table = pl.read_csv(
                block, has_header=False, schema=self._schema, separator=self.separator,
                quote_char=self.quote if quoted else None,
            )  # fmt: skip
            separators = count(block, self.separator)
            if quoted and separators != (width - 1) * len(table):
                inside = pl.all().str.count_matches(self.separator, literal=True).sum()
                separators -= table.select(pl.sum_horizontal(inside)).item()
            lines = count(block, "\n") + (not block.endswith(b"\n"))
            padded = separator == b" " and any(column.has_nulls() for column in table)
            if (len(table), separators) == (lines, (width - 1) * lines) and not padded:
                return table
        return None

    def _parse_any(self, block: bytes, line: int) -> pl.DataFrame:
        """Python's reader, which is slower, takes more, and knows which line is at fault."""
        width, text = len(self._schema), block.decode()
        lines = text.removesuffix("\n").split("\n")
        if self.separator == "\t" and all(row.count("\t") == width - 1 for row in lines if row):
            # Many programs never quote between tabs, so a lone quote is a label.
            rows = [[*map(_unquoted, row.split("\t"))] for row in lines if row or width == 1]
        else:
            rows = list(self._rows(text, line))
        table = pl.DataFrame(rows, self._schema, orient="row")
        return table.select(pl.all().str.strip_chars().replace("", None))

    def _rows(self, text: str, first: int) -> Iterator[list[str]]:
        width, line = len(self._schema), first
        lines = io.StringIO(text).readlines()
        # An open quote swallows the empty line added here.
        reader = _reader([*lines, "\n"], self.separator, self.quote, self.escape)
        for row in reader:
            where, line = f"{self.file.path}, line {line}", first + reader.line_num
            if reader.line_num > len(lines):
                if row:
                    raise DataError(f"{where}: a quote is opened and never closed")
            elif len(row) == width:
                yield row
            elif (filled := filled_width(row)) or len(row) > 1 or width == 1:
                # Programs leave off empty cells at the end; with spaces, any may be the one.
                short = filled < width and (len(row) == 1 or self.separator == " ")
                if filled > width or (filled and short):
                    raise DataError(
                        f"{where}: expected {width} cells separated by {self.separator!r}, "
                        f"found {filled}"
                    )
                yield (row + [""] * width)[:width]


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _reader(
    lines: Iterable[str], separator: str, quote: str = '"', escape: str | None = None
) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(
        lines, delimiter=separator, quotechar=quote, escapechar=escape, skipinitialspace=True
    )


def open_delimited(
    file: TextFile, separator: str | None, header: bool | None, rules: Rules
) -> Delimited:
    """Find the separator and the header from the first lines."""
    sample, length = [], 0
    for line in islice(file.lines(), SAMPLE_ROWS):
        sample.append(line)
        if (length := length + len(line)) > _SAMPLE_CHARACTERS and len(sample) > 20:
            break
    if sample and "\0" in sample[0]:
        raise DataError(
            f"{file.path} is not a text table, or needs --encoding; other formats go by their "
            "extension: .parquet, .xlsx, .arff or .jsonl"
        )
    if sample and (hint := re.fullmatch(r"sep=(.)\n", sample[0])):  # Excel's convention
        separator, sample[0] = separator or hint[1], "\n"
    separator = separator or _separator_of(sample)
    reader = _reader(sample, separator)
    grid, ends = [], [0]
    for row in reader:
        grid.append(row)
        ends.append(reader.line_num)
    layout = find_layout(grid, header, rules, str(file.path))
    return Delimited(file, separator, replace(layout, start=ends[layout.start]))


def _separator_of(sample: Sequence[str]) -> str:
    """The separator that most often cuts a line into the same number of cells."""
    lines = [line for line in sample if line.strip()] or [""]
    widths = {sep: [len(row) for row in _reader(lines, sep)] for sep in _SEPARATORS + " "}
    best = max(_SEPARATORS, key=lambda separator: _regularity(widths[separator]))
    words = widths[" "]
    numbers = all(re.fullmatch(r"\s*[+-]?\d+(,\d+)?\s*", line) for line in lines[1:])
    if numbers and widths[best][0] == 1 < len(lines):  # one column, perhaps with decimal commas
        return ";"
    # Labels hold spaces too, so spaces must fit every line, or every line below a title.
    if _regularity(widths[best]) > 0.5:
        return " " if widths[best][0] == 1 < words[0] and len(set(words)) == 1 else best
    below = set(words[max(1, len(words) // 4) :] or words)
    return " " if len(below) == 1 and words[-1] > (1 if words[0] > 1 else 2) else ","


def _regularity(widths: Sequence[int]) -> float:
    split = Counter(width for width in widths if width > 1)
    return (split.total() + max(split.values(), default=0)) / (2 * len(widths))
