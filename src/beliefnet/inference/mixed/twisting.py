"""Draws a hidden number from its own normal distribution, times each component's look-ahead."""

import math

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats
from beliefnet.graphical.scale import NEAREST_STRAY
from beliefnet.inference.mixed import special
from beliefnet.inference.mixed.blocks import Block, log_chance, log_stray, scaled
from beliefnet.inference.mixed.columnwise import each, unsigned, where
from beliefnet.inference.mixed.nodes import NONE, Nodes
from beliefnet.inference.mixed.particles import SLACK, Mixture, Particles
from beliefnet.inference.mixed.patches import Patch, set_outputs

_NEWTON_STEPS = 4  # enough to reach the right piece of a skewed scale
# Shared among a patch's features. Weights that fall off in the tails let a lattice converge
# quickly, above all for the mean of a skewed number.
_WIDENING = 0.7


@kernel(linked=True)
def twist_number(
    model: Nodes,
    patch: Patch,
    mixture: Mixture,
    block: Block,
    twisted: Floats,
    n: int,
    size: int,
    count: int,
) -> None:
    """Turn the look-ahead in twisted[k, 0] into component k's mean, with its deviation next."""
    fact, first = patch.facts[n], model.nodes[n].first_output
    means, log_sds, sds = block.outputs[first], block.outputs[first + 1], twisted[0, 1]
    for b in each(count):
        twisted[0, 0, b] = means[b]
    for b in range(count):
        sds[b] = sds[b - 1] if b and log_sds[b] == log_sds[b - 1] else math.exp(log_sds[b])
    widening = 1 + _WIDENING / mixture.linear.shape[1]
    for k in range(1, size):
        anchor, unit = mixture.anchors[k, n], fact.unit
        precision = max(mixture.quadratic[k, fact.feature, fact.feature], 0.0) / unit**2
        if math.isnan(anchor):  # a word, so that there is no look-ahead
            anchor, unit, precision = 0.0, math.inf, 0.0
        slack = SLACK if mixture.strays[k] == n else 1.0
        for b in each(count):
            own = (slack * sds[b]) ** 2
            variance = own / (1 + precision * own)
            pull = twisted[k, 0, b] / unit - precision * (means[b] - anchor)
            twisted[k, 0, b] = means[b] + variance * pull
            twisted[k, 1, b] = widening * np.sqrt(variance)
        child = mixture.sharp[k, fact.feature]
        if child != NONE:
            _solve_for(model, patch, block, twisted, k, n, child, slack, count)


@kernel(linked=True)
def _solve_for(
    model: Nodes,
    patch: Patch,
    block: Block,
    twisted: Floats,
    k: int,
    n: int,
    child: int,
    slack: float,
    count: int,
) -> None:
    """Linearise again in each particle, for a sharp observed child whose other parents are drawn.

    This follows a curved ridge, such as a sum of skewed numbers. Curves are straight in pieces, so
    Newton's method ends exactly. Each particle takes every step, lest it depend on the others.
    """
    low, high = patch.facts[child].low, patch.facts[child].high
    first = model.nodes[child].first_output
    means, sds, at_mean = twisted[k, 0], twisted[k, 1], twisted[k, 2]
    values, nudge = block.values[n], patch.facts[n].unit / 64
    for _ in range(_NEWTON_STEPS):
        for b in range(count):
            values[b] = scaled(model, n, means[b], False)
        set_outputs(model, patch, block, child, count)
        block.stamps[-1] += 1
        for b in range(count):
            at_mean[b], sds[b] = block.outputs[first, b], values[b]
            values[b] = scaled(model, n, means[b] + nudge, False)
        set_outputs(model, patch, block, child, count)
        block.stamps[-1] += 1
        for b in range(count):
            rise = block.outputs[first, b] - at_mean[b]
            stair = model.nodes[n].step * rise / (values[b] - sds[b]) if rise else 0.0
            noise = math.exp(2 * block.outputs[first + 1, b]) + ((high - low) ** 2 + stair**2) / 12
            prior_mean, prior_sd = twisted[0, 0, b], slack * twisted[0, 1, b]
            variance, slope = prior_sd**2, rise / nudge
            surprise = (low + high) / 2 - at_mean[b] - slope * (prior_mean - means[b])
            means[b], sds[b] = prior_mean, prior_sd
            if 0 < noise < math.inf:
                means[b] += variance * slope * surprise / (noise + variance * slope**2)
                sds[b] *= math.sqrt(noise / (noise + variance * slope**2))


@kernel(linked=True)
def draw_number(
    model: Nodes,
    patch: Patch,
    block: Block,
    particles: Particles,
    n: int,
    size: int,
    count: int,
    free: int,
) -> None:
    gate, low, high = model.nodes[n].gate, patch.facts[n].low, patch.facts[n].high
    points, twisted = particles.points[n], particles.twisted
    chances, components = particles.uniforms[n], particles.components
    noises, drawn = block.scratch[0], block.scratch[1]
    for b in each(count):
        noises[b] = special.central_quantile(chances[b])
    for b in range(count):
        if not 0.5 - special.CENTRE <= chances[b] <= 0.5 + special.CENTRE:
            noises[b] = special.quantile(chances[b])
    for b in range(count if low > -math.inf or high < math.inf else 0):
        k = components[b] * (size > 1)
        mean, sd = twisted[k, 0, b], twisted[k, 1, b]
        if sd > 0:
            noises[b] = special.quantile_between(chances[b], (low - mean) / sd, (high - mean) / sd)
    for b in each(count):
        own = unsigned(components[b] * (size > 1))
        drawn[b] = twisted[own, 0, b] + twisted[own, 1, b] * noises[b]
    for b in range(free, count):
        if twisted[components[b] * (size > 1), 1, b] > 0 and not math.isnan(points[b]):
            share = 0.5 ** (b - free) if b < count - 1 else 0.0
            drawn[b] = points[b] + (drawn[b] - points[b]) * share
    for b in each(count):
        points[b] = drawn[b]
        block.values[n, b] = scaled(model, n, points[b], free == count)
        if gate != NONE:
            points[b] = where(block.values[gate, b] > 0, math.nan, points[b])


@kernel(linked=True)
def weigh_number(
    patch: Patch, particles: Particles, n: int, size: int, count: int, free: int
) -> None:
    low, high, points = patch.facts[n].low, patch.facts[n].high, particles.points[n]
    twisted, prior = particles.twisted, particles.twisted[0, 2]
    for b in each(count):
        prior[b] = (points[b] - twisted[0, 0, b]) / twisted[0, 1, b]
    for b in range(count if free < count else 0):
        if not math.isnan(prior[b]):
            particles.log_joints[b] += special.log_density(prior[b]) - math.log(twisted[0, 1, b])
    is_cut, strays = low > -math.inf or high < math.inf, patch.facts[n].strays != 0
    for b in range(count if strays and not is_cut else 0):
        if abs(prior[b]) > NEAREST_STRAY:  # the ratios below are to a normal density
            gain = log_stray(prior[b], prior[b], 0.0, 1.0) - special.log_density(prior[b])
            particles.log_weights[b] += max(gain, 0.0)
    # A range weighs the prior's mass in it, and the ratios are then of densities within it.
    for b in range(count if is_cut else 0):
        mass = log_chance(low, high, twisted[0, 0, b], twisted[0, 1, b], 0.0)
        tail = -math.inf
        if strays and low < high:
            tail = log_stray(low, high, twisted[0, 0, b], twisted[0, 1, b])
        particles.log_weights[b] += max(mass, tail)
        if twisted[0, 1, b] > 0:
            particles.log_joints[b] -= mass
            for k in range(1, size):
                own = log_chance(low, high, twisted[k, 0, b], twisted[k, 1, b], 0.0)
                particles.ratios[k, b] += mass - own
    for k in range(1, size):
        for b in each(count):
            inverse = 1 / twisted[k, 1, b]
            own = (points[b] - twisted[k, 0, b]) * inverse
            ratio = (prior[b] ** 2 - own**2) / 2 + special.log(twisted[0, 1, b] * inverse)
            particles.ratios[k, b] += where(np.isnan(ratio), 0.0, ratio)  # a word, or no deviation
