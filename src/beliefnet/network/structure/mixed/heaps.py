"""Values that a column heaps on, as prices do on round sums, or tests on day 7 and day 28."""

from dataclasses import replace

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.graphical.additive import Columns
from beliefnet.graphical.numeric import Numeric

_MOST_HEAPS = 48  # each adds two points to the scale
_ERRORS = 2  # standard errors by which a value's rows, less one, must exceed what is expected
_LEAST_SHARE = 0.1  # of the rows, in excess on all the heaps; chance gives a few hundredths
_ROWS, _POINTS = 128, 256  # that stand for the latent point's distribution, and of its table


def with_heaps(node: Numeric, columns: Columns, weights: Floats) -> Numeric:
    """The node with its scale stretched over each heap, so that it is as likely as it was common.

    Every row has a number for the node, and values for its parents.
    """
    from scipy.special import ndtr

    scale, numbers = node.scale, np.asarray(columns[node.name].numbers)
    values, places, ties = np.unique(numbers, return_inverse=True, return_counts=True)
    if scale is None or not scale.step or len(values) < 3 or ties.max() < 3:
        return node
    some = slice(None, None, -(-len(numbers) // _ROWS))
    mean, sd = node.latent({name: column.at(some) for name, column in columns.items()})
    low, high = scale.interval(values)
    grid = np.linspace(high[0], low[-1], _POINTS)  # the end values keep their own chances
    below = np.average(ndtr((grid[:, None] - mean) / sd), axis=1, weights=weights[some] + 1e-12)
    below += np.linspace(0, 1e-6, _POINTS)  # so that it can be inverted
    expected = np.interp(high, grid, below) - np.interp(low, grid, below)
    seen = np.bincount(places, weights) / weights.sum() * (1 - 1 / ties)
    clear = seen - expected > _ERRORS * np.sqrt(expected / len(numbers))
    excess = np.where(clear & (expected > 0), seen - expected, 0)
    heaps = np.argsort(-excess, kind="stable")[:_MOST_HEAPS]
    heaps = np.sort(heaps[excess[heaps] > 0])
    if excess[heaps].sum() < _LEAST_SHARE:
        return node

    latent = np.unique(np.concatenate([scale.latent, grid[[0, -1]], low[heaps], high[heaps]]))
    latent = latent[np.diff(latent, prepend=-np.inf) > 1e-9 * (grid[-1] - grid[0])]
    inner = (latent >= grid[0]) & (latent <= grid[-1])
    before = np.interp(latent[inner], grid, below)
    middles = (latent[inner][1:] + latent[inner][:-1]) / 2
    nearest = heaps[np.minimum(np.searchsorted(high[heaps], middles), len(heaps) - 1)]
    on_heap = (low[nearest] < middles) & (middles < high[nearest])
    total = before[-1] - before[0]
    rest = max(total - seen[heaps].sum(), 1 / len(numbers)) / (total - expected[heaps].sum())
    masses = np.diff(before) * np.where(on_heap, seen[nearest] / expected[nearest], rest)
    moved = latent.copy()
    after = before[0] + np.append(0, masses.cumsum()) * total / masses.sum()
    moved[inner] = np.interp(after, below, grid)
    heights = np.maximum.accumulate(replace(scale, step=0.0)(latent))  # despite rounding error
    if not (np.diff(moved) > 0).all() or not np.diff(heights)[[0, -1]].all():
        return node
    heaped = replace(scale, latent=moved, values=heights)
    parts = node.mean, node.log_sd, heaped, node.word_scores, node.cases
    return Numeric(node.name, node.variable, node.parents, *parts)
