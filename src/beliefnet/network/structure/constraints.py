"""What the user knows about the graph before the search."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import ModelError, TooLarge, unknown
from beliefnet.core.graph import Parents, topological_order
from beliefnet.core.types import Bools, Floats, Names

Arcs = Iterable[tuple[str, str]]
OPTIONS = ("required", "forbidden", "tiers", "candidates", "max_parents")  # that users may give
MOST_VARIABLES = 5000  # searches keep a few numbers for every pair


@dataclass(frozen=True, eq=False)
class Constraints:
    """The graphs that a search may return. Both matrices are indexed [child, parent]."""

    names: tuple[str, ...]
    allowed: Bools
    required: Bools
    max_parents: int
    """The limit on each variable's parents."""
    earlier: Bools
    """Whether the parent stands in an earlier tier than the child."""

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        *,
        required: Arcs = (),
        forbidden: Arcs = (),
        tiers: Iterable[Names] = (),
        candidates: Mapping[str, Names] | None = None,
        max_parents: int | None = None,
        siblings: Iterable[Names] = (),
        left_out: Iterable[str] = (),
    ) -> "Constraints":
        """Check the constraints against the variables and against each other.

        `siblings` are the children of each hidden variable, which get no arcs among them.
        `left_out` are the table's other columns.
        """
        size = len(names)
        if size > MOST_VARIABLES:
            raise TooLarge(
                f"a search takes at most {MOST_VARIABLES:,} variables, not {size:,}; "
                "leave some columns out"
            )
        most = size if max_parents is None else checks.whole(max_parents, "max_parents")
        index = NameIndex(names, left_out)
        later = index.against_tiers(tiers)
        rules = {
            "is also forbidden": index.arcs(forbidden, "a forbidden arc"),
            "points to an earlier tier": later,
            "is not among the candidates": index.not_candidates(candidates or {}),
            "joins two children of a hidden variable": index.among(siblings),
        }
        needed = index.arcs(required, "a required arc", needed=True)
        allowed = ~np.any([np.eye(size, dtype=np.bool_), *rules.values()], axis=0)
        constraints = cls(tuple(names), allowed, needed, most, later.T)
        for reason, banned in rules.items():
            constraints.refuse(needed & banned, "the required arc {} " + reason)
        constraints._check(needed, "the required arcs")
        return constraints

    def first_graph(self, start: Parents | None = None) -> Bools:
        """The required arcs, with those of a starting graph."""
        arcs = self.required.copy()
        if start is not None:
            for child, parents in enumerate(start):
                arcs[child, list(parents)] = True
            self._check(arcs, "the starting graph and the required arcs")
            self.refuse(arcs & ~self.allowed, "the starting arc {} is not allowed")
        return arcs

    def order(self, arcs: Bools, affinity: Floats | None = None) -> list[int]:
        """The variables in their own order, but with parents and earlier tiers first.

        With `affinity`, the next is the closest to any before it, as in Prim's algorithm.
        """
        before, closeness = arcs | self.earlier, np.zeros(len(arcs))
        waiting, order = before.sum(axis=1), []
        for _ in self.names:
            ready = waiting == 0
            if not ready.any():  # a path through variables in no tier leads to an earlier tier
                ready = (waiting > 0) & ~arcs[:, waiting > 0].any(axis=1)
            order.append(int((ready if affinity is None else ready * (1 + closeness)).argmax()))
            if affinity is not None:
                closeness = np.maximum(closeness, affinity[order[-1]])
            waiting -= before[:, order[-1]]
            waiting[order[-1]] = -1
        return order

    def refuse(self, offending: Bools, message: str) -> None:
        """Name the first of these arcs in an error, if there are any."""
        if offending.any():
            child, parent = np.argwhere(offending)[0]
            raise ModelError(message.format(f"{self.names[parent]!r} -> {self.names[child]!r}"))

    def _check(self, arcs: Bools, what: str) -> None:
        if not arcs.any():
            return
        try:
            topological_order(parents_of(arcs), self.names)
        except ModelError as error:
            raise ModelError(f"in {what}, {error}") from None
        child = arcs.sum(axis=1).argmax()
        if arcs[child].sum() > self.max_parents:
            raise ModelError(
                f"{what} give {self.names[child]!r} more parents ({arcs[child].sum()}) "
                f"than max_parents allows ({self.max_parents})"
            )


def parents_of(arcs: Bools) -> tuple[tuple[int, ...], ...]:
    """A [child, parent] matrix as the parents of each variable."""
    return tuple(tuple(row.nonzero()[0].tolist()) for row in arcs)


class NameIndex:
    """Turns what users write about variables into positions and [child, parent] matrices.

    A column that was `left_out` of the model may be named in a restriction, to no effect.
    """

    def __init__(self, names: Sequence[str], left_out: Iterable[str] = ()) -> None:
        self._places = {name: i for i, name in enumerate(names)}
        self._left_out = set(left_out)

    def locate(self, names: Any, where: str, needed: bool = False) -> list[int]:
        """The positions of one name or of several. Those `needed` must be in the model."""
        names = checks.names(names)
        for name in names:
            if name not in self._places and name not in self._left_out:
                raise unknown("variable", name, self._places, where)
            if name not in self._places and needed:
                raise ModelError(f"{name!r} is {where}, but that column is left out of the model")
        return [self._places[name] for name in names if name in self._places]

    def arcs(self, arcs: Arcs, what: str, needed: bool = False) -> Bools:
        matrix = self._empty()
        for arc in [arcs] if isinstance(arcs, str) or not isinstance(arcs, Iterable) else arcs:
            if not isinstance(arc, tuple | list | np.ndarray) or len(arc) != 2:
                raise ModelError(f"{what} must be a (parent, child) pair, not {arc!r}")
            parent, child = (self.locate(str(end), f"in {what}", needed) for end in arc)
            matrix[child, parent] = True
        return matrix

    def against_tiers(self, tiers: Iterable[Names]) -> Bools:
        if isinstance(tiers, str | Mapping | Set) or not isinstance(tiers, Iterable):
            raise ModelError(f"tiers or an order must be a list, first to last, not {tiers!r}")
        level = np.full(len(self._places), np.nan)  # a variable in no tier compares false with all
        for number, tier in enumerate(tiers):
            for v in self.locate(tier, "in the tiers or order"):
                if level[v] < number:
                    name = list(self._places)[v]
                    raise ModelError(f"{name!r} stands twice in the tiers or order")
                level[v] = number
        return level[:, None] < level

    def not_candidates(self, candidates: Mapping[str, Names]) -> Bools:
        if not isinstance(candidates, Mapping):
            raise ModelError('candidates must map a child to its parents: {"C": ["A", "B"]}')
        banned = self._empty()
        for name, parents in candidates.items():
            child = self.locate(name, "in the candidates")
            above = self.locate(parents, f"among the candidates of {name!r}")
            banned[child] = True
            banned[np.ix_(child, above)] = False
        return banned

    def among(self, groups: Iterable[Names]) -> Bools:
        banned = self._empty()
        for group in groups:
            members = self.locate(group, "among the children of a hidden variable", needed=True)
            banned[np.ix_(members, members)] = True
        return banned

    def _empty(self) -> Bools:
        return np.zeros((len(self._places), len(self._places)), np.bool_)
