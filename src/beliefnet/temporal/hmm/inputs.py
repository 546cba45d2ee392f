"""The columns that an HMM is given, and does not explain: covariates, regressors and lags."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import DataError, ModelError, TooLarge, listing
from beliefnet.core.types import MISSING, Document, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.column import codes_of, numbers_of
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Column, Columns

Named = str | Variable | Sequence[str | Variable | Document] | None
"""Inputs: the names of numbers, or variables."""

LARGEST = 1e100  # its square must still be a float
_MOST_INPUTS = 500  # each pass solves equations in all of them


def listed(given: Any) -> list[Any]:
    """One input, several, or None for none."""
    if given is None:
        return []
    return list(given) if hasattr(given, "__len__") and not isinstance(given, str) else [given]


def variables_of(given: Named) -> tuple[Variable, ...]:
    items = [Variable.from_dict(item) if isinstance(item, dict) else item for item in listed(given)]
    variables = tuple(v if isinstance(v, Variable) else Variable.number(str(v)) for v in items)
    names = [variable.name for variable in variables]
    if len(set(names)) < len(names):
        raise ModelError(f"a column is named twice among {listing(names)}")
    return variables


def check_count(count: int, what: str) -> None:
    if count > _MOST_INPUTS:
        raise TooLarge(
            f"the {what} make {count:,} inputs, counting one for each label, which is past the "
            f"limit of {_MOST_INPUTS}; if a column tells sequences apart, name it with sequence="
        )


def input_columns(variables: Iterable[Variable], raw: Mapping[str, Any]) -> dict[str, Column]:
    """The values that were read for these variables, coded."""
    columns = {}
    for variable in variables:
        name = variable.name
        if not variable.numeric:
            columns[name] = Column(codes_of(raw[name], variable))
            continue
        numbers = numbers_of(raw[name], name)
        if (np.abs(numbers) > LARGEST).any():
            raise DataError(f"{name!r} has a value that is infinite or past {LARGEST:g}")
        columns[name] = Column(np.where(np.isnan(numbers), MISSING, 0), numbers)
    return columns


def regressor_names(regressors: Sequence[Variable]) -> list[str]:
    """A number is one input. Each label but the first is one, which is 1 or 0."""
    names = []
    for v in regressors:
        names += [v.name] if v.numeric else [f"{v.name}={state}" for state in v.states[1:]]
    return names


def regressor_table(regressors: Sequence[Variable], columns: Columns, steps: int) -> Floats:
    """Shape (steps, inputs), with NaN for a gap."""
    parts = [np.empty((steps, 0))]
    for variable in regressors:
        codes, numbers = columns[variable.name]
        if numbers is None:
            flags = codes[:, None] == np.arange(1, len(variable.states))
            parts.append(np.where(codes[:, None] < 0, np.nan, flags))
        else:
            parts.append(numbers[:, None])
    return np.hstack(parts)


def with_inputs(values: Floats, regressors: Floats, lags: int, starts: Ints) -> Floats:
    """Each column of `values`, followed by the regressors and by its own earlier values."""
    (steps, width), count = values.shape, regressors.shape[1]
    checks.fits_in_memory(24 * values.size * (1 + count + lags), "the regressors and lags")
    table = np.full((steps, width, 1 + count + lags), np.nan)
    table[:, :, 0] = values
    table[:, :, 1 : 1 + count] = regressors[:, None]
    positions = SequenceLayout(starts).positions
    for lag in range(1, lags + 1):
        later = np.flatnonzero(positions >= lag)
        table[later, :, count + lag] = values[later - lag]
    return table.reshape(steps, width * (1 + count + lags))
