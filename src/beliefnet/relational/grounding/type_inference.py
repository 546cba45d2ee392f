"""Types for the variables that a program gives none, as is usual with Prolog-style facts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import polars as pl

from beliefnet.core.errors import ModelError
from beliefnet.relational.facts.keys import spelled
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.joins import rows_of
from beliefnet.relational.language.syntax import Atom, Reference, RuleBlock, Statement

Use = tuple[Statement, str]
"""A variable of a statement."""


def typed(blocks: Sequence[RuleBlock], facts: Facts) -> tuple[list[RuleBlock], Facts]:
    """The blocks with a type atom wherever one is needed, and the facts with any new types."""
    found = []
    for block in blocks:
        for statement in block.statements:
            for atom in statement.atoms:
                rows_of(atom, statement, facts)
        added: dict[Statement, list[Atom]] = {s: [] for s in block.statements}
        for uses, attributes in _groups(block):
            if set.intersection(*({*s.types(variable)} for s, variable in uses)):
                continue
            name, facts = _type(uses, attributes, facts)
            for statement, variable in uses:
                types = statement.types(variable)
                if not any(facts.lists_objects(it) or facts.has_rows(it) for it in types):
                    added[statement].append(Atom(name, (variable,)))
        statements = (replace(s, condition=(*s.condition, *added[s])) for s in block.statements)
        found.append(replace(block, statements=tuple(statements)))
    return found, facts


def _groups(block: RuleBlock) -> Iterator[tuple[list[Use], list[str]]]:
    """Variables that need one type in common, and the attributes that it must have as a target."""
    is_attribute = isinstance(block.statements[0].head, Reference)
    for variables in zip(*(statement.head.variables for statement in block.statements)):
        yield list(zip(block.statements, variables)), [block.target] if is_attribute else []
    for statement in block.statements:
        owners = {ref.variable for ref in statement.attributes if not ref.is_identity}
        for variable in sorted(owners.difference(statement.head.variables)):
            yield [(statement, variable)], []


def _type(uses: list[Use], attributes: list[str], facts: Facts) -> tuple[str, Facts]:
    """A table of objects that one use names, or that has the attributes; or else a new type."""
    written = (name for statement, variable in uses for name in statement.types(variable))
    tables = [name for name in written if facts.lists_objects(name) or facts.has_rows(name)]
    if tables:
        return tables[0], facts
    attributes += [(*r.via, r.name)[0] for s, v in uses for r in s.attributes if r.variable == v]
    columns = [name for name in attributes if name != "id" and not facts.is_relation(name)]
    owners = [table for table in facts if any(facts.has_column(table, it) for it in columns)]
    owners = list(filter(facts.lists_objects, owners))
    if len(owners) > 1:
        statement, variable = uses[0]
        raise ModelError(
            f"{variable!r} {statement.where} could be of several types; add one to the "
            f"condition, as in {Atom(owners[0], (variable,))}"
        )
    if owners:
        return owners[0], facts
    parts = [
        facts[atom.table].to_series(atom.terms.index(variable)).drop_nulls()
        for statement, variable in uses
        for atom in statement.atoms
        if variable in atom.terms
    ]
    if len({part.dtype for part in parts}) > 1:
        parts = [spelled(part).cast(pl.String) for part in parts]
    names = ("object" if n == 1 else f"object{n}" for n in count(1))
    name = next(name for name in names if name not in facts)
    return name, facts.with_table(name, pl.concat(parts).to_frame("member"))
