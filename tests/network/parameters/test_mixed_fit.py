"""Fitting and updating networks with numbers, against least squares and the observed likelihood."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

import beliefnet as bn

pytestmark = pytest.mark.slow


def body(height=(165, 178), sd=(6, 7), intercept=-60, slope=0.75, noise=8):
    return bn.Network(
        [
            bn.Table("sex", ["f", "m"], [0.4, 0.6]),
            bn.Normal("height", height, sd, parents=["sex"]),
            bn.Normal("weight", intercept, noise, {"height": slope}),
        ]
    )


BLANK = body((0, 0), (1, 1), 0, 0, 1)


def numbers(node):
    return np.concatenate([a.ravel() for a in (node.intercept, node.sd, *node.slopes.values())])


def assert_alike(one, other, rtol=1e-8):
    for first, second in zip(one.distributions, other.distributions):
        read = numbers if isinstance(first, bn.Normal) else lambda node: node.numbers
        np.testing.assert_allclose(read(first), read(second), rtol=rtol)


def hide(frame, name, where):
    return frame.with_columns(pl.when(~pl.Series(where)).then(name))


def grouped(rows, groups=3, seed=0):
    rng = np.random.default_rng(seed)
    g, x = rng.integers(groups, size=rows), 1e6 + rng.normal(size=rows)
    y = 10 * g + (1 + g % 3) * (x - 1e6 + rng.normal(size=rows))
    nodes = [bn.Table.from_counts("g", range(groups), np.ones(groups)), bn.Normal("x")]
    return pl.DataFrame({"g": g, "x": x, "y": y}), nodes


@pytest.mark.parametrize("groups", [3, 150])
def test_complete_rows_give_each_group_its_least_squares(groups):
    rows, nodes = grouped(30 * groups, groups)
    each = np.ones(groups)
    net = bn.Network([*nodes, bn.Normal("y", each, each, {"x": each}, ["g"])]).fit(rows)
    node = net.distribution("y")
    for (g,), own in rows.group_by("g"):
        line = stats.linregress(own["x"], own["y"])
        sd = np.std(own["y"].to_numpy() - line.intercept - line.slope * own["x"].to_numpy())
        found = node.intercept[g], node.slopes["x"][g], node.sd[g]
        assert found == pytest.approx((line.intercept, line.slope, sd), rel=1e-7)
    assert net.report.method == "counts"
    assert net.report.details["log_likelihood"] == pytest.approx(net.log_likelihood(rows).sum())


def test_a_shared_slope_stays_shared_and_is_the_most_likely():
    rows, nodes = grouped(300)
    net = bn.Network([*nodes, bn.Normal("y", np.zeros(3), np.ones(3), {"x": 0}, ["g"])])
    node = net.fit(rows, prior=0).distribution("y")
    g, x, y = rows["g"].to_numpy(), rows["x"].to_numpy() - 1e6, rows["y"].to_numpy()
    best = optimize.minimize(
        lambda t: -stats.norm.logpdf(y, t[:3][g] + t[6] * x, np.exp(t[3:6])[g]).sum(), np.ones(7)
    ).x
    assert node.slopes["x"] == pytest.approx([best[6]], rel=1e-5)
    assert node.sd == pytest.approx(np.exp(best[3:6]), rel=1e-5)


def test_rare_and_unseen_combinations_borrow_from_the_others():
    rows, nodes = grouped(600)
    lone = pl.DataFrame({"g": [3, 4, 4], "x": [1e6] * 3, "y": [50.0, 70.0, 70.0]})
    each, root = np.ones(6), bn.Table.from_counts("g", range(6), np.ones(6))
    net = bn.Network([root, nodes[1], bn.Normal("y", each, each, {"x": each}, ["g"])])
    node = net.fit(pl.concat([rows, lone])).distribution("y")
    levels = node.intercept + 1e6 * node.slopes["x"]
    assert levels[3:] == pytest.approx([50, 70, rows["y"].mean()], abs=0.5)
    assert (node.slopes["x"][3:] > 1).all() and (node.slopes["x"][3:] < 3).all()
    assert node.sd[3:5] == pytest.approx([2.2, 2.2], abs=0.3)
    assert node.sd[5] == pytest.approx(rows["y"].std(), rel=0.15)


def test_em_reaches_the_peak_of_the_observed_likelihood(blank):
    rows = blank(body().sample(300), 0.3)
    net = BLANK.fit(rows, prior=0, tol=1e-13)
    sex, h, w = (rows[name].to_numpy() for name in ("sex", "height", "weight"))

    def likelihood(share, height, sd, intercept, slope, noise):
        total = 0
        for s in range(2):
            centre = intercept + slope * np.where(np.isnan(h), height[s], h)
            spread = np.hypot(noise, slope * sd[s] * np.isnan(h))
            parts = [stats.norm.pdf(h, height[s], sd[s]), stats.norm.pdf(w, centre, spread)]
            total += np.nanprod(parts, axis=0) * (sex != "mf"[s]) * [share, 1 - share][s]
        return np.log(total).sum()

    height, weight = net.distribution("height"), net.distribution("weight")
    t = np.r_[net.table("sex")[0], numbers(height), numbers(weight)]

    def loss(u):
        return -likelihood(u[0], u[1:3], u[3:5], u[5], u[7], u[6])

    assert net.report.converged and net.report.method == "em"
    assert net.report.details["log_likelihood"] == pytest.approx(-loss(t))
    assert optimize.minimize(loss, t, method="Nelder-Mead").fun > loss(t) - 1e-5


def test_weights_count_rows_and_fixed_nodes_stay(blank):
    rows, counts = blank(body().sample(200), 0.2), np.arange(200) % 3
    weighted = body().fit(rows, weights=counts, fixed="sex", tol=1e-13)
    repeated = body().fit(rows[np.arange(200).repeat(counts)], fixed="sex", tol=1e-13)
    assert_alike(weighted, repeated, 1e-5)
    assert weighted.distribution("sex") == body().distribution("sex")


def test_a_sum_stays_exact_and_noisy_nodes_are_learned_beside_numbers(blank):
    def model(effect, mean):
        return bn.Network(
            [
                bn.Table("a", [0, 1], [0.5, 0.5]),
                bn.NoisyOr("b", [0, 1], [effect], ["a"], leak=0.1),
                bn.Normal("x", [0, mean], 1, parents=["b"]),
                bn.Normal("y", 1, 1),
                bn.Normal("sum", 0, 0, {"x": 1, "y": 1}),
            ]
        )

    net = model(0.3, 1).fit(blank(model(0.7, 3).sample(3000), 0.2))
    assert net.table("b") == pytest.approx(model(0.7, 3).table("b"), abs=0.03)
    assert net.distribution("x").intercept == pytest.approx([0, 3], abs=0.1)
    assert net.distribution("sum") == model(0.7, 3).distribution("sum")


def test_a_hidden_class_above_a_regression_finds_both_lines():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    rows = pl.DataFrame({"x": x, "y": np.where(rng.random(600) < 0.5, 2 * x, 5 - x)})
    rows = rows.with_columns(pl.col("y") + 0.3 * rng.normal(size=600))
    net = bn.Network([bn.Normal("x"), bn.Normal("y", slopes={"x": 0})]).with_hidden("line", 2, "y")
    slopes = net.fit(rows, restarts=3).distribution("y").slopes["x"]
    assert sorted(slopes) == pytest.approx([-1, 2], abs=0.06)


def test_a_hidden_number_is_factor_analysis():
    from sklearn.decomposition import FactorAnalysis

    rng = np.random.default_rng(0)
    values = rng.normal(size=(500, 1)) * [1, 2, -1, 0.5] + rng.normal(size=(500, 4))
    rows = pl.DataFrame(values, list("abcd"))
    net = bn.Network([bn.Normal("f"), *(bn.Normal(name, slopes={"f": 0}) for name in "abcd")])
    net = net.fit(rows, fixed="f", restarts=1, tol=1e-11)
    peer = FactorAnalysis(1, tol=1e-9, svd_method="lapack").fit(values)
    assert net.log_likelihood(rows).mean() == pytest.approx(peer.score(values), abs=1e-5)


def test_two_updates_are_one_fit(tmp_path):
    rows = body().sample(300)
    BLANK.fit(rows[:4]).update(rows[4:150]).save(tmp_path / "net.json")
    assert_alike(bn.load(tmp_path / "net.json").update(rows[150:]), BLANK.fit(rows))


def test_decay_weighs_the_earlier_rows():
    rows = pl.concat([body().sample(100), body(slope=0.9).sample(100, seed=1)])
    faded = BLANK.fit(rows[:100]).update(rows[100:], decay=0.25, fixed="sex")
    weighted = BLANK.fit(rows, weights=np.repeat([1, 4], 100))
    for name in ("height", "weight"):
        assert numbers(faded.distribution(name)) == pytest.approx(
            numbers(weighted.distribution(name))
        )


def test_a_node_written_by_hand_rests_on_its_strength_and_takes_new_labels():
    rows = pl.DataFrame({"sex": ["f"] * 4 + ["x"] * 3, "height": [175.0] * 4 + [150.0] * 3})
    with pytest.warns(UserWarning, match="gained states"):
        node = body().update(rows, strength=6).distribution("height")
    assert node.intercept == pytest.approx([(6 * 165 + 4 * 175) / 10, 178, 150])
    assert node.sd[1] == pytest.approx(7) and 3 < node.sd[2] < 9


def risk(slope=0.0, bias=0.0, dose=0.0):
    return bn.Network(
        [
            bn.Normal("age", 0, 1),
            bn.Normal("dose", 0, 1, {"age": dose}),
            bn.Softmax("ill", [0, 1], [[0, slope]], ["dose"], [0, bias]),
        ]
    )


def log_odds(net, doses):
    chances = net.predict_proba(pl.DataFrame({"dose": doses}), "ill")["ill=1"].to_numpy()
    return np.log(chances / (1 - chances))


@pytest.fixture(scope="module")
def doses():
    """Four in five of the ill have no dose on record, so that the others mislead."""
    rows = risk(1.5, -0.5, 0.5).sample(3000)
    return hide(rows, "dose", np.random.default_rng(0).random(3000) < 0.8 * rows["ill"].to_numpy())


def test_monte_carlo_em_is_unbiased_where_gaps_depend_on_what_is_observed(doses):
    net, dropped = risk().fit(doses), risk().fit(doses.drop_nulls())
    assert net.report.method == "monte-carlo em" and net.report.converged
    assert numbers(net.distribution("dose")) == pytest.approx([0, 1, 0.5], abs=0.07)
    assert log_odds(net, [-1.0, 0.0, 1.0]) == pytest.approx([-2, -0.5, 1], abs=0.25)
    assert dropped.distribution("dose").intercept < -0.2 and log_odds(dropped, [0.0]) < -1.5
    assert not risk().fit(doses, max_iter=2).report.converged


def test_chunks_on_disk_give_the_same_fit(doses, tmp_path):
    doses[:600].write_csv(tmp_path / "rows.csv")
    source = bn.Source(tmp_path / "rows.csv", memory="20KB")
    small, whole = (risk(1, 0, 1).fit(t, prior=0, max_iter=3) for t in (source, doses[:600]))
    assert_alike(small, whole, 1e-4)


def test_no_prior_makes_a_softmax_written_by_hand_a_logistic_regression():
    rows = risk(1.5, -0.5).sample(500)
    dose, sign = rows["dose"].to_numpy(), 2 * rows["ill"].to_numpy() - 1
    best = optimize.minimize(
        lambda t: -stats.logistic.logcdf(sign * (t[0] + t[1] * dose)).sum(), [0, 0]
    )
    wanted = np.cumsum(best.x)
    assert log_odds(risk().fit(rows, prior=0), [0.0, 1.0]) == pytest.approx(wanted, abs=1e-3)


def test_a_declared_gap_in_a_number_corrects_its_mean():
    truth = bn.Network([bn.Normal("x"), bn.Normal("y", 0, 0.5, {"x": 1})])
    rows = truth.sample(1500)
    shy = np.random.default_rng(0).logistic(size=1500) < 2 * rows["y"].to_numpy() - 1
    rows = hide(rows, "y", shy)
    means = [truth.fit(rows, missing=m).query("y")["y"].mean for m in (None, {"y": "y"})]
    assert means[0] < -0.1 and means[1] == pytest.approx(0, abs=0.08)


def skewed(rows, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=rows), rng.choice(["a", "b"], rows)
    y = np.exp(np.sin(x) + (g == "a") + shift + 0.3 * rng.normal(size=rows))
    ill = rng.logistic(size=rows) < 2 * x + 2 * shift
    return pl.DataFrame({"x": x, "g": g, "y": y, "ill": ill})


@pytest.fixture(scope="module")
def curved():
    nodes = [
        bn.Normal("x"),
        bn.Table("g", bn.Variable("g", ("a", "b"), learned=True), [0.5, 0.5]),
        bn.Numeric("y", bn.Variable.number("y"), ["x", "g"], 0, 0),
        bn.Softmax("ill", [False, True], [], ["x", "g"]),
    ]
    return bn.Network(nodes).fit(skewed(500))


def test_additive_nodes_move_by_the_weight_of_the_new_rows(curved):
    def level(net):
        return np.log(net.query("y", {"x": 0, "g": "b"})["y"].quantile(0.5)), log_odds_at_0(net)

    def log_odds_at_0(net):
        return stats.logistic.ppf(net.query("ill", {"x": 0, "g": "b"})["ill"][True])

    news = skewed(500, 0.4, seed=1)
    for decay, share in ((1, 0.5), (0.1, 0.91)):
        moved = np.subtract(level(curved.update(news, decay)), level(curved))
        assert moved == pytest.approx([0.4 * share, 0.8 * share], rel=0.35)
    assert level(curved.update(news[:1])) == pytest.approx(level(curved), abs=0.03)


def test_many_small_updates_learn_as_one_large_one_does(curved):
    news, unseen, net = skewed(300, 0.2, seed=1), skewed(2000, 0.1, seed=2), curved
    for part in news.iter_slices(60):
        net = net.update(part)
    before, small, large = (
        n.log_likelihood(unseen).mean() for n in (curved, net, curved.update(news))
    )
    assert small == pytest.approx(large, abs=0.01) and small > before + 0.02
    assert net.distribution("y").cases == pytest.approx(800)


def test_additive_nodes_learn_a_new_label_of_a_parent(curved):
    news = skewed(200, 1.0, seed=1).filter(pl.col("g") == "a").with_columns(g=pl.lit("c"))
    net = curved.update(news)
    found = [net.query("y", {"x": 0, "g": g})["y"].quantile(0.5) for g in "bc"]
    assert np.log(found) == pytest.approx([0, 2], abs=0.3)


def test_a_hidden_label_is_found_above_additive_nodes():
    rng = np.random.default_rng(0)
    kind = rng.random(400) < 0.4
    rows = pl.DataFrame({name: np.exp(3 * kind + rng.normal(size=400)) for name in "ab"})
    rows = rows.with_columns(c=pl.Series(kind ^ (rng.random(400) < 0.1)))
    nodes = [bn.Numeric(name, bn.Variable.number(name), [], 0, 0) for name in "ab"]
    net = bn.Network([*nodes, bn.Softmax("c", [False, True], [], [])])
    net = net.with_hidden("kind", 2, net.variables).fit(rows, restarts=1)
    agreement = np.mean(net.predict(rows, "kind")["kind"].to_numpy() == kind)
    assert max(agreement, 1 - agreement) > 0.93


def test_gradient_ascent_is_refused():
    with pytest.raises(bn.BeliefnetError, match='method="em"'):
        BLANK.fit(body().sample(10), method="gradient")
