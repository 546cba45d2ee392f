"""The full conditional probability table."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical import keyed
from beliefnet.graphical.distribution import Distribution, States, variable_of


class Table(Distribution):
    """A full conditional table.

    - `name`: of the variable.
    - `states`: its labels; or a `Variable`, which can also carry bins and a title.
    - `probabilities`: an array with an axis for each parent in order, then one for the states. Or
      it maps each parent's label, or each tuple of the parents' labels, to a row: a list, or a
      mapping from states to probabilities.
    - `parents`: their names.
    - `counts`: the Dirichlet weights behind the probabilities, in the same shape, smoothing
      included. They tell `Network.update` how far new rows may move each row of the table.
    - `shrunk`: whether `Network.fit` by default shrinks each row towards the row for one parent
      fewer, dropping the parents from last to first, by amounts that the data choose.
    """

    kind = "table"
    counted = True
    extensible = True

    shrunk: bool
    strengths: tuple[float, ...] = ()
    """If it was shrunk: the cases that each level, from no parents to all, borrowed."""
    _keys: tuple[keyed.Key, ...] | None = None
    """Of the rows, until a network tells the order of the parents' states."""

    @checks.public
    def __init__(
        self,
        name: str,
        states: States,
        probabilities: ArrayLike | Mapping[Any, Any],
        parents: Sequence[str] = (),
        counts: ArrayLike | None = None,
        shrunk: bool = False,
    ) -> None:
        super().__init__(name, states, None, parents)
        self._set(shrunk=bool(shrunk))
        if isinstance(probabilities, Mapping):
            keys, table = keyed.read_rows(self.variable, self.parents, probabilities, counts=False)
            if counts is not None:
                raise ModelError(f"to give counts by label for {name!r}, use Table.from_counts")
            if self.parents:
                self._set(_keys=keys, numbers=table)
                return
            probabilities = table[0]
        table = arrays.distributions(probabilities, f"the table of {name!r}")
        if table.ndim != len(self.parents) + 1 or table.shape[-1] != len(self.states):
            raise ModelError(
                f"the table of {name!r} has shape {table.shape}; it needs an axis for each of "
                f"its {len(self.parents)} parents, then one for its {len(self.states)} states"
            )
        self._set(numbers=table)
        if counts is not None:
            self._set_counts(counts)

    @classmethod
    @checks.public
    def from_counts(
        cls,
        name: str,
        states: States,
        counts: ArrayLike | Mapping[Any, Any],
        parents: Sequence[str] = (),
        shrunk: bool = False,
    ) -> Self:
        """The table that is proportional to `counts`. A row with no counts is uniform.

        - `name`, `states`, `parents`, `shrunk`: as for `Table`.
        - `counts`: in any form that `probabilities` takes.
        """
        if isinstance(counts, Mapping):
            child, parents = variable_of(name, states), checks.names(parents)
            keys, rows = keyed.read_rows(child, parents, counts, counts=True)
            if parents:
                shares = dict(zip(keys, arrays.normalised(rows)))
                return cls(name, child, shares, parents, None, shrunk)._copy(counts=rows)
            counts = rows[0]
        weights = arrays.numbers(counts, f"the counts of {name!r}")
        return cls(name, states, arrays.normalised(weights), parents, weights, shrunk)

    @classmethod
    def unchecked(cls, variable: Variable, probabilities: Floats, parents: tuple[str, ...]) -> Self:
        """For a reader of many tables, which has itself checked them and made them read-only."""
        table = object.__new__(cls)
        table._set(variable=variable, parents=parents, shrunk=False, numbers=probabilities)
        return table

    @property
    def probabilities(self) -> Floats:
        """The table, with an axis for each parent and then one for the states."""
        return self.numbers

    def resolved(self, parents: Sequence[Variable]) -> Self:
        if self._keys is None:
            return self
        places = keyed.places(self.name, parents, self._keys)
        counts = None if self.counts is None else self.counts[places]
        table = self.numbers[places]
        return type(self)(self.name, self.variable, table, self.parents, counts, self.shrunk)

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
        grown = self.from_counts(self.name, family[-1], counts, self.parents, self.shrunk)
        return grown.with_strengths(self.strengths)

    def drawn(self, probabilities: Floats) -> Self:
        """With these, unchecked and with no counts: `with_numbers` for thousands of draws."""
        twin = object.__new__(type(self))
        twin._set(**vars(self) | {"numbers": probabilities, "counts": None})
        return twin

    def with_strengths(self, strengths: ArrayLike) -> Self:
        own = arrays.numbers(strengths, f"the strengths of {self.name!r}")
        if own.shape not in ((0,), (self.numbers.ndim,)):
            raise ModelError(f"{self.name!r} needs a strength for each parent, and one more")
        return self._copy(strengths=tuple(own.tolist()))

    def parameters(self) -> Document:
        shrunk = {"shrunk": True} if self.shrunk else {}
        strengths = {"strengths": list(self.strengths)} if self.strengths else {}
        return {"probabilities": self.numbers.tolist()} | shrunk | strengths

    @classmethod
    def restored(cls, variable: Variable, arguments: Document) -> Self:
        strengths = arguments.pop("strengths", ())
        return super().restored(variable, arguments).with_strengths(strengths)
