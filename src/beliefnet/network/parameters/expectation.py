"""Passes over a table with gaps: the E-step, and completions drawn from the posterior."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beliefnet.core import threads
from beliefnet.core.arrays import offsets
from beliefnet.core.grouping import distinct
from beliefnet.core.types import MISSING, Bools, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact import row_elimination
from beliefnet.inference.exact.engine import Engine
from beliefnet.inference.exact.ordering import find_order
from beliefnet.network.counting.counter import Counter

_NARROW = 150  # clique entries per variable; up to here, one plan for all rows is the quickest
_MOST_ROOM = 1 << 17  # products for one row, past which a plan of the engine's pays
_ROWS_PER_JOB = 1024  # enough to pay for a thread's own array of counts
_MOST_COMPLETED_ROWS = 1 << 20  # past this, a row that counts many cases is drawn for several
_ROW_ADVANTAGE = 3  # a row is eliminated alone if that takes this many times less than the one plan


class Expected(NamedTuple):
    log_likelihood: float
    """Of the rows that are possible."""
    counts: Floats
    """Laid out like the factor graph's values."""
    impossible: int = 0
    """The number of rows of probability zero, which count for nothing."""
    complete: bool = False
    """Nothing is unobserved, so any other values would give the same counts."""


EStep = Callable[[Floats], Expected]
"""One pass over the data, given values that are laid out like the factor graph's."""


class Cases:
    """A dataset, and what all the fits to it share."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        weight, gaps, seen = dataset.chunks.total(_survey)
        self.weight: float = weight
        self.gaps: Ints = gaps
        """How many each variable has."""
        self.gappy: Bools = self.gaps > 0
        self.seen: Floats = seen
        """The weight of the rows that observe each."""
        self.hidden: Bools = self.seen == 0

    @cached_property
    def merged(self) -> Chunks["_Merged"]:
        return self.dataset.chunks.map(_merge)

    @cached_property
    def counter(self) -> Counter:
        return Counter(self.dataset)

    def plan(self, graph: FactorGraph) -> tuple[Ints, float]:
        """An elimination order for the variables that have gaps, and the size of its cliques."""
        unknown = np.ones(len(graph.sizes), bool)
        unknown[: len(self.gappy)] = self.gappy
        widths = np.where(unknown, graph.sizes, 1)
        order = find_order(graph, np.ones_like(unknown), widths, np.zeros_like(widths), uses=0)
        if order.entries < np.inf:
            return order.variables, order.entries
        by_degree = np.argsort(np.bincount(graph.scopes), kind="stable")
        return by_degree[widths[by_degree] > 1], order.entries


class Expectation:
    """The E-step for one graph: call it with values laid out like the graph's.

    Rows that need at most `room` products are eliminated one by one, and the others by the engine.
    By default, the width of the network decides.
    """

    def __init__(self, net: BayesNet, cases: Cases, room: int | None = None) -> None:
        graph = net.factor_graph
        self.cases = cases
        self.counts = None
        """The counts of a complete table, which do not depend on the parameters."""
        if len(graph) == len(net.domain) and not cases.gappy.any():
            scopes = (graph.scope(v).tolist() for v in range(len(graph)))
            tables = cases.counter.tables([(scope[-1], *scope[:-1]) for scope in scopes])
            self.counts = np.concatenate([table.ravel() for table in tables])
        self._engine = Engine(graph)
        self._order, entries = cases.plan(graph)
        if room is None:
            narrow = entries <= _NARROW * len(graph)
            room = 0 if narrow else int(min(entries / _ROW_ADVANTAGE, _MOST_ROOM))
        self._room = room

    def __call__(self, values: Floats) -> Expected:
        if self.counts is not None:
            seen = self.counts > 0
            if values[seen].all():
                log_likelihood = self.counts[seen] @ np.log(values[seen])
                return Expected(log_likelihood, self.counts, complete=True)
        engine = self._engine.with_values(values)
        total = self.cases.merged.total(_expect, engine, self._order, self._room)
        return Expected(total.log_likelihood, total.counts, total.impossible)


def lazily(net: BayesNet, cases: Cases) -> EStep:
    """An `Expectation` that is seldom needed, and so is planned only when it is called."""
    return lambda values: Expectation(net, cases)(values)


def complete(net: BayesNet, cases: Cases, unit: float, scale: float, seed: int) -> Dataset:
    """The table with its gaps drawn from each row's posterior, and its weights times `scale`.

    A row with gaps becomes as many copies as it takes to share its weight out in parts of at most
    `unit`. Counts on the result are thus unbiased estimates of expected counts, for any family.
    A row whose gaps are too entangled for `row_elimination` keeps them.
    """
    graph = net.factor_graph
    chunks = cases.dataset.chunks.map(_complete, graph, cases.plan(graph)[0], unit, scale, seed)
    return Dataset.placed(
        cases.dataset.variables, chunks, list(chunks.each(len)), origin=cases.dataset
    )


def completed_counter(net: BayesNet, cases: Cases, seed: int) -> Counter:
    """Counts over complete rows: each case's gaps are drawn once, or it is left out."""
    if not cases.gappy.any():
        return cases.counter
    dataset = cases.dataset
    unit = max(1.0, cases.weight / max(dataset.rows, _MOST_COMPLETED_ROWS))
    if dataset.survey:  # whose rows stay whole
        unit = np.inf
    chunks = complete(net, cases, unit, 1.0, seed).chunks.map(_without_gaps)
    lengths = list(chunks.each(len))
    return Counter(Dataset.placed(dataset.variables, chunks, lengths, survey=dataset.survey))


def _without_gaps(rows: Rows) -> Rows:
    assert rows.weights is not None
    whole = rows.codes.min(axis=0) >= 0
    return Rows(rows.codes.compress(whole, axis=1), rows.weights[whole])


class _Merged(NamedTuple):
    rows: Rows
    repeats: Ints
    """How many of the table's rows each stands for."""


def _survey(rows: Rows) -> tuple[float, Ints, Floats]:
    weight = float(len(rows) if rows.weights is None else rows.weights.sum())
    gaps, seen = np.zeros(len(rows.codes), np.int64), np.full(len(rows.codes), weight)
    for v in np.flatnonzero(rows.codes.min(axis=1, initial=0) < 0):
        observed = rows.codes[v] >= 0
        gaps[v] = len(rows) - np.count_nonzero(observed)
        seen[v] = len(rows) - gaps[v] if rows.weights is None else rows.weights @ observed
    return weight, gaps, seen


def _merge(rows: Rows) -> _Merged:
    codes, weights, inverse = distinct(rows.codes, rows.weights)
    return _Merged(Rows(codes, weights), np.bincount(inverse, minlength=len(weights)))


def _expect(chunk: _Merged, engine: Engine, order: Ints, room: int) -> Expected:
    codes, weights, graph = chunk.rows.codes, chunk.rows.weights, engine.graph
    assert weights is not None
    if room:
        logs, counts = np.empty(len(weights)), np.zeros(len(graph.values))
        jobs = threads.slices(len(weights), max(_ROWS_PER_JOB, len(counts) // len(graph)))
        done = threads.in_order(
            lambda j: row_elimination.expect(graph, order, room, codes, j, weights), jobs
        )
        for job, (found, part) in zip(jobs, done):
            logs[job] = found
            counts += part
        left = np.flatnonzero(np.isnan(logs))
        if len(left):
            logs[left], part = engine.counts(codes.take(left, axis=1), weights[left])
            counts += part
    else:
        logs, counts = engine.counts(codes, weights)
    possible = logs > -np.inf
    impossible = chunk.repeats[~possible & (weights > 0)].sum()
    return Expected((logs[possible] * weights[possible]).sum(), counts, int(impossible))


def _complete(
    rows: Rows, graph: FactorGraph, order: Ints, unit: float, scale: float, seed: int
) -> Rows:
    codes, weights = rows.codes, rows.cases
    parts = np.maximum(np.ceil(weights / unit - 1e-9), 1).astype(np.int64)
    copies = np.where(codes.min(axis=0) < 0, parts, 1)
    auxiliary = np.full((len(graph) - len(codes), len(rows)), MISSING, np.int16)
    drawn, bounds = np.vstack([codes, auxiliary]).repeat(copies, axis=1), offsets(copies)
    drawn[graph.sizes == 1] = 0
    # A row's seed follows from its place in the whole table, so chunking changes nothing.
    seeds = np.random.PCG64(seed).advance(int(rows.start)).random_raw(len(rows))

    def fill(job: slice) -> None:
        row_elimination.draw(
            graph, order, _MOST_ROOM, seeds[job], bounds[job.start : job.stop + 1], drawn
        )

    list(threads.in_order(fill, threads.slices(len(rows), _ROWS_PER_JOB)))
    return Rows(drawn[: len(codes)], (scale * weights / copies).repeat(copies))
