"""The numbers of a network whose graph is given: by counts, by EM, or by gradient ascent."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.checks import whole
from beliefnet.core.errors import DataError, listing, unknown, warn
from beliefnet.core.graph import Parents
from beliefnet.core.report import Report
from beliefnet.core.types import Document, Floats
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.table import Table
from beliefnet.network.counting.counter import Counter
from beliefnet.network.parameters import priors, starts
from beliefnet.network.parameters.expectation import Cases, Expectation
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.parameters.vector import ParameterVector
from beliefnet.optimize.em import run_em
from beliefnet.optimize.gradient import run_gradient
from beliefnet.optimize.multistart import FIRST_HEAT, check_stopping

N = TypeVar("N", bound=BayesNet)

METHODS = ("auto", "em", "gradient")
_RESTARTS = 10  # where there are hidden variables


def fit_graph(
    dataset: Dataset, parents: Parents, *, prior: Prior = None, **options: Any
) -> BayesNet:
    """A table for each variable given these parents. The options are those of `fit_network`."""
    cases = Cases(dataset)
    net = count_tables(dataset, cases.counter, parents, prior)
    if cases.gappy.any():
        return fit_network(net, cases, prior=prior, **options)
    objective = 0.0
    for item in net.distributions:
        assert isinstance(item, Table) and item.counts is not None
        seen = item.counts > 0
        objective += float(item.counts[seen] @ np.log(item.probabilities[seen]))
    return net.with_report(Report("counts", 1, objective, True, (objective,), dataset.rows))


def count_tables(dataset: Dataset, counter: Counter, parents: Parents, prior: Prior) -> BayesNet:
    """Smoothed counts, each from the rows that observe the whole of its family."""
    domain = dataset.variables
    priors.check_prior(prior, tuple(variable.name for variable in domain))
    families = [(child, *above) for child, above in enumerate(parents)]
    for variable, family in zip(domain, families):
        arrays.check_table_size(variable.name, (len(domain[v].states) for v in family))
    return BayesNet(
        Table.from_counts(
            variable.name,
            variable,
            counts + priors.prior_of(prior, variable, counts.shape),
            [domain[v].name for v in above],
        )
        for variable, above, counts in zip(domain, parents, counter.tables(families))
    )


def fit_network(
    net: N,
    data: Dataset | Cases,
    *,
    method: str = "auto",
    prior: Prior = None,
    fixed: Iterable[str] = (),
    max_iter: int = 500,
    tol: float = 1e-8,
    restarts: int | None = None,
    seed: int = 0,
) -> N:
    """`net` with new numbers, from data whose variables are its own. See `Network.fit`."""
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    check_stopping(max_iter, tol)
    whole(1 if restarts is None else restarts, "restarts")
    whole(0 if seed is None else seed, "seed")
    priors.check_prior(prior, net.variables)
    cases = data if isinstance(data, Cases) else Cases(data)
    if not cases.weight > 0 or cases.hidden.all():
        raise DataError("there is nothing to fit: the table has no rows, or observes nothing")

    learned, uninformed = priors.to_learn(net, fixed, cases.hidden)
    layout = ParameterVector(
        net, {v: priors.prior_for(net.distributions[v], prior) for v in learned}
    )
    expect = Expectation(net, cases)
    hidden = cases.hidden & np.isin(np.arange(len(net.domain)), learned)
    if restarts is None:
        restarts = _RESTARTS if hidden.any() and max_iter > FIRST_HEAT else 1
    own = starts.own_start(layout, expect)
    points = [] if starts.is_symmetric(layout, cases.hidden) else [own]
    unsure = cases.hidden if cases.hidden.any() else cases.gappy
    points += starts.random_starts(layout, own, unsure, max(restarts, 1) - len(points), seed)

    fitted = climb(net, layout, expect, points, method, max_iter, tol)
    assert fitted.report
    notes = [
        f"{what}: {listing(net.variables[v] for v in variables)}"
        for what, variables in (
            ("never observed, so learned as hidden", np.flatnonzero(hidden).tolist()),
            ("not fitted, since nothing at or below them is observed", uninformed),
        )
        if variables
    ]
    return fitted.with_report(replace(fitted.report, notes=(*notes, *fitted.report.notes)))


def climb(
    net: N, layout: ParameterVector, expect: Expectation, points: Sequence[Floats], method: str,
    max_iter: int, tol: float,
) -> N:  # fmt: skip
    """Maximise from these starts, and report."""
    values = layout.values(points[0])
    _, counts, impossible = expect(values)  # the driver's first pass finds this remembered
    if impossible >= expect.cases.dataset.rows > 0:
        raise DataError("every row has probability zero under the distributions that are fixed")
    weights = layout.weights(points[0], values, counts)

    def at(point: Floats) -> tuple[float, Floats, Floats]:
        """The objective, the graph's values and their expected counts."""
        values = layout.values(point)
        expected = expect(values)
        lost = expected.impossible > impossible  # a probability has underflowed
        objective = -np.inf if lost else expected.log_likelihood + layout.log_prior(point)
        return objective, values, expected.counts

    def step(vector: Floats) -> tuple[float, Floats]:
        point = layout.normalised(vector)
        objective, values, counts = at(point)
        return objective, layout.maximise(point, values, counts)

    if method == "gradient":
        # In units of standard errors, the first step is about that of EM.
        scale, live = np.sqrt(weights + 1), points[0] > 0
        live[layout.size :] = True

        def point_at(x: Floats) -> Floats:
            return layout.from_logs(np.where(live, x / scale, -np.inf))

        def slope(x: Floats) -> tuple[float, Floats]:
            objective, values, counts = at(point := point_at(x))
            return objective, layout.gradient(point, values, counts) / scale

        logs = [layout.logs(point) * scale for point in points]
        found, report = run_gradient(slope, logs, max_iter=max_iter, tol=tol)
        point = point_at(found)
        weights = layout.weights(point, *at(point)[1:])
    elif expect.counts is not None and not impossible:
        point = layout.normalised(layout.maximise(points[0], values, counts))
        objective = float(at(point)[0])
        report = Report("counts" if method == "auto" else method, 1, objective, True, (objective,))
    else:
        vector, report = run_em(step, points, valid=layout.valid, max_iter=max_iter, tol=tol)
        point = layout.normalised(vector)
        if not any(np.array_equal(vector, start) for start in points):
            weights[: layout.size] = vector[: layout.size]

    notes = []
    if impossible:
        notes = [
            f"rows of probability zero under the fixed distributions, left out: {impossible:,}"
        ]
        warn(notes[0])
    details: Document = {"impossible_rows": impossible}
    if report.method == "gradient" or max_iter > 2 or report.converged:
        details["log_likelihood"] = float(report.objective - layout.log_prior(point))
    report = replace(report, rows=expect.cases.dataset.rows, notes=tuple(notes), details=details)
    return layout.network(net, point, weights).with_report(report)
