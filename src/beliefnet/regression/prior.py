"""The prior variance of each coefficient, which is learned by maximising the evidence.

It is a product of four factors: for the group's family (such as slopes, or smooth pairs), for its
parents, for the group itself, and for the output. The family's is free, and the others are drawn
towards 1. So many weak effects are pooled as by ridge regression, a strong one is left alone, and
parents that matter by themselves are the likeliest to matter together.
"""

import numpy as np

from beliefnet.core.types import Floats, Ints
from beliefnet.regression.basis import Shape
from beliefnet.regression.candidates import FAMILIES, PAIRS, Candidates

# Each factor has an inverse gamma prior, worth so many well-determined coefficients.
_GROUP_STRENGTH, _PARENT_STRENGTH = 2.0, 3.0
_OUTPUT_STRENGTH, _FAMILY_STRENGTH = 4.0, 1e-9
_PAIR_POWER = 0.75  # of each parent's factor in a pair
_CYCLES = 3  # over the four factors, for one solve
_TINY = 1e-12

# Where the search starts: the variance of all parents' groups of a shape, and of all pairs.
_FIRST_VARIANCES = {
    Shape.TREND: 0.3,
    Shape.BEND: 0.1,
    Shape.WAVE: 0.03,
    Shape.RIPPLE: 0.01,
    Shape.VALUES: 0.01,
}
_FIRST_PAIR_SHARE, _ROUGHER_PAIR = 0.4, 0.4
_FLAT = 100  # times the outputs' size, for a bias that is free


class Prior:
    def __init__(self, candidates: Candidates, outputs: int, free_bias: bool) -> None:
        self.candidates, self.free_bias = candidates, free_bias
        self.by_family = np.zeros(FAMILIES)
        self.by_family[:PAIRS] = [_FIRST_VARIANCES.get(shape, 1) for shape in Shape]
        self.by_family[1:] *= 1.5 / max(candidates.parent_count - 1, 1)
        self.by_family[Shape.IDS] = 1.0
        self.by_parent = np.ones(candidates.parent_count)
        self.by_group = np.ones(len(candidates))
        self.by_output = np.ones((outputs, 1))
        if free_bias:
            self.by_family[0] = _FLAT

    def add_pairs(self, signal: float) -> None:
        """Start the candidates' new pairs at a share of the variance that the model explains."""
        self.by_group = np.append(self.by_group, np.ones(len(self.candidates) - len(self.by_group)))
        self.by_family[PAIRS:] = _ROUGHER_PAIR ** np.arange(FAMILIES - PAIRS)
        total = self.variances(np.flatnonzero(self.candidates.families >= PAIRS)).sum()
        self.by_family[PAIRS:] *= _FIRST_PAIR_SHARE * signal / (total + _TINY)

    def variances(self, groups: Ints) -> Floats:
        """Of these groups, before the outputs' factors."""
        parents = self.by_parent[self.candidates.parents[:, groups]].prod(axis=0)
        family = self.by_family[self.candidates.families[groups]]
        return family * parents ** self._powers(groups) * self.by_group[groups]

    def precisions(self, groups: Ints) -> Floats:
        """Shape (outputs, columns)."""
        each = np.repeat(self.variances(groups), self.candidates.sizes[groups])
        return 1 / (self.by_output * each)

    def _powers(self, groups: Ints) -> Floats:
        return np.where(self.candidates.families[groups] >= PAIRS, _PAIR_POWER, 1)

    def update(self, groups: Ints, squares: Floats, determined: Floats) -> None:
        """MacKay's (1992) step: a variance is the squared coefficients over their effective number.

        Both have shape (outputs, groups).
        """
        if self.free_bias:
            groups, squares, determined = groups[1:], squares[:, 1:], determined[:, 1:]
        families, parents = self.candidates.families[groups], self.candidates.parents[:, groups]
        powers = self._powers(groups)
        counts = determined.sum(axis=0)

        def sizes() -> Floats:
            return squares / (self.by_output * self.variances(groups))

        def of_families(values: Floats) -> Floats:
            return np.bincount(families, values, FAMILIES)

        def of_parents(values: Floats) -> Floats:
            return sum(np.bincount(side, values * powers, len(self.by_parent)) for side in parents)

        for _ in range(_CYCLES):
            ratios = _step(
                1.0, of_families(sizes().sum(axis=0)), of_families(counts), _FAMILY_STRENGTH
            )
            self.by_family *= np.maximum(ratios, 1e-3)
            found = of_parents(sizes().sum(axis=0))
            self.by_parent = _step(self.by_parent, found, of_parents(counts), _PARENT_STRENGTH)
            self.by_parent[0] = 1
            found = sizes().sum(axis=0)
            self.by_group[groups] = _step(self.by_group[groups], found, counts, _GROUP_STRENGTH)
            if len(squares) > 1:
                found, each = (
                    sizes().sum(axis=1, keepdims=True),
                    determined.sum(axis=1, keepdims=True),
                )
                self.by_output = _step(self.by_output, found, each, _OUTPUT_STRENGTH)

    def freedom(self, groups: Ints, leverage: Floats, curvature: Floats) -> float:
        """The degrees of freedom of having chosen the factors, by Stein's (1981) lemma.

        For each group: how far its fit follows its log variance, and how sharply that is known.
        """
        levels = [
            (groups, _GROUP_STRENGTH),
            (self.candidates.families[groups], 1.0),
            (self.candidates.parents[1, groups], _PARENT_STRENGTH),
        ]
        total = 0.0
        for owners, strength in levels:
            shares = np.bincount(owners, leverage) / (np.bincount(owners, curvature) + strength)
            total += 2 * shares[1:].sum()
        return total


def _step(factors: Floats | float, sizes: Floats, counts: Floats, strength: float) -> Floats:
    return (factors * sizes + strength) / (counts + strength)
