"""Which rows of a text file or a sheet are data, and what the columns are called.

A row that holds something is left out only if the file proves that it is not data.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, listing, warn
from beliefnet.core.types import Floats
from beliefnet.data.columns.cell_types import convert, may_be_measured
from beliefnet.data.columns.frames import check_names
from beliefnet.data.columns.rules import GAPS, Rules

Grid = Sequence[Sequence[str]]

SAMPLE_ROWS = 400
FORMULA = r"'*[=+@\t\r-]."
"""Text that a spreadsheet would run. We write it after an apostrophe, which reading takes off."""
_ROUNDING = 1e-3  # by how much of itself a total may miss the sum of rounded numbers
_UNIT = re.compile(
    r"[(\[][^\d\s][^()\[\]]*[)\]]|[-%$€£¥]|°[CF]?|EUR|USD|GBP|count|deg|min|(year|day|hour)s"
    r"|[kMhdcmµn]?([mgslLhKVAWJN]|Hz|Pa|Wh|mol)[²³23]?(/[a-zA-Z]{1,3}[²³23]?)?"
)


class Header(NamedTuple):
    names: tuple[str, ...]
    start: int
    """How many rows come before the first row of data."""
    keeps_blanks: bool
    """A row of empty cells among the others is a row of gaps, and not a spreadsheet's spacing."""


def filled_width(row: Sequence[str]) -> int:
    """The number of cells up to the last one that holds something."""
    return next((len(row) - i for i, cell in enumerate(reversed(row)) if cell.strip()), 0)


def is_measured(cells: Iterable[str]) -> bool:
    """Whether a column holds numbers or dates, and otherwise only gaps."""
    values = set(cells).difference(("", *GAPS))
    return bool(values) and all(map(may_be_measured, values))


def find_header(grid: Grid, header: bool | None, rules: Rules, where: str) -> Header:
    """Skip titles and blank rows, and name the columns."""
    rows = {i: [cell.strip() for cell in row] for i, row in enumerate(grid) if filled_width(row)}
    if not rows:
        raise DataError(f"{where} is empty")
    start = _below_titles(rows, header, where)
    first, *body = (row for i, row in rows.items() if i >= start)
    width = max(map(filled_width, [first, *body]))
    series = header is None and not body and width > 1 and all(map(may_be_measured, first[:width]))
    if header is False or series:
        first, body = [], [first, *body]
        while start and start - 1 not in rows and len(grid[start - 1]) > 1:
            start -= 1  # the first rows may be all gaps
    else:
        width = min(width, len(first))
        start += 1
    body = [(row + [""] * width)[:width] for row in body if row != first]
    if first and header is None and _is_data(first[:width], body):
        raise DataError(
            f"{where} seems to have no header row: it starts with {listing(first[:width], 5)}; "
            "pass Source(header=False), or True if those are names (--no-header, --header)"
        )
    if first and start in rows and _starts_with_units(body):
        warn(f"skipped the units in {where}, which are not data: {listing(body.pop(0), 5)}")
        start += 1
    names = [_name(cell, j) for j, cell in enumerate((first + [""] * width)[:width])]
    check_names(names, where)
    # Rows of gaps are plausible in a log of readings, and where most columns have empty cells.
    columns = list(zip(*body))
    log = rules.steps and all(map(is_measured, columns))
    gappy = 2 * sum("" in column for column in columns) >= width
    return Header(tuple(names), start, width == 1 or not body or log or gappy or rules.every_row)


def _below_titles(rows: dict[int, list[str]], header: bool | None, where: str) -> int:
    """The position of the table's first row. `rows` are those that hold something, by position."""
    positions, cells = list(rows), list(rows.values())
    usual = Counter(map(filled_width, reversed(cells))).most_common(1)[0][0]
    titles = next((n for n, row in enumerate(cells) if not _is_title(row, usual, header)), 0)
    first, *below = cells[titles:]
    spaced = [position + 1 not in rows for position in positions[titles : titles + 2]]
    apart = spaced == [True, False] or first[0].startswith("#") or len(first) < usual
    merged = header is None and "" in first[1 : filled_width(first)]  # headings of several columns
    if header is not False and (apart or merged) and _starts_with_names(below, first):
        titles += 1  # a title with separators in it
    elif header and titles and len(cells[titles - 1]) >= usual and _is_data(first, below):
        titles -= 1  # a header that leaves most columns unnamed
    if titles:
        skipped = [cell for row in cells[:titles] for cell in row if cell]
        warn(f"skipped what is above the table in {where}: {listing(skipped, 3)}")
    return positions[titles]


def _is_title(row: Sequence[str], usual: int, header: bool | None) -> bool:
    if len(row) == 1 or (row[0].startswith("#") and len(row) < usual):
        return usual > 1
    if header is False:  # a row of data may be mostly gaps
        return False
    return 2 * sum(map(bool, row)) <= usual and (bool(row[0]) or usual > 2)


def _starts_with_names(grid: Grid, title: Sequence[str]) -> bool:
    """Whether the first row is all new words, above numbers or in another width than the title."""
    columns = list(zip(*grid))
    if len(grid) < 2 or any(c in ("", *GAPS, *rest) or may_be_measured(c) for c, *rest in columns):
        return False
    other_width = len(grid[0]) not in (len(title), filled_width(title))
    return other_width or any(is_measured(column[1:]) for column in columns)


def _starts_with_units(body: Grid) -> bool:
    """Whether the first row holds nothing but symbols such as kg, each above numbers."""
    columns = [column for column in zip(*body) if column[0]]
    units = all(_UNIT.fullmatch(cell) and is_measured(below) for cell, *below in columns)
    return units and any(column[0] != "-" for column in columns)


def _is_data(first: Sequence[str], body: Grid) -> bool:
    """Whether the would-be names look like the values below them."""
    columns = [column for column in zip(first, *body) if column[0]]
    again = sum(cell in below for cell, *below in columns)
    numbered = list(first) == [str(j) for j in range(len(first))]
    if numbered and len(first) > max(2, again):
        return False  # what pandas calls unnamed columns
    measured = [is_measured(below) for _, *below in columns]
    over_numbers = [cell for cell, *_ in compress(columns, measured) if cell not in GAPS]
    if over_numbers and all(map(may_be_measured, over_numbers)):
        return True
    # That a label is new tells nothing in a column of identifiers.
    new = sum(
        cell not in below and (numbers or len(set(below)) <= max(10, len(below) / 2))
        for (cell, *below), numbers in zip(columns, measured)
    )
    return again > new


def _name(cell: str, position: int) -> str:
    if re.match(f"'{FORMULA}", cell):
        return cell[1:]
    if len(cell) > 2 and cell[0] == cell[-1] == "'":
        return cell[1:-1]
    return unicodedata.normalize("NFC", cell) or f"column_{position + 1}"


def data_rows(table: pl.DataFrame, header: Header, where: object, last: bool) -> pl.DataFrame:
    """A block without a spreadsheet's spacing, or the header again, as joined files have it."""
    if all(column.has_nulls() for column in table):
        filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        rows = len(table)
        if not header.keeps_blanks:
            table = table.filter(filled)
        elif last and filled.any():
            table = table[: filled.arg_true()[-1] + 1]
        if len(table) < rows:
            warn(f"skipped rows of {where} that have only empty cells; a ? in a cell keeps its row")
    first = table.to_series()
    if table.width > 1 and first.dtype == pl.String and (first == header.names[0]).any():
        # "rain,wet" is data if it is common, or if "rain" is a label in other rows too.
        named = [cells.cast(pl.String).eq_missing(name) for cells, name in zip(table, header.names)]
        if 20 * (named[0].sum() - 1) <= len(table) and all(map(named[0].equals, named)):
            warn(f"skipped the header where {where} repeats it")
            return table.filter(~named[0])
    return table


def without_totals(end: pl.DataFrame, whole: Iterable[pl.DataFrame], where: object) -> pl.DataFrame:
    """The `end` of a table without a last row "Total", if most of its numbers are the sums.

    `whole` gives all the table's blocks, and is read only if there is such a row.
    """
    label = end[-1, 0] if len(end) else None
    if not re.fullmatch(r"(?i)\s*(grand )?totals?:?\s*", str(label)):
        return end
    rows = labelled = 0
    sums = _sums(end.clear())
    for block in whole:
        rows += len(block)
        labelled += int((block.to_series() == label).sum())
        sums += _sums(block)
    totals = _sums(end[-1:])
    agree = np.isclose(sums - totals, totals, rtol=_ROUNDING, atol=0) & (totals != 0)
    if rows < 3 or labelled > 1 or 2 * agree.any(axis=1).sum() <= totals.any(axis=1).sum():
        return end
    warn(f"skipped the row of totals in {where}")
    return end[:-1]


def _sums(table: pl.DataFrame) -> Floats:
    """(columns, 2): each column's sum, if the decimal mark is a point and if it is a comma."""
    texts = [column.cast(pl.String).str.strip_chars() for column in table]
    return np.array([[convert(text, form).sum() for form in ("point", "comma")] for text in texts])
