"""The best graph of all, by dynamic programming over sets of variables, held as bit masks."""

import numpy as np

from beliefnet.core import progress
from beliefnet.core.errors import TooLarge
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.counting.counter import NONE, FamilyBatch, padded
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scores import Scorer

MOST_VARIABLES = 22
_MOST_CELLS = 5e9  # in all the tables that may have to be counted: about a minute


def exact_search(scorer: Scorer, constraints: Constraints) -> Bools:
    """Find each child's best parents within every set, then the best last variable of every set."""
    size = len(scorer)
    if size > MOST_VARIABLES:
        raise TooLarge(
            f"exact search takes at most {MOST_VARIABLES} variables, not {size}; "
            "leave some columns out, or use the default search"
        )
    sets = np.arange(1 << size)
    members = np.bitwise_count(sets)
    levels = [sets[members == level] for level in range(size + 1)]
    best = _best_parents(scorer, constraints, levels)
    totals, last = np.zeros(len(sets)), np.zeros(len(sets), np.int8)
    for level in levels[1:]:
        _best_last(best, level, totals, last)
    arcs, left = np.zeros((size, size), np.bool_), len(sets) - 1
    while left:
        child = int(last[left])
        parents = left = left ^ 1 << child
        score = best[child, _drop(parents, child)]
        for v in range(size):
            if best[child, _drop(parents & ~(1 << v), child)] == score:
                parents &= ~(1 << v)
        arcs[child] = parents >> np.arange(size) & 1
    return arcs


def _best_parents(scorer: Scorer, constraints: Constraints, levels: list[Ints]) -> Floats:
    """[child, set without the child's bit]: the score of the best parents within the set."""
    size = len(scorer)
    bits = 1 << np.arange(size)
    required, barred = constraints.required @ bits, ~constraints.allowed @ bits
    cells = np.ones(1)  # of the table over each set
    for states in scorer.sizes[:size]:
        cells = np.append(cells, cells * states)
    least = padded([(v, *above) for v, above in enumerate(parents_of(constraints.required))])
    first = scorer.families(least)

    def hopeful(child: int, sets: Ints, floors: Floats | float) -> Bools:
        legal = (sets & barred[child] == 0) & (sets & required[child] == required[child])
        return legal & (scorer.ceilings(child, cells[sets | 1 << child]) > floors)

    work, scored = 0.0, levels[1 : constraints.max_parents + 1]
    for level, sets in enumerate(scored, 1):
        # A set's table serves each of its variables as the child, if the score allows.
        needed = [sets[hopeful(child, sets, first[child])] | 1 << child for child in range(size)]
        work += cells[np.concatenate(needed)].sum() / (level + 1 if scorer.equivalent else 1)
        if not any(map(len, needed)) and level > constraints.required.sum(axis=1).max():
            scored = scored[:level]
            break
    if work > _MOST_CELLS:
        raise TooLarge(
            f"exact search may have to count {work:.0e} cells, past the limit of "
            f"{_MOST_CELLS:.0e}; set max_parents, or use the default search"
        )

    best = np.full((size, 1 << size >> 1), -np.inf)
    best[np.arange(size), [_drop(mask, child) for child, mask in enumerate(required)]] = first
    joint = np.append(0, np.full(len(cells) - 1, np.nan))
    with progress.task("exact search", size * (size - 1)) as advance:
        for level, sets in enumerate(levels[1:size], 1):
            for child in range(size):
                others = sets[sets & 1 << child == 0]
                places = _drop(others, child)
                floors = _inherit(best[child], places)
                if level <= len(scored):
                    tried = hopeful(child, others, floors)
                    scores = _family_scores(scorer, child, others[tried], joint)
                    best[child, places[tried]] = np.maximum(floors[tried], scores)
                advance()
    return best


def _family_scores(scorer: Scorer, child: int, sets: Ints, joint: Floats) -> Floats:
    if not scorer.equivalent:
        return scorer.exact(_batch(np.full(len(sets), child), sets, len(scorer)))
    return _joint(scorer, sets | 1 << child, joint) - _joint(scorer, sets, joint)


def _joint(scorer: Scorer, sets: Ints, known: Floats) -> Floats:
    """The score of a complete graph on each set. `known` remembers them."""
    new = np.unique(sets[np.isnan(known[sets])])
    if len(new):
        rest = new & new - 1
        children = np.bitwise_count((new ^ rest) - 1).astype(np.int64)
        known[new] = _joint(scorer, rest, known) + scorer.exact(_batch(children, rest, len(scorer)))
    return known[sets]


def _batch(children: Ints, sets: Ints, size: int) -> FamilyBatch:
    """Families of one size. Neighbours that differ only in their lowest parent share the rest."""
    rest = sets & sets - 1
    extras = np.where(sets, np.bitwise_count((sets ^ rest) - 1).astype(np.int64), NONE)
    first = np.diff(rest * size + children, prepend=-1) != 0
    members = (rest[first, None] >> np.arange(size) & 1).nonzero()[1]
    parents = members.reshape(first.sum(), len(members) // max(first.sum(), 1))
    return FamilyBatch(np.column_stack([children[first], parents]), first.cumsum() - 1, extras)


def _drop(sets, child: int):  # type: ignore[no-untyped-def]
    """A set, or an array of them, with the child's bit taken out and the higher bits moved down."""
    return sets & (1 << child) - 1 | sets >> child + 1 << child


@kernel
def _inherit(best: Floats, sets: Ints) -> Floats:
    """Give each set the best score of its subsets, which are done."""
    floors = np.empty(len(sets))
    for i in range(len(sets)):
        left, floor = sets[i], best[sets[i]]
        while left:
            floor = max(floor, best[sets[i] ^ (left & -left)])
            left &= left - 1
        floors[i] = best[sets[i]] = floor
    return floors


@kernel
def _best_last(best: Floats, sets: Ints, totals: Floats, last: np.ndarray) -> None:
    for mask in sets:
        totals[mask] = -np.inf
        for child in range(len(best)):
            if mask >> child & 1:
                place = mask & (1 << child) - 1 | mask >> child + 1 << child
                total = totals[mask ^ 1 << child] + best[child, place]
                if total >= totals[mask]:
                    totals[mask], last[mask] = total, child
