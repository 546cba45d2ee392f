"""Multinomial logistic regression on discrete parents."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays
from beliefnet.core.errors import ModelError, TooLarge
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Distribution, States


class Softmax(Distribution):
    """Each parent adds a score to each state of the child, and the scores are log odds.

    `weights[i][s]` holds the scores that parent i adds in its state s, and `bias` those that are
    always there. `counts` are as in `Table`, with a row for the bias, then one for each state of
    each parent.

    The normalising sum ties all the parents together, so inference needs the full table.
    """

    kind = "softmax"
    weights: tuple[Floats, ...]
    bias: Floats

    def __init__(
        self,
        name: str,
        states: States,
        weights: Sequence[ArrayLike],
        parents: Sequence[str],
        bias: ArrayLike | None = None,
        counts: ArrayLike | None = None,
    ) -> None:
        super().__init__(name, states, parents)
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
        self._set(weights=scores, bias=always)
        self._set_counts(counts, (1 + sum(map(len, scores)), size))

    def check(self, parents: Sequence[Variable]) -> None:
        for parent, item in zip(parents, self.weights):
            if len(item) != len(parent.states):
                raise ModelError(
                    f"the weights of {parent.name!r} on {self.name!r} have {len(item)} rows, not "
                    f"{len(parent.states)}: give one for each of its states"
                )
        if (entries := math.prod(self.shape(parents))) > arrays.MAX_TABLE_ENTRIES:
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

    def parameters(self) -> Document:
        weights = [item.tolist() for item in self.weights]
        return {"weights": weights, "bias": self.bias.tolist(), **self._saved_counts()}
