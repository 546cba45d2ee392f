"""From a table to the `Record` of its gaps and weights, and from that to other rows with both."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from beliefnet.core.types import MISSING, Array, Document, Floats
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.chunks.resampling import bounded_sample, subsample, taken
from beliefnet.graphical.additive import Column, Columns, columns_of
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.record import GROUPS, Record, Tendency
from beliefnet.inference.mixed.records import Evidence
from beliefnet.network.parameters.expectation import Cases
from beliefnet.regression.blas import one_thread

N = TypeVar("N", bound=BayesNet)

_SAMPLE = 4000  # rows, which give a group's share of gaps to within about 0.02
_MOST_CANDIDATES = 128  # the fullest columns, so that the cost is linear in a table's width
_FACTORS = 8  # of a survey's weights; a rare outcome comes after its common causes
_EQUAL = 1e-6  # the variance of the logarithms of weights that differ only by rounding
_DIGITS = 4


def recorded(net: N, cases: Cases, earlier: Record | None = None, decay: float = 1.0) -> N:
    """The network with the record of these rows, joined to that of any `earlier` ones."""
    record = _record_of(cases)
    if earlier is not None:
        record = record.joined(replace(earlier, cases=decay * earlier.cases))
    return net.with_record(record)


def origin_of(net: BayesNet) -> Document:
    """What its report says of how the graph was chosen, which new numbers do not change."""
    details = net.report.details if net.report else {}
    keys = ("search", "target", "target_removed", "directed")
    return {key: details[key] for key in keys if key in details}


def _record_of(cases: Cases) -> Record:
    dataset = cases.dataset
    if not cases.weight > 0 or not (dataset.survey or cases.gappy.any()):
        return Record(float(cases.weight))
    rows = subsample(dataset, _SAMPLE / dataset.rows).collect()
    columns = columns_of(dataset.variables, rows.codes, rows.numbers)
    names = [dataset.variables[v].name for v in np.argsort(cases.gaps, kind="stable")]
    columns = {name: columns[name] for name in names}  # the fullest first
    gappy = names[len(names) - int(cases.gappy.sum()) :]
    factors = _weight_factors(dataset) if dataset.survey else ()
    gaps = _GapTendencies(gappy, columns, rows.cases) if gappy else {}
    return Record(float(cases.weight), gaps, factors)


def _weight_factors(dataset: Dataset) -> tuple[Tendency, ...]:
    """Factors whose product is the mean weight of the cases that are like a given one."""
    rows = bounded_sample(dataset).collect()
    rows = taken(rows, np.flatnonzero(rows.cases))
    columns = columns_of(dataset.variables, rows.codes, rows.numbers)
    groups = {name: _groups(column) for name, column in columns.items()}
    weights, factors = rows.cases, []
    fitted = np.full(len(weights), np.average(weights, weights=weights))
    for name in _strata(groups, np.log(weights)):
        seen = np.bincount(groups[name], weights * weights, GROUPS)
        expected = np.bincount(groups[name], weights * fitted, GROUPS)
        means = np.divide(seen, expected, out=np.ones(GROUPS), where=expected > 0)
        fitted *= means[groups[name]]
        factors.append(Tendency(1.0, name, tuple(means.round(_DIGITS).tolist())))
    return tuple(factors)


def _strata(groups: Mapping[str, Array], logs: Floats) -> Iterator[str]:
    """The columns that explain the weights' logarithms, by forward selection with BIC.

    Each row counts once, since an oversampled group has many rows and next to no weight.
    """
    left = logs - logs.mean()
    for _ in range(_FACTORS):
        gains, shifts = {}, {}
        variance = left.var() + _EQUAL
        for name, own in groups.items():
            sizes = np.bincount(own)
            shifts[name] = np.bincount(own, left) / np.maximum(sizes, 1)
            penalty = (np.count_nonzero(sizes) - 1) * np.log(len(logs))
            gains[name] = sizes @ np.square(shifts[name]) / variance - penalty
        best = max(gains, key=gains.__getitem__)
        if gains[best] < 1:
            return
        yield best
        left = left - shifts[best][groups[best]]


class _GapTendencies(Mapping[str, Tendency]):
    """Those of the last columns, worked out when first read: most fits never need them.

    Until then it holds a sample of rows. A copy or a pickle of it is a plain `dict`, with none.
    """

    def __init__(self, names: list[str], columns: Columns, weights: Floats) -> None:
        self._names = names
        self._content: dict[str, Tendency] | tuple[Columns, Floats] = columns, weights

    def __getitem__(self, name: str) -> Tendency:
        content = self._content
        if not isinstance(content, dict):
            columns, weights = content
            gaps = np.array([columns[own].codes == MISSING for own in self._names])
            # Gaps may go only with a fuller column, so that they can be drawn in this order.
            places = range(len(columns) - len(gaps), len(columns))
            found = _Candidates(columns, weights).tendencies(gaps, places)
            content = self._content = dict(zip(self._names, found))
        return content[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Tendency]]]:
        return dict, (dict(self),)


class _Candidates:
    """The columns that gaps may go with."""

    def __init__(self, columns: Columns, weights: Floats) -> None:
        self.names, self.weights = list(columns)[:_MOST_CANDIDATES], weights
        groups = np.array([_groups(columns[name]) for name in self.names], np.int8)
        self.sizes = np.array([np.bincount(own, weights, GROUPS) for own in groups])
        """Shape (columns, groups)."""
        owners, levels = self.sizes.nonzero()
        self.members = (groups[owners] == levels.astype(np.int8)[:, None]).astype(np.float32)
        """Shape (groups that have rows, rows)."""

    def tendencies(self, values: Array, among: Iterable[int]) -> Iterator[Tendency]:
        """Of each row of values, by the best by BIC of the first `among` columns, if any."""
        total = self.weights.sum() or 1.0
        means = np.einsum("vr,r->v", values, self.weights) / total
        deviations = np.subtract(values, means[:, None], dtype=np.float32)
        weighted = deviations * self.weights.astype(np.float32)
        variances = np.einsum("vr,vr->v", deviations, weighted) / total
        excesses = np.zeros((len(values), *self.sizes.shape))
        with one_thread():
            excesses[:, self.sizes != 0] = weighted @ self.members.T
        for mean, variance, excess, count in zip(means.tolist(), variances, excesses, among):
            yield self._best(mean, variance, excess[:count], total)

    def _best(self, mean: float, variance: float, excess: Array, total: float) -> Tendency:
        """`excess` is each group's sum of weighted deviations, for the columns in question."""
        if not len(excess) or not variance > 0:
            return Tendency(round(mean, _DIGITS))
        sizes = self.sizes[: len(excess)]
        shifts = excess / (sizes + 1)  # as if each group had one more, average, case
        freedom = (sizes > 0).sum(axis=1) - 1
        gains = (shifts * excess).sum(axis=1) / variance - freedom * np.log1p(total)
        best = int(gains.argmax())
        if gains[best] < 1:
            return Tendency(round(mean, _DIGITS))
        means = np.maximum(mean + shifts[best], 0).round(_DIGITS)
        return Tendency(round(mean, _DIGITS), self.names[best], tuple(means.tolist()))


def _groups(column: Column) -> Array:
    """Each row's group. Numbers go by rank, so that the record needs none of their values."""
    groups = np.minimum(column.codes, GROUPS - 2)
    known = column.codes == 0
    if column.numbers is not None and known.any():
        cuts = np.quantile(column.numbers[known], np.arange(1, GROUPS - 1) / (GROUPS - 1))
        groups = np.searchsorted(cuts, column.numbers)
    return np.where(column.codes == MISSING, GROUPS - 1, groups)


def _expected(tendency: Tendency, columns: Columns) -> Floats | float:
    if tendency.by is None or tendency.by not in columns:
        return tendency.mean
    return np.take(tendency.means, _groups(columns[tendency.by]))


def as_recorded(
    net: BayesNet, record: Record, complete: Evidence, seed: int
) -> tuple[Evidence, Floats]:
    """The rows with gaps like the record's; and weights like its, whose mean is 1."""
    rng = np.random.default_rng(seed)
    rows = Evidence(complete.codes.copy(), complete.numbers.copy())
    columns = columns_of(net.domain, rows.codes, rows.numbers)  # views, so gaps go into `rows`
    weights = np.ones(rows.codes.shape[1])
    for name in dict.fromkeys([*net.indicators, *record.gaps]):
        if name in net.indicators:
            columns[name].codes[columns[net.indicators[name]].codes == 0] = MISSING
        elif name in columns:
            lost = rng.random(len(weights)) < _expected(record.gaps[name], columns)
            columns[name].codes[lost] = MISSING
    numeric = [variable.numeric for variable in net.domain]
    rows.numbers[rows.codes[numeric] == MISSING] = np.nan
    for factor in record.weights:
        weights *= _expected(factor, columns)
    return rows, weights / weights.mean()
