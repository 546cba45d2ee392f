"""Many rows at once, each with its own gaps.

Rows with a common pattern of gaps share a plan in which all that they observe is sliced away. The
rest share one plan that takes evidence anywhere, with a row in each vector lane; or, where that
is dearer, each gets a plan of its own.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.core import jit, progress, threads
from beliefnet.core.grouping import group_rows
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.inference.exact import costs, fused
from beliefnet.inference.exact.planner import Draft
from beliefnet.inference.exact.propagation import propagate
from beliefnet.inference.exact.runner import NONE, RowJob, Runner
from beliefnet.inference.exact.schedule import Goal, Schedule


class _Route(NamedTuple):
    """How some rows are answered, and the nanoseconds for each."""

    cost: float
    schedule: Schedule | None = None  # None: a plan for each row


def answer_rows(runner: Runner, goal: Goal, codes: Codes, refuse: bool) -> tuple[Floats, Floats]:
    """The log evidence of each row, and the goal's outputs with a column for each row."""
    codes, inverse = np.require(codes, np.int16, ["C", "W"]), None
    if codes.shape[1] > 1:
        firsts, groups = group_rows(codes, by_gaps=False)
        if len(firsts) < costs.MOSTLY_DISTINCT * len(groups):
            codes, inverse = codes.take(firsts, axis=1), groups
    logs, outputs, _ = _run(runner, goal, codes, NONE, refuse)
    for v in np.flatnonzero(goal.targets[: len(codes)] >= 0).tolist():
        if codes[v].max(initial=-1) >= 0:  # a plan says nothing about what it slices away
            seen = np.flatnonzero(codes[v] >= 0)
            outputs[goal.targets[v] + codes[v, seen], seen] = 1.0
    outputs[:, ~(logs > -np.inf)] = np.nan
    return (logs, outputs) if inverse is None else (logs[inverse], outputs.take(inverse, axis=1))


def count_rows(runner: Runner, codes: Codes, weights: Floats | None) -> tuple[Floats, Floats]:
    weights = NONE if weights is None else np.require(weights, np.float64, ["C", "W"])
    codes = np.require(codes, np.int16, ["C", "W"])
    logs, _, counts = _run(runner, runner.planner.goal("counts"), codes, weights, refuse=True)
    return logs, counts


def _run(
    runner: Runner, goal: Goal, codes: Codes, weights: Floats, refuse: bool
) -> tuple[Floats, Floats, Floats]:
    logs, outputs = np.full(codes.shape[1], -np.inf), np.zeros((goal.outputs, codes.shape[1]))
    total = np.zeros(len(runner.graph.values) if goal.counts else 0)
    pieces = []
    for (cost, schedule), rows in _routes(runner, goal, codes):
        if schedule:
            jit.expect_steps(propagate, costs.TURNS_PER_NANOSECOND * cost * len(rows))
        step = costs.rows_per_job(cost, schedule.lanes if schedule else 1, len(total))
        pieces += [(schedule, rows[piece]) for piece in threads.slices(len(rows), step)]

    def work(piece: tuple[Schedule | None, Ints]) -> RowJob:
        schedule, rows = piece
        job = RowJob(codes, rows, weights, logs, outputs, np.zeros(len(total)))
        if schedule:
            with runner.reserved(min(8 * schedule.space, runner.memory)):
                runner.run(schedule, None, *job)
        else:
            _run_each_alone(runner, goal, job, refuse)
        return job

    with progress.task("rows", codes.shape[1]) as advance:
        for job in threads.in_order(work, pieces):
            total += job.counts
            advance(len(job.rows))
    return logs, outputs, total


def _run_each_alone(runner: Runner, goal: Goal, job: RowJob, refuse: bool) -> None:
    rows = job.rows
    if job.codes.shape[1] >= runner.planner.routes.fused_rows:
        rows = fused.answer_rows(runner, goal, job)
    for row in rows.tolist():
        for draft in _draft_row(runner, goal, job.codes, row):
            if draft.bytes > runner.memory and not refuse:
                job.log_evidence[row] = np.nan
                break
            with runner.reserved(draft.bytes):
                runner.run(draft.lower(), None, *job._replace(rows=np.array([row])))


def _draft_row(runner: Runner, goal: Goal, codes: Codes, row: int) -> Iterable[Draft]:
    known = runner.unobserved()
    known[: len(codes)] = codes[:, row]
    return runner.drafts(goal, known)


def _routes(runner: Runner, goal: Goal, codes: Codes) -> Iterator[tuple[_Route, Ints]]:
    rest = np.arange(codes.shape[1])
    if not len(rest):
        return
    general = _route(runner, goal, codes, rest, codes)
    enough = costs.rows_worth_a_plan(runner.graph, general.cost)
    if len(rest) > enough:
        firsts, groups = group_rows(codes, by_gaps=True)
        sizes = np.bincount(groups)
        common = np.flatnonzero(sizes >= enough)
        if len(firsts) > 1 and len(common):
            common = common[np.argsort(-sizes[common], kind="stable")[: costs.MOST_PATTERNS]]
            numbers = np.full(len(firsts), len(common), np.uint8)
            numbers[common] = np.arange(len(common))
            by_pattern = np.argsort(numbers[groups], kind="stable")
            *parts, rest = np.split(by_pattern, sizes[common].cumsum())
            for rows in parts:
                yield _route(runner, goal, codes, rows, codes[:, rows[:1]]), rows
    if len(rest):
        yield general, rest


def _route(runner: Runner, goal: Goal, codes: Codes, rows: Ints, patterns: Codes) -> _Route:
    """The cheaper way for these rows, whose gaps are those of `patterns`."""
    planner = runner.planner
    always, sometimes = planner.nothing.copy(), planner.nothing.copy()
    always[: len(codes)] = patterns.min(axis=1) >= 0
    sometimes[: len(codes)] = patterns.max(axis=1) >= 0
    many = min(1 << (len(rows) - 1).bit_length(), costs.MOST_LANES)

    def make() -> _Route:
        draft = planner.for_rows(goal, always, sometimes, costs.uses_in_lanes(many))
        lanes = costs.lanes_in_cache(many, draft.bytes)
        shared = np.inf
        if draft.tree and lanes * draft.bytes <= min(planner.routes.shared_bytes, runner.memory):
            shared = costs.row_in_lanes(draft.tree, lanes)
        if shared > costs.row_alone(runner.graph, products=0):
            some = rows[: costs.ROWS_SAMPLED]
            products = sum(d.products for row in some for d in _draft_row(runner, goal, codes, row))
            alone = costs.row_alone(runner.graph, products / len(some))
            if shared > alone:
                return _Route(alone)
        return _Route(shared, draft.lower(lanes))

    key = goal.key, always.tobytes(), sometimes.tobytes(), many, runner.memory
    return planner.keep(key, make)
