"""The dynamic network that users call."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from beliefnet.core import checks, text
from beliefnet.core.errors import DataError
from beliefnet.core.model import Model
from beliefnet.core.types import Document, Frame, Label, Names
from beliefnet.core.variable import Variable
from beliefnet.data.sequences.frames import Key, kept_keys, key_columns
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.network.network import Network
from beliefnet.network.parameters.fit import FitOptions
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.structure.constraints import OPTIONS
from beliefnet.temporal.dynamic import filtering, fitting, particles, routes
from beliefnet.temporal.dynamic.filtering import DynamicFilter, StepFilter
from beliefnet.temporal.dynamic.observations import StepCodes, keys_of, read_codes
from beliefnet.temporal.dynamic.results import Marginals, Trajectory
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.results import with_keys

PARTICLES = 10_000
_BYTES_PER_DISTRIBUTION = 1000  # of Python's objects, in an unrolled network


@checks.public
class DynamicNetwork(Model):
    """A Bayesian network that repeats at every step, with arcs from each step to the next.

    `initial` and `transition` list distributions, such as Tables, for the first step and for later
    ones. In `transition`, "X[t-1]" is X one step back. A variable that is in only one list has
    that distribution at every step.

    Observations `y` are a frame, a dict of lists, a list with a dict for each step, or a list of
    any of those for many sequences. Every method that takes them also takes `sequence` and `time`,
    the columns that split and order a frame: by default the constructor's, and False for none.
    """

    kind = "dynamic-network"
    variables: tuple[str, ...]
    domain: tuple[Variable, ...]
    initial: tuple[Distribution, ...]
    transition: tuple[Distribution, ...]
    interface: tuple[str, ...]
    """The variables with a child in the next step. Given them, the past no longer matters."""
    first: BayesNet
    """The first step."""
    later: BayesNet
    """Any other step: the variables, then the interface one step back with uniform tables."""
    sequence: str | None
    time: Key
    _net: TwoSlice

    def __init__(
        self,
        initial: Iterable[Distribution],
        transition: Iterable[Distribution],
        *,
        sequence: Key = None,
        time: Key = None,
    ) -> None:
        net = TwoSlice(initial, transition)
        self._set(_net=net, first=net.first, later=net.later, interface=net.interface)
        self._set(initial=net.initial, transition=net.transition)
        self._set(variables=net.first.variables, domain=net.first.domain)
        sequence, time = key_columns(None, (sequence, time))
        self._set(sequence=sequence, time=time)

    def states(self, name: str) -> tuple[Label, ...]:
        return self.first.states(name)

    @property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        """Every (parent, child) pair of the transition. A parent one step back ends in [t-1]."""
        return self.later.arcs

    @property
    def tied(self) -> tuple[bool, ...]:
        """For each variable, whether one distribution serves every step, the first included."""
        return self._net.tied

    @property
    def free_parameters(self) -> int:
        return self._net.free_parameters

    def unroll(self, steps: int) -> Network:
        """The ordinary network over this many steps, with variables "X[0]", "X[1]" and so on."""
        steps = checks.whole(steps, "steps", 1)
        size = steps * len(self.variables) * _BYTES_PER_DISTRIBUTION
        checks.fits_in_memory(size, f"a network of {steps:,} steps")
        return Network(item for step in range(steps) for item in self._net.at_step(step))

    def filter(
        self,
        y: Any,
        *,
        method: str = "auto",
        particles: int = PARTICLES,
        seed: int | None = 0,
        sequence: Key = None,
        time: Key = None,
    ) -> Marginals:
        """P(variable | the observations up to that step), for every variable and step.

        `method` is "exact", "particles", or "auto": exact while that is affordable.
        """
        stepper = StepFilter(self._net.slices, method, particles, seed)
        return filtering.filtered(self.domain, self._read(y, sequence, time), stepper)

    def smooth(self, y: Any, *, sequence: Key = None, time: Key = None) -> Marginals:
        """P(variable | all the observations), for every variable and step."""
        observed = self._read(y, sequence, time)
        return Marginals.of(self.domain, observed, *routes.smooth(self._net.slices, observed))

    def decode(self, y: Any, *, sequence: Key = None, time: Key = None) -> Trajectory:
        """The most probable trajectory: the states of all that is not observed, taken together."""
        observed = self._read(y, sequence, time)
        return Trajectory.of(self.domain, observed, *routes.decode(self._net.slices, observed))

    def log_likelihood(self, y: Any, *, sequence: Key = None, time: Key = None) -> float:
        """log P(all the observations), exactly; -inf if the model rules them out."""
        return routes.log_likelihood(self._net.slices, self._read(y, sequence, time))

    def forecast(
        self,
        y: Any,
        steps: int = 1,
        *,
        method: str = "auto",
        particles: int = PARTICLES,
        seed: int | None = 0,
        sequence: Key = None,
        time: Key = None,
    ) -> Marginals:
        """Every variable at the `steps` steps after each sequence. See `filter`."""
        steps = checks.whole(steps, "steps")
        stepper = StepFilter(self._net.slices, method, particles, seed)
        return filtering.forecast(self.domain, self._read(y, sequence, time), steps, stepper)

    def online(
        self, *, method: str = "auto", particles: int = PARTICLES, seed: int | None = 0
    ) -> DynamicFilter:
        """A filter that takes one step's observations at a time. See `filter`."""
        return DynamicFilter(self.domain, StepFilter(self._net.slices, method, particles, seed))

    def sample(self, steps: int, *, sequences: int | None = None, seed: int | None = 0) -> Frame:
        """A synthetic sequence as a Polars frame; or several, numbered in a sequence column.

        It has the model's own sequence and time columns, if any, so that the model can read it.
        """
        from beliefnet.data.columns.decoding import decode

        steps = checks.whole(steps, "steps")
        many = 1 if sequences is None else checks.whole(sequences, "sequences", 1)
        table = decode(self.domain, particles.sample(self._net.slices, steps, many, seed))
        sequence = self.sequence or (None if sequences is None else "sequence")
        if sequence in self.variables:
            raise DataError(f"{sequence!r} is a variable; give the model another `sequence` column")
        return with_keys(table, sequence, self.time, many)

    def sample_tables(self, rows: int, *, seed: int | None = 0) -> Iterator[Frame]:
        """One sequence of `rows` steps, as `sample` draws it."""
        return iter([self.sample(rows, seed=seed)])

    def fit(
        self,
        y: Any,
        *,
        prior: Prior = None,
        fixed: Names = (),
        max_iter: int = 500,
        tol: float = 1e-8,
        restarts: int | None = None,
        seed: int | None = 0,
        sequence: Key = None,
        time: Key = None,
    ) -> Self:
        """New numbers for the same arcs, by EM. Variables with no column are hidden.

        Zeros in tables stay zeros. `prior` is the count added to every other cell, by default one
        case for each row. The variables in `fixed` keep their distributions.
        """
        options = FitOptions("em", max_iter, tol, restarts, seed)
        given, own = (sequence, time), (self.sequence, self.time)
        batches = fitting.read_batches(y, self.domain, *keys_of(y, self.variables, given, own))
        net, report = fitting.fit(self._net, batches, options, prior, checks.names(fixed))
        return type(self)(net.initial, net.transition, **kept_keys(given, own)).with_report(report)

    @classmethod
    def learn(
        cls,
        y: Frame,
        *,
        sequence: Key = None,
        time: Key = None,
        hidden: Mapping[str, int | Sequence[Label]] | None = None,
        ignore: Names = (),
        states: Mapping[str, Sequence[Label]] | None = None,
        bins: Any = None,
        score: Any = "bic",
        search: str = "auto",
        prior: Prior = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        seed: int | None = 0,
        **constraints: Any,
    ) -> Self:
        """Arcs and numbers from a frame, or a list of frames.

        `hidden` adds variables that are never observed, each with a number of states or their
        labels. `constraints` are `required`, `forbidden`, `tiers`, `candidates` and `max_parents`;
        they and the other options are those of `beliefnet.learn`.
        """
        from beliefnet.temporal.dynamic.structure import TransitionSearch, read_steps

        known = [*OPTIONS, *inspect.getfullargspec(inspect.unwrap(cls.learn)).kwonlyargs]
        checks.keywords(constraints, known, "DynamicNetwork.learn")
        options = FitOptions("em", max_iter, tol, 1, seed)
        sequence, time = key_columns(y, (sequence, time))
        steps = read_steps(y, sequence, time, checks.names(ignore), states or {}, bins, constraints)
        learner = TransitionSearch(*steps, hidden or {}, constraints, score, search, prior, options)
        net, report = learner.run()
        return cls(net.initial, net.transition, sequence=sequence, time=time).with_report(report)

    def _read(self, y: Any, sequence: Key, time: Key) -> StepCodes:
        keys = keys_of(y, self.variables, (sequence, time), (self.sequence, self.time))
        return read_codes(y, self.domain, *keys)

    def to_dict(self) -> Document:
        return {
            "initial": [item.to_dict() for item in self.initial],
            "transition": [item.to_dict() for item in self.transition],
            "sequence": self.sequence,
            "time": self.time,
        }

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        lists = (map(Distribution.from_dict, document[key]) for key in ("initial", "transition"))
        return cls(*lists, sequence=document.get("sequence"), time=document.get("time"))

    def __repr__(self) -> str:
        sizes = f"{len(self.variables):,} variables, {len(self.interface):,} in the interface"
        return f"<{type(self).__name__}: {sizes}>"

    def __str__(self) -> str:
        rows = [
            (a.name, ", ".join(map(str, a.states)), ", ".join(a.parents), ", ".join(b.parents))
            for a, b in zip(self.initial, self.transition)
        ]
        table = text.columns([("variable", "states", "parents at first", "parents later"), *rows])
        return f"{repr(self)[1:-1]}\n{table}"
