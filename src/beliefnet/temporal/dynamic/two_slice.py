"""A dynamic network as a checked value. `DynamicNetwork` adds the verbs that users call."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from beliefnet.core import text
from beliefnet.core.checks import whole
from beliefnet.core.errors import ModelError
from beliefnet.core.model import Model
from beliefnet.core.types import Document, Label
from beliefnet.core.variable import Variable, earlier, previous
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.table import Table

if TYPE_CHECKING:
    from beliefnet.network.network import Network


class TwoSlice(Model):
    """A distribution for each variable at the first step, and one for every later step."""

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
    time: str | None

    def __init__(
        self,
        initial: Iterable[Distribution],
        transition: Iterable[Distribution],
        *,
        sequence: str | None = None,
        time: str | None = None,
    ) -> None:
        at_first, at_later = _by_name(initial), _by_name(transition)
        at_first, at_later = at_first | at_later | at_first, at_first | at_later
        back = {previous(name): name for name in at_first}
        for name, item in at_first.items():
            if name in back:
                raise ModelError(f"{name!r} cannot be a variable: it means {back[name]!r} earlier")
            if item.states != at_later[name].states:
                raise ModelError(f"{name!r} has different states in initial and transition")
            if early := [parent for parent in item.parents if parent in back]:
                raise ModelError(
                    f"{name!r} needs an initial distribution that does not depend on {early[0]!r}"
                )
        first = BayesNet(at_first.values())
        used = {parent for item in at_later.values() for parent in item.parents}
        carried = [variable for variable in first.domain if previous(variable.name) in used]
        later = BayesNet([*at_later.values(), *map(_stand_in, carried)])
        self._set(variables=first.variables, domain=first.domain, first=first, later=later)
        self._set(initial=first.distributions, transition=tuple(at_later.values()))
        self._set(interface=tuple(v.name for v in carried), sequence=sequence, time=time)

    def states(self, name: str) -> tuple[Label, ...]:
        return self.first.states(name)

    @property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        """Every (parent, child) pair of the transition. A parent one step back ends in [t-1]."""
        return self.later.arcs

    @cached_property
    def tied(self) -> tuple[bool, ...]:
        """For each variable, whether one distribution serves every step, the first included."""
        return tuple(a == b for a, b in zip(self.initial, self.transition))

    @cached_property
    def free_parameters(self) -> int:
        own = [(self.first, item) for item, tied in zip(self.initial, self.tied) if not tied]
        own += [(self.later, item) for item in self.transition]
        return sum(item.free_parameters(net.parent_variables(item.name)) for net, item in own)

    def unroll(self, steps: int) -> "Network":
        """The ordinary network over this many steps, with variables "X[0]", "X[1]" and so on."""
        from beliefnet.network.network import Network

        unrolled = []
        for step in range(whole(steps, "steps", 1)):
            names = {name: f"{name}[{step}]" for name in self.variables}
            names |= {previous(name): f"{name}[{step - 1}]" for name in self.interface}
            unrolled += [d.renamed(names) for d in (self.transition if step else self.initial)]
        return Network(unrolled)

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


def _by_name(distributions: Iterable[Distribution]) -> dict[str, Distribution]:
    found: dict[str, Distribution] = {}
    for item in distributions:
        if not isinstance(item, Distribution):
            raise ModelError(f"a dynamic network is made of Tables and their kin, not of {item!r}")
        if item.name in found:
            raise ModelError(f"the variable {item.name!r} appears twice")
        found[item.name] = item
    return found


def _stand_in(variable: Variable) -> Table:
    size = len(variable.states)
    return Table(previous(variable.name), earlier(variable), np.full(size, 1 / size))
