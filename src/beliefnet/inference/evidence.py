"""From what a user knows, by name and label, to the arrays that engines read."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, ImpossibleEvidence, listing
from beliefnet.core.labels import is_gap, is_several
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.model import GraphicalModel

Given = Mapping[str, Any]
"""For each variable: a state, a number, a `Between`, or a set of allowed states."""

Likelihoods = Mapping[str, Any]
"""For each variable, the weight of each state: by label, or as a list in state order."""


@checks.public
@dataclass(frozen=True)
class Between:
    """The finding that a number or a date lies from `low` to `high`, both included.

    As text, it is "170..180", "170.." or "..180".

    - `low`, `high`: the ends. None leaves one open.
    """

    low: Any = None
    high: Any = None

    def __str__(self) -> str:
        return "..".join("" if end is None else str(end) for end in (self.low, self.high))

    def bounds(self, variable: Variable) -> tuple[float, float]:
        """The ends as numbers in the variable's unit."""
        low = -math.inf if self.low is None else variable.measure(self.low)
        high = math.inf if self.high is None else variable.measure(self.high)
        if low is None or high is None or low > high:
            raise BeliefnetError(
                f"a range of {variable.name!r} needs two {variable.unit}s, the lower one first, "
                f"not {str(self)!r}"
            )
        return low, high


def as_range(value: object) -> Between | None:
    """The range that a finding is, or that its text spells."""
    if isinstance(value, Between):
        return value
    if not isinstance(value, str) or value.count("..") != 1 or "..." in value:
        return None
    low, high = value.split("..")
    return Between(low.strip() or None, high.strip() or None)


class Case(NamedTuple):
    known: Codes
    """The observed state of each variable of the factor graph, or MISSING."""
    likelihood: Floats | None
    """A weight for every state of every variable; None if all are 1."""

    def weights(self, state_starts: Ints) -> Floats:
        """All the evidence as one likelihood."""
        weights = np.ones(state_starts[-1]) if self.likelihood is None else self.likelihood.copy()
        for v in np.flatnonzero(self.known >= 0).tolist():
            start, end = state_starts[v], state_starts[v + 1]
            weights[start:end] *= np.arange(end - start) == self.known[v]
        return weights


def by_name(findings: Any, what: str = "given") -> dict[str, Any]:
    """A mapping, a row of a pandas frame or None, as a new dict. The key 0 means "0"."""
    if findings is None:
        return {}
    if not hasattr(findings, "items"):
        shown = "a table" if hasattr(findings, "columns") else repr(findings)
        raise BeliefnetError(f"{what} must be a dict with variables as keys, not {shown}")
    return {str(name): value for name, value in findings.items()}


def read_case(
    model: GraphicalModel,
    known: Codes,
    given: Given,
    likelihood: Likelihoods,
    starts: Ints | None = None,
) -> Case:
    """Fill `known`, which starts as all MISSING. `starts` are by default the factor graph's."""
    soft: list[tuple[int, Floats]] = []
    lookup = model.lookup
    for name, value in given.items():
        try:
            index, codes = lookup[name]
            known[index] = codes[value]
        except (KeyError, TypeError):
            index, variable = model.index(name), model.variable(name)
            lookup[name] = index, variable.codes
            if type(value) in (str, int) and value in variable.codes:
                known[index] = variable.codes[value]
            elif hasattr(value, "keys"):
                raise BeliefnetError(f"weights for {name!r} belong in likelihood=") from None
            elif is_several(value):
                allowed = np.zeros(len(variable.states))
                allowed[[variable.code(state) for state in value]] = 1
                soft.append((index, allowed))
            elif (span := as_range(value)) and variable.find(value) is None:
                soft.append((index, _states_within(variable, span)))
            elif not is_gap(value):
                known[index] = variable.code(value)
    for name, weights in likelihood.items():
        soft.append((model.index(name), _weights(model.variable(name), weights)))
    if not soft:
        return Case(known, None)
    if starts is None:
        starts = model.factor_graph.state_starts
    flat = np.ones(starts[-1])
    for index, weights in soft:
        flat[starts[index] : starts[index + 1]] *= weights
    return Case(known, flat)


def with_indicators(model: GraphicalModel, given: Given) -> Given:
    """A value that is given was observed, and one given as None was not."""
    flags = {}
    for name, value in given.items():
        flag = model.indicators.get(str(name))
        if flag is not None:
            missing, observed = model.states(flag)
            flags[flag] = missing if is_gap(value) else observed
    return flags | by_name(given)


def read_value(variable: Variable, value: object) -> tuple[int, float]:
    """One value as a code and a number, which is 0 for a label or a word."""
    if not variable.numeric or variable.find(value):
        return variable.code(value), 0.0
    return 0, finite_number(variable, value)


def finite_number(variable: Variable, value: object) -> float:
    """The value of a numeric variable."""
    number = variable.measure(value)
    if number is None or not abs(number) <= sys.float_info.max:
        words = f" or one of {listing(variable.words)}" if variable.words else ""
        raise BeliefnetError(f"{variable.name!r} takes a {variable.unit}{words}, not {value!r}")
    return float(number)


def _states_within(variable: Variable, span: Between) -> Floats:
    """A column of a few different numbers is learned as labels, and still has ranges."""
    numbers = [variable.measure(state) for state in variable.states]
    if variable.edges is not None or None in numbers:
        raise BeliefnetError(
            f"{variable.name!r} takes no range such as {str(span)!r}; give one of its states, or "
            f"a set of them: {listing(variable.states)}"
        )
    low, high = span.bounds(variable)
    return np.array([low <= number <= high for number in numbers], np.float64)  # type: ignore[operator]


def _weights(variable: Variable, weights: Any) -> Floats:
    what = f"the likelihood of {variable.name!r}"
    if hasattr(weights, "keys"):  # a pandas Series too, whose order may not be that of the states
        by_code = {variable.code(state): weight for state, weight in weights.items()}
        absent = [state for code, state in enumerate(variable.states) if code not in by_code]
        if absent:
            raise BeliefnetError(f"{what} gives no weight to {listing(absent)}")
        weights = [by_code[code] for code in range(len(by_code))]
    try:
        array = np.array(weights, np.float64)
    except (TypeError, ValueError):
        raise BeliefnetError(f"{what} must be numbers, not {weights!r}") from None
    if array.shape != (len(variable.states),) or not ((array >= 0) & (array < np.inf)).all():
        raise BeliefnetError(
            f"{what} needs a finite weight of 0 or more for each of {listing(variable.states)}"
        )
    return array


def impossible(given: Any, likelihood: Any, do: Any) -> ImpossibleEvidence:
    findings = [f"{name}={value}" for name, value in by_name(given).items()]
    findings += [f"the likelihood of {name}" for name in by_name(likelihood)]
    findings += [f"do({name}={value})" for name, value in by_name(do).items()]
    return ImpossibleEvidence(f"the evidence has probability zero: {listing(findings) or 'none'}")
