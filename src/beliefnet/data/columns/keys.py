"""Numbering the distinct cells of a column at a few nanoseconds a row.

Rows are told apart by keys that equal values need not share, but different values never do: a
number's bits, an object's address, or the bytes of text. Each function writes every row's position,
and returns the first row of each key, or None if there are more than `FEW`. The libraries' own
encoders take two to four times as long.
"""

import ctypes
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beliefnet.core.arrays import frozen
from beliefnet.core.jit import expect_steps, kernel
from beliefnet.core.types import Array, Codes, Ints

Keys: TypeAlias = NDArray[np.uint64]
Bytes: TypeAlias = NDArray[np.uint8]

FEW = 1024  # distinct keys; past this, Polars is faster than a loop over them
_SLOT_BITS = 12  # so that the table is at most a quarter full
_INLINE_BYTES = 12  # text that Arrow's 16-byte string view holds in itself
_PACKED_BYTES = 63  # every row pays for the longest text, so past this Polars is faster
_STEPS_PER_CELL = 8
_LISTED = 3000  # rows; up to this, a dict is faster than hashing and comparing in Polars

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_Get = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_Release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _ArrowStream(ctypes.Structure):
    """The start of `ArrowArrayStream`, from Arrow's C stream interface."""

    _fields_ = (("get_schema", _Get), ("get_next", _Get))


class _ArrowArray(ctypes.Structure):
    """`ArrowArray`, from Arrow's C data interface."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("length", "nulls", "offset", "count", "n_children")),
        ("buffers", ctypes.POINTER(ctypes.c_void_p)),
        ("children", ctypes.c_void_p),
        ("dictionary", ctypes.c_void_p),
        ("release", _Release),
        ("private_data", ctypes.c_void_p),
    )


def expect_cells(cells: int) -> None:
    """Say how many cells are about to be numbered, in case that is too many to interpret."""
    expect_steps(_number_keys, _STEPS_PER_CELL * cells)


def number_array(array: Array, positions: Codes) -> Ints | None:
    """For numbers, Booleans or objects."""
    if array.dtype == object:
        array = np.ascontiguousarray(array)
        keys = _view(array.ctypes.data, len(array), np.uintp).astype(np.uint64, copy=False)
    else:
        wide = np.float64 if array.dtype.kind == "f" else np.int64
        keys = np.ascontiguousarray(array, wide).view(np.uint64)
    return _number(keys, 1, positions)


def number_series(series: pl.Series, positions: Codes) -> Ints | None:
    """For any Polars column that can be hashed."""
    kind = type(series.dtype)
    if kind is pl.String:
        firsts = _number_views(series.rechunk().__arrow_c_stream__(), positions)
        if firsts is not None:
            return firsts
    elif kind in (pl.Int64, pl.Int32, pl.Float64, pl.Boolean) and not series.has_nulls():
        return number_array(series.to_numpy(), positions)
    if len(series) <= _LISTED:
        return _number_list(series.to_list(), positions)
    firsts = _number(series.hash().to_numpy(), 1, positions)
    # Different values may share a hash, so each row is compared with the first of its kind.
    if firsts is None or not series.gather(firsts).gather(positions.view(np.uint16)).equals(series):
        return None
    return firsts


def _number_list(values: list[object], positions: Codes) -> Ints | None:
    found: dict[object, int] = {}
    rows = [found.setdefault(value, row) for row, value in enumerate(values)]
    return number_array(np.array(rows), positions)


def _number_views(capsule: object, positions: Codes) -> Ints | None:
    """For a Polars column of text; also None if some text is too long.

    Its buffers are a bitmap, a 16-byte view for each row, the long texts, and their buffers' sizes.
    """
    rows = len(positions)
    stream = _capsule_pointer(capsule, b"arrow_array_stream")
    array = _ArrowArray()
    if _ArrowStream.from_address(stream).get_next(stream, ctypes.byref(array)) or not array.release:
        return None
    try:
        if array.length != rows:
            return None
        bitmap, first_view, *texts, sizes = (at or 0 for at in array.buffers[: array.count])
        valid = _view(bitmap, (array.offset + rows + 7) // 8 if array.nulls else 0, np.uint8)
        views = _view(first_view + 16 * array.offset, 2 * rows, np.uint64)
        longest = int(views.view(np.uint32)[::4].max())
        if longest > _PACKED_BYTES:
            return None
        if longest <= _INLINE_BYTES and not array.nulls:
            return _number(views, 2, positions)
        # One array spans all the buffers of text. What lies between them is never read.
        starts = np.array(texts, np.int64)
        low = min(texts, default=0)
        high = int((starts + _view(sizes, len(texts), np.int64)).max(initial=low))
        width = 2 if longest <= _INLINE_BYTES else 1 + -(-longest // 8)
        keys = np.empty(width * rows, np.uint64)
        text = _view(low, high - low, np.uint8)
        _pack_views(views, text, starts - low, valid, array.offset, width, keys)
        return _number(keys, width, positions)
    finally:
        array.release(ctypes.byref(array))


def number_arrow_text(array: Any, positions: Codes) -> Ints | None:
    """For a pyarrow array of type string or large_string."""
    valid, offsets, data = array.buffers()
    offset_type = np.int32 if str(array.type) == "string" else np.int64
    bounds: Array = np.frombuffer(offsets, offset_type)[array.offset :][: len(array) + 1]
    starts = frozen(bounds.astype(np.int64, copy=False))
    text = frozen(np.frombuffer(data or b"", np.uint8))
    valid = frozen(np.frombuffer(valid if array.null_count else b"", np.uint8))
    longest = _longest(starts)
    if longest > _PACKED_BYTES:
        return number_series(pl.Series(array), positions)
    width = longest // 8 + 1
    keys = np.empty(width * len(array), np.uint64)
    _pack_text(starts, text, valid, array.offset, width, keys)
    return _number(keys, width, positions)


def _view(address: int, length: int, dtype: type) -> Array:
    """A read-only array over memory that somebody else owns."""
    if not length:
        return frozen(np.empty(0, dtype))
    layout = {"data": (address, True), "shape": (length,), "typestr": np.dtype(dtype).str}
    return np.asarray(SimpleNamespace(__array_interface__=layout))


def _number(keys: Keys, width: int, positions: Codes) -> Ints | None:
    firsts = np.empty(FEW, np.int64)
    slots = np.zeros(1 << _SLOT_BITS, np.int16)
    count = _number_keys(frozen(keys), width, slots, firsts, positions)
    return None if count < 0 else firsts[:count]


@kernel
def _number_keys(keys: Keys, width: int, slots: Codes, firsts: Ints, positions: Codes) -> int:
    if width == 1:  # a constant width unrolls the loops over words
        return _probe(keys, 1, slots, firsts, positions)
    if width == 2:
        return _probe(keys, 2, slots, firsts, positions)
    return _probe(keys, width, slots, firsts, positions)


@kernel(inline=True, linked=True)
def _probe(keys: Keys, width: int, slots: Codes, firsts: Ints, positions: Codes) -> int:
    """Open addressing, for keys of `width` words. A slot is a position plus one, or else 0."""
    count = 0
    for row in range(len(positions)):
        mixed = np.uint64(0)
        for word in range(width):
            mixed ^= keys[np.uint64(row * width + word)]
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        slot = mixed >> np.uint64(64 - _SLOT_BITS)
        while slots[slot] != 0:
            first = firsts[np.uint64(slots[slot] - 1)]
            differing = np.uint64(0)
            for word in range(width):
                own = keys[np.uint64(row * width + word)]
                differing |= own ^ keys[np.uint64(first * width + word)]
            if not differing:
                break
            slot = (slot + np.uint64(1)) & np.uint64((1 << _SLOT_BITS) - 1)
        if slots[slot] == 0:
            if count == len(firsts):
                return -1
            firsts[count] = row
            count += 1
            slots[slot] = count
        positions[row] = slots[slot] - 1
    return count


@kernel(inline=True, linked=True)
def _is_valid(valid: Bytes, row: int) -> int:
    """1 unless the row is null. `valid` is Arrow's bitmap, or empty."""
    if not len(valid):
        return 1
    bit = np.uint64(row)
    return np.int64(valid[bit >> np.uint64(3)] >> (bit & np.uint64(7))) & 1  # type: ignore[return-value]


@kernel(inline=True, linked=True)
def _word_at(text: Bytes, at: np.uint64) -> np.uint64:
    word = np.uint64(0)
    for i in range(8):  # these eight loads compile to one
        word |= np.uint64(text[at + np.uint64(i)]) << np.uint64(8 * i)
    return word


@kernel
def _pack_views(
    views: Keys, text: Bytes, starts: Ints, valid: Bytes, offset: int, width: int, keys: Keys
) -> None:
    """A short text's view is its key. A long one's is its length, then its bytes in words.

    The last words overlap, so as to end where the text does. A null's key is all ones.
    """
    for row in range(len(views) // 2):
        head, tail = views[np.uint64(2 * row)], views[np.uint64(2 * row + 1)]
        null = np.uint64(_is_valid(valid, offset + row) - 1)
        length = np.int64(head & ~null & np.uint64(0xFFFFFFFF))
        place = np.uint64(row * width)
        if length <= _INLINE_BYTES:
            keys[place] = head | null
            for word in range(1, width):
                keys[place + np.uint64(word)] = tail | null
        else:
            start = starts[tail & np.uint64(0xFFFFFFFF)] + np.int64(tail >> np.uint64(32))
            keys[place] = length
            for word in range(1, width):
                at = np.uint64(start + min(8 * (word - 1), length - 8))
                keys[place + np.uint64(word)] = _word_at(text, at)


@kernel
def _longest(starts: Ints) -> int:
    longest = 0
    for row in range(len(starts) - 1):
        longest = max(longest, starts[row + 1] - starts[row])
    return longest


@kernel
def _pack_text(
    starts: Ints, text: Bytes, valid: Bytes, offset: int, width: int, keys: Keys
) -> None:
    """Each row's bytes, then zeros, and in the last byte their count plus one, or 0 for a null."""
    for row in range(len(starts) - 1):
        present = _is_valid(valid, offset + row)
        length = (starts[row + 1] - starts[row]) * present
        for word in range(width):
            at = np.uint64(starts[row] + 8 * word)
            left = np.uint64(max(0, min(length - 8 * word, 8)))
            key = np.uint64(0)
            if at + np.uint64(8) <= np.uint64(len(text)):
                key = _word_at(text, at)
                half = np.uint64(4) * left  # in two steps: a shift by 64 is undefined
                key &= ((np.uint64(1) << half) << half) - np.uint64(1)
            else:
                for i in range(left):
                    key |= np.uint64(text[at + np.uint64(i)]) << np.uint64(8 * i)
            keys[np.uint64(row * width + word)] = key
        keys[np.uint64(row * width + width - 1)] |= np.uint64((length + present) << 56)


def count_positions(positions: Codes, size: int) -> Ints:
    """How often each position occurs. Position -1 is the last."""
    counts = np.zeros(size, np.int64)
    if size:
        _count(positions, np.zeros(4 * (size + 1), np.int64), counts)
    return counts


@kernel
def _count(positions: Codes, lanes: Ints, counts: Ints) -> None:
    """Four counters take turns, so that equal rows do not wait for each other."""
    for row in range(len(positions)):
        lanes[np.uint32(4 * (positions[row] + 1) + (row & 3))] += 1
    for i in range(len(lanes)):
        counts[i // 4 - 1] += lanes[i]


@kernel
def translate(positions: Codes, lookup: Codes, codes: Codes) -> None:
    """`codes = lookup[positions]`, where `lookup` has its last entry in front as well."""
    for row in range(len(positions)):
        codes[row] = lookup[np.uint32(positions[row] + 1)]
