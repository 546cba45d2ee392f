import json
import pickle
import sys
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import beliefnet as bn

learn = bn.DecisionTree.learn


@pytest.fixture(scope="module")
def noisy():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((3000, 3)), columns=["a", "b", "c"])
    frame["colour"] = rng.choice(["red", "green", "blue", "grey"], 3000)
    concept = (frame.a > 0.3) & frame.colour.isin(["red", "blue"])
    return frame.assign(y=concept ^ (rng.random(3000) < 0.05))


def test_restaurant_root_is_patrons(shared, cli):
    outcome = cli("tree", shared / "tables/restaurant.csv", "--no-header")
    assert "test column_5, gain 0.541 bits" in outcome.out.splitlines()[1]
    assert "column_5 = Some: Yes" in outcome.out


def test_car_is_within_a_point_of_scikit_learn(shared):
    """Its best on these folds is 0.978; a branch for every state gives far less."""
    table = bn.Source(shared / "tables/car.data", header=False)
    assert bn.cross_validate(learn, table, "column_7", folds=10).accuracy > 0.968


def test_pruning_leaves_the_concept(noisy):
    tree = learn(noisy, "y")
    assert (tree.leaves, tree.depth) == (3, 2)
    assert learn(noisy, "y", prune=False).leaves > 100
    (rule,) = (rule for rule in tree.rules() if rule.prediction is True)
    assert str(rule).startswith("if colour in {blue, red} and a >= 0.")
    assert float(rule.conditions[1].split()[-1]) == pytest.approx(0.3, abs=0.005)
    assert learn(noisy[["b", "c", "y"]], "y").leaves == 1


def test_thresholds_agree_with_scikit_learn(noisy):
    frame = noisy.drop(columns="colour").head(21)  # too few thresholds for a handicap
    peer = (
        DecisionTreeClassifier(criterion="entropy", max_depth=1)
        .fit(frame[["a", "b", "c"]], frame.y)
        .tree_
    )
    root = learn(frame, "y", prune=False).root
    after = peer.impurity[1:] @ peer.n_node_samples[1:] / 21
    assert root.gain == pytest.approx(peer.impurity[0] - after)


def test_gain_ratio_resists_many_states():
    frame = pl.DataFrame(
        {"day": [f"d{i // 2}" for i in range(40)], "y": [i < 20 for i in range(40)]}
    )
    frame = frame.with_columns(
        good=pl.Series([i < 19 for i in range(40)]), poor=pl.Series([i % 2 > 0 for i in range(40)])
    )
    options = {"splits": "multiway", "prune": False}
    assert learn(frame, "y", **options).root.column == "day"
    assert learn(frame, "y", criterion="gain-ratio", **options).root.column == "good"


@pytest.mark.parametrize(
    "low, high",
    [(1.0, np.nextafter(1.0, 2)), (-1e308, 1e308), (0.5, np.inf), (-np.inf, 0.5), (1e-320, 2e-320)],
)
def test_a_threshold_separates_any_two_numbers(low, high, tmp_path):
    frame = pl.DataFrame({"x": [low, high] * 10, "y": ["low", "high"] * 10})
    learn(frame, "y").save(tmp_path / "tree.json")
    assert bn.load(tmp_path / "tree.json").predict(frame)["y"].to_list() == frame["y"].to_list()


def test_dates_and_numbers_in_a_file(tmp_path):
    days = [date(2024, 1, 1) + timedelta(i) for i in range(100)]
    frame = pl.DataFrame({"day": days * 2, "dose": [1, 5] * 50 + [5, 1] * 50})
    frame = frame.with_columns(y=(pl.col("day") >= date(2024, 3, 1)) & (pl.col("dose") > 2))
    frame.write_csv(tmp_path / "log.csv")
    tree = learn(tmp_path / "log.csv", "y")
    assert {"day >= 2024-03-01", "dose >= 3"} == {
        node.branch for node in tree.nodes() if ">=" in node.branch
    }
    new = pl.DataFrame({"day": ["2025-01-01"] * 3, "dose": ["2", "4.5", "lots"]})
    with pytest.warns(bn.BeliefnetWarning, match="'dose'.*'lots' in 1 row"):
        assert tree.predict_proba(new).to_numpy()[:, 1] == pytest.approx([0, 1, 0.5], abs=0.03)


def test_pandas_keeps_its_index_and_labels(noisy):
    tree, rows = learn(noisy, "y"), noisy.iloc[[7, 3]]
    answer = tree.predict_proba(rows)
    assert list(answer.columns) == ["y=False", "y=True"] and list(answer.index) == [7, 3]
    assert tree.predict(rows).y.dtype == bool
    assert tree.predict_proba(noisy.head(0)).shape == (0, 2)
    assert tree.log_likelihood(rows) == pytest.approx(np.log(answer.to_numpy()[[0, 1], rows.y * 1]))
    assert pickle.loads(pickle.dumps(tree)) == tree


def test_unseen_labels_and_absent_columns_are_gaps(noisy):
    tree = learn(noisy, "y")
    expected = tree.predict_proba(pl.DataFrame({"a": [0.9], "colour": [None]}))
    with pytest.warns(bn.BeliefnetWarning, match="'colour'.*'pink'"):
        assert tree.predict_proba(pl.DataFrame({"a": [0.9], "colour": ["pink"]})).equals(expected)
    with pytest.warns(bn.BeliefnetWarning, match="lacks 'colour'"):
        assert tree.predict_proba(pl.DataFrame({"a": [0.9]})).equals(expected)
    with pytest.raises(bn.DataError, match="none of the columns"):
        tree.predict_proba(pl.DataFrame({"z": [1]}))


def test_a_state_that_a_node_never_saw_follows_its_like():
    rows = [("in", "tiny", "no")] * 10 + [("in", "big", "yes")] * 30
    rows += [("out", size, "other") for size in ("tiny", "small", "big")] * 40
    rows += [("far", "small", "no")] * 10 + [("far", "big", "other")] * 10
    tree = learn(pl.DataFrame(rows, ["where", "size", "y"], orient="row"), "y", splits="multiway")
    assert tree.predict(pl.DataFrame({"where": ["in"], "size": ["small"]}))["y"][0] == "no"


def test_weights_count_rows(noisy):
    counts = np.random.default_rng(0).integers(0, 3, len(noisy))
    repeated = learn(noisy.loc[noisy.index.repeat(counts)], "y")
    assert learn(noisy.assign(n=counts), "y", weights="n") == repeated


def test_a_deep_tree_needs_no_recursion(tmp_path):
    count = sys.getrecursionlimit() + 200
    frame = pl.DataFrame({"x": np.arange(count) + 0.5, "y": np.arange(count) % 2})
    learn(frame, "y", prune=False).save(tmp_path / "deep.json")
    tree = bn.load(tmp_path / "deep.json")
    assert tree.depth == count - 1 and len(tree.rules()) == count
    assert "shown to depth" in str(tree)
    assert tree.predict(frame)["y"].equals(frame["y"])


@pytest.mark.parametrize(
    "field, value", [("column", 9), ("branches", 3), ("routes", 2), ("routes", -1), ("gain", [1])]
)
def test_a_damaged_file_is_refused(noisy, tmp_path, field, value):
    learn(noisy, "y").save(path := tmp_path / "tree.json")
    document = json.loads(path.read_text())
    document["nodes"][field][0] = value
    path.write_text(json.dumps(document))
    with pytest.raises(bn.BeliefnetError, match=r"tree\.json"):
        bn.load(path)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"target": "colur"}, "did you mean 'colour'"),
        ({"criterion": "gainratio"}, "did you mean 'gain-ratio'"),
        ({"min_leaf": 0}, "min_leaf"),
        ({"max_depth": -1}, "max_depth"),
        ({"ignore": ["y"]}, "is the target"),
        ({"weights": np.zeros(3000)}, "no row"),
    ],
)
def test_mistakes_are_named(noisy, options, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        learn(noisy, **{"target": "y"} | options)


def test_command_saves_a_tree_that_predicts(noisy, tmp_path, cli):
    noisy.to_csv(data := tmp_path / "data.csv", index=False)
    outcome = cli("tree", data, "--target", "Y", "-o", model := tmp_path / "tree.json", "--json")
    assert json.loads(outcome.out)["leaves"] == 3 and "pruned from" in outcome.err
    assert cli("predict", model, data, "-o", tmp_path / "out.csv").status == 0
    expected = bn.load(model).predict_proba(noisy).to_numpy()
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").iloc[:, -2:], expected, atol=1e-6)
    assert cli("tree", data, "--rules").out.count("if colour in") == 3


def test_noisy_classes_get_a_small_tree():
    rows = bn.examples.everyday().sample(3000)
    tree = bn.DecisionTree.learn(rows, "transport")
    assert {node.column for node in tree.nodes()} == {"has_car", "weather", None}
    random = np.random.default_rng(0)
    noise = pl.DataFrame(random.random((2000, 10))).with_columns(y=random.integers(0, 10, 2000))
    assert bn.DecisionTree.learn(noise, "y").leaves == 1


def test_consecutive_numbers_are_used_if_alone_and_else_pointed_out():
    x = np.arange(100)
    assert bn.DecisionTree.learn({"x": x, "y": x > 40}, "y").root.column == "x"
    with pytest.warns(bn.BeliefnetWarning, match="'x' is more than a row number"):
        bn.DecisionTree.learn({"x": x, "z": x % 2, "y": x > 40}, "y")


@pytest.mark.parametrize("name", ["year", "Year_start", "age"])
def test_years_that_count_up_are_no_row_numbers(name):
    years = np.arange(1950, 2010)
    tree = bn.DecisionTree.learn({name: years, "z": years % 2, "y": years > 1980}, "y")
    assert str(tree.rules()[0]).startswith(f"if {name} < 1980.5 then y = False")


@pytest.mark.parametrize("name", ["rownames", "Unnamed: 0"])
def test_a_saved_index_with_holes_does_not_give_the_class_away(name):
    index = np.arange(60) * 7
    tree = bn.DecisionTree.learn({name: index, "z": index % 2, "y": index > 200}, "y")
    assert tree.variables == ("z", "y")


def test_whole_numbers_in_text_are_left_out_with_the_remedy():
    table = {"pay": [str(n * n) for n in range(60)], "z": [0, 1] * 30, "y": np.arange(60) > 30}
    assert "numeric= or bins= makes it" in bn.DecisionTree.learn(table, "y").report.notes[0]
    assert bn.DecisionTree.learn(table, "y", numeric=["pay"]).root.column == "pay"


def test_whole_numbers_that_floats_cannot_tell_apart():
    steps = np.arange(80) % 4
    table = pl.DataFrame({"code": 2**60 + steps, "y": steps > 1})
    assert bn.DecisionTree.learn(table, "y").predict(table)["y"].equals(table["y"])
