"""Which distributions a fit learns, and the prior counts of each."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks, graph
from beliefnet.core.errors import BeliefnetError, ModelError, unknown
from beliefnet.core.types import Bools, Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric

Counts = ArrayLike | Mapping[Label, float]
Prior = float | Mapping[str, Counts] | None
"""The count added to each cell; or, for some variables, counts by state or for the whole table."""


def to_learn(net: BayesNet, fixed: Iterable[str], hidden: Bools) -> tuple[list[int], list[int]]:
    """The variables to learn, and those of which the data can say nothing."""
    held = set(map(net.index, fixed))
    free = [v for v, item in enumerate(net.distributions) if is_free(item) and v not in held]
    informed = graph.reachable(net.parent_indices, np.flatnonzero(~hidden).tolist())
    return [v for v in free if v in informed], [v for v in free if v not in informed]


def is_free(item: Distribution) -> bool:
    """A `Normal` node with no noise is deterministic, and stays as it is."""
    if isinstance(item, Normal):
        return bool(item.sd.any())
    return item.numbers.size > 0 or isinstance(item, Numeric)


def number_for(item: Distribution, prior: Prior) -> float | None:
    """The prior of a node that is not a table, if one is given."""
    given = prior.get(item.name) if isinstance(prior, Mapping) else prior
    return None if given is None else checks.number(given, f"the prior of {item.name!r}")


def prior_of(
    prior: Prior, variable: Variable, shape: tuple[int, ...], case: Floats | float = 1.0
) -> Floats:
    """The prior counts of one table. By default each row gets one `case`, spread evenly."""
    given = prior.get(variable.name) if isinstance(prior, Mapping) else prior
    size = len(variable.states)
    if given is None:
        return np.full(shape, case / size)
    if isinstance(given, Mapping):
        by_code = {variable.code(state): count for state, count in given.items()}
        given = [by_code.get(code, 1 / size) for code in range(size)]
    counts = arrays.numbers(given, f"the prior of {variable.name!r}")
    if counts.shape not in ((), shape[-1:], shape):
        raise ModelError(
            f"the prior of {variable.name!r} has shape {counts.shape}; give one number, one for "
            f"each of its {size} states, or an array of shape {shape}"
        )
    return np.full(shape, counts)


def check_prior(prior: Prior, names: tuple[str, ...]) -> Prior:
    """The prior, with text for any names."""
    if isinstance(prior, Mapping):
        for name in prior:
            if str(name) not in names:
                raise unknown("variable", name, names, "in the prior")
        return {str(name): counts for name, counts in prior.items()}
    if prior is not None and not isinstance(prior, int | float | np.number):
        raise BeliefnetError(f"prior must be a number or a mapping by variable, not {prior!r}")
    return prior


def prior_for(item: Distribution, prior: Prior, case: Floats | float = 1.0) -> Floats:
    """Shaped like its `numbers`. An idle row gets no counts, so it stays as it is."""
    return np.where(item.idle, 0, prior_of(prior, item.variable, item.numbers.shape, case))
