"""Kinds of distribution that the package knows nothing about."""

import math

import numpy as np

import beliefnet as bn


class Binomial(bn.Distribution):
    """The number of successes. `numbers` has the log odds of one for each row of the table."""

    kind = "binomial"

    def dense(self, parents):
        trials = len(self.states) - 1
        successes = np.arange(trials + 1)
        p = 1 / (1 + np.exp(-self.numbers[..., None]))
        ways = [math.comb(trials, k) for k in successes]
        return ways * p**successes * (1 - p) ** (trials - successes)


class Shifted(bn.Distribution):
    """Its one parent plus a random shift, round a circle. `numbers` are the shifts' chances."""

    kind = "shifted"
    counted = True

    def _shifts(self):
        parent, child = np.indices((len(self.states), len(self.states)))
        return (child - parent) % len(self.states)

    def dense(self, parents):
        return self.numbers[self._shifts()]

    def wiring(self, parents):
        return np.arange(self._shifts().size), self._shifts().ravel()
