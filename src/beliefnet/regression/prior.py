"""The prior variance of each coefficient, which is learned by maximising the evidence.

It is a product of four factors: for the group's family (such as slopes, or smooth pairs), for its
parents, for the group itself, and for the output. The family's is free, and the others are drawn
towards 1. So many weak effects are pooled as by ridge regression, a strong one is left alone, and
parents that matter by themselves are the likeliest to matter together.
"""

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Floats, Ints
from beliefnet.regression.basis import Shape
from beliefnet.regression.candidates import FAMILIES, PAIRS, Candidates

# Each factor has an inverse gamma prior, worth so many well-determined coefficients.
_GROUP, _PARENT, _OUTPUT = 2.0, 2.0, 4.0
_PAIR_POWER = 0.75  # of each parent's factor in a pair
_CYCLES = 3  # over the four factors, for one solve
_STEEPEST_FALL = 1e-3  # of a family's factor in a cycle, since a zero could never rise again
_LEAST_FACTOR = 1e-15  # of a family, whose precisions must fit single precision
_TINY = 1e-9

# Where the search starts: the variance that all the groups of a shape have together.
_FIRST_VARIANCES = {
    Shape.SLOPE: 1.5,
    Shape.OFFSETS: 1.5,
    Shape.TREND: 0.45,
    Shape.BEND: 0.15,
    Shape.WAVE: 0.045,
    Shape.RIPPLE: 0.015,
    Shape.VALUES: 0.015,
}
_FIRST_PAIRS = 0.5  # that of all pairs, over what the parents explain by themselves
_ROUGHER_PAIR = 0.4  # that of each family of pairs, over the one before it
_FLAT = 100  # the variance of a bias that is free


class Prior:
    def __init__(self, candidates: Candidates, outputs: int, free_bias: bool) -> None:
        self.candidates, self.free_bias = candidates, free_bias
        self.by_family = np.ones(FAMILIES)
        for shape, variance in _FIRST_VARIANCES.items():
            self.by_family[shape] = variance / max(candidates.parent_count - 1, 1)
        if free_bias:
            self.by_family[Shape.CONSTANT] = _FLAT
        self.by_parent = np.ones(candidates.parent_count)
        self.by_group = np.ones(len(candidates))
        self.by_output = np.ones(outputs)
        self.freedom = 0.0
        """The degrees of freedom of having chosen the factors."""

    def add_pairs(self, signal: float) -> None:
        """Start the candidates' new pairs with a share of the variance that the model explains."""
        self.by_group = np.append(self.by_group, np.ones(len(self.candidates) - len(self.by_group)))
        self.by_family[PAIRS:] = _ROUGHER_PAIR ** np.arange(FAMILIES - PAIRS)
        total = self.variances(np.flatnonzero(self.candidates.families >= PAIRS)).sum()
        self.by_family[PAIRS:] *= _FIRST_PAIRS * signal / (total + _TINY)

    def variances(self, groups: Ints) -> Floats:
        """Of these groups, before the outputs' factors."""
        parents = self.by_parent[self.candidates.parents[:, groups]].prod(axis=0)
        family = self.by_family[self.candidates.families[groups]]
        return family * parents ** self._powers(groups) * self.by_group[groups]

    def precisions(self, groups: Ints) -> Floats:
        """Shape (outputs, columns)."""
        each = np.repeat(self.variances(groups), self.candidates.sizes[groups])
        return 1 / np.outer(self.by_output, each)

    def _powers(self, groups: Ints) -> Floats:
        return np.where(self.candidates.families[groups] >= PAIRS, _PAIR_POWER, 1)

    def update(self, groups: Ints, means: Floats, variances: Floats, overlap: Floats) -> None:
        """MacKay's (1992) step: a variance is the squared coefficients over their effective number.

        `means` and `variances` are the posterior's. Each output shares a direction with `overlap`.
        """
        starts, precisions = offsets(self.candidates.sizes[groups])[:-1], self.precisions(groups)
        shares = np.maximum(1 - variances * precisions, 0)  # of each, that the data determine
        determined = shares / overlap[:, None]
        by_column = [
            np.square(means),
            determined,
            np.square(means) * precisions * shares * (1 - shares),
            determined * shares,
        ]
        totals = np.add.reduceat(by_column, starts, axis=2)
        if self.free_bias:
            groups, totals = groups[1:], totals[..., 1:]
        squares, counts, leverage, curvature = totals
        self.freedom = self._freedom(groups, leverage.sum(axis=0), curvature.sum(axis=0))
        for _ in range(_CYCLES):
            self._cycle(groups, squares, counts)

    def _cycle(self, groups: Ints, squares: Floats, counts: Floats) -> None:
        """Each factor in turn. Both arrays have shape (outputs, groups)."""
        families, parents = self.candidates.families[groups], self.candidates.parents[:, groups]
        powers, count = self._powers(groups), counts.sum(axis=0)
        sizes = (1 / self.by_output) @ squares / self.variances(groups)  # kept up to date below

        def of_families(values: Floats) -> Floats:
            return np.bincount(families, values, FAMILIES) + _TINY

        def of_parents(values: Floats) -> Floats:
            first, second = (np.bincount(p, values * powers, len(self.by_parent)) for p in parents)
            return first + second

        least = np.maximum(_LEAST_FACTOR / self.by_family, _STEEPEST_FALL)
        change = np.maximum(of_families(sizes) / of_families(count), least)
        self.by_family *= change
        sizes /= change[families]

        change = _change(self.by_parent, of_parents(sizes), of_parents(count), _PARENT)
        change[0] = 1
        self.by_parent *= change
        sizes /= (change[parents[0]] * change[parents[1]]) ** powers

        self.by_group[groups] *= _change(self.by_group[groups], sizes, count, _GROUP)
        if len(squares) > 1:
            sizes = squares @ (1 / self.variances(groups)) / self.by_output
            self.by_output *= _change(self.by_output, sizes, counts.sum(axis=1), _OUTPUT)

    def _freedom(self, groups: Ints, leverage: Floats, curvature: Floats) -> float:
        """By Stein's (1981) lemma: how far each fit follows its log variance, over how sharply
        that is known."""
        levels = [
            (groups, _GROUP),
            (self.candidates.families[groups], 1.0),
            (self.candidates.parents[1, groups], _PARENT),
        ]
        total = 0.0
        for owners, strength in levels:
            shares = np.bincount(owners, leverage) / (np.bincount(owners, curvature) + strength)
            total += 2 * shares[1:].sum()
        return total


def _change(factors: Floats, sizes: Floats, counts: Floats, strength: float) -> Floats:
    """What each factor is to be multiplied by."""
    return (sizes + strength / factors) / (counts + strength)
