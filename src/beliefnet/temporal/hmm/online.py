"""The forward algorithm, one observation at a time, in logarithms."""

from collections import deque
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.arrays import log
from beliefnet.core.types import Floats
from beliefnet.data.column import code_of
from beliefnet.data.sequences.arrays import read_step, step_numbers
from beliefnet.temporal.hmm.coding import Coding
from beliefnet.temporal.hmm.inputs import input_columns
from beliefnet.temporal.hmm.parameters import HMMParameters
from beliefnet.temporal.online import OnlineFilter

_LOWEST = -1e308  # unlike -inf, it can be subtracted from -inf


@checks.public
class HMMFilter(OnlineFilter):
    """The belief in an HMM's present state, in memory that does not grow."""

    def __init__(self, parameters: HMMParameters, coding: Coding, columns: Any, lag: int) -> None:
        self.probabilities = parameters.start
        """P(the latest state | the observations so far); before any, the start."""
        self._parameters, self._coding = parameters, coding
        self._columns = columns and (*columns, *coding.inputs)
        chain = parameters.chain(None)
        self._stages, self._arcs, self._targets = chain.stages, chain.arcs, chain.arcs.targets
        self._log_belief = self._arcs.log_start
        self._looks_back: deque[Floats] = deque(maxlen=lag)
        lags = max(block.lags for block in coding.blocks)
        self._design: Any = None
        self._earlier = np.full((lags, parameters.emission.width), np.nan)

    def update(self, observation: Any = None) -> Floats:
        """Take the next step: a value, a list, a dict by column, or None.

        Any covariates and regressors are among the columns; in a list, they come last.
        """
        coding, emission = self._coding, self._parameters.emission
        values = read_step(observation, emission.width + len(coding.inputs), self._columns)
        window = np.vstack([self._earlier, self._row(values)])
        given = {
            n: [value] * len(window) for n, value in zip(coding.inputs, values[emission.width :])
        }
        inputs = input_columns(coding.inputs.values(), given)
        row = coding.rows(window, inputs, np.array([0, len(window)]))[-1:]
        likelihoods = emission.log_likelihoods(row)[0, self._stages.owners]
        predicted, look_back = self._log_belief, None
        design = coding.covariates.design(inputs)[-1:] if coding.covariates.terms else None
        if self.steps:
            predicted, look_back = self._predict(self._design if coding.covariates.lag else design)
        offset = likelihoods.max(initial=_LOWEST)
        joint = predicted + (likelihoods - offset)
        total = np.logaddexp.reduce(joint)
        self._accept(observation, total + offset)
        if look_back is not None:
            self._looks_back.appendleft(look_back)
        self._log_belief, self._earlier, self._design = joint - total, window[1:], design
        self.probabilities = np.bincount(self._stages.owners, np.exp(self._log_belief))
        return self.probabilities

    @property
    def lagged(self) -> Floats:
        """P(the state `lag` steps ago, or the first if that is later | the observations so far)."""
        belief = np.exp(self._log_belief)
        for shares in self._looks_back:
            belief = np.bincount(self._arcs.sources, shares * belief[self._targets], len(belief))
        return np.bincount(self._stages.owners, belief)

    def _predict(self, design: Floats | None) -> tuple[Floats, Floats]:
        """log P(next stage), and for each arc, P(it was taken | the stage that it enters)."""
        arcs, targets = self._arcs, self._targets
        weights = self._parameters.chain(design).arcs.weights
        terms = self._log_belief[arcs.sources] + weights[1, :, 0][arcs.cells]
        top = np.full(len(self._log_belief), _LOWEST)
        np.maximum.at(top, targets, terms)
        terms = np.exp(terms - top[targets])
        sums = np.bincount(targets, terms, len(top))
        return top + log(sums), terms / np.maximum(sums, 1)[targets]

    def _locate(self, _: int) -> str:
        return f"step {self.steps}"

    def _row(self, values: list[Any]) -> Floats:
        row, lenient = np.empty((1, self._parameters.emission.width)), self._coding.lenient
        for block, places in self._coding.placed:
            if block.family.symbolic:
                codes = map(code_of, values[places], block.symbols)
                row[0, places] = [np.nan if code < 0 else code for code in codes]
            else:
                numbers = step_numbers(values[places])
                names = self._columns and self._columns[places]
                row[:, places], _ = block.checked(numbers, self._locate, names, lenient)
        return row
