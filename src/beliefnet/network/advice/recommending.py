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
from beliefnet.core.types import Floats, Ints, Names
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

    def scores(self, values: Floats) -> Floats:
        """From each option's probability, mean or worth, along the last axis."""
        return values if self.utility is None else self.utility * values - self.costs


def recommend(
    net: Advisable, request: Request, by: str, interval: float | None, top: int | None
) -> Ranking:
    checks.one_of(by, "way to rank", ("auto", "intervention", "conditioning"))
    top = None if top is None else checks.whole(top, "top", 1)
    names = [net.variables[v] for v in request.options]
    goals = [net.variable(name).name for name in request.outcome]
    how = adjustment.setting(net, names, goals, request.given, by, request.memory)
    values, errors = _values(net, request, how, top=None if request.costs.any() else top)
    if np.isnan(values).all():
        raise impossible(request.given, None, None)
    notes = how.notes
    if how.moot:
        values[~np.isnan(values)] = np.nanmean(values)  # they differ only by the noise of sampling
        notes += (how.moot,)
        warn(how.moot)
    if errors is not None and request.utility is not None:
        errors = abs(request.utility) * errors

    measure, unit = _measure(net, request)
    unranked = Ranking(
        ", ".join(names),
        measure,
        {},
        unit=unit,
        by="intervention" if how.causes else "conditioning",
        adjusted=how.adjusted,
        notes=notes,
        tied=bool(how.moot) and not np.ptp(request.costs),
    )
    states = [net.all_states[v] for v in request.options]
    labels = states[0] if len(states) == 1 else list(product(*states))
    found = ranked(unranked, labels, request.scores(values), errors, top, request.sign)
    if interval is None:
        return found
    from beliefnet.network.intervals import answers

    level = answers.checked_level(net, interval)
    listed = np.array([i for i, label in enumerate(labels) if label in found.scores])
    ends = np.zeros((2, len(labels)))
    ends[:, listed] = _bounds(net, request, how, level, listed, values[listed])
    lows, highs = np.sort(request.scores(ends), axis=0).tolist()
    intervals = dict(zip(labels, zip(lows, highs)))
    notes += (f"the intervals are {answers.scope(net)}",)
    return replace(found, interval=level, intervals={o: intervals[o] for o in found}, notes=notes)


def _bounds(
    net: Advisable, request: Request, how: Setting, level: float, listed: Ints, values: Floats
) -> Floats:
    """The low and the high end of the `values` of the `listed` options."""
    from beliefnet.network.intervals import answers

    def ask(version: Advisable, effort: Effort) -> Floats:
        return _values(version, request, how, listed=listed, effort=effort).values

    if not how.is_averaged:
        return answers.bounds(net, level, values, ask)
    # The versions' rough averages share their luck with the network's own, so that is taken off.
    rough = ask(net, Effort())
    ends = answers.bounds(net, level, rough, ask) + (values - rough)
    is_probability = request.worths is None and not request.direction
    return ends.clip(0, 1) if is_probability else ends


def _values(
    net: Advisable,
    request: Request,
    how: Setting,
    top: int | None = None,
    listed: Ints | None = None,
    effort: Effort | None = None,
) -> Scores:
    """The probability, mean or worth of the outcome under each option, or each that is `listed`.

    It may be NaN for those that cannot be among the `top`. With an `effort` the values are rough,
    as one of many versions can afford.
    """
    options, given, memory = request.options, request.given, request.memory
    if how.roots:
        net = net.replace(*how.roots)
    if net.tabular and not how.is_averaged and not request.direction:
        if request.worths is None:
            values = tabular.chances(net, options, request.outcome, given, memory)
        else:
            worths = dict.fromkeys(net.positions(list(request.outcome)), request.worths)
            values = tabular.expected(net, options, worths, given, memory)
        return Scores(values if listed is None else values[listed], None)
    offers = mixed.offers(net, options, given)
    if listed is not None:
        offers = offers.take(listed)
    ask = partial(_asker(net, request), memory=memory)
    if how.is_averaged:
        return adjustment.standardised(net, ask, offers, how.adjusted, given, effort)
    return mixed.best(partial(ask, effort=effort or Effort()), offers, top, request.direction or 1)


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
