"""Learning an HMM: from a given model, or from nothing."""

from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core import arrays, checks
from beliefnet.core.errors import DataError
from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.temporal.hmm import diagnostics, search
from beliefnet.temporal.hmm.arcs import least_durations
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.baum_welch import Optimum, baum_welch
from beliefnet.temporal.hmm.coding import Coding
from beliefnet.temporal.hmm.emissions import Gaussian
from beliefnet.temporal.hmm.emissions.base import LEAST_SMOOTHING, Emission, FitSettings, slices_of
from beliefnet.temporal.hmm.emissions.independent import Independent, narrowed
from beliefnet.temporal.hmm.parameters import HMMParameters
from beliefnet.temporal.hmm.starts import Starts
from beliefnet.temporal.hmm.states import best_by_bic, chosen_as, is_memoryless, state_names
from beliefnet.temporal.hmm.training import Request, TrainingData

_LABELLED_SMOOTHING = 0.1  # labels tie each state to few steps
_TIE = 1e-3  # of the objective, within which the covariates bear on the move into their step


def fit_settings(
    labels: Any, smoothing: float | None, max_iter: int, tol: float, restarts: Any, seed: Any
) -> FitSettings:
    if smoothing is None:
        smoothing = LEAST_SMOOTHING if labels is None else _LABELLED_SMOOTHING
    smoothing = checks.number(smoothing, "smoothing")
    tol = checks.number(tol, "tol")
    if restarts is not None:
        restarts = checks.starts(restarts)
    return FitSettings(smoothing, max_iter, tol, restarts, checks.seed(seed))


def refit(
    given: HMMParameters,
    coding: Coding,
    states: Variable,
    data: TrainingData,
    settings: FitSettings,
) -> tuple[HMMParameters, Report]:
    """From these parameters, and from fresh ones that have the same zeros."""
    emission, guesses = given.emission, [given]
    batches = data.batches(coding, states)
    settings = settings._replace(
        floor=emission.floor(batches, emission), prior=_prior(coding, batches)
    )
    if settings.restarts and settings.restarts > 1:
        sample = search.sample_for(batches, emission.size)
        starts = Starts(emission, sample, settings, given.durations)
        for guess in starts.fresh(settings.restarts - 1):
            moves = arrays.normalised(np.where(given.transition > 0, guess.transition, 0.0))
            guesses.append(replace(guess, start=given.start, transition=moves))
    found = baum_welch(batches, guesses, settings)
    return found.parameters, diagnostics.report_of(found, states.states, data.steps)


def learn(
    build: Any, data: TrainingData, states: Any, request: Request, settings: FitSettings
) -> Any:
    """From nothing. `build` makes the model from its parameters, its coding and its states."""
    names = state_names(states, data)
    search.expect_passes(data.steps, settings)
    coding = data.coding(request, None if names is None else len(names))
    batches = data.batches(coding, None if names is None else Variable("labels", names))
    settings = settings._replace(floor=_floor(coding, batches), prior=_prior(coding, batches))
    delayed = None
    if coding.covariates.terms and request.covariate_lag is None:
        delayed = batches.map(_delayed)
    optima: dict[int, Optimum] = {}

    def model_of(found: Optimum) -> Any:
        own = coding
        if delayed is not None:
            found, lag = _likelier_timing(found, delayed, settings)
            own = replace(coding, covariates=coding.covariates._replace(lag=lag))
        if not data.labelled:
            found = _in_order(found)
        model = build(found.parameters, own, names)
        return model.with_report(diagnostics.report_of(found, model.states, data.steps))

    def candidate(size: int) -> Any:
        hurried = names is None and size > search.LARGE
        sample = search.sample_for(batches, size, hurried)
        blank = _blank(coding, size, sample.rows, settings)
        starts = Starts(blank, sample, settings, least_durations(request.min_duration, size))
        optima[size] = search.best_optimum(starts, batches, data.steps, settings, hurried)
        return model_of(optima[size])

    model = best_by_bic(candidate, data) if names is None else candidate(len(names))
    size = len(model.states)
    if names is None and size > search.LARGE and not model.report.converged:
        finished = baum_welch(batches, [optima[size].parameters], settings)
        model = chosen_as(model_of(finished), model.report)
    if coding.inputs or coding.regressed or request.min_duration > 1 or data.labelled:
        return model
    if names is None and size > 1 and is_memoryless(model, batches, data.steps):
        return _as_noise(model, build, data, request, settings)
    return diagnostics.noted(model, *diagnostics.drift(model, search.sample_for(batches, 0)))


def _as_noise(
    model: Any, build: Any, data: TrainingData, request: Request, settings: FitSettings
) -> Any:
    """In place of a model whose states only give the noise its shape, one with a single state.

    That is left to a user who named the family, or whose states tie several columns together.
    """
    size = len(model.states)
    note = f"BIC favours {size} states, but they follow each other at random and are no regimes"
    if data.width > 1 or request.emission != "auto":
        return diagnostics.noted(model, note)
    if isinstance(model.emission, Gaussian):
        request = request._replace(emission="mixture")
    single = learn(build, data, 1, request, settings._replace(components=size))
    note += f"; so there is one, unless you give states={size}"
    return diagnostics.noted(chosen_as(single, model.report), note)


def _in_order(found: Optimum) -> Optimum:
    """With the states numbered as their emission orders them."""
    order = found.parameters.emission.order()
    return Optimum(found.parameters.reordered(order), found.report, found.visits[order])


def _likelier_timing(
    into: Optimum, delayed: Chunks[Batch], settings: FitSettings
) -> tuple[Optimum, int]:
    """The fit with covariates on the move into their step, or one with them on the move out of it;
    and its `covariate_lag`."""
    out_of = baum_welch(delayed, [into.parameters], settings)
    gain = out_of.report.objective - into.report.objective
    lag = int(gain > _TIE)
    best = out_of if lag else into
    move = "out of" if lag else "into"
    note = (
        f"chose covariate_lag={lag}: a step's covariates bear on the move {move} it, which fits "
        f"better than covariate_lag={1 - lag} by {abs(gain):,.2f}"
    )
    passes = into.report.iterations + out_of.report.iterations
    report = replace(best.report, iterations=passes, notes=(*best.report.notes, note))
    return best._replace(report=report), lag


def _delayed(batch: Batch) -> Batch:
    """With each step's covariates on the move out of it."""
    assert batch.design is not None
    return replace(batch, design=np.roll(batch.design, 1, axis=0))


def _floor(coding: Coding, batches: Chunks[Batch]) -> Any:
    """What the emission's own `floor` will be."""
    blocks = coding.blocks
    if len(blocks) == 1:
        return blocks[0].family.floor(batches, None)
    placed = zip(blocks, slices_of(block.span for block in blocks))
    return [block.family.floor(batches.map(narrowed, places), None) for block, places in placed]


def _blank(coding: Coding, size: int, rows: Floats, settings: FitSettings) -> Emission:
    blocks, members = coding.blocks, []
    floors = [settings.floor] if len(blocks) == 1 else settings.floor
    for block, places, floor in zip(blocks, slices_of(block.span for block in blocks), floors):
        family, width, symbols, regressors, lags = block
        own = settings._replace(floor=floor, symbols=symbols, regressors=regressors, lags=lags)
        members.append(family.blank(size, np.ascontiguousarray(rows[:, places]), own))
        if members[-1].width != width:
            raise DataError(f"{members[-1]!r} cannot be learned from {width} columns")
    return members[0] if len(members) == 1 else Independent(members)


def _prior(coding: Coding, batches: Chunks[Batch]) -> Any:
    if not coding.covariates.terms:
        return None
    design = search.sample_for(batches, 0).design
    assert design is not None
    return coding.covariates.prior(design)
