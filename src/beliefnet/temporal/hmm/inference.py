"""An HMM as a checked value, and the questions it answers. `HMM` adds learning."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks, text
from beliefnet.core.checks import whole
from beliefnet.core.errors import ModelError, unknown
from beliefnet.core.labels import label_array
from beliefnet.core.model import Model
from beliefnet.core.types import Array, Document, Floats, Ints, Label, Names
from beliefnet.core.variable import Variable
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.hmm.chain import Chain, in_batches
from beliefnet.temporal.hmm.emissions import Categorical, Emission, Poisson, freedom
from beliefnet.temporal.hmm.gaussian import Gaussian, GaussianMixture
from beliefnet.temporal.hmm.observations import Reading, batcher, symbols_of
from beliefnet.temporal.hmm.online import OnlineFilter
from beliefnet.temporal.hmm.recursions import Evidence
from beliefnet.temporal.hmm.results import Beliefs, Forecast, Path, Sample
from beliefnet.temporal.results import generator, rule_out

_EMISSIONS = {kind.kind: kind for kind in (Categorical, Poisson, Gaussian, GaussianMixture)}


class HiddenChain(Model):
    """Methods that take observations `y` also take `columns`, `sequence` and `time`, to say how
    a frame is read, and `labels`, the states at the steps where they are known.
    """

    kind = "hmm"
    start: Floats
    transition: Floats
    emission: Emission
    states: tuple[Label, ...]
    columns: tuple[str, ...] | None
    sequence: str | None
    time: str | None
    _state: Variable

    def __init__(
        self,
        start: ArrayLike,
        transition: ArrayLike,
        emission: Emission,
        states: Sequence[Label] | None = None,
        *,
        columns: Names = None,
        sequence: str | None = None,
        time: str | None = None,
    ) -> None:
        first = arrays.distributions(start, "the start")
        moves = arrays.distributions(transition, "the transition matrix")
        if not isinstance(emission, Emission):
            raise ModelError(
                "the emission must be a Categorical, Poisson, Gaussian or GaussianMixture"
            )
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
        self._set(start=first, transition=moves, emission=emission, states=state.states)
        self._set(_state=state, columns=names, sequence=sequence, time=time)

    @property
    def free_parameters(self) -> int:
        return freedom(self.start) + freedom(self.transition) + self.emission.free_parameters

    def filter(self, y: Any, **reading: Any) -> Beliefs:
        """P(state | the observations up to that step), for every step."""
        return self._beliefs(self._chain.filter, y, reading)

    def smooth(self, y: Any, *, lag: int | None = None, **reading: Any) -> Beliefs:
        """P(state | all the observations), or only those up to `lag` steps later."""
        if lag is None:
            return self._beliefs(self._chain.smooth, y, reading)
        if (lag := whole(lag, "lag")) == 0:
            return self.filter(y, **reading)
        return self._beliefs(partial(self._chain.smooth_with_lag, lag), y, reading)

    def log_likelihood(self, y: Any, **reading: Any) -> float:
        """log P(all the observations), which is -inf if the model rules them out."""
        layout, evidence = self._read(y, reading)
        return float(in_batches(self._chain.filter, evidence, layout, None).sum())

    def decode(self, y: Any, **reading: Any) -> Path:
        """The most probable sequence of states, by the Viterbi algorithm."""
        layout, path, logs = self._run(self._chain.decode, y, reading, (), np.int64)
        path = self._labelled(layout.restore(path))
        return Path(layout=layout, path=path, states=self.states, log_probabilities=logs)

    def sample_paths(
        self, y: Any, paths: int = 1, *, seed: int | None = 0, **reading: Any
    ) -> Array:
        """Sequences of states drawn from P(states | observations), with shape (paths, steps)."""
        layout, evidence = self._read(y, reading)
        drawn = np.empty((whole(paths, "paths"), layout.steps), np.int64).T
        logs = self._chain.draw_paths(seed, evidence(slice(None), layout.starts), drawn)
        rule_out(layout, logs, drawn)
        return self._labelled(layout.restore(drawn).T)

    def forecast(self, y: Any, steps: int = 1, **reading: Any) -> Forecast:
        """The states and observations of the `steps` steps after each sequence."""
        layout, filtered, logs = self._run(self._chain.filter, y, reading, (len(self.states),))
        steps = whole(steps, "steps")
        ahead = np.empty((len(layout), steps, len(self.states)))
        belief, begun = np.tile(self.start, (len(layout), 1)), layout.lengths > 0
        belief[begun] = filtered[layout.starts[1:][begun] - 1] @ self.transition
        for step in range(steps):
            ahead[:, step], belief = belief, belief @ self.transition
        beliefs = ahead.reshape(-1, len(self.states))
        expected = beliefs @ self.emission.expected()
        return Forecast(
            layout=SequenceLayout(steps * np.arange(len(layout) + 1), layout.names),
            log_likelihoods=logs,
            probabilities=beliefs,
            states=self.states,
            observations=expected if expected.shape[1] > 1 else expected[:, 0],
        )

    def sample(self, steps: int, *, seed: int | None = 0) -> Sample:
        """A synthetic sequence: its states and its observations."""
        rng = generator(seed)
        path = self._chain.walk(rng.random(whole(steps, "steps")))
        drawn = self.emission.draw(path, rng)
        return Sample(self._labelled(path), drawn if self.emission.width > 1 else drawn[:, 0])

    def online(self, lag: int = 0) -> OnlineFilter:
        """A filter that takes one observation at a time, and can look `lag` steps back."""
        return OnlineFilter(self, whole(lag, "lag"))

    @cached_property
    def _chain(self) -> Chain:
        return Chain(self.start, self.transition)

    def _reading(
        self, y: Any, *, columns: Names = None, sequence: str | None = None,
        time: str | None = None, labels: Any = None,
    ) -> Reading:  # fmt: skip
        sequence, time = frames.key_columns(y, (sequence, time), (self.sequence, self.time))
        symbolic = isinstance(self.emission, Categorical)
        names = self.columns if columns is None else columns
        return Reading(symbolic, self.emission.width, names, sequence, time, labels)

    def _read(
        self, y: Any, reading: Document
    ) -> tuple[SequenceLayout, Callable[[slice, Ints], Evidence]]:
        observed = self._reading(y, **reading)(y)
        make = batcher(observed, self.emission.kind, symbols_of(self.emission), self._state)
        return observed.layout, lambda steps, starts: make(steps, starts, starts).evidence(
            self.emission
        )

    def _run(
        self, method: Callable[[Evidence, Any], Floats], y: Any, reading: Document,
        shape: tuple[int, ...], dtype: type = np.float64,
    ) -> tuple[SequenceLayout, Array, Floats]:  # fmt: skip
        layout, evidence = self._read(y, reading)
        out: Array = np.empty((layout.steps, *shape), dtype)
        logs = in_batches(method, evidence, layout, out)
        rule_out(
            layout,
            logs,
            out,
            lambda: self._chain.first_impossible(evidence(slice(None), layout.starts)),
        )
        return layout, out, logs

    def _beliefs(self, method: Callable[..., Floats], y: Any, reading: Document) -> Beliefs:
        layout, out, logs = self._run(method, y, reading, (len(self.states),))
        out = layout.restore(out)
        return Beliefs(layout=layout, log_likelihoods=logs, probabilities=out, states=self.states)

    def _labelled(self, path: Ints) -> Array:
        if all(type(state) is int and state == code for code, state in enumerate(self.states)):
            return path
        ruled_out = [None] * int(path.min(initial=0) < 0)
        return label_array([*self.states, *ruled_out])[path]  # type: ignore[list-item]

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
        if (kind := fields.pop("kind")) not in _EMISSIONS:
            raise unknown("emission", kind, _EMISSIONS)
        reading = {key: document.get(key) for key in ("states", "columns", "sequence", "time")}
        return cls(document["start"], document["transition"], _EMISSIONS[kind](**fields), **reading)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {len(self.states):,} states, {self.emission.kind} emissions>"
        )

    def __str__(self) -> str:
        names = self.columns or [f"y{i}" for i in range(self.emission.width)]
        shown = self.emission.described(names if self.columns or len(names) > 1 else ["y"])
        head = ["state", "start", *(f"to {state}" for state in self.states[:12]), *shown]
        cells = np.column_stack([self.start, self.transition[:, :12]]).round(4)
        cells = np.column_stack([cells, *shown.values()])
        rows = [[state, *row] for state, row in zip(self.states, cells.tolist())]
        return f"{repr(self)[1:-1]}\n{text.columns([head, *rows])}"
