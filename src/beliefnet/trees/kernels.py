"""Compiled growing of decision trees.

A column's values are levels 1, 2, ..., with 0 for a gap. For the first columns, which have few,
`slots` holds them row by row, offset by where the column starts; for the rest, `wide` holds the
codes column by column. For a node and a column, the cells are the weights of the (level, class)
pairs that occur, in that order, and a run is the cells of one level. Fits are log-likelihoods.
"""

import math

import numpy as np
from numpy.typing import NDArray

from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Floats, Ints

Slots = NDArray[np.uint16]
Wide = NDArray[np.int32]

# Rows of the integer and the real workspace.
LEVEL, RUN, CLASS, ORDER, BRANCH, KEYS, SPARE, LOCAL, OWN, INT_ROWS = range(10)
MASS, KNOWN, LEFT, TERM, WORTH, SPREAD, SHARE, OWED, REAL_ROWS = range(9)
# Fields of a node. The rows of a node that waits to be split lie from START to that of the next.
START, DEPTH, COLUMN, FIRST, WIDTH, LOW, HIGH, INT_FIELDS = range(8)
GAIN, CHOICES, REAL_FIELDS = range(3)

_ORDERINGS = 8  # states are ordered by their share of at most this many classes
_FREE_CHOICES = 3.0  # a column that offers more than e^3 tests is handicapped by the excess
_EPS = 1e-9


@kernel(inline=True)
def _xlogx(x: float, logs: Floats) -> float:
    whole = np.uint64(np.int64(x))
    if whole < np.uint64(len(logs)) and np.int64(x) == x:
        return logs[whole]
    return x * math.log(x) if x > 0 else 0.0


@kernel(inline=True)
def _bits(number: int) -> int:
    return math.frexp(float(number))[1]


@kernel(inline=True)
def _level(slots: Slots, wide: Wide, row: int, column: int, start: int) -> int:
    if column < slots.shape[1]:
        return int(np.int64(slots[np.uint64(row), np.uint64(column)])) - start
    return wide[np.uint64(column - slots.shape[1]), np.uint64(row)] + 1


@kernel
def _sort(ints: Ints, tally: Ints, n: int, low: int, bits: int) -> int:
    """Sort n KEYS, stably, by `bits` bits from `low` up. Returns the row that holds the result."""
    source, target = KEYS, SPARE
    if n <= 24:
        for i in range(1, n):
            key, j = ints[KEYS, i], i
            while j > 0 and ints[KEYS, j - 1] > key:
                ints[KEYS, j] = ints[KEYS, j - 1]
                j -= 1
            ints[KEYS, j] = key
        return source
    passes = -(-bits // min(_bits(n) + 1, 11))
    digit = -(-bits // passes)
    mask = (1 << digit) - 1
    for step in range(passes):
        shift = low + step * digit
        for d in range(mask + 1):
            tally[d] = 0
        for i in range(n):
            tally[np.uint64(ints[source, i] >> shift & mask)] += 1
        total = 0
        for d in range(mask + 1):
            tally[d], total = total, total + tally[d]
        for i in range(n):
            key = ints[source, i]
            at = np.uint64(key >> shift & mask)
            ints[target, np.uint64(tally[at])] = key
            tally[at] += 1
        source, target = target, source
    return source


@kernel(inline=True)
def _sweep(
    ints: Ints, reals: Floats, logs: Floats, runs: int, k: int, known: float, least: float
) -> tuple[float, int, float]:
    """The best cut of the runs, taken in ORDER: its fit, the runs before it, and their weight."""
    terms = left = lighter = 0.0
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
        if fit > best + _EPS * known and min(left, known - left) >= least - _EPS:
            best, cut, lighter = fit, i + 1, left
    return best, cut, lighter


@kernel(inline=True)
def _examine(
    ints: Ints, reals: Floats, tally: Ints, logs: Floats, runs: int, k: int, total: float,
    ordered: bool, multiway: bool, least: float,
) -> tuple[float, float, float, int]:  # fmt: skip
    """The best test on a column's cells, written to BRANCH as a branch for each run.

    Returns the fit that it gains, the log of the number of tests that it was picked from, its
    split information, and its number of branches, which is 0 if no test is allowed.
    """
    known = 0.0
    for c in range(k):
        reals[KNOWN, c] = 0.0
    for cell in range(ints[RUN, runs]):
        reals[KNOWN, np.uint64(ints[CLASS, cell])] += reals[MASS, cell]
        known += reals[MASS, cell]
    before = -_xlogx(known, logs)
    for c in range(k):
        before += _xlogx(reals[KNOWN, c], logs)
    spread = _xlogx(total, logs) - _xlogx(total - known, logs)
    plain = ordered or runs == 2
    # At most one run of mixed classes: a branch for each state takes no rows from any subtree.
    if not plain and (multiway or ints[RUN, runs] - runs < k):
        fit, sizes, large, mixed = 0.0, 0.0, 0, 0
        for run in range(runs):
            mass = 0.0
            for cell in range(ints[RUN, run], ints[RUN, run + 1]):
                mass += reals[MASS, cell]
                fit += _xlogx(reals[MASS, cell], logs)
            sizes += _xlogx(mass, logs)
            large += mass >= (least if multiway else max(least, 2.0)) - _EPS
            mixed += ints[RUN, run + 1] - ints[RUN, run] > 1
            ints[BRANCH, run] = run
        if multiway or (mixed <= 1 and large == runs and runs <= k + 1):
            return fit - sizes - before, 0.0, spread - sizes, runs if large > 1 else 0
    best, lighter, low = -np.inf, 0.0, _bits(runs) if not plain else 0
    for c in range(1 if plain or k == 2 else min(k, _ORDERINGS)):
        if plain:
            for run in range(runs):
                ints[ORDER, run] = run
        else:
            for run in range(runs):
                mass = part = 0.0
                for cell in range(ints[RUN, run], ints[RUN, run + 1]):
                    mass += reals[MASS, cell]
                    part += reals[MASS, cell] * (ints[CLASS, cell] == c)
                ints[KEYS, run] = int(part / mass * (1 << 29) + 0.5) << low | run
            row = _sort(ints, tally, runs, low, _bits(1 << 29))
            for run in range(runs):
                ints[ORDER, run] = ints[row, run] & ((1 << low) - 1)
        fit, cut, left = _sweep(ints, reals, logs, runs, k, known, least)
        if fit > best + _EPS * known:
            best, lighter = fit, left
            for run in range(runs):
                ints[BRANCH, np.uint64(ints[ORDER, run])] = run >= cut
    tests = runs - 1.0 if plain else (1 << min(runs - 1, 20)) - 1.0
    choices = _xlogx(tests, logs) / tests + (0 if plain else max(runs - 21, 0)) * math.log(2)
    spread -= _xlogx(lighter, logs) + _xlogx(known - lighter, logs)
    return best - before, choices, spread, 2 if best > -np.inf else 0


@kernel(inline=True)
def _cells_from_histogram(
    ints: Ints, reals: Floats, histogram: Floats, start: int, stop: int, stride: int, k: int
) -> int:
    runs = cells = np.uint64(0)
    for slot in range(start + 1, stop):
        ints[LEVEL, runs], ints[RUN, runs] = slot - start, cells
        first = cells
        for c in range(k):
            mass = histogram[np.uint64(c * stride + slot)]
            ints[CLASS, cells], reals[MASS, cells] = c, mass
            cells += np.uint64(mass > 0)
        runs += np.uint64(cells > first)
    ints[RUN, runs] = cells
    return int(np.int64(runs))


@kernel
def _cells_by_sorting(
    ints: Ints, reals: Floats, tally: Ints, slots: Slots, wide: Wide, rows: Ints, weights: Floats,
    begin: int, n: int, column: int, start: int, stop: int, k: int,
) -> int:  # fmt: skip
    low, class_bits, found = _bits(n), _bits(k - 1), np.uint64(0)
    for i in range(n):
        level = _level(slots, wide, rows[begin + i], column, start)
        ints[KEYS, found] = (level << class_bits | ints[OWN, i]) << low | i
        found += np.uint64(level > 0)
    row = _sort(ints, tally, int(np.int64(found)), low, _bits(stop - start) + class_bits)
    runs, cells, last = 0, 0, 0
    for i in range(np.int64(found)):
        cell = ints[row, i] >> low
        if cell >> class_bits != last >> class_bits:
            ints[LEVEL, runs], ints[RUN, runs] = cell >> class_bits, cells
            runs += 1
        if cell != last:
            ints[CLASS, cells], reals[MASS, cells] = cell & ((1 << class_bits) - 1), 0.0
            cells += 1
        reals[MASS, cells - 1] += weights[np.uint64(begin + (ints[row, i] & ((1 << low) - 1)))]
        last = cell
    ints[RUN, runs] = cells
    return runs


@kernel
def _choose(
    slots: Slots, wide: Wide, starts: Ints, ordered: Bools, logs: Floats, rows: Ints,
    weights: Floats, ints: Ints, reals: Floats, tally: Ints, histogram: Floats, begin: int, n: int,
    k: int, total: float, ratio: bool, multiway: bool, least: float,
) -> tuple[int, int, int, float, float]:  # fmt: skip
    """The best test of a node, whose cells stay behind: column, runs, branches, gain, choices."""
    columns, narrow = len(ordered), 0
    while (
        narrow < slots.shape[1]
        and (starts[narrow + 1] - starts[narrow]) * k <= 24 + 4 * n
        and starts[narrow + 1] * k <= len(histogram)
    ):
        narrow += 1
    stride = starts[narrow]
    for slot in range(stride * k):
        histogram[slot] = 0.0
    for i in range(n):
        row, weight = np.uint64(rows[begin + i]), weights[begin + i]
        base = np.uint64(ints[OWN, i] * stride)
        for j in range(np.uint64(narrow)):
            histogram[base + slots[row, j]] += weight
    tested, best, mean = 0, -1, 0.0
    for turn in range(columns + 1):  # every column, then the winner again
        column = turn
        if turn == columns:
            if best < 0:
                break
            column, top = best, 0.0
            for other in range(columns if ratio else 0):  # among tests of at least average worth
                worth = reals[WORTH, other]
                if worth >= mean / tested - _EPS and worth / reals[SPREAD, other] > top + _EPS:
                    column, top = other, worth / reals[SPREAD, other]
        start, stop = starts[column], starts[column + 1]
        if column < narrow:
            runs = _cells_from_histogram(ints, reals, histogram, start, stop, stride, k)
        else:
            runs = _cells_by_sorting(
                ints, reals, tally, slots, wide, rows, weights, begin, n, column, start, stop, k
            )
        reals[WORTH, column] = -np.inf
        if runs < 2:
            continue
        gain, choices, spread, width = _examine(
            ints, reals, tally, logs, runs, k, total, ordered[column], multiway, least
        )
        if turn == columns:
            return column, runs, width, gain, choices + math.log(tested)
        if width:
            worth = gain - max(choices - _FREE_CHOICES, 0.0)
            reals[WORTH, column], reals[SPREAD, column] = worth, spread
            tested, mean = tested + 1, mean + worth
            if best < 0 or worth > reals[WORTH, best] + _EPS * total:
                best = column
    return -1, 0, 0, 0.0, 0.0


@kernel
def _distribute(
    slots: Slots, wide: Wide, rows: Ints, weights: Floats, nodes: Ints, ints: Ints, reals: Floats,
    routes: NDArray[np.int16], node: int, start: int, ordered: bool, crumb: float,
) -> bool:  # fmt: skip
    """Give a node's rows to its children, a row with a gap in SHAREs. False if there is no room.

    A piece whose parts would average less than `crumb` stays whole, and goes to the branch that is
    owed most. Otherwise the pieces would multiply with every level of the tree.
    """
    column, first, width = nodes[node, COLUMN], nodes[node, FIRST], nodes[node, WIDTH]
    begin, low, shared = nodes[node, START], nodes[node, LOW], 0
    n = nodes[node + 1, START] - begin
    for b in range(width):
        ints[ORDER, b], reals[OWED, b] = 0, 0.0
    for i in range(n):
        level = _level(slots, wide, rows[begin + i], column, start)
        branch = 0
        if level > 0:
            branch = int(level > low) if ordered else int(routes[low + level - 1])
        elif weights[begin + i] >= crumb * width:
            ints[KEYS, i], shared = -1, shared + 1
            continue
        else:
            for b in range(width):
                reals[OWED, b] += weights[begin + i] * reals[SHARE, b]
                branch = b if reals[OWED, b] > reals[OWED, branch] else branch
            reals[OWED, branch] -= weights[begin + i]
        ints[KEYS, i] = branch
        ints[ORDER, branch] += 1
    if nodes[first, START] + n + shared * (width - 1) > len(rows):
        return False
    for b in range(width):
        nodes[first + b + 1, START] = nodes[first + b, START] + ints[ORDER, b] + shared
        nodes[first + b, DEPTH] = nodes[node, DEPTH] + 1
        ints[ORDER, b] = nodes[first + b, START]
    for i in range(n):
        branch = ints[KEYS, i]
        for b in range(max(branch, 0), width if branch < 0 else branch + 1):
            at = np.uint64(ints[ORDER, b])
            rows[at] = rows[begin + i]
            weights[at] = weights[begin + i] * (reals[SHARE, b] if branch < 0 else 1.0)
            ints[ORDER, b] += 1
    return True


@kernel
def grow(
    slots: Slots, wide: Wide, starts: Ints, ordered: Bools, classes: NDArray[np.int16],
    logs: Floats, rows: Ints, weights: Floats, nodes: Ints, scores: Floats, counts: Floats,
    routes: NDArray[np.int16], ints: Ints, reals: Floats, tally: Ints, histogram: Floats,
    made: int, ratio: bool, multiway: bool, least: float, max_depth: int, crumb: float,
) -> tuple[int, int, int]:  # fmt: skip
    """Split the first `made` nodes and their offspring, in turn, until an array is full.

    Returns the numbers of nodes settled, of nodes made, and of routes used. A threshold lies
    between the levels LOW and HIGH; a test on states has a route for each, from LOW on.
    """
    node = used = 0
    while node < made:
        begin = nodes[node, START]
        n, total, k, most = nodes[node + 1, START] - begin, 0.0, 0, 0.0
        for c in range(counts.shape[1]):
            counts[node, c] = 0.0
        for i in range(n):
            ints[OWN, i] = classes[np.uint64(rows[begin + i])]
            counts[node, ints[OWN, i]] += weights[begin + i]
        for c in range(counts.shape[1]):
            ints[LOCAL, c] = k  # classes that are absent here take no room
            k += counts[node, c] > 0
            total, most = total + counts[node, c], max(most, counts[node, c])
        nodes[node, COLUMN], nodes[node, WIDTH], column = -1, 0, -1
        if total - most >= min(least, 1.0) / 2 and total >= 2 * least - _EPS:
            for i in range(n):
                ints[OWN, i] = ints[LOCAL, ints[OWN, i]]
            if nodes[node, DEPTH] < max_depth:
                column, runs, width, gain, choices = _choose(
                    slots, wide, starts, ordered, logs, rows, weights, ints, reals, tally,
                    histogram, begin, n, k, total, ratio, multiway, least,
                )  # fmt: skip
        if column >= 0:
            size = 0 if ordered[column] else starts[column + 1] - starts[column] - 1
            if made + width >= len(nodes) or used + size > len(routes):
                break
            known = 0.0
            for b in range(width):
                reals[SHARE, b] = 0.0
            for run in range(runs):
                for cell in range(ints[RUN, run], ints[RUN, run + 1]):
                    reals[SHARE, ints[BRANCH, run]] += reals[MASS, cell]
                    known += reals[MASS, cell]
            for b in range(width):
                reals[SHARE, b] /= known
            for state in range(size):
                routes[used + state] = -1  # stays for the states that no row here has
            nodes[node, LOW] = used
            for run in range(runs):
                if size:
                    routes[used + ints[LEVEL, run] - 1] = ints[BRANCH, run]
                elif ints[BRANCH, run] == 0:
                    nodes[node, LOW], nodes[node, HIGH] = ints[LEVEL, run], ints[LEVEL, run + 1]
            nodes[node, COLUMN], nodes[node, FIRST], nodes[node, WIDTH] = column, made, width
            scores[node, GAIN], scores[node, CHOICES] = gain, choices
            if not _distribute(
                slots, wide, rows, weights, nodes, ints, reals, routes, node, starts[column],
                ordered[column], crumb,
            ):  # fmt: skip
                break
            made, used = made + width, used + size
        node += 1
    return node, made, used
