"""A random walk has no mean to return to."""

import numpy as np
import pytest
from scipy.signal import lfilter

import beliefnet as bn


def series(slope, steps, seed, tails=np.inf):
    random = np.random.default_rng(seed)
    noise = random.normal(size=steps) if tails == np.inf else random.standard_t(tails, steps)
    return {"y": lfilter([1], [1, -slope], noise)}


def kept(model):
    """The share of a difference between two starts that is left after 50 steps."""
    low, high = (model.forecast({"y": [y]}, 50, particles=200)["y"].mean[-1] for y in (-2.0, 2.0))
    return (high - low) / 4


@pytest.mark.parametrize("tails", [np.inf, 3])
def test_a_walk_stays_where_it_is(tails):
    walks = [series(1, 300, seed, tails) for seed in range(5)]
    models = [bn.DynamicNetwork.learn(walk) for walk in walks]
    assert np.median([*map(kept, models)]) == pytest.approx(1)
    refitted = [model.fit(walk) for model, walk in zip(models, walks)]
    assert np.median([*map(kept, refitted)]) == pytest.approx(1)


@pytest.mark.parametrize("tails", [np.inf, 3])
def test_a_clear_return_is_kept(tails):
    assert abs(kept(bn.DynamicNetwork.learn(series(0.85, 500, 0, tails)))) < 0.1


def test_a_walk_keeps_its_drift_and_its_other_parents():
    random = np.random.default_rng(0)
    x = random.normal(5, 1, 400)
    y = np.cumsum(1 + 2 * x + random.normal(size=400))
    model = bn.DynamicNetwork.learn({"x": x, "y": y}, required=[("x", "y")])
    node = model.later.distribution("y")
    assert node.slopes["y[t-1]"] == 1
    assert node.slopes["x"] == pytest.approx(2, abs=0.15)
    assert node.intercept == pytest.approx(1, abs=0.8)


def test_a_written_slope_of_one_is_fitted_freely():
    walk = series(1, 300, 0)
    model = bn.DynamicNetwork([bn.Normal("y")], [bn.Normal("y", slopes={"y[t-1]": 1})]).fit(walk)
    slope = np.polyfit(walk["y"][:-1], walk["y"][1:], 1)[0]
    assert model.later.distribution("y").slopes["y[t-1]"] == pytest.approx(slope)
