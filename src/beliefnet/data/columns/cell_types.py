"""Type inference: whether a column of text holds numbers, dates or labels, and in which form.

`ColumnType` is the one judge, for `read_table`, `discover` and `encode` alike. It adds up over
chunks, so the outcome does not depend on where they are cut.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.data.columns import date_text, numerals
from beliefnet.data.columns.rules import Rules

FORMS = numerals.FORMS + date_text.FORMS

FEW_NUMBERS = 10  # distinct values; so few may be labels however they are written
FEW_AS_TEXT = 24  # so few are labels in a column that is text on purpose
_MOST_WORDS = 10  # distinct texts, such as "never", that a column of numbers may hold
_MOST_SYMBOLS = 5  # with more kinds of "unit" than this, a column is labels that start with digits
_MOST_SPELLINGS = 1000  # that are kept, to see whether two of them are the same number
_SHORT = 1000  # cells; up to this, Python is faster than planning a query in Polars

_NUMERIC = re.compile(r"\d|inf", re.IGNORECASE)
_LIMIT = re.compile(r"[<>≤≥]=? ?-?[\d.,]+|[\d.,]+\+")  # "<0.5" and "90+" are words
_BYTE = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_ADDRESS = re.compile(rf"{_BYTE}(?:\.{_BYTE}){{3}}")  # its points may pass for marks of thousands
_MEASURED = re.compile(rf"[+-]?(?:{numerals.BARE})$|{date_text.LIKE_A_DATE}")


@dataclass(frozen=True)
class ColumnType:
    """What is known of a column. The default is for one with no values, which fits every form."""

    forms: frozenset[str] = frozenset(FORMS)
    """The ways in which every value but the `words` can be read. None is left for labels."""
    spellings: frozenset[str] = frozenset()
    """The distinct values that were read, until there are too many."""
    words: frozenset[str] = frozenset()
    """The few that were not."""
    symbols: Mapping[str, str] = field(default_factory=dict)
    """A value for each currency or unit, where "" is for bare numbers."""
    example: str = ""
    """A value whose reading depends on the choice among the forms."""
    short_years: frozenset[int] = frozenset()
    marked: bool = False
    """Text such as "NA" marks gaps, which makes a column of numbers text in any frame."""

    @classmethod
    def of(cls, raw: pl.Series, rules: Rules) -> tuple[Self, dict[str, pl.Series]]:
        """The type of a column of text, and its values in each of the forms."""
        integers = raw.cast(pl.Int64, strict=False)
        if integers.count() == raw.count() > 0:  # the usual case, in a third of the steps
            readings = numerals.readings(raw, integers)
            return cls(frozenset(readings), _some(raw, _MOST_SPELLINGS), symbols={"": ""}), readings
        text = tidy(raw, rules)
        dates = _are_dates(text)
        if dates:
            readings, symbols = date_text.readings(text), None
        else:
            plain, symbols = numerals.split(text)
            readings = numerals.readings(text, plain)
        if not readings:
            return cls(frozenset()), {}
        values = max(readings.values(), key=pl.Series.count)
        readings = {form: v for form, v in readings.items() if v.count() == values.count()}
        if not values.count():
            readings = dict.fromkeys(FORMS, values)
        read = values.is_not_null()
        cells = text.filter(read)
        found = cls(
            forms=frozenset(readings),
            spellings=_some(cells, _MOST_SPELLINGS),
            words=_some(text.filter(~read), _MOST_WORDS),
            symbols=_symbols(cells, None if symbols is None else symbols.filter(read)),
            example=_example(cells, readings),
            short_years=date_text.short_years(text, values) if dates else frozenset(),
            marked=text.count() < raw.count() and bool(markers_in(raw, rules)),
        )
        return found._checked(), readings

    def merge(self, other: "ColumnType") -> "ColumnType":
        return ColumnType(
            self.forms & other.forms,
            frozenset(sorted(self.spellings | other.spellings)[: _MOST_SPELLINGS + 1]),
            frozenset(sorted(self.words | other.words)[: _MOST_WORDS + 1]),
            {**other.symbols, **self.symbols},
            self.example or other.example,
            self.short_years | other.short_years,
            self.marked or other.marked,
        )._checked()

    def _checked(self) -> Self:
        if len(self.words) > _MOST_WORDS or len(self.symbols) > _MOST_SYMBOLS:
            return replace(self, forms=frozenset(), symbols={})
        return self

    @property
    def symbol(self) -> str | None:
        """The currency or unit of the numbers."""
        return min(self.symbols.keys() - {"", numerals.BRACKETS}, default=None)

    @property
    def misfits(self) -> list[str]:
        """The values that keep the column from being numbers, as "about 3" or another unit do."""
        found = sorted(w for w in self.words if re.search(r"\d", w) and not _LIMIT.fullmatch(w))
        if self.symbol is not None and len(self.symbols) > 1 and not self._is_money():
            found += sorted(filter(None, self.symbols.values()))
        return found

    def _is_money(self) -> bool:
        """Bare numbers may stand among the amounts of one currency, as 0 often does."""
        marked = self.symbols.keys() - {"", numerals.BRACKETS}
        return len(marked) == 1 and numerals.same_scale(pl.Series(list(marked)), None).all()

    @property
    def are_addresses(self) -> bool:
        """Whether all are like 192.168.100.101, as amounts in billions are only by rare chance."""
        return bool(self.spellings) and all(map(_ADDRESS.fullmatch, self.spellings))

    def are_codes(self, name: str, rules: Rules) -> bool:
        """Whether values that can be read as numbers are meant as labels all the same."""
        distinct = len(self.spellings)
        if not distinct or self.forms.isdisjoint(numerals.FORMS):
            return False
        if self.are_addresses:
            return True
        if "" not in self.symbols:  # "5 mg" and "10 mg"
            return distinct <= FEW_NUMBERS
        on_purpose = rules.is_text(name)
        forced = self.words or (self.marked and not rules.untyped)
        if on_purpose and not forced and ("digits" in self.forms or distinct <= FEW_AS_TEXT):
            return True
        if distinct > _MOST_SPELLINGS or "digits" in self.forms:
            return False
        text = pl.Series(sorted(self.spellings))
        if not (on_purpose or name in rules.quoted):
            if distinct > FEW_AS_TEXT:
                return False
            text = text.filter(text.str.contains("[.,]"))  # 12 and 12.0 are the same
        numbers = convert(text, "point" if "point" in self.forms else "comma")
        return numbers.n_unique() < len(text)  # 3.1 and 3.10

    def table_form(self, name: str, rules: Rules) -> str | None:
        """The form in a typed table, where a column is numbers only if all its values are."""
        if self.words or self.misfits or self.are_codes(name, rules):
            return None
        return self.form(name, rules)

    def form(self, name: str, rules: Rules) -> str | None:
        """The one reading of the column, None if it has none, or an error if it has two."""
        ruled_out = {
            *{".": ["comma"], ",": ["whole", "point"], None: []}[rules.decimal],
            *{True: ["month first"], False: ["day first"], None: []}[rules.day_first],
        }
        left = [form for form in FORMS if form in self.forms and form not in ruled_out]
        if not left or not self.symbols:
            return None
        if date_text.century_in_doubt(self.short_years):
            raise DataError(
                f"the years in column {name!r} have two digits, and would run from "
                f"{min(self.short_years)} to {max(self.short_years)}; write them with four"
            )
        if left == ["day first", "month first"]:
            raise DataError(
                f"the dates in column {name!r}, such as {self.example!r}, may have the day or the "
                "month first; say which with Source(day_first=...), --day-first or --month-first"
            )
        if not (self.example and "point" in left and "comma" in left):
            return left[0]
        # Every mark stands before three digits. Believe the one that the separator suggests.
        mark = "," if "," in self.example else "."
        if (mark == ",") != rules.semicolons:
            raise DataError(
                f"in column {name!r}, the {mark!r} of {self.example!r} may mark decimals or "
                "thousands; name the decimal mark with Source(decimal=...) or --decimal"
            )
        return "comma" if rules.semicolons else left[0]


def type_of(text: pl.Series, rules: Rules) -> ColumnType:
    """The type alone, as a table needs it: one word among the first cells makes a column text."""
    first = {cell.strip() for cell in text.head(numerals.HEAD).to_list() if cell} - rules.gaps
    if not all(map(_NUMERIC.search, first)):
        return ColumnType(frozenset())
    return ColumnType.of(text, rules)[0]


def _are_dates(text: pl.Series) -> bool:
    """Whether more cells look like dates than like numbers."""
    if numerals.are_plain(text):
        return False
    dated = date_text.looks_like(text)
    return bool(dated.any()) and dated.sum() > numerals.split(text.filter(~dated))[0].count()


def _some(text: pl.Series, most: int) -> frozenset[str]:
    """The distinct values, or one more than `most` of them."""
    distinct = dict.fromkeys(text.head(4 * most).to_list())
    if len(distinct) <= most + 1 and len(text) > 4 * most:
        distinct = dict.fromkeys(text.unique(maintain_order=True).head(most + 2).to_list())
    distinct.pop(None, None)
    return frozenset(islice(distinct, most + 1))


def _symbols(cells: pl.Series, symbols: pl.Series | None) -> dict[str, str]:
    if symbols is None:
        return {"": cells[0]} if len(cells) else {}
    firsts = symbols.arg_unique().head(_MOST_SYMBOLS + 1)
    return dict(zip(symbols.gather(firsts), cells.gather(firsts)))


def _example(cells: pl.Series, forms: Iterable[str]) -> str:
    rivals = {"point", "comma", "day first", "month first"}.intersection(forms)
    if len(rivals) < 2 or {"digits", "date"}.intersection(forms):
        return ""
    doubtful = r"[.,\uff0e\uff0c]\d{3}" if "point" in rivals else r"^\d\d?[-/]"
    return str(cells.filter(cells.str.contains(doubtful)).min() or "")


def may_be_measured(text: str) -> bool:
    """A quick test of whether text is a bare number or a date."""
    return bool(_MEASURED.match(text))


def tidy(text: pl.Series, rules: Rules) -> pl.Series:
    """Text without the spaces around it, and null for a gap."""
    if len(text) <= _SHORT:
        cells = ("" if cell is None else cell.strip() for cell in text.to_list())
        return pl.Series([None if cell in rules.gaps else cell for cell in cells], dtype=pl.String)
    cell = pl.first().str.strip_chars()
    return text.to_frame("").select(pl.when(~cell.is_in(list(rules.gaps))).then(cell)).to_series()


def markers_in(text: pl.Series, rules: Rules) -> Counter[str]:
    text = text.str.strip_chars()
    marked = text.filter(text.is_in(list(rules.markers)))
    return Counter(dict(marked.alias("value").value_counts().iter_rows()))


def convert(text: pl.Series, form: str) -> pl.Series:
    """Tidy text as numbers or moments; null where it does not have that form."""
    if form in date_text.FORMS:
        return date_text.parse(text, form)
    return numerals.parse(numerals.split(text)[0], form)


def measure(values: pl.Series) -> pl.Series:
    """Numbers as floats, moments as seconds since 1970, and durations and times as seconds."""
    if not values.dtype.is_temporal():
        return values.cast(pl.Float64)
    kind = pl.Datetime if isinstance(values.dtype, pl.Date | pl.Datetime) else pl.Duration
    return pl.Series(values.cast(kind("us")).to_physical().to_numpy() / 1e6, nan_to_null=True)


def as_text(values: pl.Series) -> pl.Series:
    """Any column as text, even of a type that Polars will not cast."""
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary, pl.Duration, pl.Time):
        return pl.Series([None if v is None else str(v) for v in values.to_list()], dtype=pl.String)
    return values.cast(pl.String)


def is_ascii(text: pl.Series) -> bool:
    return text.str.len_bytes().equals(text.str.len_chars())
