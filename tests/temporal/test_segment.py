"""`segment`, in Python and on the command line."""

import io
import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import beliefnet as bn


def test_the_sections_of_the_synthesised_piece_are_found():
    piece = bn.examples.music(seed=1)
    found = bn.segment(piece.drop("section"), restarts=3)
    assert found.segments["first"].to_list() == list(range(0, 64, 8))
    assert len(set(zip(piece["section"], found.path))) == len(found.states) == 4


def test_noise_is_one_stretch():
    found = bn.segment(np.random.default_rng(0).normal(size=300), restarts=3)
    assert found.segments.rows() == [(0, 299, 300, 0, 1.0)]


@pytest.mark.parametrize(
    ("name", "kind", "firsts"),
    [
        ("nile.csv", "gaussian", [1871, 1899]),
        ("earthquakes.txt", "poisson", [0, 5]),
        ("hamilton_rgnp_growth.csv", "gaussian", [0, 9]),
    ],
)
def test_public_series_as_they_are(shared, cli, name, kind, firsts):
    outcome = cli("segment", shared / "sequences" / name, "--states", "auto", "--json")
    document = json.loads(outcome.out)
    assert document["model"]["emission"]["kind"] == kind
    assert [row["first"] for row in document["segments"][:2]] == firsts


def test_shuffled_series_with_dates_and_gaps(cli, tmp_path):
    rng = np.random.default_rng(0)
    level = np.tile(np.repeat([0, 9], 20), 2)
    table = pl.DataFrame(
        {
            "site": ["b"] * 40 + ["a"] * 40,
            "when": [date(2024, 1, 1) + timedelta(day) for day in range(40)] * 2,
            "flow": np.where(np.arange(80) % 10 == 5, np.nan, level + rng.normal(size=80)),
        }
    )[order := rng.permutation(80)]
    table.write_csv(data := tmp_path / "flow.csv")
    steps, model = tmp_path / "steps.csv", tmp_path / "model.json"
    outcome = cli("segment", data, "--sequence", "site", "--steps", steps, "--model", model)
    stretches = pl.read_csv(io.StringIO(outcome.out)).sort("site", "first")
    assert stretches.select("site", "first", "steps", "state").rows() == [
        (site, *row) for site in "ab" for row in (("2024-01-01", 20, 0), ("2024-01-21", 20, 1))
    ]
    rows = pl.read_csv(steps)
    assert rows["state"].to_list() == (level[order] // 9).tolist()
    assert rows["site"].to_list() == table["site"].to_list()
    assert bn.load(model).decode(data).path.tolist() == rows["state"].to_list()


def test_text_is_categorical():
    found = bn.segment({"mood": list("aabab" * 8 + "ccdcd" * 8)}, states=["early", "late"])
    assert found.segments.select("first", "state").rows() == [(0, "early"), (40, "late")]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("t,x\n1,2\n2,3\n", ["--column", "xx"], "did you mean 'x'"),
        ("t,x\n1,2\n2,3.5\n", ["--emission", "poisson"], "3.5 of 'x' at step 1"),
        ("t,x\n1,2\n,3\n", [], "row 2 has no value"),
        ("t,x\n", [], "no rows"),
        ("t,x\n1,2\n2,1.5\n3,oops\n4,2.5\n5,0.5\n", [], "'oops'"),
    ],
)
def test_mistakes_are_named(cli, tmp_path, text, options, message):
    (tmp_path / "data.csv").write_text(text)
    outcome = cli("segment", tmp_path / "data.csv", *options)
    assert outcome.status == 1
    assert message in outcome.err


@pytest.mark.parametrize("unit", [1, 0.1])
def test_rounded_readings_do_not_get_a_state_for_each_value(unit):
    y = (np.random.default_rng(0).normal(size=400) + np.repeat([20, 24], 200)).round() * unit
    found = bn.segment(y, emission="gaussian", restarts=3)
    assert found.segments["first"].to_list() == [0, 200]


def test_the_picture_runs_along_the_time_column():
    dates = pytest.importorskip("matplotlib.dates")
    days = [date(2024, 1, 1) + timedelta(2 * day) for day in range(20)]
    found = bn.segment({"when": days, "x": np.arange(20) // 10 + np.arange(20) / 99}, states=2)
    axes = bn.draw(found).figure().axes[0]
    assert axes.get_xlabel() == "when"
    assert list(axes.lines[0].get_xdata()) == list(dates.date2num(days))


def test_an_empty_column_is_left_out():
    counts = np.random.default_rng(0).poisson(np.repeat([3, 20], 50))
    with pytest.warns(bn.BeliefnetWarning, match="no values: 'spare'"):
        found = bn.segment({"calls": counts, "spare": [None] * 100}, states=2, restarts=1)
    assert (found.columns, found.model.emission.kind) == (("calls",), "poisson")


def two_levels(steps=140):
    return np.random.default_rng(0).normal(np.repeat([0, 6], steps // 2))


@pytest.mark.parametrize("name", ["", "index", "row", "id"])
def test_a_row_number_before_the_year(shared, name):
    nile = pl.read_csv(shared / "sequences/nile.csv").with_row_index(name)
    with pytest.warns(bn.BeliefnetWarning, match="left out"):
        assert bn.segment(nile).segments["first"].to_list() == [1871, 1899]


@pytest.mark.parametrize(("name", "period"), [("day", 7), ("dow", 7), ("second", 60), ("t", 70)])
def test_a_time_that_goes_round_neither_sorts_nor_is_a_reading(name, period):
    with pytest.warns(bn.BeliefnetWarning, match=f"left out '{name}'"):
        found = bn.segment({name: np.arange(140) % period, "x": two_levels()}, restarts=2)
    assert found.segments["first"].to_list() == [0, 70]


def test_a_list_of_frames_is_sorted_by_its_times():
    part = pl.DataFrame({"year": np.arange(1900, 1940), "x": two_levels(40)}).reverse()
    found = bn.segment([part, part], 2, restarts=1)
    assert found.segments["first"].to_list() == [1900, 1920] * 2


def test_months_of_a_table_that_runs_backwards():
    steps = np.arange(60)
    table = pl.DataFrame({"year": 2000 + steps // 12, "^x$": two_levels(60), "*": two_levels(60)})
    assert bn.segment(table.reverse(), 2, restarts=1).segments["steps"].to_list() == [30, 30]


def test_pandas_in_gives_pandas_out():
    series = pd.Series(two_levels(40), index=np.arange(40) * 3, name="x")
    frame = series.to_frame().assign(year=2000 - np.arange(40))
    for given in (series, frame, bn.Source(frame), [frame[:20], frame[20:]]):
        found = bn.segment(given, 2, restarts=1)
        assert isinstance(found.segments, pd.DataFrame)
        assert found.to_frame()["state"].equals((series > 3).astype(int))
        assert isinstance(found[0].to_frame(), pd.DataFrame)
        assert len(found.to_dict()["segments"]) == 2
    assert isinstance(bn.segment(series.to_numpy(), 2, restarts=1).segments, pl.DataFrame)


def test_keys_keep_their_names_unless_the_result_has_them():
    level = np.tile(np.repeat([0, 9], 20), 2) + np.random.default_rng(0).normal(size=80)
    table = pl.DataFrame({"state": ["NY"] * 40 + ["TX"] * 40, "day": [*range(40)] * 2, "y": level})
    found = bn.segment(table, sequence="state", time="day")
    assert found.to_frame().columns[:3] == ["state_", "day", "state"]
    assert found.segments["state_"].to_list() == ["NY", "NY", "TX", "TX"]
