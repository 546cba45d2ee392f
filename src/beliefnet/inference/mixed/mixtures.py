"""Probabilities and quantiles of numbers that are mixtures of normals, many at once."""

from typing import NamedTuple

import numpy as np

from beliefnet.core.types import Array, Floats, Ints
from beliefnet.inference.mixed import truncation
from beliefnet.inference.mixed.records import Components

_HALVINGS = 56  # of a bracket, which leave less than a float's last digit of it


class Mixtures(NamedTuple):
    """`size` mixtures. One that has no components gives NaN."""

    parts: Components
    owners: Ints
    """The mixture that each component belongs to. Their weights need not sum to 1."""
    size: int

    def only(self, chosen: Array) -> "Mixtures":
        """With some of the components."""
        return Mixtures(self.parts.take(chosen), self.owners[chosen], self.size)

    def average(self, values: Floats) -> Floats:
        """For each mixture, the weighted mean of a value of its components."""
        totals = np.bincount(self.owners, self.parts.weights, self.size)
        totals = np.where(totals > 0, totals, np.nan)
        return np.bincount(self.owners, self.parts.weights * values, self.size) / totals

    def cdf(self, latent: Floats) -> Floats:
        """The probability of each mixture up to its own latent point, that included."""
        from scipy.special import ndtr

        _, means, sds, cuts = self.parts
        gaps = latent[self.owners] - means
        z = np.divide(gaps, sds, out=np.where(gaps >= 0, np.inf, -np.inf), where=sds > 0)
        return self.average(ndtr(z) if cuts is None else truncation.cdf(cuts, z))

    def between(self, low: Floats, high: float) -> Floats:
        """The probability of one mixture from `low` to `high`, both included."""
        weights, means, sds, cuts = self.parts
        if high >= low > self.average(means):  # the lower tail keeps its digits
            cuts = None if cuts is None else cuts[:, [0, 2, 1]] * [1, -1, -1]
            mirrored = self._replace(parts=Components(weights, -means, sds, cuts))
            return mirrored.between(np.array([-high]), -low[0])
        on_edge = self.average(np.where((sds == 0) & (means == low), 1.0, 0.0))
        return np.clip(self.cdf(np.array([high])) - self.cdf(low) + on_edge, 0, 1)

    def quantile(self, levels: Floats, halvings: int = _HALVINGS) -> Floats:
        """For each mixture, the least latent point at which `cdf` reaches its own level."""
        low, high = self._bracket(levels)
        mixed = self.only((low < high)[self.owners])
        if not len(mixed.owners):
            return high
        for _ in range(halvings):
            middle = (low + high) / 2
            reached = mixed.cdf(middle) >= levels
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        atoms = mixed.only(mixed.parts.sds == 0)  # the bracket closes in on one, but never hits it
        hit = atoms.only(atoms.parts.means >= low[atoms.owners])
        np.minimum.at(high, hit.owners, hit.parts.means)
        return high

    def _bracket(self, levels: Floats) -> tuple[Floats, Floats]:
        """A mixture's quantile lies between the least and the greatest of its components'."""
        from scipy.special import ndtri

        _, means, sds, cuts = self.parts
        least = most = ndtri(levels)[self.owners]
        if cuts is not None:
            first, last = truncation.support(cuts[:, 1], cuts[:, 2])
            noise = truncation.REACH * np.sqrt(1 - cuts[:, 0] ** 2)
            least, most = cuts[:, 0] * first - noise, cuts[:, 0] * last + noise
        low, high = np.full((2, self.size), np.nan)
        np.fmin.at(low, self.owners, means + sds * least)
        np.fmax.at(high, self.owners, means + sds * most)
        return low, high
