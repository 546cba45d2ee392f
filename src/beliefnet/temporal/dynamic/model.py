"""The dynamic network that users call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from beliefnet.core import checks, threads
from beliefnet.core.checks import whole
from beliefnet.core.errors import DataError, ImpossibleEvidence, TooLarge, warn
from beliefnet.core.labels import label_array
from beliefnet.core.types import MISSING, Array, Codes, Floats, Frame, Label
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.sequences import frames as reading
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.network.parameters.priors import Prior
from beliefnet.temporal.dynamic import fitting
from beliefnet.temporal.dynamic.as_hmm import Lowered
from beliefnet.temporal.dynamic.fitting import Piece, route
from beliefnet.temporal.dynamic.particles import Mover
from beliefnet.temporal.dynamic.results import Marginals, Trajectory
from beliefnet.temporal.dynamic.slices import Slices, is_step, read_codes
from beliefnet.temporal.dynamic.stepwise import Stepper
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.hmm.chain import BATCH
from beliefnet.temporal.results import rule_out

PARTICLES = 10_000


class DynamicNetwork(TwoSlice):
    """A Bayesian network that repeats at every step, with arcs from each step to the next.

    `initial` and `transition` list distributions, such as Tables, for the first step and for later
    ones. In `transition`, "X[t-1]" is X one step back. A variable that is in only one list has
    that distribution at every step.

    Observations `y` are a frame, a dict of lists, a list with a dict for each step, or a list of
    any of those for many sequences. Every method that takes them also takes `sequence` and `time`,
    the columns that split and order a frame; the constructor's are the default.
    """

    def filter(
        self, y: Any, *, method: str = "auto", particles: int = PARTICLES, seed: int | None = 0,
        **keys: str | None,
    ) -> Marginals:  # fmt: skip
        """P(variable | the observations up to that step), for every variable and step.

        `method` is "exact", "particles", or "auto": exact while that is affordable.
        """
        return self._filter(*self._read(y, **keys), method, particles, seed)

    def smooth(self, y: Any, **keys: str | None) -> Marginals:
        """P(variable | all the observations), for every variable and step."""
        codes, layout = self._read(y, **keys)
        out = np.empty((layout.steps, self._slices.state_starts[-1]))
        logs = self._in_batches(
            lambda way, rows: way.smooth(self._slices, out[rows]), codes, layout
        )
        return self._marginals(codes, layout, logs, out)

    def decode(self, y: Any, **keys: str | None) -> Trajectory:
        """The most probable trajectory: the states of all that is not observed, taken together."""
        codes, layout = self._read(y, **keys)
        out = np.empty(codes.shape[::-1], np.int16)
        logs = self._in_batches(
            lambda way, rows: way.decode(self._slices, out[rows]), codes, layout
        )
        rule_out(layout, logs, out)
        blank: list[Any] = [None] * int(np.isinf(logs).any())
        columns = zip(self.domain, layout.restore(out).T)
        path = {v.name: label_array([*v.states, *blank])[column] for v, column in columns}
        return Trajectory(layout=layout, path=path, log_probabilities=logs)

    def log_likelihood(self, y: Any, **keys: str | None) -> float:
        """log P(all the observations), exactly; -inf if the model rules them out."""
        codes, layout = self._read(y, **keys)
        logs = self._in_batches(lambda way, _: way.log_likelihoods(self._slices), codes, layout)
        return float(logs.sum())

    def forecast(
        self, y: Any, steps: int = 1, *, method: str = "auto", particles: int = PARTICLES,
        seed: int | None = 0, **keys: str | None,
    ) -> Marginals:  # fmt: skip
        """Every variable at the `steps` steps after each sequence. See `filter`."""
        codes, layout = self._read(y, **keys)
        ends = layout.starts[1:].repeat(steps := whole(steps, "steps"))
        longer = replace(SequenceLayout.of(layout.lengths + steps), names=layout.names)
        found = self._filter(
            np.insert(codes, ends, MISSING, axis=1), longer, method, particles, seed
        )
        ahead = {name: p[ends + np.arange(len(ends))] for name, p in found.probabilities.items()}
        return replace(
            found, probabilities=ahead, layout=replace(longer, starts=longer.starts - layout.starts)
        )

    def sample(self, steps: int, *, sequences: int | None = None, seed: int | None = 0) -> Frame:
        """A synthetic sequence as a Polars frame; or several, numbered in a sequence column."""
        import polars as pl

        from beliefnet.data.columns.decoding import decode

        many = 1 if sequences is None else whole(sequences, "sequences", 1)
        steps = whole(steps, "steps")
        table = decode(self.domain, Mover(self._slices, seed).sample(steps, many))
        if sequences is None:
            return table
        if (name := self.sequence or "sequence") in self.variables:
            raise DataError(f"{name!r} is a variable, so give the model another `sequence` column")
        return table.insert_column(0, pl.Series(name, np.arange(many).repeat(steps)))

    def online(
        self, *, method: str = "auto", particles: int = PARTICLES, seed: int | None = 0
    ) -> "OnlineFilter":
        """A filter that takes one step's observations at a time. See `filter`."""
        return OnlineFilter(self.domain, Stepper(self._slices, method, particles, seed))

    def fit(
        self,
        y: Any,
        *,
        prior: Prior = None,
        fixed: Iterable[str] = (),
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int | None = None,
        seed: int = 0,
        sequence: str | None = None,
        time: str | None = None,
    ) -> Self:
        """New numbers for the same arcs, by EM. Variables with no column are hidden.

        Zeros in tables stay zeros. `prior` is the count added to every other cell, by default one
        case for each row. The variables in `fixed` keep their distributions.
        """
        keys = reading.key_columns(y, (sequence, time), (self.sequence, self.time))
        if (tables := reading.on_cluster(y, keys[0])) is not None:
            pieces = tables.map(_piece, self.domain, *keys)
        else:
            pieces = Chunks(piece for _, piece in _pieces(*read_codes(y, self.domain, *keys)))
        model = type(self)(
            self.initial,
            self.transition,
            sequence=keys[0] or self.sequence,
            time=keys[1] or self.time,
        )
        return fitting.fit(
            model,
            pieces,
            prior=prior,
            fixed=fixed,
            max_iter=max_iter,
            tol=tol,
            restarts=restarts,
            seed=seed,
        )

    @classmethod
    def learn(
        cls,
        y: Frame,
        *,
        sequence: str | None = None,
        time: str | None = None,
        hidden: Mapping[str, int | Sequence[Label]] | None = None,
        ignore: Iterable[str] = (),
        states: Mapping[str, Sequence[Label]] | None = None,
        bins: Any = None,
        score: str = "bic",
        search: str = "auto",
        prior: Prior = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        seed: int = 0,
        **constraints: Any,
    ) -> Self:
        """Arcs and numbers from a frame, or a list of frames.

        `hidden` adds variables that are never observed, each with a number of states or their
        labels. `constraints` are `required`, `forbidden`, `tiers`, `candidates` and `max_parents`;
        they and the other options are those of `beliefnet.learn`.
        """
        from beliefnet.data.encoding import discover
        from beliefnet.temporal.dynamic.structure import Learner, hidden_variables

        if not reading.is_frame(y):
            raise DataError("a dynamic network is learned from a frame, or a list of frames")
        table, layout = reading.arrange(y, sequence, time)
        keys = [key for key in (sequence, time) if key is not None]
        data = discover(table, ignore=[*checks.names(ignore), *keys], states=states, bins=bins)
        learner = Learner(
            data.variables, hidden_variables(hidden or {}), data.collect().codes, layout,
            score, search, seed, **constraints,
        )  # fmt: skip
        model = learner.learn(
            partial(cls, sequence=sequence, time=time), prior, max_iter=max_iter, tol=tol
        )
        assert model.report is not None
        return model.with_report(replace(model.report, notes=(*data.notes, *model.report.notes)))

    @cached_property
    def _slices(self) -> Slices:
        return Slices.of(self)

    def _read(
        self, y: Any, sequence: str | None = None, time: str | None = None
    ) -> tuple[Codes, SequenceLayout]:
        keys = reading.key_columns(y, (sequence, time), (self.sequence, self.time))
        return read_codes(y, self.domain, *keys)

    def _in_batches(
        self, run: Callable[[Any, slice], Floats], codes: Codes, layout: SequenceLayout
    ) -> Floats:
        found = threads.in_order(
            lambda job: run(route(job[1], self._slices), job[0]), _pieces(codes, layout)
        )
        return np.concatenate([np.empty(0), *found])

    def _filter(
        self, codes: Codes, layout: SequenceLayout, method: str, particles: int, seed: int | None
    ) -> Marginals:
        slices, logs = self._slices, [np.empty(0)]
        stepper = Stepper(slices, method, particles, seed)
        out = np.empty((layout.steps, slices.state_starts[-1]))
        for rows, piece in _pieces(codes, layout):
            if method != "particles" and isinstance(way := route(piece, slices), Lowered):
                with suppress(TooLarge):  # a single slice may be too much for the engine
                    logs.append(way.filter(slices, out[rows]))
                    continue
            logs.append(stepper.filter(*piece, out[rows]))
        found = self._marginals(codes, layout, np.concatenate(logs), out)
        found = replace(found, effective_particles=stepper.effective)
        if not found.exact and method == "auto":
            warn(_APPROXIMATE)
        return found

    def _marginals(
        self, codes: Codes, layout: SequenceLayout, logs: Floats, out: Floats
    ) -> Marginals:
        parts = _by_variable(self.domain, codes, out)
        rule_out(layout, logs, out)
        probabilities = {name: layout.restore(part) for name, part in parts.items()}
        return Marginals(
            layout=layout, log_likelihoods=logs, probabilities=probabilities, domain=self.domain
        )


_APPROXIMATE = "exact filtering would cost too much, so the answer is approximate, from particles"


class OnlineFilter:
    """The belief in a dynamic network's present step, in memory that does not grow."""

    def __init__(self, domain: Sequence[Variable], stepper: Stepper) -> None:
        self._domain, self._stepper = domain, stepper
        self.steps = 0
        self.log_likelihood = 0.0

    @property
    def exact(self) -> bool:
        """False once particles have been used."""
        return self._stepper.effective == np.inf

    def update(self, observation: Mapping[str, Any] | None = None) -> dict[str, Floats]:
        """Take the next step's observations, and return the distribution of each variable."""
        if not is_step(observation):
            raise DataError("an update takes one step: a dict with a state for some variables")
        codes, exact = read_codes([observation], self._domain, None, None)[0], self.exact
        log_evidence, marginals = self._stepper.update(codes[:, 0])
        if log_evidence == -np.inf:
            raise ImpossibleEvidence(f"{observation!r} has probability zero at step {self.steps}")
        if exact and not self.exact and self._stepper.method == "auto":
            warn(_APPROXIMATE)
        self.steps, self.log_likelihood = self.steps + 1, self.log_likelihood + log_evidence
        return {
            name: part[0]
            for name, part in _by_variable(self._domain, codes, marginals[None]).items()
        }


def _by_variable(domain: Sequence[Variable], codes: Codes, out: Floats) -> dict[str, Array]:
    """Each variable's columns of `out`, with certainty written in where it is observed."""
    parts, used = {}, 0
    for variable, seen in zip(domain, codes[:, :, None]):
        parts[variable.name] = part = out[:, used : (used := used + len(variable.states))]
        np.copyto(part, seen == np.arange(part.shape[1]), where=seen >= 0)
    return parts


def _pieces(codes: Codes, layout: SequenceLayout) -> list[tuple[slice, Piece]]:
    return [
        (rows, Piece(np.ascontiguousarray(codes[:, rows]), starts))
        for rows, starts in layout.batches(BATCH)
    ]


def _piece(table: Frame, domain: Sequence[Variable], sequence: str, time: str | None) -> Piece:
    codes, layout = read_codes(table, domain, sequence, time)
    return Piece(codes, layout.starts)
