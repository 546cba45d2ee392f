"""What is taken out of a column before changes are looked for: skew, spikes and seasons."""

import math

import numpy as np
from scipy import fft
from scipy.ndimage import median_filter

from beliefnet.core.types import Floats
from beliefnet.temporal.segmenting.partition import SHORTEST

_SPIKE = 3.0  # usual changes between neighbours, which are about one standard deviation
_NEARBY = 31  # steps over which that usual change is taken
FEWEST_CYCLES = 3.5  # a slower wave cannot be told from changes of level
_PADDING = 4  # points of the spectrum for each independent one
_BAND = 20  # independent points of the spectrum, whose median is the background of a peak
_SURPRISE = 4.0  # nats, beyond the log of the length: noise has such a peak once in 50 series
_MOST_WAVES = 24
_DEGREE = 2  # of the polynomials by which a wave's size and phase may drift
WAVE_PARAMETERS = 4  # what a wave is charged: its frequency, size and phase, and their drift


def without_skew(values: Floats) -> Floats:
    """Cube roots (Wilson and Hilferty) of amounts such as waits, whose noise has one long tail."""

    def skewness(sample: Floats) -> float:
        return abs(np.mean((sample - sample.mean()) ** 3)) / sample.std() ** 3

    mostly_noise = np.square(np.diff(values)).mean() > values.var()
    if values.min() >= 0 and mostly_noise and skewness(values) > max(1, skewness(np.cbrt(values))):
        return np.cbrt(values)
    return values


def without_spikes(values: Floats, unit: float) -> Floats:
    """Hampel's filter, which clips what is too short for a stretch. `unit` is of the rounding."""
    centre = median_filter(values, 2 * SHORTEST - 1, mode="mirror")
    usual = median_filter(np.abs(np.diff(values, append=values[-1])), _NEARBY, mode="mirror")
    reach = _SPIKE * np.maximum(usual, unit)
    return centre + np.clip(values - centre, -reach, reach)


def seasons(values: Floats) -> tuple[Floats, list[float]]:
    """The sum of the waves that stand out in a series' spectrum, and their periods in steps."""
    seen, steps = ~np.isnan(values), np.arange(len(values))
    season, periods = np.zeros(len(values)), list[float]()
    if seen.sum() < _BAND:
        return season, periods
    powers = np.linspace(-1, 1, len(values)) ** np.arange(_DEGREE + 1)[:, None]
    rest = np.interp(steps, steps[seen], values[seen])
    rest -= _least_squares(powers[:2], rest) @ powers[:2]
    while len(periods) < _MOST_WAVES and rest.any():
        carried = rest[1:] @ rest[:-1] / (rest @ rest)  # whitening keeps slow drift from leaking
        white = rest[1:] - carried * rest[:-1]
        frequency = _peak(white)
        if frequency is None:
            break
        angles = math.tau * frequency * steps
        basis = np.vstack([powers * np.cos(angles), powers * np.sin(angles)])
        wave = _least_squares(basis[:, 1:] - carried * basis[:, :-1], white) @ basis
        rest -= wave
        season += wave
        periods.append(float(1 / frequency))
    return season, periods


def _least_squares(basis: Floats, values: Floats) -> Floats:
    return np.linalg.lstsq(basis @ basis.T, basis @ values, rcond=1e-10)[0]


def _peak(values: Floats) -> float | None:
    """The frequency, in cycles a step, of a peak of the periodogram that noise would not reach."""
    size = fft.next_fast_len(_PADDING * len(values), real=True)
    power = np.abs(fft.rfft(values - values.mean(), size)) ** 2
    background = median_filter(power[::_PADDING], _BAND + 1, mode="mirror") / math.log(2)
    heights = power / (background.repeat(_PADDING)[: len(power)] + 1e-12 * power.mean())
    slowest = int(FEWEST_CYCLES * _PADDING)
    peak = slowest + int(heights[slowest:].argmax())
    if not heights[peak] > math.log(len(values)) + _SURPRISE:
        return None
    low = max(peak - _PADDING, slowest)
    return (low + int(power[low : peak + _PADDING].argmax())) / size
