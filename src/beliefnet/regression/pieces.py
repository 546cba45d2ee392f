"""A numeric column's rounding, its atoms, and the pieces that its scale is made of."""

from typing import NamedTuple

import numpy as np

from beliefnet.core.types import Bools, Floats, Ints

_ROWS_PER_PIECE, _MOST_PIECES = 25, 14
_FURTHEST_CUT = 2.5  # deviations of a normal with the column's ranks
# An atom has this share of the rows, so many of them, and is so much commoner than its neighbours.
_ATOM_SHARE, _LEAST_TIES, _ATOM_EXCESS = 0.02, 4, 3
_MOST_DECIMALS, _MOST_DIGITS = 6, 1e11  # finer rounding cannot be told from a float's own
_FEW_VALUES = 5  # so few may share a divisor by chance


class Pieces(NamedTuple):
    edges: Floats
    """Piece k runs from edge k to edge k + 1. Without rounding, an atom's two edges are equal."""
    atoms: Bools
    """Whether each piece is one value alone."""
    of_rows: Ints
    step: float
    low: float
    high: float


def pieces_of(numbers: Floats, weights: Floats) -> Pieces:
    values, inverse, ties = np.unique(numbers, return_inverse=True, return_counts=True)
    counts = np.bincount(inverse, weights)
    step = step_of(values)
    atoms = _atoms(np.minimum(counts, ties), values, step)
    half = step / 2
    ends = [values[0] - half, values[-1] + (half if step or len(values) > 1 else abs(values[0]))]
    cuts = _cuts(values, np.where(atoms, 0, counts), step)
    edges = np.sort(np.concatenate([ends, cuts, values[atoms] - half, values[atoms] + half]))
    edges = edges[np.diff(edges, prepend=-np.inf) > half]
    if not step:
        edges = np.sort(np.append(edges, values[atoms]))
    pieces = np.searchsorted(edges[1:-1], values, side="right")
    if not step:
        pieces[atoms] = np.searchsorted(edges, values[atoms])
    alone = np.isin(np.arange(len(edges) - 1), pieces[atoms])
    return Pieces(edges, alone, pieces[inverse], step, float(values[0]), float(values[-1]))


def step_of(values: Floats) -> float:
    """The coarsest decimal grid that holds these distinct values; 0 if there is none."""
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = values * 10**decimals
        whole = np.round(scaled)
        if np.abs(whole).max() > _MOST_DIGITS:
            break
        if (np.abs(scaled - whole) <= 1e-13 * np.abs(whole)).all():
            common = np.gcd.reduce(whole.astype(np.int64)) if len(values) > _FEW_VALUES else 1
            return float(common) / 10**decimals
    return 0.0


def _atoms(counts: Floats, values: Floats, step: float) -> Bools:
    if len(values) <= 2:
        return np.zeros(len(values), bool)
    beside = np.maximum(np.append(0, counts[:-1]), np.append(counts[1:], 0))
    atoms = counts >= _ATOM_EXCESS * beside
    if step and values[0] == 0:  # a count can go no lower
        atoms[0] = True
    return atoms & (counts >= max(_LEAST_TIES, _ATOM_SHARE * counts.sum()))


def _cuts(values: Floats, counts: Floats, step: float) -> Floats:
    """Between values, at evenly spaced normal quantiles, so that the tails get their share."""
    from scipy.special import ndtr

    mass = counts.cumsum()
    affordable = mass[-1] / _ROWS_PER_PIECE
    count = int(np.clip(affordable, 2, _MOST_PIECES))
    reach = min(_FURTHEST_CUT, np.sqrt(2 * np.log1p(affordable)))
    after = np.searchsorted(mass, mass[-1] * ndtr(np.linspace(-reach, reach, count + 1)[1:-1]))
    after = after[after < len(values) - 1]
    return values[after] + (step or values[after + 1] - values[after]) / 2
