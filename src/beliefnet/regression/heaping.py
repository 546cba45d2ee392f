"""The values that a column heaps on, such as round prices, for synthetic rows to heap on too."""

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.regression.pieces import Pieces

# A heap has so many rows, which makes it nobody's own value, and so many standard errors more
# than a smooth distribution would give it.
_LEAST_ROWS, _EXCESS = 3, 2
_FALSE_ALARMS = 0.01  # the chance that a smooth column is found to have any
_MOST_HEAPS = 64  # the smaller ones made synthetic rows no harder to tell from real ones
_INSIDE = 0.49  # steps from a value, within which a number is sure to be rounded to it


def heaps_of(numbers: Floats, weights: Floats, pieces: Pieces) -> Floats | None:
    """The points of a line from smooth values to heaped ones, of shape (2, points).

    It leaves the pieces' edges in place. Between them, smooth values have straight normal scores.
    """
    from scipy.special import ndtr, ndtri, pdtrc

    values, inverse, ties = np.unique(numbers, return_inverse=True, return_counts=True)
    rows = len(numbers)
    counts = np.bincount(inverse, weights) * rows / weights.sum()
    repeats = np.minimum(counts, ties)  # one heavy row is no heap
    scores = ndtri((np.append(0, counts.cumsum()) + 0.5) / (rows + 1))  # below each value
    edges = np.unique(pieces.edges)
    at_edges = scores[np.searchsorted(values, edges)]

    ends = np.add.outer([-pieces.step / 2, pieces.step / 2], values)
    below, above = ndtr(np.interp(ends, edges, at_edges))
    expected = (rows + 1) * (above - below)
    excess = repeats - expected
    heaped = (ties >= _LEAST_ROWS) & (excess > _EXCESS * np.sqrt(expected))
    heaped[inverse[pieces.atoms[pieces.of_rows]]] = False  # the scale has those already
    heaps = np.flatnonzero(heaped)
    chances = pdtrc(repeats[heaps] - 1, expected[heaps])
    if chances.min(initial=1) > _FALSE_ALARMS / len(values):
        return None
    heaps = heaps[np.argsort(-excess[heaps], kind="stable")[:_MOST_HEAPS]]

    smooth = np.interp([scores[heaps], scores[heaps + 1]], at_edges, edges)
    narrow = np.add.outer([-_INSIDE * pieces.step, _INSIDE * pieces.step], values[heaps])
    return np.sort([np.append(edges, smooth), np.append(edges, narrow)])
