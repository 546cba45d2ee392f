"""A table's columns in the roles that they have for one effect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beliefnet.core.errors import BeliefnetError, DataError, listing
from beliefnet.core.types import Bools, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Rows
from beliefnet.graphical.additive import Columns

_MOST_VALUES = 32  # of a treatment, an outcome or the groups; each has its own estimates


@dataclass(frozen=True)
class Study:
    columns: Columns
    weights: Floats
    survey: bool
    """Whether a row is one draw whatever its weight, and not that many cases."""
    treatment: Variable
    outcome: Variable
    adjusted: Sequence[Variable]
    """With `by` among them."""
    mediators: Sequence[Variable]
    by: Variable | None

    def check(self) -> None:
        for role, variable in (("treatment", self.treatment), ("outcome", self.outcome)):
            _check_role(role, variable)
            codes, numbers = self.columns[variable.name]
            if len(np.unique((codes if numbers is None else numbers)[codes >= 0])) < 2:
                raise DataError(f"the {role} {variable.name!r} needs at least two different values")
        if self.by and self.by.numeric:
            raise DataError(f"the groups need a label; cut {self.by.name!r} into a few first")
        if self.by:
            _check_role("grouping", self.by)

    @property
    def covariates(self) -> list[Variable]:
        return [*self.adjusted, *self.mediators]

    @property
    def draws(self) -> Floats:
        """The weight of one independent draw in each row."""
        return self.weights if self.survey else np.minimum(self.weights, 1)

    @property
    def seen(self) -> Bools:
        """Which rows have their outcome."""
        return self.columns[self.outcome.name].codes >= 0

    @property
    def groups(self) -> Ints:
        codes = self.columns[self.by.name].codes if self.by else np.zeros(len(self.weights))
        return codes.astype(np.int64)

    def with_columns(self, columns: Columns) -> "Study":
        return replace(self, columns={**self.columns, **columns})

    def rows(self, variables: Sequence[Variable]) -> Rows:
        codes = np.array([self.columns[v.name].codes for v in variables], np.int16)
        numbers = [self.columns[v.name].numbers for v in variables if v.numeric]
        return Rows(codes, self.weights, numbers=np.array(numbers).reshape(-1, len(self.weights)))


def _check_role(role: str, variable: Variable) -> None:
    if variable.words:
        raise DataError(
            f"the {role} {variable.name!r} has {listing(variable.words)} among its numbers; "
            "correct that, or name it in Source(gaps=...) or with --gap"
        )
    if len(variable.states) > _MOST_VALUES:
        raise DataError(
            f"the {role} {variable.name!r} has {len(variable.states):,} labels, and the limit is "
            f"{_MOST_VALUES}; merge some, or say that it is numeric"
        )


@dataclass(frozen=True)
class Estimand:
    """What is compared, in whom, and on what."""

    pairs: Sequence[tuple[int, int]]
    """The codes of a value and of the baseline. Empty for a number, which has one slope."""
    treated: int | None
    """The value of the rows that the effect is for; None for all rows."""
    states: Sequence[Label | None]
    """The outcome's states whose probability is measured; None stands for its mean."""
    measures: Floats
    """Shape (the outcome's states, `states`): what each counts for."""

    @classmethod
    def of(cls, study: Study, on: str, baseline: Any, treated: Any, state: Any) -> "Estimand":
        pairs = _pairs(study.treatment, baseline, treated)
        if on == "treated" and len(pairs) != 1:
            raise BeliefnetError(
                f"the effect on the treated needs one label of {study.treatment.name!r} that "
                "marks them; name it as `treated`"
            )
        return cls(
            pairs, pairs[0][0] if on == "treated" else None, *_measures(study.outcome, state)
        )

    def population(self, study: Study) -> Floats:
        """The weight of each row among those that the effect is for."""
        if self.treated is None:
            return study.weights
        return study.weights * (study.columns[study.treatment.name].codes == self.treated)

    def outcomes(self, study: Study) -> Floats:
        """Shape (rows, `states`), with any finite value in a gap."""
        codes, numbers = study.columns[study.outcome.name]
        return self.measures[codes] if numbers is None else np.nan_to_num(numbers)[:, None]


def _pairs(treatment: Variable, baseline: Any, treated: Any) -> list[tuple[int, int]]:
    if treatment.numeric:
        if baseline is not None or treated is not None:
            raise BeliefnetError(
                f"{treatment.name!r} is a number, whose effect is for each unit of it; to compare "
                "two ranges, make a label of them"
            )
        return []
    codes = range(len(treatment.states))
    values = codes if treated is None else [treatment.code(treated)]
    first = 1 if values == [0] else 0
    base = first if baseline is None else treatment.code(baseline)
    if values == [base]:
        raise BeliefnetError(f"{treated!r} cannot be both the treated value and the baseline")
    return [(value, base) for value in values if value != base]


def _measures(outcome: Variable, state: Any) -> tuple[list[Label | None], Floats]:
    states, each = outcome.states, np.eye(len(outcome.states))
    if outcome.numeric:
        if state is not None:
            raise BeliefnetError(f"{outcome.name!r} is a number, so it has no state {state!r}")
        return [None], each
    if state is not None:
        codes = [outcome.code(state)]
    elif all(type(own) in (int, float) for own in states):
        return [None], np.array(states, float)[:, None]
    else:
        codes = [1] if len(states) == 2 else list(range(len(states)))
    return [states[code] for code in codes], each[:, codes]
