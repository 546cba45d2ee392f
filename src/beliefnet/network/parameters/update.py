"""Revising a network with new rows: what it has learned so far is the prior."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import TypeVar

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.softmax import Softmax
from beliefnet.graphical.table import Table
from beliefnet.network.parameters import families, priors
from beliefnet.network.parameters.expectation import Cases, Expectation
from beliefnet.network.parameters.fit import climb
from beliefnet.network.parameters.starts import own_start
from beliefnet.network.parameters.vector import ParameterVector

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
    layout, expect = ParameterVector(net, past, centred=True), Expectation(net, cases)
    start = own_start(layout, expect)
    if decay < 1:
        # Smoothing does not fade where there are new rows, so no probability sinks to zero.
        values = layout.values(start)
        news = layout.weights(start, values, expect(values).counts)
        for v, old in past.items():
            arrived = (news[layout.spans[v]].reshape(old.shape) - old).sum(axis=1, keepdims=True)
            floor = np.minimum(old, np.clip(arrived, 0, 1 / old.shape[1]))
            past[v] = np.maximum(decay * old, floor)
        layout = ParameterVector(net, past, centred=True)
    updated = climb(net, layout, expect, [start], "auto", 500, 1e-10)
    assert updated.report
    return updated.with_report(replace(updated.report, method="update"))


def check_strength(strength: float | None) -> None:
    if strength is not None and not (isinstance(strength, Real) and 0 < strength < math.inf):
        raise BeliefnetError(f"strength must be a positive number, not {strength!r}")


def _counts_of(item: Distribution, strength: float | None) -> Floats:
    """The evidence behind a distribution, shaped like `families.numbers_of`."""
    numbers = families.numbers_of(item)
    cases = STRENGTH if strength is None else strength
    kept = item.counts.reshape(numbers.shape) if item.counts is not None and not strength else None
    if isinstance(item, Softmax):
        return np.full(numbers.shape, cases / numbers.shape[1]) if kept is None else kept
    totals = cases if kept is None else kept.sum(axis=1, keepdims=True)
    counts = numbers * np.where(totals, totals, _TRACE)
    return priors.without_idle(item, np.where(counts > 0, counts, _TRACE))


def extensible(net: BayesNet, fixed: Iterable[str]) -> list[Variable]:
    """The variables that can take new states: those that only free, full tables involve."""
    held = set(fixed)
    closed = set(net.indicators.values())
    for item in net.distributions:
        if not isinstance(item, Table) or item.name in held:
            closed |= {item.name, *item.parents}
    return [v for v in net.domain if v.name not in closed and v.edges is None]


def widened(net: N, variables: Sequence[Variable], strength: float | None) -> N:
    """`net` over these variables, which have new states after their old ones.

    A new state of the child gets the count of default smoothing. A new state of a parent gets
    one case that is spread as the child is over that parent's other states.
    """
    grown = {v.name: v for v in variables}
    tables = []
    for item in net.distributions:
        if grown.keys().isdisjoint((item.name, *item.parents)):
            continue
        assert isinstance(item, Table)
        family = [grown.get(name, net.variable(name)) for name in (*item.parents, item.name)]
        shape = [len(variable.states) for variable in family]
        arrays.check_table_size(item.name, shape)
        counts = _counts_of(item, strength).reshape(item.probabilities.shape)
        for axis in reversed(range(len(shape))):
            fresh: Floats
            if axis == len(shape) - 1:
                fresh = np.full((*counts.shape[:-1], 1), 1 / shape[-1])
            else:
                fresh = counts.sum(axis=axis, keepdims=True)
                fresh /= fresh.sum(axis=-1, keepdims=True)
            extra = fresh.repeat(shape[axis] - counts.shape[axis], axis)
            counts = np.concatenate([counts, extra], axis)
        tables.append(Table.from_counts(item.name, family[-1], counts, item.parents))
    return net.replace(*tables)
