"""Sequences to learn from, in memory or on a cluster, and learning an HMM from nothing."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.core.report import Report
from beliefnet.core.types import Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.sequences import frames
from beliefnet.temporal.hmm import starts
from beliefnet.temporal.hmm.baum_welch import Parameters, baum_welch
from beliefnet.temporal.hmm.chain import BATCH
from beliefnet.temporal.hmm.emissions import LEAST_SMOOTHING, Emission, Limits
from beliefnet.temporal.hmm.observations import Batch, Observed, Reading, batcher, merged_labels
from beliefnet.temporal.hmm.subsample import pilot, variance_floor
from beliefnet.temporal.results import generator

_PILOT = 20_000  # steps, and as many again for every 20 states
_TRIAL = 12  # passes in which a rearrangement has to beat the best so far


class _Summary(NamedTuple):
    steps: int
    sequences: int
    seen: bool
    columns: tuple[str, ...] | None
    symbols: list[Sequence[Label]]
    labels: Sequence[Label]
    unlabelled: bool


def _summarise(observed: Observed) -> _Summary:
    symbols, labels = observed.symbols, observed.labels
    seen = any((column.positions >= 0).any() for column in symbols) or (
        observed.numbers is not None and not np.isnan(observed.numbers).all()
    )
    return _Summary(
        observed.layout.steps, len(observed.layout), seen, observed.columns,
        [column.seen() for column in symbols],
        labels.seen() if labels else (), labels is None or bool((labels.positions < 0).any()),
    )  # fmt: skip


class Survey:
    """Observations after a first look, which settles their labels."""

    def __init__(self, y: Any, reading: Reading) -> None:
        tables = frames.on_cluster(y, reading.sequence)
        self.whole = reading(y) if tables is None else None
        self.pieces = Chunks([self.whole]) if tables is None else tables.map(reading)
        found = [part for part in self.pieces.each(_summarise) if part.steps]
        if not any(part.seen for part in found):
            raise DataError("there is nothing to learn from: no step has an observation")
        self.steps, self.columns = sum(part.steps for part in found), found[0].columns
        self.sequences = sum(part.sequences for part in found)
        self.symbols = [merged_labels(column) for column in zip(*(p.symbols for p in found))]
        self.labels = merged_labels(part.labels for part in found)
        self.supervised = not any(part.unlabelled for part in found)

    def batches(self, *model: Any) -> Chunks[Batch]:
        """`model` is what `batcher` takes after the observations."""
        if self.whole is None:
            return self.pieces.map(_one_batch, *model)
        make, keys, used, batches = batcher(self.whole, *model), _keys(self.whole), 0, []
        for steps, firsts in self.whole.layout.batches(BATCH):
            batches.append(make(steps, firsts, keys[used : (used := used + len(firsts) - 1)]))
        return Chunks(batches)


def _one_batch(observed: Observed, *model: Any) -> Batch:
    return batcher(observed, *model)(slice(None), observed.layout.starts, _keys(observed))


def _keys(observed: Observed) -> Ints:
    names = observed.layout.names
    if names is None:
        return np.arange(len(observed.layout))
    return np.array([zlib.crc32(str(name).encode()) for name in names], np.int64)


def smoothing_for(smoothing: float | None, labelled: bool) -> float:
    """By default, just enough to keep zero away, unless labels tie each state to few steps."""
    if smoothing is None:
        return 0.1 if labelled else LEAST_SMOOTHING
    if not isinstance(smoothing, Real) or not 0 <= smoothing < math.inf:
        raise BeliefnetError(f"smoothing must be a number of at least 0, not {smoothing!r}")
    return float(smoothing)


@dataclass(frozen=True)
class Trainer:
    """Fits models of one kind to the same data."""

    chunks: Chunks[Batch]
    steps: int
    kind: str
    smoothing: float
    max_iter: int
    tol: float
    seed: int

    @cached_property
    def limits(self) -> Limits:
        if self.kind in ("categorical", "poisson"):
            return Limits(self.smoothing)
        return Limits(self.smoothing, variance_floor(self.chunks, pilot(self.chunks, 2000)))

    def refit(self, given: Parameters, restarts: int) -> tuple[Parameters, Report, Floats]:
        """From these parameters, and from fresh ones that have the same zeros."""
        limits, others = self.limits, []
        if limits.floor is not None:  # the floor must not move the start
            limits = replace(
                limits, floor=np.minimum(limits.floor, _least_variances(given.emission))
            )
        if restarts > 1:
            sample = self._sample(given.emission.size)
            gentle = _for_a_sample(limits)
            for guess in starts.guesses(given.emission, sample, gentle, restarts - 1, self.seed):
                moves = guess.transition * (given.transition > 0)
                moves /= moves.sum(axis=1, keepdims=True)
                others.append(Parameters(given.start, moves, guess.emission))
        return baum_welch(self.chunks, [given, *others], limits, self.max_iter, self.tol)

    def learn(
        self, size: int, symbols: Sequence[Variable], full: bool, components: int, restarts: int
    ) -> tuple[Parameters, Report, Floats]:
        """The starts race on a sample if the data are large, and the winner goes on to the rest."""
        sample, limits = self._sample(size), _for_a_sample(self.limits)
        blank = starts.blank(self.kind, size, sample, symbols, limits, full, components)
        guesses = list(starts.guesses(blank, sample, limits, restarts, self.seed))
        if restarts == 1:
            return baum_welch(self.chunks, guesses, self.limits, self.max_iter, self.tol)
        if 2 * len(sample.index) >= self.steps:
            return self._climb(guesses, sample, self.chunks, self.limits, self.tol)
        best = self._climb(guesses, sample, Chunks([sample]), limits, max(self.tol, 1e-6))[0]
        moves = 0.999 * best.transition + 0.001 / size  # the sample may lack some transitions
        guess = Parameters(np.full(size, 1 / size), moves, best.emission)
        return baum_welch(self.chunks, [guess], self.limits, self.max_iter, self.tol)

    def _climb(
        self, guesses: list[Parameters], sample: Batch, chunks: Chunks[Batch], limits: Limits,
        tol: float,
    ) -> tuple[Parameters, Report, Floats]:  # fmt: skip
        """Race the starts, then rearrange the winner's states for as long as that gains."""
        best, report, visits = baum_welch(chunks, guesses, limits, self.max_iter, tol)
        passes, rng = report.iterations, generator(self.seed)
        chances = 3 if self.kind == "mixture" else 1
        while chances and report.converged and len(visits) > 3 and sample.labels is None:
            others = starts.rearranged(best, sample, _for_a_sample(limits), rng)
            other, trial, _ = baum_welch(chunks, others, limits, _TRIAL, max(tol, 1e-6))
            passes += trial.iterations
            if trial.objective > report.objective + 1:
                best, report, visits = baum_welch(chunks, [other], limits, self.max_iter, tol)
                passes += report.iterations
            else:
                chances -= 1
        return best, replace(report, iterations=passes), visits

    def _sample(self, size: int) -> Batch:
        return pilot(self.chunks, _PILOT + _PILOT * size // 20)


def _for_a_sample(limits: Limits) -> Limits:
    """What a sample lacks must not become a zero, which EM would keep."""
    return replace(limits, smoothing=max(limits.smoothing, LEAST_SMOOTHING))


def _least_variances(emission: Emission) -> Floats:
    variances = getattr(emission, "components", emission).variances  # type: ignore[union-attr]
    return variances.min(axis=0)
