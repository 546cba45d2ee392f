"""Choosing a node's test by information gain or gain ratio, as in C4.5 (Quinlan, 1993).

A column's values are levels 1, 2, ..., with 0 for a gap. For a node and a column, the cells are the
weights of the (level, class) pairs that occur, in that order, and a run is the cells of one level.
Fits are log-likelihoods.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Codes, Floats, Ints

# The rows of `Scratch.ints`. By run: its level, its first cell, and its branch; the runs in the
# order of a sweep. By cell: its class. By row: its class among those at the node. Two for sorting.
LEVEL, RUN, BRANCH, ORDER, CLASS, OWN, KEYS, SPARE, INT_ROWS = range(9)
# The rows of `Scratch.reals`. By cell: its weight. By class: the weight with no gap, that before a
# cut, and its term of the fit. By column: its test's worth and split information. Two by branch.
MASS, KNOWN, LEFT, TERM, WORTH, SPREAD, SHARE, OWED, REAL_ROWS = range(9)

EPS = 1e-9  # relative; less is rounding
RADIX_BITS = 11  # the tally of a digit then stays in the first cache
_INSERTION_SORT = 24  # keys; up to here it beats the radix sort
_FREE_SLOTS, _SLOTS_PER_ROW = 24, 4  # a histogram up to this size is quicker than sorting
_ORDERINGS = 8  # states are ordered by their share of at most this many classes
_SHARE_BITS = 29  # of such a share, as a key
_FREE_CHOICES = 3.0  # a column that offers more than e^3 tests is handicapped by the excess
_FALSE_ALARMS = 0.01  # at most, the chance that gaps which fall at random are tested at one depth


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


class GrowthOptions(NamedTuple):
    ratio: bool = False
    multiway: bool = False
    min_leaf: float = 1.0
    max_depth: int = 1 << 62
    min_fraction: float = 1 / 64
    """A row with a gap is not divided into parts that are lighter on average."""


class Scratch(NamedTuple):
    ints: Ints
    reals: Floats
    tally: Ints
    histogram: Floats
    logs: Floats
    """x log x for small whole numbers."""


class NodeRows(NamedTuple):
    rows: Ints
    weights: Floats
    classes: int
    """The number of those that occur."""
    total: float
    depth: int


class BestTest(NamedTuple):
    """A column's best test. Its cells and each run's BRANCH are in the scratch space."""

    runs: int
    branches: int
    """0 if no test is allowed."""
    gain: float
    choices: float
    """The log of the number of tests that it was picked from."""
    information: float


@kernel(helper=True)
def choose(
    table: Levels, options: GrowthOptions, scratch: Scratch, node: NodeRows
) -> tuple[int, BestTest]:
    """The column of a node's best test, or -1; and the test."""
    reals, columns = scratch.reals, len(table.ordered)
    narrow = _fill_histogram(table, scratch, node)
    tested, best, worths = 0, -1, 0.0
    for column in range(columns):
        split = _best_split(table, options, scratch, node, column, narrow)
        reals[WORTH, column] = -np.inf
        if split.branches and (
            not table.absence[column] or _absence_predicts(table, scratch, node, column, split.gain)
        ):
            worth = split.gain - max(split.choices - _FREE_CHOICES, 0.0)
            reals[WORTH, column], reals[SPREAD, column] = worth, split.information
            tested += 1
            worths += worth
            if best < 0 or worth > reals[WORTH, best] + EPS * node.total:
                best = column
    if best < 0:
        return best, BestTest(0, 0, 0.0, 0.0, 0.0)
    if options.ratio:  # among tests of at least average worth
        top = 0.0
        for column in range(columns):
            worth = reals[WORTH, column]
            if worth >= worths / tested - EPS and worth / reals[SPREAD, column] > top + EPS:
                best, top = column, worth / reals[SPREAD, column]
    earlier = table.before[best]
    while earlier >= 0:
        if reals[WORTH, earlier] > -np.inf:
            best = earlier
        earlier = table.before[earlier]
    runs, branches, gain, choices, spread = _best_split(table, options, scratch, node, best, narrow)
    return best, BestTest(runs, branches, gain, choices + math.log(tested), spread)


@kernel(helper=True)
def _absence_predicts(
    table: Levels, scratch: Scratch, node: NodeRows, column: int, gain: float
) -> bool:
    """A G-test, with Laurent and Massart's (2000) bound on the tail of chi-square.

    Only whole rows count. Those that a gap has divided above differ from the others of their
    branch whatever the reason for the gap.
    """
    ints, reals, _, _, logs = scratch
    surprise = math.log(table.absences / _FALSE_ALARMS) + node.depth * math.log(2)
    degrees = node.classes - 1
    needed = degrees / 2 + math.sqrt(degrees * surprise) + surprise
    if gain <= needed:
        return False
    present, absent = reals[KNOWN][: node.classes], reals[LEFT][: node.classes]
    present[:] = absent[:] = 0.0
    for i, row in enumerate(node.rows):
        if node.weights[i] == table.weights[row]:
            counts = present if level_of(table, row, column, table.starts[column]) == 1 else absent
            counts[ints[OWN, i]] += node.weights[i]
    gain = _entropy(present.sum(), absent.sum(), logs)
    for c in range(node.classes):
        gain -= _entropy(present[c], absent[c], logs)
    return gain > needed


@kernel(inline=True, helper=True)
def _entropy(a: float, b: float, logs: Floats) -> float:
    """Of a division of a + b rows, in all."""
    return _xlogx(a + b, logs) - _xlogx(a, logs) - _xlogx(b, logs)


@kernel(inline=True, helper=True)
def _fill_histogram(table: Levels, scratch: Scratch, node: NodeRows) -> int:
    """Count the narrowest columns by class and level, in one pass. Returns how many those are."""
    slots, starts, histogram = table.slots, table.starts, scratch.histogram
    n, k = len(node.rows), node.classes
    narrow = 0
    while (
        narrow < slots.shape[1]
        and (starts[narrow + 1] - starts[narrow]) * k <= _FREE_SLOTS + _SLOTS_PER_ROW * n
        and starts[narrow + 1] * k <= len(histogram)
    ):
        narrow += 1
    stride = starts[narrow]
    for slot in range(stride * k):
        histogram[slot] = 0.0
    for i in range(n):
        row, weight = np.uint64(node.rows[i]), node.weights[i]
        base = np.uint64(scratch.ints[OWN, i] * stride)
        for j in range(np.uint64(narrow)):
            histogram[base + slots[row, j]] += weight
    return narrow


@kernel(inline=True, helper=True)
def _best_split(
    table: Levels,
    options: GrowthOptions,
    scratch: Scratch,
    node: NodeRows,
    column: int,
    narrow: int,
) -> BestTest:
    if column < narrow:
        runs = _cells_from_histogram(table.starts, scratch, node.classes, column, narrow)
    else:
        runs = _cells_by_sorting(table, scratch, node, column)
    if runs < 2:
        return BestTest(runs, 0, 0.0, 0.0, 0.0)
    ints, reals, _, _, logs = scratch
    k = node.classes
    known = 0.0
    for c in range(k):
        reals[KNOWN, c] = 0.0
    for cell in range(ints[RUN, runs]):
        reals[KNOWN, np.uint64(ints[CLASS, cell])] += reals[MASS, cell]
        known += reals[MASS, cell]
    before = -_xlogx(known, logs)
    for c in range(k):
        before += _xlogx(reals[KNOWN, c], logs)
    information = _xlogx(node.total, logs) - _xlogx(node.total - known, logs)
    in_order = table.ordered[column] or runs == 2

    if not in_order and (options.multiway or ints[RUN, runs] - runs < k):
        least = options.min_leaf if options.multiway else max(options.min_leaf, 2.0)
        fit, sizes, large, mixed = _branch_for_each_run(scratch, runs, least)
        # At most one run of mixed classes: a branch for each state takes no rows from any subtree.
        if options.multiway or (mixed <= 1 and large == runs and runs <= k + 1):
            return BestTest(runs, runs if large > 1 else 0, fit - before, 0.0, information - sizes)

    best, first_weight = -np.inf, 0.0
    for c in range(1 if in_order or k == 2 else min(k, _ORDERINGS)):
        if in_order:
            for run in range(runs):
                ints[ORDER, run] = run
        else:
            _order_by_share(scratch, runs, c)
        fit, cut, left = _sweep(scratch, runs, k, known, options.min_leaf)
        if fit > best + EPS * known:
            best, first_weight = fit, left
            for run in range(runs):
                ints[BRANCH, np.uint64(ints[ORDER, run])] = run >= cut
    choices = _log_choices(runs, in_order, logs)
    information -= _xlogx(first_weight, logs) + _xlogx(known - first_weight, logs)
    return BestTest(runs, 2 if best > -np.inf else 0, best - before, choices, information)


@kernel(inline=True, helper=True)
def _log_choices(runs: int, in_order: bool, logs: Floats) -> float:
    """The log of the number of cuts, or else of the divisions into two groups."""
    if not in_order and runs > 21:
        return (runs - 1) * math.log(2)
    tests = runs - 1.0 if in_order else (1 << (runs - 1)) - 1.0
    return _xlogx(tests, logs) / tests


@kernel(inline=True, helper=True)
def _branch_for_each_run(
    scratch: Scratch, runs: int, least: float
) -> tuple[float, float, int, int]:
    """The fit, the sum of x log x of the branches, and how many are large enough, and mixed."""
    ints, reals, _, _, logs = scratch
    fit, sizes, large, mixed = 0.0, 0.0, 0, 0
    for run in range(runs):
        mass = 0.0
        for cell in range(ints[RUN, run], ints[RUN, run + 1]):
            mass += reals[MASS, cell]
            fit += _xlogx(reals[MASS, cell], logs)
        sizes += _xlogx(mass, logs)
        large += mass >= least - EPS
        mixed += ints[RUN, run + 1] - ints[RUN, run] > 1
        ints[BRANCH, run] = run
    return fit - sizes, sizes, large, mixed


@kernel(inline=True, helper=True)
def _order_by_share(scratch: Scratch, runs: int, c: int) -> None:
    """For two classes, the best division is a cut of this order (Breiman and others, 1984)."""
    ints, reals, tally, _, _ = scratch
    low = _bits(runs)
    for run in range(runs):
        mass = part = 0.0
        for cell in range(ints[RUN, run], ints[RUN, run + 1]):
            mass += reals[MASS, cell]
            part += reals[MASS, cell] if ints[CLASS, cell] == c else 0.0
        ints[KEYS, run] = (int(part / mass * (1 << _SHARE_BITS) + 0.5) << low) | run
    row = _sort(ints, tally, runs, low, _SHARE_BITS + 1)
    for run in range(runs):
        ints[ORDER, run] = ints[row, run] & ((1 << low) - 1)


@kernel(inline=True, helper=True)
def _sweep(
    scratch: Scratch, runs: int, k: int, known: float, least: float
) -> tuple[float, int, float]:
    """The best cut of the runs, taken in ORDER: its fit, the runs before it, and their weight."""
    ints, reals, _, _, logs = scratch
    terms = left = first_weight = 0.0
    for c in range(k):
        reals[LEFT, c] = 0.0
        reals[TERM, c] = _xlogx(reals[KNOWN, c], logs)
        terms += reals[TERM, c]
    best, cut = -np.inf, 0
    for i in range(runs - 1):
        run = np.uint64(ints[ORDER, i])
        for cell in range(np.uint64(ints[RUN, run]), np.uint64(ints[RUN, run + np.uint64(1)])):
            own = np.uint64(ints[CLASS, cell])
            left += reals[MASS, cell]
            passed = reals[LEFT, own] + reals[MASS, cell]
            term = _xlogx(passed, logs) + _xlogx(reals[KNOWN, own] - passed, logs)
            terms += term - reals[TERM, own]
            reals[LEFT, own], reals[TERM, own] = passed, term
        fit = terms - _xlogx(left, logs) - _xlogx(known - left, logs)
        if fit > best + EPS * known and min(left, known - left) >= least - EPS:
            best, cut, first_weight = fit, i + 1, left
    return best, cut, first_weight


@kernel(inline=True, helper=True)
def _cells_from_histogram(starts: Ints, scratch: Scratch, k: int, column: int, narrow: int) -> int:
    """Empty cells are written and then overwritten, which is quicker than a branch."""
    ints, reals, _, histogram, _ = scratch
    start, stride = starts[column], starts[narrow]
    runs = cells = np.uint64(0)
    for slot in range(start + 1, starts[column + 1]):
        ints[LEVEL, runs], ints[RUN, runs] = slot - start, cells
        first = cells
        for c in range(k):
            mass = histogram[np.uint64(c * stride + slot)]
            ints[CLASS, cells], reals[MASS, cells] = c, mass
            cells += np.uint64(mass > 0)
        runs += np.uint64(cells > first)
    ints[RUN, runs] = cells
    return int(np.int64(runs))


@kernel(helper=True)
def _cells_by_sorting(table: Levels, scratch: Scratch, node: NodeRows, column: int) -> int:
    """A key holds a row's level, its class and its place, from the highest bits down."""
    ints, reals, tally, _, _ = scratch
    start, stop = table.starts[column], table.starts[column + 1]
    low, class_bits = _bits(len(node.rows)), _bits(node.classes - 1)
    found = np.uint64(0)
    for i in range(len(node.rows)):
        level = level_of(table, node.rows[i], column, start)
        ints[KEYS, found] = (((level << class_bits) | ints[OWN, i]) << low) | i
        found += np.uint64(level > 0)
    row = _sort(ints, tally, int(np.int64(found)), low, _bits(stop - start) + class_bits)
    runs = cells = last = 0
    for i in range(np.int64(found)):
        cell = ints[row, i] >> low
        if cell >> class_bits != last >> class_bits:
            ints[LEVEL, runs], ints[RUN, runs] = cell >> class_bits, cells
            runs += 1
        if cell != last:
            ints[CLASS, cells], reals[MASS, cells] = cell & ((1 << class_bits) - 1), 0.0
            cells += 1
        reals[MASS, cells - 1] += node.weights[np.uint64(ints[row, i] & ((1 << low) - 1))]
        last = cell
    ints[RUN, runs] = cells
    return runs


@kernel(helper=True)
def _sort(ints: Ints, tally: Ints, n: int, low: int, bits: int) -> int:
    """Radix sort of n KEYS, by `bits` bits from `low` up. Returns the row that holds the result."""
    source, target = KEYS, SPARE
    if n <= _INSERTION_SORT:
        for i in range(1, n):
            key, j = ints[KEYS, i], i
            while j > 0 and ints[KEYS, j - 1] > key:
                ints[KEYS, j] = ints[KEYS, j - 1]
                j -= 1
            ints[KEYS, j] = key
        return source
    passes = math.ceil(bits / min(_bits(n) + 1, RADIX_BITS))
    digit = math.ceil(bits / passes)
    mask = (1 << digit) - 1
    for step in range(passes):
        shift = low + step * digit
        for d in range(mask + 1):
            tally[d] = 0
        for i in range(n):
            tally[np.uint64((ints[source, i] >> shift) & mask)] += 1
        total = 0
        for d in range(mask + 1):
            tally[d], total = total, total + tally[d]
        for i in range(n):
            key = ints[source, i]
            at = np.uint64((key >> shift) & mask)
            ints[target, np.uint64(tally[at])] = key
            tally[at] += 1
        source, target = target, source
    return source


@kernel(inline=True, helper=True)
def level_of(table: Levels, row: int, column: int, start: int) -> int:
    narrow = table.slots.shape[1]
    if column < narrow:
        return int(np.int64(table.slots[np.uint64(row), np.uint64(column)])) - start
    return table.wide[np.uint64(column - narrow), np.uint64(row)] + 1


@kernel(inline=True, helper=True)
def _xlogx(x: float, logs: Floats) -> float:
    whole = np.uint64(np.int64(x))
    if whole < np.uint64(len(logs)) and np.int64(x) == x:
        return logs[whole]
    return x * math.log(x) if x > 0 else 0.0


@kernel(inline=True, helper=True)
def _bits(number: int) -> int:
    return math.frexp(float(number))[1]
