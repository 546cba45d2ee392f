"""The options that both kinds of dynamic network take."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from beliefnet.core.types import Label
from beliefnet.network.parameters.fit import FitOptions
from beliefnet.network.parameters.priors import Prior
from beliefnet.temporal.dynamic.persistence import Declared

if TYPE_CHECKING:
    from beliefnet.network.structure.scores import Score

METHODS = ("auto", "exact", "particles")


class Sampling(NamedTuple):
    """Whether and how a question may be answered by particles."""

    method: str = "auto"
    particles: int | None = None
    seed: int | None = 0


class SearchOptions(NamedTuple):
    """The options of `DynamicNetwork.learn` that concern the arcs and their numbers."""

    hidden: Mapping[str, int | Sequence[Label]]
    constraints: Mapping[str, Any]
    score: "str | Score | None"
    method: str
    prior: Prior
    fitting: FitOptions
    declared: Declared

    @property
    def is_default(self) -> bool:
        """Whether nothing says how arcs are to be scored, or tables smoothed."""
        return self.score is None and self.prior is None and self.method == "auto"
