"""New numbers for the same arcs, by Monte Carlo EM.

The E-step completes each pair of steps with a few smoothed particles. The M-step fits each node to
its family's columns, as `Network.fit` does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.core.report import Report
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.graphical.additive import Column, Columns
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.table import Table
from beliefnet.network.base import QueryableNet
from beliefnet.network.parameters import priors
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import FitOptions, fit_network
from beliefnet.network.parameters.mixed_em import run_monte_carlo_em
from beliefnet.network.parameters.priors import Prior
from beliefnet.temporal.dynamic import persistence
from beliefnet.temporal.dynamic.mixed.autoregression import extrapolating, is_walk, walking
from beliefnet.temporal.dynamic.mixed.nodes import as_rows, at
from beliefnet.temporal.dynamic.mixed.runs import LAG, LEAST_FIRSTS, Cloud, Runs
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.two_slice import TwoSlice, stand_in

_PARTICLES = 512
_COPIES = 8  # of those particles, which stand for a step with gaps


class _Completed(NamedTuple):
    """Weighted rows, each with the variables of a step and all that they may depend on."""

    columns: Columns
    weights: Floats
    steps: Ints


def fit(
    net: TwoSlice, observed: StepCodes, options: FitOptions, prior: Prior, fixed: Sequence[str]
) -> tuple[TwoSlice, Report]:
    """See `DynamicNetwork.fit`. Every pass draws with the same seed, so that the passes settle."""
    prior = priors.check_prior(prior, net.first.variables)
    held = {net.first.variable(name).name for name in fixed}
    if (options.restarts or 1) > 1:
        raise BeliefnetError("with numbers or an event log, the model's own is the only start")
    if not (observed.codes >= 0).any():
        raise DataError("there is nothing to learn from: no step has an observation")
    runs = Runs(net, observed)
    seed = checks.seed(options.seed)

    def passes() -> Iterator[float]:
        nonlocal runs
        rows = _completed(runs, seed)
        while True:
            runs = Runs(_maximised(runs, rows, prior, held), observed)
            rows = _completed(runs, seed)
            yield float(runs.logs.sum())

    if runs.simple().all():  # one M-step is the answer
        objective = next(passes())
        report = Report("regressions", 1, objective, True, (objective,))
    else:
        report = run_monte_carlo_em(passes(), options.max_iter, options.tol)
    return _with_wait(runs), replace(report, rows=observed.layout.steps)


def _completed(runs: Runs, seed: int) -> _Completed:
    simple = runs.simple()
    steps = runs.heads[simple]
    parts = [_Completed(at(runs.columns, steps), np.ones(len(steps)), steps)]

    def keep(cloud: Cloud) -> None:
        few = at(cloud.particles, np.arange(0, len(cloud.rows) * _PARTICLES, _PARTICLES // _COPIES))
        steps = cloud.rows.repeat(_COPIES)
        parts.append(_Completed(few, np.full(len(steps), 1 / _COPIES), steps))

    runs.solve(simple, _PARTICLES, seed, keep, LAG)
    if runs.logs.sum() == -np.inf:
        raise DataError("the observations have probability zero under the model")
    parts[1:] = sorted(parts[1:], key=lambda part: part.steps[0])  # threads finish in any order
    tables, weights, each = zip(*parts)
    columns = {name: _joined([table[name] for table in tables]) for name in runs.columns}
    return _Completed(columns, np.concatenate(weights), np.concatenate(each))


def _joined(parts: Sequence[Column]) -> Column:
    codes, numbers = zip(*parts)
    return Column(np.concatenate(codes), None if numbers[0] is None else np.concatenate(numbers))


def _maximised(runs: Runs, rows: _Completed, prior: Prior, held: set[str]) -> TwoSlice:
    net, first = runs.net, runs.layout.first_steps

    def refitted(part: QueryableNet, name: str, steps: Bools) -> Distribution:
        return _refitted(part, name, rows.columns, rows.weights * steps[rows.steps], prior)

    initial, transition = list(net.initial), list(net.transition)
    for v, name in enumerate(net.first.variables):
        if name in held:
            continue
        if net.tied[v]:
            initial[v] = transition[v] = refitted(net.first, name, ~runs.over)
            continue
        enough = isinstance(initial[v], Table) or first.sum() >= LEAST_FIRSTS
        initial[v] = refitted(net.first, name, first if enough else ~runs.over)
        if name not in net.traits:
            node = refitted(net.later, name, runs.changes)
            node = walking(node) if is_walk(transition[v]) else node
            parents = net.later.parent_variables(name)
            node = extrapolating(node, parents, runs.columns, runs.changes, runs.layout)
            transition[v] = persistence.absorbing(node, persistence.absorbing_of(transition[v]))
    return TwoSlice(initial, transition, history=net.history, ends=net.end_labels)


def _with_wait(runs: Runs) -> TwoSlice:
    net = runs.net
    if net.event_log is None:
        return net
    weights = runs.changes.astype(float)
    wait = _refitted(net.waiting, net.event_log.wait.name, runs.for_wait(), weights, None)
    assert isinstance(wait, Numeric)
    return TwoSlice(net.initial, net.transition, net.end_labels, replace(net.event_log, wait=wait))


def _refitted(
    part: QueryableNet, name: str, columns: Columns, weights: Floats, prior: Prior
) -> Distribution:
    """One node, from the weighted rows that observe its family. A table's zeros stay zeros."""
    item = part.distribution(name)
    chosen = (weights > 0) & persistence.observes_all(columns, [name, *item.parents])
    if not chosen.any():
        return item
    if isinstance(item, Table) and not item.numbers.all():
        prior = {name: priors.prior_for(item, prior) * (item.numbers > 0)}
    elif isinstance(prior, dict):
        prior = {name: prior[name]} if name in prior else None
    family = QueryableNet([*map(stand_in, part.parent_variables(name)), item])
    rows = as_rows([columns[member].at(chosen) for member in family.variables])
    cases = Cases(Dataset.of(family.domain, replace(rows, weights=weights[chosen])))
    return fit_network(family, cases, prior=prior, fixed=item.parents).distribution(name)
