"""The default search: over orders of the variables, with a growing pool of scored families.

Given an order, each variable takes the best family in the pool whose parents come before it
(Teyssier and Koller, 2005). A round improves the order on the pool alone, in compiled code, and
notes which families it met. One pass over the data then scores the neighbours of those families.
The pool thus grows where good orders need it, and the passes are few and large.
"""

from collections.abc import Sequence
from itertools import count

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.types import Array, Bools, Floats, Ints
from beliefnet.network.counting.counter import NONE, FamilyBatch, padded
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scorer import LEAST_GAIN, Scorer
from beliefnet.network.structure.scores import rounded
from beliefnet.network.structure.search import reordering
from beliefnet.network.structure.search.reordering import CHOICE, ORDER, PLACE, FamilyIndex, Walk

# How long the order is shaken. A round's cost hardly depends on the rows, so small tables get
# fewer: one for so many cells, counting no more than so many variables, within these limits.
_CELLS_PER_ROUND, _MOST_COUNTED, _ROUNDS = 100_000, 400, (8, 26)
_PATIENCE, _RESUMED_PATIENCE = 12, 3  # rounds with no gain; a given graph is already near a peak
_ALLOWANCES = 10  # of counting, in all
# How it is shaken.
_SHAKES = 4  # for each variable in a round
_MOST_SHAKEN = 4e6  # shakes in a round times variables, since each shake looks at them all
_SHAKES_AT_ONCE = 500  # between two looks for Ctrl-C
_WALKS = 2  # side by side, however many threads there are, so that those change nothing
_FIRST_STEPS, _ROUNDS_PER_STEP, _MOST_STEPS = 3, 4, 5  # of one shake; later rounds shake harder
# What a round counts. Its allowance of scans is the largest of three, so small tables get more.
_SCANS_PER_PAIR, _SCANS_PER_VARIABLE, _ROWS_SCANNED = 1 / 8, 2, 2e6
_CELLS_PER_SCAN = 1400  # bitsets count a table of this size as fast as one scan of the rows
_EXPLORED = 2  # families for each variable in a round
_FIRST_LIKELY, _MORE_LIKELY = 12, 4  # best first and further parents that become candidates
_WELL_SCREENED = 100  # variables; among so few, the candidates seldom miss a parent
_LEADING_PAIRS = 8  # among more, so many rounds also try `_Pool.leading_pairs`
_CHEAP_CELLS = _CELLS_PER_SCAN / 16  # if those tables are no larger than this

_UNEXPLORED, _SCREENED, _FULL = range(3)  # which further parents a family has been tried with


def search_orders(
    scorer: Scorer,
    constraints: Constraints,
    arcs: Bools,
    seed: int,
    restarts: int = 0,
    interactions: Sequence[Sequence[int]] = (),
) -> Bools:
    """The best graph found. It is no worse than `arcs`, and each restart adds the same effort.

    In each of `interactions`, any member is tried as the child of all the others.
    """
    pool = _Pool(scorer, constraints, arcs)
    pool.propose(interactions)
    order = _Order(pool, constraints.order(arcs), seed)
    effort = _Effort(scorer, restarts, resumed=(arcs != constraints.required).any())
    with progress.task("searching") as advance:
        for done in count():
            was_shaking, shaking = effort.shaking, effort.goes_on(done, pool)
            steps = min(_FIRST_STEPS + done // _ROUNDS_PER_STEP, _MOST_STEPS)
            visits = order.shake(steps) if shaking else order.mend()
            # Once for each peak: when a round has gained nothing, or when shaking ends before that.
            if was_shaking and (effort.idle == 1 or (effort.idle == 0 and not shaking)):
                order.try_without_weak_arcs(steps)
            effort.record(pool.scores[order.chosen].sum())
            advance(status=f"score {effort.score:,.1f}")

            unfinished = pool.unfinished(order.chosen)
            if shaking and done < _LEADING_PAIRS and len(scorer) > _WELL_SCREENED:
                unfinished = np.union1d(unfinished, pool.leading_pairs())
            visits[unfinished] = 0
            promising = pool.promising(visits)
            if len(unfinished) or len(promising):
                pool.explore(unfinished, promising)
            elif not shaking:
                break
    graph = pool.families[order.chosen]
    found = np.zeros((len(arcs), len(arcs) + 1), np.bool_)  # the last column takes NONE
    found[graph[:, :1], graph[:, 1:]] = True
    return found[:, :-1]


class _Effort:
    """Decides how long the order is shaken."""

    def __init__(self, scorer: Scorer, restarts: int, resumed: bool) -> None:
        cells = scorer.rows * min(len(scorer), _MOST_COUNTED)
        self.rounds = int(np.clip(cells / _CELLS_PER_ROUND, *_ROUNDS)) * (1 + restarts)
        self.patience = (_RESUMED_PATIENCE if resumed else _PATIENCE) * (1 + restarts)
        self.allowances = _ALLOWANCES * (1 + restarts)
        self.shaking = False
        self.score = -np.inf
        self.idle = 0
        """Rounds since the last gain."""

    def goes_on(self, done: int, pool: "_Pool") -> bool:
        has_arcs = len(pool.scores) > len(pool.scorer)
        within = done < self.rounds and self.idle < self.patience and pool.spent < self.allowances
        self.shaking = has_arcs and within
        return self.shaking

    def record(self, score: float) -> None:
        self.idle = 0 if score > self.score + LEAST_GAIN else self.idle + 1
        self.score = score


class _Pool:
    """Scored families, sorted by child and then from best to worst."""

    def __init__(self, scorer: Scorer, constraints: Constraints, arcs: Bools) -> None:
        self.scorer, self.constraints = scorer, constraints
        # A family's key is the child plus a random number for each parent.
        self._hash_keys = np.append(np.random.default_rng(0).integers(1, 2**62, len(arcs)), 0)
        self._keys = np.array([-1])
        """Of the families, sorted, with one that no family has."""
        self._sorted_ranks = np.zeros(0, complex)
        self.families = np.zeros((0, 1), np.int64)
        self.scores = np.zeros(0)
        self.explored = np.zeros(0, np.int64)
        self.spent = 0.0
        """On counting promising families, in rounds' allowances."""
        self.likely = np.zeros((len(arcs) + 1, len(arcs) + 1), np.bool_)
        """[child, parent]: the candidates of a screened exploration. The last index is NONE."""
        graphs = (parents_of(constraints.required), parents_of(arcs))
        first = padded([(v, *above) for graph in graphs for v, above in enumerate(graph)])
        self._add(first, scorer.families(first))
        self.explore(np.arange(len(self.scores)), np.zeros(0, np.int64))

    def propose(self, sets: Sequence[Sequence[int]]) -> None:
        """Add each family that is one of these sets, with its child's required parents."""
        known, families = self.constraints, []
        for members in sets:
            for child in members:
                parents = sorted({*members, *known.required[child].nonzero()[0]} - {child})
                if len(parents) <= known.max_parents and known.allowed[child, parents].all():
                    families.append((child, *parents))
        if families:
            self._add(padded(families), self.scorer(FamilyBatch.plain(padded(families))))

    def unfinished(self, chosen: Ints) -> Ints:
        """Those of a graph's families that have not been tried with every variable.

        The members of each become candidates of one another.
        """
        graph = self.families[chosen]
        self.likely[graph[:, :, None], graph[:, None, :]] = True
        return chosen[self.explored[chosen] != _FULL]

    def promising(self, visits: Floats) -> Ints:
        """The unexplored families that were taken up most often, as many as a round can afford."""
        size, sizes = len(self.scorer), self.scorer.sizes
        met = np.flatnonzero((visits > 0) & (self.explored == _UNEXPLORED))
        met = met[np.argsort(-visits[met], kind="stable")[: _EXPLORED * size]]
        likely = self.likely[self.families[met, 0]]
        cells = sizes[self.families[met]].prod(axis=1, dtype=np.float64)
        # The unit is a scan of the rows, which is the most that one table costs.
        scans = np.minimum(cells * (likely @ sizes) / _CELLS_PER_SCAN, likely.sum(axis=1))
        allowance = max(_SCANS_PER_PAIR * size, _SCANS_PER_VARIABLE) * size
        allowance = max(allowance, _ROWS_SCANNED / max(self.scorer.rows, 1))
        affordable = scans.cumsum() <= allowance
        self.spent += scans[affordable].sum() / allowance
        return met[affordable]

    def leading_pairs(self) -> Ints:
        """Each child's next best family of one parent, where it is cheap to try with everyone.

        Screening would miss a second parent that tells nothing alone, such as a switch.
        """
        pairs = np.flatnonzero(((self.families >= 0).sum(axis=1) == 2) & (self.explored != _FULL))
        pairs = pairs[np.diff(self.families[pairs, 0], prepend=-1) > 0]
        cells = self.scorer.sizes[self.families[pairs]].prod(axis=1) * self.scorer.sizes.mean()
        return pairs[cells < _CHEAP_CELLS]

    def explore(self, full: Ints, screened: Ints) -> None:
        """Score these families with a parent more or less, and keep what may be of use."""
        self.explored[screened], self.explored[full] = _SCREENED, _FULL
        rows = np.append(full, screened)
        families, floors = self.families[rows], self.scores[rows]
        children, members = families[:, 0], (families >= 0).sum(axis=1)
        addable = self.constraints.allowed[children]
        addable[len(full) :] &= self.likely[children[len(full) :], :-1]
        addable[members > self.constraints.max_parents] = False
        row, column = (families[:, 1:] >= 0).nonzero()
        addable[row, families[row, column + 1]] = False
        owners, extras = addable.nonzero()
        smaller = self._without(families[row], column + 1, members[row])
        batch = FamilyBatch(families, owners, extras).joined(smaller)
        found = self.scorer(batch, np.append(floors[owners], np.full(len(smaller), -np.inf)))

        gains = found[: len(owners)] - floors[owners]
        good = np.flatnonzero(gains > LEAST_GAIN)
        good = good[np.lexsort((-gains[good], owners[good]))]
        owners, extras = owners[good], extras[good]
        rank = np.arange(len(good)) - np.searchsorted(owners, owners)
        top = rank < np.where(members[owners] == 1, _FIRST_LIKELY, _MORE_LIKELY)
        self.likely[children[owners[top]], extras[top]] = True
        self.likely[extras[top], children[owners[top]]] = True

        width = max(families.shape[1], int(members[owners].max(initial=0)) + 1)
        new = _widened(np.vstack([families[owners], smaller]), width)
        new[np.arange(len(good)), members[owners]] = extras
        self._add(new, np.append(found[good], found[len(gains) :]))

    def _without(self, families: Ints, columns: Ints, members: Ints) -> Ints:
        """Each family without the parent in its column, unless that is required or known."""
        each = np.arange(len(families))
        free = ~self.constraints.required[families[:, 0], families[each, columns]]
        families[each, columns] = families[each, members - 1]
        families[each, members - 1] = NONE
        return families[free & self._are_new(self._key(families))]

    def _key(self, families: Ints) -> Ints:
        return families[:, 0] + self._hash_keys[families[:, 1:]].sum(axis=1)

    def _are_new(self, keys: Ints) -> Bools:
        return self._keys[np.searchsorted(self._keys[:-1], keys)] != keys

    def _ranks(self, families: Ints, scores: Floats) -> Array:
        """Complex numbers sort by their real part first. Of equal scores, fewer parents win."""
        within_a_step = np.spacing(self.scorer.grid.shift) / 64
        members = np.count_nonzero(families >= 0, axis=1)
        return families[:, 0] + 1j * (members * within_a_step - scores)

    def _add(self, families: Ints, scores: Floats) -> None:
        """Merge in those that are new, without sorting the whole pool again."""
        keys, firsts = np.unique(self._key(families), return_index=True)
        wanted = self._are_new(keys) & (scores[firsts] > -np.inf)
        self._keys = np.insert(self._keys, self._keys.searchsorted(keys[wanted]), keys[wanted])
        new = firsts[wanted]
        ranks = self._ranks(families[new], scores[new])
        order = ranks.argsort(kind="stable")
        new, places = new[order], self._sorted_ranks.searchsorted(ranks[order])
        self._sorted_ranks = np.insert(self._sorted_ranks, places, ranks[order])
        width = max(families.shape[1], self.families.shape[1])
        old, added = _widened(self.families, width), _widened(families[new], width)
        self.families = np.insert(old, places, added, axis=0)
        self.scores = np.insert(self.scores, places, scores[new])
        self.explored = np.insert(self.explored, places, _UNEXPLORED)


def _widened(families: Ints, width: int) -> Ints:
    if families.shape[1] == width:
        return families
    wide = np.full((len(families), width), NONE)
    wide[:, : families.shape[1]] = families
    return wide


class _Order:
    """The order of the variables, and the family that each takes from the pool."""

    def __init__(self, pool: _Pool, variables: list[int], seed: int) -> None:
        self._pool = pool
        self._random = np.random.default_rng(seed)
        self._state = np.zeros((3, len(variables)), np.int64)
        self._state[ORDER] = variables
        self._state[PLACE] = np.argsort(variables)
        self.chosen = self._state[CHOICE]
        """Rows of the pool, until that changes."""

    def mend(self) -> Floats:
        """Move single variables while that gains. Returns how often each family was taken up."""
        return _improve(self._pool.families, self._pool.scores, self._state, np.empty((0, 2)))

    def shake(self, steps: int) -> Floats:
        """The same, and again after each of a round's random shakes."""
        return _improve(self._pool.families, self._pool.scores, self._state, self._uniforms(steps))

    def try_without_weak_arcs(self, steps: int) -> None:
        """Try a walk in which each arc pays a toll, and then one without.

        Arcs that gain a little by chance join far parts of a graph, and so can bar a strong arc
        that would close a cycle through them.
        """
        families, scores = self._pool.families, self._pool.scores
        trial, uniforms = self._state.copy(), self._uniforms(steps)
        # On the grid, or the rounding of large scores could pass for gains without end.
        toll = rounded(np.log(len(self.chosen)), self._pool.scorer.grid.shift)
        tolled = scores - toll * (families >= 0).sum(axis=1)
        ranked = np.lexsort((-tolled, families[:, 0]))
        _improve(families[ranked], tolled[ranked], trial, uniforms)
        _improve(families, scores, trial, uniforms)
        if scores[trial[CHOICE]].sum() > scores[self.chosen].sum():
            self._state[:] = trial

    def _uniforms(self, steps: int) -> Floats:
        size = len(self.chosen)
        return self._random.random((int(min(_SHAKES * size, _MOST_SHAKEN / size)), 2 + steps))


def _improve(families: Ints, scores: Floats, state: Ints, uniforms: Floats) -> Floats:
    """Improve `state` in place, and count how often each family was taken up on the way."""
    size = state.shape[1]
    index = FamilyIndex.of(families, scores, size)

    def walked(own_uniforms: Floats) -> Walk:
        work = np.zeros((4, size + 1), np.int64)
        walk = Walk(state.copy(), work, np.empty(size), np.zeros(len(scores)))
        reordering.iterated_local_search(index, walk, state.copy(), own_uniforms)
        return walk

    visits = np.zeros(len(scores))
    for part in threads.slices(max(len(uniforms), 1), _SHAKES_AT_ONCE):
        shares = np.array_split(uniforms[part], _WALKS if len(uniforms) else 1)
        walks = list(threads.in_order(walked, shares))
        # Gains are rare or else easy to find again, so the walk that does worse loses little.
        state[:] = max((walk.state for walk in walks), key=lambda end: scores[end[CHOICE]].sum())
        visits += sum(walk.visits for walk in walks)
    return visits
