"""What is written is not lost."""

import io
import sys
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

import beliefnet as bn
from beliefnet.data.files.writing import write_table


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.jsonl", "t.parquet"])
def test_awkward_values_survive_in_every_format(tmp_path, name):
    table = pl.DataFrame(
        {
            "long": ["a" * 40_000],
            "id": [1234567890123456789],
            "bytes": [b"\xff\0"],
            "inner": [{"bytes": b"\xff"}],
            "wait": [timedelta(seconds=90)],
            "p": [0.25],
        }
    )
    write_table(table, tmp_path / name)
    long, number, raw, inner, wait, p = map(str, bn.read_table(tmp_path / name).row(0))
    assert (long, number, p) == ("a" * 40_000, "1234567890123456789", "0.25")
    assert (raw, inner) == ("b'\\xff\\x00'", "{'bytes': b'\\xff'}")
    assert wait in ("0:01:30", "PT90S")


def test_json_says_that_it_has_no_infinity(tmp_path):
    with pytest.warns(bn.BeliefnetWarning, match="'x' has null"):
        write_table(pl.DataFrame({"x": [float("-inf")]}), tmp_path / "t.jsonl")


def test_standard_output_is_utf_8_whatever_the_terminal(monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "cp1252", errors="replace")
    monkeypatch.setattr(sys, "stdout", terminal)
    write_table(pl.DataFrame({"sex": ["男"]}), None)
    assert terminal.buffer.getvalue().decode() == "sex\n男\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.jsonl", "t.parquet", "t.xlsx"])
def test_a_full_disk_is_one_line(tmp_path, name):
    (tmp_path / name).symlink_to("/dev/full")
    with pytest.raises(bn.BeliefnetError, match=r"^cannot write .*No space left.*$"):
        write_table(pl.DataFrame({"x": range(9999)}), tmp_path / name)


def test_formulas_stay_text_in_a_spreadsheet(tmp_path):
    write_table(pl.DataFrame({"=a": ["=1+1", "-1", "+x", "-"]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["'=a", "'=1+1", "-1", "'+x", "-"]
