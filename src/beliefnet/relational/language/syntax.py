"""The parts of a program, as values. Each prints as text that parses again."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

RULES = ("Mean", "WeightedMean", "NoisyOR")  # the combining rules
MEAN, WEIGHTED_MEAN, NOISY_OR = RULES
ANYTHING = "_"
_KEYWORDS = {"if", "then", "qinf", "not", "copy"}


def quoted(name: str) -> str:
    bare = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in _KEYWORDS
    return name if bare else f"`{name}`"


@dataclass(frozen=True)
class Constant:
    value: str

    def __str__(self) -> str:
        return json.dumps(self.value, ensure_ascii=not self.value.isprintable())


Term = str | Constant
"""A variable's name, ANYTHING, or a constant."""


def _spelled(term: Term) -> str:
    return quoted(term) if isinstance(term, str) else str(term)


def _variables(terms: Iterable[Term]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(t for t in terms if isinstance(t, str) and t != ANYTHING))


@dataclass(frozen=True)
class Atom:
    """`role(d, r, t)`: the terms are a row of that table or, if `negated`, are not."""

    table: str
    terms: tuple[Term, ...]
    negated: bool = False

    @property
    def variables(self) -> tuple[str, ...]:
        return _variables(self.terms)

    def __str__(self) -> str:
        atom = f"{quoted(self.table)}({', '.join(map(_spelled, self.terms))})"
        return f"not {atom}" if self.negated else atom


@dataclass(frozen=True)
class Differ:
    """`s != d`."""

    terms: tuple[Term, Term]

    @property
    def variables(self) -> tuple[str, ...]:
        return _variables(self.terms)

    def __str__(self) -> str:
        return " != ".join(map(_spelled, self.terms))


@dataclass(frozen=True)
class Reference:
    """`t.creationDate`: an attribute of the object that a variable stands for."""

    variable: str
    name: str

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable,)

    def __str__(self) -> str:
        return f"{quoted(self.variable)}.{quoted(self.name)}"


@dataclass(frozen=True)
class Statement:
    """`If {condition} then influents Qinf (rule) target`."""

    condition: tuple[Atom | Differ, ...]
    references: tuple[Reference, ...]
    rule: str
    """How the instances of this statement combine."""
    head: Reference | Atom
    copies: bool = False
    """The target copies its one influent with some probability, in place of a full table."""
    line: int = field(default=0, compare=False)

    @property
    def influents(self) -> tuple[str, ...]:
        """What influences the target, such as ("t.id", "r.id")."""
        return tuple(map(str, self.references))

    @property
    def target(self) -> str:
        return str(self.head)

    @property
    def atoms(self) -> list[Atom]:
        """The atoms that bind variables."""
        return [test for test in self.condition if isinstance(test, Atom) and not test.negated]

    @property
    def where(self) -> str:
        """For messages."""
        return f"in the statement on line {self.line}"

    @property
    def influence(self) -> str:
        """The influents as they are written."""
        listed = ", ".join(self.influents)
        return f"Copy({listed})" if self.copies else listed

    def types(self, variable: str) -> list[str]:
        """The tables of a variable's one-argument atoms, such as `doc` for `doc(d)`."""
        return [atom.table for atom in self.atoms if atom.terms == (variable,)]

    def __str__(self) -> str:
        condition = ", ".join(map(str, self.condition))
        words = [f"If {{{condition}}} then", self.influence, f"Qinf ({self.rule})", self.target]
        return " ".join(filter(None, words))


@dataclass(frozen=True)
class RuleBlock:
    """All the statements about one target, and the rule that combines them."""

    rule: str
    statements: tuple[Statement, ...]

    @property
    def target(self) -> str:
        """The name of the attribute or relation, such as "folder"."""
        head = self.statements[0].head
        return head.name if isinstance(head, Reference) else head.table

    @property
    def rules(self) -> tuple[str, ...]:
        """The block's rule, then each statement's."""
        return (self.rule, *(statement.rule for statement in self.statements))

    @property
    def noisy(self) -> bool:
        """Whether noisy-OR is used at either level."""
        return NOISY_OR in self.rules

    def __str__(self) -> str:
        return "\n".join([f"{self.rule} {{", *(f"  {s}" for s in self.statements), "}"])
