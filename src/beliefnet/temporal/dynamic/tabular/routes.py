"""The three routes to exact answers, and the choice among them.

`AsHMM` serves a narrow network. Of a wide one, `Unrolled` slices away all that is observed, and
`SliceBySlice` passes a message over the interface. Filtering is in `filtering.py`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol, TypeVar

import numpy as np

from beliefnet.core import threads
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import Codes, Floats
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.tabular.as_hmm import AsHMM, narrow_core
from beliefnet.temporal.dynamic.tabular.slice_by_slice import SliceBySlice
from beliefnet.temporal.dynamic.tabular.unrolled import Unrolled
from beliefnet.temporal.dynamic.two_slice import Slices

T = TypeVar("T")

# States of the hidden interface. Past the first at most steps, the unrolled network has wide
# cliques all along; up to the second at any step, a message is cheap.
_DENSE = 256
_CHEAP_MESSAGE = 1 << 16
_SHORT = 24  # steps of a sequence, over which sparse arcs seldom tangle the whole interface


class Route(Protocol):
    """Exact inference on a batch of sequences, for any numbers in the slices.

    The first three methods return a log probability for each sequence. Any may raise `TooLarge`.
    """

    def log_likelihoods(self, slices: Slices) -> Floats: ...

    def smooth(self, slices: Slices, out: Floats) -> Floats:
        """Fill `out`, of shape (steps, all states), at least where a variable is hidden."""

    def decode(self, slices: Slices, out: Codes) -> Floats:
        """Fill `out`, of shape (steps, variables), with the most probable trajectories."""

    def counts(self, slices: Slices) -> tuple[float, Floats, Floats]:
        """The log-likelihood, and the expected counts for the values of each slice."""


def routes_for(batch: StepCodes, slices: Slices) -> list[Route]:
    """The routes that are worth trying, the cheapest first."""
    core = narrow_core(slices, batch)
    if core is not None:
        return [AsHMM(slices, core, batch)]
    states = slices.hidden_states(batch.codes)
    cheap = states.max() <= _CHEAP_MESSAGE
    if cheap and np.median(states) > _DENSE and batch.layout.lengths.mean() > _SHORT:
        return [SliceBySlice(batch)]
    return [Unrolled(batch, doubtful=not cheap), SliceBySlice(batch)]


def by_first_affordable(routes: Sequence[Route], task: Callable[[Route], T]) -> T:
    for route in routes[:-1]:
        with suppress(TooLarge):
            return task(route)
    return task(routes[-1])


def in_batches(
    observed: StepCodes, slices: Slices, task: Callable[[Route, slice], Floats]
) -> Floats:
    """The log probability of each sequence, from a task that is given a route and its steps."""

    def run(job: tuple[slice, StepCodes]) -> Floats:
        span, batch = job
        return by_first_affordable(routes_for(batch, slices), lambda route: task(route, span))

    return np.concatenate([np.empty(0), *threads.in_order(run, observed.batches())])


def log_likelihood(slices: Slices, observed: StepCodes) -> float:
    return float(in_batches(observed, slices, lambda route, _: route.log_likelihoods(slices)).sum())


def smooth(slices: Slices, observed: StepCodes) -> tuple[Floats, Floats]:
    """Each sequence's log-likelihood, and marginals of shape (steps, all states)."""
    out = np.empty((observed.layout.steps, slices.state_starts[-1]))
    return in_batches(observed, slices, lambda route, span: route.smooth(slices, out[span])), out


def decode(slices: Slices, observed: StepCodes) -> tuple[Floats, Codes]:
    """Each sequence's best log probability, and its trajectory, of shape (steps, variables)."""
    out = np.empty(observed.codes.shape[::-1], np.int16)
    return in_batches(observed, slices, lambda route, span: route.decode(slices, out[span])), out
