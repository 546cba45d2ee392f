"""The regression that takes up what the nodes' shrinkage left, and that gives the errors.

A node shrinks each of many weak confounders, and what they lose together is a bias. So its errors
are regressed on a line for every covariate, next to unpenalised.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beliefnet.causal.study import Study
from beliefnet.core import checks, threads
from beliefnet.core.types import Array, Floats
from beliefnet.core.variable import Variable
from beliefnet.network.structure.mixed.design import Design

# Penalties, in cases. A line's only keeps the equations solvable where columns are collinear. A
# hinge's is the number of hinges, so that together they may bend by about the noise's deviation.
LINE, FREE = 0.1, 1e-9
_MOST_LEVELS = 1000  # indicators of all labels; the rarest states are left to the nodes
_ROWS_AT_ONCE = 8192
_LEAST_SHARE = 1e-4  # of an error's variance in its residual; the only row of a state leaves none


def features_of(study: Study, variables: Sequence[Variable]) -> tuple[Array, Floats]:
    """Shape (features, rows): lines, indicators and hinges. Then the penalty of each."""
    if not variables:
        return np.zeros((0, len(study.weights)), np.float32), np.zeros(0)
    rows = study.rows(variables)
    counts = [np.bincount(codes)[1:] for codes in rows.codes]
    too_few = np.sort(np.concatenate([*counts, np.zeros(_MOST_LEVELS + 1)]))[-_MOST_LEVELS - 1]
    levels = tuple(1 + np.flatnonzero(own > too_few) for own in counts)
    design = replace(Design.of(variables, rows, straight=True), levels=levels)
    checks.fits_in_memory(8.0 * len(design.owners) * len(rows), "the covariates of this effect")
    hinges = len(design.owners) - design.starts[-1]
    penalties = np.repeat([LINE, hinges], [design.starts[-1], hinges])
    return design.matrix(rows, curves=True, dtype=np.float32), penalties


class LeastSquares:
    """Of several `responses`, of shape (rows, responses), in the rows whose `tilt` is not 0.

    A row's weight is its own in the study times its tilt.
    """

    def __init__(
        self, study: Study, features: Array, penalties: Floats, responses: Floats, tilt: Floats
    ) -> None:
        self.features = features
        self._parts = threads.slices(len(tilt), _ROWS_AT_ONCE)
        # Scaled to the effective number of cases, which is what the penalties are measured in.
        tilt = tilt * (study.weights @ tilt) / (study.weights @ np.square(tilt))
        self._weights = study.weights * tilt
        self._inverse = np.linalg.inv(
            self._products(self._weights, features.T) + np.diag(penalties)
        )
        self.coefficients = self._inverse @ self._products(self._weights, responses)

        # A residual has this share of its error's variance (Bell and McCaffrey, 2002).
        each, shares = study.draws * tilt, np.ones(len(tilt))
        squares = self._products(self._weights * each, features.T)
        for part in self._parts:
            solved = self._inverse @ features[:, part]
            pulls = squares @ solved - 2 * each[part] * features[:, part]
            shares[part] += (solved * pulls).sum(axis=0)
        residuals = responses - self.combined(self.coefficients)
        self._residuals = residuals / np.sqrt(np.maximum(shares, _LEAST_SHARE))[:, None]

    def _products(self, weights: Floats, columns: Array) -> Floats:
        """Shape (features, columns): weighted sums over the rows."""
        total = np.zeros((len(self.features), columns.shape[1]))
        for part in self._parts:
            total += (self.features[:, part] * weights[part]) @ columns[part]
        return total

    def combined(self, coefficients: Floats) -> Floats:
        """Each row's features times these."""
        return np.concatenate([self.features[:, part].T @ coefficients for part in self._parts])

    def influence(self, functional: Floats) -> Floats:
        """Shape (rows, responses): what each adds to the error of `functional @ coefficients`."""
        shares = self._weights * self.combined(self._inverse @ functional)
        return shares[:, None] * self._residuals
