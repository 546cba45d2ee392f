"""The Baum-Welch algorithm (Rabiner, 1989, section III.C), as a step for the shared EM driver."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from beliefnet.core import threads
from beliefnet.core.report import Report
from beliefnet.core.types import Floats, Ints
from beliefnet.data.chunks.dataset import Chunks, add
from beliefnet.optimize.em import run_em, same_support
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.chain import Chain, sum_by
from beliefnet.temporal.hmm.emissions.base import Emission, FitSettings, log_dirichlet, smoothed
from beliefnet.temporal.hmm.observations import evidence_of

_BLOCK = 1 << 18  # weights whose statistics one thread takes at a time


@dataclass(frozen=True)
class HMMParameters:
    start: Floats
    transition: Floats
    emission: Emission

    def vector(self) -> Floats:
        return np.concatenate(self._parts(), axis=None)

    def _parts(self) -> list[Floats]:
        return [self.start, self.transition, *self.emission.parts()]

    def _cut(self, vector: Floats) -> list[Floats]:
        pieces = []
        for part in self._parts():
            pieces.append(vector[: part.size].reshape(part.shape))
            vector = vector[part.size :]
        return pieces

    def at(self, vector: Floats, settings: FitSettings) -> Self:
        """Parameters of this shape from a vector."""
        start, transition, *parts = self._cut(vector)
        transition = transition / transition.sum(axis=1, keepdims=True)
        emission = self.emission.with_parts(parts, settings)
        return self.changed_to(type(self)(start / start.sum(), transition, emission), settings)

    def changed_to(self, other: Self, settings: FitSettings) -> Self:
        """The other parameters, but for those that are fixed."""
        kept = {name: getattr(self, name) for name in settings.fixed}
        return replace(other, **kept) if kept else other

    def allows(self, proposal: Floats, origin: Floats) -> bool:
        chain = slice(self.start.size + self.transition.size)
        parts = self._cut(proposal)[2:]
        return same_support(proposal[chain], origin[chain]) and self.emission.allows(parts)

    def reordered(self, order: Ints) -> Self:
        emission = self.emission.with_parts([part[order] for part in self.emission.parts()])
        return type(self)(self.start[order], self.transition[np.ix_(order, order)], emission)


class Optimum(NamedTuple):
    parameters: HMMParameters
    report: Report
    visits: Floats
    """The number of steps that each state is expected to have."""


def baum_welch(
    batches: Chunks[Batch], starts: Iterable[HMMParameters], settings: FitSettings
) -> Optimum:
    """The best parameters from these starts."""
    first, *others = starts
    smoothing, max_iter, tol, *_ = settings

    def step(vector: Floats) -> tuple[float, Floats, Floats]:
        now = first.at(vector, settings)
        log_likelihood, begun, moves, statistics = batches.total(e_step, now)
        if not np.isfinite(log_likelihood):
            return -np.inf, vector, begun
        onward = HMMParameters(
            smoothed(begun, now.start, smoothing),
            smoothed(moves, now.transition, smoothing),
            now.emission.maximised(statistics, settings),
        )
        prior = log_dirichlet(now.start, smoothing) + log_dirichlet(now.transition, smoothing)
        objective = log_likelihood + prior + now.emission.log_prior(settings)
        return objective, now.changed_to(onward, settings).vector(), begun + moves.sum(axis=0)

    vectors = [start.vector() for start in (first, *others)]
    best, report, visits = run_em(step, vectors, valid=first.allows, max_iter=max_iter, tol=tol)
    return Optimum(first.at(best, settings), replace(report, method="baum-welch"), visits)


def e_step(batch: Batch, parameters: HMMParameters) -> tuple[float, Floats, Floats, Any]:
    """The log-likelihood; the expected starts and transitions; the emission's statistics."""
    emission = parameters.emission
    beliefs = np.empty((len(batch.index), emission.size))
    chain = Chain(parameters.start, parameters.transition)
    logs, moves = chain.expect(evidence_of(batch, emission), beliefs)
    firsts = batch.starts[:-1][batch.starts[1:] > batch.starts[:-1]]
    weights = sum_by(batch.index, beliefs, len(batch.rows)) if batch.shared else beliefs
    blocks = threads.slices(len(weights), 1 + _BLOCK // emission.size) or [slice(0)]
    parts = threads.in_order(lambda b: emission.statistics(batch.rows[b], weights[b]), blocks)
    return logs.sum(), beliefs[firsts].sum(axis=0), moves, reduce(add, parts)
