"""Murphy's interface algorithm: exact messages over the hidden interface, a slice at a time."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from beliefnet.core import text
from beliefnet.core.arrays import log
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import MISSING, Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact.engine import Engine
from beliefnet.temporal.dynamic.two_slice import Slices

_MOST_STATES = 1 << 24  # in a message
_TIER = 230.0  # entries of a message whose logs differ by less than this can be floats together
_FAINT = 1e-280  # a posterior below this may have lost its precision
# Each pattern of gaps has an engine. They are kept up to this number, and these values in all.
_KEPT_ENGINES = 1000
_KEPT_VALUES = 1 << 22


class Message(NamedTuple):
    """What the steps so far say about the next."""

    observed: Codes | None = None
    """The interface's codes at the latest step; None before the first."""
    logs: Floats = np.zeros(1)
    """The log posterior of the rest of the interface, its last variable fastest."""


class PosedStep(NamedTuple):
    """A slice with two more factors: over the hidden interface one step back, and now."""

    engine: Engine
    case: Codes
    size: int
    """The entries of the last factor."""
    shift: float
    """What to add to a log evidence, since the stand-ins' uniform tables are none."""


class InterfaceFilter:
    """Passes messages, and refuses a step that is past these limits before it takes the memory."""

    def __init__(self, slices: Slices, states: int = _MOST_STATES, products: float = math.inf):
        self.slices = slices
        self.most_states, self.most_products = states, products
        self._engines: dict[tuple[object, ...], Engine] = {}
        self._first_states = _states_of_entries(slices, slices.first.graph)
        self._later_states = _states_of_entries(slices, slices.later.graph)
        self._shift = float(np.log(slices.sizes[slices.carried]).sum())

    def afford(self, states: float) -> None:
        if states > self.most_states:
            raise TooLarge(
                f"exact inference would carry a joint distribution with {text.count(states)} "
                f"states, and the limit is {self.most_states:,}"
            )

    def forward(self, message: Message, known: Codes) -> tuple[float, Floats, Message]:
        """A step's log evidence, the posterior of each of its factors, and the next message."""
        step = self.posed(message, known)
        total, families, logs = _propagate(step, message.logs, np.zeros(step.size))
        if total == -np.inf:
            return total, families, message
        # States too faint for a float beside the others are asked for again, alone.
        while np.isinf(logs).any():
            faint = np.isinf(logs)
            rest, _, found = _propagate(step, message.logs, np.where(faint, 0.0, -np.inf))
            if rest == -np.inf:
                break
            logs = np.where(faint, found, logs)
        return total + step.shift, families, Message(known[self.slices.carried], logs - total)

    def backward(
        self, before: Message, known: Codes, after: Message, belief: Floats
    ) -> tuple[Floats, Floats]:
        """From the smoothed `belief` in a step's interface, and the messages on both sides of it:
        the posterior of each of its factors, and the belief one step back.
        """
        step = self.posed(before, known)
        ratio = log(belief) - np.where(belief > 0, after.logs, 0)
        families = _propagate(step, before.logs, ratio)[1]
        return families, families[-step.size - len(before.logs) : -step.size]

    def marginals(self, families: Floats, is_first: bool) -> Floats:
        states = self._first_states if is_first else self._later_states
        return np.asarray(np.bincount(states, families[: len(states)]), np.float64)

    def posed(self, message: Message, known: Codes) -> PosedStep:
        slices = self.slices
        is_first = message.observed is None
        graph = slices.first.graph if is_first else slices.later.graph
        case = np.full(len(graph), MISSING, np.int16)
        case[: len(known)] = known
        before = []
        if message.observed is not None:
            case[slices.stand_ins] = message.observed
            before = slices.stand_ins[message.observed < 0].tolist()
        after = slices.carried[known[slices.carried] < 0].tolist()
        key = (is_first, *before, None, *after)
        if key not in self._engines:
            engine = self._engine(graph, before, after, case)
            if len(self._engines) > min(_KEPT_ENGINES, _KEPT_VALUES / len(engine.graph.values)):
                self._engines.clear()
            self._engines[key] = engine
        size = math.prod(graph.sizes[after].tolist())
        return PosedStep(self._engines[key], case, size, 0.0 if is_first else self._shift)

    def _engine(
        self, graph: FactorGraph, before: list[int], after: list[int], case: Codes
    ) -> Engine:
        self.afford(math.prod(graph.sizes[after].tolist()))
        engine = Engine(_extended(graph, [before, after]))
        if math.prod(graph.sizes[case < 0].tolist()) > self.most_products:
            draft = engine.draft(engine.planner.goal("counts"), case)
            if draft and draft.products > self.most_products:
                raise TooLarge("a step of exact inference would take too long")
        return engine


def _states_of_entries(slices: Slices, graph: FactorGraph) -> Ints:
    """For each entry of the variables' own factors, the state that it gives, among all states."""
    firsts = slices.state_starts
    own = (firsts[v] + np.arange(graph.table(v).size) % k for v, k in enumerate(slices.sizes))
    return np.concatenate(list(own))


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


def _propagate(step: PosedStep, before: Floats, after: Floats) -> tuple[float, Floats, Floats]:
    """With these log weights on the interface one step back and now: the log evidence, every
    factor's posterior, and the log evidence with each state of the present interface.
    """
    values = step.engine.graph.values
    total = -np.inf
    families = np.zeros(len(values))
    logs = np.full(len(after), -np.inf)
    for (scale_before, early), (scale_after, late) in product(_tiers(before), _tiers(after)):
        weighted = np.concatenate([values[: -len(early) - len(late)], early, late])
        found, part = step.engine.with_values(weighted).families(step.case)
        found += scale_before + scale_after
        if found == -np.inf:
            continue
        now = part[-len(after) :]
        here = log(np.where(now > _FAINT, now, 0.0)) + found
        if total == -np.inf:
            total, families, logs = found, part, here
        else:
            both = np.logaddexp(total, found)
            families = families * np.exp(total - both) + part * np.exp(found - both)
            total, logs = both, np.logaddexp(logs, here)
    return float(total), families, logs


def _tiers(logs: Floats) -> Iterator[tuple[float, Floats]]:
    """A message as a sum of parts, each a log scale and floats that are far from underflow."""
    top = logs.max()
    while top > -np.inf:
        near = logs > top - _TIER
        yield top, np.exp(np.where(near, logs - top, -np.inf))
        logs = np.where(near, -np.inf, logs)
        top = logs.max()
