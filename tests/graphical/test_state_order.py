"""Where the order of states carries meaning, labels that say otherwise are right or refused."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest

import beliefnet as bn

NO_YES, YES_NO = ["no", "yes"], ["yes", "no"]
BACKWARDS = [
    YES_NO,
    [True, False],
    [1, 0],
    ["TRUE", "FALSE"],
    ["Y", "N"],
    ["present", "absent"],
    ["smoker", "non-smoker"],
    ["rain", "no_rain"],
]


def root(name, states):
    return bn.Table(name, states, np.full(len(states), 1 / len(states)))


def reloaded(net, tmp_path):
    net.save(tmp_path / "net.json")
    return bn.load(tmp_path / "net.json")


@pytest.mark.parametrize("states", BACKWARDS, ids=str)
def test_one_strength_for_a_parent_that_is_on_first_is_refused_and_a_label_works(states, tmp_path):
    on, off = states
    with pytest.raises(bn.ModelError, match="by label"):
        bn.Network([root("x", states), bn.NoisyOr("y", NO_YES, [0.8], ["x"])])
    for strengths in [{on: 0.8}], {"x": {on: 0.8}}, [{off: 0, on: 0.8}], [[0.8, 0]]:
        net = bn.Network([root("x", states), bn.NoisyOr("y", NO_YES, strengths, ["x"], 0.5)])
        assert net.table("y")[:, 1] == pytest.approx([0.9, 0.5])
        assert reloaded(net, tmp_path) == net


@pytest.mark.parametrize(
    "states", [NO_YES, [0, 1], [1, 2], ["m", "f"], ["ok", "broken"], ["none", "not much"]], ids=str
)
def test_other_labels_go_by_position(states):
    net = bn.Network([root("x", states), bn.NoisyOr("y", states, [0.8], ["x"])])
    assert net.table("y")[:, 1] == pytest.approx([0, 0.8])


def test_a_pandas_series_goes_by_its_labels():
    roots = [root("a", NO_YES), root("b", NO_YES)]
    for strengths in pd.Series({"b": 0.3, "a": 0.6}), [pd.Series({"yes": 0.6, "no": 0}), 0.3]:
        net = bn.Network([*roots, bn.NoisyOr("y", NO_YES, strengths, ["a", "b"])])
        assert net.table("y")[1, 0, 1] == pytest.approx(0.6)


def test_strengths_by_name_follow_the_parents_and_are_checked():
    roots = [root("a", NO_YES), root("b", ["p", "q", "r"])]
    strengths = {"b": {"r": 0.3, "p": 0.1}, "a": 0.6}
    alone = bn.NoisyOr("y", NO_YES, strengths, ["a", "b"])
    for item in alone, bn.Distribution.from_dict(alone.to_dict()):
        found = bn.Network([*roots, item]).distribution("y").strengths
        assert [part.tolist() for part in found] == [[0, 0.6], [0.1, 0, 0.3]]
    with pytest.raises(bn.BeliefnetError, match="unknown state 's' of 'b'"):
        bn.Network([*roots, bn.NoisyOr("y", NO_YES, [0.6, {"s": 1}], ["a", "b"])])
    with pytest.raises(bn.BeliefnetError, match="unknown parent 'c'"):
        bn.NoisyOr("y", NO_YES, {"a": 0.6, "c": 0.1}, ["a", "b"])


@pytest.mark.parametrize("states", BACKWARDS, ids=str)
def test_a_noisy_or_that_is_on_first_must_say_so(states):
    with pytest.raises(bn.ModelError, match="descending=True"):
        bn.NoisyOr("y", states, [0.8], ["x"])


def test_a_descending_noisy_or_is_the_same_model(tmp_path):
    up, down = (
        bn.Network([root("x", NO_YES), bn.NoisyOr("y", states, [0.8], ["x"], 0.1, None, flag)])
        for states, flag in [(NO_YES, None), (YES_NO, True)]
    )
    assert down.table("y")[:, ::-1] == pytest.approx(up.table("y"))
    rows = up.sample(500)
    wanted, found = (reloaded(net.fit(rows), tmp_path).distribution("y") for net in (up, down))
    assert found.leak == pytest.approx(wanted.leak)
    assert found.strengths[0] == pytest.approx(wanted.strengths[0]) and found.strengths[0][0] == 0


def test_noisy_max_levels_and_effects_by_label():
    levels, effect = ["severe", "mild", "none"], {"yes": [0.2, 0.5, 0.3]}
    for states in levels, sorted(levels):
        with pytest.raises(bn.ModelError, match="descending=True"):
            bn.NoisyMax("y", states, [effect], ["x"])
    node = bn.NoisyMax("y", levels, [effect], ["x"], counts=[[0, 0, 9], [2, 5, 3]], descending=True)
    net = bn.Network([root("x", YES_NO), node])
    assert net.table("y") == pytest.approx(np.array([[0.2, 0.5, 0.3], [0, 0, 1]]))
    assert net.distribution("y").counts.tolist() == [[0, 0, 9], [2, 5, 3], [0, 0, 0]]


@pytest.mark.parametrize("function", ["or", "and", "xor", "max", "min"])
@pytest.mark.parametrize("backwards", ["a", "y", "ay", "aby"])
def test_logic_over_states_that_are_true_first(function, backwards, tmp_path):
    states = {name: YES_NO if name in backwards else NO_YES for name in "aby"}

    def network(**how):
        node = bn.Deterministic("y", states["y"], function, ["a", "b"], **how)
        return bn.Network([root("a", states["a"]), root("b", states["b"]), node])

    with pytest.raises(bn.ModelError, match="descending="):
        network()
    net = reloaded(network(descending=backwards == "aby" or list(backwards)), tmp_path)
    for a, b in product([0, 1], repeat=2):
        truth = {"or": a | b, "and": a & b, "xor": a ^ b, "max": a | b, "min": a & b}[function]
        assert net.query("y", {"a": NO_YES[a], "b": NO_YES[b]})["y"]["yes"] == truth


@pytest.mark.parametrize(
    ("function", "parent", "child"),
    [
        ("sum", range(1, 7), range(13)),
        ("sum", [0, 5], range(11)),
        ("max", ["low", "high"], ["low", "mid", "high"]),
        ("min", [1, 2], [0, 1, 2]),
    ],
)
def test_arithmetic_that_contradicts_its_labels_is_refused(function, parent, child):
    roots = [root("a", parent), root("b", parent)]
    with pytest.raises(bn.ModelError, match="nested lists"):
        bn.Network([*roots, bn.Deterministic("y", child, function, ["a", "b"])])
    bn.Network([*roots, bn.Deterministic("y", child, function, ["a", "b"], descending=False)])


def test_two_dice_add_up():
    dice = [root(name, range(1, 7)) for name in "ab"]
    net = bn.Network([*dice, bn.Deterministic("y", range(2, 13), "sum", ["a", "b"])])
    assert net.query("y")["y"][7] == pytest.approx(1 / 6)


def test_an_indicator_that_is_observed_first_is_refused():
    with pytest.raises(bn.ModelError, match=r"order \(missing, observed\)"):
        bn.Network([root("x", NO_YES), root("r", ["observed", "missing"])], indicators={"x": "r"})


def test_states_are_not_reordered_under_a_child_that_stays():
    child = bn.Table("y", NO_YES, [[0.9, 0.1], [0.2, 0.8]], ["x"])
    net = bn.Network([root("x", NO_YES), child])
    with pytest.raises(bn.ModelError, match="'y' would misread"):
        net.replace(root("x", YES_NO))
    assert net.replace(root("x", YES_NO), child).states("x") == ("yes", "no")
    assert net.replace(root("y", YES_NO)).states("y") == ("yes", "no")


def test_files_of_release_0_1_0_still_go_by_position(tmp_path):
    def node(name, kind, parents, states=YES_NO, **rest):
        return {"name": name, "states": states, "kind": kind, "parents": parents, **rest}

    variables = [
        node("x", "table", [], probabilities=[0.2, 0.8]),
        node("or", "noisy-or", ["x"], strengths=[[0, 0.7]], leak=0),
        node("max", "noisy-max", ["x"], effects=[[[1, 0], [0.3, 0.7]]], leak=[1, 0]),
        node("and", "deterministic", ["x", "or"], function="and"),
        node("r", "table", [], ["observed", "missing"], probabilities=[0.5, 0.5]),
    ]
    head = {"format": "beliefnet", "version": 1, "kind": "network", "name": ""}
    document = head | {"variables": variables, "indicators": {"max": "r"}}
    (tmp_path / "old.json").write_text(json.dumps(document))
    net = bn.load(tmp_path / "old.json")
    for model in net, reloaded(net, tmp_path), net.intervene({"x": "no"}):
        answer = model.query(given={"x": "no"})
        assert [answer[name]["no"] for name in ("or", "max", "and")] == pytest.approx([0.7] * 3)


def test_strengths_by_label_serve_every_step_of_a_dynamic_network():
    stay = bn.Table("x", YES_NO, [[0.9, 0.1], [0.2, 0.8]], ["x[t-1]"])
    by_label, listed = (
        bn.DynamicNetwork([root("x", YES_NO), bn.NoisyOr("y", NO_YES, [on], ["x"], 0.1)], [stay])
        for on in ({"yes": 0.8}, [0.8, 0])
    )
    steps = listed.sample(50)
    assert by_label == listed and by_label.fit(steps) == listed.fit(steps)
