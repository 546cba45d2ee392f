"""Sequences with numbers, cut into runs that are independent of each other, and a bootstrap
particle filter that takes many runs at once.

A run starts wherever the step before observes the whole interface. Most are one step long.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.types import MISSING, Bools, Floats, Ints
from beliefnet.core.variable import previous
from beliefnet.graphical.additive import Column, Columns, columns_of
from beliefnet.inference.mixed.sampler import streams_of
from beliefnet.network.base import QueryableNet
from beliefnet.temporal.dynamic.mixed.nodes import at, drawn, log_likelihoods
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.persistence import filled, observes, observes_all, one_back, within
from beliefnet.temporal.dynamic.two_slice import TwoSlice

LAG = 20  # later steps that smoothing heeds; further back, few different particles survive
BEFOREHAND = -1  # as a lag: not even the step's own values are heeded, and its gaps are not drawn
LEAST_FIRSTS = 30  # with fewer values of a variable at the first steps, all steps stand for them
AT_ONCE = 1 << 15  # particles, of all the runs in a batch


class Cloud(NamedTuple):
    """Equally weighted particles for one step of each of some runs, side by side."""

    rows: Ints
    net: QueryableNet
    particles: Columns


class Runs:
    """The steps of some sequences, each with all that its variables may depend on."""

    def __init__(self, net: TwoSlice, observed: StepCodes) -> None:
        self.net = net
        self.layout = layout = observed.layout
        columns = columns_of(net.first.domain, observed.codes, observed.numbers)
        self.values = filled(columns, layout, net.traits, net.ends)
        self.hidden = {name: column.codes == MISSING for name, column in self.values.items()}
        earlier = {name: one_back(column, layout) for name, column in self.values.items()}
        self.over = within(self.values, net.ends) & within(earlier, net.ends)
        self.over &= ~observes(self.values, net.mortal)
        """The steps after a sequence has ended."""
        self.changes = ~layout.first_steps & ~self.over
        """The steps that say something about the transition."""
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

    def for_wait(self) -> dict[str, Column]:
        """The columns that an event log's wait needs."""
        assert self.net.history
        before = {previous(name): one_back(own, self.layout) for name, own in self.columns.items()}
        return self.net.history.for_wait(before | self.columns)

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

    def solve(
        self, simple: Bools, count: int, seed: int, use: Callable[[Cloud], None], lag: int = 0
    ) -> None:
        """Work out the `logs`: of the simple runs exactly, and of the others by particles.

        `use` gets each step of those, given the `lag` steps after it, and from several threads.
        """
        heads = self.heads[simple]
        for net, chosen in self.slices(heads):
            rows = heads[chosen]
            seen = {name: ~hidden[rows] for name, hidden in self.hidden.items()}
            self.logs[rows] = log_likelihoods(net, at(self.columns, rows), seen)

        def sweep(batch: Ints) -> None:
            for cloud in self._sweep(batch, count, seed, lag):
                use(cloud)
                advance(len(cloud.rows))

        with progress.task("particles", int(self.lengths[~simple].sum())) as advance:
            list(threads.in_order(sweep, self._batches(~simple, count)))

    def _batches(self, chosen: Bools, count: int) -> Iterator[Ints]:
        """Of the chosen runs, longest first. Those of a batch all start in the same slice."""
        size = max(AT_ONCE // count, 1)
        for _, own in self.slices(self.heads):
            runs = np.flatnonzero(chosen & own)
            runs = runs[np.argsort(-self.lengths[runs], kind="stable")]
            yield from (runs[start : start + size] for start in range(0, len(runs), size))

    def _sweep(self, runs: Ints, count: int, seed: int, lag: int) -> Iterator[Cloud]:
        heads, lengths = self.heads[runs], self.lengths[runs]
        window: deque[tuple[Cloud, Ints]] = deque()  # each with its particles that have survived
        last: Columns = {}
        for k in range(lengths[0]):
            rows = heads[lengths > k] + k
            net = self.net.first if self.layout.first_steps[rows[0]] else self.net.later
            known = at(self.columns, rows)
            given = at(self.columns, rows.repeat(count))
            for name, column in last.items():
                given[previous(name)] = _merged(given[previous(name)], column)
            particles = drawn(net, given, streams_of(seed, particle_keys(rows, count)))
            logs = log_weights(net, known, particles, self.net.first.variables)
            picks, self.logs[rows], self.effective[rows] = resampled(logs)
            last = at({name: particles[name] for name in self.net.interface}, picks)
            if lag == BEFOREHAND:
                yield Cloud(rows, net, given)
                continue
            window.append((Cloud(rows, net, particles), np.arange(len(picks))))
            for _, survivors in window:
                survivors[: len(picks)] = survivors[picks]
            waiting = lag if k + 1 < lengths[0] else 0  # the last step lets all of them go
            while len(window) > waiting:
                cloud, survivors = window.popleft()
                yield cloud._replace(particles=at(cloud.particles, survivors))


def log_weights(
    net: QueryableNet, known: Columns, particles: Columns, names: Collection[str]
) -> Floats:
    """Of what some rows know of these variables, for each particle. Shape (rows, particles).

    A family that is the same in all of a row's particles is worked out once.
    """
    rows = len(known[net.variables[0]].codes)
    count = len(particles[net.variables[0]].codes) // rows
    same, different = {}, {}
    for name in names:
        family = {name, *net.parents(name)}
        same[name] = observes_all(known, family) if family <= known.keys() else np.zeros(rows, bool)
        different[name] = ((known[name].codes != MISSING) & ~same[name]).repeat(count)
    shared = log_likelihoods(net, known, same)
    own = log_likelihoods(net, particles, different, particles=True)
    return shared[:, None] + own.reshape(rows, count)


def resampled(logs: Floats) -> tuple[Ints, Floats, Floats]:
    """Systematic resampling within each row of log weights, which leaves equal ones as they are.

    Returns the particles that are picked, and each row's log evidence and effective sample size.
    """
    top, count = logs.max(axis=1), logs.shape[1]
    possible = top > -np.inf
    weights = np.ones_like(logs)
    weights[possible] = np.exp(logs[possible] - top[possible, None])
    sums = weights.cumsum(axis=1)
    total = sums[:, -1]
    ends = np.floor(sums / total[:, None] * count + 0.5).astype(np.int64)
    picks = np.arange(logs.size).repeat(np.diff(ends, prepend=0).ravel())
    return picks, top + np.log(total / count), total**2 / np.square(weights).sum(axis=1)


def particle_keys(numbers: Ints, count: int) -> Ints:
    """A different one for each of the particles of these steps or sequences."""
    return (numbers[:, None] << 28 | np.arange(count)).ravel()


def _merged(observed: Column, particles: Column) -> Column:
    """With the particles' values in the gaps. Those of runs that have stopped come last."""
    gaps = np.flatnonzero(observed.codes == MISSING)
    return observed.replaced(gaps, particles.at(gaps))
