"""Forward sampling from a directed factor graph."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from beliefnet.core import threads
from beliefnet.core.checks import whole
from beliefnet.core.graph import topological_order
from beliefnet.core.jit import kernel
from beliefnet.core.types import MISSING, Bools, Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph

_CELLS_PER_CHUNK = 1 << 19


def seed_sequence(seed: int | None) -> np.random.SeedSequence:
    return np.random.SeedSequence(None if seed is None else whole(seed, "seed"))


class Sampler:
    """Draws rows in chunks that each have their own stream, so threads change nothing."""

    def __init__(self, graph: FactorGraph) -> None:
        self.graph = graph
        parents = [graph.scope(v)[:-1].tolist() for v in range(len(graph))]
        self.order = np.array(topological_order(parents), np.int64)

    def chunks(self, rows: int, seed: int | None) -> Iterator[Codes]:
        """Codes of shape (variables, rows), a piece at a time."""
        for codes, _ in self.weighted_chunks(rows, seed):
            yield codes

    def weighted_chunks(
        self, rows: int, seed: int | None, evidence: Floats | None = None
    ) -> Iterator[tuple[Codes, Floats]]:
        """Codes and log weights, given a likelihood for every state of every variable."""
        graph = self.graph
        if evidence is None:
            evidence = np.ones(graph.state_starts[-1])
        weighted = np.minimum.reduceat(evidence == 1, graph.state_starts[:-1]) == 0
        thresholds, masses = _cumulate(
            graph.sizes, graph.value_starts, graph.values, graph.state_starts, evidence
        )
        pieces = threads.slices(rows, max(256, _CELLS_PER_CHUNK // len(graph))) or [slice(0, 0)]
        streams = seed_sequence(seed).generate_state(len(pieces), np.uint64)
        draw = partial(self._draw, thresholds, masses, weighted)
        return threads.in_order(draw, zip(pieces, streams))

    def _draw(
        self, thresholds: Floats, masses: Floats, weighted: Bools, job: tuple[slice, np.uint64]
    ) -> tuple[Codes, Floats]:
        graph, (piece, stream) = self.graph, job
        codes = np.full((len(graph), piece.stop - piece.start), MISSING, np.int16)
        log_weights = np.zeros(codes.shape[1])
        _sample(
            self.order, graph.sizes, graph.scope_starts, graph.scopes, graph.value_starts,
            thresholds, masses, weighted, stream, codes, log_weights,
        )  # fmt: skip
        return codes, log_weights


@kernel
def _cumulate(
    sizes: Ints, value_starts: Ints, values: Floats, state_starts: Ints, evidence: Floats
) -> tuple[Floats, Floats]:
    """Each row of each table times the evidence, as running sums that end at exactly 1.

    The log of the row's mass stands at its first entry in the second array.
    """
    thresholds, masses = np.empty(len(values)), np.empty(len(values))
    for v in range(len(sizes)):
        for row in range(value_starts[v], value_starts[v + 1], sizes[v]):
            total = 0.0
            for state in range(sizes[v]):
                total += values[row + state] * evidence[state_starts[v] + state]
                thresholds[row + state] = total
            for state in range(sizes[v]):
                thresholds[row + state] = thresholds[row + state] / total if total > 0 else 1.0
            masses[row] = np.log(total)
    return thresholds, masses


@kernel
def _sample(
    order: Ints, sizes: Ints, scope_starts: Ints, scopes: Ints, value_starts: Ints,
    thresholds: Floats, masses: Floats, weighted: Bools, stream: np.uint64,
    codes: Codes, log_weights: Floats,
) -> None:  # fmt: skip
    """One variable at a time for all the rows, with SplitMix64, so that the loops vectorise."""
    rows = codes.shape[1]
    where, uniform = np.empty(rows, np.uint32), np.empty(rows)
    for v in order:
        for r in range(rows):
            where[r] = value_starts[v]
        stride = sizes[v]
        for i in range(scope_starts[v + 1] - 2, scope_starts[v] - 1, -1):
            parent = codes[scopes[i]]
            for r in range(rows):
                where[r] += parent[r] * stride
            stride *= sizes[scopes[i]]
        drawn = codes[v]
        for r in range(rows):
            z = stream + np.uint64(v * rows + r) * np.uint64(0x9E3779B97F4A7C15)
            z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            uniform[r] = np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
            drawn[r] = 0
        for state in range(sizes[v] - 1):
            above = thresholds[state:]
            for r in range(rows):
                drawn[r] += uniform[r] >= above[where[r]]
        if weighted[v]:
            for r in range(rows):
                log_weights[r] += masses[where[r]]
