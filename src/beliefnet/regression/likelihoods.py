"""What an additive model's outputs say of its child. Arrays have shape (outputs, rows)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.graphical.additive import Column
from beliefnet.graphical.scale import log_normal_between, log_normal_density

_NARROW = 0.1  # deviations; a narrower interval is as its midpoint, to one part in a thousand
_FAR = 1e6  # deviations, for an open end
_LEAST_INFORMATION = 1e-12  # keeps single precision out of its slow range
_LARGEST_LOG_SD = 20


class Derivatives(NamedTuple):
    losses: Floats
    """The negative log-likelihood of each row."""
    scores: Floats
    information: Floats
    overlap: Floats | float = 1.0
    """For each row, how many outputs share each direction of its information."""


class Likelihood(ABC):
    outputs = 1
    freedom = 0.0
    """The number of its own parameters that were fitted."""

    @abstractmethod
    def __call__(self, outputs: Floats) -> Derivatives: ...

    def in_node_units(self, coefficients: Floats) -> Floats:
        """As a node's scores, or as its latent mean."""
        return coefficients

    def for_other_rows(self) -> Callable[[Column], "Likelihood"]:
        """A light, picklable function from the child's column to the same likelihood of that."""
        raise NotImplementedError


class Multinomial(Likelihood):
    """A label. Its states' log odds are `contrasts` times the outputs, plus an offset."""

    def __init__(self, column: Column, contrasts: Floats, offset: Floats) -> None:
        codes = column.codes
        self.contrasts, self.offset = contrasts, offset
        self.outputs = contrasts.shape[1]
        self._cells = codes.astype(np.int64) * len(codes) + np.arange(len(codes))
        self._observed = np.ascontiguousarray(contrasts[codes].T)

    def in_node_units(self, coefficients: Floats) -> Floats:
        return self.contrasts @ coefficients

    def for_other_rows(self) -> Callable[[Column], Likelihood]:
        return partial(Multinomial, contrasts=self.contrasts, offset=self.offset[:, :1])

    def __call__(self, outputs: Floats) -> Derivatives:
        scores = np.dot(self.contrasts, outputs) + self.offset
        scores -= scores.max(axis=0)
        probabilities = np.exp(scores)
        totals = probabilities.sum(axis=0)
        probabilities /= totals
        losses = np.log(totals) - scores.take(self._cells)
        if self.outputs < len(self.contrasts):
            means = self.contrasts.T @ probabilities
            variances = np.square(self.contrasts.T) @ probabilities - np.square(means)
            return Derivatives(losses, self._observed - means, variances + _LEAST_INFORMATION)

        # With an output for each state, raising one is much like lowering its rivals. Taken one
        # at a time they would each seem free, so each is given the whole curvature that it shares.
        variances = probabilities * (1 - probabilities) + _LEAST_INFORMATION
        squares = np.square(probabilities)
        across = (squares * (squares.sum(axis=0) - squares)).sum(axis=0)
        overlap = 1 + np.minimum(across / np.square(variances).sum(axis=0), 1)
        return Derivatives(losses, self._observed - probabilities, variances * overlap, overlap)


class Censored(Likelihood):
    """Normal points, each known to lie within half a span of its middle.

    Where `sides` is -1 or 1, the point is anywhere below or above. Elsewhere the likelihood is
    a density: the probability over the span.
    """

    def __init__(
        self, middles: Floats, spans: Floats, sides: Floats, deviations: Floats | float = 1.0
    ) -> None:
        self.middles, self.deviations = middles, deviations
        spans = spans / deviations
        self._wide = wide = np.flatnonzero((spans > _NARROW) | (sides != 0))
        self._halves = np.where(sides[wide] == 0, spans[wide] / 2, 0)
        self._below = self._halves + _FAR * (sides[wide] < 0)
        self._above = self._halves + _FAR * (sides[wide] > 0)
        self._log_spans = np.log(np.where(sides[wide] == 0, spans[wide], 1))

    @classmethod
    def between(cls, low: Floats, high: Floats, deviations: Floats | float = 1.0) -> "Censored":
        return cls((low + high) / 2, high - low, np.zeros(len(low)), deviations)

    def __call__(self, outputs: Floats) -> Derivatives:
        return self.with_stretch(outputs)[0]

    def with_stretch(self, outputs: Floats) -> tuple[Derivatives, Floats]:
        """Also the log probability of each row, differentiated by the log of its span."""
        errors = (self.middles - outputs[0]) / self.deviations
        losses = -log_normal_density(errors)
        information, stretch = np.ones(len(errors)), np.ones(len(errors))
        wide = self._wide
        if len(wide):
            low, high = errors[wide] - self._below, errors[wide] + self._above
            logs = log_normal_between(low, high)
            at_low, at_high = (np.exp(log_normal_density(end) - logs) for end in (low, high))
            losses[wide] = self._log_spans - logs
            errors[wide] = at_low - at_high
            known = np.square(errors[wide]) - low * at_low + high * at_high
            information[wide] = np.clip(known, _LEAST_INFORMATION, 1)
            stretch[wide] = self._halves * (at_low + at_high)
        scores, information = errors / self.deviations, information / self.deviations**2
        return Derivatives(losses, scores[None], information[None]), stretch


class Spread(Likelihood):
    """Squared errors, whose log deviation is the output. `known` is variance from elsewhere.

    Heavy tails would make chance look like an effect, so this is a quasi-likelihood.
    """

    def __init__(self, squares: Floats, known: Floats, weights: Floats) -> None:
        self.squares, self.known = squares, known
        ratios = squares / (1 + known)
        mean, square = np.average([ratios, ratios**2], axis=1, weights=weights)
        self.dispersion = max(1.0, (square / (mean**2 + 1e-300) - 1) / 2)

    def __call__(self, outputs: Floats) -> Derivatives:
        own = np.exp(2 * np.clip(outputs, -_LARGEST_LOG_SD, _LARGEST_LOG_SD))
        variances = own + self.known
        share = own / variances
        ratios = self.squares / variances
        losses = (np.log(variances) + ratios)[0] / 2
        information = np.maximum(2 * np.square(share), _LEAST_INFORMATION)
        parts = (losses, (ratios - 1) * share, information)
        return Derivatives(*(part / self.dispersion for part in parts))
