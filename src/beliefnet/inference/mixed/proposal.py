"""Draws and weighs a block of particles of one patch.

A particle is drawn parents first. Each node comes from its own conditional distribution, times a
look-ahead: a Gaussian guess at the likelihood of the evidence further down. The proposal is a
mixture of such twisted samplers. Its component 0 has no look-ahead, so it is likelihood weighting,
and no weight is above a fixed multiple of the likelihood.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.inference.mixed import special
from beliefnet.inference.mixed.blocks import Block, exponentiate, log_chance, pick, scaled
from beliefnet.inference.mixed.nodes import NONE, NUMBER, SOFTMAX, Nodes
from beliefnet.inference.mixed.patches import MOST_STATES, Patch, set_outputs

COMPONENTS = 12  # each adds to the cost of every particle
_NEWTON_STEPS = 4
SPREAD = 0.1  # of the particles give some label any possible state, in case the look-ahead errs


class Mixture(NamedTuple):
    """Component k looks ahead by exp(linear[k] . f - f . quadratic[k] . f / 2), for features f.

    A label's features mark its state. A number's is its latent distance from the anchor, in units.
    A feature's row holds the look-ahead of its node, given the nodes before it.
    """

    size: Ints
    """One number: the components in use."""
    shares: Floats
    anchors: Floats
    """(components, nodes): the particle at which each was linearised."""
    linear: Floats
    quadratic: Floats
    """Only the lower triangle is kept."""
    sharp: Ints
    """For a number's feature, an observed child that all but fixes it, or NONE."""


class Particles(NamedTuple):
    """The last axis is a block's columns."""

    points: Floats
    """For each node: a label's state, or a number's latent point, which is NaN for a word."""
    uniforms: Floats
    components: Ints
    log_weights: Floats
    log_joints: Floats
    """The density of each particle with the evidence; left out if all are drawn freely."""
    ratios: Floats
    """For each component, its density over the network's, in logs; finally its responsibility."""
    twisted: Floats
    """(components, states, columns) of working memory."""

    @classmethod
    def of(cls, model: Nodes, columns: int) -> Self:
        states = min(max(model.nodes["width"].max(), 3), MOST_STATES)
        points, uniforms = np.zeros((2, len(model.nodes), columns))
        log_weights, log_joints = np.empty((2, columns))
        ratios, twisted = np.empty((COMPONENTS, columns)), np.empty((COMPONENTS, states, columns))
        components = np.zeros(columns, np.int64)
        return cls(points, uniforms, components, log_weights, log_joints, ratios, twisted)


@kernel(linked=True)
def sweep(
    model: Nodes,
    patch: Patch,
    mixture: Mixture,
    block: Block,
    particles: Particles,
    count: int,
    free: int,
) -> None:
    """Draw `count` particles from their uniforms and components, and weigh them.

    Those past the first `free` are a line search from the points that they hold. They keep their
    labels, and their numbers go all the way to the draw, half of it, and so on, the last nowhere.
    """
    log_weights, log_joints, ratios = particles.log_weights, particles.log_joints, particles.ratios
    for b in range(count):
        log_weights[b] = log_joints[b] = 0.0
    for k in range(mixture.size[0]):
        for b in range(count):
            ratios[k, b] = 0.0
    block.stamps[-1] += 1
    labels = 0
    for n in patch.members:
        labels += patch.facts[n].features > 1
    for n in patch.members:
        node, fact = model.nodes[n], patch.facts[n]
        set_outputs(model, patch, block, n, count)
        outputs = block.outputs[node.first_output : node.first_output + node.width]
        for k in range(1, mixture.size[0]):
            for s in range(fact.features):
                _look_ahead(
                    patch, mixture, particles.points, k, n, s, particles.twisted[k, s, :count]
                )
        size = mixture.size[0] if fact.features else 1
        if node.kind == NUMBER and fact.hidden:
            _twist_number(model, patch, mixture, block, particles.twisted, n, size, count)
            _draw_number(model, patch, block, particles, n, size, count, free)
            _weigh_number(patch, particles, n, size, count, free)
        elif node.kind == NUMBER:
            log_sd = sd = math.nan
            for b in range(count):
                if outputs[1, b] != log_sd:
                    log_sd, sd = outputs[1, b], math.exp(outputs[1, b])
                log_weights[b] += log_chance(fact.low, fact.high, outputs[0, b], sd, log_sd)
        elif fact.hidden:
            _weigh_states(model, patch, block, log_weights[:count], n)
            _draw_label(outputs, block, particles, n, size, SPREAD / labels, count, free)
        else:
            _observe_label(model, patch, block, log_weights[:count], n)
    for b in range(count):
        log_joints[b] += log_weights[b]
    for k in range(mixture.size[0]):
        log_share = math.log(mixture.shares[k])
        for b in range(count):
            ratios[k, b] += log_share
    if mixture.size[0] > 1:
        exponentiate(ratios[: mixture.size[0]], block.scratch, count)
        for b in range(count):
            log_weights[b] -= block.scratch[0, b] + special.log(block.scratch[1, b])
    else:
        for b in range(count):
            log_weights[b] -= ratios[0, b]
    for b in range(count):
        if not log_weights[b] < math.inf:  # NaN, from a particle that is impossible twice over
            log_weights[b] = -math.inf


@kernel(inline=True, linked=True)
def _look_ahead(
    patch: Patch, mixture: Mixture, points: Floats, k: int, n: int, s: int, slopes: Floats
) -> None:
    """The coefficient of feature s of node n under component k, given the nodes before it."""
    f = patch.facts[n].feature + s
    row = mixture.quadratic[k, f]
    own = mixture.linear[k, f] - (row[f] / 2 if patch.facts[n].features > 1 else 0.0)
    for b in range(len(slopes)):
        slopes[b] = own
    for earlier in patch.members:
        if earlier == n:
            break
        first, features = patch.facts[earlier].feature, patch.facts[earlier].features
        coupled = False
        for g in range(first, first + features):
            coupled |= row[g] != 0
        if coupled and features > 1:
            for b in range(len(slopes)):
                slopes[b] -= row[np.uint64(first + int(points[earlier, b]))]
        elif coupled:
            coupling, anchor = row[first] / patch.facts[earlier].unit, mixture.anchors[k, earlier]
            for b in range(len(slopes)):
                distance = points[earlier, b] - anchor
                slopes[b] -= 0.0 if math.isnan(distance) else coupling * distance


@kernel(inline=True, linked=True)
def _observe_label(model: Nodes, patch: Patch, block: Block, log_weights: Floats, n: int) -> None:
    node, state = model.nodes[n], int(block.values[n, 0])
    outputs = block.outputs[node.first_output : node.first_output + node.width]
    log_likelihood = math.log(patch.likelihood[node.first_output + state])
    for b in range(len(log_weights)):
        own = outputs[state, b] if node.kind == SOFTMAX else math.log(outputs[state, b])
        log_weights[b] += own + log_likelihood
    if node.kind == SOFTMAX:
        exponentiate(outputs, block.scratch, len(log_weights))
        for b in range(len(log_weights)):
            log_weights[b] -= block.scratch[0, b] + special.log(block.scratch[1, b])


@kernel(inline=True, linked=True)
def _weigh_states(model: Nodes, patch: Patch, block: Block, log_weights: Floats, n: int) -> None:
    """Make a hidden label's outputs its probabilities, given any likelihood of its own."""
    node = model.nodes[n]
    outputs = block.outputs[node.first_output : node.first_output + node.width]
    if node.kind == SOFTMAX:
        exponentiate(outputs, block.scratch, len(log_weights))
    if not patch.facts[n].soft:
        return
    for b in range(len(log_weights)):
        total = 0.0
        for s in range(node.width):
            outputs[s, b] *= patch.likelihood[node.first_output + s]
            total += outputs[s, b]
        for s in range(node.width):
            outputs[s, b] = outputs[s, b] / total if total > 0 else 0.0
        log_weights[b] += math.log(total)


@kernel(inline=True, linked=True)
def _draw_label(
    prior: Floats,
    block: Block,
    particles: Particles,
    n: int,
    size: int,
    spread: float,
    count: int,
    free: int,
) -> None:
    """`twisted` holds the look-ahead of each state, for the first `size` components."""
    scratch = block.scratch
    for k in range(1, size):
        twisted = particles.twisted[k, : len(prior)]
        for s in range(len(prior)):
            for b in range(count):
                twisted[s, b] = twisted[s, b] if prior[s, b] > 0 else -math.inf
        exponentiate(twisted, scratch, count)
        for b in range(count):
            scratch[0, b] = scratch[1, b] = 0.0
        for s in range(len(prior)):
            for b in range(count):
                twisted[s, b] *= prior[s, b]
                scratch[0, b] += twisted[s, b]
                scratch[1, b] += prior[s, b] > 0
        for s in range(len(prior)):
            for b in range(count):
                even = spread * (prior[s, b] > 0) / scratch[1, b]
                twisted[s, b] = (1 - spread) * twisted[s, b] / scratch[0, b] + even
    for b in range(count):
        if b < free:
            k = particles.components[b]
            source = particles.twisted[k, : len(prior)] if 0 < k < size else prior
            particles.points[n, b] = pick(source, b, particles.uniforms[n, b])
        block.values[n, b] = particles.points[n, b]
        state = int(particles.points[n, b])
        for k in range(1, size):
            particles.ratios[k, b] += special.log(particles.twisted[k, state, b] / prior[state, b])
        if free < count:
            particles.log_joints[b] += math.log(prior[state, b])


@kernel(linked=True)
def _twist_number(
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
    for b in range(count):
        twisted[0, 0, b] = means[b]
        sds[b] = sds[b - 1] if b and log_sds[b] == log_sds[b - 1] else math.exp(log_sds[b])
    for k in range(1, size):
        anchor, unit = mixture.anchors[k, n], fact.unit
        precision = max(mixture.quadratic[k, fact.feature, fact.feature], 0.0) / unit**2
        if math.isnan(anchor):  # a word, so that there is no look-ahead
            anchor, unit, precision = 0.0, math.inf, 0.0
        for b in range(count):
            variance = sds[b] ** 2 / (1 + precision * sds[b] ** 2)
            pull = twisted[k, 0, b] / unit - precision * (means[b] - anchor)
            twisted[k, 0, b], twisted[k, 1, b] = means[b] + variance * pull, math.sqrt(variance)
        if mixture.sharp[k, fact.feature] != NONE:
            _solve_for(model, patch, block, twisted, k, n, mixture.sharp[k, fact.feature], count)


@kernel(linked=True)
def _solve_for(
    model: Nodes,
    patch: Patch,
    block: Block,
    twisted: Floats,
    k: int,
    n: int,
    child: int,
    count: int,
) -> None:
    """Linearise again in each particle, for a sharp observed child whose other parents are drawn.

    This follows a curved ridge, such as a sum of skewed numbers. Curves are straight in pieces, so
    Newton's method ends exactly. Each particle takes every step, lest it depend on the others.
    """
    low, high, first = (
        patch.facts[child].low,
        patch.facts[child].high,
        model.nodes[child].first_output,
    )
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
            prior_mean, variance, slope = twisted[0, 0, b], twisted[0, 1, b] ** 2, rise / nudge
            surprise = (low + high) / 2 - at_mean[b] - slope * (prior_mean - means[b])
            means[b], sds[b] = prior_mean, twisted[0, 1, b]
            if 0 < noise < math.inf:
                means[b] += variance * slope * surprise / (noise + variance * slope**2)
                sds[b] *= math.sqrt(noise / (noise + variance * slope**2))


@kernel(linked=True)
def _draw_number(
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
    is_cut = low > -math.inf or high < math.inf
    for b in range(count):
        k = particles.components[b] if size > 1 else 0
        mean, sd, chance = twisted[k, 0, b], twisted[k, 1, b], particles.uniforms[n, b]
        if is_cut and sd > 0:
            point = mean + sd * special.quantile_between(
                chance, (low - mean) / sd, (high - mean) / sd
            )
        else:
            point = mean + sd * special.quantile(chance)
        if b >= free and sd > 0 and not math.isnan(points[b]):
            point = points[b] + (point - points[b]) * (0.5 ** (b - free) if b < count - 1 else 0.0)
        block.values[n, b] = scaled(model, n, point, free == count)
        points[b] = math.nan if gate != NONE and block.values[gate, b] > 0 else point


@kernel(linked=True)
def _weigh_number(
    patch: Patch, particles: Particles, n: int, size: int, count: int, free: int
) -> None:
    low, high, points = patch.facts[n].low, patch.facts[n].high, particles.points[n]
    twisted, prior = particles.twisted, particles.twisted[0, 2]
    for b in range(count):
        prior[b] = (points[b] - twisted[0, 0, b]) / twisted[0, 1, b]
    for b in range(count if free < count else 0):
        if not math.isnan(prior[b]):
            particles.log_joints[b] += special.log_density(prior[b]) - math.log(twisted[0, 1, b])
    # A range weighs the prior's mass in it, and the ratios are then of densities within it.
    for b in range(count if low > -math.inf or high < math.inf else 0):
        mass = log_chance(low, high, twisted[0, 0, b], twisted[0, 1, b], 0.0)
        particles.log_weights[b] += mass
        if twisted[0, 1, b] > 0:
            particles.log_joints[b] -= mass
            for k in range(1, size):
                own = log_chance(low, high, twisted[k, 0, b], twisted[k, 1, b], 0.0)
                particles.ratios[k, b] += mass - own
    for k in range(1, size):
        for b in range(count):
            inverse = 1 / twisted[k, 1, b]
            own = (points[b] - twisted[k, 0, b]) * inverse
            ratio = (prior[b] ** 2 - own**2) / 2 + special.log(twisted[0, 1, b] * inverse)
            particles.ratios[k, b] += 0.0 if math.isnan(ratio) else ratio  # a word, or no deviation
