"""Forward-backward and Viterbi over the interface, for sequences too long or dense to unroll."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beliefnet.core import progress
from beliefnet.core.arrays import log
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import Array, Codes, Floats
from beliefnet.inference.exact.buckets import Buckets
from beliefnet.inference.exact.ordering import find_order
from beliefnet.inference.exact.schedule import KEEP, MAXIMISE, SUM
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.tabular.interface import InterfaceFilter, Message, PosedStep
from beliefnet.temporal.dynamic.two_slice import Slices


class SliceBySlice:
    """A `Route`."""

    def __init__(self, batch: StepCodes) -> None:
        self.codes, self.starts = batch.codes, batch.layout.starts

    def log_likelihoods(self, slices: Slices) -> Floats:
        def run(interface: InterfaceFilter, span: slice) -> float:
            return sum(found for found, _ in forward(interface, self.codes[:, span]))

        return self._each(slices, run)

    def smooth(self, slices: Slices, out: Floats) -> Floats:
        def run(interface: InterfaceFilter, span: slice) -> float:
            def keep(t: int, families: Floats) -> None:
                out[span.start + t] = interface.marginals(families, is_first=t == 0)

            return forward_backward(interface, self.codes[:, span], keep)

        return self._each(slices, run)

    def decode(self, slices: Slices, out: Codes) -> Floats:
        return self._each(slices, lambda it, span: viterbi(it, self.codes[:, span], out[span]))

    def counts(self, slices: Slices) -> tuple[float, Floats, Floats]:
        first, later = (np.zeros(len(e.graph.values)) for e in (slices.first, slices.later))

        def add(t: int, families: Floats) -> None:
            total = later if t else first
            total += families[: len(total)]

        logs = self._each(slices, lambda it, span: forward_backward(it, self.codes[:, span], add))
        return float(logs.sum()), first, later

    def _each(self, slices: Slices, run: Callable[[InterfaceFilter, slice], float]) -> Floats:
        interface = InterfaceFilter(slices)
        spans = pairwise(self.starts)
        try:
            interface.afford(slices.hidden_states(self.codes).max(initial=1))
            return np.array([run(interface, slice(a, b)) if a < b else 0.0 for a, b in spans])
        except TooLarge as error:
            raise TooLarge(
                f"too many variables are hidden together: {error}. `filter` and `forecast` work "
                "at any size, by particles if they must"
            ) from None


def forward(interface: InterfaceFilter, codes: Codes) -> Iterator[tuple[float, Message]]:
    """The log evidence of each step of one sequence, and the message after it."""
    message = Message()
    with progress.task("forwards", codes.shape[1]) as advance:
        for known in codes.T:
            log_evidence, _, message = interface.forward(message, known)
            yield log_evidence, message
            advance()


def forward_backward(
    interface: InterfaceFilter, codes: Codes, take: Callable[[int, Floats], None]
) -> float:
    """One sequence's log-likelihood. `take` gets each step, with the posteriors of its factors."""
    interface.slices.later.afford(8 * interface.slices.hidden_states(codes).sum())
    logs, messages = zip((0.0, Message()), *forward(interface, codes))
    if sum(logs) == -np.inf:
        return -np.inf
    belief = np.exp(messages[-1].logs)
    with progress.task("backwards", codes.shape[1]) as advance:
        for t in reversed(range(codes.shape[1])):
            families, belief = interface.backward(messages[t], codes[:, t], messages[t + 1], belief)
            take(t, families)
            advance()
    return sum(logs)


class _BackPointer(NamedTuple):
    variable: int
    others: list[int]
    states: Array
    """The variable's best state, with an axis for each of the others."""


def viterbi(interface: InterfaceFilter, codes: Codes, out: Codes) -> float:
    """Fill `out`, of shape (steps, variables), for one sequence. Returns its log probability."""
    slices = interface.slices
    count, steps = codes.shape
    message = Message()
    total = 0.0
    history = []
    with progress.task("decoding", steps) as advance:
        for t, known in enumerate(codes.T):
            step = interface.posed(message, known)
            named = len(slices.parents) if t else count
            logs, pointers = _max_product(step, message.logs, named, uses=steps - t)
            top = logs.max()
            if top == -np.inf:
                return -np.inf
            total += top + step.shift
            message = Message(known[slices.carried], logs - top)
            history.append((step.case, pointers))
            advance()

    best = codes[slices.carried, -1]
    hidden = best < 0
    if hidden.any():
        best[hidden] = np.unravel_index(message.logs.argmax(), slices.sizes[slices.carried[hidden]])
    for t, (case, pointers) in reversed(list(enumerate(history))):
        case[slices.carried] = best
        for variable, others, states in reversed(pointers):
            case[variable] = states[tuple(case[others])]
        out[t] = case[:count]
        best = case[count : len(slices.parents)]
    return float(total)


def _max_product(
    step: PosedStep, before: Floats, named: int, uses: int
) -> tuple[Floats, list[_BackPointer]]:
    """The best log score for each state of the hidden interface, and the choices behind them.

    The scores span more than a float does, so this works in logs, and not in the engine.
    Variables from `named` on are auxiliary, and are summed first.
    """
    engine, case = step.engine, step.case
    graph = engine.graph
    case[graph.sizes == 1] = 0
    kept = [v for v in graph.scope(len(graph) - 1).tolist() if case[v] < 0]

    def plan() -> list[int]:
        stages = np.where(np.arange(len(case)) < named, MAXIMISE, SUM)
        stages[kept] = KEEP
        widths = np.where(case < 0, graph.sizes, 1)
        order = find_order(graph, np.ones(len(graph), np.bool_), widths, stages)
        engine.afford((16 + uses / 2) * order.entries)  # a clique, and every step's back pointers
        return [v for v in order.variables.tolist() if v not in kept]

    order = engine.planner.keep(("viterbi", (case < 0).tobytes()), plan)
    buckets = Buckets(order + kept)
    own = log(graph.values[: -step.size - len(before)])
    logs = np.concatenate([own, before, np.zeros(step.size)])
    for factor in range(len(graph)):
        scope = graph.scope(factor).tolist()
        seen = (case[v] if case[v] >= 0 else slice(None) for v in scope)
        buckets.add([v for v in scope if case[v] < 0], graph.table(factor, logs)[(*seen, ...)])
    pointers = []
    for variable in order:
        (_, *others), table = buckets.product(variable)
        if variable >= named:
            buckets.add(others, np.logaddexp.reduce(table))
            continue
        best = table[0]
        states = np.zeros(table.shape[1:], np.min_scalar_type(len(table)))
        for state in range(1, len(table)):  # argmax along a first axis would copy the table
            np.putmask(states, table[state] > best, state)
            best = np.maximum(best, table[state])
        pointers.append(_BackPointer(variable, others, states))
        buckets.add(others, best)
    return np.ravel(buckets.product(*kept, None)[1]), pointers
