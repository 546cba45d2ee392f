import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import beliefnet as bn
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.data.encoding import discover, encode
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import count_tables, fit_network

PAIR = bn.Network(
    [bn.Table("a", [0, 1], [0.5, 0.5]), bn.Table("b", [0, 1], [[1, 0], [0.5, 0.5]], ["a"])]
)


def distance(first, second, names=None):
    return max(abs(first.table(v) - second.table(v)).max() for v in names or first.variables)


def cut(dataset, *bounds):
    pieces = np.split(dataset.collect().codes, bounds, axis=1)
    chunks = Chunks(Rows(piece.copy()) for piece in pieces)
    return Dataset.placed(dataset.variables, chunks, [piece.shape[1] for piece in pieces])


def test_complete_rows_are_counted_in_one_pass():
    rows = pl.DataFrame({"a": [0, 0, 0, 1], "b": [0, 0, 1, 1]})
    fitted = PAIR.fit(rows)
    assert fitted.table("b") == pytest.approx(np.array([[2.5 / 4, 1.5 / 4], [0.25, 0.75]]))
    assert (fitted.report.iterations, fitted.report.converged) == (1, True)
    plain = PAIR.fit(rows, prior=0)
    assert plain.table("b") == pytest.approx(np.array([[2 / 3, 1 / 3], [0, 1]]))
    assert plain.report.objective == pytest.approx(plain.log_likelihood(rows).sum())


@pytest.mark.parametrize("counts", [(100, 1, 1), {"large": 1, "small": 100, "medium": 1}])
def test_prior_counts_follow_the_declared_order(counts):
    net = bn.Network([bn.Table("size", ["small", "medium", "large"], [0.2, 0.3, 0.5])])
    fitted = net.fit(pl.DataFrame({"size": ["large", "medium", "large"]}), prior={"size": counts})
    assert fitted.states("size") == ("small", "medium", "large")
    assert fitted.table("size") == pytest.approx(np.array([100, 2, 3]) / 105)


def test_floats_are_states_and_a_gap_in_every_row_drops_none():
    rows = pd.DataFrame({"a": [1.0, 1.0, 0.0, np.nan], "b": [np.nan, np.nan, np.nan, 1.0]})
    fitted = PAIR.fit(rows)
    assert fitted.distribution("a").counts.sum() == pytest.approx(4 + 1)
    assert fitted.table("a")[1] > 0.6 and fitted.table("b").min() > 0.1


def test_weights_are_repeated_rows(blank):
    net = bn.examples.everyday()
    rows = blank(net.sample(300), 0.3)
    weights = np.arange(300) % 3
    repeated = rows[np.arange(300).repeat(weights)]
    assert distance(net.fit(rows, weights=weights), net.fit(repeated)) < 1e-9


def test_one_pass_is_pyagrums(blank, tmp_path):
    gum = pytest.importorskip("pyagrum")
    net = bn.examples.burglary().replace(
        bn.Table("Burglary", ["no", "yes"], [0.5, 0.5]),
        bn.Table("Earthquake", ["no", "yes"], [0.6, 0.4]),
    )
    rows = blank(net.sample(300), 0.25)
    net.save(tmp_path / "net.bif")
    rows.write_csv(tmp_path / "rows.csv", null_value="?")
    start = gum.loadBN(str(tmp_path / "net.bif"))
    learner = gum.BNLearner(str(tmp_path / "rows.csv"), start, ["?"])
    learner.useSmoothingPrior(1)
    learner.useEMWithRateCriterion(1e-9, 0.0)
    learner.EMsetMaxIter(1)
    theirs = learner.learnParameters(start)
    ours = net.fit(rows, prior=1, max_iter=1)
    for name in "Burglary", "JohnCalls", "MaryCalls":
        assert ours.table(name) == pytest.approx(theirs.cpt(name).toarray(), abs=1e-6)


def test_em_and_gradient_ascent_reach_the_same_peak(blank):
    net = bn.examples.everyday()
    rows = blank(net.sample(2000), 0.3)
    em, ascent = (net.fit(rows, method=method, tol=1e-11) for method in ("em", "gradient"))
    assert em.report.converged and ascent.report.converged
    assert em.report.objective == pytest.approx(ascent.report.objective, abs=1e-4)
    assert distance(em, ascent) < 1e-3
    assert em.table("transport").min() > 0  # the starting model has zeros
    assert em.report.details["log_likelihood"] == pytest.approx(em.log_likelihood(rows).sum())
    assert np.diff(em.report.trace).min() >= 0


@pytest.mark.parametrize("options", [{}, {"restarts": 1}, {"method": "gradient"}])
def test_a_hidden_class_is_recovered_from_a_symmetric_start(latent_classes, options):
    rows = latent_classes().sample(10_000).drop("class")
    fitted = latent_classes(0.5, 0.5).fit(rows, **options)
    assert sorted(fitted.table("class")) == pytest.approx([0.2, 0.8], abs=0.015)
    assert fitted.table("a").max(axis=1) == pytest.approx([0.95, 0.95], abs=0.02)
    assert "'class'" in fitted.report.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_hidden_states_keep_the_meaning_that_the_start_gave_them(latent_classes, seed):
    rows = latent_classes().sample(3000).drop("class")
    fitted = latent_classes(0.6, 0.5).fit(rows, seed=seed)
    assert fitted.table("class") == pytest.approx([0.8, 0.2], abs=0.03)


def test_a_hidden_variable_can_be_declared_by_its_number_of_states(latent_classes):
    rows = latent_classes().sample(3000).drop("class")
    flat = bn.Network(bn.Table(name, [0, 1], [0.5, 0.5]) for name in "abcd")
    fitted = flat.with_hidden("h", 2, list("abcd")).fit(rows)
    assert sorted(fitted.table("h")) == pytest.approx([0.2, 0.8], abs=0.03)


def test_a_chain_of_forty_hidden_nodes_costs_its_width():
    sticky = [[0.9, 0.1], [0.1, 0.9]]
    net = bn.Network(
        [bn.Table("h0", [0, 1], [0.5, 0.5])]
        + [bn.Table(f"h{i}", [0, 1], sticky, [f"h{i - 1}"]) for i in range(1, 40)]
        + [bn.Table(f"x{i}", [0, 1], sticky, [f"h{i}"]) for i in range(40)]
    )
    rows = net.sample(1000).select(f"x{i}" for i in range(40))
    assert net.fit(rows, restarts=1).log_likelihood(rows).sum() > net.log_likelihood(rows).sum()


def test_forty_five_parents_are_refused_for_a_table_and_a_softmax_but_not_a_noisy_or():
    names = [f"p{i}" for i in range(45)]
    roots = [bn.Table(name, [0, 1], [0.96, 0.04]) for name in names]
    strengths = np.linspace(0.1, 0.9, 45)
    rows = bn.Network([*roots, bn.NoisyOr("y", [0, 1], strengths, names, 0.1)]).sample(10_000)
    with pytest.raises(bn.TooLarge, match="'y' would have 70,368,744,177,664 entries"):
        count_tables(Cases(discover(rows)).counter, [()] * 45 + [range(45)], None)
    with pytest.raises(bn.TooLarge, match="'y'"):
        bn.Network([*roots, bn.Softmax("y", [0, 1], np.zeros((45, 2, 2)), names)]).table("y")
    for method in "em", "gradient":
        start = bn.Network([*roots, bn.NoisyOr("y", [0, 1], [0.5] * 45, names)])
        found = start.fit(rows, method=method).distribution("y")
        off, on = np.transpose(found.strengths)
        assert not off.any() and abs(on - strengths).mean() < 0.05
        assert found.leak == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("method", ["auto", "gradient"])
def test_a_softmax_node_is_logistic_regression(method, tmp_path):
    rng = np.random.default_rng(0)
    roots = [bn.Table(name, [0, 1, 2], [0.2, 0.3, 0.5]) for name in "ab"]
    truth, start = (
        bn.Network([*roots, bn.Softmax("y", [0, 1, 2], weights, ["a", "b"])])
        for weights in (rng.normal(size=(2, 3, 3)), np.zeros((2, 3, 3)))
    )
    rows = truth.sample(2000)
    fitted = start.fit(rows, method=method, prior={"y": 1.0}, tol=1e-12)
    design = np.hstack([np.ones((2000, 1)), *(np.eye(3)[rows[name]] for name in "ab")])
    peer = LogisticRegression(fit_intercept=False, tol=1e-10, max_iter=1000).fit(design, rows["y"])
    ours = fitted.predict_proba(rows, "y").to_numpy()
    np.testing.assert_allclose(ours, peer.predict_proba(design), atol=1e-4)
    fitted.save(tmp_path / "net.json")
    assert bn.load(tmp_path / "net.json") == fitted


def test_a_descending_noisy_max_is_the_mirror_image():
    effect, leak = np.array([[1, 0, 0], [0.2, 0.5, 0.3]]), np.array([0.8, 0.15, 0.05])
    root = bn.Table("a", [0, 1], [0.5, 0.5])
    up = bn.Network([root, bn.NoisyMax("y", [0, 1, 2], [effect], ["a"], leak)])
    down = bn.NoisyMax("y", [2, 1, 0], [effect[:, ::-1]], ["a"], leak[::-1], descending=True)
    rows = up.sample(500)
    assert up.replace(down).table("y")[:, ::-1] == pytest.approx(up.table("y"))
    assert up.replace(down).fit(rows).table("y")[:, ::-1] == pytest.approx(up.fit(rows).table("y"))


def test_a_large_tree_is_refitted_through_its_chain(blank):
    names = [f"p{i}" for i in range(13)]
    roots = [bn.Table(name, [0, 1], [0.5, 0.5]) for name in names]

    def net(*leaves):
        tests = [{"test": name, "cases": [[0]]} for name in names[:2]]
        nodes = [*tests, *([1 - p, p] for p in leaves)]
        return bn.Network([*roots, bn.TreeTable("y", [0, 1], nodes, names)])

    fitted = net(0.5, 0.5, 0.5).fit(blank(net(0.1, 0.6, 0.9).sample(4000), 0.1))
    assert fitted.distribution("y").probabilities[:, 1] == pytest.approx([0.1, 0.6, 0.9], abs=0.04)


@pytest.mark.parametrize("gap", [0, None])
@pytest.mark.parametrize("method", ["auto", "gradient"])
def test_rows_that_fixed_tables_rule_out_are_counted(method, gap):
    rows = pl.DataFrame({"a": [0, 0, 0, 1, 1], "b": [1, 1, 0, 1, gap]})
    for net, fixed in (PAIR, "b"), (PAIR.replace(bn.Deterministic("b", [0, 1], [0, 1], "a")), ()):
        with pytest.warns(bn.BeliefnetWarning, match="probability zero"):
            fitted = net.fit(rows, fixed=fixed, method=method)
        assert fitted.distribution("b") == net.distribution("b")
        lost = 2 + (gap == 0 and not fixed)
        assert fitted.report.details["impossible_rows"] == lost
        assert fitted.table("a")[0] == pytest.approx(1.5 / (6 - lost), abs=1e-4)
        json.dumps(fitted.report.to_dict(), allow_nan=False)


def test_a_variable_that_the_data_say_nothing_about_keeps_its_table():
    fitted = PAIR.fit(pl.DataFrame({"a": [0, 1, 1]}))
    assert fitted.distribution("b") == PAIR.distribution("b") and "'b'" in fitted.report.notes[0]


def test_declaring_why_values_are_missing_removes_the_bias():
    levels, near = ["low", "mid", "high"], 0.1 + 0.7 * np.eye(3)
    truth = bn.Network(
        [bn.Table("x", levels, [0.3, 0.3, 0.4])] + [bn.Table(n, levels, near, "x") for n in "ab"]
    )
    rows = truth.sample(20_000)
    kept = np.random.default_rng(1).random(len(rows)) > np.where(rows["x"] == "high", 0.8, 0.1)
    rows = rows.with_columns(x=pl.when(pl.Series(kept)).then("x"))
    start = bn.learn(rows)
    assert start.query("x")["x"]["high"] < 0.35
    declared = start.fit(rows, missing={"x": "x"})
    assert dict(declared.query("x")["x"]) == pytest.approx(dict(truth.query("x")["x"]), abs=0.02)
    assert declared.indicators == {"x": "x observed"}
    gap = pl.DataFrame({"x": [None], "a": [None]}, {"x": pl.String, "a": pl.String})
    assert declared.predict_proba(gap)["x=high"][0] == pytest.approx(0.32 / 0.38, abs=0.03)


def test_chunking_changes_no_table(blank, latent_classes):
    net = latent_classes(0.65, 0.6)
    whole = encode(blank(net.sample(3000), 0.1).drop("class"), net.domain)
    assert distance(fit_network(net, whole), fit_network(net, cut(whole, 0, 700, 2001))) < 1e-9


def test_structural_em_is_near_complete_data_and_beats_filling_in_the_mode(blank):
    net = bn.examples.everyday()
    full, unseen = net.sample(4000), net.sample(4000, seed=1)
    rows = blank(full, 0.4)
    modes = rows.with_columns(pl.all().fill_null(pl.all().drop_nulls().mode().sort().first()))
    best, ours, filled = (bn.learn(t).log_likelihood(unseen).mean() for t in (full, rows, modes))
    assert ours > 1.02 * best and ours > filled


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gradent"}, "did you mean 'gradient'"),
        ({"fixed": "c"}, "unknown variable 'c'"),
        ({"prior": {"c": 1}}, "unknown variable 'c'"),
        ({"prior": {"a": [1, 2, 3]}}, "prior of 'a' has shape"),
        ({"prior": -1}, "negative"),
        ({"restarts": -1}, "restarts"),
        ({"missing": {"a": "c"}}, "unknown variable 'c'"),
        ({"missing": ["a"]}, "missing must map"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        PAIR.fit(pl.DataFrame({"a": [0], "b": [0]}), **options)


def test_a_few_labels_do_not_leave_em_on_the_saddle_of_a_uniform_start(latent_classes):
    truth = latent_classes(0.9, 0.7)
    counted = truth.sample(200_000).drop("class").group_by(pl.all(), maintain_order=True).len("n")
    labelled = pl.DataFrame({"class": ["p", "q"], "n": [1, 1]} | dict.fromkeys("abcd", (0, 1)))
    rows = pl.concat([counted, labelled], how="diagonal_relaxed")
    fitted = latent_classes(0.5, 0.5).fit(rows, weights="n")
    assert fitted.table("a") == pytest.approx(truth.table("a"), abs=0.01)
