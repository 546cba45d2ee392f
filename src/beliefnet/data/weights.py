"""Row weights, from a column or from an array."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats
from beliefnet.data.chunks.open_table import BatchReader, OpenTable
from beliefnet.data.columns.binning import binned
from beliefnet.data.columns.frames import ColumnBatch, find_column, height
from beliefnet.data.columns.numbers import measurements
from beliefnet.data.columns.rules import Rules

Weights: TypeAlias = str | ArrayLike | None

_ADDED = "\0weights"  # no table has a column of this name


def with_weights(table: OpenTable, weights: Weights) -> tuple[OpenTable, str | None]:
    """A table that has the weights as a column, and that column's name."""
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
    return weights
