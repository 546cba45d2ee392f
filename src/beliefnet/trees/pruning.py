"""Cost-complexity pruning: a test stays only if the fit that it brings pays for it."""

import numpy as np

from beliefnet.core.arrays import normalised
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.trees.nodes import Nodes

_CHANCE_PRICE = 1 / 2  # the fit that a parameter brings by chance alone
_NOISE_PRICE = 1 / 4  # times the log of the rows, where nothing predicts: half of BIC's


def pruned(nodes: Nodes, choices: Floats, price: float | None = None) -> Nodes:
    """The subtree with the highest log-likelihood less the cost of its tests.

    A test costs the log of the number of tests that it was picked from, its `choices`, and a
    `price` for each parameter that it adds. By default that is chance's where the columns settle
    the class. It rises with the noise, since noisy rows offer more flukes to fit.
    """
    counts, present = nodes.counts, nodes.counts > 0
    fit = (counts * np.log(np.where(present, normalised(counts), 1))).sum(axis=1)
    parameters = (nodes.branches - 1) * (present.sum(axis=1) - 1)
    if price is None:
        kept, tests = _best_subtree(nodes, fit, choices + parameters * _CHANCE_PRICE)
        errors = nodes.rows - counts.max(axis=1)
        noise = errors[kept & ~tests].sum() / errors[0] if errors[0] > 0 else 0.0
        price = _CHANCE_PRICE + _NOISE_PRICE * noise * np.log(max(nodes.rows[0], 1))
    return nodes.subtree(*_best_subtree(nodes, fit, choices + parameters * price))


def _best_subtree(nodes: Nodes, fit: Floats, cost: Floats) -> tuple[Bools, Bools]:
    """Which nodes remain, and which do better with their subtrees than as leaves."""
    kept, tests = np.zeros((2, len(fit)), bool)
    _mark_best_subtree(nodes.first, nodes.branches, cost, fit.copy(), kept, tests)
    return kept, tests


@kernel
def _mark_best_subtree(
    first: Ints, branches: Ints, cost: Floats, best: Floats, kept: Bools, tests: Bools
) -> None:
    """`best` is each node's fit as a leaf, and becomes that of its best subtree, less the cost."""
    for node in range(len(best) - 1, -1, -1):
        below = -cost[node]
        for child in range(first[node], first[node] + branches[node]):
            below += best[child]
        if branches[node] and below > best[node]:
            best[node], tests[node] = below, True
    kept[0] = True
    for node in range(len(best)):
        for child in range(first[node], first[node] + branches[node]):
            kept[child] = kept[node] and tests[node]
