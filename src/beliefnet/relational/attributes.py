"""The values of targets and influents, as states, bins or plain labels."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, ModelError, warn
from beliefnet.core.labels import natural_key
from beliefnet.core.types import MISSING, Bools, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.encoding import discover, encode
from beliefnet.relational.facts import Facts
from beliefnet.relational.keys import key_frame, picked, positions, spelled, whole
from beliefnet.relational.syntax import Atom, Block


def spellings(variable: Variable) -> pl.Series:
    """A variable's states as facts spell them."""
    return spelled(pl.Series(variable.states, strict=False))


class Reader:
    """Reads attributes from facts, with the bins of a fitted program or else finding its own."""

    def __init__(self, facts: Facts, bins: Mapping[str, Variable] | None) -> None:
        self.facts, self.learning, self.bins = facts, bins is None, dict(bins or {})

    def influent(self, table: str, name: str, where: str, states: pl.Series) -> pl.Series:
        """An attribute's value for each object of a type. Labels may be as many as objects.

        Numbers are binned, unless most of them are `states` of a target, which may copy them.
        """
        key = f"{table}.{name}"
        values = self.facts.attribute(table, name, where).alias(key)
        if self.learning and key not in self.bins and _measured(values, states):
            variable = _discovered(values)
            if variable.edges is not None:
                self.bins[key] = variable
        if key in self.bins:
            return picked(spellings(self.bins[key]), _encoded(values, self.bins[key]))
        return spelled(values)

    def target(
        self, block: Block, types: tuple[str, ...], objects: pl.DataFrame, variable: Variable | None
    ) -> tuple[Variable, Ints, Bools]:
        """A block's variable, each case's state, and which cases are open to prediction."""
        facts, name, statement = self.facts, block.target, block.statements[0]
        if variable and not facts.is_relation(name) and not facts.has_column(types[0], name):
            return variable, np.full(objects.height, MISSING), np.ones(objects.height, np.bool_)
        if isinstance(statement.head, Atom):
            listed = facts.rows(name, statement.where)
            if listed.width != objects.width:
                raise ModelError(
                    f"{statement.head} {statement.where} needs {listed.width} arguments"
                )
            values = pl.Series(name, positions(key_frame(objects), listed) >= 0)
        else:
            values = facts.attribute(types[0], name, statement.where).alias(name)
        closed = isinstance(statement.head, Atom) or facts.is_flag(types[0], name)
        if closed and (left := facts.rows(name).height - int(values.sum())):
            warn(
                f"left out {left:,} of the facts of {name!r}, about objects that the condition "
                f"{statement.where} does not range over"
            )
        variable = variable or _target_variable(values)
        return (
            variable,
            _encoded(values, variable),
            (~values if closed else values.is_null()).to_numpy(),
        )


def _target_variable(values: pl.Series) -> Variable:
    """Whole numbers are labels here, however many there are: folder 17 is not near folder 18."""
    values = whole(values)
    if values.dtype == pl.Boolean:
        return Variable(values.name, (False, True), learned=True)
    if values.is_null().all():
        raise DataError(f"no value of {values.name!r} is known, so there is nothing to learn")
    if values.dtype.is_float() or values.dtype.is_temporal():
        return _discovered(values)
    states = values.drop_nulls().unique().sort().to_list()
    if values.dtype == pl.String:
        states.sort(key=natural_key)
    return Variable(values.name, tuple(states), learned=True)


def _measured(values: pl.Series, states: pl.Series) -> bool:
    values = whole(values)
    if values.dtype.is_integer():
        distinct = values.drop_nulls().unique()
        named = distinct.is_in(states.cast(pl.String).cast(values.dtype, strict=False).implode())
        return len(distinct) > max(2, 2 * named.sum())
    return (values.dtype.is_numeric() or values.dtype.is_temporal()) and values.n_unique() > 2


def _discovered(values: pl.Series) -> Variable:
    return discover(values.to_frame(), target=values.name).variables[0]


def _encoded(values: pl.Series, variable: Variable) -> Ints:
    if values.is_null().all():
        return np.full(len(values), MISSING)
    return encode(values.to_frame(), [variable]).collect().codes[0].astype(np.int64)
