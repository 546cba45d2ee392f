"""A column as its distinct values and each row's position among them: dictionary encoding.

Everything slow, such as matching a label to a state, is then done once for each distinct value.
"""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import polars as pl

from beliefnet.core import threads
from beliefnet.core.labels import label
from beliefnet.core.types import MAX_STATES, Codes, Label
from beliefnet.data.columns import keys
from beliefnet.data.columns.cell_types import as_text, measure
from beliefnet.data.columns.frames import ColumnArray, arrow_categories, is_a, series_of
from beliefnet.data.columns.numerals import is_whole

R = TypeVar("R")

_TINY = 24  # rows; up to this, Python is faster than the way into a kernel
_GATHERED = 100  # values; from this on, one `gather` is faster than indexing each
_ROWS_FOR_THREADS = 10_000  # with fewer rows or cells than these, threads cost more than they save
_CELLS_FOR_THREADS = 300_000

_COUNTING = np.arange(_TINY, dtype=np.int16)
_PLAIN = {pl.String, pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float64, pl.Null}


class Few(NamedTuple):
    values: list[Label | None]
    """They may repeat, and some may not occur. Position -1 is the last."""
    declared: bool = False
    """The values are the column's own categories, in their order."""
    enum: bool = False
    """The categories were listed by someone, and not collected from the cells."""
    ordered: bool = False
    """The column's type says that its categories are ranked."""


Factorised: TypeAlias = Few | pl.Series
"""A series stands for a column with many values, or with dates."""


def over_columns(work: Callable[[int], R], columns: int, rows: int) -> list[R]:
    """`work` for each column, on the threads if that pays."""
    if columns * rows < _CELLS_FOR_THREADS or rows < _ROWS_FOR_THREADS:
        return list(map(work, range(columns)))
    groups = threads.slices(columns, -(-columns // (2 * threads.count())))
    done = threads.in_order(lambda group: list(map(work, range(columns)[group])), groups)
    return [result for results in done for result in results]


def factorise(array: ColumnArray, positions: Codes) -> Factorised:
    """The column's values. If they are `Few`, each row's is written to `positions`."""
    if isinstance(array, pl.Series):
        return _from_polars(array, positions)
    if isinstance(array, np.ndarray):
        return _from_numpy(array, positions)
    if is_a(array, "pandas", "Categorical") and array.categories.dtype.kind not in "mM":
        return _from_categories(array.categories.tolist(), array.codes, positions, array)
    if is_a(array, "pandas.arrays", "ArrowExtensionArray"):
        return _from_arrow(array.__arrow_array__(), positions)
    if is_a(array, "pyarrow", "ChunkedArray"):
        return _from_arrow(array, positions)
    if is_a(array, "pandas.arrays", "NumpyExtensionArray"):
        return _from_numpy(np.asarray(array), positions)
    return _from_polars(series_of(array), positions)


def _from_categories(
    categories: Sequence[object], codes: np.ndarray, positions: Codes, array: ColumnArray
) -> Factorised:
    if len(categories) >= MAX_STATES:
        return _from_polars(series_of(array), positions)
    positions[:] = codes
    ordered = array.type.ordered if hasattr(array, "type") else array.ordered  # Arrow, or pandas
    return Few([*map(label, categories), None], declared=True, ordered=bool(ordered))


def _row_by_row(values: Sequence[object], positions: Codes) -> Few:
    positions[:] = _COUNTING[: len(values)]
    return Few([*map(label, values)])


def _from_enum(series: pl.Series, categories: pl.Series, positions: Codes) -> Few:
    values = [*categories.to_list(), None]
    if len(series) <= _TINY and len(values) <= _TINY:
        positions[:] = [-1 if v is None else values.index(v) for v in series.to_list()]
    else:
        codes = series.alias("").to_physical().to_numpy()
        positions[:] = np.fmax(codes, -1) if series.has_nulls() else codes  # null is NaN
    return Few(values, declared=True, enum=True)


def _from_polars(series: pl.Series, positions: Codes) -> Factorised:
    dtype = series.dtype
    if isinstance(dtype, pl.Enum):
        categories = dtype.categories
        if len(categories) < MAX_STATES:
            return _from_enum(series, categories, positions)
    kind = type(dtype)  # which is much quicker to compare
    if len(series) <= _TINY and kind in _PLAIN:
        return _row_by_row(series.to_list(), positions)
    series = series.alias("")
    if kind in (pl.Date, pl.Datetime):
        return series
    if kind is pl.Duration:
        series = measure(series)
    elif dtype.is_nested() or kind in (pl.Object, pl.Binary, pl.Time):
        return _from_polars(as_text(series), positions)
    elif kind is pl.Float32:
        series = as_decimals(series)
    firsts = keys.number_series(series, positions)
    if firsts is None:
        if dtype in (pl.Enum, pl.Categorical):
            return series.cast(pl.String)
        return series.cast(pl.Float64) if dtype == pl.Decimal else series
    if len(firsts) < _GATHERED:
        return Few([label(series[row]) for row in firsts.tolist()])
    return Few([*map(label, series.gather(firsts).to_list())])


def as_decimals(singles: pl.Series) -> pl.Series:
    """Single-precision floats as they were written: 0.1, and not 0.10000000149."""
    if is_whole(singles):
        return singles
    return singles.cast(pl.String).cast(pl.Float64)


def _from_numpy(array: np.ndarray, positions: Codes) -> Factorised:
    if array.dtype.kind not in "biufO" or array.dtype == np.float32:
        return _from_polars(series_of(array), positions)
    if len(array) <= _TINY:
        return _row_by_row(array.tolist(), positions)
    firsts = keys.number_array(array, positions)
    if firsts is not None:
        return Few([*map(label, array[firsts].tolist())])
    if array.dtype != object:
        return series_of(array)
    if "pandas" in sys.modules:  # equal values may be different objects
        try:
            codes, values = sys.modules["pandas"].factorize(array)
        except TypeError:  # cells that cannot be hashed, such as lists
            values = array
        if len(values) <= keys.FEW:
            positions[:] = codes
            return Few([*map(label, values.tolist()), None])
    return _from_polars(series_of(array), positions)


def _from_arrow(array: ColumnArray, positions: Codes) -> Factorised:
    declared = arrow_categories(array)
    if declared:
        return _from_categories(*declared, positions, array)
    if str(array.type) not in ("string", "large_string"):
        return _from_polars(series_of(array), positions)
    if len(array) <= _TINY:
        return _row_by_row(array.to_pylist(), positions)
    joined = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    firsts = keys.number_arrow_text(joined, positions)
    if firsts is None:
        return series_of(array)
    return Few([joined[row].as_py() for row in firsts.tolist()])
