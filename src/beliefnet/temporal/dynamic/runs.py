"""Sequences with numbers, cut into runs that are independent of each other, and a bootstrap
particle filter that takes many runs at once.

A run starts wherever the step before observes the whole interface. Most are one step long.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.core.types import MISSING, Bools, Floats, Ints
from beliefnet.core.variable import previous
from beliefnet.graphical.additive import Column, Columns, columns_of
from beliefnet.inference.mixed.sampler import streams_of
from beliefnet.network.base import QueryableNet
from beliefnet.temporal.dynamic.nodes import at, drawn, log_likelihoods
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.persistence import filled, observes, one_back, within
from beliefnet.temporal.dynamic.two_slice import TwoSlice

_AT_ONCE = 1 << 15  # particles, of all the runs in a batch


class Cloud(NamedTuple):
    """Equally weighted particles for one step of each of some runs, side by side."""

    rows: Ints
    net: QueryableNet
    particles: Columns


class Runs:
    """With `predicting`, the question at each step is about what it would be without its values."""

    def __init__(self, net: TwoSlice, observed: StepCodes, predicting: bool = False) -> None:
        self.net, self.predicting = net, predicting
        self.layout = layout = observed.layout
        columns = columns_of(net.first.domain, observed.codes, observed.numbers)
        self.values = filled(columns, layout, net.traits, net.ends)
        self.seen = {name: column.codes != MISSING for name, column in self.values.items()}
        self.hidden = {name: ~seen for name, seen in self.seen.items()}
        """The cells that the question is about."""
        if predicting:
            for name, hidden in self.hidden.items():
                if name in net.traits:
                    hidden |= layout.first_steps
                else:
                    hidden[:] = True
        earlier = {name: one_back(column, layout) for name, column in self.values.items()}
        self.over = within(self.values, net.ends) & within(earlier, net.ends)
        self.over &= ~observes(self.values, net.mortal)
        """The steps after a sequence has ended."""
        self.columns = self._both_slices(earlier)

        anchored = np.ones(layout.steps, np.bool_)
        for name in net.interface:
            anchored &= self.columns[previous(name)].codes != MISSING
        self.heads = np.flatnonzero(anchored | layout.first_steps)
        self.lengths = np.diff(self.heads, append=layout.steps)
        self.logs = np.zeros(layout.steps)
        """log P(a step's values | those before), once it has been worked out."""
        self.effective = np.full(layout.steps, np.inf)

    def _both_slices(self, earlier: Columns) -> dict[str, Column]:
        """The variables, the interface one step back, and any inputs."""
        net, columns = self.net, dict(self.values)
        for name in net.interface:
            codes, numbers = earlier[name]
            if name in net.traits and numbers is not None:  # a correction is taken as it comes
                numbers = np.asarray(self.values[name].numbers) - net.traits[name]
            columns[previous(name)] = Column(codes, numbers)
        if self.over.any():  # any values will do there, and spare the sampling of gaps
            for name in columns.keys() & {*net.mortal, *map(previous, net.mortal)}:
                columns[name] = columns[name].replaced(self.over, Column(np.zeros(1), np.zeros(1)))
        if net.history:
            columns |= net.history.observed(self.values, self.layout)
        return columns

    def slices(self, rows: Ints) -> Iterator[tuple[QueryableNet, Bools]]:
        """Each slice, with which of these rows it serves."""
        first = self.layout.first_steps[rows]
        yield self.net.first, first
        yield self.net.later, ~first

    def simple(self) -> Bools:
        """The runs that need no particles: one step, in which nothing hidden has a child."""
        found = self.lengths == 1
        for net, chosen in self.slices(self.heads):
            for name in {parent for parent, _ in net.arcs} & self.hidden.keys():
                found &= ~(chosen & self.hidden[name][self.heads] & ~self.over[self.heads])
        return found

    def weigh(self, net: QueryableNet, rows: Ints) -> None:
        """Work out the `logs` of simple runs."""
        seen = {name: own[rows] for name, own in self.seen.items()}
        self.logs[rows] = log_likelihoods(net, at(self.columns, rows), seen)

    def batches(self, chosen: Bools, count: int) -> Iterator[Ints]:
        """Of the chosen runs, longest first. Those of a batch all start in the same slice."""
        size = max(_AT_ONCE // count, 1)
        for _, own in self.slices(self.heads):
            runs = np.flatnonzero(chosen & own)
            runs = runs[np.argsort(-self.lengths[runs], kind="stable")]
            yield from (runs[start : start + size] for start in range(0, len(runs), size))

    def sweep(self, runs: Ints, count: int, seed: int, lag: int = 0) -> Iterator[Cloud]:
        """Each step of a batch of runs, given the `lag` steps after it too."""
        heads, lengths = self.heads[runs], self.lengths[runs]
        window: deque[tuple[Cloud, Ints]] = deque()  # each with its particles that have survived
        last: Columns = {}
        for k in range(lengths[0]):
            rows = heads[lengths > k] + k
            net = self.net.first if self.layout.first_steps[rows[0]] else self.net.later
            copies = rows.repeat(count)
            given = at(self.columns, copies)
            for name, column in last.items():
                given[previous(name)] = _merged(given[previous(name)], column)
            streams = streams_of(seed, particle_keys(rows, count))
            if self.predicting:
                known = given.keys() - self.seen.keys()
                if net is self.net.later:
                    known |= self.net.traits.keys()
                beforehand = {name: given[name] for name in known}
                yield Cloud(rows, net, drawn(net, beforehand, ~streams))
            particles = drawn(net, given, streams)
            picks = self._resample(rows, self._log_weights(net, rows, particles))
            last = at({name: particles[name] for name in self.net.interface}, picks)
            if not self.predicting:
                window.append((Cloud(rows, net, particles), np.arange(len(picks))))
            for _, survivors in window:
                survivors[: len(picks)] = survivors[picks]
            waiting = lag if k + 1 < lengths[0] else 0  # the last step lets all of them go
            while len(window) > waiting:
                cloud, survivors = window.popleft()
                yield cloud._replace(particles=at(cloud.particles, survivors))

    def _log_weights(self, net: QueryableNet, rows: Ints, particles: Columns) -> Floats:
        """Shape (rows, particles). A family that is the same in all of them is worked out once."""
        count = len(particles[net.variables[0]].codes) // len(rows)
        same, different = {}, {}
        for name, seen in self.seen.items():
            parents = [self.columns[parent].codes[rows] != MISSING for parent in net.parents(name)]
            same[name] = np.all([seen[rows], *parents], axis=0)
            different[name] = (seen[rows] & ~same[name]).repeat(count)
        shared = log_likelihoods(net, at(self.columns, rows), same)
        return shared[:, None] + log_likelihoods(net, particles, different).reshape(-1, count)

    def _resample(self, rows: Ints, logs: Floats) -> Ints:
        """Systematic resampling within each row, which leaves equal weights as they are."""
        top = logs.max(axis=1)
        possible = top > -np.inf
        weights = np.ones_like(logs)
        weights[possible] = np.exp(logs[possible] - top[possible, None])
        sums, count = weights.cumsum(axis=1), logs.shape[1]
        self.logs[rows] = top + np.log(sums[:, -1] / count)
        self.effective[rows] = sums[:, -1] ** 2 / np.square(weights).sum(axis=1)
        ends = np.floor(sums / sums[:, -1:] * count + 0.5).astype(np.int64)
        return np.arange(logs.size).repeat(np.diff(ends, prepend=0).ravel())


def particle_keys(numbers: Ints, count: int) -> Ints:
    """A different one for each of the particles of these steps or sequences."""
    return (numbers[:, None] << 28 | np.arange(count)).ravel()


def _merged(observed: Column, particles: Column) -> Column:
    """With the particles' values in the gaps. Those of runs that have stopped come last."""
    gaps = np.flatnonzero(observed.codes == MISSING)
    return observed.replaced(gaps, particles.at(gaps))
