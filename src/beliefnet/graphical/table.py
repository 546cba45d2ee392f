"""The full conditional probability table."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Distribution, States


class Table(Distribution):
    """A full conditional table. Axes: the parents in order, then the child.

    `counts`, of the same shape, are the Dirichlet weights behind the probabilities, smoothing
    included. They tell `Network.update` how far new rows may move each row of the table.
    """

    kind = "table"
    probabilities: Floats

    def __init__(
        self,
        name: str,
        states: States,
        probabilities: ArrayLike,
        parents: Sequence[str] = (),
        counts: ArrayLike | None = None,
    ) -> None:
        super().__init__(name, states, parents)
        table = arrays.distributions(probabilities, f"the table of {name!r}")
        if table.ndim != len(self.parents) + 1 or table.shape[-1] != len(self.states):
            raise ModelError(
                f"the table of {name!r} has shape {table.shape}; it needs an axis for each of "
                f"its {len(self.parents)} parents, then one for its {len(self.states)} states"
            )
        self._set(probabilities=table)
        self._set_counts(counts, table.shape)

    @classmethod
    def from_counts(
        cls, name: str, states: States, counts: ArrayLike, parents: Sequence[str] = ()
    ) -> Self:
        """The table that is proportional to `counts`. A row with no counts is uniform."""
        weights = arrays.numbers(counts, f"the counts of {name!r}")
        filled = np.where(weights.any(axis=-1, keepdims=True), weights, 1.0)
        return cls(name, states, filled / filled.sum(axis=-1, keepdims=True), parents, weights)

    def check(self, parents: Sequence[Variable]) -> None:
        if self.probabilities.shape != self.shape(parents):
            raise ModelError(
                f"the table of {self.name!r} has shape {self.probabilities.shape}, but its "
                f"parents {list(self.parents)} and its own states need {self.shape(parents)}"
            )

    def dense(self, parents: Sequence[Variable]) -> Floats:
        return self.probabilities

    def free_parameters(self, parents: Sequence[Variable]) -> int:
        return math.prod(self.probabilities.shape[:-1]) * (len(self.states) - 1)

    def parameters(self) -> Document:
        return {"probabilities": self.probabilities.tolist(), **self._saved_counts()}
