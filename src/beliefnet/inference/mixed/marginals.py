"""The marginals of rows that have a closed form."""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.inference.exact.row_elimination import Elimination
from beliefnet.inference.mixed import gaussian, truncation
from beliefnet.inference.mixed.blocks import Block
from beliefnet.inference.mixed.closed import ClosedForms, in_pieces
from beliefnet.inference.mixed.factors import solve_row
from beliefnet.inference.mixed.groups import KNOWN, Job, Work, advance
from beliefnet.inference.mixed.mixtures import Mixtures
from beliefnet.inference.mixed.nodes import NONE, NUMBER, Nodes
from beliefnet.inference.mixed.records import Components, Evidence, Marginals, Question

_COMPONENTS = 1 << 13  # whose quantiles are found together: enough to pay for the calls of NumPy
_NO_COMPONENTS = np.zeros(1, np.int64), np.empty((3, 0), np.int64), np.empty((6, 0))


class _Found(NamedTuple):
    nodes: Ints
    """The wanted ones."""
    stairs: int
    """As `truncation.moments` takes them."""
    probabilities: Floats
    means: Floats
    sds: Floats
    listed: Ints
    """Holds the number of components so far, if the next two have room for any."""
    owners: Ints
    """(3, components): the place of each one's number, its row, and the first of its mixture."""
    components: Floats
    """(6, components): the weight, mean and deviation, then the cut."""


class Wanted:
    """Some variables of a network, and where their answers go."""

    def __init__(self, forms: ClosedForms, wanted: tuple[int, ...]) -> None:
        self._forms, self._numbers = forms, [v for v in wanted if v in forms.scales]
        numbers = [forms.number_nodes[v] for v in self._numbers]
        self._nodes = np.array([*wanted, *numbers], np.int64)
        sizes = forms.model.nodes["width"][list(wanted)]
        self._states, self._places = int(sizes.sum()), forms.nowhere.copy()
        self._places[self._nodes] = np.r_[sizes.cumsum() - sizes, : len(numbers)]

    def answer(self, evidence: Evidence, question: Question, memory: float) -> Marginals:
        """A row with no closed form gets a log evidence of NaN."""
        forms, rows = self._forms, evidence.codes.shape[1]
        job = forms.job(evidence, self._places, question, memory)
        probabilities, exact = np.zeros((self._states, rows)), np.ones(rows, bool)
        moments = np.full((2 + len(question.levels), len(self._numbers), rows), np.nan)
        means, sds, quantiles = moments[0], moments[1], moments[2:].swapaxes(0, 1)
        answer = Marginals(job.log_evidence, probabilities, means, sds, quantiles, exact)
        stairs = truncation.CASE_STAIRS if question.one_case else truncation.ROW_STAIRS

        def work(piece: slice) -> None:
            space, lists = forms.workspace(job, memory), _NO_COMPONENTS
            if question.levels or question.mixtures:
                room = _COMPONENTS + len(space.work.logs)
                lists = np.zeros(1, np.int64), np.empty((3, room), np.int64), np.empty((6, room))
            found = _Found(self._nodes, stairs, probabilities, means, sds, *lists)
            for _ in forms.run(_collect, space, job, found, piece, memory):
                if found.listed[0]:
                    self._use_components(found, evidence.ranges is not None, question, answer)
                    found.listed[0] = 0

        list(in_pieces(work, rows))
        if question.levels:  # an observed number has no components
            np.copyto(quantiles, means[:, None], where=np.isnan(quantiles))
        return answer

    def _use_components(
        self, found: _Found, cut: bool, question: Question, answer: Marginals
    ) -> None:
        places, rows, leaders = found.owners[:, : found.listed[0]]
        parts = found.components[:, : len(rows)]
        components = Components(parts[0], parts[1], parts[2], parts[3:].T if cut else None)
        for k in np.unique(places).tolist():
            own, v = np.flatnonzero(places == k), self._numbers[k]
            firsts, owners = np.unique(leaders[own], return_inverse=True)
            mixtures = Mixtures(components.take(own), owners, len(firsts))
            scale = self._forms.scales[v]
            for i, level in enumerate(question.levels):
                latent = mixtures.quantile(np.full(len(firsts), level))
                answer.quantiles[k, i, rows[firsts]] = latent if scale is None else scale(latent)
            if question.mixtures:
                answer.mixtures[v] = mixtures.parts


@kernel
def _collect(
    model: Nodes,
    w: Work,
    labels: Elimination,
    rows: Block,
    entries: Block,
    job: Job,
    found: _Found,
    start: int,
    stop: int,
) -> int:
    for row in range(start, stop):
        if found.listed[0] > _COMPONENTS:
            return row
        job.log_evidence[row] = solve_row(model, w, labels, rows, entries, job, row)
        if w.progress[0].stuck:
            return row
        if not job.log_evidence[row] > -np.inf:
            continue
        _write_observed(model, w, job, found, row)
        for f in range(w.progress[0].groups):
            if not _is_wanted(w, job, f):
                continue
            group, mass, leader = w.groups[f], 0.0, found.listed[0]
            for entry in range(labels.value_starts[f], labels.value_starts[f] + group.entries):
                weight = w.posterior[entry]
                if model.nodes[group.head].kind != NUMBER:
                    state = int(w.nodes[group.head].value)
                    found.probabilities[job.places[group.head] + state, row] += weight
                elif weight > 0 and not gaussian.is_word(model, w, group.head):
                    if group.entries > 1:
                        gaussian.integrate(model, w, rows, entries, job.ranges, f, row)
                    _add_numbers(model, w, job, found, f, row, weight, mass, leader)
                    mass += weight
                advance(w, labels, labels.begin[f], labels.end[f])
    return stop


@kernel(helper=True, inline=True)
def _write_observed(model: Nodes, w: Work, job: Job, found: _Found, row: int) -> None:
    for n in found.nodes:
        if w.nodes[n].status != KNOWN:
            continue
        if model.nodes[n].kind == NUMBER:
            found.means[job.places[n], row], found.sds[job.places[n], row] = w.nodes[n].value, 0.0
        else:
            found.probabilities[job.places[n] + int(w.nodes[n].value), row] = 1.0


@kernel(helper=True, inline=True)
def _is_wanted(w: Work, job: Job, f: int) -> bool:
    n = w.groups[f].head
    while n != NONE and (job.places[n] == NONE or w.nodes[n].status >= KNOWN):
        n = w.nodes[n].following
    return n != NONE


@kernel(helper=True, inline=True)
def _add_numbers(
    model: Nodes,
    w: Work,
    job: Job,
    found: _Found,
    f: int,
    row: int,
    weight: float,
    mass: float,
    leader: int,
) -> None:
    """Add a component to each wanted number of group f, whose mixtures have `mass` so far."""
    n = w.groups[f].head
    while n != NONE:
        place = job.places[n]
        if place != NONE and w.nodes[n].status < KNOWN:
            mean, cut = w.nodes[n].mean, gaussian.cut(w, job.ranges, f, n)
            own = _moments(model, found.stairs, n, mean, cut)
            if mass > 0:
                before = found.means[place, row], found.sds[place, row] ** 2
                own = truncation.pooled(before, own, weight / (mass + weight))
            found.means[place, row], found.sds[place, row] = own[0], math.sqrt(own[1])
            if found.owners.shape[1]:
                i = found.listed[0]
                found.owners[0, i], found.owners[1, i], found.owners[2, i] = place, row, leader
                for j, field in enumerate((weight, mean, *cut)):
                    found.components[j, i] = field
                found.listed[0] += 1
                leader += 1
        n = w.nodes[n].following


@kernel(helper=True, inline=True)
def _moments(
    model: Nodes, stairs: int, n: int, mean: float, cut: tuple[float, float, float, float]
) -> tuple[float, float]:
    """Of one component. A number with a scale is alone in its group, so its correlation is 1."""
    node, (sd, correlation, low, high) = model.nodes[n], cut
    if node.points == 0 and low == -math.inf and high == math.inf:
        return mean, sd * sd
    scale = model.constants[node.scale : node.scale + 2 * node.points]
    mean, explained = truncation.moments(
        scale, node.step, mean, correlation * sd, (low, high), stairs
    )
    return mean, explained + sd * sd * (1 - correlation**2)
