"""Tree-shaped graphs: Chow-Liu, naive Bayes, and tree-augmented naive Bayes (TAN)."""

import numpy as np

from beliefnet.core.errors import ModelError
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.counting.counter import padded
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scores import Scorer


def tree(scorer: Scorer, constraints: Constraints, root: int | None, further: bool) -> Bools:
    """An arc from `root` to all others, and with `further` the best forest among those."""
    size = len(scorer)
    arcs = np.zeros((size, size), np.bool_)
    addable = constraints.allowed & further
    if root is not None:
        arcs[:, root] = constraints.allowed[:, root] & (constraints.max_parents > 0)
        addable[root] = addable[:, root] = False
    addable[arcs.sum(axis=1) >= constraints.max_parents] = False
    forced = constraints.required & ~arcs
    unfit = (forced & ~addable) | (forced & (forced.cumsum(axis=1) > 1))
    if unfit.any():
        child, parent = (constraints.names[v] for v in np.argwhere(unfit)[0])
        raise ModelError(
            f"the required arc {parent!r} -> {child!r} does not fit this search's tree"
        )
    families = padded([(v, *above) for v, above in enumerate(parents_of(arcs))])
    # The last column is the choice of no further parent.
    gains = np.hstack([scorer.gains(families, addable), np.zeros((size, 1))])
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
        path = [name]
        while (above := int(group[entering[path[-1]][1]])) != name and above in entering:
            path.append(above)
        if above == name:
            merged.append((group.copy(), {member: entering.pop(member) for member in path}))
            group[np.isin(group, path)] = name
            waiting.append(name)
    for before, cycle in reversed(merged):
        arc = entering[next(iter(cycle))]
        entering |= cycle | {int(before[arc[0]]): arc}
    return np.array([entering[v][1] for v in range(size)])
