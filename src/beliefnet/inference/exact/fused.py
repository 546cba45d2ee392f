"""Plans and runs rows without returning to Python: less overhead, and threads overlap.

These are the stages of `Runner.draft`, `Draft.lower` and `Runner.run`. A row that is large, or
whose first order leaves room for a longer search, is handed back, and takes that way.
"""

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.graphical.factor_graph import Topology
from beliefnet.inference.exact import costs, memory
from beliefnet.inference.exact.contraction import contract
from beliefnet.inference.exact.log_propagation import propagate_in_logs
from beliefnet.inference.exact.lowering import lower
from beliefnet.inference.exact.propagation import propagate
from beliefnet.inference.exact.runner import RowJob, Runner
from beliefnet.inference.exact.schedule import Goal, Subgraph
from beliefnet.inference.exact.support import Zeros, mark_ancestors, narrow
from beliefnet.inference.exact.triangulation import WEIGHTED_FILL, room_for, triangulate

_MOST_BYTES = 1 << 23  # beside a plan this large, Python's overhead is nothing
_MOST_ENTRIES = 1e9  # the order is given up past this


def answer_rows(runner: Runner, goal: Goal, job: RowJob) -> Ints:
    """Fill in the job's answers, and return the rows that are handed back."""
    graph, ones = runner.planner.graph.topology, runner.planner.no_likelihood
    space = int(min(_MOST_BYTES, runner.memory, memory.unreserved(runner.memory)) / 8)
    work = memory.workspace(space, runner.memory)[:space]
    tables = runner.graph.values, runner.ranges, runner.zeros
    return _answer(graph, *tables, goal, room_for(graph), ones, work, job)


@kernel
def _answer(
    graph: Topology,
    values: Floats,
    ranges: Floats,
    zeros: Zeros,
    goal: Goal,
    room: int,
    ones: Floats,
    work: Floats,
    job: RowJob,
) -> Ints:
    codes, rows, weights, logs, posteriors, counts = job
    n = len(graph.sizes)
    known, nothing = np.empty(n, np.int16), np.zeros(n, np.bool_)
    soft = goal.wanted if goal.maximise else nothing
    active = np.empty(len(zeros.sparse), np.bool_)
    handed_back = np.empty(len(rows), np.int64)
    count = 0
    for i in range(len(rows)):
        for v in range(n):
            known[v] = codes[v, rows[i]] if v < len(codes) else -1
        for f in range(len(active)):
            active[f] = not graph.directed or goal.wanted[f] or known[f] >= 0
        if graph.directed:
            mark_ancestors(graph, active)
        possible, states, widths = narrow(graph, zeros, active, known, ones)
        if not possible:
            continue
        if graph.directed:
            for v in range(n):
                widths[v] = widths[v] if active[v] else 1
        order, steps = triangulate(
            graph, active, widths, goal.stages, WEIGHTED_FILL, ones, _MOST_ENTRIES, room
        )
        if order.entries <= 2 * (steps + costs.STEPS_PER_TRY) * costs.SEARCH_STEP:
            part = Subgraph(active, states, widths, nothing, soft)
            tree = contract(graph, part, goal.stages, order)
            if tree.bytes / 8 + 8 * len(tree.tensors) + 64 <= len(work):  # with room to align them
                schedule = lower(graph, goal, part, tree, 1)
                row_job = codes, rows[i : i + 1], weights, logs, posteriors, counts
                if goal.maximise or not propagate(schedule, work, values, ranges, ones, *row_job):
                    propagate_in_logs(schedule, work, values, ranges, ones, *row_job)
                continue
        handed_back[count] = rows[i]
        count += 1
    return handed_back[:count]
