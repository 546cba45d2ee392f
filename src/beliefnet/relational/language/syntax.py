"""The parts of a program, as values. Each prints as text that parses again."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

RULES = ("Mean", "WeightedMean", "NoisyOR", "Logistic", "Additive")  # the combining rules
MEAN, WEIGHTED_MEAN, NOISY_OR, LOGISTIC, ADDITIVE = RULES
TABLE_RULES = (MEAN, WEIGHTED_MEAN, NOISY_OR)
SUMS = (LOGISTIC, ADDITIVE)
"""One rule, under its names for a label and for a number."""
AGGREGATES = ("count", "sum", "mean", "min", "max", "latest", "since")
ANYTHING = "_"
_MIRROR = str.maketrans("<>", "><")
_KEYWORDS = {"if", "then", "qinf", "not", "copy"}


def quoted(name: str) -> str:
    bare = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in _KEYWORDS
    return name if bare else f"`{name.replace('`', '``')}`"


@dataclass(frozen=True)
class Constant:
    value: str

    def __str__(self) -> str:
        return json.dumps(self.value, ensure_ascii=not self.value.isprintable())


Term = str | Constant
"""A variable's name, ANYTHING, or a constant."""


def _spelled(term: "Operand") -> str:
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
class Reference:
    """`t.creationDate`: an attribute of the object that a variable stands for."""

    variable: str
    name: str
    via: tuple[str, ...] = ()
    """The links to follow first: ("album",) in `t.album.artist`."""
    aggregate: str = ""
    """What sums it up over a case's instances: "mean" in `mean(o.amount)`."""

    @property
    def is_identity(self) -> bool:
        """Whether it is the variable's own object."""
        return self.name == "id" and not self.via

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable,)

    def __str__(self) -> str:
        path = ".".join(map(quoted, (self.variable, *self.via, self.name)))
        if not self.aggregate:
            return path
        return f"{self.aggregate}({quoted(self.variable) if self.is_identity else path})"


Operand = Term | Reference


@dataclass(frozen=True)
class Comparison:
    """`s != d`, `o.buyer = c` or `p.date < o.date`."""

    left: Operand
    operator: str
    right: Operand

    @property
    def variables(self) -> tuple[str, ...]:
        sides = self.left, self.right
        return _variables(it.variable if isinstance(it, Reference) else it for it in sides)

    def mirrored(self) -> "Comparison":
        """The same test, with its sides swapped."""
        return Comparison(self.right, self.operator.translate(_MIRROR), self.left)

    def rising(self) -> "Comparison":
        """The same test, with the lesser side first."""
        return self.mirrored() if ">" in self.operator else self

    def __str__(self) -> str:
        return f"{_spelled(self.left)} {self.operator} {_spelled(self.right)}"


@dataclass(frozen=True)
class Statement:
    """`If {condition} then influents Qinf (rule) target`."""

    condition: tuple[Atom | Comparison, ...]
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
        """What is influenced, such as "d.folder"."""
        return str(self.head)

    @property
    def atoms(self) -> list[Atom]:
        """The atoms that bind variables."""
        return [test for test in self.condition if isinstance(test, Atom) and not test.negated]

    @property
    def head_types(self) -> tuple[Atom, ...]:
        """The atoms that only say what the target's variables range over."""
        return tuple(Atom(self.types(it)[0], (it,)) for it in self.head.variables if self.types(it))

    @property
    def comparisons(self) -> list[Comparison]:
        return [test for test in self.condition if isinstance(test, Comparison)]

    @property
    def attributes(self) -> list[Reference]:
        """The influents, and the attributes that the condition compares."""
        sides = (side for test in self.comparisons for side in (test.left, test.right))
        return [*self.references, *(side for side in sides if isinstance(side, Reference))]

    @property
    def where(self) -> str:
        """For messages."""
        return f"in the statement on line {self.line}"

    @property
    def influence(self) -> str:
        """The influents as they are written."""
        listed = ", ".join(self.influents)
        return f"Copy({listed})" if self.copies else listed

    def function(self, reference: Reference) -> str:
        """The aggregate that an influent stands for, where instances are summed up."""
        if reference.aggregate:
            return reference.aggregate
        if reference.variable in self.head.variables:  # it is the same in every instance
            return "latest"
        return "sum" if self.rule in SUMS else "mean"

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

    @property
    def adds(self) -> bool:
        """Whether its influents add up in one model, where other blocks have tables."""
        return self.rule in SUMS

    def as_logistic(self) -> "RuleBlock":
        """The same statements, with their evidence added up."""
        rules = {NOISY_OR: LOGISTIC}
        changed = (replace(s, rule=rules.get(s.rule, MEAN), copies=False) for s in self.statements)
        return RuleBlock(LOGISTIC, tuple(changed))

    def __str__(self) -> str:
        return "\n".join([f"{self.rule} {{", *(f"  {s}" for s in self.statements), "}"])
