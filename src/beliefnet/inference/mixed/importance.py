"""Adaptive importance sampling of each patch of each row, on a randomly shifted lattice.

The proposal gets a component at each mode that a Gauss-Newton search finds. After each run of
particles its shares are fitted again, and it gets a component at the heaviest particle if the
weights were uneven. Runs grow until the errors are small enough, and only the last one counts.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.inference.approximate.sampling import uniform
from beliefnet.inference.mixed import tally as tallies
from beliefnet.inference.mixed.blocks import COLUMNS, Block, scaled
from beliefnet.inference.mixed.lookahead import Form, linearise
from beliefnet.inference.mixed.nodes import NUMBER, Nodes, fields
from beliefnet.inference.mixed.patches import Patch, fold, gather, split
from beliefnet.inference.mixed.proposal import COMPONENTS, Mixture, Particles, sweep
from beliefnet.inference.mixed.tally import REPLICATES, Tally

PILOT = 32  # particles in the first run
STARTS = 16  # particles of likelihood weighting, from which modes are sought
_UNIT = 0.02  # of their deviation: the step of a finite difference
_STEPS = 12  # of Gauss-Newton, at most
_LINE = 6  # columns of a line search
_SETTLED = 0.5  # a step that gains less, in logs, ends the search
_COVERED = 0.75  # a mode is new if its own component is responsible for more of it than this
_EVEN = 0.7  # with this share of effective samples, a proposal needs no more components
_POOR = 0.25  # and with less than this, a better proposal is tried before a longer run
_RETRIES = 10
_DEFENSIVE = 0.06  # the least share of likelihood weighting
_FLOOR = 0.15  # is shared equally by the other components, so that each keeps being tried
_IDLE = 1e-5  # a component with less of the posterior is dropped
_HOPELESS = 1 << 16  # particles, after which a run with no possible one is the last

# A rank-1 lattice, found component by component for every size from 2^3 to 2^15 at once.
# Further dimensions take independent uniforms.
_GENERATOR = np.array(
    "1 12691 8907 10735 8379 6013 11597 1697 10281 15139 12355 7033 4435 9153 14299 5893 14197 "
    "4807 6711 11733 2585 7207 4073 10671 305 14699 2557 1635 15205 8337 9137 14015 4817 3177 "
    "7309 7071 1157 14425 3123 3913".split(),
    np.float64,
)
_LATTICE = 1 << 15

REPORT = fields("samples converged", "log_evidence effective")


class Settings(NamedTuple):
    least: int
    most: int
    """Particles in the last run: powers of two."""
    starts: int
    """Searches for a mode, besides the one from the heaviest start."""
    evidence: bool
    """Whether the log evidence is wanted."""


class Workspace(NamedTuple):
    block: Block
    particles: Particles
    starts: Floats
    """(STARTS, nodes)."""
    moved: Ints
    vectors: Floats


@kernel
def solve(
    model: Nodes,
    template: Patch,
    work: Workspace,
    sums: Tally,
    settings: Settings,
    known: Floats,
    intervals: Floats,
    streams: Array,
    reports: Array,
    estimates: Floats,
    kept: Floats,
    first_draws: Ints,
    draws: Floats,
) -> None:
    """Answer each row: `known` is (rows, nodes), with NaN for a gap.

    Row r gets reports[r] and estimates[r]; particles in kept[r], if `kept` has a part for each row;
    and the columns of `draws`, which is (nodes, copies), from first_draws[r] to first_draws[r + 1].
    """
    facts, size, shares = template.facts, np.ones(1, np.int64), np.ones(COMPONENTS)
    anchors = np.empty((COMPONENTS, len(facts)))
    for r in range(len(known)):
        report, copies = reports[r], first_draws[r + 1] - first_draws[r]
        tally = Tally(
            sums.peak, sums.sums, sums.centres, sums.credits, sums.heaviest, kept[r % len(kept)]
        )
        split(model, facts, known[r], intervals[r])
        for number in range(len(facts)):
            if facts[number].patch != number:
                continue
            members, features, combinations, wanted = gather(model, template, number)
            if not (wanted or settings.evidence or combinations == 1):
                continue
            patch = Patch(
                template.members[:members],
                facts,
                template.varying,
                template.fixed,
                template.likelihood,
            )
            fold(model, patch, work.block, known[r])
            linear, quadratic = (
                np.empty((COMPONENTS, features)),
                np.empty((COMPONENTS, features, features)),
            )
            mixture = Mixture(size, shares, anchors, linear, quadratic)
            size[0], shares[0] = 1, 1.0
            stream = u(uniform(streams[r], number) * 2.0**53)
            if combinations <= max(4 * settings.least, model.nodes[patch.members[0]].width):
                count = int(combinations)
                _enumerate(model, patch, mixture, work, tally, count)
                report.log_evidence += tallies.summarise(model, patch, tally, 0, estimates[r])[0]
            else:
                count = _sample(
                    model,
                    patch,
                    mixture,
                    work,
                    tally,
                    settings,
                    stream,
                    copies,
                    report,
                    estimates[r],
                )
            if not report.log_evidence > -math.inf:
                break
            _resample(model, patch, tally, count, stream, draws, first_draws[r], copies)


@kernel(inline=True, helper=True)
def _enumerate(
    model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, tally: Tally, total: int
) -> None:
    """Every combination of a patch of labels, as a particle that weighs its probability."""
    particles = work.particles
    for start in range(0, total, COLUMNS):
        count, stride = min(COLUMNS, total - start), 1
        for n in patch.members:
            if patch.facts[n].hidden:
                for b in range(count):
                    particles.points[n, b] = (start + b) // stride % model.nodes[n].width
                stride *= model.nodes[n].width
        sweep(model, patch, mixture, work.block, particles, count, 0)
        for b in range(count):
            particles.log_weights[b] = particles.log_joints[b]
        tallies.add(model, patch, work.block, particles, tally, 1, start, count)


@kernel(inline=True, helper=True)
def _sample(
    model: Nodes,
    patch: Patch,
    mixture: Mixture,
    work: Workspace,
    tally: Tally,
    settings: Settings,
    stream: u,
    copies: int,
    report: Array,
    estimates: Floats,
) -> int:
    """Adapt and sample until the answer is good enough. Returns the length of the last run."""
    if mixture.linear.shape[1]:
        _find_modes(model, patch, mixture, work, settings.starts, stream)
    count, retries = PILOT, 0
    while True:
        stream = u(uniform(stream, -1) * 2.0**53)
        for start in range(0, count, COLUMNS):
            columns = min(COLUMNS, count - start)
            _lay_out(patch, mixture, work, stream, REPLICATES, start, columns)
            sweep(model, patch, mixture, work.block, work.particles, columns, columns)
            tallies.add(
                model, patch, work.block, work.particles, tally, mixture.size[0], start, columns
            )
        log_total, effective, shortfall, in_evidence = tallies.summarise(
            model, patch, tally, count, estimates
        )
        if copies:
            shortfall = (PILOT / 2 + 4 * (copies - 1)) / effective
        elif settings.evidence:
            shortfall = max(shortfall, in_evidence)
        if count >= settings.most or (count >= settings.least and shortfall <= 1):
            break
        if effective == 0 and count >= _HOPELESS:
            break
        if effective > 0 and mixture.linear.shape[1]:
            _refit(mixture, tally.credits)
            if effective < _EVEN * count:
                _propose(model, patch, mixture, work, tally.heaviest)
                _accept(mixture)
            if effective < _POOR * count and retries < _RETRIES and 8 * count <= settings.most:
                retries += 1
                continue
        growth = 8 if count < settings.least or shortfall > 3 else 4 if shortfall > 1.5 else 2
        count = min(count * growth, settings.least if count < settings.least else settings.most)
    report.log_evidence += log_total - math.log(count) if effective > 0 else math.nan
    report.effective = min(report.effective, effective)
    report.samples = max(report.samples, count)
    report.converged &= shortfall <= 1
    return count


@kernel(helper=True)
def _lay_out(
    patch: Patch,
    mixture: Mixture,
    work: Workspace,
    stream: u,
    replicates: int,
    start: int,
    count: int,
) -> None:
    """The uniforms and the components of a block of particles. Their own dimension is the first."""
    radicals, choices, particles = work.block.scratch[0], work.block.scratch[1], work.particles
    for b in range(0, count, replicates):
        index, radical, digit = (start + b) // replicates % _LATTICE, 0.0, 0.5
        while index:
            radical, index, digit = radical + digit * (index & 1), index >> 1, digit / 2
        for r in range(replicates):
            radicals[b + r] = radical
    lap = start // (replicates * _LATTICE)  # a run that outgrows the lattice shifts it again
    dimension = 0
    for i in range(-1, len(patch.members)):
        if i >= 0 and not patch.facts[patch.members[i]].hidden:
            continue
        uniforms = choices if i < 0 else particles.uniforms[patch.members[i]]
        if dimension >= len(_GENERATOR):
            for b in range(count):
                uniforms[b] = uniform(stream, (dimension << 40) + start + b)
        else:
            for b in range(count):
                shift = uniform(
                    stream, (dimension << 40) + lap * replicates + (b & (replicates - 1))
                )
                point = radicals[b] * _GENERATOR[dimension] + shift
                uniforms[b] = point - math.floor(point)
        dimension += 1
    for b in range(count):
        particles.components[b] = 0
    for k in range(mixture.size[0] - 1):
        for b in range(count):
            choices[b] -= mixture.shares[k]
            particles.components[b] += choices[b] >= 0


@kernel(inline=True, helper=True)
def _find_modes(
    model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, starts: int, stream: u
) -> None:
    particles = work.particles
    _lay_out(patch, mixture, work, stream, 1, 0, STARTS)
    sweep(model, patch, mixture, work.block, particles, STARTS, STARTS)
    best = 0
    for b in range(STARTS):
        best = b if particles.log_weights[b] > particles.log_weights[best] else best
    for n in patch.members:
        low, high = math.inf, -math.inf
        for b in range(STARTS):
            point = work.starts[b, n] = particles.points[n, b]
            if not math.isnan(point):
                low, high = min(low, point), max(high, point)
        patch.facts[n].unit = _UNIT * ((high - low) / 4 if high > low else 1.0)
    for i in range(starts + 1):
        _propose(model, patch, mixture, work, work.starts[i - 1 if i else best])
        if _climb(model, patch, mixture, work) > _COVERED or i == 0:
            _accept(mixture)


@kernel(helper=True)
def _propose(model: Nodes, patch: Patch, mixture: Mixture, work: Workspace, anchor: Floats) -> None:
    """Linearise at a particle, in the first component that is not in use."""
    k = mixture.size[0]
    for n in patch.members:
        mixture.anchors[k, n] = anchor[n]
    form = Form(
        mixture.anchors[k], mixture.linear[k], mixture.quadratic[k], work.moved, work.vectors
    )
    linearise(model, patch, work.block, form)


@kernel(inline=True, helper=True)
def _climb(model: Nodes, patch: Patch, mixture: Mixture, work: Workspace) -> float:
    """Move the proposed component to a mode. Returns its responsibility for that point."""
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
        if not heights[best] > heights[_LINE - 1] + _SETTLED:
            break
        for n in patch.members:
            anchor[n] = particles.points[n, best]
        _propose(model, patch, mixture, work, anchor)
    return particles.ratios[k, _LINE - 1]


@kernel(helper=True)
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


@kernel(inline=True, helper=True)
def _refit(mixture: Mixture, credits: Floats) -> None:
    """A step of EM on the shares. Idle components go, and the idlest too if there is no room."""
    while mixture.size[0] > 1:
        last, idlest, total = mixture.size[0] - 1, 1, credits[0]
        for k in range(1, last + 1):
            idlest = k if credits[k] < credits[idlest] else idlest
            total += credits[k]
        if last == 1 or (credits[idlest] > _IDLE * total and last < COMPONENTS - 1):
            for k in range(last + 1):
                floor = _FLOOR / last if k else _DEFENSIVE
                mixture.shares[k] = floor + (1 - _FLOOR - _DEFENSIVE) * credits[k] / total
            return
        credits[idlest] = credits[last]
        for n in range(mixture.anchors.shape[1]):
            mixture.anchors[idlest, n] = mixture.anchors[last, n]
        for f in range(mixture.linear.shape[1]):
            mixture.linear[idlest, f] = mixture.linear[last, f]
            for g in range(f + 1):
                mixture.quadratic[idlest, f, g] = mixture.quadratic[last, f, g]
        mixture.size[0] = last


@kernel(inline=True, helper=True)
def _resample(
    model: Nodes,
    patch: Patch,
    tally: Tally,
    count: int,
    stream: u,
    draws: Floats,
    first: int,
    copies: int,
) -> None:
    """Systematic resampling of the kept particles, into the copies in a random order."""
    if copies == 0 or not patch.facts[patch.members[0]].hidden:
        return
    log_weights = tally.kept[patch.facts[patch.members[0]].slot, 1]
    total = 0.0
    for r in range(REPLICATES):
        total += tally.sums[-1, 0, r]
    i, chosen, passed, offset = 0, 0, 0.0, uniform(stream, -2)
    for copy in range(copies):
        while i < count and passed <= (copy + offset) / copies * total:
            weight = math.exp(log_weights[i] - tally.peak[0])
            chosen = i if weight > 0 else chosen
            i, passed = i + 1, passed + weight
        place = first + int(uniform(stream, -3 - copy) * (copy + 1))
        for n in patch.members:
            if patch.facts[n].hidden:
                point = tally.kept[patch.facts[n].slot, 0, chosen]
                draws[n, first + copy] = draws[n, place]
                draws[n, place] = (
                    scaled(model, n, point, True) if model.nodes[n].kind == NUMBER else point
                )
