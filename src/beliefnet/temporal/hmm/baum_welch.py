"""Baum-Welch: the E-step over batches of sequences and the M-step, for the shared EM driver."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from beliefnet.core import threads
from beliefnet.core.errors import listing
from beliefnet.core.report import Report
from beliefnet.core.types import Floats, Ints, Label
from beliefnet.data.chunks.dataset import Chunks, add
from beliefnet.optimize.em import run_em, same_support
from beliefnet.temporal.hmm.chain import Chain
from beliefnet.temporal.hmm.emissions import Emission, Limits, dirichlet, smoothed
from beliefnet.temporal.hmm.observations import Batch

_BLOCK = 1 << 18  # weights whose statistics one thread takes at a time


@dataclass(frozen=True)
class Parameters:
    start: Floats
    transition: Floats
    emission: Emission

    def vector(self) -> Floats:
        return np.concatenate([part.ravel() for part in self._parts()])

    def _parts(self) -> list[Floats]:
        return [self.start, self.transition, *self.emission.parts()]

    def _cut(self, vector: Floats) -> list[Floats]:
        pieces, used = [], 0
        for part in self._parts():
            pieces.append(vector[used : (used := used + part.size)].reshape(part.shape))
        return pieces

    def at(self, vector: Floats, limits: Limits) -> Self:
        """Parameters of this shape from a vector."""
        start, transition, *parts = self._cut(vector)
        transition = transition / transition.sum(axis=1, keepdims=True)
        return type(self)(start / start.sum(), transition, self.emission.with_parts(parts, limits))

    def allows(self, leap: Floats, origin: Floats) -> bool:
        chain = self.start.size + self.transition.size
        return same_support(leap[:chain], origin[:chain]) and self.emission.allows(
            self._cut(leap)[2:]
        )

    def reordered(self, order: Ints) -> Self:
        emission = self.emission.with_parts([part[order] for part in self.emission.parts()])
        return type(self)(self.start[order], self.transition[np.ix_(order, order)], emission)


def expect(batch: Batch, parameters: Parameters) -> tuple[Any, ...]:
    """The log-likelihood; the expected starts and transitions; emission statistics."""
    emission = parameters.emission
    beliefs = np.empty((len(batch.index), emission.size))
    chain = Chain(parameters.start, parameters.transition)
    logs, moves = chain.expect(batch.evidence(emission), beliefs)
    starts = beliefs[batch.starts[:-1][batch.starts[1:] > batch.starts[:-1]]].sum(axis=0)
    weights = batch.by_row(beliefs)
    blocks = threads.slices(len(weights), 1 + _BLOCK // emission.size) or [slice(0)]
    parts = threads.in_order(lambda b: emission.statistics(batch.rows[b], weights[b]), blocks)
    return logs.sum(), starts, moves, reduce(add, parts)


def baum_welch(
    chunks: Chunks[Batch], starts: Iterable[Parameters], limits: Limits, max_iter: int, tol: float
) -> tuple[Parameters, Report, Floats]:
    """The best parameters from these starts, and the steps that each state is expected to have."""
    first, *others = starts
    visits: dict[int, Floats] = {}

    def step(vector: Floats) -> tuple[float, Floats]:
        now, smoothing = first.at(vector, limits), limits.smoothing
        log_likelihood, begun, moves, statistics = chunks.total(expect, now)
        if not np.isfinite(log_likelihood):
            return -np.inf, vector
        onward = Parameters(
            smoothed(begun, now.start, smoothing),
            smoothed(moves, now.transition, smoothing),
            now.emission.maximised(statistics, limits),
        ).vector()
        visits[hash(vector.tobytes())] = visits[hash(onward.tobytes())] = begun + moves.sum(axis=0)
        prior = dirichlet(now.start, smoothing) + dirichlet(now.transition, smoothing)
        return log_likelihood + prior + now.emission.log_prior(limits), onward

    vectors = [start.vector() for start in (first, *others)]
    best, report, _ = run_em(step, vectors, valid=first.allows, max_iter=max_iter, tol=tol)
    if (key := hash(best.tobytes())) not in visits:  # the run came from a checkpoint
        step(best)
    return first.at(best, limits), replace(report, method="baum-welch"), visits[key]


def with_unused(
    report: Report, emission: Emission, visits: Floats, states: tuple[Label, ...]
) -> Report:
    """The report, naming the states that the data hardly visit or that copy a busier state."""
    flat = np.hstack([part.reshape(emission.size, -1) for part in emission.parts()])
    grain = 1e-6 * np.ptp(flat, axis=0) + 1e-12 * np.abs(flat).max(axis=0) + 1e-300
    rounded = np.rint(flat / grain).astype(np.int64)
    busiest = {rounded[state].tobytes(): state for state in np.argsort(visits, kind="stable")}
    own = set(busiest.values())
    names = [state for k, state in enumerate(states) if visits[k] < 0.5 or k not in own]
    notes = [f"unused states, with no steps or no emission of their own: {listing(names)}"]
    details = report.details | {"visits": visits.tolist(), "unused_states": names}
    return replace(report, notes=(*report.notes, *notes[: len(names)]), details=details)
