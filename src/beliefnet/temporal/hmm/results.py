"""What an HMM answers."""

from dataclasses import dataclass

from beliefnet.core.types import Floats, Label
from beliefnet.temporal.results import Decoded, Result, step_table


@dataclass(frozen=True, eq=False, kw_only=True)
class Beliefs(Result):
    """The distribution of the state at each step."""

    probabilities: Floats
    """Shape (steps, states). NaN throughout a sequence that the model rules out."""
    states: tuple[Label, ...]

    def __str__(self) -> str:
        table = step_table(self.states, len(self.probabilities), self.probabilities.__getitem__)
        return f"{table}\nlog-likelihood {self.log_likelihood:,.4f}"


@dataclass(frozen=True, eq=False, kw_only=True)
class StateForecast(Beliefs):
    """Beliefs about the steps after the last observation."""

    observations: Floats
    """The expected observation at each step; for symbols, the probability of each."""


@dataclass(frozen=True, eq=False, kw_only=True)
class StatePath(Decoded):
    """The most probable sequence of states."""

    states: tuple[Label, ...]
