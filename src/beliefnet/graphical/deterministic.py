"""A variable that is a function of its parents."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import ModelError, unknown
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Link, States
from beliefnet.graphical.fold import Fold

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

    `function` is the child's label for each combination of parents, as nested lists; or one of
    "or", "and", "xor", "max", "min" and "sum". These read every variable's states as 0, 1, 2, ...
    in order, so false comes first, and a sum stops at the child's last state.
    """

    kind = "deterministic"
    function: str | np.ndarray[Any, Any]

    @checks.public
    def __init__(self, name: str, states: States, function: Any, parents: Sequence[str]) -> None:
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
        self._set(function=function)

    def check(self, parents: Sequence[Variable]) -> None:
        wanted = self.shape(parents)[:-1]
        if not isinstance(self.function, str) and self.function.shape != wanted:
            raise ModelError(
                f"the outcomes of {self.name!r} have shape {self.function.shape}, not {wanted}"
            )

    def _one_hot(self, codes: Any) -> Floats:
        arrays.check_table_size(self.name, (*np.shape(codes), len(self.states)))
        capped = np.minimum(np.asarray(codes, int), len(self.states) - 1)
        return (np.asarray(capped)[..., None] == np.arange(len(self.states))).astype(float)

    def start(self) -> Floats:
        return self._one_hot(len(self.states) if _FUNCTIONS[str(self.function)][0] else 0)

    def steps(self, parents: Sequence[Variable]) -> list[Floats]:
        combine = _FUNCTIONS[str(self.function)][1]
        values = np.arange(len(self.states))[:, None]
        return [self._one_hot(combine(values, np.arange(len(p.states)))) for p in parents]

    def dense(self, parents: Sequence[Variable]) -> Floats:
        if isinstance(self.function, str):
            return super().dense(parents)
        return self._one_hot(np.vectorize(self.variable.code, otypes=[int])(self.function))

    def links(self, parents: Sequence[Variable]) -> list[Link]:
        return super().links(parents) if isinstance(self.function, str) else []

    def describe(self, parents: Sequence[Variable]) -> str:
        if isinstance(self.function, str):
            return text.plain(f"{self.name} = {self.function}({', '.join(self.parents)})")
        return super().describe(parents)

    def parameters(self) -> Document:
        named = isinstance(self.function, str)
        return {"function": self.function if named else np.asarray(self.function).tolist()}
