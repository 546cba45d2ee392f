"""The hidden Markov model that users call."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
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
from beliefnet.temporal.hmm import learning
from beliefnet.temporal.hmm.baum_welch import HMMParameters
from beliefnet.temporal.hmm.chain import Chain
from beliefnet.temporal.hmm.emissions import Categorical, Emission, Gaussian
from beliefnet.temporal.hmm.emissions.base import SHOWN, degrees_of_freedom, emission_class
from beliefnet.temporal.hmm.learning import TrainingData
from beliefnet.temporal.hmm.observations import Encoded, Reading
from beliefnet.temporal.hmm.online import HMMFilter
from beliefnet.temporal.hmm.results import Beliefs, StateForecast, StatePath
from beliefnet.temporal.results import Sample, default_columns, rule_out, sample_table, with_keys


@checks.public
class HMM(Model):
    """A hidden Markov model: P(first state), transition[from, to], and what each state emits.

    `states` are labels, by default 0, 1, 2, ... `columns`, `sequence` and `time` say how the
    model reads a frame unless a call says otherwise.

    Observations `y` are an array or list of shape (steps,) or (steps, columns) with NaN or None
    for gaps, a list of such arrays, or a frame. Every method that takes them also takes `columns`,
    `sequence` and `time` (False for none), and `labels`: the states at steps where they are known.
    """

    kind = "hmm"
    start: Floats
    transition: Floats
    emission: Emission
    states: tuple[Label, ...]
    columns: tuple[str, ...] | None
    sequence: str | None
    time: Key
    _state: Variable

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

    @property
    def free_parameters(self) -> int:
        chain = degrees_of_freedom(self.start) + degrees_of_freedom(self.transition)
        return chain + self.emission.free_parameters

    def filter(self, y: Any, **reading: Any) -> Beliefs:
        """P(state | the observations up to that step), for every step."""
        return self._beliefs(self._chain.filter, self._encoded(y, reading))

    def smooth(self, y: Any, *, lag: int | None = None, **reading: Any) -> Beliefs:
        """P(state | all the observations), or only those up to `lag` steps later."""
        if lag is None:
            return self._beliefs(self._chain.smooth, self._encoded(y, reading))
        method = partial(self._chain.smooth_with_lag, checks.whole(lag, "lag"))
        return self._beliefs(method, self._encoded(y, reading))

    def log_likelihood(self, y: Any, **reading: Any) -> float:
        """log P(all the observations), which is -inf if the model rules them out."""
        return float(self._encoded(y, reading).run(self._chain.filter, self.emission).sum())

    def decode(self, y: Any, **reading: Any) -> StatePath:
        """The most probable sequence of states, by the Viterbi algorithm."""
        encoded = self._encoded(y, reading)
        layout, path = encoded.layout, np.empty(encoded.layout.steps, np.int64)
        logs = self._run(self._chain.decode, encoded, path)
        labels = self._labelled(layout.restore(path))
        return StatePath(layout=layout, path=labels, states=self.states, log_probabilities=logs)

    def sample_paths(
        self, y: Any, paths: int = 1, *, seed: int | None = 0, **reading: Any
    ) -> Array:
        """Sequences of states drawn from P(states | observations), with shape (paths, steps)."""
        encoded, paths = self._encoded(y, reading), checks.whole(paths, "paths")
        checks.fits_in_memory(16 * paths * encoded.layout.steps, text.counted(paths, "path"))
        drawn = np.empty((paths, encoded.layout.steps), np.int64).T
        rng = np.random.default_rng(checks.seed(seed))
        logs = self._chain.sample_paths(rng, encoded.evidence(self.emission), drawn)
        rule_out(encoded.layout, logs, drawn)
        return self._labelled(encoded.layout.restore(drawn).T)

    def forecast(self, y: Any, steps: int = 1, **reading: Any) -> StateForecast:
        """The states and observations of the `steps` steps after each sequence."""
        encoded, steps = self._encoded(y, reading), checks.whole(steps, "steps")
        layout, means = encoded.layout, self.emission.expected()
        size = 8 * len(layout) * steps * sum(means.shape)
        checks.fits_in_memory(size, text.counted(steps, "step"))
        filtered = np.empty((layout.steps, len(self.states)))
        logs = self._run(self._chain.filter, encoded, filtered)
        beliefs = self._chain.predict(filtered, layout.starts, steps)
        return StateForecast(
            layout=layout.ahead(steps),
            log_likelihoods=logs,
            probabilities=beliefs,
            states=self.states,
            observations=beliefs @ (means if means.shape[1] > 1 else means[:, 0]),
        )

    def sample(self, steps: int, *, seed: int | None = 0) -> Sample:
        """A synthetic sequence: its states and its observations."""
        steps, rng = checks.whole(steps, "steps"), np.random.default_rng(checks.seed(seed))
        checks.fits_in_memory(24 * steps * (1 + self.emission.width), text.counted(steps, "step"))
        path = self._chain.walk(rng.random(steps))
        drawn = self.emission.draw(path, rng)
        return Sample(self._labelled(path), drawn if self.emission.width > 1 else drawn[:, 0])

    def sample_tables(self, rows: int, *, seed: int | None = 0) -> Iterator[Frame]:
        """What `sample` draws, as one table: the observed columns, then the state."""
        table = sample_table(self.sample(rows, seed=seed), self.columns)
        return iter([with_keys(table, self.sequence, self.time)])

    def online(self, lag: int = 0) -> HMMFilter:
        """A filter that takes one observation at a time, and can look `lag` steps back."""
        lag = checks.whole(lag, "lag")
        return HMMFilter(self.start, self.transition, self.emission, self.columns, lag)

    @classmethod
    def learn(
        cls,
        y: Any,
        states: int | Sequence[Label] | None = None,
        emission: str | type[Emission] = "auto",
        *,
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
        """Learn by Baum-Welch from several starts.

        `states` is their number or their names; by default, those in `labels`, or else as many
        as BIC favours. `emission` is "categorical", "poisson", "gaussian", "mixture" (of
        `components` Gaussians) or a class; "auto" takes text as categorical, numbers as Gaussian.
        `covariance` is "diagonal" or "full". `smoothing` is a count added to every probability.
        """
        family = None if emission == "auto" else emission_class(emission)
        settings = learning.fit_settings(labels, smoothing, max_iter, tol, restarts, seed)._replace(
            full=checks.one_of(covariance, "covariance", ("diagonal", "full")) == "full",
            components=checks.whole(components, "components", 1),
        )
        sequence, time = key_columns(y, (sequence, time))
        symbolic = None if family is None else family.symbolic
        data = TrainingData(y, Reading(symbolic, None, columns, sequence, time, labels))
        build = partial(cls, columns=data.columns, sequence=sequence, time=time)
        family = family or (Categorical if data.symbols else Gaussian)
        return learning.learn(build, data, states, family, settings)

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

        `fixed` names what is kept as it is: "start", "transition" or "emission".
        """
        parts = ("start", "transition", "emission")
        kept = [checks.one_of(name, "part of an HMM", parts) for name in checks.names(fixed)]
        settings = learning.fit_settings(labels, smoothing, max_iter, tol, restarts, seed)
        data = TrainingData(y, self._reading(y, columns, sequence, time, labels))
        given = HMMParameters(self.start, self.transition, self.emission)
        best, report = learning.refit(given, self._state, data, settings._replace(fixed=kept))
        keys = kept_keys((sequence, time), (self.sequence, self.time))
        numbers = best.start, best.transition, best.emission
        fitted = type(self)(*numbers, self.states, columns=data.columns or self.columns, **keys)
        return fitted.with_report(report)

    @cached_property
    def _chain(self) -> Chain:
        return Chain(self.start, self.transition)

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
        emission = self.emission
        return Reading(
            emission.symbolic, emission.width, columns, sequence, time, labels, emission.variables
        )

    def _encoded(self, y: Any, reading: Document) -> Encoded:
        checks.keywords(reading, ("columns", "sequence", "time", "labels"), "an HMM's methods")
        observed = self._reading(y, **reading)(y)
        return Encoded(observed, type(self.emission), self.emission.variables, self._state)

    def _run(self, method: Callable[..., Floats], encoded: Encoded, out: Array) -> Floats:
        """Fill `out` by a method of the chain, and deal with impossible sequences."""

        def first_impossible() -> int:
            return self._chain.first_impossible(encoded.evidence(self.emission))

        logs = encoded.run(method, self.emission, out)
        rule_out(encoded.layout, logs, out, first_impossible)
        return logs

    def _beliefs(self, method: Callable[..., Floats], encoded: Encoded) -> Beliefs:
        layout = encoded.layout
        out = np.empty((layout.steps, len(self.states)))
        logs = self._run(method, encoded, out)
        out = layout.restore(out)
        return Beliefs(layout=layout, log_likelihoods=logs, probabilities=out, states=self.states)

    def _labelled(self, path: Ints) -> Array:
        """The states' labels, with None for -1 unless the states are 0, 1, 2, ..."""
        if self._state.own_codes == len(self.states) and set(map(type, self.states)) == {int}:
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
        }

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        fields = dict(document["emission"])
        family = emission_class(fields.pop("kind"))
        others = {key: document.get(key) for key in ("states", "columns", "sequence", "time")}
        return cls(document["start"], document["transition"], family(**fields), **others)

    def __repr__(self) -> str:
        return f"<HMM: {len(self.states):,} states, {self.emission.kind} emissions>"

    def __str__(self) -> str:
        shown = self.emission.described(self.columns or default_columns(self.emission.width))
        head = ["state", "start", *(f"to {state}" for state in self.states[:SHOWN]), *shown]
        chain = np.column_stack([self.start, self.transition[:, :SHOWN]]).round(4)
        cells = np.column_stack([chain, *shown.values()]).tolist()
        rows = [[state, *row] for state, row in zip(self.states, cells)]
        return f"{repr(self)[1:-1]}\n{text.columns([head, *rows])}"
