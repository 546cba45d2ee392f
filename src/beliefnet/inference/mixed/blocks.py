"""Evaluates and draws one node for a block of rows or particles, each in a column."""

import math
from typing import NamedTuple, Self

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.graphical.scale import LOG_STRAY, NEAREST_STRAY
from beliefnet.inference.approximate.sampling import uniform
from beliefnet.inference.mixed import special
from beliefnet.inference.mixed.columnwise import each, larger, unsigned, where
from beliefnet.inference.mixed.nodes import NONE, NUMBER, SOFTMAX, Nodes

COLUMNS = 64  # enough to hide the cost of reading the model, and few enough to stay in the cache
_SAME = 1e-12  # relative: a number of no deviation is this close to its mean


class Block(NamedTuple):
    """Working memory. Its last axis is always the columns."""

    values: Floats
    """For each node: a label's state, or a number on its own scale."""
    outputs: Floats
    lefts: Ints
    shares: Floats
    """For each basis: the state, or the knot to the left and the share of the way to the next."""
    stamps: Ints
    """For each basis, when it was worked out. The last is now: add 1 when values change."""
    places: Ints
    scratch: Floats
    """Two rows."""

    @classmethod
    def of(cls, model: Nodes, columns: int = COLUMNS) -> Self:
        bases = model.axes["basis"].max(initial=0) + 1
        return cls(
            np.zeros((len(model.nodes), columns)),
            np.empty((len(model.biases), columns)),
            np.empty((bases, columns), np.int64),
            np.zeros((bases, columns)),
            np.zeros(bases + 1, np.int64),
            np.empty(columns, np.int64),
            np.empty((2, columns)),
        )


@kernel(inline=True, helper=True)
def _piece(constants: Floats, first: int, points: int, x: float) -> int:
    """Where the straight piece that holds x begins. The outer ones go on for ever."""
    pieces = points - 1
    while pieces > 1:
        half = pieces >> 1
        first = first + half * (x >= constants[unsigned(first + half)])
        pieces -= half
    return first


@kernel(inline=True, helper=True)
def locate(model: Nodes, block: Block, a: int, count: int) -> int:
    """Bring the basis of axis a up to date, and return it."""
    axis = model.axes[a]
    if block.stamps[axis.basis] != block.stamps[-1]:
        block.stamps[axis.basis] = block.stamps[-1]
        lefts, shares = block.lefts[axis.basis, :count], block.shares[axis.basis]
        knots = model.constants[axis.first_knot : axis.first_knot + axis.knots]
        _locate(block.values, axis.label, axis.number, knots, lefts, shares)
    return axis.basis


@kernel(helper=True)
def _locate(
    values: Floats, label: int, number: int, knots: Floats, lefts: Ints, shares: Floats
) -> None:
    if number == NONE:
        for b in each(len(lefts)):
            lefts[b] = np.int64(values[label, b])
        return
    for b in each(len(lefts)):
        x, left = values[number, b], 0
        for i in range(1, len(knots) - 1):
            left += x >= knots[i]
        below, above = knots[unsigned(left)], knots[unsigned(left + 1)]
        lefts[b], shares[b] = left, (x - below) / (above - below)
    for b in range(len(lefts) if label != NONE else 0):
        if values[label, b] > 0:  # the words follow the knots
            lefts[b], shares[b] = len(knots) - 2 + int(values[label, b]), 1.0


@kernel(inline=True, helper=True, reorder=True)
def on_line(table: Floats, place: int, stride: int, share: float) -> float:
    return (1 - share) * table[unsigned(place)] + share * table[unsigned(place + stride)]


@kernel(helper=True)
def add_term(model: Nodes, block: Block, t: int, count: int) -> None:
    """Add term t to its outputs, in the first `count` columns."""
    term, table, places, weights = model.terms[t], model.constants, block.places, block.scratch[0]
    for b in each(count):
        places[b] = term.first_value
    numbers = stride = basis = 0
    for a in range(term.first_axis, term.end_axis):
        own, step = locate(model, block, a, count), model.axes[a].stride
        for b in each(count):
            places[b] += block.lefts[own, b] * step
        if model.axes[a].number != NONE or numbers == 0:
            basis, stride = own, step if model.axes[a].number != NONE else 0
            numbers += model.axes[a].number != NONE
    shares = block.shares[basis]
    # Along the last number the term is a line. There is one at each corner of the other numbers.
    for corner in range(1 << max(numbers - 1, 0)):
        for b in each(count):
            weights[b] = 1.0
        offset = seen = 0
        for a in range(term.first_axis, term.end_axis):
            if model.axes[a].number != NONE and seen < numbers - 1:
                is_right, others = (corner >> seen) & 1, block.shares[model.axes[a].basis]
                offset, seen = offset + is_right * model.axes[a].stride, seen + 1
                for b in each(count):
                    weights[b] *= others[b] if is_right else 1 - others[b]
        for o in range(term.width):
            output = block.outputs[term.first_output + o]
            for b in each(count):
                output[b] += weights[b] * on_line(table, places[b] + offset + o, stride, shares[b])


@kernel(helper=True)
def widen(model: Nodes, ranges: Array, block: Block, n: int, count: int) -> None:
    """Raise number n's log deviation in the columns where a parent is outside its range."""
    node, added = model.nodes[n], block.scratch[0]
    for b in each(count):
        added[b] = 0.0
    for r in range(node.first_range, node.end_range):
        low, high, sd = ranges[r].low, ranges[r].high, ranges[r].sd
        values, gate = block.values[ranges[r].number], ranges[r].gate
        rate = sd / (high - low)
        for b in each(count):
            own = rate * larger(low - values[b], values[b] - high)
            if gate != NONE:
                own = where(block.values[gate, b] > 0, 0.0, own)
            added[b] = larger(added[b], where(own > sd, sd, own))
    log_sds = block.outputs[node.first_output + 1]
    for b in range(count):
        if added[b] > 0:
            log_sds[b] = math.log(math.hypot(math.exp(log_sds[b]), added[b]))


@kernel(helper=True)
def evaluate(model: Nodes, block: Block, n: int, count: int) -> None:
    """Set the outputs of node n from its parents' values."""
    node = model.nodes[n]
    block.stamps[-1] += 1
    for o in range(node.first_output, node.first_output + node.width):
        for b in each(count):
            block.outputs[o, b] = model.biases[o]
    for t in range(node.first_term, node.end_term):
        add_term(model, block, t, count)
    if node.first_range < node.end_range:
        widen(model, model.ranges, block, n, count)


@kernel(helper=True)
def exponentiate(scores: Floats, scratch: Floats, count: int) -> None:
    """Turn scores, a row for each state, into probabilities.

    The scores' peak is left in scratch[0], and the sum of their odds against it in scratch[1].
    """
    for b in each(count):
        scratch[0, b], scratch[1, b] = -1e300, 0.0
    for s in range(len(scores)):
        for b in each(count):
            scratch[0, b] = larger(scratch[0, b], scores[s, b])
    for s in range(len(scores)):
        for b in each(count):
            scores[s, b] = special.exp(scores[s, b] - scratch[0, b])
            scratch[1, b] += scores[s, b]
    for s in range(len(scores)):
        for b in each(count):
            scores[s, b] /= larger(scratch[1, b], 1.0)


@kernel(inline=True, helper=True)
def pick(probabilities: Floats, b: int, chance: float) -> int:
    """The state of column b at this point of its distribution; never an impossible one."""
    state = 0
    for s in range(len(probabilities)):
        state = s if chance >= 0 and probabilities[s, b] > 0 else state
        chance -= probabilities[s, b]
    return state


@kernel(inline=True, helper=True)
def scaled(model: Nodes, n: int, latent: float, rounded: bool) -> float:
    """The value of number n at a latent point."""
    node, constants = model.nodes[n], model.constants
    points, step = node.points, node.step
    if points == 0:
        return latent
    left = _piece(constants, node.scale, points, latent)
    start, end = constants[unsigned(left)], constants[unsigned(left + 1)]
    below, above = constants[unsigned(left + points)], constants[unsigned(left + points + 1)]
    value = below + (above - below) / (end - start) * (latent - start)
    if step == 0 or not rounded:
        return value
    steps = np.rint(value / step)
    return steps * step if step >= 1 else steps / (1 / step)


@kernel(helper=True, inline=True)
def unscaled(model: Nodes, n: int, value: float, greatest: bool) -> tuple[float, float]:
    """The least or the greatest latent point that the scale takes to a value, and the slope."""
    node, constants = model.nodes[n], model.constants
    left, pieces = node.scale + node.points, node.points - 1
    while pieces > 1:
        half = pieces >> 1
        middle = constants[left + half]
        left += half * (value >= middle if greatest else value > middle)
        pieces -= half
    latent = left - node.points
    slope = (constants[left + 1] - constants[left]) / (constants[latent + 1] - constants[latent])
    if value == constants[left + 1]:  # exactly, or a knot would pass for an atom of no probability
        return constants[latent + 1], slope
    return constants[latent] + (value - constants[left]) / slope, slope


@kernel(inline=True, helper=True)
def log_chance(low: float, high: float, mean: float, sd: float, log_sd: float) -> float:
    """Of a latent interval; or the log density, if it is one point."""
    if sd == 0:
        slack = _SAME * abs(mean)
        return 0.0 if low - slack <= mean <= high + slack else -math.inf
    if low == high:
        return special.log_density((low - mean) / sd) - log_sd
    return special.log_between((low - mean) / sd, (high - mean) / sd)


@kernel(helper=True)
def log_stray(low: float, high: float, mean: float, sd: float) -> float:
    """As `log_chance`, under the power tails of a `Numeric`."""
    distance = max(low - mean, mean - high)
    if not 0 < NEAREST_STRAY * sd < distance:
        return -math.inf
    spread = distance if low == high else 1 + distance / (high - low)
    return LOG_STRAY + math.log(sd / distance) - math.log(spread)


@kernel
def complete(model: Nodes, block: Block, values: Floats, streams: Array) -> None:
    """Draw each NaN of `values`, which is (nodes, rows), given its parents. A row has a stream."""
    for start in range(0, len(streams), COLUMNS):
        count = min(COLUMNS, len(streams) - start)
        for n in model.order:
            node, own, gaps = model.nodes[n], block.values[n], 0
            for b in range(count):
                own[b] = values[n, start + b]
                gaps += math.isnan(own[b])
            if gaps == 0:
                continue
            evaluate(model, block, n, count)
            outputs = block.outputs[node.first_output : node.first_output + node.width]
            if node.kind == SOFTMAX:
                exponentiate(outputs, block.scratch, count)
            for b in range(count):
                if not math.isnan(own[b]):
                    continue
                chance = uniform(streams[start + b], n)
                if node.kind == NUMBER:
                    latent = outputs[0, b] + math.exp(outputs[1, b]) * special.quantile(chance)
                    own[b] = scaled(model, n, latent, True)
                else:
                    own[b] = pick(outputs, b, chance)
                values[n, start + b] = own[b]
