"""Which stretches are alike, and how sure their bounds are."""

import math
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from beliefnet.core.types import Floats, Ints
from beliefnet.temporal.segmenting.changes import BLUR, Changes
from beliefnet.temporal.segmenting.evidence import LAST_STEP, SUMS, Noise, evidences, grow

MOST_REGIMES = 64  # each has a probability at every step; further stretches join the nearest


def regimes(changes: Changes, starts: Ints) -> Ints:
    """Each stretch's regime. In order of time, it joins the one that predicts it best, or founds
    one if it is likelier alone. A regime's prior odds are its size. Neighbours differ."""
    bounds, y, noise = changes.bounds, changes.values, changes.noise
    # Alike means alike to the eye. Over a stretch, this blur averages out as white noise would.
    noise = noise._replace(blur=noise.blur + noise.scale * (BLUR * (1 - noise.correlation)) ** 2)
    members = np.zeros(MOST_REGIMES)
    pooled, known = np.empty((0, y.shape[1], SUMS)), np.empty(0)  # for each regime
    found: list[int] = []
    for begin, end, first in zip(bounds, bounds[1:], np.isin(bounds, starts)):
        sums, running = _grown(y[begin:end], noise)
        joined = pooled + sums
        joined[..., LAST_STEP] = np.maximum(pooled, sums)[..., LAST_STEP]
        together = np.empty(len(joined))
        evidences(joined, noise, together)
        gains = together - known - running[-1] + np.log(members[: len(known)])
        if not first:
            gains[found[-1]] = -math.inf
        if gains.max(initial=-math.inf) >= 0 or len(known) == MOST_REGIMES:
            best = int(gains.argmax())
            pooled[best], known[best] = joined[best], together[best]
            found.append(best)
        else:
            found.append(len(known))
            pooled, known = np.concatenate([pooled, sums]), np.append(known, running[-1])
        members[found[-1]] += 1
    return np.array(found)


def probabilities(changes: Changes, starts: Ints, regime: Ints) -> Floats:
    """Shape (steps, regimes): each change may lie anywhere between the two beside it."""
    bounds, y, noise = changes.bounds, changes.values, changes.noise
    # The chance that a step belongs to the stretch before its own, and to the one after.
    earlier, later = np.zeros((2, len(y)))
    for i in np.flatnonzero(~np.isin(bounds, starts)).tolist():
        begin, cut, end = bounds[i - 1 : i + 2]
        left = _grown(y[begin:end], noise)[1]
        right = _grown(y[begin:end][::-1].copy(), noise)[1][::-1]  # the noise is reversible
        changed = np.append(0.0, softmax(left[:-1] + right[1:]).cumsum()).clip(0, 1)
        later[begin:cut] = changed[: cut - begin]
        earlier[cut:end] = 1 - changed[cut - begin :]
    shares = np.array([earlier * (1 - later), (1 - earlier) * (1 - later), (1 - earlier) * later])
    shares[1, ~shares.any(axis=0)] = 1.0  # both neighbours claim the step
    shares /= shares.sum(axis=0)
    found = np.zeros((regime.max() + 1, len(y))).T  # the system gives no memory to long zeros
    beside = np.pad(regime, 1, "edge")
    for i, (begin, end) in enumerate(pairwise(bounds)):
        for state, share in zip(beside[i : i + 3], shares):
            found[begin:end, state] += share[begin:end]
    return found


def _grown(y: Floats, noise: Noise) -> tuple[Floats, Floats]:
    """The sums of these steps as one stretch, and the evidence of those up to each."""
    sums, running = np.zeros((1, y.shape[1], SUMS)), np.empty(len(y))
    grow(sums, y, noise, running)
    return sums, running
