"""The dynamic network that users call."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, Self

from beliefnet.core import checks
from beliefnet.core.model import Model
from beliefnet.core.text import counted
from beliefnet.core.types import Document, Frame, Label, Names
from beliefnet.core.variable import Variable
from beliefnet.data.sequences import grid
from beliefnet.data.sequences.frames import Key, kept_keys, key_columns
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.inference.evidence import Given
from beliefnet.network.network import Network
from beliefnet.network.parameters.fit import FitOptions
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.structure.constraints import OPTIONS
from beliefnet.temporal.dynamic import verbs
from beliefnet.temporal.dynamic.history import History
from beliefnet.temporal.dynamic.mixed.online import MixedFilter
from beliefnet.temporal.dynamic.observations import StepCodes, keys_of, read_codes
from beliefnet.temporal.dynamic.options import Sampling, SearchOptions
from beliefnet.temporal.dynamic.persistence import Declared
from beliefnet.temporal.dynamic.results import Marginals, Trajectory
from beliefnet.temporal.dynamic.tabular import fitting
from beliefnet.temporal.dynamic.tabular.filtering import DynamicFilter
from beliefnet.temporal.dynamic.two_slice import TwoSlice


@checks.public
class DynamicNetwork(Model):
    """A Bayesian network that repeats at every step, with arcs from each step to the next.

    `initial` and `transition` list distributions, such as Tables, for the first step and for later
    ones. In `transition`, "X[t-1]" is X one step back. A variable that is in only one list has
    that distribution at every step.

    Observations `y` are a frame, a dict of lists, a list with a dict for each step, or a list of
    any of those for many sequences. Every method that takes them also takes `sequence` and `time`,
    the columns that split and order a frame: by default the constructor's, and False for none.

    `step` is the time between steps, as a number or a duration. By default it is that of the grid
    that a frame's times lie on, if any; with False, rows are one step apart. `ends` has the states
    after which the other variables have no values, as `{"dead": [1]}`. `history` has the inputs
    that `learn` makes from the times of an event log, or from the dates of a grid. `zone` is the
    time zone of the dates in a sample.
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
    """Any other step: the variables, then the interface one step back, then any inputs."""
    sequence: str | None
    time: Key
    step: grid.Step
    ends: Mapping[str, Sequence[Label]]
    history: History | None
    zone: str | None
    _net: TwoSlice

    def __init__(
        self,
        initial: Iterable[Distribution],
        transition: Iterable[Distribution],
        *,
        sequence: Key = None,
        time: Key = None,
        step: Any = None,
        ends: Mapping[str, Sequence[Label]] | None = None,
        history: History | None = None,
        zone: str | None = None,
    ) -> None:
        net = TwoSlice(initial, transition, ends, history)
        self._set(step=grid.checked_step(step), ends=net.end_labels)
        self._set(_net=net, first=net.first, later=net.later, interface=net.interface)
        self._set(initial=net.initial, transition=net.transition)
        self._set(variables=net.first.variables, domain=net.first.domain)
        sequence, time = key_columns(None, (sequence, time))
        self._set(sequence=sequence, time=time, history=history)
        self._set(zone=history.zone if history else zone)

    def states(self, name: str) -> tuple[Label, ...]:
        """The states of the variable with this `name`."""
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
        """Of both slices. A distribution that serves every step counts once."""
        return self._net.free_parameters

    def unroll(self, steps: int) -> Network:
        """The ordinary network over so many `steps`, with variables "X[0]", "X[1]" and so on."""
        return verbs.unroll(self._net, checks.whole(steps, "steps", 1))

    def filter(
        self,
        y: Any,
        *,
        method: str = "auto",
        particles: int | None = None,
        seed: int | None = 0,
        sequence: Key = None,
        time: Key = None,
    ) -> Marginals:
        """P(variable | the observations up to that step), for every variable and step.

        - `y`: the observations, in any form that the class lists.
        - `method`: "exact", "particles", or "auto", which is exact while that is affordable.
        - `particles`: how many there are for each step, where they are used.
        - `seed`: of their random numbers.
        - `sequence`, `time`: the columns that split and order a frame.
        """
        observed = self._read(y, sequence, time)
        return verbs.filtered(self._net, observed, Sampling(method, particles, seed))

    def predict(
        self,
        y: Any,
        *,
        method: str = "auto",
        particles: int | None = None,
        seed: int | None = 0,
        sequence: Key = None,
        time: Key = None,
    ) -> Marginals:
        """P(variable | the earlier steps, and an event's own time), at each step. See `filter`."""
        observed = self._read(y, sequence, time)
        return verbs.predict(self._net, observed, Sampling(method, particles, seed))

    def smooth(
        self,
        y: Any,
        *,
        particles: int | None = None,
        seed: int | None = 0,
        sequence: Key = None,
        time: Key = None,
    ) -> Marginals:
        """P(variable | all the observations), for every variable and step.

        The arguments are as for `filter`. Only gaps among numbers take `particles`.
        """
        observed = self._read(y, sequence, time)
        return verbs.smooth(self._net, observed, Sampling("auto", particles, seed))

    def decode(self, y: Any, *, sequence: Key = None, time: Key = None) -> Trajectory:
        """The most probable trajectory: the states of all that is not observed, taken together.

        The arguments are as for `filter`. Where gaps among numbers take particles, each label gets
        its own most probable state.
        """
        return verbs.decode(self._net, self._read(y, sequence, time))

    def log_likelihood(self, y: Any, *, sequence: Key = None, time: Key = None) -> float:
        """log P(all the observations), given the times; -inf if the model rules them out.

        It is exact, but for gaps in a network with numbers, which are sampled. The arguments are as
        for `filter`.
        """
        return verbs.log_likelihood(self._net, self._read(y, sequence, time))

    def forecast(
        self,
        y: Any,
        steps: int = 1,
        *,
        do: Given | None = None,
        method: str = "auto",
        particles: int | None = None,
        seed: int | None = 0,
        sequence: Key = None,
        time: Key = None,
    ) -> Marginals:
        """Every variable at the `steps` steps after each sequence. See `filter`.

        `do` sets variables in those steps: to one value, or to a list with one for each step.
        """
        steps = checks.whole(steps, "steps")
        observed = self._read(y, sequence, time)
        sampling = Sampling(method, particles, seed)
        return verbs.forecast(self._net, observed, steps, self.step, do, sampling)

    def anomalies(
        self, y: Any, period: Any = "1d", *, sequence: Key = None, time: Key = None
    ) -> Frame:
        """For each sequence and period of an event log: its start, `events` and `score`.

        The score is how much more surprising its events and waits are than expected, in deviations.
        `period` is a duration such as "6h", or a number if the times are. The other arguments are
        as for `filter`.
        """
        from beliefnet.temporal.dynamic.mixed.unusual import unusual_periods

        return unusual_periods(self._net, self._read(y, sequence, time), period)

    def online(
        self, *, method: str = "auto", particles: int | None = None, seed: int | None = 0
    ) -> DynamicFilter | MixedFilter:
        """A filter that takes one step's observations at a time. See `filter`."""
        return verbs.online(self._net, Sampling(method, particles, seed))

    def sample(self, steps: int, *, sequences: int | None = None, seed: int | None = 0) -> Frame:
        """A synthetic sequence as a Polars frame; or several, numbered in a sequence column.

        It has the model's own sequence and time columns, if any, so that the model can read it.

        - `steps`: the length of each sequence.
        - `sequences`: how many to draw.
        - `seed`: of the random numbers.
        """
        keys = self.sequence, self.time
        return verbs.sample(self._net, steps, sequences, seed, *keys, self.step, self.zone)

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

        A learned number that follows itself is made as wide as its errors on the latest steps ask,
        so its likelihood on `y` itself may fall.

        - `y`, `sequence`, `time`: as for `filter`.
        - `prior`: the count added to each cell of a table, by default one case for each row. Zeros
          get none, and stay zeros.
        - `fixed`: variables that keep their distributions.
        - `max_iter`, `tol`: the most passes from a start, and the relative gain that ends them.
        - `restarts`: starts to try, for a network of labels alone; 5 if some are hidden.
        - `seed`: of those starts, and of any particles.
        """
        options = FitOptions("em", max_iter, tol, restarts, seed)
        given, own = (sequence, time), (self.sequence, self.time)
        keys = keys_of(y, self.variables, given, own)
        if self._net.tabular:
            batches = fitting.read_batches(y, self.domain, *keys, self.step)
            net, report = fitting.fit(self._net, batches, options, prior, checks.names(fixed))
        else:
            from beliefnet.temporal.dynamic.mixed.fitting import fit

            observed = read_codes(y, self.domain, *keys, self.step)
            net, report = fit(self._net, observed, options, prior, checks.names(fixed))
        kept: Document = {"step": self.step, "ends": self.ends, "history": net.history}
        kept |= kept_keys(given, own) | {"zone": self.zone}
        return type(self)(net.initial, net.transition, **kept).with_report(report)

    @classmethod
    def learn(
        cls,
        y: Frame,
        *,
        sequence: Key = None,
        time: Key = None,
        step: Any = None,
        events: bool | None = None,
        traits: Names = None,
        absorbing: Mapping[str, Any] | None = None,
        hidden: Mapping[str, int | Sequence[Label]] | None = None,
        ignore: Names = (),
        states: Mapping[str, Sequence[Label]] | None = None,
        bins: Any = None,
        numeric: Names = (),
        score: Any = None,
        search: str = "auto",
        prior: Prior = None,
        max_iter: int = 500,
        tol: float = 1e-8,
        seed: int | None = 0,
        **constraints: Any,
    ) -> Self:
        """Arcs and numbers from a frame, or a list of frames.

        - `y`: the table, or the path of a file.
        - `sequence`, `time`: the columns that split and order it.
        - `step`: puts uneven times on a grid. Without it, such a table is an event log, whose
          hours, waits and earlier events become inputs.
        - `events`: whether it is an event log, whatever the times.
        - `traits`: variables that never change; by default, found in the data.
        - `absorbing`: states that are never left, as `{"dead": 1}`; by default, found likewise.
        - `hidden`: variables to add, each with a number of states or their labels.
        - `ignore`, `states`, `bins`, `numeric`, `score`, `search`: as for `beliefnet.learn`.
        - `prior`, `max_iter`, `tol`, `seed`: as for `fit`.
        - `constraints`: `required`, `forbidden`, `tiers`, `candidates` and `max_parents`, as for
          `beliefnet.learn`. Write "X[t-1]" for the step before.
        """
        from beliefnet.temporal.dynamic.learning import Reading, learn

        keywords = [*OPTIONS, *inspect.getfullargspec(inspect.unwrap(cls.learn)).kwonlyargs]
        checks.keywords(constraints, keywords, "DynamicNetwork.learn")
        stopping = FitOptions("em", max_iter, tol, 1, seed)
        known = Declared(None if traits is None else checks.names(traits), absorbing)
        options = SearchOptions(hidden or {}, constraints, score, search, prior, stopping, known)
        sequence, time = key_columns(y, (sequence, time))
        step = grid.checked_step(step)
        ignore, numeric = checks.names(ignore), checks.names(numeric)
        reading = Reading(sequence, time, step, events, ignore, states or {}, bins, numeric)
        net, step, zone, report = learn(y, reading, options)
        timing: Document = {"sequence": sequence, "time": time, "step": step, "zone": zone}
        timing["history"] = net.history
        return cls(net.initial, net.transition, ends=net.end_labels, **timing).with_report(report)

    def _read(self, y: Any, sequence: Key, time: Key) -> StepCodes:
        keys = keys_of(y, self.variables, (sequence, time), (self.sequence, self.time))
        return read_codes(y, self.domain, *keys, self.step)

    def to_dict(self) -> Document:
        step = self.step
        return {
            "initial": [item.to_dict() for item in self.initial],
            "transition": [item.to_dict() for item in self.transition],
            "sequence": self.sequence,
            "time": self.time,
            "step": f"{step.total_seconds():f}s" if isinstance(step, timedelta) else step,
            "zone": self.zone,
            "ends": self.ends,
            "history": self.history and self.history.to_dict(),
        }

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        initial = map(Distribution.from_dict, document["initial"])
        transition = map(Distribution.from_dict, document["transition"])
        kept = {key: document.get(key) for key in ("sequence", "time", "zone", "ends")}
        history = History.from_dict(document["history"]) if document.get("history") else None
        return cls(initial, transition, step=document.get("step", False), history=history, **kept)

    def __repr__(self) -> str:
        size = counted(len(self.variables), "variable")
        return f"<{type(self).__name__}: {size}, {len(self.interface):,} in the interface>"

    def __str__(self) -> str:
        return f"{repr(self)[1:-1]}\n{self._net.described()}"
