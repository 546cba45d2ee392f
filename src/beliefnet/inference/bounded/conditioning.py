"""Cutset conditioning, which trades time for memory and stays exact.

A few variables are sliced out of a plan until the rest fits. That one plan then runs for each
combination of their states, as if those were the rows of a batch, and the answers are added up.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beliefnet.core import progress
from beliefnet.core.arrays import log
from beliefnet.core.types import MISSING, Floats
from beliefnet.inference.bounded.checkpointing import Move, plan_moves, run_moves, tensor_sizes
from beliefnet.inference.exact import costs
from beliefnet.inference.exact.contraction import contract
from beliefnet.inference.exact.planner import Draft
from beliefnet.inference.exact.runner import NONE, Runner

_PLAN_SHARE = 15 / 16  # of the budget; the rest is for the answers of the slices in hand
_COST_AT_A_TIME = 1e8  # between chances to interrupt


class Slicing(NamedTuple):
    draft: Draft
    cost: float
    """To run all the slices."""
    moves: list[Move] | None
    """None if the engine can hold a whole slice."""


def slice_to_fit(runner: Runner, whole: Draft, work: float) -> Slicing | None:
    """The cheapest way to keep within the budget, or None if that is past `work`."""
    memory, backward = _PLAN_SHARE * runner.memory, bool((whole.goal.targets >= 0).any())
    draft, best = whole, None
    while True:
        slices = whole.part.widths[draft.part.sliced].prod(dtype=float)
        cost = slices * costs.slice_alone(draft.tree, backward)
        if cost > work:
            return best
        if draft.bytes <= memory:
            return Slicing(draft, cost, None)
        moves, each = plan_moves(draft, memory, work / slices)
        if slices * each < work:
            work = slices * each
            best = Slicing(draft, work, moves)
        if not len(draft.order.variables):
            return best
        draft = _without(runner, draft, _heaviest(draft))


def _heaviest(draft: Draft) -> int:
    """The variable whose slicing shrinks the tensors most, for the slices that it makes."""
    sizes, owners, axes = tensor_sizes(draft)
    widths = draft.part.widths[draft.order.variables]
    saved = np.bincount(axes, sizes[owners]) / sizes.sum() * (1 - 1 / widths)
    return draft.order.variables[(np.log1p(-saved) / np.log(widths)).argmin()]


def _without(runner: Runner, draft: Draft, v: int) -> Draft:
    """With one more variable sliced: in the old order, or in a new one if that is smaller."""
    widths, sliced = draft.part.widths.copy(), draft.part.sliced.copy()
    widths[v], sliced[v] = 1, True
    part = draft.part._replace(widths=widths, sliced=sliced)
    order = draft.order._replace(variables=draft.order.variables[draft.order.variables != v])
    tree = contract(draft.graph.topology, part, draft.goal.stages, order)
    fresh = runner.planner.draft(draft.goal, part, costs.USES_WHEN_SLICING)
    return fresh if fresh.bytes < tree.bytes else replace(draft, part=part, order=order, tree=tree)


def sum_slices(
    runner: Runner, whole: Draft, slicing: Slicing, likelihood: Floats | None, marginals: Floats
) -> float:
    """Write the goal's marginals in their places, and return the log evidence."""
    draft, cost, moves = slicing
    goal, starts = whole.goal, runner.graph.state_starts
    weights = runner.planner.no_likelihood if likelihood is None else likelihood
    fixed = np.flatnonzero(draft.part.widths == 1)  # these have no leaf to carry their weight
    cutset = np.flatnonzero(draft.part.sliced)
    count = math.prod(whole.part.widths[cutset].tolist())
    by_memory = (1 - _PLAN_SHARE) * runner.memory / (32 * goal.outputs)
    step = 1 if moves else max(int(min(_COST_AT_A_TIME * count / cost, by_memory)), 1)

    log_total, mean = -math.inf, np.zeros(goal.outputs)
    reserved = runner.reserved(min(draft.bytes, runner.memory))
    with reserved, progress.task("slices", count) as advance:
        schedule = None if moves else draft.lower()
        for first in range(0, count, step):
            rows = np.arange(min(step, count - first))
            codes = np.full((len(starts) - 1, len(rows)), MISSING, np.int16)
            numbers = first + rows
            for v in cutset.tolist():
                numbers, digits = np.divmod(numbers, whole.part.widths[v])
                codes[v] = whole.states(v)[digits]
            only = np.where(codes[fixed] < 0, whole.part.states[starts[fixed], None], codes[fixed])
            logs, outputs = np.empty(len(rows)), np.zeros((goal.outputs, len(rows)))
            if schedule:
                runner.run(schedule, weights, codes, rows, NONE, logs, outputs, NONE)
                advance(len(rows))
            elif moves:
                tables = runner.graph.values, weights
                logs[0] = run_moves(draft, moves, *tables, codes[:, 0], outputs[:, 0], advance)
            outputs[starts[fixed, None] + only, rows] = 1.0
            logs += log(weights[starts[fixed, None] + only]).sum(axis=0)
            possible = logs > -np.inf
            if possible.any():
                before, log_total = log_total, np.logaddexp.reduce(logs, initial=log_total)
                mean *= math.exp(before - log_total)
                mean += outputs[:, possible] @ np.exp(logs[possible] - log_total)
    if log_total > -math.inf:
        written = (goal.targets >= 0).repeat(runner.graph.sizes)
        totals = np.add.reduceat(mean, starts[:-1]).repeat(runner.graph.sizes)
        marginals[written] = mean[written] / totals[written]  # so that certainty is exactly 1
    return float(log_total)
