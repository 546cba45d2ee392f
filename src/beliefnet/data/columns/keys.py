"""Numbering the distinct cells of a column at a few nanoseconds a row.

Rows are told apart by keys that equal values need not share, but different values never do: a
number's bits, an object's address, or the bytes of text. Each function writes every row's position,
and returns the first row of each key, or None if there are more than `FEW`. The libraries' own
encoders take two to four times as long.
"""

import ctypes
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beliefnet.core.arrays import frozen
from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Codes, Ints

Keys: TypeAlias = NDArray[np.uint64]
Bytes: TypeAlias = NDArray[np.uint8]

FEW = 1024  # distinct keys; past this, Polars is faster than a loop over them
_SLOT_BITS = 12  # so that the table is at most a quarter full
_INLINE_BYTES = 12  # text that Arrow's 16-byte string view holds in itself
_PACKED_BYTES = 63  # every row pays for the longest text, so past this Polars is faster
_LISTED = 3000  # rows; up to this, a dict is faster than hashing and comparing in Polars
_NULL = "\0null\0"  # stands in for a null, whose view may hold anything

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
    if series.dtype == pl.String:
        filled = series.fill_null(_NULL) if series.has_nulls() else series
        firsts = _number_short_text(filled.rechunk().__arrow_c_stream__(), positions)
        if firsts is not None:
            return firsts
    elif not series.has_nulls() and series.dtype in (pl.Int64, pl.Int32, pl.Float64, pl.Boolean):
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


def _number_short_text(capsule: object, positions: Codes) -> Ints | None:
    """Polars keeps text as string views, which are exact keys where no text is long."""
    stream = _capsule_pointer(capsule, b"arrow_array_stream")
    array = _ArrowArray()
    if _ArrowStream.from_address(stream).get_next(stream, ctypes.byref(array)) or not array.release:
        return None
    try:
        views = _view(array.buffers[1] + 16 * array.offset, 2 * array.length, np.uint64)
        if array.length != len(positions) or views.view(np.uint32)[::4].max() > _INLINE_BYTES:
            return None
        return _number(views, 2, positions)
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
    longest = int(np.diff(starts).max())
    if longest > _PACKED_BYTES:
        return number_series(pl.Series(array), positions)
    width = longest // 8 + 1
    keys = np.empty(width * len(array), np.uint64)
    _pack_text(starts, text, valid, array.offset, width, keys)
    return _number(keys, width, positions)


def _view(address: int, length: int, dtype: type) -> Array:
    memory = ctypes.c_char * (length * np.dtype(dtype).itemsize)
    return np.frombuffer(memory.from_address(address), dtype)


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


@kernel(inline=True)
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


@kernel
def _pack_text(
    starts: Ints, text: Bytes, valid: Bytes, offset: int, width: int, keys: Keys
) -> None:
    """Each row's bytes, then zeros, and in the last byte their count plus one, or 0 for a null.

    `valid` is Arrow's bitmap, or empty.
    """
    for row in range(len(starts) - 1):
        present = np.int64(1)
        if len(valid):
            bit = np.uint64(offset + row)
            present = np.int64(valid[bit >> np.uint64(3)] >> (bit & np.uint64(7))) & 1
        length = (starts[row + 1] - starts[row]) * present
        for word in range(width):
            at = np.uint64(starts[row] + 8 * word)
            left = np.uint64(max(0, min(length - 8 * word, 8)))
            key = np.uint64(0)
            if at + np.uint64(8) <= np.uint64(len(text)):
                for i in range(8):  # these eight loads compile to one
                    key |= np.uint64(text[at + np.uint64(i)]) << np.uint64(8 * i)
                half = np.uint64(4) * left  # in two steps: a shift by 64 is undefined
                key &= ((np.uint64(1) << half) << half) - np.uint64(1)
            else:
                for i in range(left):
                    key |= np.uint64(text[at + np.uint64(i)]) << np.uint64(8 * i)
            keys[np.uint64(row * width + word)] = key
        keys[np.uint64(row * width + width - 1)] |= np.uint64((length + present) << 56)


@kernel
def count_positions(positions: Codes, size: int) -> Ints:
    """How often each position occurs. Four counters take turns, so that equal rows do not wait."""
    lanes = np.zeros(4 * (size + 1), np.int64)
    for row in range(len(positions)):
        lanes[np.uint32(4 * (positions[row] + 1) + (row & 3))] += 1
    counts = np.zeros(size, np.int64)
    if size:
        for i in range(len(lanes)):
            counts[i // 4 - 1] += lanes[i]  # position -1 is the last
    return counts


@kernel
def translate(positions: Codes, lookup: Codes, codes: Codes) -> None:
    """`codes = lookup[positions]`, where `lookup` has its last entry in front as well."""
    for row in range(len(positions)):
        codes[row] = lookup[np.uint32(positions[row] + 1)]
