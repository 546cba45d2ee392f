"""Numbers as people write them: 1,234.5 and 1.234,5, (24.7), $5 and 39.1 mm.

A *form* is one way to read a column: "digits" (nothing else), "whole", or fractions with a decimal
"point" or "comma". A *symbol* is the currency or unit beside a number.
"""

import re

import numpy as np
import polars as pl

FORMS = ("digits", "whole", "point", "comma")
BRACKETS = "()"  # the symbol of a number whose only mark is an accountant's sign: (5) or 5-

_GROUP = " \u00a0\u202f\u2009'\u2019"  # the marks between thousands that are never decimal
BARE = rf"[.,]?[0-9](?:[0-9.,]|[{_GROUP}][0-9]{{3}})*(?:[eE][+-]?[0-9]+)?|(?i:inf(?:inity)?)"
_POINT = rf"^[+-]?[1-9]\d{{0,2}}(,\d\d)*([,{_GROUP}]\d{{3}})+(\.\d*)?$"
_COMMA = rf"^[+-]?([1-9]\d{{0,2}}([.{_GROUP}]\d{{3}})+|\d*)(,\d+)?([eE][+-]?\d+)?$"
_CODE = r"^(0[0-9]+|-?[0-9]{19,})$"  # a leading zero, or more digits than an integer holds
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY"
_UNIT = r"\s?[\p{Ll}\p{Sc}%‰°][\p{L}/%²³.]{0,9}|\s\p{L}[\p{L}/%²³.]{0,9}"  # but 12A is a name
_AMOUNT = (
    rf"^(?<first>{_CURRENCY})?\s?(?<lead>[-+(])?(?<second>{_CURRENCY})?\s?"
    rf"(?<number>{BARE})(?<unit>{_UNIT})?(?<tail>[-)])?$"
)
# Full-width characters, the minus sign, and the en dash that word processors put for it.
TO_ASCII = {chr(ord(c) + 0xFEE0): c for c in "0123456789.,+-%$()"} | {"\u2212": "-", "\u2013": "-"}

_PLAIN_FRACTION = re.compile(r"-?[0-9]+\.([0-9]?|[0-9]{3,})[1-9]")
HEAD = 20  # cells that are looked at before a whole column is


def starts_with_fractions(text: pl.Series) -> bool:
    """Whether one of the first cells has a point that cannot be a mark between thousands."""
    return any(_PLAIN_FRACTION.fullmatch(cell) for cell in text.head(HEAD).to_list() if cell)


def are_plain(text: pl.Series) -> bool:
    """Whether every cell is a number as programs write it."""
    return np.isnan(text.cast(pl.Float64, strict=False).to_numpy()).sum() == text.null_count()


def split(text: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """Tidy text as signed numerals, null for anything else, and their symbols if any has one."""
    if are_plain(text):
        return text, None
    other = ~text.str.contains(f"^[+-]?(?:{BARE})$")
    if not text.filter(other).str.contains(r"\d").any():
        return text.set(other.fill_null(False), None), None
    parts = text.str.replace_many(TO_ASCII).str.extract_groups(_AMOUNT).struct.unnest()
    sign = pl.concat_str("lead", "tail", ignore_nulls=True)
    minus = sign.replace_strict({"": "", "+": "", "-": "-", "()": "-"}, default=None)
    symbol = pl.concat_str("first", "second", pl.col("unit").str.strip_chars(), ignore_nulls=True)
    bracketed = (symbol == "") & pl.col("tail").is_not_null()
    found = parts.select(
        numeral=minus + pl.col("number"),
        symbol=pl.when(bracketed).then(pl.lit(BRACKETS)).otherwise(symbol),
    )
    return found["numeral"].alias(""), found["symbol"].alias("")


def same_scale(symbols: pl.Series, expected: str | None) -> pl.Series:
    """Bare numbers may stand for any, and money for bare ones; but 5% or 5 cm may not be 5."""
    own = symbols.str.contains(f"^(?:{_CURRENCY})$") if expected is None else symbols == expected
    return own | symbols.is_in(["", BRACKETS])


def readings(text: pl.Series, numerals: pl.Series) -> dict[str, pl.Series]:
    """The values in each form that may fit. There is none if some cell is a code, such as 007."""
    if text.str.contains(_CODE).any():
        return {}
    integers = numerals.cast(pl.Int64, strict=False)
    if integers.count() == numerals.count():
        unsigned = not (integers.to_numpy() < 0).any()
        return dict.fromkeys(FORMS if unsigned else FORMS[1:], integers)
    found = {"point": parse(numerals, "point")}
    if found["point"].count() < numerals.count() or not starts_with_fractions(numerals):
        found["comma"] = parse(numerals, "comma")
    if is_whole(found["point"]):
        found["whole"] = found["point"]
    return found


def parse(numerals: pl.Series, form: str) -> pl.Series:
    """Numerals as numbers; null where they do not have that form."""
    if form in ("digits", "whole"):
        integers = numerals.cast(pl.Int64, strict=False)  # exact, where floats would round
        if integers.count() == numerals.count():
            return integers
        return integers.fill_null(parse(numerals, "point").cast(pl.Int64, strict=False))
    cell = pl.first()
    if form == "comma":
        plain = cell.str.replace_all(f"[.{_GROUP}]", "").str.replace(",", ".", literal=True)
        cell = pl.when(cell.str.contains(_COMMA)).then(plain)
    else:
        floats = numerals.cast(pl.Float64, strict=False)
        if floats.count() == numerals.count():
            return floats
        plain = cell.str.replace_all(f"[,{_GROUP}]", "")
        cell = pl.when(cell.str.contains(_POINT)).then(plain).otherwise(cell)
    return numerals.to_frame("").select(cell.cast(pl.Float64, strict=False)).to_series()


def is_whole(numbers: pl.Series) -> bool:
    """Whether integers could hold them exactly. Nulls and NaN do not count."""
    values = numbers.to_numpy()
    return not ((values > np.floor(values)) | (np.abs(values) >= 2.0**53)).any()
