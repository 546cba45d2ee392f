"""Decomposable scores of graphs: BIC (MDL), AIC, the log-likelihood, K2 and BDeu.

All are logarithms, and higher is better.
"""

import math
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from beliefnet.core import arrays, checks
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.network.counting.counter import in_jobs
from beliefnet.optimize.selection import penalty

Number = TypeVar("Number", float, Floats)

_TABULATED = 1 << 14  # n log n is looked up for whole counts below this
_CELL_WORK = 3.0  # nanoseconds


class CountTables(NamedTuple):
    """The counts of many families, end to end."""

    counts: Floats
    starts: Ints
    states: Ints
    """How many each child has. The child is a table's last axis."""


class RoundingGrid(NamedTuple):
    """Terms are rounded to a binary grid on which their sums are exact.

    Scores that are equal on paper are thus equal bit for bit, and a tie always falls the same way.
    """

    shift: float
    """Larger than any sum of terms. Its last bit is the grid's step."""
    n_log_n: Floats

    @classmethod
    def of(cls, cases: float) -> "RoundingGrid":
        most = cases + 1024  # room for the penalty of a table with more cells than cases
        shift = 1.5 * 2.0 ** math.frexp(16 * most * math.log(most))[1]
        n = np.arange(min(_TABULATED, int(cases) + 1), dtype=np.float64)
        return cls(shift, rounded(n * np.log(np.maximum(n, 1)), shift))


def rounded(x: Number, shift: float) -> Number:
    """The nearest point of the grid: adding `shift` drops the lower bits."""
    return (x + shift) - shift


_rounded = kernel(inline=True)(rounded)


@checks.public
class Score:
    """A graph's score is the sum, over its families, of `value` less `penalty` for each parameter.

    As it stands this is the log-likelihood. A new score is a subclass that replaces either method.
    """

    equivalent = False
    """Whether graphs that imply the same independences have the same score."""
    bounded = False
    """Whether `value` is never above 0, so that the penalty alone rules large tables out."""
    max_parents: int | None = None
    """The limit where the user sets none."""
    ess = 0.0
    """The number of prior cases that it spreads over a table."""

    @property
    def name(self) -> str:
        """What reports call it."""
        return type(self).__name__.lower()

    def value(self, counts: Floats) -> float:
        """The worth of a family, from counts of shape (states of the parents, of the child)."""
        flat = np.array(counts, np.float64).ravel()
        table = CountTables(flat, np.array([0, len(flat)]), np.array(np.shape(counts)[-1:]))
        out = np.empty(1)
        self._compiled(table, RoundingGrid.of(flat.sum() + self.ess), out)
        return float(out[0])

    def penalty(self, cases: float) -> float:
        """What each free parameter costs, in a table of so many cases."""
        return 0.0

    def likelihood_penalty(self, cases: float) -> float:
        """The same beside the log-likelihood, by which structural EM compares graphs.

        BIC stands in for a score that has another value, as it does for a marginal likelihood.
        """
        return penalty("bic", cases) if self._has_own_value() else self.penalty(cases)

    def values(self, tables: CountTables, grid: RoundingGrid) -> Floats:
        """The `value` of each table."""
        counts, starts, states = tables
        out = np.empty(len(states))

        def fill(part: slice) -> None:
            self._compiled(CountTables(counts, starts[part.start :], states[part]), grid, out[part])

        if not self._has_own_value():
            in_jobs(fill, np.diff(starts) * _CELL_WORK)
            return out
        for t, (begin, end) in enumerate(pairwise(starts)):
            out[t] = self.value(arrays.frozen(counts[begin:end].reshape(-1, states[t])))
            if not math.isfinite(out[t]):
                raise BeliefnetError(f"the score {self.name!r} gave {out[t]}, not a finite number")
        return rounded(out, grid.shift)

    @property
    def is_likelihood(self) -> bool:
        """Whether `value` is the log-likelihood, which numbers have as well as counts."""
        return not self._has_own_value() and type(self)._compiled is Score._compiled

    def _has_own_value(self) -> bool:
        return type(self).value is not Score.value

    def _compiled(self, tables: CountTables, grid: RoundingGrid, out: Floats) -> None:
        _log_likelihoods(*tables, *grid, out)


class LogLikelihood(Score):
    name = "loglik"
    equivalent = bounded = True
    max_parents = 4  # the likelihood alone would take every parent


class AIC(Score):
    """Akaike's (1974) information criterion."""

    equivalent = bounded = True

    def penalty(self, cases: float) -> float:
        return penalty("aic", cases)


class BIC(Score):
    """Schwarz's (1978) Bayesian information criterion."""

    equivalent = bounded = True

    def penalty(self, cases: float) -> float:
        return penalty("bic", cases)


class MDL(BIC):
    """The minimum description length, which is BIC by another name."""


class _BayesianDirichlet(Score):
    bounded = True

    def likelihood_penalty(self, cases: float) -> float:
        return penalty("bic", cases)

    def _compiled(self, tables: CountTables, grid: RoundingGrid, out: Floats) -> None:
        _marginal_likelihoods(*tables, grid.shift, self.ess, out)


class K2(_BayesianDirichlet):
    """The marginal likelihood with a prior count of 1 in each cell (Cooper and Herskovits)."""


class BDeu(_BayesianDirichlet):
    """The marginal likelihood with `ess` prior cases in each table (Heckerman and others)."""

    equivalent = True

    def __init__(self, ess: float = 1.0) -> None:
        self.ess = checks.number(ess, "ess", strict=True)


SCORES = {"bic": BIC, "mdl": MDL, "aic": AIC, "loglik": LogLikelihood, "k2": K2, "bdeu": BDeu}


def score_of(score: str | Score, ess: float = 1.0) -> Score:
    """A score that was given as an object, or by name. `ess` is for the name "bdeu"."""
    if isinstance(score, Score):
        return score
    if isinstance(score, type):
        raise BeliefnetError(f"a score is a name or an object: write {score.__name__}()")
    kind = SCORES[checks.one_of(str(score).lower(), "score", SCORES)]
    return BDeu(ess) if kind is BDeu else kind()


@kernel
def _log_likelihoods(
    counts: Floats, starts: Ints, states: Ints, shift: float, lookup: Floats, out: Floats
) -> None:
    for t in range(len(states)):
        size = states[t]
        value = 0.0
        for row in range(starts[t], starts[t + 1], size):
            total = 0.0
            for state in range(size):
                n = counts[np.uint64(row + state)]
                total += n
                value += _n_log_n(n, lookup, shift)
            value -= _n_log_n(total, lookup, shift)
        out[t] = value


@kernel(inline=True)
def _n_log_n(n: float, lookup: Floats, shift: float) -> float:
    whole = int(n)
    if whole == n and whole < len(lookup):
        return lookup[np.uint64(whole)]
    return _rounded(n * math.log(n), shift)


@kernel
def _marginal_likelihoods(
    counts: Floats, starts: Ints, states: Ints, shift: float, ess: float, out: Floats
) -> None:
    """Under a Dirichlet prior of `ess` cases in each table or, if that is 0, of 1 in each cell."""
    for t in range(len(states)):
        size, cells = states[t], starts[t + 1] - starts[t]
        cell_prior = ess / cells if ess else 1.0
        row_prior = ess / (cells // size) if ess else float(size)
        empty_cell = _rounded(math.lgamma(cell_prior), shift)
        empty_row = _rounded(math.lgamma(row_prior), shift)
        value = 0.0
        for row in range(starts[t], starts[t + 1], size):
            total = 0.0
            for state in range(size):
                n = counts[np.uint64(row + state)]
                total += n
                if n > 0:
                    value += _rounded(math.lgamma(n + cell_prior), shift) - empty_cell
            if total > 0:
                value -= _rounded(math.lgamma(total + row_prior), shift) - empty_row
        out[t] = value
