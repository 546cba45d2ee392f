"""Dynamic networks whose interface is too wide to run as an HMM.

Where few of its variables are hidden at a time, the engine takes the whole unrolled network, and
slices away all that is observed. Otherwise messages pass through one slice at a time.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from beliefnet.core import progress
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import MISSING, Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact.engine import Engine
from beliefnet.temporal.dynamic import trajectory
from beliefnet.temporal.dynamic.interface import Passer
from beliefnet.temporal.dynamic.slices import Slices

_DENSE = 256, 1 << 16  # states of the hidden interface, on average and at most
_BYTES_PER_VALUE, _BYTES_PER_LINK = 32, 400  # what planning takes, before it knows the cliques


@dataclass(frozen=True)
class _Copies:
    """The graph over some number of steps."""

    engine: Engine
    variables: Ints
    """Shape (steps, the model's variables): their numbers in this graph."""
    sources: Ints
    """For each value, its place in the values of the two slices, laid end to end."""


def _unroll(slices: Slices, steps: int) -> _Copies:
    first, later, count = slices.first.graph, slices.later.graph, len(slices.sizes)
    slices.later.afford(
        steps * (_BYTES_PER_VALUE * len(later.values) + _BYTES_PER_LINK * len(later.scopes))
    )
    earlier = count + np.arange(len(slices.carried))
    own = np.ones(len(later), np.bool_)
    own[earlier] = False
    bases = np.concatenate([[0], len(first) + own.sum() * np.arange(steps - 1)])[:, None]
    numbers = bases[1:] + own.cumsum() - 1
    numbers[:, earlier] = bases[:-1] + slices.carried

    def tiled(at_first: Ints, at_later: Ints) -> Ints:
        return np.concatenate([at_first, np.tile(at_later, steps - 1)])

    links, entries = np.diff(later.scope_starts), np.diff(later.value_starts)
    sources = tiled(
        np.arange(len(first.values)), len(first.values) + np.flatnonzero(own.repeat(entries))
    )
    graph = FactorGraph(
        tiled(first.sizes, later.sizes[own]),
        offsets(tiled(np.diff(first.scope_starts), links[own])),
        np.concatenate([first.scopes, numbers[:, later.scopes[own.repeat(links)]].ravel()]),
        offsets(tiled(np.diff(first.value_starts), entries[own])),
        np.empty(len(sources)),
        directed=True,
    )
    return _Copies(Engine(graph), bases + np.arange(count), sources)


class Wide:
    """Inference on some sequences, for any numbers in the slices. The methods are `Lowered`'s."""

    def __init__(self, slices: Slices, codes: Codes, starts: Ints) -> None:
        self.codes, self.starts, self.lengths = codes, starts, np.diff(starts)
        states = np.exp2(
            np.minimum(np.log2(slices.sizes[slices.carried]) @ (codes[slices.carried] < 0), 99)
        )
        self.whole = not (states.sum() > _DENSE[0] * len(states) and states.max() <= _DENSE[1])
        self._copies: dict[int, _Copies] = {}

    def log_likelihoods(self, slices: Slices) -> Floats:
        def whole(steps: slice, variables: Ints, engine: Engine, known: Codes) -> float:
            return engine.ask(known, wanted=())[0]

        def stepwise(steps: slice, passer: Passer) -> float:
            return sum(found for found, _ in passer.messages(self.codes[:, steps]))

        return self._each(slices, whole, stepwise)

    def smooth(self, slices: Slices, out: Floats) -> Floats:
        def whole(steps: slice, variables: Ints, engine: Engine, known: Codes) -> float:
            log, marginals = engine.ask(known)
            firsts = engine.graph.state_starts[variables[:, :1]]
            out[steps] = marginals[firsts + np.arange(out.shape[1])]
            return log

        def stepwise(steps: slice, passer: Passer) -> float:
            log, posteriors = passer.smooth(self.codes[:, steps])
            for t, families in posteriors:
                out[steps.start + t] = passer.marginals(families, not t)
            return log

        return self._each(slices, whole, stepwise)

    def decode(self, slices: Slices, out: Codes) -> Floats:
        def whole(steps: slice, variables: Ints, engine: Engine, known: Codes) -> float:
            hidden = variables[known[variables] < 0]
            log, known[hidden] = engine.explain(hidden.tolist(), known)
            out[steps] = known[variables]
            return log

        def stepwise(steps: slice, passer: Passer) -> float:
            return trajectory.decode(passer, self.codes[:, steps], out[steps])

        return self._each(slices, whole, stepwise)

    def counts(self, slices: Slices) -> tuple[float, Floats, Floats]:
        split = len(slices.first.graph.values)
        with self._unless_too_large():
            log, counts = 0.0, np.zeros(split + len(slices.later.graph.values))
            for copies, engine, _, known in self._by_length(slices):
                logs, expected = engine.counts(known.T)
                log += logs.sum()
                counts += np.bincount(copies.sources, expected, len(counts))
        if self.whole:
            return log, counts[:split], counts[split:]
        totals = np.split(np.zeros_like(counts), [split])

        def stepwise(steps: slice, passer: Passer) -> float:
            log, posteriors = passer.smooth(self.codes[:, steps])
            for t, families in posteriors:
                totals[t > 0] += families[: len(totals[t > 0])]
            return log

        return self._stepwise(slices, stepwise).sum(), totals[0], totals[1]

    def _each(
        self,
        slices: Slices,
        whole: Callable[[slice, Ints, Engine, Codes], float],
        stepwise: Callable[[slice, Passer], float],
    ) -> Floats:
        """A number for each sequence, from one function or the other."""
        logs = np.zeros(len(self.lengths))
        with self._unless_too_large(), progress.task("sequences", len(logs)) as advance:
            for copies, engine, among, known in self._by_length(slices):
                for s, case in zip(among.tolist(), known):
                    logs[s] = whole(slice(*self.starts[s : s + 2]), copies.variables, engine, case)
                    advance()
        return logs if self.whole else self._stepwise(slices, stepwise)

    @contextmanager
    def _unless_too_large(self) -> Iterator[None]:
        try:
            yield
        except TooLarge:
            self.whole, self._copies = False, {}

    def _by_length(self, slices: Slices) -> Iterator[tuple[_Copies, Engine, Ints, Codes]]:
        """For each length: the graph, an engine with the numbers, the sequences, their codes."""
        values = np.concatenate([slices.first.graph.values, slices.later.graph.values])
        for length in np.unique(self.lengths[self.lengths > 0]).tolist() if self.whole else ():
            if length not in self._copies:
                self._copies[length] = _unroll(slices, length)
            copies, among = self._copies[length], np.flatnonzero(self.lengths == length)
            known = np.full((len(among), len(copies.engine.graph)), MISSING, np.int16)
            known[:, copies.variables] = self.codes.T[self.starts[among, None] + np.arange(length)]
            yield copies, copies.engine.with_values(values[copies.sources]), among, known

    def _stepwise(self, slices: Slices, run: Callable[[slice, Passer], float]) -> Floats:
        passer = Passer(slices)
        try:
            return np.array(
                [run(slice(a, b), passer) if a < b else 0.0 for a, b in pairwise(self.starts)]
            )
        except TooLarge as error:
            raise TooLarge(
                f"too many variables are hidden together: {error}. `filter` and `forecast` work "
                "at any size, by particles if they must"
            ) from None
