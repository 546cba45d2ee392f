"""From what a user knows about numbers and labels to one row of evidence."""

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.labels import is_gap, is_several
from beliefnet.core.types import MISSING
from beliefnet.core.variable import Variable
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.evidence import (
    Given,
    Likelihoods,
    as_range,
    by_name,
    finite_number,
    read_case,
    with_indicators,
)
from beliefnet.inference.mixed.records import Evidence


class CaseReader:
    """Takes the numbers and ranges out of a case. Labels and words are read as in any network."""

    def __init__(self, model: GraphicalModel) -> None:
        self._model = model
        self._places = {v.name: (model.index(v.name), i, v) for i, v in enumerate(model.numeric)}
        self._starts = offsets([len(states) for states in model.all_states])

    def __call__(self, given: Given | None, likelihood: Likelihoods | None = None) -> Evidence:
        model = self._model
        given = by_name(given)
        if model.indicators:
            given = with_indicators(model, given)
        codes = np.full(len(model.domain), MISSING, np.int16)
        numbers = np.full(len(model.numeric), np.nan)
        ranges, states = None, {}
        for name, value in given.items():
            if name not in self._places or _names_states(self._places[name][2], value):
                states[name] = value
                continue
            index, place, variable = self._places[name]
            codes[index] = 0
            if span := as_range(value):
                if ranges is None:
                    ranges = np.tile([-np.inf, np.inf], (len(numbers), 1))
                ranges[place] = span.bounds(variable)
            else:
                numbers[place] = finite_number(variable, value)
        case = read_case(model, codes, states, by_name(likelihood, "likelihood"), self._starts)
        return Evidence(codes[:, None], numbers[:, None], case.likelihood, ranges)


def _names_states(variable: Variable, value: object) -> bool:
    """Whether a finding on a numeric variable is a gap, a word, or a set of words."""
    if isinstance(value, float):
        return value != value
    if not is_several(value):
        return is_gap(value) or value in variable.states or bool(variable.find(value))
    if not all(_names_states(variable, one) for one in value):  # type: ignore[attr-defined]
        raise BeliefnetError(
            f"{variable.name!r} takes one {variable.unit} or one range, not {value!r}; write a "
            "range as Between(low, high), or on the command line as LOW..HIGH"
        )
    return True
