"""Trees that ask whether a value is missing, or is a word among numbers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import beliefnet as bn

learn = bn.DecisionTree.learn


def asks_about_gaps(tree):
    return any("missing" in node.branch for node in tree.nodes())


def chances(tree, **columns):
    return tree.predict_proba(pl.DataFrame(columns)).to_numpy()[:, 1]


@pytest.mark.kernels
@pytest.mark.parametrize("kind", ["number", "few numbers", "label", "one label", "date"])
@pytest.mark.parametrize("options", [{}, {"criterion": "gain-ratio", "splits": "multiway"}])
def test_a_gap_that_gives_the_class_is_tested(kind, options, tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random(1500) < 0.4
    values = {
        "number": rng.normal(size=1500),
        "few numbers": rng.integers(1, 4, 1500),
        "label": rng.choice(["a", "b", "c"], 1500),
        "one label": ["ticked"] * 1500,
        "date": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 300, 1500), "D"),
    }
    gap = rng.random(1500) < np.where(y, 0.95, 0.05)
    frame = pd.DataFrame({"lab": pd.Series(values[kind]).mask(gap), "z": rng.random(1500), "y": y})
    learn(frame, "y", **options).save(tmp_path / "tree.json")
    tree = bn.load(tmp_path / "tree.json")
    assert {rule.conditions for rule in tree.rules()} == {
        ("lab is missing",),
        ("lab is not missing",),
    }
    wanted = np.where(gap, y[gap].mean(), y[~gap].mean())
    assert tree.predict_proba(frame)["y=True"].to_numpy() == pytest.approx(wanted, abs=0.002)
    assert "|  lab is missing: True" in str(tree)


def test_the_picture_names_the_gap():
    frame = pl.DataFrame({"lab": [None, 1.5] * 20, "y": [True, False] * 20})
    assert "is missing" in learn(frame, "y")._repr_svg_()


def test_a_gap_may_mean_opposite_things_in_two_groups():
    rng = np.random.default_rng(1)
    ward, gap = rng.random((2, 3000)) < 0.5
    lab = np.where(gap, np.nan, rng.normal(size=3000))
    y = rng.random(3000) < np.where(ward, np.where(gap, 0.6, 1), np.where(gap, 0.4, 0))
    tree = learn({"ward": ward, "lab": lab, "y": y}, "y")
    found = chances(tree, ward=[True, True, False, False], lab=[None, 0.0, None, 0.0])
    assert found == pytest.approx([0.6, 1, 0.4, 0], abs=0.04)


def test_a_gap_is_tested_before_the_value_and_an_absent_column_is_not_a_gap():
    rng = np.random.default_rng(2)
    lab, z, gap = rng.normal(size=4000), rng.random(4000) < 0.5, rng.random(4000) < 0.1
    y = np.where(gap, rng.random(4000) < 0.9, lab > 0) & z
    tree = learn({"lab": np.where(gap, np.nan, lab), "z": z, "y": y}, "y")
    assert chances(tree, lab=[None, -1, 1], z=[True] * 3) == pytest.approx([0.9, 0, 1], abs=0.04)
    assert sum("lab is missing" in rule.conditions for rule in tree.rules()) == 1
    with pytest.warns(bn.BeliefnetWarning, match="lacks 'lab'"):
        assert chances(tree, z=[True]) == pytest.approx(y[z].mean(), abs=0.01)


@pytest.mark.parametrize("values", [["a", "b"], [0.5, 1.5]])
def test_a_value_that_the_tree_cannot_read_is_not_missing(values):
    tree = learn({"lab": [*values, None] * 20, "y": [0, 0, 1] * 20}, "y")
    with pytest.warns(bn.BeliefnetWarning, match="'pink'"):
        assert chances(tree, lab=["pink", "?", None]) == pytest.approx([0, 1, 1], abs=0.04)


@pytest.mark.parametrize("together", [False, True])
def test_gaps_that_fall_at_random_are_not_tested_even_unpruned(together):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(1500, 5))
        y = (x[:, 0] + x[:, 1] + rng.normal(0, 0.5, 1500)).round().clip(-1, seed % 2)
        gaps = rng.random((1500, 1 if together else 5)) < 0.25
        frame = pd.DataFrame(np.where(gaps, np.nan, x)).assign(y=y)
        assert not asks_about_gaps(learn(frame, "y", prune=False))


@pytest.mark.parametrize("share", [0.05, 0.7])
def test_a_word_among_numbers_is_a_value_of_its_own(share, tmp_path):
    rng = np.random.default_rng(0)
    days = rng.integers(1, 400, 4000)
    kind = rng.choice(3, 4000, p=[0.9 - share, share, 0.1])  # a number, the word, a gap
    chance = np.choose(kind, [np.where(days < 100, 0.5, 0.05), 0.9, 0.6])
    text = [(str(d), "never", None)[k] for d, k in zip(days, kind)]
    frame = pl.DataFrame({"days": text, "y": rng.binomial(1, chance)})
    frame.write_csv(tmp_path / "t.csv")
    tree = learn(tmp_path / "t.csv", "y")
    assert tree == learn(frame, "y")
    tree.save(tmp_path / "tree.json")
    found = chances(bn.load(tmp_path / "tree.json"), days=["never", "20", "300", None])
    assert found == pytest.approx([0.9, 0.5, 0.05, 0.6], abs=0.06)
    assert chances(tree, days=[20, 300]) == pytest.approx(found[1:3])
    assert ("days = never",) in [rule.conditions for rule in tree.rules()]
    assert "days is a number" in str(tree)


def test_a_tree_shaped_table_keeps_a_word_apart_from_the_last_bin():
    rng = np.random.default_rng(0)
    days, never, z = rng.integers(1, 400, 4000), rng.random(4000) < 0.3, rng.random(4000) < 0.5
    y = rng.binomial(1, np.where(z & (never | (days < 200)), 0.9, 0.1))
    frame = {"days": np.where(never, "never", days.astype(str)), "z": z, "y": y}
    net = bn.learn(frame, tables="tree", bins={"days": [100, 200]}, order=["days", "z", "y"])
    assert net.distribution("y").kind == "tree"
    found = net.predict_proba(pl.DataFrame({"days": ["50", "300", "never"], "z": True}), "y")
    assert found["y=1"].to_list() == pytest.approx([0.9, 0.1, 0.9], abs=0.04)


@pytest.mark.parametrize("values", [["$5", "$10", "$20"], ["5%", "10%", "20%"], ["5", "10", "no"]])
def test_a_few_numbers_in_text_are_read_in_prediction_as_in_learning(values, tmp_path):
    path = tmp_path / "t.csv"
    pl.DataFrame({"x": values * 20, "y": ["a", "b", "c"] * 20}).write_csv(path)
    assert learn(path, "y").predict(path)["y"].to_list() == ["a", "b", "c"] * 20
