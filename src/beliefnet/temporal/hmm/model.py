"""The hidden Markov model that users call."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import ModelError
from beliefnet.core.labels import label_array
from beliefnet.core.model import Model
from beliefnet.core.types import Array, Document, Floats, Frame, Ints, Label, Names
from beliefnet.core.variable import Variable
from beliefnet.data.sequences.frames import Key, kept_keys, key_columns
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Term
from beliefnet.temporal import horizon
from beliefnet.temporal.hmm import forecasting, learning
from beliefnet.temporal.hmm.arcs import least_durations
from beliefnet.temporal.hmm.coding import Coding
from beliefnet.temporal.hmm.covariates import Covariates
from beliefnet.temporal.hmm.emissions.base import (
    SHOWN,
    Emission,
    degrees_of_freedom,
    emission_from,
)
from beliefnet.temporal.hmm.inputs import Named, input_columns
from beliefnet.temporal.hmm.observations import Encoded, Reading, Verb, read_inputs
from beliefnet.temporal.hmm.online import HMMFilter
from beliefnet.temporal.hmm.parameters import HMMParameters
from beliefnet.temporal.hmm.results import Beliefs, Prediction, StateForecast, StatePath
from beliefnet.temporal.hmm.short import ShortRoute
from beliefnet.temporal.hmm.training import Family, Request, TrainingData
from beliefnet.temporal.results import Sample, default_columns, rule_out, sample_table, with_keys

_FILTER, _SMOOTH, _DECODE = map(attrgetter, ("filter", "smooth", "decode"))


@checks.public
class HMM(Model):
    """A hidden Markov model: a state that moves from step to step, and emits what is observed.

    - `start`: the probability of each first state.
    - `transition`: the probability of each move, as [from, to].
    - `emission`: what each state emits, such as a `Categorical` or a `Gaussian`.
    - `states`: their labels, by default 0, 1, 2, ...
    - `columns`, `sequence`, `time`: how the model reads a frame, unless a call says otherwise.
    - `terms`: they add to the log odds of the moves, with an output for each entry of the matrix.
    - `covariates`: a `Variable` for each parent of those terms that is a label.
    - `covariate_lag`: 0 if the terms bear on the move into a step, and 1 if on the move out of it.
    - `min_duration`: the steps that a state lasts before it can move; a number, or one for each.
    - `lenient`: whether a number that its family cannot have is a gap, and not an error.

    Observations `y` are an array or list of shape (steps,) or (steps, columns) with NaN or None
    for gaps, a list of such arrays, or a frame. Every method that takes them also takes:

    - `columns`: those of a frame that are observed.
    - `sequence`: the column that tells sequences apart, or False for none.
    - `time`: the column that orders the rows, or False to take them as they come.
    - `labels`: the states where they are known, as a column or a value or None for each step.
    """

    kind = "hmm"
    start: Floats
    transition: Floats
    emission: Emission
    states: tuple[Label, ...]
    columns: tuple[str, ...] | None
    sequence: str | None
    time: Key
    covariates: tuple[Variable, ...]
    terms: tuple[Term, ...]
    covariate_lag: int
    min_duration: tuple[int, ...]
    lenient: bool
    _state: Variable
    _coding: Coding
    _parameters: HMMParameters

    def __init__(
        self,
        start: ArrayLike,
        transition: ArrayLike,
        emission: Emission,
        states: Sequence[Label] | None = None,
        *,
        columns: Names = None,
        sequence: Key = None,
        time: Key = None,
        terms: Sequence[Term | Document] = (),
        covariates: Named = None,
        covariate_lag: int = 0,
        min_duration: int | Sequence[int] = 1,
        lenient: bool = False,
    ) -> None:
        first = arrays.distributions(start, "the start")
        moves = arrays.distributions(transition, "the transition matrix")
        if not isinstance(emission, Emission):
            raise ModelError("the emission must be an Emission, such as a Categorical or Gaussian")
        state = Variable("state", range(first.size) if states is None else states)  # type: ignore[arg-type]
        size = len(state.states)
        if (first.shape, moves.shape, emission.size) != ((size,), (size, size), size):
            raise ModelError(
                f"for {size} states, the start has shape {first.shape}, the transition matrix "
                f"has shape {moves.shape} and the emission has {emission.size} states"
            )
        names = None if columns is None else checks.names(columns)
        if names is not None and len(names) != emission.width:
            raise ModelError(
                f"the emission has {emission.width} columns, but {len(names)} are named"
            )
        sequence, time = key_columns(None, (sequence, time))
        self._set(start=first, transition=moves, emission=emission, states=state.states)
        self._set(_state=state, columns=names, sequence=sequence, time=time)
        effects = Covariates.of(covariates, terms, covariate_lag, size)
        durations = least_durations(min_duration, size)
        self._set(covariates=effects.variables, terms=effects.terms, covariate_lag=effects.lag)
        self._set(min_duration=(1,) * size if durations is None else tuple(durations.tolist()))
        self._set(_coding=Coding.of(emission, effects, bool(lenient)), lenient=bool(lenient))
        self._set(_parameters=HMMParameters(first, moves, emission, effects.weights, durations))
        if self._coding.inputs and names is None:
            raise ModelError("a model with covariates or regressors needs the observed columns=")

    @property
    def free_parameters(self) -> int:
        """How many numbers learning can change. Zeros stay zeros, and do not count."""
        each = self._coding.covariates.scores(len(self.states)).free_parameters
        chain = degrees_of_freedom(self.start) + each * degrees_of_freedom(self.transition)
        return chain + self.emission.free_parameters

    def filter(self, y: Any, **reading: Any) -> Beliefs:
        """P(state | the observations up to that step), for every step."""
        found = None if reading else self._short.beliefs(y, smoothing=False)
        return self._beliefs(_FILTER, self._encoded(y, reading)) if found is None else found

    def smooth(self, y: Any, *, lag: int | None = None, **reading: Any) -> Beliefs:
        """P(state | all the observations), or only those up to `lag` steps later."""
        if lag is None:
            found = None if reading else self._short.beliefs(y, smoothing=True)
            return self._beliefs(_SMOOTH, self._encoded(y, reading)) if found is None else found
        lag = checks.whole(lag, "lag")
        encoded = self._encoded(y, reading)
        return self._beliefs(lambda chain: partial(chain.smooth_with_lag, lag), encoded)

    def log_likelihood(self, y: Any, **reading: Any) -> float:
        """log P(all the observations), which is -inf if the model rules them out."""
        found = None if reading else self._short.beliefs(y, smoothing=False)
        if found is not None:
            return float(found.log_likelihoods[0])
        return float(self._encoded(y, reading).run(_FILTER, self._parameters).sum())

    def decode(self, y: Any, **reading: Any) -> StatePath:
        """The most probable sequence of states, by the Viterbi algorithm."""
        found = None if reading else self._short.decode(y)
        layout, path, logs = found or self._decoded(self._encoded(y, reading))
        labels = self._labelled(path)
        return StatePath(layout=layout, path=labels, states=self.states, log_probabilities=logs)

    def sample_paths(
        self, y: Any, paths: int = 1, *, seed: int | None = 0, **reading: Any
    ) -> Array:
        """Sequences of states drawn from P(states | observations), with shape (paths, steps).

        The same `seed` gives the same paths.
        """
        encoded, paths = self._encoded(y, reading), checks.whole(paths, "paths")
        checks.fits_in_memory(16 * paths * encoded.layout.steps, text.counted(paths, "path"))
        drawn = np.empty((paths, encoded.layout.steps), np.int64).T
        rng = np.random.default_rng(checks.seed(seed))
        chain = self._parameters.chain(encoded.design)
        logs = chain.sample_paths(rng, encoded.evidence(self.emission), drawn)
        rule_out(encoded.layout, logs, drawn)
        return self._labelled(encoded.layout.restore(drawn).T)

    def predict(self, y: Any, **reading: Any) -> Prediction:
        """Each step's state and observations, given the earlier steps and its own inputs."""
        encoded = self._encoded(y, reading)
        found = forecasting.predict(self._parameters, encoded)
        return Prediction(layout=encoded.layout, **found, **self._described(encoded))

    def forecast(
        self, y: Any, steps: int = 1, *, future: Frame | None = None, **reading: Any
    ) -> StateForecast:
        """The states and observations of the `steps` steps after each sequence.

        `future` has their covariates and regressors: `steps` rows for each sequence, or for all.
        """
        encoded, steps = self._encoded(y, reading), checks.whole(steps, "steps")
        found = forecasting.forecast(self._parameters, encoded, steps, future)
        layout = horizon.ahead(encoded.layout, steps)
        return StateForecast(layout=layout, **found, **self._described(encoded))

    def transitions(self, frame: Frame) -> Floats:
        """The transition matrix at the covariates in each row of `frame`, as [row, from, to]."""
        from beliefnet.data.tables import read_table

        if not self.terms:
            raise ModelError("this model has no covariates, so it has one matrix, .transition")
        raw = read_inputs(read_table(frame), [variable.name for variable in self.covariates])
        design = self._coding.covariates.design(input_columns(self.covariates, raw))
        return np.moveaxis(self._parameters.chain(design).transition, 2, 0)

    def sample(self, steps: int, *, inputs: Frame | None = None, seed: int | None = 0) -> Sample:
        """A synthetic sequence of so many `steps`: its states and its observations.

        `inputs` has a row for each step, with any covariates and regressors. The same `seed` gives
        the same sequence.
        """
        steps, rng = checks.whole(steps, "steps"), np.random.default_rng(checks.seed(seed))
        checks.fits_in_memory(24 * steps * (1 + self.emission.span), text.counted(steps, "step"))
        path, drawn = forecasting.simulate(self._parameters, self._coding, steps, inputs, rng)
        return Sample(self._labelled(path), drawn if self.emission.width > 1 else drawn[:, 0])

    def sample_tables(self, rows: int, *, seed: int | None = 0) -> Iterator[Frame]:
        """What `sample` draws, as one table: the observed columns, then the state."""
        if self._coding.inputs:
            raise ModelError("a model with covariates or regressors needs HMM.sample(inputs=...)")
        table = sample_table(self.sample(rows, seed=seed), self.columns)
        return iter([with_keys(table, self.sequence, self.time)])

    def online(self, lag: int = 0) -> HMMFilter:
        """A filter that takes one observation at a time, and can look `lag` steps back."""
        lag = checks.whole(lag, "lag")
        return HMMFilter(self._parameters, self._coding, self.columns, lag)

    @classmethod
    def learn(
        cls,
        y: Any,
        states: int | Sequence[Label] | None = None,
        emission: Family | Mapping[Any, Family] | Sequence[Family] = "auto",
        *,
        covariates: Named | Mapping[str, ArrayLike | None] = None,
        covariate_lag: int | None = None,
        regressors: Named = None,
        lags: int = 0,
        min_duration: int = 1,
        covariance: str = "diagonal",
        components: int = 2,
        labels: Any = None,
        columns: Names = None,
        sequence: Key = None,
        time: Key = None,
        smoothing: float | None = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int | None = None,
        seed: int | None = 0,
    ) -> Self:
        """Learn a model of `y` by Baum-Welch from several starts.

        - `states`: their number or names; by default those in `labels`, or as many as BIC favours.
        - `emission`: a family's name or class, or a dict of those by column, or "auto" to choose.
        - `covariates`: columns that move the transitions; a dict may give a number's knots.
        - `covariate_lag`: as for the class; by default, whichever fits better.
        - `regressors`: columns that move the means of the Gaussian columns.
        - `lags`: how many of a Gaussian column's own last values move its mean.
        - `min_duration`: the fewest steps that a stay in a state lasts.
        - `covariance`: "diagonal" or "full".
        - `components`: the number of Gaussians in each state of a mixture.
        - `labels`, `columns`, `sequence`, `time`: how to read `y`, as for the class.
        - `smoothing`: a count added to every probability; by default 1e-9, or 0.1 with labels.
        - `max_iter`, `tol`: the most passes from each start, and the relative gain that ends them.
        - `restarts`, `seed`: the number of starts, by default up to 10, and what makes them.

        The families are "gaussian", "poisson", "categorical", "bernoulli", "gamma", "von-mises" and
        "mixture". The keys of a dict of them are the default `columns`.
        """
        settings = learning.fit_settings(labels, smoothing, max_iter, tol, restarts, seed)._replace(
            full=checks.one_of(covariance, "covariance", ("diagonal", "full")) == "full",
            components=checks.whole(components, "components", 1),
        )
        sequence, time = key_columns(y, (sequence, time))
        lags, least = checks.whole(lags, "lags"), checks.whole(min_duration, "min_duration", 1)
        full = settings.full
        request = Request(emission, covariates, regressors, lags, full, least, covariate_lag)
        if columns is None and isinstance(emission, Mapping):
            columns = list(emission)
        keys = sequence, time, labels
        reading = Reading(request.numeric, None, columns, *keys, inputs=request.inputs)
        data = TrainingData(y, reading)
        build = partial(cls._of, columns=data.columns, sequence=sequence, time=time)
        return learning.learn(build, data, states, request, settings)

    @classmethod
    def _of(cls, found: HMMParameters, coding: Coding, states: Any, **reading: Any) -> Self:
        effects = coding.covariates
        return cls(
            found.start,
            found.transition,
            found.emission,
            states,
            terms=effects.with_weights(found.weights),
            covariates=effects.variables,
            covariate_lag=effects.lag,
            min_duration=1 if found.durations is None else found.durations.tolist(),
            lenient=coding.lenient,
            **reading,
        )

    def fit(
        self,
        y: Any,
        *,
        fixed: Names = (),
        labels: Any = None,
        columns: Names = None,
        sequence: Key = None,
        time: Key = None,
        smoothing: float | None = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int = 1,
        seed: int | None = 0,
    ) -> Self:
        """Baum-Welch from this model, whose zeros stay zeros. More `restarts` add fresh starts.

        `fixed` names what is kept as it is: "start", "transition" (with its terms) or "emission".
        The other arguments are as for `learn`.
        """
        parts = ("start", "transition", "emission")
        kept = [checks.one_of(name, "part of an HMM", parts) for name in checks.names(fixed)]
        settings = learning.fit_settings(labels, smoothing, max_iter, tol, restarts, seed)
        data = TrainingData(y, self._reading(y, columns, sequence, time, labels))
        settings = settings._replace(fixed=kept)
        best, report = learning.refit(self._parameters, self._coding, self._state, data, settings)
        keys = kept_keys((sequence, time), (self.sequence, self.time))
        keys["columns"] = data.columns or self.columns
        return self._of(best, self._coding, self.states, **keys).with_report(report)

    def _reading(
        self,
        y: Any,
        columns: Any = None,
        sequence: Any = None,
        time: Any = None,
        labels: Any = None,
    ) -> Reading:
        sequence, time = key_columns(y, (sequence, time), (self.sequence, self.time))
        columns = self.columns if columns is None else columns
        coding, width = self._coding, self.emission.width
        keys = sequence, time, labels
        return Reading(coding.numeric, width, columns, *keys, coding.domain, list(coding.inputs))

    def _encoded(self, y: Any, reading: Document) -> Encoded:
        checks.keywords(reading, ("columns", "sequence", "time", "labels"), "an HMM's methods")
        observed = self._reading(y, **reading)(y)
        return Encoded.of(observed, self._coding, self._state)

    def _run(self, verb: Verb, encoded: Encoded, out: Array) -> Floats:
        """Fill `out` by a method of the chain, and deal with impossible sequences."""
        logs = encoded.run(verb, self._parameters, out)
        encoded.rule_out(self._parameters, logs, out)
        return logs

    def _beliefs(self, verb: Verb, encoded: Encoded) -> Beliefs:
        layout = encoded.layout
        out = np.empty((layout.steps, len(self.states)))
        logs = self._run(verb, encoded, out)
        out = layout.restore(out)
        return Beliefs(layout=layout, log_likelihoods=logs, probabilities=out, states=self.states)

    def _decoded(self, encoded: Encoded) -> tuple[SequenceLayout, Ints, Floats]:
        layout, path = encoded.layout, np.empty(encoded.layout.steps, np.int64)
        logs = self._run(_DECODE, encoded, path)
        return layout, layout.restore(path), logs

    @cached_property
    def _short(self) -> ShortRoute:
        return ShortRoute(self._parameters, self._coding, self.states)

    @cached_property
    def _numbered(self) -> bool:
        """Whether the states are 0, 1, 2, ..."""
        return self._state.own_codes == len(self.states) and set(map(type, self.states)) == {int}

    def _described(self, encoded: Encoded) -> Document:
        columns = encoded.columns or self.columns or default_columns(self.emission.width)
        return {"states": self.states, "emission": self.emission, "columns": tuple(columns)}

    def _labelled(self, path: Ints) -> Array:
        """The states' labels, with None for -1 unless the states are 0, 1, 2, ..."""
        if self._numbered:
            return path
        ruled_out: list[Any] = [None] if path.min(initial=0) < 0 else []
        return label_array([*self.states, *ruled_out])[path]

    def to_dict(self) -> Document:
        return {
            "states": list(self.states),
            "start": self.start.tolist(),
            "transition": self.transition.tolist(),
            "emission": {"kind": self.emission.kind} | self.emission.to_dict(),
            "columns": self.columns and list(self.columns),
            "sequence": self.sequence,
            "time": self.time,
            "covariates": [variable.to_dict() for variable in self.covariates],
            "covariate_lag": self.covariate_lag,
            "terms": [term.to_dict() for term in self.terms],
            "min_duration": list(self.min_duration),
            "lenient": self.lenient,
        }

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        reading = ("states", "columns", "sequence", "time")
        later = ("terms", "covariates", "covariate_lag", "min_duration", "lenient")
        others = {key: document[key] for key in reading + later if key in document}
        emission = emission_from(document["emission"])
        return cls(document["start"], document["transition"], emission, **others)

    def __repr__(self) -> str:
        kinds = ", ".join(dict.fromkeys(member.kind for member in self.emission.members))
        return f"<HMM: {text.counted(len(self.states), 'state')}, {kinds} emissions>"

    def __str__(self) -> str:
        shown = self.emission.described(self.columns or default_columns(self.emission.width))
        head = ["state", "start", *(f"to {state}" for state in self.states[:SHOWN]), *shown]
        chain = np.column_stack([self.start, self.transition[:, :SHOWN]]).round(4)
        cells = np.column_stack([chain, *shown.values()]).tolist()
        rows = [[state, *row] for state, row in zip(self.states, cells)]
        lines = [repr(self)[1:-1], text.columns([head, *rows])]
        if max(self.min_duration) > 1:
            lines.append(f"a state can move only after this many steps: {list(self.min_duration)}")
        if self.terms:
            lines.append(self._coding.covariates.described(self.states))
        return "\n".join(lines)
