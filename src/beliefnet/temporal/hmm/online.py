"""Filtering one observation at a time."""

from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefnet.core.arrays import log
from beliefnet.core.errors import DataError, ImpossibleEvidence
from beliefnet.core.types import Floats
from beliefnet.data.sequences.arrays import is_gap
from beliefnet.temporal.hmm.observations import Reading, batcher, symbols_of

if TYPE_CHECKING:
    from beliefnet.temporal.hmm.inference import HiddenChain


class OnlineFilter:
    """The belief in an HMM's present state, in memory that does not grow."""

    def __init__(self, model: "HiddenChain", lag: int) -> None:
        self.model = model
        self.steps = 0
        self.log_likelihood = 0.0
        self.probabilities: Floats = model.start
        """P(the latest state | the observations so far); before any, the start."""
        self._logs, self._arcs = log(model.start), log(model.transition)
        self._looks_back: deque[Floats] = deque(maxlen=lag)

    def update(self, observation: Any = None) -> Floats:
        """Take the next step's observation: a value, a list, a dict by column, or None."""
        emission, predicted, terms = self.model.emission, self._logs, None
        logs = emission.log_likelihoods(self._row(observation))[0]
        if self.steps:
            terms = self._logs[:, None] + self._arcs
            top = terms.max(axis=0, initial=-1e308)
            terms = np.exp(terms - top)
            predicted = top + log(terms.sum(axis=0))
        offset = logs.max(initial=-1e308)
        joint = predicted + (logs - offset)
        if (total := np.logaddexp.reduce(joint)) == -np.inf:
            raise ImpossibleEvidence(f"{observation!r} has probability zero at step {self.steps}")
        if terms is not None and self._looks_back.maxlen:
            self._looks_back.appendleft(terms / np.maximum(terms.sum(axis=0), 1))
        self._logs, self.steps = joint - total, self.steps + 1
        self.log_likelihood += float(total + offset)
        self.probabilities = np.exp(self._logs)
        return self.probabilities

    @property
    def lagged(self) -> Floats:
        """P(the state `lag` steps ago, or the first if that is later | the observations so far)."""
        belief = self.probabilities
        for matrix in self._looks_back:
            belief = matrix @ belief
        return belief

    def _row(self, observation: Any) -> Floats:
        emission, columns = self.model.emission, self.model.columns
        if is_gap(observation):
            return np.full((1, emission.width), np.nan)
        if isinstance(observation, Mapping) or (columns and hasattr(observation, "keys")):
            if columns is None or not any(name in observation for name in columns):
                raise DataError(
                    f"the model observes the columns {columns}, not {[*observation.keys()]}"
                )
            observation = [observation.get(name) for name in columns]
        symbols = symbols_of(emission)
        observed = Reading(bool(symbols), emission.width)(
            np.array(observation, object).reshape(1, -1)
        )
        starts = observed.layout.starts
        batch = batcher(observed, emission.kind, symbols, None)(slice(None), starts, starts)
        return batch.rows[batch.index]
