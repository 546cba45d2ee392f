"""Distributions that inference runs as a chain of small tables, one for each parent."""

import re
from collections.abc import Sequence
from functools import reduce
from typing import ClassVar

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Distribution, Link

# These only decide what to refuse, never what a model means.
_OFF = re.compile(r"false|off|absent|negative|none|never|0|(no|not|non)([ _-].+)?")
_ON = re.compile(r"true|on|present|positive|yes")
_ON_THEN_OFF = {("y", "n"), ("t", "f")}


class Fold(Distribution):
    """A running value that each parent in turn may change.

    These read meaning into the order of states: off or absent comes first. Where the labels say
    otherwise, the user must state which is meant, through `descending`.
    """

    saved_defaults: ClassVar[Document] = {"descending": False}

    def start(self) -> Floats:
        """The distribution of the value before any parent."""
        raise NotImplementedError

    def steps(self, parents: Sequence[Variable]) -> list[Floats]:
        """For each parent, P(after | before, parent), with axes (before, parent, after)."""
        raise NotImplementedError

    def dense(self, parents: Sequence[Variable]) -> Floats:
        arrays.check_table_size(self.name, self.shape(parents))
        return reduce(lambda a, b: np.tensordot(a, b, 1), self.steps(parents), self.start())

    def links(self, parents: Sequence[Variable]) -> list[Link]:
        steps = [Link((len(parents) + i, i), step) for i, step in enumerate(self.steps(parents))]
        return [Link((), self.start()), *steps]


def looks_descending(variable: Variable) -> bool:
    """Whether the labels are at odds with "off comes first", as (yes, no) and (2, 1, 0) are."""
    states = variable.states
    numbers = [state for state in states if not isinstance(state, str)]
    if len(numbers) == len(states):
        return numbers != sorted(numbers)
    first, *others = words = tuple(str(state).strip().lower() for state in states)
    if not others or _OFF.fullmatch(first):
        return False
    return bool(words in _ON_THEN_OFF or _ON.fullmatch(first) or any(map(_OFF.fullmatch, others)))
