"""What a model makes of each column that it reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from beliefnet.core.errors import DataError, warn
from beliefnet.core.types import Floats, Ints, Names
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Columns
from beliefnet.temporal.hmm.covariates import Covariates
from beliefnet.temporal.hmm.emissions.base import Emission, slices_of
from beliefnet.temporal.hmm.inputs import LARGEST, regressor_names, regressor_table, with_inputs


class Block(NamedTuple):
    """Neighbouring columns of one family, which a member of the emission observes."""

    family: type[Emission]
    width: int
    symbols: Sequence[Variable] = ()
    regressors: tuple[Variable, ...] = ()
    lags: int = 0

    @property
    def span(self) -> int:
        return self.width * (1 + len(regressor_names(self.regressors)) + self.lags)

    def checked(
        self, rows: Floats, locate: Callable[[int], str], columns: Names, lenient: bool
    ) -> tuple[Floats, float]:
        """The rows, and their greatest magnitude. A number that the family cannot take is refused
        or, if `lenient`, made a gap."""
        family = self.family
        top = max(np.fmax.reduce(rows, None, initial=0.0), -np.fmin.reduce(rows, None, initial=0.0))
        wrong, why = family.outside(rows), f"is not {family.support}, as {family.__name__} needs"
        if top > LARGEST:
            wrong, why = np.abs(rows) > LARGEST, f"is past the limit of {LARGEST:g}"
        if wrong is None or not wrong.any():
            return rows, top
        step, column = np.argwhere(wrong)[0]
        name = f" of {columns[column]!r}" if columns else ""
        fault = f"the value {rows[step, column]:g}{name} at {locate(step)} {why}"
        if top > LARGEST or not lenient:
            raise DataError(fault)
        warn(f"{fault}, so it is a gap ({wrong.sum():,} in all); or learn with emission='gaussian'")
        return np.where(wrong, np.nan, rows), top


@dataclass(frozen=True)
class Coding:
    blocks: Sequence[Block]
    covariates: Covariates
    lenient: bool
    """Whether families were chosen from data, which later values need not bear out."""

    @classmethod
    def of(cls, emission: Emission, covariates: Covariates, lenient: bool) -> Self:
        members = emission.members
        blocks = [Block(type(m), m.width, m.variables, m.regressors, m.lags) for m in members]
        return cls(blocks, covariates, lenient)

    @cached_property
    def placed(self) -> list[tuple[Block, slice]]:
        """Each block, with its place among the observed columns."""
        return list(zip(self.blocks, slices_of(block.width for block in self.blocks)))

    @cached_property
    def inputs(self) -> dict[str, Variable]:
        regressors = (variable for block in self.blocks for variable in block.regressors)
        return {variable.name: variable for variable in (*self.covariates.variables, *regressors)}

    @cached_property
    def domain(self) -> list[Variable]:
        """The variables whose labels must be read as they are written."""
        symbols = (variable for block in self.blocks for variable in block.symbols)
        return [*symbols, *self.inputs.values()]

    @cached_property
    def numeric(self) -> bool:
        return not any(block.family.symbolic for block in self.blocks)

    @cached_property
    def regressed(self) -> bool:
        return any(block.span > block.width for block in self.blocks)

    def rows(self, values: Floats, inputs: Columns, starts: Ints) -> Floats:
        """What the emission scores: the observed values, each followed by any inputs it has."""
        if not self.regressed:
            return values
        parts = []
        for block, places in self.placed:
            regressors = regressor_table(block.regressors, inputs, len(values))
            parts.append(with_inputs(values[:, places], regressors, block.lags, starts))
        return np.hstack(parts)

    def design(self, inputs: Columns) -> Floats | None:
        """For the move into each step. A sequence's first step has no move, so any row will do."""
        if not self.covariates.terms:
            return None
        return np.roll(self.covariates.design(inputs), self.covariates.lag, axis=0)
