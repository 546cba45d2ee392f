"""Changes to a network's graph: hidden variables, and models of missingness."""

from collections.abc import Mapping
from numbers import Real
from typing import TypeVar

import numpy as np

from beliefnet.core import arrays, checks
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Names
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import States, variable_of
from beliefnet.graphical.table import Table

N = TypeVar("N", bound=BayesNet)


def with_hidden(net: N, name: str, states: int | States, children: Names) -> N:
    labels = range(checks.whole(states, "states", 1)) if isinstance(states, Real | int) else states
    hidden = variable_of(name, labels)
    if hidden.name in net.variables:
        raise ModelError(f"the network already has a variable {name!r}")
    size = len(hidden.states)
    below = (net.distributions[v].with_parent(hidden) for v in net.positions(children))
    return net.replace(Table(hidden.name, hidden, np.full(size, 1 / size)), *below)


def with_missingness(net: N, missing: Mapping[str, Names]) -> N:
    """With an indicator of whether each of these is observed, given what that depends on."""
    if not isinstance(missing, Mapping):
        raise ModelError(
            'missing must map a variable to what its absence depends on: {"income": ["income"]}'
        )
    tables, indicators = [], dict(net.indicators)
    for key, causes in missing.items():
        name = net.variable(key).name
        flag = indicators.setdefault(name, f"{name} observed")
        if flag in net.variables and name not in net.indicators:
            raise ModelError(f"the indicator of {name!r} cannot be added: {flag!r} exists")
        parents = checks.names(causes)
        shape = [*(len(net.states(parent)) for parent in parents), 2]
        arrays.check_table_size(flag, shape)
        states = net.variable(flag) if flag in net.variables else ("missing", "observed")
        tables.append(Table(flag, states, np.full(shape, 0.5), parents))
    return net.replace(*tables).with_indicators(indicators)
