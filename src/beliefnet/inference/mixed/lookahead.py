"""Builds one component of a proposal, by linearising a patch at a particle.

Children first, each node is integrated out of a quadratic form in the features, as in Gaussian
elimination with Gauss-Newton curvature. What the form holds of a node just before then is its
look-ahead. It is exact for linear Gaussian nodes and along a chain of labels. Elsewhere an error
costs efficiency alone, since the weights correct it.
"""

import math
from typing import NamedTuple

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.graphical.scale import NEAREST_STRAY
from beliefnet.inference.mixed import special
from beliefnet.inference.mixed.blocks import Block, exponentiate, log_chance, scaled
from beliefnet.inference.mixed.nodes import NONE, NUMBER, SOFTMAX, Nodes
from beliefnet.inference.mixed.patches import Patch, set_outputs

_UNLIKELY = 5.0  # below the best, in logs: what only the anchor's other values may rule out
_FINEST = 1e-3  # units: no number is known better, or the elimination would cancel all its digits
_SHARP = 400.0  # a child is sharp if it makes a number this many times more precise,
_DOMINANT = 0.8  # and gives this share of the precision of its look-ahead
_KEPT_CURVATURE = 0.1  # a label may flatten a number's look-ahead down to this share, not past it


class Form(NamedTuple):
    """One component of a `Mixture`, and working memory."""

    anchor: Floats
    linear: Floats
    quadratic: Floats
    sharp: Ints
    moved: Ints
    """For each column of the block after the first, the feature that differs from the anchor."""
    vectors: Floats
    """Five, each as long as the features, the columns and any label's states."""


@kernel(linked=True)
def linearise(model: Nodes, patch: Patch, block: Block, form: Form) -> None:
    for f in range(len(form.linear)):
        form.linear[f] = form.vectors[4, f] = 0.0
        form.sharp[f] = NONE
        for g in range(f + 1):
            form.quadratic[f, g] = 0.0
    for n in patch.members[::-1]:
        if not patch.facts[n].informed:
            continue
        count = _move_parents(model, patch, block, form, n)
        set_outputs(model, patch, block, n, count)
        if model.nodes[n].kind == NUMBER:
            _eliminate_number(model, patch, block, form, n, count)
        else:
            _eliminate_label(model, patch, block, form, n, count)
        # Each parent's own effect is known exactly, so the curvature is left to couple them.
        messages, curvatures = form.vectors[0], form.vectors[1]
        best = -math.inf
        for b in range(count):
            best = max(best, messages[b])
        for b in range(count):
            if not messages[b] > -math.inf:
                messages[b] = best - _UNLIKELY if best > -math.inf else 0.0
        for b in range(1, count):
            form.linear[form.moved[b]] += messages[b] - messages[0] + curvatures[b] / 2


@kernel(inline=True, linked=True)
def _move_parents(model: Nodes, patch: Patch, block: Block, form: Form, n: int) -> int:
    """Put the anchor in column 0, and in each other column with one feature of a parent set to 1.

    Returns the columns. vectors[2] gets the width, in units, to which each feature is rounded.
    """
    parents = model.parents[model.nodes[n].first_parent : model.nodes[n].end_parent]
    count = 1
    for parent in parents:
        count += patch.facts[parent].features if patch.facts[parent].hidden else 0
    column = 1
    block.stamps[-1] += 1
    for parent in parents:
        node, fact, point = model.nodes[parent], patch.facts[parent], form.anchor[parent]
        if not fact.hidden:
            continue
        point = 0.0 if math.isnan(point) else point
        value = scaled(model, parent, point, False)
        for b in range(count):
            block.values[parent, b] = value
        for s in range(fact.features):
            moved = scaled(model, parent, point + fact.unit, False) if node.kind == NUMBER else s
            block.values[parent, column] = moved
            form.moved[column] = fact.feature + s
            rises = node.kind == NUMBER and moved > value
            form.vectors[2, column] = max(node.step / (moved - value), _FINEST) if rises else 0.0
            column += 1
    return count


@kernel(linked=True)
def _add_outer(form: Form, weight: float, vector: Floats, features: int) -> None:
    for f in range(features):
        if vector[f] != 0:
            factor = weight * vector[f]
            for g in range(f + 1):
                form.quadratic[f, g] += factor * vector[g]


@kernel(linked=True)
def _integral(
    mean: float, variance: float, ahead: tuple[float, float, float, float]
) -> tuple[float, float, float]:
    """Of a normal times a look-ahead, within an interval: the log; and that product's moments."""
    precision, pull, low, high = ahead
    shrinkage = 1 / (1 + precision * variance)
    centre, sd = shrinkage * (mean + pull * variance), math.sqrt(shrinkage * variance)
    gain = pull * mean + (pull**2 * variance - precision * mean**2) / 2
    log = math.log(shrinkage) / 2 + shrinkage * gain
    if low > -math.inf or high < math.inf:
        log += log_chance(low, high, centre, sd, math.log(sd))
    return log, centre, sd


@kernel(inline=True, linked=True)
def _eliminate_number(
    model: Nodes, patch: Patch, block: Block, form: Form, n: int, count: int
) -> None:
    """vectors[0] gets the log message in each column, and vectors[1] its curvature."""
    node, fact = model.nodes[n], patch.facts[n]
    means, log_sds = block.outputs[node.first_output], block.outputs[node.first_output + 1]
    messages, curvatures = form.vectors[0], form.vectors[1]
    widths, slopes = form.vectors[2], form.vectors[3]
    f = fact.feature
    origin, unit, precision, pull = means[0], 1.0, 0.0, 0.0
    looks = fact.features > 0 and not math.isnan(form.anchor[n])
    if looks:
        origin, unit = form.anchor[n], fact.unit
        precision, pull = max(form.quadratic[f, f], 0.0), form.linear[f]
    low, high = (fact.low - origin) / unit, (fact.high - origin) / unit
    rounding = 0.0  # of the parents, which acts as noise
    for b in range(1, count):
        rounding += ((means[b] - means[0]) * widths[b]) ** 2 / 12
    mean, variance = (means[0] - origin) / unit, (math.exp(2 * log_sds[0]) + rounding) / unit**2
    ahead = precision, pull, low, high
    at_anchor, centre, sd = _integral(mean, variance, ahead)
    shrinkage = 1 / (1 + precision * variance)
    shift, kept = 0.0, 1.0  # the mean and the variance, standardised, within the interval
    if sd > 0 and (low > -math.inf or high < math.inf):
        shift, kept = special.moments_between((low - centre) / sd, (high - centre) / sd)
    curvature = shrinkage * (precision + ((1 - kept) / variance if kept < 1 else 0.0))
    error = centre + shift * sd - mean
    is_cut = sd > 0 and low < high and kept < 1
    is_stray = error**2 > NEAREST_STRAY**2 * variance
    for b in range(count):
        is_number = b > 0 and widths[b] > 0
        # The mean and the deviation move apart: for a sharp child, their product would swamp both.
        messages[b] = _integral((means[b] - origin) / unit, variance, ahead)[0]
        if is_cut and is_number:  # a step may leap the interval, so take the tangent
            move = (means[b] - means[0]) / unit
            messages[b] = at_anchor + move * error / variance - curvature * move**2 / 2
        # Far off a ridge, the deviation would pull a number along it, to wherever it is widest.
        if log_sds[b] != log_sds[0] and not (is_stray and is_number):
            moved = (math.exp(2 * log_sds[b]) + rounding) / unit**2
            messages[b] += _integral(mean, moved, ahead)[0] - at_anchor
        if node.gate != NONE and block.values[node.gate, b] > 0:
            messages[b] = 0.0
    for g in range(f):
        slopes[g] = 0.0
    for b in range(1, count):
        slopes[form.moved[b]] = (means[b] - means[0]) / unit
        spread = 2 * (curvature * variance * (log_sds[b] - log_sds[0])) ** 2  # Fisher's, of log sd
        form.quadratic[form.moved[b], form.moved[b]] += spread
        curvatures[b] = curvature * slopes[form.moved[b]] ** 2 + spread
    _add_outer(form, curvature, slopes, f)
    sharpest = form.vectors[4]  # for each feature, the most precision from one observed child
    if not fact.hidden and count > 1:
        last = 0
        for b in range(1, count):
            last = max(last, form.moved[b])
        is_bent = count > 2 or rounding > variance / 2  # else the linearisation serves
        if is_bent and curvature * slopes[last] ** 2 > sharpest[last]:
            sharpest[last], form.sharp[last] = curvature * slopes[last] ** 2, n
    if not looks:
        return
    if sharpest[f] < _DOMINANT * precision or sharpest[f] * variance < _SHARP:
        form.sharp[f] = NONE
    couplings = form.quadratic[f]
    if node.gate != NONE and patch.facts[node.gate].hidden:
        for s in range(patch.facts[node.gate].features):
            couplings[patch.facts[node.gate].feature + s] = 0.0
    _add_outer(form, -kept * sd**2, couplings, f)
    for g in range(f):
        form.linear[g] -= (centre + shift * sd) * couplings[g]
        if slopes[g] != 0 or couplings[g] != 0:
            for e in range(g + 1):
                both = slopes[g] * couplings[e] + couplings[g] * slopes[e]
                form.quadratic[g, e] += kept * shrinkage * both


@kernel(inline=True, linked=True)
def _eliminate_label(
    model: Nodes, patch: Patch, block: Block, form: Form, n: int, count: int
) -> None:
    """As `_eliminate_number`. The outputs end as the posterior in each column."""
    node, fact = model.nodes[n], patch.facts[n]
    outputs, f = block.outputs[node.first_output : node.first_output + node.width], fact.feature
    messages, curvatures, slopes = form.vectors[0], form.vectors[1], form.vectors[3]
    prior = form.vectors[2]
    for b in range(count):
        curvatures[b] = 0.0
        _take_logs(outputs, b, node.kind == SOFTMAX)
    # What is learned of the label is the share of its impurity that the look-ahead takes away.
    peak = -1e300
    for s in range(node.width):
        prior[s] = math.exp(outputs[s, 0])
        peak = max(peak, outputs[s, 0] + _log_look_ahead(model, patch, block, form, n, s))
    total = squares = impurity = 0.0
    for s in range(node.width):
        odds = math.exp(outputs[s, 0] + _log_look_ahead(model, patch, block, form, n, s) - peak)
        total += odds
        squares += odds**2
        impurity += prior[s] * (1 - prior[s])
    learned = 1 - (1 - squares / total**2) / impurity
    if node.kind == SOFTMAX and learned > 0 and count > 1:
        for g in range(f):
            slopes[g] = 0.0
        for b in range(1, count):
            messages[b] = 0.0
            for s in range(node.width):
                messages[b] += prior[s] * (outputs[s, b] - outputs[s, 0])
        for s in range(node.width):
            for b in range(1, count):
                slopes[form.moved[b]] = outputs[s, b] - outputs[s, 0] - messages[b]
                curvatures[b] += learned * prior[s] * slopes[form.moved[b]] ** 2
            _add_outer(form, learned * prior[s], slopes, f)
    for s in range(node.width):
        ahead = _log_look_ahead(model, patch, block, form, n, s)
        for b in range(count):
            outputs[s, b] += ahead
    exponentiate(outputs, block.scratch, count)
    for b in range(count):
        messages[b] = block.scratch[0, b] + math.log(block.scratch[1, b])
    if fact.features:
        _pass_couplings(patch, form, n, outputs)


@kernel(inline=True, linked=True)
def _take_logs(outputs: Floats, b: int, are_scores: bool) -> None:
    """Turn column b of a label's scores, or of its probabilities, into log probabilities."""
    if not are_scores:
        for s in range(len(outputs)):
            outputs[s, b] = math.log(outputs[s, b])
        return
    peak, total = -math.inf, 0.0
    for s in range(len(outputs)):
        peak = max(peak, outputs[s, b])
    for s in range(len(outputs)):
        total += math.exp(outputs[s, b] - peak)
    normaliser = peak + math.log(total)
    for s in range(len(outputs)):
        outputs[s, b] -= normaliser


@kernel(inline=True, linked=True)
def _log_look_ahead(model: Nodes, patch: Patch, block: Block, form: Form, n: int, s: int) -> float:
    fact = patch.facts[n]
    if not fact.hidden:
        return 0.0 if s == block.values[n, 0] else -math.inf
    own = math.log(patch.likelihood[model.nodes[n].first_output + s]) if fact.soft else 0.0
    f = fact.feature + s
    return own + (form.linear[f] - form.quadratic[f, f] / 2 if fact.features else 0.0)


@kernel(inline=True, linked=True)
def _pass_couplings(patch: Patch, form: Form, n: int, posterior: Floats) -> None:
    """Sum a label out of its couplings with earlier nodes, to second order at the anchor."""
    f, states = patch.facts[n].feature, len(posterior)
    means, deviations = form.vectors[2], form.vectors[3]
    damping = 1.0
    for g in range(f):
        means[g] = variance = 0.0
        for s in range(states):
            means[g] += posterior[s, 0] * form.quadratic[f + s, g]
        for s in range(states):
            variance += posterior[s, 0] * (form.quadratic[f + s, g] - means[g]) ** 2
        form.linear[g] -= means[g]
        if variance > 0:
            damping = min(damping, (1 - _KEPT_CURVATURE) * max(form.quadratic[g, g], 0) / variance)
    for s in range(states):
        for g in range(f):
            deviations[g] = form.quadratic[f + s, g] - means[g]
        _add_outer(form, -damping * posterior[s, 0], deviations, f)
