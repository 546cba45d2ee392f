import json

import polars as pl
import pytest
from scipy.stats import norm

import beliefnet as bn


@pytest.fixture
def files(tmp_path):
    nodes = [bn.Normal("x", 10, 2), bn.Normal("y", 1, 0.5, {"x": 2})]
    bn.Network([*nodes, bn.Table("kind", ["a", "b"], [0.5, 0.5])]).save(tmp_path / "m.json")
    (tmp_path / "t.csv").write_text("score,x,y,kind\n007,10,21,a\n008,11,,b\n009,10,210,a\n")
    return tmp_path / "m.json", tmp_path / "t.csv"


def table(outcome):
    assert outcome.status == 0, outcome.err
    return pl.read_csv(outcome.out.encode())


def test_a_range_is_evidence(cli, files):
    answer = json.loads(cli("query", files[0], "y", "--given", "x=10..", "--json").out)
    assert answer["marginals"]["y"]["mean"] == pytest.approx(21 + 4 * norm.pdf(0) / 0.5)


def test_a_number_is_predicted_beside_its_own_column(cli, files):
    rows = table(cli("predict", *files, "--target", "y", "--target", "kind", "--interval", 0.9))
    assert rows["y"].to_list() == [21, None, 210]
    assert rows["y_predicted"].to_list() == pytest.approx([21, 23, 21])
    assert rows["y_high"][0] == pytest.approx(norm.ppf(0.95, 21, 0.5))
    assert rows["kind=a"].to_list() == [0.5] * 3
    assert "no record" in cli("predict", *files, "--target", "kind", "--interval", 0.9).err


def test_imputations_are_stacked(cli, files):
    rows = table(cli("predict", *files, "--impute", "--draws", 2, "--keep", "y"))
    assert rows["draw"].to_list() == [1, 1, 1, 2, 2, 2]
    assert rows["y"][1] != rows["y"][4] and rows["y"][0] == rows["y"][3] == 21
    assert "--impute" in cli("predict", *files, "--draws", 2).err


def test_the_strangest_row_comes_first_and_replaces_no_column(cli, files):
    outcome = cli("anomalies", *files, "--top", 1)
    assert outcome.out.splitlines()[1].startswith("3,009,10,210,a,")
    assert table(outcome).select("column_", "expected_").row(0) == ("y", pytest.approx(21))
