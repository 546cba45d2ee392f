"""Prolog-style fact files: `publication(title0, person240).`"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.data.chunks.open_table import OpenTable, table_in_memory
from beliefnet.data.columns.frames import batch_of
from beliefnet.data.columns.rules import Rules

_RULES = Rules(Rules().gaps - {"NA"}, decimal=".", fold_case=False, untyped=True)
_QUOTED = r"""'(?:[^'\n]|'')*+'|"[^"\n]*+\""""
_TERM = rf"""{_QUOTED}|[^\s,()'"%]++"""
_SKIP = r"(?:\s++|%[^\n]*+|//[^\n]*+|#[^\n]*+|/\*(?s:.*?)\*/)*+"
_FACT = re.compile(rf"(\w++) *+\(((?:\s*+(?:{_TERM})\s*+,)*+\s*+(?:{_TERM}))\s*+\) *+\.?{_SKIP}")
_START = re.compile(_SKIP)
_ARGUMENT = re.compile(_TERM)


def _first(text: str) -> int:
    blank = _START.match(text)
    return blank.end() if blank else 0


def looks_like_facts(text: str) -> bool:
    return bool(_FACT.match(text, _first(text)))


def read_facts(text: str, path: Path) -> dict[str, pl.DataFrame]:
    """A table of text for each predicate."""
    rows: dict[str, list[list[str]]] = defaultdict(list)
    at = _first(text)
    while at < len(text):
        fact = _FACT.match(text, at)
        if not fact:
            found = text[at : at + 60].splitlines()[0]
            raise _error(text, at, path, f"expected a fact such as name(a, b). but found {found!r}")
        row = [_unquoted(term) for term in _ARGUMENT.findall(fact[2])]
        known = rows[fact[1]]
        if known and len(row) != len(known[0]):
            problem = f"{fact[1]!r} has {len(row)} arguments here, but {len(known[0])} before"
            raise _error(text, at, path, problem)
        known.append(row)
        at = fact.end()
    return {name: pl.DataFrame(list(zip(*found)), orient="col") for name, found in rows.items()}


def joined(parts: Sequence[pl.DataFrame]) -> OpenTable:
    """One predicate's facts from several files, as text that is still to be typed."""
    return table_in_memory(batch_of(pl.concat(parts)), _RULES)


def _unquoted(term: str) -> str:
    quote = term[0]
    return term[1:-1].replace(2 * quote, quote) if quote in "'\"" else term


def _error(text: str, at: int, path: Path, problem: str) -> DataError:
    line = text.count("\n", 0, at) + 1
    return DataError(f"{path}, line {line}: {problem}")
