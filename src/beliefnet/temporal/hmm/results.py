"""What an HMM answers."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from beliefnet.core import text
from beliefnet.core.types import Array, Floats, Label
from beliefnet.temporal.results import PER_SEQUENCE, Result, Steps, abridged


@dataclass(frozen=True, eq=False, kw_only=True)
class Beliefs(Result):
    """The distribution of the state at each step."""

    probabilities: Floats
    """Shape (steps, states). NaN throughout a sequence that the model rules out."""
    states: tuple[Label, ...]

    def __str__(self) -> str:
        rows = abridged(len(self.probabilities), lambda t: self.probabilities[t].tolist())
        table = text.columns([("step", *self.states), *rows])
        return f"{table}\nlog-likelihood {self.log_likelihood:,.4f}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Forecast(Beliefs):
    """Beliefs about the steps after the last observation."""

    observations: Floats
    """The expected observation at each step; for symbols, the probability of each."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Path(Steps):
    """The most probable sequence of states."""

    path: Array
    """The state at each step. In a sequence that the model rules out, -1 or None."""
    states: tuple[Label, ...]
    log_probabilities: Floats = field(repr=False, metadata=PER_SEQUENCE)
    """log P(path, observations), for each sequence."""

    @property
    def log_probability(self) -> float:
        return float(np.sum(self.log_probabilities))

    def __str__(self) -> str:
        table = text.columns(
            [("step", "state"), *abridged(len(self.path), lambda t: [self.path[t]])]
        )
        return f"{table}\nlog probability {self.log_probability:,.4f}"


class Sample(NamedTuple):
    states: Array
    observations: Array
    """Shape (steps,), or (steps, columns) if there are several."""
