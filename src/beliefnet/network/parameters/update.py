"""Revising a network with new rows: what it has learned so far is the prior."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import listing, warn
from beliefnet.core.report import Report
from beliefnet.core.types import Floats, Frame
from beliefnet.core.variable import Variable
from beliefnet.data.encoding import encode, extend
from beliefnet.data.source import open_table
from beliefnet.data.weights import as_counts
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.network.parameters import mixed, priors
from beliefnet.network.parameters.expectation import Cases, EStep, Expectation, lazily
from beliefnet.network.parameters.fit import FitOptions, maximise, warn_of_impossible
from beliefnet.network.parameters.mixed_em import MixedEM, Search
from beliefnet.network.parameters.past import STRENGTH, Past
from beliefnet.network.parameters.recording import origin_of, recorded
from beliefnet.network.parameters.revision import with_observed_ranges
from beliefnet.network.parameters.starts import own_start
from beliefnet.network.parameters.vector import Learnable, ParameterVector

N = TypeVar("N", bound=BayesNet)

_TRACE = 1e-3  # the count of a probability of zero, so that data can overturn it
_OPTIONS = FitOptions(tol=1e-10)  # tighter than a fit's, since errors add up over many updates


def update_network(
    net: N, frame: Frame, decay: float, strength: float | None, fixed: Sequence[str], weights: Any
) -> N:
    """See `Network.update`."""
    decay = checks.number(decay, "decay", 0, 1)
    strength = None if strength is None else checks.number(strength, "strength", strict=True)
    before, net = net, with_new_states(net, frame, fixed, strength)
    table = as_counts(open_table(frame))  # a weight of 0.5 is half a case beside the past ones
    dataset = encode(table, net.domain, weights=weights, indicators=net.indicators)
    cases = Cases(dataset)
    learned, _ = priors.to_learn(net, fixed, cases.hidden)
    if not learned or not cases.weight > 0:
        notes = ("the rows change nothing: they observe nothing that can be learned",)
        report = Report("update", 1, rows=dataset.rows, notes=notes, details=origin_of(before))
        return net.with_record(before.record).with_report(report)
    counted, normal, additive = mixed.by_kind(net, learned)
    if net.tabular and not additive:
        expect = Expectation(net, cases)
        layout, start = _tables(net, counted, cases, expect, decay, strength)
        (updated,), report = maximise(layout, expect, [start], _OPTIONS)
    else:
        labels = mixed.tables_alone(net, counted)
        layout, start = _tables(labels, counted, cases, lazily(labels, cases), decay, strength)
        past = Past(before, decay, strength)
        moments = {v: past.of_normal(net, v) for v in normal}
        refits = {v: past.of_additive(net, v) for v in additive}
        search = Search(_OPTIONS.max_iter, _OPTIONS.tol, 1, 0, guess=False)
        updated, report = MixedEM(net, cases, layout, moments, refits).run(start, search)
        updated = with_observed_ranges(updated, before, additive, dataset.chunks)
        report = warn_of_impossible(report)
    report = replace(report, notes=(*dataset.notes, *report.notes))
    report = replace(report, rows=dataset.rows, details=report.details | origin_of(before))
    updated = recorded(updated, cases, before.record, decay)
    return cast(N, updated).with_report(replace(report, method="update"))


def _tables(
    net: BayesNet,
    learned: list[int],
    cases: Cases,
    expect: EStep,
    decay: float,
    strength: float | None,
) -> tuple[ParameterVector, Floats]:
    """The vector of these nodes, with their faded counts for a prior, and its start."""
    past = {v: _counts_of(net.distributions[v], strength) for v in learned}
    part = Learnable(net, past, cases.hidden, cases.gappy)
    layout = ParameterVector([part], centred=True)
    start = own_start(layout, expect)
    if decay == 1 or not learned:
        return layout, start
    # Smoothing does not fade where there are new rows, so no probability sinks to zero.
    news = layout.weights(layout.evaluate(start, expect))
    faded = {}
    for _, v, item, span, *_ in layout.blocks:
        old = past[v]
        arrived = (news[span].reshape(old.shape) - old).sum(axis=-1, keepdims=True)
        floor = np.minimum(old, np.clip(arrived, 0, 1 / len(item.states)))
        faded[v] = np.maximum(decay * old, floor)
    return ParameterVector([part._replace(priors=faded)], centred=True), start


def _counts_of(item: Distribution, strength: float | None) -> Floats:
    """The evidence behind a distribution, shaped like its `numbers`."""
    cases = STRENGTH if strength is None else strength
    kept = item.counts if strength is None else None
    if not item.counted:
        return np.full(item.numbers.shape, cases / len(item.states)) if kept is None else kept
    totals = cases if kept is None else kept.sum(axis=-1, keepdims=True)
    counts = item.numbers * np.where(totals, totals, _TRACE)
    return np.where(item.idle, 0, np.where(counts > 0, counts, _TRACE))


def with_new_states(net: N, frame: Frame, fixed: Sequence[str], strength: float | None) -> N:
    """`net` with a state for each new label, where all the distributions involved can take one."""
    closed = set(net.indicators.values())
    for item in net.distributions:
        if not item.extensible or item.name in fixed:
            closed |= {item.name, *item.parents}
    old = [v for v in net.domain if v.name not in closed and v.edges is None]
    grown: dict[str, Variable] = {}
    for before, after in zip(old, extend(frame, [replace(v, learned=True) for v in old])):
        new = after.states[len(before.states) :]
        if new:
            grown[before.name] = replace(before, states=after.states)
        if new and not before.learned:  # its states were declared, so this may be a misspelling
            warn(f"{before.name!r} has gained states that were not declared: {listing(new)}")
    changed = []
    for item in net.distributions:
        names = (*item.parents, item.name)
        if not grown.keys().isdisjoint(names):
            family = [grown.get(name, net.variable(name)) for name in names]
            changed.append(item.with_states(family, _counts_of(item, strength)))
    return net.replace(*changed) if changed else net
