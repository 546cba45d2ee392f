"""Inference in any Markov chain, in logarithms: its transitions may change from step to step, and
its states may have a least duration.

A state that lasts at least d steps is a row of d stages, of which only the last can stay or leave.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from beliefnet.core import arrays, checks, progress, text, threads
from beliefnet.core.errors import TooLarge
from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.temporal.hmm import logarithmic, viterbi
from beliefnet.temporal.hmm.arcs import ArcList, Stages
from beliefnet.temporal.hmm.evidence import Evidence

# Costs are counted in products.
STEP = 200  # what a step costs beside its transitions
WORTH_A_THREAD = 3e6  # for smoothing; Viterbi's algorithm needs ten times that
_IN_LOGS = 8  # times more
_CALL = 1e9  # in one call of a kernel, so that Ctrl-C is heard

NO_STEPS = np.empty((0, 0))

Calls = Iterable[Callable[[], bool | None]]


class LogChain:
    """Each method fills `out`, which has a row for each step, and returns each sequence's
    log-likelihood. The rows of a sequence whose log-likelihood is -inf mean nothing.

    `transition` is [from, to], or [from, to, step] for the move into each step.
    """

    def __init__(self, start: Floats, transition: Floats, durations: Ints | None = None) -> None:
        self.size = len(start)
        self.start = start
        self.transition = transition
        self._durations = durations

    @cached_property
    def stages(self) -> Stages:
        return Stages(np.ones(self.size, np.int64) if self._durations is None else self._durations)

    @cached_property
    def arcs(self) -> ArcList:
        return self.stages.arcs(self.start, self.transition)

    @property
    def _log_cost(self) -> int:
        return _IN_LOGS * (STEP + len(self.arcs.sources))

    def filter(self, evidence: Evidence, out: Floats = NO_STEPS) -> Floats:
        """P(state | the observations so far), by the forward algorithm."""
        if not len(out):
            return self._forward(self._staged(evidence), out)
        logs, filtered = self.filter_stages(evidence)
        out[:] = self.stages.merged(filtered)
        return logs

    def filter_stages(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """The log-likelihoods, and P(stage | the observations so far)."""
        logs, filtered = self._log_filtered(evidence)
        return logs, np.exp(filtered, filtered)

    def _log_filtered(self, evidence: Evidence) -> tuple[Floats, Floats]:
        staged = self._staged(evidence)
        filtered = np.empty((len(evidence.index), self.stages.count))
        return self._forward(staged, filtered), filtered

    def _forward(self, staged: Evidence, out: Floats) -> Floats:
        alpha = logarithmic.begin(self.arcs, staged, False)
        run(calls(logarithmic.forward, alpha, 0, len(staged.index), self._log_cost, False, out))
        return alpha.logs

    def _staged(self, evidence: Evidence) -> Evidence:
        """With a column for each stage."""
        if self._durations is None:
            return evidence
        size = 16 * len(evidence.index) * self.stages.count
        checks.fits_in_memory(size, f"least durations of {text.counted(self.stages.count, 'step')}")
        return evidence._replace(table=evidence.table.take(self.stages.owners, axis=1))

    def smooth(self, evidence: Evidence, out: Floats) -> Floats:
        """P(state | all the observations), by the forward-backward algorithm."""
        return self.expect(evidence, out, counting=False)[0]

    def expect(self, evidence: Evidence, out: Floats, counting: bool = True) -> tuple[Floats, Any]:
        """As `smooth`, and the expected number of each transition, shaped like `transition`."""
        staged = self._staged(evidence)
        smoothed = out if self._durations is None else np.empty((len(out), self.stages.count))
        alpha = logarithmic.begin(self.arcs, staged, counting)
        beta = logarithmic.begin(self.arcs.reversed(), staged, counting)
        both_ways(logarithmic, alpha, beta, self._log_cost, smoothed)
        out[:] = self.stages.merged(smoothed)
        if not counting:
            return alpha.logs, None
        return alpha.logs, (alpha.pairs + beta.pairs)[:-1].reshape(self.transition.shape)

    def smooth_with_lag(self, lag: int, evidence: Evidence, out: Floats) -> Floats:
        """P(state | the observations up to `lag` steps later)."""
        if lag == 0:
            return self.filter(evidence, out)
        lag = min(lag, int(np.diff(evidence.starts).max(initial=1)))
        most = arrays.MAX_TABLE_ENTRIES // max(len(self.arcs.sources), 1)
        if lag > most:
            raise TooLarge(f"with {self.size:,} states the lag can be at most {most:,}")
        logs, filtered = self._log_filtered(evidence)
        smoothed, ring = np.empty_like(filtered), np.zeros((lag, len(self.arcs.sources)))
        cost = (lag // _IN_LOGS + 2) * self._log_cost
        for first, end in pairwise(evidence.starts):
            own = first, end, filtered, ring, smoothed
            run(calls(logarithmic.fixed_lag, self.arcs, first, end, cost, *own))
        out[:] = self.stages.merged(smoothed)
        return logs

    def decode(self, evidence: Evidence, out: Ints) -> Floats:
        """The most probable paths, and the log of their probability with the observations."""
        trellis = viterbi.begin_along(self.arcs, self._staged(evidence))
        run(calls(viterbi.viterbi_along, trellis, 0, len(out), self._log_cost, self.arcs))
        viterbi.backtrack(trellis, False, out)
        out[:] = self.stages.owners[out]
        return trellis.logs

    def sample_paths(self, rng: np.random.Generator, evidence: Evidence, out: Ints) -> Floats:
        """A path from the posterior in each column: forward filtering, backward sampling."""
        logs, filtered = self._log_filtered(evidence)
        path = np.empty(len(out), np.int64)
        for column in out.T:
            uniforms = rng.random(len(out))
            logarithmic.sample_backward(self.arcs, filtered, evidence.starts, uniforms, path)
            column[:] = self.stages.owners[path]
        return logs

    def walk(self, uniforms: Floats) -> Ints:
        """A path of the chain alone, from a uniform number for each step."""
        sums, first = np.atleast_3d(self.transition).cumsum(axis=1), self.start.cumsum()
        thresholds = np.ascontiguousarray(sums / sums[:, -1:])
        return _walk(first / first[-1], thresholds, self.stages.durations, uniforms)

    def first_impossible(self, evidence: Evidence) -> int:
        """The first step that has probability zero, in evidence that has one."""
        return int(np.isinf(self._log_filtered(evidence)[1]).all(axis=1).argmax())


def both_ways(form: Any, alpha: Any, beta: Any, cost: int, out: Floats) -> bool:
    """Smooth by the recursions of `form`, which is a module. False if they lose precision."""

    def forward(low: int, high: int, smoothing: bool) -> Calls:
        return calls(form.forward, alpha, low, high, cost, smoothing, out)

    def backward(low: int, high: int, smoothing: bool) -> Calls:
        return calls(form.backward, beta, low, high, cost, smoothing, out, downwards=True)

    steps = len(out)
    if steps < 2 or steps * cost <= WORTH_A_THREAD:
        return run(forward(0, steps, False)) and run(backward(0, steps, True))
    # Two threads start from the ends, pass in the middle, and finish each other's halves.
    # The transition across the middle is counted forwards only.
    middle = steps // 2
    uncounted = beta._replace(pairs=np.empty((0,) * beta.pairs.ndim))
    return (
        side_by_side(forward(0, middle, False), backward(middle, steps, False))
        and run([partial(form.backward, uncounted, middle - 1, middle, True, out)])
        and side_by_side(forward(middle, steps, True), backward(0, middle - 1, True))
    )


def calls(
    function: Any, state: Any, low: int, high: int, cost: int, *rest: Any, downwards: bool = False
) -> Calls:
    """Short calls of a kernel that go over the steps low to high, each of which has this cost."""
    length = 1 + int(_CALL / cost)
    if high - low <= length:
        return [partial(function, state, low, high, *rest)]

    def with_progress() -> Iterator[Callable[[], Any]]:
        firsts = range(low, high, length)
        with progress.task("steps", high - low) as advance:
            for first in reversed(firsts) if downwards else firsts:
                yield partial(function, state, first, min(first + length, high), *rest)
                advance(length)

    return with_progress()


def run(parts: Calls) -> bool:
    """False as soon as a call says that it has lost precision."""
    return False not in map(operator.call, parts)


def side_by_side(first: Calls, second: Calls) -> bool:
    """`run` on two threads."""
    for pair in zip_longest(first, second):
        if False in list(threads.in_order(operator.call, filter(None, pair))):
            return False
    return True


@kernel
def _walk(first: Floats, thresholds: Floats, durations: Ints, uniforms: Floats) -> Ints:
    """States drawn through the cumulative start and the cumulative transitions[from, to, step]."""
    path = np.empty(len(uniforms), np.int64)
    before, lasted = 0, 0
    for t in range(len(path)):
        state = before
        if t == 0 or lasted >= durations[before]:
            state, step = 0, min(t, thresholds.shape[2] - 1)
            for k in range(len(first)):
                state += uniforms[t] >= (thresholds[before, k, step] if t else first[k])
        lasted = lasted + 1 if state == before else 1
        path[t] = before = state
    return path
