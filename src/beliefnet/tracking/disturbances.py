"""The inner loop of `track`: a Kalman filter and Koopman's disturbance smoother, in scalars.

Fitting repeats this thousands of times. The state is a position and a velocity, and all axes
share one covariance (pp, pv, vv). A transition is [[1, reach], [0, decay]], and a process noise
[[a, b], [b, c]].
"""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints

MOTION, NOISE = 0, 1  # the two disturbances of a fix: the motion into it, and its error


class ScalarSystem(NamedTuple):
    steps: Ints
    """Each fix's position in its sequence."""
    transition_index: Ints
    transition: Floats
    process_noise: Floats
    observation_noise: Floats
    """A variance for each fix."""
    first_velocity: float
    dimensions: float


@kernel
def smooth_disturbances(
    system: ScalarSystem, y: Floats, scales: Floats, squares: Floats, shares: Floats
) -> float:
    """The log-likelihood of complete fixes `y`, without its constant, at the given `scales`.

    The last three have a row for each kind of disturbance. `squares` gets the squared smoothed
    disturbance over its variance, and `shares` what that would be on average: the number of
    dimensions of it that the data pin down.
    """
    steps, index, F, Q, R, first_velocity, dimensions = system
    rows, axes = y.shape
    gains, innovations, state = np.empty((rows, 4)), np.empty((rows, axes)), np.zeros((axes, 2))
    pp = pv = vv = determinant = deviance = 0.0
    for t in range(rows):
        k, s, noise = index[t], scales[MOTION, t], scales[NOISE, t] * R[t]
        reach, decay = F[k, 0, 1], F[k, 1, 1]
        if steps[t] == 0:  # the position is unknown until now
            pp, pv, vv = noise, 0.0, first_velocity
            determinant = noise * first_velocity
            precision, kp, kv, rest = 0.0, 1.0, 0.0, 0.0
        else:
            a, b, c = s * Q[k, 0, 0], s * Q[k, 0, 1], s * Q[k, 1, 1]
            pp += reach * (2 * pv + reach * vv)  # predict
            pv = decay * (pv + reach * vv)
            vv = decay**2 * vv
            determinant = decay**2 * determinant + (a * c - b * b) + (a * vv - 2 * b * pv + c * pp)
            pp, pv, vv = pp + a, pv + b, vv + c
            precision = 1 / (pp + noise)  # update, with the gain (kp, kv); `rest` is 1 - kp
            kp, kv, rest = pp * precision, pv * precision, noise * precision
            pp, pv, vv = pp * rest, pv * rest, determinant * precision + vv * rest
            determinant *= rest
            deviance -= dimensions * math.log(precision)
        gains[t, 0], gains[t, 1], gains[t, 2], gains[t, 3] = precision, kp, kv, rest
        for i in range(axes):
            velocity = state[i, 1] if steps[t] else 0.0
            error = y[t, i] - state[i, 0] - reach * velocity
            state[i, 0] = y[t, i] - rest * error
            state[i, 1] = decay * velocity + kv * error
            innovations[t, i] = precision * error
            deviance += precision * error * error
    _backward(system, scales, gains, innovations, state, squares, shares)
    return -0.5 * deviance


@kernel(inline=True, linked=True)
def _backward(
    system: ScalarSystem,
    scales: Floats,
    gains: Floats,
    innovations: Floats,
    r: Floats,
    squares: Floats,
    shares: Floats,
) -> None:
    """Here (pp, pv, vv) is N, the variance of r."""
    steps, index, F, Q, R, _, dimensions = system
    rows, axes = innovations.shape
    pp = pv = vv = 0.0
    for t in range(rows - 1, -1, -1):
        if t == rows - 1 or steps[t + 1] == 0:
            pp = pv = vv = 0.0
            for i in range(axes):
                r[i, 0] = r[i, 1] = 0.0
        k, s, noise = index[t], scales[MOTION, t], scales[NOISE, t] * R[t]
        reach, decay = F[k, 0, 1], F[k, 1, 1]
        a, b, c = s * Q[k, 0, 0], s * Q[k, 0, 1], s * Q[k, 1, 1]
        precision, kp, kv, rest = gains[t, 0], gains[t, 1], gains[t, 2], gains[t, 3]
        common = precision + kv * kv * vv
        shares[NOISE, t] = dimensions * noise * (common + kp * (kp * pp + 2 * kv * pv))
        pp, pv = common + rest * (rest * pp - 2 * kv * pv), rest * pv - kv * vv
        shares[MOTION, t] = dimensions * (a * pp + 2 * b * pv + c * vv)
        moved = missed = 0.0
        for i in range(axes):
            rv = r[i, 1]
            rp = innovations[t, i] - kv * rv
            missed += (rp - kp * r[i, 0]) ** 2
            rp += rest * r[i, 0]
            moved += a * rp * rp + 2 * b * rp * rv + c * rv * rv
            r[i, 0], r[i, 1] = rp, reach * rp + decay * rv
        squares[MOTION, t], squares[NOISE, t] = moved, noise * missed
        pv, vv = reach * pp + decay * pv, reach * (reach * pp + 2 * decay * pv) + decay**2 * vv
