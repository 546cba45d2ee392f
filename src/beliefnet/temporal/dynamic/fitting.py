"""The numbers of a dynamic network, by the shared EM driver over chunks of whole sequences."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from beliefnet.core.errors import DataError, listing
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.parameters import priors
from beliefnet.network.parameters.expectation import Expected
from beliefnet.network.parameters.fit import FitOptions, fit_tables
from beliefnet.network.parameters.vector import Learnable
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
    ways, split = pieces.map(route, slices), len(model.first.factor_graph.values)

    def expect(both: Floats) -> Expected:
        values = both[:split].copy(), both[split:]
        values[0][shared[0]] = values[1][shared[1]]
        log_likelihood, *counts = ways.total(_counts, slices.with_values(*values))
        counts[1][shared[1]] += counts[0][shared[0]]
        return Expected(log_likelihood, np.concatenate(counts))

    hidden = seen == 0
    unsure = np.concatenate([hidden, hidden[slices.carried]])
    alike = np.concatenate([hidden, np.zeros(len(slices.carried), np.bool_)])
    if restarts is None:
        restarts = _RESTARTS if hidden[free].any() and max_iter > 2 else 1
    own = [v for v in free if v not in tied]
    parts = [
        Learnable(model.first, _priors(model.first, own, prior), np.zeros_like(hidden), unsure),
        Learnable(model.later, _priors(model.later, free, prior), alike, unsure),
    ]
    both, report = fit_tables(parts, expect, FitOptions("em", max_iter, tol, restarts, seed))
    nets = [net.distributions[: len(seen)] for net in both]
    initial = [nets[v in tied][v] for v in range(len(seen))]
    names = [name for name, unseen in zip(model.variables, hidden) if unseen]
    notes = (f"never observed, so learned as hidden: {listing(names)}",) if names else ()
    fitted = type(model)(initial, nets[1], sequence=model.sequence, time=model.time)
    return fitted.with_report(replace(report, rows=steps, notes=notes))


def _priors(net: BayesNet, variables: list[int], prior: priors.Prior) -> dict[int, Floats]:
    """With no prior count where a probability is zero, so that it stays one."""
    counts = {}
    for v in variables:
        item = net.distributions[v]
        if item.numbers.size:
            counts[v] = priors.prior_for(item, prior)
        if item.counted:
            counts[v][item.numbers == 0] = 0
    return counts
