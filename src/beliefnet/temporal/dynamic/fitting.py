"""The numbers of a dynamic network, by the shared EM driver over chunks of whole sequences."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from beliefnet.core.checks import whole
from beliefnet.core.errors import DataError, listing
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.softmax import Softmax
from beliefnet.network.parameters import families, priors, starts
from beliefnet.network.parameters.vector import ParameterVector
from beliefnet.optimize.em import run_em
from beliefnet.temporal.dynamic.as_hmm import Lowered, narrow_core
from beliefnet.temporal.dynamic.slices import Slices, entries_of
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.dynamic.wide import Wide

M = TypeVar("M", bound=TwoSlice)

_RESTARTS = 5  # where there are hidden variables


class Piece(NamedTuple):
    """Whole sequences."""

    codes: Codes
    starts: Ints


def route(piece: Piece, slices: Slices) -> Lowered | Wide:
    """The way to exact answers about these sequences."""
    core = narrow_core(slices, piece.codes.min(axis=1, initial=0) >= 0)
    return Wide(slices, *piece) if core is None else Lowered(slices, core, *piece)


def _counts(way: Lowered | Wide, slices: Slices) -> tuple[float, Floats, Floats]:
    return way.counts(slices)


def _seen(piece: Piece) -> tuple[int, Ints]:
    return piece.codes.shape[1], (piece.codes >= 0).sum(axis=1)


def fit(
    model: M,
    pieces: Chunks[Piece],
    *,
    prior: priors.Prior = None,
    fixed: Iterable[str] = (),
    max_iter: int = 500,
    tol: float = 1e-8,
    restarts: int | None = None,
    seed: int = 0,
) -> M:
    """See `DynamicNetwork.fit`."""
    priors.check_prior(prior, model.variables)
    steps, seen = pieces.total(_seen)
    if not seen.any():
        raise DataError("there is nothing to learn from: no step has an observation")
    held = set(map(model.first.index, [fixed] if isinstance(fixed, str) else fixed))
    free = [v for v in range(len(seen)) if v not in held]
    tied = [v for v in free if model.tied[v]]

    first, later = both = [
        _layout(model.first, [v for v in free if v not in tied], prior),
        _layout(model.later, free, prior),
    ]
    # A variable's auxiliary chain lies in the same order in both graphs.
    shared = [
        np.concatenate(
            [
                np.empty(0, np.int64),
                *(entries_of(net.factor_graph, [v], len(net.domain)) for v in tied),
            ]
        )
        for net in (model.first, model.later)
    ]
    slices = Slices.of(model)
    ways, split = pieces.map(route, slices), len(first.own)

    def expect(vector: Floats) -> tuple[float, list[tuple[Floats, Floats, Floats]]]:
        """The objective; and for each slice the point, its values and their expected counts."""
        points = first.normalised(vector[:split]), later.normalised(vector[split:])
        values = first.values(points[0]), later.values(points[1])
        values[0][shared[0]] = values[1][shared[1]]
        objective, *counts = ways.total(_counts, slices.with_values(*values))
        counts[1][shared[1]] += counts[0][shared[0]]
        objective += first.log_prior(points[0]) + later.log_prior(points[1])
        return objective, list(zip(points, values, counts))

    def step(vector: Floats) -> tuple[float, Floats]:
        objective, parts = expect(vector)
        return objective, np.concatenate([lay.maximise(*part) for lay, part in zip(both, parts)])

    def valid(leap: Floats, origin: Floats) -> bool:
        return first.valid(leap[:split], origin[:split]) and later.valid(
            leap[split:], origin[split:]
        )

    hidden = seen == 0
    latent = np.concatenate([hidden, hidden[slices.carried]])
    if restarts is None:
        restarts = _RESTARTS if hidden[free].any() and max_iter > 2 else 1
    # From a start that cannot tell two hidden states apart, EM would never part them.
    alike = np.concatenate([hidden, np.zeros(len(slices.carried), np.bool_)])
    points = [] if starts.is_symmetric(later, alike) else [np.concatenate([first.own, later.own])]
    more = whole(restarts, "restarts", 1) - len(points)
    randomised = (starts.random_starts(lay, lay.own, latent, more, seed) for lay in both)
    points += map(np.concatenate, zip(*randomised))

    vector, report = run_em(step, points, valid=valid, max_iter=max_iter, tol=tol)
    nets = [
        layout.network(layout.net, layout.normalised(part), part).distributions[: len(seen)]
        for layout, part in zip(both, np.split(vector, [split]))
    ]
    initial = [nets[v in tied][v] for v in range(len(seen))]
    names = [name for name, unseen in zip(model.variables, hidden) if unseen]
    notes = (f"never observed, so learned as hidden: {listing(names)}",) if names else ()
    fitted = type(model)(initial, nets[1], sequence=model.sequence, time=model.time)
    return fitted.with_report(replace(report, rows=steps, notes=notes))


def _layout(net: BayesNet, variables: list[int], prior: priors.Prior) -> ParameterVector:
    """With no prior count where a probability is zero, so that it stays one."""
    counts = {}
    for v in variables:
        if families.is_learnable(item := net.distributions[v]):
            counts[v] = priors.prior_for(item, prior)
            if not isinstance(item, Softmax):
                counts[v] = counts[v] * (families.numbers_of(item) > 0)
    return ParameterVector(net, counts)
