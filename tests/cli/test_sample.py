import polars as pl
import pytest

import beliefnet as bn


def test_rows_are_drawn_given_evidence(cli, tmp_path):
    bn.examples.burglary().save(tmp_path / "m.json")
    calls = ["--given", "JohnCalls=yes", "--given", "MaryCalls=yes"]
    rows = pl.read_csv(cli("sample", tmp_path / "m.json", "-n", 20_000, *calls).out.encode())
    assert set(rows["JohnCalls"]) == {"yes"}
    assert (rows["Burglary"] == "yes").mean() == pytest.approx(0.284172, abs=0.01)


def test_a_model_of_time_takes_no_evidence(cli, tmp_path):
    bn.LinearGaussian.local_level().save(tmp_path / "m.json")
    assert "for a network" in cli("sample", tmp_path / "m.json", "--given", "y=1").err
