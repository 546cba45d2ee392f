"""What a dynamic network answers."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from beliefnet.core import text
from beliefnet.core.errors import unknown
from beliefnet.core.types import Array, Floats
from beliefnet.core.variable import Variable
from beliefnet.temporal.results import PER_SEQUENCE, Result, Steps, abridged

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, kw_only=True)
class Marginals(Result):
    """The distribution of each variable at each step. `result["X"]` is that of one variable."""

    probabilities: dict[str, Floats]
    """For each variable, shape (steps, states)."""
    domain: tuple[Variable, ...] = field(repr=False)
    effective_particles: float = math.inf
    """At the worst step, how many equally weighted particles the weighted ones were worth."""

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

    def to_frame(self) -> "pl.DataFrame":
        """A column "VAR=STATE" for each state."""
        import polars as pl

        return pl.DataFrame(self._columns(), nan_to_null=True)

    def __str__(self) -> str:
        how = (
            ""
            if self.exact
            else f"; APPROXIMATE, from {self.effective_particles:,.0f} effective particles"
        )
        table = _table(self._columns(), self.layout.steps)
        return f"{table}\nlog-likelihood {self.log_likelihood:,.4f}{how}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Trajectory(Steps):
    """The most probable states of all the variables at all the steps, taken together."""

    path: dict[str, Array]
    """For each variable, its state at each step; None in a sequence that the model rules out."""
    log_probabilities: Floats = field(repr=False, metadata=PER_SEQUENCE)
    """log P(trajectory), observations included, for each sequence."""

    @property
    def log_probability(self) -> float:
        return float(self.log_probabilities.sum())

    def __str__(self) -> str:
        return (
            f"{_table(self.path, self.layout.steps)}\nlog probability {self.log_probability:,.4f}"
        )


def _table(columns: dict[str, Array], steps: int) -> str:
    shown = list(columns)[:12]
    rows = abridged(steps, lambda t: [columns[name].item(t) for name in shown])
    return text.columns([("step", *shown), *rows])
