"""What commands write never costs the user what they read, and a failure to write is one line."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import beliefnet as bn
from beliefnet.cli.main import run


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = bn.examples.burglary()
    rows = net.sample(200)
    net.save("m.json")
    net.save("m.bif")
    Path("parts").mkdir()
    for name in ("d.csv", "parts/a.csv"):
        rows.write_csv(name)
    rows.write_ndjson("d.json")
    Path("link.csv").symlink_to("d.csv")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "learn d.json -o d.json",
        "tree d.json --target Alarm -o d.json",
        "cluster d.csv --memberships d.csv",
        "fit m.json d.json -o d.json",
        "fit m.json d.csv --checkpoint m.json",
        "fit m.json d.csv --checkpoint new.json -o new.json",
        "predict m.json d.csv --keep Alarm -o d.csv",
        "predict m.json d.csv -o link.csv",
        "predict m.json link.csv -o parts/../d.csv",
        "predict m.json parts -o parts/a.csv",
        "predict m.json parts/*.csv -o parts/a.csv",
        "predict m.json d.csv -o m.json",
        "sample m.json -o m.json",
        "segment d.csv --steps d.csv",
        "segment d.json --model d.json",
        "track d.csv -o d.csv",
        "convert m.bif m.bif",
    ],
)
def test_an_output_never_replaces_an_input(line, folder, cli):
    before = contents(folder)
    outcome = cli(*line.split())
    assert outcome.status == 1
    assert outcome.err.startswith("error: cannot write")
    assert contents(folder) == before


@pytest.mark.parametrize("line", ["fit m.json d.csv", "learn d.csv --start m.json"])
def test_a_model_may_replace_the_one_that_it_came_from(line, folder, cli):
    assert cli(*line.split(), "-o", "m.json").status == 0
    assert bn.load("m.json").report.rows == 200


def command(line, **options):
    arguments = [sys.executable, "-m", "beliefnet", *line.split()]
    return subprocess.run(arguments, stderr=subprocess.PIPE, **options)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("line", ["sample m.json -n 5000", "show m.json"])
def test_a_full_disk_under_standard_output_is_one_line(line, folder):
    with Path("/dev/full").open("w") as full:
        done = command(line, stdout=full, env=os.environ | {"BELIEFNET_PROGRESS": "0"})
    assert done.returncode == 1
    assert done.stderr == b"error: cannot write standard output: No space left on device\n"


@pytest.mark.parametrize("line", ["sample m.json", "query m.json"])
def test_standard_output_is_utf_8_whatever_the_locale(line, folder):
    bn.Network([bn.Table("sex", ["男", "女"], [0.5, 0.5])]).save("m.json")
    done = command(line, stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "男" in done.stdout.decode()


@pytest.mark.parametrize(("command", "offered"), [("learn", True), ("missing", False)])
def test_only_commands_with_weights_offer_weighting(command, offered, capsys):
    assert run([command, "--help"]) == 0
    assert ("weighting" in capsys.readouterr().out) == offered
