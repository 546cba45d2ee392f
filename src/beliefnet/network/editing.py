"""Changes to a network's graph: hidden variables, and models of missingness."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TypeVar

import numpy as np

from beliefnet.core import arrays, checks
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Names
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Term
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution, States, variable_of
from beliefnet.graphical.normal import LOG_OF_ZERO, Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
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
    nodes, indicators = [], dict(net.indicators)
    for key, causes in missing.items():
        name = net.variable(key).name
        flag = indicators.setdefault(name, f"{name} observed")
        if flag in net.variables and name not in net.indicators:
            raise ModelError(f"the indicator of {name!r} cannot be added: {flag!r} exists")
        parents = checks.names(causes)
        states = net.variable(flag) if flag in net.variables else ("missing", "observed")
        nodes.append(_coin(flag, states, [net.variable(parent) for parent in parents]))
    return net.replace(*nodes).with_indicators(indicators)


def _coin(name: str, states: States, parents: Sequence[Variable]) -> Distribution:
    """Two states at even odds: a table, or a logistic regression if any parent is a number."""
    names = [parent.name for parent in parents]
    if not any(parent.numeric for parent in parents):
        shape = [*(len(parent.states) for parent in parents), 2]
        arrays.check_table_size(name, shape)
        return Table(name, states, np.full(shape, 0.5), names)
    terms = []
    for parent in parents:
        knots = {parent.name: [0, 1]} if parent.numeric else {}
        terms.append(Term(parent.name, np.zeros((len(parent.states) + len(knots), 2)), knots))
    return Softmax(name, states, terms, names)


def constant(variable: Variable, code: int, number: float) -> Distribution:
    """The node that has no parents and gives this one value."""
    chosen = np.arange(len(variable.states)) == code
    if not variable.numeric:
        return Table(variable.name, variable, chosen)
    if not variable.words:
        return Normal(variable, number, sd=0)
    scores = Additive(np.where(chosen, 0, LOG_OF_ZERO))
    return Numeric(variable.name, variable, (), number, LOG_OF_ZERO, word_scores=scores)
