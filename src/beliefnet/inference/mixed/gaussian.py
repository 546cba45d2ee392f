"""The numbers of one group given its labels: a Kalman filter along the graph, in square-root form.

Each unknown number is a mean plus loadings on independent standard normals. Nothing is inverted, so
a deviation may be zero, and a vague prior costs half the digits that it would in a covariance.
"""

import math

from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats
from beliefnet.inference.mixed import special
from beliefnet.inference.mixed.blocks import Block, evaluate, log_chance, log_stray
from beliefnet.inference.mixed.groups import KNOWN, Work
from beliefnet.inference.mixed.nodes import NONE, Nodes

_ROUNDING = 1e-12  # a difference this much smaller than its terms is zero


@kernel(helper=True, inline=True)
def first_value(model: Nodes, w: Work, t: int) -> int:
    """Where term t's values begin, at the present states of its labels."""
    place = model.terms[t].first_value
    for a in range(model.terms[t].first_axis, model.terms[t].end_axis):
        axis = model.axes[u(a)]
        if axis.label != NONE:
            place += int(w.nodes[u(axis.label)].value) * axis.stride
    return place


@kernel(helper=True, inline=True)
def evaluate_in_block(model: Nodes, w: Work, rows: Block, n: int) -> None:
    """Set node n's outputs for all the rows in the block, unless that is done."""
    if not w.nodes[n].evaluated:
        evaluate(model, rows, n, w.progress[0].end - w.progress[0].first)
        w.nodes[n].evaluated = True


@kernel(helper=True, inline=True)
def copy_parents(model: Nodes, w: Work, block: Block, n: int, column: int) -> None:
    for parent in model.parents[model.nodes[n].first_parent : model.nodes[n].end_parent]:
        block.values[u(parent), u(column)] = w.nodes[u(parent)].value


@kernel(helper=True, inline=True, reorder=True)
def dot(loadings: Floats, first: int, second: int, width: int) -> float:
    """The covariance of two rows."""
    total = 0.0
    for j in range(u(width)):
        total += loadings[u(first), j] * loadings[u(second), j]
    return total


@kernel(helper=True, inline=True)
def deviation(w: Work, n: int, width: int) -> float:
    """Of an unknown number. It is exactly zero if the evidence fixes the number."""
    node = w.nodes[n]
    sd = math.sqrt(dot(w.loadings, node.row, node.row, width))
    return sd if sd > _ROUNDING * node.prior_sd else 0.0


@kernel(helper=True, inline=True)
def is_word(model: Nodes, w: Work, n: int) -> bool:
    """A number that may be a word is alone in its group, since no Normal reads it."""
    gate = model.nodes[n].gate
    return gate != NONE and w.nodes[gate].value > 0


@kernel(helper=True, inline=True)
def standard_range(w: Work, ranges: Floats, f: int) -> tuple[float, float, float]:
    """The deviation of group f's number that is in a range, and the bounds in those units."""
    n = w.groups[f].ranged
    sd = 0.0 if n == NONE else deviation(w, n, w.groups[f].unknowns)
    if sd == 0:
        return 0.0, -math.inf, math.inf
    return sd, (ranges[n, 0] - w.nodes[n].mean) / sd, (ranges[n, 1] - w.nodes[n].mean) / sd


@kernel(helper=True, inline=True)
def cut(w: Work, ranges: Floats, f: int, n: int) -> tuple[float, float, float, float]:
    """The deviation of an unknown number of group f, then its cut, as `Components` has it."""
    ranged, width = w.groups[f].ranged, w.groups[f].unknowns
    sd, (ranged_sd, low, high) = deviation(w, n, width), standard_range(w, ranges, f)
    if n == ranged or sd * ranged_sd == 0:
        return sd, 1.0, low, high
    correlation = dot(w.loadings, w.nodes[n].row, w.nodes[ranged].row, width) / (sd * ranged_sd)
    if correlation < 0:
        correlation, low, high = -correlation, -high, -low
    return sd, min(correlation, 1.0), low, high


@kernel(helper=True)
def integrate(
    model: Nodes, w: Work, rows: Block, entries: Block, ranges: Floats, f: int, row: int
) -> tuple[float, int]:
    """The log density of what group f observes, and how many of those numbers are atoms.

    It leaves the unknown numbers' means and loadings, given all but the range.
    """
    group = w.groups[f]
    if is_word(model, w, group.head):
        return 0.0, 0
    log, atoms, width, n = 0.0, 0, 0, group.head
    prior_mean = 0.0  # of the number that is in a range
    while n != NONE:
        node = w.nodes[n]
        for j in range(u(group.unknowns)):
            w.loadings[0, j] = 0.0
        if node.linear:
            mean, sd, size, spread = _line(model, w, n, width)
        else:
            mean, sd = _curve(model, w, rows, entries, n, row, group.entries == 1)
            size, spread = abs(mean), 0.0
        inherited = math.sqrt(dot(w.loadings, 0, 0, width))
        if inherited <= _ROUNDING * spread:
            inherited = 0.0
        total = math.sqrt(inherited * inherited + sd * sd)
        if node.status < KNOWN:
            for j in range(u(group.unknowns)):
                w.loadings[u(node.row), j] = w.loadings[0, j] if inherited > 0 else 0.0
            w.loadings[node.row, width] = sd
            node.mean, node.prior_sd = mean, total
            prior_mean = mean if n == group.ranged else prior_mean
            width += 1
        elif total == 0:
            atoms += 1
            if abs(node.value - mean) > _ROUNDING * (size + spread):
                return -math.inf, 0
        else:
            log += special.log_density((node.value - mean) / total) - math.log(total)
            if inherited > 0:
                _condition(w, f, n, width, node.value - mean, sd, total)
        n = node.following
    if group.ranged != NONE:
        mean, sd = w.nodes[group.ranged].mean, deviation(w, group.ranged, width)
        low, high = ranges[group.ranged, 0], ranges[group.ranged, 1]
        mass = log_chance(low, high, mean, sd, math.inf)  # a range of one point has no mass
        if model.nodes[group.ranged].strays and low < high:
            # The tails are the number's own. Its children still say how likely the range is.
            prior_sd = w.nodes[group.ranged].prior_sd
            support = mass - log_chance(low, high, prior_mean, prior_sd, math.inf)
            tail = log_stray(low, high, prior_mean, prior_sd)
            mass = max(mass, tail + support) if tail > -math.inf else mass
        log += mass
    return log, atoms


@kernel(helper=True, inline=True)
def _line(model: Nodes, w: Work, n: int, width: int) -> tuple[float, float, float, float]:
    """A Normal's mean and own deviation; what it inherits is added to row 0 of the loadings.

    Then the sizes of the terms of the mean and of the inherited deviation, which bound rounding.
    """
    node = model.nodes[n]
    mean, log_sd = model.biases[node.first_output], model.biases[node.first_output + 1]
    size, spread = abs(mean), 0.0
    for t in range(node.first_term, node.end_term):
        place, last = first_value(model, w, t), model.axes[model.terms[t].end_axis - 1]
        if model.terms[t].first_output > node.first_output:
            log_sd += model.constants[place]
            continue
        if last.number == NONE:
            part = model.constants[place]
        else:
            slope, parent = model.constants[place + last.stride], w.nodes[last.number]
            part = slope * (parent.value if parent.status == KNOWN else parent.mean)
            if parent.status != KNOWN:
                spread += abs(slope) * parent.prior_sd
                for j in range(u(width)):
                    w.loadings[0, j] += slope * w.loadings[u(parent.row), j]
        mean += part
        size += abs(part)
    return mean, math.exp(log_sd), size, spread


@kernel(helper=True, inline=True)
def _curve(
    model: Nodes, w: Work, rows: Block, entries: Block, n: int, row: int, observed: bool
) -> tuple[float, float]:
    """The latent mean and deviation of a node with any terms, whose parents may all be observed."""
    output = model.nodes[n].first_output
    if observed:
        evaluate_in_block(model, w, rows, n)
        column = row - w.progress[0].first
        return rows.outputs[output, column], math.exp(rows.outputs[output + 1, column])
    copy_parents(model, w, entries, n, 0)
    evaluate(model, entries, n, 1)
    return entries.outputs[output, 0], math.exp(entries.outputs[output + 1, 0])


@kernel(helper=True, inline=True)
def _condition(
    w: Work, f: int, observed: int, width: int, innovation: float, sd: float, total: float
) -> None:
    """Potter's update of the unknown numbers before an observed one, whose loadings are row 0."""
    precision, shrinkage = 1 / (total * total), 1 / (1 + sd / total)
    n = w.groups[f].head
    while n != observed:
        node = w.nodes[u(n)]
        gain = precision * dot(w.loadings, node.row, 0, width) if node.status < KNOWN else 0.0
        if gain != 0:
            node.mean += gain * innovation
            for j in range(u(width)):
                w.loadings[u(node.row), j] -= shrinkage * gain * w.loadings[0, j]
        n = node.following
