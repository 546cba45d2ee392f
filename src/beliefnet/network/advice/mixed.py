"""Advice from the mixed engine, in batches: a row for each option, or for each finding left out."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.labels import is_several
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.inference.evidence import Case, Given, impossible
from beliefnet.inference.mixed.records import Effort, Evidence
from beliefnet.network.advice.advisable import Advisable
from beliefnet.network.advice.results import Explanation, Finding
from beliefnet.network.queries import Memory

NOISE = 3.0  # standard errors; of 100 findings that do nothing, 0.3 would be shown with an effect
SCREENING = Effort(samples=128)  # enough to drop most options, at a sixtieth of the cost
_ROUNDING = 1e-12  # a smaller relative change in an exact answer is none


class Scores(NamedTuple):
    values: Floats
    """One for each row, and NaN if it is impossible."""
    errors: Floats | None
    """Standard errors, or None if all the rows are exact."""


def offers(net: Advisable, options: list[int], given: Given) -> Evidence:
    """The case, once for each combination of the options' states."""
    sizes = [len(net.all_states[v]) for v in options]
    arrays.check_table_size("the options", (*sizes, len(net.domain)))
    rows = net.mixed.case(given).take(np.zeros(math.prod(sizes), np.int64))
    rows.codes[options] = np.indices(sizes).reshape(len(sizes), -1)
    return rows


def best(ask: Callable[..., Scores], rows: Evidence, top: int | None, sign: int) -> Scores:
    """Scores for the rows that may be among the `top` by `sign` times the score; else NaN."""
    if top is None or top >= rows.codes.shape[1]:
        return ask(rows)
    values, errors = rough = ask(rows, effort=SCREENING)
    if errors is None:
        return rough
    bar = np.sort(np.nan_to_num(sign * values - NOISE * errors, nan=-np.inf))[-top]
    beaten = sign * values + NOISE * errors < bar
    fine = ask(rows.take(np.flatnonzero(~beaten)))
    values[beaten], values[~beaten] = np.nan, fine.values
    errors[~beaten] = 0 if fine.errors is None else fine.errors
    return Scores(values, errors)


def levels(variable: Variable) -> list[float]:
    """The states of a label such as a rating, if they are all numbers."""
    found = [variable.measure(state) for state in variable.states]
    numbers = [float(number) for number in found if number is not None]
    return numbers if len(numbers) == len(found) else []


def means(net: Advisable, rows: Evidence, v: int, **how: Any) -> Scores:
    """Of a number, or of a label whose states are numbers. `how` is for the engine."""
    if not net.domain[v].numeric:
        return weighted_states(net, rows, v, np.array(levels(net.domain[v])), **how)
    found = net.mixed.marginals(rows, [v], log_evidence=False, **how)
    return Scores(found.means[0], None if found.mean_errors is None else found.mean_errors[0])


def chances(net: Advisable, rows: Evidence, outcome: Given, **how: Any) -> Scores:
    """The probability of an outcome in each row, which does not observe it."""
    wanted = net.mixed.case({name: _event(net, name, value) for name, value in outcome.items()})
    goals = net.positions(list(outcome))
    v = goals[0]
    if len(goals) == 1 and not net.domain[v].numeric:
        starts = arrays.offsets([len(states) for states in net.all_states])
        weights = Case(wanted.codes[:, 0], wanted.likelihood).weights(starts)
        weights = weights[starts[v] : starts[v + 1]]
        values, errors = weighted_states(net, rows, v, weights, **how)
        return Scores(np.minimum(values, 1), errors)

    before = net.mixed.log_evidence(rows, **how)
    after = net.mixed.log_evidence(_together(rows, wanted, goals), **how)
    with np.errstate(invalid="ignore"):
        values = np.exp(np.minimum(after.log_evidence - before.log_evidence, 0))
    parts = [f.log_evidence_errors for f in (before, after) if f.log_evidence_errors is not None]
    return Scores(values, values * np.linalg.norm(parts, axis=0) if parts else None)


def _event(net: Advisable, name: str, value: Any) -> Any:
    """One value of a number as a range, so that it counts by its probability, not its density."""
    variable = net.variable(name)
    number = variable.measure(value) if variable.numeric and not is_several(value) else None
    if number is None or variable.find(value):
        return value
    scale = getattr(net.distribution(name), "scale", None)
    if scale is None or np.equal(*scale.interval(number)):
        raise BeliefnetError(
            f"{name!r} is never exactly {value}; ask about a range, such as '{value}..'"
        )
    return f"{value}..{value}"


def _together(rows: Evidence, outcome: Evidence, goals: list[int]) -> Evidence:
    codes = rows.codes.copy()
    codes[goals] = outcome.codes[goals]
    likelihood, ranges = rows.likelihood, rows.ranges
    if outcome.likelihood is not None:
        likelihood = outcome.likelihood * (1 if likelihood is None else likelihood)
    if outcome.ranges is not None:
        ranges = (
            outcome.ranges if ranges is None else np.clip(ranges, *np.hsplit(outcome.ranges, 2))
        )
    return Evidence(codes, rows.numbers, likelihood, ranges)


def weighted_states(net: Advisable, rows: Evidence, v: int, weights: Floats, **how: Any) -> Scores:
    found = net.mixed.marginals(rows, [v], log_evidence=False, **how)
    values = weights @ found.probabilities
    if found.probability_errors is None:
        return Scores(values, None)
    # The states' errors are correlated, in a way that is not known. They sum to zero, so any
    # constant may be taken from the weights; this bound then holds whatever the correlations are.
    spreads = [np.abs(weights - c) @ found.probability_errors for c in np.unique(weights)]
    return Scores(values, np.min(spreads, axis=0))


def explain(net: Advisable, target: str, given: Given, state: Any, memory: Memory) -> Explanation:
    v, variable = net.index(target), net.variable(target)
    now = net.mixed.case(given)
    ask: Callable[[Evidence], Scores]
    if variable.numeric and state is None:
        ask = partial(means, net, v=v, memory=memory)
    else:
        if state is None:
            found = net.mixed.marginals(now, [v], log_evidence=False, memory=memory)
            state = variable.states[int(np.argmax(found.probabilities))]
        elif not variable.numeric:
            state = variable.states[variable.code(state)]
        ask = partial(chances, net, outcome={variable.name: state}, memory=memory)
        state = str(state) if variable.numeric else state

    others = [{name: value for name, value in given.items() if name != left} for left in given]
    values, errors = _in_batches(ask, [now, *map(net.mixed.case, [{}, *others])])
    if np.isnan(values[0]):
        if state is None and net.mixed.log_evidence(now).log_evidence[0] > -np.inf:
            raise BeliefnetError(f"{target!r} cannot be a number here; name a word as the state")
        raise impossible(given, None, None)
    spreads = np.zeros(len(values)) if errors is None else errors
    answer, prior, *withouts = values.tolist()
    findings = [
        _finding(name, answer, without, math.hypot(spreads[0], spread))
        for name, without, spread in zip(given, withouts, spreads[2:])
    ]
    findings.sort(key=lambda finding: -abs(finding.change))
    unit = variable.unit if state is None else "number"
    accuracy: dict[str, Any] = {"exact": errors is None, "error": float(spreads[0]), "unit": unit}
    return Explanation(variable.name, state, answer, prior, tuple(findings), **accuracy)


def _finding(name: str, answer: float, without: float, error: float) -> Finding:
    if abs(answer - without) <= NOISE * error + _ROUNDING * abs(answer):
        without = answer
    return Finding(name, without, answer - without, error)


def _in_batches(ask: Callable[[Evidence], Scores], cases: list[Evidence]) -> Scores:
    """A batch shares its sets of states and its ranges, so there is one for each choice of them."""
    batches: dict[tuple[bytes | None, ...], list[int]] = {}
    for i, case in enumerate(cases):
        shared = (case.likelihood, case.ranges)
        key = tuple(None if array is None else array.tobytes() for array in shared)
        batches.setdefault(key, []).append(i)
    values, errors, exact = np.empty(len(cases)), np.zeros(len(cases)), True
    for members in batches.values():
        if len(members) == 1:  # a lone row's mean is rounded more finely, which would be a change
            members *= 2
        codes = np.hstack([cases[i].codes for i in members])
        numbers = np.hstack([cases[i].numbers for i in members])
        found = ask(cases[members[0]]._replace(codes=codes, numbers=numbers))
        values[members] = found.values
        if found.errors is not None:
            errors[members], exact = found.errors, False
    return Scores(values, None if exact else errors)
