"""A number's distribution as a few bars, for cards and for the workbench."""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core import dates
from beliefnet.core.dates import DAY
from beliefnet.core.text import number
from beliefnet.graphical.distribution import Distribution
from beliefnet.inference.mixed.posterior import NumberMarginal
from beliefnet.network.advice.results import span_text

BARS = 32
_TAIL = 0.005  # the probability that is left out at each end


class Histogram(NamedTuple):
    """Given that the value is a number."""

    summary: str = ""
    low: str = ""
    high: str = ""
    heights: tuple[float, ...] = ()
    """Of bars of equal width from `low` to `high`. The tallest is 1. A known value has none."""
    ends: tuple[float, ...] = ()
    """`low` and `high` as numbers."""


def histogram(node: Distribution, marginal: NumberMarginal) -> Histogram:
    variable = marginal.variable
    if not math.isfinite(marginal.mean):  # it is a word
        return Histogram()
    if marginal.sd == 0:
        return Histogram(variable.show(marginal.mean), ends=(marginal.mean, marginal.mean))
    low, high = marginal.rough_quantile(np.array([_TAIL, 1 - _TAIL]))
    step = getattr(getattr(node, "scale", None), "step", 0)
    if step:  # each bar takes the same number of rounded values
        values = round((high - low) / step) + 1
        each = math.ceil(values / BARS)
        edges = low + step * (each * np.arange(math.ceil(values / each) + 1) - 0.5)
    else:
        edges = np.linspace(low, high, BARS + 1)
        edges[0] = np.nextafter(low, -np.inf)  # an atom at the low end belongs to the first bar
    masses = np.maximum(np.diff(marginal.cdf(edges)), 0)
    heights = (masses / (masses.max() or 1)).round(3)

    unit = variable.unit
    mean, sd = (rough(x, unit, 10 * marginal.sd) for x in (marginal.mean, marginal.sd))
    summary = f"{mean} ± {span_text(marginal.sd, unit, 2) if unit == 'date' else sd}"
    first, last = (rough(end, unit, high - low) for end in (low, high))
    return Histogram(summary, first, last, tuple(heights.tolist()), (float(low), float(high)))


def with_interval(marginal: NumberMarginal, low: float, high: float) -> list[str]:
    """The mean and the ends of its interval, to about two digits of the width."""
    return [rough(x, marginal.variable.unit, 10 * (high - low)) for x in (marginal.mean, low, high)]


def rough(value: float, unit: str, spread: float) -> str:
    """A value to about three digits of its spread."""
    if unit == "date":
        return dates.iso(round(value))[: 10 if spread > 3 * DAY else None]
    if not 1e-4 < spread < 1e12:
        return number(value, 6)
    decimals = 2 - math.floor(math.log10(spread))
    commas = "," if abs(value) >= 10_000 else ""  # a year has none
    shown = f"{round(value, decimals):z{commas}.{max(decimals, 0)}f}"
    return shown.rstrip("0").rstrip(".") if decimals > 0 else shown
