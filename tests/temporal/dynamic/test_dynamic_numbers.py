"""Dynamic networks with numbers, against dense algebra and enumeration; and interventions."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import beliefnet as bn
from beliefnet.graphical.additive import Column
from beliefnet.temporal.dynamic.mixed.nodes import chances

pytestmark = pytest.mark.filterwarnings("error")

SLOPE, NOISE = 0.8, 0.7
LINEAR = bn.DynamicNetwork(
    [bn.Normal("x", 0, 1)],
    [bn.Normal("x", 0, 1, {"x[t-1]": SLOPE}), bn.Normal("y", 0, NOISE, {"x": 1})],
)
X = [0.3, None, None, -1.0, -0.4, None, 1.2, None]
Y = [0.1, 0.9, None, -0.6, None, None, 0.8, 1.5]


def conditional(target, steps, length=12):
    """The mean and deviation of x at a step given the first steps, and their log density."""
    lags = np.subtract.outer(np.arange(length), np.arange(length))
    weights = np.tril(SLOPE ** np.abs(lags))
    covariance = np.tile(weights @ weights.T, (2, 2))
    covariance[length:, length:] += NOISE**2 * np.eye(length)
    values = np.full((2, length), np.nan)
    values[:, :steps] = np.array([X, Y], float)[:, :steps]
    seen = np.flatnonzero(~np.isnan(values))
    among, known = covariance[np.ix_(seen, seen)], values.ravel()[seen]
    gain = np.linalg.solve(among, covariance[seen, target])
    variance = covariance[target, target] - gain @ covariance[seen, target]
    density = stats.multivariate_normal(cov=among).logpdf(known) if steps else 0
    return gain @ known, max(variance, 0) ** 0.5, density


@pytest.mark.parametrize("verb", ["predict", "filter", "smooth"])
def test_beliefs_are_those_of_the_joint_normal(verb):
    found = getattr(LINEAR, verb)({"x": X, "y": Y}, particles=30_000)
    known = {"predict": range(8), "filter": range(1, 9), "smooth": [8] * 8}[verb]
    mean, sd, _ = np.transpose([conditional(t, steps) for t, steps in enumerate(known)])
    assert_allclose(found["x"].mean, mean, atol=0.03)
    assert_allclose(found["x"].sd, sd, atol=0.03)
    assert_allclose(found.to_frame(0.7)["x_high"], mean + stats.norm.ppf(0.85) * sd, atol=0.05)
    assert found.log_likelihood == pytest.approx(conditional(0, 8)[2], abs=0.04)
    assert not found.exact


def test_runs_of_many_lengths_do_not_mix():
    parts = [{"x": X[:n], "y": Y[:n]} for n in (3, 8, 2, 6)]
    found = LINEAR.smooth(parts)
    ahead = LINEAR.forecast(parts, 3)
    for i, n in enumerate((3, 8, 2, 6)):
        assert_allclose(found[i]["x"].mean, [conditional(t, n)[0] for t in range(n)], atol=0.06)
        expected = np.transpose([conditional(n + k, n)[:2] for k in range(3)])
        assert_allclose([ahead[i]["x"].mean, ahead[i]["x"].sd], expected, atol=0.06)


def test_complete_steps_are_exact():
    table = LINEAR.sample(50)
    x, y = table["x"].to_numpy(), table["y"].to_numpy()
    logs = stats.norm.logpdf(x, SLOPE * np.append(0, x[:-1])) + stats.norm.logpdf(y, x, NOISE)
    assert LINEAR.log_likelihood(table) == pytest.approx(logs.sum())
    found = LINEAR.filter(table.drop("y"), method="exact")
    assert found.exact
    assert_allclose(found["y"].quantile(0.83), x + NOISE * stats.norm.ppf(0.83))


def test_one_step_at_a_time_is_the_joint_normal_too():
    stream = LINEAR.online(particles=30_000)
    for t, (x, y) in enumerate(zip(X, Y)):
        found = stream.update({"x": x, "y": y})["x"]
        assert_allclose([found.mean, found.sd], conditional(t, t + 1)[:2], atol=0.03)
        assert stream.exact == (t == 0)
    assert stream.log_likelihood == pytest.approx(conditional(0, 8)[2], abs=0.04)


def switching(stay, means):
    return bn.DynamicNetwork(
        [bn.Table("s", [0, 1], [0.5, 0.5])],
        [bn.Table("s", [0, 1], stay, ["s[t-1]"]), bn.Normal("y", means, 1, parents=["s"])],
    )


STAY = [[0.9, 0.1], [0.3, 0.7]]


def test_a_hidden_label_behind_a_number_is_an_hmm():
    model, hmm = switching(STAY, [0, 2]), bn.HMM([0.5, 0.5], STAY, bn.Gaussian([0, 2], [1, 1]))
    y = model.sample(45)["y"].to_numpy()  # longer than smoothing looks ahead
    expected = hmm.smooth(y).probabilities
    assert_allclose(model.smooth({"y": y})["s"], expected, atol=0.05)
    found, clear = model.decode({"y": y}), expected.max(axis=1) > 0.6
    path = found.path["s"].astype(int)
    assert (path == expected.argmax(axis=1))[clear].all()
    moves = np.log(STAY)[path[:-1], path[1:]].sum()
    joint = np.log(0.5) + moves + stats.norm.logpdf(y, 2 * path).sum()
    assert found.log_probability == pytest.approx(joint)
    assert not found.exact


def test_a_fit_with_a_hidden_label_is_that_of_an_hmm():
    table = switching(STAY, [0, 3]).sample(15, sequences=60).drop("s")
    found = switching([[0.6, 0.4], [0.4, 0.6]], [1, 2]).fit(table, sequence="sequence")
    hmm = bn.HMM.learn(table, 2, columns=["y"], sequence="sequence")
    assert_allclose(found.transition[0].numbers, hmm.transition, atol=0.04)
    assert_allclose(found.transition[1].intercept, hmm.emission.means.ravel(), atol=0.1)
    assert found.report.converged


def test_a_fit_to_complete_steps_is_least_squares():
    table = LINEAR.sample(2000)
    x, y = 2 * table["x"].to_numpy() + 1, table["y"].to_numpy()
    found = LINEAR.fit({"x": x, "y": y}, fixed="y")
    node = found.transition[0]
    slope, intercept = np.polyfit(x[:-1], x[1:], 1)
    assert_allclose([node.slopes["x[t-1]"], node.intercept], [slope, intercept], atol=0.005)
    assert node.sd == pytest.approx(np.std(x[1:] - slope * x[:-1]), rel=0.01)
    assert found.transition[1] == LINEAR.transition[1]


def test_setting_a_number_cuts_it_from_its_past():
    found = LINEAR.forecast({"x": [5.0]}, 3, do={"x": [None, 1, None]})
    assert_allclose(found["x"].mean, [4, 1, SLOPE], atol=0.04)
    assert_allclose(found["y"].sd[1], NOISE, atol=0.02)


def test_setting_a_label_is_as_in_the_unrolled_network():
    rng = np.random.default_rng(0)
    model = bn.DynamicNetwork(
        [bn.Table("h", [0, 1], [0.4, 0.6])],
        [
            bn.Table("h", [0, 1], rng.dirichlet([1, 1], (2, 3)), ["h[t-1]", "a[t-1]"]),
            bn.Table("a", [*"xyz"], rng.dirichlet([1, 1, 1], 2), ["h"]),
        ],
    )
    past = {"a": ["x", "z"]}
    found = model.forecast(past, 3, do={"a": ["y", None, "x"]})
    given, do = {"a[0]": "x", "a[1]": "z"}, {"a[2]": "y", "a[4]": "x"}
    expected = model.unroll(5).query(given=given, do=do)
    for k in range(3):
        assert found["h"][k, 1] == pytest.approx(expected[f"h[{k + 2}]"][1])
    assert_allclose(found["a"][[0, 2]], [[0, 1, 0], [1, 0, 0]])
    assert found.log_likelihood == pytest.approx(model.log_likelihood(past))
    predicted = model.predict({"a": ["x", "z", "y"]})
    assert_allclose(predicted["a"][2], model.forecast(past)["a"][0])


@pytest.mark.kernels
def test_the_chances_of_a_label_are_its_softmax():
    rng = np.random.default_rng(0)
    curve = bn.Term("x", rng.normal(size=(3, 3)), {"x": [-1, 0, 2]})
    label = bn.Softmax("c", [*"abc"], [curve], ["x"])
    net = bn.Network([bn.Normal("x"), label])
    zeros = np.zeros(150, np.int16)
    columns = {"x": Column(zeros, rng.normal(size=150)), "c": Column(zeros)}
    odds = np.exp(curve(columns))
    assert_allclose(chances(net, "c", columns).T, odds / odds.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LINEAR.decode({"x": X}), "smooth"),
        (lambda: LINEAR.fit({"x": X}, restarts=3), "only start"),
        (lambda: LINEAR.fit({"x": [None, None]}), "nothing to learn"),
        (lambda: LINEAR.anomalies({"x": X}), "event log"),
        (lambda: LINEAR.filter({"x": X}, method="exact"), "no exact answer"),
        (lambda: LINEAR.filter({"x": X}, particles=1e9), "at most"),
        (lambda: LINEAR.forecast({"x": X}, 2, do={"x": [1]}), "each of 2 steps"),
        (lambda: LINEAR.forecast(pl.DataFrame({"x": []}), 2), "at least one step"),
        (lambda: LINEAR.sample(1e11), "memory"),
    ],
)
def test_what_cannot_be_done_is_refused(call, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        call()
