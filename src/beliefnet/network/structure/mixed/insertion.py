"""A search over orders that scores as it goes, for scores that need no pass over the rows.

Each variable in turn slides to its best place in the order, and the families that it passes are
mended by growing and shrinking (BOSS: Andrews and others, 2023; FLOP: Wienöbst and others, 2025).
Random slides then shake the order, and it is improved again.
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.mixed.determinants import Cholesky, Moments, joint_score

_LEAST_GAIN = 1 / 256  # less may be rounding
_MOST_PARENTS, _MOST_COLUMNS = 48, 256  # of a family, unless more are required
_SHAKE = 3  # random slides in a shake, for each unit of the log of the number of variables
_PATIENCE = 10  # shakes in a row with no gain
_CHEAP = 150_000  # families looked at; up to here a search is three times as patient
_WORK = 3e7  # families looked at, after which the order is shaken no more: about two seconds
_DETOUR = 4  # a slide ends once it has added so many arcs; few that go on come to a gain
# Where every column goes with every other, families are large and slides never cease to gain a
# little. The search ends after so many steps; a sparse network takes about 1e5 for each variable.
_MOST_STEPS = 3e8
_SLIDES_AT_ONCE = 32  # between two looks at those steps, and for Ctrl-C
_MEMO_PER_PAIR, _MOST_MEMO = 256, 1 << 18  # scores that are remembered
_LOOKS, _STEPS = range(2)
_BEST = -1  # as a place to slide to


class Terms(NamedTuple):
    """A family scores its joint score, less that of its parents, less its arcs' tolls."""

    moments: Moments
    curves: Ints
    """[child, parent]: a further block that the parent brings, or -1."""
    ceilings: Floats
    """For each child, the most that its family can score before the tolls."""
    tolls: Floats
    shift: float
    """Of the grid that joint scores are rounded to."""


class _Rules(NamedTuple):
    allowed: Bools
    required: Bools
    max_parents: int
    detour: int


class _Graph(NamedTuple):
    order: Ints
    families: Ints
    """A row for each variable: how many parents it has, then those."""
    scores: Floats

    def copy(self) -> "_Graph":
        return _Graph(self.order.copy(), self.families.copy(), self.scores.copy())


class _Work(NamedTuple):
    cholesky: Cholesky
    members: Ints
    codes: Ints
    """A random number for each variable as a child, and for each block as a member."""
    keys: Ints
    """The sums of codes of the families and sets whose scores are in `memo`."""
    memo: Floats
    spent: Ints
    """The families that have been looked at; and the steps that new scores have taken, roughly."""


def search_insertions(
    terms: Terms, constraints: Constraints, arcs: Bools, order: Ints, seed: int, restarts: int = 0
) -> Bools:
    """The best graph found from `arcs`, which agree with `order`. Restarts add the same effort."""
    size, random = len(arcs), np.random.default_rng(seed)
    limit = min(constraints.max_parents, max(_MOST_PARENTS, int(arcs.sum(axis=1).max())))
    rules = _Rules(constraints.allowed, constraints.required, limit, _DETOUR)
    work = _workspace(terms, constraints, limit)
    families = np.zeros((size, limit + 2), np.int64)  # with room to try one parent too many
    for child, row in enumerate(arcs):
        families[child, : row.sum() + 1] = row.sum(), *np.flatnonzero(row)
    best = _Graph(order.copy(), families, np.full(size, np.nan))

    def slide(graph: _Graph, variables: Ints, places: Ints, further: int = 0) -> None:
        own = rules._replace(detour=_DETOUR + further)
        trial = graph.copy()
        for part in threads.slices(len(variables), _SLIDES_AT_ONCE):
            if work.spent[_STEPS] < _MOST_STEPS * (1 + restarts):
                _slide_each(terms, own, work, graph, trial, variables[part], places[part])

    def climb(graph: _Graph, before: Floats) -> None:
        """Slide the members of the families and sets whose scores have changed, until none does."""
        while len(changed := np.flatnonzero(graph.scores != before)):
            before = graph.scores.copy()
            members = np.union1d(changed, _arcs(graph.families[changed], size).nonzero()[1])
            slide(graph, random.permutation(members), np.full(len(members), _BEST))

    with progress.task("searching") as advance:
        climb(best, np.full(size, np.nan))
        idle, shake = 0, math.ceil(_SHAKE * math.log(size + 1))
        while _goes_on(idle / (1 + restarts), work.spent[_LOOKS] / (1 + restarts)):
            trial = best.copy()
            variables, places = random.integers(size, size=(2, shake))
            slide(trial, variables, places, further=idle)
            climb(trial, best.scores)
            gain = trial.scores.sum() - best.scores.sum()
            idle = 0 if gain > _LEAST_GAIN else idle + 1
            if gain >= 0:
                best = trial
            advance(status=f"score {best.scores.sum():,.1f}")
    return _arcs(best.families, size)


def _goes_on(idle: float, looks: float) -> bool:
    return looks < _WORK and idle < (3 * _PATIENCE if looks < _CHEAP else _PATIENCE)


def _arcs(families: Ints, size: int) -> Bools:
    children, places = (np.arange(1, families.shape[1]) <= families[:, :1]).nonzero()
    arcs = np.zeros((len(families), size), np.bool_)
    arcs[children, families[children, places + 1]] = True
    return arcs


def _workspace(terms: Terms, constraints: Constraints, limit: int) -> _Work:
    size, starts = len(constraints.names), terms.moments.starts
    widths = np.append(np.diff(starts), 0)
    needed = (constraints.required * (widths[:size] + widths[terms.curves[:, :size]])).sum(axis=1)
    columns = int(min(_MOST_COLUMNS, terms.moments.weights[0] / 2 + 1))  # more would fit anything
    slots = min(_MOST_MEMO, 1 << (_MEMO_PER_PAIR * size**2).bit_length())
    return _Work(
        Cholesky.of(min(starts[-1], needed.max() + widths.max() + columns)),
        np.empty(2 * limit + 3, np.int64),
        np.random.default_rng(0).integers(1, 2**62, (2, len(starts))),
        np.zeros(slots, np.int64),
        np.empty(slots),
        np.zeros(2, np.int64),
    )


@kernel
def _slide_each(
    terms: Terms,
    rules: _Rules,
    work: _Work,
    graph: _Graph,
    trial: _Graph,
    variables: Ints,
    places: Ints,
) -> None:
    """Slide each variable to its place, or to the best one. `trial` begins as a copy of `graph`."""
    size = len(graph.order)
    for place in range(size):
        if math.isnan(graph.scores[graph.order[place]]):
            _mend(terms, rules, work, graph, place)
            _copy_place(graph, trial, place)
    for v, end in zip(variables, places):
        start = 0
        while graph.order[start] != v:
            start += 1
        if end == _BEST:
            end, most = start, _LEAST_GAIN
            for limit in (0, size - 1):
                gain, peak = _slide(terms, rules, work, trial, start, limit)
                for place in range(min(start, limit), max(start, limit) + 1):
                    _copy_place(graph, trial, place)
                if gain > most:
                    end, most = peak, gain
        _slide(terms, rules, work, graph, start, end)
        for place in range(min(start, end), max(start, end) + 1):
            _copy_place(graph, trial, place)


@kernel(helper=True)
def _copy_place(source: _Graph, target: _Graph, place: int) -> None:
    v = target.order[place] = source.order[place]
    target.scores[v] = source.scores[v]
    for i in range(source.families[v, 0] + 1):
        target.families[v, i] = source.families[v, i]


@kernel(helper=True)
def _slide(
    terms: Terms, rules: _Rules, work: _Work, graph: _Graph, start: int, end: int
) -> tuple[float, int]:
    """Move a variable by swaps, as far as required arcs let it. Returns its best gain and place."""
    order, families, scores = graph
    step = 1 if end > start else -1
    gain, most, peak, added = 0.0, 0.0, start, 0
    for place in range(start, end, step):
        left = min(place, place + step)
        first, second = order[left], order[left + 1]
        if rules.required[second, first] or added > rules.detour:
            break
        order[left], order[left + 1] = second, first
        gain -= scores[first] + scores[second]
        added -= families[first, 0] + families[second, 0]
        if _remove(families[second], first):
            _mend(terms, rules, work, graph, left)
        allowed = rules.allowed[first, second]
        if allowed and _score_with(terms, work, first, families[first], second) > scores[first]:
            _mend(terms, rules, work, graph, left + 1)
        gain += scores[first] + scores[second]
        added += families[first, 0] + families[second, 0]
        if gain > most + _LEAST_GAIN:
            most, peak = gain, place + step
    return most, peak


@kernel(helper=True)
def _mend(terms: Terms, rules: _Rules, work: _Work, graph: _Graph, place: int) -> None:
    """Give the variable at a place its best further parent and drop idle ones, while that gains."""
    child = graph.order[place]
    family = graph.families[child]
    score, before = _score(terms, work, child, family), np.nan
    while not score <= before:
        before, chosen = score, -1
        for parent in graph.order[:place]:
            if rules.allowed[child, parent]:
                larger = _score_with(terms, work, child, family, parent)
                if larger > score:
                    score, chosen = larger, parent
        if chosen >= 0:
            _add(family, chosen)
        while True:
            best, chosen = score if family[0] <= rules.max_parents else -np.inf, -1
            for _ in range(family[0]):  # each parent goes from the front to the back
                parent = family[1]
                _remove(family, parent)
                if not rules.required[child, parent]:
                    smaller = _score(terms, work, child, family)
                    if smaller >= best:
                        best, chosen = smaller, parent
                _add(family, parent)
            if chosen < 0:
                break
            _remove(family, chosen)
            score = best
    # Required parents may be too many to score. They are then the only ones, so any constant does.
    graph.scores[child] = score if score > -np.inf else 0.0


@kernel(helper=True, inline=True)
def _add(family: Ints, parent: int) -> None:
    family[0] += 1
    family[family[0]] = parent


@kernel(helper=True, inline=True)
def _remove(family: Ints, parent: int) -> bool:
    """Whether it was there."""
    found = False
    for i in range(1, family[0] + 1):
        if found:
            family[i - 1] = family[i]
        found |= family[i] == parent
    family[0] -= found
    return found


@kernel(helper=True, inline=True)
def _score_with(terms: Terms, work: _Work, child: int, family: Ints, parent: int) -> float:
    for i in range(1, family[0] + 1):
        if family[i] == parent:
            return -np.inf
    _add(family, parent)
    score = _score(terms, work, child, family)
    family[0] -= 1
    return score


@kernel(helper=True, inline=True)
def _score(terms: Terms, work: _Work, child: int, family: Ints) -> float:
    work.spent[_LOOKS] += 1
    key = work.codes[0, child]
    for i in range(1, family[0] + 1):
        key += work.codes[1, family[i]]
    slot = key & (len(work.keys) - 1)
    if work.keys[slot] != key:
        work.keys[slot], work.memo[slot] = key, _new_score(terms, work, child, family)
    return work.memo[slot]


@kernel(helper=True)
def _new_score(terms: Terms, work: _Work, child: int, family: Ints) -> float:
    members, count, toll = work.members, 0, 0.0
    for parent in family[1 : family[0] + 1]:
        members[count] = parent
        members[count + 1] = terms.curves[child, parent]
        count += 2 if members[count + 1] >= 0 else 1
        toll += terms.tolls[child, parent]
    members[count] = child
    without, within = _joint(terms, work, count), _joint(terms, work, count + 1)
    if within == -np.inf:
        return -np.inf
    return min(within - without, terms.ceilings[child]) - toll


@kernel(helper=True, inline=True)
def _joint(terms: Terms, work: _Work, count: int) -> float:
    """Of the first members, on the grid. Many families share one set."""
    key = 1
    for member in work.members[:count]:
        key += work.codes[1, member]
    slot = key & (len(work.keys) - 1)
    if work.keys[slot] != key:
        score = joint_score(terms.moments, work.cholesky, work.members, count)
        columns = 0
        for member in work.members[:count]:
            columns += terms.moments.starts[member + 1] - terms.moments.starts[member]
        work.spent[_STEPS] += columns * columns
        work.keys[slot], work.memo[slot] = key, (score + terms.shift) - terms.shift
    return work.memo[slot]
