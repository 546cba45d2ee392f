"""The full conditional probability table."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Distribution, States


class Table(Distribution):
    """A full conditional table. Axes: the parents in order, then the child.

    `counts`, of the same shape, are the Dirichlet weights behind the probabilities, smoothing
    included. They tell `Network.update` how far new rows may move each row of the table.

    If it is `shrunk`, `Network.fit` by default shrinks each row towards the row for one parent
    fewer, dropping the parents from last to first, by amounts that the data choose.
    """

    kind = "table"
    counted = True
    extensible = True

    shrunk: bool

    @checks.public
    def __init__(
        self,
        name: str,
        states: States,
        probabilities: ArrayLike,
        parents: Sequence[str] = (),
        counts: ArrayLike | None = None,
        shrunk: bool = False,
    ) -> None:
        super().__init__(name, states, None, parents)
        table = arrays.distributions(probabilities, f"the table of {name!r}")
        if table.ndim != len(self.parents) + 1 or table.shape[-1] != len(self.states):
            raise ModelError(
                f"the table of {name!r} has shape {table.shape}; it needs an axis for each of "
                f"its {len(self.parents)} parents, then one for its {len(self.states)} states"
            )
        self._set(numbers=table, shrunk=bool(shrunk))
        if counts is not None:
            self._set_counts(counts)

    @classmethod
    @checks.public
    def from_counts(
        cls,
        name: str,
        states: States,
        counts: ArrayLike,
        parents: Sequence[str] = (),
        shrunk: bool = False,
    ) -> Self:
        """The table that is proportional to `counts`. A row with no counts is uniform."""
        weights = arrays.numbers(counts, f"the counts of {name!r}")
        return cls(name, states, arrays.normalised(weights), parents, weights, shrunk)

    @property
    def probabilities(self) -> Floats:
        return self.numbers

    def check(self, parents: Sequence[Variable]) -> None:
        if self.numbers.shape != self.shape(parents):
            raise ModelError(
                f"the table of {self.name!r} has shape {self.numbers.shape}, but its "
                f"parents {list(self.parents)} and its own states need {self.shape(parents)}"
            )

    def dense(self, parents: Sequence[Variable]) -> Floats:
        return self.numbers

    def with_parent(self, parent: Variable) -> Self:
        shape = (len(parent.states), *self.numbers.shape)
        arrays.check_table_size(self.name, shape)
        table, parents = np.broadcast_to(self.numbers, shape), (parent.name, *self.parents)
        return type(self)(self.name, self.variable, table, parents, shrunk=self.shrunk)

    def with_states(self, family: Sequence[Variable], counts: Floats) -> Self:
        """A new state of the child gets the count of default smoothing. A new state of a parent
        gets one case that is spread as the child is over that parent's other states."""
        shape = [len(variable.states) for variable in family]
        arrays.check_table_size(self.name, shape)
        smoothing = np.full((*counts.shape[:-1], shape[-1] - counts.shape[-1]), 1 / shape[-1])
        counts = np.concatenate([counts, smoothing], axis=-1)
        for axis in reversed(range(len(self.parents))):
            spread = arrays.normalised(counts.sum(axis=axis, keepdims=True))
            new = spread.repeat(shape[axis] - counts.shape[axis], axis)
            counts = np.concatenate([counts, new], axis)
        return self.from_counts(self.name, family[-1], counts, self.parents, self.shrunk)

    def parameters(self) -> Document:
        return {"probabilities": self.numbers.tolist()} | ({"shrunk": True} if self.shrunk else {})
