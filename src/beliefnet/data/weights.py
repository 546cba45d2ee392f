"""Row weights, from a column or from an array: numbers of cases, or those of a survey.

Learners take every weight for a number of cases. A survey's weights are therefore scaled here, to
add up to Kish's (1965) effective sample size, sum(w)^2 / sum(w^2). A weighted count then varies
from sample to sample as a plain count of that size does, which is what scores and tests assume.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats
from beliefnet.data.chunks.open_table import BatchReader, OpenTable
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns.binning import binned
from beliefnet.data.columns.frames import ColumnBatch, find_column, height
from beliefnet.data.columns.numbers import measurements
from beliefnet.data.columns.rules import Rules

Weights: TypeAlias = str | ArrayLike | None

_ADDED = "\0weights"  # no table has a column of this name
# Rounding, so that the chunking changes no scaled weight, and equal ones become exactly 1.
_SCALE_DIGITS, _WEIGHT_DECIMALS = 12, 10


def with_weights(table: OpenTable, weights: Weights) -> tuple[OpenTable, str | None]:
    """A table that has the weights as a column, and that column's name.

    Its rules have a `survey_scale` if the weights are a survey's, which takes a pass over them.
    """
    table, name = _with_column(table, weights)
    rules = table.rules
    if name is None or rules.weighting == "counts" or rules.survey_scale is not None:
        return table, name
    totals, norms, fractions = zip(
        *stream(table, _with_height(table, name)).each(_sums, name, rules)
    )
    norm = math.hypot(*norms)
    if norm == 0 or not (any(fractions) or rules.weighting == "survey"):
        return as_counts(table), name
    scale = float(f"{math.fsum(totals) / norm / norm:.{_SCALE_DIGITS}g}")
    return replace(table, rules=replace(rules, survey_scale=scale)), name


def as_counts(table: OpenTable) -> OpenTable:
    """The table, with weights that count cases even if they have fractions, unless it says not."""
    return replace(table, rules=replace(table.rules, weighting=table.rules.weighting or "counts"))


def _with_height(table: OpenTable, name: str) -> list[str]:
    """The columns to read for the weights. An array needs another, which counts the rows."""
    return [table.names[0], name] if name == _ADDED else [name]


def _sums(batch: ColumnBatch, name: str, rules: Rules) -> tuple[float, float, bool]:
    """The weights' sum, their Euclidean norm, and whether any has a fraction."""
    weights = weights_of(batch, name, rules)
    assert weights is not None
    return weights.sum(), np.hypot.reduce(weights), bool((weights % 1).any())


def _with_column(table: OpenTable, weights: Weights) -> tuple[OpenTable, str | None]:
    if weights is None:
        return table, table.rules.weights
    if isinstance(weights, str | int | np.integer):
        return table, find_column(weights, table.names)
    array = np.asarray(weights)
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise DataError("the weights must be a column's name, or a number for each row")
    return replace(table, cut=partial(_cut_with_array, table, array)), _ADDED


def _cut_with_array(
    table: OpenTable, array: np.ndarray, columns: Sequence[str], cells: int
) -> Iterator[BatchReader]:
    start = 0
    for reader in table.cut([name for name in columns if name != _ADDED], cells):
        batch = reader()
        stop = start + height(batch)
        if stop <= len(array):
            yield partial(dict, batch | {_ADDED: array[start:stop]})
        start = stop
    if start != len(array):
        raise DataError(f"there are {len(array):,} weights for {start:,} rows")


def weights_of(batch: ColumnBatch, name: str | None, rules: Rules) -> Floats | None:
    if name is None:
        return None
    weights = np.array(measurements(batch[name], binned(name, [], dates=False), rules)[0], float)
    bad = weights[~(np.isfinite(weights) & (weights >= 0))]
    if len(bad):
        where = "the weights hold" if name == _ADDED else f"the weights in column {name!r} hold"
        what = "a gap or text" if np.isnan(bad[0]) else f"{bad[0]:g}"
        raise DataError(f"{where} {what}; each must be a number, zero or more")
    if rules.survey_scale is None:
        return weights
    return np.round(weights * rules.survey_scale, _WEIGHT_DECIMALS)
