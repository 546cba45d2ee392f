"""Where the fit of a network starts."""

from collections.abc import Iterator

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.network.parameters.expectation import EStep
from beliefnet.network.parameters.vector import Learnable, ParameterVector

RESTARTS = 10  # where hidden variables give the likelihood many peaks
_OPENING = 1e-6  # the probability at which a zero starts, if it is to be learned
_CONCENTRATION = 2.0  # of the Dirichlet distribution that a random row comes from
_ROOT_CONCENTRATION = 20.0  # no state of a root should start out too rare to learn anything


def own_start(layout: ParameterVector, expect: EStep) -> Floats:
    """The network's own numbers. A zero stays only if neither the prior nor a row is against it."""
    point = layout.own.copy()
    weights = point[: layout.size]
    weights[(weights == 0) & (layout.prior[: layout.size] > 0)] = _OPENING
    closed = weights == 0
    if closed.any():
        idle = [block.item.idle.ravel() for block in layout.blocks if block.item.counted]
        closed &= ~np.concatenate(idle)
    if closed.any() and expect(layout.values(layout.normalised(point))).impossible:
        weights[closed] = _OPENING
    return layout.normalised(point)


def random_starts(layout: ParameterVector, own: Floats, count: int, seed: int) -> Iterator[Floats]:
    """Copies of `own` that are random in every family with an `unsure` variable."""
    generators = [np.random.default_rng(seed) for _ in layout.parts]
    for _ in range(count):
        point = own.copy()
        for owner, v, item, span, *_ in layout.blocks:
            part, rng = layout.parts[owner], generators[owner]
            if not part.unsure[[v, *part.net.parent_indices[v]]].any():
                continue
            if item.counted:
                concentration = _CONCENTRATION if item.parents else _ROOT_CONCENTRATION
                draws = rng.gamma(concentration, size=item.numbers.size)
                point[span] = np.where(own[span] > 0, draws, 0)
            else:
                point[span] = rng.normal(size=item.numbers.size)
        yield layout.normalised(point)


def told_apart(part: Learnable, v: int) -> int:
    """How many of a variable's states differ in its children's tables; all, if none is learned.

    EM never parts hidden states that start out alike.
    """
    factors = part.net.factor_graph
    if not any(v in part.net.parent_indices[child] for child in part.priors):
        return int(factors.sizes[v])
    places = np.flatnonzero(factors.scopes == v)
    owners = np.searchsorted(factors.scope_starts, places, "right") - 1
    by_state = [np.empty((factors.sizes[v], 0))]
    for f, place in zip(owners, places):
        if f != v:
            table = np.moveaxis(factors.table(f), place - factors.scope_starts[f], 0)
            by_state.append(table.reshape(factors.sizes[v], -1))
    rows = np.hstack(by_state).round(12)
    return len({row.tobytes() for row in rows}) if rows.size else len(rows)
