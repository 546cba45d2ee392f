"""What a network keeps of the table that it learned from, so that it can give intervals."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from beliefnet.core import arrays, checks
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Document

GROUPS = 9
"""Of a variable's rows: its first seven states and the rest, or eighths of a number; then gaps."""


@dataclass(frozen=True)
class Tendency:
    """The mean of something over the rows, and in each group of the variable that it goes with."""

    mean: float
    by: str | None = None
    means: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        means = arrays.numbers([self.mean, *self.means], "the record of the data")
        if len(means) != (1 if self.by is None else 1 + GROUPS):
            raise ModelError(f"the record of the data needs {GROUPS} means for {self.by!r}")
        object.__setattr__(self, "means", tuple(self.means))

    def blended(self, other: "Tendency", share: float) -> "Tendency":
        """With this share of the other's rows."""
        theirs = other.means if self.by and other.by == self.by else other.mean
        means = np.multiply(self.means, 1 - share) + np.multiply(theirs, share)
        return Tendency((1 - share) * self.mean + share * other.mean, self.by, (*means.tolist(),))


@dataclass(frozen=True)
class Record:
    """How much data there was, where its gaps lay, and how it was weighted. It holds no rows."""

    cases: float
    gaps: Mapping[str, Tendency] = field(default_factory=dict)
    """The share of each variable that is missing, for those that have gaps."""
    weights: tuple[Tendency, ...] = ()
    """The factors of a survey's weights."""
    edited: bool = False
    """Whether nodes have been replaced since, so that the network no longer describes the data."""

    def joined(self, other: "Record") -> "Record":
        """Of both tables. The larger one decides what gaps and weights go with."""
        if other.cases > self.cases:
            return other.joined(self)
        cases, never = self.cases + other.cases, Tendency(0.0)
        share = other.cases / cases if cases else 0.0
        gaps = {
            name: self.gaps.get(name, never).blended(other.gaps.get(name, never), share)
            for name in dict.fromkeys([*self.gaps, *other.gaps])
        }
        weights = tuple(factor.blended(Tendency(1.0), share) for factor in self.weights)
        return Record(cases, gaps, weights, self.edited or other.edited)

    def renamed(self, names: Mapping[str, str]) -> "Record":
        def follow(tendency: Tendency) -> Tendency:
            return replace(tendency, by=tendency.by and names.get(tendency.by, tendency.by))

        gaps = {names.get(name, name): follow(own) for name, own in self.gaps.items()}
        return replace(self, gaps=gaps, weights=tuple(map(follow, self.weights)))

    def to_dict(self) -> Document:
        return asdict(replace(self, gaps=dict(self.gaps)))

    @classmethod
    def from_dict(cls, document: Document) -> "Record":
        gaps = {name: Tendency(**own) for name, own in document["gaps"].items()}
        weights = tuple(Tendency(**own) for own in document["weights"])
        return cls(checks.number(document["cases"], "cases"), gaps, weights, document["edited"])
