"""Good policies where the best cannot be proved: single policy updating, with random kicks.

Expected utility is linear in each policy's table, so its gradient, which the engine's backward
pass gives, shows the best choice in every row while the other policies stay as they are.
"""

import math

import numpy as np

from beliefnet.core import graph, progress
from beliefnet.core.types import Floats, Ints
from beliefnet.decisions.expectation import Potential
from beliefnet.decisions.lowering import lowered, one_case
from beliefnet.decisions.problem import Problem, variables_of
from beliefnet.inference.exact.engine import Engine

_KICKED = 3  # successive decisions that get random policies at once
_KICKS_PER_DECISION = 20
_KICKING = 2e9  # products for all the kicks: a few seconds
_CALL = 150_000  # the products that take as long as Python's part of one update
_SWEEPS = 3  # that a climb usually takes
_GAIN = 1e-12  # a smaller share is rounding, and must not keep a climb going


class _Climber:
    """One plan of the engine, run with ever other policies. Factor k is that of decision k."""

    def __init__(self, problem: Problem, decisions: list[int], utilities: list[Potential]) -> None:
        asked = [*decisions, *problem.findings, *variables_of(utilities)]
        nodes = sorted(graph.reachable(problem.parents, asked).difference(decisions))
        scopes = [(*problem.sees[decision], decision) for decision in decisions]
        tables = [Potential(s, np.ones([problem.sizes[v] for v in s])) for s in scopes]
        tables += [problem.tables[v] for v in nodes]
        gains = [Potential(scope, np.asarray(table - table.min())) for scope, table in utilities]
        self.graph = lowered(problem.sizes, tables, gains)
        self.engine = Engine(self.graph, memory=problem.memory)
        planner, uses = self.engine.planner, _SWEEPS * len(decisions)
        # Observing a gain makes the evidence the expected utility, up to a shift and a scale.
        observed = np.arange(len(self.graph.sizes)) == 0
        draft = planner.for_rows(planner.goal("counts"), observed, planner.nothing, uses)
        self.engine.afford(draft.bytes)
        self.products, self.schedule = draft.products, draft.lower()

    def policy(self, k: int, values: Floats) -> Floats:
        """A view of decision k's rows and options."""
        table = self.graph.table(k, values)
        return table.reshape(-1, table.shape[-1])

    def update(self, k: int, values: Floats) -> float:
        """Make decision k's policy the best reply to the others. Returns the log of the utility."""
        policy = self.policy(k, values)
        old = policy.argmax(axis=1)
        policy[:] = 1
        job = one_case(self.engine, counts=np.zeros(len(values)))
        self.engine.with_values(values).run(self.schedule, None, *job)
        gradient, rows = self.policy(k, job.counts), np.arange(len(policy))
        better = gradient.max(axis=1) > gradient[rows, old] * (1 + _GAIN)
        new = np.where(better, gradient.argmax(axis=1), old)
        policy[:] = new[:, None] == np.arange(policy.shape[1])
        share = gradient[rows, new].sum()
        return job.log_evidence[0] + math.log(share) if share > 0 else -math.inf

    def climb(self, order: Ints, values: Floats) -> float:
        """Update the policies in this order until a whole sweep gains nothing."""
        previous = -math.inf
        while True:
            for k in order:
                score = self.update(k, values)
            if score <= previous + _GAIN:
                return score
            previous = score


def search(problem: Problem, decisions: list[int], utilities: list[Potential]) -> dict[int, Ints]:
    """The choices of each decision. No one of them can do better by changing its policy alone."""
    climber, count = _Climber(problem, decisions, utilities), len(decisions)
    cost = _SWEEPS * count * (climber.products + _CALL)
    kicks = min(_KICKS_PER_DECISION * count, int(_KICKING / cost))
    best, rng = climber.graph.values.copy(), np.random.default_rng(0)
    for k in range(count):
        climber.policy(k, best)[:] /= problem.sizes[decisions[k]]
    with progress.task("improving policies", kicks) as advance:
        record = climber.climb(np.arange(count)[::-1], best)
        for _ in range(kicks):
            values, first = best.copy(), int(rng.integers(1 - _KICKED, count))
            for k in range(max(first, 0), min(first + _KICKED, count)):
                policy = climber.policy(k, values)
                rows, options = policy.shape
                policy[:] = rng.integers(options, size=(rows, 1)) == np.arange(options)
            score = climber.climb(rng.permutation(count), values)
            if score > record + _GAIN:
                best, record = values, score
            advance()
    tables = (climber.graph.table(k, best) for k in range(count))
    return {d: np.asarray(table.argmax(axis=-1)) for d, table in zip(decisions, tables)}
