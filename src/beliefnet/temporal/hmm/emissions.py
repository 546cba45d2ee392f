"""What a state emits: the common interface, and the emissions of symbols and counts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays
from beliefnet.core.arrays import log
from beliefnet.core.errors import ModelError
from beliefnet.core.labels import label_array
from beliefnet.core.model import Immutable
from beliefnet.core.types import Array, Document, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.optimize.em import same_support
from beliefnet.temporal.hmm.recursions import sum_by

Statistics = tuple[Floats, ...]

LEAST_SMOOTHING = 1e-9


@dataclass(frozen=True)
class Limits:
    """What keeps learned parameters away from the degenerate ones."""

    smoothing: float
    """The count added to every probability that is not fixed at zero."""
    floor: Floats | None = None
    """The least variance of each component."""


class Emission(Immutable, ABC):
    """The distribution of an observation in each state.

    Methods take `rows` of shape (observations, width), with NaN for a gap and a symbol as its
    position, and `weights` of shape (observations, size).
    """

    kind: ClassVar[str]
    size: int
    """The number of states."""
    width: int
    """The number of components that are observed at a step."""

    @abstractmethod
    def log_likelihoods(self, rows: Floats) -> Floats:
        """Shape (observations, size). A gap has likelihood 1."""

    @abstractmethod
    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        """What the M-step needs. Statistics add up."""

    @abstractmethod
    def maximised(self, statistics: Statistics, limits: Limits) -> Self: ...

    @abstractmethod
    def parts(self) -> list[Floats]:
        """The parameters, each with a first axis over the states."""

    @abstractmethod
    def with_parts(self, parts: Sequence[Floats], limits: Limits | None = None) -> Self:
        """Other parameters, brought within `limits`."""

    def allows(self, parts: Sequence[Floats]) -> bool:
        """Whether `with_parts` can take these, and they have the same zeros."""
        return all(map(same_support, parts, self.parts()))

    def log_prior(self, limits: Limits) -> float:
        return 0.0

    @abstractmethod
    def draw(self, states: Ints, rng: np.random.Generator) -> Array:
        """An observation for each of these states, with shape (observations, width)."""

    @abstractmethod
    def expected(self) -> Floats:
        """Each state's mean; for symbols, their probabilities, one column after another."""

    def described(self, columns: Sequence[str]) -> dict[str, Floats]:
        """A few headed columns, with a number for each state, for people."""
        return dict(zip((f"mean {name}" for name in columns[:12]), self.expected().T))

    @property
    @abstractmethod
    def free_parameters(self) -> int: ...

    @abstractmethod
    def to_dict(self) -> Document:
        """The constructor's arguments, as JSON values."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.kind, self.size, self.width))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.size} states, {self.width} observed at each step>"


def smoothed(counts: Floats, support: Floats, smoothing: float) -> Floats:
    """Rows of probabilities from counts, with the zeros of `support`. An empty row is kept."""
    weights = np.where(support > 0, counts + smoothing, 0.0)
    sums = weights.sum(axis=-1, keepdims=True)
    return np.divide(weights, sums, support.copy(), where=sums > 0)


def dirichlet(probabilities: Floats, smoothing: float) -> float:
    """The log prior under which `smoothed` is the M-step."""
    return smoothing * float(np.log(probabilities[probabilities > 0]).sum())


def freedom(probabilities: Floats) -> int:
    """The free parameters of rows of probabilities whose zeros are fixed."""
    return int(np.count_nonzero(probabilities)) - probabilities[..., 0].size


def choose(probabilities: Floats, rows: Ints, rng: np.random.Generator) -> Ints:
    """A draw from each of these rows."""
    sums, uniform = probabilities.cumsum(axis=1), rng.random(len(rows))
    drawn, order = np.empty(len(rows), np.int64), np.argsort(rows, kind="stable")
    for row, places in zip(sums, np.split(order, np.bincount(rows).cumsum())):
        drawn[places] = np.searchsorted(row / row[-1], uniform[places], "right")
    return drawn


class Categorical(Emission):
    """Symbols, with probabilities table[state, symbol].

    `symbols` are their labels, by default 0, 1, 2, ... For several columns, which are independent
    given the state, give a list of tables and a list of lists of labels. If `learned`, a label
    that is not among them counts as a gap and not as a mistake.
    """

    kind = "categorical"
    tables: tuple[Floats, ...]
    variables: tuple[Variable, ...]

    def __init__(self, table: Any, symbols: Sequence[Any] | None = None, learned: bool = False):
        try:
            several = np.ndim(table[0][0]) > 0
        except (TypeError, LookupError, ValueError):
            raise ModelError("an emission table needs a row for each state") from None
        parts = table if several else [table]
        tables = tuple(arrays.distributions(part, "the emission table") for part in parts)
        if any(part.ndim != 2 or len(part) != len(tables[0]) for part in tables):
            raise ModelError("every emission table needs one row for each state")
        labels: list[Any] = [range(part.shape[1]) for part in tables]
        labels = labels if symbols is None else list(symbols) if several else [symbols]
        variables = tuple(Variable("the symbols", item, learned=learned) for item in labels)
        given, needed = [len(v.states) for v in variables], [part.shape[1] for part in tables]
        if given != needed:
            raise ModelError(f"the emission tables have {needed} symbols, but {given} are named")
        self._set(tables=tables, variables=variables, size=len(tables[0]), width=len(tables))

    @property
    def table(self) -> Floats:
        """table[state, symbol], if there is one column; see `tables`."""
        if self.width > 1:
            raise AttributeError("there are several columns, so use .tables")
        return self.tables[0]

    @property
    def symbols(self) -> tuple[Label, ...] | tuple[tuple[Label, ...], ...]:
        labels = tuple(variable.states for variable in self.variables)
        return labels if self.width > 1 else labels[0]

    @cached_property
    def _logs(self) -> list[Floats]:
        """For each column, [symbol, state], with a last row for a gap."""
        return [np.vstack([log(table.T), np.zeros(self.size)]) for table in self.tables]

    def log_likelihoods(self, rows: Floats) -> Floats:
        first, *others = (logs.take(codes, axis=0) for logs, codes in zip(self._logs, _codes(rows)))
        return sum(others, first)

    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        return tuple(
            sum_by((codes % len(logs)).astype(np.int32), weights, len(logs))[:-1].T
            for logs, codes in zip(self._logs, _codes(rows))
        )

    def maximised(self, statistics: Statistics, limits: Limits) -> Self:
        pairs = zip(statistics, self.tables)
        return self.with_parts([smoothed(n, table, limits.smoothing) for n, table in pairs])

    def parts(self) -> list[Floats]:
        return list(self.tables)

    def with_parts(self, parts: Sequence[Floats], limits: Limits | None = None) -> Self:
        twin = object.__new__(type(self))  # the labels need no second check
        tables = tuple(arrays.distributions(part, "the emission table") for part in parts)
        twin._set(tables=tables, variables=self.variables, size=len(tables[0]), width=self.width)
        return twin

    def log_prior(self, limits: Limits) -> float:
        return sum(dirichlet(table, limits.smoothing) for table in self.tables)

    def draw(self, states: Ints, rng: np.random.Generator) -> Array:
        labels = label_array([state for variable in self.variables for state in variable.states])
        firsts = np.cumsum([0, *(table.shape[1] for table in self.tables)])
        codes = [first + choose(table, states, rng) for first, table in zip(firsts, self.tables)]
        return labels[np.stack(codes, axis=1)]

    def expected(self) -> Floats:
        return np.hstack(self.tables)

    def described(self, columns: Sequence[str]) -> dict[str, Floats]:
        heads = [f"{name}={s}" for name, v in zip(columns, self.variables) for s in v.states]
        expected = self.expected().T
        commonest = np.sort(np.argsort(-expected.max(axis=1), kind="stable")[:12])
        return {heads[symbol]: expected[symbol].round(4) for symbol in commonest}

    @property
    def free_parameters(self) -> int:
        return sum(map(freedom, self.tables))

    def to_dict(self) -> Document:
        return {
            "table": [table.tolist() for table in self.tables],
            "symbols": [list(variable.states) for variable in self.variables],
            "learned": self.variables[0].learned,
        }


def _codes(rows: Floats) -> Ints:
    return np.fmax(rows.T, -1).astype(np.int64)


def by_component(values: Floats, what: str, leading: int = 1) -> Floats:
    """Parameters with a last axis over the components, which may be left out if there is one."""
    if values.ndim not in (leading, leading + 1) or not values.size:
        axes = "states, mixture components" if leading == 2 else "states"
        raise ModelError(f"{what} have shape ({axes}) or ({axes}, columns), not {values.shape}")
    return values.reshape(*values.shape[:leading], -1)


class Poisson(Emission):
    """Counts, with a rate for each state, or rates[state, column] for independent columns."""

    kind = "poisson"
    rates: Floats
    _rates: Floats

    def __init__(self, rates: ArrayLike) -> None:
        full = by_component(arrays.numbers(rates, "the rates"), "the rates")
        self._set(_rates=full, size=len(full), width=full.shape[1])
        self._set(rates=full if self.width > 1 else full[:, 0])

    def log_likelihoods(self, rows: Floats) -> Floats:
        from scipy.special import gammaln

        counts, silent = np.fmax(rows, 0), self._rates.T == 0
        logs = counts @ np.log(self._rates.T + silent) - (rows >= 0) @ self._rates.T
        logs -= gammaln(counts + 1).sum(axis=1, keepdims=True)
        return np.where(counts @ silent > 0, -np.inf, logs) if silent.any() else logs

    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        return weights.T @ np.fmax(rows, 0), weights.T @ (rows >= 0).astype(np.float64)

    def maximised(self, statistics: Statistics, limits: Limits) -> Self:
        events, steps = statistics
        rates = np.divide(events, steps, self._rates.copy(), where=steps > 0)
        return self.with_parts([rates], limits)

    def parts(self) -> list[Floats]:
        return [self._rates]

    def with_parts(self, parts: Sequence[Floats], limits: Limits | None = None) -> Self:
        # A prior count would drag large rates by many deviations, so a floor keeps zero away.
        floor = min(limits.smoothing, LEAST_SMOOTHING) * (self._rates > 0) if limits else 0.0
        return type(self)(np.maximum(parts[0], floor))

    def draw(self, states: Ints, rng: np.random.Generator) -> Array:
        return rng.poisson(self._rates[states])

    def expected(self) -> Floats:
        return self._rates

    @property
    def free_parameters(self) -> int:
        return self._rates.size

    def to_dict(self) -> Document:
        return {"rates": self.rates.tolist()}
