"""Parquet as pandas saves it, and folders that name a column."""

from datetime import UTC, datetime

import polars as pl
import pytest

import beliefnet as bn
from beliefnet.data.encoding import discover
from beliefnet.data.files.writing import write_table


@pytest.fixture
def frame():
    pytest.importorskip("pyarrow")
    pd = pytest.importorskip("pandas")
    size = pd.Categorical(["high", "low"] * 600, ["low", "medium", "high"], ordered=True)
    return pd.DataFrame({"size": size, "y": ["u", "v", "v"] * 400})


@pytest.mark.parametrize("memory", ["1GB", "1kB"])
def test_a_file_from_pandas_is_as_the_frame(frame, tmp_path, memory):
    for part in (frame, frame[frame.y == "v"], frame[frame.y == "v"][["y"]]):
        part.to_parquet(tmp_path / "t.parquet")
        source = bn.Source(tmp_path / "t.parquet", memory=memory)
        assert discover(source).variables == discover(part).variables
        assert bn.read_table(source).equals(bn.read_table(part))


def test_files_from_pandas_may_differ_in_their_categories(frame, tmp_path):
    frame.to_parquet(tmp_path / "1.parquet")
    frame.assign(size="huge").astype("category").to_parquet(tmp_path / "2.parquet")
    frame[:0].to_parquet(tmp_path / "3.parquet")
    assert set(discover(tmp_path).variables[0].states) >= {"low", "high", "huge"}
    assert bn.read_table(tmp_path)["size"].to_list() == [*frame["size"], *["huge"] * 1200]


def test_a_named_index_is_no_variable_but_stays_beside_the_answers(frame, tmp_path, cli):
    frame.rename_axis("who")[frame.y == "v"].to_parquet(tmp_path / "t.parquet")
    with pytest.warns(bn.BeliefnetWarning, match="left out the index .* 'who'"):
        net = bn.learn(tmp_path / "t.parquet")
    assert net.variables == ("size", "y")
    net.save(tmp_path / "m.json")
    assert "who" in cli("predict", tmp_path / "m.json", tmp_path / "t.parquet").out


def test_times_at_an_offset_of_half_an_hour(tmp_path):
    pytest.importorskip("pyarrow")
    pd = pytest.importorskip("pandas")
    pd.DataFrame({"t": pd.to_datetime(["2024-01-01 10:00+05:30"])}).to_parquet(tmp_path / "t.pq")
    moment = bn.read_table(tmp_path / "t.pq")[0, 0]
    assert (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) == datetime(
        2024, 1, 1, 4, 30, tzinfo=UTC
    )


def partitioned(root, folders, extension):
    for number, folder in enumerate(folders):
        (root / folder).mkdir(parents=True)
        write_table(pl.DataFrame({"n": [number], "y": ["u"]}), root / folder / f"part{extension}")


@pytest.mark.parametrize("extension", [".parquet", ".csv"])
@pytest.mark.parametrize(
    ("names", "values"),
    [
        (["02139", "10001"], ["02139", "10001"]),
        (["007", "7"], ["007", "7"]),
        (["3.1", "3.10"], ["3.1", "3.10"]),
        (["1", "2.5"], [1.0, 2.5]),
        (["1", "New%20York"], ["1", "New York"]),
        (["2024", "__HIVE_DEFAULT_PARTITION__"], [2024, None]),
    ],
)
def test_folders_are_typed_once_as_a_column_of_text(tmp_path, extension, names, values):
    partitioned(tmp_path, [f"key={name}" for name in names], extension)
    assert bn.read_table(tmp_path)["key"].to_list() == values
    assert bn.read_table(tmp_path, ["key"])["key"].to_list() == values


def test_only_the_folders_below_the_given_one_are_columns(tmp_path):
    root = tmp_path / "run=3" / "data"
    partitioned(root, ["year=2023/day=1", "year=2024/day=2"], ".parquet")
    for place in (root, f"{root}/*/*/*.parquet", f"{root}/year=*", sorted(root.iterdir())):
        assert bn.read_table(place).rows() == [(0, "u", 2023, 1), (1, "u", 2024, 2)]
    assert bn.read_table(f"{root}/year=2023/*/*.parquet").rows() == [(0, "u", 2023, 1)]
    assert bn.read_table(root / "year=2023").columns == ["n", "y", "day"]
    assert bn.read_table(root / "year=2023/day=1/part.parquet").columns == ["n", "y"]
