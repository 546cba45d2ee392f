"""Where the fit of a network starts."""

from collections.abc import Iterator

import numpy as np

from beliefnet.core import graph
from beliefnet.core.types import Bools, Floats
from beliefnet.graphical.noisy import NoisyMax
from beliefnet.network.parameters.expectation import Expectation
from beliefnet.network.parameters.vector import ParameterVector

_OPENING = 1e-6  # the probability at which a zero starts, if it is to be learned


def own_start(layout: ParameterVector, expect: Expectation) -> Floats:
    """The network's own numbers. A zero stays only if neither the prior nor a row is against it."""
    point = layout.own.copy()
    weights = point[: layout.size]
    weights[(weights == 0) & (layout.prior > 0)] = _OPENING
    closed = weights == 0
    for v, span in layout.spans.items():
        if isinstance(item := layout.net.distributions[v], NoisyMax):
            closed[span] &= ~item.idle.repeat(len(item.states))
    if closed.any() and expect(layout.values(layout.normalised(point))).impossible:
        weights[closed] = _OPENING
    return layout.normalised(point)


def random_starts(
    layout: ParameterVector, own: Floats, unsure: Bools, count: int, seed: int
) -> Iterator[Floats]:
    """Copies of `own` that are random in every family with an `unsure` variable."""
    net, rng = layout.net, np.random.default_rng(seed)
    random = [v for v in layout.spans if unsure[[v, *net.parent_indices[v]]].any()]
    for _ in range(count):
        point = own.copy()
        for v in random:
            span = layout.spans[v]
            size = span.stop - span.start
            if span.start >= layout.size:
                point[span] = rng.normal(size=size)
            else:  # no state of a root should start out too rare to learn anything
                shape = 2.0 if net.parent_indices[v] else 20.0
                point[span] = rng.gamma(shape, size=size) * (own[span] > 0)
        yield layout.normalised(point)


def is_symmetric(layout: ParameterVector, hidden: Bools) -> bool:
    """Whether a hidden variable has two states that its children cannot tell apart."""
    net, factors = layout.net, layout.net.factor_graph
    children = graph.children_of(net.parent_indices)
    for v in np.flatnonzero(hidden).tolist():
        if layout.spans.keys().isdisjoint(children[v]):
            continue
        places = np.flatnonzero(factors.scopes == v)
        owners = np.searchsorted(factors.scope_starts, places, "right") - 1
        seen = [
            np.moveaxis(factors.table(f), place - factors.scope_starts[f], 0).reshape(
                factors.sizes[v], -1
            )
            for f, place in zip(owners, places)
            if f != v
        ]
        if seen and len({row.tobytes() for row in np.hstack(seen).round(12)}) < factors.sizes[v]:
            return True
    return False
