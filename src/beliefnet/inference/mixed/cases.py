"""From what a user knows about numbers and labels to one row of evidence."""

import math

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
        self._no_codes = np.full(len(model.domain), MISSING, np.int16)
        self._no_numbers = np.full(len(model.numeric), np.nan)

    def __call__(self, given: Given | None, likelihood: Likelihoods | None = None) -> Evidence:
        model = self._model
        given = by_name(given)
        if model.indicators:
            given = with_indicators(model, given)
        codes, numbers = self._no_codes.copy(), self._no_numbers.copy()
        ranges, states = None, {}
        for name, value in given.items():
            index, place, variable = self._places.get(name, (0, 0, None))
            if variable and isinstance(value, float) and math.isfinite(value):  # the usual case
                codes[index], numbers[place] = 0, value
            elif not variable or _names_states(variable, value):
                states[name] = value
            elif span := as_range(value):
                if ranges is None:
                    ranges = np.tile([-np.inf, np.inf], (len(numbers), 1))
                codes[index], ranges[place] = 0, span.bounds(variable)
            else:
                codes[index], numbers[place] = 0, finite_number(variable, value)
        case = read_case(model, codes, states, by_name(likelihood, "likelihood"), self._starts)
        return Evidence(codes[:, None], numbers[:, None], case.likelihood, ranges)


def _names_states(variable: Variable, value: object) -> bool:
    """Whether a finding on a numeric variable is a gap, a word, or a set of words."""
    if not is_several(value):
        return is_gap(value) or value in variable.states or bool(variable.find(value))
    if not all(_names_states(variable, one) for one in value):  # type: ignore[attr-defined]
        raise BeliefnetError(
            f"{variable.name!r} takes one {variable.unit} or one range, not {value!r}; write a "
            "range as Between(low, high), or on the command line as LOW..HIGH"
        )
    return True
