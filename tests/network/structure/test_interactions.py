"""Dependences that no pair of variables shows."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import beliefnet as bn
from beliefnet.data.encoding import discover
from beliefnet.network.structure.search import interactions


def parity(parents, noise=0, rows=2000, states=2, flipped=0.0):
    """J is the sum of the first columns, modulo the number of states."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, states, (rows, parents + noise))).add_prefix("x")
    table["J"] = (table.iloc[:, :parents].sum(axis=1) + (rng.random(rows) < flipped)) % states
    return table[rng.permutation(table.columns)]


def families(net):
    return [{name, *net.parents(name)} for name in net.variables]


@pytest.mark.parametrize(("parents", "rows"), [(2, 40), (2, 2000), (3, 2000)])
def test_the_default_search_finds_the_best_graph_for_a_parity(parents, rows):
    table = parity(parents, rows=rows)
    best = bn.learn(table, search="exact")
    assert len(best.arcs) == parents
    assert bn.score(bn.learn(table), table) == pytest.approx(bn.score(best, table))


@pytest.mark.parametrize(
    ("parents", "states", "gaps"), [(2, 2, 0), (3, 2, 0), (2, 3, 0), (2, 4, 0), (3, 2, 0.1)]
)
def test_a_noisy_parity_is_found_among_columns_of_noise(parents, states, gaps):
    table = parity(parents, 40, states=states, flipped=0.15)
    table = table.mask(np.random.default_rng(1).random(table.shape) < gaps)
    wanted = {"J", *(f"x{i}" for i in range(parents))}
    assert any(family >= wanted for family in families(bn.learn(table)))


def test_a_parity_is_found_in_a_table_of_counts():
    cells = pd.DataFrame(np.argwhere(np.ones([2] * 8)), columns=list("ABCDEFGJ"))
    counts = np.where(cells.A ^ cells.B == cells.J, 9, 1) * 10**6
    assert {"A", "B", "J"} in families(bn.learn(cells, weights=counts))


def test_a_parity_obeys_the_constraints():
    table = parity(2, 1)
    net = bn.learn(table, tiers=[["x0", "J"], ["x1"]], required=[("x2", "x1")])
    assert set(net.parents("x1")) == {"x0", "x2", "J"}
    assert not bn.learn(table, max_parents=1).arcs


def test_noise_has_no_interactions():
    assert not interactions.interacting_sets(discover(parity(2, 50).drop(columns="J")), 0)


@pytest.mark.kernels
@pytest.mark.parametrize("members", [3, 4])
def test_parities_are_those_of_the_rows(members):
    coins = np.random.default_rng(0).random((9, 128)) < 0.5

    def imbalance(chosen):
        return abs(np.where(coins[list(chosen)], 1, -1).prod(axis=0).sum())

    wanted = [
        chosen
        for chosen in combinations(range(9), members)
        if imbalance(chosen) > 16 and sum(imbalance(p) > 12 for p in combinations(chosen, 2)) < 2
    ]
    words, found = np.packbits(coins, axis=1).view(np.uint64), np.empty((99, members), np.int64)
    scratch = np.empty((9, 9), np.bool_), np.empty_like(words)
    count = interactions._test_parities(words, 12.0, 16.0, *scratch, found)
    assert wanted and list(map(tuple, found[:count].tolist())) == wanted
