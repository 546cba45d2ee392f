"""A family for each column that the user left open.

The values say which families are possible. Where several are, a small HMM of each is fitted to a
sample of the column alone, and BIC decides.
"""

from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.column import numbers_of
from beliefnet.optimize.selection import penalty
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.baum_welch import baum_welch
from beliefnet.temporal.hmm.emissions import (
    Bernoulli,
    Categorical,
    Emission,
    Gamma,
    Gaussian,
    Poisson,
    VonMises,
)
from beliefnet.temporal.hmm.emissions.base import LEAST_SMOOTHING, FitSettings
from beliefnet.temporal.hmm.inputs import LARGEST
from beliefnet.temporal.hmm.observations import MOST_LABELS, is_text
from beliefnet.temporal.hmm.starts import Starts

_SAMPLE = 1000  # steps
_STATES = 4  # at most, in a trial
_TRIAL = FitSettings(LEAST_SMOOTHING, max_iter=12, tol=1e-4, restarts=2, seed=0)
_ZEROS = 0.05  # this share of exact zeros among fractions is a mass, which only the gamma has
_MARGIN = 0.02  # the gain for each step by which a gamma or a von Mises must beat the Gaussian
_EVIDENCE = 3  # and the gain in all, so that a few values do not decide


class Profile(NamedTuple):
    """What is known of a column. The profiles of its pieces add up."""

    text: bool
    low: float = np.inf
    high: float = -np.inf
    whole: bool = True
    distinct: frozenset[float] = frozenset()
    """Of whole numbers: at least one more than `MOST_LABELS`, if there are so many."""
    sample: Floats = np.empty(0)

    @classmethod
    def of(cls, column: Any, name: str) -> "Profile":
        if is_text(column):
            return cls(True)
        values = numbers_of(column, name)
        values = values[np.abs(values) <= LARGEST]
        whole = not (values > np.floor(values)).any()
        distinct = frozenset(np.unique(values)[: MOST_LABELS + 1].tolist() if whole else ())
        low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(False, low, high, whole, distinct, values[:: 1 + len(values) // _SAMPLE].copy())

    def plus(self, other: "Profile") -> "Profile":
        return Profile(
            self.text or other.text,
            min(self.low, other.low),
            max(self.high, other.high),
            self.whole and other.whole,
            self.distinct | other.distinct,
            max(self.sample, other.sample, key=len),
        )


def likely_family(column: Profile, states: int | None, beside_text: bool) -> type[Emission]:
    if column.text:
        return Categorical
    if column.whole and column.distinct == {0, 1}:
        return Bernoulli
    sample, rivals = column.sample, _possible(column)
    if Gamma in rivals and not column.whole:  # a mass and a density cannot be compared
        if np.count_nonzero(sample == 0) > max(_ZEROS * len(sample), _EVIDENCE):
            return Gamma
        sample = sample[sample > 0]
    if rivals == [Gaussian] or not np.diff(sample).any():
        return Gaussian
    size = min(states or _STATES, _STATES)
    best = max(rivals, key=lambda family: _score(family, sample, size))
    # Such codes or grades are no counts. Among numbers alone, they keep their order and their mean.
    return Gaussian if best is Categorical and not beside_text else best


def _possible(column: Profile) -> list[type[Emission]]:
    families: list[type[Emission]] = [Gaussian]
    if column.low >= 0:
        families += [Poisson, Gamma] if column.whole else [Gamma]
    if column.whole and len(column.distinct) <= MOST_LABELS:
        families.append(Categorical)
    # Angles are told from other small numbers only if they go nearly all the way round.
    for first in (-np.pi, 0):
        ends = np.array([column.low - first, first + 2 * np.pi - column.high])
        if not column.whole and ends.min() > -0.01 and ends.max() < 0.5:
            families.append(VonMises)
    return families


def _score(family: type[Emission], sample: Floats, size: int) -> float:
    steps, settings = len(sample), _TRIAL
    if family.symbolic:
        symbols, codes = np.unique(sample, return_inverse=True)
        sample, settings = codes * 1.0, settings._replace(symbols=[Variable("y", tuple(symbols))])
    starts = np.array([0, steps])
    batch = Batch(
        sample[:, None].copy(), np.arange(steps, dtype=np.int32), starts, False, None, starts[:1]
    )
    settings = settings._replace(floor=family.floor(Chunks([batch]), None))
    guesses = Starts(family.blank(size, batch.rows, settings), batch, settings).fresh(2)
    found, report, _ = baum_welch(Chunks([batch]), guesses, settings)
    margin = _EVIDENCE + _MARGIN * steps if family in (Gamma, VonMises) else 0
    return report.objective - penalty("bic", steps) * found.emission.free_parameters - margin
