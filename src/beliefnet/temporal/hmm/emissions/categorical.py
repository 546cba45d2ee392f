"""Emissions of symbols."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from beliefnet.core import arrays, checks
from beliefnet.core.errors import DataError, ModelError, listing
from beliefnet.core.labels import label_array
from beliefnet.core.types import Array, Document, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.temporal.hmm.emissions import base
from beliefnet.temporal.hmm.emissions.base import Emission, FitSettings, Statistics
from beliefnet.temporal.hmm.evidence import sum_by

_DIMENSIONS = 16  # of the random vectors that stand for symbols in clustering
_SHRINKAGE = 5  # steps; the surroundings of a rare symbol say little


class Categorical(Emission):
    """Symbols, with probabilities table[state, symbol].

    `symbols` are their labels, by default 0, 1, 2, ... For several columns, which are independent
    given the state, give a list of tables and a list of lists of labels. If `learned`, a label
    that is not among them counts as a gap and not as a mistake.
    """

    kind = "categorical"
    discrete = True
    symbolic = True
    tables: tuple[Floats, ...]

    @checks.public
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
        if symbols is not None:
            labels = list(symbols) if several else [symbols]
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
        """The labels; for several columns, those of each."""
        labels = tuple(variable.states for variable in self.variables)
        return labels if self.width > 1 else labels[0]

    @cached_property
    def _logs(self) -> list[Floats]:
        """For each column, [symbol, state], with a last row for a gap."""
        return [np.vstack([arrays.log(table.T), np.zeros(self.size)]) for table in self.tables]

    def log_likelihoods(self, rows: Floats) -> Floats:
        first, *others = (logs.take(codes, axis=0) for logs, codes in zip(self._logs, _codes(rows)))
        return sum(others, first)

    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        return tuple(
            sum_by((codes % len(logs)).astype(np.int32), weights, len(logs))[:-1].T
            for logs, codes in zip(self._logs, _codes(rows))
        )

    def maximised(self, statistics: Statistics, settings: FitSettings) -> Self:
        pairs = zip(statistics, self.tables)
        return self.with_parts([base.smoothed(n, table, settings.smoothing) for n, table in pairs])

    @classmethod
    def blank(cls, size: int, rows: Floats, settings: FitSettings) -> Self:
        symbols = [variable.states for variable in settings.symbols]
        arrays.check_table_size("the HMM", (size, sum(map(len, symbols))))
        tables = [np.full((size, len(labels)), 1 / len(labels)) for labels in symbols]
        return cls(tables, symbols, learned=True)

    def parts(self) -> list[Floats]:
        return list(self.tables)

    def with_parts(self, parts: Sequence[Floats], settings: FitSettings | None = None) -> Self:
        twin = object.__new__(type(self))  # checks would take a tenth of a short series' fit
        tables = tuple(arrays.frozen(part / part.sum(axis=1, keepdims=True)) for part in parts)
        twin._set(tables=tables, variables=self.variables, size=len(tables[0]), width=self.width)
        return twin

    def log_prior(self, settings: FitSettings) -> float:
        return sum(base.log_dirichlet(table, settings.smoothing) for table in self.tables)

    def features(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """Symbols are alike if the steps around them are alike."""
        codes = np.fmax(rows.T + 1, 0).astype(np.int32, order="C")
        own = sum(rng.standard_normal((column.max() + 1, _DIMENSIONS))[column] for column in codes)
        around = np.hstack([np.roll(own, 1, axis=0), np.roll(own, -1, axis=0)])
        around -= around.mean(axis=0)
        points = np.zeros_like(around)
        for column in codes:
            counts = np.bincount(column)[:, None]
            points += (sum_by(column, around, len(counts)) / (counts + _SHRINKAGE))[column]
        return points

    def randomised(self, rng: np.random.Generator) -> Self:
        """States may differ in how they follow each other, which no clustering shows."""
        weights = [t.mean(axis=0) * rng.exponential(size=t.shape) * (t > 0) for t in self.tables]
        return self.with_parts(weights)

    def order(self) -> Ints:
        return np.lexsort(-self.expected().T[::-1])  # the state that favours the first symbol leads

    def twins(self) -> list[bytes]:
        return [row.tobytes() for row in self.expected().round(6)]

    def draw(self, states: Ints, rng: np.random.Generator) -> Array:
        labels = label_array([state for variable in self.variables for state in variable.states])
        firsts = np.cumsum([0, *(table.shape[1] for table in self.tables)])
        codes = [
            first + base.draw_from(table, states, rng) for first, table in zip(firsts, self.tables)
        ]
        return labels[np.stack(codes, axis=1)]

    def expected(self) -> Floats:
        return np.hstack(self.tables)

    def described(self, columns: Sequence[str]) -> dict[str, Floats]:
        heads = [f"{name}={s}" for name, v in zip(columns, self.variables) for s in v.states]
        expected = self.expected().T
        commonest = np.sort(np.argsort(-expected.max(axis=1), kind="stable")[: base.SHOWN])
        return {heads[symbol]: expected[symbol].round(4) for symbol in commonest}

    @property
    def free_parameters(self) -> int:
        return sum(map(base.degrees_of_freedom, self.tables))

    def to_dict(self) -> Document:
        return {
            "table": [table.tolist() for table in self.tables],
            "symbols": [list(variable.states) for variable in self.variables],
            "learned": self.variables[0].learned,
        }


class Bernoulli(Categorical):
    """Yes or no, with probabilities[state] of yes, or [state, column] for independent columns.

    `symbols` are the labels of no and yes, by default 0 and 1; or a pair for each column.
    `learned` is as for `Categorical`.
    """

    kind = "bernoulli"

    @checks.public
    def __init__(self, probabilities: Any, symbols: Any = None, learned: bool = False) -> None:
        yes = base.by_column(arrays.numbers(probabilities, "the probabilities"), "probabilities").T
        if yes.max() > 1:
            raise ModelError(f"a probability cannot be {yes.max():g}")
        if symbols is not None and np.ndim(symbols[0]) == 0:
            symbols = [symbols] * len(yes)
        super().__init__(np.stack([1 - yes, yes], axis=2), symbols, learned)

    @property
    def probabilities(self) -> Floats:
        """Of yes: [state], or [state, column]."""
        yes = self.expected()[:, 1::2]
        return yes if self.width > 1 else yes[:, 0]

    @classmethod
    def blank(cls, size: int, rows: Floats, settings: FitSettings) -> Self:
        for variable in settings.symbols:
            if len(variable.states) != 2:
                found = listing(variable.states)
                raise DataError(f"a Bernoulli needs two values, but {variable.name!r} has {found}")
        symbols = [variable.states for variable in settings.symbols]
        return cls(np.full((size, len(symbols)), 0.5), symbols, learned=True)

    def order(self) -> Ints:
        return np.lexsort(self.expected()[:, 1::2].T[::-1])

    def to_dict(self) -> Document:
        document = super().to_dict()
        del document["table"]
        return {"probabilities": self.probabilities.tolist()} | document


def _codes(rows: Floats) -> Ints:
    return np.fmax(rows.T, -1).astype(np.int64)
