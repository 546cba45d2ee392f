"""Occam's razor for trees: a test stays only if the fit that it brings pays for it."""

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.trees.growing import Tree


@kernel
def _best_subtree(first: Ints, width: Ints, fit: Floats, cost: Floats, kept: Ints) -> int:
    """Set `width` to 0 where a leaf does as well, and list the nodes that remain, level by level.

    `fit` comes as each node's own, and leaves as that of its best subtree, less the costs.
    """
    for node in range(len(first) - 1, -1, -1):
        below = -cost[node]
        for child in range(first[node], first[node] + width[node]):
            below += fit[child]
        if width[node] and below > fit[node]:
            fit[node] = below
        else:
            width[node] = 0
    kept[0], count, done = 0, 1, 0
    while done < count:
        for child in range(first[kept[done]], first[kept[done]] + width[kept[done]]):
            kept[count] = child
            count += 1
        done += 1
    return count


def whole(tree: Tree) -> Tree:
    """The tree as it was grown, numbered level by level."""
    return _cut(tree, np.zeros(len(tree.width)), np.full(len(tree.width), -1.0))


def pruned(tree: Tree, price: float | None = None) -> Tree:
    """The subtree with the highest log-likelihood less the cost of its tests, level by level.

    A test costs the log of the number of tests that it was picked from, and a `price` for each
    parameter that it adds. By default that is 1/2, which is what chance alone brings, where the
    columns settle the class. It rises with the noise, since noisy rows offer more flukes to fit.
    """
    counts, present = tree.counts, tree.counts > 0
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    fit = (counts * np.log(np.where(present, shares, 1))).sum(axis=1)
    choices = np.where(tree.width > 0, tree.choices, 0)
    parameters = (tree.width - 1) * (present.sum(axis=1) - 1)
    if price is None:
        lenient = _cut(tree, fit.copy(), choices + parameters / 2)
        errors = lenient.counts.sum(axis=1) - lenient.counts.max(axis=1)
        noise = errors[lenient.width == 0].sum() / errors[0] if errors[0] > 0 else 0.0
        price = 1 / 2 + noise * np.log(max(counts[0].sum(), 1)) / 4
    return _cut(tree, fit, choices + parameters * price)


def _cut(tree: Tree, fit: Floats, cost: Floats) -> Tree:
    width, kept = tree.width.copy(), np.empty(len(fit), np.int64)
    kept = kept[: _best_subtree(tree.first, width, fit, cost, kept)]
    width = width[kept]
    tested = (tree.low, tree.high, tree.gain, tree.choices)
    low, high, gain, choices = (np.where(width > 0, field[kept], 0) for field in tested)
    column, first = np.where(width > 0, tree.column[kept], -1), 1 + width.cumsum() - width
    return Tree(column, first, width, low, high, tree.routes, tree.counts[kept], gain, choices)


def smoothed(counts: Floats) -> Floats:
    """Each node's counts, and one more row that is spread as the classes are at the root."""
    return counts + (counts[0] + 1) / (counts[0] + 1).sum()
