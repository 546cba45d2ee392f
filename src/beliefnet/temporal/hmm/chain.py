"""Inference in a Markov chain, which sees its observations only as likelihoods of its states.

This module is the interface for any model that can be put as a chain: see `__all__`.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from beliefnet.core import arrays, progress, threads
from beliefnet.core.errors import TooLarge
from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.temporal.hmm import forward_backward, logarithmic, viterbi
from beliefnet.temporal.hmm.arcs import Arcs
from beliefnet.temporal.hmm.evidence import Evidence, sum_by

__all__ = ["BATCH", "Chain", "Evidence", "sum_by"]

BATCH = 1 << 15  # steps of whole sequences that one thread takes at a time

# Costs are counted in products.
_STEP = 200  # what a step costs beside its transitions
_IN_LOGS = 8  # times more
_CALL = 1e9  # in one call of a kernel, so that Ctrl-C is heard
_WORTH_A_THREAD = 3e6  # for smoothing; Viterbi's algorithm needs ten times that

_NO_STEPS = np.empty((0, 0))

Calls = Iterable[Callable[[], bool | None]]


class Chain:
    """Each method fills `out`, which has a row for each step, and returns each sequence's
    log-likelihood. The rows of a sequence whose log-likelihood is -inf mean nothing.
    """

    def __init__(self, start: Floats, transition: Floats) -> None:
        self.size = len(start)
        self._forwards = Arcs(start, transition)
        self._backwards = Arcs(np.ones(self.size), transition.T)
        self._cost = _STEP + transition.size

    def filter(self, evidence: Evidence, out: Floats = _NO_STEPS) -> Floats:
        """P(state | the observations so far), by the forward algorithm."""
        alpha = forward_backward.begin(self._forwards, evidence.exponentiated(), False)
        steps = len(evidence.index)
        if _run(_calls(forward_backward.forward, alpha, 0, steps, self._cost, False, out)):
            return alpha.logs
        logs = self._filter_in_logs(evidence, out)
        np.exp(out, out)
        return logs

    def _filter_in_logs(self, evidence: Evidence, out: Floats) -> Floats:
        alpha, cost = logarithmic.begin(self._forwards, evidence, False), _IN_LOGS * self._cost
        _run(_calls(logarithmic.forward, alpha, 0, len(evidence.index), cost, False, out))
        return alpha.logs

    def smooth(self, evidence: Evidence, out: Floats) -> Floats:
        """P(state | all the observations), by the forward-backward algorithm."""
        return self.expect(evidence, out, counting=False)[0]

    def expect(self, evidence: Evidence, out: Floats, counting: bool = True) -> tuple[Floats, Any]:
        """As `smooth`, and the expected number of each transition."""
        found = self._both_ways(forward_backward, evidence.exponentiated(), 1, counting, out)
        return found or self._both_ways(logarithmic, evidence, _IN_LOGS, counting, out)

    def _both_ways(
        self, form: Any, evidence: Evidence, slowness: int, counting: bool, out: Floats
    ) -> Any:
        """`expect` in one `form`, which is a module; or None if that loses precision."""
        alpha = form.begin(self._forwards, evidence, counting)
        beta = form.begin(self._backwards, evidence, counting)
        steps, cost = len(out), slowness * self._cost

        def forward(low: int, high: int, smoothing: bool) -> Calls:
            return _calls(form.forward, alpha, low, high, cost, smoothing, out)

        def backward(low: int, high: int, smoothing: bool) -> Calls:
            return _calls(form.backward, beta, low, high, cost, smoothing, out, downwards=True)

        if steps < 2 or steps * self._cost <= _WORTH_A_THREAD:
            done = _run(forward(0, steps, False)) and _run(backward(0, steps, True))
        else:
            # Two threads start from the ends, pass in the middle, and finish each other's halves.
            # The transition across the middle is counted forwards only.
            middle = steps // 2
            uncounted = beta._replace(pairs=np.empty((0,) * beta.pairs.ndim))
            done = (
                _side_by_side(forward(0, middle, False), backward(middle, steps, False))
                and _run([partial(form.backward, uncounted, middle - 1, middle, True, out)])
                and _side_by_side(forward(middle, steps, True), backward(0, middle - 1, True))
            )
        if not done:
            return None
        if not counting:
            return alpha.logs, None
        counts = form.transitions(self._forwards, alpha.pairs)
        return alpha.logs, counts + form.transitions(self._backwards, beta.pairs).T

    def smooth_with_lag(self, lag: int, evidence: Evidence, out: Floats) -> Floats:
        """P(state | the observations up to `lag` steps later)."""
        if lag == 0:
            return self.filter(evidence, out)
        lag = min(lag, int(np.diff(evidence.starts).max(initial=1)))
        most = arrays.MAX_TABLE_ENTRIES // self.size**2
        if lag > most:
            raise TooLarge(f"with {self.size:,} states the lag can be at most {most:,}")
        filtered, ring = np.empty_like(out), np.zeros((lag, self.size, self.size))
        logs = self._filter_in_logs(evidence, filtered)
        cost = (lag + 2 * _IN_LOGS) * self._cost
        for first, end in pairwise(evidence.starts):
            own = filtered[first:end], ring, out[first:end]
            _run(_calls(logarithmic.fixed_lag, self._incoming, 0, end - first, cost, *own))
        return logs

    def decode(self, evidence: Evidence, out: Ints) -> Floats:
        """The most probable paths, and the log of their probability with the observations."""
        steps, middle = len(out), len(out) // 2
        if steps < 2 or steps * self._cost < 10 * _WORTH_A_THREAD or len(evidence.starts) > 2:
            trellis = viterbi.begin(self._forwards, evidence)
            _run(_calls(viterbi.viterbi, trellis, 0, steps, self._cost))
            viterbi.backtrack(trellis, False, out)
            return trellis.logs

        # One long sequence is decoded from both ends at once.
        def half(index: Any) -> Evidence:
            return evidence._replace(index=index, starts=np.array([0, len(index)]))

        early = viterbi.begin(self._forwards, half(evidence.index[:middle]))
        late = viterbi.begin(self._backwards, half(evidence.index[middle:][::-1].copy()))
        _side_by_side(
            _calls(viterbi.viterbi, early, 0, middle, self._cost),
            _calls(viterbi.viterbi, late, 0, steps - middle, self._cost),
        )
        scores = self._incoming.T + viterbi.last_scores(early)[:, None] + viterbi.last_scores(late)
        early.ends[0], late.ends[0] = divmod(int(scores.argmax()), self.size)
        _side_by_side(
            [partial(viterbi.backtrack, early, False, out[:middle])],
            [partial(viterbi.backtrack, late, True, out[middle:])],
        )
        return early.logs + late.logs + scores.max()

    def sample_paths(self, rng: np.random.Generator, evidence: Evidence, out: Ints) -> Floats:
        """A path from the posterior in each column: forward filtering, backward sampling."""
        filtered, path = np.empty((len(out), self.size)), np.empty(len(out), np.int64)
        logs = self._filter_in_logs(evidence, filtered)
        for column in out.T:
            uniforms = rng.random(len(out))
            logarithmic.sample_backward(self._incoming, filtered, evidence.starts, uniforms, path)
            column[:] = path
        return logs

    def predict(self, filtered: Floats, starts: Ints, steps: int) -> Floats:
        """The beliefs of the `steps` steps after each sequence, laid end to end."""
        transition, begun = self._forwards.matrix, starts[1:] > starts[:-1]
        belief = np.tile(self._forwards.first, (len(begun), 1))
        belief[begun] = filtered[starts[1:][begun] - 1] @ transition
        ahead = np.empty((len(begun), steps, self.size))
        for step in range(steps):
            ahead[:, step] = belief
            belief = belief @ transition
        return ahead.reshape(-1, self.size)

    def walk(self, uniforms: Floats) -> Ints:
        """A path of the chain alone, from a uniform number for each step."""
        sums = np.vstack([self._forwards.matrix, self._forwards.first]).cumsum(axis=1)
        return _walk(sums / sums[:, -1:], uniforms)

    def first_impossible(self, evidence: Evidence) -> int:
        """The first step that has probability zero, in evidence that has one."""
        filtered = np.empty((len(evidence.index), self.size))
        self._filter_in_logs(evidence, filtered)
        return int(np.isinf(filtered).all(axis=1).argmax())

    @cached_property
    def _incoming(self) -> Floats:
        return arrays.log(np.ascontiguousarray(self._backwards.matrix))


def _calls(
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


def _run(calls: Calls) -> bool:
    """False as soon as a call says that it has lost precision."""
    return False not in map(operator.call, calls)


def _side_by_side(first: Calls, second: Calls) -> bool:
    """`_run` on two threads."""
    for pair in zip_longest(first, second):
        if False in list(threads.in_order(operator.call, filter(None, pair))):
            return False
    return True


@kernel
def _walk(thresholds: Floats, uniforms: Floats) -> Ints:
    """States drawn through cumulative transitions, whose last row is the cumulative start."""
    path = np.empty(len(uniforms), np.int64)
    before = len(thresholds) - 1
    for t in range(len(path)):
        state = 0
        for k in range(thresholds.shape[1]):
            state += uniforms[t] >= thresholds[before, k]
        path[t] = before = state
    return path
