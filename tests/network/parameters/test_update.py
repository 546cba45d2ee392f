import numpy as np
import polars as pl
import pytest

import beliefnet as bn

COIN = bn.Network([bn.Table("coin", ["heads", "tails"], [0.5, 0.5])])


def test_one_row_barely_moves_a_heavy_table_with_parents_out_of_order():
    table = np.array([[[0.9, 0.1], [0.7, 0.3]], [[0.5, 0.5], [0.4, 0.6]], [[0.2, 0.8], [0.1, 0.9]]])
    net = bn.Network(
        [
            bn.Table("A", [0, 1], [0.5, 0.5]),
            bn.Table("B", [0, 1, 2], [0.2, 0.3, 0.5]),
            bn.Table("C", [0, 1], table, ["B", "A"], counts=1e4 * table),
        ]
    )
    moved = net.update(pl.DataFrame({"A": [1], "B": [0], "C": [1]})).table("C") - table
    assert moved[0, 1, 1] == pytest.approx(0.7 / 10_001)
    assert np.count_nonzero(moved.round(12)) == 2


def test_updating_after_a_save_equals_fitting_all_at_once(tmp_path):
    net = bn.examples.everyday()
    rows = net.sample(600)
    net.fit(rows[:200]).save(tmp_path / "net.json")
    updated = bn.load(tmp_path / "net.json").update(rows[200:500]).update(rows[500:])
    whole = net.fit(rows)
    for name in net.variables:
        np.testing.assert_allclose(updated.table(name), whole.table(name), atol=1e-12)


def test_a_model_without_counts_weighs_ten_cases_or_its_strength():
    heads = pl.DataFrame({"coin": ["heads"] * 10})
    assert COIN.update(heads).table("coin")[0] == pytest.approx(15 / 20)
    assert COIN.update(heads, strength=90).table("coin")[0] == pytest.approx(55 / 100)
    assert COIN.update(heads, decay=0.5).table("coin")[0] == pytest.approx(12.5 / 15)
    assert COIN.update(heads[:0]) == COIN


def test_decay_leaves_unseen_rows_alone_and_no_probability_at_zero():
    net = bn.examples.burglary()
    quiet = pl.DataFrame({name: ["no"] * 5 for name in net.variables})
    updated = net.update(quiet, decay=0).update(quiet, decay=0)
    assert updated.table("Alarm")[1] == pytest.approx(net.table("Alarm")[1])
    assert 0 < updated.table("Alarm")[0, 0, 1] < 0.01


def test_gaps_are_shared_out(blank):
    net = bn.examples.everyday()
    rows = blank(net.sample(6000), 0.2)
    updated, whole = net.fit(rows[:3000]).update(rows[3000:]), net.fit(rows)
    assert abs(updated.table("enjoyed") - whole.table("enjoyed")).max() < 0.02
    assert updated.distribution("day").counts.sum() == pytest.approx(6001)


def test_new_labels_become_states_of_parents_and_children(tmp_path):
    rows = pl.DataFrame({"colour": ["red", "blue"] * 50, "size": [1, 2] * 50})
    bn.learn(rows).save(tmp_path / "net.json")
    news = pl.DataFrame({"colour": ["green"] * 20 + [None], "size": [3] * 21})
    net = bn.load(tmp_path / "net.json").update(news)
    assert net.states("colour")[-1] == "green" and net.states("size") == (1, 2, 3)
    assert net.query("size", {"colour": "green"})["size"][3] > 0.9
    assert net.query("size", {"colour": "red"})["size"][1] > 0.95
    assert min(net.table(name).min() for name in net.variables) > 0


def test_a_new_label_among_declared_states_is_pointed_out():
    with pytest.warns(bn.BeliefnetWarning, match="'coin' has gained .* 'edge'"):
        net = COIN.update(pl.DataFrame({"coin": ["edge"]}))
    assert net.states("coin") == ("heads", "tails", "edge")


def test_compact_nodes_remember_their_data(tmp_path):
    net = bn.Network(
        [
            bn.Table("a", [0, 1], [0.5, 0.5]),
            bn.NoisyOr("or", [0, 1], [0.7], ["a"], 0.1),
            bn.Softmax("soft", [0, 1], [[[1, 0], [0, 1]]], ["a"]),
        ]
    )
    net.fit(net.sample(5000)).save(tmp_path / "net.json")
    heavy, row = bn.load(tmp_path / "net.json"), pl.DataFrame({"a": [1], "or": [0], "soft": [0]})
    for name in "or", "soft":
        light, moved = (m.update(row).table(name)[1, 0] - m.table(name)[1, 0] for m in (net, heavy))
        assert 0 < moved < 1e-3 and light > 0.03


@pytest.mark.parametrize("bad", [{"decay": 1.5}, {"decay": "x"}, {"strength": 0}])
def test_bad_options_are_named(bad):
    with pytest.raises(bn.BeliefnetError, match=next(iter(bad))):
        COIN.update(pl.DataFrame({"coin": ["heads"]}), **bad)


def test_whole_numbers_that_gaps_have_made_floats():
    import pandas as pd

    net = bn.Network([bn.Table.from_counts("n", bn.Variable("n", [0, 1], learned=True), [2, 2])])
    same = net.update(pd.DataFrame({"n": [1, None, 1]}))
    assert same.table("n") == pytest.approx([1 / 3, 2 / 3], abs=1e-5)
    assert repr(net.update(pd.DataFrame({"n": [7, None, 1]})).states("n")) == "(0, 1, 7)"


def test_the_command_with_nothing_to_learn(cli, tmp_path):
    net = bn.Network([bn.Table("a", ["x", "y"], [0.5, 0.5])])
    net.save(tmp_path / "a.json")
    (tmp_path / "a.csv").write_text("a\nx\n")
    outcome = cli("fit", tmp_path / "a.json", tmp_path / "a.csv", "--update", "--fixed", "a")
    assert (outcome.status, "change nothing" in outcome.out) == (0, True)
