"""An HMM's numbers, and the vector that EM makes of them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from beliefnet.core import checks
from beliefnet.core.types import Floats, Ints
from beliefnet.optimize.em import same_support
from beliefnet.temporal.hmm.chain import Chain
from beliefnet.temporal.hmm.covariates import transitions_at
from beliefnet.temporal.hmm.emissions.base import Emission, FitSettings
from beliefnet.temporal.hmm.log_chain import LogChain

_BYTES_PER_MOVE = 48  # at each step: its probability, its log, and its counts in both directions


@dataclass(frozen=True)
class HMMParameters:
    start: Floats
    transition: Floats
    emission: Emission
    weights: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """Of the covariates on the transitions."""
    durations: Ints | None = None
    """The least duration of each state, unless all are 1."""

    def chain(self, design: Floats | None) -> LogChain:
        """For steps whose covariates have this design."""
        if design is None:
            return self._constant_chain
        size = _BYTES_PER_MOVE * self.transition.size * len(design)
        checks.fits_in_memory(size, "a transition matrix for each step")
        moves = transitions_at(self.transition, self.weights, design)
        return LogChain(self.start, moves, self.durations)

    @cached_property
    def _constant_chain(self) -> LogChain:
        if self.durations is None:
            return Chain(self.start, self.transition)
        return LogChain(self.start, self.transition, self.durations)

    def vector(self) -> Floats:
        return np.concatenate(self._parts, axis=None)

    @cached_property
    def _parts(self) -> list[Floats]:
        return [self.start, self.transition, self.weights, *self.emission.parts()]

    def _cut(self, vector: Floats) -> list[Floats]:
        pieces = []
        for part in self._parts:
            pieces.append(vector[: part.size].reshape(part.shape))
            vector = vector[part.size :]
        return pieces

    def at(self, vector: Floats, settings: FitSettings) -> Self:
        """Parameters of this shape from a vector."""
        start, transition, weights, *parts = self._cut(vector)
        transition = transition / transition.sum(axis=1, keepdims=True)
        emission = self.emission.with_parts(parts, settings)
        other = type(self)(start / start.sum(), transition, emission, weights, self.durations)
        return self.changed_to(other, settings)

    def changed_to(self, other: Self, settings: FitSettings) -> Self:
        """The other parameters, but for those that are fixed."""
        kept = {name: getattr(self, name) for name in settings.fixed}
        if "transition" in kept:
            kept["weights"] = self.weights
        return replace(other, **kept) if kept else other

    def allows(self, proposal: Floats, origin: Floats) -> bool:
        chain = slice(self.start.size + self.transition.size)
        parts = self._cut(proposal)[3:]
        return same_support(proposal[chain], origin[chain]) and self.emission.allows(parts)

    def reordered(self, order: Ints) -> Self:
        """For states that all have the same least duration."""
        emission = self.emission.with_parts([part[order] for part in self.emission.parts()])
        moves = (order[:, None] * len(order) + order).ravel()
        weights = self.weights[:, moves] if self.weights.size else self.weights
        transition = self.transition[np.ix_(order, order)]
        return type(self)(self.start[order], transition, emission, weights, self.durations)
