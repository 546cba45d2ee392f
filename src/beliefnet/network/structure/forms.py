"""The default learner's second stage for labels: more arcs, and the form of each node."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from beliefnet.core.errors import TooLarge
from beliefnet.core.report import Report
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.table import Table
from beliefnet.network.counting.counter import Counter, families_of, padded
from beliefnet.network.counting.shrinkage import leave_one_out, shrinkage_priors
from beliefnet.network.parameters.expectation import completed_counter
from beliefnet.network.parameters.fit import fit_network
from beliefnet.network.structure.constraints import parents_of
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.shrunk_search import ShrunkScorer, search_shrunk, too_costly
from beliefnet.network.structure.spec import SearchSpec

_LEAST_TOL = 1e-5  # EM creeps on in sparse rows, long after it has ceased to help with new ones


def with_forms(spec: SearchSpec, net: BayesNet, fitting: dict[str, Any]) -> BayesNet:
    """A better network than `net`, which is BIC's, with a report; or else `net` itself."""
    arcs = spec.constraints.first_graph(net.parent_indices)
    if not too_costly(spec.cases.counter, spec.constraints, arcs).any():
        return net
    counter = completed_counter(net, spec.cases, spec.seed)
    passes_before = counter.passes
    scorer = ShrunkScorer(counter)
    found = search_shrunk(scorer, spec.constraints, arcs, spec.seed)
    if found is None:
        return net
    ranked = scorer.ranked(families_of(parents_of(found)))
    better = BayesNet(_shrunk_tables(counter, [row[row >= 0].tolist() for row in ranked]))
    score = Scorer(counter, spec.score).total(better.parent_indices)
    report = Report("shrunk counts", counter.passes - passes_before, score, True, (score,))
    if not spec.cases.gappy.any():
        return better.with_report(report)
    with suppress(TooLarge):
        return fit_network(better, spec.cases, **fitting | {"tol": max(fitting["tol"], _LEAST_TOL)})
    return net


def choose_form(counter: Counter, child: int, parents: Sequence[int]) -> Distribution:
    """A label with all these labels as its parents, from complete rows."""
    pairs = padded([(child, parent) for parent in parents])
    order = np.argsort(-leave_one_out(counter, pairs)[0], kind="stable")
    return _shrunk_tables(counter, [[child, *(parents[i] for i in order)]])[0]


def _shrunk_tables(counter: Counter, families: list[list[int]]) -> list[Table]:
    domain, tables = counter.dataset.variables, []
    priors = shrinkage_priors(counter, families)
    for (child, *parents), counts, prior in zip(families, counter.tables(families), priors):
        variable, names = domain[child], [domain[v].name for v in parents]
        tables.append(Table.from_counts(variable.name, variable, counts + prior, names, True))
    return tables
