"""The forward algorithm, one observation at a time, in logarithms."""

from collections import deque
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.arrays import log
from beliefnet.core.types import Floats
from beliefnet.data.column import code_of
from beliefnet.data.sequences.arrays import read_step, step_numbers
from beliefnet.temporal.hmm.emissions import Emission
from beliefnet.temporal.hmm.observations import check_numbers
from beliefnet.temporal.online import OnlineFilter

_LOWEST = -1e308  # unlike -inf, it can be subtracted from -inf


@checks.public
class HMMFilter(OnlineFilter):
    """The belief in an HMM's present state, in memory that does not grow."""

    def __init__(
        self, start: Floats, transition: Floats, emission: Emission, columns: Any, lag: int
    ) -> None:
        self.probabilities = start
        """P(the latest state | the observations so far); before any, the start."""
        self._emission = emission
        self._columns = columns
        self._log_belief = log(start)
        self._log_transition = log(transition)
        self._looks_back: deque[Floats] = deque(maxlen=lag)

    def update(self, observation: Any = None) -> Floats:
        """Take the next step's observation: a value, a list, a dict by column, or None."""
        likelihoods = self._emission.log_likelihoods(self._row(observation))[0]
        predicted, look_back = self._predict() if self.steps else (self._log_belief, None)
        offset = likelihoods.max(initial=_LOWEST)
        joint = predicted + (likelihoods - offset)
        total = np.logaddexp.reduce(joint)
        self._accept(observation, total + offset)
        if look_back is not None:
            self._looks_back.appendleft(look_back)
        self._log_belief = joint - total
        self.probabilities = np.exp(self._log_belief)
        return self.probabilities

    @property
    def lagged(self) -> Floats:
        """P(the state `lag` steps ago, or the first if that is later | the observations so far)."""
        belief = self.probabilities
        for matrix in self._looks_back:
            belief = matrix @ belief
        return belief

    def _predict(self) -> tuple[Floats, Floats]:
        """log P(next state), and P(present state | next state)."""
        terms = self._log_belief[:, None] + self._log_transition
        top = terms.max(axis=0, initial=_LOWEST)
        terms = np.exp(terms - top)
        sums = terms.sum(axis=0)
        return top + log(sums), terms / np.maximum(sums, 1)

    def _row(self, observation: Any) -> Floats:
        emission = self._emission
        values = read_step(observation, emission.width, self._columns)
        if emission.symbolic:
            codes = np.array([[*map(code_of, values, emission.variables)]])
            return np.where(codes < 0, np.nan, codes)
        row = step_numbers(values)
        check_numbers(row, type(emission), lambda _: f"step {self.steps}", self._columns)
        return row
