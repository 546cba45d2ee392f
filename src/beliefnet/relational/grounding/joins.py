"""A condition as a conjunctive query: greedy joins, whose sizes are known before they are made."""

import operator
from itertools import permutations

import numpy as np
import polars as pl

from beliefnet.core import dates
from beliefnet.core.errors import ModelError, TooLarge, unknown, warn
from beliefnet.core.text import counted
from beliefnet.core.types import Floats
from beliefnet.relational.facts.keys import respelled, spelled
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.paths import Path, column, numbers
from beliefnet.relational.language.syntax import (
    ANYTHING,
    Atom,
    Comparison,
    Constant,
    Operand,
    Reference,
    Statement,
)

MAX_INSTANCES = 20_000_000
_SMALL = 100_000  # a join that cannot be larger than this is not worth counting
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def bindings(statement: Statement, facts: Facts) -> pl.DataFrame:
    """Every distinct binding of the condition's variables, the cheapest join first."""
    _check_links(statement, facts)
    waiting = [_matches(atom, statement, facts) for atom in statement.atoms]
    tests = [test for test in statement.condition if test not in statement.atoms]
    for index, comparison in enumerate(statement.comparisons):
        if comparison.operator == "=" and len(comparison.variables) == 2:
            waiting += _equal_pairs(comparison, f"={index}", statement, facts)
            tests.remove(comparison)
    found = waiting.pop(min(range(len(waiting)), key=lambda i: waiting[i].height))
    while True:
        for test in [test for test in tests if {*map(column, test.variables)} <= {*found.columns}]:
            tests.remove(test)
            found = _passing(found, test, statement, facts)
        if not waiting:
            return found.select(name for name in found.columns if name[0] == "?")
        size, best = _cheapest(found, waiting)
        if size > MAX_INSTANCES:
            raise TooLarge(
                f"a join {statement.where} would have {size:,} rows, past the limit of "
                f"{MAX_INSTANCES:,}; link its variables by a relation that narrows them down"
            )
        other = waiting.pop(best)
        shared = _shared(found, other)
        if shared:
            found = found.join(other, on=shared, maintain_order="left_right")
        else:
            found = found.join(other, how="cross", maintain_order="left_right")


def _equal_pairs(
    test: Comparison, name: str, statement: Statement, facts: Facts
) -> list[pl.DataFrame]:
    """An equality as relations to join: each side's objects, with their values under one name."""
    frames = []
    for side in (test.left, test.right):
        variable = side.variable if isinstance(side, Reference) else str(side)
        atom = next(atom for atom in statement.atoms if variable in atom.variables)
        objects = _matches(atom, statement, facts).select(column(variable))
        objects = objects.unique(maintain_order=True)
        values = spelled(operand(side, objects, statement, facts))
        frames.append(objects.with_columns(values.alias(name)).drop_nulls())
    return frames


def links_nothing(statement: Statement, facts: Facts) -> bool:
    """Whether a relation has rows, but none names an object of a variable's table."""
    return any(
        not ids.is_empty() and not ids.is_in(facts.rows(table).to_series().implode()).any()
        for atom in statement.atoms
        for term, ids in zip(atom.terms, rows_of(atom, statement, facts))
        if isinstance(term, str)
        for table in filter(facts.lists_objects, statement.types(term))
    )


def _check_links(statement: Statement, facts: Facts) -> None:
    atoms = [test for test in statement.condition if isinstance(test, Atom)]
    tables = [(atom, rows_of(atom, statement, facts)) for atom in atoms]
    for (atom, _), (other, rows) in permutations(tables, 2):
        whole_row = len(atom.terms) == 1 and facts.has_rows(atom.table)
        for term, ids in zip(other.terms, rows):
            if term in atom.variables and not whole_row:
                facts.check_link(atom.table, atom.terms.index(term), ids)


def _shared(left: pl.DataFrame, right: pl.DataFrame) -> list[str]:
    return [name for name in right.columns if name in left.columns]


def _cheapest(found: pl.DataFrame, waiting: list[pl.DataFrame]) -> tuple[int, int]:
    """The size of the next join, or a bound on it, and the frame to join."""
    sizes = []
    for index, other in enumerate(waiting):
        shared = _shared(found, other)
        if len(shared) == other.width:  # it can only narrow what is found
            return found.height, index
        size = found.height * other.height
        if shared and size > _SMALL:
            counts = [frame.group_by(shared).len("`rows") for frame in (found, other)]
            both = counts[0].join(counts[1], on=shared)
            size = int((both["`rows"].cast(pl.Int64) * both["`rows_right"]).sum())
        sizes.append((not shared, size, index))
    return min(sizes)[1:]


def rows_of(atom: Atom, statement: Statement, facts: Facts) -> pl.DataFrame:
    """The rows of an atom's table, which must have a column for each of its terms."""
    if atom.table not in facts:
        raise unknown("table", atom.table, facts, statement.where)
    if len(atom.terms) == 1 and facts.has_rows(atom.table):
        shared = sum(atom.terms[0] in other.variables for other in statement.atoms) > 1
        if not shared or len(facts.schema.keys.get(atom.table, ())) == 1:
            return facts.ids(atom.table)
    rows = facts.rows(atom.table)
    if rows.width != len(atom.terms):
        shape = "lists objects" if facts.lists_objects(atom.table) else "has no 'id' column"
        raise ModelError(
            f"{atom} {statement.where} does not fit the table {atom.table!r}, which {shape} "
            f"and so takes {counted(rows.width, 'argument')}"
        )
    if not atom.variables:
        raise ModelError(f"{atom} {statement.where} has no variable")
    return rows


def _matches(atom: Atom, statement: Statement, facts: Facts) -> pl.DataFrame:
    """The distinct bindings of one atom."""
    rows = rows_of(atom, statement, facts)
    first: dict[str, str] = {}
    for term, name in zip(atom.terms, rows.columns):
        if isinstance(term, Constant):
            rows = rows.filter(pl.col(name) == facts.key_for(term.value, atom.table, int(name)))
        elif term in first:
            rows = rows.filter(pl.col(name) == pl.col(first[term]))
        elif term != ANYTHING:
            first[term] = name
    for variable, name in first.items():
        _check_variable(variable, rows[name], statement)
    rows = rows.select(**{column(variable): name for variable, name in first.items()})
    return rows.unique(maintain_order=True) if ANYTHING in atom.terms else rows


def _check_variable(variable: str, values: pl.Series, statement: Statement) -> None:
    users = (*statement.condition, *statement.references, statement.head)
    uses = sum(variable in user.variables for user in users)
    if uses == 1 and (values == variable).any():
        warn(f'{variable} {statement.where} is a variable; for the value, write "{variable}"')
    joined = sum(variable in atom.variables for atom in statement.atoms) > 1
    if joined and values.has_nulls():
        warn(
            f"{values.null_count():,} rows of a relation {statement.where} have a gap for "
            f"{variable!r}, so they link nothing"
        )


def _passing(
    found: pl.DataFrame, test: Atom | Comparison, statement: Statement, facts: Facts
) -> pl.DataFrame:
    if isinstance(test, Comparison):
        return found.filter(_holds(test, found, statement, facts))
    barred = _matches(test, statement, facts)
    return found.join(barred, on=barred.columns, how="anti", maintain_order="left")


def operand(side: Operand, found: pl.DataFrame, statement: Statement, facts: Facts) -> pl.Series:
    """One side of a comparison, in each binding."""
    if isinstance(side, Constant):
        return pl.repeat(side.value, found.height, dtype=pl.String, eager=True)
    if isinstance(side, Reference):
        return Path.of(side, statement, facts).values(found)
    return found[column(side)]


def ordered(side: Operand, found: pl.DataFrame, statement: Statement, facts: Facts) -> Floats:
    """One side of an inequality, as numbers."""
    if isinstance(side, Constant) and "-" in side.value[1:]:  # a date, and not a year or a sign
        moment = dates.seconds(side.value)
        if moment is not None:
            return np.full(found.height, moment)
    values = operand(side, found, statement, facts)
    amounts = numbers_of(side, values, statement, facts)
    if amounts is None:
        raise ModelError(f"{side} {statement.where} is no number or date, so it has no order")
    return amounts


def numbers_of(
    side: Operand, values: pl.Series, statement: Statement, facts: Facts
) -> Floats | None:
    """None if an operand is text. In a few rows, a column of numbers may have only its words."""
    path = Path.of(side, statement, facts) if isinstance(side, Reference) else None
    amounts = path.numbers(values) if path else numbers(values)
    if values.dtype.is_numeric() or not values.count() or not np.isnan(amounts).all():
        return amounts
    if path and not np.isnan(path.numbers(path.attribute())).all():
        return amounts
    return None


def _holds(test: Comparison, found: pl.DataFrame, statement: Statement, facts: Facts) -> pl.Series:
    """An unknown attribute passes no test."""
    if test.operator in _ORDERS:
        amounts = (ordered(side, found, statement, facts) for side in (test.left, test.right))
        return pl.Series(_ORDERS[test.operator](*amounts))
    if isinstance(test.left, Constant):
        test = test.mirrored()
    left = spelled(operand(test.left, found, statement, facts))
    right = spelled(operand(_respelled(test, left, statement, facts), found, statement, facts))
    if test.operator == "=":
        return left == right
    gaps_differ = not (isinstance(test.left, Reference) or isinstance(test.right, Reference))
    return left.ne_missing(right) if gaps_differ else left != right


def _respelled(test: Comparison, left: pl.Series, statement: Statement, facts: Facts) -> Operand:
    """The right side. A constant is spelled as the values on the left are."""
    if not isinstance(test.right, Constant):
        return test.right
    for atom in statement.atoms:
        if test.left in atom.variables:
            position = atom.terms.index(test.left)
            return Constant(facts.key_for(test.right.value, atom.table, position))
    return Constant(respelled(spelled(pl.Series([test.right.value])), left, identities=False)[0])
