"""Intervals, against closed forms, refitting and known truths."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit

import beliefnet as bn

CHAIN = bn.Network(
    [
        bn.Table("a", [0, 1], [0.6, 0.4]),
        bn.Table("b", [0, 1], [[0.7, 0.3], [0.35, 0.65]], ["a"]),
        bn.Table("c", [0, 1], [[0.85, 0.15], [0.25, 0.75]], ["b"]),
    ]
)


def ends(net, name, given=None, key=1, **options):
    return net.query(name, given, interval=0.95, **options).intervals[name][key]


def deviation(interval):
    return (interval[1] - interval[0]) / (2 * 1.96)


@pytest.fixture(scope="module")
def fitted():
    return CHAIN.fit(CHAIN.sample(400))


def test_a_row_of_a_table_has_jeffreys_interval_and_few_rows_show():
    table = {"x": ["usual"] * 200 + ["rare"] * 2, "y": [1] * 60 + [0] * 140 + [1, 1]}
    net = bn.from_arcs([("x", "y")], table, tables="full")
    usual = stats.beta(60.5, 140.5).interval(0.95)
    assert ends(net, "y", {"x": "usual"}) == pytest.approx(usual, abs=0.012)
    assert ends(net, "y", {"x": "rare"}) == pytest.approx(stats.beta(2.5, 0.5).interval(0.95), 0.3)


def test_gaps_count_as_the_information_that_they_leave():
    table = CHAIN.sample(2000).with_columns(pl.when(pl.int_range(2000) < 400).then("b"))
    net = CHAIN.fit(table)
    # The rows without b still tell of it through c, so the answer lies between two counts.
    resamples = (table.sample(fraction=1, with_replacement=True, seed=i) for i in range(100))
    refitted = [net.fit(other).table("b")[1, 1] for other in resamples]
    assert deviation(ends(net, "b", {"a": 1})) == pytest.approx(np.std(refitted), rel=0.2)


def test_a_pickle_has_the_record_of_gaps_and_none_of_the_rows():
    table = CHAIN.sample(4000).with_columns(pl.when(pl.col("a") == 0).then("b"))
    pickled = pickle.dumps(CHAIN.fit(table).record)
    gaps = pickle.loads(pickled).gaps
    assert list(gaps) == ["b"]
    assert gaps["b"].by == "a"
    assert gaps["b"].means[:2] == pytest.approx((0, 1), abs=0.01)
    assert len(pickled) < 1000


def test_a_survey_has_the_error_of_its_weighted_mean():
    table = CHAIN.sample(2000)
    weights = np.where(table["c"], 4.5, 0.7)
    net = CHAIN.fit(table, weights=weights)
    share = np.average(table["c"], weights=weights)
    error = np.linalg.norm(weights * (table["c"].to_numpy() - share)) / weights.sum()
    assert deviation(ends(net, "c")) == pytest.approx(error, rel=0.15)


def test_a_normal_node_has_the_interval_of_least_squares():
    truth = bn.Network([bn.Normal("x"), bn.Normal("y", 1, 0.7, {"x": 0.8})])
    table = truth.sample(300)
    design, at = np.column_stack([np.ones(300), table["x"]]), np.array([1, 2.0])
    _, (squares,), *_ = np.linalg.lstsq(design, table["y"], rcond=None)
    error = np.sqrt(squares / 298 * at @ np.linalg.inv(design.T @ design) @ at)
    found = ends(truth.fit(table), "y", {"x": 2}, "mean")
    assert deviation(found) == pytest.approx(error, rel=0.2)


def logistic(rows, seed):
    rng = np.random.default_rng(seed)
    x, idle = rng.normal(size=(2, rows))
    return pl.DataFrame({"x": x, "idle": idle, "y": (rng.random(rows) < expit(x)).astype(int)})


def test_intervals_of_an_additive_node_hold_the_truth():
    cases, held, widths = logistic(40, 99), [], []
    truth = expit(cases["x"].to_numpy())
    for seed in range(4):
        net = bn.learn(logistic(600, seed), target="y")
        found = net.predict_proba(cases, "y", interval=0.95)
        low, high = found["y=1_low"].to_numpy(), found["y=1_high"].to_numpy()
        held.append((low <= truth) & (truth <= high))
        widths.append(high - low)
    assert np.mean(held) > 0.85
    assert np.mean(widths) < 0.17  # logistic regression, which knows the form, gives 0.10


def test_a_parent_without_a_term_is_not_known_to_have_no_effect():
    net = bn.from_arcs([("x", "y"), ("idle", "y")], logistic(600, 1))
    assert "idle" not in net.distribution("y").scores.parents
    near, far = (deviation(ends(net, "y", {"x": 0, "idle": value})) for value in (0, 2.5))
    assert far > 1.5 * near


def test_sampling_does_not_widen_the_intervals_of_rows_with_gaps():
    net = bn.learn(logistic(3000, 0), target="y")
    cases = pl.DataFrame({"x": [None, 1.0], "idle": [0.5, 0.5]})
    found = net.predict_proba(cases, "y", interval=0.95)
    error = np.sqrt(0.25 / 3000)
    assert deviation((found["y=1_low"][0], found["y=1_high"][0])) == pytest.approx(error, rel=0.3)


def test_every_route_gives_the_same_interval(fitted, cli, tmp_path):
    expected = ends(fitted, "c", {"a": 1})
    row = fitted.predict_proba({"a": [1]}, "c", interval=0.95)
    assert (row["c=1_low"][0], row["c=1_high"][0]) == pytest.approx(expected)
    assert fitted.recommend("a", {"c": 1}, interval=0.95).intervals[1] == pytest.approx(expected)
    assert ends(fitted, "c", do={"a": 1}) == pytest.approx(expected)
    assert ends(pickle.loads(pickle.dumps(fitted)), "c", {"a": 1}) == expected
    assert ends(fitted.rename({"c": "z"}), "z", {"a": 1}) == expected

    fitted.save(tmp_path / "net.json")
    ask = ["query", tmp_path / "net.json", "c", "--given", "a=1", "--interval", "0.95"]
    assert json.loads(cli(*ask, "--json").out)["intervals"]["c"]["1"] == pytest.approx(expected)
    assert "95% intervals for the learned numbers" in cli(*ask).out


def test_intervals_follow_an_edit(fitted):
    before = ends(fitted, "c", {"b": 1})
    more = fitted.update(CHAIN.sample(6000, seed=1))
    assert deviation(ends(more, "c", {"b": 1})) == pytest.approx(deviation(before) / 4, rel=0.3)
    written = fitted.replace(CHAIN.distribution("c"))
    assert ends(written, "c", {"b": 1}) == pytest.approx((0.75, 0.75))


def test_a_network_that_no_longer_describes_its_data_refuses(fitted, blank):
    table = CHAIN.sample(400)
    edited = CHAIN.fit(blank(table, 0.3)).replace(CHAIN.distribution("c"))
    for net in (CHAIN, edited, edited.update(table), fitted.remove("b")):
        with pytest.raises(bn.BeliefnetError, match="has no intervals"):
            net.query("c", interval=0.95)
    assert edited.fit(table).has_intervals


@pytest.mark.parametrize("level", [0, 1, 95, "wide"])
def test_a_level_lies_between_0_and_1(fitted, level):
    with pytest.raises(bn.BeliefnetError, match="interval"):
        fitted.query("c", interval=level)


def test_the_bootstrap_allows_for_an_arc_that_the_search_dropped(tmp_path):
    table = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [180, 180, 15, 25]}
    plain = bn.learn(table, weights="n")
    assert not plain.arcs
    assert "not the choice of graph" in str(plain.query("y", interval=0.95))
    assert ends(plain, "y", {"x": 1})[1] < 25 / 40

    bn.bootstrap(table, 60, weights="n").save(tmp_path / "net.json")
    net = bn.load(tmp_path / "net.json")
    assert net == plain
    assert len(net.resamples) == 60
    assert ends(net, "y", {"x": 1})[1] > 25 / 40


@pytest.mark.parametrize(
    ("options", "added"),
    [({"hidden": {"z": (2, ["b", "c"])}}, "z"), ({"missing": {"c": ["a"]}}, "c observed")],
)
def test_the_bootstrap_takes_variables_that_have_no_column(options, added):
    table = CHAIN.sample(200).with_columns(pl.when(pl.int_range(200) % 5 > 0).then("c"))
    net = bn.bootstrap(table, 39, max_iter=3, **options)
    assert net == bn.learn(table, max_iter=3, **options)
    assert {other.variables for other in net.resamples} == {("a", "b", "c", added)}
    low, high = ends(net, "a")
    assert 0.25 < low < table["a"].mean() < high < 0.55


def test_resamples_are_asked_by_name_where_their_indicators_differ():
    table = CHAIN.sample(200).with_columns(pl.when(pl.int_range(200) % 5 > 0).then("c"))
    net = CHAIN.fit(table, missing={"c": []})
    other = CHAIN.fit(table, missing={"b": [], "c": []})
    found = net.with_resamples([other] * 39).predict_proba(table[:1], "c observed", interval=0.95)
    assert found.equals(net.predict_proba(table[:1], "c observed", interval=0.95))


def test_a_handful_of_rows_with_gaps_leaves_nearly_everything_open():
    net = CHAIN.fit({"a": [0, 1, None], "b": [None, 1, 0], "c": [1, None, 0]})
    low, high = ends(net, "c", {"b": 1})
    assert low < 0.1 < 0.9 < high


def test_gaps_in_one_column_do_not_widen_the_shares_of_the_others():
    """With as many parameters as rows, most of them seldom met."""
    rng, names = np.random.default_rng(0), [f"q{i}" for i in range(5)]
    families = {name: names[max(0, i - 2) : i] for i, name in enumerate(names)}
    scores = {name: rng.normal(size=(len(above), 10, 10)) for name, above in families.items()}
    rare = -0.6 * np.arange(10)
    truth = bn.Network(bn.Softmax(n, range(10), list(scores[n]), families[n], rare) for n in names)
    table = truth.sample(2000).with_columns(pl.when(pl.Series(rng.random(2000) > 0.1)).then("q0"))
    net = bn.Network(bn.Table(n, range(10), truth.table(n), families[n]) for n in names).fit(table)
    post = net.query(names[1:], interval=0.95)
    shares = np.array([list(post[name].values()) for name in post])
    found = [[deviation(own) for own in post.intervals[name].values()] for name in post]
    assert np.mean(found / np.sqrt(shares * (1 - shares) / 2000)) == pytest.approx(1, abs=0.1)


def test_clusters_keep_the_record_of_a_survey():
    rng = np.random.default_rng(0)
    kind = rng.random(1000) < 0.5
    table = pl.DataFrame({name: kind ^ (rng.random(1000) < 0.1) for name in "abc"})
    weights = np.where(table["a"], 0.4, 1.6)
    groups = bn.cluster(table, 2, weights=weights)
    misses = table["a"].to_numpy() - np.average(table["a"], weights=weights)
    error = np.linalg.norm(weights * misses) / weights.sum()
    assert deviation(ends(groups, "a", key=True)) == pytest.approx(error, rel=0.12)


def test_the_rare_states_of_an_additive_label_do_not_swell_in_its_versions():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    grades = [(2.5 * (x + rng.normal(size=1500))).round().clip(-9, 9).astype(int) for _ in "ab"]
    grades[1] = np.where(rng.random(1500) < 0.4, grades[0], grades[1])
    table = pl.DataFrame({"x": x, "a": grades[0], "b": grades[1]})
    states = dict.fromkeys("ab", range(-9, 10))
    net = bn.learn(table, states=states, required=[("x", "b"), ("a", "b")])
    assert net.distribution("b").kind == "softmax"
    rows = table.drop("b")[:500]
    shares = [net.versions[i].predict_proba(rows, "b").mean().row(0) for i in range(50)]
    expected = net.predict_proba(rows, "b").mean().row(0)
    assert np.abs(np.mean(shares, axis=0) - expected).sum() < 0.03


def test_a_hard_query_gives_its_versions_fewer_samples_and_no_narrower_interval(monkeypatch):
    from beliefnet.network.intervals import answers

    net, case = bn.learn(bn.examples.homes(300)), {"price": 500_000}
    low, high = net.query("area", case, interval=0.9).intervals["area"]["mean"]
    monkeypatch.setattr(answers, "_SAMPLES", ())  # as where the versions hardly differ
    monkeypatch.setattr(answers, "_MOST_SAMPLES", 32)
    rough_low, rough_high = net.query("area", case, interval=0.9).intervals["area"]["mean"]
    assert rough_low < (low + high) / 2 < rough_high
    assert rough_high - rough_low > high - low


def test_an_additive_label_that_is_fitted_again_has_the_interval_of_its_new_rows():
    many, few = (logistic(rows, 0).select(pl.col("x") > 0, "y") for rows in (5000, 200))
    net = bn.learn(many, target="y").fit(few)
    share = few["y"].mean()
    assert net.distribution("y").kind == "softmax"
    error = np.sqrt(share * (1 - share) / 200)
    assert deviation(ends(net, "y", key=1)) == pytest.approx(error, rel=0.2)
