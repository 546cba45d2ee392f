"""Learning an HMM from sequences in memory or on a cluster: the starts, and how many states."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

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
from beliefnet.temporal.hmm.emissions import Categorical, Emission, FitSettings, Gaussian
from beliefnet.temporal.hmm.emissions.base import LEAST_SMOOTHING
from beliefnet.temporal.hmm.observations import Encoded, Observed, Reading
from beliefnet.temporal.hmm.starts import Starts

M = TypeVar("M")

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


class Effort(NamedTuple):
    """How hard to search. With no `restarts`, that depends on the model."""

    max_iter: int
    tol: float
    restarts: int | None
    seed: int | None


def smoothing_for(smoothing: float | None, labels: Any) -> float:
    if smoothing is None:
        return LEAST_SMOOTHING if labels is None else _LABELLED_SMOOTHING
    return checks.number(smoothing, "smoothing")


def refit(
    given: HMMParameters,
    states: Variable,
    data: TrainingData,
    settings: FitSettings,
    effort: Effort,
) -> Optimum:
    """From these parameters, and from fresh ones that have the same zeros."""
    emission, seed = given.emission, checks.seed(effort.seed)
    batches = data.batches(type(emission), emission.variables, states)
    settings = replace(settings, floor=emission.floor(batches, emission))
    guesses, count = [given], 1 if effort.restarts is None else checks.starts(effort.restarts)
    if count > 1:
        starts = Starts(emission, _sample(batches, emission.size), _for_a_sample(settings), seed)
        for guess in starts.fresh(count - 1):
            moves = arrays.normalised(np.where(given.transition > 0, guess.transition, 0.0))
            guesses.append(HMMParameters(given.start, moves, guess.emission))
    found = baum_welch(batches, guesses, settings, effort.max_iter, effort.tol)
    return found._replace(report=_report(found, states.states, data.steps))


def learn(
    build: Callable[..., M],
    data: TrainingData,
    states: int | Sequence[Label] | None,
    family: type[Emission] | None,
    settings: FitSettings,
    effort: Effort,
) -> M:
    """From nothing. `build` makes the model from its start, transitions, emission and states."""
    family = family or (Categorical if data.symbols else Gaussian)
    symbols = [Variable("y", tuple(found) or (0,), learned=True) for found in data.symbols]
    names = _state_names(states, data)
    batches = data.batches(family, symbols, None if names is None else Variable("labels", names))
    settings = replace(settings, symbols=symbols, floor=family.floor(batches, None))
    search = _Search(batches, data.steps, family, settings, effort, checks.seed(effort.seed))

    def model_of(size: int) -> Any:
        found = search.run(size, _STARTS_IF_LARGE if names is None and size > _LARGE else _STARTS)
        if not data.labelled:
            order = found.parameters.emission.order()
            found = Optimum(found.parameters.reordered(order), found.report, found.visits[order])
        best = found.parameters
        model: Any = build(best.start, best.transition, best.emission, names)
        return model.with_report(_report(found, model.states, data.steps))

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


@dataclass(frozen=True)
class _Search:
    """For the best model of one kind, at any number of states."""

    batches: Chunks[Batch]
    steps: int
    family: type[Emission]
    settings: FitSettings
    effort: Effort
    seed: int

    def run(self, size: int, count: int) -> Optimum:
        """The starts compete on a sample if the data are large, and the winner goes on."""
        sample, gentle = _sample(self.batches, size), _for_a_sample(self.settings)
        blank = self.family.blank(size, sample.rows, gentle)
        if blank.width != sample.rows.shape[1]:
            raise DataError(f"{blank!r} cannot be learned from {sample.rows.shape[1]} columns")
        starts, (max_iter, tol, restarts, _) = Starts(blank, sample, gentle, self.seed), self.effort
        if restarts is not None:
            count = checks.starts(restarts)
        elif starts.components == 1 and (size == 1 or all(self.batches.each(_is_labelled))):
            count = 1
        if count == 1:
            return baum_welch(self.batches, starts.fresh(1), self.settings, max_iter, tol)
        if 2 * len(sample.index) >= self.steps:
            return self._climb(starts, count, self.batches, self.settings, tol)
        best = self._climb(starts, count, Chunks([sample]), gentle, max(tol, _ROUGH)).parameters
        moves = (1 - _UNSAMPLED) * best.transition + _UNSAMPLED / size
        guess = HMMParameters(np.full(size, 1 / size), moves, best.emission)
        return baum_welch(self.batches, [guess], self.settings, max_iter, tol)

    def _climb(
        self, starts: Starts, count: int, batches: Chunks[Batch], settings: FitSettings, tol: float
    ) -> Optimum:
        """The best of some starts; then split and merge its states, for as long as that gains."""
        max_iter = self.effort.max_iter
        best = baum_welch(batches, starts.fresh(count), settings, max_iter, tol)
        if len(best.visits) <= 3 or starts.sample.labels is not None:
            return best
        passes, chances = best.report.iterations, _MIXTURE_CHANCES if starts.components > 1 else 1
        while chances and best.report.converged:
            others = starts.split_and_merge(best.parameters)
            trial = baum_welch(batches, others, settings, _TRIAL, max(tol, _ROUGH))
            passes += trial.report.iterations
            if trial.report.objective > best.report.objective + 1:
                best = baum_welch(batches, [trial.parameters], settings, max_iter, tol)
                passes += best.report.iterations
            else:
                chances -= 1
        return best._replace(report=replace(best.report, iterations=passes))


def _sample(batches: Chunks[Batch], size: int) -> Batch:
    return subsample(batches, _SAMPLE + _SAMPLE_PER_STATE * size)


def _for_a_sample(settings: FitSettings) -> FitSettings:
    """What a sample lacks must not become a zero, which EM would keep."""
    return replace(settings, smoothing=max(settings.smoothing, LEAST_SMOOTHING))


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
