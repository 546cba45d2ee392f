"""A family for each column that the user left open.

The values say which families are possible. Where several are, a small HMM of each is fitted to a
sample of the column alone, and BIC decides.
"""

from collections.abc import Sequence
from functools import partial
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

Rivals = tuple[type[Emission], ...]

_MOST_TRIED = 6  # columns that may have the same families; more share the verdict of a few
_SAMPLE = 1000  # steps
_TOO_FEW = 20  # values, below which a column stays Gaussian
_SIZES = 1, 2, 4  # the numbers of states in a trial
_TRIAL = FitSettings(LEAST_SMOOTHING, max_iter=10, tol=1e-4, restarts=1, seed=0)
_ZEROS = 0.05  # this share of exact zeros among fractions is a mass, which only the gamma has
_FEWEST = 50  # steps of which that share is taken, so that one zero or two do not decide
_SKEWED = 0.3  # of its greatest value; if all lie above that, no gamma is skewed enough to gain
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
    """Of fractions, without the zeros, since a mass cannot be compared with a density."""
    zeros: float = 0.0
    """Their share."""

    @classmethod
    def of(cls, column: Any, name: str) -> "Profile":
        if is_text(column):
            return cls(True)
        values = numbers_of(column, name)
        values = values[np.abs(values) <= LARGEST]
        whole = not (values > np.floor(values)).any()
        distinct = frozenset(np.unique(values)[: MOST_LABELS + 1].tolist() if whole else ())
        low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
        sample = values[:: 1 + len(values) // _SAMPLE]
        zeros = np.count_nonzero(sample == 0) / max(len(sample), _FEWEST)
        return cls(False, low, high, whole, distinct, sample[whole | (sample != 0)], zeros)

    @property
    def is_flag(self) -> bool:
        return self.whole and self.distinct == {0, 1}

    def plus(self, other: "Profile") -> "Profile":
        longer = max(self, other, key=lambda profile: len(profile.sample))
        return Profile(
            self.text or other.text,
            min(self.low, other.low),
            max(self.high, other.high),
            self.whole and other.whole,
            self.distinct | other.distinct,
            longer.sample,
            longer.zeros,
        )


def likely_families(columns: Sequence[Profile], states: int | None) -> list[type[Emission]]:
    """The family of each column, for a model with so many states if that is known."""
    sizes = _SIZES if states is None else (min(states, max(_SIZES)),)
    beside_text = any(column.text for column in columns)

    def score(tried: list[Profile], family: type[Emission]) -> float:
        return sum(max(_bic(family, column.sample, size) for size in sizes) for column in tried)

    alike: dict[Rivals, list[int]] = {}
    for index, column in enumerate(columns):
        alike.setdefault(_possible(column), []).append(index)
    chosen: dict[int, type[Emission]] = {}
    for rivals, places in alike.items():
        for group in [places] if len(places) > _MOST_TRIED else [[place] for place in places]:
            tried = [columns[place] for place in group[:: 1 + len(group) // _MOST_TRIED]]
            best = max(rivals, key=partial(score, tried)) if len(rivals) > 1 else rivals[0]
            # Codes and grades are no counts. Among numbers alone, they keep their order and mean.
            if best is Categorical and not beside_text:
                best = Gaussian
            chosen |= dict.fromkeys(group, best)
    return [chosen[index] for index in range(len(columns))]


def _possible(column: Profile) -> Rivals:
    if column.text:
        return (Categorical,)
    if column.is_flag:
        return (Bernoulli,)
    if column.low == 0 and column.zeros > _ZEROS and not column.whole:
        return (Gamma,)
    if len(column.sample) < _TOO_FEW or not np.diff(column.sample).any():
        return (Gaussian,)
    families: list[type[Emission]] = [Gaussian]
    if column.low >= 0 and column.whole:
        families.append(Poisson)
    if 0 <= column.low < _SKEWED * column.high:
        families.append(Gamma)
    if column.whole and len(column.distinct) <= MOST_LABELS:
        families.append(Categorical)
    # Angles are told from other small numbers only if they go nearly all the way round.
    for first in (-np.pi, 0):
        ends = np.array([column.low - first, first + 2 * np.pi - column.high])
        if not column.whole and ends.min() > -0.01 and ends.max() < 0.5:
            families.append(VonMises)
    return tuple(families)


def _bic(family: type[Emission], sample: Floats, size: int) -> float:
    """The BIC of a small HMM, less any margin."""
    steps, settings, rows = len(sample), _TRIAL, sample[:, None].copy()
    if family.symbolic:
        symbols, rows[:, 0] = np.unique(sample, return_inverse=True)
        settings = settings._replace(symbols=[Variable("y", tuple(symbols))])
    if not family.discrete and not (sample % 1).any():
        # A density at whole numbers can sum to more than 1; spread evenly, they give a fair bound.
        spread = rows + np.random.default_rng(0).uniform(-0.5, 0.5, rows.shape)
        rows = np.where(rows == 0, 0, spread) if family is Gamma else spread
    starts = np.array([0, steps])
    batch = Batch(rows, np.arange(steps, dtype=np.int32), starts, False, None, starts[:1])
    settings = settings._replace(floor=family.floor(Chunks([batch]), None))
    guesses = Starts(family.blank(size, batch.rows, settings), batch, settings).fresh(1)
    found, report, _ = baum_welch(Chunks([batch]), guesses, settings)
    margin = _EVIDENCE + _MARGIN * steps if family in (Gamma, VonMises) else 0
    free = size * (size - 1) + found.emission.free_parameters
    return report.objective - penalty("bic", steps) * free - margin
