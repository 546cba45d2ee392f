"""A table in which some rows had some variables set by experiment."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beliefnet.core.errors import unknown
from beliefnet.core.types import MISSING, Bools, Floats, Label
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.data.chunks.resampling import taken
from beliefnet.network.structure.constraints import Constraints

NOTHING = "none"  # the column's first state, which a gap means too
_FEWEST_CASES = 20  # in which a variable was left alone; fewer cannot show its causes


class Experiments(NamedTuple):
    """The column that says what was set is a variable of the dataset, and joins no arc.

    Its states are called regimes.
    """

    column: int
    settings: Bools
    """[regime, variable]: whether it was set."""
    cases: Floats
    """Of each regime."""

    @classmethod
    def of(
        cls, dataset: Dataset, name: str, columns: Sequence[str]
    ) -> tuple["Experiments", Dataset]:
        """Also the dataset with no gap in that column. `columns` are all the table's, in order."""
        names = [variable.name for variable in dataset.variables]
        column, others = names.index(name), [other for other in columns if other != name]
        regimes = dataset.variables[column].states
        settings = np.array([np.isin(names, _named(one, others, name)) for one in regimes])
        chunks = dataset.chunks.map(_filled, column)
        cases = chunks.total(_cases, column, len(regimes))
        return cls(column, settings, cases), replace(dataset, chunks=chunks)

    def constrained(self, constraints: Constraints) -> Constraints:
        allowed = constraints.allowed & (self.cases @ ~self.settings >= _FEWEST_CASES)[:, None]
        allowed[self.column] = allowed[:, self.column] = False
        constraints.refuse(constraints.required & ~allowed, "no rows can show the required arc {}")
        return replace(constraints, allowed=allowed)

    @property
    def parted(self) -> Bools:
        """For each pair, whether one was set without the other, which shows which is the cause."""
        alone = (self.cases * self.settings.T) @ ~self.settings > 0
        return alone | alone.T

    def groups(self) -> list[list[int]]:
        """The variables, together where they were set in the same rows."""
        kinds = np.unique(self.settings, axis=1, return_inverse=True)[1].ravel()
        return [np.flatnonzero(kinds == kind).tolist() for kind in range(kinds.max() + 1)]

    def natural(self, dataset: Dataset, variable: int) -> Dataset:
        """The rows in which a variable was not set; or all, if there are none."""
        regimes = ~self.settings[:, variable]
        if not self.cases @ regimes:
            return dataset
        chunks = dataset.chunks.map(_of_regimes, self.column, regimes)
        lengths = list(chunks.each(len))
        return Dataset.placed(dataset.variables, chunks, lengths, survey=dataset.survey)

    def with_twins(self, dataset: Dataset) -> Dataset:
        """The labels, and then each again with a gap wherever it was set."""
        chunks = dataset.chunks.map(_twinned, self)
        return replace(dataset, variables=2 * dataset.variables, chunks=chunks)


def _named(label: Label, columns: Sequence[str], where: str) -> list[str]:
    """A cell holds a column's name or its place from 1; or several, with , ; + or | between."""
    text = str(label).removesuffix(".0")
    found = []
    for part in [text] if text in columns else map(str.strip, re.split("[,;+|]", text)):
        if part in columns:
            found.append(part)
        elif part.isdecimal() and 0 < int(part) <= len(columns):
            found.append(columns[int(part) - 1])
        elif part.lower() not in ("", "0", NOTHING):
            raise unknown("column", part, columns, f"among the interventions in {where!r}")
    return found


def _filled(rows: Rows, column: int) -> Rows:
    codes = rows.codes.copy()
    codes[column, codes[column] == MISSING] = 0
    return replace(rows, codes=codes)


def _cases(rows: Rows, column: int, size: int) -> Floats:
    return np.bincount(rows.codes[column], rows.cases, size)


def _of_regimes(rows: Rows, column: int, regimes: Bools) -> Rows:
    return taken(rows, np.flatnonzero(regimes[rows.codes[column]]))


def _twinned(rows: Rows, experiments: Experiments) -> Rows:
    was_set = experiments.settings.T.take(rows.codes[experiments.column], axis=1)
    twins = np.where(was_set, np.int16(MISSING), rows.codes)
    return replace(rows, codes=np.vstack([rows.codes, twins]))
