"""The whole unrolled network, for the engine, which slices away all that is observed."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from beliefnet.core import progress
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import MISSING, Bools, Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact.engine import Engine
from beliefnet.inference.exact.ordering import find_order
from beliefnet.inference.exact.schedule import SUM
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.two_slice import Slices

# What planning takes, before it knows the cliques.
_BYTES_PER_VALUE = 32
_BYTES_PER_LINK = 400
# The engine may search for seconds for each plan before it refuses. So where the interface is wide,
# a brief search comes first. It has come within five times of the best order, so past this many
# entries of cliques there is little hope.
_HOPELESS = 3e10
_BRIEF = 1e8  # it gets the effort that a plan of so many entries would
_SCREENED = 3000  # it looks at this many hidden variables; the rest can only add to the cost


class _Copies(NamedTuple):
    """The graph over some number of steps."""

    engine: Engine
    variables: Ints
    """Shape (steps, the model's variables): their numbers in this graph."""
    sources: Ints
    """For each value, its place in the values of the two slices, laid end to end."""


class Unrolled:
    """A `Route`. Sequences of one length share a graph, and EM's passes share its plans."""

    def __init__(self, batch: StepCodes, doubtful: bool = False) -> None:
        self.codes, self.starts = batch.codes, batch.layout.starts
        self.doubtful = doubtful
        """Whether so much is hidden that the engine may well refuse."""
        self.lengths = batch.layout.lengths
        self._copies: dict[int, _Copies] = {}

    def log_likelihoods(self, slices: Slices) -> Floats:
        logs = np.zeros(len(self.lengths))
        for s, copies, known in self._each(slices):
            self._screen(copies.engine, known, known >= 0)
            logs[s] = copies.engine.ask(known, wanted=())[0]
        return logs

    def smooth(self, slices: Slices, out: Floats) -> Floats:
        logs = np.zeros(len(self.lengths))
        for s, (engine, variables, _), known in self._each(slices):
            self._screen(engine, known, known < 0, by_leaves=True)
            logs[s], marginals = engine.ask(known)
            firsts = engine.graph.state_starts[variables[:, :1]]
            out[self.starts[s] : self.starts[s + 1]] = marginals[firsts + np.arange(out.shape[1])]
        return logs

    def decode(self, slices: Slices, out: Codes) -> Floats:
        logs = np.zeros(len(self.lengths))
        for s, (engine, variables, _), known in self._each(slices):
            self._screen(engine, known, known < 0)
            hidden = variables[known[variables] < 0]
            logs[s], known[hidden] = engine.explain(hidden.tolist(), known)
            out[self.starts[s] : self.starts[s + 1]] = known[variables]
        return logs

    def counts(self, slices: Slices) -> tuple[float, Floats, Floats]:
        split = len(slices.first.graph.values)
        log_likelihood = 0.0
        counts = np.zeros(split + len(slices.later.graph.values))
        for _, copies, known in self._by_length(slices):
            hardest = known[(known < 0).sum(axis=1).argmax()]
            self._screen(copies.engine, hardest, hardest < 0)
            logs, expected = copies.engine.counts(known.T)
            log_likelihood += logs.sum()
            counts += np.bincount(copies.sources, expected, len(counts))
        return log_likelihood, counts[:split], counts[split:]

    def _screen(self, engine: Engine, known: Codes, wanted: Bools, by_leaves: bool = False) -> None:
        """Refuse a hopeless case. For marginals, the engine may take each hidden leaf apart."""
        if not self.doubtful or _clique_entries(engine, known, wanted) <= _HOPELESS:
            return
        leaves = engine.planner.sinks(~engine.planner.relevant(known >= 0))
        parts = (_clique_entries(engine, known, np.arange(len(known)) == v) for v in leaves[::-1])
        if not (by_leaves and len(leaves)) or any(cost > _HOPELESS for cost in accumulate(parts)):
            raise TooLarge("the unrolled network is too wide")

    def _each(self, slices: Slices) -> Iterator[tuple[int, _Copies, Codes]]:
        """Each sequence that has steps, with its graph and its case."""
        with progress.task("sequences", len(self.lengths)) as advance:
            for sequences, copies, known in self._by_length(slices):
                for s, case in zip(sequences.tolist(), known):
                    yield s, copies, case
                    advance()

    def _by_length(self, slices: Slices) -> Iterator[tuple[Ints, _Copies, Codes]]:
        """For each length: the sequences, the graph with the slices' numbers, and their cases."""
        values = np.concatenate([slices.first.graph.values, slices.later.graph.values])
        for length in np.unique(self.lengths[self.lengths > 0])[::-1].tolist():  # any refusal first
            if length not in self._copies:
                self._copies[length] = _unroll(slices, length)
            engine, variables, sources = self._copies[length]
            sequences = np.flatnonzero(self.lengths == length)
            known = np.full((len(sequences), len(engine.graph)), MISSING, np.int16)
            known[:, variables] = self.codes.T[self.starts[sequences, None] + np.arange(length)]
            yield sequences, _Copies(engine.with_values(values[sources]), variables, sources), known


def _clique_entries(engine: Engine, known: Codes, wanted: Bools) -> float:
    """The cost of a question about these variables, from a brief search for an order."""
    graph = engine.graph
    active = engine.planner.relevant(wanted | (known >= 0))
    possible = np.add.reduceat(engine.possible_states(known, None), graph.state_starts[:-1])
    hidden = active & (known < 0)
    widths = np.where(hidden & (hidden.cumsum() <= _SCREENED), possible, 1)
    stages = np.full(len(known), SUM)
    greedy = find_order(graph, active, widths, stages, uses=0).entries
    if greedy < _BRIEF:
        return greedy
    return find_order(graph, active, widths, stages, uses=_BRIEF / min(greedy, 1e75)).entries


def _unroll(slices: Slices, steps: int) -> _Copies:
    """The first slice, then copies of the later one, whose stand-ins become the step before."""
    first, later = slices.first.graph, slices.later.graph
    slices.later.afford(
        steps * (_BYTES_PER_VALUE * len(later.values) + _BYTES_PER_LINK * len(later.scopes))
    )
    own = np.ones(len(later), np.bool_)
    own[slices.stand_ins] = False
    bases = np.concatenate([[0], len(first) + own.sum() * np.arange(steps - 1)])[:, None]
    numbers = bases[1:] + own.cumsum() - 1  # of each later step's variables
    numbers[:, slices.stand_ins] = bases[:-1] + slices.carried

    def tiled(at_first: Ints, at_later: Ints) -> Ints:
        return np.concatenate([at_first, np.tile(at_later, steps - 1)])

    links, entries = np.diff(later.scope_starts), np.diff(later.value_starts)
    copied = len(first.values) + np.flatnonzero(own.repeat(entries))
    sources = tiled(np.arange(len(first.values)), copied)
    graph = FactorGraph(
        tiled(first.sizes, later.sizes[own]),
        offsets(tiled(np.diff(first.scope_starts), links[own])),
        np.concatenate([first.scopes, numbers[:, later.scopes[own.repeat(links)]].ravel()]),
        offsets(tiled(np.diff(first.value_starts), entries[own])),
        np.empty(len(sources)),
        directed=True,
    )
    return _Copies(Engine(graph), bases + np.arange(len(slices.sizes)), sources)
