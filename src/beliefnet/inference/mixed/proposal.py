"""Draws and weighs a block of particles of one patch.

A particle is drawn parents first. Each node comes from its own conditional distribution, times a
look-ahead: a Gaussian guess at the likelihood of the evidence further down. The proposal is a
mixture of such twisted samplers. Its component 0 has no look-ahead, so it is likelihood weighting,
and no weight is above a fixed multiple of the likelihood.
"""

import math

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats
from beliefnet.inference.mixed import special
from beliefnet.inference.mixed.blocks import Block, exponentiate, log_chance, log_stray, pick
from beliefnet.inference.mixed.columnwise import each, unsigned, where
from beliefnet.inference.mixed.nodes import NUMBER, SOFTMAX, Nodes
from beliefnet.inference.mixed.particles import Mixture, Particles
from beliefnet.inference.mixed.patches import Patch, set_outputs
from beliefnet.inference.mixed.twisting import draw_number, twist_number, weigh_number

SPREAD = 0.1  # of the particles give some label any possible state, in case the look-ahead errs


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
    for b in each(count):
        log_weights[b] = log_joints[b] = particles.misfits[b] = 0.0
    for k in range(mixture.size[0]):
        for b in each(count):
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
                slopes = particles.twisted[k, s, :count]
                _look_ahead(patch, mixture, particles.points, k, n, s, slopes)
        size = mixture.size[0] if fact.features else 1
        if node.kind == NUMBER and fact.hidden:
            twist_number(model, patch, mixture, block, particles.twisted, n, size, count)
            draw_number(model, patch, block, particles, n, size, count, free)
            weigh_number(patch, particles, n, size, count, free)
        elif node.kind == NUMBER:
            _observe_number(patch, outputs, particles, n, count)
        elif fact.hidden:
            _weigh_states(model, patch, block, log_weights[:count], n)
            _draw_label(outputs, block, particles, n, size, SPREAD / labels, count, free)
        else:
            _observe_label(model, patch, block, log_weights[:count], n)
    _divide_by_mixture(mixture, block, particles, count)


@kernel(inline=True, linked=True)
def _divide_by_mixture(mixture: Mixture, block: Block, particles: Particles, count: int) -> None:
    """Turn the likelihoods into weights, and the ratios into responsibilities."""
    log_weights, ratios = particles.log_weights, particles.ratios
    for b in each(count):
        particles.log_joints[b] += log_weights[b]
    for k in range(mixture.size[0]):
        log_share = math.log(mixture.shares[k])
        for b in each(count):
            ratios[k, b] += log_share
    exponentiate(ratios[: mixture.size[0]], block.scratch, count)
    for b in each(count):
        log_weight = log_weights[b] - (block.scratch[0, b] + special.log(block.scratch[1, b]))
        is_possible = (block.scratch[1, b] > 0) & (log_weight < math.inf)  # and so not NaN
        log_weights[b] = where(is_possible, log_weight, -math.inf)


@kernel(inline=True, linked=True)
def _look_ahead(
    patch: Patch, mixture: Mixture, points: Floats, k: int, n: int, s: int, slopes: Floats
) -> None:
    """The coefficient of feature s of node n under component k, given the nodes before it."""
    f = patch.facts[n].feature + s
    row = mixture.quadratic[k, f]
    own = mixture.linear[k, f] - (row[f] / 2 if patch.facts[n].features > 1 else 0.0)
    for b in each(len(slopes)):
        slopes[b] = own
    for earlier in patch.members:
        if earlier == n:
            break
        first, features = patch.facts[earlier].feature, patch.facts[earlier].features
        coupled = False
        for g in range(first, first + features):
            coupled |= row[g] != 0
        if coupled and features > 1:
            for b in each(len(slopes)):
                slopes[b] -= row[unsigned(first + np.int64(points[earlier, b]))]
        elif coupled:
            coupling, anchor = row[first] / patch.facts[earlier].unit, mixture.anchors[k, earlier]
            for b in each(len(slopes)):
                distance = points[earlier, b] - anchor
                slopes[b] -= where(np.isnan(distance), 0.0, coupling * distance)


@kernel(inline=True, linked=True)
def _observe_number(
    patch: Patch, outputs: Floats, particles: Particles, n: int, count: int
) -> None:
    low, high = patch.facts[n].low, patch.facts[n].high
    log_sd = sd = math.nan
    for b in range(count):
        if outputs[1, b] != log_sd:
            log_sd, sd = outputs[1, b], math.exp(outputs[1, b])
        log_likelihood = log_chance(low, high, outputs[0, b], sd, log_sd)
        particles.misfits[b] = max(particles.misfits[b], -log_likelihood)
        if patch.facts[n].strays and log_sd > patch.facts[n].blur:  # an exact function has none
            log_likelihood = max(log_likelihood, log_stray(low, high, outputs[0, b], sd))
        particles.log_weights[b] += log_likelihood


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
        for b in each(len(log_weights)):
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
            for b in each(count):
                twisted[s, b] = where(prior[s, b] > 0, twisted[s, b], -math.inf)
        exponentiate(twisted, scratch, count)
        for b in each(count):
            scratch[0, b] = scratch[1, b] = 0.0
        for s in range(len(prior)):
            for b in each(count):
                twisted[s, b] *= prior[s, b]
                scratch[0, b] += twisted[s, b]
                scratch[1, b] += prior[s, b] > 0
        for s in range(len(prior)):
            for b in each(count):
                even = spread * (prior[s, b] > 0) / scratch[1, b]
                twisted[s, b] = (1 - spread) * twisted[s, b] / scratch[0, b] + even
    for b in range(free):
        k = particles.components[b]
        source = particles.twisted[k, : len(prior)] if 0 < k < size else prior
        particles.points[n, b] = pick(source, b, particles.uniforms[n, b])
    for b in each(count):
        block.values[n, b] = particles.points[n, b]
        state = np.int64(particles.points[n, b])
        for k in range(1, size):
            particles.ratios[k, b] += special.log(particles.twisted[k, state, b] / prior[state, b])
        if free < count:
            particles.log_joints[b] += np.log(prior[state, b])
