"""The default learner's second stage for labels: a better graph, and the form of each node.

Graphs and forms are compared by their leave-one-out log-likelihood.
"""

from dataclasses import replace
from typing import Any

from beliefnet.core.errors import TooLarge
from beliefnet.core.report import Report
from beliefnet.core.types import Bools
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.table import Table
from beliefnet.network.counting.counter import families_of, padded
from beliefnet.network.counting.shrinkage import leave_one_out
from beliefnet.network.parameters.expectation import completed_counter
from beliefnet.network.parameters.fit import count_tables, fit_network
from beliefnet.network.structure import many_causes
from beliefnet.network.structure.constraints import parents_of
from beliefnet.network.structure.label_nodes import LEAST_GAIN, best_forms, shrunk_tables
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import LogLikelihood
from beliefnet.network.structure.search.thinning import all_by_chance, chance_gain, within_budget
from beliefnet.network.structure.shrunk_search import ShrunkScorer, search_shrunk, too_costly
from beliefnet.network.structure.spec import WIDE, SearchSpec

_SPARSE = 10  # cases for each cell; with fewer, a table that the user requires is to be shrunk
_NOISE = "no arc gains more than the best one in a table of noise would, so none was kept"
_LEAST_TOL = 1e-4  # EM creeps on in sparse rows, long after it has ceased to help with new ones


def with_forms(spec: SearchSpec, net: BayesNet, fitting: dict[str, Any]) -> BayesNet:
    """A better network than `net`, which is BIC's, with a report; or else `net` itself."""
    counter, constraints = spec.cases.counter, spec.constraints
    arcs = constraints.first_graph(net.parent_indices)
    if all_by_chance(Scorer(counter, spec.score), constraints, arcs):
        arcs = constraints.required
        bare = count_tables(counter, parents_of(arcs), None)
        net = finished(spec, bare, Report("counts", notes=(_NOISE,)), fitting)

    costly = too_costly(counter, constraints, arcs)
    cells = counter.sizes[families_of(net.parent_indices)].prod(axis=1)
    sparse = constraints.required.any(axis=1) & (cells * _SPARSE > counter.weight)
    suspects = sparse | many_causes.suspected(counter, constraints, arcs, costly)
    additive = suspects.any()
    if not (additive or costly.any()):
        return net

    counter = completed_counter(net, spec.cases, spec.seed)
    if counter.weight < spec.cases.weight / 2:  # most rows' gaps are too entangled to draw
        return net
    passes_before = counter.passes
    scorer = ShrunkScorer(counter)
    found = search_shrunk(scorer, constraints, arcs, spec.seed)
    nodes = _additive_network(spec, scorer, found, suspects) if additive else None
    if nodes is None and (sparse.any() or found is not arcs):
        nodes = shrunk_tables(counter, scorer.ranked_families(found))
    if nodes is None:
        return net
    report = Report("forms by leave-one-out loss", counter.passes - passes_before)
    try:
        return finished(spec, BayesNet(nodes), report, fitting)
    except TooLarge:  # for EM, which needs exact inference over each row's gaps
        return net


def _additive_network(
    spec: SearchSpec, scorer: ShrunkScorer, rival: Bools, suspects: Bools
) -> list[Distribution] | None:
    """The nodes of a graph that is made for additive ones, if they beat the `rival`'s tables."""
    counter, constraints = scorer.counter, spec.constraints
    free = suspects | (len(rival) <= WIDE)  # a wide table is searched only near its signs
    arcs = many_causes.search_additive(counter, constraints, rival, free, spec.seed)
    to_beat = leave_one_out(counter, padded(scorer.ranked_families(rival)))[0].sum()
    to_beat += LEAST_GAIN * counter.weight
    # No form predicts new rows better than full tables fit the old ones.
    if Scorer(counter, LogLikelihood()).total(parents_of(arcs)) <= to_beat:
        return None
    arcs = within_budget(scorer, constraints, arcs, rival)
    required = {v: above for v, above in enumerate(parents_of(constraints.required)) if free[v]}
    nodes, values = best_forms(counter, scorer.ranked_families(arcs), required)
    tolls = chance_gain(len(arcs)) * (arcs & ~rival & ~rival.T).sum()
    if all(isinstance(node, Table) for node in nodes):
        return None
    return nodes if values.sum() - tolls > to_beat else None


def finished(spec: SearchSpec, net: BayesNet, report: Report, fitting: dict[str, Any]) -> BayesNet:
    """With a report. Where there are gaps, EM fits the tables to what was observed."""
    if spec.cases.gappy.any():
        additive = [node.name for node in net.distributions if not isinstance(node, Table)]
        options = fitting | {"tol": max(fitting["tol"], _LEAST_TOL)}
        net = fit_network(net, spec.cases, fixed=additive, **options)
        assert net.report
        passes = report.iterations + net.report.iterations
        both = replace(net.report, method=f"{report.method} and em", iterations=passes)
        return net.with_report(replace(both, notes=report.notes + both.notes))
    score = Scorer(spec.cases.counter, spec.score).total(net.parent_indices)
    return net.with_report(replace(report, objective=score, trace=(score,)))
