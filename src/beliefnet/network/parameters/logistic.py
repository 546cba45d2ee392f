"""The scores of a softmax node, from the expected counts of its full table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.graphical.softmax import Softmax
from beliefnet.network.parameters.families import rebuilt


@dataclass(frozen=True)
class Logistic:
    """A softmax node within a vector of parameters, with a normal prior on each score."""

    item: Softmax
    span: slice
    """Where its scores are in the vector."""
    entries: slice
    """Where its table is in the factor graph's values."""
    centre: Floats
    precision: Floats

    def table(self, scores: Floats) -> Floats:
        item = rebuilt(self.item, scores.reshape(-1, len(self.item.states)))
        return item.dense(()).ravel()

    def log_prior(self, scores: Floats) -> float:
        return -0.5 * float(self.precision @ np.square(scores - self.centre))

    def gather(self, counts: Floats) -> Floats:
        """For each score, the sum of the counts of the entries that it takes part in."""
        rows, size = [], len(self.item.states)
        for weights in self.item.weights:
            counts = counts.reshape(len(weights), -1, size)
            rows.append(counts.sum(axis=1))
            counts = counts.sum(axis=0)
        return np.vstack([counts.reshape(1, size), *rows]).ravel()

    def gradient(self, scores: Floats, table: Floats, counts: Floats) -> Floats:
        size = len(self.item.states)
        expected = table * counts.reshape(-1, size).sum(axis=1).repeat(size)
        return self.gather(counts - expected) - self.precision * (scores - self.centre)

    def maximise(self, scores: Floats, counts: Floats) -> Floats:
        """The M-step: a weighted logistic regression, which starts from `scores`."""
        from scipy.optimize import minimize

        scale = np.sqrt(self.gather(counts) + self.precision + 1)

        def loss(scaled: Floats) -> tuple[float, Floats]:
            point = scaled / scale
            table = self.table(point)
            fit = counts @ np.log(np.maximum(table, 1e-300)) + self.log_prior(point)
            return -float(fit), -self.gradient(point, table, counts) / scale

        options: Any = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 300, "maxcor": 30}
        return (
            minimize(loss, scores * scale, jac=True, method="L-BFGS-B", options=options).x / scale
        )
