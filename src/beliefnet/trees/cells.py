"""The contingency table of one column and the class, over the rows at one node.

A column's values are levels 1, 2, ..., with 0 for a gap. The cells are the weights of the
(level, class) pairs that occur, in that order, and a run is the cells of one level. They come from
a histogram if the column has few levels, and otherwise from sorting the rows.

An unsigned index spares Numba its test for a negative one. The kernels of trees use no slices and
no array methods, each of which takes tenths of a second to compile.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Codes, Floats, Ints

RADIX_BITS = 11  # the tally of a digit then stays in the first cache
_INSERTION_SORT = 24  # keys; up to here it beats the radix sort
_FREE_SLOTS, _SLOTS_PER_ROW = 24, 4  # a histogram up to this size is quicker than sorting


class Levels(NamedTuple):
    """The table, with the columns in rising order of their number of levels."""

    slots: NDArray[np.uint16]
    """The first columns, row by row, as levels that are offset by the column's start."""
    wide: NDArray[np.int32]
    """The codes of the other columns, column by column."""
    starts: Ints
    ordered: Bools
    absence: Bools
    """Whether the column says if another has a gap."""
    absences: int
    before: Ints
    """The column that is tested ahead of this one wherever it can be, or -1."""
    classes: Codes
    weights: Floats


class NodeRows(NamedTuple):
    """The rows at one node: `size` of them, from `begin` on in `rows` and `weights`."""

    rows: Ints
    weights: Floats
    labels: Ints
    """From 0 on: each row's class, numbered among the `classes` that occur here."""
    begin: int
    size: int
    classes: int
    total: float
    depth: int


class Cells(NamedTuple):
    """Room for one contingency table."""

    level: Ints
    """Of each run."""
    first: Ints
    """Run r has the cells first[r] : first[r + 1]."""
    label: Ints
    """The class of each cell."""
    mass: Floats


class Sorter(NamedTuple):
    keys: Ints
    """Shape (2, room): the keys to sort, and as much room again."""
    tally: Ints


@kernel(inline=True, linked=True)
def level_of(table: Levels, row: int, column: int) -> Any:
    narrow = table.slots.shape[1]
    if column < narrow:
        return table.slots[np.uint64(row), np.uint64(column)] - table.starts[np.uint64(column)]
    return table.wide[np.uint64(column - narrow), np.uint64(row)] + 1


@kernel(inline=True, linked=True)
def fill_histogram(table: Levels, node: NodeRows, histogram: Floats) -> int:
    """Count the narrowest columns by class and level, in one pass. Returns how many those are."""
    slots, starts = table.slots, table.starts
    narrow = 0
    for column in range(slots.shape[1]):
        size = (starts[column + 1] - starts[column]) * node.classes
        too_sparse = size > _FREE_SLOTS + _SLOTS_PER_ROW * node.size
        if too_sparse or starts[column + 1] * node.classes > len(histogram):
            break
        narrow += 1
    stride = starts[narrow]
    for slot in range(stride * node.classes):
        histogram[slot] = 0.0
    for i in range(node.size):
        row, weight = np.uint64(node.rows[node.begin + i]), node.weights[node.begin + i]
        base = np.uint64(node.labels[i] * stride)
        for j in range(np.uint64(narrow)):
            histogram[base + slots[row, j]] += weight
    return narrow


@kernel(inline=True, linked=True)
def cells_from_histogram(
    starts: Ints, histogram: Floats, classes: int, column: int, narrow: int, cells: Cells
) -> Any:
    """Returns the number of runs. To write empty cells over is quicker than to branch."""
    start, stride = starts[column], starts[narrow]
    runs = used = np.uint64(0)
    for slot in range(start + 1, starts[column + 1]):
        cells.level[runs], cells.first[runs] = slot - start, used
        before = used
        for c in range(classes):
            mass = histogram[np.uint64(c * stride + slot)]
            cells.label[used], cells.mass[used] = c, mass
            used += np.uint64(mass > 0)
        runs += np.uint64(used > before)
    cells.first[runs] = used
    return np.int64(runs)


@kernel(inline=True, linked=True)
def cells_by_sorting(
    table: Levels, node: NodeRows, column: int, sorter: Sorter, cells: Cells
) -> int:
    """Returns the number of runs. A key holds a row's level, class and place, from the top down."""
    keys = sorter.keys
    place_bits, class_bits = bits(node.size), bits(node.classes - 1)
    level_bits = bits(table.starts[column + 1] - table.starts[column])
    known = 0
    for i in range(node.size):
        level = level_of(table, node.rows[np.uint64(node.begin + i)], column)
        keys[0, np.uint64(known)] = (((level << class_bits) | node.labels[i]) << place_bits) | i
        known += level > 0
    side = sort(sorter, known, place_bits, level_bits + class_bits)
    runs = used = last = 0
    for i in range(known):
        cell = keys[side, i] >> place_bits
        place = keys[side, i] & ((1 << place_bits) - 1)
        if cell >> class_bits != last >> class_bits:
            cells.level[runs], cells.first[runs] = cell >> class_bits, used
            runs += 1
        if cell != last:
            cells.label[used], cells.mass[used] = cell & ((1 << class_bits) - 1), 0.0
            used += 1
        cells.mass[used - 1] += node.weights[np.uint64(node.begin + place)]
        last = cell
    cells.first[runs] = used
    return runs


@kernel(linked=True)
def sort(sorter: Sorter, n: int, low: int, width: int) -> int:
    """Radix sort of n keys, by `width` bits from `low` up. Returns the side that holds them."""
    keys, tally = sorter
    if n <= _INSERTION_SORT:
        for i in range(1, n):
            key, j = keys[0, i], i
            while j > 0 and keys[0, j - 1] > key:
                keys[0, j] = keys[0, j - 1]
                j -= 1
            keys[0, j] = key
        return 0
    widest = bits(n) + 1 if bits(n) < RADIX_BITS else RADIX_BITS
    passes = math.ceil(width / widest)
    digit = math.ceil(width / passes)
    mask = (1 << digit) - 1
    for step in range(passes):
        side, shift = step & 1, low + step * digit
        for d in range(mask + 1):
            tally[d] = 0
        for i in range(n):
            tally[np.uint64((keys[side, i] >> shift) & mask)] += 1
        total = 0
        for d in range(mask + 1):
            tally[d], total = total, total + tally[d]
        for i in range(n):
            key = keys[side, i]
            at = np.uint64((key >> shift) & mask)
            keys[1 - side, np.uint64(tally[at])] = key
            tally[at] += 1
    return passes & 1


@kernel(inline=True, linked=True)
def bits(number: int) -> int:
    return math.frexp(number + 0.0)[1]
