import numpy as np
import pytest
from oracles import full_joint

import beliefnet as bn
from beliefnet.data.encoding import discover
from beliefnet.graphical import tree_table
from beliefnet.network.structure.tree_tables import learn_tree_table

NODES = [
    {"test": "a", "cases": [["x"], ["y"]]},
    [0.9, 0.1],
    {"test": "b", "cases": [["x", "z"]]},
    [0.2, 0.8],
    {"test": "c", "cases": ["z"]},
    [0.0, 1.0],
    [0.7, 0.3],
    {"test": "c", "cases": [["x"]]},
    [0.5, 0.5],
    [0.1, 0.9],
]


def network(nodes=NODES):
    roots = [bn.Table(name, ["x", "y", "z"], [0.3, 0.5, 0.2]) for name in "abcd"]
    return bn.Network([*roots, bn.TreeTable("t", [0, 1], nodes, ["a", "b", "c"])])


def test_the_full_table_follows_the_tests():
    on = network().table("t")[..., 1]
    assert (on[0] == 0.1).all() and (on[1, [0, 2]] == 0.8).all()
    assert on[1, 1].tolist() == [0.3, 0.3, 1.0] and on[2, 0].tolist() == [0.5, 0.9, 0.9]


@pytest.mark.parametrize("dense_entries", [0, 4096])
def test_inference_and_fitting_agree_with_the_full_table(dense_entries, monkeypatch):
    monkeypatch.setattr(tree_table, "_DENSE_ENTRIES", dense_entries)
    net = network()
    expected = full_joint(net)[..., 1].sum(axis=(0, 2, 3))
    assert list(net.query(["b"], given={"t": 1})["b"].values()) == pytest.approx(
        expected / expected.sum()
    )
    fitted = net.fit(net.sample(20_000)).distribution("t")
    np.testing.assert_allclose(fitted.probabilities, net.distribution("t").probabilities, atol=0.03)


def test_sixty_parents_stay_cheap():
    names = [f"p{i}" for i in range(60)]
    nodes = [node for name in names for node in ({"test": name, "cases": [[True]]}, [0.1, 0.9])]
    roots = [bn.Table(name, [False, True], [0.99, 0.01]) for name in names]
    net = bn.Network([*roots, bn.TreeTable("t", [0, 1], [*nodes, [1, 0]], names)])
    answer = net.query(["t"])
    assert answer.exact and answer["t"][1] == pytest.approx(0.9 * (1 - 0.99**60))
    with pytest.raises(bn.TooLarge):
        net.table("t")


def test_it_survives_a_file(tmp_path):
    network().save(tmp_path / "net.json")
    assert bn.load(tmp_path / "net.json") == network()


@pytest.mark.parametrize(
    "nodes, message",
    [
        (NODES[:-1], "ends early"),
        ([*NODES, [0.5, 0.5]], "more nodes"),
        ([{"test": "d", "cases": ["x"]}, [1, 0], [0, 1]], "unknown parent 'd'"),
        ([{"test": "a", "cases": ["w"]}, [1, 0], [0, 1]], "unknown state 'w'"),
        ([{"test": "a", "cases": ["x", "x"]}, [1, 0], [0, 1], [0, 1]], "two cases"),
        ([[0.2, 0.3, 0.5]], "needs 2 probabilities"),
    ],
)
def test_a_wrong_tree_is_refused(nodes, message):
    with pytest.raises(bn.ModelError, match=message):
        network(nodes)


def test_learning_recovers_the_table_and_drops_an_idle_parent():
    net = network()
    learned = learn_tree_table(discover(net.sample(20_000)), 4, [0, 1, 2, 3])
    assert learned.parents == ("a", "b", "c") and len(learned.probabilities) < 27 / 2
    np.testing.assert_allclose(net.replace(learned).table("t"), net.table("t"), atol=0.04)
