"""Hill climbing over single arcs, with a tabu list and random restarts; and K2's greedy search."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from beliefnet.core import progress
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.network.counting.counter import NONE, FamilyBatch, padded
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.scorer import LEAST_GAIN, Scorer

Family = tuple[int, ...]  # the child, then its parents in rising order
_LOOK_AHEAD = 8  # likely next families that are scored in the same pass as a needed one
_LEAST_PERTURBED, _PERTURBED_ONE_IN = 3, 5  # arcs; enough to leave a peak, yet keep its shape


class _Move(NamedTuple):
    gain: float
    child: int
    parent: int
    reverse: bool
    """Whether the arc is reversed, or else added or removed."""


class _Peak(NamedTuple):
    arcs: Bools
    scores: Floats


class _Climber:
    """A graph, and what each move from it would gain."""

    def __init__(
        self, scorer: Scorer, constraints: Constraints, arcs: Bools, downhill: bool
    ) -> None:
        self.scorer, self.constraints, self.downhill = scorer, constraints, downhill
        self.arcs = arcs.copy()
        self.gains = np.full(arcs.shape, -np.inf)
        """[child, parent]: the gain from adding that arc, or from removing it if it is there."""
        self.scores = np.zeros(len(arcs))
        self._known: dict[Family, tuple[float, Floats]] = {}
        children, parents = constraints.allowed.nonzero()
        self._allowed = np.searchsorted(children, np.arange(len(arcs) + 1)), parents.copy()
        self.best_move()  # notes that no move is likely yet
        families = [self._family(v) for v in range(len(arcs))]
        self._score_neighbours(families, scorer.families(padded(families)))
        self._refresh(dict(enumerate(self.scores)))

    def best_move(
        self, barred: Iterable[tuple[int, int]] = (), gains: Floats | None = None
    ) -> _Move:
        """The best legal move that touches no pair that is `barred`."""
        gains = self.gains if gains is None else gains
        pairs = np.array(barred, np.int64).reshape(-1, 2)
        self._moves = _best_moves(gains, self.arcs, *self._allowed, pairs)
        best, parents, reverse = self._moves
        child = int(best.argmax())
        return _Move(best[child], child, int(parents[child]), reverse[child])

    def make(self, move: _Move) -> None:
        _, child, parent, reverse = move
        changed = [(child, parent), (parent, child)] if reverse else [(child, parent)]
        for pair in changed:
            self.arcs[pair] = not self.arcs[pair]
        self._refresh({v: self.scores[v] + self.gains[v, other] for v, other in changed})

    def return_to(self, peak: _Peak) -> None:
        self.arcs = peak.arcs.copy()
        self._refresh(dict(enumerate(peak.scores)))

    def _family(self, child: int, toggled: int = NONE) -> Family:
        parents = set(self.arcs[child].nonzero()[0].tolist())
        return (child, *sorted(parents if toggled == NONE else parents ^ {toggled}))

    def _refresh(self, scores: dict[int, float]) -> None:
        """Bring the gains up to date for some children, whose families now have these scores."""
        families = [self._family(child) for child in scores]
        needed = {family: scores[family[0]] for family in families if family not in self._known}
        if needed:
            best, parents, _ = self._moves
            for child in np.argsort(-best, kind="stable")[:_LOOK_AHEAD].tolist():
                gain = self.gains[child, parents[child]]
                if best[child] > 0 and gain > 0 and child not in scores:
                    likely = self._family(child, int(parents[child]))
                    if likely not in self._known:
                        needed[likely] = self.scores[child] + gain
            self._score_neighbours(list(needed), np.array(list(needed.values())))
        for child, family in zip(scores, families):
            self.scores[child], self.gains[child] = self._known[family]

    def _score_neighbours(self, families: list[Family], scores: Floats) -> None:
        """Score every family that is one arc away from these, in one pass."""
        constraints = self.constraints
        addable = constraints.allowed[[family[0] for family in families]]
        smaller, places = [], []
        for i, (child, *parents) in enumerate(families):
            addable[i, parents] = False
            if len(parents) >= constraints.max_parents:
                addable[i] = False
            for parent in parents:
                if not constraints.required[child, parent]:
                    smaller.append((child, *(p for p in parents if p != parent)))
                    places.append((i, parent))
        owners, extras = addable.nonzero()
        rows = padded(families + smaller)
        batch = FamilyBatch(rows[: len(families)], owners, extras).joined(rows[len(families) :])
        floors = np.append(scores[owners], np.full(len(smaller), -np.inf))
        found = self.scorer(batch, -np.inf if self.downhill else floors)
        gains = np.full(addable.shape, -np.inf)
        gains[owners, extras] = found[: len(owners)]
        for place, score in zip(places, found[len(owners) :]):
            gains[place] = score
        gains -= scores[:, None]
        self._known.update(zip(families, zip(scores, gains)))


def hill_climb(
    scorer: Scorer, constraints: Constraints, arcs: Bools, seed: int, tabu: int, restarts: int
) -> Bools:
    """Take the best addition, removal or reversal of an arc until none gains.

    With `tabu`, go on for that many steps past the best graph, never touching the pairs of the
    last `tabu` moves. Each restart climbs again after random removals and reversals.
    """
    climber = _Climber(scorer, constraints, arcs, downhill=bool(tabu or restarts))
    random = np.random.default_rng(seed)
    with progress.task("searching") as advance:
        best = _climb(climber, tabu, advance)
        for _ in range(restarts):
            climber.return_to(best)
            _perturb(climber, random)
            best = max(best, _climb(climber, tabu, advance), key=lambda peak: peak.scores.sum())
    return best.arcs


def _climb(climber: _Climber, tabu: int, advance: Callable[..., None]) -> _Peak:
    """The best graph that is met on the way from the climber's."""
    recent: deque[tuple[int, int]] = deque(maxlen=tabu)
    height = climber.scores.sum()
    past_peak = 0  # steps
    while True:
        move = climber.best_move()
        reached = climber.scores.sum() + move.gain
        if reached > height + LEAST_GAIN:
            height, past_peak = reached, 0
        else:
            if past_peak == 0:
                peak = _Peak(climber.arcs.copy(), climber.scores.copy())
            if past_peak == tabu:
                return peak
            move = climber.best_move(recent)
            if move.gain == -np.inf:
                return peak
            past_peak += 1
            recent.append((move.child, move.parent))
        climber.make(move)
        advance(status=f"score {height:,.1f}")


def _perturb(climber: _Climber, random: np.random.Generator) -> None:
    """Remove or reverse some arcs at random."""
    for _ in range(max(_LEAST_PERTURBED, int(climber.arcs.sum()) // _PERTURBED_ONE_IN)):
        # An addition gains nothing here, and a reversal beats its own removal half of the time.
        shape = climber.arcs.shape
        gains = np.where(climber.arcs, random.random(shape) + 1, random.normal(0, 0.1, shape))
        gains[np.isinf(climber.gains) | ~(climber.arcs | climber.arcs.T)] = -np.inf
        move = climber.best_move(gains=gains)
        if move.gain > -np.inf:
            climber.make(move)


def k2_search(scorer: Scorer, constraints: Constraints, arcs: Bools) -> Bools:
    """K2 (Cooper and Herskovits, 1992): each child takes its best further parent until none gains.

    Parents come from earlier in one order: that of the columns, as far as `constraints` leaves it
    open. The children then do not compete, and all of them take a step in each pass.
    """
    place = np.argsort(constraints.order(arcs))
    allowed = constraints.allowed & (place < place[:, None])
    arcs = arcs.copy()
    growing = np.flatnonzero(arcs.sum(axis=1) < constraints.max_parents)
    with progress.task("searching") as advance:
        while len(growing):
            families = padded([(v, *arcs[v].nonzero()[0]) for v in growing.tolist()])
            gains = scorer.gains(families, allowed[growing] & ~arcs[growing])
            gained = gains.max(axis=1) > 0
            growing = growing[gained]
            arcs[growing, gains[gained].argmax(axis=1)] = True
            growing = growing[arcs[growing].sum(axis=1) < constraints.max_parents]
            advance()
    return arcs


@kernel
def _far_ancestors(arcs: Bools, allowed_starts: Ints, allowed: Ints) -> np.ndarray:
    """For each variable, a bitset of its parents' ancestors, by depth-first search."""
    size = len(arcs)
    starts = np.zeros(size + 1, np.int64)
    parents = np.empty(len(allowed) + 1, np.int64)
    for child in range(size):
        at = starts[child]
        for k in range(allowed_starts[child], allowed_starts[child + 1]):
            if arcs[child, np.uint64(allowed[np.uint64(k)])]:
                parents[at] = allowed[k]
                at += 1
        starts[child + 1] = at
    far = np.zeros((size, (size + 63) // 64), np.uint64)
    done, stack = np.zeros(size, np.bool_), np.empty(size, np.int64)
    for root in range(size):
        depth, stack[0] = 0, root
        while depth >= 0:
            v = stack[depth]
            for i in range(starts[v], starts[v + 1]):
                if not done[parents[i]]:
                    depth += 1
                    stack[depth] = parents[i]
                    break
            else:
                for i in range(starts[v], starts[v + 1]):
                    for w in range(far.shape[1]):
                        far[v, w] |= far[parents[i], w]
                    for j in range(starts[parents[i]], starts[parents[i] + 1]):
                        far[v, parents[j] // 64] |= np.uint64(1) << np.uint64(parents[j] % 64)
                done[v] = True
                depth -= 1
    return far


@kernel
def _best_moves(
    gains: Floats, arcs: Bools, allowed_starts: Ints, allowed: Ints, barred: Ints
) -> tuple[Floats, Ints, Bools]:
    """Each child's best legal move: its gain, the parent, and whether the arc is reversed."""
    size = len(arcs)
    far = _far_ancestors(arcs, allowed_starts, allowed)  # an arc to one of these closes a cycle
    bests, chosen, reversals = np.empty(size), np.zeros(size, np.int64), np.zeros(size, np.bool_)
    for child in range(size):
        best = -np.inf
        for k in range(allowed_starts[child], allowed_starts[child + 1]):
            parent = allowed[np.uint64(k)]
            gain, reverse = gains[child, np.uint64(parent)], False
            if arcs[child, np.uint64(parent)]:
                if gains[parent, child] > 0 and not _has(far, child, parent):
                    gain, reverse = gain + gains[parent, child], True
            elif gain <= best or arcs[parent, child] or _has(far, parent, child):
                continue
            for i in range(len(barred)):
                a, b = barred[i, 0], barred[i, 1]
                if (a == child and b == parent) or (a == parent and b == child):
                    gain = -np.inf
            if gain > best:
                best, chosen[child], reversals[child] = gain, parent, reverse
        bests[child] = best
    return bests, chosen, reversals


@kernel(inline=True)
def _has(sets: np.ndarray, owner: int, member: int) -> bool:
    return (sets[owner, member // 64] >> np.uint64(member % 64)) & np.uint64(1) != 0
