"""What a dynamic network answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import unknown
from beliefnet.core.labels import label_array
from beliefnet.core.types import Codes, Floats, Frame
from beliefnet.core.variable import Variable
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.horizon import forecast_frame
from beliefnet.temporal.results import Decoded, Result, column_table, rule_out

# The quantiles that are kept of a number: those of the usual intervals, and enough in between.
_TAIL = np.array([0.001, 0.005, 0.025, 0.05, 0.1, 0.25])
LEVELS = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])
DEVIATES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])


class Numbers(NamedTuple):
    """The distribution of a number at each step. Dates are seconds since 1970."""

    summary: Floats
    """For each step: the mean, the deviation, and the quantiles at `LEVELS`."""

    @property
    def mean(self) -> Floats:
        """The mean at each step."""
        return self.summary[..., 0]

    @property
    def sd(self) -> Floats:
        """The standard deviation at each step."""
        return self.summary[..., 1]

    def quantile(self, level: float) -> Floats:
        """The value below which this share lies, interpolated on the normal scale."""
        deviate = NormalDist().inv_cdf(checks.number(level, "level", 0, 1, strict=True))
        left = int(np.searchsorted(DEVIATES[1:-1], deviate))
        share = (deviate - DEVIATES[left]) / (DEVIATES[left + 1] - DEVIATES[left])
        below, above = self.summary[..., 2 + left], self.summary[..., 3 + left]
        return below + share * (above - below)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The ends of the central range that has probability `level`."""
        tail = (1 - checks.number(level, "level", 0, 1, strict=True)) / 2
        return self.quantile(tail), self.quantile(1 - tail)


@dataclass(frozen=True, eq=False, kw_only=True)
class Marginals(Result):
    """The distribution of each variable at each step.

    `result["X"]` has shape (steps, states) for a label. For a number it has `mean`, `sd`,
    `quantile(level)` and `interval(level)`, each over the steps.
    """

    probabilities: dict[str, Floats]
    """For each variable, shape (steps, states)."""
    domain: Sequence[Variable] = field(repr=False)
    effective_particles: float = math.inf
    """At the worst step, how many equally weighted particles the weighted ones were worth."""
    summaries: dict[str, Floats] = field(default_factory=dict, repr=False)
    """For each number, as in `Numbers`."""
    ahead: bool = field(default=False, repr=False)
    """Whether it is a forecast."""

    @classmethod
    def of(cls, domain: Sequence[Variable], observed: StepCodes, logs: Floats, out: Floats) -> Self:
        """From each sequence's log-likelihood, and an array of shape (steps, all states)."""
        parts = by_variable(domain, observed.codes, out)
        rule_out(observed.layout, logs, out)
        probabilities = {name: observed.by_row(part) for name, part in parts.items()}
        layout = observed.row_layout
        return cls(layout=layout, log_likelihoods=logs, probabilities=probabilities, domain=domain)

    @property
    def exact(self) -> bool:
        """False if particles were used."""
        return self.effective_particles == math.inf

    @property
    def method(self) -> str:
        """Either "exact" or "particles"."""
        return "exact" if self.exact else "particles"

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str):
            return super().__getitem__(index)
        if index not in self.probabilities:
            raise unknown("variable", index, self.probabilities)
        if index in self.summaries:
            return Numbers(self.summaries[index])
        return self.probabilities[index]

    def _columns(self, level: float = 0.95) -> dict[str, Floats]:
        columns: dict[str, Floats] = {}
        for variable in self.domain:
            name = variable.name
            if variable.numeric:
                low, high = self[name].interval(level)
                columns |= {name: self[name].mean, f"{name}_low": low, f"{name}_high": high}
            if variable.words or not variable.numeric:
                heads = [f"{name}={state}" for state in variable.states]
                columns |= zip(heads, self.probabilities[name].T)
        return columns

    def to_frame(self, level: float = 0.95) -> Frame:
        """A column "VAR=STATE" for each state; for a number its mean, "VAR_low" and "VAR_high".

        Those two bound a range of probability `level`. A forecast has its sequence, step and time
        in front. Pandas observations give pandas.
        """
        import polars as pl

        if self.ahead:
            return forecast_frame(self.layout, self._columns(level))
        return self.layout.frame(pl.DataFrame(self._columns(level), nan_to_null=True))

    def __str__(self) -> str:
        summary = f"{column_table(self._columns())}\nlog-likelihood {self.log_likelihood:,.4f}"
        if self.exact:
            return summary
        return f"{summary}; APPROXIMATE, from {self.effective_particles:,.0f} effective particles"


@dataclass(frozen=True, eq=False, kw_only=True)
class Trajectory(Decoded):
    """The most probable states of the labels. `path["X"]` has the state of X at each step."""

    exact: bool = True
    """False if each label has its own most probable state, as particles found it."""

    @classmethod
    def of(cls, domain: Sequence[Variable], observed: StepCodes, logs: Floats, out: Codes) -> Self:
        """From each sequence's log probability, and codes of shape (steps, variables)."""
        path = {}
        for variable, codes in zip(domain, observed.by_row(out).T):
            blank: list[Any] = [None] if codes.min(initial=0) < 0 else []  # which the code -1 picks
            if not variable.numeric:
                path[variable.name] = label_array([*variable.states, *blank])[codes]
        return cls(layout=observed.row_layout, path=path, log_probabilities=logs)

    def __str__(self) -> str:
        return super().__str__() + ("" if self.exact else "; APPROXIMATE, step by step")


def by_variable(domain: Sequence[Variable], codes: Codes, out: Floats) -> dict[str, Floats]:
    """Each variable's columns of `out`, with certainty written in where it is observed."""
    parts = {}
    start = 0
    for variable, seen in zip(domain, codes[:, :, None]):
        size = len(variable.states)
        parts[variable.name] = out[:, start : start + size]
        np.copyto(parts[variable.name], seen == np.arange(size), where=seen >= 0)
        start += size
    return parts
