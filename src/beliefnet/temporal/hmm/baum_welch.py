"""The Baum-Welch algorithm (Rabiner, 1989, section III.C), as a step for the shared EM driver."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import threads
from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.data.chunks.dataset import Chunks, add
from beliefnet.optimize.em import run_em
from beliefnet.temporal.hmm import covariates
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.chain import sum_by
from beliefnet.temporal.hmm.emissions.base import FitSettings, log_dirichlet, smoothed
from beliefnet.temporal.hmm.observations import evidence_of
from beliefnet.temporal.hmm.parameters import HMMParameters

_BLOCK = 1 << 18  # weights whose statistics one thread takes at a time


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
        log_likelihood, begun, visits, moves, statistics = batches.total(e_step, now)
        if not np.isfinite(log_likelihood):
            return -np.inf, vector, begun
        prior = log_dirichlet(now.start, smoothing) + log_dirichlet(now.transition, smoothing)
        prior += now.emission.log_prior(settings)
        if now.weights.size:
            transition, weights = settings.prior.maximised(
                now.transition, now.weights, moves, smoothing
            )
            prior += settings.prior.log_density(now.weights)
        else:
            transition, weights = smoothed(moves, now.transition, smoothing), now.weights
        emission = now.emission.maximised(statistics, settings)
        onward = HMMParameters(smoothed(begun, now.start, smoothing), transition, emission, weights)
        return log_likelihood + prior, now.changed_to(onward, settings).vector(), visits

    vectors = [start.vector() for start in (first, *others)]
    best, report, visits = run_em(step, vectors, valid=first.allows, max_iter=max_iter, tol=tol)
    found = first.at(best, settings)
    if found.weights.size:  # their prior is too large to pass for the log-likelihood
        fit = report.objective - settings.prior.log_density(found.weights)
        report = replace(report, details={"log_likelihood": fit})
    return Optimum(found, replace(report, method="baum-welch"), visits)


def e_step(batch: Batch, parameters: HMMParameters) -> tuple[float, Floats, Floats, Any, Any]:
    """The log-likelihood; the expected starts and visits; the statistics of the transitions, which
    without covariates are their expected numbers; and those of the emission."""
    emission, design, chain = parameters.emission, batch.design, parameters.chain(batch.design)
    beliefs = np.empty((len(batch.index), emission.size))
    logs, counts = chain.expect(evidence_of(batch, emission), beliefs)
    firsts = batch.starts[:-1][batch.starts[1:] > batch.starts[:-1]]
    weights = sum_by(batch.index, beliefs, len(batch.rows)) if batch.shared else beliefs
    statistics = _total(
        lambda b: emission.statistics(batch.rows[b], weights[b]), len(weights), emission.size
    )
    moves = counts
    if design is not None:
        moves = _total(
            lambda b: covariates.statistics(design[b], chain.transition[..., b], counts[..., b]),
            len(design),
            emission.size * design.shape[1],
        )
    visits = np.einsum("tk->k", weights)
    return logs.sum(), beliefs[firsts].sum(axis=0), visits, moves, statistics


def _total(statistics: Callable[[slice], Any], rows: int, width: int) -> Any:
    if rows * width <= _BLOCK:
        return statistics(slice(None))
    return reduce(add, threads.in_order(statistics, threads.slices(rows, 1 + _BLOCK // width)))
