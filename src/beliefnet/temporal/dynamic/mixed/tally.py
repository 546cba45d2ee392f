"""The distribution of every variable at every step, from particles or from its node."""

from collections.abc import Collection, Sequence

import numpy as np

from beliefnet.core import checks
from beliefnet.core.types import MISSING, Bools, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Columns
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import IDENTITY
from beliefnet.network.base import QueryableNet
from beliefnet.temporal.dynamic.mixed.nodes import at, chances
from beliefnet.temporal.dynamic.persistence import within
from beliefnet.temporal.dynamic.results import DEVIATES, LEVELS
from beliefnet.temporal.dynamic.two_slice import TwoSlice

_AT_ONCE = 4096  # rows, whose moments take a cell for each piece of a scale


class Tally:
    """Once a sequence has ended, only its traits and its end have values. So the others' answers
    are given that it has not."""

    def __init__(self, net: TwoSlice, domain: Sequence[Variable], steps: int) -> None:
        width = sum(len(v.states) + v.numeric * (2 + len(LEVELS)) for v in domain)
        checks.fits_in_memory(16 * steps * width, f"an answer for {steps:,} steps")
        self.net, self.domain = net, domain
        self.probabilities = {v.name: np.full((steps, len(v.states)), np.nan) for v in domain}
        numbers = [v.name for v in domain if v.numeric]
        self.summaries = {name: np.full((steps, 2 + len(LEVELS)), np.nan) for name in numbers}

    def add_particles(
        self,
        rows: Ints,
        particles: Columns,
        net: QueryableNet,
        free: Collection[str] = (),
        skip: Collection[str] = (),
    ) -> None:
        """Each row has as many, side by side. A `free` variable was drawn from its node in `net`,
        and never weighted. It counts by its chances, so that no rare state gets zero."""
        alive = ~within(particles, self.net.ends).reshape(len(rows), -1)
        for variable in self.domain:
            if variable.name in skip:
                continue
            name, size = variable.name, len(variable.states)
            counted = alive if name in self.net.mortal else np.ones_like(alive)
            codes, numbers = particles[name]
            if size == 1:
                sums = counted.sum(axis=1, keepdims=True)
            elif name in free:
                each = chances(net, name, particles).reshape(size, *alive.shape)
                sums = np.einsum("srp,rp->rs", each, counted)
            else:
                cells = codes.reshape(alive.shape) + size * np.arange(len(rows))[:, None]
                sums = np.bincount(cells[counted], minlength=size * len(rows)).reshape(-1, size)
            with np.errstate(invalid="ignore"):
                self.probabilities[name][rows] = sums / sums.sum(axis=1, keepdims=True)
            if numbers is not None:
                values = np.where(counted, numbers.reshape(alive.shape), np.nan)
                self.summaries[name][rows] = _summary(values)

    def add_node(self, rows: Ints, columns: Columns, net: QueryableNet, name: str) -> None:
        """For rows that observe the variable's parents."""
        item = net.distribution(name)
        for some in np.split(rows, range(_AT_ONCE, len(rows), _AT_ONCE)):
            family = at({member: columns[member] for member in (name, *item.parents)}, some)
            self.probabilities[name][some] = chances(net, name, family).T
            if isinstance(item, Numeric):
                scale, (mean, sd) = item.scale or IDENTITY, item.latent(family)
                centre, variance = scale.moments(mean, sd) if item.scale else (mean, sd**2)
                quantiles = scale(mean[:, None] + sd[:, None] * DEVIATES)
                self.summaries[name][some] = np.column_stack([centre, variance**0.5, quantiles])

    def add_values(self, rows: Bools, columns: Columns, name: str) -> None:
        """Certainty where these rows have a value, and no answer where they have a gap."""
        codes, numbers = columns[name].at(rows)
        certain = codes[:, None] == np.arange(self.probabilities[name].shape[1])
        self.probabilities[name][rows] = np.where(codes[:, None] == MISSING, np.nan, certain)
        if numbers is not None:
            self.summaries[name][rows] = numbers[:, None]
            self.summaries[name][rows, 1] *= 0


def _summary(values: Floats) -> Floats:
    """The mean, the deviation and the quantiles of each row's numbers, among which NaN is none."""
    values = np.sort(values, axis=1)  # NaN comes last
    counts = (~np.isnan(values)).sum(axis=1, keepdims=True)
    quantiles = np.take_along_axis(values, (counts * LEVELS).astype(np.int64), axis=1)
    median = quantiles[:, [len(LEVELS) // 2]]
    misses = np.nan_to_num(values - median, copy=False)  # centring keeps the digits
    with np.errstate(invalid="ignore"):
        shift = misses.sum(axis=1, keepdims=True) / counts
        variance = np.square(misses).sum(axis=1, keepdims=True) / counts - shift**2
    return np.hstack([median + shift, np.sqrt(np.maximum(variance, 0)), quantiles])
