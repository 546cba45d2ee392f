"""The most probable trajectory a slice at a time, for sequences too long to unroll.

The engine gives only the winner of a maximisation, and Viterbi needs the best score for every
state of the interface, so the slice's variables are eliminated here, in the engine's order.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from beliefnet.core import progress
from beliefnet.core.arrays import log
from beliefnet.core.types import Array, Codes, Floats
from beliefnet.inference.exact.engine import Engine
from beliefnet.inference.exact.ordering import find_order
from beliefnet.inference.exact.schedule import KEEP, MAXIMISE, SUM
from beliefnet.temporal.dynamic.interface import Message, Passer


class _Choice(NamedTuple):
    variable: int
    others: list[int]
    states: Array
    """The variable's best state, with an axis for each of the others."""


def decode(passer: Passer, codes: Codes, out: Codes) -> float:
    """Fill `out`, of shape (steps, variables), for one sequence. Returns its log probability."""
    slices, (count, steps) = passer.slices, codes.shape
    message, total, history = Message(), 0.0, []
    with progress.task("decoding", steps) as advance:
        for t, known in enumerate(codes.T):
            engine, case, size = passer.posed(message, known)
            named = count + (len(slices.carried) if t else 0)
            logs, choices = _maximised(engine, case, named, message.logs, size, steps - t)
            if (top := logs.max()) == -np.inf:
                return -np.inf
            total += top + (np.log(slices.sizes[slices.carried]).sum() if t else 0)
            message = Message(known[slices.carried], logs - top)
            history.append((case, choices))
            advance()
    interface = codes[slices.carried, -1]
    if (hidden := interface < 0).any():
        shape = slices.sizes[slices.carried[hidden]]
        interface[hidden] = np.unravel_index(message.logs.argmax(), shape)
    for t, (case, choices) in reversed(list(enumerate(history))):
        case[slices.carried] = interface
        for variable, others, states in reversed(choices):
            case[variable] = states[tuple(case[others])]
        out[t], interface = case[:count], case[count : count + len(interface)]
    return float(total)


def _maximised(
    engine: Engine, case: Codes, named: int, before: Floats, size: int, uses: int
) -> tuple[Floats, list[_Choice]]:
    """The best log score for each state of the hidden interface, and the choices behind them.

    Variables from `named` on are auxiliary, and are summed first.
    """
    graph, last = engine.graph, len(engine.graph) - 1
    case[graph.sizes == 1] = 0
    after = [v for v in graph.scope(last).tolist() if case[v] < 0]

    def plan() -> list[int]:
        stages = np.where(np.arange(len(case)) < named, MAXIMISE, SUM)
        stages[after] = KEEP
        order = find_order(
            graph, np.ones(len(graph), np.bool_), np.where(case < 0, graph.sizes, 1), stages
        )
        engine.afford((16 + uses / 2) * order.entries)
        return [v for v in order.variables.tolist() if v not in after] + after

    order = engine.planner.keep(("trajectory", (case < 0).tobytes()), plan)
    ranks = {v: rank for rank, v in enumerate(order)}
    # Each table has its axes in the order of elimination, and waits in the bucket of the first.
    buckets: list[list[tuple[list[int], Floats]]] = [[] for _ in range(len(order) - len(after) + 1)]

    def place(scope: list[int], table: Floats) -> None:
        buckets[min(ranks[scope[0]] if scope else len(order), len(buckets) - 1)].append(
            (scope, table)
        )

    def joined(bucket: list[tuple[list[int], Floats]], scope: list[int]) -> Floats:
        shaped = (
            t.reshape([graph.sizes[v] if v in own else 1 for v in scope]) for own, t in bucket
        )
        return reduce(np.add, sorted(shaped, key=np.size))

    logs = np.concatenate([log(graph.values[: -size - len(before)]), before, np.zeros(size)])
    for factor in range(len(graph)):
        scope = graph.scope(factor).tolist()
        table = graph.table(factor, logs)[
            (*(case[v] if case[v] >= 0 else slice(None) for v in scope), ...)
        ]
        scope = [v for v in scope if case[v] < 0]
        ordered = sorted(scope, key=ranks.__getitem__)
        place(ordered, table.transpose([*map(scope.index, ordered)]))
    choices = []
    for variable, bucket in zip(order, buckets[:-1]):
        scope = sorted({v for own, _ in bucket for v in own}, key=ranks.__getitem__)
        table = joined(bucket, scope)
        if variable >= named:
            place(scope[1:], np.logaddexp.reduce(table))
            continue
        best, states = table[0], np.zeros(table.shape[1:], np.min_scalar_type(len(table)))
        for state in range(1, len(table)):
            np.putmask(states, table[state] > best, state)
            best = np.maximum(best, table[state])
        choices.append(_Choice(variable, scope[1:], states))
        place(scope[1:], best)
    return np.ravel(joined(buckets[-1], after)), choices
