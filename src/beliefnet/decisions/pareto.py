"""The best policies for decisions that depend on one another's, by dynamic programming over sets.

The diagram is cut into a stage for each decision. A *tail* is a policy for each decision from some
stage on, and is worth a vector: its expected utility for each state of the variables that cross
the cut. Whatever comes earlier only weights those states, so a tail that is nowhere better than
another can go. This is multiple policy updating (Mauá, de Campos and Zaffalon, 2012) along a chain.
The problem is NP-hard, so the work is bounded, and is counted before it is done.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.core import graph
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import Bools, Codes, Floats, Ints
from beliefnet.decisions.expectation import Potential, expect
from beliefnet.decisions.problem import Problem, variables_of

_MOST_ENTRIES = 1 << 22  # of any one array
_MOST_WORK = 3e8  # entries computed or compared in all: about a second
_CALL = 3000  # the entries that take as long as one round of a loop in Python
_BITS = 40  # of a value that count in a comparison, so that rounding does not keep equal tails


class _Stage(NamedTuple):
    groups: list[list[int]]
    """The variables of the cut before, the decision's rows, its options, and the cut after."""
    tables: list[Potential]
    utilities: list[Potential]


class _Budget:
    def __init__(self, memory: float) -> None:
        self._entries, self._work = min(_MOST_ENTRIES, memory / 64), _MOST_WORK

    def spend(self, entries: float, rounds: int = 1) -> None:
        self._work -= rounds * (min(entries, _MOST_WORK) + _CALL)
        if entries > self._entries or self._work < 0:
            raise TooLarge("too many strategies to prove one best")


def best_policies(
    problem: Problem, decisions: list[int], utilities: list[Potential]
) -> tuple[dict[int, Ints], float] | None:
    """The choices of each decision, and their expected utility if there are no findings.

    None, if proving any best would take too long.
    """
    budget, values, steps = _Budget(problem.memory), np.zeros((1, 1)), []
    try:
        for stage in reversed(list(_stages(problem, decisions, utilities))):
            gains = _gains(*_matrices(problem, stage, budget), values, budget)
            values, choices, sources = _best_tails(gains, budget)
            steps.append((choices, sources))
    except TooLarge:
        return None
    found, tail = {}, 0  # nothing crosses the first cut, so one tail is left
    for decision, (choices, sources) in zip(decisions, reversed(steps)):
        shape = [problem.sizes[v] for v in problem.sees[decision]]
        found[decision] = choices[tail].astype(np.int64).reshape(shape)
        tail = sources[tail]
    return found, values.item()


def _stages(problem: Problem, decisions: list[int], utilities: list[Potential]) -> Iterator[_Stage]:
    """A utility goes with the last decision that affects it, a chance node where first needed."""
    children = graph.children_of(problem.parents)
    latest = {v: k for k, d in enumerate(decisions) for v in graph.reachable(children, [d])}
    earned: list[list[Potential]] = [[] for _ in decisions]
    for utility in utilities:
        earned[max((latest.get(v, 0) for v in utility.scope), default=0)].append(utility)
    placed: set[int] = set()
    last_use: dict[int, int] = {}
    tables = []
    for k, decision in enumerate(decisions):
        needed = [decision, *problem.findings, *variables_of(earned[k])]
        nodes = sorted(graph.reachable(problem.parents, needed) - placed)
        placed.update(nodes)
        tables.append([problem.tables[v] for v in nodes if v != decision])
        used = variables_of(tables[k] + earned[k]).union(problem.sees[decision])
        last_use |= dict.fromkeys(used, k)
    before: list[int] = []
    for k, decision in enumerate(decisions):
        present = variables_of(tables[k]).union(before, [decision])
        after = sorted(v for v in present if last_use.get(v, k) > k)
        groups = [before, list(problem.sees[decision]), [decision], after]
        yield _Stage(groups, tables[k], earned[k])
        before = after


def _matrices(problem: Problem, stage: _Stage, budget: _Budget) -> tuple[Floats, Floats]:
    """The transition, with an axis for each group; and the reward, which lacks the last.

    A variable may be in several groups, and entries where they disagree about it are 0.
    """
    groups, tables, utilities = stage
    shape = [math.prod([problem.sizes[v] for v in group]) for group in groups]
    budget.spend(math.prod(shape))
    axes = [v for group in groups for v in group]
    keep = list(dict.fromkeys(axes))
    found = expect(problem.sizes, tables, utilities, keep, problem.memory)
    weights = found.probability * shape[0] * shape[2]  # those two axes were taken to be uniform
    both = np.zeros((2, *(problem.sizes[v] for v in axes)))
    numbers = {v: number for number, v in enumerate(keep, 1)}
    diagonal = np.einsum(both, [0, *(numbers[v] for v in axes)], [0, *numbers.values()])
    diagonal[0], diagonal[1] = weights, weights * found.utility
    transition, reward = both.reshape(2, *shape)
    return transition, reward.sum(axis=-1)


def _gains(transition: Floats, reward: Floats, values: Floats, budget: _Budget) -> Floats:
    """What an option adds in a row. Axes: the tails that follow, rows, options, the cut before."""
    states, rows, options, _ = transition.shape
    budget.spend(len(values) * states * rows * options**2)
    return (transition @ values.T + reward[..., None]).transpose(3, 1, 2, 0)


def _best_tails(gains: Floats, budget: _Budget) -> tuple[Floats, Codes, Ints]:
    """Those that start at this stage: each one's value, its choices here, and how it goes on."""
    count, rows, _, states = gains.shape
    if states == 1:  # values are then plain numbers, and each row has a best option
        totals = gains.max(axis=2).sum(axis=1)
        best = totals.argmax(axis=0)
        return totals[best], gains[best, ..., 0].argmax(axis=2).astype(np.int16), best
    useful = _useful_options(_rounded(gains))  # axes: tails, rows, options
    bits = np.log2(useful.sum(axis=2)).sum(axis=1)
    budget.spend(np.exp2(np.minimum(bits, 60)).sum() * (states + rows / 4), rounds=rows)
    sources = np.arange(count)
    totals, choices = np.zeros((count, states)), np.zeros((count, rows), np.int16)
    for row in range(rows):
        tails, taken = useful[sources, row].nonzero()
        sources, choices = sources[tails], choices[tails]
        totals = totals[tails] + gains[sources, row, taken]
        choices[:, row] = taken
    kept = _undominated(totals, budget)
    return totals[kept], choices[kept], sources[kept]


def _useful_options(gains: Floats) -> Bools:
    """Those that no other option of the row dominates; of equal ones, the first."""
    covered = (gains[:, :, :, None] <= gains[:, :, None]).all(axis=-1)  # one option, by another
    options = np.arange(gains.shape[2])
    earlier = options[:, None] > options
    return ~(covered & (earlier | ~covered.swapaxes(2, 3))).any(axis=-1)


def _undominated(values: Floats, budget: _Budget) -> Ints:
    """The Pareto set. The tail with the greatest sum among those left is always in it."""
    if len(values) * values.size <= _CALL:  # comparing all pairs at once is then quicker
        return _useful_options(_rounded(values)[None, None]).nonzero()[2]
    left = np.argsort(-values.sum(axis=1), kind="stable")
    rounded, kept = _rounded(values[left]), []
    while len(left):
        budget.spend(rounded.size)
        kept.append(left[0])
        better = (rounded > rounded[0]).any(axis=1)
        left, rounded = left[better], rounded[better]
    return np.array(kept)


def _rounded(values: Floats) -> Floats:
    """To `_BITS` significant bits, by Veltkamp's splitting."""
    scaled = values * (2.0 ** (53 - _BITS) + 1)
    return scaled - (scaled - values)
