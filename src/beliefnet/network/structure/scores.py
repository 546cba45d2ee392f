"""Decomposable scores of graphs. All are logarithms, and higher is better."""

import math
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np

from beliefnet.core import threads
from beliefnet.core.arrays import check_table_size
from beliefnet.core.errors import BeliefnetError, unknown
from beliefnet.core.graph import Parents
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.network.counting.counter import Counter, FamilyBatch, padded, share

SCORES = ("bic", "mdl", "aic", "loglik", "k2", "bdeu")
LEAST_GAIN = 1e-6  # a smaller gain is rounding
_TABLES_AT_ONCE = 1 << 20
_LIKELIHOOD, _K2, _BDEU = range(3)
_TABULATED = 1 << 14  # n log n is looked up for whole counts below this
_CAUTION = 2.0  # standard errors taken off a gain that is scaled up from the rows without gaps


@dataclass(frozen=True)
class Score:
    """A score by name. `ess` is BDeu's equivalent sample size."""

    name: str = "bic"
    ess: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", str(self.name).lower())
        if self.name not in SCORES:
            raise unknown("score", self.name, SCORES)
        if not (isinstance(self.ess, Real) and 0 < self.ess < math.inf):
            raise BeliefnetError(f"ess must be a positive number, not {self.ess!r}")

    def penalty(self, rows: float) -> float:
        """What each free parameter costs."""
        if self.name in ("bic", "mdl"):
            return math.log(max(rows, 1)) / 2
        return float(self.name == "aic")


def score_of(score: str | Score) -> Score:
    """A score that was given by name or as an object."""
    return score if isinstance(score, Score) else Score(score)


class Scorer:
    """Scores families on a dataset. This is all that a search sees of the data.

    Every term is rounded to a binary grid on which sums are exact. Scores that are equal on
    paper are thus equal bit for bit, and a tie falls the same way on any machine layout.
    """

    def __init__(self, dataset: Dataset, score: Score) -> None:
        self.counter = counter = Counter(dataset)
        self.names = [variable.name for variable in dataset.variables]
        self.sizes, self.rows = counter.sizes, dataset.rows
        self.equivalent = score.name != "k2" and not counter.gappy.any()
        """Whether graphs that imply the same independences have the same score."""
        self.most_cells = max(1 << 16, min(dataset.rows, 1 << 22))
        """No search considers a larger table."""
        weight = counter.weight + score.ess + 1024
        self._shift = shift = 1.5 * 2.0 ** math.frexp(16 * weight * math.log(weight))[1]
        self._penalty = score.penalty(counter.weight) + shift - shift
        self._kind = {"k2": _K2, "bdeu": _BDEU}.get(score.name, _LIKELIHOOD)
        self._ess = float(score.ess)
        whole = np.arange(min(_TABULATED, int(counter.weight) + 1), dtype=np.float64)
        self._lookup = whole * np.log(np.maximum(whole, 1)) + shift - shift
        self._alone = np.zeros(len(self))
        if counter.gappy.any():
            self._alone = self.exact(FamilyBatch.plain(np.arange(len(self))[:, None].copy()))

    def __len__(self) -> int:
        return len(self.names)

    def ceilings(self, children: Ints | int, cells: Floats) -> Floats:
        """What a table of so many cells, or more, scores at best. No data is read."""
        ceilings = -self._penalty * cells * (1 - 1 / self.sizes[children])
        return np.where(cells > self.most_cells, -np.inf, ceilings)

    def __call__(self, batch: FamilyBatch, floors: Floats | float = -np.inf) -> Floats:
        """The score of each table; -inf if it is too large, or cannot be above its floor."""
        children = batch.families[:, 0][batch.owners]
        hopeful = self.ceilings(children, self.counter.cells(batch)) > floors
        scores = np.full(len(hopeful), -np.inf)
        scores[hopeful] = self.exact(batch.select(hopeful))
        return scores

    def families(self, families: Ints) -> Floats:
        """The score of each (child, *parents) that a graph has to have."""
        batch = FamilyBatch.plain(families)
        largest = families[self.counter.cells(batch).argmax()]
        check_table_size(self.names[largest[0]], self.sizes[largest])
        return self.exact(batch)

    def total(self, parents: Parents) -> float:
        return math.fsum(self.families(padded([(v, *above) for v, above in enumerate(parents)])))

    def gains(self, families: Ints, addable: Bools) -> Floats:
        """[family, variable]: what a further parent adds; -inf where it cannot add anything."""
        scores, gains = self.families(families), np.full(addable.shape, -np.inf)
        for part in threads.slices(len(families), _TABLES_AT_ONCE // len(self)):
            owners, extras = addable[part].nonzero()
            floors = scores[part][owners]
            gains[part][owners, extras] = (
                self(FamilyBatch(families[part], owners, extras), floors) - floors
            )
        return np.where(gains > LEAST_GAIN, gains, -np.inf)

    def exact(self, batch: FamilyBatch) -> Floats:
        """The score of each table, whatever its size."""
        children = batch.families[:, 0][batch.owners]
        scores = np.empty(len(children))
        for part, starts, counts in self.counter.count(batch):
            fill = partial(self._fill, counts, starts, children[part], scores[part])
            list(threads.in_order(fill, share(np.diff(starts) * 3.0)))
        return scores

    def _fill(self, counts: Floats, starts: Ints, children: Ints, out: Floats, part: slice) -> None:
        _score_tables(
            counts, starts[part.start :], children[part], self.sizes, self._kind,
            self._ess, self._penalty, self._lookup, self._shift, self.counter.weight,
            self._alone, np.empty(self.sizes.max()), out[part],
        )  # fmt: skip


@kernel
def _score_tables(
    counts: Floats, starts: Ints, children: Ints, sizes: Ints, kind: int, ess: float,
    penalty: float, lookup: Floats, shift: float, weight: float, alone: Floats, margin: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """Where gaps leave a table only some of the rows, its score is an estimate for all of them.

    What the parents gain over no parents is measured on the same rows and scaled up. Its error
    grows as the root of the rows, faster than any penalty, so a multiple of that is taken off.
    `margin` is room for the counts of any one variable.
    """
    for t in range(len(children)):
        states, begin, end = sizes[children[t]], starts[t], starts[t + 1]
        score, seen = _score(counts, begin, end, states, kind, ess, penalty, lookup, shift)
        if 0 < seen < weight and end - begin == states:
            score *= weight / seen
        elif 0 < seen < weight:
            for state in range(states):
                margin[state] = 0.0
                for cell in range(begin + state, end, states):
                    margin[state] += counts[cell]
            zero = begin - begin  # not a literal, which would compile `_score` a second time
            bare, _ = _score(margin, zero, states, states, kind, ess, penalty, lookup, shift)
            mean, square = 0.0, 0.0  # of the pointwise mutual information
            for row in range(begin, end, states):
                total = 0.0
                for state in range(states):
                    total += counts[row + state]
                for state in range(states):
                    if counts[row + state] > 0:
                        term = math.log(counts[row + state] * seen / (total * margin[state]))
                        mean += counts[row + state] * term / seen
                        square += counts[row + state] * term * term / seen
            error = math.sqrt(max(square - mean * mean, 0.0) * weight * (weight / seen - 1))
            score = alone[children[t]] + (score - bare) * weight / seen - _CAUTION * error
        elif seen == 0 and end - begin > states:  # never observed together
            score += alone[children[t]] - 1.0
        out[t] = score + shift - shift


@kernel(inline=True)
def _score(
    counts: Floats, begin: int, end: int, states: int, kind: int, ess: float, penalty: float,
    lookup: Floats, shift: float,
) -> tuple[float, float]:  # fmt: skip
    """The score of one table, and the sum of its counts."""
    score, seen = -penalty * ((end - begin) // states * (states - 1)), 0.0
    prior = 1.0 if kind == _K2 else ess / (end - begin)
    cell_base = row_base = 0.0
    if kind != _LIKELIHOOD:
        cell_base = math.lgamma(prior) + shift - shift
        row_prior = float(states) if kind == _K2 else ess / ((end - begin) // states)
        row_base = math.lgamma(row_prior) + shift - shift
    for row in range(begin, end, states):
        total = 0.0
        for state in range(states):
            n = counts[np.uint64(row + state)]
            total += n
            if kind == _LIKELIHOOD:
                score += _n_log_n(n, lookup, shift)
            elif n > 0:
                score += (math.lgamma(n + prior) + shift - shift) - cell_base
        seen += total
        if kind == _LIKELIHOOD:
            score -= _n_log_n(total, lookup, shift)
        elif total > 0:
            score -= (math.lgamma(total + row_prior) + shift - shift) - row_base
    return score, seen


@kernel(inline=True)
def _n_log_n(n: float, lookup: Floats, shift: float) -> float:
    whole = int(n)
    if whole == n and whole < len(lookup):
        return lookup[np.uint64(whole)]
    return n * math.log(n) + shift - shift
