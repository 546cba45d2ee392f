"""Which nodes need EM, having been learned from a first completion of the gaps.

A node is learned from the rows that observe it, with its parents' gaps drawn from a joint normal.
That is sound if those rows are a fair sample, and if the draws suit the node.
"""

import math

import numpy as np

from beliefnet.core.types import MISSING, Bools
from beliefnet.data.chunks.dataset import Rows
from beliefnet.graphical.additive import columns_of
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.network.structure.mixed.design import Design, correlations

_MOST_TIED, _ROWS_TRIED = 32, 15  # a row costs the square of its tied gaps, for each node
_FEW_GAPS = 0.02  # share of the rows; fewer bias nothing by much, however they were chosen
_FALSE_ALARMS = 0.01  # the chance that gaps which fall by chance alone seem not to
HARM = 0.05  # nats a row, as from a variance a tenth too large
_ERRORS = 3  # standard errors, by which that must stand out


def entangled(net: BayesNet, rows: Rows) -> bool:
    """Whether a typical row has so many gaps that depend on each other that EM would be slow.

    Each gap then also has many observed neighbours, from which its first draw is a good one.
    """
    gaps = rows.codes[:, :: len(rows) // _ROWS_TRIED + 1].T == MISSING
    if np.median(gaps.sum(axis=1)) <= _MOST_TIED:
        return False
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    members = np.eye(len(net.domain), dtype=np.bool_)  # [family, variable]
    for child, parents in enumerate(net.parent_indices):
        members[child, list(parents)] = True
    moral = csr_array(members).T @ csr_array(members)
    groups = (connected_components(moral[own][:, own])[1] for own in map(np.flatnonzero, gaps))
    return bool(np.median([np.bincount(own, minlength=1).max() for own in groups]) > _MOST_TIED)


def selective(rows: Rows, design: Design) -> Bools:
    """The variables whose gaps go with the values of others."""
    from scipy.special import ndtri

    gaps = rows.codes == MISSING
    tested = np.flatnonzero(np.average(gaps, axis=1, weights=rows.weights) > _FEW_GAPS)
    statistics = correlations(gaps[tested], rows, design) * math.sqrt(rows.cases.sum())
    limit = -ndtri(_FALSE_ALARMS / 2 / max(statistics.size, 1))
    found = np.zeros(len(gaps), np.bool_)
    found[tested] = (np.abs(statistics) > limit).any(axis=1)
    return found


def ill_suited(net: BayesNet, rows: Rows, completed: Rows) -> Bools:
    """The nodes that fit the rows with drawn values much worse than the others."""
    seen, found = rows.codes != MISSING, np.zeros(len(net.domain), np.bool_)
    columns = columns_of(net.domain, completed.codes, completed.numbers)
    for v, (node, parents) in enumerate(zip(net.distributions, net.parent_indices)):
        whole, weights = seen[list(parents)].all(axis=0)[seen[v]], rows.cases[seen[v]]
        if whole.all() or not weights[whole].sum() or not isinstance(node, Numeric | Softmax):
            continue
        family = {name: columns[name].at(seen[v]) for name in (node.name, *node.parents)}
        logs = node.log_likelihood(family)
        mean, mean_of_whole = (np.average(logs, weights=w) for w in (weights, weights * whole))
        variance = np.average(np.square(logs - mean), weights=weights)
        error = math.sqrt(variance * max(1 / weights[whole].sum() - 1 / weights.sum(), 0))
        found[v] = mean_of_whole - mean > max(HARM, _ERRORS * error)
    return found
