"""The motion model behind `track`, which learns its own noise.

On each axis the velocity is an Ornstein-Uhlenbeck process and the position is its integral, which
spans constant velocity (long memory) and a random walk (none). Both noises are Student-t: every
interval's motion and every fix's error has a scale of its own, shared by the axes. That is what
lets one model hold rest, bursts and outliers.

The scales come from MacKay's fixed-point iteration. The parameters maximise the likelihood with
each scale integrated out over the dimensions that the data pin down. (The variational bound
charges for the others too, and so prefers to believe that the fixes have no noise.)
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from beliefnet.core import jit
from beliefnet.core.report import Report
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.optimize.gradient import finite_differences, run_gradient
from beliefnet.temporal.kalman.matrices import discretise
from beliefnet.temporal.kalman.series import TimeSeries
from beliefnet.tracking.disturbances import MOTION, NOISE, ScalarSystem, smooth_disturbances

_SWEEPS = 8  # of the fixed-point iteration
_TURNS = 30_000  # of the smoother's loops in a usual fit, for each fix
_LEAST_MOTION_TAIL = 0.5  # degrees of freedom
_LEAST_NOISE_TAIL = 3.0  # wilder noise would explain any move away
_GAUSSIAN = 1000.0  # the most degrees of freedom
_ENOUGH = 30  # fixes, to tell the jitter of one axis from that of another
_FEWEST_TRIPS, _HABIT = 5, 0.02  # detours are a habit from this number and share of the fixes
_AROUND = 25  # fixes each side of a detour, over which a slow course would outrun the jitter
_SPIKE = 5  # times a usual speed, for a fix to be a detour


@dataclass(frozen=True, eq=False, kw_only=True)
class Fixes(TimeSeries):
    """Positions in time, with a column for each axis."""

    errors: Floats
    """The variance of each fix, up to a common factor."""
    dimensions: int
    """How many axes carry noise: two for points of a surface in space."""

    def rows(self, keep: Bools, cuts: Ints | None = None) -> "Fixes":
        """Some of the rows. A new sequence starts at each of the `cuts`."""
        assert self.layout.times is not None
        starts = self.layout.starts if cuts is None else np.union1d(self.layout.starts, cuts)
        starts = np.unique(np.append(0, keep.cumsum())[starts])
        layout = SequenceLayout(starts, times=self.layout.times[keep])
        return replace(self, values=self.values[keep], layout=layout, errors=self.errors[keep])

    @cached_property
    def seen(self) -> Bools:
        return np.isnan(self.values).sum(axis=1) == 0

    def jitter(self) -> Floats:
        """On each axis, how far a typical fix lies off the line between its neighbours."""
        assert self.elapsed is not None
        before, after = self.elapsed[1:-1, None], self.elapsed[2:, None]
        inner = ((before > 0) & (after > 0))[:, 0]
        weighted = self.values[:-2] * after + self.values[2:] * before
        line = weighted[inner] / (before + after)[inner]
        misses = np.abs(self.values[1:-1][inner] - line)
        return np.median(misses, axis=0) if len(misses) >= _ENOUGH else np.zeros(1)

    @cached_property
    def intervals(self) -> tuple[Floats, Ints]:
        """The distinct times between rows, and which of them comes before each row."""
        assert self.elapsed is not None
        return np.unique(self.elapsed, return_inverse=True)

    @cached_property
    def strides(self) -> Floats:
        """The squared distance from the row before, which is zero at the start of a sequence."""
        moves = self.values - np.roll(self.values, 1, axis=0)
        return np.where(self.layout.first_steps, 0.0, squared_lengths(moves))

    @cached_property
    def suspects(self) -> Bools:
        return self.spikes(0.5)

    def are_trips(self, away: Bools) -> bool:
        """Whether these fixes are a habit of an object that otherwise stays where it is.

        A fix that leaves a course and rejoins it is wrong. Nothing shows that of a trip from rest.
        """
        detours = np.flatnonzero(away)
        if len(detours) < max(_FEWEST_TRIPS, _HABIT * len(self.values)):
            return False
        rest = self.rows(~away)
        at = detours - np.arange(len(detours)) - 1  # in `rest`, the fix before each detour
        ends = np.repeat(rest.layout.starts[1:], rest.layout.lengths)[at]
        before = rest.values[at - np.minimum(rest.layout.positions[at], _AROUND)]
        after = rest.values[np.minimum(at + _AROUND, ends - 1)]
        return bool(np.median(squared_lengths(after - before)) <= 4 * np.median(rest.strides))

    def spikes(self, quantile: float) -> Bools:
        """The fixes that are a detour, there and back far faster than this quantile of speed."""
        assert self.elapsed is not None
        speeds = self.strides / np.maximum(self.elapsed, self.usual_interval) ** 2  # squared
        fast = speeds > _SPIKE**2 * np.quantile(speeds, quantile)
        across = squared_lengths(np.roll(self.values, -1, axis=0) - np.roll(self.values, 1, axis=0))
        return fast & np.roll(fast, -1) & (4 * across < self.strides)


def squared_lengths(vectors: Floats) -> Floats:
    return np.square(vectors).sum(axis=1)


@dataclass(frozen=True)
class Motion:
    """The parameters. Times are in the data's unit."""

    wander: float
    """The variance that a typical `interval` adds to a position."""
    memory: float
    """The time over which the velocity forgets itself."""
    noise: float
    """The variance of a typical fix."""
    motion_tail: float
    noise_tail: float
    interval: float
    first_velocity: float
    """The variance of the velocity at the start."""
    restless: bool
    """Whether the iteration starts by taking spikes as real moves, or as outliers."""

    def over(self, elapsed: Floats) -> tuple[Floats, Floats]:
        """Transitions and typical process noises."""
        spans = np.append(elapsed, self.interval) / self.memory
        F, Q = discretise(np.array([[0.0, 1], [0, -1]]), np.diag([0.0, 1]), spans)
        unit = np.array([1, 1 / self.memory])  # from velocity per `memory` to per unit of time
        scale = np.outer(unit, unit) * self.wander / Q[-1, 0, 0]
        return F[:-1] * np.outer(unit, 1 / unit), Q[:-1] * scale

    def weigh(self, fixes: Fixes) -> tuple[Floats, float]:
        """The scales of the motion into each fix and of its noise, and the log evidence."""
        spans, index = fixes.intervals
        F, Q = self.over(spans)
        R = self.noise * fixes.errors
        dimensions = float(fixes.dimensions)
        positions = fixes.layout.positions
        system = ScalarSystem(positions, index, F, Q, R, self.first_velocity, dimensions)
        scales = np.ones((2, len(R)))
        if self.restless:
            scales[MOTION] += fixes.strides / (Q[index, 0, 0] + 8 * R)
        else:
            scales[NOISE] += np.where(fixes.suspects, fixes.strides / R, 0.0)
        tails = np.array([[self.motion_tail], [self.noise_tail]])
        squares, shares = np.zeros_like(scales), np.zeros_like(scales)
        for sweep in range(_SWEEPS):
            if sweep:
                scales = (tails + scales * squares) / (tails + shares)
            log_likelihood = smooth_disturbances(system, fixes.values, scales, squares, shares)
        half = (tails + shares) / 2
        gains = gammaln(half) - gammaln(tails / 2) - half * np.log1p(scales * squares / tails)
        gains += (shares * np.log(2 * scales / tails) + squares) / 2
        return scales, log_likelihood + float(gains.sum())


def fit(fixes: Fixes, robust: bool) -> tuple[Motion, Report]:
    """Climb from two beliefs: that most spikes are outliers, and that most are real moves."""
    count, interval = len(fixes.values), fixes.usual_interval
    jit.expect_steps(smooth_disturbances, _TURNS * count)
    strides = fixes.strides[~fixes.layout.first_steps]
    moving = strides[strides > 0] if strides.any() else np.ones(1)
    stride = float(np.median(moving))
    # Repeated positions show rounding, and nothing can be known more finely than that.
    least = moving.min() / 12 if len(moving) < len(strides) and strides.any() else 1e-12 * stride
    fastest = 100 * float(np.quantile(moving, 0.95)) / interval**2
    noise_tail = _LEAST_NOISE_TAIL if robust else _GAUSSIAN
    # Bounds and starts list the first five fields of `Motion`.
    low = np.log([1e-6 * least, interval / 4, least, _LEAST_MOTION_TAIL, noise_tail])
    high = np.log([1e9 * stride, 1e3 * count * interval, 1e9 * stride, _GAUSSIAN, _GAUSSIAN])

    def climb(restless: bool, *start: float) -> tuple[Motion, Report]:
        def placed(x: Floats) -> Motion:
            within = low + np.logaddexp(0, x - low) - np.logaddexp(0, x - high)  # a soft clip
            wander, memory, noise, *tails = np.exp(within).tolist()
            return Motion(wander, memory, noise, tails[0], tails[1], interval, fastest, restless)

        slope = finite_differences(lambda xs: [placed(x).weigh(fixes)[1] for x in xs], len(low))
        first = np.clip(np.log(start), low, high)
        x, report = run_gradient(slope, [first], max_iter=200, tol=1e-4)
        return placed(x), report

    steady = climb(not robust, stride / 100, 10 * interval, stride / 10, 30, 4)
    quiet = stride if robust else float(np.quantile(moving, 0.2))  # most strides may be trips
    restless = climb(True, quiet / 3, interval, quiet / 10, 1, 10)
    best, report = max(steady, restless, key=lambda fit: fit[1].objective)
    passes = steady[1].iterations + restless[1].iterations
    return best, replace(report, iterations=passes, rows=count)
