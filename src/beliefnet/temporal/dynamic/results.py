"""What a dynamic network answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from beliefnet.core.errors import unknown
from beliefnet.core.labels import label_array
from beliefnet.core.types import Codes, Floats, Frame
from beliefnet.core.variable import Variable
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.results import Decoded, Result, column_table, rule_out


@dataclass(frozen=True, eq=False, kw_only=True)
class Marginals(Result):
    """The distribution of each variable at each step. `result["X"]` is that of one variable."""

    probabilities: dict[str, Floats]
    """For each variable, shape (steps, states)."""
    domain: Sequence[Variable] = field(repr=False)
    effective_particles: float = math.inf
    """At the worst step, how many equally weighted particles the weighted ones were worth."""

    @classmethod
    def of(cls, domain: Sequence[Variable], observed: StepCodes, logs: Floats, out: Floats) -> Self:
        """From each sequence's log-likelihood, and an array of shape (steps, all states)."""
        codes, layout = observed
        parts = by_variable(domain, codes, out)
        rule_out(layout, logs, out)
        probabilities = {name: layout.restore(part) for name, part in parts.items()}
        return cls(layout=layout, log_likelihoods=logs, probabilities=probabilities, domain=domain)

    @property
    def exact(self) -> bool:
        return self.effective_particles == math.inf

    @property
    def method(self) -> str:
        return "exact" if self.exact else "particles"

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str):
            return super().__getitem__(index)
        if index not in self.probabilities:
            raise unknown("variable", index, self.probabilities)
        return self.probabilities[index]

    def _columns(self) -> dict[str, Floats]:
        return {
            f"{variable.name}={state}": column
            for variable in self.domain
            for state, column in zip(variable.states, self.probabilities[variable.name].T)
        }

    def to_frame(self) -> Frame:
        """A column "VAR=STATE" for each state: in pandas if the observations were, else Polars."""
        import polars as pl

        return self.layout.frame(pl.DataFrame(self._columns(), nan_to_null=True))

    def __str__(self) -> str:
        summary = f"{column_table(self._columns())}\nlog-likelihood {self.log_likelihood:,.4f}"
        if self.exact:
            return summary
        return f"{summary}; APPROXIMATE, from {self.effective_particles:,.0f} effective particles"


class Trajectory(Decoded):
    """The most probable states of all the variables at all the steps, taken together."""

    @classmethod
    def of(cls, domain: Sequence[Variable], observed: StepCodes, logs: Floats, out: Codes) -> Self:
        """From each sequence's log probability, and codes of shape (steps, variables)."""
        layout = observed.layout
        rule_out(layout, logs, out)
        blank: list[Any] = [None] if np.isinf(logs).any() else []  # which the code -1 picks
        columns = zip(domain, layout.restore(out).T)
        path = {v.name: label_array([*v.states, *blank])[column] for v, column in columns}
        return cls(layout=layout, path=path, log_probabilities=logs)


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
