"""The conditional linear Gaussian node."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Columns, Term
from beliefnet.graphical.distribution import Distribution, variable_of
from beliefnet.graphical.numeric import Numeric

LOG_OF_ZERO = -1e3  # a finite number whose exponential is exactly 0


class Normal(Numeric):
    """A number: `intercept`, plus `slopes` times other numbers, plus noise of deviation `sd`.

    `intercept`, `sd` and each slope are one number, or an array with an axis for each label among
    the parents. An axis of length 1 stands for all the states.

    - `name`: text, or a numeric `Variable`, which can carry a title or the unit "date".
    - `intercept`: the mean where every numeric parent is 0.
    - `sd`: the standard deviation of the noise. It may be zero.
    - `slopes`: for each parent that is a number, what one unit of it adds.
    - `parents`: those that are labels.
    - `cases`, `moments`: the data behind a learned node, for intervals and `Network.update`.
    """

    kind = "normal"
    scale = word_scores = None
    strays = False

    labels: tuple[str, ...]
    """The parents that are labels. In `parents`, the numbers follow them."""
    intercept: Floats
    sd: Floats
    slopes: Mapping[str, Floats]
    moments: Floats | None
    """The data behind the node, for `Network.update`. For each combination of the labels, a matrix
    over (1, the numeric parents, itself): [0, 0] is the cases, the rest of that row and column the
    means, and the remainder the sums of products about those means."""

    @checks.public
    def __init__(
        self,
        name: str | Variable,
        intercept: ArrayLike = 0.0,
        sd: ArrayLike = 1.0,
        slopes: Mapping[str, ArrayLike] | None = None,
        parents: Sequence[str] = (),
        cases: float | None = None,
        moments: ArrayLike | None = None,
    ) -> None:
        variable = (
            name if isinstance(name, Variable) else Variable.number(variable_of(name, [0]).name)
        )
        name = variable.name
        if not isinstance(slopes, Mapping | None):
            raise ModelError(f"the slopes of {name!r} must map each numeric parent to its slope")
        if variable.words:
            raise ModelError(f"{name!r} has words, which a Normal node cannot give")
        slopes = {str(parent): slope for parent, slope in (slopes or {}).items()}
        labels = tuple(parent for parent in checks.names(parents) if parent not in slopes)
        Distribution.__init__(self, name, variable, None, (*labels, *slopes))
        self._set(labels=labels, cases=None if cases is None else checks.number(cases, "cases"))
        self._set(
            intercept=self._array(intercept, "the intercept", signed=True),
            sd=self._array(sd, "the deviation", signed=False),
            slopes={
                p: self._array(s, f"the slope by {p!r}", signed=True) for p, s in slopes.items()
            },
        )

        if moments is not None:
            moments = arrays.numbers(moments, f"the moments of {name!r}", signed=True)
        self._set(moments=moments)

    def _array(self, values: ArrayLike, what: str, signed: bool) -> Floats:
        array = arrays.numbers(values, f"{what} of {self.name!r}", signed=signed)
        if array.ndim not in (0, len(self.labels)):
            raise ModelError(
                f"{what} of {self.name!r} has shape {array.shape}; it must be one number, or have "
                f"an axis for each of the parents {list(self.labels)}"
            )
        return array.reshape(array.shape or [1] * len(self.labels))

    @classmethod
    def restored(cls, variable: Variable, arguments: Document) -> Self:
        return cls(variable, **arguments)

    def check(self, parents: Sequence[Variable]) -> None:
        for parent in parents:
            if parent.numeric and parent.name not in self.slopes:
                raise ModelError(f"{parent.name!r} is a number: give {self.name!r} a slope for it")
            if parent.name in self.slopes and (parent.words or not parent.numeric):
                raise ModelError(
                    f"{parent.name!r} is not always a number, so {self.name!r} cannot have a slope "
                    "for it; list a label in parents="
                )
        shape = tuple(len(parent.states) for parent in parents[: len(self.labels)])
        for array in (self.intercept, self.sd, *self.slopes.values()):
            if any(size not in (1, needed) for size, needed in zip(array.shape, shape)):
                raise ModelError(
                    f"an array of {self.name!r} has shape {array.shape}, but its parents "
                    f"{list(self.labels)} need {shape}"
                )
        shape += (len(self.slopes) + 2,) * 2
        if self.moments is not None and self.moments.shape != shape:
            raise ModelError(f"the moments of {self.name!r} need the shape {shape}")

    @property
    def mean(self) -> Additive:  # type: ignore[override]
        bias, terms = self._additive(self.intercept)
        lines = [Term.line(parent, *self._varying(slope)) for parent, slope in self.slopes.items()]
        return Additive(bias, (*terms, *lines))

    @property
    def log_sd(self) -> Additive:  # type: ignore[override]
        return self._additive(np.maximum(arrays.log(self.sd), LOG_OF_ZERO))

    def _additive(self, array: Floats) -> Additive:
        values, labels = self._varying(array)
        return Additive(np.zeros(1), (Term(labels, values),)) if labels else Additive(values)

    def _varying(self, array: Floats) -> tuple[Floats, list[str]]:
        """The array without its axes of length 1, but with one output; and the axes' labels."""
        labels = [label for label, size in zip(self.labels, array.shape) if size > 1]
        return array.squeeze()[..., None], labels

    def log_likelihood(self, columns: Columns) -> Floats:
        """With a deviation of zero, the log of a probability that is 1 or 0."""
        mean, sd = self.latent(columns)
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = super().log_likelihood(columns)
        hit = np.isclose(np.asarray(columns[self.name].numbers), mean, rtol=1e-12, atol=0)
        return np.where(sd > 0, logs, arrays.log(hit.astype(float)))

    def free_parameters(self, parents: Sequence[Variable]) -> int:
        return sum(array.size for array in (self.intercept, self.sd, *self.slopes.values()))

    def with_parent(self, parent: Variable) -> Self:
        """Each of its states has an intercept, a deviation and slopes of its own."""
        own = (self.intercept, self.sd, *self.slopes.values())
        intercept, sd, *slopes = (np.stack([array] * len(parent.states)) for array in own)
        labels = (parent.name, *self.labels)
        return type(self)(self.variable, intercept, sd, dict(zip(self.slopes, slopes)), labels)

    def with_states(self, family: Sequence[Variable], counts: Floats) -> Self:
        """A label's new state gets the mean of the others' numbers, with no data behind it."""
        shape = [len(label.states) for label in family[: len(self.labels)]]

        def grown(array: Floats) -> Floats:
            added = [(0, new - old if old > 1 else 0) for old, new in zip(array.shape, shape)]
            return np.pad(array, added, "mean")

        moments = self.moments
        if moments is not None:
            added = [(0, new - old) for old, new in zip(moments.shape, shape)]
            moments = np.pad(moments, [*added, (0, 0), (0, 0)])
        slopes = {parent: grown(slope) for parent, slope in self.slopes.items()}
        intercept, sd = grown(self.intercept), grown(self.sd)
        return type(self)(self.variable, intercept, sd, slopes, self.labels, self.cases, moments)

    def renamed(self, names: Mapping[str, str]) -> Self:
        labels = tuple(names.get(label, label) for label in self.labels)
        slopes = {names.get(parent, parent): slope for parent, slope in self.slopes.items()}
        return Distribution.renamed(self, names)._copy(labels=labels, slopes=slopes)

    def describe(self, parents: Sequence[Variable]) -> str:
        labels = parents[: len(self.labels)]
        shape = [len(label.states) for label in labels]
        own = (self.intercept, *self.slopes.values(), self.sd)
        rows = np.column_stack([np.broadcast_to(array, shape).ravel() for array in own]).tolist()
        states = product(*(map(str, label.states) for label in labels))
        head = [*self.labels, "intercept", *(f"slope by {parent}" for parent in self.slopes), "sd"]
        return text.columns([head, *([*given, *row] for given, row in zip(states, rows))])

    def parameters(self) -> Document:
        slopes = {parent: slope.tolist() for parent, slope in self.slopes.items()}
        arguments = {"intercept": self.intercept.tolist(), "sd": self.sd.tolist()}
        if self.moments is not None:
            arguments["moments"] = self.moments.tolist()
        return arguments | {"slopes": slopes, "cases": self.cases}
