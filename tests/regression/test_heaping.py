import numpy as np
import polars as pl
import pytest

import beliefnet as bn


def amounts(rows, seed, unit=1.0):
    """Half of the people round to the nearest fifty, and a fifth have none."""
    rng = np.random.default_rng(seed)
    true = rng.lognormal(6, 0.4, rows)
    told = np.where(rng.random(rows) < 0.5, np.round(true / 50) * 50, np.round(true))
    return pl.DataFrame({"amount": np.where(rng.random(rows) < 0.2, 0, told) * unit})


@pytest.mark.parametrize("unit", [1, np.pi])
def test_synthetic_rows_heap_where_the_table_does(unit, tmp_path):
    bn.learn(amounts(3000, 0, unit)).save(tmp_path / "net.json")
    drawn = bn.load(tmp_path / "net.json").sample(20_000)["amount"].to_numpy() / unit
    fresh = amounts(20_000, 1)["amount"].to_numpy()
    for measure in (lambda x: x == 0, lambda x: x.round(6) % 50 == 0, lambda x: x > 520):
        assert measure(drawn).mean() == pytest.approx(measure(fresh).mean(), abs=0.04)


def test_a_smooth_column_stays_smooth():
    rng = np.random.default_rng(0)
    net = bn.learn(pl.DataFrame({"age": rng.normal(45, 12, 2000).round()}))
    drawn, answer = net.sample(50_000)["age"], net.query("age")["age"]
    assert max(abs((drawn <= age).mean() - answer.cdf(age)) for age in range(10, 80)) < 0.015


def test_a_range_that_is_given_holds():
    drawn = bn.learn(amounts(3000, 0)).sample(500, given={"amount": bn.Between(401, 449)})
    assert drawn["amount"].is_between(401, 449).all()


def test_heaps_that_fall_are_refused():
    scale = {"latent": [0, 1], "values": [0, 1], "heaps": [[0, 1], [1, 0]]}
    with pytest.raises(bn.ModelError, match="never fall"):
        bn.Numeric("x", bn.Variable.number("x"), (), 0, 0, scale)
