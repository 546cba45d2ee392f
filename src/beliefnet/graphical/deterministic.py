"""A variable that is a function of its parents."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import ModelError, listing, unknown
from beliefnet.core.types import Document, Floats, Ints, Names
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Link, States
from beliefnet.graphical.fold import Fold, looks_descending

# Each function: whether it starts from the last state, and how a parent changes the value.
_FUNCTIONS: dict[str, tuple[bool, Callable[[Any, Any], Any]]] = {
    "or": (False, lambda value, parent: (value > 0) | (parent > 0)),
    "and": (True, lambda value, parent: (value > 0) & (parent > 0)),
    "xor": (False, lambda value, parent: (value > 0) ^ (parent > 0)),
    "max": (False, np.maximum),
    "min": (True, np.minimum),
    "sum": (False, np.add),
}


class Deterministic(Fold):
    """A variable that its parents settle.

    - `name`, `states`, `parents`: as for `Table`.
    - `function`: the child's label for each combination of parents, as nested lists; or one of
      "or", "and", "xor", "max", "min" and "sum". These read every variable's states as 0, 1, 2, ...
      in order, so false comes first, and a sum stops at the child's last state.
    - `descending`: those of the child and its parents whose states run the other way, as (yes, no)
      do. True means all.
    """

    kind = "deterministic"
    function: str | np.ndarray[Any, Any]
    _descending: tuple[bool, ...] | None
    """For each parent and then the child; None if the user has not said."""

    @checks.public
    def __init__(
        self,
        name: str,
        states: States,
        function: Any,
        parents: Sequence[str],
        descending: bool | Names = None,
    ) -> None:
        super().__init__(name, states, None, parents)
        if isinstance(function, str) and self.parents:
            if function not in _FUNCTIONS:
                raise unknown("function", function, _FUNCTIONS, f"for {name!r}")
            if function in ("or", "and", "xor") and len(self.states) != 2:
                raise ModelError(f"{name!r} needs two states, false then true, for {function!r}")
        else:
            codes = np.vectorize(self.variable.code, otypes=[int])(np.array(function, object))
            function = np.array(np.array(self.states, object)[codes], object)
            function.flags.writeable = False
        self._set(function=function, _descending=self._read_descending(descending))

    def _read_descending(self, descending: bool | Names) -> tuple[bool, ...] | None:
        family = (*self.parents, self.name)
        if descending is None:
            return None
        if isinstance(descending, bool):
            return (descending,) * len(family)
        named = [checks.one_of(name, "variable", family) for name in checks.names(descending)]
        return tuple(name in named for name in family)

    def check(self, parents: Sequence[Variable]) -> None:
        wanted = self.shape(parents)[:-1]
        if not isinstance(self.function, str) and self.function.shape != wanted:
            raise ModelError(
                f"the outcomes of {self.name!r} have shape {self.function.shape}, not {wanted}"
            )
        if not isinstance(self.function, str) or self._descending is not None:
            return
        doubtful = [v.name for v in (*parents, self.variable) if looks_descending(v)]
        if doubtful or self._misreads(parents):
            raise ModelError(
                f"{self.function!r} for {self.name!r} reads states as 0, 1, 2, ... in order, false "
                f"first, which the labels of {listing(doubtful) or 'this family'} seem not to "
                "mean; name those that run down in descending=, give the outcomes as nested lists, "
                "or pass descending=False to go by position"
            )

    def _misreads(self, parents: Sequence[Variable]) -> bool:
        """Whether going by position gives another answer than going by the labels would."""
        if self.function in ("max", "min"):
            codes = self.variable.codes
            return any(codes.get(s, i) != i for p in parents for i, s in enumerate(p.states))
        family: list[Any] = [v.states for v in (*parents, self.variable)]
        if self.function != "sum" or any(isinstance(s, str) for states in family for s in states):
            return False
        steps = np.concatenate([np.diff(np.array(states, float)) for states in family])
        least = sum(states[0] for states in family[:-1])
        return not (np.allclose(steps, steps[:1]) and np.isclose(least, self.states[0]))

    def _values(self, place: int, size: int) -> Ints:
        """The number that each state stands for, of a parent or, at place -1, of the child."""
        values = np.arange(size)
        return values[::-1] if self._descending and self._descending[place] else values

    def _one_hot(self, values: Any, meanings: Ints) -> Floats:
        arrays.check_table_size(self.name, (*np.shape(values), len(self.states)))
        capped = np.minimum(np.asarray(values, int), len(self.states) - 1)
        return (np.asarray(capped)[..., None] == meanings).astype(float)

    def start(self) -> Floats:
        from_last, _ = _FUNCTIONS[str(self.function)]
        own = self._values(-1, len(self.states))
        return self._one_hot(own.max() if from_last else 0, own)

    def steps(self, parents: Sequence[Variable]) -> list[Floats]:
        _, combine = _FUNCTIONS[str(self.function)]
        own = self._values(-1, len(self.states))
        theirs = (self._values(i, len(parent.states)) for i, parent in enumerate(parents))
        return [self._one_hot(combine(own[:, None], values), own) for values in theirs]

    def dense(self, parents: Sequence[Variable]) -> Floats:
        if isinstance(self.function, str):
            return super().dense(parents)
        codes = np.vectorize(self.variable.code, otypes=[int])(self.function)
        return self._one_hot(codes, np.arange(len(self.states)))

    def links(self, parents: Sequence[Variable]) -> list[Link]:
        return super().links(parents) if isinstance(self.function, str) else []

    def describe(self, parents: Sequence[Variable]) -> str:
        if isinstance(self.function, str):
            return text.plain(f"{self.name} = {self.function}({', '.join(self.parents)})")
        return super().describe(parents)

    def parameters(self) -> Document:
        if not isinstance(self.function, str):
            return {"function": self.function.tolist()}
        names = list(compress((*self.parents, self.name), self._descending or ()))
        return {"function": self.function, **({"descending": names} if names else {})}
