"""Operational time: a clock that runs fast in a log's busy hours, and slowly in its quiet ones.

A smooth distribution of waits on that clock keeps events out of the hours that have none.
"""

from collections.abc import Sequence

import numpy as np

from beliefnet.core.dates import DAY
from beliefnet.core.types import Floats, Ints

HOUR = 3600
_HOURS = DAY // HOUR


def hours_of(seconds: Floats) -> Ints:
    return (seconds // HOUR % _HOURS).astype(np.int64)


def hourly_rates(seconds: Floats) -> Floats:
    """Of events at these local times, for each hour of the day. Their mean is 1."""
    counts = np.bincount(hours_of(seconds), minlength=_HOURS) + 1.0
    return counts / counts.mean()


def operational(rates: Sequence[float], starts: Floats, waits: Floats) -> Floats:
    """How long these waits, from these local times, are on the operational clock. In seconds."""
    wall, own = _knots(rates)
    return np.maximum(_mapped(starts + waits, wall, own) - _mapped(starts, wall, own), 0)


def actual(rates: Sequence[float], starts: Floats, waits: Floats) -> Floats:
    """The inverse of `operational`."""
    wall, own = _knots(rates)
    return np.maximum(_mapped(_mapped(starts, wall, own) + waits, own, wall) - starts, 0)


def _knots(rates: Sequence[float]) -> tuple[Floats, Floats]:
    """The full hours of a day, on each clock. Both days are equally long."""
    return np.linspace(0, DAY, _HOURS + 1), HOUR * np.cumsum([0.0, *rates])


def _mapped(seconds: Floats, source: Floats, target: Floats) -> Floats:
    midnights = np.floor(seconds / DAY) * DAY
    return midnights + np.interp(seconds - midnights, source, target)
