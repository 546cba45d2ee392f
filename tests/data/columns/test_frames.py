"""Columns are found, and filled, whatever their names and types."""

import subprocess
import sys
from datetime import datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import beliefnet as bn
from beliefnet.data.columns.frames import match_columns
from beliefnet.data.encoding import discover, encode


@pytest.mark.parametrize("column", ["has car", "Has-Car", "hasCar", "has.car"])
def test_a_column_matches_up_to_case_and_spacing(column):
    rows = encode({column: ["yes"]}, [bn.Variable("has_car", ["no", "yes"])]).collect()
    assert rows.codes.tolist() == [[1]]


def test_names_that_only_look_alike_do_not_match():
    assert match_columns(["x1_2", "_", "a b"], ["x12", "-", "a b", "a_b"]) == {"a b": "a b"}
    with pytest.raises(bn.DataError, match="spell the column exactly"):
        match_columns(["ab"], ["a b", "a_b"])


@pytest.mark.filterwarnings("error")
def test_a_misspelled_column_is_named():
    variables = [bn.Variable(name, [0, 1]) for name in ("a", "weather", "sensor10")]
    with pytest.raises(bn.DataError, match=r"'weather'.*'wether'"):
        encode({"a": [0], "wether": [1]}, variables)
    with pytest.warns(bn.BeliefnetWarning, match="'weather'.*'weather_id'"):
        encode({"a": [0], "weather_id": [1]}, variables)
    encode({"a": [0], "wether": [1], "weather": [None], "sensor11": [1]}, variables)
    encode({"a": [0], "wether": [1]}, variables, skip=["weather"])


def test_columns_named_by_numbers():
    frame = pd.DataFrame(np.random.default_rng(0).integers(1, 30, (200, 5)))
    found = discover(frame, target=0, ignore=1, weights=2, bins={3: 2.0}, states={4: range(30)})
    assert [(v.name, len(v.states)) for v in found.variables] == [("0", 29), ("3", 2), ("4", 30)]
    assert found.collect().weights.tolist() == frame[2].tolist()
    assert bn.read_table(frame, 0).columns == ["0"]


@pytest.mark.parametrize(
    "values",
    [
        [time(9, 30), time(17)],
        [[1, 2], [3]],
        [timedelta(seconds=90), timedelta(days=1)],
        [b"\x00", b"b"],
        [{"a": 1}, {"a": 2}],
    ],
)
def test_impute_keeps_any_type(values):
    full = pl.DataFrame({"x": values * 20, "y": [0, 1] * 20})
    net = bn.learn(full)
    gappy = pl.DataFrame({"x": [None, None, *values * 19], "y": full["y"]})
    assert net.impute(gappy).equals(full)
    assert net.impute(gappy).schema == full.schema
    frame = pd.DataFrame(gappy.to_dict(as_series=False))
    assert bn.learn(frame).impute(frame)["x"].tolist() == values * 20
    other = bn.learn(full.select("y"))
    assert other.impute(gappy).equals(gappy)


def test_times_at_an_offset_from_utc():
    india = timezone(timedelta(hours=5, minutes=30))
    moments = [datetime(2024, 1, 1, 10, tzinfo=india) + timedelta(hours=i) for i in range(40)]
    arrow = pa.table({"x": [*moments, None]})
    frames = arrow.to_pandas(), arrow.to_pandas(types_mapper=pd.ArrowDtype)
    for table in arrow, arrow.to_pydict(), *frames:
        assert bn.read_table(table)["x"].dt.epoch("s")[0] == moments[0].timestamp()
        net = bn.learn(table)
        assert len(net.impute(table)) == 41
    for frame in frames:
        filled = net.impute(frame)["x"]
        assert (filled.dtype, filled[:40].tolist()) == (frame["x"].dtype, moments)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, processes are spawned")
def test_a_forked_child_works_or_names_spawn():
    script = """
import multiprocessing, polars, beliefnet as bn
def job():
    try:
        return len(bn.learn(bn.examples.everyday_table()).arcs) > 0
    except bn.BeliefnetError as error:
        return "spawn" if "spawn" in str(error) else error
def forked():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(job).get(240)
before = forked()
polars.read_csv(b"a\\n1\\n").group_by("a").len()
print(before, forked(), job(), forked())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["True", "spawn", "True", "spawn"]
