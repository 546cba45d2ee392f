"""Learning a network, graph and all, from a table; and measuring a graph against a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core import progress
from beliefnet.core.checks import whole
from beliefnet.core.errors import DataError, ModelError, TooLarge, listing, unknown, warn
from beliefnet.core.types import Frame, Label, Names
from beliefnet.data.encoding import encode
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import States
from beliefnet.network.counting.counter import Counter
from beliefnet.network.network import Network
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import FitOptions, fit_graph, fit_network
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.structure.bootstrap import resample
from beliefnet.network.structure.comparison import ArcConfidence, Support
from beliefnet.network.structure.constraints import Arcs
from beliefnet.network.structure.pdag import PDAG
from beliefnet.network.structure.scores import Score, Scorer
from beliefnet.network.structure.spec import SearchSpec, pose
from beliefnet.network.structure.structural_em import learn_with_gaps
from beliefnet.network.structure.target_search import MOST_CLASSES, around_target

TABLES = ("full", "tree")


def learn(
    frame: Frame,
    target: str | None = None,
    score: str = "bic",
    search: str = "auto",
    seed: int = 0,
    *,
    ignore: Iterable[str] = (),
    states: Mapping[str, Sequence[Label]] | None = None,
    bins: int | Mapping[str, int | Sequence[float]] | None = None,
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
    tables: str = "full",
    hidden: Mapping[str, tuple[int | States, Sequence[str]]] | None = None,
    missing: Mapping[str, Names] | None = None,
    max_iter: int = 500,
    tol: float = 1e-8,
) -> Network:
    """A network for a table: its variables, graph and numbers, with a `report`.

    No row is dropped for a gap; structural EM learns from what each row observes.

    target: a column to predict. Bins, and the default search around it, are chosen for that.
    score: "bic" (or "mdl"), "aic", "loglik", "k2", or "bdeu" with its sample size `ess`.
    search: "auto"; "hill-climb" or "tabu", with `tabu` and `restarts`; "k2"; "exact";
        "chow-liu"; "naive-bayes" or "tan", with a target; "pc", with the tests' level `alpha`.
    ignore: columns to leave out.
    states: the labels of some columns, in order.
    bins: how many bins numbers get; or, by column, a number or the edges.
    weights: the name of a column, or an array, with the cases that each row stands for.
    required, forbidden: (parent, child) arcs.
    tiers: groups of variables. No arc points to an earlier group.
    order: variables, each a tier of its own.
    candidates: for some children, the only parents that they may have.
    max_parents: the most that any variable may have.
    start: a network, or arcs, for the search to start from.
    tables: "tree" shares one distribution among the parent states that behave alike.
    hidden: variables with no column, as `{name: (states, children)}`. Each takes the place of
        any arcs among its children.
    prior, missing, max_iter, tol: as for `Network.fit`.
    """
    if tables not in TABLES:
        raise unknown("kind of tables", tables, TABLES)
    FitOptions(max_iter=max_iter, tol=tol)
    hidden = _checked(hidden or {})
    siblings = [children for _, children in hidden.values()]
    problem = pose(
        frame, target, score, search, seed, ignore=ignore, states=states, bins=bins,
        weights=weights, required=required, forbidden=forbidden, tiers=tiers, siblings=siblings,
        order=order, candidates=candidates, max_parents=max_parents, start=start, ess=ess,
        tabu=tabu, restarts=restarts, alpha=alpha,
    )  # fmt: skip
    dataset, goal = problem.dataset, problem.method.target
    options: dict[str, Any] = {"prior": prior, "max_iter": max_iter, "tol": tol, "seed": seed}
    details: dict[str, Any] = {"search": search, "score": problem.score.name}
    fitting = options
    if goal is not None:
        variable = dataset.variables[goal]
        details["target"] = variable.name
        if search == "auto" and len(variable.states) <= MOST_CLASSES:
            blanket = around_target(dataset, goal, problem.constraints, problem.solve(dataset))
            problem = replace(problem, constraints=blanket.constraints, start=None)
            details["target_log_loss"] = blanket.log_loss
            if prior is None or isinstance(prior, Mapping):
                fitting = options | {"prior": blanket.prior | dict(prior or {})}

    found = _search_and_fit(problem, fitting)
    net, report = Network(found.distributions), found.report
    assert report
    reports = [report]
    for name, (labels, children) in hidden.items():
        net = net.with_hidden(name, labels, children)
    if tables == "tree":
        from beliefnet.network.structure.tree_shaping import with_trees

        net = with_trees(net, dataset, problem.constraints)
    if hidden or missing:
        net = net.fit(frame, weights=weights, missing=missing, **options)
    elif tables == "tree" and Counter(dataset).gappy.any():
        net = fit_network(net, dataset, **options)
    reports += [net.report] if net.report else []
    notes = [*dataset.notes, *(note for r in reports for note in r.notes)]
    if dropped := problem.searches[-1].dropped:
        notes.append(f"weak arcs left out because they made exact inference costly: {dropped:,}")
    return net.with_report(
        replace(
            reports[-1],
            method=f"{search} search by {problem.score.name}, then {report.method}",
            iterations=sum(r.iterations for r in reports) + sum(s.passes for s in problem.searches),
            converged=all(r.converged for r in reports),
            notes=tuple(notes),
            details=report.details | reports[-1].details | details,
        )
    )


def _checked(hidden: Any) -> dict[str, tuple[Any, Sequence[str]]]:
    if isinstance(hidden, Mapping) and all(
        isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], tuple | list)
        for pair in hidden.values()
    ):
        return dict(hidden)
    raise ModelError('hidden must map a name to its states and children: {"H": (2, ["A", "B"])}')


def _search_and_fit(problem: SearchSpec, options: dict[str, Any]) -> BayesNet:
    if not Counter(problem.dataset).gappy.any():
        net = fit_graph(Cases(problem.dataset), problem.solve(problem.dataset), **options)
        assert net.report
        reached = problem.searches[-1].score
        return net.with_report(replace(net.report, objective=reached, trace=(reached,)))
    done = len(problem.searches)
    try:
        return learn_with_gaps(problem.dataset, problem.solve, score=problem.score, **options)
    except TooLarge:
        # EM needs exact inference over each row's gaps, which a thinner graph makes cheaper.
        if len(problem.searches) == done:
            raise
        most = min(max(map(len, problem.searches[-1].parents)) - 1, 3)
        if most < 1 or most >= problem.constraints.max_parents:
            raise
    thinner = replace(
        problem, constraints=replace(problem.constraints, max_parents=most), start=None
    )
    net = _search_and_fit(thinner, options)
    assert net.report
    note = f"max_parents was lowered to {most}, so that inference over the gaps stays exact"
    return net.with_report(replace(net.report, notes=net.report.notes or (note,)))


def score(
    net: BayesNet, frame: Frame, name: str = "bic", *, ess: float = 1.0, weights: Any = None
) -> float:
    """The score of a network's graph on a table, in natural logarithms. Higher is better.

    `name` is "bic" (or "mdl"), "aic", "loglik", "k2" or "bdeu". The network's own numbers play
    no part, and every variable counts as having a full table.
    """
    rule = Score(name, ess)
    if not isinstance(net, BayesNet):
        raise ModelError(f"expected a Network, not {type(net).__name__}")
    scorer = Scorer(encode(frame, net.domain, weights=weights, indicators=net.indicators), rule)
    if scorer.counter.gappy.any() or not scorer.counter.weight:
        alone = scorer.counter.tables([(v,) for v in range(len(scorer))])
        if absent := [name for name, counts in zip(net.variables, alone) if not counts.any()]:
            raise DataError(f"a graph cannot be scored with no observation of {listing(absent)}")
        warn("the table has gaps, so the score is an estimate from the rows that each family has")
    return scorer.total(net.parent_indices)


def arc_confidence(frame: Frame, resamples: int = 100, **options: Any) -> ArcConfidence:
    """How often each arc comes back when the search is run on resamples of the table.

    The options are those of `learn` that concern the table, the score, the search and the
    constraints. An arc whose direction a resample cannot settle counts half each way.
    """
    whole(resamples, "resamples", 1)
    problem = pose(frame, **options)
    constraints, names = problem.constraints, problem.constraints.names
    known = constraints.required | ~constraints.allowed.T
    votes = np.zeros(known.shape)  # [child, parent]
    with progress.task("bootstrap", resamples) as advance:
        for number in range(resamples):
            parents = problem.solve(resample(problem.dataset, problem.seed, number))
            pattern = PDAG.of(parents)
            for child, above in enumerate(parents):
                for parent in above:
                    if known[child, parent]:
                        pattern.direct(parent, child)
            pattern.propagate()
            for child in range(len(names)):
                votes[child, list(pattern.parents[child])] += 1
                votes[child, list(pattern.loose[child])] += 0.5
            advance()
    either = votes + votes.T
    leading = (votes > votes.T) | np.tril(votes == votes.T) & (votes > 0)
    arcs = [
        Support(
            names[p], names[c], float(either[c, p] / resamples), float(votes[c, p] / either[c, p])
        )
        for c, p in np.argwhere(leading)
    ]
    return ArcConfidence(names, tuple(sorted(arcs, key=lambda arc: -arc.strength)), resamples)
