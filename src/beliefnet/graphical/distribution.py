"""What every conditional distribution provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from beliefnet.core import arrays
from beliefnet.core.errors import ModelError
from beliefnet.core.model import Immutable
from beliefnet.core.types import Document, Floats, Label
from beliefnet.core.variable import Variable

States = Sequence[Label] | Variable
"""A variable's labels, or a `Variable`, which can also carry bins and a title."""


class Distribution(Immutable, ABC):
    """The distribution of one variable given its parents.

    A distribution knows its parents by name alone. Methods that need their states are handed
    the parents' variables by the network.
    """

    kind: ClassVar[str]
    variable: Variable
    parents: tuple[str, ...]
    counts: Floats | None = None
    """The weight of data behind each parameter, if it is known."""

    def __init__(self, name: str, states: States, parents: Sequence[str]) -> None:
        variable = states if isinstance(states, Variable) else Variable(name, states)  # type: ignore[arg-type]
        parents = (parents,) if isinstance(parents, str) else tuple(parents)
        if variable.name != name:
            raise ModelError(f"the distribution of {name!r} was given {variable.name!r}")
        if len(set(parents)) < len(parents):
            raise ModelError(f"{name!r} lists a parent twice")
        self._set(variable=variable, parents=parents)

    def _set_counts(self, counts: ArrayLike | None, shape: tuple[int, ...]) -> None:
        if counts is not None:
            weights = arrays.numbers(counts, f"the counts of {self.name!r}")
            if weights.shape != shape:
                raise ModelError(
                    f"the counts of {self.name!r} have shape {weights.shape}, not {shape}"
                )
            self._set(counts=weights)

    def _saved_counts(self) -> Document:
        return {} if self.counts is None else {"counts": self.counts.tolist()}

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def states(self) -> tuple[Label, ...]:
        return self.variable.states

    def shape(self, parents: Sequence[Variable]) -> tuple[int, ...]:
        """The shape of the full table."""
        return (*(len(parent.states) for parent in parents), len(self.states))

    @abstractmethod
    def check(self, parents: Sequence[Variable]) -> None:
        """Raise `ModelError` unless this fits parents with these states."""

    @abstractmethod
    def dense(self, parents: Sequence[Variable]) -> Floats:
        """The full table. Axes: the parents in order, then the child."""

    @abstractmethod
    def free_parameters(self, parents: Sequence[Variable]) -> int: ...

    def links(self, parents: Sequence[Variable]) -> list["Link"]:
        """An equivalent chain of small tables, for inference. The last gives this variable."""
        return [Link(tuple(range(len(parents))), self.dense(parents))]

    @abstractmethod
    def parameters(self) -> Document:
        """The constructor's other arguments, as JSON values."""

    def to_dict(self) -> Document:
        head = {"kind": self.kind, "parents": list(self.parents)}
        return self.variable.to_dict() | head | self.parameters()

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        variable = Variable.from_dict(document)
        common = {"kind", *Variable.__match_args__}
        rest = {key: value for key, value in document.items() if key not in common}
        return cls(variable.name, variable, **rest)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Distribution)
            and (self.kind, self.variable, self.parents)
            == (other.kind, other.variable, other.parents)
            and self.parameters() == other.parameters()
        )

    def __hash__(self) -> int:
        return hash((self.variable, self.parents))

    def __repr__(self) -> str:
        given = f" | {', '.join(self.parents)}" if self.parents else ""
        return f"<{type(self).__name__} {self.name}{given}>"


@dataclass(frozen=True)
class Link:
    """One conditional table in the chain that stands for a distribution."""

    inputs: tuple[int, ...]
    """With k parents, i < k is parent i, and k + j is the output of the chain's link j."""
    table: Floats
    """Axes: the inputs in order, then the output."""
