"""The features of a model's coefficients on some rows, and the terms that they add up to."""

from collections.abc import Callable, Sequence
from itertools import compress, pairwise

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Array, Bools, Floats, Ints
from beliefnet.graphical.additive import Additive, Column, Term, merged
from beliefnet.regression.basis import Factor, Lookup, reading_of


class Design:
    """Each group has the products of two factors' functions. The first group is the bias.

    Coefficients have shape (outputs, columns): the `dense` ones of the groups, then the lookups'.
    """

    def __init__(
        self, groups: Sequence[tuple[Factor, Factor]], lookups: Sequence[Lookup], dtype: type
    ) -> None:
        self.groups, self.lookups = groups, lookups
        sizes = [len(first.features) * len(second.features) for first, second in groups]
        self.sizes = np.array([*sizes, *(lookup.size for lookup in lookups)])
        self.starts: Ints = offsets(self.sizes)
        self.dense = sum(sizes)
        self.matrix: Array = np.empty((self.dense, groups[0][0].features.shape[1]), dtype)
        for (first, second), start, size in zip(groups, self.starts.tolist(), sizes):
            shape = len(first.features), *second.features.shape
            out = self.matrix[start : start + size].reshape(shape)
            np.multiply(first.features[:, None], second.features, out=out)

    @property
    def paired(self) -> Bools:
        """Whether each group is of two parents."""
        return np.array([bool(first.parent) for first, _ in self.groups])

    def on(self, copies: Callable[[str], Sequence[Column]], rows: int) -> "Design":
        """The same columns for other rows. `copies` are as for `basis_of`."""
        factors = {(f.parent, f.shape): f for group in self.groups for f in group}
        readings = {"": np.ones((1, rows), np.float32)}
        for key, factor in factors.items():
            name, _, knots, functions, _ = factor
            if name not in readings:
                readings[name] = reading_of(copies(name), knots, len(functions))
            factors[key] = factor._replace(features=functions.T.astype(np.float32) @ readings[name])
        groups = [(factors[a.parent, a.shape], factors[b.parent, b.shape]) for a, b in self.groups]
        lookups = [
            one.on(copies(one.parent)[0], copies(one.partner)[0] if one.partner else None)
            for one in self.lookups
        ]
        return Design(groups, lookups, self.matrix.dtype.type)

    def within(self, kept: Bools) -> "Design":
        """With these of the groups and lookups."""
        groups = list(compress(self.groups, kept))
        lookups = list(compress(self.lookups, kept[len(self.groups) :]))
        return Design(groups, lookups, self.matrix.dtype.type)

    def parts(self, coefficients: Floats) -> list[Floats]:
        """For each group, and then for each lookup."""
        return [coefficients[:, start:stop] for start, stop in pairwise(self.starts.tolist())]

    def totals(self, values: Floats) -> Floats:
        """For each group and lookup, the sum of a value that each coefficient has."""
        return np.add.reduceat(values.sum(axis=0), self.starts[:-1])

    def strengths(self, coefficients: Floats) -> Floats:
        """About the variance that each group and lookup adds to the outputs."""
        return self.totals(np.square(coefficients)) / self.sizes

    def outputs(self, coefficients: Floats) -> Floats:
        dense = coefficients[:, : self.dense].astype(self.matrix.dtype) @ self.matrix
        return dense + self.looked_up(coefficients[:, self.dense :])

    def spans(self, coefficients: Floats) -> dict[str, float]:
        """For each parent, how far the groups that read it move the one output over the rows."""
        moves: dict[str, Array] = {}
        for group, (start, stop) in zip(self.groups, pairwise(self.starts.tolist())):
            move = coefficients[0, start:stop].astype(self.matrix.dtype) @ self.matrix[start:stop]
            for factor in group:
                moves[factor.parent] = moves.get(factor.parent, 0) + move
        return {parent: float(np.ptp(move)) for parent, move in moves.items() if parent}

    def looked_up(self, values: Floats) -> Floats:
        """For each row, the sum of a value that each of the lookups' coefficients has."""
        total = np.zeros((len(values), self.matrix.shape[1]))
        for lookup, start in zip(self.lookups, self.starts[len(self.groups) :] - self.dense):
            own = np.zeros((len(values), lookup.size + 1))
            own[:, :-1] = values[:, start : start + lookup.size]
            total += own.take(lookup.places, axis=1)
        return total

    def transposed(self, values: Floats) -> Floats:
        """For each coefficient, the sum over rows of its feature times these."""
        dense = values.astype(self.matrix.dtype) @ self.matrix.T
        return np.hstack([dense, self.lookup_sums(values)])

    def lookup_sums(self, values: Floats) -> Floats:
        return np.hstack([np.zeros((len(values), 0)), *(sums(one, values) for one in self.lookups)])

    def grams(self, weights: Floats) -> Array:
        """For each output, the weighted products of the dense features."""
        grams = np.empty((len(weights), self.dense, self.dense), self.matrix.dtype)
        scaled = np.empty_like(self.matrix)
        for gram, roots in zip(grams, np.sqrt(weights).astype(self.matrix.dtype)):
            np.multiply(self.matrix, roots, out=scaled)
            np.matmul(scaled, scaled.T, out=gram)
        return grams

    def additive(self, coefficients: Floats) -> Additive:
        bias, *parts = self.parts(coefficients)
        terms = []
        for (first, second), part in zip(self.groups[1:], parts):
            part = part.reshape(len(part), len(first.features), len(second.features))
            values = (first.functions @ part @ second.functions.T).transpose(1, 2, 0)
            terms.append(
                _term([first, second], values) if first.parent else _term([second], values[0])
            )
        for lookup, part in zip(self.lookups, parts[len(self.groups) - 1 :]):
            if lookup.partner:
                values = part.T.reshape(-1, lookup.partner_size, len(part))
                terms.append(Term.unchecked((lookup.parent, lookup.partner), values, {}))
            else:
                terms.append(_term([lookup], part.T))
        return Additive(bias[:, 0], merged(terms))


def sums(lookup: Lookup, values: Floats) -> Floats:
    """Of each row of `values`, over the rows at each place."""
    return np.array([np.bincount(lookup.places, row, lookup.size + 1)[:-1] for row in values])


def _term(axes: Sequence[Factor | Lookup], values: Floats) -> Term:
    knots = {axis.parent: axis.knots for axis in axes if axis.knots is not None}
    return Term.unchecked(tuple(axis.parent for axis in axes), values, knots)
