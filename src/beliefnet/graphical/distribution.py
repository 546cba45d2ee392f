"""The conditional distribution of one variable: all that a network asks of any kind."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import ModelError, unknown
from beliefnet.core.model import Immutable, register_kind
from beliefnet.core.types import Bools, Document, Floats, Ints, Label
from beliefnet.core.variable import Variable

States = Sequence[Label] | Variable
"""A variable's labels, or a `Variable`, which can also carry bins and a title."""

_DIFFERENCE = 1e-5  # central differences are most accurate near the cube root of a float's error
_TINY = 1e-300  # stands in for a probability that underflows, so that a line search can step back
_L_BFGS: Any = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 300, "maxcor": 30}  # finer than EM's `tol`

_kinds: dict[str, type["Distribution"]] = {}


class Link(NamedTuple):
    """One conditional table in the chain that stands for a distribution."""

    inputs: tuple[int, ...]
    """With k parents, i < k is parent i, and k + j is the output of the chain's link j."""
    table: Floats
    """Axes: the inputs in order, then the output."""


class Distribution(Immutable, ABC):
    """The distribution of one variable given its parents.

    A new kind needs only a `kind`, the name under which it is saved, and `dense`, which makes its
    table from its `numbers`. It can then be queried, sampled, fitted, updated, saved and loaded.
    Every other method has a default, to be replaced by one that is quicker or clearer.

    A distribution knows its parents by name alone. Methods that need their states are handed
    the parents' variables by the network.

    - `name`, `states`, `parents`: as for `Table`.
    - `numbers`: an array of any shape, which `fit` learns.
    """

    kind: ClassVar[str]
    counted: ClassVar[bool] = False
    """If set, `numbers` are rows of probabilities with a Dirichlet prior, and are learned by
    counting through `wiring`. If not, they are any real numbers, with a normal prior, and are
    learned by `maximised`."""
    extensible: ClassVar[bool] = False
    """Whether `with_states` works, so that `Network.update` may add states to this family."""
    takes_numbers: ClassVar[bool] = False
    """Whether its parents may be numeric."""
    gives_numbers: ClassVar[bool] = False
    """Whether its own variable is numeric."""
    saved_defaults: ClassVar[Document] = {}
    """What a file means by leaving out an argument, where that is not the constructor's default."""

    variable: Variable
    parents: tuple[str, ...]
    numbers: Floats = arrays.frozen(np.empty(0))
    """What is learned from data."""
    counts: Floats | None = None
    """The weight of data behind each of `numbers`, prior included, if it is known."""

    def __init_subclass__(cls) -> None:
        register_kind(cls, _kinds)

    @checks.public
    def __init__(
        self,
        name: str,
        states: States,
        numbers: ArrayLike | None = None,
        parents: Sequence[str] = (),
    ) -> None:
        variable = variable_of(name, states)
        parents = checks.names(parents)
        if not hasattr(self, "kind"):
            raise ModelError(f"{type(self).__name__} needs a `kind`, the name that it is saved by")
        if variable.numeric != self.gives_numbers:
            what = "a number" if variable.numeric else "a label"
            raise ModelError(f"{name!r} is {what}, which a {self.kind} node cannot give")
        if len(set(parents)) < len(parents):
            raise ModelError(f"{name!r} lists a parent twice")
        self._set(variable=variable, parents=parents)
        if numbers is not None:
            self._set(numbers=arrays.numbers(numbers, f"the numbers of {name!r}", signed=True))

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def states(self) -> tuple[Label, ...]:
        return self.variable.states

    # Inference

    @abstractmethod
    def dense(self, parents: Sequence[Variable]) -> Floats:
        """The full table. Axes: the parents in order, then the child."""

    def shape(self, parents: Sequence[Variable]) -> tuple[int, ...]:
        """The shape of the full table."""
        return tuple([len(member.states) for member in (*parents, self.variable)])

    def is_tabular(self, parents: Sequence[Variable]) -> bool:
        """Whether its table, or its links, are small enough to write out for every question."""
        return True

    def resolved(self, parents: Sequence[Variable]) -> Self:
        """With anything that was given by the parents' labels put in the order of their states."""
        return self

    def check(self, parents: Sequence[Variable]) -> None:
        """Raise `ModelError` unless this fits parents with these states."""
        arrays.check_table_size(self.name, self.shape(parents))
        table = arrays.numbers(self.dense(parents), f"the table of {self.name!r}")
        if table.shape != self.shape(parents) or not np.allclose(table.sum(axis=-1), 1, 1e-9, 0):
            raise ModelError(
                f"the table of {self.name!r}, of shape {table.shape}, needs the shape "
                f"{self.shape(parents)} and rows that sum to 1"
            )

    def links(self, parents: Sequence[Variable]) -> list[Link]:
        """Any chain of small tables that inference should use in place of the full one.

        The last link gives this variable.
        """
        return []

    def entries(self, parents: Sequence[Variable]) -> Floats:
        """What goes into the factor graph: the links' tables laid end to end, or the full one."""
        tables = [link.table for link in self.links(parents)] or [self.dense(parents)]
        return np.concatenate([table.ravel() for table in tables])

    # Learning. Below, `observed` holds the expected count of each of `entries`.

    def free_parameters(self, parents: Sequence[Variable]) -> int:
        free = int(self.numbers.size - self.idle.sum())
        return free - free // self.numbers.shape[-1] if self.counted else free

    @property
    def idle(self) -> Bools:
        """Which of `numbers` take no prior counts, since they only say "this has no effect"."""
        return np.zeros(self.numbers.shape, bool)

    def wiring(self, parents: Sequence[Variable]) -> tuple[Ints, Ints]:
        """If `counted`: places in `entries`, each paired with a place in the flattened `numbers`.

        An entry is the sum of the numbers wired to it, or a constant if there are none.
        """
        places = np.arange(self.numbers.size)
        return places, places

    def gradient(self, parents: Sequence[Variable], observed: Floats) -> tuple[float, Floats]:
        """The expected log-likelihood, and its gradient by the flattened `numbers`."""
        slopes = np.array([observed @ score for score in self._scores(parents)])
        return float(observed @ floored_log(self.entries(parents))), slopes

    def information(self, parents: Sequence[Variable], observed: Floats) -> Floats:
        """What the data add to each number's precision: the diagonal of Fisher's information."""
        return np.array([observed @ np.square(score) for score in self._scores(parents)])

    def _scores(self, parents: Sequence[Variable]) -> Iterator[Floats]:
        """For each number, the derivative of the log of `entries`, by central differences."""
        for i in range(self.numbers.size):
            step = _DIFFERENCE * np.eye(1, self.numbers.size, i).reshape(self.numbers.shape)
            above = self.with_numbers(self.numbers + step).entries(parents)
            below = self.with_numbers(self.numbers - step).entries(parents)
            yield (floored_log(above) - floored_log(below)) / (2 * _DIFFERENCE)

    def maximised(
        self, parents: Sequence[Variable], observed: Floats, centre: Floats, precision: Floats
    ) -> Floats:
        """The M-step: the flat numbers of highest posterior, under this normal prior on each."""
        from scipy.optimize import minimize

        scale = np.sqrt(self.information(parents, observed) + precision + 1)

        def loss(scaled: Floats) -> tuple[float, Floats]:
            fit, slopes = self.with_numbers(scaled / scale).gradient(parents, observed)
            shift = scaled / scale - centre
            penalty = float(precision @ np.square(shift)) / 2
            return penalty - fit, (precision * shift - slopes) / scale

        start = self.numbers.ravel() * scale
        return minimize(loss, start, jac=True, method="L-BFGS-B", options=_L_BFGS).x / scale

    # Changed copies

    def with_numbers(self, numbers: Floats, counts: ArrayLike | None = None) -> Self:
        """The same distribution with other numbers, and other counts. Both may be flattened."""
        shape = self.numbers.shape
        own = arrays.numbers(numbers, f"the numbers of {self.name!r}", signed=not self.counted)
        twin = self._copy(numbers=own.reshape(shape))
        twin._set_counts(None if counts is None else np.reshape(counts, shape))
        return twin

    def renamed(self, names: Mapping[str, str]) -> Self:
        """With new names for any of itself and its parents. A new name has no `position` yet."""
        variable = self.variable
        if self.name in names:
            variable = replace(variable, name=names[self.name], position=None)
        return self._copy(variable=variable, parents=tuple(names.get(p, p) for p in self.parents))

    def with_parent(self, parent: Variable) -> Self:
        """With a new first parent, which as yet makes no difference."""
        raise ModelError(f"{self.name!r} is a {self.kind} node; it cannot gain a parent")

    def with_states(self, family: Sequence[Variable], counts: Floats) -> Self:
        """Over parents and a child with new states after their old ones, resting on `counts`."""
        raise ModelError(f"{self.name!r} is a {self.kind} node; it cannot gain states")

    def _copy(self, **changes: Any) -> Self:
        twin = copy.copy(self)
        twin._set(**changes)
        return twin

    def _set_counts(self, counts: ArrayLike | None) -> None:
        if counts is not None:
            counts = arrays.numbers(counts, f"the counts of {self.name!r}")
            if counts.shape != self.numbers.shape:
                raise ModelError(
                    f"the counts of {self.name!r} have shape {counts.shape}, not "
                    f"{self.numbers.shape}"
                )
        self._set(counts=counts)

    # Showing and saving

    def describe(self, parents: Sequence[Variable]) -> str:
        """The distribution as a table for people."""
        rows = self.dense(parents).reshape(-1, len(self.states)).tolist()
        labels = product(*(map(str, parent.states) for parent in parents))
        head = [*self.parents, *(f"{self.name}={state}" for state in self.states)]
        return text.columns([head, *([*given, *row] for given, row in zip(labels, rows))])

    def parameters(self) -> Document:
        """The constructor's arguments but for name, states, parents and counts, as JSON values."""
        return {"numbers": self.numbers.tolist()}

    def to_dict(self) -> Document:
        head = {"kind": self.kind, "parents": list(self.parents)}
        counts = {} if self.counts is None else {"counts": self.counts.tolist()}
        return self.variable.to_dict() | head | self.parameters() | counts

    @staticmethod
    def from_dict(document: Document) -> "Distribution":
        """The distribution that `to_dict` gave, of whichever kind it names."""
        if document["kind"] not in _kinds:
            raise unknown("kind of distribution", document["kind"], _kinds)
        variable = Variable.from_dict(document)
        common = {"kind", "counts", *Variable.__match_args__}
        rest = {key: value for key, value in document.items() if key not in common}
        cls = _kinds[document["kind"]]
        item = cls.restored(variable, cls.saved_defaults | rest)
        item._set_counts(document.get("counts"))
        return item

    @classmethod
    def restored(cls, variable: Variable, arguments: Document) -> Self:
        """From its variable, its parents and its `parameters`."""
        return cls(variable.name, variable, **arguments)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Distribution)
            and (self.kind, self.variable, self.parents)
            == (other.kind, other.variable, other.parents)
            and self.parameters() == other.parameters()
            and np.array_equal(np.asarray(self.counts), np.asarray(other.counts))
        )

    def __hash__(self) -> int:
        return hash((self.variable, self.parents))

    def __repr__(self) -> str:
        given = f" | {', '.join(self.parents)}" if self.parents else ""
        return f"<{type(self).__name__} {self.name}{given}>"


def variable_of(name: str, states: States) -> Variable:
    """A whole number may stand for a name, as for the columns of a pandas frame."""
    name = str(name) if isinstance(name, int | np.integer) else name
    if not isinstance(states, Variable):
        return Variable(name, states)  # type: ignore[arg-type]
    if states.name != name:
        raise ModelError(f"the distribution of {name!r} was given {states.name!r}")
    return states


def floored_log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, _TINY))
