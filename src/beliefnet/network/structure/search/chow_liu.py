"""Tree-shaped graphs: Chow-Liu, naive Bayes, and tree-augmented naive Bayes (TAN)."""

import numpy as np

from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.counting.counter import families_of
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scorer import Scorer


def chow_liu(scorer: Scorer, constraints: Constraints, required: Bools) -> Bools:
    return _augmented(scorer, constraints, np.zeros_like(required), constraints.allowed)


def naive_bayes(scorer: Scorer, constraints: Constraints, required: Bools, target: int) -> Bools:
    return _augmented(scorer, constraints, _star(constraints, target), np.zeros_like(required))


def tan(scorer: Scorer, constraints: Constraints, required: Bools, target: int) -> Bools:
    addable = constraints.allowed.copy()
    addable[target] = addable[:, target] = False
    return _augmented(scorer, constraints, _star(constraints, target), addable)


def _star(constraints: Constraints, target: int) -> Bools:
    """An arc from the target to each variable that may have one."""
    arcs = np.zeros_like(constraints.allowed)
    arcs[:, target] = constraints.allowed[:, target] & (constraints.max_parents > 0)
    return arcs


def _augmented(scorer: Scorer, constraints: Constraints, arcs: Bools, addable: Bools) -> Bools:
    """These arcs, and the best forest among those that can be added."""
    size = len(scorer)
    addable = addable & (arcs.sum(axis=1) < constraints.max_parents)[:, None]
    forced = constraints.required & ~arcs
    unfit = forced & (~addable | (forced.cumsum(axis=1) > 1))
    constraints.refuse(unfit, "the required arc {} does not fit this search's tree")
    # The last column is the choice of no further parent.
    gains = np.hstack([scorer.gains(families_of(parents_of(arcs)), addable), np.zeros((size, 1))])
    gains[forced.any(axis=1)] = -np.inf
    gains[:, :-1][forced] = 0
    return arcs | (best_branching(gains)[:, None] == np.arange(size))


def best_branching(gains: Floats) -> Ints:
    """Each node's parent in the heaviest tree under the last column (Chu-Liu and Edmonds).

    Every group of nodes takes its best arc from outside. Groups that then form a cycle merge, and
    an arc into the merged group counts for what it gains over the arc that it would displace.
    """
    size = len(gains)
    gains = gains.copy()
    group = np.arange(size + 1)  # named by one of its nodes
    entering: dict[int, tuple[int, int]] = {}  # group: (child, parent)
    merged: list[tuple[Ints, dict[int, tuple[int, int]]]] = []
    waiting = list(range(size))[::-1]
    while waiting:
        name = waiting.pop()
        inside = np.flatnonzero(group == name)
        gains[np.ix_(inside, inside)] = -np.inf
        row, parent = divmod(int(gains[inside].argmax()), size + 1)
        entering[name] = int(inside[row]), parent
        gains[inside] -= gains[inside[row], parent]
        path, above = [name], int(group[parent])
        while above != name and above in entering:
            path.append(above)
            above = int(group[entering[above][1]])
        if above == name:
            merged.append((group.copy(), {member: entering[member] for member in path}))
            for member in path:
                del entering[member]
            group[np.isin(group, path)] = name
            waiting.append(name)
    for before, cycle in reversed(merged):
        arc = entering[next(iter(cycle))]
        entering |= cycle | {int(before[arc[0]]): arc}
    return np.array([entering[v][1] for v in range(size)])
