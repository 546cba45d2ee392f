"""Learning an HMM from sequences in memory or on a cluster: the starts, and how many states."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import arrays, checks
from beliefnet.core.errors import BeliefnetError, DataError, listing
from beliefnet.core.report import Report
from beliefnet.core.types import Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.column import merged_states, states_of
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.optimize.selection import choose_size, penalty
from beliefnet.temporal.hmm.batches import Batch, subsample
from beliefnet.temporal.hmm.baum_welch import HMMParameters, Optimum, baum_welch
from beliefnet.temporal.hmm.chain import BATCH
from beliefnet.temporal.hmm.emissions.base import LEAST_SMOOTHING, Emission, FitSettings
from beliefnet.temporal.hmm.observations import Encoded, Observed, Reading
from beliefnet.temporal.hmm.starts import Starts, even_start

_MOST_CHOSEN = 20  # states that BIC may choose
_STARTS = 10
_STARTS_IF_LARGE, _LARGE = 4, 8  # candidates of more states take most of a search's time
_LABELLED_SMOOTHING = 0.1  # labels tie each state to few steps
_SAMPLE, _SAMPLE_PER_STATE = 20_000, 1000  # steps on which starts compete
_ROUGH = 1e-6  # the tolerance of a fit that another follows
_TRIAL = 12  # passes in which a split and merge has to beat the best so far
_MIXTURE_CHANCES = 3  # rounds of split and merge that may fail; a mixture has many more optima
_UNSAMPLED = 1e-3  # the probability kept for transitions that a sample lacks


class _Summary(NamedTuple):
    steps: int
    sequences: int
    seen: bool
    columns: tuple[str, ...] | None
    symbols: list[list[Label]]
    labels: list[Label]


def _summarise(observed: Observed) -> _Summary:
    names = observed.columns or ["y"] * len(observed.symbols)
    symbols = list(map(states_of, observed.symbols, names))
    labels = [] if observed.labels is None else states_of(observed.labels, "labels")
    seen = any(symbols) if observed.numbers is None else not np.isnan(observed.numbers).all()
    layout = observed.layout
    return _Summary(layout.steps, len(layout), seen, observed.columns, symbols, labels)


def _read_and_summarise(table: Any, reading: Reading) -> _Summary | None:
    return _summarise(reading(table)) if len(table) else None


class TrainingData:
    """Observations after a first look, which settles their labels."""

    def __init__(self, y: Any, reading: Reading) -> None:
        tables = frames.on_cluster(y, reading.sequence)
        self._whole = reading(y) if tables is None else None
        if tables is None:
            self._pieces: Chunks[Any] = Chunks([self._whole])
        else:
            # What to read is settled once, so that all the workers agree.
            first = next(filter(None, tables.each(_read_and_summarise, reading)), None)
            if first is not None:
                reading = replace(reading, symbolic=bool(first.symbols), columns=first.columns)
            self._pieces = tables.map(reading)
        found = [part for part in self._pieces.each(_summarise) if part.steps]
        if not any(part.seen for part in found):
            raise DataError("there is nothing to learn from: no step has an observation")
        self.steps = sum(part.steps for part in found)
        self.sequences = sum(part.sequences for part in found)
        self.columns = found[0].columns
        self.symbols = list(map(merged_states, zip(*(part.symbols for part in found))))
        self.labelled = reading.labels is not None
        self.labels = merged_states(part.labels for part in found)

    def batches(
        self, family: type[Emission], symbols: Sequence[Variable], states: Variable | None
    ) -> Chunks[Batch]:
        if self._whole is None:
            return self._pieces.map(_one_batch, family, symbols, states)
        encoded, layout = Encoded(self._whole, family, symbols, states), self._whole.layout
        keys, batches = _keys(layout), []
        for steps, starts in layout.batches(BATCH):
            batches.append(encoded.batch(steps, starts, keys[: len(starts) - 1]))
            keys = keys[len(starts) - 1 :]
        return Chunks(batches)


def _one_batch(observed: Observed, *model: Any) -> Batch:
    layout = observed.layout
    return Encoded(observed, *model).batch(slice(None), layout.starts, _keys(layout))


def _keys(layout: SequenceLayout) -> Ints:
    if layout.names is None:
        return np.arange(len(layout))
    return np.array([zlib.crc32(str(name).encode()) for name in layout.names], np.int64)


def fit_settings(
    labels: Any, smoothing: float | None, max_iter: int, tol: float, restarts: Any, seed: Any
) -> FitSettings:
    if smoothing is None:
        smoothing = LEAST_SMOOTHING if labels is None else _LABELLED_SMOOTHING
    smoothing, tol = checks.number(smoothing, "smoothing"), checks.number(tol, "tol")
    restarts = None if restarts is None else checks.starts(restarts)
    return FitSettings(smoothing, max_iter, tol, restarts, checks.seed(seed))


def refit(
    given: HMMParameters, states: Variable, data: TrainingData, settings: FitSettings
) -> tuple[HMMParameters, Report]:
    """From these parameters, and from fresh ones that have the same zeros."""
    emission, guesses = given.emission, [given]
    batches = data.batches(type(emission), emission.variables, states)
    settings = settings._replace(floor=emission.floor(batches, emission))
    if settings.restarts and settings.restarts > 1:
        starts = Starts(emission, _sample(batches, emission.size), settings)
        for guess in starts.fresh(settings.restarts - 1):
            moves = arrays.normalised(np.where(given.transition > 0, guess.transition, 0.0))
            guesses.append(HMMParameters(given.start, moves, guess.emission))
    found = baum_welch(batches, guesses, settings)
    return found.parameters, _report(found, states.states, data.steps)


def learn(
    build: Any, data: TrainingData, states: Any, family: type[Emission], settings: FitSettings
) -> Any:
    """From nothing. `build` makes the model from its start, transitions, emission and states."""
    symbols = [Variable("y", tuple(found) or (0,), learned=True) for found in data.symbols]
    names = _state_names(states, data)
    batches = data.batches(family, symbols, None if names is None else Variable("labels", names))
    settings = settings._replace(symbols=symbols, floor=family.floor(batches, None))

    def model_of(size: int) -> Any:
        sample = _sample(batches, size)
        blank = family.blank(size, sample.rows, settings)
        if blank.width != sample.rows.shape[1]:
            raise DataError(f"{blank!r} cannot be learned from {sample.rows.shape[1]} columns")
        starts = Starts(blank, sample, settings)
        count = _STARTS_IF_LARGE if names is None and size > _LARGE else _STARTS
        if starts.components == 1 and (size == 1 or all(batches.each(_is_labelled))):
            count = 1
        count = settings.restarts or count
        best, report, visits = _search(starts, count, batches, data.steps, settings)
        if not data.labelled:
            order = best.emission.order()
            best, visits = best.reordered(order), visits[order]
        model = build(best.start, best.transition, best.emission, names)
        return model.with_report(_report(Optimum(best, report, visits), model.states, data.steps))

    def cost(model: Any) -> float:
        """BIC's. Only first steps bear on the start."""
        free = len(model.states) - 1
        others = model.free_parameters - free
        return penalty("bic", data.sequences) * free + penalty("bic", data.steps) * others

    if names is not None:
        return model_of(len(names))
    chosen = choose_size(range(1, min(_MOST_CHOSEN, data.steps) + 1), model_of, cost)
    report = chosen.model.report
    if chosen.best == _MOST_CHOSEN:
        note = f"the search ends at {_MOST_CHOSEN} states; ask for more by number"
        report = replace(report, notes=(*report.notes, note))
    return chosen.model.with_report(report)


def _search(
    starts: Starts, count: int, batches: Chunks[Batch], steps: int, settings: FitSettings
) -> Optimum:
    """The starts compete on their sample if the data are large, and the winner goes on."""
    if count == 1:
        return baum_welch(batches, starts.fresh(1), settings)
    if 2 * len(starts.sample.index) >= steps:
        return _climb(starts, count, batches, settings)
    roughly = starts.settings._replace(tol=max(settings.tol, _ROUGH))
    best = _climb(starts, count, Chunks([starts.sample]), roughly).parameters
    moves = (1 - _UNSAMPLED) * best.transition + _UNSAMPLED / len(best.start)
    return baum_welch(batches, [even_start(moves, best.emission)], settings)


def _climb(starts: Starts, count: int, batches: Chunks[Batch], settings: FitSettings) -> Optimum:
    """The best of some starts; then split and merge its states, for as long as that gains."""
    best = baum_welch(batches, starts.fresh(count), settings)
    if len(best.visits) <= 3 or starts.sample.labels is not None:
        return best
    briefly = settings._replace(max_iter=_TRIAL, tol=max(settings.tol, _ROUGH))
    passes, chances = best.report.iterations, _MIXTURE_CHANCES if starts.components > 1 else 1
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
