"""A condition as a conjunctive query: greedy joins, whose sizes are known before they are made."""

from itertools import permutations

import polars as pl

from beliefnet.core.errors import ModelError, TooLarge, warn
from beliefnet.core.text import counted
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.language.syntax import ANYTHING, Atom, Constant, Differ, Statement, Term

MAX_INSTANCES = 20_000_000
_SMALL = 100_000  # a join that cannot be larger than this is not worth counting


def column(variable: str) -> str:
    """A variable's column in a frame of bindings. The prefix keeps it from being a pattern."""
    return f"?{variable}"


def bindings(statement: Statement, facts: Facts) -> pl.DataFrame:
    """Every distinct binding of the condition's variables, the cheapest join first."""
    _check_links(statement, facts)
    waiting = [_matches(atom, statement, facts) for atom in statement.atoms]
    tests = [test for test in statement.condition if isinstance(test, Differ) or test.negated]
    found = waiting.pop(min(range(len(waiting)), key=lambda i: waiting[i].height))
    while True:
        for test in [test for test in tests if {*map(column, test.variables)} <= {*found.columns}]:
            tests.remove(test)
            found = _passing(found, test, statement, facts)
        if not waiting:
            return found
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


def links_nothing(statement: Statement, facts: Facts) -> bool:
    """Whether a relation has rows, but none names an object of a variable's table."""
    return any(
        not ids.is_empty() and not ids.is_in(facts.rows(table).to_series().implode()).any()
        for atom in statement.atoms
        for term, ids in zip(atom.terms, facts.rows(atom.table))
        if isinstance(term, str)
        for table in filter(facts.lists_objects, statement.types(term))
    )


def _check_links(statement: Statement, facts: Facts) -> None:
    atoms = [test for test in statement.condition if isinstance(test, Atom)]
    tables = [(atom, rows_of(atom, statement, facts)) for atom in atoms]
    for (atom, _), (other, rows) in permutations(tables, 2):
        for term, ids in zip(other.terms, rows):
            if term in atom.variables:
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
    rows = facts.rows(atom.table, statement.where)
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
    found: pl.DataFrame, test: Atom | Differ, statement: Statement, facts: Facts
) -> pl.DataFrame:
    if isinstance(test, Differ):
        left, right = (_value(a, b, statement, facts) for a, b in permutations(test.terms))
        return found.filter(left.ne_missing(right))
    barred = _matches(test, statement, facts)
    return found.join(barred, on=barred.columns, how="anti", maintain_order="left")


def _value(term: Term, other: Term, statement: Statement, facts: Facts) -> pl.Expr:
    """One side of a test. A constant is spelled as in the table that binds the other side."""
    if isinstance(term, str):
        return pl.col(column(term))
    for atom in statement.atoms:
        if other in atom.variables:
            return pl.lit(facts.key_for(term.value, atom.table, atom.terms.index(other)))
    return pl.lit(term.value)
