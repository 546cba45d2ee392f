"""The numbers of a network whose graph is given: by counts, by EM, or by gradient ascent."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from beliefnet.core import arrays, checks
from beliefnet.core.errors import BeliefnetError, DataError, listing, warn
from beliefnet.core.graph import Parents
from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.table import Table
from beliefnet.network.counting.counter import Counter
from beliefnet.network.counting.shrinkage import shrinkage_priors
from beliefnet.network.parameters import priors, starts
from beliefnet.network.parameters.expectation import (
    Cases,
    EStep,
    Expectation,
    completed_counter,
    lazily,
)
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.parameters.recording import origin_of, recorded
from beliefnet.network.parameters.vector import EvaluatedPoint, Learnable, ParameterVector
from beliefnet.optimize.em import run_em
from beliefnet.optimize.gradient import run_gradient
from beliefnet.optimize.multistart import FIRST_ROUND

N = TypeVar("N", bound=BayesNet)

METHODS = ("auto", "em", "gradient")
_RARELY_SEEN = 0.01  # so few cases part a symmetric start too slowly: EM would stop on the saddle


@dataclass
class FitOptions:
    """How to search, checked. See `Network.fit`."""

    method: str = "auto"
    max_iter: int = 500
    tol: float = 1e-8
    restarts: int | None = None
    seed: int | None = 0

    def __post_init__(self) -> None:
        checks.one_of(self.method, "method", METHODS)
        self.max_iter = checks.whole(self.max_iter, "max_iter", 1)
        self.tol = checks.number(self.tol, "tol")
        self.restarts = None if self.restarts is None else checks.starts(self.restarts)
        self.seed = checks.seed(self.seed)


def count_tables(counter: Counter, parents: Parents, prior: Prior) -> BayesNet:
    """Smoothed counts, each from the rows that observe the whole of its family."""
    families = [(child, *above) for child, above in enumerate(parents)]
    return BayesNet(family_tables(counter, families, prior))


def family_tables(counter: Counter, families: Parents, prior: Prior = None) -> list[Table]:
    """The same for some families, each of them a child and then its parents."""
    domain = counter.dataset.variables
    prior = priors.check_prior(prior, tuple(variable.name for variable in domain))
    for family in families:
        arrays.check_table_size(domain[family[0]].name, (len(domain[v].states) for v in family))
    tables = []
    for (child, *above), counts in zip(families, counter.tables(families)):
        variable = domain[child]
        case = counter.dataset.row_weights([*above, child])
        smoothed = counts + priors.prior_of(prior, variable, counts.shape, case)
        names = [domain[v].name for v in above]
        tables.append(Table.from_counts(variable.name, variable, smoothed, names))
    return tables


def fit_network(
    net: N,
    data: Dataset | Cases,
    *,
    prior: Prior = None,
    fixed: Iterable[str] = (),
    least_gain: float = 0.0,
    **options: Any,
) -> N:
    """`net` with new numbers, from data whose variables are its own. See `FitOptions`.

    Given `Cases`, it is one step of some learner, which adds the table's notes and its record.
    A pass of Monte Carlo EM that changes the log-likelihood by less than `least_gain` is the last.
    """
    search, origin = FitOptions(**options), origin_of(net)
    prior = priors.check_prior(prior, net.variables)
    cases = data if isinstance(data, Cases) else Cases(data)
    if not cases.weight > 0 or cases.hidden.all():
        raise DataError("there is nothing to fit: the table has no rows, or observes nothing")

    learned, uninformed = priors.to_learn(net, fixed, cases.hidden)
    net, prior = _with_shrinkage(net, learned, cases, prior, search.seed or 0)
    if net.tabular:
        fitted, report = _fit_tabular(net, cases, learned, prior, search)
    else:
        fitted, report = _fit_mixed(net, cases, learned, prior, search, least_gain)

    notes = [] if isinstance(data, Cases) else list(data.notes)
    hidden = [net.variables[v] for v in learned if cases.hidden[v]]
    if hidden:
        notes.append(f"never observed, so learned as hidden: {listing(hidden)}")
    if uninformed:
        names = listing(net.variables[v] for v in uninformed)
        notes.append(f"not fitted, since nothing at or below them is observed: {names}")
    report = replace(report, rows=cases.dataset.rows, notes=(*notes, *report.notes))
    fitted = fitted.with_report(replace(report, details=report.details | origin))
    return cast(N, fitted if isinstance(data, Cases) else recorded(fitted, cases))


def _with_shrinkage(
    net: N, learned: list[int], cases: Cases, prior: Prior, seed: int
) -> tuple[N, Prior]:
    """With the prior counts that these data choose for the `shrunk` tables, and their strengths."""
    nodes: Any = net.distributions
    tables = {v: nodes[v].with_strengths(()) for v in learned if getattr(nodes[v], "shrunk", False)}
    if not tables:
        return net, prior
    if prior is None or isinstance(prior, Mapping):
        prior = dict(prior or {})
        families = [[v, *net.parent_indices[v]] for v in tables if net.variables[v] not in prior]
        # What a hidden variable does is not known before the fit, so it cannot be measured here.
        families = [family for family in families if not cases.hidden[family].any()]
        if families:
            counter = completed_counter(net, cases, seed) if net.tabular else cases.counter
            for (v, *_), (counts, strengths) in zip(families, shrinkage_priors(counter, families)):
                prior[net.variables[v]], tables[v] = counts, tables[v].with_strengths(strengths)
    return net.replace(*tables.values()), prior


def _prior_counts(net: BayesNet, v: int, prior: Prior, dataset: Dataset) -> Floats:
    node = net.distributions[v]
    case = dataset.row_weights([*net.parent_indices[v], v]) if isinstance(node, Table) else 1.0
    return priors.prior_for(node, prior, case)


def _fit_tabular(
    net: BayesNet, cases: Cases, learned: list[int], prior: Prior, search: FitOptions
) -> tuple[BayesNet, Report]:
    counts = {v: _prior_counts(net, v, prior, cases.dataset) for v in learned}
    unsure = cases.hidden if cases.hidden.any() else cases.gappy
    part = Learnable(net, counts, cases.hidden, unsure)
    rare = cases.seen < _RARELY_SEEN * cases.weight
    seldom = np.flatnonzero(rare & ~cases.hidden).tolist()
    if any(starts.told_apart(part, v) == 1 < len(net.domain[v].states) for v in seldom):
        part = part._replace(hidden=rare, unsure=rare)
    (fitted,), report = fit_tables([part], Expectation(net, cases), search)
    return fitted, report


def _fit_mixed(
    net: BayesNet,
    cases: Cases,
    learned: list[int],
    prior: Prior,
    search: FitOptions,
    least_gain: float,
) -> tuple[BayesNet, Report]:
    from beliefnet.network.parameters import mixed, mixed_em, normals, revision

    if search.method == "gradient":
        raise BeliefnetError('a network with numbers or large nodes is fitted by method="em"')
    nodes: Any = net.distributions
    counted, normal, additive = mixed.by_kind(net, learned)
    counts = {v: _prior_counts(net, v, prior, cases.dataset) for v in counted}
    labels = mixed.tables_alone(net, counted)
    tables = ParameterVector([Learnable(labels, counts, cases.hidden, cases.gappy)])
    point = starts.own_start(tables, lazily(labels, cases))
    given = {v: priors.number_for(nodes[v], prior) for v in (*normal, *additive)}
    least = {v: mixed.NormalPrior(normals.enough_cases(nodes[v], given[v])) for v in normal}
    effects = cases.dataset.design_effects
    refits = {v: partial(_refitted, precision=given[v], design_effect=effects[v]) for v in additive}
    options = mixed_em.Search(
        search.max_iter, search.tol, search.restarts, search.seed or 0, least_gain
    )
    fitted, report = mixed_em.MixedEM(net, cases, tables, least, refits).run(point, options)
    if cases.gappy.any():
        fitted = revision.with_observed_ranges(fitted, None, additive, cases.dataset.chunks)
    return fitted, warn_of_impossible(report)


def _refitted(
    node: Any, family: Sequence[Variable], rows: Rows, precision: float | None, design_effect: float
) -> Distribution:
    """An additive node's M-step. A prior that is given stays in the table's cases."""
    from beliefnet.network.parameters.revision import refitted
    from beliefnet.regression.node import in_table_cases

    if precision is not None or design_effect == 1:
        return refitted(node, family, rows, precision)
    divided = replace(rows, weights=rows.cases / design_effect)
    return in_table_cases(refitted(node, family, divided, None), design_effect)


def fit_tables(
    parts: Sequence[Learnable], expect: EStep, options: FitOptions
) -> tuple[list[BayesNet], Report]:
    """Fit some networks together, from their own numbers and from random ones.

    `expect` is given the values of their factor graphs, laid end to end.
    """
    layout = ParameterVector(parts)
    hidden = [(part, v) for part in parts for v in np.flatnonzero(part.hidden).tolist()]
    many_peaks = any(v in part.priors for part, v in hidden) and options.max_iter > FIRST_ROUND
    count = options.restarts or (starts.RESTARTS if many_peaks else 1)
    symmetric = any(starts.told_apart(p, v) < len(p.net.domain[v].states) for p, v in hidden)
    own = starts.own_start(layout, expect)
    points = [] if symmetric else [own]
    checks.fits_in_memory(count * own.nbytes, f"{count:,} restarts")
    points += starts.random_starts(layout, own, count - len(points), checks.seed(options.seed))
    return maximise(layout, expect, points, options)


def maximise(
    layout: ParameterVector, expect: EStep, points: Sequence[Floats], options: FitOptions
) -> tuple[list[BayesNet], Report]:
    """The networks of highest posterior, on the rows that are possible at the first start."""
    first = layout.evaluate(points[0], expect)
    impossible = first.expected.impossible
    if impossible and not first.expected.counts.any():
        raise DataError("every row has probability zero under the distributions that are fixed")

    def evaluate(point: Floats) -> EvaluatedPoint:
        here = layout.evaluate(point, expect)
        underflow = here.expected.impossible > impossible
        return here._replace(objective=-np.inf) if underflow else here

    def step(vector: Floats) -> tuple[float, Floats, EvaluatedPoint]:
        here = first if np.array_equal(vector, first.point) else evaluate(layout.normalised(vector))
        return here.objective, layout.maximise(here), here

    stopping: Any = {"max_iter": options.max_iter, "tol": options.tol}
    if options.method == "gradient":
        last, report = _ascend(layout, evaluate, first, points, stopping)
        point = last.point
    elif first.expected.complete:  # one M-step is the answer
        point = layout.normalised(layout.maximise(first))
        last = evaluate(point)
        method = "counts" if options.method == "auto" else options.method
        report = Report(method, 1, last.objective, True, (last.objective,))
    else:
        vector, report, last = run_em(step, points, valid=layout.valid, **stopping)
        point = layout.normalised(vector)

    details = {"impossible_rows": impossible, "log_likelihood": float(last.expected.log_likelihood)}
    report = warn_of_impossible(replace(report, details=details))
    return layout.networks(point, layout.weights(last)), report


def warn_of_impossible(report: Report) -> Report:
    impossible = report.details["impossible_rows"]
    if not impossible:
        return report
    note = f"rows of probability zero under the fixed distributions, left out: {impossible:,}"
    warn(note)
    return replace(report, notes=(note,))


def _ascend(
    layout: ParameterVector,
    evaluate: Callable[[Floats], EvaluatedPoint],
    first: EvaluatedPoint,
    points: Sequence[Floats],
    stopping: Any,
) -> tuple[EvaluatedPoint, Report]:
    """Gradient ascent on the logarithms of the weights, and on the scores."""
    # In units of standard errors, the first step is about that of EM.
    scale = np.sqrt(layout.weights(first) + 1)
    live = first.point > 0
    live[layout.size :] = True

    def at(scaled: Floats) -> EvaluatedPoint:
        return evaluate(layout.from_logs(np.where(live, scaled / scale, -np.inf)))

    def slope(scaled: Floats) -> tuple[float, Floats]:
        here = at(scaled)
        return here.objective, layout.gradient(here) / scale

    found, report = run_gradient(slope, [layout.logs(p) * scale for p in points], **stopping)
    return at(found), report
