"""Plans and runs rows without returning to Python: less overhead, and threads overlap.

These are the stages of `Runner.draft`, `Draft.lower` and `Runner.run`. A row whose first order
leaves room for a longer search is handed back, and takes that way.
"""

from typing import Any

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Codes, Floats, Ints
from beliefnet.inference.exact import (
    contraction,
    lowering,
    ordering,
    propagation,
    support,
)
from beliefnet.inference.exact.planner import Goal
from beliefnet.inference.exact.runner import Runner, workspace

_SPACE = 1 << 20  # floats


def answer_easy_rows(
    runner: Runner, goal: Goal, codes: Codes, rows: Ints, weights: Floats, logs: Floats,
    outputs: Floats, counts: Floats,
) -> Ints:  # fmt: skip
    """Fill in the outputs for the rows that are easy, and return the others."""
    graph, space = runner.planner.graph, int(min(_SPACE, runner.memory / 8))
    return _answer(
        graph.state_starts, graph.scope_starts, graph.scopes, graph.value_starts, *graph.touches,
        graph.directed, runner.graph.values, runner.ranges, runner.sparse, *runner.row_masks,
        goal.wanted, goal.stages, goal.targets, goal.mode == "best", ordering.room_for(graph),
        runner.planner.no_likelihood, workspace(space)[:space], codes, rows, weights, logs, outputs,
        counts,
    )  # fmt: skip


@kernel
def _answer(
    state_starts: Ints, scope_starts: Ints, scopes: Ints, value_starts: Ints,
    touch_starts: Ints, touches: Ints, directed: bool, values: Floats, ranges: Floats,
    sparse: Bools, row_starts: Ints, masks: Ints, wanted: Bools, stages: Ints, targets: Ints,
    maximise: bool, room: int, ones: Floats, work: Floats, codes: Codes, rows: Ints,
    weights: Floats, logs: Floats, outputs: Floats, counts: Floats,
) -> Ints:  # fmt: skip
    n, factors = len(wanted), len(sparse)
    known, nothing = np.empty(n, np.int16), np.zeros(n, np.bool_)
    states, widths = np.empty(len(ones), np.int64), np.empty(n, np.int64)
    active, checked = np.empty(factors, np.bool_), np.empty(factors, np.bool_)
    order, left, count = np.empty(n, np.int64), np.empty(len(rows), np.int64), 0
    # Plain constants would have literal types, for which Numba compiles each kernel again.
    one: Any = np.int64(len(rows) > 0)
    rule: Any = np.int64(ordering.WEIGHTED_FILL)
    for i in range(len(rows)):
        for v in range(n):
            known[v] = codes[v, rows[i]] if v < len(codes) else -1
        for f in range(factors):
            active[f] = not directed or wanted[f] or known[f] >= 0
        if directed:
            support.mark_ancestors(scope_starts, scopes, active)
        for f in range(factors):
            checked[f] = sparse[f] and active[f]
        if not support.narrow(
            state_starts, scope_starts, scopes, row_starts, masks, touch_starts, touches,
            checked, known, ones, states, widths,
        ):  # fmt: skip
            continue
        for v in range(n if directed else 0):
            widths[v] = widths[v] if active[v] else 1
        length, entries, widest, effort = ordering.eliminate(
            scope_starts, scopes, active, widths, stages, rule, ones, 1e9, room, order
        )
        left[count], count = rows[i], count + 1
        if entries > 2 * ordering.ENTRIES_PER_STEP * (effort + 2000):
            continue
        chosen = order[:length]
        tensors, steps, starts, axes, size, largest, _ = contraction.build_tree(
            scope_starts, scopes, active, widths, stages, wanted if maximise else nothing,
            chosen, widest,
        )  # fmt: skip
        if size + largest + 8 * len(tensors) + 64 > len(work):
            continue
        sources, slices, readers = lowering.lay_out_leaves(
            state_starts, scope_starts, scopes, value_starts, tensors, starts, axes, chosen,
            states, widths, nothing, targets, one, len(counts) > 0,
        )  # fmt: skip
        offsets, scratch, _ = lowering.lay_out_steps(tensors, steps, starts, axes, chosen, widths)
        propagation.propagate(
            tensors, steps, offsets, sources, slices, readers, one, scratch, work, values,
            ranges, ones, codes, rows[i : i + 1], weights, maximise, logs, outputs, counts,
        )  # fmt: skip
        count -= 1
    return left[:count]
