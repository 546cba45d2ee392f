"""A narrow dynamic network run as an HMM, whose numbers the engine computes from the slices.

The HMM's state is the joint state of the core: the interface variables that are ever hidden, their
children in the next step, and the ancestors of those. The other variables are its emissions; they
may also depend on what is always observed one step back.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from beliefnet.core import graph, threads
from beliefnet.core.grouping import group_rows
from beliefnet.core.types import MISSING, Bools, Codes, Floats, Ints
from beliefnet.inference.exact.engine import Engine
from beliefnet.temporal.dynamic.slices import (
    Slices,
    beginnings,
    entries_of,
    one_step_back,
    parents_in,
)  # fmt: skip
from beliefnet.temporal.hmm.chain import Chain
from beliefnet.temporal.hmm.recursions import Evidence, sum_by

_NARROW = 256  # states of the core
_CELLS = 1 << 22  # in the arrays for one call of the engine


def narrow_core(slices: Slices, always: Bools) -> Ints | None:
    """The core, if it has few states or its transitions are hardly more than the tables."""
    count, carried = len(slices.sizes), slices.carried.tolist()
    parents = parents_in(slices.later.graph)
    children = graph.children_of(parents)
    # Auxiliary variables pass a dependence on to the variable that they belong to.
    onward = [below if v >= count else [] for v, below in enumerate(children)]
    hidden = [count + i for i, v in enumerate(carried) if not always[v]]
    for i, v in enumerate(carried):
        parents[count + i] = [v]
    core = sorted(v for v in graph.reachable(parents, graph.reachable(onward, hidden)) if v < count)
    size = math.prod(slices.sizes[core].tolist())
    narrow = size <= _NARROW or size**2 <= 4 * len(slices.later.graph.values)
    return np.array(core, np.int64) if narrow else None


class Lowered:
    """Inference on some sequences, for any numbers in the slices."""

    def __init__(self, slices: Slices, core: Ints, codes: Codes, starts: Ints) -> None:
        self.core, self.codes, self.starts, self.count = core, codes, starts, len(codes)
        shape = slices.sizes[core].tolist()
        self.size = math.prod(shape)
        self.states = np.indices(shape, np.int16).reshape(len(core), self.size)
        # A row is a step's codes, the earlier ones that its emission needs, and if it is first.
        earlier = one_step_back(codes[slices.carried], starts)
        earlier[np.isin(slices.carried, core) & (codes[slices.carried] < 0).any(axis=1)] = MISSING
        steps = np.vstack([codes, earlier, beginnings(starts)], dtype=np.int16)
        firsts, index = group_rows(steps, by_gaps=False)
        self.rows, self.opening = steps[:-1].take(firsts, axis=1), steps[-1, firsts] == 1
        self.index = index.astype(np.int32)
        self.owned = entries_of(slices.later.graph, core.tolist(), len(self.rows))
        self.linked = np.isin(slices.carried, core)

    def _cases(
        self, slices: Slices, rows: Ints
    ) -> Iterator[tuple[Engine, Codes, Ints, Ints, Floats]]:
        """These rows with each state of the core that they allow.

        Yields the engine, its codes, their positions in `rows`, their states, and what turns
        their log evidence into the log-likelihood of the state.
        """
        for opening in (True, False):
            among = np.flatnonzero(self.opening[rows] == opening)
            engine = slices.first if opening else self._cut(slices)
            for block in threads.slices(len(among), 1 + _CELLS // (self.size * len(self.rows))):
                part = self.rows[: self.count if opening else None].take(rows[among[block]], axis=1)
                allowed = np.ones((part.shape[1], self.size), np.bool_)
                for seen, states in zip(part[self.core, :, None], self.states):
                    allowed &= (seen < 0) | (seen == states)
                places, states = np.nonzero(allowed)
                codes = part.take(places, axis=1)
                codes[self.core] = self.states[:, states]
                extra = np.full(len(places), math.log(self.size))  # the start is uniform too
                extra += 0 if opening else slices.stand_in_logs(codes[self.count :])
                yield engine, codes, among[block][places], states, extra

    def _cut(self, slices: Slices) -> Engine:
        """The later slice with a uniform core, which leaves only the emissions."""
        factors = slices.later.graph
        values = factors.values.copy()
        values[self.owned] = (1 / factors.sizes).repeat(np.diff(factors.value_starts))[self.owned]
        return slices.later.with_values(values)

    def _chain(self, slices: Slices) -> Chain:
        codes = self._pairs(slices)
        logs = slices.later.marginals(codes, ())[0] + slices.stand_in_logs(codes[self.count :])
        return Chain(np.full(self.size, 1 / self.size), np.exp(logs).reshape(self.size, self.size))

    def _pairs(self, slices: Slices) -> Codes:
        """Codes for every state of the core one step back, followed by every state."""
        codes = np.full((len(self.rows), self.size**2), MISSING, np.int16)
        codes[self.core] = np.tile(self.states, self.size)
        earlier = self.states[np.searchsorted(self.core, slices.carried[self.linked])]
        codes[self.count + np.flatnonzero(self.linked)] = earlier.repeat(self.size, axis=1)
        return codes

    def _evidence(self, slices: Slices, best: bool = False) -> Evidence:
        logs = np.full((len(self.opening), self.size), -np.inf)
        for engine, codes, rows, states, extra in self._cases(slices, np.arange(len(logs))):
            found = engine.best(codes, range(self.count)) if best else engine.marginals(codes, ())
            logs[rows, states] = found[0] + extra
        return Evidence(logs.__getitem__, len(logs), self.size, self.index, self.starts)

    def log_likelihoods(self, slices: Slices) -> Floats:
        return self._chain(slices).filter(self._evidence(slices))

    def filter(self, slices: Slices, out: Floats) -> Floats:
        return self._marginals(slices, self._chain(slices).filter, out)

    def smooth(self, slices: Slices, out: Floats) -> Floats:
        return self._marginals(slices, self._chain(slices).smooth, out)

    def _marginals(self, slices: Slices, method: Callable[..., Floats], out: Floats) -> Floats:
        """Fill the columns of `out`, of shape (steps, all states), where a variable is hidden."""
        beliefs, places = np.empty((len(self.index), self.size)), slices.state_starts
        logs = method(self._evidence(slices), beliefs)
        for v, states in zip(self.core, self.states):
            out[:, places[v] : places[v + 1]] = beliefs @ (
                states[:, None] == np.arange(slices.sizes[v])
            )
        gaps = self.rows[: self.count] < 0
        gaps[self.core] = False
        wanted = np.flatnonzero(gaps.any(axis=1))
        columns = np.flatnonzero(gaps.any(axis=1).repeat(slices.sizes))
        steps = np.flatnonzero(gaps.any(axis=0).take(self.index))
        steps = steps[np.argsort(self.index[steps], kind="stable")]
        for block in threads.slices(len(steps), 1 + _CELLS // (self.size * len(columns) + 1)):
            rows, inverse = np.unique(self.index[steps[block]], return_inverse=True)
            given = np.zeros((len(rows), self.size, len(columns)))
            for engine, codes, at, states, _ in self._cases(slices, rows.astype(np.int64)):
                given[at, states] = np.nan_to_num(engine.marginals(codes, wanted.tolist())[1].T)
            mixed = np.einsum("ts,tsc->tc", beliefs[steps[block]], given[inverse])
            out[np.ix_(steps[block], columns)] = mixed
        return logs

    def decode(self, slices: Slices, out: Codes) -> Floats:
        """Fill `out`, of shape (steps, variables), with the most probable trajectories."""
        path = np.empty(len(self.index), np.int64)
        logs = self._chain(slices).decode(self._evidence(slices, best=True), path)
        codes = self.rows.take(self.index, axis=1)
        codes[self.core] = self.states[:, path]
        first = self.opening[self.index]
        out[first] = slices.first.best(codes[: self.count, first])[1].T
        out[~first] = self._cut(slices).best(codes[:, ~first], range(self.count))[1][: self.count].T
        return logs

    def counts(self, slices: Slices) -> tuple[float, Floats, Floats]:
        """The log-likelihood, and the expected counts for the values of each slice."""
        beliefs = np.empty((len(self.index), self.size))
        logs, moves = self._chain(slices).expect(self._evidence(slices), beliefs)
        first, later = (np.zeros(len(e.graph.values)) for e in (slices.first, slices.later))
        if logs.sum() > -np.inf:
            weights = sum_by(self.index, beliefs, len(self.opening))
            for engine, codes, rows, states, _ in self._cases(slices, np.arange(len(weights))):
                total = first if engine is slices.first else later
                total += engine.counts(codes, weights[rows, states])[1]
            later[self.owned] = slices.later.counts(self._pairs(slices), moves.ravel())[1][
                self.owned
            ]
        return float(logs.sum()), first, later
