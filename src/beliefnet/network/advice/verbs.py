"""Questions and explanations, and what all advice shares."""

from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.labels import is_gap, is_several
from beliefnet.core.types import Floats, Names
from beliefnet.core.variable import Variable
from beliefnet.inference.evidence import Given
from beliefnet.network.advice import information, mixed, tabular
from beliefnet.network.advice.advisable import Advisable
from beliefnet.network.advice.contributions import contributions
from beliefnet.network.advice.results import Explanation, Ranking
from beliefnet.network.queries import Memory

_TIE_DIGITS = 12  # scores that agree this far keep their order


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
    return ranked(found, list(bits), np.fromiter(bits.values(), float), errors, top)


def explain(
    net: Advisable, target: str, given: Given, state: Any, top: int | None, memory: Memory
) -> Explanation:
    """Each finding left out in turn; and the answer as a sum, where the target is additive."""
    top = None if top is None else checks.whole(top, "top")
    refuse_given([net.variable(target)], given)
    if net.tabular:
        found = tabular.explain(net, target, given, state, top, memory)
    else:
        found = mixed.explain(net, target, given, state, memory)
    return replace(found, contributions=contributions(net, found, given))


def refuse_given(asked: list[Variable], given: Given) -> None:
    """A label that is asked about may be limited to some of its states."""
    for variable in asked:
        value = given.get(variable.name)
        if not is_gap(value) and (variable.numeric or not is_several(value)):
            raise BeliefnetError(f"{variable.name!r} is both asked about and given")


def ranked(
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
