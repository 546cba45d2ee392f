"""Local search over orders of the variables, in which each takes its best known family."""

from typing import NamedTuple

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.network.structure.scorer import LEAST_GAIN

# The rows of a state: the variable at each place, the place of each variable, and its family.
ORDER, PLACE, CHOICE = range(3)
# The rows of the work space: variables to look at again, which those are, and two for scratch.
# The length of the queue stands in its last column.
_QUEUE, _QUEUED, _FIRST, _SECOND = range(4)
# The kinds of shake divide the unit interval here. The two that are mild share what is left.
_UPROOT, _LIFT_CHILD = 0.1, 0.55


class FamilyIndex(NamedTuple):
    families: Codes
    """Rows of (child, parents, -1 padding), each child's best first from `starts[child]`."""
    scores: Floats
    starts: Ints
    user_starts: Ints
    users: Ints
    """From `user_starts[v]`, the rows that have v as a parent."""
    user_children: Codes
    """The child of each of those rows. Most need no other look, which would miss the cache."""

    @classmethod
    def of(cls, families: Ints, scores: Floats, size: int) -> "FamilyIndex":
        starts = np.searchsorted(families[:, 0], np.arange(size + 1))
        narrow = families.astype(np.int16)  # which fits the cache, and which NumPy sorts by radix
        rows, columns = (narrow[:, 1:] >= 0).nonzero()
        parents = narrow[rows, columns + 1]
        user_starts = offsets(np.bincount(parents, minlength=size))
        users = rows[parents.argsort(kind="stable")]
        return cls(narrow, scores, starts, user_starts, users, narrow[users, 0])


class Walk(NamedTuple):
    """What one walk changes as it goes."""

    state: Ints
    work: Ints
    """Shape (4, variables + 1), zeros."""
    effects: Floats
    visits: Floats
    """How often each family has been taken up."""


@kernel
def iterated_local_search(index: FamilyIndex, walk: Walk, kept: Ints, uniforms: Floats) -> None:
    """Shake the order, mend it by moving single variables, then keep the result or undo it.

    Each row of `uniforms` is for one shake: where, how many steps, and one for each step. The
    order is first mended as it is. `kept` is room for a state.
    """
    families, scores, starts, _, _, _ = index
    state, work, _, visits = walk
    size = state.shape[1]
    for v in range(size):
        state[CHOICE, v] = _first_fit(families, starts[v], starts[v + 1], state, v, size)
        _push(work, v)
    level = -np.inf
    for trial in range(-1, len(uniforms)):
        v = 0  # where the shake has got to; -1 once it has broken a required arc
        if trial >= 0:
            v = int(uniforms[trial, 0] * size)
            steps = 1 + int(uniforms[trial, 1] ** 2 * (uniforms.shape[1] - 2))
            for step in range(steps):
                if v >= 0:
                    v = _shake(index, walk, v, uniforms[trial, 2 + step])
        while work[_QUEUE, size]:
            moved = _pop(work, trial)
            if v >= 0:
                _move_to_best_place(index, walk, moved)
        total = 0.0 if v >= 0 else -np.inf
        for u in range(size):
            total += scores[state[CHOICE, u]]
            if trial >= 0 and state[CHOICE, u] != kept[CHOICE, u]:
                visits[state[CHOICE, u]] += 1
        source, target = (state, kept) if total >= level else (kept, state)
        for i in range(3):
            for u in range(size):
                target[i, u] = source[i, u]
        level = max(level, total)


@kernel(inline=True, helper=True)
def _push(work: Ints, v: int) -> None:
    if v >= 0 and not work[_QUEUED, v]:
        work[_QUEUED, v] = 1
        work[_QUEUE, work[_QUEUE, -1]] = v
        work[_QUEUE, -1] += 1


@kernel(inline=True, helper=True)
def _pop(work: Ints, trial: int) -> int:
    """A variable from the queue, in no particular order."""
    last = work[_QUEUE, -1] = work[_QUEUE, -1] - 1
    i = ((trial + 1) * 7919 + last * 31) % (last + 1)
    v = work[_QUEUE, i]
    work[_QUEUE, i] = work[_QUEUE, last]
    work[_QUEUED, v] = 0
    return v


@kernel(inline=True, helper=True)
def _first_fit(families: Codes, begin: int, end: int, state: Ints, child: int, without: int) -> int:
    """The first family whose parents all stand before the child and are not `without`, or -1."""
    place = state[PLACE, child]
    for f in range(begin, end):
        fits = True
        for i in range(1, families.shape[1]):
            parent = families[np.uint64(f), i]
            if parent < 0:
                break
            if state[PLACE, np.uint64(parent)] >= place or parent == without:
                fits = False
                break
        if fits:
            return f
    return -1


@kernel(inline=True, helper=True)
def _adopt(families: Codes, state: Ints, work: Ints, f: int) -> None:
    """Give a child the family f, and queue the members of that and of its old one."""
    old = state[CHOICE, families[f, 0]]
    if old != f:
        state[CHOICE, families[f, 0]] = f
        for i in range(families.shape[1]):
            _push(work, families[f, i])
            _push(work, families[old, i])


@kernel(helper=True)
def _move_to_best_place(index: FamilyIndex, walk: Walk, v: int) -> None:
    families, scores, starts, user_starts, users, user_children = index
    state, work, effects, _ = walk
    size, here = state.shape[1], state[PLACE, v]
    # _SECOND: the family that the variable at place i takes if v passes it, and what that gains.
    for i in range(size):
        work[_SECOND, i], effects[i] = -1, 0.0
    all_gains = 0.0  # those before v can only gain by its passing, and those after it only lose
    for k in range(user_starts[v], user_starts[v + 1]):
        f, child = users[np.uint64(k)], user_children[np.uint64(k)]
        now, place = state[CHOICE, np.uint64(child)], state[PLACE, np.uint64(child)]
        if f == now:
            f = work[_SECOND, place] = _first_fit(families, f, starts[child + 1], state, child, v)
            effects[place] = scores[f] - scores[now] if f >= 0 else -np.inf
        elif f < now and place < here and work[_SECOND, np.uint64(place)] < 0:
            for i in range(1, families.shape[1]):
                parent = families[np.uint64(f), i]
                if parent >= 0 and parent != v and state[PLACE, np.uint64(parent)] >= place:
                    break
            else:
                work[_SECOND, place], effects[place] = f, scores[f] - scores[now]
                all_gains += effects[place]
    # _FIRST: v's best family if it stood just before place i, for i from `earliest` on.
    earliest = size + 1
    for f in range(starts[v], starts[v + 1]):
        if earliest <= here and scores[f] + all_gains <= scores[state[CHOICE, v]]:
            break  # no earlier place can make up for so poor a family
        after = 0
        for i in range(1, families.shape[1]):
            parent = families[np.uint64(f), i]
            if parent < 0 or after >= earliest:
                break
            after = max(after, state[PLACE, np.uint64(parent)] + 1)
        for i in range(after, earliest):
            work[_FIRST, np.uint64(i)] = f
        earliest = min(earliest, after)
    # Look both ways, adding up the effects on those that v would pass.
    best, goal, family = scores[state[CHOICE, v]], here, -1
    for step, stop, past in ((-1, earliest - 1, 0), (1, size, 1)):
        others = 0.0
        for i in range(here + step, stop, step):
            others += effects[np.uint64(i)]
            f = work[_FIRST, np.uint64(i + past)]
            if others + scores[np.uint64(f)] > best + LEAST_GAIN:
                best, goal, family = others + scores[np.uint64(f)], i, f
            bound = others + scores[starts[v]] if past else all_gains + scores[np.uint64(f)]
            if bound <= best + LEAST_GAIN:
                break
    if goal != here:
        step = 1 if goal > here else -1
        for i in range(here + step, goal + step, step):
            state[ORDER, i - step] = state[ORDER, i]
            state[PLACE, state[ORDER, i]] = i - step
            if work[_SECOND, i] >= 0:
                _adopt(families, state, work, work[_SECOND, i])
        state[ORDER, goal], state[PLACE, v] = v, goal
        _adopt(families, state, work, family)


@kernel(helper=True)
def _shake(index: FamilyIndex, walk: Walk, v: int, uniform: float) -> int:
    """Put before v one of its children, or the parents of a family that it would prefer.

    Their ancestors come along. Or else put all the parents of one of v's children first, without
    their ancestors, which turns several arcs at once. Returns a variable nearby, or -1 if a
    required arc breaks. Ever finer digits of `uniform` make the three choices.
    """
    families, _, starts, user_starts, users, user_children = index
    state, work, _, visits = walk
    size, here = state.shape[1], state[PLACE, v]
    for u in range(size):
        work[_FIRST, u] = 0  # whether u is lifted
    children = 0
    for k in range(user_starts[v], user_starts[v + 1]):
        if state[CHOICE, user_children[k]] == users[k]:
            work[_SECOND, children] = user_children[k]
            children += 1
    better = state[CHOICE, v] - starts[v]
    which = uniform * 2**10 % 1
    child = work[_SECOND, int(which * children)]
    uproot = children > 0 and uniform < _UPROOT
    last = here  # the last place that changes
    if children and not uproot and (uniform < _LIFT_CHILD or not better):
        work[_FIRST, child] = 1
        last = state[PLACE, child]
    else:
        f = state[CHOICE, child] if uproot else starts[v] + int(which * better)
        for i in range(1, families.shape[1]):
            if families[f, i] >= 0:
                work[_FIRST, families[f, i]] = 1
                last = max(last, state[PLACE, families[f, i]])
    if uproot:
        here = 0
    else:
        _mark_ancestors(families, state, work, here, last)
    lifted_end = _lift(state, work, here, last)
    for i in range(here, last + 1):
        u = state[ORDER, i]  # a lifted variable has only lost candidates
        begin = state[CHOICE, u] if i < lifted_end else starts[u]
        f = _first_fit(families, begin, starts[u + 1], state, u, size)
        if f < 0:
            return -1
        if f != state[CHOICE, u]:
            visits[f] += 1
        _adopt(families, state, work, f)
    queued = work[_QUEUE, size]
    return work[_QUEUE, int(uniform * 2**20 % 1 * queued)] if queued else v


@kernel(inline=True, helper=True)
def _mark_ancestors(families: Codes, state: Ints, work: Ints, here: int, last: int) -> None:
    """Of the variables that are marked, back to the one at `here`, which stays."""
    for i in range(last, here, -1):
        if work[_FIRST, state[ORDER, i]]:
            f = state[CHOICE, state[ORDER, i]]
            for j in range(1, families.shape[1]):
                if families[f, j] >= 0 and families[f, j] != state[ORDER, here]:
                    work[_FIRST, families[f, j]] = 1


@kernel(inline=True, helper=True)
def _lift(state: Ints, work: Ints, here: int, last: int) -> int:
    """Within these places, put the marked variables first. Returns where the others begin."""
    at, others = here, 0
    for i in range(here, last + 1):
        if work[_FIRST, state[ORDER, i]]:
            state[ORDER, at] = state[ORDER, i]
            at += 1
        else:
            work[_SECOND, others] = state[ORDER, i]
            others += 1
    for i in range(here, last + 1):
        if i >= at:
            state[ORDER, i] = work[_SECOND, i - at]
        state[PLACE, state[ORDER, i]] = i
    return at
