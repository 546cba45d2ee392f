"""Codes, numbers and probabilities as frames that people can read."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core.dates import DAY
from beliefnet.core.types import Codes, Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.data.columns.factorise import over_columns
from beliefnet.data.columns.forks import refuse_broken_fork
from beliefnet.data.columns.frames import check_names, series_of_labels

_MOST_WHOLE = 2.0**62

Steps = Mapping[str, float]
"""What the values of some numeric variables are multiples of."""


def decode(
    variables: Sequence[Variable],
    codes: Codes,
    numbers: Floats | None = None,
    steps: Steps | None = None,
) -> pl.DataFrame:
    """The values of codes and numbers, laid out as in `Rows`. Text labels become an Enum."""
    refuse_broken_fork()
    own = numbers_by_variable(variables, numbers)

    def work(v: int) -> pl.Series:
        variable = variables[v]
        step = (steps or {}).get(variable.name, 0.0)
        return values_of(variable, codes[v], own[v], step)

    columns = over_columns(work, len(variables), codes.shape[1])
    return pl.DataFrame({variable.name: column for variable, column in zip(variables, columns)})


def numbers_by_variable(variables: Sequence[Variable], numbers: Floats | None) -> list[Any]:
    """For each variable its row of `numbers`, or None for a label."""
    rows = iter(() if numbers is None else numbers)
    return [next(rows) if variable.numeric else None for variable in variables]


def values_of(variable: Variable, codes: Codes, numbers: Floats | None, step: float) -> pl.Series:
    """One variable's column. Numbers that have words among them are text."""
    if numbers is None:
        return labels_of(variable, codes)
    values = typed_numbers(variable, numbers, step)
    if not variable.words:
        return values
    return values.cast(pl.String).zip_with(
        pl.Series(codes == 0), labels_of(variable, codes).cast(pl.String)
    )


def typed_numbers(variable: Variable, numbers: Floats, step: float = 0.0) -> pl.Series:
    """Floats or moments, with null for NaN. A whole `step` rounds them to integers or to days."""
    values = pl.Series(numbers, dtype=pl.Float64, nan_to_null=True)
    if variable.unit == "date":
        if step and not step % DAY:
            return (values / DAY).round().cast(pl.Int32, strict=False).cast(pl.Date)
        micro = values.round() * 1e6 if step >= 1 else (values * 1e6).round()
        return micro.cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
    if step and not step % 1 and not (np.abs(numbers) > _MOST_WHOLE).any():
        return values.round().cast(pl.Int64)
    return values


def labels_of(variable: Variable, codes: Codes) -> pl.Series:
    """One variable's labels, as a nameless series with null for MISSING."""
    states = _states(variable.states, tuple(map(type, variable.states)))
    return states.gather(codes)  # MISSING is -1, which picks the null at the end


@lru_cache(maxsize=4096)
def _states(states: tuple[Label, ...], types: tuple[type, ...]) -> pl.Series:
    # `types` is part of the key, because (0, 1) == (False, True).
    labels = series_of_labels([*states, None])
    return labels.cast(pl.Enum(labels[:-1])) if labels.dtype == pl.String else labels


def probability_names(variables: Sequence[Variable]) -> list[str]:
    names = [f"{variable.name}={state}" for variable in variables for state in variable.states]
    check_names(names, "the result")
    return names


def probability_frame(variables: Sequence[Variable], probabilities: Floats) -> pl.DataFrame:
    """A column "VAR=STATE" for each row of an array of shape (states, rows). NaN becomes null."""
    names = probability_names(variables)
    # An impossible row is NaN throughout, so the first state tells.
    holes = bool(len(names) and np.isnan(probabilities[0]).any())
    return pl.DataFrame(
        [pl.Series(name, row, nan_to_null=holes) for name, row in zip(names, probabilities)]
    )
