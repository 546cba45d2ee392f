"""The budget holds on any number of threads, and a row past it leaves the others alone."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from oracles import grid

import beliefnet as bn


def as_a_batch(net, memory):
    return net.predict_proba(pl.DataFrame({"7_7": [0, 1, 2, 3]}), "0_0", memory=memory)


def as_queries(net, memory):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda s: net.query("0_0", {"7_7": s}, memory=memory), range(4)))


@pytest.mark.parametrize("ask", [as_a_batch, as_queries])
def test_threads_share_one_budget(monkeypatch, ask):
    monkeypatch.setenv("BELIEFNET_THREADS", "4")
    net = grid(8, 4)
    budget = 1.05 * net.plan("0_0", {"7_7": 0}).bytes
    assert budget > 1e7
    ask(net, budget)  # whatever is imported or compiled on first use is not the budget's
    tracemalloc.start()
    try:
        ask(net, budget)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert budget / 2 < peak < 1.2 * budget


def test_only_the_costly_rows_are_left_out():
    net = grid(12, 2)
    codes = np.full((144, 3), -1, np.int16)
    codes[[13, 143, 25], [0, 1, 2]] = 1
    frugal = net.engine.with_memory(1e4)
    with pytest.raises(bn.TooLarge):
        frugal.marginals(codes, [0])
    logs, marginals = frugal.marginals(codes, [0], refuse=False)
    assert np.isnan(logs).tolist() == [False, True, False]
    assert np.isnan(marginals[:, 1]).all()
    assert marginals[:, ::2] == pytest.approx(net.engine.marginals(codes, [0])[1][:, ::2])
