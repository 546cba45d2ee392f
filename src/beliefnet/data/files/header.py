"""Where a table starts in the first rows of a text file or sheet, and what its columns are."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from beliefnet.core.errors import DataError, listing, warn
from beliefnet.data.columns.cell_types import convert, may_be_measured
from beliefnet.data.columns.frames import check_names
from beliefnet.data.columns.rules import GAPS, Rules

Grid = Sequence[Sequence[str]]

SAMPLE_ROWS = 400
FORMULA = r"'*[=+@\t\r-]."
"""Text that a spreadsheet would run. We write it after an apostrophe, which reading takes off."""
_NO_UNIT = re.compile(r"(?i)n/?a|none|unknown|missing|[<>~]?\s*\d.*")


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    start: int
    """How many rows come before the first row of data."""
    keeps_blanks: bool = True
    """A row of empty cells is a row of gaps, and not a spreadsheet's spacing."""
    blanks_at_end: float = math.inf
    """A longer run of such rows at the very end is what a spreadsheet left over."""


def filled_width(row: Sequence[str]) -> int:
    """The number of cells up to the last one that holds something."""
    return next((len(row) - i for i, cell in enumerate(reversed(row)) if cell.strip()), 0)


def find_layout(grid: Grid, header: bool | None, rules: Rules, where: str) -> Header:
    """Skip titles and blank rows, and name the columns."""
    rows = {i: [cell.strip() for cell in row] for i, row in enumerate(grid) if filled_width(row)}
    if not rows:
        raise DataError(f"{where} is empty")
    top = _top(rows, header, where)
    first, body = rows[top], [row for i, row in rows.items() if i > top]
    width = filled_width(first)
    if header is None and not body and width > 1 and all(map(may_be_measured, first[:width])):
        header = False  # a series of numbers on one line
    if header is False:
        width = max(map(filled_width, [first, *body]))
        first, body = [], [first, *body]
    elif body and len(first) > width:  # a last column with values but no name
        width = max(width, min(len(first), max(map(filled_width, body))))
    body = [row[:width] + [""] * (width - len(row)) for row in body if row != first]
    start = top + (header is not False)
    while header is False and start and start - 1 not in rows and len(grid[start - 1]) > 1:
        start -= 1  # the first rows may be all gaps
    if header is not False and start in rows and _holds_units(body):
        warn(
            f"skipped the row under the header of {where}, which is not data: {listing(body[0], 5)}"
        )
        start, body = start + 1, body[1:]
    if header is None and _is_data(first[:width], body):
        raise DataError(
            f"{where} seems to have no header row: it starts with {listing(first[:width], 5)}; "
            "pass --no-header, or --header if those are names (in Python, Source(header=...))"
        )
    names = [_name(first[j] if j < len(first) else "", j) for j in range(width)]
    check_names(names, where)
    if width == 1:  # an empty line is a gap, unless the only ones are at the end
        inside = len(grid) >= SAMPLE_ROWS or max(rows) - start >= len(body)
        return Header(tuple(names), start, inside)
    # Rows of gaps are plausible in a log of readings, and where most columns have empty cells.
    columns = [{row[j] for row in body} for j in range(width)]
    if not body or (rules.steps and all(map(_is_measured, columns))):
        return Header(tuple(names), start)
    plausible = 2 * sum("" in column for column in columns) >= width
    return Header(tuple(names), start, plausible or rules.every_row, int(plausible))


def _top(rows: dict[int, list[str]], header: bool | None, where: str) -> int:
    """The first row below any titles. `rows` are those that hold something, by position."""
    usual = Counter(map(filled_width, reversed(rows.values()))).most_common(1)[0][0]
    positions, cells = list(rows), list(rows.values())
    titles = next((n for n, row in enumerate(cells) if not _is_title(row, usual, header)), 0)
    first, *below = cells[titles:]
    apart = positions[titles] + 1 not in rows or len(first) < usual or first[0].startswith("#")
    if header is not False and apart and _holds_names(below, filled_width(first) == usual):
        titles += 1  # a title with separators in it gives itself away by the names below it
    elif header and titles and len(cells[titles - 1]) >= usual and _is_data(first, below):
        titles -= 1  # a header that leaves most columns unnamed
    if titles:
        skipped = [cell for row in cells[:titles] for cell in row if cell]
        warn(f"skipped what is above the table in {where}: {listing(skipped, 3)}")
    return positions[titles]


def _is_measured(cells: Iterable[str]) -> bool:
    values = set(cells).difference(("", *GAPS))
    return bool(values) and all(map(may_be_measured, values))


def _holds_names(grid: Grid, needs_numbers: bool) -> bool:
    """Whether no cell of the first row is like those below it, in columns that can tell.

    Columns of repeated labels are weak evidence, since the first row's may just be rare.
    """
    telling = False
    for cell, *below in zip(*grid):
        if not below or cell in ("", *GAPS, *below) or may_be_measured(cell):
            return False
        telling |= _is_measured(below) or (not needs_numbers and 5 * len(set(below)) <= len(below))
    return telling


def _holds_units(body: Grid) -> bool:
    """Whether the first row has words above columns of numbers, and nothing like the rest."""
    words = 0
    for cell, *below in zip(*body):
        if cell not in ("", *GAPS):
            if len(below) < 5 or cell in below or may_be_measured(cell):
                return False
            words += _is_measured(below) and not _NO_UNIT.fullmatch(cell)
    return words >= 2


def data_rows(table: pl.DataFrame, layout: Header, where: object, last: bool) -> pl.DataFrame:
    """A block without blank rows, the header again, or, if it is the `last`, a row of totals."""
    if all(column.has_nulls() for column in table):
        table = _without_blanks(table, layout, where, last)
    if table.width < 2 or table.is_empty() or (first := table.to_series()).dtype != pl.String:
        return table
    if (first == layout.names[0]).any():
        table = _without_headers(table, layout.names, where)
    if last and len(table) > 2 and _ends_with_totals(table):
        warn(f"skipped the row of totals in {where}")
        return table[:-1]
    return table


def _without_blanks(table: pl.DataFrame, layout: Header, where: object, last: bool) -> pl.DataFrame:
    filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    at_end = filled.reverse().arg_max() if filled.any() else len(table)
    assert at_end is not None
    kept = table if layout.keeps_blanks else table.filter(filled)
    # One row of gaps among the others makes those at the end plausible too.
    is_alone = at_end == (~filled).sum() or not layout.blanks_at_end
    if last and layout.keeps_blanks and at_end > layout.blanks_at_end and is_alone:
        kept = table[:-at_end]
    if len(kept) < len(table) and table.width > 1:
        warn(f"skipped rows of {where} that have only empty cells; a ? in a cell keeps its row")
    return kept


def _ends_with_totals(table: pl.DataFrame) -> bool:
    """Whether the last row is named so, and has a number as large as the sum above it."""
    if not re.fullmatch(r"(?i)\s*(grand )?totals?:?\s*", table[-1, 0] or ""):
        return False
    texts = (column.cast(pl.String).str.strip_chars() for column in table.get_columns()[1:])
    for column in (convert(text, form) for text in texts for form in ("point", "comma")):
        above = column[:-1].drop_nulls().to_numpy()
        if column[-1] and len(above) > 1 and abs(column[-1]) >= 0.99 * abs(above.sum()):
            return True
    return False


def _without_headers(table: pl.DataFrame, names: Sequence[str], where: object) -> pl.DataFrame:
    """Joined files repeat the header. But "rain,wet" is data if "rain" is a label of its column."""
    named = [cells.cast(pl.String).eq_missing(name) for cells, name in zip(table, names)]
    count = int(named[0].sum())
    if 20 * (count - 1) > len(table) or not all(named[0].equals(other) for other in named):
        return table
    warn(f"skipped the header where {where} repeats it")
    return table.filter(~named[0])


def _is_title(row: Sequence[str], usual: int, header: bool | None) -> bool:
    if header is False:  # a row of data may be mostly gaps
        return len(row) == 1 < usual
    if len(row) == 1 or (row[0].startswith("#") and len(row) < usual):
        return usual > 1
    return 2 * sum(map(bool, row)) <= usual and (bool(row[0]) or usual > 2)


def _is_data(first: Sequence[str], body: Grid) -> bool:
    """Whether the would-be names look like the values below them."""
    if len(first) > 1 and list(first) == [str(j) for j in range(len(first))]:
        return False  # what pandas calls unnamed columns
    votes, numbers = 0, False
    for cell, *below in zip(first, *body):
        if _is_measured(below) and cell not in ("", *GAPS):
            if not may_be_measured(cell):
                return False
            numbers = True
        elif cell and cell in below:
            votes += 1
        elif cell and len(set(below)) <= max(10, len(below) / 2):  # identifiers cannot tell
            votes -= 1
    return numbers or votes > 0


def _name(cell: str, position: int) -> str:
    if re.match(f"'{FORMULA}", cell):
        return cell[1:]
    if len(cell) > 2 and cell[0] == cell[-1] == "'":
        return cell[1:-1]
    return unicodedata.normalize("NFC", cell) or f"column_{position + 1}"
