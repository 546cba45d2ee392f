"""A column as its distinct values and each row's position among them.

Everything slow, such as matching a label to a state, is then done once per distinct value. Rows
are told apart by a 64-bit key: a number's bits, an object's address, or a hash of the text.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beliefnet.core import threads
from beliefnet.core.jit import kernel
from beliefnet.core.labels import label
from beliefnet.core.types import MAX_STATES, Codes, Ints, Label
from beliefnet.data.columns.cell_types import is_whole
from beliefnet.data.columns.frames import Array, arrow_categories, is_a, series_of

R = TypeVar("R")

_FEW = 1024  # distinct values; past this, Polars is faster than a loop over them
_SLOT_BITS = 12
_TINY = 24  # rows; up to this, Python is faster than the way into a kernel
_COUNTING = np.arange(_TINY, dtype=np.int16)
_CELLS_FOR_THREADS = 300_000
_PLAIN = {pl.String, pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float64, pl.Null}


class Few(NamedTuple):
    values: list[Label | None]
    """They may repeat, and some may not occur. Position -1 is the last."""
    declared: bool = False
    """The values are the column's own categories, in their order."""
    enum: bool = False
    """The categories were listed by someone, and not collected from the cells."""


Column = Few | pl.Series
"""A series stands for a column with many values, or with dates."""


def over_columns(work: Callable[[int], R], columns: int, rows: int) -> list[R]:
    """`work` for each column, on the threads if that pays."""
    if columns * rows < _CELLS_FOR_THREADS or rows < 10_000:
        return list(map(work, range(columns)))
    groups = threads.slices(columns, -(-columns // (2 * threads.count())))
    done = threads.in_order(lambda group: list(map(work, range(columns)[group])), groups)
    return [result for results in done for result in results]


def factorise(array: Array, positions: Codes) -> Column:
    """The column's values. If they are `Few`, each row's is written to `positions`."""
    if isinstance(array, pl.Series):
        return _from_polars(array, positions)
    if isinstance(array, np.ndarray):
        return _from_numpy(array, positions)
    if is_a(array, "pandas", "Categorical"):
        if array.categories.dtype.kind not in "mM":
            return _from_categories(array.categories.tolist(), array.codes, positions, array)
        array = np.asarray(array)
    elif is_a(array, "pandas.arrays", "ArrowExtensionArray"):
        return _from_arrow(array.__arrow_array__(), positions)
    elif is_a(array, "pyarrow", "ChunkedArray"):
        return _from_arrow(array, positions)
    elif is_a(array, "pandas.arrays", "NumpyExtensionArray"):
        return _from_numpy(np.asarray(array), positions)
    elif array.dtype.kind in "biuf":  # a pandas array with a mask
        numbers = pl.Series(array.to_numpy(array.dtype.type, na_value=array.dtype.type(0)))
        return _from_polars(numbers.set(pl.Series(np.asarray(array.isna())), None), positions)
    return _from_polars(series_of(array), positions)


def _from_categories(
    categories: Sequence[object], codes: np.ndarray, positions: Codes, array: Array
) -> Column:
    if len(categories) >= MAX_STATES:
        return _from_polars(series_of(array), positions)
    positions[:] = codes
    return Few([*map(label, categories), None], declared=True)


def _row_by_row(values: Sequence[object], positions: Codes) -> Few:
    positions[:] = _COUNTING[: len(values)]
    return Few([*map(label, values)])


def _from_polars(series: pl.Series, positions: Codes) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pl.Enum) and len(categories := dtype.categories) < MAX_STATES:
        values = [*categories.to_list(), None]
        if len(series) <= _TINY and len(values) <= _TINY:
            positions[:] = [-1 if v is None else values.index(v) for v in series.to_list()]
        else:
            codes = series.alias("").to_physical().to_numpy()
            positions[:] = np.fmax(codes, -1) if series.has_nulls() else codes  # null is NaN
        return Few(values, declared=True, enum=True)
    if len(series) <= _TINY and type(dtype) in _PLAIN:
        return _row_by_row(series.to_list(), positions)
    series = series.alias("")
    if dtype.is_temporal() or dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        if dtype in (pl.Date, pl.Datetime):
            return series
        if dtype != pl.Duration:
            return _from_numpy(np.array([*map(label, series.to_list())], object), positions)
        series = series.dt.total_microseconds() / 1e6
    if dtype == pl.Float32 and not is_whole(series.fill_nan(None)):
        series = series.cast(pl.String).cast(pl.Float64)  # 0.1, and not 0.10000000149
    firsts = _number(series.hash().to_numpy(), positions)
    if firsts is not None:  # `gather` pays only for many values
        few = map(series.__getitem__, firsts.tolist())
        return Few([*map(label, few if len(firsts) < 100 else series.gather(firsts).to_list())])
    if dtype in (pl.Enum, pl.Categorical):
        return series.cast(pl.String)
    return series.cast(pl.Float64) if dtype == pl.Decimal else series


def _from_numpy(array: np.ndarray, positions: Codes) -> Column:
    kind = array.dtype.kind
    if kind not in "biufO" or array.dtype == np.float32:
        return _from_polars(series_of(array), positions)
    if len(array) <= _TINY:
        return _row_by_row(array.tolist(), positions)
    if kind == "O":
        array = np.ascontiguousarray(array)
        addresses = (ctypes.c_size_t * len(array)).from_address(array.ctypes.data)
        keys = np.frombuffer(memoryview(addresses), np.uintp).astype(np.uint64, copy=False)
    else:
        keys = np.ascontiguousarray(array, np.float64 if kind == "f" else np.int64).view(np.uint64)
    firsts = _number(keys, positions)
    if firsts is not None:
        return Few([*map(label, array[firsts].tolist())])
    if kind == "O" and "pandas" in sys.modules:  # equal values may be different objects
        try:
            codes, values = sys.modules["pandas"].factorize(array)
        except TypeError:  # cells that cannot be hashed, such as lists
            return series_of(array)
        if len(values) <= _FEW:
            positions[:] = codes
            return Few([*map(label, values.tolist()), None])
    return series_of(array)


def _from_arrow(array: Array, positions: Codes) -> Column:
    if declared := arrow_categories(array):
        return _from_categories(*declared, positions, array)
    offset_type = {"string": np.int32, "large_string": np.int64}.get(str(array.type))
    if offset_type is None:
        return _from_polars(series_of(array), positions)
    if len(array) <= _TINY:
        return _row_by_row(array.to_pylist(), positions)
    whole = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    valid, offsets, data = whole.buffers()
    ends = np.frombuffer(offsets, offset_type)[whole.offset :][: len(whole) + 1]
    text = np.frombuffer(data or b"", np.uint8)
    valid = np.frombuffer(valid if whole.null_count else b"", np.uint8)
    keys = np.empty(len(whole), np.uint64)
    ends = _frozen(ends.astype(np.int64, copy=False))
    _hash_text(ends, _frozen(text), _frozen(valid), whole.offset, keys)
    firsts = _number(keys, positions)
    if firsts is None:
        return series_of(array)
    return Few([whole[row].as_py() for row in firsts.tolist()])


def _frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, since Numba compiles a kernel again for writable arrays."""
    view = array.view()
    view.flags.writeable = False
    return view


def _number(keys: NDArray[np.uint64], positions: Codes) -> Ints | None:
    """The first row of each distinct key, unless there are too many."""
    firsts = np.empty(_FEW, np.int64)
    slots = np.zeros(2 << _SLOT_BITS, np.uint64)
    count = _number_keys(_frozen(keys), slots, firsts, positions)
    return None if count < 0 else firsts[:count]


@kernel
def _number_keys(
    keys: NDArray[np.uint64], slots: NDArray[np.uint64], firsts: Ints, positions: Codes
) -> int:
    """Open addressing. A slot is a key and its position plus one, with 0 for a free slot."""
    count = 0
    one, two, mask = np.uint64(1), np.uint64(2), np.uint64((2 << _SLOT_BITS) - 1)
    for row in range(len(keys)):
        key = keys[row]
        mixed = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        slot = (mixed >> np.uint64(64 - _SLOT_BITS)) * two
        while slots[slot + one] != 0 and slots[slot] != key:
            slot = (slot + two) & mask
        if slots[slot + one] == 0:
            if count == len(firsts):
                return -1
            firsts[count] = row
            count += 1
            slots[slot], slots[slot + one] = key, count
        positions[row] = slots[slot + one] - one
    return count


@kernel
def _hash_text(
    ends: Ints,
    text: NDArray[np.uint8],
    valid: NDArray[np.uint8],
    offset: int,
    keys: NDArray[np.uint64],
) -> None:
    """Mix each string in, eight bytes at a time. The eight loads of a word compile to one.

    `valid` is Arrow's bitmap, or empty. A null is hashed as the empty text, which is a gap too.
    """
    for row in range(len(keys)):
        at, left = np.uint64(ends[row]), ends[row + 1] - ends[row]
        if len(valid):
            bit = np.uint64(offset + row)
            left *= np.int64(valid[bit >> np.uint64(3)] >> (bit & np.uint64(7))) & 1
        key = np.uint64(left) * np.uint64(0x9E3779B97F4A7C15)
        while True:
            word = np.uint64(0)
            if at + np.uint64(8) <= np.uint64(len(text)):
                for i in range(8):
                    word |= np.uint64(text[at + np.uint64(i)]) << np.uint64(8 * i)
                half = np.uint64(4 * min(left, 8))  # in two steps: a shift by 64 is undefined
                word &= ((np.uint64(1) << half) << half) - np.uint64(1)
            else:
                for i in range(left):
                    word |= np.uint64(text[at + np.uint64(i)]) << np.uint64(8 * i)
            key = (key ^ word) * np.uint64(0xBF58476D1CE4E5B9)
            key ^= key >> np.uint64(29)
            at, left = at + np.uint64(8), left - 8
            if left <= 0:
                break
        keys[row] = key


@kernel
def count_positions(positions: Codes, size: int) -> Ints:
    """How often each position occurs. Four tallies take turns, so that equal rows do not wait."""
    lanes = np.zeros(4 * (size + 1), np.int64)
    for row in range(len(positions)):
        lanes[np.uint32(4 * (positions[row] + 1) + (row & 3))] += 1
    counts = np.zeros(size, np.int64)
    for i in range(len(lanes) if size else 0):
        counts[i // 4 - 1] += lanes[i]
    return counts


@kernel
def translate(positions: Codes, lookup: Codes, codes: Codes) -> None:
    """`codes = lookup[positions]`, where `lookup` has its last entry in front as well."""
    for row in range(len(positions)):
        codes[row] = lookup[np.uint32(positions[row] + 1)]
