"""From what a user knows, by name and label, to the arrays that engines read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.errors import BeliefnetError, ImpossibleEvidence, listing
from beliefnet.core.labels import is_gap, is_several
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.model import GraphicalModel

Given = Mapping[str, Any]
"""For each variable: a state, a raw number for a binned one, or a set of allowed states."""

Likelihoods = Mapping[str, Any]
"""For each variable, the weight of each state: by label, or as a list in state order."""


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
        raise BeliefnetError(f"{what} must be a dict with variables as keys, not {findings!r}")
    return {str(name): value for name, value in findings.items()}


def read_case(model: GraphicalModel, known: Codes, given: Given, likelihood: Likelihoods) -> Case:
    """Fill `known`, which starts as all MISSING."""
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
            elif not is_gap(value):
                known[index] = variable.code(value)
    for name, weights in likelihood.items():
        soft.append((model.index(name), _weights(model.variable(name), weights)))
    if not soft:
        return Case(known, None)
    starts = model.factor_graph.state_starts
    flat = np.ones(starts[-1])
    for index, weights in soft:
        flat[starts[index] : starts[index + 1]] *= weights
    return Case(known, flat)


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
