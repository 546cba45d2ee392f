"""The one path from the pieces that a reader finds to checked distributions."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.errors import BeliefnetError, FormatError, ModelError, TooLarge, unknown
from beliefnet.core.types import Document, Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.formats import notes
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.deterministic import Deterministic
from beliefnet.graphical.influence import UTILITY_STATES, Decision, Diagram, Node, Utility
from beliefnet.graphical.table import Table

MAX_PARENTS = 31  # of a full table: parts of NumPy stop at 32 axes
MAX_IMPLIED = 1 << 22  # a few bytes could otherwise ask for gigabytes

_COORDINATE = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]*)?(?:e[-+]?[0-9]{1,2})?")
_PROPERTY = re.compile(rf'"?(position|label|name|{notes.KEY})\b\s*[=:]?\s*(.*)', re.DOTALL)


class Parsed(NamedTuple):
    """The kind of model in a file, and the arguments of that kind's constructor."""

    kind: str
    arguments: tuple[Any, ...]


class Family(NamedTuple):
    """A variable and its parents, in the file's order."""

    child: Variable
    parents: list[Variable]

    @property
    def names(self) -> list[str]:
        return [parent.name for parent in self.parents]

    def shape(self) -> tuple[int, ...]:
        """The shape of the full table, which is refused here if it is too large."""
        shape = (*[len(parent.states) for parent in self.parents], len(self.child.states))
        arrays.check_table_size(self.child.name, shape)
        if len(self.parents) > MAX_PARENTS:
            raise TooLarge(f"the table of {self.child.name!r} has over {MAX_PARENTS} parents")
        return shape

    def row(self, codes: Iterable[Any]) -> str:
        """Words for the row of the table that has these states of the parents."""
        given = ", ".join(f"{p.name}={p.states[code]}" for p, code in zip(self.parents, codes))
        return (f"the row {given!r} of" if given else "the table of") + f" {self.child.name!r}"

    def fold(self, values: Floats, child_slowest: bool = False) -> Floats:
        """Flat numbers as a table. Among the parents, the last varies fastest."""
        shape = self.shape()
        if values.size != math.prod(shape):
            raise FormatError(
                f"expected {math.prod(shape):,} numbers in the table of {self.child.name!r}, "
                f"found {values.size:,}"
            )
        return (values.reshape(shape[-1], -1).T if child_slowest else values).reshape(shape)

    def table(self, values: Floats, experience: Floats | None = None) -> Table:
        """`experience` is the number of cases behind each row, or one number for them all."""
        counts = None
        if experience is not None:
            if experience.size not in (1, values.size // values.shape[-1]):
                raise FormatError(f"expected a number of cases for each row of {self.child.name!r}")
            rows = values.reshape(-1, values.shape[-1])
            counts = (rows * np.maximum(experience, 0)[:, None]).reshape(values.shape)
        try:
            return Table(self.child.name, self.child, values, self.names, counts)
        except ModelError:
            sums = values.sum(axis=-1)
            wrong = np.abs(sums - 1) > arrays.SUM_TOLERANCE * (1 + 1e-9)
            if not wrong.any():
                raise
            row = np.unravel_index(wrong.argmax(), wrong.shape)
            raise ModelError(f"{self.row(row)} sums to {sums[row]:.6g}, not 1") from None

    def uniform(self) -> Table:
        return self.table(np.full(self.shape(), 1 / len(self.child.states)))

    def function(self, outcomes: Sequence[Label]) -> Deterministic:
        """A node that is in one given state in each row."""
        shape = self.shape()[:-1]
        if len(outcomes) != math.prod(shape):
            raise FormatError(
                f"expected {math.prod(shape):,} outcomes of {self.child.name!r}, "
                f"found {len(outcomes):,}"
            )
        nested = np.array(outcomes, object).reshape(shape)
        return Deterministic(self.child.name, self.child, nested, self.names)

    def decision(self) -> Decision:
        return Decision(self.child.name, self.child, self.names)

    def utility(self, values: Floats) -> Utility:
        return Utility(self.child, self.fold(values)[..., 0], self.names)


Maker = Callable[[Family], Node]
Directed = BayesNet | Diagram


@dataclass
class Declaration:
    """A variable as a file declares it."""

    name: str
    line: int
    role: str = "chance"
    """Or "decision", or "utility"."""
    states: Sequence[Label] = ()
    edges: tuple[float, ...] | None = None
    numeric: bool = False
    title: str | None = None
    position: tuple[float, float] | None = None
    known_as: str = ""
    """The variable's name, where `name` is only what the file's arcs call it."""
    note: str = ""
    """What `notes.spell` wrote, if the file is one of ours."""

    def place(self, text: str) -> None:
        """Take the position from a point, or from the corners of a box."""
        found = [float(number) for number in _COORDINATE.findall(text)]
        if len(found) in (2, 4):
            self.position = ((found[0] + found[-2]) / 2, (found[1] + found[-1]) / 2)

    def divide(self, bounds: Sequence[str]) -> None:
        """Make the states the bins between these numbers. Two equal ones hold just that number."""
        if not any(self.states):
            self.states = [f"{low} to {high}" for low, high in pairwise(bounds)]
        with suppress(ValueError):
            edges = [
                math.nextafter(high, math.inf) if low == high else high
                for low, high in pairwise(map(float, bounds[:-1]))
            ]
            if sorted(bounds, key=float) == list(bounds):
                self.edges = tuple(edges)

    def make_numeric(self) -> None:
        self.states, self.edges, self.numeric = notes.NUMBER, (), True

    def take_property(self, text: str) -> None:
        """Take what there is a use for from a `key = value` property of BIF or XMLBIF."""
        if match := _PROPERTY.fullmatch(text.strip()):
            key, value = match[1], match[2]
            if key == "position":
                self.place(value)
            elif key == notes.KEY:
                self.note = value.strip('"')
            else:
                self.title = value.strip('"')

    def variable(self) -> Variable:
        if self.role == "utility":
            self.states, self.edges = UTILITY_STATES, None
        fields: Document = {
            "name": self.known_as or self.name,
            "states": self.states,
            "title": None if self.title == self.name else self.title,
            "edges": self.edges,
            "numeric": self.numeric,
            "position": self.position,
        }
        if self.note:
            fields |= notes.recall(self.note, self.name, self.states)
        if fields["title"] in ("", fields["name"]):
            fields["title"] = None
        return Variable.from_dict(fields) if self.note else Variable(**fields)


class NetworkBuilder:
    """Declarations and distributions, in any order, each with its line."""

    def __init__(self) -> None:
        self.name = ""
        self.nodes: dict[str, Declaration] = {}
        self.definitions: dict[str, tuple[Sequence[str], int, Maker]] = {}
        self._implied = 0

    def declare(self, name: str, line: int, role: str = "chance") -> Declaration:
        if name in self.nodes:
            raise FormatError(f"line {line}: the variable {name!r} is declared twice")
        node = self.nodes[name] = Declaration(name, line, role)
        return node

    def define(self, name: str, parents: Sequence[str], line: int, make: Maker) -> None:
        """`make` is called once all the variables are known."""
        is_decision = name in self.nodes and self.nodes[name].role == "decision"
        if name in self.definitions and not (is_decision and parents == self.definitions[name][0]):
            raise FormatError(f"line {line}: {name!r} is given a second table")
        self.definitions[name] = (parents, line, make)

    def imply(self, count: int, name: str) -> None:
        """Call before making entries or states that a file counts without spelling them out."""
        self._implied += count
        if self._implied > MAX_IMPLIED:
            raise TooLarge(
                f"at {name!r}, the file implies {self._implied:,} states and table entries that "
                f"it does not list; the limit is {MAX_IMPLIED:,}"
            )

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """By their names in the file. Ask only once all are declared."""
        if not self.nodes:
            raise FormatError("the file declares no variables")
        made = {}
        for name, node in self.nodes.items():
            try:
                made[name] = node.variable()
            except BeliefnetError as error:
                raise located(error, f"line {node.line}") from None
        return made

    def find(self, name: str) -> Variable:
        if name not in self.variables:
            raise unknown("variable", name, self.variables)
        return self.variables[name]

    def distributions(self) -> list[Any]:
        """A decision needs only its parents; any table that a file gives it is an old policy."""
        made = {}
        for name in self.variables:
            node = self.nodes[name]
            if node.role == "decision":
                parents, line, _ = self.definitions.get(name, ((), node.line, None))
                self.definitions[name] = (parents, line, Family.decision)
            elif name not in self.definitions:
                raise FormatError(f"line {node.line}: {name!r} has no table")
        for name, (parents, line, make) in self.definitions.items():
            try:
                made[name] = make(Family(self.find(name), [self.find(p) for p in parents]))
            except BeliefnetError as error:
                raise located(error, f"line {line}") from None
        return [made[name] for name in self.nodes]

    def network(self) -> Parsed:
        plain = all(node.role == "chance" for node in self.nodes.values())
        return Parsed(BayesNet.kind if plain else Diagram.kind, (self.distributions(), self.name))


def nodes_of(model: Directed) -> Sequence[Node]:
    return model.nodes if isinstance(model, Diagram) else model.distributions


def role_of(node: Node, chance: str) -> str:
    """A format's word for the kind of a node. They differ only in that for a chance node."""
    return node.kind if isinstance(node, Decision | Utility) else chance


def located(error: BeliefnetError, where: str) -> BeliefnetError:
    """The error as a fault of a file, with its place. A more exact line is kept."""
    exact = where.startswith("line ") and str(error).startswith("line ")
    kind = TooLarge if isinstance(error, TooLarge) else FormatError
    return kind(str(error) if exact else f"{where}: {error}")


def unsupported(name: str, line: int, kind: str) -> FormatError:
    return FormatError(
        f"line {line}: {name!r} is {'an' if kind[:1] in 'aeio' else 'a'} {kind} node; "
        "only discrete nodes, utilities and the continuous nodes of .net files are supported"
    )
