"""The functions of one parent from which terms are built, in groups from smooth to rough.

Each group is scaled so that standard normal coefficients give a function of variance about 1.
"""

from collections.abc import Sequence
from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

import numpy as np

from beliefnet.core.types import Array, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Column, neighbours

_PIECES = 16  # of a curve
_BY_VALUE = 0.3  # knots are spaced by this much of the values, and the rest of their ranks
_LARGEST_SHARE = 1 / 8  # of that spacing, which one common value or one wide gap may take
_REACH = 0.5  # of the range; past the data, the slope goes on this far and then stops
_MOST_OFFSETS = 40  # states; more are looked up, outside the dense algebra
_MOST_VALUES = 20_000  # different numbers that may each have an offset, as ids and doses need
_MOST_PAIRED_IDS, _MOST_CELLS = 4, 1 << 16  # an offset for each person and item is saved in full
_LEAST_REPEATS = 4  # rows for each value, below which an offset cannot be told from noise


class Shape(IntEnum):
    CONSTANT = 0
    SLOPE = 1
    OFFSETS = 2
    """One for each state of a label, or for each word among numbers."""
    IDS = 3
    """The same for a label of many states."""
    TREND = 4
    """The first cosine along the knots: monotone, but deaf to outliers."""
    BEND = 5
    WAVE = 6
    RIPPLE = 7
    VALUES = 8
    """An offset for each different number, or for each pair of two ids."""


_FREQUENCIES = {
    Shape.TREND: range(1, 2),
    Shape.BEND: range(2, 4),
    Shape.WAVE: range(4, 8),
    Shape.RIPPLE: range(8, _MOST_OFFSETS),
}


class Factor(NamedTuple):
    """A group of functions of one parent."""

    parent: str
    shape: Shape
    knots: Floats | None
    functions: Floats
    """Shape (places on the parent's axis, functions)."""
    features: Array
    """Shape (functions, rows)."""


class Lookup(NamedTuple):
    """An offset for each of many states or values."""

    parent: str
    shape: Shape
    knots: Floats | None
    size: int
    places: Array
    """Of each row; `size` for a row that has none."""
    partner: str = ""
    partner_size: int = 1
    """For a pair of ids: the second one, whose state changes fastest along the places."""

    def on(self, column: Column, partner: Column | None) -> "Lookup":
        """For other rows."""
        if partner is None:
            return self._replace(places=places_of(column, self.knots, self.size))
        cells = column.codes.astype(np.int64) * self.partner_size + partner.codes
        known = (column.codes >= 0) & (partner.codes >= 0)
        return self._replace(places=np.where(known, cells, self.size))


class Basis(NamedTuple):
    """All that may be tried on some rows. The first factor is the constant."""

    factors: list[Factor]
    lookups: list[Lookup]

    def restricted(self, shapes: set[Shape]) -> "Basis":
        """With these shapes, and the slopes of labels, which no row can take far."""
        factors = [f for f in self.factors if f.shape in shapes or len(f.functions) <= 2]
        return Basis(factors, [lookup for lookup in self.lookups if lookup.shape in shapes])


def basis_of(parents: Sequence[tuple[Variable, Sequence[Column]]], weights: Floats) -> Basis:
    """From each parent's column, followed by any copies of it whose gaps are filled by draws."""
    ones = np.ones((1, len(weights)), np.float32)
    basis = Basis([Factor("", Shape.CONSTANT, None, np.ones((1, 1)), ones)], [])
    for parent, copies in parents:
        if parent.numeric:
            knots, groups, lookup = _of_number(parent, copies[0])
        else:
            knots, groups, lookup = _of_label(parent, copies[0])
        if groups:
            basis.factors.extend(_standardised(parent.name, knots, groups, copies, weights))
        if lookup:
            basis.lookups.append(lookup)
    columns = {parent.name: copies[0] for parent, copies in parents}
    ids = [lookup for lookup in basis.lookups if lookup.shape == Shape.IDS]
    for first, second in combinations(ids[:_MOST_PAIRED_IDS], 2):
        size = first.size * second.size
        if size <= _MOST_CELLS:
            pair = Lookup(
                first.parent, Shape.VALUES, None, size, first.places, second.parent, second.size
            )
            basis.lookups.append(pair.on(columns[first.parent], columns[second.parent]))
    return basis


def positions_of(label: Variable) -> Floats | None:
    """Where the states lie along a line, if there are several and they have an order."""
    size = len(label.states)
    if size <= 2 or label.words:
        return None
    if all(isinstance(state, int | float) for state in label.states):
        return np.array(label.states, float)
    if label.ordered or label.edges is not None:
        return np.arange(size, dtype=float)
    return None


def contrasts(size: int) -> Floats:
    """Orthonormal columns that sum to zero: a trend along the states, a bend, and so on."""
    angles = np.pi * np.outer(np.arange(size) + 0.5, np.arange(1, size)) / size
    return np.cos(angles) * np.sqrt(2 / size)


def places_of(column: Column, knots: Floats | None, size: int) -> Array:
    """Each row's place in a lookup; `size` for a gap, a word, or a number that is no knot."""
    if knots is None:
        return np.where(column.codes < 0, size, column.codes).astype(np.int64)
    assert column.numbers is not None
    places = np.searchsorted(knots[:-1], column.numbers)
    return np.where(knots[places] == column.numbers, places, size)


def reading_of(copies: Sequence[Column], knots: Floats | None, size: int) -> Array:
    """Shape (places, rows): how much each row reads each place. A gap reads its draws, if any."""
    first, *filled = copies
    reading = np.zeros((size, len(first.codes)), np.float32)
    gaps = first.codes < 0
    parts = [(first, ~gaps, 1.0), *((copy, gaps, 1 / len(filled)) for copy in filled)]
    for column, chosen, weight in parts:
        rows = np.flatnonzero(chosen & (column.codes >= 0))
        for places, shares in neighbours(column.at(rows), knots):
            reading.ravel()[places.astype(np.int64) * len(gaps) + rows] += shares * weight
    return reading


_Parts = tuple[Floats | None, dict[Shape, Floats], Lookup | None]


def _of_label(parent: Variable, column: Column) -> _Parts:
    size = len(parent.states)
    if size > _MOST_OFFSETS:
        return None, {}, Lookup(parent.name, Shape.IDS, None, size, places_of(column, None, size))
    if size == 1:
        return None, {}, None
    if size == 2:
        return None, {Shape.SLOPE: np.array([[0.0], [1.0]])}, None
    positions = positions_of(parent)
    if positions is None:
        return None, {Shape.OFFSETS: contrasts(size)}, None
    groups = {Shape.SLOPE: positions[:, None] - positions.min()}
    return None, groups | _cosines(positions.argsort().argsort() / (size - 1)), None


def _of_number(parent: Variable, column: Column) -> _Parts:
    assert column.numbers is not None
    values, counts = np.unique(column.numbers[column.codes == 0], return_counts=True)
    if len(values) < 2:
        values, counts = np.array([0.0, 1.0]), np.ones(2, int)
    along = _spacing(values, counts)
    chosen = np.arange(len(values))
    if len(values) > _PIECES + 1:
        even = np.linspace(0, 1, _PIECES + 1)
        chosen = np.unique(np.interp(even, along, chosen).round().astype(int))
    reach = max((values[-1] - values[0]) * _REACH, 2 * np.spacing(np.abs(values).max()))
    before, after = values[0] - reach * np.array([2, 1]), values[-1] + reach * np.array([1, 2])
    knots = np.concatenate([before, values[chosen], after])

    # A word reads each curve where the middle knot does, and has an offset of its own.
    words = len(parent.words)
    places = np.concatenate([np.arange(len(knots)), np.full(words, len(knots) // 2)])
    groups = {Shape.SLOPE: knots[places.clip(1, len(knots) - 2), None] - values[0]}
    for shape, functions in _cosines(along[chosen]).items():
        groups[shape] = functions[(places - 2).clip(0, len(chosen) - 1)]
    if words:
        groups[Shape.OFFSETS] = np.eye(len(places))[:, len(knots) :]

    if not len(chosen) < len(values) <= min(_MOST_VALUES, counts.sum() / _LEAST_REPEATS):
        return knots, groups, None
    fine = np.concatenate([before, values, after])
    size = len(fine) + words
    lookup = Lookup(parent.name, Shape.VALUES, fine, size, places_of(column, fine, size))
    return knots, groups, lookup


def _spacing(values: Floats, counts: Array) -> Floats:
    """A place from 0 to 1 for each value: between its rank and itself."""
    mass = _capped(counts)
    by_rank, by_value = mass[1:] + mass[:-1], _capped(np.diff(values))
    steps = (1 - _BY_VALUE) * by_rank / by_rank.sum() + _BY_VALUE * by_value / by_value.sum()
    return np.append(0, steps.cumsum())


def _capped(amounts: Array) -> Floats:
    for _ in range(3):  # each cap lowers the total
        amounts = np.minimum(amounts, amounts.sum() * _LARGEST_SHARE)
    return amounts


def _cosines(along: Floats) -> dict[Shape, Floats]:
    """The eigenfunctions of a random walk, at these places, in bands of frequency."""
    size = len(along)
    if size <= 2:
        return {}
    frequencies = np.arange(1, size)
    angles = np.pi * (along * (size - 1) + 0.5) / size
    cosines = np.cos(angles[:, None] * frequencies) / frequencies
    bands = ((shape, band) for shape, band in _FREQUENCIES.items() if band.start < size)
    return {shape: cosines[:, band.start - 1 : band.stop - 1] for shape, band in bands}


def _standardised(
    parent: str,
    knots: Floats | None,
    groups: dict[Shape, Floats],
    copies: Sequence[Column],
    weights: Floats,
) -> list[Factor]:
    """The groups centred and scaled on these rows, but for any that is constant there."""
    functions = np.hstack([group / np.abs(group).max() for group in groups.values()])
    reading = reading_of(copies, knots, len(functions))
    shares = (weights / weights.sum()).astype(np.float32)
    mass = (reading @ shares).astype(float)
    if not mass.any():
        return []
    functions -= mass @ functions / mass.sum()
    features = functions.T.astype(np.float32) @ reading
    variances = np.square(features) @ shares
    factors = []
    start = 0
    for shape, group in groups.items():
        own = slice(start, start + group.shape[1])
        start = own.stop
        deviation = np.sqrt(variances[own].sum())
        if deviation > 1e-5:
            features[own] /= deviation
            factors.append(
                Factor(parent, shape, knots, functions[:, own] / deviation, features[own])
            )
    return factors
