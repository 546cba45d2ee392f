"""Which of the candidate groups get columns in the model."""

import numpy as np

from beliefnet.core.types import Floats, Ints
from beliefnet.regression.candidates import LINES, LOOKUP, Candidates
from beliefnet.regression.prior import Prior

_LEAST_DETERMINED = 0.02  # the share of a coefficient that its prior must leave to the data
_SURPRISE = 1.0  # nats by which a group may instead beat the best that chance gives in its family

# Columns cost their square times the rows, so a longer table starts with fewer.
_FIRST_OPERATIONS, _FIRST_COLUMNS = 4e8, (350, 600)
_MOST_OPERATIONS, _MOST_COLUMNS = 3e10, 1600  # about a second for a round
_COLUMNS_PER_ROW = 3  # more add nothing that the rows could tell apart


class Selection:
    def __init__(self, candidates: Candidates, rows: int, outputs: int) -> None:
        self.candidates, self.rows, self.outputs = candidates, rows, outputs
        affordable = np.clip(np.sqrt(_FIRST_OPERATIONS / rows), *_FIRST_COLUMNS) / np.cbrt(outputs)
        lines = (candidates.families < LINES) & (candidates.first != LOOKUP)
        needed = min(candidates.sizes[lines].sum(), _MOST_COLUMNS)
        self._room = max(min(affordable, _COLUMNS_PER_ROW * rows), needed)
        self._crowded = False
        self._luck: dict[int, float] = {}

    def widen(self) -> bool:
        """Allow twice the columns. False if none are wanted, or they cannot be afforded."""
        self._room *= 2
        fits = self._room <= min(_MOST_COLUMNS, _COLUMNS_PER_ROW * self.rows)
        cheap = self._room**2 * self.rows * self.outputs <= _MOST_OPERATIONS
        return bool(self._crowded and fits and cheap)

    def choose(
        self, stage: int, inside: Ints, prior: Prior, scores: Floats, information: Floats
    ) -> Ints:
        """The groups that their prior, or a surprising score, makes most worth their columns.

        A surprising group has its prior variance raised, half way to what its score asks for.
        """
        candidates = self.candidates
        squares, total = candidates.screen(scores, information)
        coefficients = candidates.sizes * self.outputs
        merits = total / coefficients * prior.variances(np.arange(len(candidates)))
        offered = candidates.families < stage

        excess = np.maximum(squares / (total + 1e-30) - 1, 0)
        log_factors = coefficients * (excess - np.log1p(excess)) / 2  # at the best variance
        bars = np.log(np.bincount(candidates.families)[candidates.families]) + _SURPRISE
        found = np.setdiff1d(np.flatnonzero(offered & (log_factors > bars)), inside)
        wanted = np.maximum(excess[found], merits[found])
        prior.by_group[found] *= np.sqrt(wanted / (merits[found] + 1e-30))
        merits[found] = wanted
        luck = threshold_optimism(bars[found], log_factors[found])
        self._luck.update(zip(found.tolist(), luck.tolist()))

        merits[0] = np.inf
        ranked = np.argsort(-merits, kind="stable")
        ranked = ranked[offered[ranked] & (merits[ranked] > _LEAST_DETERMINED)]
        columns = np.where(candidates.first == LOOKUP, 0, candidates.sizes)[ranked].cumsum()
        self._crowded = columns[-1] > self._room
        return np.sort(ranked[columns <= self._room])

    def optimism(self, groups: Ints) -> float:
        """The nats that these are expected to owe to having stood out by chance."""
        return sum(self._luck.get(group, 0.0) for group in groups.tolist())


def threshold_optimism(bars: Floats | float, log_factors: Floats) -> Floats:
    """Stein's degrees of freedom for a threshold: its height times the density of being on it."""
    return 2 * bars * np.exp(-np.abs(log_factors - bars))
