"""Positions and velocities from the motion model, with an uncertainty that is checked."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from beliefnet.core import text
from beliefnet.core.errors import warn
from beliefnet.core.report import Report
from beliefnet.core.types import Bools, Floats
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.kalman.passes import KalmanPass
from beliefnet.temporal.kalman.system import State, System
from beliefnet.tracking.disturbances import MOTION, NOISE
from beliefnet.tracking.motion import Fixes, Motion, fit, squared_lengths

_SAMPLE, _STRETCH = 3000, 100  # the parameters come from this many fixes, in runs of this length
_OUTLIER = 10.0  # a fix whose noise has this many times the usual variance is flagged
_MANY = 0.05  # the share of outliers that is worth a warning
_ALIKE = 1.5  # axes share a model up to this ratio of their jitter
_WILD = 0.98  # a spike past this quantile of speed is more than the tails of any fit would explain
_FOLDS, _MISSED = 5, 0.05  # stated uncertainty is checked on held-out fixes, at the 95% level


class Smoothed(NamedTuple):
    means: Floats
    variances: Floats
    """Both have shape (rows, axes, position | velocity)."""
    outliers: Bools


def estimate(
    rows: Fixes, geographic: bool, outliers: bool | None
) -> tuple[Smoothed, Motion, Report]:
    """Fit the model and estimate every row. See `track` for `outliers`."""
    total, origin = rows.seen.sum(), rows.values[rows.seen.argmax()]
    later = ~rows.layout.first_steps
    repeats = later & (rows.elapsed == 0) & (rows.strides == 0)  # a row written twice
    keep = rows.seen & ~repeats
    wild = np.zeros_like(keep)
    if outliers is None or outliers:
        wild[keep] = rows.rows(keep).spikes(_WILD)
    rows = replace(rows, values=np.where((keep & ~wild)[:, None], rows.values - origin, np.nan))
    smooth = _smooth if geographic else _smooth_axes
    smoothed, motion, report = smooth(rows, outliers is None or bool(outliers))
    if outliers is None and rows.rows(rows.seen).are_trips(smoothed.outliers[rows.seen]):
        warn(
            "many single fixes lie away from where the object otherwise rests, and are kept as "
            "real trips; say so with outliers=False (--no-outliers), or take them for bad fixes "
            "with outliers=True (--outliers)"
        )
        smoothed, motion, report = smooth(rows, False)
    smoothed.means[..., 0] += origin
    smoothed.outliers[wild] = True
    if not report.converged:
        warn("the estimate of the noise had not settled when fitting stopped")
    if smoothed.outliers.sum() > _MANY * total:
        warn(
            f"{smoothed.outliers.sum():,} of {total:,} fixes were taken for outliers; if they are "
            "real trips out and back, give outliers=False (--no-outliers)"
        )
    return smoothed, motion, report


def _smooth_axes(rows: Fixes, robust: bool) -> tuple[Smoothed, Motion, Report]:
    """Axes that differ in their jitter, as height does, get a model each."""
    jitter = rows.rows(rows.seen).jitter()
    if jitter.max() <= _ALIKE * jitter.min():
        return _smooth(rows, robust)
    columns = rows.values.T[..., None].copy()
    parts, motions, reports = zip(
        *(_smooth(replace(rows, values=column, dimensions=1), robust) for column in columns)
    )
    means, variances, outliers = zip(*parts)
    joined = Smoothed(np.hstack(means), np.hstack(variances), np.any(outliers, axis=0))
    noises = ", ".join(text.number(math.sqrt(motion.noise), 3) for motion in motions)
    note = f"each axis has its own model, with noise {noises}; the summary is of the first"
    report = replace(reports[0], converged=all(r.converged for r in reports), notes=(note,))
    return joined, motions[0], report


def _smooth(rows: Fixes, robust: bool) -> tuple[Smoothed, Motion, Report]:
    """All axes under one model. Unless `robust`, no fix is an outlier."""
    keep = rows.seen
    sample = rows.rows(keep)
    count = len(sample.values)
    every = math.ceil(count / _SAMPLE)
    if every > 1:
        cuts = np.arange(0, count, _STRETCH)
        sample = sample.rows(np.arange(count) // _STRETCH % every == 0, cuts)
    motion, report = fit(sample, robust)
    means, variances, outliers = _run_smoother(rows, keep, motion)
    if not keep.all():
        exposure = _exposure(rows, keep, variances)
        variances[..., 0] += _widening(sample, motion) * exposure[:, None]
    return Smoothed(means, variances, outliers & robust), motion, report


def _run_smoother(rows: Fixes, keep: Bools, motion: Motion) -> Smoothed:
    """Every row, from the fixes in `keep`."""
    fixes = rows.rows(keep)
    scales = motion.weigh(fixes)[0]

    # A row between fixes moves as the whole interval does; one beyond them, as the nearest.
    ends = np.repeat(np.append(0, keep.cumsum())[rows.layout.starts[1:]], rows.layout.lengths)
    following = np.minimum(keep.cumsum() - keep, ends - 1)
    following = np.minimum(following + fixes.layout.first_steps[following], ends - 1)
    noise = np.ones(len(keep))
    noise[keep] = scales[NOISE]

    # Each sequence on each axis is a sequence of its own.
    axes = rows.values.shape[1]
    spans, span_index = rows.intervals
    F, Q = (stack[span_index] for stack in motion.over(spans))
    Q *= scales[MOTION, following, None, None]
    R = motion.noise * noise * rows.errors
    index = np.tile(np.arange(len(keep)), axes)
    system = System(F, Q, np.eye(1, 2)[None], R[:, None, None], index, index)
    start = State(np.zeros(2), np.diag([np.inf, motion.first_velocity]))
    y = np.where(keep, rows.values.T, np.nan).reshape(-1, 1)
    layout = SequenceLayout.of(np.tile(rows.layout.lengths, axes))
    done = KalmanPass(system, start, y, layout, "smoothed")
    diagonals = np.diagonal(done.covariances, 0, 1, 2).copy()
    means, variances = (a.reshape(axes, -1, 2).swapaxes(0, 1) for a in (done.means, diagonals))
    return Smoothed(means, variances, noise > _OUTLIER)


def _exposure(rows: Fixes, keep: Bools, variances: Floats) -> Floats:
    """How much room each row leaves for unseen moves, which is none at the fixes in `keep`.

    It is the geometric mean of the smoother's variance and that of a random walk pinned at those
    fixes. The first alone trusts a rest too much, and the second cannot tell rest from flight.
    """
    assert rows.layout.times is not None
    layout, times = rows.layout, rows.layout.times
    here = np.arange(len(keep))
    before = np.maximum.accumulate(np.where(keep, here, -1))
    after = np.minimum.accumulate(np.where(keep, here, len(keep))[::-1])[::-1]
    since = np.where(before >= here - layout.positions, times - times[before], np.inf)
    ends = np.repeat(layout.starts[1:], layout.lengths)
    until = np.where(after < ends, times[after % len(keep)] - times, np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(np.sqrt(variances[:, 0, 0] / (1 / since + 1 / until)), posinf=0)


def _widening(fixes: Fixes, motion: Motion) -> float:
    """The variance per unit of exposure to add, so that 95% regions hold 95% of held-out fixes.

    The smoother takes each interval's scale as known, but an animal that is at rest at two fixes
    may have left and returned between them.
    """
    here = np.arange(len(fixes.values))
    reach = chdtri(fixes.dimensions, _MISSED)  # the squared radius of the region
    sound = ~fixes.layout.first_steps & (motion.weigh(fixes)[0][NOISE] <= _OUTLIER)
    lacking = []
    for fold in range(_FOLDS):
        keep = (here % _FOLDS != fold) | fixes.layout.first_steps
        means, variances, _ = _run_smoother(fixes, keep, motion)
        exposure = _exposure(fixes, keep, variances)
        needed = squared_lengths(fixes.values - means[..., 0]) / reach
        stated = variances[:, 0, 0] + motion.noise * fixes.errors
        tested = sound & (exposure > 0)
        lacking.append((needed - stated)[tested] / exposure[tested])
    values = np.concatenate(lacking)
    expected = _MISSED * len(values)
    if (values > 0).sum() <= expected + 2 * math.sqrt(expected):  # no more misses than by chance
        return 0.0
    return float(np.quantile(values, 1 - _MISSED))
