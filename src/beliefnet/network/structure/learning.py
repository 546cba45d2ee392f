"""Learning a network, graph and all, from a table; and measuring a graph against a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core import checks, progress
from beliefnet.core.errors import DataError, ModelError, listing, warn
from beliefnet.core.report import Report
from beliefnet.core.types import Frame, Label, Names
from beliefnet.data.chunks.resampling import resample
from beliefnet.data.discovery import Bins
from beliefnet.data.encoding import encode
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import States
from beliefnet.network.counting.counter import Counter
from beliefnet.network.editing import with_missingness
from beliefnet.network.network import Network
from beliefnet.network.parameters.fit import FitOptions, count_tables, fit_network
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.structure.comparison import ArcConfidence, check_network
from beliefnet.network.structure.constraints import Arcs
from beliefnet.network.structure.forms import with_forms
from beliefnet.network.structure.pdag import PDAG
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import Score, score_of
from beliefnet.network.structure.spec import OPTIONS, SearchSpec
from beliefnet.network.structure.structural_em import learn_with_gaps
from beliefnet.network.structure.target_search import MOST_CLASSES, around_target
from beliefnet.network.structure.tree_tables import with_trees


@checks.public
def learn(
    frame: Frame,
    target: str | None = None,
    score: str | Score | None = None,
    search: str = "auto",
    seed: int | None = 0,
    *,
    ignore: Iterable[str] = (),
    states: Mapping[str, Sequence[Label]] | None = None,
    bins: Bins = None,
    numeric: Names = (),
    weights: Any = None,
    required: Arcs = (),
    forbidden: Arcs = (),
    tiers: Iterable[Names] = (),
    order: Sequence[str] = (),
    candidates: Mapping[str, Names] | None = None,
    max_parents: int | None = None,
    start: BayesNet | Arcs | None = None,
    ess: float | None = None,
    tabu: int | None = None,
    restarts: int | None = None,
    alpha: float | None = None,
    prior: Prior = None,
    tables: str = "auto",
    hidden: Mapping[str, tuple[int | States, Sequence[str]]] | None = None,
    missing: Mapping[str, Names] | None = None,
    max_iter: int = 500,
    tol: float = 1e-8,
) -> Network:
    """A network for a table: its variables, graph and numbers, with a `report`.

    Numbers stay numbers, and each node gets the form that suits it. No row is dropped for a gap.

    target: a column to predict. The default search builds the network around it.
    score: "bic" (or "mdl"), "aic", "loglik", "k2", "bdeu" with its sample size `ess`, or a `Score`.
        By default BIC, relaxed for families that are shrunk or additive.
    search: "auto"; "hill-climb" or "tabu", with `tabu` and `restarts`; "k2"; "exact";
        "chow-liu"; "naive-bayes" or "tan", with a target; "pc", with the tests' level `alpha`.
    ignore: columns to leave out.
    states: the labels of some columns, in order.
    bins: cut all numbers into bins: "auto", how many, or by column a number or the edges.
    numeric: columns that are numbers, however few values they have.
    weights: the name of a column, or an array, with the cases that each row stands for.
    required, forbidden: (parent, child) arcs.
    tiers: groups of variables. No arc points to an earlier group.
    order: variables, each a tier of its own.
    candidates: for some children, the only parents that they may have.
    max_parents: the most that any variable may have.
    start: a network, or arcs, for the search to start from.
    tables: "full" gives plain tables, and "tree" ones that share a distribution among the parent
        states that behave alike. Both cut numbers into bins.
    hidden: variables with no column, as `{name: (states, children)}`. Each takes the place of
        any arcs among its children.
    prior, missing, max_iter, tol: as for `Network.fit`.
    """
    checks.one_of(tables, "kind of tables", ("auto", "full", "tree"))
    seed = checks.seed(seed)
    fitting: dict[str, Any] = {"max_iter": max_iter, "tol": tol, "seed": seed}
    FitOptions(**fitting)  # mistakes are refused before the table is read
    hidden = _checked(hidden or {})
    options: dict[str, Any] = {"target": target, "score": score, "ess": ess, "seed": seed}
    options |= {"search": search, "tabu": tabu, "restarts": restarts, "alpha": alpha}
    options |= {"ignore": ignore, "states": states, "weights": weights}
    options |= {"bins": bins, "numeric": numeric or None, "tables": tables}
    options |= {"required": required, "forbidden": forbidden, "tiers": tiers, "order": order}
    options |= {"candidates": candidates, "max_parents": max_parents, "start": start}
    spec = SearchSpec.read(frame, options, siblings=[children for _, children in hidden.values()])

    chosen = not spec.named and tables == "auto" and bins is None and prior is None
    report = Report("", 0, 0.0, notes=spec.dataset.notes)
    found: BayesNet | None = None
    if chosen and spec.target is not None and not hidden:
        from beliefnet.network.structure.target import learn_for_target

        found, expected = learn_for_target(spec)
        report = _joined(report, expected)
    if found:
        first_fit = replace(expected, notes=())
    elif spec.dataset.numeric:
        from beliefnet.network.structure.mixed.learner import learn_mixed

        found = learn_mixed(spec, prior, fitting)
        first_fit = found.report
    elif chosen and not hidden:
        plain, first_fit = _search_and_fit(spec, prior, fitting)
        found = with_forms(spec, plain, fitting)
        if found is not plain and found.report:
            first_fit = _joined(first_fit, found.report)
    else:
        spec, smoothing, report = _settle_target(spec, prior)
        found, first_fit = _search_and_fit(spec, smoothing, fitting)
    net = Network(found.distributions, indicators=found.indicators)
    for name, (labels, children) in hidden.items():
        net = net.with_hidden(name, labels, children)
    if tables == "tree":
        net = with_trees(net, spec.cases.counter, spec.constraints)
    if hidden or missing:
        net = with_missingness(net, missing or {})
        unseen = checks.names(hidden)  # an ignored column may have the name of one
        dataset = encode(frame, net.domain, weights=weights, skip=unseen, indicators=net.indicators)
        net = fit_network(net, dataset, prior=prior, **fitting)
    elif tables == "tree" and spec.cases.gappy.any():
        net = fit_network(net, spec.cases, prior=prior, **fitting)

    for later in filter(None, [first_fit, net.report]):
        report = _joined(report, later)
    method = f"{search} search by {spec.score.name}, then {first_fit.method}"
    details = report.details | {"search": search, "score": spec.score.name}
    return net.with_report(replace(report, method=method, rows=spec.rows, details=details))


def _checked(hidden: Any) -> dict[str, tuple[Any, Sequence[str]]]:
    if isinstance(hidden, Mapping) and all(
        isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], tuple | list)
        for pair in hidden.values()
    ):
        return dict(hidden)
    raise ModelError('hidden must map a name to its states and children: {"H": (2, ["A", "B"])}')


def _settle_target(spec: SearchSpec, prior: Prior) -> tuple[SearchSpec, Prior, Report]:
    """Fix the families around a target, and their smoothing. The report is of all so far."""
    counter = spec.cases.counter
    report = Report("", 0, 0.0, notes=counter.dataset.notes)
    if spec.target is None:
        return spec, prior, report
    details: dict[str, Any] = {"target": spec.constraints.names[spec.target]}
    if spec.algorithm.automatic and counter.sizes[spec.target] <= MOST_CLASSES:
        spec, smoothing, details["target_log_loss"] = around_target(spec, spec.target)
        if prior is None or isinstance(prior, Mapping):
            prior = smoothing | {str(name): counts for name, counts in (prior or {}).items()}
    return spec, prior, replace(report, iterations=counter.passes, details=details)


def _search_and_fit(
    spec: SearchSpec, prior: Prior, fitting: dict[str, Any]
) -> tuple[BayesNet, Report]:
    if spec.cases.gappy.any():
        net, found = learn_with_gaps(spec, prior, **fitting)
        assert net.report
        report = net.report
    else:
        found = spec.search(spec.cases.counter)
        net = count_tables(spec.cases.counter, found.parents, prior)
        report = Report("counts", found.passes + 1, found.score, True, (found.score,))
    if found.dropped:
        note = f"weak arcs left out because they made exact inference costly: {found.dropped:,}"
        report = replace(report, notes=(*report.notes, note))
    return net, report


def _joined(earlier: Report, later: Report) -> Report:
    return replace(
        later,
        iterations=earlier.iterations + later.iterations,
        converged=earlier.converged and later.converged,
        notes=(*earlier.notes, *later.notes),
        details=earlier.details | later.details,
    )


@checks.public
def score(
    net: BayesNet, frame: Frame, name: str | Score = "bic", *, ess: float = 1.0, weights: Any = None
) -> float:
    """The score of a network's graph on a table, in natural logarithms. Higher is better.

    `name` is "bic" (or "mdl"), "aic", "loglik", "k2", "bdeu" or a `Score`. The network's own
    parameters play no part: every label counts as having a full table, and every number a normal
    regression of its own in each configuration of its labels.
    """
    rule = score_of(name, ess)
    check_network(net)
    dataset = encode(frame, net.domain, weights=weights, indicators=net.indicators)
    counter = Counter(dataset)
    if counter.gappy.any() or not counter.weight:
        alone = counter.tables([(v,) for v in range(len(net.domain))])
        absent = [name for name, counts in zip(net.variables, alone) if not counts.any()]
        if absent:
            raise DataError(f"a graph cannot be scored with no observation of {listing(absent)}")
        basis = "drawn values" if net.numeric else "the rows that each family has"
        warn(f"the table has gaps, so the score is an estimate from {basis}")
    if net.numeric:
        from beliefnet.network.structure.mixed.conditional_score import score_graph

        return score_graph(dataset, net.parent_indices, rule)
    return Scorer(counter, rule).total(net.parent_indices)


def arc_confidence(frame: Frame, resamples: int = 100, **options: Any) -> ArcConfidence:
    """How often each arc comes back when the search is run on resamples of the table.

    The options are those of `learn` that concern the table, the score, the search and the
    constraints. An arc whose direction a resample cannot settle counts half each way.
    """
    checks.keywords(options, (*OPTIONS, "resamples"), "arc_confidence")
    resamples = checks.whole(resamples, "resamples", 1)
    spec = SearchSpec.read(frame, options)
    directed = spec.constraints.required | ~spec.constraints.allowed.T
    votes = np.zeros(directed.shape)  # [child, parent]
    dataset, search = spec.dataset, lambda drawn: spec.search(Counter(drawn)).parents
    if dataset.numeric:
        from beliefnet.network.structure.mixed.learner import MixedLearner

        dataset, search = MixedLearner(spec).plain_search()
    with progress.task("bootstrap", resamples) as advance:
        for number in range(resamples):
            graph = search(resample(dataset, spec.seed, number))
            pdag = PDAG.of(graph)
            for child, parents in enumerate(graph):
                for parent in parents:
                    if directed[child, parent]:
                        pdag.direct(parent, child)
            pdag.propagate()
            for child in range(len(graph)):
                votes[child, list(pdag.parents[child])] += 1
                votes[child, list(pdag.undirected[child])] += 0.5
            advance()
    return ArcConfidence.from_votes(spec.constraints.names, votes, resamples)
