"""Exact advice from a network of tables."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from beliefnet.core.types import Floats, Label
from beliefnet.inference.evidence import Given, read_case
from beliefnet.network.advice.results import Explanation, Finding, Sensitivity
from beliefnet.network.queries import Memory, Queryable

_LARGEST_FAMILY = 100_000  # entries of a compact distribution that `explain` writes out
_RULED_OUT = 1e-290  # below this, a float is too coarse for the ratio of two probabilities
_ROUNDING = 1e-14  # information or a posterior's change that is smaller than this is none
_LEAST_SLOPE = 1e-12  # likewise for a slope, which divides such a change by a table's entry


def chances(
    net: Queryable, options: list[int], outcome: Given, given: Given, memory: Memory
) -> Floats:
    """P(outcome | options, given) for each combination of options, or NaN if it is ruled out."""
    starts = net.factor_graph.state_starts
    wanted = read_case(net, net.engine.unobserved(), outcome, {}).weights(starts)
    worths = {v: wanted[starts[v] : starts[v + 1]] for v in net.positions(list(outcome))}
    return np.minimum(expected(net, options, worths, given, memory), 1)


def expected(
    net: Queryable, options: list[int], worths: dict[int, Floats], given: Given, memory: Memory
) -> Floats:
    """Likewise, the mean of the product of these variables' worths, one for each state."""
    names = [net.variables[v] for v in (*options, *worths)]
    joint = net.joint(names, given, memory=memory).probabilities
    possible = joint.reshape(*joint.shape[: len(options)], -1).sum(axis=-1)
    for worth in reversed(worths.values()):
        joint = joint @ worth
    return (joint / np.where(possible > _RULED_OUT, possible, np.nan)).ravel()


def mutual_information(
    net: Queryable, index: int, given: Given, candidates: list[int], memory: Memory
) -> dict[str, float]:
    """Of a variable with each unobserved candidate, from one pass for each of its states."""
    engine, case = net.engine_within(memory), net.case(given)
    starts = net.factor_graph.state_starts
    unobserved = [v for v in candidates if case.known[v] < 0]
    belief = np.array(_belief(net, net.variables[index], given, memory))
    possible = np.flatnonzero(belief)
    conditionals = np.zeros((len(possible), starts[-1]))
    for row, code in enumerate(possible):
        case.known[index] = code
        conditionals[row] = engine.ask(*case, unobserved)[1]
    joint = belief[possible, None] * conditionals
    ratios = np.divide(conditionals, joint.sum(axis=0), np.ones_like(joint), where=joint > 0)
    bits = np.add.reduceat((joint * np.log2(ratios)).sum(axis=0), starts[:-1]).tolist()
    return {net.variables[v]: bits[v] if bits[v] > _ROUNDING else 0.0 for v in unobserved}


def explain(
    net: Queryable, target: str, given: Given, state: Label | None, top: int | None, memory: Memory
) -> Explanation:
    """Each finding left out in turn, and one-way sensitivity analysis."""
    variable = net.variable(target)
    now = _belief(net, target, given, memory)
    code = int(np.argmax(now)) if state is None else variable.code(state)

    findings = []
    for name in given:
        others = {other: value for other, value in given.items() if other != name}
        without = _belief(net, target, others, memory)[code]
        findings.append(Finding(str(name), without, now[code] - without))
    findings.sort(key=lambda finding: -abs(finding.change))

    entries: list[Sensitivity] = []
    if 0 < now[code] < 1:
        entries += _sensitivities(net, given, net.index(target), code, now[code], top, memory)
    entries.sort(key=lambda entry: -abs(entry.slope))
    prior = _belief(net, target, {}, memory)[code]
    label = variable.states[code]
    return Explanation(variable.name, label, now[code], prior, (*findings,), (*entries[:top],))


def _belief(net: Queryable, target: str, given: Given | None, memory: Memory) -> list[float]:
    name = net.variable(target).name
    return list(net.query(name, given, method="junction-tree", memory=memory)[name].values())


def _sensitivities(
    net: Any, given: Given, target: int, code: int, answer: float, top: int | None, memory: Memory
) -> Iterator[Sensitivity]:
    """The `top` entries of each table.

    By an entry t alone, the answer's derivative is answer * (P(t | target, e) - P(t | e)) / t.
    """
    engine, graph = net.engine_within(memory), net.factor_graph
    before, after = net.case(given), net.case(given)
    after.known[target] = code
    changes = engine.families(*after)[1] - engine.families(*before)[1]
    for v, item in enumerate(net.distributions):
        parents = net.parent_variables(item.name)
        if math.prod(item.shape(parents)) > max(_LARGEST_FAMILY, item.numbers.size):
            continue
        if item.links(parents):
            family = [*net.parent_indices[v], v]
            moved = engine.joint(family, *after)[1] - engine.joint(family, *before)[1]
        else:
            moved = graph.table(v, changes)
        table = item.dense(parents)
        slopes = _covaried(table, answer * moved)
        for place in np.argsort(-np.abs(slopes), axis=None, kind="stable")[:top]:
            at = np.unravel_index(place, table.shape)
            if abs(slopes[at]) > _LEAST_SLOPE:
                row = {parent.name: parent.states[i] for parent, i in zip(parents, at)}
                state = item.states[at[-1]]
                yield Sensitivity(item.name, state, row, float(table[at]), float(slopes[at]))


def _covaried(table: Floats, moved: Floats) -> Floats:
    """Slopes when the rest of a row gives way in proportion, from entry times own derivative."""
    free = (table > 0) & (table < 1)
    if table.shape[-1] == 2:
        free[..., 0] = False  # it mirrors the other entry
    others = moved.sum(axis=-1, keepdims=True) - moved
    free &= np.abs(moved) + np.abs(others) > _ROUNDING
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(free, moved / table - others / (1 - table), 0)
