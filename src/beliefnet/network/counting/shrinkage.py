"""Tables whose rows are shrunk towards coarser ones: a hierarchical Dirichlet model.

Level k of a table is the child given its first k parents. Each row of it has as its prior the row
of level k - 1 that it refines, times that level's strength (MacKay and Peto, 1995). The strengths
maximise the leave-one-out likelihood, level by level. That likelihood follows from the counts.

A survey leaves out a row at a time, not a case. Its weight is taken as the mean over the cell's
cases of their row's weight, which is exact for a cell with one row, where it matters most.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.network.counting.counter import Counter, FamilyBatch, in_jobs, padded

# Each row also gets this many cases, spread evenly. Without them, a state that no level has seen
# would grow less probable with every level, far past what the data can tell.
_EVEN_CASES = 0.1
_WEAKEST = 0.01  # of strengths, in cases
_BISECTIONS = 7  # find a strength to within about 7%, where the likelihood is flat
_CELL_WORK = 10.0  # nanoseconds

# The rows of the kernel's scratch space, with a column for each cell of a level that has cases:
# its count; with one case left out, its count and its row's; and the coarser level's probability.
_COUNT, _OWN, _ROW, _COARSER = range(4)


def leave_one_out(counter: Counter, families: Ints) -> tuple[Floats, Floats]:
    """Each family's leave-one-out log-likelihood; and, shaped like `families`, the strengths."""
    sizes = np.where(families >= 0, counter.sizes[families], 0)
    values, strengths = np.empty(len(families)), np.zeros(families.shape)

    def fill(first: int, counts: Floats, squares: Floats, starts: Ints, job: slice) -> None:
        own = slice(first + job.start, first + job.stop)
        bounds = starts[job.start : job.stop + 1]
        largest = np.diff(bounds).max()
        levels = np.empty((3, sizes[own].cumprod(axis=1).sum(axis=1).max()))
        scratch, places = np.empty((4, largest)), np.empty(largest, np.int64)
        _leave_one_out(
            counts,
            squares,
            bounds,
            sizes[own],
            levels,
            scratch,
            places,
            values[own],
            strengths[own],
        )

    batch = FamilyBatch.plain(families)
    squared = counter.squares.count(batch) if counter.dataset.survey else None
    for part, starts, counts in counter.count(batch):
        squares = next(squared)[-1] if squared else np.empty(0)
        in_jobs(partial(fill, part.start, counts, squares, starts), np.diff(starts) * _CELL_WORK)
    return values, strengths


def shrinkage_priors(
    counter: Counter, families: Sequence[Sequence[int]]
) -> list[tuple[Floats, Floats]]:
    """For each (child, *parents): prior counts, shaped like its table, and the strengths."""
    _, strengths = leave_one_out(counter, padded(families))
    priors = []
    for counts, own in zip(counter.tables(families), strengths):
        parents, states = counts.ndim - 1, counts.shape[-1]
        coarser = np.full(states, 1 / states)
        for level in range(parents + 1):
            prior = own[level] * coarser + _EVEN_CASES / states
            margin = counts.sum(axis=tuple(range(level, parents)), keepdims=True)
            coarser = arrays.normalised(margin + prior)
        priors.append((np.broadcast_to(prior, counts.shape), own[: counts.ndim]))
    return priors


@kernel
def _leave_one_out(
    counts: Floats,
    squares: Floats,
    starts: Ints,
    sizes: Ints,
    levels: Floats,
    scratch: Floats,
    places: Ints,
    values: Floats,
    strengths: Floats,
) -> None:
    """`sizes[t]` are those of the child and its parents, then zeros. The child varies fastest.

    `squares` are the sums of a survey's squared weights, or empty. `levels` holds the levels end
    to end: their counts, their squares and their leave-one-out probabilities.
    """
    margins, chances = levels[0], levels[2]
    square_margins = levels[1] if len(squares) else squares
    for t in range(len(values)):
        states = sizes[t, 0]
        depth = _fill_margins(counts[starts[t] : starts[t + 1]], sizes[t], margins)
        if len(squares):
            _fill_margins(squares[starts[t] : starts[t + 1]], sizes[t], square_margins)
        begin, width, used = 0, 1, 0  # the level starts at `begin`; the last had `width` cells
        for level in range(depth):
            cells = width * sizes[t, level]
            end = begin + cells
            used = _gather(margins[begin:end], square_margins[begin:end], states, scratch, places)
            for i in range(used):
                coarser = chances[begin - width + places[i] % width] if level else 1 / states
                scratch[_COARSER, i] = coarser
            strength = strengths[t, level] = _best_strength(scratch, used) if level else 1.0
            for i in range(used):
                shrunk = scratch[_OWN, i] + strength * scratch[_COARSER, i]
                chances[begin + places[i]] = shrunk / (scratch[_ROW, i] + strength)
            begin, width = end, cells
        values[t] = 0.0
        for i in range(used):
            values[t] += scratch[_COUNT, i] * math.log(chances[begin - width + places[i]])


@kernel(helper=True)
def _fill_margins(table: Floats, sizes: Ints, margins: Floats) -> int:
    """The counts of every level, coarsest first. Returns how many levels there are."""
    depth, begin, cells = 0, 0, 1
    while depth < len(sizes) and sizes[depth]:
        cells *= sizes[depth]
        begin += cells
        depth += 1
    begin -= cells
    for i in range(cells):
        margins[np.uint64(begin + i)] = table[i]
    for level in range(depth - 1, 0, -1):
        width = cells // sizes[level]
        coarse = margins[begin - width : begin]
        for i in range(width):
            coarse[i] = 0.0
        for block in range(begin, begin + cells, width):
            for i in range(width):
                coarse[i] += margins[np.uint64(block + i)]
        begin, cells = begin - width, width
    return depth


@kernel(helper=True)
def _gather(level: Floats, squares: Floats, states: int, scratch: Floats, places: Ints) -> int:
    """Note the cells that have cases, and return how many they are."""
    used = 0
    for row in range(0, len(level), states):
        total = 0.0
        for state in range(states):
            total += level[np.uint64(row + state)]
        if total == 0:
            continue
        for state in range(states):
            count = level[np.uint64(row + state)]
            if count > 0:
                left_out = min(count, squares[row + state] / count if len(squares) else 1.0)
                scratch[_COUNT, used] = count
                scratch[_OWN, used] = count - left_out + _EVEN_CASES / states
                scratch[_ROW, used] = total - left_out + _EVEN_CASES
                places[used] = row + state
                used += 1
    return used


@kernel(helper=True, reorder=True)
def _best_strength(scratch: Floats, used: int) -> float:
    """By bisection on the sign of the likelihood's slope.

    A prior is worth no more cases than it came from, or later rows could never move the table.
    """
    cases = 1.0
    for i in range(used):
        cases += scratch[_COUNT, i]
    low, high = math.log(_WEAKEST), math.log(cases)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        strength, slope = math.exp(middle), 0.0
        for i in range(used):
            own, row, coarser = scratch[_OWN, i], scratch[_ROW, i], scratch[_COARSER, i]
            both = (own + strength * coarser) * (row + strength)
            slope += scratch[_COUNT, i] * (coarser * row - own) / both
        low, high = (middle, high) if slope > 0 else (low, middle)
    return math.exp((low + high) / 2)
