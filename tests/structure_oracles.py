"""Counts, scores and graphs, the slow and obvious way."""

import math
from itertools import combinations, permutations, product

import numpy as np
from oracles import random_network

import beliefnet as bn
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.inference.approximate.sampling import Sampler


def dataset_of(codes, sizes, weights=None, cuts=()):
    variables = [bn.Variable(f"v{v}", range(size)) for v, size in enumerate(sizes)]
    parts = np.split(np.arange(codes.shape[1]), cuts)
    pieces = [
        Rows(np.ascontiguousarray(codes[:, p], np.int16), None if weights is None else weights[p])
        for p in parts
    ]
    return Dataset.placed(variables, Chunks(pieces), list(map(len, parts)))


def sampled(seed, size, rows):
    """Codes from a random network, and the number of states of each variable."""
    net = random_network(seed, size, least_states=1 + (seed % 4 > 0))
    codes = np.hstack(list(Sampler(net.factor_graph).chunks(rows, seed)))
    return codes, [len(variable.states) for variable in net.domain]


def slow_counts(codes, sizes, child, parents, weights=None):
    family = [*parents, child]
    table = np.zeros([sizes[v] for v in family])
    seen = (codes[family] >= 0).all(axis=0)
    np.add.at(table, tuple(codes[family][:, seen]), 1 if weights is None else weights[seen])
    return table


def slow_score(table, name, ess=1.0):
    rows = table.reshape(-1, table.shape[-1])
    if name in ("k2", "bdeu"):
        a = 1 if name == "k2" else ess / table.size
        cells = sum(math.lgamma(n + a) - math.lgamma(a) for n in table.flat)
        width = a * rows.shape[1]
        return cells + sum(math.lgamma(width) - math.lgamma(row.sum() + width) for row in rows)
    fit = sum(n * math.log(n / row.sum()) for row in rows for n in row if n)
    each = {"loglik": 0, "aic": 1}.get(name, math.log(table.sum()) / 2)
    return fit - each * len(rows) * (rows.shape[1] - 1)


def family_scores(codes, sizes, name):
    everyone = range(len(sizes))
    return {
        (child, parents): slow_score(slow_counts(codes, sizes, child, parents), name)
        for child in everyone
        for count in everyone
        for parents in combinations([v for v in everyone if v != child], count)
    }


def all_graphs(size):
    """Every directed acyclic graph, as the sorted parents of each node."""
    found = set()
    for order in permutations(range(size)):
        before = [sorted(order[: order.index(v)]) for v in range(size)]
        subsets = [[s for n in range(len(b) + 1) for s in combinations(b, n)] for b in before]
        found.update(product(*subsets))
    return sorted(found)


def network_of(parents):
    return bn.Network(
        bn.Table(f"v{v}", [0, 1], np.full([2] * (len(above) + 1), 0.5), [f"v{p}" for p in above])
        for v, above in enumerate(parents)
    )
