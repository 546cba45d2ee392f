import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from structure_oracles import dataset_of

import beliefnet as bn
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.structure import structural_em
from beliefnet.network.structure.search import SEARCHES
from beliefnet.network.structure.spec import SearchSpec


def with_gaps(table, share, seed=0):
    frame = table.to_pandas()
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def log_loss(net, frame, target):
    probabilities = net.predict_proba(frame, [target]).to_numpy()
    truth = [net.variable(target).code(value) for value in frame[target]]
    return -np.log(probabilities[range(len(frame)), truth]).mean()


def test_the_graph_and_the_numbers_are_recovered(fork, table):
    net = bn.learn(table)
    assert set(net.arcs) == set(fork.arcs)
    assert net.table("C") == pytest.approx(fork.table("C"), abs=0.04)
    assert net.report.objective == bn.score(net, table)
    assert (net.report.rows, net.report.converged) == (4000, True)


def test_a_gap_in_every_row_loses_no_row(fork, table):
    frame = table.to_pandas()
    frame = frame.mask(np.arange(4000)[:, None] % 5 == np.arange(5))
    for name in ("auto", "pc"):
        net = bn.learn(frame, search=name)
        assert set(net.arcs) == set(fork.arcs)
        assert net.distribution("A").counts.sum() == pytest.approx(4001)


def test_chunks_change_neither_the_graph_nor_the_tables_of_structural_em(table):
    spec = SearchSpec.read(with_gaps(table, 0.3), {"search": "hill-climb"})
    codes = spec.cases.dataset.collect().codes
    specs = [
        replace(spec, cases=Cases(dataset_of(codes, [2] * 5, None, c))) for c in ([], [0, 700])
    ]
    first, second = (structural_em.learn_with_gaps(each, None)[0] for each in specs)
    assert first.arcs == second.arcs
    assert first.factor_graph.values == pytest.approx(second.factor_graph.values, abs=1e-9)


def test_a_graph_too_dense_for_em_is_thinned(table, monkeypatch):
    fit_network = structural_em.fit_network

    def with_little_memory(net, *arguments, **options):
        if max(map(len, net.parent_indices)) > 1:
            raise bn.TooLarge("too wide")
        return fit_network(net, *arguments, **options)

    monkeypatch.setattr(structural_em, "fit_network", with_little_memory)
    net = bn.learn(with_gaps(table, 0.05))
    assert max(map(len, net.parent_indices)) == 1
    assert "max_parents was lowered to 1" in str(net.report)


@pytest.mark.parametrize("name", SEARCHES)
def test_tiny_tables(name):
    for columns in (
        {"a": ["x"]},
        {"a": ["x", "y"], "b": ["k", "k"]},
        {"a": ["x", None], "b": [None, 1]},
    ):
        net = bn.learn(pl.DataFrame(columns), "a", search=name)
        assert sum(net.query(["a"])["a"].values()) == pytest.approx(1)


def test_knowledge_and_a_start_shape_the_graph(fork, table):
    assert ("E", "A") in bn.learn(table, required=[("E", "A")]).arcs
    assert {"D", "E"} <= set(bn.learn(table, tiers=[["D", "E"], ["A", "B", "C"]]).parents("C"))
    assert bn.learn(table, candidates={"C": ["A"]}, order=list("ABCDE")).parents("C") == ("A",)
    assert not bn.learn(table, "C", max_parents=0).arcs
    assert set(bn.learn(table, search="hill-climb", start=fork).arcs) == set(fork.arcs)
    assert ("A", "E") not in bn.learn(table, start=[("A", "E")]).arcs


def test_restrictions_may_name_columns_that_are_left_out(fork, table):
    frame = table.with_columns(id=pl.format("case {}", pl.int_range(pl.len())))
    net = bn.learn(
        frame, ignore=["E"], order=frame.columns, start=fork, required=None,
        forbidden=[("id", "A")], candidates={"E": ["A"], "D": ["id", "C"]},
    )  # fmt: skip
    assert set(net.arcs) == {("A", "C"), ("B", "C"), ("C", "D")}


def test_knowledge_may_name_columns_by_their_integer_labels(table):
    frame = table.to_pandas().set_axis(range(5), axis=1)
    net = bn.learn(frame, required=np.array([[4, 0]]), order=frame.columns[::-1])
    assert ("4", "0") in net.arcs
    assert all(parent > child for parent, child in net.arcs)


def test_a_column_that_is_ticked_or_empty_is_no_parent(table):
    frame = table.with_columns(tick=pl.when(pl.col("C") == "yes").then(pl.lit("x")))
    assert all("tick" not in (a.parent, a.child) for a in bn.arc_confidence(frame, 2).arcs)
    assert all("tick" not in arc for arc in bn.learn(frame, "D").arcs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("A", "B")], "forbidden": [("A", "B")]}, "'A' -> 'B' is also forbidden"),
        ({"required": [("A", "B")], "tiers": ["B", "A"]}, "'A' -> 'B' points to an earlier tier"),
        ({"required": [("A", "B")], "candidates": {"B": ["C"]}}, "not among the candidates"),
        ({"required": [("A", "B"), ("B", "A")]}, "cycle: . -> . -> ."),
        ({"required": [("A", "A")]}, "cycle: A -> A"),
        ({"required": [("A", "C"), ("B", "C")], "max_parents": 1}, "give 'C' more parents"),
        ({"required": [("A", "C"), ("B", "C")], "search": "chow-liu"}, "'B' -> 'C' does not fit"),
        ({"required": [("A", "B")], "start": [("B", "A")]}, "starting graph.*cycle"),
        ({"forbidden": [("A", "B")], "start": [("A", "B")]}, "'A' -> 'B' is not allowed"),
        ({"required": ("A", "B")}, r"must be a \(parent, child\) pair"),
        ({"forbidden": [("A", "b")]}, "unknown variable 'b' in a forbidden arc; did you mean 'B'"),
        ({"tiers": [["A"], ["A", "B"]]}, "'A' stands twice"),
        ({"tiers": {"A": 0, "B": 1}}, "must be a list, first to last"),
        ({"order": {"A", "B"}}, "must be a list, first to last"),
        ({"candidates": ["A"]}, "must map a child"),
        ({"required": [("A", "B")], "ignore": ["B"]}, "'B' is in a required arc, but.*left out"),
        ({"start": "net.json"}, "pair, not 'net.json'"),
        ({"search": "pc", "alpha": "0.1"}, "alpha must be a number between 0 and 1"),
        ({"max_parents": -1}, "max_parents must be"),
        ({"search": "hillclimb"}, "did you mean 'hill-climb'"),
        ({"search": "tan"}, "needs a target"),
        ({"search": "pc", "start": []}, "takes no starting graph"),
        ({"alpha": 0.05}, "alpha applies to the search 'pc'"),
        ({"ess": 5}, "ess applies to the score 'bdeu'"),
        ({"weights": np.arange(4000) == 0}, "the 4,000 rows are worth 1 cases"),
        ({"hidden": {"H": (2, ["A", "Z"])}}, "'Z' among the children of a hidden"),
        ({"hidden": {"H": 2}}, "states and children"),
        ({"target": "F"}, "unknown column 'F'"),
    ],
)
def test_mistakes_are_refused_by_name(table, options, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        bn.learn(table, **options)


def test_a_node_with_45_required_parents_is_refused_before_allocating():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (50, 46))).add_prefix("x")
    with pytest.raises(bn.TooLarge, match="'x45' would have 70,368,744,177,664 entries"):
        bn.learn(frame, required=[(f"x{i}", "x45") for i in range(45)])


def test_a_target_among_bins_is_additive_unless_plain_tables_are_asked_for():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 6)), columns=list("abcdef"))
    frame["y"] = frame.sum(axis=1) + rng.normal(size=4000) > 0
    binned, plain = (bn.learn(frame[:1000], "y", bins=4, tables=kind) for kind in ("auto", "full"))
    assert binned.tabular and binned.parents("y") == tuple("abcdef")
    assert all(isinstance(node, bn.Table) for node in plain.distributions)
    assert log_loss(binned, frame[1000:], "y") < log_loss(plain, frame[1000:], "y") < np.log(2)


def test_a_target_gets_an_interaction_that_no_single_arc_reveals():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (3000, 6)), columns=list("abcdef"))
    frame["y"] = frame.a ^ frame.b ^ (rng.random(3000) < 0.1)
    net = bn.learn(frame[:2000], "y")
    ones = net.predict_proba(frame, "y").iloc[:, 1]
    assert ones.groupby([frame.a, frame.b]).std().max() < 0.01  # the other columns hardly matter
    assert log_loss(net, frame[2000:], "y") == pytest.approx(0.325, abs=0.04)
    assert net.report.details["target_log_loss"] == pytest.approx(0.325, abs=0.04)
    assert "a" not in bn.learn(frame, "y", forbidden=[("y", "a"), ("a", "y")]).children("y")


def test_a_partly_known_target_predicts_about_as_well_as_the_true_network(fork, table):
    net, unseen = bn.learn(with_gaps(table, 0.2), "C"), fork.sample(4000, seed=2)
    assert log_loss(net, unseen, "C") < log_loss(fork, unseen, "C") + 0.01


def test_tree_shaped_tables_share_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (3000, 3)), columns=list("abc"))
    frame["y"] = np.where(frame.a, frame.b, frame.c) ^ (rng.random(3000) < 0.1)
    for data in (frame, frame.mask(rng.random(frame.shape) < 0.1)):
        net = bn.learn(data, tables="tree", order=list("abcy"))
        assert isinstance(net.distribution("y"), bn.TreeTable)
        assert net.free_parameters < 3 + 8
        assert net.query(["y"], {"a": 1, "b": 1})["y"][1] == pytest.approx(0.9, abs=0.04)


def test_hidden_variables_and_reasons_for_gaps_are_passed_on(table):
    net = bn.learn(table.drop("C"), hidden={"H": (2, ["A", "D", "E"])}, order=list("ADEB"))
    assert net.children("H") == ("A", "D", "E")
    assert net.parents("E") == ("H",)
    assert abs(np.diff(net.table("D")[:, 0])) > 0.5
    net = bn.learn(with_gaps(table, 0.1), missing={"D": ["D"]})
    assert net.parents(net.indicators["D"]) == ("D",)


def test_the_learn_command(cli, fork, table, tmp_path):
    data, model = tmp_path / "t.csv", tmp_path / "m.json"
    numbers = pl.Series("x, y", np.random.default_rng(0).normal(size=4000))
    table.with_columns(numbers, id=pl.format("row{}", pl.int_range(4000))).write_csv(data)
    outcome = cli("learn", data, "-o", model, "--ignore", "E", "--bins", "auto")
    assert "left out column 'id'" in outcome.err and "binned 'x, y'" in outcome.err
    assert set(bn.load(model).arcs) == set(fork.arcs) - {("C", "E")}
    outcome = cli(
        "learn", data, "-o", model, "--require", 'A,"x, y"', "--bins", "x, y=0,", "--json",
        "--states", "A=yes,no", "--tier", "A,B", "--tier", "C", "--bootstrap", 2,
    )  # fmt: skip
    found, net = json.loads(outcome.out), bn.load(model)
    assert ["A", "x, y"] in found["arcs"] and found["confidence"]["resamples"] == 2
    assert (net.variable("x, y").edges, net.states("A")) == ((0,), ("yes", "no"))
    outcome = cli("learn", data, "--forbid", "A")
    assert (outcome.status, outcome.err) == (1, "error: expected --forbid PARENT,CHILD, not 'A'\n")


def test_adult_with_no_target_beats_naive_bayes(shared):
    net = bn.learn(shared / "tables/adult.data.csv.gz")
    assert log_loss(net, bn.read_table(shared / "tables/adult.test.csv.gz"), "class") < 0.35


def test_a_hidden_variable_does_not_read_an_ignored_column_of_its_name():
    rows = bn.examples.everyday().sample(200).select("weather", "outing", "transport")
    hidden = {"weather": (2, ["outing", "transport"])}
    without = bn.learn(rows.drop("weather"), hidden=hidden)
    assert bn.learn(rows, ignore=["weather"], hidden=hidden) == without
