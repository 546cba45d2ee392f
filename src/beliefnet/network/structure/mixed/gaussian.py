"""Plain `Normal` nodes from moments, and tests of whether they describe their columns."""

import math
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from beliefnet.core import threads
from beliefnet.core.graph import Parents
from beliefnet.core.types import Array, Bools, Floats
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.graphical.additive import Columns, columns_of
from beliefnet.graphical.normal import Normal
from beliefnet.network.parameters import normals
from beliefnet.network.structure.mixed.design import (
    Design,
    correlations,
    covariances,
    grouped_grams,
)
from beliefnet.network.structure.mixed.determinants import LEAST_VARIANCE
from beliefnet.optimize.selection import penalty

_COMMON_SHARE, _CHANCE_TIES = 0.01, 3  # a value with more rows is an atom, or coarsely rounded
_SLIGHT = 0.15  # a weaker correlation with a label is one that BIC has weighed, and turned down
_LINE = 2.5  # standard errors of a correlation; a fainter one would not pass for a curve
_RESIDUALS_AT_ONCE = 1 << 18  # bounds the memory of the tests
_AMPLE = 30  # cases for each number of a family; with more, least squares needs no safeguard
_TIED_ROWS = 2500  # enough to show such a value
_HUGE = 1e100
_EXACT = 1e-5  # of a column's deviation; smaller residuals are those of rounding
_MEAN_DISTANCE = math.sqrt(2 / math.pi)  # of a standard normal from 0
_DISTANCE_SPREAD = math.sqrt(1 - 3 / math.pi)  # that of Geary's (1935) ratio, times root n


def most_repeats(numbers: Floats) -> int:
    """How often the commonest number occurs."""
    ordered = np.sort(numbers[~np.isnan(numbers)])
    return int(np.diff(np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True])).max())


def is_extreme(numbers: Floats) -> bool:
    """Whether their moments would overflow or underflow."""
    largest = np.nanmax(np.abs(numbers), initial=0)
    return bool(largest > _HUGE or 0 < largest < 1 / _HUGE)


def is_coarse(numbers: Floats) -> bool:
    """Whether a column has whole or extreme numbers, an atom, or steps above 2% of its spread."""
    seen = numbers[~np.isnan(numbers)]
    if (seen == np.round(seen)).all() or is_extreme(seen):
        return True
    some = seen[:: len(seen) // _TIED_ROWS + 1]
    return most_repeats(some) > _CHANCE_TIES + _COMMON_SHARE * len(some)


def normal_nodes(
    dataset: Dataset, design: Design, parents: Parents, children: Collection[int]
) -> dict[int, Normal]:
    """From one pass over complete rows, and a straight design."""
    numeric = [variable.numeric for variable in design.variables]
    families = [
        ([p for p in parents[v] if not numeric[p]], [*(p for p in parents[v] if numeric[p]), v])
        for v in children
    ]
    grams = dataset.chunks.total(_family_grams, design, families) if families else []
    return {v: _node(design, *family, own) for v, family, own in zip(children, families, grams)}


def _family_grams(
    rows: Rows, design: Design, families: list[tuple[list[int], list[int]]]
) -> list[Floats]:
    return [grouped_grams(rows, design, labels, numbers) for labels, numbers in families]


def _node(design: Design, labels: list[int], numbers: list[int], grams: Floats) -> Normal:
    """Of the last number. BIC chooses whether slopes and deviations differ by label."""
    domain, child = design.variables, numbers[-1]
    centre, ends = np.transpose([design.scales[v].values for v in numbers])
    units = np.append(1, ends - centre)
    full = tuple(len(domain[v].states) for v in labels)
    sums = (grams * np.outer(units, units)).reshape(*full, len(units), len(units))

    if not labels and grams[0, 0, 0] > _AMPLE * len(numbers):
        return _regression(design, numbers, normals.as_moments(sums, centre))
    names, shared = [domain[v].name for v in numbers[:-1]], (1,) * len(labels)
    by_label = _what_varies(grams) if labels else (False, False)
    of_slopes, of_sd = (full if varies else shared for varies in by_label)
    slopes, axes = dict.fromkeys(names, np.zeros(of_slopes)), [domain[v].name for v in labels]
    form = Normal(domain[child], np.zeros(full), np.ones(of_sd), slopes, axes)
    return normals.fitted_normal(form, sums, centre, normals.enough_cases(form))


def _regression(design: Design, numbers: list[int], moments: Floats) -> Normal:
    """The last number on the others, by least squares."""
    cases, means, scatter = moments[0, 0], moments[0, 1:], moments[1:, 1:]
    units = np.sqrt(scatter.diagonal())
    correlation = scatter / np.outer(units, units)
    slopes = np.linalg.lstsq(correlation[:-1, :-1], correlation[:-1, -1], LEAST_VARIANCE)[0]
    share = max(1 - slopes @ correlation[:-1, -1], np.finfo(float).eps)
    slopes *= units[-1] / units[:-1]
    *parents, child = (design.variables[v] for v in numbers)
    by_parent = {parent.name: slope for parent, slope in zip(parents, slopes)}
    intercept, sd = means[-1] - slopes @ means[:-1], units[-1] * math.sqrt(share / cases)
    return Normal(child, intercept, sd, by_parent, (), cases, moments)


def _what_varies(grams: Floats) -> tuple[bool, bool]:
    """Whether, by BIC, the slopes and whether the deviation differ between these groups."""
    groups, inputs = len(grams), grams.shape[-1] - 2
    cost = penalty("bic", grams[:, 0, 0].sum())
    grams = grams[grams[:, 0, 0] > 2 * inputs + 2]  # smaller groups would fit by chance
    if len(grams) < 2:
        return False, False
    weights, own = grams[:, 0, 0], covariances(grams)
    pooled = np.average(own, axis=0, weights=weights)[None]
    scores = {}
    for own_slopes, source in ((False, pooled), (True, own)):
        ridge = LEAST_VARIANCE * np.eye(inputs)
        slopes = np.linalg.solve(source[:, :-1, :-1] + ridge, source[:, :-1, -1:])
        contrasts = np.concatenate([slopes, -np.ones((len(source), 1, 1))], axis=1)
        variances = np.maximum((contrasts * (own @ contrasts)).sum(axis=(1, 2)), LEAST_VARIANCE)
        common = np.full(len(weights), np.average(variances, weights=weights))
        for own_sd, used in ((False, common), (True, variances)):
            extra = (groups - 1) * (own_slopes * inputs + own_sd)
            scores[own_slopes, own_sd] = -weights @ np.log(used) / 2 - cost * extra
    return max(scores, key=scores.__getitem__)


def misfits(
    nodes: Mapping[int, Normal], rows: Rows, design: Design, suspects: Bools, level: float
) -> Iterator[int]:
    """The nodes whose residuals are not normal noise. `level` is the chance of a false alarm.

    `suspects` is [child, variable]: those on which neither a residual nor its size may depend,
    by curve or label.
    """
    from scipy.special import ndtri

    columns = columns_of(design.variables, rows.codes, rows.numbers)
    for part in threads.slices(len(nodes), max(_RESIDUALS_AT_ONCE // len(rows), 1)):
        children = list(nodes)[part]
        residuals = np.array([_residuals(nodes[v], columns) for v in children])
        dependences = _dependences(residuals.astype(np.float32), rows, design, suspects[children])
        for v, own, dependence in zip(children, residuals, dependences):
            parents = [np.asarray(columns[name].numbers) for name in nodes[v].slopes]
            tests = np.append(_departures(own, parents, rows.cases), dependence)
            exact = nodes[v].sd.max() < _EXACT * np.ptp(design.scales[v].values)
            if not exact and not np.abs(tests).max() < -ndtri(level / len(tests) / 2):
                yield v


def _dependences(residuals: Array, rows: Rows, design: Design, suspects: Bools) -> list[Floats]:
    """For each residual: how it and its size go with its suspects' columns, in standard errors."""
    kept = np.flatnonzero(suspects.any(axis=0))
    if not len(kept):
        return [np.zeros(0)] * len(residuals)
    (design, rows), suspects = design.part(rows, kept), suspects[:, kept]
    responses = np.vstack([residuals, np.abs(residuals)])
    found = correlations(responses, rows, design).reshape(2, len(residuals), -1)
    indicators = ~np.isin(design.owners, design.numeric)
    found[indicators & (np.abs(found) < _SLIGHT)] = 0
    found *= math.sqrt(rows.cases.sum())
    # A line is an arc that the search has passed over, and no sign of another form.
    suspects[:, design.numeric] &= np.abs(found[0][:, design.starts[design.numeric]]) < _LINE
    return [found[:, i, own[design.owners]].ravel() for i, own in enumerate(suspects)]


def _residuals(node: Normal, columns: Columns) -> Floats:
    """In deviations."""

    def by_row(array: Floats) -> Floats:
        sizes = zip(node.labels, array.shape)
        return array[tuple(columns[label].codes if size > 1 else 0 for label, size in sizes)]

    errors = np.asarray(columns[node.name].numbers) - by_row(node.intercept)
    for parent, slope in node.slopes.items():
        errors -= by_row(slope) * np.asarray(columns[parent].numbers)
    return errors / by_row(node.sd)


def _departures(residuals: Floats, parents: list[Floats], weights: Floats) -> Floats:
    """Statistics, each about standard normal, for skew, tails, an outlier and pairs of parents."""
    from scipy.special import ndtr, ndtri

    cases, weighted = weights.sum(), weights * residuals
    variance = weighted @ residuals / cases or 1.0
    skew = weighted @ np.square(residuals) / math.sqrt(6 * cases)
    distance = np.abs(weighted).sum() / cases / np.sqrt(variance)
    tails = (distance - _MEAN_DISTANCE) * math.sqrt(cases) / _DISTANCE_SPREAD
    outlier = ndtri(min(len(weights) * ndtr(-np.abs(residuals[weights > 0]).max()), 0.5))
    if len(parents) < 2:
        return np.array([skew, tails, outlier])
    centred = np.array(parents) - np.mean(parents, axis=1, keepdims=True)
    squares = np.square(centred)
    products = (centred * weighted) @ centred.T / np.sqrt((squares * weights) @ squares.T + 1e-300)
    return np.append([skew, tails, outlier], products[np.triu_indices(len(parents), 1)])
