"""The bootstrap particle filter, one step at a time."""

from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import DataError
from beliefnet.core.types import MISSING
from beliefnet.core.variable import previous
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Column, Columns, columns_of
from beliefnet.inference.mixed.sampler import streams_of
from beliefnet.temporal.dynamic.history import TIME
from beliefnet.temporal.dynamic.mixed.nodes import at, drawn
from beliefnet.temporal.dynamic.mixed.runs import log_weights, particle_keys, resampled
from beliefnet.temporal.dynamic.mixed.tally import Tally
from beliefnet.temporal.dynamic.mixed.verbs import particle_count
from beliefnet.temporal.dynamic.observations import read_one_step
from beliefnet.temporal.dynamic.options import Sampling
from beliefnet.temporal.dynamic.results import Numbers
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.online import OnlineFilter


@checks.public
class MixedFilter(OnlineFilter):
    """The belief in the present step of a dynamic network with numbers, or of an event log."""

    exact = True
    """False once the particles have differed, as they do where a value is hidden."""

    def __init__(self, net: TwoSlice, sampling: Sampling) -> None:
        self._net, self._seed = net, checks.seed(sampling.seed)
        self._count = particle_count(net, sampling, 1)
        self._particles: Columns = {}
        self._last: Columns = {}  # one row: the latest step as it was observed, with its inputs

    def update(self, observation: Any = None) -> dict[str, Any]:
        """Take a dict of the next step's values, with its time if the model has a `history`.

        Returns the probabilities of each label's states, and `Numbers` for each number.
        """
        net, domain = self._net, self._net.first.domain
        keys = (net.history.sequence, net.history.time) if net.history else (None, None)
        step = read_one_step(observation, domain, *keys)
        row = columns_of(domain, step.codes, step.numbers)
        row |= self._inputs(row, step.layout)

        part = net.later if self.steps else net.first
        given = at(row, np.zeros(self._count, np.int64))
        given |= self._step_before(given)
        streams = streams_of(self._seed, particle_keys(np.array([self.steps]), self._count))
        particles = drawn(part, given, streams)
        picks, log_evidence, _ = resampled(log_weights(part, row, particles, net.first.variables))
        self._accept(observation, log_evidence.item())

        self._particles, self._last = at(particles, picks), row
        self.exact = self.exact and all(_is_constant(particles[v.name]) for v in domain)
        tally = Tally(net, domain, 1)
        tally.add_particles(np.zeros(1, np.int64), self._particles, part)
        labels = {name: own[0] for name, own in tally.probabilities.items()}
        return labels | {name: Numbers(own[0]) for name, own in tally.summaries.items()}

    def _inputs(self, row: Columns, layout: SequenceLayout) -> Columns:
        history = self._net.history
        if history is None:
            return {}
        as_first = history.observed(row, layout)
        if not self.steps or history.step:
            return as_first
        wait = np.subtract(as_first[TIME].numbers, self._last[TIME].numbers)  # type: ignore[arg-type]
        if wait < 0:
            raise DataError("this event is earlier than the one before it")
        return history.following(self._last, wait)

    def _step_before(self, now: Columns) -> Columns:
        """The particles' interface. A correction to a numeric trait is taken as it comes."""
        if not self.steps:
            return {}
        before = {previous(name): self._particles[name] for name in self._net.interface}
        for name, gain in self._net.traits.items():
            codes, numbers = now[name]
            if numbers is not None and codes[0] != MISSING:
                before[previous(name)] = Column(codes, numbers - gain)
        return before


def _is_constant(column: Column) -> bool:
    numbers = 0.0 if column.numbers is None else np.nan_to_num(column.numbers)
    return not np.ptp(column.codes) and not np.ptp(numbers)
