"""The graph around a target, chosen for how well it predicts the target.

Only the families that hold the target bear on it when the rest of a row is known. They are
chosen by hill climbing on the target's leave-one-out log-likelihood, which counts give in closed
form. Their tables stay smoothed counts, so the network is still a model of the whole table.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beliefnet.core import graph, progress, threads
from beliefnet.core.errors import DataError
from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.data.chunks.dataset import Rows
from beliefnet.data.chunks.resampling import observing, subsample
from beliefnet.network.counting.counter import Counter
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import AIC
from beliefnet.network.structure.spec import SearchSpec

# Every move is judged by a pass over the rows, so the search runs on a sample and a shortlist.
_MOST_ROWS = 50_000
_MOST_ENTRIES = 1 << 20  # rows times the target's states
_MOST_INPUTS = 40
MOST_CLASSES = 256  # with more, a sample that is quick to search has too few rows for each
_STRENGTHS = (10.0, 0.3, 1.0, 3.0, 30.0)  # prior cases in each row of a table; the first to start
# In nats: the best of many moves gains a little by chance, and large tables slow inference.
_LEAST_GAIN, _CELL_COST = 2.5, 0.02
_DIGITS = 6  # of a gain; past these, the order of a sum would settle ties
_LEAST_LOG = -300.0  # a product of two such odds is still above zero


def around_target(spec: SearchSpec, target: int) -> tuple[SearchSpec, dict[str, Floats], float]:
    """Climb from the required arcs, and from a graph for the whole table.

    Returns the search that is left to do, the priors of the target's families, and the target's
    log loss. The climb has seen the rows, so that errs low.
    """
    counter, constraints = spec.cases.counter, spec.constraints
    dataset, sizes = counter.dataset, counter.sizes[:-1]
    general = spec.search(counter).parents
    known = dataset.chunks.total(_known, target)
    if not known:
        raise DataError(f"the target {constraints.names[target]!r} is never observed")
    share = min(_MOST_ROWS, _MOST_ENTRIES / sizes[target]) / known
    sample = subsample(dataset, share, target)
    inputs = _inputs(Counter(sample), target, general)
    starts = ([()] * len(sizes), general)
    climbs = (_TargetClimb(sample.collect(), sizes, target, constraints, start) for start in starts)
    best = max(climbs, key=lambda climb: climb.run(inputs))

    families = [(v, *sorted(above)) for v, above in enumerate(best.parents) if best.bears(v, above)]
    allowed, required = constraints.allowed.copy(), constraints.required.copy()
    allowed[:, target] = False
    prior = {}
    for (child, *parents), counts in zip(families, counter.tables(families)):
        required[child, parents] = True
        allowed[child] = required[child]
        # The prior draws the table towards having no bearing on the target.
        axes = tuple(range(len(parents))) if child == target else parents.index(target)
        pooled = counts.sum(axis=axes, keepdims=True) + 1 / counts.shape[-1]
        pooled *= best.strength / pooled.sum(axis=-1, keepdims=True)
        prior[constraints.names[child]] = np.broadcast_to(pooled, counts.shape)
    rest = replace(constraints, allowed=allowed, required=required)
    spec = replace(spec, constraints=rest, start=None)
    return spec, prior, float(-best.score / best.weights.sum())


def _known(rows: Rows, target: int) -> int:
    return int(observing(rows, target).sum())


def _inputs(counter: Counter, target: int, general: graph.Parents) -> list[int]:
    """The variables worth trying: the blanket in `general`, then those that tell most alone."""
    others = counter.sizes[:-1] > 1
    others[target] = False
    gains = Scorer(counter, AIC()).gains(np.array([[target]]), others[None])[0]
    gains[list(graph.markov_blanket(general, target))] = np.inf
    ranked = np.argsort(-gains, kind="stable")
    return sorted(ranked[others[ranked]][:_MOST_INPUTS].tolist())


class _TargetClimb:
    """The families that hold the target, and the evidence that they give about it in each row."""

    def __init__(
        self, rows: Rows, sizes: Ints, target: int, constraints: Constraints, start: graph.Parents
    ) -> None:
        self.sizes, self.target, self.constraints = sizes, target, constraints
        self.codes = rows.codes
        self.weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        self.required = list(map(frozenset, parents_of(constraints.required)))
        self.parents = self.required.copy()
        for child, parents in enumerate(map(frozenset, start)):
            if self.bears(child, parents):
                self.parents[child] |= parents
        self.score = self._smooth(_STRENGTHS[0])

    def bears(self, child: int, parents: frozenset[int]) -> bool:
        return child == self.target or self.target in parents

    def run(self, inputs: list[int]) -> float:
        """Take the best move until none gains, and return the score less the cost of the tables."""
        before = -np.inf
        with progress.task("searching around the target") as advance:
            while self.score >= before + _LEAST_GAIN:
                before = self.score
                self._move_arcs(inputs, advance)
                scores = [round(self._smooth(strength), _DIGITS) for strength in _STRENGTHS]
                self.score = self._smooth(_STRENGTHS[np.argmax(scores)])
        cost = sum(self._cost(child, parents) for child, parents in enumerate(self.parents))
        return round(self.score - cost, _DIGITS)

    def _move_arcs(self, inputs: list[int], advance: Callable[..., None]) -> None:
        """Gains seldom rise, so a child is looked at again only when its old gain leads."""
        children = [self.target, *inputs]
        best = dict(zip(children, threads.in_order(lambda c: self._best(c, inputs), children)))
        fresh = set(children)
        while True:
            child = max(best, key=lambda c: best[c][0])
            gain, parents, score = best[child]
            if gain <= _LEAST_GAIN:
                return
            if child in fresh:
                self.log_odds -= self._evidence(child)
                self.parents[child], self.score = parents, score
                self.log_odds += self._evidence(child)
                fresh.clear()
            best[child] = self._best(child, inputs)
            fresh.add(child)
            advance(status=f"log loss {-self.score / self.weights.sum():.4f}")

    def _smooth(self, strength: float) -> float:
        """Take this prior strength, and return the score."""
        self.strength = strength
        self.log_odds = np.zeros((len(self.weights), self.sizes[self.target]))
        for child, parents in enumerate(self.parents):
            if self.bears(child, parents):
                self.log_odds += self._evidence(child)
        return float(self._scores(self.target, [self.parents[self.target]])[0])

    def _best(self, child: int, inputs: list[int]) -> tuple[float, frozenset[int], float]:
        """The gain of a child's best move, net of its cost; its new parents; the new score."""
        now, required = self.parents[child], self.required[child]
        below = graph.reachable(graph.children_of(self.parents), [child])  # type: ignore[arg-type]
        linked = now if child == self.target else now | {self.target}
        room = max(-self.score, 0) + self._cost(child, now)  # no move gains more than is lost now
        options = [
            parents
            for parents in dict.fromkeys([now, linked, required, *(linked ^ {v} for v in inputs)])
            if parents >= required
            and not parents & below
            and len(parents) <= self.constraints.max_parents
            and self.constraints.allowed[child, list(parents)].all()
            and self._cost(child, parents) <= room
        ] or [now]
        scores = self._scores(child, options)
        costs = np.array([self._cost(child, parents) for parents in options])
        gains = np.round(scores - self.score - costs + self._cost(child, now), _DIGITS)
        return gains.max(), options[gains.argmax()], scores[gains.argmax()]

    def _cost(self, child: int, parents: frozenset[int]) -> float:
        if not self.bears(child, parents):
            return 0.0
        return _CELL_COST * self.sizes[[child, *parents]].prod(dtype=float)

    def _chances(self, child: int, parents: frozenset[int], out: Floats) -> Floats:
        """[row, state of the target]: the family's probability, from all the other rows."""
        if not self.bears(child, parents):
            return np.ones_like(out)
        # A gap in a parent counts as a state of its own, which stands in for summing it out.
        contexts, count = np.zeros(len(out), np.int64), 1
        for v in sorted(parents - {self.target}):
            contexts *= self.sizes[v] + 1
            contexts += self.codes[v]
            contexts += 1
            count *= int(self.sizes[v]) + 1
            if count > len(out):
                seen, contexts = np.unique(contexts, return_inverse=True)
                count = len(seen)
        rows = Contexts(contexts, count, self.codes[self.target], self.weights, self.strength)
        if child == self.target:
            target_chances(rows, out)
        else:
            child_chances(rows, self.codes[child], self.sizes[child], out)
        return out

    def _evidence(self, child: int) -> Floats:
        return np.log(self._chances(child, self.parents[child], np.empty(self.log_odds.shape)))

    def _scores(self, child: int, options: list[frozenset[int]]) -> Floats:
        rest = self.log_odds - self._evidence(child)
        _exponentiate(rest)
        out, truth = np.empty(rest.shape), self.codes[self.target]
        scores = np.empty(len(options))
        for i, parents in enumerate(options):
            chances = self._chances(child, parents, out)
            scores[i] = _log_likelihood(rest, chances, truth, self.weights)
        return scores


class Contexts(NamedTuple):
    """What the leave-one-out kernels count. A row of several cases leaves one of them out."""

    contexts: Ints
    """Numbers each row's states of the parents, the target aside, below `distinct`."""
    distinct: int
    truth: Codes
    weights: Floats
    strength: float
    """Tables are smoothed by so many cases from the table that ignores the target."""


@kernel
def target_chances(given: Contexts, out: Floats) -> None:
    contexts, count, truth, weights, strength = given
    rows, classes = out.shape
    table = np.zeros((count + 1, classes + 1))  # the last row and column hold sums
    for r in range(rows):
        for at in (contexts[r], count):
            table[at, truth[r]] += weights[r]
            table[at, classes] += weights[r]
    for r in range(rows):
        at, own = contexts[r], min(weights[r], 1.0)
        for k in range(classes):
            mine = own if k == truth[r] else 0.0
            pooled = (table[count, k] - mine + 1 / classes) / (table[count, classes] - own + 1)
            cases = table[at, classes] - own + strength
            out[r, k] = (table[at, k] - mine + strength * pooled) / cases


@kernel
def child_chances(given: Contexts, child: Codes, states: int, out: Floats) -> None:
    contexts, count, truth, weights, strength = given
    rows, classes = out.shape
    table = np.zeros((count, states + 1, classes + 1))  # the last state and class hold sums
    for r in range(rows):
        if child[r] >= 0:
            at, x, y = np.uint64(contexts[r]), np.uint64(child[r]), np.uint64(truth[r])
            table[at, x, y] += weights[r]
            table[at, x, classes] += weights[r]
            table[at, states, y] += weights[r]
            table[at, states, classes] += weights[r]
    for r in range(rows):
        at, x, own = np.uint64(contexts[r]), np.uint64(max(child[r], 0)), min(weights[r], 1.0)
        pooled = (table[at, x, classes] - own + 1 / states) / (table[at, states, classes] - own + 1)
        for k in range(classes):
            mine = own if k == truth[r] else 0.0
            cases = table[at, states, k] - mine + strength
            chance = (table[at, x, k] - mine + strength * pooled) / cases
            out[r, k] = chance if child[r] >= 0 else 1.0


@kernel
def _exponentiate(logs: Floats) -> None:
    """In place, scaled so that each row's largest is 1 and none is 0."""
    for r in range(len(logs)):
        top = -np.inf
        for k in range(logs.shape[1]):
            top = max(top, logs[r, k])
        for k in range(logs.shape[1]):
            logs[r, k] = np.exp(max(logs[r, k] - top, _LEAST_LOG))


@kernel
def _log_likelihood(rest: Floats, chances: Floats, truth: Codes, weights: Floats) -> float:
    total = 0.0
    for r in range(len(truth)):
        evidence = 0.0
        for k in range(rest.shape[1]):
            evidence += rest[r, k] * chances[r, k]
        total += weights[r] * np.log(rest[r, truth[r]] * chances[r, truth[r]] / evidence)
    return total
