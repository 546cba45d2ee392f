"""Local search over orders of the variables, in which each takes its best known family.

`families` holds rows of (child, parents, -1 padding), each child's best first from
`starts[child]`. `users` lists, from `user_starts[v]`, the rows that have v as a parent.
"""

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints

# The rows of a state: the variable at each place, the place of each variable, and its family.
ORDER, PLACE, CHOICE = range(3)
# The rows of the work space: variables to look at again, which those are, and two for scratch.
# The length of the queue stands in its last column.
_QUEUE, _QUEUED, _FIRST, _SECOND = range(4)
_LEAST_GAIN = 1e-6
_UPROOT = 0.1  # the share of shakes that make a child's parents roots


@kernel
def index_users(families: Ints, size: int) -> tuple[Ints, Ints]:
    user_starts = np.zeros(size + 2, np.int64)
    for f in range(len(families)):
        for i in range(1, families.shape[1]):
            if families[f, i] >= 0:
                user_starts[families[f, i] + 2] += 1
    for v in range(size):
        user_starts[v + 2] += user_starts[v + 1]
    users = np.zeros(user_starts[size + 1], np.int64)
    for f in range(len(families)):
        for i in range(1, families.shape[1]):
            if families[f, i] >= 0:
                users[user_starts[families[f, i] + 1]] = f
                user_starts[families[f, i] + 1] += 1
    return user_starts, users


@kernel
def wander(
    families: Ints, scores: Floats, starts: Ints, user_starts: Ints, users: Ints, luck: Floats,
    state: Ints, kept: Ints, work: Ints, effects: Floats, visits: Floats,
) -> None:  # fmt: skip
    """Iterated local search: shake the order, mend it by moving single variables, keep or undo.

    Each row of `luck` holds the uniform numbers for one shake: where, how many steps, and one for
    each step. `visits` counts how often each family is taken up.
    """
    size, level = state.shape[1], -np.inf
    for v in range(size):
        state[CHOICE, v] = _first_fit(families, starts[v], starts[v + 1], state, v, size)
        _push(work, v)
    for trial in range(-1, len(luck)):
        v = int(luck[trial, 0] * size) if trial >= 0 else 0
        for i in range(1 + int(luck[trial, 1] ** 2 * (luck.shape[1] - 2)) if trial >= 0 else 0):
            if v >= 0:
                draw = luck[trial, 2 + i]
                v = _shake(families, starts, user_starts, users, state, work, visits, v, draw)
        while work[_QUEUE, size]:
            work[_QUEUE, size] -= 1
            last = work[_QUEUE, size]
            i = ((trial + 1) * 7919 + last * 31) % (last + 1)  # in no particular order
            moved, work[_QUEUE, i] = work[_QUEUE, i], work[_QUEUE, last]
            work[_QUEUED, moved] = 0
            if v >= 0:
                _insert(families, scores, starts, user_starts, users, state, work, effects, moved)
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


@kernel(inline=True)
def _push(work: Ints, v: int) -> None:
    if v >= 0 and not work[_QUEUED, v]:
        work[_QUEUED, v] = 1
        work[_QUEUE, work[_QUEUE, -1]] = v
        work[_QUEUE, -1] += 1


@kernel(inline=True)
def _first_fit(families: Ints, begin: int, end: int, state: Ints, child: int, without: int) -> int:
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


@kernel(inline=True)
def _adopt(families: Ints, state: Ints, work: Ints, f: int) -> None:
    old = state[CHOICE, families[f, 0]]
    state[CHOICE, families[f, 0]] = f
    for i in range(families.shape[1] if old != f else 0):
        _push(work, families[f, i])
        _push(work, families[old, i])


@kernel
def _insert(
    families: Ints, scores: Floats, starts: Ints, user_starts: Ints, users: Ints, state: Ints,
    work: Ints, effects: Floats, v: int,
) -> None:  # fmt: skip
    """Move v to its best place."""
    size, here = state.shape[1], state[PLACE, v]
    # _FIRST: v's best family if it stood just before place i, for i from `earliest` on.
    earliest = size + 1
    for f in range(starts[v], starts[v + 1]):
        after = 0
        for i in range(1, families.shape[1]):
            parent = families[np.uint64(f), i]
            if parent < 0 or after >= earliest:
                break
            after = max(after, state[PLACE, np.uint64(parent)] + 1)
        for i in range(after, earliest):
            work[_FIRST, np.uint64(i)] = f
        earliest = min(earliest, after)
    # _SECOND: the family that the variable at place i takes if v passes it, and what that gains.
    for i in range(size):
        work[_SECOND, i], effects[i] = -1, 0.0
    for k in range(user_starts[v], user_starts[v + 1]):
        f = users[np.uint64(k)]
        child = families[np.uint64(f), 0]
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
    best, goal = scores[state[CHOICE, v]], here
    for step in (-1, 1):
        others = 0.0
        for i in range(here + step, size if step > 0 else earliest - 1, step):
            others += effects[np.uint64(i)]
            total = others + scores[np.uint64(work[_FIRST, np.uint64(i + (step > 0))])]
            if total > best + _LEAST_GAIN:
                best, goal = total, i
    if goal != here:
        step = 1 if goal > here else -1
        for i in range(here + step, goal + step, step):
            state[ORDER, i - step] = state[ORDER, i]
            state[PLACE, state[ORDER, i]] = i - step
            if work[_SECOND, i] >= 0:
                _adopt(families, state, work, work[_SECOND, i])
        state[ORDER, goal], state[PLACE, v] = v, goal
        _adopt(families, state, work, work[_FIRST, goal + (goal > here)])


@kernel
def _shake(
    families: Ints, starts: Ints, user_starts: Ints, users: Ints, state: Ints, work: Ints,
    visits: Floats, v: int, luck: float,
) -> int:  # fmt: skip
    """Put before v one of its children, or the parents of a family that it would prefer.

    Their ancestors come along. Or else put all the parents of one of v's children first, without
    their ancestors, which turns several arcs at once. Returns a variable nearby, or -1 if a
    required arc breaks. Ever finer digits of `luck` make the three choices.
    """
    size, here = state.shape[1], state[PLACE, v]
    for u in range(size):
        work[_FIRST, u] = 0  # whether u is lifted
    children, last = 0, here
    for k in range(user_starts[v], user_starts[v + 1]):
        if state[CHOICE, families[users[k], 0]] == users[k]:
            work[_SECOND, children] = families[users[k], 0]
            children += 1
    better, which = state[CHOICE, v] - starts[v], luck * 2**10 % 1
    child, f = work[_SECOND, int(which * children)], starts[v] + int(which * better)
    uproot = children > 0 and luck < _UPROOT
    if uproot:
        f, here = state[CHOICE, child], 0
    if children and not uproot and (luck < 0.55 or not better):
        work[_FIRST, child], last = 1, state[PLACE, child]
    else:
        for i in range(1, families.shape[1]):
            if families[f, i] >= 0:
                work[_FIRST, families[f, i]], last = 1, max(last, state[PLACE, families[f, i]])
    for i in range(last, last if uproot else here, -1):
        f = state[CHOICE, state[ORDER, i]]
        for j in range(1, families.shape[1] * work[_FIRST, state[ORDER, i]]):
            if families[f, j] >= 0 and families[f, j] != v:
                work[_FIRST, families[f, j]] = 1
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
    for i in range(here, last + 1):
        u = state[ORDER, i]  # a lifted variable has only lost candidates
        begin = state[CHOICE, u] if i < at else starts[u]
        f = _first_fit(families, begin, starts[u + 1], state, u, size)
        if f < 0:
            return -1
        visits[f] += f != state[CHOICE, u]
        _adopt(families, state, work, f)
    queued = work[_QUEUE, size]
    return work[_QUEUE, int(luck * 2**20 % 1 * queued)] if queued else v
