"""Clustering: naive Bayes with a class that is hidden, or labelled in only some rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from beliefnet.core import text
from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, DataError, TooLarge
from beliefnet.core.types import MISSING, Frame, Label
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.data.columns.frames import find_column
from beliefnet.data.encoding import discover
from beliefnet.data.source import column_names
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.table import Table
from beliefnet.network.network import Network
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import count_tables, fit_network
from beliefnet.network.parameters.latent_classes import LADDER, ClassSearch, alike
from beliefnet.network.parameters.priors import Prior

_CLUSTER_LIMIT = 1000
_TRAITS_SHOWN = 5


@dataclass(frozen=True)
class Trait:
    """A state that is more common in one cluster than in the others."""

    variable: str
    state: Label
    inside: float
    outside: float


class Clusters(Network):
    """A network whose first variable is the cluster, and the only parent of all the others."""

    @property
    def sizes(self) -> dict[Label, float]:
        """The share of the rows in each cluster."""
        return dict(zip(self.domain[0].states, self.table(self.variables[0]).tolist()))

    def memberships(self, frame: Frame) -> Frame:
        """A column "cluster=K" for each cluster, with the probability that each row is in it.

        A row's own label, if it has one, is not used.
        """
        return self.predict_proba(frame, self.variables[0])

    @cached_property
    def traits(self) -> dict[Label, tuple[Trait, ...]]:
        """What sets each cluster apart: a state of each variable, the most telling first."""
        shares = self.table(self.variables[0])
        found: dict[Label, list[Trait]] = {label: [] for label in self.sizes}
        features = [d.variable for d in self.distributions if d.parents == self.variables[:1]]
        for variable in features if len(shares) > 1 else ():
            inside = self.table(variable.name)
            others = shares * (1 - np.eye(len(shares)))
            outside = others @ inside / others.sum(axis=1, keepdims=True)
            for traits, here, there in zip(found.values(), inside.tolist(), outside.tolist()):
                code = int(np.argmax(np.subtract(here, there)))
                traits.append(Trait(variable.name, variable.states[code], here[code], there[code]))
        return {k: tuple(sorted(v, key=lambda t: t.outside - t.inside)) for k, v in found.items()}

    def __str__(self) -> str:
        lines = []
        for label, size in self.sizes.items():
            rows = [
                (
                    f"{t.variable}={t.state}",
                    f"{t.inside:4.0%}",
                    f"against {t.outside:.0%} elsewhere",
                )
                for t in self.traits[label][:_TRAITS_SHOWN]
            ]
            head = text.plain(f"{self.variables[0]} {label}: {size:.1%} of rows")
            lines += [head, text.columns(rows, "  ")]
        return "\n".join(filter(None, lines))


def cluster(
    frame: Frame,
    clusters: int | Iterable[int] | None = None,
    *,
    labels: str | None = None,
    ignore: Iterable[str] = (),
    weights: Any = None,
    criterion: str = "bic",
    prior: Prior = None,
    max_iter: int = 500,
    tol: float = 1e-8,
    restarts: int | None = None,
    seed: int = 0,
) -> Clusters:
    """Find groups of rows within which the columns are independent. Gaps are welcome.

    clusters: how many, or the numbers to choose among by `criterion` ("bic" or "aic"). By default
        1 to 32. They are the states 0, 1, ... of the variable "cluster", the largest first.
    labels: a column that names the class of some rows. Its classes are then the clusters.
    The other options are those of `Network.fit`.
    """
    whole(seed, "seed")
    allowed = None if clusters is None else _counts(clusters)
    options: dict[str, Any] = {"prior": prior, "max_iter": max_iter, "seed": seed}
    dataset = discover(frame, ignore=ignore, weights=weights, target=labels)
    if len(dataset.variables) <= (labels is not None):
        raise DataError("the table has no columns to cluster by")
    if labels is not None:
        if clusters is not None:
            raise BeliefnetError("give labels or a number of clusters, not both")
        name = find_column(labels, column_names(frame))
        cases = Cases(dataset)
        start = _labelled(cases, name, prior)
        fitted = fit_network(start, cases, tol=tol, restarts=restarts, **options)
        assert fitted.report
        order = sorted(fitted.distributions, key=lambda item: item.name != name)
        notes = dataset.notes + fitted.report.notes
        return Clusters(order).with_report(replace(fitted.report, notes=notes))

    cases = Cases(_with_class(dataset))
    search = ClassSearch(cases, criterion, restarts, **options)
    notes, details = dataset.notes, {}
    if allowed and len(allowed) == 1:
        start = alike(cases, allowed[0])
    else:
        chosen = search.run(allowed)
        start, restarts, details = chosen.model, 1, {"selection": chosen.to_dict()}
        if chosen.best == (allowed or LADDER)[-1]:
            notes += (f"{chosen.best} clusters is the most that was tried; more may fit better",)
    fitted = fit_network(start, cases, tol=tol, restarts=restarts, **options)
    report = fitted.report
    assert report
    passes, details = search.passes + report.iterations, report.details | details
    return _by_size(fitted).with_report(
        replace(report, iterations=passes, notes=notes, details=details)
    )


def _counts(clusters: int | Iterable[int]) -> list[int]:
    counts = list(clusters) if isinstance(clusters, Iterable) else [clusters]
    for count in counts or [0]:
        whole(count, "clusters", 1)
        if count > _CLUSTER_LIMIT:
            raise TooLarge(f"{count:,} clusters is past the limit of {_CLUSTER_LIMIT:,}")
    return sorted(set(counts))


def _labelled(cases: Cases, name: str, prior: Prior) -> BayesNet:
    """Naive Bayes from the labelled rows alone."""
    dataset = cases.dataset
    label = [variable.name for variable in dataset.variables].index(name)
    parents = [() if v == label else (label,) for v in range(len(dataset.variables))]
    return count_tables(cases.counter, parents, prior)


def _with_class(dataset: Dataset) -> Dataset:
    name = "cluster"
    while any(variable.name == name for variable in dataset.variables):
        name += "_"
    chunks = dataset.chunks.map(_add_blank_column)
    return Dataset((Variable(name, (0,)), *dataset.variables), chunks, dataset.rows)


def _add_blank_column(rows: Rows) -> Rows:
    blank = np.full((1, len(rows)), MISSING, np.int16)
    return Rows(np.vstack([blank, rows.codes]), rows.weights, rows.start)


def _by_size(net: BayesNet) -> Clusters:
    order = np.argsort(-net.table(net.variables[0]), kind="stable")
    return Clusters(
        Table(d.name, d.variable, net.table(d.name)[order], d.parents, np.asarray(d.counts)[order])
        for d in net.distributions
    )
