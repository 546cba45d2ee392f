"""A sum of terms, one for each parent and a few for pairs: the model inside every additive node."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks
from beliefnet.core.errors import ModelError
from beliefnet.core.model import Immutable
from beliefnet.core.types import Array, Codes, Document, Floats
from beliefnet.core.variable import Variable


class Column(NamedTuple):
    """One variable's values in some rows."""

    codes: Array
    """The states. For a numeric variable, 0 is a number and k is its k-th word."""
    numbers: Floats | None = None

    def at(self, rows: Array | slice) -> "Column":
        return Column(self.codes[rows], None if self.numbers is None else self.numbers[rows])

    def replaced(self, rows: Array, other: "Column") -> "Column":
        """A copy with the other's values in these rows."""
        twin = self.at(np.arange(len(self.codes)))
        twin.codes[rows] = other.codes
        if twin.numbers is not None:
            twin.numbers[rows] = other.numbers
        return twin


Columns = Mapping[str, Column]


def columns_of(
    variables: Sequence[Variable], codes: Codes, numbers: Floats | None
) -> dict[str, Column]:
    """Rows by name. `numbers` has a row for each of the variables that is numeric."""
    rows = iter(() if numbers is None else numbers)
    return {
        v.name: Column(own, next(rows) if v.numeric else None) for v, own in zip(variables, codes)
    }


def neighbours(column: Column, knots: Floats | None) -> list[tuple[Array, Floats | float]]:
    """The places on a term's axis that each row reads, with their weights."""
    if knots is None:
        return [(column.codes, 1.0)]
    assert column.numbers is not None
    left = np.searchsorted(knots[1:-1], column.numbers, side="right")
    share = (column.numbers - knots[left]) / np.diff(knots)[left]
    words = column.codes > 0
    if words.any():  # they follow the knots
        left = np.where(words, len(knots) - 2 + column.codes, left)
        share = np.where(words, 1.0, share)
    return [(left, 1 - share), (left + 1, share)]


@checks.public
class Term(Immutable):
    """What one parent adds, or several together.

    - `parents`: one name, or several.
    - `values`: an axis for each parent, and a last one for the outputs. A label's axis has its
      states. A number's has its knots, and then its words.
    - `knots`: for each parent that is a number, two or more rising values. Between them the term
      is a straight line, and past the ends the first and last lines go on.
    """

    parents: tuple[str, ...]
    values: Floats
    knots: Mapping[str, Floats]

    def __init__(
        self,
        parents: str | Sequence[str],
        values: ArrayLike,
        knots: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self._set(parents=checks.names(parents))
        what = f"the term of {self.name!r}"
        places = {
            name: arrays.numbers(own, f"the knots of {what}", signed=True)
            for name, own in (knots or {}).items()
        }
        self._set(values=arrays.numbers(values, what, signed=True), knots=places)
        if not self.parents or len(set(self.parents)) < len(self.parents):
            raise ModelError(f"{what} needs one parent, or several different ones")
        if self.values.ndim != len(self.parents) + 1:
            raise ModelError(f"{what} needs an axis for each parent, and one for the outputs")
        for name, own in places.items():
            if name not in self.parents or own.ndim != 1 or len(own) < 2 or min(np.diff(own)) <= 0:
                raise ModelError(f"{what} needs two or more rising knots for a parent, {name!r}")

    @classmethod
    def unchecked(
        cls, parents: tuple[str, ...], values: Floats, knots: Mapping[str, Floats]
    ) -> Self:
        """For a part that will be `merged`, and checked then."""
        term = cls.__new__(cls)
        term._set(parents=parents, values=values, knots=knots)
        return term

    @classmethod
    def line(cls, parent: str, slopes: Floats, labels: Sequence[str] = ()) -> Self:
        """A number times `slopes`, which has an axis for each of `labels`, and one for outputs."""
        values = np.stack([np.zeros_like(slopes), slopes], axis=-2)
        return cls([*labels, parent], values, {parent: [0, 1]})

    @property
    def name(self) -> str:
        return " & ".join(self.parents)

    def check(self, parents: Mapping[str, Variable], child: str) -> None:
        """Raise `ModelError` unless the axes fit these variables."""
        for name, size in zip(self.parents, self.values.shape):
            what = f"the term of {name!r} on {child!r}"
            if name not in parents:
                raise ModelError(f"{what} needs {name!r} to be a parent")
            parent = parents[name]
            if parent.numeric != (name in self.knots):
                raise ModelError(f"{what} needs knots if {name!r} is a number, and only then")
            if parent.numeric:
                needed, each = len(self.knots[name]) + len(parent.words), "knots and words"
            else:
                needed, each = len(parent.states), "states"
            if size != needed:
                raise ModelError(
                    f"the weights of {name!r} on {child!r} have {size} rows, not {needed}: give "
                    f"one for each of its {each}"
                )

    def __call__(self, columns: Columns) -> Floats:
        """Shape (rows, outputs), for rows that observe the parents."""
        axes = [neighbours(columns[name], self.knots.get(name)) for name in self.parents]
        total = np.zeros((len(columns[self.parents[0]].codes), self.values.shape[-1]))
        for corner in product(*axes):
            part = self.values[tuple(places for places, _ in corner)]
            for _, weights in corner:
                part *= np.reshape(weights, (-1, 1))
            total += part
        return total

    def spread_over(self, parents: Sequence[str]) -> Floats:
        """The values with these axes, of length 1 where the term has no such parent."""
        order = sorted(range(len(self.parents)), key=lambda i: parents.index(self.parents[i]))
        absent = [i for i, name in enumerate(parents) if name not in self.parents]
        return np.expand_dims(self.values.transpose(*order, -1), tuple(absent))

    def on_knots(self, knots: Mapping[str, Floats]) -> Floats:
        """The values at these knots of each number, and then at its words."""
        values = self.values
        for axis, name in enumerate(self.parents):
            if name in knots and len(knots[name]) > len(self.knots[name]):
                old = np.moveaxis(values, axis, -1)
                places = Column(np.zeros(len(knots[name]), np.int16), knots[name])
                read = sum(
                    old[..., at] * share for at, share in neighbours(places, self.knots[name])
                )
                new = np.concatenate([read, old[..., len(self.knots[name]) :]], axis=-1)
                values = np.moveaxis(new, -1, axis)
        return values

    def with_values(self, values: Floats) -> "Term":
        return Term(self.parents, values, self.knots)

    def renamed(self, names: Mapping[str, str]) -> "Term":
        knots = {names.get(name, name): own for name, own in self.knots.items()}
        return Term([names.get(name, name) for name in self.parents], self.values, knots)

    def to_dict(self) -> Document:
        knots = {name: own.tolist() for name, own in self.knots.items()}
        return {"parents": list(self.parents), "values": self.values.tolist(), "knots": knots}

    def __repr__(self) -> str:
        return f"<Term of {self.name}>"


def merged(terms: Iterable[Term]) -> tuple[Term, ...]:
    """The same sum, with one term for each list of parents, on all the knots that it has had."""
    alike: dict[tuple[str, ...], list[Term]] = {}
    for term in terms:
        alike.setdefault(term.parents, []).append(term)
    sums = []
    for parents, own in alike.items():
        knots = {n: reduce(_united, (term.knots[n] for term in own)) for n in own[0].knots}
        sums.append(Term(parents, sum(term.on_knots(knots) for term in own), knots))
    return tuple(sums)


def _united(first: Floats, second: Floats) -> Floats:
    return first if first is second else np.union1d(first, second)


class Additive(NamedTuple):
    """A constant and a sum of terms, for each of some outputs."""

    bias: Floats
    terms: tuple[Term, ...] = ()

    @classmethod
    def of(cls, given: "Additive | Document | ArrayLike", what: str) -> "Additive":
        """From what `to_dict` gave, or from a constant."""
        if isinstance(given, Additive):
            bias, terms = given.bias, given.terms
        elif isinstance(given, dict):
            bias, terms = given["bias"], tuple(Term(**term) for term in given["terms"])
        else:
            bias, terms = np.atleast_1d(given), ()
        bias = arrays.numbers(bias, what, signed=True)
        if bias.ndim != 1 or any(term.values.shape[-1] != len(bias) for term in terms):
            raise ModelError(f"{what} needs as many outputs in each term as in its bias")
        return cls(bias, tuple(terms))

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for term in self.terms for name in term.parents))

    @property
    def free_parameters(self) -> int:
        """For each output. Adding a constant along an axis of a term does nothing new."""
        return 1 + sum(int(np.prod(np.array(term.values.shape[:-1]) - 1)) for term in self.terms)

    def check(self, parents: Iterable[Variable], child: str) -> None:
        by_name = {parent.name: parent for parent in parents}
        for term in self.terms:
            term.check(by_name, child)

    def __call__(self, columns: Columns) -> Floats:
        """Shape (rows, outputs), for rows that observe the parents."""
        rows = max((len(column.codes) for column in columns.values()), default=1)
        total = np.tile(self.bias, (rows, 1))
        for term in self.terms:
            total += term(columns)
        return total

    def table(self, parents: Sequence[Variable]) -> Floats:
        """The outputs for every combination of these labels. Axes: the parents, then outputs."""
        names = [parent.name for parent in parents]
        total = np.tile(self.bias, (*(len(parent.states) for parent in parents), 1))
        for term in self.terms:
            total += term.spread_over(names)
        return total

    def design(self, columns: Columns, rows: int) -> Any:
        """A sparse matrix: how much each row reads the bias, and each place of each term."""
        from scipy.sparse import csr_array

        places, shares, start = [np.zeros(rows, np.int64)], [np.ones(rows)], 1
        for term in self.terms:
            shape = term.values.shape[:-1]
            axes = [neighbours(columns[name], term.knots.get(name)) for name in term.parents]
            for corner in product(*axes):
                places.append(start + np.ravel_multi_index([place for place, _ in corner], shape))
                shares.append(np.ones(rows) * prod(share for _, share in corner))
            start += prod(shape)
        where = np.tile(np.arange(rows), len(places)), np.concatenate(places)
        return csr_array((np.concatenate(shares), where), (rows, start))

    @property
    def rows(self) -> Floats:
        """The bias, and then each place of each term: one row for each column of the `design`."""
        places = (term.values.reshape(-1, len(self.bias)) for term in self.terms)
        return np.vstack([self.bias, *places])

    def with_rows(self, rows: Floats) -> "Additive":
        ends = np.cumsum([1, *(term.values[..., 0].size for term in self.terms)])
        bias, *parts = np.split(rows, ends)
        terms = (
            Term.unchecked(term.parents, own.reshape(term.values.shape), term.knots)
            for term, own in zip(self.terms, parts)
        )
        return Additive(bias[0], tuple(terms))

    def moved(self, change: Floats) -> "Additive":
        """With this added to its `rows`."""
        return self.with_rows(self.rows + change)

    def with_parent(self, parent: Variable) -> "Additive":
        """With a first term for this label, which as yet adds nothing."""
        nothing = Term(parent.name, np.zeros((len(parent.states), len(self.bias))))
        return Additive(self.bias, (nothing, *self.terms))

    def with_states(self, parents: Sequence[Variable], bias: Floats, fill: float = 0) -> "Additive":
        """With `fill` in the terms for the labels' new states, and for new outputs of `bias`."""
        sizes = {parent.name: len(parent.states) for parent in parents if not parent.numeric}
        terms = []
        for term in self.terms:
            old = term.values.shape
            shape = [sizes.get(name, size) for name, size in zip(term.parents, old)]
            values = np.full([*shape, len(bias)], float(fill))
            values[tuple(map(slice, old))] = term.values
            terms.append(term.with_values(values))
        return Additive(bias, tuple(terms))

    def plus(self, other: "Additive") -> "Additive":
        terms = merged([*self.terms, *other.terms]) if self.terms else other.terms
        return Additive(self.bias + other.bias, terms)

    def affine(self, shift: float, factor: float) -> "Additive":
        terms = tuple(term.with_values(term.values * factor) for term in self.terms)
        return Additive(shift + factor * self.bias, terms)

    def renamed(self, names: Mapping[str, str]) -> "Additive":
        return Additive(self.bias, tuple(term.renamed(names) for term in self.terms))

    def to_dict(self) -> Document:
        return {"bias": self.bias.tolist(), "terms": [term.to_dict() for term in self.terms]}
