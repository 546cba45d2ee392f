"""Setting variables in the steps of a forecast."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from beliefnet.core.errors import BeliefnetError
from beliefnet.core.labels import is_gap
from beliefnet.core.types import Codes
from beliefnet.core.variable import Variable
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.table import Table
from beliefnet.inference.evidence import Given, by_name, read_value
from beliefnet.temporal.dynamic.two_slice import TwoSlice

Plan = Sequence[Mapping[str, tuple[int, float]]]
"""For each step ahead, the code and the number of each variable that is set."""


def read_plan(net: BayesNet, do: Given | None, steps: int) -> Plan:
    """From a value for all the steps, or a list with one for each, in which None sets nothing."""
    if not by_name(do, "do"):
        return [{}] * steps
    plan: list[dict[str, tuple[int, float]]] = [{} for _ in range(steps)]
    for name, given in by_name(do, "do").items():
        variable = net.variable(name)
        values = _for_each_step(given, steps)
        if len(values) != steps:
            raise BeliefnetError(
                f"do needs one value of {name!r}, or one for each of {steps} steps"
            )
        for settings, value in zip(plan, values):
            if value in variable.states or not is_gap(value):
                settings[variable.name] = read_value(variable, value)
    return plan


def _for_each_step(given: Any, steps: int) -> list[Any]:
    return list(given) if np.ndim(given) else [given] * steps


def with_switches(net: TwoSlice, plan: Plan) -> tuple[TwoSlice, Codes]:
    """A network of labels in which each variable that is set has a switch as a parent, and the
    switches' codes at each step ahead. Code 0 leaves the variable alone, and k + 1 sets state k.
    """
    names = list(dict.fromkeys(name for settings in plan for name in settings))
    codes = [[own[name][0] + 1 if name in own else 0 for own in plan] for name in names]
    initial, transition = list(net.initial), list(net.transition)
    for name in names:
        size = len(net.first.states(name))
        switch = Variable(f"do({name})", tuple(range(size + 1)))
        for items, part in ((initial, net.first), (transition, net.later)):
            table, parents = part.table(name), (switch.name, *part.parents(name))
            both = [table, *(np.broadcast_to(row, table.shape) for row in np.eye(size))]
            items[part.index(name)] = Table(name, part.variable(name), both, parents)
            items.append(Table(switch.name, switch, np.full(size + 1, 1 / (size + 1))))
    settings = np.array(codes, np.int16).reshape(len(names), len(plan))
    return (TwoSlice(initial, transition) if names else net), settings
