import json
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit

import beliefnet as bn

STONES = {
    "method": ["open"] * 4 + ["keyhole"] * 4,
    "size": ["small", "small", "large", "large"] * 2,
    "cured": ["yes", "no"] * 4,
    "count": [81, 6, 192, 71, 234, 36, 55, 25],
}


def population(net, hidden=()):
    """Ten million cases in the network's own proportions, so that estimates have no noise."""
    names = [name for name in net.variables if name not in hidden]
    cells = list(product(*map(net.states, names)))
    counts = np.round(net.joint(names).probabilities.ravel() * 1e7)
    return pl.DataFrame(cells, names, orient="row").with_columns(count=counts)


def random_network(parents, seed=0, **states):
    rng, labels = np.random.default_rng(seed), dict.fromkeys(parents, ("no", "yes")) | states

    def table(name):
        shape = [len(labels[parent]) for parent in parents[name]]
        chances = rng.dirichlet(np.full(len(labels[name]), 3), shape)
        return bn.Table(name, labels[name], chances, list(parents[name]))

    return bn.Network(map(table, parents))


def confounded(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    t = (rng.random(rows) < expit(x**2 - 1)).astype(int)
    return {"x": x, "t": t, "y": t + x**2 + rng.normal(size=rows)}, rng


def test_kidney_stones_by_the_published_figures():
    found = bn.effect(STONES, "method", "cured", adjust="size", weights="count")
    assert found.means == pytest.approx((0.7789, 0.8325), abs=3e-4)
    assert found.interval[0] < 0 < found.estimate < found.interval[1]
    assert (found.adjusted, found.poor_overlap) == (("size",), False)
    assert "open against keyhole  P(yes)" in str(found)


def test_every_value_state_and_group_equals_the_intervention():
    net = random_network({"g": "", "z": "g", "t": "gz", "y": "gzt"}, t=[*"abc"], y=[*"pqr"])
    found = bn.effect(population(net), "t", "y", graph=net, by="g", weights="count")
    assert len(found.contrasts) == 3 * 2 * 3
    for one in found.contrasts:
        given = {} if one.group is None else {"g": one.group}
        means = [
            net.query("y", given, do={"t": t})["y"][one.state] for t in (one.baseline, one.value)
        ]
        assert one.means == pytest.approx(means, abs=1e-3)


@pytest.mark.parametrize(
    ("parents", "door"),
    [
        ({"u": "", "t": "u", "m": "t", "y": "um"}, ((), ("m",))),
        ({"u": "", "z": "u", "t": "z", "y": "ut"}, (("z",), ())),
    ],
)
def test_hidden_causes_for_everyone_and_for_the_treated(parents, door):
    net = random_network(parents, seed=3)
    for on, given in (("all", {}), ("treated", {"t": "yes"})):
        found = bn.effect(population(net, "u"), "t", "y", graph=net.arcs, on=on, weights="count")
        shares = net.query("u", given)["u"]
        means = [
            sum(
                shares[u] * net.query("y", {"u": u}, do={"t": t})["y"]["yes"] for u in ("no", "yes")
            )
            for t in ("no", "yes")
        ]
        assert (found.adjusted, found.mediators) == door
        assert found.means == pytest.approx(means, abs=1e-3)


def test_an_experiment_has_welch_s_error_however_small_its_effect():
    rng = np.random.default_rng(1)
    t, y = np.arange(400) % 4 == 0, rng.normal(size=400)
    found, welch = (
        bn.effect({"t": t, "y": y}, "t", "y", []),
        stats.ttest_ind(y[t], y[~t], equal_var=False),
    )
    assert found.estimate == pytest.approx(y[t].mean() - y[~t].mean(), abs=1e-3)
    assert found.interval == pytest.approx(welch.confidence_interval(), abs=0.01)


def test_a_survey_s_error_is_that_of_weighted_means():
    rng = np.random.default_rng(2)
    t, y, w = np.arange(600) % 2, rng.normal(size=600), rng.lognormal(size=600) * 1000
    found = bn.effect({"t": t, "y": y}, "t", "y", [], weights=w)
    means = np.bincount(t, w * y) / np.bincount(t, w)
    assert found.means == pytest.approx(means, abs=0.01)
    error = np.linalg.norm(w * (y - means[t]) / np.bincount(t, w)[t])
    assert found.error == pytest.approx(error, rel=0.08)


def test_many_weak_confounders_leave_no_more_than_least_squares_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 300))
    t = x.sum(axis=0) / 8 + rng.normal(size=300)
    y = x.sum(axis=0) / 8 + rng.normal(size=300)
    columns = {f"x{i}": own for i, own in enumerate(x)}
    found = bn.effect(columns | {"t": t, "y": y}, "t", "y", list(columns))
    slope = np.linalg.lstsq(np.column_stack([t, np.ones(300), x.T]), y)[0][0]
    assert abs(found.estimate - slope) < found.error / 2
    assert found.means is None


def test_gaps_leave_no_confounding_and_widen_the_interval():
    table, rng = confounded(1500)
    whole = bn.effect(table, "t", "y", "x")
    lost = {"x": rng.random(1500) < 0.3 * expit(table["y"] - 1), "t": rng.random(1500) < 0.03}
    lost["y"] = ~lost["x"] & (rng.random(1500) < 0.3 * expit(table["x"]))
    found = bn.effect({n: np.where(lost[n], np.nan, table[n]) for n in table}, "t", "y", "x")
    assert whole.interval[0] < 1 < whole.interval[1]
    assert found.interval[0] < 1 < found.interval[1]
    assert whole.error < found.error < 2 * whole.error
    assert found.rows == 1500


def test_a_long_table_is_sampled_within_the_treatment(monkeypatch):
    monkeypatch.setattr("beliefnet.causal.nuisance._MOST_ROWS", 1000)
    net = random_network({"z": "", "t": "z", "y": "zt"})
    net = net.replace(bn.Table("t", ["no", "yes"], [[0.99, 0.01], [0.94, 0.06]], ["z"]))
    table = net.sample(20_000).with_columns(y=pl.col("y") == "yes")
    cells = table.group_by("z", "t").agg(pl.col("y").mean()).join(table["z"].value_counts(), "z")
    means = cells.group_by("t").agg(pl.col("y").dot("count") / 20_000).sort("t")["y"]
    assert bn.effect(table, "t", "y", "z").means == pytest.approx(means.to_list(), abs=3e-3)


def test_poor_overlap_is_reported_and_none_is_refused():
    table, rng = confounded(500)
    table["t"] = (rng.random(500) < expit(5 * table["x"])).astype(int)
    with pytest.warns(bn.BeliefnetWarning, match="poor overlap"):
        assert bn.effect(table, "t", "y", "x").poor_overlap
    with pytest.raises(bn.DataError, match="no overlap"):
        bn.effect(table | {"copy": table["t"]}, "t", "y", "copy")


@pytest.mark.parametrize("lacking", ["all", "treated", "dosed"])
def test_a_region_without_outcomes_is_poor_overlap(lacking):
    rng = np.random.default_rng(0)
    x, t = rng.uniform(0, 3, 1000), rng.random(1000)
    t = t if lacking == "dosed" else t < 0.2
    y = np.exp(x + t / 2 + 0.3 * rng.normal(size=1000))
    region = (x > 2.5) & (t if lacking == "treated" else True)
    with pytest.warns(bn.BeliefnetWarning, match="poor overlap.*little chance of a known 'y'"):
        found = bn.effect({"x": x, "t": t, "y": np.where(region, np.nan, y)}, "t", "y", "x")
    assert found.poor_overlap
    scattered = np.where(rng.random(1000) < 0.7, np.nan, y)
    assert not bn.effect({"x": x, "t": t, "y": scattered}, "t", "y", "x").poor_overlap


def test_outcomes_that_no_group_has_under_both_treatments_are_refused():
    rng = np.random.default_rng(0)
    group, t = rng.integers(2, size=(2, 400))
    y = np.where(group == t, rng.normal(size=400), np.nan)
    with pytest.raises(bn.DataError, match="no overlap: among the rows that have 'y'"):
        bn.effect({"group": group, "t": t, "y": y}, "t", "y", "group")


def test_labels_that_no_row_has_are_not_compared():
    table = pl.DataFrame(STONES).cast({"method": pl.Enum(["none", "open", "keyhole"])})
    (only,) = bn.effect(table, "method", "cured", "size", weights="count").contrasts
    assert (only.baseline, only.value) == ("open", "keyhole")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adjust": "x", "graph": [("t", "y")]}, "not both"),
        ({"adjust": ["x", "y"]}, "must differ"),
        ({"adjust": "xx"}, "did you mean 'x'"),
        ({"adjust": [], "by": "x"}, "need a label"),
        ({}, "say what confounds"),
        ({"adjust": [], "treated": 1, "baseline": 1}, "cannot be both"),
        ({"adjust": [], "state": 1}, "has no state"),
        ({"adjust": [], "level": 95}, "level must be"),
        ({"graph": [("u", "t"), ("u", "y"), ("t", "y")]}, "the hidden 'u' confounds"),
        ({"graph": [("t", "y"), ("y", "t")]}, "cycle"),
        ({"graph": [("x", "y")]}, "'t' in the graph"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        bn.effect(confounded(50)[0], "t", "y", **options)


def test_the_command(cli, tmp_path):
    pl.DataFrame(STONES).write_csv(path := tmp_path / "stones.csv")
    question = "effect", path, "method", "cured", "--weights", "count"
    found = json.loads(cli(*question, "--adjust", "size", "--baseline", "open", "--json").out)
    assert found["estimate"] == pytest.approx(0.7789 - 0.8325, abs=5e-4)
    assert (
        "adjusted for size"
        in cli(
            *question, "--arc", "size,method", "--arc", "size,cured", "--arc", "method,cured"
        ).out
    )
    assert "--randomised" in cli(*question).err
    assert "adjusted for nothing" in cli(*question, "--randomised").out


def test_a_search_s_dropped_or_reversed_arc_does_not_make_it_zero():
    table = confounded(300)[0]
    truth = bn.effect(table, "t", "y", "x").estimate
    dropped = bn.learn(table, tiers=["x", ["t", "y"]], forbidden=[("t", "y"), ("y", "t")])
    assert bn.effect(table, "t", "y", graph=dropped).estimate == truth
    backwards = bn.learn(table, required=[("x", "t"), ("x", "y"), ("y", "t")])
    with pytest.raises(bn.ModelError, match="'y' is a cause of 't'"):
        bn.effect(table, "t", "y", graph=backwards)
    guessed = backwards.with_report(bn.Report("", details={"search": "auto"}))
    with pytest.warns(bn.BeliefnetWarning, match="direction was turned"):
        assert bn.effect(table, "t", "y", graph=guessed).estimate == truth


def test_published_studies(shared):
    adjust = ["sex", "age", "race", "education", "smokeintensity", "smokeyrs"]
    adjust += ["exercise", "active", "wt71"]
    found = bn.effect(shared / "causal/nhefs.csv.gz", "qsmk", "wt82_71", adjust)
    assert (found.estimate, found.error) == pytest.approx((3.44, 0.53), abs=0.1)
    assert not found.poor_overlap


def test_an_empty_list_forms_no_groups():
    found = bn.effect(STONES, "method", "cured", ["size"], by=[], weights="count")
    assert (found.by, len(found.contrasts)) == (None, 1)
