"""Distributions that inference runs as a chain of small tables, one for each parent."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Distribution, Link


class Fold(Distribution):
    """A running value that each parent in turn may change."""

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
        steps = enumerate(self.steps(parents))
        return [Link((), self.start()), *(Link((len(parents) + i, i), t) for i, t in steps)]
