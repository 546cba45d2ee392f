"""Learned additive nodes, against the truth that made their rows."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import expit, ndtr, softmax

import beliefnet as bn
from beliefnet.graphical.additive import Column
from beliefnet.network.structure import target
from beliefnet.regression.node import learn_node

pytestmark = pytest.mark.slow


def numbers(rng, rows, names="abc"):
    return {name: rng.normal(size=rows) for name in names}


def coin(rng, chance):
    return np.where(rng.random(len(chance)) < chance, "yes", "no")


def chance_of_yes(net, frame):
    return net.predict_proba(frame, "y")["y=yes"].to_numpy()


def divergence(truth, found):
    return np.mean(truth * np.log(truth / found) + (1 - truth) * np.log((1 - truth) / (1 - found)))


def logistic_rows(seed, rows, score):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(numbers(rng, rows) | {"g": rng.choice(list("pqr"), rows)})
    truth = expit(score(*(frame[name].to_numpy() for name in "abg")))
    return frame.with_columns(y=coin(rng, truth)), truth


@pytest.mark.parametrize(
    ("score", "term"),
    [
        (lambda a, b, g: a - 0.5 * b + (g == "q"), "g"),
        (lambda a, b, g: 2 * np.cos(2 * a) + b, "a"),
        (lambda a, b, g: 2 * np.tanh(a) * np.tanh(b), "a & b"),
        (lambda a, b, g: a * np.where(g == "p", 1.5, -0.75), "a & g"),
    ],
)
def test_lines_curves_and_pairs_are_found_and_the_reported_loss_is_that_of_new_rows(score, term):
    net = bn.learn(logistic_rows(0, 3000, score)[0], target="y")
    new, truth = logistic_rows(1, 5000, score)
    found = chance_of_yes(net, new)
    assert divergence(truth, found) < 0.01
    assert term in [own.name for own in net.distribution("y").scores.terms]
    expected = -np.mean(truth * np.log(found) + (1 - truth) * np.log(1 - found))
    assert net.report.details["target_log_loss"] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("rows", [100, 400])
def test_noise_gives_about_the_base_rate_and_the_report_claims_no_more(rows):
    excess, claimed = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        frame = pl.DataFrame(numbers(rng, 2 * rows, "abcdefghij"))
        net = bn.learn(frame[:rows].with_columns(y=coin(rng, np.full(rows, 0.5))), target="y")
        excess.append(divergence(0.5, chance_of_yes(net, frame[rows:])))
        claimed.append(
            net.report.details["baseline_log_loss"] - net.report.details["target_log_loss"]
        )
    assert np.median(excess) < 1 / rows
    assert np.mean(excess) < 2.5 / rows  # a constant's own is 0.5 / rows
    assert np.mean(claimed) < 2 / rows


def test_columns_that_matter_only_by_their_difference_are_kept():
    rng = np.random.default_rng(0)
    size = rng.normal(size=1200)
    frame = pl.DataFrame(
        {name: size + own / 10 for name, own in numbers(rng, 1200, "abcd").items()}
    )
    truth = expit(30 * (frame["a"] - frame["b"]).to_numpy())
    seen = frame.with_columns(y=coin(rng, truth))[:200]
    net = bn.learn(seen, target="y")
    signed = np.where(seen["y"] == "yes", 1, -1)[:, None] * seen.drop("y").to_numpy()
    slopes = minimize(lambda b: np.logaddexp(0, -signed @ b).sum(), np.zeros(4)).x
    logistic = expit(frame[200:].to_numpy() @ slopes).clip(1e-12, 1 - 1e-12)
    found = divergence(truth[200:], chance_of_yes(net, frame[200:]))
    assert found < divergence(truth[200:], logistic) + 0.01


def test_many_ids_are_shrunk_as_their_true_variance_would_shrink_them():
    rng = np.random.default_rng(0)
    effects, who = rng.normal(0, 0.5, 2000), np.arange(2000).repeat(4)
    y = effects[who] + rng.normal(size=len(who))
    net = bn.learn(pl.DataFrame({"user_id": who, "y": y}), target="y")
    found = net.predict(pl.DataFrame({"user_id": np.arange(2000)}), "y")["y"].to_numpy()
    best_linear_unbiased = np.bincount(who, y) / (4 + 1 / 0.5**2)
    assert np.abs(found - best_linear_unbiased).mean() < 0.03


def test_a_persons_own_taste_for_an_item_is_learned_where_they_meet_it_again():
    rng = np.random.default_rng(0)
    tastes, cells = rng.normal(size=2500), rng.choice(2500, 600, replace=False).repeat(5)
    frame = pl.DataFrame({"user_id": cells // 50, "item_id": cells % 50})
    net = bn.learn(frame.with_columns(y=tastes[cells] + rng.normal(size=3000)), target="y")
    errors = net.predict(frame, "y")["y"].to_numpy() - tastes[cells]
    assert np.square(errors).mean() == pytest.approx(1 / 6, abs=0.04)  # the posterior's variance


def test_an_order_among_the_states_of_a_label_is_used():
    rng = np.random.default_rng(0)
    columns = numbers(rng, 1300, "abcdef")
    truth = softmax(np.outer(sum(columns.values()) / 4, np.arange(7)), axis=1)
    codes = (truth.cumsum(axis=1) < rng.random((1300, 1))).sum(axis=1)
    losses = []
    for states in (range(7), list("gbdface")):
        frame = pl.DataFrame(columns | {"y": np.array(states)[codes]})
        net = bn.learn(frame[:300], target="y", states={"y": list(states)})
        found = net.predict_proba(frame[300:], "y").to_numpy()
        losses.append((truth[300:] * np.log(truth[300:] / found)).sum(axis=1).mean())
    assert losses[0] < min(0.04, losses[1])


def censored(rng, a):
    mean = a * ndtr(a) + np.exp(-(a**2) / 2) / np.sqrt(2 * np.pi)
    return np.maximum(a + rng.normal(size=len(a)), 0), mean


def skewed(rng, a):
    return np.exp(0.5 * a + 0.4 * rng.normal(size=len(a))), np.exp(0.5 * a + 0.08)


def counted(rng, a):
    return rng.poisson(np.exp(1 + 0.6 * a)), np.exp(1 + 0.6 * a)


def fanning(rng, a):
    return 1e9 + a + (0.2 + expit(2 * a)) * rng.normal(size=len(a)), 1e9 + a


@pytest.mark.parametrize("draw", [censored, skewed, counted, fanning])
def test_a_number_gets_its_true_mean_and_intervals_that_cover(draw):
    rng = np.random.default_rng(0)
    columns = numbers(rng, 5000)
    y, mean = draw(rng, columns["a"])
    frame = pl.DataFrame(columns | {"y": y})
    net = bn.learn(frame[:2500], target="y", numeric=["y"])
    new, y, mean = frame[2500:], y[2500:], mean[2500:]
    assert np.abs(net.predict(new, "y")["y"].to_numpy() - mean).mean() < 0.05 * y.std()
    low, high = net.predict_interval(new, "y", 0.9).to_numpy().T
    for half in (new["a"].to_numpy() < 0, new["a"].to_numpy() > 0):
        assert ((low < y) & (y < high))[half].mean() < 0.93
        assert ((low <= y) & (y <= high))[half].mean() > 0.87
    assert net.report.details["target_rmse"] == pytest.approx((y - mean).std(), rel=0.1)


def test_gaps_neither_flatten_a_slope_nor_widen_the_noise():
    rng = np.random.default_rng(0)
    a = rng.normal(size=4000)
    b, y = a + rng.normal(size=4000), 2 * a + 0.5 * rng.normal(size=4000)
    frame = pl.DataFrame({"a": np.where(rng.random(4000) < 0.3, np.nan, a), "b": b, "y": y})
    net = bn.learn(frame, target="y")
    known = net.query("y", {"a": 1.0, "b": 1.0})["y"]
    assert (known.mean, known.sd) == pytest.approx((2, 0.5), abs=0.1)
    unknown = net.query("y", {"b": 1.0})["y"]
    assert (unknown.mean, unknown.sd) == pytest.approx((1, 1.5), abs=0.1)


def test_being_missing_is_a_term_only_where_it_predicts():
    rng = np.random.default_rng(0)
    columns, withheld = numbers(rng, 2000), rng.random(2000) < 0.3
    columns["y"] = coin(rng, np.where(withheld, 0.9, 0.2))
    columns["a"][withheld] = columns["b"][rng.random(2000) < 0.3] = np.nan
    net = bn.learn(pl.DataFrame(columns), target="y")
    assert dict(net.indicators) == {"a": "a observed"}
    found = chance_of_yes(net, pl.DataFrame({"a": [None, 0.0], "b": [0.0, 0.0], "c": [0.0, 0.0]}))
    assert found == pytest.approx([0.9, 0.2], abs=0.04)


@pytest.mark.parametrize("numeric", [False, True])
def test_a_long_table_is_learned_from_all_its_rows(monkeypatch, numeric):
    rng = np.random.default_rng(0)
    who, effects = rng.integers(300, size=40_000), rng.normal(size=300)
    columns = numbers(rng, 40_000) | {"shop_id": who}
    score = columns["a"] * columns["b"] / 2 + effects[who]
    y = score + rng.normal(size=40_000) if numeric else coin(rng, expit(score))
    frame = pl.DataFrame(columns | {"y": y})
    monkeypatch.setattr(target, "_ROWS", (3000, 3000))
    errors = []
    for rows in (frame[:3000], frame):
        net = bn.learn(rows, target="y")
        if numeric:
            errors.append(np.square(net.predict(frame, "y")["y"].to_numpy() - score).mean())
        else:
            errors.append(divergence(expit(score), chance_of_yes(net, frame)))
    assert errors[1] < errors[0] / 4
    assert net.distribution("y").cases == 40_000


def test_cases_that_the_sample_lacked_do_not_throw_the_refinement_off():
    rng = np.random.default_rng(0)
    cause = rng.choice(12, 20_000, p=[0.0005] * 2 + [0.0999] * 10)
    effect = np.where(rng.random(20_000) < 0.002, rng.integers(12, size=20_000), cause)
    child, parent = (bn.Variable(name, tuple("abcdefghijkl")) for name in "yx")
    columns = {"y": Column(effect), "x": Column(cause)}
    node = learn_node(child, [parent], columns).distribution
    assert -node.log_likelihood(columns).mean() < 0.03  # the truth's is 0.018


def test_constraints_hold_for_the_target():
    frame, _ = logistic_rows(0, 1000, lambda a, b, g: 2 * a + b + (g == "p"))
    assert bn.learn(frame, target="y", max_parents=1).parents("y") == ("a",)
    net = bn.learn(frame, target="y", forbidden=[("a", "y")], required=[("c", "y")])
    assert net.parents("y") == ("b", "c", "g")
    assert "y" in bn.learn(frame, target="y", tiers=[["y"], ["a"]]).parents("a")


def test_a_weight_counts_as_so_many_rows():
    rng = np.random.default_rng(0)
    states, counts = rng.integers(3, size=400), rng.integers(1, 4, 400)
    answers = (rng.random(400) < expit(states - 1.0)).astype(int)
    child, parent = bn.Variable("y", (0, 1)), bn.Variable("g", ("p", "q", "r"))
    weighted = {"y": Column(answers), "g": Column(states)}
    repeated = {name: Column(column.codes.repeat(counts)) for name, column in weighted.items()}
    first = learn_node(child, [parent], weighted, counts.astype(float))
    second = learn_node(child, [parent], repeated)
    tables = [fitted.distribution.dense([parent]) for fitted in (first, second)]
    assert tables[0] == pytest.approx(tables[1], abs=1e-4)
    assert first.loss == pytest.approx(second.loss, abs=1e-4)


@pytest.mark.parametrize(
    "y",
    [
        lambda a: 3 * a + 1,
        lambda a: np.where(a > 0, "yes", "no"),
        lambda a: np.where(a > 2.2, 1e6 * a, 0.0),
        lambda a: np.round(1e-9 * a, 12),
        lambda a: 1e15 * np.exp(3 * a),
    ],
)
@pytest.mark.parametrize("rows", [3, 400])
def test_exact_relations_and_extreme_columns_give_finite_answers_that_can_be_saved(
    y, rows, tmp_path
):
    a = np.random.default_rng(0).normal(size=rows)
    frame = pl.DataFrame({"a": a, "twin": a, "far": np.append(a[1:], 1e300), "one": 1, "y": y(a)})
    net = bn.learn(frame, target="y")
    assert np.isfinite(net.log_likelihood(frame)).all()
    net.save(tmp_path / "net.json")
    assert bn.load(tmp_path / "net.json") == net


def test_one_strong_pair_brings_no_crowd_of_idle_ones():
    rng = np.random.default_rng(0)
    columns = dict(zip("abcdefgh", rng.normal(size=(8, 3000))))
    y = coin(rng, expit(np.sin(2 * columns["a"]) + columns["b"] * columns["c"]))
    terms = bn.learn(pl.DataFrame(columns | {"y": y}), "y").distribution("y").scores.terms
    assert [term.parents for term in terms if len(term.parents) > 1] == [("b", "c")]


@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_value_past_a_limit_says_what_the_limit_says(side, decimals):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = side * np.minimum(x + rng.normal(size=1000), 1).round(decimals)
    net = bn.learn(pl.DataFrame({"x": x, "y": y}), required=[("x", "y")])
    at, past = (net.query("x", {"y": side * value}) for value in (1.0, 1.1))
    assert past["x"].mean == pytest.approx(x[side * y == 1].mean(), abs=0.1)
    assert past["x"].mean == pytest.approx(at["x"].mean, abs=0.02)
    assert 13 < at.log_evidence - past.log_evidence < 15

    rows = pl.DataFrame({"x": 1.0, "y": side * np.array([1, 1.1, 100])})
    logs = np.ravel(net.log_likelihood(rows))
    assert logs[0] - logs[1] == pytest.approx(at.log_evidence - past.log_evidence, abs=0.05)
    assert logs[2] < logs[1] - 5
    found = net.anomalies(rows)
    assert found["column"][1] == "y" and found["score"][0] < 2 < 10 < found["score"][1]
    beyond = bn.Between(*sorted(side * np.array([1.1, 100])))
    assert net.query("y")["y"].probability(beyond) < 1e-6
