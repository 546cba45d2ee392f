"""A learned number is unsure of its value where a parent lies outside the data."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import beliefnet as bn
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive

pytestmark = pytest.mark.slow

RELATIONS = {
    "a difference": lambda a, b: a - b,
    "a square": lambda a, b: a**2 + b,
    "a logarithm": lambda a, b: np.log(a) + b / 100,
}


def rows(relation, low=1, high=10, count=400):
    a, b = np.random.default_rng(0).uniform([[low], [1]], [[high], [10]], (2, count))
    return pl.DataFrame({"a": a, "b": b, "y": relation(a, b)})


@pytest.mark.parametrize("relation", RELATIONS.values(), ids=RELATIONS)
def test_a_derived_column_is_sure_inside_the_data_and_covers_the_truth_outside(relation):
    net = bn.learn(rows(relation), target="y")
    inside, outside = rows(relation, 2, 9), rows(relation, 10.5, 19)
    low, high = net.predict_interval(inside, "y", 0.9).to_numpy().T
    assert np.median(high - low) < 0.1 * inside["y"].std()
    low, high = net.predict_interval(outside, "y", 0.99).to_numpy().T
    truth = outside["y"].to_numpy()
    assert ((low < truth) & (truth < high)).all()


def test_many_parents_that_offset_each_other_add_no_more_than_the_child_varies():
    rng = np.random.default_rng(0)
    level, y = 100 * rng.normal(size=500), rng.normal(size=500)
    columns = {f"x{i}": level + (-1) ** i * y + 0.1 * rng.normal(size=500) for i in range(10)}
    net = bn.learn(pl.DataFrame(columns | {"y": y}), target="y")
    assert 1 < net.query("y", dict.fromkeys(columns, 1e4))["y"].sd < 2 * np.ptp(y)


def test_rows_that_update_a_node_widen_its_ranges():
    relation = RELATIONS["a difference"]
    net, case = bn.learn(rows(relation), target="y"), {"a": 12.0, "b": 5.0}
    assert net.query("y", case)["y"].sd > 1
    after = net.update(rows(relation, 10, 13)).query("y", case)["y"]
    assert after.mean == pytest.approx(7, abs=0.1)
    assert after.sd < 0.3


@pytest.mark.parametrize("verb", ["update", "personalise"])
def test_values_drawn_for_gaps_widen_no_range(verb):
    relation = RELATIONS["a square"]
    net = bn.learn(rows(relation), target="y")
    new = rows(relation, 1, 11, 100).with_columns(a=pl.when(pl.col("a") < 10.3).then("a"))
    before = net.distribution("y").ranges["a"]
    after = getattr(net, verb)(new).distribution("y").ranges["a"]
    assert after.high == new["a"].max() > before.high
    assert after.low == min(before.low, new["a"].min())


def written(ranges):
    terms = tuple(bn.Term(name, [[0], [1]], {name: [0, 1]}) for name in "ab")
    mean = Additive(np.zeros(1), terms)
    y = bn.Numeric("y", Variable.number("y"), ["a", "b"], mean, np.log(3), ranges=ranges)
    return bn.Network([bn.Normal("a", 0, 2), bn.Normal("b", 0, 2), y])


@pytest.mark.parametrize(
    ("a", "b", "added"), [(1, 0, 0), (3, 0, 4), (-1, 0, 4), (50, 0, 8), (3, 3, 4), (3, 9, 6)]
)
def test_the_largest_added_error_counts_and_is_saved(a, b, added, tmp_path):
    written({"a": [0, 2, 8], "b": [-2, 2, 6]}).save(tmp_path / "net.json")
    net, sd = bn.load(tmp_path / "net.json"), np.hypot(3, added)
    assert net.query("y", {"a": a, "b": b})["y"].sd == pytest.approx(sd)
    density = norm.logpdf([a, b, 10], 0, [2, 2, sd]).sum()
    row = pl.DataFrame({"a": [a], "b": [b], "y": [a + b + 10]})
    assert net.log_likelihood(row) == pytest.approx(density)


def test_a_hidden_parent_is_weighed_with_the_error_that_it_would_add():
    grid = np.linspace(-12, 12, 4001)
    added = 8 * (np.maximum(-grid, grid - 2) / 2).clip(0, 1)
    weights = norm.pdf(grid, 0, 2) * norm.pdf(-12, grid, np.hypot(3, added))
    found = written({"a": [0, 2, 8]}).query("a", {"b": 0, "y": -12})["a"]
    assert found.mean == pytest.approx(np.average(grid, weights=weights), abs=0.03)


def test_an_explanation_accounts_for_the_added_error():
    net = bn.learn(rows(RELATIONS["a square"]), target="y")
    assert net.explain("y", {"a": 14.0, "b": 5.0}).contributions.rest == 0


@pytest.mark.parametrize("ranges", [{"c": [0, 1, 1]}, {"a": [1, 1, 1]}, {"a": [0, 1]}, [0, 1, 1]])
def test_ranges_are_checked(ranges):
    with pytest.raises(bn.ModelError, match="the ranges of 'y'"):
        written(ranges)


def test_gaps_in_a_chain_of_skewed_columns_leave_a_prediction_within_the_data():
    rng = np.random.default_rng(0)
    size = rng.normal(3, 3, 600)
    table = pl.DataFrame({f"x{i}": np.exp(rng.normal(size, 0.7)).round(1) for i in range(30)})
    net = bn.learn(table, target="x29")
    drawn = net.mixed.draws(net.mixed.case({"x0": 1e9}), 2000).numbers
    assert np.abs(drawn[1:]).max() < 100 * table.to_numpy().max()


def test_a_range_ends_at_observed_values_and_not_at_draws():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 10, 300)
    y = 2 * x + 2 * np.sin(x) + rng.normal(size=300)
    x[rng.random(300) < 0.3] = np.nan
    table = pl.DataFrame({"x": x, "y": y})
    net = bn.learn(table, required=[("x", "y")])
    for model in (net, net.fit(table)):
        assert model.distribution("y").ranges["x"][:2] == (np.nanmin(x), np.nanmax(x))
