"""The three kinds of advice: their arguments, the engine that answers, and the order of results."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.labels import is_gap, is_several
from beliefnet.core.types import Floats, Names
from beliefnet.core.variable import Variable
from beliefnet.inference.evidence import Given, by_name, impossible
from beliefnet.network.advice import information, mixed, tabular
from beliefnet.network.advice.advisable import Advisable
from beliefnet.network.advice.contributions import contributions
from beliefnet.network.advice.results import Explanation, Ranking
from beliefnet.network.queries import Memory, targets_of

_TIE_DIGITS = 12  # scores that agree this far keep their order


def recommend(
    net: Advisable, options: Names, outcome: Given, given: Given, top: int | None, memory: Memory
) -> Ranking:
    """Every option by P(outcome | option, given), or by the mean of a number."""
    outcome = by_name(outcome, "outcome")
    top = None if top is None else checks.whole(top, "top", 1)
    ranked, goals = targets_of(net, options), net.positions(list(outcome))
    unstated = not goals or any(map(is_gap, outcome.values()))
    if not ranked or unstated or set(ranked) & set(goals):
        raise BeliefnetError("name the options to rank, and an outcome on other variables")
    choices = [net.domain[v] for v in ranked]
    for choice in choices:
        if choice.numeric:
            raise BeliefnetError(
                f"{choice.name!r} is a number, and the options to rank must be labels; if it "
                "holds ids, learn it from text, or list them in states="
            )
    _refuse_given([net.domain[v] for v in (*ranked, *goals)], given)
    subject = ", ".join(choice.name for choice in choices)
    direction = _direction(net, outcome)

    if direction:
        goal = net.domain[goals[0]]
        found = Ranking(subject, f"mean of {goal.name}", {}, unit=goal.unit)
        ask = partial(mixed.means, net, v=goals[0], memory=memory)
    else:
        event = ", ".join(f"{name}={_spelled(value)}" for name, value in outcome.items())
        found = Ranking(subject, f"P({event})", {})
        ask = partial(mixed.chances, net, outcome=outcome, memory=memory)
    if net.tabular and not direction:
        scores, errors = tabular.chances(net, ranked, outcome, given, memory), None
    else:
        scores, errors = mixed.best(ask, mixed.offers(net, ranked, given), top, direction or 1)
    if np.isnan(scores).all():
        raise impossible(given, None, None)
    states = [choice.states for choice in choices]
    labels = states[0] if len(states) == 1 else list(product(*states))
    return _ranked(found, labels, scores, errors, top, direction or 1)


def next_questions(
    net: Advisable, target: str, given: Given, among: Names, top: int | None, memory: Memory
) -> Ranking:
    """Every unobserved variable by its mutual information with the target."""
    index = net.index(target)
    top = None if top is None else checks.whole(top, "top", 1)
    if among is None:  # an indicator that a learner added is nothing to ask about
        added = {name for name in net.indicators.values() if net.variable(name).learned}
        among = [name for name in net.variables if name not in added]
    candidates = [v for v in net.positions(among) if v != index]
    errors = None
    if net.tabular:
        bits = tabular.mutual_information(net, index, given, candidates, memory)
    else:
        bits, errors = information.from_draws(net, index, given, candidates, memory)
    found = Ranking("question", f"bits about {target}", {})
    return _ranked(found, list(bits), np.fromiter(bits.values(), float), errors, top)


def explain(
    net: Advisable, target: str, given: Given, state: Any, top: int | None, memory: Memory
) -> Explanation:
    """Each finding left out in turn; and the answer as a sum, where the target is additive."""
    top = None if top is None else checks.whole(top, "top")
    _refuse_given([net.variable(target)], given)
    if net.tabular:
        found = tabular.explain(net, target, given, state, top, memory)
    else:
        found = mixed.explain(net, target, given, state, memory)
    return replace(found, contributions=contributions(net, found, given))


def _direction(net: Advisable, outcome: Given) -> int:
    """1 or -1 if a number is wanted "high" or "low", and else 0. A state so named comes first."""
    for name, wanted in outcome.items():
        variable = net.variable(name)
        if not isinstance(wanted, str) or wanted not in ("high", "low"):
            continue
        if variable.find(wanted) is None and (variable.numeric or mixed.levels(variable)):
            if len(outcome) > 1:
                raise BeliefnetError(f"that {name!r} be {wanted} cannot join another outcome")
            return 1 if wanted == "high" else -1
    return 0


def _refuse_given(asked: list[Variable], given: Given) -> None:
    """A label that is asked about may be limited to some of its states."""
    for variable in asked:
        value = given.get(variable.name)
        if not is_gap(value) and (variable.numeric or not is_several(value)):
            raise BeliefnetError(f"{variable.name!r} is both asked about and given")


def _ranked(
    empty: Ranking,
    options: Any,
    scores: Floats,
    errors: Floats | None,
    top: int | None,
    sign: int = 1,
) -> Ranking:
    """The options in order, but for those whose score is NaN."""
    fractions, powers = np.frexp(-sign * scores)
    order = np.argsort(np.ldexp(fractions.round(_TIE_DIGITS), powers), kind="stable")
    order = order[~np.isnan(scores[order])][:top]
    shown = [options[i] for i in order.tolist()]
    found = replace(empty, scores=dict(zip(shown, scores[order].tolist())))
    if errors is None:
        return found
    return replace(found, errors=dict(zip(shown, errors[order].tolist())))


def _spelled(value: Any) -> str:
    return " or ".join(sorted(map(str, value))) if is_several(value) else str(value)
