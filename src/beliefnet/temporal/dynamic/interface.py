"""Exact messages over the hidden part of the interface, passed through one slice at a time."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from beliefnet.core import progress
from beliefnet.core.arrays import log
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import MISSING, Codes, Floats
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact.engine import Engine
from beliefnet.temporal.dynamic.slices import Slices

MOST_STATES = 1 << 24  # in a message

_TIER = 230.0  # entries of a message whose logs differ by less than this can be floats together
_FAINT = 1e-280
_KEPT_ENGINES, _KEPT_VALUES = 1000, 1 << 22


class Message(NamedTuple):
    """What the steps so far say about the next."""

    observed: Codes | None = None
    """The interface's codes at the latest step; None before the first."""
    logs: Floats = np.zeros(1)
    """The log posterior of the rest of the interface, its last variable fastest."""


class Passer:
    """Passes messages, and refuses a step that is past these limits before it takes the memory."""

    def __init__(self, slices: Slices, states: int = MOST_STATES, products: float = math.inf):
        self.slices, self.states, self.products = slices, states, products
        self._engines: dict[tuple[object, ...], Engine] = {}
        self._owners = [
            np.concatenate(
                [
                    slices.state_starts[v] + np.arange(engine.graph.table(v).size) % size
                    for v, size in enumerate(slices.sizes)
                ]
            )
            for engine in (slices.first, slices.later)
        ]

    def forward(self, message: Message, known: Codes) -> tuple[float, Floats, Message]:
        """A step's log evidence, the posterior of each of its factors, and the next message."""
        engine, case, size = self.posed(message, known)
        wanted = np.zeros(size)
        total, families, logs = self._weighted(engine, case, message.logs, wanted)
        # States too faint for a float beside the others are asked for again, alone.
        while total > -np.inf and (faint := (logs == -np.inf) & (wanted == 0)).any():
            if (found := self._weighted(engine, case, message.logs, wanted := log(1.0 * faint)))[
                0
            ] == -np.inf:
                break
            logs = np.where(faint, found[2], logs)
        onward = Message(known[self.slices.carried], logs - total) if total > -np.inf else message
        if message.observed is not None:  # the stand-ins' uniform tables are no evidence
            total += np.log(self.slices.sizes[self.slices.carried]).sum()
        return float(total), families, onward

    def messages(self, codes: Codes) -> Iterator[tuple[float, Message]]:
        """The log evidence of each step of one sequence, and the message after it."""
        message = Message()
        with progress.task("forwards", codes.shape[1]) as advance:
            for known in codes.T:
                log_evidence, _, message = self.forward(message, known)
                yield log_evidence, message
                advance()

    def smooth(self, codes: Codes) -> tuple[float, Iterator[tuple[int, Floats]]]:
        """One sequence's log-likelihood; and from its end, each step's factors' posteriors."""
        sizes = np.where(
            codes[self.slices.carried].T < 0, self.slices.sizes[self.slices.carried], 1
        )
        self.slices.later.afford(8 * sizes.prod(axis=1, dtype=float).sum())
        logs, messages = zip((0.0, Message()), *self.messages(codes))
        return sum(logs), self._backward(messages, codes) if sum(logs) > -np.inf else iter(())

    def _backward(self, messages: Sequence[Message], codes: Codes) -> Iterator[tuple[int, Floats]]:
        belief = np.exp(messages[-1].logs)
        with progress.task("backwards", codes.shape[1]) as advance:
            for t in reversed(range(codes.shape[1])):
                engine, case, size = self.posed(messages[t], codes[:, t])
                ratio = log(belief) - np.where(belief > 0, messages[t + 1].logs, 0)
                families = self._weighted(engine, case, messages[t].logs, ratio)[1]
                belief = families[-size - len(messages[t].logs) : -size]
                yield t, families
                advance()

    def marginals(self, families: Floats, opening: bool) -> Floats:
        owners = self._owners[not opening]
        return np.asarray(np.bincount(owners, families[: len(owners)]), np.float64)

    def _weighted(
        self, engine: Engine, case: Codes, before: Floats, after: Floats
    ) -> tuple[float, Floats, Floats]:
        """With these log weights on the interface one step back and now: the log evidence, every
        factor's posterior, and the log evidence with each state of the present interface.
        """
        own = engine.graph.values[: -len(before) - len(after)]
        total, families = -np.inf, np.zeros(len(engine.graph.values))
        logs = np.full(len(after), -np.inf)
        for (early, weights), (late, others) in product(_tiers(before), _tiers(after)):
            found, part = engine.with_values(np.concatenate([own, weights, others])).families(case)
            if (found := found + early + late) > -np.inf:
                total, earlier = np.logaddexp(total, found), total
                families = families * np.exp(earlier - total) + part * np.exp(found - total)
                now = part[-len(after) :]
                here = log(now * (now > _FAINT)) + found
                logs = here if earlier == -np.inf else np.logaddexp(logs, here)
        return total, families, logs

    def posed(self, message: Message, known: Codes) -> tuple[Engine, Codes, int]:
        """The slice with a factor over each hidden interface, the case, and the second's size."""
        slices, count, earlier = self.slices, len(known), message.observed
        graph = (slices.first if earlier is None else slices.later).graph
        case, before = np.full(len(graph), MISSING, np.int16), []
        case[:count] = known
        if earlier is not None:
            case[count : count + len(earlier)] = earlier
            before = (count + np.flatnonzero(earlier < 0)).tolist()
        after = slices.carried[known[slices.carried] < 0].tolist()
        size, key = math.prod(graph.sizes[after].tolist()), (id(graph), *before, None, *after)
        if key not in self._engines:
            if size > self.states:
                raise TooLarge(
                    f"exact inference would carry a joint distribution of {len(after)} variables "
                    f"with {size:,} states, and the limit is {self.states:,}"
                )
            engine = Engine(_extended(graph, [before, after]))
            if math.prod(graph.sizes[case < 0].tolist()) > self.products:
                draft = engine.draft(engine.planner.goal("counts"), case)
                if draft and draft.products > self.products:
                    raise TooLarge("a step of exact inference would take too long")
            if len(self._engines) > min(_KEPT_ENGINES, _KEPT_VALUES / len(engine.graph.values)):
                self._engines.clear()
            self._engines[key] = engine
        return self._engines[key], case, size


def _extended(graph: FactorGraph, scopes: list[list[int]]) -> FactorGraph:
    """With a factor of ones over each scope; an empty scope gets a constant."""
    entries = [math.prod(graph.sizes[scope].tolist()) for scope in scopes]
    return FactorGraph(
        graph.sizes,
        np.append(graph.scope_starts, graph.scope_starts[-1] + np.cumsum([*map(len, scopes)])),
        np.concatenate([graph.scopes, *(np.array(scope, np.int64) for scope in scopes)]),
        np.append(graph.value_starts, graph.value_starts[-1] + np.cumsum(entries)),
        np.concatenate([graph.values, np.ones(sum(entries))]),
        directed=False,
    )


def _tiers(logs: Floats) -> Iterator[tuple[float, Floats]]:
    """A message as a sum of parts, each a log scale and floats that are far from underflow."""
    while (top := logs.max()) > -np.inf:
        near = logs > top - _TIER
        yield top, np.exp(np.where(near, logs - top, -np.inf))
        logs = np.where(near, -np.inf, logs)
