"""The default search: over orders of the variables, with a growing pool of scored families.

Given an order, each variable takes the best family in the pool whose parents come before it. A
round improves the order on the pool alone, in compiled code, and notes which families it met.
One pass over the data then scores the neighbours of those families. The pool thus grows where
good orders need it, and the passes are few and large.
"""

from itertools import count

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.counting.counter import NONE, FamilyBatch, padded
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scores import LEAST_GAIN, Scorer
from beliefnet.network.structure.search.reordering import CHOICE, ORDER, PLACE, index_users, wander

_SHAKES = 4  # for each variable in a round
_SHAKES_AT_ONCE = 500
_WALKS = 2  # side by side, however many threads there are
_MOST_STEPS = 5  # of one shake; later rounds shake harder
_EXPLORED = 2  # families for each variable in a round
_FIRST_LIKELY, _MORE_LIKELY = 12, 4  # best first and further parents that become candidates
_CELLS_PER_SCAN = 1400
_LEADING_PAIRS = 8  # for each variable, one in each of the first rounds
_WELL_SCREENED = 100  # variables; among so few, the candidates seldom miss a parent
_ALLOWANCES = 10  # of counting, in all; see `_Pool.promising`
_STALLED, _PATIENCE = 1, 12  # rounds with no gain before `_unlock`, and before the end
_UNEXPLORED, _SCREENED, _WHOLE = range(3)


class _Pool:
    """Scored families, sorted by child and then from best to worst."""

    def __init__(self, scorer: Scorer, constraints: Constraints, arcs: Bools) -> None:
        self.scorer, self.constraints = scorer, constraints
        # A family's key is the child plus a random number for each parent.
        self._salts = np.append(np.random.default_rng(0).integers(1, 2**62, len(arcs)), 0)
        self._keys = np.zeros(0, np.int64)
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

    def promising(self, visits: Floats) -> Ints:
        """The unexplored families that were taken up most often, as many as a round can afford."""
        size, sizes = len(self.scorer), self.scorer.sizes
        met = np.flatnonzero((visits > 0) & (self.explored == _UNEXPLORED))
        met = met[np.argsort(-visits[met], kind="stable")[: _EXPLORED * size]]
        likely = self.likely[self.families[met, 0]]
        cells = sizes[self.families[met]].prod(axis=1, dtype=np.float64)
        # The unit is a scan of the rows, which is the most that one table costs.
        scans = np.minimum(cells * (likely @ sizes) / _CELLS_PER_SCAN, likely.sum(axis=1))
        allowance = max(size * size / 8, 2 * size, 2e6 / max(self.scorer.rows, 1))
        affordable = scans.cumsum() <= allowance
        self.spent += scans[affordable].sum() / allowance
        return met[affordable]

    def leading_pairs(self) -> Ints:
        """Each child's next best family of one parent, where it is cheap to try with everyone.

        Screening would miss a second parent that tells nothing alone, such as a switch.
        """
        pairs = np.flatnonzero(((self.families >= 0).sum(axis=1) == 2) & (self.explored != _WHOLE))
        pairs = pairs[np.diff(self.families[pairs, 0], prepend=-1) > 0]
        cells = self.scorer.sizes[self.families[pairs]].prod(axis=1) * self.scorer.sizes.mean()
        return pairs[cells < _CELLS_PER_SCAN / 16]

    def explore(self, whole: Ints, screened: Ints) -> None:
        """Score these families with a parent more or less, and keep what may be of use."""
        self.explored[screened], self.explored[whole] = _SCREENED, _WHOLE
        rows = np.append(whole, screened)
        families, floors = self.families[rows], self.scores[rows]
        children, members = families[:, 0], (families >= 0).sum(axis=1)
        addable = self.constraints.allowed[children]
        addable[len(whole) :] &= self.likely[children[len(whole) :], :-1]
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
        return families[free & ~np.isin(self._key(families), self._keys)]

    def _key(self, families: Ints) -> Ints:
        return families[:, 0] + self._salts[families[:, 1:]].sum(axis=1)

    def _add(self, families: Ints, scores: Floats) -> None:
        width = max(families.shape[1], self.families.shape[1])
        keys = np.append(self._keys, self._key(families))
        explored = np.append(self.explored, np.full(len(families), _UNEXPLORED))
        families = np.vstack([_widened(self.families, width), _widened(families, width)])
        scores = np.append(self.scores, scores)
        keep = np.unique(keys, return_index=True)[1]
        keep = keep[scores[keep] > -np.inf]
        members = (families[keep] >= 0).sum(axis=1)
        keep = keep[np.lexsort((members, -scores[keep], families[keep, 0]))]
        self.families, self.scores = families[keep], scores[keep]
        self._keys, self.explored = keys[keep], explored[keep]


def _widened(families: Ints, width: int) -> Ints:
    wide = np.full((len(families), width), NONE)
    wide[:, : families.shape[1]] = families
    return wide


def search_orders(
    scorer: Scorer, constraints: Constraints, arcs: Bools, seed: int, restarts: int = 0
) -> Bools:
    """The best graph found. It is no worse than `arcs`, and each restart adds the same effort."""
    size, random = len(arcs), np.random.default_rng(seed)
    # A round's cost hardly depends on the rows, so small tables get fewer.
    rounds = int(np.clip(scorer.rows * min(size, 400) * 1e-5, 8, 26)) * (1 + restarts)
    resumed = (arcs != constraints.required).any()
    patience = (_PATIENCE // 4 if resumed else _PATIENCE) * (1 + restarts)
    pool = _Pool(scorer, constraints, arcs)
    pool.explore(np.arange(len(pool.scores)), np.zeros(0, np.int64))
    state = np.zeros((3, size), np.int64)
    state[ORDER] = constraints.order(arcs)
    state[PLACE] = state[ORDER].argsort()
    best, stale, shaken = -np.inf, 0, False
    with progress.task("searching") as advance:
        for done in count():
            shaking = done < rounds and stale < patience and len(pool.scores) > size
            shaking &= bool(pool.spent < _ALLOWANCES * (1 + restarts))
            steps = min(3 + done // 4, _MOST_STEPS)
            luck = random.random((shaking * _SHAKES * size, 2 + steps))
            visits = _reorder(pool.families, pool.scores, state, luck)
            if shaken and (stale == _STALLED or (stale < _STALLED and not shaking)):
                _unlock(pool, state, random.random((_SHAKES * size, 2 + steps)))
            shaken = shaking
            chosen = state[CHOICE]
            graph, score = pool.families[chosen], pool.scores[chosen].sum()
            best, stale = score, (stale + 1) * (score <= best + LEAST_GAIN)
            advance(status=f"score {score:,.1f}")
            pool.likely[graph[:, :, None], graph[:, None, :]] = True
            unfinished = chosen[pool.explored[chosen] != _WHOLE]
            if shaking and done < _LEADING_PAIRS and size > _WELL_SCREENED:
                unfinished = np.union1d(unfinished, pool.leading_pairs())
            visits[unfinished] = 0
            met = pool.promising(visits)
            if len(met) or len(unfinished):
                pool.explore(unfinished, met)
            elif not shaking:
                break
    found = np.zeros((size, size + 1), np.bool_)
    found[graph[:, :1], graph[:, 1:]] = True
    return found[:, :-1]


def _unlock(pool: _Pool, state: Ints, luck: Floats) -> None:
    """Try a walk in which each arc pays a toll, and then one without.

    Arcs that gain a little by chance join far parts of a graph, and so can bar a strong arc that
    would close a cycle through them.
    """
    families, trial = pool.families, state.copy()
    tolled = pool.scores - np.log(state.shape[1]) * (families >= 0).sum(axis=1)
    ranked = np.lexsort((-tolled, families[:, 0]))
    _reorder(families[ranked], tolled[ranked], trial, luck)
    _reorder(families, pool.scores, trial, luck)
    if pool.scores[trial[CHOICE]].sum() > pool.scores[state[CHOICE]].sum():
        state[:] = trial


def _reorder(families: Ints, scores: Floats, state: Ints, luck: Floats) -> Floats:
    """Improve `state` in place, and count how often each family was taken up on the way."""
    size = state.shape[1]
    starts = np.searchsorted(families[:, 0], np.arange(size + 1))
    tables = (families, scores, starts, *index_users(families, size))

    def walk(part: Floats) -> tuple[Ints, Floats]:
        reached, visits = state.copy(), np.zeros(len(scores))
        work = np.zeros((4, size + 1), np.int64)
        wander(*tables, part, reached, state.copy(), work, np.empty(size), visits)
        return reached, visits

    visits = np.zeros(len(scores))
    for part in threads.slices(max(len(luck), 1), _SHAKES_AT_ONCE):
        # Gains are rare or else easy to find again, so the walk that does worse loses little.
        walks = list(threads.in_order(walk, np.array_split(luck[part], _WALKS if len(luck) else 1)))
        state[:] = max((end for end, _ in walks), key=lambda end: scores[end[CHOICE]].sum())
        visits += sum(seen for _, seen in walks)
    return visits
