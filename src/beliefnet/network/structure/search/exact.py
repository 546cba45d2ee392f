"""The best graph of all, by dynamic programming over sets (Silander and Myllymäki, 2006).

A set of variables is a bit mask. The helpers take one set or an array of them.
"""

from typing import Any

import numpy as np

from beliefnet.core import progress
from beliefnet.core.errors import TooLarge
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.counting.counter import NONE, FamilyBatch, families_of
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scorer import Scorer

MOST_VARIABLES = 22  # the best scores then take 370 MB
_MOST_CELLS = 5e9  # in all the tables that may have to be counted: about a minute


def exact_search(scorer: Scorer, constraints: Constraints, required: Bools) -> Bools:
    """Find each child's best parents within every set, then the best sink of every set."""
    size = len(scorer)
    if size > MOST_VARIABLES:
        raise TooLarge(
            f"exact search takes at most {MOST_VARIABLES} variables, not {size}; "
            "leave some columns out, or use the default search"
        )
    sets = np.arange(1 << size)
    members = np.bitwise_count(sets)
    levels = [sets[members == level] for level in range(size + 1)]
    best = _ParentSets(scorer, constraints).best_within(levels)
    totals, sinks = np.zeros(len(sets)), np.zeros(len(sets), np.int8)
    for level in levels[1:]:
        _best_sinks(best, level, totals, sinks)

    arcs = np.zeros_like(required)
    left = len(sets) - 1
    while left:
        child = int(sinks[left])
        left = parents = _without(left, child)
        score = best[child, _squeezed(parents, child)]
        for v in range(size):
            if best[child, _squeezed(_without(parents, v), child)] == score:
                parents = _without(parents, v)
        arcs[child] = _has(parents, np.arange(size))
    return arcs


class _ParentSets:
    """Scores the sets of parents that may be the best."""

    def __init__(self, scorer: Scorer, constraints: Constraints) -> None:
        self.scorer, self.constraints = scorer, constraints
        bits = 1 << np.arange(len(scorer))
        self.required, self.barred = constraints.required @ bits, ~constraints.allowed @ bits
        self.required_scores = scorer.families(families_of(parents_of(constraints.required)))
        self.cells = np.ones(1)
        """Of the table over each set."""
        for states in scorer.sizes[:-1]:
            self.cells = np.append(self.cells, self.cells * states)
        self.joint = np.append(0, np.full(len(self.cells) - 1, np.nan))
        """The score of a complete graph on each set, where it is known."""

    def best_within(self, levels: list[Ints]) -> Floats:
        """[child, squeezed set]: the score of the child's best parents within the set."""
        size, most_parents = len(self.scorer), self._most_parents(levels)
        best = np.full((size, 2 ** (size - 1)), -np.inf)
        children = np.arange(size)
        best[children, _squeezed(self.required, children)] = self.required_scores
        with progress.task("exact search", size * (size - 1)) as advance:
            for level, sets in enumerate(levels[1:size], 1):
                for child in range(size):
                    others = sets[~_has(sets, child)]
                    places = _squeezed(others, child)
                    floors = _inherit(best[child], places)
                    if level <= most_parents:
                        tried = self._hopeful(child, others, floors)
                        scores = self._scores(child, others[tried])
                        best[child, places[tried]] = np.maximum(floors[tried], scores)
                    advance()
        return best

    def _most_parents(self, levels: list[Ints]) -> int:
        """The size of the largest sets that are worth scoring. Refuses too much work."""
        work, most = 0.0, 0
        for most, sets in enumerate(levels[1 : self.constraints.max_parents + 1], 1):
            needed = [
                _with(sets[self._hopeful(child, sets, floor)], child)
                for child, floor in enumerate(self.required_scores)
            ]
            # A set's table serves each of its variables as the child, if the score allows.
            sharers = most + 1 if self.scorer.equivalent else 1
            work += self.cells[np.concatenate(needed)].sum() / sharers
            if not any(map(len, needed)) and most > self.constraints.required.sum(axis=1).max():
                break
        if work > _MOST_CELLS:
            raise TooLarge(
                f"exact search may have to count {work:.0e} cells, past the limit of "
                f"{_MOST_CELLS:.0e}; set max_parents, or use the default search"
            )
        return most

    def _hopeful(self, child: int, sets: Ints, floors: Floats | float) -> Bools:
        required = self.required[child]
        legal = ((sets & self.barred[child]) == 0) & ((sets & required) == required)
        return legal & (self.scorer.ceilings(child, self.cells[_with(sets, child)]) > floors)

    def _scores(self, child: int, sets: Ints) -> Floats:
        if self.scorer.equivalent:
            return self._joint(_with(sets, child)) - self._joint(sets)
        return self._counted(np.full(len(sets), child), sets)

    def _joint(self, sets: Ints) -> Floats:
        new = np.unique(sets[np.isnan(self.joint[sets])])
        if len(new):
            children, rest = _split_lowest(new)
            self.joint[new] = self._joint(rest) + self._counted(children, rest)
        return self.joint[sets]

    def _counted(self, children: Ints, sets: Ints) -> Floats:
        """Families of one size. Neighbours that differ only in their lowest parent share work."""
        size = len(self.scorer)
        extras, rest = _split_lowest(sets)
        first = np.diff(rest * size + children, prepend=-1) != 0
        members = _has(rest[first, None], np.arange(size)).nonzero()[1]
        parents = members.reshape(first.sum(), len(members) // max(first.sum(), 1))
        families = np.column_stack([children[first], parents])
        return self.scorer.exact(FamilyBatch(families, first.cumsum() - 1, extras))


def _has(sets: Any, v: Any) -> Any:
    return (sets >> v) & 1 == 1


def _with(sets: Any, v: int) -> Any:
    return sets | (1 << v)


def _without(sets: Any, v: int) -> Any:
    return sets & ~(1 << v)


def _split_lowest(sets: Ints) -> tuple[Ints, Ints]:
    """The lowest member of each set, or NONE; and the rest."""
    rest = sets & (sets - 1)
    lowest = np.bitwise_count((sets ^ rest) - 1).astype(np.int64)
    return np.where(sets, lowest, NONE), rest


def _squeezed(sets: Any, child: Any) -> Any:
    """With the child's bit taken out and the higher bits moved down, which halves the tables."""
    lower = sets & ((1 << child) - 1)
    higher = sets >> (child + 1)
    return lower | (higher << child)


_squeezed_set = kernel(inline=True)(_squeezed)


@kernel
def _inherit(best: Floats, sets: Ints) -> Floats:
    """Give each set the best score of its subsets, which are done."""
    floors = np.empty(len(sets))
    for i in range(len(sets)):
        left, floor = sets[i], best[sets[i]]
        while left:
            lowest_bit = left & -left
            floor = max(floor, best[sets[i] ^ lowest_bit])
            left ^= lowest_bit
        floors[i] = best[sets[i]] = floor
    return floors


@kernel
def _best_sinks(best: Floats, sets: Ints, totals: Floats, sinks: np.ndarray) -> None:
    """For each set: the score of its best graph, and a variable with no child in that."""
    for mask in sets:
        totals[mask] = -np.inf
        for child in range(len(best)):
            bit = 1 << child
            if mask & bit:
                total = totals[mask ^ bit] + best[child, _squeezed_set(mask, child)]
                if total >= totals[mask]:
                    totals[mask], sinks[mask] = total, child
