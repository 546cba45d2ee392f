"""Clustering: naive Bayes with a class that is hidden, or labelled in only some rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from beliefnet.core import checks, text
from beliefnet.core.errors import BeliefnetError, DataError, TooLarge
from beliefnet.core.types import MISSING, Frame, Label
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.data.columns.frames import find_column
from beliefnet.data.counted import check_cases
from beliefnet.data.encoding import discover
from beliefnet.data.source import column_names
from beliefnet.network.network import Network
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import FitOptions, count_tables, fit_network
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


@checks.public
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
        if len(shares) == 1:
            return dict.fromkeys(found, ())
        others = shares * (1 - np.eye(len(shares)))
        for variable in features:
            inside = self.table(variable.name)
            outside = others @ inside / others.sum(axis=1, keepdims=True)
            for traits, here, there in zip(found.values(), inside.tolist(), outside.tolist()):
                code = int(np.argmax(np.subtract(here, there)))
                traits.append(Trait(variable.name, variable.states[code], here[code], there[code]))
        return {k: tuple(sorted(v, key=lambda t: t.outside - t.inside)) for k, v in found.items()}

    def __str__(self) -> str:
        lines = []
        for label, size in self.sizes.items():
            lines.append(text.plain(f"{self.variables[0]} {label}: {size:.1%} of rows"))
            rows = []
            for trait in self.traits[label][:_TRAITS_SHOWN]:
                elsewhere = f"against {trait.outside:.0%} elsewhere"
                rows.append((f"{trait.variable}={trait.state}", f"{trait.inside:4.0%}", elsewhere))
            lines += text.columns(rows, "  ").splitlines()
        return "\n".join(lines)


@checks.public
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
    seed: int | None = 0,
) -> Clusters:
    """Find groups of rows within which the columns are independent. Gaps are welcome.

    clusters: how many, or the numbers to choose among by `criterion` ("bic" or "aic"). By default
        1 to 32. They are the states 0, 1, ... of the variable "cluster", the largest first.
    labels: a column that names the class of some rows. Its classes are then the clusters.
    The other options are those of `Network.fit`.
    """
    options = FitOptions("auto", max_iter, tol, restarts, seed)
    allowed = None if clusters is None else _counts(clusters)
    if labels is not None and clusters is not None:
        raise BeliefnetError("give labels or a number of clusters, not both")
    dataset = discover(frame, ignore=ignore, weights=weights, target=labels)
    if len(dataset.variables) < (1 if labels is None else 2):
        raise DataError("the table has no columns to cluster by")
    cases = Cases(_with_class(dataset) if labels is None else dataset)
    check_cases(cases.weight, dataset.rows)
    if labels is None:
        model = _unlabelled(cases, allowed, criterion, prior, options)
    else:
        model = _labelled(cases, find_column(labels, column_names(frame)), prior, options)
    assert model.report
    return model.with_report(replace(model.report, notes=dataset.notes + model.report.notes))


def _counts(clusters: int | Iterable[int]) -> list[int]:
    given = list(clusters) if isinstance(clusters, Iterable) else [clusters]
    counts = sorted({checks.whole(count, "clusters", 1) for count in given or [0]})
    if counts[-1] > _CLUSTER_LIMIT:
        raise TooLarge(f"{counts[-1]:,} clusters is past the limit of {_CLUSTER_LIMIT:,}")
    return counts


def _labelled(cases: Cases, name: str, prior: Prior, options: FitOptions) -> Clusters:
    """Naive Bayes from the labelled rows, then EM on them all."""
    names = [variable.name for variable in cases.dataset.variables]
    parents = [() if other == name else (names.index(name),) for other in names]
    start = count_tables(cases.counter, parents, prior)
    fitted = fit_network(start, cases, prior=prior, **vars(options))
    class_first = sorted(fitted.distributions, key=lambda item: item.name != name)
    return Clusters(class_first).with_report(fitted.report)


def _unlabelled(
    cases: Cases, allowed: list[int] | None, criterion: str, prior: Prior, options: FitOptions
) -> Clusters:
    """Choose the number of classes by rough fits, then finish the winner's fit."""
    search = ClassSearch(cases, criterion, prior, options)
    details, notes = {}, []
    if allowed and len(allowed) == 1:
        start = alike(cases, allowed[0])
    else:
        chosen = search.run(allowed)
        start, options = chosen.model, replace(options, restarts=1)
        details["selection"] = chosen.to_dict()
        if chosen.best == (allowed or LADDER)[-1]:
            notes.append(f"{chosen.best} clusters is the most that was tried; more may fit better")
    fitted = fit_network(start, cases, prior=prior, **vars(options))
    assert fitted.report
    passes, details = search.passes + fitted.report.iterations, fitted.report.details | details
    report = replace(fitted.report, iterations=passes, notes=tuple(notes), details=details)
    by_size = np.argsort(-fitted.distributions[0].numbers, kind="stable")
    return Clusters(
        item.with_numbers(item.numbers[by_size], np.asarray(item.counts)[by_size])
        for item in fitted.distributions
    ).with_report(report)


def _with_class(dataset: Dataset) -> Dataset:
    name = "cluster"
    while any(variable.name == name for variable in dataset.variables):
        name += "_"
    chunks = dataset.chunks.map(_add_blank_column)
    return Dataset((Variable(name, (0,)), *dataset.variables), chunks, dataset.rows)


def _add_blank_column(rows: Rows) -> Rows:
    blank = np.full((1, len(rows)), MISSING, np.int16)
    return Rows(np.vstack([blank, rows.codes]), rows.weights, rows.start)
