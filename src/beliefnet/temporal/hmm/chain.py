"""Inference in a Markov chain, which sees its observations only as likelihoods of its states.

This module is the interface for any model that can be put as a chain: see `__all__`.
"""

import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from beliefnet.core import arrays, progress, threads
from beliefnet.core.arrays import log
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.hmm import logarithmic, scaled
from beliefnet.temporal.hmm.recursions import Arcs, Evidence, Sweep, Viterbi, spans, sum_by
from beliefnet.temporal.hmm.scaled import COUNTED, FILTERED, NOTHING, PREDICTED, SMOOTHED
from beliefnet.temporal.results import generator

__all__ = ["BATCH", "Chain", "Evidence", "in_batches", "sum_by"]

BATCH = 1 << 15  # steps

_WORTH_A_THREAD = 3e6  # products
_NO_STEPS = np.empty((0, 0))


class Chain:
    """Each method fills `out`, which has a row for each step, and returns each sequence's
    log-likelihood. The rows of a sequence whose log-likelihood is -inf mean nothing.
    """

    def __init__(self, start: Floats, transition: Floats) -> None:
        self.forwards = Arcs(start, transition, True)
        self.backwards = Arcs(np.ones(len(start)), transition.T, False)
        self.size, self.cost = len(start), self.forwards.cost

    def filter(self, evidence: Evidence, out: Floats | None = None) -> Floats:
        mode, out = (NOTHING, _NO_STEPS) if out is None else (FILTERED, out)
        sweep = Sweep(self.forwards, evidence, evidence.table(), mode)
        if not sweep.cross(mode, out):
            sweep = Sweep(self.forwards, evidence, None, FILTERED)
            sweep.cross(mode, out)
            np.exp(out, out)
        return sweep.logs

    def filter_in_logs(self, evidence: Evidence, out: Floats) -> Floats:
        sweep = Sweep(self.forwards, evidence, None, FILTERED)
        sweep.cross(FILTERED, out)
        return sweep.logs

    def smooth(self, evidence: Evidence, out: Floats) -> Floats:
        return self._both_ways(evidence, out, SMOOTHED)[0].logs

    def expect(self, evidence: Evidence, out: Floats) -> tuple[Floats, Floats]:
        """As `smooth`, and the expected number of each transition."""
        ahead, back = self._both_ways(evidence, out, COUNTED)
        return ahead.logs, ahead.counts() + back.counts()

    def _both_ways(self, evidence: Evidence, out: Floats, mode: int) -> tuple[Sweep, Sweep]:
        """Two threads start from the ends, pass in the middle, and finish each other's halves."""
        steps = len(out)
        middle = steps // 2 if steps * self.cost > _WORTH_A_THREAD else 0
        for table in (evidence.table(), None):
            ahead, back = (Sweep(a, evidence, table, mode) for a in (self.forwards, self.backwards))
            if middle:
                rounds = self._rounds(ahead, back, middle, mode, out)
                if all(all(list(threads.in_order(operator.call, calls))) for calls in rounds):
                    break
            elif back.cross(PREDICTED, out) and ahead.cross(mode, out):
                break
        return ahead, back

    def _rounds(
        self, ahead: Sweep, back: Sweep, middle: int, mode: int, out: Floats
    ) -> Iterator[list[Callable[[], bool]]]:
        """Calls that may run side by side, each round after the one before."""
        seam = max(middle - 1, 0)  # the transition across the middle is counted forwards only
        for legs in (
            [(ahead, 0, middle, PREDICTED), (back, middle, len(out), PREDICTED)],
            [(back, seam, middle, SMOOTHED)],
            [(ahead, middle, len(out), mode), (back, 0, seam, mode)],
        ):
            calls = [sweep.calls(low, high, kind, out) for sweep, low, high, kind in legs]
            for together in zip_longest(*calls):
                yield [call for call in together if call]

    def smooth_with_lag(self, lag: int, evidence: Evidence, out: Floats) -> Floats:
        lag = min(lag, max(int(np.diff(evidence.starts).max(initial=0)), 1))
        if lag * self.size**2 > arrays.MAX_TABLE_ENTRIES:
            most = arrays.MAX_TABLE_ENTRIES // self.size**2
            raise TooLarge(f"with {self.size:,} states the lag can be at most {most:,}")
        filtered, ring = np.empty_like(out), np.zeros((lag, self.size, self.size))
        logs = self.filter_in_logs(evidence, filtered)
        for rows in map(slice, evidence.starts[:-1], evidence.starts[1:]):
            for low, high in spans(0, rows.stop - rows.start, (lag + 20) * self.cost):
                logarithmic.fixed_lag(self.incoming, filtered[rows], low, high, ring, out[rows])
        return logs

    def decode(self, evidence: Evidence, out: Ints) -> Floats:
        """The most probable paths, and the log of their probability with the observations.

        One long sequence is decoded from both ends at once.
        """
        index, middle = evidence.index, len(out) // 2
        if len(evidence.starts) > 2 or len(out) * self.cost < 10 * _WORTH_A_THREAD:
            whole = Viterbi(self.forwards, evidence, index, evidence.starts, out)
            for call in whole.calls():
                call()
            whole.trace()
            return whole.logs
        ahead, back = (
            Viterbi(arcs, evidence, steps, np.array([0, len(steps)]), path)
            for arcs, steps, path in (
                (self.forwards, index[:middle], out[:middle]),
                (self.backwards, index[middle:][::-1].copy(), out[middle:]),
            )
        )
        for calls in zip_longest(ahead.calls(), back.calls()):
            list(threads.in_order(operator.call, filter(None, calls)))
        scores = self.incoming.T + ahead.last_scores()[:, None] + back.last_scores()
        ahead.ends[0], back.ends[0] = divmod(int(scores.argmax()), self.size)
        list(threads.in_order(Viterbi.trace, (ahead, back)))
        return ahead.logs + back.logs + scores.max()

    def draw_paths(self, seed: int | None, evidence: Evidence, out: Ints) -> Floats:
        """A path from the posterior in each column of `out`."""
        filtered, path = np.empty((len(out), self.size)), np.empty(len(out), np.int64)
        logs, rng = self.filter_in_logs(evidence, filtered), generator(seed)
        for column in out.T:
            uniform = rng.random(len(out))
            logarithmic.draw_paths(self.incoming, filtered, evidence.starts, uniform, path)
            column[:] = path
        return logs

    def walk(self, uniform: Floats) -> Ints:
        """A path of the chain alone, from a uniform number for each step."""
        sums = np.vstack([self.forwards.matrix, self.forwards.first]).cumsum(axis=1)
        return scaled.walk(sums / sums[:, -1:], uniform)

    def first_impossible(self, evidence: Evidence) -> int:
        """The first step that has probability zero, in evidence that has one."""
        filtered = np.empty((len(evidence.index), self.size))
        self.filter_in_logs(evidence, filtered)
        return int(np.isinf(filtered).all(axis=1).argmax())

    @cached_property
    def incoming(self) -> Floats:
        return log(np.ascontiguousarray(self.backwards.matrix))


def in_batches(
    method: Callable[[Evidence, Any], Floats],
    evidence: Callable[[slice, Ints], Evidence],
    layout: SequenceLayout,
    out: Array | None,
) -> Floats:
    """Run a method of `Chain` on the threads, given the evidence for any steps and their starts."""

    def run(batch: tuple[slice, Ints]) -> Floats:
        return method(evidence(*batch), None if out is None else out[batch[0]])

    if len(layout) == 1:
        return run((slice(None), layout.starts))
    batches, logs = layout.batches(BATCH), [np.empty(0)]
    with progress.task("batches of sequences", len(batches)) as advance:
        for found in threads.in_order(run, batches):
            logs.append(found)
            advance()
    return np.concatenate(logs)
