"""Revising a network with new rows: what it has learned so far is the prior."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import TypeVar, cast

import numpy as np

from beliefnet.core.errors import BeliefnetError
from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.network.parameters import priors
from beliefnet.network.parameters.expectation import Cases, Expectation
from beliefnet.network.parameters.fit import FitOptions, maximise
from beliefnet.network.parameters.starts import own_start
from beliefnet.network.parameters.vector import Learnable, ParameterVector

N = TypeVar("N", bound=BayesNet)

STRENGTH = 10.0  # cases behind each row of a table that has no counts
_TRACE = 1e-3  # the count of a probability of zero, so that data can overturn it


def update_network(
    net: N,
    dataset: Dataset,
    *,
    decay: float = 1.0,
    strength: float | None = None,
    fixed: Iterable[str] = (),
) -> N:
    """`net` revised by data whose variables are its own. See `Network.update`."""
    if not isinstance(decay, Real) or not 0 <= decay <= 1:
        raise BeliefnetError(f"decay must be a number from 0 to 1, not {decay!r}")
    cases = Cases(dataset)
    learned, _ = priors.to_learn(net, fixed, cases.hidden)
    if not learned or not cases.weight > 0:
        notes = ("the rows change nothing: they observe nothing that can be learned",)
        return net.with_report(Report("update", 1, rows=dataset.rows, notes=notes))
    past = {v: _counts_of(net.distributions[v], strength) for v in learned}
    part = Learnable(net, past, cases.hidden, cases.gappy)
    layout, expect = ParameterVector([part], centred=True), Expectation(net, cases)
    start = own_start(layout, expect)
    if decay < 1:
        # Smoothing does not fade where there are new rows, so no probability sinks to zero.
        values = layout.values(start)
        news = layout.weights(start, values, expect(values).counts)
        faded = {}
        for _, v, item, span in layout.blocks:
            old = past[v]
            arrived = (news[span].reshape(old.shape) - old).sum(axis=-1, keepdims=True)
            floor = np.minimum(old, np.clip(arrived, 0, 1 / len(item.states)))
            faded[v] = np.maximum(decay * old, floor)
        layout = ParameterVector([part._replace(priors=faded)], centred=True)
    (updated,), report = maximise(layout, expect, [start], FitOptions(tol=1e-10))
    return cast(N, updated).with_report(replace(report, method="update", rows=dataset.rows))


def check_strength(strength: float | None) -> None:
    if strength is not None and not (isinstance(strength, Real) and 0 < strength < math.inf):
        raise BeliefnetError(f"strength must be a positive number, not {strength!r}")


def _counts_of(item: Distribution, strength: float | None) -> Floats:
    """The evidence behind a distribution, shaped like its `numbers`."""
    cases = STRENGTH if strength is None else strength
    kept = item.counts if strength is None else None
    if not item.counted:
        return np.full(item.numbers.shape, cases / len(item.states)) if kept is None else kept
    totals = cases if kept is None else kept.sum(axis=-1, keepdims=True)
    counts = item.numbers * np.where(totals, totals, _TRACE)
    return np.where(item.idle, 0, np.where(counts > 0, counts, _TRACE))


def extensible(net: BayesNet, fixed: Iterable[str]) -> list[Variable]:
    """The variables that can take new states: those that only free, full tables involve."""
    held = set(fixed)
    closed = set(net.indicators.values())
    for item in net.distributions:
        if not item.extensible or item.name in held:
            closed |= {item.name, *item.parents}
    return [v for v in net.domain if v.name not in closed and v.edges is None]


def widened(net: N, variables: Sequence[Variable], strength: float | None) -> N:
    """`net` over these variables, which have new states after their old ones."""
    grown = {v.name: v for v in variables}
    changed = []
    for item in net.distributions:
        names = (*item.parents, item.name)
        if not grown.keys().isdisjoint(names):
            family = [grown.get(name, net.variable(name)) for name in names]
            changed.append(item.with_states(family, _counts_of(item, strength)))
    return net.replace(*changed)
