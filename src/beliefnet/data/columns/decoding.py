"""Codes and probabilities as frames that people can read."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from beliefnet.core.types import Codes, Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.data.columns.factorise import over_columns
from beliefnet.data.columns.forks import refuse_broken_fork
from beliefnet.data.columns.frames import check_names, series_of_labels


def decode(variables: Sequence[Variable], codes: Codes) -> pl.DataFrame:
    """The labels of codes of shape (variables, rows). Text is an Enum, in the states' order."""
    refuse_broken_fork()
    columns = over_columns(
        lambda v: labels_of(variables[v], codes[v]), len(variables), codes.shape[1]
    )
    return pl.DataFrame({variable.name: column for variable, column in zip(variables, columns)})


def labels_of(variable: Variable, codes: Codes) -> pl.Series:
    """One variable's labels, as a nameless series with null for MISSING."""
    states = _states(variable.states, tuple(map(type, variable.states)))
    return states.gather(codes)  # MISSING is -1, which picks the null at the end


@lru_cache(maxsize=4096)
def _states(states: tuple[Label, ...], types: tuple[type, ...]) -> pl.Series:
    # `types` is part of the key, because (0, 1) == (False, True).
    labels = series_of_labels([*states, None])
    return labels.cast(pl.Enum(labels[:-1])) if labels.dtype == pl.String else labels


def probability_frame(variables: Sequence[Variable], probabilities: Floats) -> pl.DataFrame:
    """A column "VAR=STATE" for each row of an array of shape (states, rows). NaN becomes null."""
    names = [f"{variable.name}={state}" for variable in variables for state in variable.states]
    check_names(names, "the result")
    # An impossible row is NaN throughout, so the first state tells.
    holes = bool(len(names) and np.isnan(probabilities[0]).any())
    return pl.DataFrame(
        [pl.Series(name, row, nan_to_null=holes) for name, row in zip(names, probabilities)]
    )
