"""A narrow dynamic network run as an HMM, whose numbers the engine computes from the slices.

The HMM's state is the joint state of the core: the interface variables that are ever hidden, their
children in the next step, and the ancestors of those. The other variables are its emissions; they
may also depend on what is always observed one step back.
"""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.core import graph, threads
from beliefnet.core.grouping import group_rows
from beliefnet.core.types import MISSING, Codes, Floats, Ints
from beliefnet.inference.exact.engine import Engine
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.two_slice import Slices
from beliefnet.temporal.hmm.chain import Chain, Evidence, sum_by

_NARROW = 256  # states of the core; a step of the HMM costs their square
_CELLS = 1 << 22  # in the arrays for one call of the engine


def narrow_core(slices: Slices, batch: StepCodes) -> Ints | None:
    """The core, if it has few states or its transitions are hardly more than the tables."""
    count = len(slices.sizes)
    gappy = batch.codes.min(axis=1, initial=0) < 0
    hidden = set(slices.stand_ins[gappy[slices.carried]].tolist())
    children = [v for v in range(count) if not hidden.isdisjoint(slices.parents[v])]
    # A stand-in draws its own variable into the core.
    parents = [*slices.parents[:count], *slices.carried[:, None].tolist()]
    core = sorted(v for v in graph.reachable(parents, children) if v < count)
    size = math.prod(slices.sizes[core].tolist())
    narrow = size <= _NARROW or size**2 <= 4 * len(slices.later.graph.values)
    return np.array(core, np.int64) if narrow else None


class _Emissions(NamedTuple):
    """Pairs of a row and a state of the core that it allows, as a batch for an engine."""

    engine: Engine
    codes: Codes
    rows: Ints
    states: Ints
    shifts: Floats
    """What turns a pair's log evidence into the log-likelihood of the state."""


class AsHMM:
    """A `Route` that also filters and predicts. Like steps share a *row* of likelihoods."""

    def __init__(self, slices: Slices, core: Ints, batch: StepCodes) -> None:
        self.core, self.starts = core, batch.layout.starts
        self.count = len(slices.sizes)
        shape = slices.sizes[core].tolist()
        self.size = math.prod(shape)
        self.states = np.indices(shape, np.int16).reshape(len(core), self.size)
        """The code of each variable of the core, in each state of the HMM."""
        in_core = np.zeros(len(slices.parents), np.bool_)
        in_core[core] = True
        self.owned = np.flatnonzero(in_core[slices.owners])
        """The values of the later slice that make up the transitions."""
        self.linked = in_core[slices.carried]

        # A row is a step's codes, the earlier ones that its emission needs, and if it is first.
        earlier = batch.one_step_back(slices.carried)
        earlier[self.linked & (batch.codes[slices.carried] < 0).any(axis=1)] = MISSING
        self._group(np.vstack([batch.codes, earlier, batch.layout.first_steps], dtype=np.int16))

    def _group(self, steps: Codes) -> None:
        firsts, index = group_rows(steps, by_gaps=False)
        self.rows = steps[:-1].take(firsts, axis=1)
        self.is_first = steps[-1, firsts] == 1
        self.index = index.astype(np.int32)

    def log_likelihoods(self, slices: Slices) -> Floats:
        return self._chain(slices).filter(self._evidence(slices))

    def filter(self, slices: Slices, out: Floats) -> Floats:
        beliefs = np.empty((len(self.index), self.size))
        logs = self._chain(slices).filter(self._evidence(slices), beliefs)
        self._marginals(slices, beliefs, out)
        return logs

    def smooth(self, slices: Slices, out: Floats) -> Floats:
        beliefs = np.empty((len(self.index), self.size))
        logs = self._chain(slices).smooth(self._evidence(slices), beliefs)
        self._marginals(slices, beliefs, out)
        return logs

    def predict(self, slices: Slices, out: Floats) -> Floats:
        """The filtered core moves on one step, and emits as if that step observed nothing."""
        chain, filtered = self._chain(slices), np.empty((len(self.index), self.size))
        logs = chain.filter(self._evidence(slices), filtered)
        beliefs = np.roll(filtered, 1, axis=0) @ chain.transition
        at_first = np.full((self.count, self.size), MISSING, np.int16)
        at_first[self.core] = self.states
        beliefs[self.is_first[self.index]] = np.exp(slices.first.marginals(at_first, ())[0])

        steps = np.vstack([self.rows, self.is_first], dtype=np.int16).take(self.index, axis=1)
        steps[: self.count] = MISSING
        blank = copy.copy(self)
        blank._group(steps)
        blank._marginals(slices, beliefs, out)
        return logs

    def decode(self, slices: Slices, out: Codes) -> Floats:
        path = np.empty(len(self.index), np.int64)
        logs = self._chain(slices).decode(self._evidence(slices, best=True), path)
        codes = self.rows.take(self.index, axis=1)
        codes[self.core] = self.states[:, path]
        first = self.is_first[self.index]
        out[first] = slices.first.best(codes[: self.count, first])[1].T
        later = self._emitter(slices).best(codes[:, ~first], range(self.count))[1]
        out[~first] = later[: self.count].T
        return logs

    def counts(self, slices: Slices) -> tuple[float, Floats, Floats]:
        beliefs = np.empty((len(self.index), self.size))
        logs, transitions = self._chain(slices).expect(self._evidence(slices), beliefs)
        first, later = (np.zeros(len(e.graph.values)) for e in (slices.first, slices.later))
        if logs.sum() > -np.inf:
            weights = sum_by(self.index, beliefs, len(self.is_first))
            for pairs in self._emissions(slices, np.arange(len(weights))):
                total = first if pairs.engine is slices.first else later
                total += pairs.engine.counts(pairs.codes, weights[pairs.rows, pairs.states])[1]
            moved = slices.later.counts(self._transitions(slices), transitions.ravel())[1]
            later[self.owned] = moved[self.owned]
        return float(logs.sum()), first, later

    def _chain(self, slices: Slices) -> Chain:
        """It starts uniformly: the first slice is all in the likelihoods of the first step."""
        codes = self._transitions(slices)
        logs = slices.later.marginals(codes, ())[0] + slices.stand_in_logs(codes[self.count :])
        return Chain(np.full(self.size, 1 / self.size), np.exp(logs).reshape(self.size, self.size))

    def _transitions(self, slices: Slices) -> Codes:
        """Codes for every state of the core one step back, followed by every state."""
        codes = np.full((len(self.rows), self.size**2), MISSING, np.int16)
        codes[self.core] = np.tile(self.states, self.size)
        earlier = self.states[np.searchsorted(self.core, slices.carried[self.linked])]
        codes[slices.stand_ins[self.linked]] = earlier.repeat(self.size, axis=1)
        return codes

    def _evidence(self, slices: Slices, best: bool = False) -> Evidence:
        """Each row's likelihoods, with its gaps summed out or else at their `best`."""
        logs = np.full((len(self.is_first), self.size), -np.inf)
        for engine, codes, rows, states, shifts in self._emissions(slices, np.arange(len(logs))):
            found = engine.best(codes, range(self.count)) if best else engine.marginals(codes, ())
            logs[rows, states] = found[0] + shifts
        return Evidence.of(logs, self.index, self.starts)

    def _emissions(self, slices: Slices, rows: Ints) -> Iterator[_Emissions]:
        """The pairs of these rows, which are numbered by their positions here."""
        for is_first in (True, False):
            among = np.flatnonzero(self.is_first[rows] == is_first)
            engine = slices.first if is_first else self._emitter(slices)
            known = self.rows[: self.count] if is_first else self.rows
            for block in threads.slices(len(among), 1 + _CELLS // (self.size * len(self.rows))):
                part = known.take(rows[among[block]], axis=1)
                allowed = np.ones((part.shape[1], self.size), np.bool_)
                for seen, states in zip(part[self.core, :, None], self.states):
                    allowed &= (seen < 0) | (seen == states)
                places, states = np.nonzero(allowed)
                codes = part.take(places, axis=1)
                codes[self.core] = self.states[:, states]
                # This takes back the chain's uniform start, or the emitter's uniform core.
                shifts = np.full(len(places), math.log(self.size))
                if not is_first:
                    shifts += slices.stand_in_logs(codes[self.count :])
                yield _Emissions(engine, codes, among[block][places], states, shifts)

    def _emitter(self, slices: Slices) -> Engine:
        """The later slice with a uniform core, which leaves only the emissions."""
        factors = slices.later.graph
        values = factors.values.copy()
        values[self.owned] = (1 / factors.sizes).repeat(np.diff(factors.value_starts))[self.owned]
        return slices.later.with_values(values)

    def _marginals(self, slices: Slices, beliefs: Floats, out: Floats) -> None:
        """Fill `out` for the core and the gaps, from each step's belief in the HMM's states."""
        for v, states in zip(self.core, self.states):
            start, end = slices.state_starts[v : v + 2]
            out[:, start:end] = beliefs @ (states[:, None] == np.arange(end - start))

        # A hidden emission is a mixture, over the states of the core.
        gaps = self.rows[: self.count] < 0
        gaps[self.core] = False
        wanted = np.flatnonzero(gaps.any(axis=1)).tolist()
        columns = np.flatnonzero(gaps.any(axis=1).repeat(slices.sizes))
        steps = np.flatnonzero(gaps.any(axis=0).take(self.index))
        steps = steps[np.argsort(self.index[steps], kind="stable")]
        for block in threads.slices(len(steps), 1 + _CELLS // (self.size * len(columns) + 1)):
            rows, inverse = np.unique(self.index[steps[block]], return_inverse=True)
            given = np.zeros((len(rows), self.size, len(columns)))
            for pairs in self._emissions(slices, rows.astype(np.int64)):
                found = pairs.engine.marginals(pairs.codes, wanted)[1]
                given[pairs.rows, pairs.states] = np.nan_to_num(found.T)
            mixed = np.einsum("ts,tsc->tc", beliefs[steps[block]], given[inverse])
            out[np.ix_(steps[block], columns)] = mixed
