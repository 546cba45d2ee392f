"""Weka's ARFF: declared attributes, then rows of comma-separated values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.data.chunks.open_table import BatchReader, OpenTable
from beliefnet.data.columns.cell_types import tidy
from beliefnet.data.columns.frames import ColumnBatch, check_names
from beliefnet.data.columns.rules import Rules
from beliefnet.data.files.delimited import Delimited
from beliefnet.data.files.header import Header
from beliefnet.data.files.text import TextFile

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)", re.IGNORECASE)
_STATE = re.compile(rf"\s*({_QUOTED}|[^,]+)\s*,?")


def open_arff(file: TextFile, rules: Rules) -> OpenTable:
    names: list[str] = []
    declared: dict[str, list[str]] = {}
    for number, line in enumerate(map(str.strip, file.lines()), 1):
        if line.lower().startswith("@data") and names:
            check_names(names, str(file.path))
            table = Delimited(file, ",", Header(tuple(names), number), escape="\\")
            return OpenTable(names, partial(_parts, table, declared), replace(rules, untyped=True))
        if (found := _ATTRIBUTE.match(line)) and found[2].lower() != "relational":
            names.append(_unquoted(found[1]))
            if found[2].startswith("{"):
                states = map(_unquoted, _STATE.findall(found[2][1:-1].strip()))
                declared[names[-1]] = [state for state in dict.fromkeys(states) if state != "?"]
        elif line and not line.lower().startswith(("%", "@relation")):
            raise DataError(
                f"{file.path}, line {number}: expected @data, or an @attribute that is nominal, "
                "numeric, string or date"
            )
    raise DataError(f"{file.path} has no @data line")


def _unquoted(word: str) -> str:
    word = word.strip()
    return re.sub(r"\\(.)", r"\1", word[1:-1]).strip() if re.fullmatch(_QUOTED, word) else word


def _parts(
    table: Delimited, declared: dict[str, list[str]], columns: Sequence[str], cells: int
) -> Iterator[BatchReader]:
    for block, line, _ in table.file.blocks(table.layout.start, 2 * cells):
        yield partial(_parse, table, declared, block, line, columns)


def _parse(
    table: Delimited,
    declared: dict[str, list[str]],
    block: bytes,
    line: int,
    columns: Sequence[str],
) -> ColumnBatch:
    if re.search(rb"(?m)^\s*\{", block):
        raise DataError(f"{table.file.path} is sparse ARFF; save it with every value written out")
    quote = "'" if block.count(b"'") >= block.count(b'"') else '"'
    piece = replace(table, quote=quote).parse(re.sub(rb"(?m)^[ \t]*%.*", b"", block), line, columns)
    for name in declared.keys() & piece.keys():
        text = tidy(piece[name], Rules(frozenset(("", "?"))))
        piece[name] = text.cast(pl.Enum(declared[name]), strict=False)
        if len(strays := text.filter(piece[name].is_null()).drop_nulls()):
            raise DataError(
                f"{table.file.path}: {strays[0]!r} is not a declared value of attribute {name!r}"
            )
    return piece
