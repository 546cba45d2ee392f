"""A Markov random field as a checked value."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks
from beliefnet.core.errors import ModelError
from beliefnet.core.model import Immutable
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.graphical.model import GraphicalModel, parts


class Factor(Immutable):
    """Non-negative weights, with one axis for each of the named variables.

    - `variables`: their names.
    - `values`: the weights, with the states of each axis in order.
    """

    variables: tuple[str, ...]
    values: Floats

    @checks.public
    def __init__(self, variables: Sequence[str], values: ArrayLike) -> None:
        names = checks.names(variables)
        if len(set(names)) < len(names):
            raise ModelError(f"the factor over {list(names)} lists a variable twice")
        self._set(variables=names, values=arrays.numbers(values, f"the factor over {list(names)}"))

    def __repr__(self) -> str:
        return f"<Factor over {', '.join(self.variables) or 'nothing'}>"


class MarkovField(GraphicalModel):
    """An undirected model: the normalised product of its factors."""

    kind = "markov-network"

    @checks.public
    def __init__(
        self, variables: Iterable[Variable], factors: Iterable[Factor] | FactorGraph
    ) -> None:
        super().__init__(parts(variables, Variable, "a Markov network is over Variables"))
        if self.numeric:
            name = self.numeric[0].name
            raise ModelError(f"{name!r} is a number, and a Markov network has only labels")
        if isinstance(factors, FactorGraph):  # from a reader, which has checked it
            self._set(factor_graph=factors)
            return
        factors = parts(factors, Factor, "a Markov network is made of Factors")
        for factor in factors:
            shape = tuple(len(self.states(name)) for name in factor.variables)
            if factor.values.shape != shape:
                raise ModelError(
                    f"the factor over {list(factor.variables)} has shape "
                    f"{factor.values.shape}, not {shape}"
                )
        self._set(factors=factors)

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        """The factors, in the order given."""
        graph = self.factor_graph
        return tuple(
            Factor([self.variables[v] for v in graph.scope(f)], graph.table(f))
            for f in range(len(graph))
        )

    @cached_property
    def factor_graph(self) -> FactorGraph:
        return FactorGraph.build(
            [len(variable.states) for variable in self.domain],
            [[self.index(name) for name in factor.variables] for factor in self.factors],
            [factor.values for factor in self.factors],
            directed=False,
        )

    def to_dict(self) -> Document:
        factors = [{"variables": f.variables, "values": f.values.tolist()} for f in self.factors]
        return {"variables": [variable.to_dict() for variable in self.domain], "factors": factors}

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        variables = [Variable.from_dict(item) for item in document["variables"]]
        return cls(variables, [Factor(**item) for item in document["factors"]])
