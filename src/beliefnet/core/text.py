"""Plain-text layout shared by the descriptions of models and results."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from beliefnet.core.errors import BeliefnetError


def plain(value: object) -> str:
    """A user's label as one line that cannot steer a terminal."""
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def columns(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    """Rows of cells as aligned columns. Floats get four significant digits.

    The last cell of a row widens no column, so a short row may end in a sentence.
    """
    cells = [[number(c) if isinstance(c, float) else plain(c) for c in row] for row in rows]
    inner = zip_longest(*(row[:-1] for row in cells), fillvalue="")
    widths = [*(max(map(len, column)) for column in inner), 0]
    return "\n".join(
        (indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths))).rstrip()
        for row in cells
    )


def bar(probability: float, width: int = 30) -> str:
    filled = round(probability * width)
    return "█" * filled + "·" * (width - filled)


def number(value: float, digits: int = 4, signed: bool = False) -> str:
    """Significant digits, but a large value in full: "0.1235", "12.35", "56,150"."""
    sign = "+" if signed else ""
    rounded = float(f"{value:.{digits}g}")
    if 10 ** (digits - 1) <= abs(rounded) < 1e15:
        return f"{value:{sign},.0f}"
    return f"{rounded + 0.0:{sign},.{digits}g}"  # adding zero turns -0 into 0


def count(number: float) -> str:
    """A count that may be astronomical."""
    if number > 1e75:
        return "more than 1e75"
    return f"{number:,.0f}" if number < 1e12 else f"{number:.1e}"


def cases(number: float) -> str:
    """A number of cases, which ties and weights can make a fraction."""
    return f"{number:,.1f}".removesuffix(".0")


def counted(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun: "1 row", "2,000 rows"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def size(amount: float) -> str:
    """A number of bytes, for people."""
    for power, unit in enumerate(("B", "kB", "MB", "GB", "TB")):
        if amount < 999.5 * 1000**power:
            return f"{amount / 1000**power:.3g} {unit}"
    return f"{count(amount)} bytes"


def parse_size(amount: float | str) -> float:
    """Bytes, from a number of them or from text such as "500MB" or "8 GB"."""
    match = re.fullmatch(
        r"(\d+\.?\d*(?:e\+?\d+)?|inf) *([kmgt]?)(i?)b?", str(amount).strip().lower()
    )
    if not match:
        raise BeliefnetError(f"expected an amount of memory such as 500MB or 8GB, not {amount!r}")
    return float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
