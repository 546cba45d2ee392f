"""Adaptive importance sampling of each patch of each row.

The proposal gets a component at each mode that a Gauss-Newton search finds. After each run of
particles its shares are fitted again, and it gets more components if the weights were uneven.
Once it has settled, one run goes on until the errors are small enough. Only that run counts.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.inference.approximate.sampling import uniform
from beliefnet.inference.mixed import adaptation
from beliefnet.inference.mixed.adaptation import Workspace
from beliefnet.inference.mixed.blocks import COLUMNS, scaled
from beliefnet.inference.mixed.lattice import lay_out
from beliefnet.inference.mixed.nodes import Nodes, fields
from beliefnet.inference.mixed.particles import COMPONENTS, Mixture
from beliefnet.inference.mixed.patches import Patch, fold, gather, split
from beliefnet.inference.mixed.proposal import SPREAD, sweep
from beliefnet.inference.mixed.tally import REPLICATES, Tally, add, summarise, total_of

PILOT = 32  # particles in the first run
ENUMERATED = 4  # a patch of labels is summed, up to this many times the least particles
_PER_COPY = 4  # effective particles for each further draw, so that few are drawn twice
_EVIDENCE_ERROR = 0.007  # three of these are 2% of the evidence
_EVEN = 0.45  # with this share of effective samples, a proposal needs no more components
_POOR = 0.25  # and with less than this, a better proposal is tried before a longer run
_RETRIES = 10  # of that, at most
_SETTLED = 1 << 12  # particles in a run, after which only a poor proposal is changed
_ASTRAY = 0.02  # if more of the particles miss a ridge by far, parts of it may never be seen
_HOPELESS = 1 << 16  # particles, after which a run with no possible one is the last

REPORT = fields("samples converged", "log_evidence variance effective")


class Settings(NamedTuple):
    least: int
    most: int
    """Particles in the last run: powers of two."""
    starts: int
    evidence: bool
    """Whether the log evidence is wanted."""


class Rows(NamedTuple):
    """What goes in and what comes out. The first axis is the rows, but for `draws`."""

    known: Floats
    """(rows, nodes): a state or a number, or NaN for a gap."""
    intervals: Floats
    """(rows, nodes, 2): where each number's latent point lies."""
    streams: Array
    reports: Array
    estimates: Floats
    """(rows, outputs, 4), as `summarise` fills them."""
    kept: Floats
    """The `Tally.kept` of each row, or one that all share."""
    first_draws: Ints
    draws: Floats
    """(nodes, copies). Those of row r run from first_draws[r] to first_draws[r + 1]."""


@kernel
def solve(
    model: Nodes, blank: Patch, work: Workspace, sums: Tally, settings: Settings, rows: Rows
) -> None:
    size, shares = np.empty(1, np.int64), np.empty(COMPONENTS)
    anchors, strays = np.empty((COMPONENTS, len(model.nodes))), np.empty(COMPONENTS, np.int64)
    for r in range(len(rows.known)):
        tally = Tally(*sums[:-1], rows.kept[r % len(rows.kept)])
        split(model, blank.facts, rows.known[r], rows.intervals[r])
        for n in range(len(model.nodes)):
            value = 0.0 if blank.facts[n].hidden else rows.known[r, n]
            for b in range(work.block.values.shape[1]):
                work.block.values[n, b] = value
        for number in range(len(model.nodes)):
            if blank.facts[number].link != number or not rows.reports[r].log_evidence > -math.inf:
                continue
            members, features, combinations, wanted = gather(model, blank, number)
            if not (wanted or settings.evidence or combinations == 1):
                continue
            patch = Patch(blank.members[:members], *blank[1:])
            for n in patch.members:
                fold(model, patch, work.block, n)
            linear = np.empty((COMPONENTS, features))
            quadratic = np.empty((COMPONENTS, features, features))
            sharp = np.empty((COMPONENTS, features), np.int64)
            mixture = Mixture(size, shares, anchors, linear, quadratic, sharp, strays)
            size[0], shares[0] = 1, 1.0
            stream = u(uniform(rows.streams[r], number) * 2.0**53)
            states = model.nodes[patch.members[0]].width  # a lone label is summed, however large
            if combinations <= max(ENUMERATED * settings.least, states):
                count = int(combinations)
                _enumerate(model, patch, mixture, work, tally, count)
                log_total = summarise(model, patch, tally, 0, rows.estimates[r])[0]
                rows.reports[r].log_evidence += log_total
            else:
                count = _sample(model, patch, mixture, work, tally, settings, rows, r, stream)
            _resample(model, patch, tally, count, rows, r, stream)


@kernel(inline=True, linked=True)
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
        add(model, patch, work.block, particles, tally, 1, start, count)


@kernel(linked=True)
def _sample(
    model: Nodes,
    patch: Patch,
    mixture: Mixture,
    work: Workspace,
    tally: Tally,
    settings: Settings,
    rows: Rows,
    r: int,
    stream: u,
) -> int:
    """Adapt and sample until the answer is good enough. Returns the length of the last run."""
    copies, adapts = rows.first_draws[r + 1] - rows.first_draws[r], mixture.linear.shape[1] > 0
    if adapts:
        adaptation.find_modes(model, patch, mixture, work, settings.starts, stream)
    done, count, retries = 0, PILOT, min(_RETRIES, settings.most // (2 * PILOT))
    while True:
        stream = stream if done else u(uniform(stream, -1) * 2.0**53)
        replicates = REPLICATES if count >= settings.least and not copies else 1
        _run(model, patch, mixture, work, tally, stream, replicates, done, count)
        log_total, error, effective, shortfall = summarise(
            model, patch, tally, count, rows.estimates[r]
        )
        if copies:
            shortfall = (PILOT / 2 + _PER_COPY * (copies - 1)) / effective
        elif settings.evidence:
            shortfall = max(shortfall, error / _EVIDENCE_ERROR)
        is_hopeless = effective == 0 and count >= _HOPELESS
        if count >= settings.most or (count >= settings.least and shortfall <= 1) or is_hopeless:
            break
        is_uneven = 0 < effective < (_EVEN if count < _SETTLED else _POOR) * count
        if count >= settings.least and not (adapts and is_uneven):
            done, count = count, 2 * count
            continue
        if adapts and effective > 0:
            adaptation.adapt(model, patch, mixture, work, tally, is_uneven)
        done = 0
        if 0 < effective < _POOR * count and retries > 0 and count <= _SETTLED:
            retries -= 1
        elif count < settings.least:
            count = min(8 * count, settings.least)
        else:
            count = min(4 * count, settings.most)
    report = rows.reports[r]
    report.converged &= shortfall <= 1 and not _is_astray(patch, tally, count)
    report.log_evidence += log_total - math.log(count) if effective > 0 else math.nan
    report.variance += error**2
    report.effective, report.samples = min(report.effective, effective), max(report.samples, count)
    return count


@kernel(linked=True)
def _run(
    model: Nodes,
    patch: Patch,
    mixture: Mixture,
    work: Workspace,
    tally: Tally,
    stream: u,
    replicates: int,
    begin: int,
    end: int,
) -> None:
    for start in range(begin, end, COLUMNS):
        count = min(COLUMNS, end - start)
        lay_out(
            patch, mixture, work.particles, work.block.scratch, stream, replicates, start, count
        )
        sweep(model, patch, mixture, work.block, work.particles, count, count)
        add(model, patch, work.block, work.particles, tally, mixture.size[0], start, count)


@kernel(linked=True)
def _is_astray(patch: Patch, tally: Tally, count: int) -> bool:
    """A lone number has no ridge. A label sends some particles to unlikely states on purpose."""
    features, allowed = 0, _ASTRAY
    for n in patch.members:
        features += patch.facts[n].features
        if patch.facts[n].features > 1:
            allowed = _ASTRAY + SPREAD
    return features > 1 and total_of(tally.sums[-1, 2]) / count > allowed


@kernel(linked=True)
def _resample(
    model: Nodes, patch: Patch, tally: Tally, count: int, rows: Rows, r: int, stream: u
) -> None:
    """Systematic resampling of the kept particles, into the row's copies in a random order."""
    first, copies = rows.first_draws[r], rows.first_draws[r + 1] - rows.first_draws[r]
    if copies == 0 or not patch.facts[patch.members[0]].hidden:
        return
    log_weights = tally.kept[patch.facts[patch.members[0]].slot, 1]
    total, offset = total_of(tally.sums[-1, 0]), uniform(stream, -2)
    i, chosen, passed = 0, 0, 0.0
    for copy in range(copies):
        while i < count and passed <= (copy + offset) / copies * total:
            weight = math.exp(log_weights[i] - tally.peak[0])
            chosen = i if weight > 0 else chosen
            i, passed = i + 1, passed + weight
        place = first + int(uniform(stream, -3 - copy) * (copy + 1))
        for n in patch.members:
            if patch.facts[n].hidden:
                point = tally.kept[patch.facts[n].slot, 0, chosen]
                rows.draws[n, first + copy] = rows.draws[n, place]
                rows.draws[n, place] = scaled(model, n, point, True)  # a label's is its state
