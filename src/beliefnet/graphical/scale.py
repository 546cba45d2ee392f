"""The monotone map from a normal scale to a column's own, with its atoms and its rounding."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Bools, Document, Floats

_MOST_STAIRS = 64  # with more rounded values than this, rounding hardly moves a mean
_ON_STEP = 1e-6  # steps; 0.07 / 0.01 is not quite 7
_NARROW = 1e-4  # deviations; across less, the density is constant to eight digits
_UNDERFLOW = 1e-290  # smaller probabilities are worked out as logarithms
LOG_PAST_LIMIT = math.log(1e-6)  # of a value just past a limit, over the limit itself
LOG_STRAY = math.log(1e-6)  # z deviations out, a stray's density is this over z squared
NEAREST_STRAY = 5.0  # deviations; any nearer, the normal tail is the heavier
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True, eq=False)
class Scale:
    """A line through the points (latent, values), which goes on past its ends.

    Where it is flat, that one value has a probability of its own: it is an atom, as zero is for
    spending. The first and the last piece rise, so that no number is impossible.

    An atom at `low` or `high` is a limit, such as a sensor's floor. A value past it says what the
    limit says about the latent point, and is only much less likely.
    """

    latent: Floats
    values: Floats
    step: float = 0.0
    """If not 0, values are rounded to multiples of this."""
    low: float | None = None
    high: float | None = None
    """The range that was seen, which synthetic rows keep to."""
    heaps: Floats | None = None
    """Shape (2, points): a line that moves synthetic values onto common ones, as round prices."""

    def __post_init__(self) -> None:
        latent = arrays.numbers(self.latent, "a scale's latent points", signed=True)
        values = arrays.numbers(self.values, "a scale's values", signed=True)
        if latent.ndim != 1 or len(latent) < 2 or latent.shape != values.shape:
            raise ModelError("a scale needs two or more latent points, and a value for each")
        rises = np.diff(values)
        if min(np.diff(latent)) <= 0 or min(rises) < 0 or 0 in (rises[0], rises[-1]):
            raise ModelError("a scale must rise, and may be flat only between rising pieces")
        object.__setattr__(self, "latent", latent)
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "step", float(arrays.numbers(self.step, "a scale's step")))
        ends = [end for end in (self.low, self.high) if end is not None]
        finite = all(isinstance(end, Real) and math.isfinite(end) for end in ends)
        if not finite or ends != sorted(ends):
            raise ModelError("a scale's low and high must be numbers, in that order")
        if self.heaps is not None:
            heaps = arrays.numbers(self.heaps, "a scale's heaps", signed=True)
            if heaps.ndim != 2 or len(heaps) != 2 or not heaps.size or (np.diff(heaps) < 0).any():
                raise ModelError("a scale's heaps must be two lists of numbers that never fall")
            object.__setattr__(self, "heaps", heaps)

    @cached_property
    def slopes(self) -> Floats:
        """Of each piece: the value by the latent."""
        return np.diff(self.values) / np.diff(self.latent)

    @cached_property
    def limits(self) -> tuple[float, float, float]:
        """The floor and the ceiling, infinite if there is none; and the unit of going past them."""
        values = self.values.tolist()
        floor = values[1] if values[1:3] == [self.low] * 2 else -math.inf
        ceiling = values[-2] if values[-3:-1] == [self.high] * 2 else math.inf
        return floor, ceiling, values[-1] - values[0]

    def __call__(self, latent: ArrayLike) -> Floats:
        """The values at these latent points, rounded."""
        latent = np.asarray(latent, np.float64)
        piece = np.searchsorted(self.latent[1:-1], latent)
        return self._rounded(
            self.values[piece] + self.slopes[piece] * (latent - self.latent[piece])
        )

    def heaped(self, values: Floats, rng: np.random.Generator) -> Floats:
        """Drawn values, with the common ones as common as they were in the column."""
        if self.heaps is None:
            return values
        smooth, heaped = self.heaps
        unrounded = values + self.step * (rng.random(len(values)) - 0.5)
        inside = (smooth[0] <= unrounded) & (unrounded <= smooth[-1])
        return np.where(inside, self._rounded(np.interp(unrounded, smooth, heaped)), values)

    def _rounded(self, values: Floats) -> Floats:
        if not self.step:
            return values
        steps = np.round(values / self.step)
        return steps * self.step if self.step >= 1 else steps / (1 / self.step)  # 7 / 100 is 0.07

    def interval(self, values: ArrayLike) -> tuple[Floats, Floats]:
        """The least and the greatest latent point that each observed value stands for."""
        return self._preimage(np.clip(values, *self.limits[:2]))

    def _preimage(self, values: ArrayLike) -> tuple[Floats, Floats]:
        values = np.asarray(values, np.float64)
        low, high = values - self.step / 2, values + self.step / 2
        return self._inverse(low, "left"), self._inverse(high, "right")

    def between(self, low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats]:
        """The latent interval of the values from `low` to `high`, both included."""
        if self.step:
            low = np.ceil(np.divide(low, self.step) - _ON_STEP) * self.step
            high = np.floor(np.divide(high, self.step) + _ON_STEP) * self.step
        return self._preimage(low)[0], self._preimage(high)[1]

    def _inverse(self, values: Floats, side: str) -> Floats:
        piece = np.searchsorted(self.values[1:-1], values, side)  # type: ignore[call-overload]
        latent = self.latent[piece] + (values - self.values[piece]) / self.slopes[piece]
        # Both sides must agree exactly at a knot, or it would pass for an atom of no probability.
        return np.where(values == self.values[piece + 1], self.latent[piece + 1], latent)

    def log_likelihood(
        self, values: Floats, mean: Floats, sd: Floats, strays: bool = False
    ) -> Floats:
        """The log density of values whose latent points are normal, or may be `strays`.

        A rounded value's density is its probability over `step`. With no rounding, an atom counts
        by its probability.
        """
        low, high = self.interval(values)
        logs = log_normal_between((low - mean) / sd, (high - mean) / sd)
        if not self.step:
            logs = np.where(
                high > low, logs, log_normal_density((low - mean) / sd) - arrays.log(sd)
            )
        if strays:
            logs = np.maximum(logs, _log_stray(low, high, mean, sd))
        return logs + self.log_jacobians(values, high > low)

    def log_jacobians(self, values: Floats, wide: Bools) -> Floats:
        """From the likelihood of each value's interval, `wide` or a point, to that of the value."""
        floor, ceiling, unit = self.limits
        slopes = self.slopes[np.searchsorted(self.values[1:-1], values)]
        logs = -arrays.log(np.where(wide, self.step or 1.0, self.step or slopes))
        past = np.abs(values - np.clip(values, floor, ceiling))
        return logs + np.where(past > 0, LOG_PAST_LIMIT - past / unit, 0.0)

    def moments(self, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance of the value, for each normal distribution of the latent."""
        from scipy.special import ndtr

        edges, anchors, levels, slopes = self.pieces
        mean, sd = np.broadcast_arrays(np.asarray(mean)[..., None], np.asarray(sd)[..., None])
        bounds = np.clip((edges - mean) / sd, -40, 40)
        density = np.exp(log_normal_density(bounds))
        # For a standard normal u on each piece: the integrals of 1, u and u squared.
        mass = np.diff(ndtr(bounds))
        first = -np.diff(density)
        second = mass - np.diff(bounds * density)
        # On each piece the value is centre + offset + rise * u. Centring keeps the digits.
        centre = self(mean)
        offset, rise = levels + slopes * (mean - anchors) - centre, slopes * sd
        shift = (offset * mass + rise * first).sum(axis=-1)
        square = (offset**2 * mass + 2 * offset * rise * first + rise**2 * second).sum(axis=-1)
        return centre[..., 0] + shift, np.maximum(square - shift**2, 0)

    @cached_property
    def pieces(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The latent edges of the straight pieces, and for each a point on it and its slope.

        Coarse rounding makes the line a staircase, with straight tails.
        """
        latent, values = self.latent, self.values
        if not self.step or values[-1] - values[0] > _MOST_STAIRS * self.step:
            return np.r_[-np.inf, latent[1:-1], np.inf], latent[:-1], values[:-1], self.slopes
        first, last = np.round(values[[0, -1]] / self.step)
        stairs = np.arange(first - _MOST_STAIRS / 8, last + _MOST_STAIRS / 8 + 1) * self.step
        edges = np.r_[self._preimage(stairs)[0], self._preimage(stairs[-1])[1]]
        levels = np.r_[stairs[0] - self.step / 2, stairs, stairs[-1] + self.step / 2]
        slopes = np.r_[self.slopes[0], np.zeros(len(stairs)), self.slopes[-1]]
        return np.r_[-np.inf, edges, np.inf], np.r_[edges[0], edges], levels, slopes

    def to_dict(self) -> Document:
        points = {"latent": self.latent.tolist(), "values": self.values.tolist()}
        if self.heaps is not None:
            points["heaps"] = self.heaps.tolist()
        return points | {"step": self.step, "low": self.low, "high": self.high}


IDENTITY = Scale(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


def log_normal_density(z: Floats) -> Floats:
    return -np.square(z) / 2 - LOG_ROOT_TWO_PI


def _log_stray(low: Floats, high: Floats, mean: Floats, sd: Floats) -> Floats:
    """Under power tails: the log probability of each latent interval, or the density of a point."""
    distance = np.maximum(low - mean, mean - high)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.where(high > low, 1 + distance / (high - low), distance)
        logs = LOG_STRAY + np.log(sd / distance) - np.log(spread)
    return np.where(distance > NEAREST_STRAY * sd, logs, -np.inf)


def log_normal_between(low: Floats, high: Floats) -> Floats:
    """The log probability that a standard normal lies in each interval, however far out it is."""
    from scipy.special import log_ndtr, ndtr

    low, high = np.minimum(low, -high), np.minimum(high, -low)  # the lower tail keeps its digits
    upper = ndtr(high)
    mass = upper - ndtr(low)
    if (mass > _NARROW * upper + _UNDERFLOW).all():
        return np.log(mass)
    with np.errstate(divide="ignore", invalid="ignore"):
        upper = log_ndtr(high)
        wide = upper + np.log(-np.expm1(log_ndtr(low) - upper))
        narrow = log_normal_density((low + high) / 2) + np.log(high - low)
        return np.where((high - low) * np.maximum(-low, 1) < _NARROW, narrow, wide)
