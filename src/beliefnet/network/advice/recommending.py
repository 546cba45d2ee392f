"""Ranking options by the chance of an outcome, the mean of a number, or an expected utility."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, warn
from beliefnet.core.labels import is_gap, is_several
from beliefnet.core.types import Floats, Names
from beliefnet.core.variable import Variable
from beliefnet.inference.evidence import Given, by_name, impossible
from beliefnet.inference.mixed.records import Effort
from beliefnet.network.advice import adjustment, mixed, tabular
from beliefnet.network.advice.adjustment import Setting
from beliefnet.network.advice.advisable import Advisable
from beliefnet.network.advice.mixed import Scores
from beliefnet.network.advice.results import Ranking
from beliefnet.network.advice.verbs import ranked, refuse_given
from beliefnet.network.queries import Memory, targets_of


@dataclass(frozen=True)
class Request:
    """The arguments of `Network.recommend`, checked."""

    options: list[int]
    outcome: Given
    given: Given
    direction: int
    """1 or -1 if a number is wanted "high" or "low", and else 0."""
    worths: Floats | None
    """Of each state of the outcome, if it was given so."""
    utility: float | None
    """Of a unit of the score. None leaves it a probability or a mean."""
    costs: Floats
    """Of each combination of the options."""
    memory: Memory

    @classmethod
    def read(
        cls,
        net: Advisable,
        options: Names,
        outcome: Given | str,
        given: Given,
        utilities: Any,
        costs: Mapping[Any, float] | None,
        memory: Memory,
    ) -> Self:
        by_state = isinstance(utilities, Mapping)
        wanted = {outcome: None} if isinstance(outcome, str) else by_name(outcome, "outcome")
        places, goals = targets_of(net, options), net.positions(list(wanted))
        unstated = not goals or (not by_state and any(map(is_gap, wanted.values())))
        if not places or unstated or set(places) & set(goals):
            raise BeliefnetError("name the options to rank, and an outcome on other variables")
        choices = [net.domain[v] for v in places]
        if numbers := [choice.name for choice in choices if choice.numeric]:
            raise BeliefnetError(
                f"{numbers[0]!r} is a number, and the options to rank must be labels; if it "
                "holds ids, learn it from text, or list them in states="
            )
        refuse_given([net.domain[v] for v in (*places, *goals)], given)
        prices = _amounts(choices, costs or {}, "costs")
        if by_state:
            if len(goals) > 1 or net.domain[goals[0]].numeric:
                raise BeliefnetError("utilities by state need one label as the outcome")
            worths = _amounts([net.domain[goals[0]]], utilities, "utilities")
            return cls(places, wanted, given, 0, worths, 1.0, prices, memory)
        direction, utility = _direction(net, wanted), None
        if utilities is not None or costs:
            utility = checks.number(1 if utilities is None else utilities, "utilities", strict=True)
            utility *= direction or 1
        return cls(places, wanted, given, direction, None, utility, prices, memory)

    @property
    def sign(self) -> int:
        """-1 if the lowest score is the best."""
        return -1 if self.direction < 0 and self.utility is None else 1


def recommend(
    net: Advisable, request: Request, by: str, interval: float | None, top: int | None
) -> Ranking:
    checks.one_of(by, "way to rank", ("auto", "intervention", "conditioning"))
    top = None if top is None else checks.whole(top, "top", 1)
    names, goals = [net.variables[v] for v in request.options], net.positions(list(request.outcome))
    how = adjustment.setting(net, names, [net.variables[v] for v in goals], request.given, by)
    scores, errors = _scores(net, request, how, top)
    if np.isnan(scores).all():
        raise impossible(request.given, None, None)

    measure, unit = _measure(net, request)
    by = "intervention" if how.causes else "conditioning"
    notes, tied = how.notes, False
    if how.moot:
        notes, tied = (*notes, how.moot), not np.ptp(request.costs)
        warn(how.moot)
    found = Ranking(", ".join(names), measure, {}, None, unit, by, how.adjusted, notes, tied)
    states = [net.all_states[v] for v in request.options]
    labels = states[0] if len(states) == 1 else list(product(*states))
    found = ranked(found, labels, scores, errors, top, request.sign)
    if interval is None:
        return found
    from beliefnet.network.intervals import answers

    level = answers.checked_level(net, interval)
    ends = dict(zip(labels, _bounds(net, request, how, level, scores).T.tolist()))
    intervals = {key: (*ends[key],) for key in found}
    notes = (*found.notes, f"the intervals are {answers.scope(net)}")
    return replace(found, interval=level, intervals=intervals, notes=notes)


def _bounds(net: Advisable, request: Request, how: Setting, level: float, scores: Floats) -> Floats:
    """The low and the high end of each score."""
    from beliefnet.network.intervals import answers

    def ask(version: Advisable, effort: Effort) -> Floats:
        return _scores(version, request, how, None, effort).values

    if how.by_cutting or not how.adjusted:
        return answers.bounds(net, level, scores, ask)
    # The versions' rough averages share their luck with the network's own, so that is taken off.
    rough = ask(net, mixed.SCREENING)
    ends = answers.bounds(net, level, rough, ask) + (scores - rough)
    is_probability = request.utility is None and not request.direction
    return ends.clip(0, 1) if is_probability else ends


def _scores(
    net: Advisable, request: Request, how: Setting, top: int | None, effort: Effort | None = None
) -> Scores:
    """Of each combination of options. It may be NaN for those that cannot be among the `top`.

    With an `effort` they are rough, as one of many versions can afford.
    """
    options, given, memory = request.options, request.given, request.memory
    if how.causes and how.by_cutting:
        net = adjustment.cut(net, how.causes, given)
    ask = partial(_asker(net, request), memory=memory, effort=effort or Effort())
    errors = None
    if how.adjusted and not how.by_cutting:
        offers = mixed.offers(net, options, given)
        rough = effort is not None
        values, errors = adjustment.standardised(net, ask, offers, how.adjusted, given, rough)
    elif net.tabular and request.worths is not None:
        worths = dict.fromkeys(net.positions(list(request.outcome)), request.worths)
        values = tabular.expected(net, options, worths, given, memory)
    elif net.tabular and not request.direction:
        values = tabular.chances(net, options, request.outcome, given, memory)
    else:
        top = None if request.costs.any() else top
        values, errors = mixed.best(
            ask, mixed.offers(net, options, given), top, request.direction or 1
        )
    if request.utility is None:
        return Scores(values, errors)
    spread = None if errors is None else abs(request.utility) * errors
    return Scores(request.utility * values - request.costs, spread)


def _asker(net: Advisable, request: Request) -> Callable[..., Scores]:
    """From rows of evidence to their scores."""
    goal = net.index(next(iter(request.outcome)))
    if request.worths is not None:
        return partial(mixed.weighted_states, net, v=goal, weights=request.worths)
    if request.direction:
        return partial(mixed.means, net, v=goal)
    return partial(mixed.chances, net, outcome=request.outcome)


def _measure(net: Advisable, request: Request) -> tuple[str, str]:
    """What the scores are, and their unit."""
    if request.utility is not None:
        return "expected utility", "number"
    if request.direction:
        goal = net.variable(next(iter(request.outcome)))
        return f"mean of {goal.name}", goal.unit
    event = ", ".join(f"{name}={_spelled(value)}" for name, value in request.outcome.items())
    return f"P({event})", "number"


def _amounts(variables: list[Variable], given: Any, what: str) -> Floats:
    """One for each combination of states, and 0 for those that are not listed."""
    shape = [len(variable.states) for variable in variables]
    checks.fits_in_memory(8 * math.prod(shape), "the options")
    if not isinstance(given, Mapping):
        raise BeliefnetError(f"{what} must map labels to numbers, not {given!r}")
    amounts = np.zeros(shape)
    for key, amount in given.items():
        labels = key if isinstance(key, tuple) else (key,)
        if len(labels) != len(variables):
            raise BeliefnetError(
                f"{key!r} in {what} needs a label for each variable that is ranked"
            )
        place = tuple(variable.code(label) for variable, label in zip(variables, labels))
        amounts[place] = checks.number(amount, f"{key!r} in {what}", -math.inf)
    return amounts.ravel()


def _direction(net: Advisable, outcome: Given) -> int:
    """A state that is named "high" or "low" comes before the direction."""
    for name, wanted in outcome.items():
        variable = net.variable(name)
        if not isinstance(wanted, str) or wanted not in ("high", "low"):
            continue
        if variable.find(wanted) is None and (variable.numeric or mixed.levels(variable)):
            if len(outcome) > 1:
                raise BeliefnetError(f"that {name!r} be {wanted} cannot join another outcome")
            return 1 if wanted == "high" else -1
    return 0


def _spelled(value: Any) -> str:
    return " or ".join(sorted(map(str, value))) if is_several(value) else str(value)
