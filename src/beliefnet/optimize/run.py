"""The state of the search from one start."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.types import Document, Floats


class Iterate(NamedTuple):
    """Parameters that were accepted, and the vector that the pass at them gave."""

    point: Floats
    result: Floats
    """The parameters after an M-step, or the gradient."""


@dataclass
class Run:
    """All that a driver needs to go on."""

    start: Floats
    history: list[Iterate] = field(default_factory=list)
    """The last few accepted iterates, newest first."""
    trace: list[float] = field(default_factory=list)
    """The objective at every accepted iterate, oldest first."""
    passes: int = 0
    converged: bool = False
    dropped: bool = False
    accelerate: bool = False
    """Whether EM tries an Anderson step next."""
    damping: float = 1e-3
    """How short those steps are kept; this falls while they succeed."""
    extra: list[Any] | None = None
    """Whatever else the pass at the newest iterate returned. It is not saved."""

    @property
    def point(self) -> Floats:
        """The best parameters so far."""
        return self.history[0].point if self.history else self.start

    @property
    def objective(self) -> float:
        return self.trace[-1] if self.trace else -math.inf

    @property
    def active(self) -> bool:
        return not (self.converged or self.dropped)

    def to_dict(self) -> Document:
        vectors = [vector for iterate in self.history for vector in iterate] or [self.start]
        return {
            "points": [vector.tolist() for vector in vectors],
            "trace": self.trace,
            "passes": self.passes,
            "converged": self.converged,
            "dropped": self.dropped,
            "leaping": self.accelerate,
            "damping": self.damping,
        }

    @classmethod
    def from_dict(cls, document: Document) -> "Run":
        fields = dict(document)
        vectors = [np.array(vector, float) for vector in fields.pop("points")]
        history = list(map(Iterate, vectors[::2], vectors[1::2]))
        return cls(vectors[0], history, accelerate=fields.pop("leaping"), **fields)
