"""The changes in a series that are more than its noise can explain, and plain to see.

One search, with white noise, proposes changes. A second lets the noise be autocorrelated, and
keeps the proposals that it still needs. A series that wanders, curves or has seasons strays from
straight lines everywhere, so its proposals are made through a blur, as from a small picture.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from beliefnet.core.types import Floats, Ints
from beliefnet.temporal.segmenting import cleaning
from beliefnet.temporal.segmenting.evidence import Noise
from beliefnet.temporal.segmenting.partition import SHORTEST, best_partition

# What is plain to see, in standard deviations of the whole series.
BLUR = 0.3  # about a twelfth of a picture's height; a slighter bend or shift takes many steps
_SHARPEST = 1e-3  # the least noise, so that a series without any has a finite likelihood
_CORRELATIONS = 0.0, 0.3, 0.6, 0.8, 0.9, 0.97
_WANDERS = 0.5  # a greater correlation
_BLOCKS = 6  # in a stretch, from afar: twice as many as make one
_LEAST_DISPERSION = 0.5  # whole numbers that scatter less than counts do are rounded readings
_FEW_EVENTS = 10  # in a step; counts of a greater mean are as good as Gaussian


class Changes(NamedTuple):
    bounds: Ints
    """Stretch i is the steps bounds[i] : bounds[i + 1]."""
    values: Floats
    """Shape (steps, columns): the series as it was searched, without spikes and seasons."""
    noise: Noise
    proposer: Noise
    """The noise under which the changes were proposed."""
    log_evidence: float
    periods: tuple[float, ...] = ()
    """Of the waves that were taken out, in steps, the clearest first."""


def find_changes(values: Floats, starts: Ints) -> Changes:
    """`values` has shape (steps, columns), and `starts` bounds its sequences.

    Each column's seasons and noise are chosen alone. Then those that change are searched together,
    or all are if none changes alone.
    """
    alone = [_from_afar(_in_column(column, starts), column, starts) for column in values.T]
    changing = [found for found in alone if len(found.bounds) > len(starts)] or alone
    periods = tuple(period for found in alone for period in found.periods)
    if len(changing) == 1:
        return changing[0]._replace(periods=periods)
    y = np.hstack([found.values for found in changing])
    independent = _independent_share(y)
    noise = _side_by_side([found.noise for found in changing], independent)
    proposer = _side_by_side([found.proposer for found in changing], independent)
    _, proposed = best_partition(y, proposer, starts)
    log_evidence, bounds = best_partition(y, noise, starts, proposed)
    return Changes(bounds, y, noise, proposer, log_evidence, periods)


def _in_column(column: Floats, starts: Ints) -> Changes:
    y, white = _prepared(column)
    plain = _search(y, white, starts)
    waves = [cleaning.seasons(part) for part in np.split(y[:, 0], starts[1:-1])]
    periods = tuple(period for _, found in waves for period in found)
    if not periods:
        return _tempered(plain, starts)
    adjusted = y - np.concatenate([season for season, _ in waves])[:, None]
    gaussian = white._replace(is_rate=np.array([False]))
    seasonal = _confirmed(adjusted, gaussian, _blurred(gaussian), starts)
    parameters = len(periods) * cleaning.WAVE_PARAMETERS
    cost = parameters / 2 * math.log(np.diff(starts).mean())
    # Regimes that take turns also make waves in the spectrum, but stretches fit them more closely.
    by_stretches, by_waves = (np.hstack(_innovations(found)).var() for found in (plain, seasonal))
    takes_turns = by_stretches * (1 - parameters / len(y)) < by_waves
    if takes_turns or seasonal.log_evidence - cost < plain.log_evidence:
        return _tempered(plain, starts)
    return _tempered(seasonal._replace(periods=periods), starts)


def _from_afar(found: Changes, column: Floats, starts: Ints) -> Changes:
    """Without the changes that only trace a slow cycle.

    Where it has many readings, each rise and fall is a line in white noise. In means over blocks,
    of which a usual stretch has just a few, it shows as a season or as autocorrelation.
    """
    width = int(np.median(np.diff(found.bounds))) // _BLOCKS
    few = len(found.bounds) - len(starts) < 2 * cleaning.FEWEST_CYCLES
    if width < 2 or few or _moves_by_jumps(found):
        return found
    edges = np.concatenate([np.arange(begin, end, width) for begin, end in pairwise(starts)])
    counts = np.add.reduceat(~np.isnan(column), edges, dtype=float)
    means = np.add.reduceat(np.nan_to_num(column), edges) / np.where(counts, counts, np.nan)
    afar = _in_column(means, np.searchsorted(edges, starts))
    if not afar.periods and afar.noise.correlation[0] < _WANDERS:
        return found
    seen = np.append(edges, len(column))[afar.bounds]
    nearest = np.abs(found.bounds[:, None] - seen).argmin(axis=0)
    periods = (*found.periods, *(width * period for period in afar.periods))
    return found._replace(bounds=np.unique(found.bounds[nearest]), periods=periods)


def _moves_by_jumps(found: Changes) -> bool:
    """Whether it moves at least half as far between its stretches as along them."""
    ends = np.array([line[[0, -1]] for _, line in _lines(found)]).reshape(-1, 2)
    return bool(2 * np.abs(ends[1:, 0] - ends[:-1, 1]).sum() >= np.abs(np.diff(ends)).sum())


def _prepared(column: Floats) -> tuple[Floats, Noise]:
    """A column without spikes, with shape (steps, 1), and white noise for it.

    Counts of few events are divided by their dispersion, which leaves them scattered as Poisson
    counts are. Any other column is standardised.
    """
    seen = ~np.isnan(column)
    readings = column[seen]
    y = np.full((len(column), 1), np.nan)
    is_rate, scale, unit = False, 1.0, 0.0
    if np.diff(readings).any():  # a constant says nothing, and stays a gap
        spread = dispersion(readings)
        is_rate = spread > _LEAST_DISPERSION and float(readings.mean()) < _FEW_EVENTS * spread
        if not is_rate:  # scaled first, so that no square overflows or vanishes
            readings = cleaning.without_skew(readings / 2.0 ** np.frexp(np.ptp(readings))[1])
        unit = _rounding_unit(readings)
        clipped = cleaning.without_spikes(readings, unit)
        centre, size = (0.0, max(spread, 1.0)) if is_rate else (clipped.mean(), clipped.std())
        y[seen, 0] = (clipped - centre) / size
        scale, unit = np.nanmean(y) if is_rate else 1.0, unit / size
    rounding = unit**2 / 12 + _SHARPEST**2
    return y, Noise._make(np.array([part]) for part in (is_rate, scale, 0.0, rounding, 0.0, 1.0))


def _rounding_unit(readings: Floats) -> float:
    """The least difference between values; 0 if each is held for long enough to be a stretch."""
    moves = np.flatnonzero(np.diff(readings)) + 1
    if np.diff([0, *moves, len(readings)]).min() >= SHORTEST:
        return 0.0
    return float(np.diff(np.unique(readings)).min())


def dispersion(counts: Floats) -> float:
    """Variance over mean, from neighbours, so that changes hardly count. 0 if not counts."""
    if len(counts) < 2 or (counts < 0).any() or (counts % 1).any() or not counts.any():
        return 0.0
    return float(np.square(np.diff(counts)).sum() / (counts[1:] + counts[:-1]).sum())


def _search(y: Floats, white: Noise, starts: Ints) -> Changes:
    """The changes of one column."""
    moves = np.diff(y[~np.isnan(y)])
    usual = np.median(np.square(moves)) if len(moves) else 0.0  # about white noise's variance
    found = _confirmed(y, white, white._replace(prior_squares=np.array([usual])), starts)
    if found.noise.correlation[0] < _WANDERS:
        return found
    return _confirmed(y, white, _blurred(white), starts)


def _blurred(white: Noise) -> Noise:
    return white._replace(blur=white.blur + BLUR**2 * white.scale)


def _confirmed(y: Floats, white: Noise, proposer: Noise, starts: Ints) -> Changes:
    """The proposals that remain under the kind of noise that has the greatest evidence."""
    _, proposed = best_partition(y, proposer, starts)
    gaussian = white._replace(is_rate=np.array([False]))
    noises = [  # rounding errors are white, so whitening other noise adds to them
        gaussian._replace(correlation=np.array([phi]), blur=white.blur * (1 + phi * phi))
        for phi in _CORRELATIONS
    ]
    trials = []
    for noise in [white, *noises] if white.is_rate[0] else noises:
        log_evidence, bounds = best_partition(y, noise, starts, proposed)
        log_evidence -= np.nansum(gammaln(y[:, noise.is_rate] + 1))
        trials.append(Changes(bounds, y, noise, proposer, log_evidence))
    return max(trials, key=lambda trial: trial.log_evidence)


def _tempered(found: Changes, starts: Ints) -> Changes:
    """The changes that remain when the evidence is discounted for heavy tails.

    A Gaussian likelihood overstates a change of variance by (kurtosis - 1) / 2, as Box showed.
    """
    while len(found.bounds) > len(starts) and not found.noise.is_rate[0]:
        blur = found.noise.blur[0]
        scores = np.hstack([e / math.sqrt(e.var() + blur) for e in _innovations(found)])
        kurtosis = np.sum(scores**4) / max(len(scores), 1)
        noise = found.noise._replace(weight=np.array([2 / (max(kurtosis, 3) - 1)]))
        _, bounds = best_partition(found.values, noise, starts, found.bounds)
        settled = len(bounds) == len(found.bounds)
        found = found._replace(bounds=bounds, noise=noise)
        if settled:
            break
    return found


def _lines(found: Changes) -> Iterator[tuple[Floats, Floats]]:
    """For each stretch of one column: its readings, and the least-squares line at each."""
    for part in np.split(found.values[:, 0], found.bounds[1:-1]):
        steps = np.flatnonzero(~np.isnan(part))
        if len(steps) > 2:
            y, time = part[steps], steps - steps.mean()
            yield y, y.mean() + time * (time @ y) / (time @ time)


def _innovations(found: Changes) -> list[Floats]:
    """For each stretch of one column: its whitened residuals from a line."""
    residuals = (y - line for y, line in _lines(found))
    phi = found.noise.correlation[0]
    return [rest[1:] - phi * rest[:-1] for rest in residuals] or [np.zeros(1)]


def _side_by_side(columns: list[Noise], share: float) -> Noise:
    noise = Noise._make(map(np.concatenate, zip(*columns)))
    return noise._replace(weight=share * noise.weight)


def _independent_share(y: Floats) -> float:
    """The effective number of independent columns over their number, as Satterthwaite has it."""
    moves = np.nan_to_num(np.diff(y, axis=0))
    moves = moves[:, moves.any(axis=0)]
    if moves.shape[1] < 2:
        return 1.0
    moves /= np.linalg.norm(moves, axis=0)
    return float(moves.shape[1] / np.square(moves.T @ moves).sum())
