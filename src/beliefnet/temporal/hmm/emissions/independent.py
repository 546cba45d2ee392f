"""Emissions of columns that belong to different families."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Self

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Array, Document, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.emissions.base import (
    Emission,
    FitSettings,
    Statistics,
    emission_from,
    slices_of,
)


class Independent(Emission):
    """Emissions side by side, which are independent given the state.

    The first of `members` takes the first columns, as many as its width, and so on.
    """

    kind = "independent"

    @checks.public
    def __init__(self, members: Sequence[Emission | Document]) -> None:
        given = [emission_from(item) if isinstance(item, dict) else item for item in members]
        if not all(isinstance(item, Emission) for item in given):
            raise ModelError("the members of an Independent must be emissions")
        if len({item.size for item in given}) != 1:
            raise ModelError("an Independent needs members that have the same number of states")
        flat = tuple(member for item in given for member in item.members)
        self._set(_members=flat, size=flat[0].size, width=sum(member.width for member in flat))
        self._set(discrete=all(member.discrete for member in flat))

    @property
    def members(self) -> tuple[Emission, ...]:
        return vars(self)["_members"]

    def _with_rows(self, rows: Floats) -> Iterator[tuple[Emission, Floats]]:
        for member, places in zip(self.members, slices_of(m.span for m in self.members)):
            yield member, np.ascontiguousarray(rows[:, places])

    def _with_settings(self, settings: FitSettings | None) -> Iterator[tuple[Emission, Any]]:
        for index, member in enumerate(self.members):
            yield member, settings and settings._replace(floor=settings.floor[index])

    def _cut(self, parts: Sequence[Floats]) -> list[list[Floats]]:
        left = iter(parts)
        return [list(islice(left, len(member.parts()))) for member in self.members]

    def log_likelihoods(self, rows: Floats) -> Floats:
        first, *others = (member.log_likelihoods(own) for member, own in self._with_rows(rows))
        return sum(others, first)

    def statistics(self, rows: Floats, weights: Floats) -> Any:
        return tuple(member.statistics(own, weights) for member, own in self._with_rows(rows))

    def maximised(self, statistics: Statistics, settings: FitSettings) -> Self:
        pairs: Any = zip(self._with_settings(settings), statistics)
        return type(self)([member.maximised(sums, own) for (member, own), sums in pairs])

    @classmethod
    def blank(cls, size: int, rows: Floats, settings: FitSettings) -> Self:
        raise ModelError("name a family for each column: emission={column: family, ...}")

    @classmethod
    def floor(cls, batches: Chunks[Batch], start: Self | None) -> list[Any]:
        members = () if start is None else start.members
        pairs = zip(members, slices_of(member.span for member in members))
        return [member.floor(batches.map(narrowed, places), member) for member, places in pairs]

    def parts(self) -> list[Floats]:
        return [part for member in self.members for part in member.parts()]

    def with_parts(self, parts: Sequence[Floats], settings: FitSettings | None = None) -> Self:
        pairs = zip(self._with_settings(settings), self._cut(parts))
        return type(self)([member.with_parts(some, own) for (member, own), some in pairs])

    def allows(self, parts: Sequence[Floats]) -> bool:
        return all(member.allows(own) for member, own in zip(self.members, self._cut(parts)))

    def log_prior(self, settings: FitSettings) -> float:
        return sum(member.log_prior(own) for member, own in self._with_settings(settings))

    @property
    def free_parameters(self) -> int:
        return sum(member.free_parameters for member in self.members)

    def features(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """Every column has the same say."""
        scaled = []
        for member, own in self._with_rows(rows):
            points = member.features(own, rng)
            scaled.append(points * np.sqrt(member.width / max(points.var(axis=0).sum(), 1e-300)))
        return np.hstack(scaled)

    def order(self) -> Ints:
        return self.members[0].order()

    def twins(self) -> Sequence[Hashable]:
        return list(zip(*(member.twins() for member in self.members)))

    def draw(self, states: Ints, rng: np.random.Generator) -> Array:
        return side_by_side([member.draw(states, rng) for member in self.members])

    def expected(self) -> Floats:
        return np.hstack([member.expected() for member in self.members])

    def described(self, columns: Sequence[str]) -> dict[str, Floats]:
        shown: dict[str, Floats] = {}
        for member, places in zip(self.members, slices_of(m.width for m in self.members)):
            shown |= member.described(columns[places])
        return shown

    def to_dict(self) -> Document:
        return {"members": [{"kind": member.kind} | member.to_dict() for member in self.members]}


def narrowed(batch: Batch, places: slice) -> Batch:
    """The batch with only these columns."""
    return replace(batch, rows=np.ascontiguousarray(batch.rows[:, places]))


def side_by_side(draws: Sequence[Array]) -> Array:
    """Columns as one array, in which numbers stay numbers beside text."""
    alike = len({part.dtype for part in draws}) == 1 or all(p.dtype.kind in "if" for p in draws)
    return np.hstack(draws, dtype=None if alike else object)
