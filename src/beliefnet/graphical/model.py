"""What directed and undirected models share: named variables, and a factor graph."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

from beliefnet.core.errors import ModelError, unknown
from beliefnet.core.model import Model
from beliefnet.core.types import Label, Names
from beliefnet.core.variable import Variable
from beliefnet.graphical.factor_graph import FactorGraph


class GraphicalModel(Model):
    """Named variables whose joint distribution is a product of factors."""

    domain: tuple[Variable, ...]
    """Every `Variable`, in order."""
    variables: tuple[str, ...]
    """Their names."""
    _indices: dict[str, int]
    _indicators: Mapping[str, str] = MappingProxyType({})

    def __init__(self, domain: Sequence[Variable]) -> None:
        names = tuple(variable.name for variable in domain)
        indices = {name: index for index, name in enumerate(names)}
        if not names:
            raise ModelError("a model needs at least one variable")
        if len(indices) < len(names):
            raise ModelError(f"the variable {Counter(names).most_common(1)[0][0]!r} appears twice")
        self._set(domain=tuple(domain), variables=names, _indices=indices)

    @property
    @abstractmethod
    def factor_graph(self) -> FactorGraph:
        """The model as flat arrays: its variables in order, then any auxiliary ones."""

    @property
    def indicators(self) -> Mapping[str, str]:
        """For each variable whose gaps mean something, the one that says if it was observed."""
        return MappingProxyType(self._indicators)

    @cached_property
    def numeric(self) -> tuple[Variable, ...]:
        """The variables that are numbers, in order."""
        return tuple(variable for variable in self.domain if variable.numeric)

    @cached_property
    def tabular(self) -> bool:
        """Whether questions go to `factor_graph` as it is."""
        return True

    @cached_property
    def all_states(self) -> tuple[tuple[Label, ...], ...]:
        return tuple(variable.states for variable in self.domain)

    @cached_property
    def lookup(self) -> dict[str, tuple[int, dict[Label, int]]]:
        """The position and the states' codes of each variable that evidence has named so far."""
        return {}

    def index(self, name: str) -> int:
        """The position of a variable in `variables`. The number 0 means the name "0"."""
        try:
            return self._indices[name]
        except (KeyError, TypeError):
            if str(name) in self._indices:
                return self._indices[str(name)]
            raise unknown("variable", name, self.variables) from None

    def positions(self, names: Names) -> list[int]:
        """Of one name or several, each once."""
        if isinstance(names, str) or not isinstance(names, Iterable):
            return [] if names is None else [self.index(names)]
        return list(dict.fromkeys(map(self.index, names)))

    def _parents_of(self, child: str, parents: Sequence[str]) -> tuple[int, ...]:
        try:
            return tuple([self._indices[parent] for parent in parents])
        except KeyError as absent:
            error = unknown("parent", absent.args[0], self.variables, f"of {child!r}")
            raise ModelError(str(error)) from None

    def variable(self, name: str) -> Variable:
        """The `Variable` of this name, with its states, bins and title."""
        return self.domain[self.index(name)]

    def states(self, name: str) -> tuple[Label, ...]:
        """The labels of the variable of this name, in order."""
        return self.variable(name).states


def parts(items: Iterable[Any], kind: type, rule: str) -> tuple[Any, ...]:
    """The items that a model is built from, each of which must be of this kind."""
    if not isinstance(items, Iterable):
        raise ModelError(f"{rule}, given as a list")
    items = tuple(items)
    for item in items:
        if not isinstance(item, kind):
            raise ModelError(f"{rule}, not {item!r}")
    return items
