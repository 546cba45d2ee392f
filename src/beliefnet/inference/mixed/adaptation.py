"""Chooses the components of a proposal, and their shares."""

import math
from typing import NamedTuple

from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.inference.mixed.blocks import Block
from beliefnet.inference.mixed.lattice import lay_out
from beliefnet.inference.mixed.lookahead import Form, linearise
from beliefnet.inference.mixed.nodes import Nodes
from beliefnet.inference.mixed.patches import Patch
from beliefnet.inference.mixed.proposal import COMPONENTS, Mixture, Particles, sweep
from beliefnet.inference.mixed.tally import Tally

FEW_STARTS, MANY_STARTS = 2, 8  # searches for another mode, for each one that is found
_MILD = 2.5  # the weight of the starts over that of the best, past which few need no search
_UNIT = 0.02  # of a number's deviation: the step of a finite difference
_STEPS = 20  # of Gauss-Newton, at most
_LINE = 8  # columns of a line search
_COVERED = 0.75  # a mode is new if its own component is responsible for more of it than this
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


@kernel(linked=True)
def find_modes(
    model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, starts: int, stream: u
) -> None:
    """Climb from the best particle of likelihood weighting, and from `starts` more for a mode."""
    particles, count = work.particles, 8 * starts
    lay_out(patch, mixture, particles, work.block.scratch, stream, 1, 0, count)
    sweep(model, patch, mixture, work.block, particles, count, count)
    best = 0
    for b in range(count):
        best = b if particles.log_weights[b] > particles.log_weights[best] else best
    # With little to spend, search only as far as likelihood weighting fails.
    total = 0.0
    for b in range(count):
        total += math.exp(particles.log_weights[b] - particles.log_weights[best])
    is_mild = starts == FEW_STARTS and total > _MILD
    for n in patch.members:
        low, high = math.inf, -math.inf
        for b in range(count):
            point = work.starts[b, n] = particles.points[n, b]
            if not math.isnan(point):
                low, high = min(low, point), max(high, point)
        patch.facts[n].unit = _UNIT * ((high - low) / 4 if high > low else 1.0)
    heaviest = -math.inf
    for i in range(-1, count):
        _propose(model, patch, mixture, work, work.starts[best if i < 0 else i])
        if is_mild:
            _accept(mixture)
            break
        _climb(model, patch, mixture, work, 2 / starts**2)
        # At a new mode, the weight is Laplace's estimate of its mass.
        responsibility = particles.ratios[mixture.size[0], _LINE - 1]
        log_weight = particles.log_weights[_LINE - 1]
        if i < 0 or (responsibility > _COVERED and log_weight > heaviest + math.log(_IDLE)):
            heaviest = max(heaviest, log_weight)
            _accept(mixture)
        if i + 1 >= starts * (mixture.size[0] - 1) or mixture.size[0] == COMPONENTS:
            break


@kernel(linked=True)
def _propose(model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, anchor: Floats) -> None:
    """Linearise at a particle, in the first component that is not in use."""
    k = mixture.size[0]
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


@kernel(inline=True, linked=True)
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
    for n in range(mixture.anchors.shape[1]):
        mixture.anchors[target, n] = mixture.anchors[source, n]
    for f in range(mixture.linear.shape[1]):
        mixture.sharp[target, f] = mixture.sharp[source, f]
        mixture.linear[target, f] = power * mixture.linear[source, f]
        for g in range(f + 1):
            mixture.quadratic[target, f, g] = power * mixture.quadratic[source, f, g]
