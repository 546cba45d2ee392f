"""A first guess at a table's gaps, before there is a network: draws from one joint normal.

Its mean and covariance are those of the design matrix, fitted by stochastic EM, so the draws are
right where values are missing at random and the columns are jointly normal on their scales.
"""

import math
from dataclasses import replace

import numpy as np

from beliefnet.core import progress
from beliefnet.core.jit import expect_steps, kernel
from beliefnet.core.types import MISSING, Bools, Floats, Ints
from beliefnet.data.chunks.dataset import Rows
from beliefnet.network.structure.mixed.design import Design, covariances, fill_with_means, gram_of

_BLOCK = 128  # columns that are completed together; a row costs the cube of its gaps among them
_LEFT_OVER, _MOST_PASSES = 1e-3, 40  # EM runs until about this share of its first error is left
_RIDGE = 0.1  # prior rows, for each covariance per row; it matters only where rows are few


def first_completion(rows: Rows, design: Design, seed: int) -> Rows:
    """The rows with every gap drawn. A drawn number is not rounded."""
    gaps = rows.codes == MISSING
    if not gaps.any():
        return rows
    matrix = design.matrix(rows)
    unknown = np.isnan(matrix)
    fill_with_means(matrix)
    random, blocks = np.random.default_rng(seed), _blocks(matrix, design)
    with progress.task("completing", len(blocks)) as advance:
        for block in blocks:
            if unknown[block].any():
                matrix[block] = _stochastic_em(matrix[block], unknown[block], rows.weights, random)
            advance()

    codes = rows.codes.copy()
    numbers = None if rows.numbers is None else rows.numbers.copy()
    for v in np.flatnonzero(gaps.any(axis=1)).tolist():
        levels, end = design.levels[v], design.starts[v + 1]
        indicators = matrix[end - len(levels) : end, gaps[v]]
        largest = np.vstack([1 - indicators.sum(axis=0), indicators]).argmax(axis=0)
        codes[v, gaps[v]] = np.append(design.references[v], levels)[largest]
        if numbers is not None and v in design.scales:
            drawn = gaps[v] & (codes[v] == 0)
            scores = matrix[design.starts[v], drawn]
            numbers[design.numeric.searchsorted(v), drawn] = design.scales[v].inverse(scores)
    return replace(rows, codes=codes, numbers=numbers)


def inflations(rows: Rows) -> Floats:
    """For each pair, how many times more its covariance varies, once completed, than with no gaps.

    Only the rows that observe both tell anything, and the draws in the others add noise.
    """
    seen = (rows.codes != MISSING).astype(np.float32)
    shares = (seen * (rows.cases / rows.cases.sum()).astype(np.float32)) @ seen.T
    shares = np.clip(shares.astype(np.float64).round(3), 1e-3, 1)
    return 1 / shares + 1 - shares


def _blocks(matrix: Floats, design: Design) -> list[Ints]:
    """Groups of columns, with related variables together as far as there is room."""
    if len(matrix) <= _BLOCK:
        return [np.arange(len(matrix))]
    from scipy.cluster.hierarchy import leaves_list, linkage

    present = np.flatnonzero(np.diff(design.starts))
    covariance = covariances(gram_of(matrix[design.starts[present]], None))
    spreads = np.sqrt(np.maximum(covariance.diagonal(), 1e-12))
    distances = 1 - np.minimum(np.abs(covariance) / np.outer(spreads, spreads), 1)
    order = present[leaves_list(linkage(distances[np.triu_indices(len(present), 1)], "average"))]
    groups = np.zeros(len(design.variables), np.int64)
    groups[order] = np.diff(design.starts)[order].cumsum() // _BLOCK
    owners = groups[design.owners[: len(matrix)]]
    return [np.flatnonzero(owners == group) for group in np.unique(owners)]


def _stochastic_em(
    matrix: Floats, unknown: Bools, weights: Floats | None, random: np.random.Generator
) -> Floats:
    """The matrix with its last draws. The later passes' moments are averaged, to calm them."""
    values, gaps = np.ascontiguousarray(matrix.T), np.ascontiguousarray(unknown.T)
    # A pass leaves, of the error, about the share of rows that lack one of the worst pair.
    rate = np.clip(1 - (1 - unknown.mean(axis=1).max()) ** 2, 0.01, 0.99)
    passes = min(math.ceil(math.log(_LEFT_OVER) / math.log(rate)) + 2, _MOST_PASSES)
    expect_steps(_draw, passes * values.size * (2 + gaps.sum() / len(gaps)))
    gram = np.zeros((len(matrix) + 1, len(matrix) + 1))
    for done in range(passes):
        gram += (gram_of(values.T, weights) - gram) / max(done - passes * 2 // 3, 1)
        covariance = covariances(gram)
        ridge = _RIDGE * (len(matrix) / len(values)) ** 2
        covariance += np.diag(ridge * covariance.diagonal() + 1e-9)
        means, noise = gram[0, 1:] / gram[0, 0], random.standard_normal(int(gaps.sum()))
        _draw(np.linalg.inv(covariance), means, gaps, noise, values)
    return values.T


@kernel(reorder=True)
def _draw(precision: Floats, means: Floats, gaps: Bools, noise: Floats, values: Floats) -> None:
    """Draw each row's gaps given its other values: solve L L' x = b + L e, with L L' their block
    of the precision and e standard normal."""
    size, used = len(means), 0
    factor, missing = np.empty((size, size)), np.empty(size, np.int64)
    known, solved = np.empty(size), np.empty(size)
    for row in range(len(values)):
        count = 0
        for j in range(size):
            known[j] = 0.0 if gaps[row, j] else values[row, j] - means[j]
            missing[count] = j
            count += gaps[row, j]
        for i in range(count):
            pull = 0.0
            for j in range(size):
                pull -= precision[missing[i], j] * known[j]
            for j in range(i + 1):
                total = precision[missing[i], missing[j]]
                for k in range(j):
                    total -= factor[i, k] * factor[j, k]
                factor[i, j] = total / factor[j, j] if j < i else math.sqrt(total)
            for k in range(i):
                pull -= factor[i, k] * solved[k]
            solved[i] = pull / factor[i, i]
        for i in range(count - 1, -1, -1):
            total = solved[i] + noise[used + i]
            for k in range(i + 1, count):
                total -= factor[k, i] * solved[k]
            solved[i] = total / factor[i, i]
            values[row, missing[i]] = means[missing[i]] + solved[i]
        used += count
