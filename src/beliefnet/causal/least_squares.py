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

# Penalties, in cases. A line's only keeps the equations solvable where columns are collinear.
LINE, _HINGE, FREE = 0.1, 10.0, 1e-9
_MOST_LEVELS = 1000  # indicators of all labels; the rarest states are left to the nodes
_ROWS_AT_ONCE = 8192
_MOST_LEVERAGE = 0.99  # the only row of a state has 1, and no residual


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
    penalties = np.where(np.arange(len(design.owners)) < design.starts[-1], LINE, _HINGE)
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
        gram, pull = np.diag(penalties), np.zeros((len(features), responses.shape[1]))
        for part in self._parts:
            weighted = features[:, part] * self._weights[part]
            gram += weighted @ features[:, part].T
            pull += weighted @ responses[part]
        self._inverse = np.linalg.inv(gram)
        self.coefficients = self._inverse @ pull

        leverages = study.draws * tilt
        for part in self._parts:
            leverages[part] *= (self._inverse @ features[:, part] * features[:, part]).sum(axis=0)
        # A residual's variance falls short of its error's by its leverage (HC2).
        free = np.sqrt(1 - np.minimum(leverages, _MOST_LEVERAGE))
        self._residuals = (responses - self.combined(self.coefficients)) / free[:, None]

    def combined(self, coefficients: Floats) -> Floats:
        """Each row's features times these."""
        return np.concatenate([self.features[:, part].T @ coefficients for part in self._parts])

    def influence(self, functional: Floats) -> Floats:
        """Shape (rows, responses): what each adds to the error of `functional @ coefficients`."""
        shares = self._weights * self.combined(self._inverse @ functional)
        return shares[:, None] * self._residuals
