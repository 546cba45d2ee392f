"""The numbers of a dynamic network: its E-step, for the fitter that networks use."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core.errors import DataError, listing
from beliefnet.core.report import Report
from beliefnet.core.types import Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.sequences.frames import Key, on_cluster
from beliefnet.data.sequences.grid import Step
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.parameters.expectation import EStep, Expected
from beliefnet.network.parameters.fit import FitOptions, fit_tables
from beliefnet.network.parameters.priors import Prior, check_prior, prior_for
from beliefnet.network.parameters.vector import Learnable
from beliefnet.temporal.dynamic.observations import StepCodes, read_codes
from beliefnet.temporal.dynamic.tabular import routes
from beliefnet.temporal.dynamic.two_slice import Slices, TwoSlice

_RESTARTS = 5  # where hidden variables give the likelihood many peaks


def read_batches(
    y: Any, domain: Sequence[Variable], sequence: str | None, time: Key, step: Step
) -> Chunks[StepCodes]:
    """Observations to learn from. A table on a cluster stays there."""
    tables = on_cluster(y, sequence)
    if tables is None:
        observed = read_codes(y, domain, sequence, time, step)
        return Chunks(batch for _, batch in observed.batches())
    return tables.map(read_codes, domain, sequence, time, step)


def fit(
    model: TwoSlice,
    batches: Chunks[StepCodes],
    options: FitOptions,
    prior: Prior = None,
    fixed: Sequence[str] = (),
) -> tuple[TwoSlice, Report]:
    """See `DynamicNetwork.fit`. A tied distribution is learned once, in the later slice."""
    prior = check_prior(prior, model.first.variables)
    steps, seen = batches.total(_seen)
    if not seen.any():
        raise DataError("there is nothing to learn from: no step has an observation")
    free = sorted(set(range(len(seen))).difference(map(model.first.index, fixed)))
    tied = [v for v in free if model.tied[v]]
    untied = [v for v in free if not model.tied[v]]

    hidden = seen == 0
    if options.restarts is None:
        many_peaks = hidden[free].any() and options.max_iter > 2
        options = replace(options, restarts=_RESTARTS if many_peaks else 1)
    # Starts are random around the stand-ins of hidden variables, which are not hidden themselves.
    unsure = np.append(hidden, hidden[model.slices.carried])
    hidden_later = np.append(hidden, np.zeros(len(model.interface), np.bool_))
    parts = [
        Learnable(model.first, _priors(model.first, untied, prior), np.zeros_like(hidden), unsure),
        Learnable(model.later, _priors(model.later, free, prior), hidden_later, unsure),
    ]
    (first, later), report = fit_tables(parts, _e_step(model, batches, tied), options)

    transition = later.distributions[: len(seen)]
    initial = [transition[v] if v in tied else item for v, item in enumerate(first.distributions)]
    names = [name for name, unseen in zip(first.variables, hidden) if unseen]
    notes = (f"never observed, so learned as hidden: {listing(names)}",) if names else ()
    return TwoSlice(initial, transition), replace(report, rows=steps, notes=notes)


def _e_step(model: TwoSlice, batches: Chunks[StepCodes], tied: list[int]) -> EStep:
    ways = batches.map(routes.routes_for, model.slices)
    split = len(model.first.factor_graph.values)
    in_first, in_later = (
        np.concatenate([np.empty(0, np.int64), *map(net.entries, tied)])
        for net in (model.first, model.later)
    )

    def expect(values: Floats) -> Expected:
        first, later = values[:split].copy(), values[split:]
        first[in_first] = later[in_later]
        log_likelihood, *counts = ways.total(_counts, model.slices.with_values(first, later))
        counts[1][in_later] += counts[0][in_first]
        return Expected(log_likelihood, np.concatenate(counts))

    return expect


def _counts(ways: list[routes.Route], slices: Slices) -> tuple[float, Floats, Floats]:
    return routes.by_first_affordable(ways, lambda route: route.counts(slices))


def _seen(batch: StepCodes) -> tuple[int, Ints]:
    return batch.codes.shape[1], (batch.codes >= 0).sum(axis=1)


def _priors(net: BayesNet, variables: list[int], prior: Prior) -> dict[int, Floats]:
    """With no prior count where a probability is zero, so that it stays one."""
    counts = {}
    for v in variables:
        item = net.distributions[v]
        if item.numbers.size:
            counts[v] = prior_for(item, prior)
        if item.counted:
            counts[v][item.numbers == 0] = 0
    return counts
