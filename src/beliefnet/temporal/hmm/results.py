"""What an HMM answers."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from beliefnet.core import checks, threads
from beliefnet.core.types import Array, Floats, Frame, Label
from beliefnet.temporal.hmm.emissions.base import Emission, slices_of
from beliefnet.temporal.hmm.emissions.quantiles import normal_quantiles
from beliefnet.temporal.horizon import forecast_frame
from beliefnet.temporal.results import Decoded, Result, step_table

_BLOCK = 1 << 14  # rows whose quantiles one thread finds at a time


@dataclass(frozen=True, eq=False, kw_only=True)
class Beliefs(Result):
    """The distribution of the state at each step."""

    probabilities: Floats
    """Shape (steps, states). NaN throughout a sequence that the model rules out."""
    states: tuple[Label, ...]

    def to_frame(self) -> Frame:
        """A column "state=STATE" for each state."""
        return self._frame(self._by_state("state"))

    def _by_state(self, name: str) -> dict[str, Array]:
        return dict(zip((f"{name}={state}" for state in self.states), self.probabilities.T))

    def _frame(self, columns: dict[str, Array]) -> Frame:
        import polars as pl

        return self.layout.frame(pl.DataFrame(columns, nan_to_null=True))

    def __str__(self) -> str:
        table = step_table(self.states, len(self.probabilities), self.probabilities.__getitem__)
        return f"{table}\nlog-likelihood {self.log_likelihood:,.4f}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction(Beliefs):
    """The state and the observations at each step, given the earlier observations."""

    emission: Emission = field(repr=False)
    columns: tuple[str, ...] = field(repr=False)
    moments: dict[int, Floats] = field(repr=False)
    """For a member of the emission that has inputs: shape (steps, mean or variance, states, its
    columns). They are NaN where an input is not known."""

    @cached_property
    def observations(self) -> Floats:
        """The expected observation at each step; for symbols, the probability of each."""
        means = np.hstack([self._means(index) for index in range(len(self.emission.members))])
        return means if means.shape[1] > 1 else means[:, 0]

    def to_frame(self, level: float = 0.95) -> Frame:
        """For a number, its mean and the ends of an interval that holds this `level`; for a label
        and for the state, the probability of each value.
        """
        tail = (1 - checks.number(level, "level", 0, 1, strict=True)) / 2
        members = self.emission.members
        columns: dict[str, Array] = {}
        for index, places in enumerate(slices_of(member.width for member in members)):
            member, names, means = members[index], self.columns[places], self._means(index).T
            if member.symbolic:
                heads = [
                    f"{name}={s}" for name, v in zip(names, member.variables) for s in v.states
                ]
                columns |= dict(zip(heads, means))
                continue
            for column, name in enumerate(names):
                columns[name] = means[column]
                for end, share in (("low", tail), ("high", 1 - tail)):
                    blocks = threads.slices(len(self.probabilities), _BLOCK) or [slice(0)]
                    found = threads.in_order(partial(self._quantiles, index, column, share), blocks)
                    ends = np.concatenate(list(found))
                    columns[f"{name}_{end}"] = np.where(np.isnan(means[column]), np.nan, ends)
        hidden = "hidden state" if "state" in self.columns else "state"
        return self._frame(columns | self._by_state(hidden))

    def _means(self, index: int) -> Floats:
        if index not in self.moments:
            return self.emission.members[index].mixed(self.probabilities)
        return np.einsum("tk,tkc->tc", self.probabilities, self.moments[index][:, 0])

    def _quantiles(self, index: int, column: int, share: float, rows: slice) -> Floats:
        weights = self.probabilities[rows]
        if index not in self.moments:
            return self.emission.members[index].quantiles(column, weights, share)
        means, variances = self.moments[index][rows, :, :, column].swapaxes(0, 1)
        return normal_quantiles(means, np.sqrt(variances), weights, share)


@dataclass(frozen=True, eq=False, kw_only=True)
class StateForecast(Prediction):
    """The same, for the steps after the last observation. Its frame begins with their keys."""

    def _frame(self, columns: dict[str, Array]) -> Frame:
        return forecast_frame(self.layout, columns)


@dataclass(frozen=True, eq=False, kw_only=True)
class StatePath(Decoded):
    """The most probable sequence of states."""

    states: tuple[Label, ...]
