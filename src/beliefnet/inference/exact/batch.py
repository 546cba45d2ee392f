"""Many rows at once, each with its own gaps.

Rows with a common pattern of gaps share a plan in which all that they observe is sliced away. The
rest share one plan that takes evidence anywhere, with a row in each vector lane; or, where that
is dearer, each gets a plan of its own. Costs are estimated, never timed, so results repeat.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.grouping import group_rows
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.inference.exact.fused import answer_easy_rows
from beliefnet.inference.exact.planner import Draft, Goal
from beliefnet.inference.exact.runner import NONE, Runner
from beliefnet.inference.exact.schedule import Schedule

MANY_ROWS = 100  # from here on, the loop over rows is worth compiling
_JOB = 2e6  # nanoseconds of work for a thread at a time
_CACHE = 1 << 20  # bytes that a plan with many lanes should stay within
_MOST_SHARED = 1 << 26  # bytes of the largest plan with lanes


@dataclass(frozen=True)
class _Route:
    """How some rows are answered, and the nanoseconds for each."""

    cost: float
    program: Schedule | None = None  # None: a plan for each row


def answer_rows(runner: Runner, goal: Goal, codes: Codes, refuse: bool) -> tuple[Floats, Floats]:
    """The log evidence of each row, and the goal's outputs with a column for each row."""
    codes, inverse = np.require(codes, np.int16, ["C", "W"]), None
    if codes.shape[1] > 1:
        firsts, groups = group_rows(codes, by_gaps=False)
        if len(firsts) < 0.7 * len(groups):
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
    logs, _, counts = _run(runner, runner.planner.goal("counts"), codes, weights)
    return logs, counts


def _run(
    runner: Runner, goal: Goal, codes: Codes, weights: Floats, refuse: bool = True
) -> tuple[Floats, Floats, Floats]:
    logs, outputs = np.full(codes.shape[1], -np.inf), np.zeros((goal.outputs, codes.shape[1]))
    entries = len(runner.graph.values) if goal.mode == "counts" else 0

    def work(job: tuple[Schedule | None, Ints]) -> tuple[int, Floats]:
        program, rows = job
        counts = np.zeros(entries)
        run = partial(runner.run, maximise=goal.mode == "best", weights=weights, counts=counts)
        if program:
            run(program, codes, rows, logs, outputs)
            return len(rows), counts
        left = rows
        if codes.shape[1] >= MANY_ROWS:
            left = answer_easy_rows(runner, goal, codes, rows, weights, logs, outputs, counts)
        for row in left.tolist():
            for draft in _draft_row(runner, goal, codes, row):
                if draft.bytes > runner.memory and not refuse:
                    logs[row] = np.nan
                    break
                runner.afford(draft.bytes)
                run(draft.lower(), codes, np.array([row]), logs, outputs)
        return len(rows), counts

    def jobs() -> Iterator[tuple[Schedule | None, Ints]]:
        for route, rows in _routes(runner, goal, codes):
            lanes = route.program.lanes if route.program else 1
            step = lanes * int(1 + (_JOB + 20 * entries) / (lanes * route.cost))
            yield from ((route.program, rows[piece]) for piece in threads.slices(len(rows), step))

    total = np.zeros(entries)
    with progress.task("rows", codes.shape[1]) as advance:
        for done, counts in threads.in_order(work, list(jobs())):
            total += counts
            advance(done)
    return logs, outputs, total


def _draft_row(runner: Runner, goal: Goal, codes: Codes, row: int) -> Iterable[Draft]:
    known = runner.unobserved()
    known[: len(codes)] = codes[:, row]
    return runner.drafts(goal, known)


def _routes(runner: Runner, goal: Goal, codes: Codes) -> Iterator[tuple[_Route, Ints]]:
    rest = np.arange(codes.shape[1])
    if not len(rest):
        return
    general = _route(runner, goal, codes, rest, codes)
    enough = max(16, 3 * runner.planner.cost / general.cost)
    if len(rest) > enough:
        firsts, groups = group_rows(codes, by_gaps=True)
        sizes = np.bincount(groups)
        common = np.flatnonzero(sizes >= enough)
        if len(firsts) > 1 and len(common):
            common = common[np.argsort(-sizes[common], kind="stable")[:255]]
            numbers = np.full(len(firsts), len(common), np.uint8)  # bytes sort in linear time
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
    many = min(1 << (len(rows) - 1).bit_length(), 256)

    def make() -> _Route:
        alone = runner.planner.cost + 1.0 * len(runner.graph.values)
        draft = planner.for_rows(goal, always, sometimes, uses=min(many / 4, 10))
        lanes = many
        while lanes > 8 and lanes * draft.bytes > (_CACHE if lanes > 32 else 8 * _CACHE):
            lanes //= 2
        shared = np.inf
        if draft.tree and lanes * draft.bytes <= min(_MOST_SHARED, runner.memory):
            shared = draft.bytes / 16 + draft.products * (0.3 + 2 / lanes) + len(draft.tree.steps)
        if shared > alone:
            samples = [d.products for row in rows[:3] for d in _draft_row(runner, goal, codes, row)]
            alone += min(1.5 * sum(samples) / len(rows[:3]), 1e15)
        return _Route(alone) if shared > alone else _Route(shared, draft.lower(lanes))

    return planner.keep((goal, always.tobytes(), sometimes.tobytes(), many, runner.memory), make)
