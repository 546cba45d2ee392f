"""Chooses the components of a proposal, and their shares."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.inference.mixed import special
from beliefnet.inference.mixed.blocks import COLUMNS, Block, unscaled
from beliefnet.inference.mixed.lattice import lay_out
from beliefnet.inference.mixed.lookahead import Form, linearise
from beliefnet.inference.mixed.nodes import NONE, Nodes
from beliefnet.inference.mixed.particles import COMPONENTS, SLACK, Mixture, Particles
from beliefnet.inference.mixed.patches import MOST_FEATURES, Patch, use_outskirts
from beliefnet.inference.mixed.proposal import sweep
from beliefnet.inference.mixed.tally import Tally

FEW_STARTS, MANY_STARTS = 2, 8  # searches for another mode, for each one that is found
_GRID = 8  # particles to choose from, for each of those
_STEEP = 0.2  # in logs: a gentler peak among them is broad enough for likelihood weighting
_MILD = 2.5  # the weight of the starts over that of the best, past which few need no search
_UNIT = 0.02  # of a number's deviation: the step of a finite difference
_STEPS = 20  # of Gauss-Newton, at most
_LINE = 8  # columns of a line search
_COVERED = 0.75  # a mode is new if its own component is responsible for more of it than this
_DRAGGED = 2.5  # deviations: a number that evidence pulls so far may instead be a stray
_WIDER = 0.3  # the power of a widened look-ahead
_DEFENSIVE = 0.06  # the least share of likelihood weighting
_FLOOR = 0.15  # is shared equally by the other components, so that each keeps being tried
_IDLE = 1e-5  # a component with less of the posterior is dropped


class Workspace(NamedTuple):
    block: Block
    particles: Particles
    starts: Floats
    """(a block's columns, nodes): particles from which to seek modes."""
    moved: Ints
    vectors: Floats
    """These two are for a `Form`."""

    @classmethod
    def of(cls, model: Nodes, columns: int) -> Self:
        """With this many columns for linearising a node."""
        return cls(
            Block.of(model, columns),
            Particles.of(model, COLUMNS),
            np.zeros((COLUMNS, len(model.nodes))),
            np.empty(columns, np.int64),
            np.empty((5, max(MOST_FEATURES + 1, model.nodes["width"].max()))),
        )


@kernel(linked=True)
def find_modes(
    model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, starts: int, stream: u
) -> None:
    """Climb from the best of some spread-out particles, and from `starts` more for each mode."""
    particles, count, settled = work.particles, _GRID * starts, 2 / starts**2
    # In the outskirts a child fits any value a little, which would lure a climb from a sharp mode.
    has_ranges = use_outskirts(model, patch, False)
    _spread_out(model, patch, mixture, work, stream, count)
    is_lone = mixture.linear.shape[1] == 1
    count, total = _keep_starts(patch, work, count, is_lone)
    finest = _finest_axis(model, patch) if is_lone else NONE
    if finest != NONE:
        for n in patch.members:
            work.starts[count, n] = work.starts[0, n]
        work.starts[0, model.axes[finest].number] = _best_knot(model, patch, mixture, work, finest)
        count, total = count + 1, 1.0
    heaviest, dragged, log_sd = -math.inf, NONE, 0.0
    for i in range(count):
        _propose(model, patch, mixture, work, work.starts[i])
        if starts == FEW_STARTS and total > _MILD:
            _accept(mixture)
            break
        _climb(model, patch, mixture, work, settled)
        if i == 0:
            dragged, log_sd = _most_dragged(model, patch, work)
        # At a new mode, the weight is Laplace's estimate of its mass.
        responsibility = particles.ratios[mixture.size[0], _LINE - 1]
        log_weight = particles.log_weights[_LINE - 1]
        if i == 0 or (responsibility > _COVERED and log_weight > heaviest + math.log(_IDLE)):
            heaviest = max(heaviest, log_weight)
            _accept(mixture)
        if i >= starts * (mixture.size[0] - 1) or mixture.size[0] == COMPONENTS:
            break
    if dragged != NONE and mixture.size[0] < COMPONENTS:
        _let_stray(model, patch, mixture, work, dragged, log_sd, settled)
    use_outskirts(model, patch, True)
    if has_ranges and is_lone and starts == MANY_STARTS:
        _cover_outside(model, patch, mixture, work, stream, heaviest)


@kernel(linked=True)
def _most_dragged(model: Nodes, patch: Patch, work: Workspace) -> tuple[int, float]:
    """The hidden number that a climb left furthest from its own mean, and its log deviation."""
    dragged, furthest, log_sd = NONE, _DRAGGED, 0.0
    for n in patch.members:
        if model.nodes[n].strays and patch.facts[n].features:
            first, b = model.nodes[n].first_output, _LINE - 1
            distance = abs(work.particles.points[n, b] - work.block.outputs[first, b])
            sd = math.exp(work.block.outputs[first + 1, b])
            if distance > furthest * sd > 0:
                dragged, furthest, log_sd = n, distance / sd, math.log(sd)
    return dragged, log_sd


@kernel(linked=True)
def _let_stray(
    model: Nodes,
    patch: Patch,
    mixture: Mixture,
    work: Workspace,
    n: int,
    log_sd: float,
    settled: float,
) -> None:
    """Add a component in which number n is a stray, by climbing on from the first mode."""
    patch.facts[n].blur = log_sd + math.log(SLACK)
    _propose(model, patch, mixture, work, mixture.anchors[1])
    _climb(model, patch, mixture, work, settled)
    patch.facts[n].blur = -math.inf
    mixture.strays[mixture.size[0]] = n
    _accept(mixture)


@kernel(linked=True)
def _spread_out(
    model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, stream: u, count: int
) -> None:
    """Draw particles with no look-ahead, and weigh them as if the mixture had proposed them."""
    particles = work.particles
    lay_out(patch, mixture, particles, work.block.scratch, stream, 1, 0, count)
    for b in range(count):
        particles.components[b] = 0
    for n in patch.members:
        for b in range(count):  # further into the tails, whose small modes can move a mean
            chance = particles.uniforms[n, b]
            particles.uniforms[n, b] = chance**2 * (3 - 2 * chance)
    sweep(model, patch, mixture, work.block, particles, count, count)


@kernel(linked=True)
def _cover_outside(
    model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, stream: u, heaviest: float
) -> None:
    """Give a component to each side of the data on which a particle outweighs the `heaviest` mode.

    The search did not see these regions, and a short run of likelihood weighting may miss them.
    """
    particles = work.particles
    for _ in range(min(2, COMPONENTS - mixture.size[0])):
        _spread_out(model, patch, mixture, work, stream, COLUMNS)
        best, highest = NONE, heaviest
        for b in range(COLUMNS):
            if particles.ratios[0, b] > _COVERED and particles.log_weights[b] > highest:
                best, highest = b, particles.log_weights[b]
        if best == NONE:
            break
        for n in patch.members:
            work.starts[0, n] = particles.points[n, best]
        _propose(model, patch, mixture, work, work.starts[0])
        _accept(mixture)


@kernel(linked=True)
def _keep_starts(patch: Patch, work: Workspace, count: int, is_lone: bool) -> tuple[int, float]:
    """Keep the heaviest particle and then the others, and set each number's unit by their spread.

    For a lone number they are a grid, of which only the peaks need be kept. Returns how many
    are, and the total weight over the heaviest.
    """
    points, log_weights = work.particles.points, work.particles.log_weights
    best = lone = kept = 0
    for b in range(count):
        best = b if log_weights[b] > log_weights[best] else best
    for n in patch.members:
        low, high = math.inf, -math.inf
        for b in range(count):
            if not math.isnan(points[n, b]):
                low, high = min(low, points[n, b]), max(high, points[n, b])
        patch.facts[n].unit = _UNIT * ((high - low) / 5 if high > low else 1.0)
        lone = n if patch.facts[n].features else lone
    total = 0.0
    for i in range(count):
        b = best if i == 0 else i - (i <= best)
        total += math.exp(log_weights[b] - log_weights[best])
        if i == 0 or not is_lone or _is_peak(points[lone, :count], log_weights, b):
            for n in patch.members:
                work.starts[kept, n] = points[n, b]
            kept += 1
    return kept, total


@kernel(linked=True)
def _finest_axis(model: Nodes, patch: Patch) -> int:
    """The spiky one with most knots, among those through which evidence bears on a number."""
    finest, most = NONE, 0
    for n in patch.members:
        for t in range(model.nodes[n].first_term, model.nodes[n].end_term):
            a = model.terms[t].first_axis
            axis = model.axes[a]
            if model.terms[t].spiky and axis.knots > most and patch.facts[n].informed:
                parent = patch.facts[axis.number]
                if parent.hidden and parent.features:  # only a member's features are this row's
                    finest, most = a, axis.knots
    return finest


@kernel(linked=True)
def _best_knot(model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, a: int) -> float:
    """The latent point of the knot at which a lone number is likeliest.

    A term with an offset for each value that was seen, as of a trait of towns, has a spike at each.
    """
    axis, particles, block = model.axes[a], work.particles, work.block
    n, first = axis.number, model.nodes[axis.number].first_output
    mean, sd = block.outputs[first, 0], math.exp(block.outputs[first + 1, 0])
    for member in patch.members:  # only the number is to differ among the columns
        for b in range(1, COLUMNS):
            particles.uniforms[member, b] = particles.uniforms[member, 0]
    best, highest = mean, -math.inf
    for start in range(0, axis.knots, COLUMNS):
        count = min(COLUMNS, axis.knots - start)
        for b in range(count):
            knot = model.constants[axis.first_knot + start + b]
            latent = unscaled(model, n, knot, False)[0] if model.nodes[n].points else knot
            particles.uniforms[n, b] = math.exp(special.log_cdf((latent - mean) / sd))
        sweep(model, patch, mixture, block, particles, count, count)
        for b in range(count):
            point = particles.points[n, b]
            height = particles.log_weights[b] + special.log_density((point - mean) / sd)
            if height > highest:
                best, highest = point, height
    return best


@kernel(linked=True)
def _is_peak(points: Floats, heights: Floats, b: int) -> bool:
    """Whether point b is as high as its two neighbours, and well above one of them."""
    below = above = b
    for other in range(len(points)):
        if points[other] < points[b] and (below == b or points[other] > points[below]):
            below = other
        if points[other] > points[b] and (above == b or points[other] < points[above]):
            above = other
    lower, higher = min(heights[below], heights[above]), max(heights[below], heights[above])
    return heights[b] >= higher and heights[b] > lower + _STEEP


@kernel(linked=True)
def _propose(model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, anchor: Floats) -> None:
    """Linearise at a particle, in the first component that is not in use."""
    k = mixture.size[0]
    mixture.strays[k] = NONE
    for n in patch.members:
        mixture.anchors[k, n] = anchor[n]
    form = Form(
        mixture.anchors[k],
        mixture.linear[k],
        mixture.quadratic[k],
        mixture.sharp[k],
        work.moved,
        work.vectors,
    )
    linearise(model, patch, work.block, form)


@kernel(linked=True)
def _climb(model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, settled: float) -> None:
    """Move the proposed component until a step gains less than `settled`, in logs."""
    particles, k = work.particles, mixture.size[0]
    anchor = mixture.anchors[k]
    mixture.shares[k] = 1 / k
    for _ in range(_STEPS):
        for n in patch.members:
            for b in range(_LINE):
                particles.points[n, b], particles.uniforms[n, b] = anchor[n], 0.5
                particles.components[b] = k
        mixture.size[0] = k + 1
        sweep(model, patch, mixture, work.block, particles, _LINE, 1)
        mixture.size[0] = k
        heights, best = particles.log_joints, 0
        for b in range(_LINE):
            best = b if heights[b] > heights[best] else best
        if not heights[best] > heights[_LINE - 1] + settled:
            break
        for n in patch.members:
            anchor[n] = particles.points[n, best]
        _propose(model, patch, mixture, work, anchor)


@kernel(linked=True)
def _accept(mixture: Mixture) -> None:
    """Put the proposed component to use, with an equal share."""
    k, shares = mixture.size[0], mixture.shares
    if k == 1:
        shares[0], shares[1] = 2 * _DEFENSIVE, 1 - 2 * _DEFENSIVE
    else:
        shares[k] = (1 - _DEFENSIVE) / k
        shares[0] = _DEFENSIVE + (shares[0] - _DEFENSIVE) * (1 - 1 / k)
        for other in range(1, k):
            shares[other] *= 1 - 1 / k
    mixture.size[0] = k + 1


@kernel(linked=True)
def _refit(mixture: Mixture, credits: Floats, room: int) -> int:
    """A step of EM on the shares. Returns the busiest component.

    Idle components go, and then the idlest, until there is `room` for more.
    """
    while True:
        last, idlest, busiest, total = mixture.size[0] - 1, 1, 1, credits[0]
        for k in range(1, last + 1):
            idlest = k if credits[k] < credits[idlest] else idlest
            busiest = k if credits[k] > credits[busiest] else busiest
            total += credits[k]
        if last == 1 or (credits[idlest] > _IDLE * total and last + room < COMPONENTS):
            break
        credits[idlest] = credits[last]
        _copy(mixture, last, idlest, 1.0)
        mixture.size[0] = last
    for k in range(last + 1):
        floor = _FLOOR / last if k else _DEFENSIVE
        mixture.shares[k] = floor + (1 - _FLOOR - _DEFENSIVE) * credits[k] / total
    return busiest


@kernel(linked=True)
def adapt(
    model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, tally: Tally, is_uneven: bool
) -> None:
    """Learn from a run. Uneven weights mean heavier tails, or a region that was neglected."""
    busiest = _refit(mixture, tally.credits, 2 if is_uneven else 0)
    if is_uneven:
        _copy(mixture, busiest, mixture.size[0], _WIDER)
        _accept(mixture)
        _propose(model, patch, mixture, work, tally.heaviest)
        _accept(mixture)


@kernel(linked=True)
def _copy(mixture: Mixture, source: int, target: int, power: float) -> None:
    mixture.strays[target] = mixture.strays[source]
    for n in range(mixture.anchors.shape[1]):
        mixture.anchors[target, n] = mixture.anchors[source, n]
    for f in range(mixture.linear.shape[1]):
        mixture.sharp[target, f] = mixture.sharp[source, f]
        mixture.linear[target, f] = power * mixture.linear[source, f]
        for g in range(f + 1):
            mixture.quadratic[target, f, g] = power * mixture.quadratic[source, f, g]
