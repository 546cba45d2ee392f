"""Backward induction as far as it is sure to be right, and a search over the decisions left.

A decision is *extremal* (Lauritzen and Nilsson, 2001) if what it sees screens the utilities that
it affects from every other open decision. Its best policy then needs no other policy, and what it
earns in each situation replaces those utilities. With memory, the last open decision always is.
"""

import math
from typing import NamedTuple

from beliefnet.core import graph, progress, text
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import Ints
from beliefnet.decisions import pareto
from beliefnet.decisions.expectation import Potential, expect
from beliefnet.decisions.problem import Problem, variables_of

_BYTES_PER_ENTRY = 128  # of a policy, as measured: the engine's sums, and what is made of them


class Rule(NamedTuple):
    """One decision's policy."""

    parents: tuple[int, ...]
    choices: Ints
    """Axes: the parents."""
    extremal: bool
    """If so, the choices are the best even in situations that the other policies avoid."""


class Solution(NamedTuple):
    rules: dict[int, Rule]
    value: float
    """The expected utility; NaN if the findings are impossible."""
    exact: bool


class _Requisites(NamedTuple):
    """All that a decision's best policy depends on."""

    parents: tuple[int, ...]
    nodes: list[int]
    """Those whose tables or policies matter."""
    stakes: list[Potential]
    """The utilities that it can affect."""
    rest: list[Potential]


def solve(problem: Problem, names: tuple[str, ...]) -> Solution:
    """This leaves each decision in `problem` seeing only what is relevant to it."""
    rules, utilities = _induce(problem, names)
    left = [decision for decision in problem.sees if decision not in rules]
    choices: dict[int, Ints] = {}
    value, exact = None, True
    if not left:
        if not variables_of(utilities):
            value = float(sum(utility.table for utility in utilities))
    elif proved := pareto.best_policies(problem, left, utilities):
        choices, value = proved
    else:
        from beliefnet.decisions.local_search import search

        choices, exact = search(problem, left, utilities), False
    rules |= {d: Rule(problem.sees[d], own, extremal=False) for d, own in choices.items()}
    if value is None or problem.findings:
        policies = {d: problem.policy_table(d, problem.sees[d], own) for d, own in choices.items()}
        whole = problem.ask([], utilities, policies)
        value = float(whole.utility) if whole.weight else math.nan
    return Solution(rules, value, exact)


def _induce(problem: Problem, names: tuple[str, ...]) -> tuple[dict[int, Rule], list[Potential]]:
    """The rules of all that are or become extremal, and utilities that hold what these earn."""
    rules: dict[int, Rule] = {}
    utilities, advanced = problem.utilities, True
    with progress.task("solving", len(problem.sees)) as advance:
        # With forgetting, solving one decision can make a later one extremal, so sweep again.
        while advanced:
            advanced = False
            for decision in [d for d in reversed(problem.sees) if d not in rules]:
                needs = _requisites(problem, decision, utilities)
                _afford(problem, decision, needs.parents, names[decision])
                problem.sees[decision] = problem.parents[decision] = needs.parents
                if all(v in problem.tables for v in needs.nodes):
                    rules[decision], earned = _optimise(problem, decision, needs)
                    utilities = [*needs.rest, earned]
                    advanced = True
                    advance()
    return rules, utilities


def _requisites(problem: Problem, decision: int, utilities: list[Potential]) -> _Requisites:
    """What the unobserved nodes join to the stakes, in the moral graph of all their ancestors.

    Arcs of memory are left out, since they only join observed nodes.
    """
    parents, children = problem.parents, graph.children_of(problem.parents)
    below = graph.reachable(children, [decision])
    stakes = [utility for utility in utilities if not below.isdisjoint(utility.scope)]
    rest = [utility for utility in utilities if below.isdisjoint(utility.scope)]
    touched = variables_of(stakes)
    observed = {decision, *problem.sees[decision], *problem.findings}
    unvisited = graph.reachable(parents, touched | observed)
    nodes, hidden = [], sorted(touched - observed)
    for v in hidden:
        for node in (v, *children[v]):
            if node in unvisited:
                unvisited.remove(node)
                nodes.append(node)
                fresh = {node, *parents[node]} - touched
                touched |= fresh
                hidden += fresh - observed
    relevant = tuple([v for v in problem.sees[decision] if v in touched])
    return _Requisites(relevant, nodes, stakes, rest)


def _afford(problem: Problem, decision: int, parents: tuple[int, ...], name: str) -> None:
    rows = math.prod([problem.sizes[v] for v in parents])
    if rows * problem.sizes[decision] * _BYTES_PER_ENTRY > problem.memory:
        raise TooLarge(
            f"the policy for {name!r} would have {text.count(rows)} rows, for the states of the "
            f"{len(parents)} variables that it knows and needs, which is past the budget of "
            f"{text.size(problem.memory)}; let it see less, as forgetting=True (--forgetting) does"
        )


def _optimise(problem: Problem, decision: int, needs: _Requisites) -> tuple[Rule, Potential]:
    tables = [problem.tables[v] for v in needs.nodes]
    keep = [decision, *needs.parents]  # options first, since a short last axis is slow to reduce
    stakes = expect(problem.sizes, tables, needs.stakes, keep, problem.memory).utility
    best, choices = stakes.max(axis=0), stakes.argmax(axis=0)
    return Rule(needs.parents, choices, extremal=True), Potential(needs.parents, best)
