"""The two-slice temporal Bayesian network (2TBN): as networks, and as engines."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from beliefnet.core import text
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import ModelError
from beliefnet.core.graph import Parents
from beliefnet.core.types import Codes, Floats, Ints, Label
from beliefnet.core.variable import Variable, earlier, previous
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.table import Table
from beliefnet.inference.approximate.sampling import Sampler
from beliefnet.inference.exact.engine import Engine
from beliefnet.network.base import QueryableNet
from beliefnet.temporal.dynamic.history import History
from beliefnet.temporal.dynamic.persistence import labelled, traits_of

_WIDEST = 40  # characters of a printed list of states


class TwoSlice:
    """A distribution for each variable at the first step, and one for every later step."""

    def __init__(
        self,
        initial: Iterable[Distribution],
        transition: Iterable[Distribution],
        ends: Mapping[str, Sequence[Label]] | None = None,
        history: History | None = None,
    ) -> None:
        at_first, at_later = _by_name(initial), _by_name(transition)
        at_later = at_first | at_later
        at_first = at_later | at_first
        _check_steps(at_first, at_later)
        used = {parent for item in at_later.values() for parent in item.parents}
        self.first = QueryableNet(at_first.values())
        carried = [variable for variable in self.first.domain if previous(variable.name) in used]
        given = [*map(earlier, carried), *(history.inputs if history else ())]
        self.later = QueryableNet([*at_later.values(), *map(stand_in, given)])
        """The variables, then *stand-ins*: the interface one step back, and any inputs."""
        self.initial = self.first.distributions
        self.transition = self.later.distributions[: len(at_later)]
        self.interface = tuple(variable.name for variable in carried)
        self.history = history
        self.event_log = None if history is None or history.step else history
        """The `history`, if steps are events with waits between them."""
        self.tabular = not (self.later.numeric or history)
        self.traits = traits_of(self.transition)
        self.ends = {
            name: [*map(self.first.variable(name).code, states)]
            for name, states in (ends or {}).items()
        }
        """The codes of the states after which the `mortal` variables have no values."""
        self.end_labels = labelled(self.ends, self.first.domain)
        self.mortal = [n for n in self.first.variables if n not in {*self.traits, *self.ends}]

    @cached_property
    def tied(self) -> tuple[bool, ...]:
        return tuple(a == b for a, b in zip(self.initial, self.transition))

    @cached_property
    def free_parameters(self) -> int:
        own = [(self.first, item) for item, tied in zip(self.initial, self.tied) if not tied]
        own += [(self.later, item) for item in self.transition]
        return sum(item.free_parameters(net.parent_variables(item.name)) for net, item in own)

    def at_step(self, step: int) -> list[Distribution]:
        """One step of the unrolled network."""
        names = {name: f"{name}[{step}]" for name in self.first.variables}
        names |= {previous(name): f"{name}[{step - 1}]" for name in self.interface}
        return [item.renamed(names) for item in (self.transition if step else self.initial)]

    def described(self) -> str:
        rows = [("variable", "states", "parents at first", "parents later")]
        for first, later in zip(self.initial, self.transition):
            states = ", ".join(map(str, first.states))
            if first.variable.numeric:
                states = ", ".join(["a number", *map(str, first.variable.words)])
            if len(states) > _WIDEST:
                states = text.counted(len(first.states), "state")
            rows.append((first.name, states, ", ".join(first.parents), ", ".join(later.parents)))
        return text.columns(rows)

    @cached_property
    def waiting(self) -> QueryableNet:
        """An event log's wait, with stand-ins for the step before it."""
        assert self.history
        before = [earlier(variable) for variable in (*self.first.domain, *self.history.inputs)]
        return QueryableNet([self.history.wait, *map(stand_in, before)])

    @cached_property
    def slices(self) -> "Slices":
        first, later = Engine(self.first.factor_graph), Engine(self.later.factor_graph)
        carried = np.array([self.first.index(name) for name in self.interface], np.int64)
        owners = np.empty(len(later.graph.values), np.int64)
        for v in range(len(self.later.domain)):
            owners[self.later.entries(v)] = v
        sizes = first.graph.sizes[: len(self.initial)]
        return Slices(first, later, sizes, carried, self.later.parent_indices, owners)


@dataclass(frozen=True)
class Slices:
    """The two slices as numbers alone, which EM changes and workers are sent.

    Both graphs begin with the model's variables, and end with any auxiliary ones. Between those,
    `later` has the stand-ins.
    """

    first: Engine
    later: Engine
    sizes: Ints
    """The number of states of each of the model's variables."""
    carried: Ints
    """The interface."""
    parents: Parents
    """Of the variables and stand-ins of `later`."""
    owners: Ints
    """For each value of `later`, the variable whose distribution it is part of."""

    def with_values(self, first: Floats, later: Floats) -> Self:
        return replace(
            self, first=self.first.with_values(first), later=self.later.with_values(later)
        )

    @cached_property
    def state_starts(self) -> Ints:
        return offsets(self.sizes)

    @cached_property
    def stand_ins(self) -> Ints:
        return len(self.sizes) + np.arange(len(self.carried))

    @cached_property
    def samplers(self) -> tuple[Sampler, Sampler]:
        return Sampler(self.first.graph), Sampler(self.later.graph, preset=self.stand_ins.tolist())

    def stand_in_logs(self, earlier: Codes) -> Floats:
        """What to add to a log evidence of `later` to condition on these codes of the interface."""
        return np.log(self.sizes[self.carried]) @ (earlier >= 0)

    def hidden_states(self, codes: Codes) -> Floats:
        """For each step, the joint states of the part of the interface that is hidden."""
        bits = np.log2(self.sizes[self.carried]) @ (codes[self.carried] < 0)
        return np.exp2(np.minimum(bits, 256)).round()


def _by_name(distributions: Iterable[Distribution]) -> dict[str, Distribution]:
    found: dict[str, Distribution] = {}
    for item in distributions:
        if not isinstance(item, Distribution):
            raise ModelError(f"a dynamic network is made of Tables and their kin, not of {item!r}")
        if item.name in found:
            raise ModelError(f"the variable {item.name!r} appears twice")
        found[item.name] = item
    return found


def _check_steps(at_first: dict[str, Distribution], at_later: dict[str, Distribution]) -> None:
    back = {previous(name): name for name in at_first}
    for name, item in at_first.items():
        if name in back:
            raise ModelError(f"{name!r} cannot be a variable: it means {back[name]!r} earlier")
        if item.states != at_later[name].states:
            raise ModelError(f"{name!r} has different states in initial and transition")
        early = [parent for parent in item.parents if parent in back]
        if early:
            raise ModelError(
                f"{name!r} needs an initial distribution that does not depend on {early[0]!r}"
            )


def stand_in(variable: Variable) -> Distribution:
    """A node for what is always given. A label's is uniform."""
    size = len(variable.states)
    if variable.numeric:
        words = {"bias": np.zeros(size), "terms": []} if variable.words else None
        return Numeric(variable.name, variable, (), 0, 0, word_scores=words)
    return Table(variable.name, variable, np.full(size, 1 / size))
