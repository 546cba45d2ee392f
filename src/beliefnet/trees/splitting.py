"""Choosing a node's test by information gain or gain ratio, as in C4.5 (Quinlan, 1993).

Fits are log-likelihoods. `cells.py` explains levels, cells and runs.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.trees.cells import (
    Cells,
    Levels,
    NodeRows,
    Sorter,
    bits,
    cells_by_sorting,
    cells_from_histogram,
    fill_histogram,
    level_of,
    sort,
)

EPS = 1e-9  # relative; less is rounding
_ORDERINGS = 8  # states are ordered by their share of at most this many classes
_SHARE_BITS = 29  # of such a share, as a key
_FREE_CHOICES = 3.0  # a column that offers more than e^3 tests is handicapped by the excess
_FALSE_ALARMS = 0.01  # at most, the chance that gaps which fall at random are tested at one depth


class GrowthOptions(NamedTuple):
    ratio: bool = False
    multiway: bool = False
    min_leaf: float = 1.0
    max_depth: int = 1 << 62
    min_fraction: float = 1 / 64
    """A row with a gap is not divided into parts that are lighter on average."""


class Sweep(NamedTuple):
    """Room for trying the cuts of one column."""

    order: Ints
    """The runs, in the order in which they pass the cut."""
    branch: Ints
    """Of each run, under the best test so far."""
    known: Floats
    """For each class, its weight in rows with no gap."""
    left: Floats
    """The part of that before the cut."""
    term: Floats
    """For each class, its term of the fit."""
    logs: Floats
    """x log x for small whole numbers."""


class Scratch(NamedTuple):
    cells: Cells
    sorter: Sorter
    sweep: Sweep
    histogram: Floats
    worth: Floats
    """For each column: its best test's gain less its handicap, or -inf if none is allowed."""
    information: Floats
    """For each column, that test's split information."""


class BestTest(NamedTuple):
    """A column's best test. Its cells, and the branch of each run, are in the scratch space."""

    runs: int
    branches: int
    """0 if no test is allowed."""
    gain: float
    choices: float
    """The log of the number of tests that it was picked from."""
    information: float


@kernel(inline=True, linked=True)
def choose(
    table: Levels, options: GrowthOptions, scratch: Scratch, node: NodeRows
) -> tuple[int, BestTest]:
    """The column of a node's best test, or -1; and the test."""
    worth, columns = scratch.worth, len(table.ordered)
    narrow = fill_histogram(table, node, scratch.histogram)
    test = _weigh_columns(table, options, scratch, node, narrow, 0, columns)
    tested, best, worths = 0, -1, 0.0
    for column in range(columns):
        if worth[column] > -np.inf:
            tested += 1
            worths += worth[column]
            if best < 0 or worth[column] > worth[best] + EPS * node.total:
                best = column
    if best < 0:
        return best, test
    if options.ratio:  # among tests of at least average worth
        top = 0.0
        for column in range(columns):
            ratio = worth[column] / scratch.information[column]
            if worth[column] >= worths / tested - EPS and ratio > top + EPS:
                best, top = column, ratio
    earlier = table.before[best]
    while earlier >= 0:
        if worth[earlier] > -np.inf:
            best = earlier
        earlier = table.before[earlier]
    test = _weigh_columns(table, options, scratch, node, narrow, best, best + 1)
    choices = test.choices + math.log(tested)
    return best, BestTest(test.runs, test.branches, test.gain, choices, test.information)


@kernel(linked=True)
def _weigh_columns(
    table: Levels,
    options: GrowthOptions,
    scratch: Scratch,
    node: NodeRows,
    narrow: int,
    start: int,
    stop: int,
) -> BestTest:
    """Write the worth and the information of these columns. Returns the last one's test."""
    cells, sorter, sweep, histogram, worth, information = scratch
    test = BestTest(0, 0, 0.0, 0.0, 0.0)
    for column in range(start, stop):
        if column < narrow:
            runs = cells_from_histogram(
                table.starts, histogram, node.classes, column, narrow, cells
            )
        else:
            runs = cells_by_sorting(table, node, column, sorter, cells)
        worth[column], information[column] = -np.inf, 1.0
        if runs < 2:
            continue
        ordered = table.ordered[column] or runs == 2
        test = _best_test(options, cells, sorter, sweep, runs, ordered, node.classes, node.total)
        if not test.branches:
            continue
        if table.absence[column] and not _absence_predicts(table, sweep, node, column, test.gain):
            continue
        worth[column], information[column] = test.gain, test.information
        if test.choices > _FREE_CHOICES:
            worth[column] -= test.choices - _FREE_CHOICES
    return test


@kernel(inline=True, linked=True)
def _absence_predicts(
    table: Levels, sweep: Sweep, node: NodeRows, column: int, gain: float
) -> bool:
    """A G-test, with Laurent and Massart's (2000) bound on the tail of chi-square.

    Only whole rows count. Those that a gap has divided above differ from the others of their
    branch whatever the reason for the gap.
    """
    surprise = math.log(table.absences / _FALSE_ALARMS) + node.depth * math.log(2)
    degrees = node.classes - 1
    needed = degrees / 2 + math.sqrt(degrees * surprise) + surprise
    if gain <= needed:
        return False
    present, absent, logs = sweep.known, sweep.left, sweep.logs
    for c in range(node.classes):
        present[c] = absent[c] = 0.0
    for i in range(node.size):
        row, weight = node.rows[node.begin + i], node.weights[node.begin + i]
        if weight == table.weights[row]:
            counts = present if level_of(table, row, column) == 1 else absent
            counts[node.labels[i]] += weight
    all_present = all_absent = within = 0.0
    for c in range(node.classes):
        all_present += present[c]
        all_absent += absent[c]
        within += _entropy(present[c], absent[c], logs)
    return _entropy(all_present, all_absent, logs) - within > needed


@kernel(inline=True, linked=True)
def _best_test(
    options: GrowthOptions,
    cells: Cells,
    sorter: Sorter,
    sweep: Sweep,
    runs: int,
    ordered: bool,
    classes: int,
    total: float,
) -> BestTest:
    """Of the column whose cells these are. The rest of the node's `total` weight has a gap."""
    logs, known = sweep.logs, 0.0
    for c in range(classes):
        sweep.known[c] = 0.0
    for cell in range(cells.first[runs]):
        sweep.known[np.uint64(cells.label[cell])] += cells.mass[cell]
        known += cells.mass[cell]
    before = -_xlogx(known, logs)
    for c in range(classes):
        before += _xlogx(sweep.known[c], logs)
    information = _xlogx(total, logs) - _xlogx(total - known, logs)

    if not ordered and (options.multiway or cells.first[runs] - runs < classes):
        least = options.min_leaf if options.multiway or options.min_leaf > 2 else 2.0
        fit, sizes, large, mixed = _branch_for_each_run(cells, sweep, runs, least)
        # At most one run of mixed classes: a branch for each state takes no rows from any subtree.
        if options.multiway or (mixed <= 1 and large == runs and runs <= classes + 1):
            return BestTest(runs, runs if large > 1 else 0, fit - before, 0.0, information - sizes)

    best, first_weight = -np.inf, 0.0
    for c in range(classes):
        if ordered:
            for run in range(runs):
                sweep.order[run] = run
        else:
            _order_by_share(cells, sorter, sweep.order, runs, c)
        fit, cut, left = _best_cut(cells, sweep, runs, classes, known, options.min_leaf)
        if fit > best + EPS * known:
            best, first_weight = fit, left
            for run in range(runs):
                sweep.branch[np.uint64(sweep.order[run])] = run >= cut
        if ordered or classes == 2 or c + 1 == _ORDERINGS:
            break
    choices = _log_choices(runs, ordered, logs)
    information -= _xlogx(first_weight, logs) + _xlogx(known - first_weight, logs)
    return BestTest(runs, 2 if best > -np.inf else 0, best - before, choices, information)


@kernel(inline=True, linked=True)
def _log_choices(runs: int, ordered: bool, logs: Floats) -> float:
    """The log of the number of cuts, or else of the divisions into two groups."""
    if not ordered and runs > 21:
        return (runs - 1) * math.log(2)
    tests = runs - 1.0 if ordered else (1 << (runs - 1)) - 1.0
    return _xlogx(tests, logs) / tests


@kernel(inline=True, linked=True)
def _branch_for_each_run(
    cells: Cells, sweep: Sweep, runs: int, least: float
) -> tuple[float, float, int, int]:
    """The fit, the sum of x log x of the branches, and how many are large enough, and mixed."""
    fit, sizes, large, mixed = 0.0, 0.0, 0, 0
    for run in range(runs):
        first, stop, mass = cells.first[run], cells.first[run + 1], 0.0
        for cell in range(first, stop):
            mass += cells.mass[cell]
            fit += _xlogx(cells.mass[cell], sweep.logs)
        sizes += _xlogx(mass, sweep.logs)
        large += mass >= least - EPS
        mixed += stop - first > 1
        sweep.branch[run] = run
    return fit - sizes, sizes, large, mixed


@kernel(inline=True, linked=True)
def _order_by_share(cells: Cells, sorter: Sorter, order: Ints, runs: int, c: int) -> None:
    """For two classes, the best division is a cut of this order (Breiman and others, 1984)."""
    low = bits(runs)
    for run in range(runs):
        mass = part = 0.0
        for cell in range(cells.first[run], cells.first[run + 1]):
            mass += cells.mass[cell]
            part += cells.mass[cell] if cells.label[cell] == c else 0.0
        share = math.floor(part / mass * (1 << _SHARE_BITS) + 0.5)
        sorter.keys[0, run] = (share << low) | run
    side = sort(sorter, runs, low, _SHARE_BITS + 1)
    for run in range(runs):
        order[run] = sorter.keys[side, run] & ((1 << low) - 1)


@kernel(inline=True, linked=True)
def _best_cut(
    cells: Cells, sweep: Sweep, runs: int, classes: int, known: float, least: float
) -> tuple[float, int, float]:
    """Of the runs in the sweep's order: its fit, the runs before it, and their weight."""
    logs = sweep.logs
    terms = left = first_weight = 0.0
    for c in range(classes):
        sweep.left[c] = 0.0
        sweep.term[c] = _xlogx(sweep.known[c], logs)
        terms += sweep.term[c]
    best, cut = -np.inf, 0
    for i in range(runs - 1):
        run = np.uint64(sweep.order[i])
        for cell in range(np.uint64(cells.first[run]), np.uint64(cells.first[run + np.uint64(1)])):
            own = np.uint64(cells.label[cell])
            left += cells.mass[cell]
            passed = sweep.left[own] + cells.mass[cell]
            term = _xlogx(passed, logs) + _xlogx(sweep.known[own] - passed, logs)
            terms += term - sweep.term[own]
            sweep.left[own], sweep.term[own] = passed, term
        fit = terms - _xlogx(left, logs) - _xlogx(known - left, logs)
        if fit > best + EPS * known and left >= least - EPS and known - left >= least - EPS:
            best, cut, first_weight = fit, i + 1, left
    return best, cut, first_weight


@kernel(linked=True)
def _entropy(a: float, b: float, logs: Floats) -> float:
    """Of a division of a + b rows, in all."""
    return _xlogx(a + b, logs) - _xlogx(a, logs) - _xlogx(b, logs)


@kernel(inline=True, linked=True)
def _xlogx(x: float, logs: Floats) -> float:
    whole = np.uint64(np.int64(x))
    if whole < np.uint64(len(logs)) and np.int64(x) == x:
        return logs[whole]
    return x * math.log(x) if x > 0 else 0.0
