"""Clustering: naive Bayes with a class that is hidden, or labelled in only some rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import BeliefnetError, DataError, TooLarge
from beliefnet.core.report import Report
from beliefnet.core.types import MISSING, Floats, Frame, Ints, Label, Names
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.data.columns.frames import find_column
from beliefnet.data.counted import check_cases
from beliefnet.data.discovery import Bins
from beliefnet.data.encoding import discover
from beliefnet.data.source import column_names
from beliefnet.graphical.additive import Additive
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import IDENTITY
from beliefnet.graphical.table import Table
from beliefnet.inference.mixed.records import Evidence
from beliefnet.network.network import Network
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import FitOptions, count_tables, fit_network
from beliefnet.network.parameters.latent_classes import LADDER, ClassSearch
from beliefnet.network.parameters.mixed import tally
from beliefnet.network.parameters.mixtures import MixtureSearch
from beliefnet.network.parameters.priors import Prior, check_prior
from beliefnet.network.parameters.recording import recorded

_CLUSTER_LIMIT = 1000
_TRAITS_SHOWN = 5
_CUTS = 200  # tried along a number, for the range that sets a cluster apart


@dataclass(frozen=True)
class Trait:
    """A state, or a range such as ">41.5", that is more common in one cluster than in others."""

    variable: str
    state: Label
    inside: float
    outside: float

    def __str__(self) -> str:
        is_range = str(self.state).startswith(("<=", ">"))
        return f"{self.variable}{'' if is_range else '='}{self.state}"


@checks.public
class Clusters(Network):
    """A network whose first variable is the cluster, and the only parent of all the others."""

    @property
    def _has_clusters(self) -> bool:
        """An edit, such as `personalise` for many people, may have changed the graph's shape."""
        return not (self.distributions[0].parents or self.domain[0].numeric)

    @property
    def _shared(self) -> list[str]:
        """The cluster's children to which an edit has given other parents too."""
        return [name for name in self.children(self.variables[0]) if len(self.parents(name)) > 1]

    def remove(self, names: Names) -> Network:  # type: ignore[override]
        """As `Network.remove`. Without the cluster, what is left is a plain `Network`."""
        if 0 not in self.positions(names):
            return super().remove(names)
        plain = Network(self.distributions, self.name).with_indicators(self.indicators)
        return plain.with_record(self.record).with_report(self.report).remove(names)

    @property
    def sizes(self) -> dict[Label, float]:
        """The share of the rows in each cluster."""
        if not self._has_clusters:
            raise BeliefnetError(f"{self.variables[0]!r} is not a label without parents; use query")
        return dict(zip(self.domain[0].states, self.table(self.variables[0]).tolist()))

    def memberships(self, frame: Frame) -> Frame:
        """A column "cluster=K" for each cluster, with the probability that each row is in it.

        `frame` is a table, or its path. A row's own label, if it has one, is not used.
        """
        return self.predict_proba(frame, self.variables[0])

    @cached_property
    def traits(self) -> dict[Label, tuple[Trait, ...]]:
        """What sets each cluster apart: a state of each variable, the most telling first.

        A cluster that has all the rows, or none, has no traits.
        """
        shares = np.array(list(self.sizes.values()))
        if self._shared:
            raise BeliefnetError(
                f"{self._shared[0]!r} has other parents than the cluster; use query"
            )
        found: dict[Label, list[Trait]] = {label: [] for label in self.sizes}
        others = shares * (1 - np.eye(len(shares)))
        compared = np.flatnonzero(shares * others.sum(axis=1)).tolist()
        for name in self.children(self.variables[0]):
            states, inside = self._events(name)
            for k in compared:
                outside = np.average(inside, axis=0, weights=others[k])
                code = int(np.argmax(inside[k] - outside))
                trait = Trait(name, states[code], float(inside[k, code]), float(outside[code]))
                found[self.domain[0].states[k]].append(trait)
        return {k: tuple(sorted(v, key=lambda t: t.outside - t.inside)) for k, v in found.items()}

    def _events(self, name: str) -> tuple[Sequence[Label], Floats]:
        """A label's states, or ranges of a number, and their probabilities in each cluster."""
        from scipy.special import ndtr

        node, above = self.distribution(name), self.domain[:1]
        if not isinstance(node, Numeric):
            return node.states, self.table(name)
        means, sds = node.mean.table(above), np.exp(node.log_sd.table(above))
        scale, variable = node.scale or IDENTITY, node.variable
        cuts = scale(np.linspace((means - 2 * sds).min(), (means + 2 * sds).max(), _CUTS))
        cuts = np.unique(cuts.round(1 - int(np.floor(np.log10(np.ptp(cuts) or 1)))))
        below = ndtr((scale.interval(cuts)[1] - means) / sds)
        kinds = np.ones((len(means), 1))
        if node.word_scores is not None:
            kinds = np.exp(arrays.log_softmax(node.word_scores.table(above)))
        ranges = [f"{side}{variable.show(cut)}" for side in ("<=", ">") for cut in cuts]
        chances = kinds[:, :1] * np.hstack([below, 1 - below])
        return [*ranges, *variable.words], np.hstack([chances, kinds[:, 1:]])

    def __str__(self) -> str:
        if not self._has_clusters or self._shared:
            return super().__str__()
        lines = []
        for label, size in self.sizes.items():
            lines.append(text.plain(f"{self.variables[0]} {label}: {size:.1%} of rows"))
            rows = []
            for trait in self.traits[label][:_TRAITS_SHOWN]:
                elsewhere = f"against {trait.outside:.0%} elsewhere"
                rows.append((str(trait), f"{trait.inside:4.0%}", elsewhere))
            lines += text.columns(rows, "  ").splitlines()
        return "\n".join(lines)


@checks.public
def cluster(
    frame: Frame,
    clusters: int | Iterable[int] | None = None,
    *,
    labels: str | None = None,
    ignore: Iterable[str] = (),
    bins: Bins = None,
    weights: Any = None,
    criterion: str = "bic",
    prior: Prior = None,
    max_iter: int = 500,
    tol: float = 1e-8,
    restarts: int | None = None,
    seed: int | None = 0,
) -> Clusters:
    """Find groups of rows within which the columns are independent. Gaps are welcome.

    - `frame`: the table, or its path.
    - `clusters`: how many, or the numbers to choose among. By default 1 to 32. They are the states
      0, 1, ... of the variable "cluster", the largest first.
    - `labels`: a column that names the class of some rows. Its classes are then the clusters.
    - `ignore`: columns to leave out.
    - `bins`: as for `learn`. By default numbers stay numbers.
    - `criterion`: "bic" or "aic", to choose the number of clusters.
    - `weights`, `prior`, `max_iter`, `tol`, `restarts`, `seed`: as for `Network.fit`.
    """
    options = FitOptions("auto", max_iter, tol, restarts, seed)
    allowed = None if clusters is None else _counts(clusters)
    if labels is not None and clusters is not None:
        raise BeliefnetError("give labels or a number of clusters, not both")
    dataset = discover(
        frame, ignore=ignore, bins=bins, weights=weights, target=labels, keep_numbers=True
    )
    if len(dataset.variables) < (1 if labels is None else 2):
        raise DataError("the table has no columns to cluster by")
    if labels is None:
        cases = Cases(_with_class(dataset))
    else:
        cases = Cases(_class_first(dataset, find_column(labels, column_names(frame))))
    if cases.dataset.variables[0].numeric:
        raise DataError(f"column {labels!r} holds numbers, not classes; give bins= for it")
    check_cases(cases.weight, dataset.rows)
    prior = check_prior(prior, tuple(variable.name for variable in cases.dataset.variables))
    search = (MixtureSearch if dataset.numeric else ClassSearch)(cases, criterion, prior, options)
    model = _unlabelled(search, allowed) if labels is None else _labelled(search)
    assert model.report
    notes = dataset.notes + model.report.notes
    return recorded(model, cases).with_report(replace(model.report, rows=dataset.rows, notes=notes))


def _counts(clusters: int | Iterable[int]) -> list[int]:
    given = list(clusters) if isinstance(clusters, Iterable) else [clusters]
    counts = sorted({checks.whole(count, "clusters", 1) for count in given or [0]})
    if counts[-1] > _CLUSTER_LIMIT:
        raise TooLarge(f"{counts[-1]:,} clusters is past the limit of {_CLUSTER_LIMIT:,}")
    return counts


def _labelled(search: ClassSearch) -> Clusters:
    """Naive Bayes from the labelled rows, then EM on them all."""
    cases, options = search.cases, search.options
    known, *others = cases.dataset.variables
    if isinstance(search, MixtureSearch):
        found = search.fitted(search.alike(len(known.states)), replace(options, restarts=1))
        return _with_numbers(search, known, found.counts, found.report)
    start = count_tables(cases.counter, [(), *[(0,)] * len(others)], search.prior)
    fitted = fit_network(start, cases, prior=search.prior, **vars(options))
    return Clusters(fitted.distributions).with_report(fitted.report)


def _unlabelled(search: ClassSearch, allowed: list[int] | None) -> Clusters:
    """Choose the number of classes by rough fits, then finish the winner's fit."""
    details, notes, options = {}, [], search.options
    if allowed and len(allowed) == 1:
        start = search.alike(allowed[0])
    else:
        chosen = search.run(allowed)
        start, options = search.counts(chosen.model), replace(options, restarts=1)
        details["selection"] = chosen.to_dict()
        if chosen.best == (allowed or LADDER)[-1]:
            notes.append(f"{chosen.best} clusters is the most that was tried; more may fit better")
    fitted = search.fitted(start, options)
    passes, details = search.passes + fitted.report.iterations, fitted.report.details | details
    report = replace(fitted.report, iterations=passes, notes=tuple(notes), details=details)
    counts = search.counts(fitted)
    by_size = np.argsort(-counts[:, 0], kind="stable")
    if isinstance(search, MixtureSearch):
        hidden = Variable(search.cases.dataset.variables[0].name, tuple(range(len(counts))))
        return _with_numbers(search, hidden, counts[by_size], report)
    return Clusters(
        item.with_numbers(item.numbers[by_size], np.asarray(item.counts)[by_size])
        for item in fitted.distributions
    ).with_report(report)


def _with_numbers(
    search: MixtureSearch, hidden: Variable, counts: Floats, report: Report
) -> Clusters:
    """The network whose nodes are fitted to the rows' memberships of these classes."""
    dataset, plain = search.cases.dataset, iter(search.plain(counts))
    size, parents = len(counts), [hidden.name]
    nodes: list[Distribution] = [Table.from_counts(hidden.name, hidden, np.ones(size))]
    for own in dataset.variables[1:]:
        if not own.numeric:
            nodes.append(
                Table.from_counts(own.name, own, np.ones((size, len(own.states))), parents)
            )
        elif next(plain):
            nodes.append(Normal(own, np.zeros(size), np.ones(size), parents=parents))
        else:
            words = Additive(np.zeros(len(own.states))) if own.words else None
            nodes.append(Numeric(own.name, own, parents, 0.0, 0.0, word_scores=words))
    completed = replace(
        dataset, variables=(hidden, *dataset.variables[1:]), chunks=search.completed(counts)
    )
    net = fit_network(Clusters(nodes), completed, prior=search.prior)
    details = report.details | {"log_likelihood": float(dataset.chunks.total(_likelihood, net))}
    return net.with_report(replace(report, details=details))


def _likelihood(rows: Rows, net: Network) -> float:
    found = net.mixed.log_evidence(Evidence.of(rows.codes, rows.numbers))
    return tally(found.log_evidence, rows.cases)[0]


def _class_first(dataset: Dataset, name: str) -> Dataset:
    order = np.argsort([variable.name != name for variable in dataset.variables], kind="stable")
    variables = tuple(dataset.variables[v] for v in order)
    return replace(dataset, variables=variables, chunks=dataset.chunks.map(_reordered, order))


def _reordered(rows: Rows, order: Ints) -> Rows:
    return replace(rows, codes=rows.codes[order])


def _with_class(dataset: Dataset) -> Dataset:
    name = "cluster"
    while any(variable.name == name for variable in dataset.variables):
        name += "_"
    variables = (Variable(name, (0,)), *dataset.variables)
    return replace(dataset, variables=variables, chunks=dataset.chunks.map(_add_blank_column))


def _add_blank_column(rows: Rows) -> Rows:
    blank = np.full((1, len(rows)), MISSING, np.int16)
    return Rows(np.vstack([blank, rows.codes]), rows.weights, rows.start, rows.numbers)
