"""The format of the UAI inference competitions: numbered variables, then scopes, then tables."""

import math
import re
from collections import deque
from decimal import Decimal
from functools import partial

from beliefnet.core import arrays, files
from beliefnet.core.errors import BeliefnetError, FormatError, ModelError, listing, warn
from beliefnet.core.types import FilePath, Floats
from beliefnet.core.variable import Variable
from beliefnet.formats.builder import MAX_PARENTS, Family, NetworkBuilder, Parsed, located
from beliefnet.formats.scanning import Scanner, numbers, rows
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.markov import Factor, MarkovField
from beliefnet.graphical.table import Table

_PYAGRUM = re.compile(r"(?m)^\d+ \d+ \d+ \d[\d ]*+# |^\d+ # nbr ")  # comments such as it writes


class _Words:
    """The words of a file in order, with the line of the one last taken."""

    def __init__(self, content: str) -> None:
        text = Scanner(content, ("#",)).text.rstrip()
        self._lines = deque(enumerate(text.split("\n"), 1))
        self._words: list[str] = []
        self._taken = 0
        self.line = 1

    def take(self, count: int) -> list[str]:
        """So many words, or as many as are left."""
        words = self._words[self._taken : self._taken + count]
        self._taken += len(words)
        while len(words) < count and self._lines:
            self.line, text = self._lines.popleft()
            self._words = text.split()
            self._taken = min(count - len(words), len(self._words))
            words += self._words[: self._taken]
        return words

    def error(self, expected: str, found: list[str]) -> FormatError:
        what = repr(found[0][:40]) if found else "the end of the file"
        return FormatError(f"line {self.line}: expected {expected}, found {what}")

    def count(self, what: str, least: int = 0, most: int = 10**18) -> int:
        found = self.take(1)
        if found and found[0].isdecimal() and len(found[0]) < 19 and least <= int(found[0]) <= most:
            return int(found[0])
        raise self.error(what, found)


def read(content: str) -> Parsed:
    words, builder = _Words(content), NetworkBuilder()
    kind = words.take(1)
    if kind not in (["BAYES"], ["MARKOV"]):
        raise words.error("'BAYES' or 'MARKOV'", kind)
    directed = kind == ["BAYES"]
    sizes = []
    for index in range(words.count("the number of variables")):
        sizes.append(words.count("a number of states", least=1))
        builder.imply(sizes[-1], str(index))
        builder.declare(str(index), words.line).states = range(sizes[-1])
    member = f"a variable from 0 to {len(sizes) - 1}"
    least = 1 if directed else 0
    scopes = []
    for _ in range(words.count("the number of tables")):
        width = words.count(f"a scope of {least} to {MAX_PARENTS} variables", least, MAX_PARENTS)
        scopes.append([words.count(member, most=len(sizes) - 1) for _ in range(width)])
    factors = []
    for scope in scopes:
        names = [str(index) for index in scope]
        try:
            line, values = _values(words, names, [sizes[index] for index in scope])
            if directed:
                builder.define(names[-1], names[:-1], line, partial(_conditional, values))
            else:
                factors.append(Factor(names, values))
        except BeliefnetError as error:
            raise located(error, f"line {words.line}") from None
    if found := words.take(1):
        raise words.error("the end of the file", found)
    if _PYAGRUM.search(content):
        warn(
            "its comments suggest a file from pyAgrum, which orders a table's numbers otherwise. "
            "It is read as the format says, with the last variable fastest; if it is from pyAgrum, "
            "the answers will differ, so save a Bayesian network there as BIF"
        )
    if directed:
        return builder.network()
    return Parsed("markov-network", (list(builder.variables.values()), factors))


def _values(words: _Words, names: list[str], shape: list[int]) -> tuple[int, Floats]:
    arrays.check_table_size(" ".join(names), shape)
    size = math.prod(shape)
    words.count(f"{size}, the size of the table over {' '.join(names)}", size, size)
    line, found = words.line, words.take(size)
    values = numbers(" ".join(found))
    if values.size != size:
        raise FormatError(f"expected {size:,} numbers in a table, found {values.size:,}")
    return line, values.reshape(shape)


def _conditional(values: Floats, family: Family) -> Table:
    try:
        return family.table(values)
    except ModelError as error:
        raise FormatError(f"{error}; to use the tables as mere weights, write MARKOV") from None


def write(model: BayesNet | MarkovField) -> str:
    if isinstance(model, BayesNet):
        kind = "BAYES"
        tables = [model.table(name) for name in model.variables]
        scopes = [[*parents, child] for child, parents in enumerate(model.parent_indices)]
    else:
        kind = "MARKOV"
        tables = [factor.values for factor in model.factors]
        scopes = [list(map(model.index, factor.variables)) for factor in model.factors]
    numbered = (Variable(str(i), tuple(range(len(v.states)))) for i, v in enumerate(model.domain))
    lost = [mine.name for mine, bare in zip(model.domain, numbered) if mine != bare]
    if lost:
        warn(
            "UAI numbers the variables and their states from 0, in order, and has no room for "
            f"the names, labels or bins of {listing(lost, 5)}; .json keeps everything"
        )
    lines = [kind, str(len(model.domain)), " ".join(str(len(v.states)) for v in model.domain)]
    lines += [str(len(scopes)), *(" ".join(map(str, [len(scope), *scope])) for scope in scopes)]
    for table in tables:
        lines += ["", str(table.size), *map(_without_exponents, rows(table))]
    return "\n".join(lines) + "\n"


def _without_exponents(row: str) -> str:
    """pgmpy's reader takes none."""
    return " ".join(f"{Decimal(word):f}" for word in row.split()) if "e" in row else row


def read_evidence(path: FilePath) -> dict[str, int]:
    """The observed states in a UAI .evid file, ready to be the `given` of a query."""
    content = files.read_text(path)
    try:
        words, counts = _Words(content), []
        while found := words.take(1):
            if not found[0].isdecimal() or len(found[0]) > 18:
                raise words.error("a whole number", found)
            counts.append(int(found[0]))
        if len(counts) % 2 == 0 and counts[:1] == [1]:  # the older layout first counts its cases
            del counts[0]
        if counts and len(counts) != 2 * counts[0] + 1:
            raise FormatError(
                "expected one case: the number of observed variables, then each with its state"
            )
        given: dict[str, int] = {}
        for variable, state in zip(counts[1::2], counts[2::2]):
            if given.setdefault(str(variable), state) != state:
                raise FormatError(f"variable {variable} is given two states")
    except BeliefnetError as error:
        raise located(error, str(path)) from None
    return given
