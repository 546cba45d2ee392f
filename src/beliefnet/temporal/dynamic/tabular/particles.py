"""Forward sampling through the slices: synthetic sequences, and the bootstrap particle filter."""

import math

import numpy as np

from beliefnet.core import checks, progress
from beliefnet.core.errors import BeliefnetError, TooLarge
from beliefnet.core.types import MISSING, Codes, Floats, Ints
from beliefnet.temporal.dynamic.tabular.interface import Message
from beliefnet.temporal.dynamic.two_slice import Slices

_DRAWS = 1 << 20  # in one call of the sampler
_MOST_CODES = 1 << 28  # in all the particles


def sample(slices: Slices, steps: int, sequences: int, seed: int | None) -> Codes:
    """Codes of shape (variables, sequences * steps)."""
    size = max(steps, 1) * sequences * 8 * (len(slices.later.graph) + 1)  # with the frame after it
    checks.fits_in_memory(size, f"a sample of {steps * sequences:,} steps")
    rng = np.random.default_rng(checks.seed(seed))
    out = np.empty((len(slices.sizes), sequences, steps), np.int16)
    block = 1 + _DRAWS // (len(slices.later.graph) * sequences)
    earlier = None
    done = 0
    with progress.task("sampling", steps) as advance:
        while done < steps:
            more = 1 if earlier is None else min(block, steps - done)
            codes, _ = _draw(slices, earlier, more, sequences, rng)
            out[:, :, done : done + more] = codes.transpose(1, 2, 0)
            earlier = codes[-1, slices.carried]
            done += more
            advance(more)
    return out.reshape(len(slices.sizes), -1)


def _draw(
    slices: Slices,
    earlier: Codes | None,
    steps: int,
    rows: int,
    rng: np.random.Generator,
    known: Codes | None = None,
) -> tuple[Codes, Floats]:
    """Codes of shape (steps, variables, rows), and the log weight that `known` gives each row.

    `earlier` has each row's interface one step back, or is None before the first step.
    """
    first, later = slices.samplers
    sampler = first if earlier is None else later
    codes = np.empty((steps, len(sampler.graph), rows), np.int16)
    if earlier is not None:
        codes[0, slices.stand_ins] = earlier
    if known is not None:
        known = np.append(known, np.full(len(sampler.graph) - len(known), MISSING, np.int16))
    log_weights = sampler.fill(codes, int(rng.integers(1 << 63)), known, slices.carried.tolist())
    return codes[:, : len(slices.sizes)], log_weights


class ParticleFilter:
    """Sequential importance resampling. A particle is a column with the codes of the interface."""

    def __init__(self, slices: Slices, count: int, seed: int | None) -> None:
        self.slices = slices
        self.count = checks.whole(count, "particles", 1)
        self.rng = np.random.default_rng(checks.seed(seed))
        self.effective = math.inf
        """The least effective sample size of any step so far."""
        most = _MOST_CODES // max(len(slices.first.graph), len(slices.later.graph))
        if self.count > most:
            raise TooLarge(f"this model takes at most {most:,} particles")

    def drawn_from(self, message: Message) -> Codes | None:
        """Particles in place of an exact message. There are none before the first step."""
        if message.observed is None:
            return None
        particles = message.observed[:, None].repeat(self.count, axis=1)
        hidden = message.observed < 0
        if hidden.any():
            shape = self.slices.sizes[self.slices.carried[hidden]]
            particles[hidden] = np.unravel_index(self._resample(np.exp(message.logs)), shape)
        return particles

    def forward(self, particles: Codes | None, known: Codes) -> tuple[float, Floats, Codes]:
        """A step's log evidence and marginals, and the particles after it."""
        (codes,), logs = _draw(self.slices, particles, 1, self.count, self.rng, known)
        top = logs.max()
        if top == -np.inf:
            raise BeliefnetError(
                f"none of the {self.count:,} particles can explain an observation; it may be "
                "impossible, or need more particles"
            )
        weights = np.exp(logs - top)
        log_evidence = float(top + math.log(weights.mean()))
        weights /= weights.sum()
        self.effective = min(self.effective, 1 / (weights @ weights))
        marginals = [np.bincount(c, weights, size) for c, size in zip(codes, self.slices.sizes)]
        survivors = codes[self.slices.carried].take(self._resample(weights), axis=1)
        return log_evidence, np.concatenate(marginals), survivors

    def _resample(self, weights: Floats) -> Ints:
        """Systematic resampling, which adds less noise than independent draws."""
        sums = weights.cumsum()
        marks = (self.rng.random() + np.arange(self.count)) / self.count
        return np.searchsorted(sums / sums[-1], np.minimum(marks, 1 - 1e-16), "right")
