"""The inside of a `probability` block of BIF or DSC: a whole table, or labelled rows."""

import math
import re
from typing import Any

import numpy as np

from beliefnet.core.errors import BeliefnetError, FormatError, unknown
from beliefnet.core.types import Floats, Label
from beliefnet.formats import bif_plain
from beliefnet.formats.builder import Family, NetworkBuilder, located
from beliefnet.formats.scanning import STRING, items, numbers
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.noisy import NoisyMax

_STATEMENT = re.compile(rf'((?:[^";]++|{STRING})*+);')
_KEYWORD = re.compile(r"\s*([A-Za-z]*)\s*[:=]?(.*)", re.DOTALL)

Rows = list[tuple[tuple[int, ...], Floats]]
"""The parents' codes and the numbers of each row, in the file's order."""


def labels(text: str, count: int) -> list[str]:
    """A list that should have `count` names, which may hold spaces if commas part them."""
    found = items(text)
    if len(found) > count and text.count(",") == count - 1 and '"' not in text:
        return [label.strip() for label in text.split(",")]
    return found


class ProbabilityBlock:
    """The text between the braces, which can be read once the variables are known.

    The usual block, a plain row for each combination, is read in bulk. Any other is read statement
    by statement, which also finds the place of a fault.
    """

    def __init__(
        self, line: int, text: str, parents: list[str], dsc: bool, builder: NetworkBuilder
    ) -> None:
        self.line, self.parents, self.dsc, self.builder = line, parents, dsc, builder
        self.statements = _STATEMENT.findall(text + ";") if '"' in text else text.split(";")
        self.rows = list(map(str.lstrip, self.statements))
        self.whole: dict[str, Floats] = {}  # the numbers after `table` and `default`
        self.noisy = False

    def read(self, family: Family) -> Distribution:
        self.family = family
        # What the rows call each parent's states: DSC counts them, and BIF names them.
        self.spellings: list[Any] = [self.builder.nodes[parent].states for parent in self.parents]
        if self.dsc:
            self.spellings = [list(map(str, range(len(states)))) for states in self.spellings]
        for index, row in enumerate(self.rows):
            if row and row[0] != "(":
                try:
                    self._keyword(row)
                except BeliefnetError as error:
                    raise self._at(index, error) from None
                self.rows[index] = ""
        if "table" in self.whole:
            if any(self.rows) or len(self.whole) > 1:
                raise FormatError(f"{family.child.name!r} has both a whole table and rows")
            return family.table(family.fold(self.whole["table"], child_slowest=not self.dsc))
        if self.noisy:
            return self._noisy_max(self._one_by_one())
        table = self._in_bulk()
        return family.table(self._table(self._one_by_one()) if table is None else table)

    def _at(self, index: int, error: BeliefnetError) -> BeliefnetError:
        before = "".join(self.statements[: index + 1]).removesuffix(self.rows[index])
        line = self.line + before.count("\n")
        return located(error, f"line {line}")

    def _keyword(self, statement: str) -> None:
        match = _KEYWORD.fullmatch(statement)
        assert match
        keyword, rest = match[1] or "table", match[2]
        if keyword == "property":
            if re.search(r"\n[ \t]*(\(|table|default)", rest):
                raise FormatError("expected ';' after the property")
            match = _KEYWORD.fullmatch(rest.replace('"', ""))
            if match and match[1] == "function":
                self._keyword(match[0])
        elif keyword == "function":
            if rest.strip() != "max":
                raise FormatError(
                    f"{self.family.child.name!r} has the function {rest.strip()[:40]!r}; "
                    "only 'max' is supported"
                )
            self.noisy = True
        elif keyword not in ("table", "default"):
            raise FormatError(f"expected a row, 'table' or 'default', found {keyword[:40]!r}")
        elif keyword in self.whole:
            raise FormatError(f"{self.family.child.name!r} has a second {keyword!r}")
        else:
            self.whole[keyword] = numbers(rest)

    def _in_bulk(self) -> Floats | None:
        """The full table, if the rows give each combination of the parents' states once."""
        shape = self.family.shape()
        block = ";".join([*filter(None, self.rows), ""])
        rows = bif_plain.ordered_rows(
            block.replace(":", " ") if self.dsc else block, self.spellings
        )
        if rows is None:
            return None
        try:
            marked = bif_plain.marked_numbers(rows).reshape(len(rows), shape[-1] + 1)
        except ValueError:
            return None
        return marked[:, :-1].reshape(shape) if np.isnan(marked[:, -1]).all() else None

    def _one_by_one(self) -> Rows:
        known = [{state: code for code, state in enumerate(own)} for own in self.spellings]
        rows = []
        for index, row in enumerate(self.rows):
            if row:
                label, _, rest = row[1:].rpartition(")")
                try:
                    codes = self._codes(label, known)
                    rows.append((codes, self._row(numbers(rest.replace(":", " ")))))
                except BeliefnetError as error:
                    raise self._at(index, error) from None
        return rows

    def _codes(self, label: str, spellings: list[dict[Label, int]]) -> tuple[int, ...]:
        words = labels(label, len(self.parents))
        if len(words) != len(self.parents):
            raise FormatError(
                f"expected a state for each of the {len(self.parents)} parents of "
                f"{self.family.child.name!r}, then ')', numbers and ';'"
            )
        codes = []
        for parent, known, word in zip(self.parents, spellings, words):
            if word in known:
                codes.append(known[word])
            elif word in map(str, range(len(known))) and not any(str(s).isdecimal() for s in known):
                codes.append(int(word))  # it can only be a position
            else:
                raise unknown("state", word, known, f"of {parent!r}")
        return tuple(codes)

    def _row(self, values: Floats) -> Floats:
        child = self.family.child
        if values.size != len(child.states):
            raise FormatError(
                f"expected {len(child.states)} numbers in a row of {child.name!r}, "
                f"found {values.size}"
            )
        return values

    def _table(self, rows: Rows) -> Floats:
        family, shape = self.family, self.family.shape()
        listed = set()
        for codes, _ in rows:
            if codes in listed:
                raise FormatError(f"{family.row(codes)} is given twice")
            listed.add(codes)
        unlisted = math.prod(shape[:-1]) - len(listed)
        if unlisted and "default" not in self.whole:
            absent = next(codes for codes in np.ndindex(shape[:-1]) if codes not in listed)
            raise FormatError(f"{family.row(absent)} is missing")
        self.builder.imply(unlisted * shape[-1], family.child.name)
        table = np.empty(shape)
        if unlisted:
            table[...] = self._row(self.whole["default"])
        for codes, values in rows:
            table[codes] = values
        return table

    def _noisy_max(self, rows: Rows) -> NoisyMax:
        """The row of first states is the leak. Every other row is the effect of one parent."""
        child = self.family.child
        sizes = [len(states) for states in self.spellings]
        given = {tuple((p, s) for p, s in enumerate(codes) if s): row for codes, row in rows}
        wanted = {(), *(((p, s),) for p, size in enumerate(sizes) for s in range(1, size))}
        if set(given) != wanted or len(rows) != len(wanted):
            raise FormatError(
                f"the noisy-max node {child.name!r} needs one row with every parent in its first "
                "state, and one for each other state of each parent alone"
            )
        none = np.arange(len(child.states)) == 0
        effects = [[none, *(given[(p, s),] for s in range(1, n))] for p, n in enumerate(sizes)]
        tables = list(map(np.array, effects))
        return NoisyMax(child.name, child, tables, self.family.names, given[()], descending=False)
