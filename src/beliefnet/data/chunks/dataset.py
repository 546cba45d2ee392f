"""Encoded data, as learners see it: chunks of small integers that statistics are summed over."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any, Generic, TypeVar

import numpy as np

from beliefnet.core import threads
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.core.variable import Variable

T = TypeVar("T")
R = TypeVar("R")
V = TypeVar("V")

_EFFECT_DIGITS = 6  # so that the chunking changes no design effect


@dataclass(frozen=True, eq=False)
class Rows:
    """One chunk of a table."""

    codes: Codes
    """Shape (variables, rows), C-contiguous and writable, with MISSING for a gap.

    A `numeric` variable has 0 for a number, or else the state of its word.
    """
    weights: Floats | None = None
    """A weight for each row; None means 1."""
    start: int = 0
    """The position of the first row in the whole table."""
    numbers: Floats | None = None
    """Shape (numeric variables, rows), C-contiguous, NaN for a gap or word; None if none."""

    def __len__(self) -> int:
        return self.codes.shape[1]

    @property
    def cases(self) -> Floats:
        """The weights, written out."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"codes": Narrow(self.codes)}


class Narrow:
    """Pickles as codes, in one byte each where they fit, for the disk and the network."""

    def __init__(self, codes: Codes) -> None:
        self.codes = codes

    def __reduce__(self) -> tuple[Any, ...]:
        fits = self.codes.max(initial=0) <= 127
        return np.array, (self.codes.astype(np.int8) if fits else self.codes, np.int16)


class Chunks(Generic[T]):
    """Chunks of data, wherever they live: in memory here, on disk or on a cluster in subclasses.

    The functions passed in must be pure, defined at module level, and their arguments picklable.
    """

    memory: float = math.inf
    """The budget in bytes, if the chunks keep to one."""

    def __init__(self, chunks: Iterable[T]) -> None:
        self._chunks = list(chunks)

    def each(self, function: Callable[..., R], *arguments: Any) -> Iterator[R]:
        """`function(chunk, *arguments)` for every chunk, in order."""
        return threads.in_order(lambda chunk: function(chunk, *arguments), self._chunks)

    def map(self, function: Callable[..., R], *arguments: Any) -> "Chunks[R]":
        """Chunks derived from these, computed once and kept where the data lives."""
        return Chunks(self.each(function, *arguments))

    def amend(self, function: Callable[[T, V], R], values: Iterable[V]) -> "Chunks[R]":
        """As `map`, with a value for each chunk, for a change too cheap to be worth keeping."""
        return Chunks(map(function, self._chunks, values))

    def total(self, function: Callable[..., R], *arguments: Any) -> R:
        """One pass: the sum over chunks of a number, an array, or a tuple or list of those."""
        return reduce(add, self.each(function, *arguments))


def add(first: Any, second: Any) -> Any:
    """Merge two statistics."""
    if isinstance(first, tuple | list):
        parts = [add(a, b) for a, b in zip(first, second, strict=True)]
        return getattr(type(first), "_make", type(first))(parts)
    return first + second


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table, encoded once."""

    variables: tuple[Variable, ...]
    chunks: Chunks[Rows]
    """At least one chunk; any of them may have no rows."""
    rows: int
    notes: tuple[str, ...] = ()
    """What encoding did that the user should know, such as leaving a column out."""
    numeric: tuple[Variable, ...] = ()
    """The variables of `Rows.numbers`: the `numeric` ones, or a decision tree's, with one bin."""
    row_numbers: tuple[str, ...] = ()
    """The columns that were left out because they number the rows."""
    survey: bool = False
    """Whether each row is one draw whatever its weight, and not that many cases."""
    origin: "Dataset | None" = None
    """The table that these rows complete, whose design effects are theirs too."""

    def __post_init__(self) -> None:
        if not self.numeric:
            object.__setattr__(self, "numeric", tuple(v for v in self.variables if v.numeric))

    @classmethod
    def of(cls, variables: Iterable[Variable], rows: Rows) -> "Dataset":
        """A dataset of one chunk in memory."""
        return cls(tuple(variables), Chunks([rows]), len(rows))

    @classmethod
    def placed(
        cls, variables: Iterable[Variable], chunks: Chunks[Any], lengths: list[int], **facts: Any
    ) -> "Dataset":
        """A dataset of chunks of these lengths, each told where it starts."""
        *starts, rows = accumulate(lengths, initial=0)
        return cls(tuple(variables), chunks.amend(_starting, starts), rows, **facts)

    @cached_property
    def design_effects(self) -> Floats:
        """Each variable's. It is 1 for a number, and unless the weights are a survey's."""
        effects = np.ones(len(self.variables))
        for v, sums in self._state_sums.items():
            effects[v] = design_effect(*sums)
        return effects

    def row_weights(self, family: Sequence[int]) -> Floats | float:
        """What a survey's row weighs in each cell of these labels' table; otherwise 1.

        Each state has the mean weight of its cases, and a cell has that of its lightest state.
        """
        if not self._state_sums:
            return 1.0
        means = []
        for v in family:
            counts, squares = self._state_sums[v]
            own = np.divide(squares, counts, np.ones(len(counts)), where=counts > 0)
            means.append(np.array([_rounded(mean) for mean in own]))
        return reduce(np.minimum.outer, means)

    @cached_property
    def _state_sums(self) -> dict[int, Floats]:
        """For each label of a survey, the sums of the weights and of their squares by state."""
        if self.origin:
            return self.origin._state_sums
        if not self.survey:
            return {}
        sizes = {v: len(own.states) for v, own in enumerate(self.variables) if not own.numeric}
        return dict(zip(sizes, self.chunks.total(_sums_by_state, sizes)))

    def collect(self) -> Rows:
        """All the rows as one chunk, for learners that need them in memory."""
        return concatenated(list(self.chunks.each(_same)))


def design_effect(counts: Floats, squares: Floats) -> float:
    """The variance of a label's weighted shares, over that of plain shares of as many cases.

    `counts` and `squares` are the sums of the weights and of their squares, for each state.
    Dividing the weights by it is Rao and Scott's first-order correction.
    """
    if np.count_nonzero(counts) < 2:
        return 1.0
    shares = counts / counts.sum()
    squared_residuals = np.square(1 - shares) + (shares @ shares - np.square(shares))
    effect = squares @ squared_residuals / (counts @ squared_residuals)
    return _rounded(float(effect))


def effective_cells(sizes: Ints | Floats, effects: Floats) -> Floats:
    """The cells of tables, with each parameter counted at its design effect.

    The last axis has the labels' numbers of states, and their effects. A parameter has the product
    of the effects of the labels that it involves, but of those below 1 only the least: rows that
    were oversampled on two grounds need be no lighter than those on one.
    """
    order = np.argsort(-effects, axis=-1, kind="stable")
    free = np.take_along_axis(sizes - 1, order, axis=-1)
    effects = np.take_along_axis(effects, order, axis=-1)
    widths = 1 + free * np.maximum(effects, 1)
    earlier = np.cumprod(widths, axis=-1) / widths
    return 1 + (earlier * free * effects).sum(axis=-1)


def _rounded(effect: float) -> float:
    return float(f"{effect:.{_EFFECT_DIGITS}g}")


def _sums_by_state(rows: Rows, sizes: dict[int, int]) -> list[Floats]:
    """For each of these labels, the sums of the weights and of their squares."""
    powers, sums = (rows.cases, np.square(rows.cases)), []
    for v, size in sizes.items():
        places = rows.codes[v] + 1  # gaps come first
        sums.append(np.array([np.bincount(places, own, size + 1)[1:] for own in powers]))
    return sums


def concatenated(chunks: list[Rows]) -> Rows:
    if len(chunks) == 1:
        return chunks[0]
    weights = [chunk.weights for chunk in chunks if chunk.weights is not None]
    codes = np.concatenate([chunk.codes for chunk in chunks], axis=1)
    numbers = [chunk.numbers for chunk in chunks if chunk.numbers is not None]
    return Rows(
        codes,
        np.concatenate(weights) if weights else None,
        numbers=np.concatenate(numbers, axis=1) if numbers else None,
    )


def _starting(rows: Rows, start: int) -> Rows:
    return Rows(rows.codes, rows.weights, start, rows.numbers)


def _same(rows: Rows) -> Rows:
    return rows
