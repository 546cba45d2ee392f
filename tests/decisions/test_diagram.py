"""Writing a diagram, its mistakes, its command and its pictures."""

import json
import pickle
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from decision_examples import Worlds, wildcatter

import beliefnet as bn

COIN = bn.Table("x", [0, 1], [0.5, 0.5])
CHOICE = bn.Decision("d", ["a", "b"])
GAIN = bn.Utility("u", [0, 1], ["d"])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([COIN, bn.Decision("d", ["a"], ["y"])], "unknown parent 'y' of 'd'"),
        ([CHOICE, GAIN, bn.Decision("e", [0], ["u"])], "utility 'u' cannot be a parent"),
        ([COIN, CHOICE, bn.Utility("u", [1, 2], ["x", "d"])], r"need \(2, 2\)"),
        ([bn.Decision("d", [0], ["e"]), bn.Decision("e", [0], ["d"])], "cycle"),
        ([CHOICE, bn.Utility("u", {"a": 1}, ["d"])], "'d=b' of 'u' is missing"),
        ([CHOICE, CHOICE], "appears twice"),
        ([CHOICE, "x"], "not 'x'"),
        ([CHOICE, bn.Normal("n", 0, 1)], "'n' is a number.*bins"),
        ([bn.Network([COIN]), bn.Decision("x", [1, 0])], "the network's states"),
    ],
)
def test_a_faulty_diagram_is_refused(nodes, message):
    with pytest.raises(bn.ModelError, match=message):
        bn.InfluenceDiagram(nodes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.solve({"Result": "open"}), "depends on the decision 'Test'"),
        (lambda d: d.solve({"Fee": "value"}), "is a utility"),
        (lambda d: d.solve({"Oil": set()}), "probability zero"),
        (lambda d: d.solve(likelihood={"Test": [1, 2]}), "is a decision"),
        (lambda d: d.solve(forgeting=True), "did you mean 'forgetting'"),
        (lambda d: d.solve().policy["Dril"], "did you mean 'Drill'"),
        (lambda d: d.solve().policy["Drill"].choose({"Test": "no"}), "depends on 'Result'"),
        (lambda d: d.value_of_information("Result", "Test"), "not 'Result'"),
        (lambda d: bn.InfluenceDiagram([CHOICE]).solve(), "no utility"),
        (lambda d: bn.Utility("u", -1e300), "past"),
    ],
)
def test_a_faulty_question_is_refused(call, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        call(wildcatter())


def test_tables_and_utilities_may_be_keyed_by_label():
    effect = bn.Table("y", [0, 1], {"b": [0.1, 0.9], "a": [0.6, 0.4]}, ["d"])
    gain = bn.Utility("u", {("b", 1): 4, "a": {1: 2, 0: 1}, ("b", 0): -3}, ["d", "y"])
    diagram = bn.InfluenceDiagram([gain, effect, CHOICE])
    assert diagram.table("u").tolist() == [[1, 2], [-3, 4]]
    assert diagram.solve().policy["d"].options() == pytest.approx({"a": 1.4, "b": 3.3})


def test_decisions_follow_the_arcs_and_then_the_listing():
    nodes = [bn.Decision("c", [0], ["y"]), bn.Decision("b", [0]), bn.Decision("a", [0])]
    diagram = bn.InfluenceDiagram([*nodes, bn.Table("y", [0], [[1]], ["b"])])
    assert [decision.name for decision in diagram.decisions] == ["b", "c", "a"]


def test_a_decision_takes_the_place_of_its_namesake_in_a_network():
    net = bn.Network(
        [
            bn.Table("old", [False, True], [0.7, 0.3]),
            bn.Table("drug", [False, True], [[0.9, 0.1], [0.2, 0.8]], ["old"]),
            bn.NoisyOr("ill", [False, True], [0.5, 0.2], ["old", "drug"], leak=0.1),
        ]
    )
    comfort = bn.Utility("comfort", [[0, -10], [1.5, -8.5]], ["drug", "ill"])
    diagram = bn.InfluenceDiagram([net, bn.Decision("drug", [False, True], ["old"]), comfort])
    plan = diagram.solve()
    assert plan.expected_utility == pytest.approx(Worlds(diagram).best(forgetting=False))
    assert plan.policy["drug"].choices.tolist() == [False, True]


def test_a_diagram_may_forget_by_default_and_keeps_that_in_json(tmp_path):
    guess = [bn.Decision("see", [0], ["x"]), bn.Decision("d", [0, 1])]
    nodes = [COIN, *guess, bn.Utility("u", np.eye(2), ["x", "d"])]
    bn.InfluenceDiagram(nodes, forgetting=True).save(tmp_path / "a.json")
    diagram = pickle.loads(pickle.dumps(bn.load(tmp_path / "a.json")))
    assert diagram.solve().expected_utility == 0.5
    assert diagram.solve(forgetting=False).expected_utility == 1
    with pytest.warns(bn.BeliefnetWarning, match="forget"):
        diagram.save(tmp_path / "a.xmlbif")


def test_the_commands(cli, tmp_path):
    model, table, net = tmp_path / "oil.xdsl", tmp_path / "drill.csv", tmp_path / "plan.json"
    wildcatter().save(model)
    assert "expected utility 22.5, the best possible" in cli("decide", model).out
    tested = cli("decide", model, "--given", "Test=yes", "--given", "Result=diffuse", "--json")
    assert json.loads(tested.out)["policy"]["Drill"]["rows"][0]["choice"] == "no"
    assert "32.5" in cli("decide", model, "--information").out
    assert cli("decide", model, "Drill", "-o", table, "--network", net).status == 0
    assert pl.read_csv(table)["Drill"].to_list() == ["yes"] * 5 + ["no"]
    assert "recommend" in cli("decide", net).err
    assert "-70" in cli("show", model, "Profit").out
    assert "save it as .json, .xdsl" in cli("convert", model, tmp_path / "oil.bif").err
    for command in (["query"], ["sample"], ["predict", table], ["evaluate", table], ["fit", table]):
        outcome = cli(command[0], model, *command[1:])
        assert outcome.status == 1
        assert "beliefnet decide" in outcome.err


def test_pictures_keep_text_as_text():
    pytest.importorskip("pygraphviz")
    choice = bn.Decision("<d>", ["a&b", "c"], ["x"])
    diagram = bn.InfluenceDiagram([COIN, choice, bn.Utility("</svg>", [3.5, 1], ["<d>"])])
    assert {"<d>", "</svg>"} <= set(ElementTree.fromstring(bn.draw(diagram).svg()).itertext())
    words = set(ElementTree.fromstring(bn.draw(diagram.solve()).svg()).itertext())
    assert {"a&b", "100%", "3.5"} <= words
