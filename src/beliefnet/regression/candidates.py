"""The groups of coefficients that a model may take in, and a cheap test of them all at once."""

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.regression.basis import Basis, Shape
from beliefnet.regression.design import Design, sums

LOOKUP = -1
PAIRS = len(Shape)
"""A parent's own groups have their shape as their family. The families of pairs start here."""

_LEADERS = 14  # parents whose pairs may bend
_MOST_PAIRED = 200  # functions of all the others, whose pairs are tried without bends
_FEW_STATES = 6  # a label with more is paired only if it leads
_ROUGHNESS = {Shape.TREND: 0, Shape.OFFSETS: 0, Shape.BEND: 1, Shape.WAVE: 2}  # of a pair's side
FAMILIES = PAIRS + 2 * max(_ROUGHNESS.values()) + 1


class Candidates:
    """Group i has the products of the functions of the factors `first[i]` and `second[i]`.

    A parent's own groups have the constant as their first, and group 0 is the bias. If the first
    is LOOKUP, the second numbers a lookup.
    """

    def __init__(self, basis: Basis) -> None:
        self.basis = basis
        singles = [*basis.factors, *basis.lookups]
        names = {name: i for i, name in enumerate(dict.fromkeys(one.parent for one in singles))}
        self.parent_count = len(names)
        counts = [len(basis.factors), len(basis.lookups)]
        self.first: Ints = np.repeat([0, LOOKUP], counts)
        self.second: Ints = np.concatenate([np.arange(count) for count in counts])
        self.parents: Ints = np.array([[0] * len(singles), [names[s.parent] for s in singles]])
        """Shape (2, groups), with 0 for the constant."""
        self.families: Ints = np.array([one.shape for one in singles], np.int64)
        widths = [len(factor.features) for factor in basis.factors]
        self.sizes: Ints = np.array(widths + [lookup.size for lookup in basis.lookups])
        self._starts = offsets(self.sizes)[:-1]
        self._features = np.vstack([factor.features for factor in basis.factors])
        self._squares = np.square(self._features)
        self._paired = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self.sizes)

    def add_pairs(self, importance: Floats) -> None:
        """Offer pairs: smooth ones among many parents, and rougher among the most important."""
        count = len(self.basis.factors)
        owners, widths, shapes = self.parents[1, :count], self.sizes[:count], self.families[:count]
        roughness = np.array([_ROUGHNESS.get(shape, -1) for shape in shapes])
        alone = np.bincount(owners)[owners] == 1
        roughness[alone & (shapes == Shape.SLOPE)] = 0
        ranks = np.argsort(np.argsort(-importance, kind="stable"))[owners]
        smooth = np.flatnonzero((roughness == 0) & (widths <= _FEW_STATES))
        smooth = smooth[np.argsort(ranks[smooth], kind="stable")]
        smooth = smooth[widths[smooth].cumsum() <= _MOST_PAIRED]
        paired = np.union1d(smooth, np.flatnonzero((roughness >= 0) & (ranks < _LEADERS)))

        self._paired = paired
        self._pairs = np.nonzero(owners[paired, None] < owners[paired])
        first, second = paired[self._pairs[0]], paired[self._pairs[1]]
        self.first, self.second = np.append(self.first, first), np.append(self.second, second)
        self.parents = np.hstack([self.parents, [owners[first], owners[second]]])
        self.families = np.append(self.families, PAIRS + roughness[first] + roughness[second])
        self.sizes = np.append(self.sizes, widths[first] * widths[second])

    def screen(self, scores: Floats, information: Floats) -> tuple[Floats, Floats]:
        """For each group: the sum of its coefficients' squared scores, and of their information.

        If the group is of no use, the first is about the second, or less.
        """
        lookups = self.basis.lookups
        pull, weight = scores.astype(np.float32), information.sum(axis=0, keepdims=True)
        own = np.hstack([pull @ self._features.T, *(sums(one, scores) for one in lookups)])
        known = np.hstack(
            [weight.astype(np.float32) @ self._squares.T, *(sums(one, weight) for one in lookups)]
        )
        found = [np.add.reduceat(part.sum(axis=0), self._starts) for part in (own**2, known)]
        if len(self) == len(self._starts):
            return found[0].astype(float), found[1].astype(float)

        widths = self.sizes[self._paired]
        rows = np.concatenate(
            [np.arange(w) + s for w, s in zip(widths, self._starts[self._paired])]
        )
        features = self._features[rows]
        squares = sum(np.square((features * row) @ features.T) for row in pull)
        roots = self._squares[rows] * np.sqrt(weight, dtype=np.float32)
        starts = offsets(widths)[:-1]
        for i, matrix in enumerate((squares, roots @ roots.T)):
            blocks = np.add.reduceat(np.add.reduceat(matrix, starts, 0, float), starts, 1)
            found[i] = np.append(found[i], blocks[self._pairs])
        return found[0], found[1]

    def design(self, inside: Bools, dtype: type) -> tuple[Ints, Design]:
        """These groups, in the order in which their design has them."""
        dense = np.flatnonzero(inside & (self.first != LOOKUP))
        sparse = np.flatnonzero(inside & (self.first == LOOKUP))
        factors, lookups = self.basis
        groups = [(factors[a], factors[b]) for a, b in zip(self.first[dense], self.second[dense])]
        return np.append(dense, sparse), Design(
            groups, [lookups[i] for i in self.second[sparse]], dtype
        )
