"""The inside of a `probability` block of BIF or DSC: a whole table, or labelled rows."""

import math
import re
from collections.abc import Sequence

import numpy as np

from beliefnet.core.errors import BeliefnetError, FormatError, unknown
from beliefnet.core.types import Floats, Ints
from beliefnet.formats.builder import Family, NetworkBuilder, located
from beliefnet.formats.scanning import STRING, items, numbers
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.noisy import NoisyMax
from beliefnet.graphical.table import Table

_STATEMENT = re.compile(rf'((?:[^";]++|{STRING})*+);')
_KEYWORD = re.compile(r"\s*([A-Za-z]*)\s*[:=]?(.*)", re.DOTALL)


def labels(text: str, count: int) -> list[str]:
    """A list that should have `count` names, which may hold spaces if commas part them."""
    found = items(text)
    if len(found) > count and text.count(",") == count - 1 and '"' not in text:
        return [label.strip() for label in text.split(",")]
    return found


class ProbabilityBlock:
    """The text between the braces, which can be read once the variables are known.

    Rows are tried in bulk first, and one by one only if that fails.
    """

    def __init__(
        self, line: int, text: str, parents: list[str], dsc: bool, builder: NetworkBuilder
    ) -> None:
        self.line, self.parents, self.dsc, self.builder = line, parents, dsc, builder
        self.statements = _STATEMENT.findall(text + ";") if '"' in text else text.split(";")
        self.rows = [statement.lstrip() for statement in self.statements]
        self.whole: dict[str, Floats] = {}  # the numbers after `table` and `default`
        self.noisy = False

    def read(self, family: Family) -> Distribution:
        self.family = family
        # What the rows call each parent's states: DSC counts them, and BIF names them.
        self.codes = [
            {str(i) if self.dsc else s: i for i, s in enumerate(self.builder.nodes[parent].states)}
            for parent in self.parents
        ]
        for index, row in enumerate(self.rows):
            if row and row[0] != "(":
                try:
                    self._keyword(row)
                except BeliefnetError as error:
                    raise self._at(index, error) from None
                self.rows[index] = ""
        parts = [row[1:].rpartition(")") for row in self.rows if row]
        if "table" in self.whole:
            if parts or len(self.whole) > 1:
                raise FormatError(f"{family.child.name!r} has both a whole table and rows")
            return family.table(family.fold(self.whole["table"], child_slowest=not self.dsc))
        codes, values = self._in_bulk(parts) or self._one_by_one()
        return self._noisy_max(codes, values) if self.noisy else self._table(codes, values)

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

    def _in_bulk(self, parts: Sequence[tuple[str, str, str]]) -> tuple[Ints, Floats] | None:
        """Codes (parents, rows) and values (rows, states)."""
        # A mark after each row lands in the last column only if every row has the right length.
        count = len(parts)
        width = len(self.codes) + 1
        size = len(self.family.child.states) + 1
        words = items(" ; ".join([part[0] for part in parts]) + " ;")
        text = " nan ".join([part[2] for part in parts]) + " nan"
        if len(words) != count * width or words[width - 1 :: width].count(";") != count:
            return None
        try:
            codes = [
                [known[word] for word in words[i::width]] for i, known in enumerate(self.codes)
            ]
            values = numbers(text.replace(":", " ")).reshape(count, size)
        except (KeyError, ValueError):
            return None
        if not np.isnan(values[:, -1]).all():
            return None
        return np.array(codes, np.int64).reshape(-1, count), values[:, :-1]

    def _one_by_one(self) -> tuple[Ints, Floats]:
        codes, values = [], []
        for index, row in enumerate(self.rows):
            if row:
                label, _, rest = row[1:].rpartition(")")
                try:
                    codes.append(self._label(label))
                    values.append(self._row(numbers(rest.replace(":", " "))))
                except BeliefnetError as error:
                    raise self._at(index, error) from None
        return (
            np.array(codes, np.int64).reshape(len(codes), len(self.codes)).T,
            np.array(values).reshape(-1, len(self.family.child.states)),
        )

    def _label(self, label: str) -> list[int]:
        words = labels(label, len(self.parents))
        if len(words) != len(self.parents):
            raise FormatError(
                f"expected a state for each of the {len(self.parents)} parents of "
                f"{self.family.child.name!r}, then ')', numbers and ';'"
            )
        codes = []
        for parent, known, word in zip(self.parents, self.codes, words):
            if word in known:
                codes.append(known[word])
            elif word in map(str, range(len(known))) and not any(str(s).isdecimal() for s in known):
                codes.append(int(word))  # it can only be a position
            else:
                raise unknown("state", word, known, f"of {parent!r}")
        return codes

    def _row(self, values: Floats) -> Floats:
        child = self.family.child
        if values.size != len(child.states):
            raise FormatError(
                f"expected {len(child.states)} numbers in a row of {child.name!r}, "
                f"found {values.size}"
            )
        return values

    def _table(self, codes: Ints, values: Floats) -> Table:
        family = self.family
        shape = family.shape()
        count = math.prod(shape[:-1])
        if family.parents:
            places = np.ravel_multi_index(tuple(codes), shape[:-1])
        else:
            places = np.zeros(len(values), int)
        listed = set(places.tolist())
        if len(listed) < len(values):
            raise FormatError(f"{family.row(int(np.bincount(places).argmax()))} is given twice")
        if len(listed) == count:
            table = np.empty((count, shape[-1]))
        elif "default" in self.whole:
            self.builder.imply((count - len(listed)) * shape[-1], family.child.name)
            table = np.tile(self._row(self.whole["default"]), (count, 1))
        else:
            absent = next(row for row in range(count) if row not in listed)
            raise FormatError(f"{family.row(absent)} is missing")
        table[places] = values
        return family.table(table.reshape(shape))

    def _noisy_max(self, codes: Ints, values: Floats) -> NoisyMax:
        """The row of first states is the leak. Every other row is the effect of one parent."""
        child = self.family.child
        sizes = [len(known) for known in self.codes]
        given = {
            tuple((p, s) for p, s in enumerate(row) if s): values[i]
            for i, row in enumerate(codes.T.tolist())
        }
        wanted = {(), *(((p, s),) for p, size in enumerate(sizes) for s in range(1, size))}
        if set(given) != wanted or len(values) != len(wanted):
            raise FormatError(
                f"the noisy-max node {child.name!r} needs one row with every parent in its first "
                "state, and one for each other state of each parent alone"
            )
        none = np.arange(len(child.states)) == 0
        effects = [[none, *(given[(p, s),] for s in range(1, n))] for p, n in enumerate(sizes)]
        tables = list(map(np.array, effects))
        return NoisyMax(child.name, child, tables, self.family.names, given[()], descending=False)
