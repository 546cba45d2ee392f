"""The groups of coefficients that a model may take in, and a cheap test of them all at once."""

from typing import Any

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.threads import slices
from beliefnet.core.types import Floats, Ints
from beliefnet.regression.basis import Basis, Factor, Lookup, Shape
from beliefnet.regression.design import Design, sums

LOOKUP = -1
PAIRS = len(Shape)
"""A parent's own groups have their shape as their family. The families of pairs start here."""

_LEADERS = 14  # parents whose pairs may bend
_MOST_PAIRED = 200  # functions of all the others, whose pairs are tried without bends
_AT_ONCE = 64  # features that are squared together, and stay in the cache
_FEW_STATES = 6  # a label with more is paired only if it leads
_ROUGHNESS = {Shape.TREND: 0, Shape.OFFSETS: 0, Shape.BEND: 1, Shape.WAVE: 2}  # of a pair's side
FAMILIES = PAIRS + 2 * max(_ROUGHNESS.values()) + 1

LINES, CURVES, EVERYTHING = int(Shape.TREND), PAIRS, FAMILIES
"""The stages of a search, each as the first family that it leaves out."""


class Candidates:
    """Group i has the products of the functions of the factors `first[i]` and `second[i]`.

    A parent's own groups have the constant as their first, and group 0 is the bias. If the first
    is LOOKUP, the second numbers a lookup.
    """

    def __init__(self, basis: Basis) -> None:
        self.basis = basis
        singles: list[Factor | Lookup] = [*basis.factors, *basis.lookups]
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
        ranks = np.append(0, np.argsort(np.argsort(-importance[1:], kind="stable")))[owners]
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
        squares, total = self._screen_singles(scores, information.sum(axis=0, keepdims=True))
        if len(self) == len(self._starts):
            return squares, total
        more = self._screen_pairs(scores, information.sum(axis=0))
        return np.append(squares, more[0]), np.append(total, more[1])

    def _screen_singles(self, scores: Floats, information: Floats) -> tuple[Floats, Floats]:
        features = self._features
        pulls = [scores.astype(np.float32) @ features.T]
        weights = information[0].astype(np.float32)
        known = [np.square(features[part]) @ weights for part in slices(len(features), _AT_ONCE)]
        for lookup in self.basis.lookups:
            pulls.append(sums(lookup, scores))
            known.append(sums(lookup, information)[0])
        squares = np.square(np.hstack(pulls), dtype=float).sum(axis=0)
        total = np.concatenate(known, dtype=float)
        return np.add.reduceat(squares, self._starts), np.add.reduceat(total, self._starts)

    def _screen_pairs(self, scores: Floats, information: Floats) -> tuple[Floats, Floats]:
        """The scores of all products are one weighted product of matrices for each output."""
        widths = self.sizes[self._paired]
        firsts = self._starts[self._paired]
        features = np.vstack([self._features[s : s + w] for s, w in zip(firsts, widths)])
        pulls = ((features * row) @ features.T for row in scores.astype(np.float32))
        squares = sum(np.square(pull, dtype=float) for pull in pulls)
        roots = np.square(features) * np.sqrt(information, dtype=np.float32)
        starts = offsets(widths)[:-1]

        def by_pair(matrix: Any) -> Floats:
            by_first = np.add.reduceat(matrix, starts, 0, float)
            return np.add.reduceat(by_first, starts, 1)[self._pairs]

        return by_pair(squares), by_pair(roots @ roots.T)

    def design(self, groups: Ints, dtype: type) -> tuple[Ints, Design]:
        """These groups in the order in which their design has them, and that design."""
        dense, sparse = groups[self.first[groups] != LOOKUP], groups[self.first[groups] == LOOKUP]
        factors, lookups = self.basis
        products = [(factors[a], factors[b]) for a, b in zip(self.first[dense], self.second[dense])]
        design = Design(products, [lookups[i] for i in self.second[sparse]], dtype)
        return np.append(dense, sparse), design
