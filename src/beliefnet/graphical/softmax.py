"""Multinomial logistic regression on discrete parents."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks
from beliefnet.core.errors import ModelError, TooLarge
from beliefnet.core.types import Document, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Distribution, States, floored_log


class Softmax(Distribution):
    """Each parent adds a score to each state of the child, and the scores are log odds.

    `weights[i][s]` holds the scores that parent i adds in its state s, and `bias` those that are
    always there. `counts` are as in `Table`, with a row for the bias, then one for each state of
    each parent.

    The normalising sum ties all the parents together, so inference needs the full table.
    """

    kind = "softmax"
    _first_rows: Ints
    """Where each parent's rows begin in `numbers`."""

    @checks.public
    def __init__(
        self,
        name: str,
        states: States,
        weights: Sequence[ArrayLike],
        parents: Sequence[str],
        bias: ArrayLike | None = None,
        counts: ArrayLike | None = None,
    ) -> None:
        super().__init__(name, states, None, parents)
        size = len(self.states)
        if len(weights) != len(self.parents):
            raise ModelError(f"{name!r} has {len(self.parents)} parents but {len(weights)} weights")
        scores = tuple(
            arrays.numbers(item, f"the weights of {parent!r} on {name!r}", signed=True)
            for parent, item in zip(self.parents, weights)
        )
        bias = np.zeros(size) if bias is None else bias
        always = arrays.numbers(bias, f"the bias of {name!r}", signed=True)
        if always.shape != (size,) or any(item.shape[1:] != (size,) for item in scores):
            raise ModelError(
                f"{name!r} needs {size} scores in its bias, and in the weights for each state of "
                "each parent"
            )
        first_rows = arrays.offsets([1, *map(len, scores)])[1:-1]
        self._set(numbers=arrays.frozen(np.vstack([always, *scores])), _first_rows=first_rows)
        self._set_counts(counts)

    @property
    def bias(self) -> Floats:
        return self.numbers[0]

    @property
    def weights(self) -> tuple[Floats, ...]:
        return tuple(np.split(self.numbers, self._first_rows)[1:])

    def check(self, parents: Sequence[Variable]) -> None:
        for parent, item in zip(parents, self.weights):
            if len(item) != len(parent.states):
                raise ModelError(
                    f"the weights of {parent.name!r} on {self.name!r} have {len(item)} rows, not "
                    f"{len(parent.states)}: give one for each of its states"
                )
        entries = math.prod(self.shape(parents))
        if entries > arrays.MAX_TABLE_ENTRIES:
            raise TooLarge(
                f"inference needs the full table of the softmax node {self.name!r}, which would "
                f"have about 1e{math.log10(entries):.0f} entries, past the limit of "
                f"{arrays.MAX_TABLE_ENTRIES:,}; give it fewer parents, or use NoisyOr or NoisyMax"
            )

    def dense(self, parents: Sequence[Variable]) -> Floats:
        scores = reduce(lambda total, item: total[..., None, :] + item, self.weights, self.bias)
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def free_parameters(self, parents: Sequence[Variable]) -> int:
        return (1 + sum(len(item) - 1 for item in self.weights)) * (len(self.states) - 1)

    def gradient(self, parents: Sequence[Variable], observed: Floats) -> tuple[float, Floats]:
        table = self.dense(parents).reshape(-1, len(self.states))
        expected = table * observed.reshape(table.shape).sum(axis=1, keepdims=True)
        slopes = self.information(parents, observed - expected.ravel())
        return float(observed @ floored_log(table.ravel())), slopes

    def information(self, parents: Sequence[Variable], observed: Floats) -> Floats:
        """For each score, the sum of the counts of the entries that it takes part in."""
        rows = []
        for parent in parents:
            observed = observed.reshape(len(parent.states), -1, len(self.states))
            rows.append(observed.sum(axis=1))
            observed = observed.sum(axis=0)
        return np.vstack([observed, *rows]).ravel()

    def parameters(self) -> Document:
        return {"weights": [item.tolist() for item in self.weights], "bias": self.bias.tolist()}
