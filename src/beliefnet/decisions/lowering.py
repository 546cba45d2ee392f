"""Tables and utilities as one factor graph, planned for the exact engine.

The engine only multiplies tables of weights, so the sum of the utilities becomes a chain of
variables with three states. A path along it takes in at most one utility, and ends in the state
that says whether that was a gain or a loss. Summed over all paths, the last variable's states hold
the probability, the expected gains and the expected losses. No utility is shifted, so a vast
penalty on one option costs the others no precision.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact.engine import Engine
from beliefnet.inference.exact.runner import NONE, RowJob

Scoped = tuple[tuple[int, ...], Floats]

NEITHER, GAIN, LOSS = range(3)


def lowered(
    sizes: Sequence[int],
    tables: Sequence[Scoped],
    utilities: Sequence[Scoped],
    keep: Sequence[int] = (),
) -> FactorGraph:
    """The tables, then the utilities' chain. Variable 0 is the chain's end, and `keep` follows."""
    links: list[Scoped] = []
    # Latest first: neighbours in the chain are then near in the graph, and the first link, which
    # has one axis fewer, is often the large table that a later decision left.
    ordered = sorted(utilities, key=lambda utility: max(utility[0], default=0), reverse=True)
    for v, (scope, values) in enumerate(ordered or [((), np.zeros(()))], len(sizes)):
        taken = np.ones((3, *values.shape))
        taken[GAIN] = values
        taken[LOSS] = -taken[GAIN]
        np.maximum(taken, 0, out=taken)
        if not links:
            links.append(((v, *scope), taken))
            continue
        link = np.zeros((3, *taken.shape))
        link[NEITHER] = taken
        link[GAIN, GAIN] = link[LOSS, LOSS] = 1
        links.append(((v - 1, v, *scope), link))
    scopes, arrays = zip(*tables, *links)
    numbers = {u: number for number, u in enumerate(dict.fromkeys(chain([v], keep, *scopes)))}
    return FactorGraph.build(
        [sizes[u] if u < len(sizes) else 3 for u in numbers],
        [[numbers[u] for u in scope] for scope in scopes],
        arrays,
        directed=False,
    )


def one_case(engine: Engine, counts: Floats = NONE) -> RowJob:
    """The job of one row. If a plan takes the chain's end as observed, it ends in a gain."""
    codes = engine.unobserved()[:, None]
    codes[0] = GAIN
    return RowJob(codes, np.zeros(1, np.int64), NONE, np.empty(1), np.empty((0, 1)), counts)


def eliminate(graph: FactorGraph, kept: int, memory: float) -> tuple[Floats, Floats]:
    """For each state of the kept variables: the weight, and that times the utility.

    `Engine.joint` would also look for zeros and copy its result, which here is most of the time.
    """
    engine = Engine(graph, memory=memory)
    planner, wanted = engine.planner, tuple(range(1 + kept))
    draft = planner.for_rows(planner.goal("joint", wanted), planner.nothing, planner.nothing, 1)
    with engine.reserved(draft.bytes):
        schedule, job = draft.lower(), one_case(engine)
        work = engine.run(schedule, None, *job)
    if job.log_evidence[0] == -np.inf:
        work = np.zeros(schedule.space)
    # The root lacks the variables of one state, and has the others in the plan's order.
    axes, root = draft.order.variables[draft.order.variables <= kept], schedule.tensors[-1]
    ends = work[root["start"] :][: root["size"]].reshape(graph.sizes[axes])
    ends = ends.transpose(axes.argsort()).reshape(graph.sizes[: 1 + kept])
    return np.array(ends[NEITHER]), ends[GAIN] - ends[LOSS]  # copies, since `work` is reused
