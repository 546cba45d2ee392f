"""What text in a cell means: a gap, a number, a date or a label.

A column's *forms* are the ways in which all of its text can be read. The forms of a whole column
are those that all its chunks share, so the outcome does not depend on where the chunks are cut.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.data.columns.rules import Rules

NUMBER_FORMS = ("digits", "whole", "point", "comma")
DATE_FORMS = ("date", "day first", "month first")
FORMS = NUMBER_FORMS + DATE_FORMS

_MOST_FAILURES = 10  # impossible dates, after which a column is given up
_SPACES = " \u00a0\u202f"  # which may part thousands
_GROUPED = rf"^[+-]?[1-9]\d{{0,2}}([,{_SPACES}]\d{{3}})+(\.\d*)?$"
_COMMA = rf"^[+-]?([1-9]\d{{0,2}}([.{_SPACES}]\d{{3}})+|\d*)(,\d+)?([eE][+-]?\d+)?$"
_NUMBER = re.compile(
    rf"[+-]?([.,]?[0-9]([0-9.,]|[{_SPACES}][0-9]{{3}})*(e[+-]?[0-9]+)?|inf(inity)?)$", re.IGNORECASE
)
# A fraction whose point cannot be a mark between thousands.
_PLAIN_DECIMAL = re.compile(r"-?[0-9]+\.([0-9]?|[0-9]{3,})[1-9]")
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/]\d\d?[-/]\d\d|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d|[A-Za-z]{3,9} \d\d?,? \d{4}"
)
_PLAIN_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d %B %Y", "%d-%B-%Y",
               "%d-%B-%y", "%B %d, %Y", "%B %d %Y")  # fmt: skip
_DAYS = {
    "date": _PLAIN_DAYS,
    "day first": (*_PLAIN_DAYS, "%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y"),
    "month first": (*_PLAIN_DAYS, "%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"),
}
_CLOCKS = ("", " %I:%M %p", " %I:%M:%S %p", *(
    lead + clock + zone
    for lead in " T" for clock in ("%H:%M:%S", "%H:%M:%S%.f", "%H:%M")
    for zone in ("", "%#z", " UTC")
))  # fmt: skip


def tidy(text: pl.Series, rules: Rules) -> pl.Series:
    """Text without the spaces around it, and null for a gap."""
    cell = pl.first().str.strip_chars()
    return text.to_frame("").select(pl.when(~cell.is_in(list(rules.gaps))).then(cell)).to_series()


def may_be_date(text: str) -> bool:
    return bool(_DATE.match(text))


def may_be_measured(text: str) -> bool:
    """A quick test that rules most labels out as numbers and dates."""
    return bool(_NUMBER.match(text) or _DATE.match(text))


def looks_like(text: pl.Series, dates: bool) -> pl.Series:
    """The same test for many values, and for only dates or only numbers."""
    return text.str.contains(f"(?i)^({(_DATE if dates else _NUMBER).pattern})")


def forms_of(text: pl.Series) -> frozenset[str]:
    """The forms in which every value of tidy text can be read."""
    text = text.drop_nulls()
    if text.is_empty():
        return frozenset(FORMS)
    if _DATE.match(text[0]):
        return _date_forms(text)
    # A leading zero marks a code, and so do more digits than an integer holds.
    if not _NUMBER.match(text[0]) or text.str.contains(r"^(0[0-9]+|[0-9]{19,})$").any():
        return frozenset()
    if _reads(text, "digits"):
        return frozenset(NUMBER_FORMS)
    forms = {form for form in ("point", "comma") if _reads(text, form)}
    if "point" in forms and is_whole(convert(text, "point")):
        forms.add("whole")
    return frozenset(forms)


def _date_forms(text: pl.Series) -> frozenset[str]:
    if _reads(text, "date"):
        return frozenset(DATE_FORMS)
    return frozenset(form for form in DATE_FORMS[1:] if _reads(text, form))


def _reads(text: pl.Series, form: str) -> bool:
    if form in DATE_FORMS and not _pattern_of(text[0], form):
        return False
    return not convert(text.head(20), form).has_nulls() and not convert(text, form).has_nulls()


def is_whole(numbers: pl.Series) -> bool:
    return bool(((numbers == numbers.floor()) & (numbers.abs() < 2.0**53)).all())


def choose_form(forms: Iterable[str], rules: Rules, column: str, example: str) -> str | None:
    """The one reading of a column, None for labels, or an error if there are two."""
    ruled_out = {
        *{".": ["comma"], ",": ["whole", "point"], None: []}[rules.decimal],
        *{True: ["month first"], False: ["day first"], None: []}[rules.day_first],
    }
    left = [form for form in FORMS if form in forms and form not in ruled_out]
    if left == ["day first", "month first"]:
        raise DataError(
            f"the dates in column {column!r}, such as {example!r}, may have the day or the month "
            "first; say which with --day-first or --month-first (in Python, Source(day_first=...))"
        )
    if example and "point" in left and "comma" in left:
        # Every mark stands before three digits. Believe the one that the separator suggests.
        mark = "," if "," in example else "."
        if (mark == ",") != rules.semicolons:
            raise DataError(
                f"in column {column!r}, the {mark!r} of {example!r} may mark decimals or "
                "thousands; name the decimal mark with --decimal (in Python, Source(decimal=...))"
            )
        return "comma" if rules.semicolons else left[0]
    return left[0] if left else None


def example_of(text: pl.Series, forms: frozenset[str]) -> str:
    """A value whose reading depends on the choice among the forms, if there is one."""
    if not ({"point", "comma"} <= forms or {"day first", "month first"} <= forms):
        return ""
    if forms & {"digits", "date"}:
        return ""
    return str(text.filter(text.str.contains(r"[.,]\d{3}|^\d\d?[-/]")).min() or "")


def as_measured(text: pl.Series, rules: Rules) -> pl.Series:
    """Untidy text as floats or moments if it plainly is that, which spares the search for forms."""
    head = [cell for cell in text.head(20).to_list() if cell]
    if rules.decimal != "," and any(map(_PLAIN_DECIMAL.fullmatch, head)):
        values = text.cast(pl.Float64, strict=False)
    elif head and (pattern := _pattern_of(head[0], "date")):
        values = _parse(text, pattern)
    else:
        return text
    failed = values.null_count() > text.null_count()
    return text if failed and tidy(text.filter(values.is_null()), rules).count() else values


def is_ascii(text: pl.Series) -> bool:
    return text.str.len_bytes().equals(text.str.len_chars())


def read(
    text: pl.Series, name: str, rules: Rules, dates: bool, form: str | None = None
) -> pl.Series:
    """Text that should be numbers, or dates, in the form given or found; null where it is not."""
    text = tidy(text, rules)
    if form is None:
        likely = text.filter(looks_like(text, dates))
        forms = forms_of(likely)
        example = example_of(likely, forms)
        form = choose_form(forms, rules, name, example) if len(likely) else None
    if form is None:  # no one form fits all: read what is beyond doubt
        day = {None: "date", True: "day first", False: "month first"}[rules.day_first]
        form = day if dates else "comma" if rules.decimal == "," else "point"
    return convert(text, "point" if form == "whole" else form)


def convert(text: pl.Series, form: str) -> pl.Series:
    """Tidy text as numbers or moments; null where it does not have that form."""
    if form == "digits":
        return text.cast(pl.Int64, strict=False)
    if form == "whole":
        return convert(text, "digits").fill_null(
            convert(text, "point").cast(pl.Int64, strict=False)
        )
    if form in DATE_FORMS:
        return _moments(text, form)
    cell = pl.first()
    if form == "comma":
        plain = cell.str.replace_all(f"[.{_SPACES}]", "").str.replace(",", ".", literal=True)
        cell = pl.when(cell.str.contains(_COMMA)).then(plain)
    elif text.cast(pl.Float64, strict=False).null_count() > text.null_count():
        plain = cell.str.replace_all(f"[,{_SPACES}]", "")
        cell = pl.when(cell.str.contains(_GROUPED)).then(plain).otherwise(cell)
    return text.to_frame("").select(cell.cast(pl.Float64, strict=False).fill_nan(None)).to_series()


def _moments(text: pl.Series, form: str) -> pl.Series:
    """Each round reads the values that are spelled like the first one still unread."""
    moments = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
    unread, failures = text.drop_nulls(), 0
    while len(unread) and failures < _MOST_FAILURES:
        if pattern := _pattern_of(unread[0], form):
            moments = moments.fill_null(_parse(text, pattern))
            unread = (
                unread.filter(_parse(unread, pattern).is_null())
                if moments.has_nulls()
                else unread[:0]
            )
        else:
            unread = unread.filter(looks_like(unread, dates=True) & (unread != unread[0]))
            failures += 1
    return moments


@lru_cache(maxsize=1024)
def _pattern_of(text: str, form: str) -> str | None:
    day = re.split(r"[ T]\d\d?:", text)[0]
    for start in _DAYS[form] if _DATE.match(text) else ():
        if _parse(pl.Series([day]), start)[0] is not None:
            patterns = (start + clock for clock in _CLOCKS)
            return next((p for p in patterns if _parse(pl.Series([text]), p)[0] is not None), None)
    return None


def _parse(text: pl.Series, pattern: str) -> pl.Series:
    moment = pl.first().str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    moment = moment.dt.replace_time_zone(None)  # offsets have been turned into UTC
    plausible = moment.dt.year() >= 1000  # %Y also takes the "03" of 03/04/13
    return text.to_frame("").select(pl.when(plausible).then(moment)).to_series()


def measure(values: pl.Series) -> pl.Series:
    """Numbers as floats, moments as seconds since 1970, and durations and times as seconds."""
    if values.dtype in (pl.Date, pl.Datetime):
        return values.dt.epoch("us") / 1e6
    if values.dtype in (pl.Duration, pl.Time):
        return values.cast(pl.Duration("us")).to_physical() / 1e6
    return values.cast(pl.Float64)


def as_text(values: pl.Series) -> pl.Series:
    """Any column as text, even of a type that Polars will not cast."""
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary, pl.Duration, pl.Time):
        return pl.Series([None if v is None else str(v) for v in values.to_list()], dtype=pl.String)
    return values.cast(pl.String)
