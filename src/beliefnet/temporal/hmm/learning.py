"""Learning an HMM: the search among starts, and for the number of states."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core import arrays, checks
from beliefnet.core.errors import BeliefnetError, DataError, listing
from beliefnet.core.report import Report
from beliefnet.core.types import Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.optimize.selection import choose_size, penalty
from beliefnet.temporal.hmm.arcs import least_durations
from beliefnet.temporal.hmm.batches import Batch, subsample
from beliefnet.temporal.hmm.baum_welch import Optimum, baum_welch
from beliefnet.temporal.hmm.coding import Coding
from beliefnet.temporal.hmm.emissions.base import LEAST_SMOOTHING, Emission, FitSettings, slices_of
from beliefnet.temporal.hmm.emissions.independent import Independent, narrowed
from beliefnet.temporal.hmm.parameters import HMMParameters
from beliefnet.temporal.hmm.starts import Starts
from beliefnet.temporal.hmm.training import Request, TrainingData

_MOST_CHOSEN = 20  # states that BIC may choose
_STARTS = 10
_FEW_STARTS = 4  # where passes are dear: in a search's large candidates, and with covariates
_LARGE = 8  # states; candidates with more take most of a search's time
_SMALL = 2  # states, which even with covariates have few optima
_LABELLED_SMOOTHING = 0.1  # labels tie each state to few steps
_SAMPLE, _SAMPLE_PER_STATE = 20_000, 1000  # steps on which starts compete
_ROUGH = 1e-6  # the tolerance of a fit that another follows
_WORTH_SPLITTING = 4  # states; with fewer, the starts alone find the best optimum
_TRIAL = 12  # passes in which a split and merge has to beat the best so far
_MIXTURE_CHANCES = 3  # rounds of split and merge that may fail; a mixture has many more optima
_TIE = 1e-3  # of the objective, within which the covariates bear on the move into their step
_UNSAMPLED = 1e-3  # the probability kept for transitions that a sample lacks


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
        starts = Starts(emission, _sample(batches, emission.size), settings, given.durations)
        for guess in starts.fresh(settings.restarts - 1):
            moves = arrays.normalised(np.where(given.transition > 0, guess.transition, 0.0))
            guesses.append(replace(guess, start=given.start, transition=moves))
    found = baum_welch(batches, guesses, settings)
    return found.parameters, _report(found, states.states, data.steps)


def learn(
    build: Any, data: TrainingData, states: Any, request: Request, settings: FitSettings
) -> Any:
    """From nothing. `build` makes the model from its parameters, its coding and its states."""
    names = _state_names(states, data)
    coding = data.coding(request, None if names is None else len(names))
    batches = data.batches(coding, None if names is None else Variable("labels", names))
    settings = settings._replace(floor=_floor(coding, batches), prior=_prior(coding, batches))
    delayed = None
    if coding.covariates.terms and request.covariate_lag is None:
        delayed = batches.map(_delayed)

    def model_of(size: int) -> Any:
        sample = _sample(batches, size)
        blank = _blank(coding, size, sample.rows, settings)
        starts = Starts(blank, sample, settings, least_durations(request.min_duration, size))
        count = settings.restarts or _default_starts(starts, batches, searching=names is None)
        found = _search(starts, count, batches, data.steps, settings)
        own = coding
        if delayed is not None:
            found, lag = _likelier_timing(found, delayed, settings)
            own = replace(coding, covariates=coding.covariates._replace(lag=lag))
        if not data.labelled:
            found = _in_order(found)
        model = build(found.parameters, own, names)
        return model.with_report(_report(found, model.states, data.steps))

    return _best_by_bic(model_of, data) if names is None else model_of(len(names))


def _in_order(found: Optimum) -> Optimum:
    """With the states numbered as their emission orders them."""
    order = found.parameters.emission.order()
    return Optimum(found.parameters.reordered(order), found.report, found.visits[order])


def _best_by_bic(model_of: Callable[[int], Any], data: TrainingData) -> Any:
    def cost(model: Any) -> float:
        """Only first steps bear on the start."""
        free = len(model.states) - 1
        others = model.free_parameters - free
        return penalty("bic", data.sequences) * free + penalty("bic", data.steps) * others

    chosen = choose_size(range(1, min(_MOST_CHOSEN, data.steps) + 1), model_of, cost)
    report = chosen.model.report
    if chosen.best == _MOST_CHOSEN:
        note = f"the search ends at {_MOST_CHOSEN} states; ask for more by number"
        report = replace(report, notes=(*report.notes, note))
    return chosen.model.with_report(report)


def _default_starts(starts: Starts, batches: Chunks[Batch], searching: bool) -> int:
    size = starts.blank.size
    states_are_known = size == 1 or all(batches.each(_is_labelled))
    if states_are_known and starts.components == 1:
        return 1
    if searching and size > _LARGE:
        return _FEW_STARTS
    if starts.sample.design is not None and size <= _SMALL:
        return _FEW_STARTS
    return _STARTS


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
    design = _sample(batches, 0).design
    assert design is not None
    return coding.covariates.prior(design)


def _search(
    starts: Starts, count: int, batches: Chunks[Batch], steps: int, settings: FitSettings
) -> Optimum:
    """The starts compete on their sample if the data are large, and the winner goes on."""
    if count == 1:
        return baum_welch(batches, starts.fresh(1), settings)
    # A window of the sample may cut a labelled stay short, and so break its least duration.
    whole_stays = starts.durations is not None and starts.sample.labels is not None
    saves_little = 2 * len(starts.sample.index) >= steps
    if saves_little or whole_stays:
        return _climb(starts, count, batches, settings)
    roughly = starts.settings._replace(tol=max(settings.tol, _ROUGH))
    best = _climb(starts, count, Chunks([starts.sample]), roughly).parameters
    moves = (1 - _UNSAMPLED) * best.transition + _UNSAMPLED / len(best.start)
    even = np.full(len(moves), 1 / len(moves))
    return baum_welch(batches, [replace(best, start=even, transition=moves)], settings)


def _climb(starts: Starts, count: int, batches: Chunks[Batch], settings: FitSettings) -> Optimum:
    """The best of some starts; then split and merge its states, for as long as that gains."""
    best = baum_welch(batches, starts.fresh(count), settings)
    if len(best.visits) < _WORTH_SPLITTING or starts.sample.labels is not None:
        return best
    briefly = settings._replace(max_iter=_TRIAL, tol=max(settings.tol, _ROUGH))
    passes = best.report.iterations
    chances = _MIXTURE_CHANCES if starts.components > 1 else 1
    while chances and best.report.converged:
        trial = baum_welch(batches, starts.split_and_merge(best.parameters), briefly)
        passes += trial.report.iterations
        if trial.report.objective > best.report.objective + 1:
            best = baum_welch(batches, [trial.parameters], settings)
            passes += best.report.iterations
        else:
            chances -= 1
    return best._replace(report=replace(best.report, iterations=passes))


def _sample(batches: Chunks[Batch], size: int) -> Batch:
    return subsample(batches, _SAMPLE + _SAMPLE_PER_STATE * size)


def _is_labelled(batch: Batch) -> bool:
    return batch.labels is not None and bool((batch.labels >= 0).all())


def _state_names(states: Any, data: TrainingData) -> tuple[Label, ...] | None:
    """The labels of the states, unless their number is still to be chosen."""
    found = data.labels
    if states is None:
        if data.labelled and not found:
            raise DataError("no step has a label, so say how many states there are")
        return tuple(found) or None
    size = len(states) if np.ndim(states) else checks.whole(states, "states", 1)
    arrays.check_table_size("the HMM", (size, size))
    if np.ndim(states):
        return tuple(states)
    if all(type(label) is int and 0 <= label < size for label in found):
        return tuple(range(size))
    if len(found) > size:
        raise BeliefnetError(
            f"states={size}, but the labels name {len(found):,} states: {listing(found)}; "
            "a step whose state is not known has None or NaN"
        )
    return (*found, *(f"unlabelled {number + 1}" for number in range(size - len(found))))


def _report(found: Optimum, states: Sequence[Label], steps: int) -> Report:
    """The report, naming the states that the data hardly visit or that copy a busier state."""
    parameters, report, visits = found
    twins = parameters.emission.twins()
    busiest = {twins[state]: state for state in np.argsort(visits, kind="stable")}
    own = set(busiest.values())
    unused = [state for k, state in enumerate(states) if visits[k] < 0.5 or k not in own]
    notes = report.notes
    if unused:
        notes += (f"unused states, with no steps or no emission of their own: {listing(unused)}",)
    details = report.details | {"visits": visits.tolist(), "unused_states": unused}
    return replace(report, notes=notes, details=details, rows=steps)
