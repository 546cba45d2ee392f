"""Forward (ancestral) sampling from a directed factor graph, and likelihood weighting."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from beliefnet.core import checks, progress, threads
from beliefnet.core.arrays import log
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.graph import topological_order
from beliefnet.core.jit import kernel
from beliefnet.core.types import MISSING, Bools, Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph, Topology
from beliefnet.inference.answers import Diagnostics

_CELLS_PER_CHUNK = 1 << 19  # a megabyte of codes, which stays in the cache
_LEAST_ROWS = 256  # in a chunk, so that the loops over rows fill their vectors


class _Proposal(NamedTuple):
    """What variables are drawn from: each row of their tables, times the likelihood."""

    order: Ints
    preset: Ints
    weighted: Bools
    """The variables whose likelihood is not all ones."""
    thresholds: Floats
    """Running sums that end at exactly 1, laid out like the graph's values."""
    log_masses: Floats
    """What each row summed to, at its first entry; only for the weighted variables."""


class Sampler:
    """Draws every variable but the `preset` ones, given a likelihood for every state, if any."""

    def __init__(
        self, graph: FactorGraph, likelihood: Floats | None = None, preset: Sequence[int] = ()
    ) -> None:
        self.graph = graph
        parents = [graph.scope(v)[:-1].tolist() for v in range(len(graph))]
        skipped = set(preset)
        self.order = np.array([v for v in topological_order(parents) if v not in skipped], np.int64)
        if likelihood is None:
            likelihood = np.ones(graph.state_starts[-1])
        weighted = np.logical_or.reduceat(likelihood != 1, graph.state_starts[:-1])
        tables = _cumulate(graph.topology, graph.values, likelihood, weighted)
        self._proposal = _Proposal(self.order, np.array(preset, np.int64), weighted, *tables)

    def chunks(self, rows: int, seed: int | None) -> Iterator[Codes]:
        """Codes of shape (variables, rows), a piece at a time."""
        return (codes for codes, _ in self.weighted_chunks(rows, seed))

    def weighted_chunks(self, rows: int, seed: int | None) -> Iterator[tuple[Codes, Floats]]:
        """Codes and log weights. Each chunk has its own stream, so threads change nothing."""
        step = max(_LEAST_ROWS, _CELLS_PER_CHUNK // len(self.graph))
        firsts = range(0, max(rows, 1), step)
        checks.fits_in_memory(8 * -(-rows // step), f"the seeds of {rows:,} samples")
        streams = np.random.SeedSequence(checks.seed(seed)).generate_state(len(firsts), u)

        def draw(chunk: int) -> tuple[Codes, Floats]:
            codes = np.empty((len(self.graph), min(step, rows - firsts[chunk])), np.int16)
            return codes, self.fill(codes, streams[chunk])

        return threads.in_order(draw, range(len(firsts)))

    def fill(
        self, codes: Codes, stream: int, known: Codes | None = None, carried: Sequence[int] = ()
    ) -> Floats:
        """Draw into `codes`, in which the preset variables stand. Returns each row's log weight.

        `codes` is contiguous, of shape (variables, rows) or (steps, variables, rows). After the
        first step, variable preset[i] takes the state that carried[i] had one step back.
        `stream` is any 64 random bits. What is `known` is not drawn, and weighs on the rows.
        """
        log_weights = np.zeros(codes.shape[-1])
        if known is None:
            known, log_values = np.full(len(self.graph), MISSING, np.int16), np.empty(0)
        else:
            log_values = self._log_values
        _sample(
            self.graph.topology,
            self._proposal,
            known,
            log_values,
            np.array(carried, np.int64),
            u(stream),
            codes[None] if codes.ndim == 2 else codes,
            log_weights,
        )
        return log_weights

    @cached_property
    def _log_values(self) -> Floats:
        return log(self.graph.values)


def likelihood_weighting(
    graph: FactorGraph, evidence: Floats, samples: int, seed: int | None
) -> tuple[float, Floats, Diagnostics] | None:
    """The log evidence and all the marginals; None if no sample agrees with the evidence."""
    if not graph.directed:
        raise BeliefnetError("likelihood weighting needs a directed network; try method='gibbs'")
    tally = Tally(graph)
    with progress.task("likelihood weighting", samples) as advance:
        for codes, logs in Sampler(graph, evidence).weighted_chunks(samples, seed):
            tally.add(codes, logs)
            advance(len(logs))
    return tally.estimate("likelihood-weighting")


class Tally:
    """The weights of the samples that have each state, and their squares."""

    def __init__(self, graph: FactorGraph) -> None:
        self.samples = 0
        self._graph = graph
        self._sums, self._squares = np.zeros((2, graph.state_starts[-1]))
        self._peak = -math.inf  # the weights are divided by its exponential

    def add(self, codes: Codes, log_weights: Floats) -> None:
        self.samples += len(log_weights)
        peak = log_weights.max()
        if peak > self._peak:
            self._sums *= np.exp(self._peak - peak)
            self._squares *= np.exp(2 * (self._peak - peak))
            self._peak = peak
        if self._peak > -math.inf:
            weights = np.exp(log_weights - self._peak)
            _tally(self._graph.state_starts, codes, weights, self._sums, self._squares)

    def estimate(self, method: str) -> tuple[float, Floats, Diagnostics] | None:
        """The log evidence and all the marginals; None if no sample has any weight."""
        if self._peak == -math.inf:
            return None
        graph, sums, squares = self._graph, self._sums, self._squares
        total, total_squares = sums[: graph.sizes[0]].sum(), squares[: graph.sizes[0]].sum()
        p = sums / np.add.reduceat(sums, graph.state_starts[:-1]).repeat(graph.sizes)
        how = Diagnostics(
            method,
            exact=False,
            iterations=self.samples,
            effective_samples=float(total**2 / total_squares),
            errors=np.sqrt(np.maximum(squares * (1 - 2 * p) + p * p * total_squares, 0)) / total,
        )
        return float(self._peak + math.log(total / self.samples)), p, how


@kernel
def _tally(
    state_starts: Ints, codes: Codes, weights: Floats, sums: Floats, squares: Floats
) -> None:
    for v in range(len(codes)):
        for r in range(len(weights)):
            state, weight = u(state_starts[v] + codes[v, r]), weights[r]
            sums[state] += weight
            squares[state] += weight * weight


@kernel
def _cumulate(
    graph: Topology, values: Floats, likelihood: Floats, weighted: Bools
) -> tuple[Floats, Floats]:
    thresholds, log_masses = np.empty(len(values)), np.empty(len(values))
    for v in range(len(graph.sizes)):
        size, first_state = graph.sizes[v], graph.state_starts[v]
        for row in range(graph.value_starts[v], graph.value_starts[v + 1], size):
            total = 0.0
            for state in range(size):
                total += values[row + state] * likelihood[first_state + state]
                thresholds[row + state] = total
            for state in range(size):
                thresholds[row + state] = thresholds[row + state] / total if total > 0 else 1.0
            if weighted[v]:
                log_masses[row] = np.log(total)
    return thresholds, log_masses


@kernel(inline=True)
def uniform(stream: u, position: int) -> float:
    """The number in [0, 1) at this position of a SplitMix64 stream."""
    z = stream + u(position) * u(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u(30))) * u(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u(27))) * u(0x94D049BB133111EB)
    return np.int64((z ^ (z >> u(31))) >> u(11)) * 2.0**-53


@kernel
def _sample(
    graph: Topology,
    proposal: _Proposal,
    known: Codes,
    log_values: Floats,
    carried: Ints,
    stream: u,
    codes: Codes,
    log_weights: Floats,
) -> None:
    """One variable at a time for all the rows, so that the loops vectorise."""
    sizes, scope_starts, scopes = graph.sizes, graph.scope_starts, graph.scopes
    order, preset, weighted, thresholds, log_masses = proposal
    steps, variables, rows = codes.shape
    table_rows, uniforms = np.empty(rows, np.uint32), np.empty(rows)
    for t in range(steps):
        if t > 0:
            for i in range(len(carried)):
                for r in range(rows):
                    codes[t, preset[i], r] = codes[t - 1, carried[i], r]
        for v in order:
            start, stride = graph.value_starts[v], sizes[v]
            for r in range(rows):
                table_rows[r] = start
            for i in range(scope_starts[v + 1] - 2, scope_starts[v] - 1, -1):
                parent = codes[t, scopes[i]]
                for r in range(rows):
                    table_rows[r] += parent[r] * stride
                stride *= sizes[scopes[i]]
            drawn = codes[t, v]
            if known[v] >= 0:
                for r in range(rows):
                    drawn[r] = known[v]
                    log_weights[r] += log_values[u(table_rows[r] + known[v])]
                continue
            for r in range(rows):
                uniforms[r] = uniform(stream, (t * variables + v) * rows + r)
                drawn[r] = 0
            for state in range(sizes[v] - 1):
                above = thresholds[state:]
                for r in range(rows):
                    drawn[r] += uniforms[r] >= above[table_rows[r]]
            if weighted[v]:
                for r in range(rows):
                    log_weights[r] += log_masses[table_rows[r]]
