"""The cases of a block's target, and their values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, ModelError, TooLarge, unknown, warn
from beliefnet.core.types import Bools, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.open_table import table_in_memory
from beliefnet.data.column import states_of
from beliefnet.data.columns.cell_types import FEW_NUMBERS
from beliefnet.data.columns.frames import match_columns
from beliefnet.data.columns.rules import DEFAULT_RULES, Rules
from beliefnet.data.encoding import discover
from beliefnet.graphical.fold import looks_descending
from beliefnet.relational.facts import keys
from beliefnet.relational.facts.keys import key_frame, positions, spellings
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.joins import MAX_INSTANCES
from beliefnet.relational.grounding.paths import Path, column
from beliefnet.relational.language.syntax import ADDITIVE, Atom, RuleBlock, Statement


@dataclass(frozen=True, eq=False)
class GroundTarget:
    """The cases of one block. The cases of all the blocks are numbered in a row, as nodes."""

    variable: Variable
    types: tuple[str, ...]
    """The type of the object that has the attribute, or of each argument of the relation."""
    objects: pl.DataFrame
    """For each case, its key, or a column for each argument."""
    first: int
    open: Bools
    """The cases to predict: those with a gap or, for a relation, those that it does not list."""
    left_out: Bools
    """The cases of a number that hold something else, and so are neither learned nor predicted."""
    relation: bool
    stored: bool
    """Whether the facts hold it as a relation, which any type may have as an attribute."""

    @property
    def nodes(self) -> slice:
        return slice(self.first, self.first + self.objects.height)

    @cached_property
    def spellings(self) -> pl.Series:
        return spellings(self.variable)

    def asked(self, known: Bools) -> Bools:
        """The cases that are to be predicted, if these are the known ones."""
        return ~known & ~self.left_out

    def find(self, id: object) -> int:
        """The node of an object, or of a tuple of them."""
        parts = id if isinstance(id, tuple) else (id,)
        if len(parts) == self.objects.width:
            wanted = key_frame(pl.Series([part]) for part in parts)
            case = int(positions(wanted, key_frame(self.objects))[0])
            if case >= 0:
                return self.first + case
        known = self.objects.head(1000)
        raise unknown("id", id, known.rows() if known.width > 1 else known.to_series())

    def name(self, case: int) -> str:
        """What the unrolled network calls a case."""
        arguments = ", ".join(map(str, self.objects.row(case)))
        if self.relation:
            return f"{self.variable.name}({arguments})"
        return f"{self.types[0]}({arguments}).{self.variable.name}"

    def cases_in(self, found: pl.DataFrame, statement: Statement, facts: Facts) -> Ints:
        """The case of each binding."""
        cases = np.zeros(found.height, np.int64)
        for variable, table in zip(statement.head.variables, self.types):
            places = positions(key_frame([found[column(variable)]]), facts.ids(table))
            cases = cases * facts.ids(table).height + places
        return cases

    def is_in(self, table: str, names: Sequence[str]) -> bool:
        """Whether the target is one of these columns."""
        return table == self.types[0] and bool(match_columns([self.variable.name], names))

    def is_read_by(self, path: Path) -> bool:
        """Whether a path ends at this target, of any object."""
        if path.name is None or len(self.types) > 1:
            return False
        if self.stored and not path.facts.has_column(path.table, path.name):
            return path.name == self.variable.name
        return self.is_in(path.table, [path.name])

    def cases_read(self, path: Path, found: pl.DataFrame) -> Ints:
        """For each binding, the case whose target the path reads, or -1."""
        return (path if path.links else path._replace(start=self.types[0])).rows(found)

    def check_hidden(self, statement: Statement, facts: Facts) -> None:
        """Refuse a statement whose condition or links would give the target away."""
        told: list[object] = []
        for test in statement.condition:
            if isinstance(test, Atom):
                in_row = len(test.terms) > 1 and self.is_in(test.table, facts[test.table].columns)
                if in_row or (self.stored and test.table == self.variable.name):
                    told.append(test)
        for place, reference in enumerate(statement.attributes):
            path = Path.of(reference, statement, facts)
            compared = place >= len(statement.references) and self.is_read_by(path)
            if compared or any(self.is_in(link.table, link.columns) for link in path.links):
                told.append(reference)
        if told:
            raise ModelError(
                f"{told[0]} {statement.where} reads a target, so it cannot be a condition or lead "
                "through a link; make the target itself an influent"
            )


def ground_target(
    block: RuleBlock, facts: Facts, variable: Variable | None, first: int = 0
) -> tuple[GroundTarget, pl.Series, Rules]:
    """A block's cases, each one's value, and how to read those. The variable is found, or given."""
    name, statement = block.target, block.statements[0]
    types = _types(block, facts)
    relation = isinstance(statement.head, Atom)
    objects = _combinations(statement, types, facts) if relation else facts.objects(types[0])
    in_column = not relation and facts.has_column(types[0], name)
    may_be_stored = relation or not (in_column or facts.has_rows(types[0]))
    stored = may_be_stored and facts.is_relation(name)
    if variable is None or in_column or stored:
        values, unlisted = _target_values(block, types[0], objects, facts)
        rules = facts.rules(types[0], name)
        learning = variable is None
        variable = variable or _target_variable(values, block, rules)
        if variable.numeric:
            values = _finite_numbers(values, Path.of_column(facts, types[0], name), learning)
    else:  # these facts leave the target out
        values, rules = pl.repeat(None, objects.height, eager=True), DEFAULT_RULES
        unlisted = np.ones(objects.height, np.bool_)
    left_out = values.is_null().to_numpy() & ~unlisted
    target = GroundTarget(variable, types, objects, first, unlisted, left_out, relation, stored)
    return target, values, rules


def _finite_numbers(values: pl.Series, path: Path, learning: bool) -> pl.Series:
    """A target's numbers, with a gap for any other value."""
    amounts = pl.Series(values.name, path.numbers(values), nan_to_null=True)
    lost = values.filter(amounts.is_null()).drop_nulls()
    if learning and len(lost):
        warn(
            f"left out {len(lost):,} of the values of {values.name!r}, which are not "
            f"finite numbers, such as {lost[0]!r}"
        )
    return amounts


def _types(block: RuleBlock, facts: Facts) -> tuple[str, ...]:
    """For each variable of the target, a type that it has in every statement."""
    choices = [[s.types(variable) for variable in s.head.variables] for s in block.statements]
    common = [[name for name in own[0] if all(name in it for it in own)] for own in zip(*choices)]
    shapes = {(type(s.head), len(s.head.variables)) for s in block.statements}
    if len(shapes) > 1 or not all(common):
        raise ModelError(f"the statements about {block.target!r} give it different types")
    return tuple(facts.owner(names, block.target) for names in common)


def _combinations(statement: Statement, types: tuple[str, ...], facts: Facts) -> pl.DataFrame:
    """The cases of a relation: every combination of its arguments' objects."""
    head = statement.head
    members = [facts.objects(name).to_series() for name in types]
    shape = [len(objects) for objects in members]
    size = math.prod(shape)
    if size > MAX_INSTANCES:
        raise TooLarge(
            f"{head} {statement.where} has {size:,} cases, past the limit of {MAX_INSTANCES:,}"
        )
    places = np.indices(shape).reshape(len(shape), size)
    return pl.DataFrame({v: it.gather(at) for v, it, at in zip(head.variables, members, places)})


def _target_values(
    block: RuleBlock, table: str, objects: pl.DataFrame, facts: Facts
) -> tuple[pl.Series, Bools]:
    """Each case's value, and which cases are open to prediction."""
    name, head, where = block.target, block.statements[0].head, block.statements[0].where
    if isinstance(head, Atom):
        listed = facts.rows(name, where)
        if listed.width != objects.width:
            raise ModelError(f"{head} {where} needs {listed.width} arguments")
        cases = key_frame(objects)
        for position, ids in enumerate(cases):
            facts.check_link(name, position, ids)
        values = pl.Series(name, positions(cases, listed) >= 0)
    else:
        values = facts.attribute(table, name, where).alias(name)
        if not facts.is_flag(table, name):
            return values, values.is_null().to_numpy()
    left_out = facts.rows(name).height - int(values.sum())
    if left_out:
        warn(
            f"left out {left_out:,} of the facts of {name!r}, about objects that the condition "
            f"{where} does not range over"
        )
    return values, ~values.to_numpy()


def _target_variable(values: pl.Series, block: RuleBlock, rules: Rules) -> Variable:
    """Whole numbers are labels, except under Additive: folder 17 is not near folder 18."""
    noisy = block.noisy
    values = keys.whole_as_integers(values)
    if values.dtype == pl.Boolean:
        return Variable(values.name, (False, True), learned=True)
    if values.is_null().all():
        raise DataError(f"no value of {values.name!r} is known, so there is nothing to learn")
    measured = values.dtype.is_float() or values.dtype.is_temporal()
    if block.rule == ADDITIVE or (block.adds and measured and values.n_unique() > FEW_NUMBERS):
        dated = values.dtype in (pl.Date, pl.Datetime)  # a duration is a number of seconds
        return Variable.number(values.name, "date" if dated else "number")
    if measured:
        return binned(values, rules)
    if noisy and values.dtype == pl.Enum:  # the order of categories does not say which is "on"
        values = values.cast(pl.String)
    variable = Variable(values.name, tuple(states_of(values, values.name, rules)), learned=True)
    if noisy and looks_descending(variable):
        return replace(variable, states=variable.states[::-1])
    return variable


def binned(values: pl.Series, rules: Rules) -> Variable:
    return discover(table_in_memory({values.name: values}, rules), target=values.name).variables[0]
