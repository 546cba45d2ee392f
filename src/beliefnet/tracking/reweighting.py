"""The inner loop of `track`: a scale for every interval's motion and for every fix's noise.

Fitting repeats this thousands of times. The state is a position and a velocity, and all axes
share one covariance, so the filter and the disturbance smoother are written out in scalars.
"""

import math

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints


@kernel
def reweigh(
    y: Floats, steps: Ints, which: Ints, moves: Floats, noises: Floats, errors: Floats,
    first_velocity: float, dimensions: float, scales: Floats, squares: Floats, shares: Floats,
) -> float:  # fmt: skip
    """The log-likelihood of complete fixes `y`, without its constant, at the given `scales`.

    The last three have a row for the motion into each fix and one for its noise. `squares` gets
    the squared smoothed disturbance over its variance, and `shares` what that would be on
    average: the number of dimensions of it that the data pin down.
    """
    rows, axes = y.shape
    kept, surprises, state = np.empty((rows, 4)), np.empty((rows, axes)), np.zeros((axes, 2))
    pp = pv = vv = volume = total = 0.0  # the covariance of position and velocity, its determinant
    for t in range(rows):
        k, s, noise = which[t], scales[0, t], scales[1, t] * errors[t]
        reach, decay = moves[k, 0, 1], moves[k, 1, 1]
        if steps[t] == 0:  # the position is unknown until now
            pp, pv, vv, volume = noise, 0.0, first_velocity, noise * first_velocity
            weight, gain, pull, rest = 0.0, 1.0, 0.0, 0.0
        else:
            a, b, c = s * noises[k, 0, 0], s * noises[k, 0, 1], s * noises[k, 1, 1]
            pp, pv, vv = (
                pp + reach * (2 * pv + reach * vv),
                decay * (pv + reach * vv),
                decay**2 * vv,
            )
            volume = decay**2 * volume + (a * c - b * b) + (a * vv - 2 * b * pv + c * pp)
            pp, pv, vv = pp + a, pv + b, vv + c
            weight = 1 / (pp + noise)
            gain, pull, rest = pp * weight, pv * weight, noise * weight
            pp, pv, vv, volume = pp * rest, pv * rest, volume * weight + vv * rest, volume * rest
            total -= dimensions * math.log(weight)
        kept[t, 0], kept[t, 1], kept[t, 2], kept[t, 3] = weight, gain, pull, rest
        for i in range(axes):
            velocity = state[i, 1] if steps[t] else 0.0
            error = y[t, i] - state[i, 0] - reach * velocity
            state[i, 0], state[i, 1] = y[t, i] - rest * error, decay * velocity + pull * error
            surprises[t, i] = weight * error
            total += weight * error * error

    for t in range(rows - 1, -1, -1):  # now `state` and (pp, pv, vv) are the adjoints r and N
        if t == rows - 1 or steps[t + 1] == 0:
            pp = pv = vv = 0.0
            for i in range(axes):
                state[i, 0] = state[i, 1] = 0.0
        k, s, noise = which[t], scales[0, t], scales[1, t] * errors[t]
        reach, decay = moves[k, 0, 1], moves[k, 1, 1]
        a, b, c = s * noises[k, 0, 0], s * noises[k, 0, 1], s * noises[k, 1, 1]
        weight, gain, pull, rest = kept[t, 0], kept[t, 1], kept[t, 2], kept[t, 3]
        common = weight + pull * pull * vv
        shares[1, t] = dimensions * noise * (common + gain * (gain * pp + 2 * pull * pv))
        pp, pv = common + rest * (rest * pp - 2 * pull * pv), rest * pv - pull * vv
        shares[0, t] = dimensions * (a * pp + 2 * b * pv + c * vv)
        moved = missed = 0.0
        for i in range(axes):
            along, own = state[i, 1], surprises[t, i] - pull * state[i, 1]
            missed += (own - gain * state[i, 0]) ** 2
            own += rest * state[i, 0]
            moved += a * own * own + 2 * b * own * along + c * along * along
            state[i, 0], state[i, 1] = own, reach * own + decay * along
        squares[0, t], squares[1, t] = moved, noise * missed
        pv, vv = reach * pp + decay * pv, reach * (reach * pp + 2 * decay * pv) + decay**2 * vv
    return -0.5 * total
