"""Weka's ARFF: declared attributes, then rows of values. The tokens are those of its ArffLoader."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from beliefnet.core.errors import DataError, warn
from beliefnet.data.chunks.open_table import BatchReader, OpenTable
from beliefnet.data.columns.frames import ColumnBatch, check_names
from beliefnet.data.columns.rules import Rules
from beliefnet.data.files.text import TextBlock, TextFile

_CHARACTERS_PER_CELL = 2
_SEARCH_CHARACTERS = 1 << 23  # at a time, in the search for weights
_YEARS_AHEAD = 20  # Java takes a two-digit year to be at most so far in the future
_WEIGHT = "weight"
# Commas count as spaces. The last two are a comment, and a brace or a quote that is not closed.
_TOKEN = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\x00- ,'"%{}]+|%.*|['"{}]"""
_WEIGHED = re.compile(rb"(?m)\{[ \t]*[\d.eE+-]+[ \t]*\}[ \t,]*(%.*)?$")
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v"))
# Java's letters for the parts of a date, and Python's. Some mean another thing when repeated.
_DATE_FIELDS = dict(zip("yMdDEHhamsSZXz", "YmdjaHIpMSfzzZ"))
_DATE_FIELDS |= {"yy": "y", "MMM": "b", "MMMM": "B", "EEEE": "A"}


class _Attribute(NamedTuple):
    name: str
    kind: str
    """In lower case; "{" for a nominal one."""
    details: list[str]
    """The states, or the format of the dates."""


def open_arff(file: TextFile, rules: Rules) -> OpenTable:
    def cut(columns: Sequence[str], cells: int) -> Iterator[BatchReader]:
        for block in file.blocks(skip, _CHARACTERS_PER_CELL * cells):
            yield partial(_parse, file.path, block, attributes, weights, columns)

    attributes, skip = _declarations(file)
    names = [attribute.name for attribute in attributes]
    check_names(names, str(file.path))
    weights = None
    if any(_WEIGHED.search(block.data) for block in file.blocks(skip, _SEARCH_CHARACTERS)):
        weights = f"{{{_WEIGHT}}}" if _WEIGHT in names else _WEIGHT
        names.append(weights)
        warn(f"the rows of {file.path} have weights, which are the column {weights!r}")
    text = frozenset(attribute.name for attribute in attributes if attribute.kind == "string")
    rules = replace(rules, untyped=True, text_columns=text, quotes_words=True, weights=weights)
    return OpenTable(names, cut, rules)


def _declarations(file: TextFile) -> tuple[list[_Attribute], int]:
    """The attributes, and the number of lines up to @data."""
    attributes: list[_Attribute] = []
    for number, line in enumerate(file.lines(), 1):
        tokens = [token for token in re.findall(_TOKEN, line) if token[0] != "%"]
        keyword, _, kind, *_ = (token.lower() for token in [*tokens, "", "", ""])
        if keyword == "@data" and attributes:
            return attributes, number
        if keyword == "@attribute" and kind == "{" and "}" in tokens:
            states = [_unquoted(token) for token in tokens[3 : tokens.index("}")] if token != "?"]
            attributes.append(_Attribute(_unquoted(tokens[1]), kind, list(dict.fromkeys(states))))
        elif keyword == "@attribute" and kind in ("numeric", "real", "integer", "string", "date"):
            attributes.append(_Attribute(_unquoted(tokens[1]), kind, [*map(_unquoted, tokens[3:])]))
        elif keyword not in ("", "@relation"):
            raise DataError(
                f"{file.path}, line {number}: expected @data, or an @attribute that is nominal, "
                "numeric, string or date"
            )
    raise DataError(f"{file.path} has no @data line")


def _unquoted(token: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        return chr(int(match[1], 8)) if match[1] else _ESCAPES.get(match[2], match[2])

    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(?:([0-3]?[0-7]{1,2})|(.))", unescape, token[1:-1])


def _parse(
    path: Path,
    block: TextBlock,
    attributes: Sequence[_Attribute],
    weights: str | None,
    columns: Sequence[str],
) -> ColumnBatch:
    rows = _rows(path, block, len(attributes))
    batch = {}
    for j, attribute in enumerate(attributes):
        if attribute.name in columns:
            try:
                batch[attribute.name] = _values(rows.list.get(j).replace("?", None), attribute)
            except ValueError as error:
                raise DataError(f"{path}: {error} of attribute {attribute.name!r}") from None
    if weights:
        batch[weights] = rows.list.get(len(attributes) + 1, null_on_oob=True).fill_null("1")
    return {name: batch[name] for name in columns}


def _rows(path: Path, block: TextBlock, width: int) -> pl.Series:
    """The tokens of each line that has any: its values, and perhaps a weight between braces."""
    lines = pl.Series(block.data.decode().split("\n")).str.extract_all(_TOKEN)
    if b"%" in block.data:
        lines = lines.list.filter(~pl.element().str.starts_with("%"))
    if (lines.list.first() == "{").any():
        raise DataError(f"{path} is sparse ARFF; save it with every value written out")
    size = lines.list.len()
    weighed = (size == width + 3) & (lines.list.get(width, null_on_oob=True) == "{")
    unclosed = lines.list.contains("'") | lines.list.contains('"')
    wrong = unclosed | ~(size.is_in([0, width]) | weighed)
    if wrong.any():
        raise DataError(
            f"{path}, line {block.line + wrong.arg_true()[0]}: expected {width} values, with "
            "quotes around any that holds a space, a comma, a quote or %"
        )
    return lines.filter(size > 0)


def _values(tokens: pl.Series, attribute: _Attribute) -> pl.Series:
    """Numbers stay text, which is typed over the whole file as in any other."""
    if attribute.kind == "{":
        return _each(tokens, partial(_state, set(attribute.details)), pl.Enum(attribute.details))
    if attribute.kind == "date" and attribute.details:
        return _each(tokens, partial(_moment, _strptime(attribute.details[0])), pl.Datetime("us"))
    if attribute.kind == "string":
        return _each(tokens, str, pl.String())
    # With such zeros, 007 and 3.10 would be taken for codes.
    return tokens.str.strip_chars("'\"").str.replace(r"^0+(\d+)$|(\.\d+?)0+$", "${1}${2}")


def _each(tokens: pl.Series, read: Callable[[str], object], dtype: pl.DataType) -> pl.Series:
    distinct = tokens.drop_nulls().unique()
    values = pl.Series([read(_unquoted(token)) for token in distinct], dtype=dtype)
    return values.gather(tokens.cast(pl.Enum(distinct)).to_physical())


def _state(states: set[str], text: str) -> str:
    if text not in states:
        raise ValueError(f"{text!r} is not a declared value")
    return text


def _strptime(java: str) -> str:
    """A pattern of Java's SimpleDateFormat as one of Python's."""

    def field(match: re.Match[str]) -> str:
        if not match[2]:
            return match[1] or "'"
        if match[2] not in _DATE_FIELDS:
            raise ValueError(f"{match[0]!r} is not supported in the date format")
        return "%" + _DATE_FIELDS.get(match[0], _DATE_FIELDS[match[2]])

    return re.sub(r"'([^']*)'|([A-Za-z])\2*", field, java.replace("%", "%%"))


def _moment(pattern: str, text: str) -> datetime:
    try:
        moment = datetime.strptime(text, pattern)
    except (ValueError, re.error):
        raise ValueError(f"{text!r} does not have the date format") from None
    if "%y" in pattern:
        latest = datetime.now(UTC).year + _YEARS_AHEAD
        moment = moment.replace(year=latest - (latest - moment.year) % 100)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
