"""Filtering and forecasting: exactly, or by particles from where that would cost too much."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core import checks, progress
from beliefnet.core.errors import TooLarge, warn
from beliefnet.core.types import MISSING, Codes, Floats
from beliefnet.core.variable import Variable
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.dynamic.intervention import Plan, with_switches
from beliefnet.temporal.dynamic.observations import StepCodes, read_one_step
from beliefnet.temporal.dynamic.options import METHODS, Sampling
from beliefnet.temporal.dynamic.results import Marginals, by_variable
from beliefnet.temporal.dynamic.tabular.as_hmm import AsHMM, narrow_core
from beliefnet.temporal.dynamic.tabular.interface import InterfaceFilter, Message
from beliefnet.temporal.dynamic.tabular.particles import ParticleFilter
from beliefnet.temporal.dynamic.two_slice import Slices, TwoSlice
from beliefnet.temporal.online import OnlineFilter

_PARTICLES = 10_000

# Up to these, "auto" is exact: the states in a message, and the products in a step.
_AFFORDABLE_STATES = 1 << 18
_AFFORDABLE_PRODUCTS = 5e7

_APPROXIMATE = "exact filtering would cost too much, so the answer is approximate, from particles"


class StepFilter:
    """The state of a filter between two steps: an exact message, or else particles."""

    def __init__(self, slices: Slices, sampling: Sampling) -> None:
        method, particles, seed = sampling
        self.slices = slices
        self.method = checks.one_of(method, "method", METHODS)
        limits = (_AFFORDABLE_STATES, _AFFORDABLE_PRODUCTS) if method == "auto" else ()
        self.interface = InterfaceFilter(slices, *limits)
        self.particles = ParticleFilter(
            slices, _PARTICLES if particles is None else particles, seed
        )
        self.state: Message | Codes = Message()

    @property
    def exact(self) -> bool:
        return self.particles.effective == math.inf

    def update(self, known: Codes) -> tuple[float, Floats]:
        """The next step's log evidence and marginals. If that is -inf, nothing changes."""
        state = self.state
        if isinstance(state, Message) and self.method != "particles":
            with self._unless_too_large():
                log_evidence, families, self.state = self.interface.forward(state, known)
                return log_evidence, self.interface.marginals(families, state.observed is None)
        if self.exact and self.method == "auto":
            warn(_APPROXIMATE)
        particles = self.particles.drawn_from(state) if isinstance(state, Message) else state
        log_evidence, marginals, self.state = self.particles.forward(particles, known)
        return log_evidence, marginals

    def run(self, batch: StepCodes, out: Floats, predicting: bool = False) -> Floats:
        """Fill `out`, of shape (steps, all states). Returns each sequence's log-likelihood.

        With `predicting`, each step's marginals are those before its own observations.
        """
        core = narrow_core(self.slices, batch)
        if self.method != "particles" and core is not None:
            with suppress(TooLarge):  # a single slice may be too much for the engine
                route = AsHMM(self.slices, core, batch)
                return (route.predict if predicting else route.filter)(self.slices, out)
        if self.method == "exact":
            with self._unless_too_large():
                self.interface.afford(self.slices.hidden_states(batch.codes).max(initial=1))
        return self._step_by_step(batch, out, predicting)

    @contextmanager
    def _unless_too_large(self) -> Iterator[None]:
        """Past the limits, "auto" goes on by particles and "exact" stops."""
        try:
            yield
        except TooLarge as error:
            if self.method == "exact":
                raise TooLarge(f'{error}; `filter` with method="particles" approximates') from None

    def _step_by_step(self, batch: StepCodes, out: Floats, predicting: bool) -> Floats:
        slices, codes = self.slices, batch.codes
        first = batch.layout.first_steps
        earlier = batch.one_step_back(slices.carried)
        anchored = (earlier >= 0).all(axis=0) & ~first
        logs = np.zeros(len(out))
        waiting = np.ones(len(out), np.bool_)
        if self.method != "particles":
            # A step with all of the interface observed, now and before, depends on no other.
            alone = anchored & (codes[slices.carried] >= 0).all(axis=0)
            with suppress(TooLarge):
                pairs = np.vstack([codes, earlier])[:, alone]
                found, marginals = slices.later.marginals(pairs, range(len(codes)))
                logs[alone] = found + slices.stand_in_logs(earlier[:, alone])
                if predicting:
                    pairs[: len(codes)] = MISSING
                    _, marginals = slices.later.marginals(pairs, range(len(codes)))
                out[alone] = marginals.T
                waiting = ~alone
        with progress.task("filtering", int(waiting.sum())) as advance:
            for t in np.flatnonzero(waiting).tolist():
                if first[t] or anchored[t]:
                    self.state = Message(None if first[t] else earlier[:, t])
                if predicting:
                    state = self.state
                    _, out[t] = self.update(np.full_like(codes[:, t], MISSING))
                    self.state = state
                    logs[t], _ = self.update(codes[:, t])
                else:
                    logs[t], out[t] = self.update(codes[:, t])
                advance()
        return np.asarray(np.bincount(batch.layout.owners, logs, len(batch.layout)), np.float64)


def filtered(
    domain: Sequence[Variable], observed: StepCodes, stepper: StepFilter, predicting: bool = False
) -> Marginals:
    out = np.empty((observed.layout.steps, stepper.slices.state_starts[-1]))
    logs = [stepper.run(batch, out[span], predicting) for span, batch in observed.batches()]
    if predicting:  # so that nothing is written in as certain
        observed = observed._replace(codes=np.full_like(observed.codes, MISSING))
    found = Marginals.of(domain, observed, np.concatenate([np.empty(0), *logs]), out)
    return replace(found, effective_particles=stepper.particles.effective)


def forecast(
    net: TwoSlice,
    observed: StepCodes,
    ahead: SequenceLayout,
    plan: Plan,
    sampling: Sampling,
) -> Marginals:
    """Filter each sequence with some unobserved steps after it, and keep those."""
    domain, layout = net.first.domain, observed.layout
    net, switches = with_switches(net, plan)
    ends = layout.starts[1:].repeat(len(plan))
    added = ends + np.arange(len(ends))
    codes = np.insert(observed.codes, ends, MISSING, axis=1)
    codes = np.pad(codes, [(0, len(switches)), (0, 0)])
    codes[len(domain) :, added] = np.tile(switches, len(layout))
    longer = SequenceLayout(layout.starts + ahead.starts, layout.names)
    stepper = StepFilter(net.slices, sampling)
    found = filtered(net.first.domain, StepCodes(codes, longer), stepper)
    probabilities = {v.name: found.probabilities[v.name][added] for v in domain}
    # A switch is given at every step, so its uniform table is no part of the likelihood.
    logs = found.log_likelihoods + longer.lengths * np.log(net.slices.sizes[len(domain) :]).sum()
    found = replace(found, probabilities=probabilities, log_likelihoods=logs)
    return replace(found, layout=ahead, domain=domain)


@checks.public
class DynamicFilter(OnlineFilter):
    """The belief in a dynamic network's present step, in memory that does not grow."""

    def __init__(self, domain: Sequence[Variable], stepper: StepFilter) -> None:
        self._domain, self._stepper = domain, stepper

    @property
    def exact(self) -> bool:
        """False once particles have been used."""
        return self._stepper.exact

    def update(self, observation: Any = None) -> dict[str, Floats]:
        """Take the next step's observations, and return the distribution of each variable."""
        known = read_one_step(observation, self._domain).codes[:, 0]
        log_evidence, marginals = self._stepper.update(known)
        self._accept(observation, log_evidence)
        parts = by_variable(self._domain, known[:, None], marginals[None])
        return {name: part[0] for name, part in parts.items()}
