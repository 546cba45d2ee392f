"""Inference in a Markov chain, which sees its observations only as likelihoods of its states.

This module is the interface for any model that can be put as a chain: see `__all__`.
"""

from functools import partial
from typing import Any

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import Floats, Ints
from beliefnet.temporal.hmm import forward_backward, viterbi
from beliefnet.temporal.hmm.arcs import Arcs
from beliefnet.temporal.hmm.evidence import Evidence, sum_by
from beliefnet.temporal.hmm.log_chain import (
    NO_STEPS,
    STEP,
    WORTH_A_THREAD,
    LogChain,
    both_ways,
    calls,
    run,
    side_by_side,
)

__all__ = ["BATCH", "Chain", "Evidence", "sum_by"]

BATCH = 1 << 15  # steps of whole sequences that one thread takes at a time


class Chain(LogChain):
    """A chain with one transition matrix, on vector kernels wherever they keep their precision."""

    def __init__(self, start: Floats, transition: Floats) -> None:
        super().__init__(start, transition)
        self.forwards = Arcs(start, transition)
        self.backwards = Arcs(np.ones(self.size), transition.T)
        self._cost = STEP + transition.size

    def filter(self, evidence: Evidence, out: Floats = NO_STEPS) -> Floats:
        alpha = forward_backward.begin(self.forwards, evidence.exponentiated(), False)
        steps = len(evidence.index)
        if run(calls(forward_backward.forward, alpha, 0, steps, self._cost, False, out)):
            return alpha.logs
        logs = self._forward(evidence, out)
        np.exp(out, out)
        return logs

    def filter_stages(self, evidence: Evidence) -> tuple[Floats, Floats]:
        filtered = np.empty((len(evidence.index), self.size))
        return self.filter(evidence, filtered), filtered

    def expect(self, evidence: Evidence, out: Floats, counting: bool = True) -> tuple[Floats, Any]:
        scaled = evidence.exponentiated()
        alpha = forward_backward.begin(self.forwards, scaled, counting)
        beta = forward_backward.begin(self.backwards, scaled, counting)
        if not both_ways(forward_backward, alpha, beta, self._cost, out):
            return super().expect(evidence, out, counting)
        if not counting:
            return alpha.logs, None
        counts = forward_backward.transitions(self.forwards, alpha.pairs)
        return alpha.logs, counts + forward_backward.transitions(self.backwards, beta.pairs).T

    def decode(self, evidence: Evidence, out: Ints) -> Floats:
        steps, middle = len(out), len(out) // 2
        if steps < 2 or steps * self._cost < 10 * WORTH_A_THREAD or len(evidence.starts) > 2:
            trellis = viterbi.begin(self.forwards, evidence)
            run(calls(viterbi.viterbi, trellis, 0, steps, self._cost))
            viterbi.backtrack(trellis, False, out)
            return trellis.logs

        # One long sequence is decoded from both ends at once.
        def half(index: Any) -> Evidence:
            return evidence._replace(index=index, starts=np.array([0, len(index)]))

        early = viterbi.begin(self.forwards, half(evidence.index[:middle]))
        late = viterbi.begin(self.backwards, half(evidence.index[middle:][::-1].copy()))
        side_by_side(
            calls(viterbi.viterbi, early, 0, middle, self._cost),
            calls(viterbi.viterbi, late, 0, steps - middle, self._cost),
        )
        across = arrays.log(self.transition)
        scores = across + viterbi.last_scores(early)[:, None] + viterbi.last_scores(late)
        early.ends[0], late.ends[0] = divmod(int(scores.argmax()), self.size)
        side_by_side(
            [partial(viterbi.backtrack, early, False, out[:middle])],
            [partial(viterbi.backtrack, late, True, out[middle:])],
        )
        return early.logs + late.logs + scores.max()
