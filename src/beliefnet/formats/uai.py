"""The format of the UAI inference competitions: numbered variables, then scopes, then tables."""

import re
from decimal import Decimal
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

import numpy as np

from beliefnet.core import arrays, files
from beliefnet.core.errors import BeliefnetError, FormatError, ModelError, TooLarge, listing, warn
from beliefnet.core.types import FilePath, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.formats.builder import (
    MAX_IMPLIED,
    MAX_PARENTS,
    Family,
    NetworkBuilder,
    Parsed,
    located,
)
from beliefnet.formats.scanning import NUMBER, Scanner, numbers, rows, separate
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.graphical.markov import MarkovField
from beliefnet.graphical.table import Table

_PYAGRUM = re.compile(r"(?m)^\d+ \d+ \d+ \d[\d ]*+# |^\d+ # nbr ")  # comments such as it writes


class _Numbers:
    """A text read as numbers all at once. Words and lines are looked for only when needed."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.taken = 0
        try:
            self.values = numbers(text)
        except FormatError:  # the numbers end at that word, which is reported once it is reached
            self.values = numbers(" ".join(takewhile(NUMBER.fullmatch, separate(text))))
            self.values = np.append(self.values, np.nan)

    @cached_property
    def _line_ends(self) -> Ints:
        return np.cumsum([len(separate(line)) for line in self._text.rstrip().split("\n")])

    def line(self, place: int) -> int:
        """That of the word at this place, or the last."""
        return int(np.searchsorted(self._line_ends[:-1], place, side="right")) + 1

    def error(self, expected: str, place: int) -> FormatError:
        found = separate(self._text)[place : place + 1]
        what = repr(found[0][:40]) if found else "the end of the file"
        return FormatError(f"line {self.line(place)}: expected {expected}, found {what}")

    def whole(self, places: Ints, what: str, least: int = 0, most: int = 10**15) -> Ints:
        """The whole numbers at these rising places."""
        found = self.values[places[places < len(self.values)]]
        wrong = ~((found >= least) & (found <= most) & (found == np.floor(found)))
        if wrong.any():
            raise self.error(what, places[wrong.argmax()])
        if len(found) < len(places):
            raise self.error(what, len(self.values))
        return found.astype(np.int64)

    def take(self, count: int, what: str, least: int = 0) -> Ints:
        """The next whole numbers."""
        places = np.arange(self.taken, min(self.taken + count, len(self.values) + 1))
        self.taken += count
        return self.whole(places, what, least)


def read(content: str) -> Parsed:
    scanner = Scanner(content, ("#",))
    start = scanner.start
    kind = scanner.expect("BAYES", "MARKOV")
    words = _Numbers(scanner.text[:start] + scanner.text[start + len(kind) :])
    sizes = words.take(words.take(1, "the number of variables").item(), "a number of states", 1)
    variables = _variables(words, sizes)
    scope_starts, scopes = _scopes(words, len(sizes), least=1 if kind == "BAYES" else 0)
    first_table = words.taken
    value_starts, values = _tables(words, sizes, scope_starts, scopes)
    graph = FactorGraph(sizes, scope_starts, scopes, value_starts, values, directed=False)
    if "#" in content and _PYAGRUM.search(content):
        warn(
            "its comments suggest a file from pyAgrum, which orders a table's numbers otherwise. "
            "It is read as the format says, with the last variable fastest; if it is from pyAgrum, "
            "the answers will differ, so save a Bayesian network there as BIF"
        )
    if kind == "MARKOV":
        return Parsed("markov-network", (variables, graph))
    builder = NetworkBuilder()
    for v, variable in enumerate(variables):
        builder.declare(variable.name, words.line(1 + v)).states = variable.states
    for f in range(len(graph)):
        *parents, child = map(str, graph.scope(f))
        line = words.line(first_table + f + value_starts[f])
        builder.define(child, parents, line, partial(_conditional, graph.table(f)))
    return builder.network()


def _variables(words: _Numbers, sizes: Ints) -> list[Variable]:
    if not len(sizes):
        raise FormatError("the file declares no variables")
    if sizes.sum(dtype=float) > MAX_IMPLIED:
        raise TooLarge(f"the file implies more states than the limit of {MAX_IMPLIED:,}")
    states: dict[int, Any] = {}  # of each size, checked once
    for v, size in enumerate(sizes.tolist()):
        if size not in states:
            try:
                states[size] = Variable(str(v), tuple(range(size))).states
            except BeliefnetError as error:
                raise located(error, f"line {words.line(1 + v)}") from None
    return [Variable.unchecked(str(v), states[size]) for v, size in enumerate(sizes.tolist())]


def _scopes(words: _Numbers, variables: int, least: int) -> tuple[Ints, Ints]:
    """`scope_starts` and `scopes`, as in a `FactorGraph`. The file lists each after its length."""
    tables = words.take(1, "the number of tables").item()
    first = place = words.taken
    lengths, allowed = [], {float(length): length for length in range(least, MAX_PARENTS + 1)}
    values = words.values.data  # quicker to index than an array
    try:
        for _ in range(tables):
            length = allowed[values[place]]
            lengths.append(length)
            place += 1 + length
    except LookupError:
        raise words.error(f"a scope of {least} to {MAX_PARENTS} variables", place) from None
    words.taken = place
    starts = arrays.offsets(np.array(lengths, np.int64))
    owners = np.arange(tables).repeat(np.diff(starts))
    places = first + 1 + owners + np.arange(len(owners))
    scopes = words.whole(places, f"a variable from 0 to {variables - 1}", most=variables - 1)
    pairs = owners * variables + scopes
    order = np.argsort(pairs, kind="stable")
    repeated = order[1:][np.diff(pairs[order]) == 0]
    if len(repeated):
        raise words.error("a variable that the scope does not list twice", places[repeated[0]])
    return starts, scopes


def _tables(words: _Numbers, sizes: Ints, scope_starts: Ints, scopes: Ints) -> tuple[Ints, Floats]:
    """`value_starts` and `values`, as in a `FactorGraph`. The file lists each after its size."""
    entries = np.ones(len(scope_starts) - 1)
    np.multiply.at(entries, np.arange(len(entries)).repeat(np.diff(scope_starts)), sizes[scopes])
    starts = arrays.offsets(np.minimum(entries, arrays.MAX_TABLE_ENTRIES).astype(np.int64))
    heads = words.taken + starts + np.arange(len(starts))  # the last is the end of the file
    listed = np.append(words.values, np.nan).take(heads[:-1], mode="clip")
    wrong = (listed != entries) | (entries > arrays.MAX_TABLE_ENTRIES)
    checked = wrong.argmax() if wrong.any() else len(entries)

    found = words.values[words.taken : heads[checked]]
    improper = ~((found >= 0) & (found < np.inf))
    if improper.any():
        place = words.taken + int(improper.argmax())
        raise words.error("a finite number that is not negative", place)
    if heads[checked] > len(words.values):
        raise words.error(f"{entries[checked - 1]:,.0f} numbers in a table", len(words.values))
    if wrong.any():
        scope = scopes[scope_starts[checked] : scope_starts[checked + 1]]
        names = " ".join(map(str, scope))
        arrays.check_table_size(names, sizes[scope])
        size = f"{entries[checked]:.0f}, the size of the table over {names}"
        raise words.error(size, heads[checked])
    if heads[-1] < len(words.values):
        raise words.error("the end of the file", heads[-1])
    return starts, np.delete(found, heads[:-1] - words.taken)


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
        words = _Numbers(Scanner(content, ("#",)).text)
        counts = words.take(len(words.values), "a whole number").tolist()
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
