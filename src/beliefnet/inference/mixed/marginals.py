"""The marginals of rows that have a closed form."""

from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.graphical.scale import Scale
from beliefnet.inference.exact.row_elimination import Elimination
from beliefnet.inference.mixed import gaussian
from beliefnet.inference.mixed.blocks import Block
from beliefnet.inference.mixed.closed import ClosedForms
from beliefnet.inference.mixed.factors import solve_row
from beliefnet.inference.mixed.groups import GAP, KNOWN, Job, Work, advance
from beliefnet.inference.mixed.mixtures import Mixtures
from beliefnet.inference.mixed.nodes import NONE, NUMBER, Nodes
from beliefnet.inference.mixed.records import Components, Evidence, Marginals, Question

_COMPONENTS = 1 << 13  # that are summarised together: enough to pay for the calls of NumPy


class _Found(NamedTuple):
    labels: Ints
    """The wanted variables."""
    probabilities: Floats
    """As in `Marginals`."""
    count: Ints
    """Holds the number of components so far."""
    owners: Ints
    """(3, components): the place of each one's number, its row, and the first of its mixture."""
    components: Floats
    """(6, components): the weight, mean and deviation, then the cut."""


class Wanted:
    """Some variables of a network, and where their answers go."""

    def __init__(self, forms: ClosedForms, wanted: tuple[int, ...]) -> None:
        self._forms, self._labels = forms, np.array(wanted, np.int64)
        self.numbers = [v for v in wanted if v in forms.scales]
        self._nodes = np.array([forms.number_nodes[v] for v in self.numbers], np.int64)
        self.rows = self._nodes - len(forms.net.domain)
        """Of the wanted numbers, in `Evidence.numbers`."""
        sizes = forms.model.nodes["width"][self._labels]
        self._states, self._places = int(sizes.sum()), forms.nowhere.copy()
        self._places[self._labels] = sizes.cumsum() - sizes
        self._places[self._nodes] = np.arange(len(self.numbers))
        self._scales = {k: forms.scales[v] for k, v in enumerate(self.numbers) if forms.scales[v]}

    def answer(self, evidence: Evidence, question: Question, memory: float) -> Marginals:
        """A row with no closed form gets a log evidence of NaN."""
        forms, rows = self._forms, evidence.codes.shape[1]
        job = forms.job(evidence, self._places, question.log_evidence, memory)
        known = job.numbers[self.rows]  # what is NaN here is filled in below
        quantiles = known[:, None].repeat(len(question.levels), axis=1)
        probabilities, exact = np.zeros((self._states, rows)), np.ones(rows, bool)
        answer = Marginals(job.log_evidence, probabilities, known, known - known, quantiles, exact)

        def work(piece: slice) -> None:
            space = forms.workspace(job, memory)
            room = _COMPONENTS + len(space.work.logs) if self.numbers else 0
            lists = np.zeros(1, np.int64), np.empty((3, room), np.int64), np.empty((6, room))
            found = _Found(self._labels, probabilities, *lists)
            for _ in forms.run(_collect, space, job, found, piece, memory):
                if found.count[0]:
                    self._summarise(found, evidence.ranges is not None, question, answer)
                    found.count[0] = 0

        list(forms.in_pieces(work, rows))
        return answer

    def _summarise(self, found: _Found, cut: bool, question: Question, answer: Marginals) -> None:
        places, rows, leaders = found.owners[:, : found.count[0]]
        parts = found.components[:, : len(rows)]
        components = Components(parts[0], parts[1], parts[2], parts[3:].T if cut else None)
        if not self._scales and not question.mixtures:
            _write(Mixtures(components, leaders, len(rows)), places, rows, None, question, answer)
            return
        for k in np.unique(places).tolist():
            own = np.flatnonzero(places == k)
            mixtures = Mixtures(components.take(own), own.searchsorted(leaders[own]), len(own))
            _write(mixtures, places[own], rows[own], self._scales.get(k), question, answer)
            if question.mixtures:
                answer.mixtures[self.numbers[k]] = mixtures.parts


def _write(
    mixtures: Mixtures,
    places: Ints,
    rows: Ints,
    scale: Scale | None,
    question: Question,
    answer: Marginals,
) -> None:
    """The moments and quantiles of numbers on one scale, given whose each component is."""
    leaders = mixtures.owners
    means, sds = mixtures.moments(scale)
    answer.means[places, rows], answer.sds[places, rows] = means[leaders], sds[leaders]
    for i, level in enumerate(question.levels):
        latent = mixtures.quantile(np.full(mixtures.size, level))[leaders]
        answer.quantiles[places, i, rows] = latent if scale is None else scale(latent)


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
        if found.count[0] > _COMPONENTS:
            return row
        job.log_evidence[row] = solve_row(model, w, labels, rows, entries, job, row)
        if w.progress[0].stuck:
            return row
        if not job.log_evidence[row] > -np.inf:
            continue
        for v in found.labels:
            if w.nodes[v].status == KNOWN:
                found.probabilities[job.places[v] + int(w.nodes[v].value), row] = 1.0
        for f in range(w.progress[0].groups):
            group = w.groups[f]
            if not _is_wanted(w, job, f):
                continue
            first = found.count[0]
            for entry in range(labels.value_starts[f], labels.value_starts[f] + group.entries):
                weight = w.posterior[entry]
                if model.nodes[group.head].kind != NUMBER:
                    state = int(w.nodes[group.head].value)
                    found.probabilities[job.places[group.head] + state, row] += weight
                elif weight > 0 and not gaussian.is_word(model, w, group.head):
                    if group.entries > 1:
                        gaussian.integrate(model, w, rows, entries, job.ranges, f, row)
                    _list_components(w, job, found, f, row, weight, first)
                advance(w, labels, labels.begin[f], labels.end[f])
    return stop


@kernel(helper=True, inline=True)
def _is_wanted(w: Work, job: Job, f: int) -> bool:
    n = w.groups[f].head
    while n != NONE and (job.places[n] == NONE or w.nodes[n].status >= KNOWN):
        n = w.nodes[n].following
    return n != NONE


@kernel(helper=True, inline=True)
def _list_components(
    w: Work, job: Job, found: _Found, f: int, row: int, weight: float, leader: int
) -> None:
    """One for each wanted number of group f, whose first components begin at `leader`."""
    group = w.groups[f]
    ranged, width, n = group.ranged, group.unknowns, group.head
    cut_sd, low, high = gaussian.standard_range(w, job.ranges, f)
    while n != NONE:
        node = w.nodes[n]
        if job.places[n] != NONE and node.status < KNOWN:
            sd, correlation = gaussian.deviation(w, n, width), 1.0
            if node.status == GAP and cut_sd * sd > 0:
                covariance = gaussian.dot(w.loadings, node.row, w.nodes[ranged].row, width)
                correlation = covariance / (cut_sd * sd)
            i, parts = found.count[0], found.components
            found.owners[0, i], found.owners[1, i], found.owners[2, i] = job.places[n], row, leader
            parts[0, i], parts[1, i], parts[2, i] = weight, node.mean, sd
            parts[3, i] = min(abs(correlation), 1.0)
            parts[4, i], parts[5, i] = (low, high) if correlation >= 0 else (-high, -low)
            found.count[0] += 1
            leader += 1
        n = node.following
