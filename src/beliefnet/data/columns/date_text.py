"""Dates as people write them. The forms are "date", if beyond doubt, "day first" and "month first".

No library refuses a column whose day and month could be swapped, so patterns are tried in turn.
"""

import re
from collections.abc import Collection
from datetime import date
from functools import lru_cache

import polars as pl

FORMS = ("date", "day first", "month first")
LIKE_A_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/]\d\d?[-/]\d\d|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d|[A-Za-z]{3,9} \d\d?,? \d{4}"
)

_MOST_FAILURES = 10  # impossible dates, after which a column is given up
_YEARS_AHEAD = 10  # a year of two digits is the latest that is at most this far in the future
_YEARS_BEHIND = 50  # years this far back, beside future ones, show that the century is cut wrongly
_SHORT_YEAR = r"^\d\d?[-/. ]\w+[-/. ](\d\d)(?:[ T]|$)"
_SERIAL = r"^[1-6]\d{4}(\.\d+)?$"  # a spreadsheet's days, for the years 1927 to 2091
_SERIAL_OF_1970 = 25_569
_PERIOD = r"^(19|20)\d\d([-/]\d\d?|[- ]?[QM]\d\d?)$|^([A-Za-z]{3,9}|\d\d?)[-/ ](19|20)\d\d$"
_QUARTERS = {"Q1": "01", "Q2": "04", "Q3": "07", "Q4": "10"}

_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")
_NAMED_MONTH = ("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%d %B %y", "%B %d, %Y", "%B %d %Y")
_PLAIN_DAYS = (*_YEAR_FIRST, "%d.%m.%Y", "%d.%m.%y", *_NAMED_MONTH)
_DAYS = {
    "date": _PLAIN_DAYS,
    "day first": (*_PLAIN_DAYS, "%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y"),
    "month first": (*_PLAIN_DAYS, "%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"),
}
_FULL_DAY_CLOCKS = [
    lead + clock + zone
    for lead in " T"
    for clock in ("%H:%M:%S", "%H:%M:%S%.f", "%H:%M")
    for zone in ("", "%#z", " UTC")
]
_CLOCKS = ("", " %I:%M %p", " %I:%M:%S %p", *_FULL_DAY_CLOCKS)


def looks_like(text: pl.Series) -> pl.Series:
    return text.str.contains(f"^(?-u:{LIKE_A_DATE})")  # ASCII digits are much quicker


def periods(column: pl.Series) -> pl.Series:
    """Months or quarters, such as 2024-01, Jan 2024 or 2024 Q1, as their first days; else as given.

    Only for a column that orders steps: elsewhere these are as often labels.
    """
    if column.dtype != pl.String or not column.drop_nulls().head(1).str.contains(_PERIOD).any():
        return column
    text = column.str.replace(r"[-/ ]?([QM])(\d)", "-$1$2").str.replace("-M", "-")
    text = text.str.replace_many(_QUARTERS).str.replace("[/ ]", "-") + "-01"
    for pattern in ("%Y-%m-%d", "%B-%Y-%d", "%m-%Y-%d"):
        days = with_pattern(text, pattern)
        if days.count() == column.count():
            return days.dt.date().alias(column.name)
    return column


def readings(text: pl.Series) -> dict[str, pl.Series]:
    """The moments in each form that may fit."""
    plain = parse(text, "date")
    if plain.count() == text.count():
        return dict.fromkeys(FORMS, plain)
    found = {form: parse(text, form) for form in FORMS[1:]}
    return found | {"date": plain}


def parse(text: pl.Series, form: str) -> pl.Series:
    """Tidy text as moments, or null. Each round reads all that is spelled like the first unread."""
    moments = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True).alias("")
    unread = text.filter(looks_like(text))
    failures = 0
    while len(unread) and failures < _MOST_FAILURES:
        pattern = pattern_of(unread[0], form)
        if pattern is None:
            unread = unread.filter(unread != unread[0])
            failures += 1
            continue
        moments = moments.fill_null(with_pattern(text, pattern))
        if moments.count() == text.count():
            return moments
        unread = unread.filter(with_pattern(unread, pattern).is_null())
    days = text.str.extract(_SERIAL, 0).cast(pl.Float64, strict=False) - _SERIAL_OF_1970
    seconds = (days * 86_400).round().cast(pl.Int64)
    return moments.fill_null((seconds * 10**6).cast(pl.Datetime("us")))


@lru_cache(maxsize=1024)
def pattern_of(text: str, form: str) -> str | None:
    """The `strptime` pattern that reads one value."""
    if not re.match(LIKE_A_DATE, text):
        return None
    day = re.split(r"[ T]\d\d?:", text)[0]
    start = next((start for start in _DAYS[form] if _fits(day, start)), None)
    if start is None:
        return None
    return next((start + clock for clock in _CLOCKS if _fits(text, start + clock)), None)


def _fits(text: str, pattern: str) -> bool:
    return with_pattern(pl.Series([text]), pattern)[0] is not None


def with_pattern(text: pl.Series, pattern: str) -> pl.Series:
    moment = pl.first().str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    moment = moment.dt.replace_time_zone(None)  # offsets have been turned into UTC
    if "%y" in pattern:
        too_late = moment.dt.year() > date.today().year + _YEARS_AHEAD
        moment = pl.when(too_late).then(moment.dt.offset_by("-100y")).otherwise(moment)
    plausible = moment.dt.year() >= 1000  # %Y also takes the "03" of 03/04/13
    return text.to_frame("").select(pl.when(plausible).then(moment)).to_series()


def short_years(text: pl.Series, moments: pl.Series) -> frozenset[int]:
    """The years that were written with two digits, as they were read."""
    return frozenset(moments.filter(text.str.contains(_SHORT_YEAR)).dt.year().drop_nulls().unique())


def century_in_doubt(years: Collection[int]) -> bool:
    now = date.today().year
    return bool(years) and max(years) > now and min(years) < now - _YEARS_BEHIND
