"""Grounding: from a program and facts to the cases of each target and their instances."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, ModelError, TooLarge, warn
from beliefnet.core.types import MISSING, Bools, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.open_table import table_in_memory
from beliefnet.data.column import codes_of, states_of
from beliefnet.data.columns.cell_types import ColumnType
from beliefnet.data.columns.rules import Rules
from beliefnet.data.encoding import discover
from beliefnet.graphical.fold import looks_descending
from beliefnet.relational.facts import keys
from beliefnet.relational.facts.keys import key_frame, picked, positions
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.ground import GroundProgram, GroundTarget, Instances
from beliefnet.relational.grounding.joins import MAX_INSTANCES, bindings, column, links_nothing
from beliefnet.relational.grounding.type_inference import typed
from beliefnet.relational.language.syntax import Atom, RuleBlock, Statement


def ground(
    blocks: Sequence[RuleBlock],
    facts: Facts,
    variables: Sequence[Variable] | None = None,
    bins: Mapping[str, Variable] | None = None,
) -> GroundProgram:
    """Ground a program. The targets' variables and the bins are found in the facts, or given."""
    blocks, facts = typed(blocks, facts)
    grounder = _Grounder(facts, bins)
    for index, block in enumerate(blocks):
        grounder.add_target(block, variables[index] if variables else None)
    instances = tuple(
        tuple(grounder.instances(statement, target) for statement in block.statements)
        for block, target in zip(blocks, grounder.targets)
    )
    labels = np.concatenate(grounder.labels)
    return GroundProgram(tuple(grounder.targets), instances, labels, grounder.bins)


class _Grounder:
    """Takes all the targets first, since any of them may be an influent of any statement."""

    def __init__(self, facts: Facts, bins: Mapping[str, Variable] | None) -> None:
        self.facts = facts
        self.learning = bins is None
        self.bins = dict(bins or {})
        self.targets: list[GroundTarget] = []
        self.labels: list[Ints] = []
        self.stored: set[str] = set()
        """The targets that are stored as relations, which any type may have as an attribute."""

    def add_target(self, block: RuleBlock, variable: Variable | None) -> None:
        facts, name, statement = self.facts, block.target, block.statements[0]
        types = _types(block, facts)
        relation = isinstance(statement.head, Atom)
        if relation:
            objects = _combinations(statement, types, facts)
        else:
            objects = facts.objects(types[0]).to_frame("id")
        in_column = facts.has_column(types[0], name)
        if facts.is_relation(name) and not in_column:
            self.stored.add(name)
        if variable is None or in_column or name in self.stored:
            values, unlisted = _target_values(block, types[0], objects, facts)
            rules = facts.rules(types[0], name)
            variable = variable or _target_variable(values, block.noisy, rules)
            labels = codes_of(values, variable, rules).astype(np.int64)
        else:  # these facts leave the target out
            labels = np.full(objects.height, MISSING)
            unlisted = np.ones(objects.height, np.bool_)
        first = sum(map(len, self.labels))
        self.targets.append(GroundTarget(variable, types, objects, first, unlisted, relation))
        self.labels.append(labels)

    def instances(self, statement: Statement, target: GroundTarget) -> Instances:
        facts, where = self.facts, statement.where
        for test in statement.condition:
            if isinstance(test, Atom) and test.table in self.stored:
                raise ModelError(f"{test} {where} is a target, so it cannot be a condition")
        found = bindings(statement, facts)
        if found.is_empty() and (self.learning or links_nothing(statement, facts)):
            warn(f"nothing satisfies the condition {where}; do the tables' ids match?")

        def places(variable: str, table: str) -> Ints:
            return positions(key_frame([found[column(variable)]]), facts.rows(table))

        cases = np.zeros(found.height, np.int64)
        for variable, table in zip(statement.head.variables, target.types):
            cases = cases * facts.rows(table).height + places(variable, table)
        order = pl.Series(cases).arg_sort()
        found, cases = found[order], cases[order.to_numpy()]

        values, parents = {}, {}
        for reference in statement.references:
            variable, name = reference.variable, reference.name
            if name == "id":
                values[reference] = found[column(variable)]
                continue
            table = facts.owner(statement.types(variable), name)
            block = self._target_named(table, name)
            if block is None:
                values[reference] = self._labels(table, name, where).gather(places(variable, table))
            else:
                parent = self.targets[block]
                at = places(variable, parent.types[0])
                parents[reference] = block, np.where(at < 0, -1, at + parent.first)
                labels = np.append(self.labels[block], MISSING)[at]
                values[reference] = picked(parent.spellings, labels)
        return Instances(cases, found, values, parents)

    def _target_named(self, table: str, name: str) -> int | None:
        """The block whose target is this attribute of this type, if there is one."""
        shared = name in self.stored and not self.facts.has_column(table, name)
        for block, target in enumerate(self.targets):
            same_type = shared or table == target.types[0]
            if name == target.variable.name and same_type and not target.relation:
                return block
        return None

    def _labels(self, table: str, name: str, where: str) -> pl.Series:
        """For each object, an influent's bin, or else its label. Labels have no limit."""
        key = f"{table}.{name}"
        values = self.facts.attribute(table, name, where).alias(key)
        rules = self.facts.rules(table, name)
        if self.learning and key not in self.bins and self._is_measured(values, rules):
            variable = _discovered(values, rules)
            if variable.edges is not None:
                self.bins[key] = variable
        if key not in self.bins:
            return keys.spelled(values)
        codes = codes_of(values, self.bins[key], rules).astype(np.int64)
        return picked(keys.spellings(self.bins[key]), codes)

    def _is_measured(self, values: pl.Series, rules: Rules) -> bool:
        """Numbers and dates are, unless most are states of a target, which may copy them."""
        values = keys.whole_as_integers(values)
        if not (values.dtype == pl.String or values.dtype.is_integer()):
            measured = values.dtype.is_numeric() or values.dtype.is_temporal()
            return measured and values.n_unique() > 2
        distinct = values.drop_nulls().unique()
        if values.dtype == pl.String:  # they were left as text for a word such as "never"
            found = ColumnType.of(distinct, rules)[0]
            if found.misfits or not (found.forms and 0 < len(found.words) < len(found.spellings)):
                return False
        states = pl.concat([target.spellings for target in self.targets]).cast(pl.String)
        named = distinct.is_in(states.cast(values.dtype, strict=False).implode())
        return len(distinct) > max(2, 2 * named.sum())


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
    members = [facts.objects(name) for name in types]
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


def _target_variable(values: pl.Series, noisy: bool, rules: Rules) -> Variable:
    """Whole numbers are labels here, however many there are: folder 17 is not near folder 18."""
    values = keys.whole_as_integers(values)
    if values.dtype == pl.Boolean:
        return Variable(values.name, (False, True), learned=True)
    if values.is_null().all():
        raise DataError(f"no value of {values.name!r} is known, so there is nothing to learn")
    if values.dtype.is_float() or values.dtype.is_temporal():
        return _discovered(values, rules)
    if noisy and values.dtype == pl.Enum:  # the order of categories does not say which is "on"
        values = values.cast(pl.String)
    variable = Variable(values.name, tuple(states_of(values, values.name, rules)), learned=True)
    if noisy and looks_descending(variable):
        return replace(variable, states=variable.states[::-1])
    return variable


def _discovered(values: pl.Series, rules: Rules) -> Variable:
    return discover(table_in_memory({values.name: values}, rules), target=values.name).variables[0]
