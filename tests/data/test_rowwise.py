"""Answers for each row: in Python, and through `predict` and `sample`."""

import io
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.data.encoding import discover

NET = bn.Network(
    [
        bn.Table("Rain", ["no", "yes"], [0.8, 0.2]),
        bn.Table("Wet", [0, 1], [[0.9, 0.1], [0.0, 1.0]], parents=["Rain"]),
        bn.Table("Cold", [False, True], [[0.7, 0.3], [0.4, 0.6]], parents=["Rain"]),
    ]
)
RAIN_IF_WET = 0.2 / (0.2 + 0.8 * 0.1)


@pytest.fixture
def model(tmp_path):
    NET.save(tmp_path / "net.json")
    return tmp_path / "net.json"


def test_prior_counts_follow_the_declared_order():
    net = bn.Network([bn.Table("size", ["small", "medium", "large"], [1 / 3] * 3)])
    fitted = net.fit({"size": ["large", "medium"]}, prior={"size": [100, 1, 1]})
    assert fitted.table("size") == pytest.approx(np.array([100, 2, 2]) / 104)


@pytest.mark.filterwarnings("ignore:BIF has no room")
def test_whole_numbers_with_a_gap_in_every_row_survive_a_bif_file(tmp_path):
    random = np.random.default_rng(0)
    values = ((random.random((600, 1)) < 0.5) ^ (random.random((600, 3)) < 0.1)).astype(float)
    values[np.arange(600), np.arange(600) % 3] = np.nan
    frame = pd.DataFrame(values, columns=["a", "b", "c"])
    net = bn.learn(frame)
    assert (repr(net.states("a")), net.report.rows) == ("(0, 1)", 600)
    assert net.arcs
    net.save(tmp_path / "net.bif")
    again = bn.load(tmp_path / "net.bif").predict_proba(frame, ["a"])
    pd.testing.assert_frame_equal(again, net.predict_proba(frame, ["a"]))


def test_an_unseen_label_is_no_evidence_in_a_table_and_an_error_in_a_query():
    net = bn.learn({"colour": ["red", "blue"] * 20, "ripe": [True, False] * 20})
    with pytest.warns(bn.BeliefnetWarning, match="'colour': 'green' in 1 row"):
        assert net.predict_proba({"colour": ["green"]}, ["ripe"]).row(0) == pytest.approx(
            (0.5, 0.5)
        )
    with pytest.raises(bn.UnknownName, match="green"):
        net.query(given={"colour": "green"})


def test_a_state_named_like_a_gap_survives_sampling():
    drawn = bn.Network([bn.Table("a", ["NA", "x"], [0.5, 0.5])]).sample(50)
    assert bn.learn(drawn).states("a") == ("NA", "x")
    assert bn.read_table(drawn).equals(drawn)
    assert bn.learn(bn.Source(drawn, gaps=["NA"])).states("a") == ("x",)
    assert bn.learn(drawn.to_pandas()).states("a") == ("NA", "x")


def test_pandas_keeps_its_index():
    frame = pd.DataFrame({"Wet": [1.0, np.nan, 0.0]}, index=["a", "b", "a"])
    result = NET.predict_proba(frame, ["Rain"])
    assert result.index.equals(frame.index)
    assert result["Rain=yes"].tolist() == pytest.approx([RAIN_IF_WET, 0.2, 0])
    assert NET.predict_proba(frame[:0], ["Rain"]).shape == (0, 2)


def test_impute_keeps_what_was_there():
    frame = pd.DataFrame(
        {"Rain": pd.Categorical([None, "yes"], ["yes", "no"]), "Wet": [0, np.nan], 7: [[1], [2]]}
    )
    result = NET.impute(frame)
    assert result.to_numpy().tolist() == [["no", 0, [1], False], ["yes", 1, [2], True]]
    assert result.dtypes[:3].equals(frame.dtypes)
    assert frame["Wet"].isna().any()
    filled = NET.impute(pl.DataFrame({"Rain": ["?", "yes"], "Wet": [0, None], "Cold": None}))
    assert filled.rows() == [("no", 0, False), ("yes", 1, True)]


def test_impute_keeps_the_objects_of_a_pandas_column():
    frame = pd.DataFrame(
        {"band": pd.cut([1, 1, 1, 9] * 5, [0, 5, 10]), "mixed": [1, 1, 1, "a"] * 5}
    )
    pd.testing.assert_frame_equal(bn.learn(frame).impute(frame.mask(np.eye(20, 2) > 0)), frame)


def test_long_identifiers_in_a_file_are_not_rounded(tmp_path):
    frame = pl.DataFrame({"key": [2**62, 2**62 + 1] * 20, "y": [0, 1] * 20})
    frame.write_csv(tmp_path / "t.csv")
    net = bn.learn(frame)
    assert net.predict(tmp_path / "t.csv", ["y"])["y"].equals(frame["y"])


def test_predict_joins_files_whose_types_differ(cli, model, tmp_path):
    (tmp_path / "in").mkdir()
    pl.DataFrame({"Wet": [0], "n": [1]}).write_parquet(tmp_path / "in/1.parquet")
    pl.DataFrame({"Wet": [1.0, np.nan], "n": [1, 1.5]}, strict=False).write_parquet(
        tmp_path / "in/2.parquet"
    )
    command = "predict", model, tmp_path / "in", "-o", tmp_path / "out.parquet"
    assert "column 'n' is Int64 in the first rows" in cli(*command).err
    assert cli(*command, "--keep", "Wet").status == 0
    assert pl.read_parquet(tmp_path / "out.parquet")["Wet"].to_list() == [0, 1, None]


def test_impute_keeps_numbers_and_dates_and_fills_in_the_medians_of_bins():
    days = [date(2024, 1, 1) + timedelta(i) for i in range(100)]
    x, day = discover({"x": np.arange(100) / 4, "day": days}, bins=2).variables
    follows = bn.Table("day", day, [[0.9, 0.1], [0.1, 0.9]], parents=["x"])
    net = bn.Network([bn.Table("x", x, [0.5, 0.5]), follows])
    frame = pl.DataFrame({"x": [1.3, None], "day": [None, days[-1]]})
    assert net.impute(frame).rows() == [(1.3, days[24]), (74 / 4, days[-1])]


def test_predict_writes_the_rows_in_order_with_one_warning(cli, model, tmp_path):
    rows = [(f"{i:05}", "yes" if i % 1000 == 1 else "", i % 3 % 2) for i in range(3000)]
    pl.DataFrame(rows, ["id", "RAIN", "Wet"], orient="row").write_csv(tmp_path / "in.csv")
    outcome = cli("predict", model, tmp_path / "in.csv", "--target", "Cold", "--memory", "1kB")
    table = pl.read_csv(io.StringIO(outcome.out), schema_overrides={"id": pl.String})
    assert table.columns == ["id", "RAIN", "Wet", "Cold=False", "Cold=True"]
    assert table["id"].to_list() == [row[0] for row in rows]
    assert table["Cold=True"][4] == pytest.approx(0.3 + 0.3 * RAIN_IF_WET)
    assert table["Cold=True"].null_count() == 2
    assert outcome.err.count("note:") == 1
    assert "2 rows" in outcome.err


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_predict_imputes_and_scores(cli, model, tmp_path, name):
    (tmp_path / "in.csv").write_text("id;Wet;Rain;x\n1;1;-;0,5\n2;;yes;1\n")
    options = ["--impute", "--log-likelihood", "--gap", "-", "-o", tmp_path / name]
    assert cli("predict", model, tmp_path / "in.csv", *options).status == 0
    table = bn.read_table(tmp_path / name)
    assert table[:, :4].rows() == [(1, 1, "yes", 0.5), (2, 1, "yes", 1.0)]
    assert table["log_likelihood"].exp().to_list() == pytest.approx([0.28, 0.2])


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_imputed_values_need_not_look_like_the_rest_of_their_column(cli, tmp_path, name):
    seen = {"seats": ["2", "more", "more"], "x": [0.5, 2.5, 2.5], "y": [0.5, 2.5, 2.5]}
    bn.learn({column: values * 9 for column, values in seen.items()} | {"z": [1] * 27}).save(
        tmp_path / "net.json"
    )
    (tmp_path / "in.csv").write_text("seats;x;y;z\n2;7;0.5;1\n?;?;?;1\n")
    files = tmp_path / "net.json", tmp_path / "in.csv", "-o", tmp_path / name
    outcome = cli("predict", *files, "--impute", "--target", "Z", "--log-likelihood")
    assert " in 1 row\n" in outcome.err  # the unseen 7, counted once for the three questions
    rows = bn.read_table(tmp_path / name)[:, :3].rows()
    assert rows == [("2", 7.0, 0.5), ("more", 2.5, 2.5)]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_mistake_far_down_leaves_the_old_output(cli, model, tmp_path, name):
    (tmp_path / "in.csv").write_text("Rain\n" + "no\n" * 5000 + "perhaps\n")
    (tmp_path / name).write_text("old")
    outcome = cli("predict", model, tmp_path / "in.csv", "-o", tmp_path / name, "--memory", "1kB")
    assert outcome.status == 1
    assert "'perhaps'" in outcome.err
    assert (tmp_path / name).read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.filterwarnings("ignore")  # the notes of a command are not Python's to silence
def test_predict_answers_a_row_of_empty_cells_in_its_place(cli, model, tmp_path):
    (tmp_path / "in.csv").write_text("Wet,Cold\n1,true\n,\n0,true\n,\n,\n")
    outcome = cli("predict", model, tmp_path / "in.csv", "--target", "Rain")
    assert pl.read_csv(io.StringIO(outcome.out))["Rain=yes"][1:].to_list() == pytest.approx(
        [0.2, 0]
    )
    assert "only empty cells" in outcome.err  # those at the end


def test_sample_writes_what_python_draws(cli, model, tmp_path):
    assert (
        cli("sample", model, "-n", 400_000, "--seed", 3, "-o", tmp_path / "s.parquet").status == 0
    )
    assert pl.read_parquet(tmp_path / "s.parquet").equals(NET.sample(400_000, seed=3))
    assert cli("sample", model, "-n", 0).out == "Rain,Wet,Cold\n"


def test_sample_draws_sequences(cli, tmp_path):
    hmm = bn.HMM([1, 0], [[0, 1], [1, 0]], bn.Categorical([[0, 1], [1, 0]]))
    hmm.save(tmp_path / "hmm.json")
    assert cli("sample", tmp_path / "hmm.json", "-n", 2).out.split() == ["y,state", "1,0", "0,1"]
    walk = bn.LinearGaussian(
        transition=[[2]],
        process_noise=[[0]],
        observation=[[3]],
        observation_noise=[[0]],
        initial_mean=[1],
        initial_covariance=[[0]],
    )
    walk.save(tmp_path / "walk.json")
    assert cli("sample", tmp_path / "walk.json", "-n", 2).out.split()[1:] == ["3.0,1.0", "6.0,2.0"]


DAYS = [date(2024, 1, 1) + timedelta(day) for day in range(60)]
DATED = {"day": DAYS, "late": [day > DAYS[30] for day in DAYS]}


@pytest.mark.parametrize("bins", [None, 3])
@pytest.mark.parametrize("dtype", ["float64", "Int64", "boolean", "null[pyarrow]"])
def test_impute_writes_dates_into_an_empty_column_of_any_type(dtype, bins):
    net = bn.learn(DATED, bins=bins)
    expected = net.impute({"day": [None], "late": [True]})["day"][0]
    frame = pd.DataFrame({"day": pd.Series([None], dtype=dtype), "late": [True]})
    assert net.impute(frame)["day"][0] == pd.Timestamp(expected) > pd.Timestamp(DAYS[30])


@pytest.mark.parametrize("bins", [None, 3])
def test_impute_writes_dates_as_text_among_a_spreadsheets_days(bins):
    net = bn.learn(DATED, bins=bins)
    days = net.impute(pl.DataFrame({"day": [45300, None], "late": [False, True]}))["day"]
    assert days[0] == "45300"
    assert days[1].startswith("2024-02")


def test_impute_fills_a_column_of_arrows_null_type():
    frame = pd.DataFrame({"Rain": pd.Series([None], dtype="null[pyarrow]"), "Wet": [1]})
    assert NET.impute(frame)["Rain"].tolist() == ["yes"]


@pytest.mark.parametrize("dtype", ["date32[pyarrow]", "period[D]"])
def test_impute_keeps_the_days_of_pandas_in_their_type(dtype):
    days = pd.Series([DAYS[0]] * 20 + [None], dtype=dtype)
    frame = pd.DataFrame({"day": days, "late": [True, False] * 10 + [True]})
    filled = bn.learn(frame, bins=3).impute(frame)["day"]
    assert filled.dtype == days.dtype
    assert filled.tolist() == [days[0]] * 21
