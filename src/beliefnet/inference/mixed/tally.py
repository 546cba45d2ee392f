"""Weighted sums over a run of particles, and the estimates and standard errors that they give."""

import math
from typing import NamedTuple, Self

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats
from beliefnet.inference.mixed import special
from beliefnet.inference.mixed.blocks import Block
from beliefnet.inference.mixed.columnwise import each
from beliefnet.inference.mixed.nodes import NUMBER, Nodes
from beliefnet.inference.mixed.particles import COMPONENTS, Particles
from beliefnet.inference.mixed.patches import Patch

REPLICATES = 8  # independent shifts of the lattice, whose spread gives the standard errors
_PROBABILITY = 0.005  # the tolerance in a probability
_MEAN = 0.02  # and in a mean, in deviations
_FINEST = 1e-5  # of a learned number, or of its range if that is less: no mean need be closer
_ERRORS = 3.0  # this many standard errors must fit within each
_ASTRAY = 1e5  # in logs: 450 deviations off a ridge, which is then hardly ever hit by chance


class Tally(NamedTuple):
    """Weights are over exp(peak[0]). Particle i belongs to replicate i % REPLICATES."""

    peak: Floats
    sums: Floats
    """(outputs + 1, 3, replicates): of w, w y and w y^2, where y marks a state or is a number less
    its centre. The last has the sums of w and w^2, and the particles gone astray."""
    centres: Floats
    """For each node. They keep the digits of dates."""
    credits: Floats
    """The weight for which each component is responsible."""
    heaviest: Floats
    """The points of the particle whose log weight is the peak."""
    kept: Floats
    """(slots, 2, room): the first particles' points and log weights, for the nodes with a slot."""

    @classmethod
    def of(cls, model: Nodes) -> Self:
        """With no room for `kept`."""
        sums = np.zeros((len(model.biases) + 1, 3, REPLICATES))
        centres, heaviest = np.zeros((2, len(model.nodes)))
        return cls(np.zeros(1), sums, centres, np.zeros(COMPONENTS), heaviest, np.empty((0, 0, 0)))


@kernel(linked=True)
def add(
    model: Nodes,
    patch: Patch,
    block: Block,
    particles: Particles,
    tally: Tally,
    components: int,
    start: int,
    count: int,
) -> None:
    """Count a block of particles, the first of which is number `start` of its run."""
    log_weights, weights, sums = particles.log_weights, block.scratch[0], tally.sums
    best = 0
    for b in range(count):
        best = b if log_weights[b] > log_weights[best] else best
    if start == 0 or log_weights[best] > tally.peak[0]:
        peak = max(log_weights[best], -1e300)
        _rescale(model, patch, tally, peak, start)
        for n in patch.members:
            tally.heaviest[n] = particles.points[n, best]
            tally.centres[n] = tally.centres[n] if start else block.values[n, best]
    for b in each(count):
        weights[b] = special.exp(log_weights[b] - tally.peak[0])
    for b in range(count):
        sums[-1, 0, b % REPLICATES] += weights[b]
        sums[-1, 1, b % REPLICATES] += weights[b] ** 2
        is_off = particles.components[b] > 0 and particles.misfits[b] > _ASTRAY
        sums[-1, 2, b % REPLICATES] += is_off and log_weights[b] > -math.inf
    for k in range(components):
        for b in range(count):
            tally.credits[k] += weights[b] * particles.ratios[k, b] if weights[b] > 0 else 0.0
    for n in patch.members:
        fact, first = patch.facts[n], model.nodes[n].first_output
        if fact.hidden and fact.slot >= 0:
            for b in each(min(count, tally.kept.shape[2] - start)):
                tally.kept[fact.slot, 0, start + b] = particles.points[n, b]
                tally.kept[fact.slot, 1, start + b] = log_weights[b]
        if not (fact.hidden and fact.wanted):
            continue
        if model.nodes[n].kind == NUMBER:
            for b in range(count):
                weight = 0.0 if math.isnan(particles.points[n, b]) else weights[b]
                y = block.values[n, b] - tally.centres[n] if weight > 0 else 0.0
                sums[first, 0, b % REPLICATES] += weight
                sums[first, 1, b % REPLICATES] += weight * y
                sums[first, 2, b % REPLICATES] += weight * y * y
        elif fact.informed:
            for b in range(count):
                sums[first + int(particles.points[n, b]), 1, b % REPLICATES] += weights[b]
        else:  # Rao-Blackwell: a barren label counts by its probabilities, not by its draw
            for o in range(first, first + model.nodes[n].width):
                for b in range(count):
                    sums[o, 1, b % REPLICATES] += weights[b] * block.outputs[o, b]


@kernel(inline=True, linked=True)
def _rescale(model: Nodes, patch: Patch, tally: Tally, peak: float, start: int) -> None:
    """Move the sums to a new peak; or clear them, at the start of a run."""
    factor = math.exp(tally.peak[0] - peak) if start else 0.0
    tally.peak[0] = peak
    for k in range(len(tally.credits)):
        tally.credits[k] *= factor
    for r in range(REPLICATES):
        tally.sums[-1, 0, r] *= factor
        tally.sums[-1, 1, r] *= factor**2
        tally.sums[-1, 2, r] *= start > 0
    for n in patch.members:
        if patch.facts[n].hidden and patch.facts[n].wanted:
            first = model.nodes[n].first_output
            for o in range(first, first + model.nodes[n].width):
                for power in range(3):
                    for r in range(REPLICATES):
                        tally.sums[o, power, r] = tally.sums[o, power, r] * factor if start else 0.0


@kernel(linked=True)
def total_of(parts: Floats) -> float:
    total = 0.0
    for part in parts:
        total += part
    return total


@kernel(linked=True)
def summarise(
    model: Nodes, patch: Patch, tally: Tally, count: int, estimates: Floats
) -> tuple[float, float, float, float]:
    """Fill the wanted outputs' rows of `estimates` with a mean, its error, a deviation and `count`.

    Returns the log of the total weight, its error, the effective samples, and the shortfall: the
    largest of the other errors over what is allowed. A `count` of 0 means no sampling.
    """
    weights = tally.sums[-1, 0]
    total = total_of(weights)
    if not total > 0:
        return -math.inf, math.inf, 0.0, math.inf
    effective = total**2 / total_of(tally.sums[-1, 1])
    correction = REPLICATES / (REPLICATES - 1) if count else 0.0
    unseen = 1 / effective if count else 0.0  # a share that all the replicates may have missed
    worst = 0.0
    for n in patch.members:
        node = model.nodes[n]
        if not (patch.facts[n].hidden and patch.facts[n].wanted):
            continue
        is_number = node.kind == NUMBER
        for o in range(node.first_output, node.first_output + (1 if is_number else node.width)):
            own = tally.sums[o, 0] if is_number else weights
            mass = total_of(own)
            mean, squares = total_of(tally.sums[o, 1]) / mass, 0.0
            for r in range(REPLICATES):
                squares += (tally.sums[o, 1, r] - mean * own[r]) ** 2
            sd = 1.0
            if is_number:
                sd = math.sqrt(max(total_of(tally.sums[o, 2]) / mass - mean**2, 0))
            error = math.sqrt(correction * squares / mass**2 + (unseen * sd * total / mass) ** 2)
            estimates[o, 0] = mean + (tally.centres[n] if is_number else 0.0)
            estimates[o, 1], estimates[o, 2], estimates[o, 3] = error, sd, count
            if sd > 0 and mass > _PROBABILITY * total:  # not a number that is nearly always a word
                finest = _FINEST * min(node.unit, abs(estimates[o, 0])) if node.points else 0.0
                tolerance = max(_MEAN * sd, finest) if is_number else _PROBABILITY
                worst = max(worst, error / tolerance)
    squares = 0.0
    for r in range(REPLICATES):
        squares += (weights[r] / total - 1 / REPLICATES) ** 2
    error = math.sqrt(correction * squares + unseen**2)
    return tally.peak[0] + math.log(total), error, effective, _ERRORS * worst
