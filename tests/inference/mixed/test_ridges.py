"""A child that all but fixes a relation among gaps, in a learned network."""

import numpy as np
import polars as pl
import pytest

import beliefnet as bn


@pytest.mark.parametrize(("combine", "decimals"), [(np.add, 1), (np.multiply, 9)])
def test_two_gaps_are_filled_on_the_ridge_of_their_child(combine, decimals):
    rng = np.random.default_rng(0)
    a, b = rng.gamma(4, 10, 1000).round(decimals), rng.normal(50, 10, 1000).round(decimals)
    table = pl.DataFrame({"a": a, "b": b, "c": combine(a, b).round(decimals)})
    net = bn.learn(table, required=[("a", "c"), ("b", "c")])
    filled = net.impute(table.with_columns(pl.col("a", "b") * None))
    misses = np.abs(combine(filled["a"].to_numpy(), filled["b"].to_numpy()) - combine(a, b))
    assert np.mean(misses > 0.3 * table["c"].std()) < 0.005
