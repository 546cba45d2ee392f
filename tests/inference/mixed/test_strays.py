"""A learned number has power tails, so that one stray value does not settle its parents."""

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats

import beliefnet as bn
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive
from beliefnet.graphical.normal import LOG_OF_ZERO
from beliefnet.graphical.scale import Scale


def density(error, sd):
    z = np.abs(error / sd)
    normal = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return np.maximum(normal, np.where(z > 5, 1e-6 / np.maximum(z, 1) ** 2, 0)) / sd


def number(name, terms, sd, scale=None):
    parents = [parent for term in terms for parent in term.parents]
    mean = Additive(np.zeros(1), tuple(terms))
    return bn.Numeric(name, Variable.number(name), parents, mean, np.log(sd), scale)


def following(parent):
    return bn.Term(parent, [[0], [1]], {parent: [0, 1]})


def two_groups(scale=None):
    size = number("size", [bn.Term("group", [[0], [4]])], 2, scale)
    return bn.Network([bn.Table("group", ["a", "b"], [0.7, 0.3]), size])


@pytest.mark.parametrize("size", [1, 11, 13, 20, -50, 1e6])
@pytest.mark.parametrize("step", [0, 1])
@pytest.mark.parametrize("method", ["auto", "likelihood-weighting"])
def test_a_label_follows_the_stated_density(size, step, method):
    net = two_groups(Scale([0, 1], [0, 1], step))
    chances = density(size - np.array([0, 4]), 2)
    if step:
        ends = [(size - mean - 0.5, size - mean + 0.5) for mean in (0, 4)]
        chances = np.array([integrate.quad(density, *own, (2,), epsabs=0)[0] for own in ends])
    joint = chances * [0.7, 0.3]
    post = net.query("group", {"size": size}, method=method)
    assert post["group"]["b"] == pytest.approx(joint[1] / joint.sum(), abs=0.003)
    assert post.log_evidence == pytest.approx(np.log(joint.sum()), abs=0.02)
    rows = pl.DataFrame({"group": ["a", "b"], "size": [size, size]})
    assert net.log_likelihood(rows) == pytest.approx(np.log(joint), abs=0.02)


@pytest.mark.parametrize("method", ["auto", "likelihood-weighting"])
def test_a_far_range_says_as_little_as_a_far_value(method):
    joint = np.array([0.7 * 2e-6 / 100, 0.3 * 2e-6 / 96])
    post = two_groups().query("group", {"size": bn.Between(100, None)}, method=method)
    assert post["group"]["b"] == pytest.approx(joint[1] / joint.sum(), abs=0.003)
    assert post.log_evidence == pytest.approx(np.log(joint.sum()), abs=0.02)


def test_a_normal_node_has_no_such_tails():
    size = bn.Normal("size", [0, 4], 2, parents=["group"])
    post = two_groups().replace(size).query("group", {"size": 50})
    assert post["group"]["a"] == pytest.approx(0.7 / 0.3 * np.exp(-48), rel=1e-9, abs=0)


@pytest.mark.parametrize("sd", [0.01, 0.2, 1, 3])
@pytest.mark.parametrize("y", [4, 7, 10, 30])
def test_a_gap_may_be_the_stray(sd, y):
    net = bn.Network([number("x", [], 1), number("y", [following("x")], sd)])
    grid, width = np.linspace(-20, 60, 400_001, retstep=True)
    joint = density(grid, 1) * density(y - grid, sd)
    post = net.query("x", {"y": y})
    assert post["x"].mean == pytest.approx(joint @ grid / joint.sum(), rel=0.02)
    assert post.log_evidence == pytest.approx(np.log(joint.sum() * width), abs=0.03)


def test_a_typing_slip_leaves_a_learned_label_to_the_other_columns():
    rng = np.random.default_rng(0)
    male = rng.random(600) < 0.5
    columns = {name: 170 + 10 * male + rng.normal(0, 5, 600) for name in ("height", "span")}
    table = pl.DataFrame({"male": male} | columns).with_columns(pl.col(pl.Float64).round())
    net = bn.learn(table, required=[("male", "height"), ("male", "span")])
    without = net.query("male", {"span": 165})["male"][True]
    slipped = net.query("male", {"span": 165, "height": 1650})["male"][True]
    assert slipped == pytest.approx(without, abs=0.05)


def test_an_exact_function_has_no_strays():
    size = bn.Term("x", [[1], [0], [1]], {"x": [-1, 0, 1]})
    y = bn.Numeric("y", Variable.number("y"), ["x"], Additive(np.zeros(1), (size,)), LOG_OF_ZERO)
    with pytest.warns(UserWarning, match="fell short"):
        post = bn.Network([number("x", [], 1), y]).query("x", {"y": -1})
    assert post.log_evidence < -1e9


@pytest.mark.parametrize("method", ["auto", "likelihood-weighting"])
def test_a_normal_child_counts_in_full_against_a_far_range(method):
    net = bn.Network([*two_groups().distributions, bn.Normal("y", 0, 2, {"size": 1})])
    grid = np.linspace(24, 34, 10_001)
    child = stats.norm.pdf(0, grid, 2)
    joint = []
    for prior, mean in ((0.7, 0), (0.3, 4)):
        within = stats.truncnorm.pdf(grid, (24 - mean) / 2, np.inf, mean, 2)
        joint.append(prior * 2e-6 / (24 - mean) * integrate.trapezoid(within * child, grid))
    post = net.query("group", {"size": bn.Between(24, None), "y": 0}, method=method)
    assert post["group"]["b"] == pytest.approx(joint[1] / sum(joint), abs=0.005)
    assert post.log_evidence == pytest.approx(np.log(sum(joint)), abs=0.02)


def test_a_filter_follows_the_readings_after_a_jump():
    reading = number("reading", [following("level")], 0.5)
    model = bn.DynamicNetwork(
        [number("level", [], 1), reading],
        [number("level", [following("level[t-1]")], 1), reading],
    )
    with pytest.warns(bn.BeliefnetWarning, match="one particle"):
        found = model.filter(pl.DataFrame({"reading": [0.0] * 5 + [20.0] * 6}))
    assert found["level"].mean[-1] == pytest.approx(20, abs=2)


def line(rows, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, rows)
    return pl.DataFrame({"x": x, "y": 2 * x + shift + rng.normal(size=rows)}).select(
        pl.all().round(1)
    )


def test_an_update_is_not_spoiled_by_a_slip():
    net, rows, test = bn.learn(line(300, 0), target="y"), line(300, 1), line(1000, 2)
    slipped = rows.with_columns(rows["y"].clone().scatter(0, 1000.0))
    clean, found = (net.update(new).log_likelihood(test).mean() for new in (rows, slipped))
    assert found == pytest.approx(clean, abs=0.01)


@pytest.mark.parametrize("shift", [10, 30, 300])
def test_an_update_follows_rows_that_have_all_moved(shift):
    net = bn.learn(line(100, 0), target="y").update(line(900, 1, shift))
    assert net.query("y", {"x": 5})["y"].mean > 10 + 0.8 * shift
