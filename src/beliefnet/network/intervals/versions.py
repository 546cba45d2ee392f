"""Plausible versions of a learned network: draws from the posterior of all its numbers.

Every interval is the spread of one answer over them, and each multiple imputation comes from one.
"""

import zlib
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import MISSING, Floats
from beliefnet.data.chunks.dataset import design_effect
from beliefnet.graphical.additive import columns_of
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.record import Record
from beliefnet.graphical.softmax import Softmax
from beliefnet.graphical.table import Table
from beliefnet.inference.mixed.records import Effort, Evidence
from beliefnet.network.base import QueryableNet
from beliefnet.network.intervals.information import widening
from beliefnet.network.intervals.posterior import NodePosterior
from beliefnet.network.intervals.regressions import Linear, Smooth
from beliefnet.network.intervals.tables import Compact, Dirichlet, smoothing_of
from beliefnet.network.parameters.recording import as_recorded

N = TypeVar("N", bound=QueryableNet)

_REPLAYED = (8000, 200_000)  # rows: as many as there were, so that rare states recur
_MOST_CELLS = 1 << 24  # of those rows
_AT_ONCE = 25  # versions, which spreads the cost of NumPy's calls
_KEPT_BYTES = 1 << 27  # of versions that are kept for the next question
_COORDINATE_BYTES, _NODE_BYTES = 32, 4000  # with an engine's share


class Versions(Generic[N]):
    """`versions[i]` is the same network whenever it is asked for."""

    def __init__(self, net: N, record: Record) -> None:
        nodes = [node for node in net.distributions if cases_of(node, record) is not None]
        cases = [cases_of(node, record) or 0.0 for node in nodes]
        self.net, self._widening = net, None
        # Networks that differ get other noise, so that its luck is not the same for every user.
        self._seed = zlib.crc32(repr([node.parameters() for node in nodes]).encode())
        if nodes and (record.gaps or record.weights):
            complete = _replayed(net, record, self._seed)
            rows, weights = as_recorded(net, record, complete, self._seed)
            cases = [_with_gaps(net, *pair, rows, record) for pair in zip(nodes, cases)]
            effects = [_design_effect(net, node, complete, weights) for node in nodes]
            cases = [own / effect for own, effect in zip(cases, effects)]
            self._posteriors = _posteriors(net, nodes, cases, complete)
            self._widening = widening(net, self._posteriors, cases, effects, rows, weights)
        elif all(isinstance(node, Table) for node in nodes):
            self._posteriors = _posteriors(net, nodes, cases, None)
        else:
            self._posteriors = _posteriors(net, nodes, cases, _replayed(net, record, self._seed))
        self._starts = arrays.offsets([len(own.prior_shares) for own in self._posteriors])
        size = _COORDINATE_BYTES * int(self._starts[-1]) + _NODE_BYTES * len(net.domain)
        self._at_once = int(np.clip(_KEPT_BYTES // size, 1, _AT_ONCE))
        self._batch = lru_cache(max(1, _KEPT_BYTES // (size * self._at_once)))(self._draw)

    def __getitem__(self, number: int) -> N:
        batch, place = divmod(number, self._at_once)
        return self._batch(batch)[place]

    def _draw(self, batch: int) -> list[N]:
        if not self._posteriors:
            return [self.net] * self._at_once
        rng = np.random.default_rng([self._seed, batch])
        noise = np.hstack([posterior.noise(rng, self._at_once) for posterior in self._posteriors])
        extra = np.zeros_like(noise) if self._widening is None else self._widening.extra(noise)
        parts = np.hsplit(noise, self._starts[1:-1]), np.hsplit(extra, self._starts[1:-1])
        nodes = [posterior.at(*own) for posterior, *own in zip(self._posteriors, *parts)]
        return [self.net.with_numbers_of(own) for own in zip(*nodes)]


def _replayed(net: QueryableNet, record: Record, seed: int) -> Evidence:
    count = int(min(np.clip(record.cases, *_REPLAYED), _MOST_CELLS / len(net.domain)))
    drawn = net.mixed.draws(net.mixed.case({}), count, effort=Effort(seed=seed))
    return Evidence(drawn.codes, drawn.numbers)


def _with_gaps(
    net: QueryableNet, node: Distribution, cases: float, rows: Evidence, record: Record
) -> float:
    """The cases, those with gaps included. Some learners count only rows with a whole family."""
    family = rows.codes[net.positions([node.name, *node.parents])]
    whole = max((family != MISSING).all(axis=0).mean(), 1e-9)
    return max(cases, min(record.cases, cases / whole))


def _design_effect(net: QueryableNet, node: Distribution, rows: Evidence, weights: Floats) -> float:
    """Replayed rows are the population's, so each is one case.

    Only tables and additive labels are smoothed at their design effect. Another's smoothing may
    move it by more than an interval of that size would span.
    """
    is_additive = isinstance(node, Softmax) and node.counts is None
    if not (is_additive or isinstance(node, Table)):
        return 1.0
    codes = rows.codes[net.index(node.name)]
    return design_effect(np.bincount(codes).astype(float), np.bincount(codes, weights))


def cases_of(node: Distribution, record: Record) -> float | None:
    """The weight of the rows behind a node, or None if it was written down."""
    if isinstance(node, Numeric | Softmax) and node.counts is None:
        return node.cases  # one with counts has been fitted to other rows since
    if node.counts is None or len(node.states) == 1:
        return None
    if isinstance(node, Table):
        return float(np.maximum(node.counts.sum(-1, keepdims=True) - smoothing_of(node), 0).sum())
    return record.cases or float(node.counts.sum())


def _posteriors(
    net: QueryableNet, nodes: list[Distribution], cases: list[float], rows: Evidence | None
) -> list[NodePosterior]:
    """Only tables can do without replayed `rows`."""
    columns = columns_of(net.domain, rows.codes, rows.numbers) if rows else {}
    found: list[NodePosterior] = []
    for node, own in zip(nodes, cases):
        if isinstance(node, Table):
            found.append(Dirichlet(node, own))
            continue
        family = {name: columns[name] for name in (node.name, *node.parents)}
        parents = net.parent_variables(node.name)
        if isinstance(node, Normal):
            found.append(Linear(node, family, own))
        elif isinstance(node, Numeric | Softmax):
            found.append(Smooth(node, parents, family, own))
        else:
            found.append(Compact(node, parents, family, own))
    return found
