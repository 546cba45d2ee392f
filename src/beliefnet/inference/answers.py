"""What questions return."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, ItemsView, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, NoReturn, Self

import numpy as np

from beliefnet.core import text
from beliefnet.core.errors import BeliefnetError, unknown
from beliefnet.core.model import Drawable
from beliefnet.core.types import Document, Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.evidence import Given, by_name


class Marginal(dict[Label, float]):
    """The probability of each state of a variable, in state order."""

    __slots__ = ()

    def __missing__(self, state: object) -> NoReturn:
        raise unknown("state", state, self)


@dataclass(frozen=True)
class Diagnostics:
    """How far an answer can be trusted."""

    method: str
    exact: bool = True
    converged: bool = True
    iterations: int | None = None
    """Sweeps of belief propagation, or samples."""
    residual: float | None = None
    """The last change in a message; for Gibbs sampling, the worst R-hat."""
    effective_samples: float | None = None
    errors: Floats | None = field(default=None, repr=False)
    """Standard errors, laid out like the marginals."""
    inspect: Any = field(default=None, repr=False)
    """Belief propagation's messages, or a function that writes out enumeration's working."""
    error: float | None = None
    """Past the memory budget: the most that a probability is estimated to be off by."""
    log_evidence_error: float | None = None
    """Past the memory budget: the standard error of the log evidence, or an estimate of it."""

    def __str__(self) -> str:
        if self.exact:
            return f"exact, by {self.method}"
        if self.effective_samples is None:
            effort = f"{self.iterations} sweeps, last change {text.number(self.residual or 0, 1)}"
        else:
            effort = f"{self.iterations:,} samples, {self.effective_samples:,.0f} effective"
        if self.error is not None:
            effort += f", estimated error {text.number(self.error, 2)}"
        ending = "converged" if self.converged else "NOT converged"
        return f"APPROXIMATE, by {self.method}: {effort}, {ending}"


class Posterior(Drawable, Mapping[str, Any]):
    """The answer to a query: `posterior[variable][state]` is a probability.

    For a number, `posterior[variable]` is its distribution, with `mean`, `sd` and `quantile`.
    """

    model: GraphicalModel
    diagnostics: Diagnostics
    """How it was found, and how far it can be trusted."""
    log_evidence: float | None
    """The natural log of P(evidence); for an undirected model, of its partition function."""
    log_evidence_error: float | None = None
    """Its standard error, if it was estimated past the budget or in a network with numbers."""
    interval: float | None = None
    """The level of `intervals`, if they were asked for."""
    intervals: dict[str, dict[Any, Any]] | None = None
    """`intervals[variable][state]` is (low, high). A number has "mean", and its words."""
    _given: Given
    _labelled: dict[str, Any] | None = None
    _scope = ""

    @abstractmethod
    def _marginals(self) -> dict[str, Any]:
        """Of every target by its name, kept in `_labelled`."""

    @property
    def given(self) -> dict[str, Any]:
        """The evidence, and what was set by `do`."""
        return by_name(self._given)

    def with_intervals(
        self, level: float, intervals: dict[str, Any], do: Given, scope: str
    ) -> Self:
        """`do` is what was set in the network that this answers for; `scope` is for the footer."""
        twin = copy.copy(self)
        twin.interval, twin.intervals = level, intervals
        twin._given = self.given | by_name(do)
        twin._scope = scope
        return twin

    @property
    def method(self) -> str:
        """The name of the method that gave the answer."""
        return self.diagnostics.method

    @property
    def exact(self) -> bool:
        """False if the probabilities are estimates."""
        return self.diagnostics.exact

    @property
    def converged(self) -> bool:
        """Whether an estimate passed its method's tests. True of an exact answer."""
        return self.diagnostics.converged

    @property
    def error(self) -> float | None:
        """Past the memory budget: the most that a probability is estimated to be off by."""
        return self.diagnostics.error

    @property
    def effective_samples(self) -> float | None:
        """For sampling: how many independent draws the samples are worth."""
        return self.diagnostics.effective_samples

    @property
    @abstractmethod
    def standard_errors(self) -> dict[str, Marginal] | None:
        """For sampling: the standard error of each probability."""

    @property
    def messages(self) -> Any:
        """For belief propagation: Pearl's messages, as `.pi(U, X)` and `.lambda_(X, U)`."""
        return self._inspect("belief-propagation")

    @property
    def working(self) -> str:
        """For enumeration: each term as a product of table entries, then the sums."""
        return self._inspect("enumeration")()

    def _inspect(self, method: str) -> Any:
        if self.method != method:
            raise BeliefnetError(f"only an answer by method={method!r} has this")
        return self.diagnostics.inspect

    def __getitem__(self, name: str) -> Any:
        try:
            return (self._labelled or self._marginals())[name]
        except KeyError:
            if not isinstance(name, str):  # 0 stands for "0"
                return self[str(name)]
            raise unknown("variable", name, self, "in this answer") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._marginals())

    def __len__(self) -> int:
        return len(self._marginals())

    def items(self) -> ItemsView[str, Any]:
        return self._marginals().items()

    def values(self) -> ValuesView[Any]:
        return self._marginals().values()

    def to_dict(self) -> Document:
        """What `beliefnet query --json` prints."""
        how = self.diagnostics
        document = {
            "marginals": self._marginals(),
            "log_evidence": self.log_evidence,
            "method": how.method,
            "exact": how.exact,
            "converged": how.converged,
        }
        extras = {
            "iterations": how.iterations,
            "residual": how.residual,
            "error": how.error,
            "effective_samples": how.effective_samples,
            "standard_errors": self.standard_errors,
            "log_evidence_error": self.log_evidence_error,
            "interval": self.interval,
            "intervals": self.intervals,
        }
        return document | {key: value for key, value in extras.items() if value is not None}

    def __repr__(self) -> str:
        errors = self.standard_errors or {}
        rows = []
        for name in self:
            lines = self._lines(name, self[name], errors.get(name))
            for line, ends in zip(lines, (self.intervals or {}).get(name, {}).values()):
                line[-1] += self._interval_text(name, line is lines[0], *ends)
            rows += lines
        footer = _footer(self.log_evidence, self.diagnostics, self.log_evidence_error)
        if self.interval:
            footer += f"\nin brackets, {100 * self.interval:g}% intervals {self._scope}"
        return f"{text.columns(rows)}\n{footer}" if rows else footer

    def _interval_text(self, name: str, first: bool, low: float, high: float) -> str:
        variable = self.model.variable(name)
        if variable.numeric and first:
            return (
                "" if math.isnan(low) else f"  [mean {variable.show(low)} to {variable.show(high)}]"
            )
        return f"  [{_probability(low)} to {_probability(high)}]"

    def _lines(self, name: str, marginal: Any, errors: Marginal | None) -> list[list[str]]:
        rows = []
        for i, (state, p) in enumerate(marginal.items()):
            error = f" ± {text.number(errors[state], 2)}" if errors else ""
            rows.append(["" if i else name, str(state), text.bar(p), _probability(p) + error])
        return rows


@dataclass(frozen=True, eq=False, repr=False)
class Joint(Mapping[tuple[Label, ...], float]):
    """A joint posterior: `joint["yes", "no"]` is a probability."""

    domain: tuple[Variable, ...]
    probabilities: Floats
    """An axis for each variable, in the order asked."""
    log_evidence: float
    """The natural log of P(evidence)."""
    exact: bool = True
    """False if numbers had to be sampled."""

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the axes."""
        return tuple(variable.name for variable in self.domain)

    def __getitem__(self, states: Any) -> float:
        states = states if isinstance(states, tuple) else (states,)
        if len(states) != len(self.domain):
            raise unknown("combination", states, [self.variables])
        return float(self.probabilities[tuple(v.code(s) for v, s in zip(self.domain, states))])

    def __iter__(self) -> Iterator[tuple[Label, ...]]:
        return product(*(variable.states for variable in self.domain))

    def __len__(self) -> int:
        return self.probabilities.size

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.probabilities, dtype, copy=copy)

    def to_dict(self) -> Document:
        """What `beliefnet query --json` prints."""
        rows = [{"states": states, "probability": p} for states, p in self.items()]
        how = {"log_evidence": self.log_evidence, "exact": self.exact}
        return {"variables": self.variables, "joint": rows, **how}

    def __repr__(self) -> str:
        rows = ([*map(str, states), text.bar(p), _probability(p)] for states, p in self.items())
        table = text.columns([[*self.variables, "", "probability"], *rows])
        how = "exact" if self.exact else "APPROXIMATE, by importance-sampling"
        return f"{table}\n{_footer(self.log_evidence, how)}"


@dataclass(frozen=True, repr=False)
class MostProbable:
    """The most probable states of some variables, taken together."""

    assignment: dict[str, Label]
    """The state of each variable."""
    log_probability: float
    """log P(assignment, evidence); for an undirected model, before normalising."""
    exact: bool
    """False if this is only the best that a search found."""
    _log_evidence: Callable[[], float] = field(compare=False)
    _search: str = "branch and bound"
    gap: float | None = None
    """Past the memory budget: no assignment's log probability is higher by more than this."""

    @cached_property
    def posterior(self) -> float:
        """P(assignment | evidence)."""
        return math.exp(self.log_probability - self._log_evidence())

    def to_dict(self) -> Document:
        """What `beliefnet query --json` prints."""
        document = {key: getattr(self, key) for key in ("assignment", "log_probability", "exact")}
        return document if self.gap is None else document | {"gap": self.gap}

    def __repr__(self) -> str:
        table = text.columns([name, str(state)] for name, state in self.assignment.items())
        how = "exact" if self.exact else f"APPROXIMATE, by {self._search}"
        if self.gap is not None:
            how += f", at most {text.number(self.gap, 3)} below the best"
        shown = text.number(self.log_probability, 6)
        return f"{table}\nlog probability, with the evidence, {shown}; {how}"


@dataclass(frozen=True, repr=False)
class Plan:
    """The cost of exact inference, known before any of it is spent."""

    order: tuple[str, ...]
    """The variables that the evidence leaves open, in the order of their elimination."""
    widest: int
    """The most variables in one clique."""
    entries: float
    """The entries of all the cliques."""
    products: float
    """Multiplications for the probability of the evidence; all marginals take three times that."""
    bytes: float
    """The memory that it needs."""
    memory: float
    """The budget."""

    @property
    def fits(self) -> bool:
        """Whether it is within the budget."""
        return self.bytes <= self.memory

    def to_dict(self) -> Document:
        """What `beliefnet query --json` prints."""
        numbers = {key: getattr(self, key) for key in ("entries", "products", "bytes", "memory")}
        finite = {key: value if value < math.inf else None for key, value in numbers.items()}
        return {"order": self.order, "widest": self.widest, **finite, "fits": self.fits}

    def __repr__(self) -> str:
        verdict = f"{'within' if self.fits else 'past'} the budget of {text.size(self.memory)}"
        rows = {
            "variables to eliminate": f"{len(self.order):,}",
            "widest clique": f"{self.widest} variables",
            "clique entries": text.count(self.entries),
            "multiplications": text.count(self.products),
            "memory": f"{text.size(self.bytes)}, {verdict}",
        }
        return text.columns(rows.items())


def _probability(p: float) -> str:
    return f"{p:.6f}" if p == 0 or p >= 1e-4 else f"{p:.2e}"


def _footer(log_evidence: float | None, how: object, error: float | None = None) -> str:
    if log_evidence is None:
        return str(how)
    shown = 0.0 if abs(log_evidence) < 1e-12 else log_evidence
    spread = f" ± {text.number(error, 2)}" if error else ""
    return f"log evidence {text.number(shown, 6)}{spread}; {how}"
