"""Row weights, from a column or from an array."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats
from beliefnet.data.chunks.open_table import BatchReader, OpenTable
from beliefnet.data.columns import cell_types
from beliefnet.data.columns.frames import ColumnBatch, find_column, height, series_of

Weights: TypeAlias = str | ArrayLike | None

_ADDED = "\0weights"  # no table has a column of this name


def with_weights(opened: OpenTable, weights: Weights) -> tuple[OpenTable, str | None]:
    """A table that has the weights as a column, and that column's name."""
    if weights is None:
        return opened, None
    if isinstance(weights, str):
        return opened, find_column(weights, opened.names)
    array = np.asarray(weights)
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise DataError("the weights must be a column's name, or a number for each row")
    return replace(opened, cut=partial(_cut_with_array, opened, array)), _ADDED


def _cut_with_array(
    opened: OpenTable, array: np.ndarray, columns: Sequence[str], cells: int
) -> Iterator[BatchReader]:
    start = 0
    for part in opened.cut([name for name in columns if name != _ADDED], cells):
        piece = part()
        rows = slice(start, start := start + height(piece))
        if start <= len(array):
            yield partial(dict, piece | {_ADDED: array[rows]})
    if start != len(array):
        raise DataError(f"there are {len(array):,} weights for {start:,} rows")


def weights_of(piece: ColumnBatch, name: str | None, rules: cell_types.Rules) -> Floats | None:
    if name is None:
        return None
    values = series_of(piece[name])
    if not values.dtype.is_numeric() and values.dtype != pl.Boolean:
        values = cell_types.read(values.cast(pl.String), name, rules, dates=False)
    weights = values.cast(pl.Float64).to_numpy(writable=True)
    if len(bad := weights[~(np.isfinite(weights) & (weights >= 0))]):
        where = "the weights hold" if name == _ADDED else f"the weights in column {name!r} hold"
        what = "a gap or text" if np.isnan(bad[0]) else f"{bad[0]:g}"
        raise DataError(f"{where} {what}; each must be a number, zero or more")
    return weights
