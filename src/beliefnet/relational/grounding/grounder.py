"""Grounding: from a program and facts to the cases of each target and their instances."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from beliefnet.core.errors import ModelError, warn
from beliefnet.core.types import MISSING, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.column import codes_of
from beliefnet.data.columns.cell_types import ColumnType
from beliefnet.data.columns.rules import DEFAULT_RULES, Rules
from beliefnet.relational.facts import keys
from beliefnet.relational.facts.keys import picked
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.ground import GroundProgram, Instances
from beliefnet.relational.grounding.joins import bindings, links_nothing
from beliefnet.relational.grounding.linked import Cases, LinkedRows
from beliefnet.relational.grounding.paths import Path, column
from beliefnet.relational.grounding.targets import GroundTarget, binned, ground_target
from beliefnet.relational.grounding.type_inference import typed
from beliefnet.relational.language.syntax import RuleBlock, Statement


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

    def add_target(self, block: RuleBlock, variable: Variable | None) -> None:
        first = sum(map(len, self.labels))
        target, values, rules = ground_target(block, self.facts, variable, first)
        self.targets.append(target)
        self.labels.append(codes_of(values, target.variable, rules).astype(np.int64))

    def instances(self, statement: Statement, target: GroundTarget) -> Instances:
        facts = self.facts
        for each in self.targets:
            each.check_hidden(statement, facts)
        if any(reference.aggregate for reference in statement.references):
            return self._summaries(statement, target)
        found = bindings(statement, facts)
        if found.is_empty() and (self.learning or links_nothing(statement, facts)):
            warn(f"nothing satisfies the condition {statement.where}; do the tables' ids match?")
        cases = target.cases_in(found, statement, facts)
        order = pl.Series(cases).arg_sort()
        found, cases = found[order], cases[order.to_numpy()]

        values, parents = {}, {}
        for reference in statement.references:
            path = Path.of(reference, statement, facts)
            block = self._target_read(path)
            if path.name is None:
                values[reference] = path.values(found)
            elif block is None:
                values[reference] = picked(self._attribute(path), path.rows(found))
            else:
                parent = self.targets[block]
                at = parent.cases_read(path, found)
                parents[reference] = block, np.where(at < 0, -1, at + parent.first)
                labels = np.append(self.labels[block], MISSING)[at]
                values[reference] = picked(parent.spellings, labels)
        return Instances(cases, found, values, parents)

    def _summaries(self, statement: Statement, target: GroundTarget) -> Instances:
        """A statement with aggregates has one instance for each case, whatever is linked to it."""
        cases = np.arange(target.objects.height)
        unknown = pl.repeat(None, len(cases), eager=True)
        linked = LinkedRows(
            statement, Cases(self.facts, target, cases, unknown, np.zeros(len(cases)))
        )
        values = {}
        for reference in statement.references:
            path = Path.of(reference, statement, self.facts)
            if self._target_read(path) is not None:
                raise ModelError(
                    f"{reference} {statement.where} sums up a target, which needs a Logistic block"
                )
            found = linked.summary(reference, statement.function(reference))
            name = f"{reference} where {', '.join(map(str, statement.condition))}"
            rules = DEFAULT_RULES
            if found.dtype == pl.String:  # the cells themselves, as `latest` gives them
                rules = self.facts.rules(path.table, str(path.name))
            values[reference] = self._labels(found.alias(name), rules)
        heads = zip(statement.head.variables, keys.key_frame(target.objects))
        return Instances(cases, pl.DataFrame({column(v): ids for v, ids in heads}), values, {})

    def _target_read(self, path: Path) -> int | None:
        """The block whose target a path ends at, if there is one."""
        for block, target in enumerate(self.targets):
            if target.is_read_by(path) and not target.relation:
                return block
        return None

    def _attribute(self, path: Path) -> pl.Series:
        """The label of each row at the end of a path. A key is never binned."""
        values = path.attribute()
        if self.learning and path.is_key():
            return keys.spelled(values)
        return self._labels(values, self.facts.rules(path.table, str(path.name)))

    def _labels(self, values: pl.Series, rules: Rules) -> pl.Series:
        """Each value's bin, or else its label. Labels have no limit."""
        key = values.name
        if self.learning and key not in self.bins and self._is_measured(values, rules):
            variable = binned(values, rules)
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
