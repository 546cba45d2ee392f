"""An additive model's terms in the form that people read: a functional analysis of variance.

Each shape averages zero, and a pair's holds only what neither parent does alone. Averages take the
parents to be independent, each with its own distribution in the network.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.graphical.additive import Additive, Column, Term, neighbours

POINTS = 64  # quantiles that stand for a number's distribution


class Grid(NamedTuple):
    """A variable's distribution: its states; or `POINTS` rising numbers, and then its words."""

    points: Column
    weights: Floats


Grids = Mapping[str, Grid]
Shapes = dict[tuple[str, ...], Additive]
"""By their parents."""


def decomposed(model: Additive, grids: Grids) -> tuple[Floats, Shapes]:
    """A baseline and shapes, whose sum is the model."""
    baseline = model.bias.copy()
    terms: dict[tuple[str, ...], list[Term]] = defaultdict(list)
    for term in model.terms:
        mean = _averaged(term, grids)
        baseline += mean
        rest = term.values - mean
        for name in term.parents if len(term.parents) > 1 else ():
            knots = {name: term.knots[name]} if name in term.knots else {}
            main = Term(name, _averaged(term, grids, keep=name) - mean, knots)
            terms[name,].append(main)
            rest = rest - main.spread_over(term.parents)
        parents = next((key for key in terms if set(key) == set(term.parents)), term.parents)
        terms[parents].append(term.with_values(rest))
    zero = np.zeros_like(baseline)
    return baseline, {parents: Additive(zero, tuple(own)) for parents, own in terms.items()}


def _averaged(term: Term, grids: Grids, keep: str | None = None) -> Floats:
    """The values, averaged over each parent but one to keep."""
    values = term.values
    for axis, name in reversed(list(enumerate(term.parents))):
        if name != keep:
            points, weights = grids[name]
            reads = neighbours(points, term.knots.get(name))
            size = values.shape[axis]
            shares = sum(np.bincount(places, share * weights, size) for places, share in reads)
            values = np.tensordot(shares, values, (0, axis))
    return values


def on_grid(shape: Additive, parents: Sequence[str], grids: Grids) -> tuple[Floats, Floats]:
    """The outputs at each combination of the parents' points, and the combinations' weights."""
    weights = reduce(np.multiply.outer, [grids[name].weights for name in parents])
    columns = {}
    for name, places in zip(parents, np.indices(weights.shape).reshape(len(parents), -1)):
        codes, numbers = grids[name].points
        columns[name] = Column(codes[places], None if numbers is None else numbers[places])
    return shape(columns).reshape(*weights.shape, -1), weights
