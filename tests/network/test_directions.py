import warnings
from itertools import combinations, permutations

import numpy as np
import pytest

import beliefnet as bn
from beliefnet.network.directions import unsettled

NAMES = "abcde"


def colliders(arcs):
    parted = (pair for pair in combinations(range(5), 2) if not {pair, pair[::-1]} & arcs)
    return {(a, b, v) for a, b in parted for v in range(5) if {(a, v), (b, v)} <= arcs}


def equivalent_graphs(arcs):
    turned = (
        frozenset((a, b) if order[a] < order[b] else (b, a) for a, b in arcs)
        for order in permutations(range(5))
    )
    return [graph for graph in set(turned) if colliders(graph) == colliders(arcs)]


def slope(covariance, arcs, cause, target):
    """The effect in a linear model with this graph, by adjusting for the cause's parents."""
    given = [cause, *(a for a, b in arcs if b == cause)]
    return np.linalg.solve(covariance[np.ix_(given, given)], covariance[given, target])[0]


def test_an_edge_is_named_exactly_where_equivalent_graphs_disagree():
    rng, doubts = np.random.default_rng(0), 0
    for _ in range(40):
        weights = np.triu(rng.uniform(0.5, 1, (5, 5)) * (rng.random((5, 5)) < 0.5), 1)
        mixing = np.linalg.inv(np.eye(5) - weights)
        arcs = set(map(tuple, np.argwhere(weights).tolist()))
        slopes = [{NAMES[a]: weights[a, b] for a, b in arcs if b == v} for v in range(5)]
        net = bn.Network(bn.Normal(name, 0, 1, own) for name, own in zip(NAMES, slopes))
        learned = net.with_report(bn.Report("", details={"search": "auto"}))
        graphs = equivalent_graphs(arcs)
        for cause, target in permutations(range(5), 2):
            effects = [slope(mixing.T @ mixing, graph, cause, target) for graph in graphs]
            question = [NAMES[cause]], [NAMES[target]]
            assert bool(unsettled(learned, *question)) == (np.ptp(effects) > 1e-9)
            assert not unsettled(net, *question)
            doubts += np.ptp(effects) > 1e-9
    assert doubts > 100


def test_knowledge_settles_a_direction_and_is_saved(tmp_path):
    copy = [[0.8, 0.2], [0.2, 0.8]]
    roots = [bn.Table(name, [0, 1], [0.5, 0.5]) for name in "ad"]
    chain = [bn.Table("b", [0, 1], copy, ["a"]), bn.Table("c", [0, 1], copy, ["b"])]
    table = bn.Network([*roots, *chain]).sample(500)
    with pytest.warns(bn.BeliefnetWarning, match="did not settle the direction of 'b -- c'"):
        bn.learn(table).query("c", do={"b": 1})
    bn.learn(table, tiers=["a", "b"]).save(tmp_path / "net.json")
    net = bn.load(tmp_path / "net.json")
    assert not unsettled(net, ["b"], ["c"])
    with pytest.warns(bn.BeliefnetWarning, match="kept no path"):
        net.query("d", do={"b": 1})
    with warnings.catch_warnings(action="error"):
        net.query("a", do={"b": 1})
        net.query("c", do={"a": 1})


def test_declared_gaps_and_people_leave_an_open_direction_open():
    pair = [bn.Table("a", [0, 1], [0.5, 0.5]), bn.Table("b", [0, 1], np.eye(2) * 0.6 + 0.2, ["a"])]
    table = bn.Network(pair).sample(200)
    net = bn.learn(table)
    gappy = {"a": table["a"].to_list(), "b": [None] * 40 + table["b"][40:].to_list()}
    declared = net.fit(gappy, missing={"b": ["b"]})
    assert unsettled(declared, ["a"], ["b"]) == [("a", "b")]
    assert not unsettled(declared, ["b"], ["b observed"])
    again = declared.fit(gappy, missing={"b": ["a"]})
    assert again.report.details["directed"] == [["a", "b observed"]]
    people = net.personalise(gappy | {"who": ["p", "q"] * 100}, by="who", strength=5)
    assert ("a", "b") in unsettled(people, ["a"], ["b"])


def test_a_removed_target_is_forgotten_but_settles_nothing():
    rng = np.random.default_rng(0)
    a, b, noise, error = rng.normal(size=(4, 300))
    table = {"a": a, "b": b, "c": a + b + noise, "y": a + error}
    net = bn.learn(table, "y").remove("y")
    assert set(net.parents("c")) == {"a", "b"}
    assert not {"target", "target_log_loss"} & net.report.details.keys()
    assert bn.evaluate(net, table)
    for own in (net, net.fit(table)):
        assert unsettled(own, ["a"], ["c"]) == [("a", "c")]
