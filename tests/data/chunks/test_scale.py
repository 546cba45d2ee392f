"""The same data gives the same model in memory, from disk and on a cluster, and nothing is lost."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.core import threads
from beliefnet.core.errors import warn
from beliefnet.data.chunks import spill
from beliefnet.data.columns.rules import DEFAULT_RULES
from beliefnet.data.columns.summary import ColumnSummary
from beliefnet.data.encoding import discover, encode
from beliefnet.data.source import open_table

NET = bn.Network(
    [
        bn.Table("a", ["x", "y"], [0.6, 0.4]),
        bn.Table("b", [0, 1, 2], [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], parents=["a"]),
        bn.Table("c", ["no", "yes"], [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]], parents=["b"]),
        bn.Table("d", ["p", "q"], [[0.8, 0.2], [0.3, 0.7]], parents=["a"]),
    ]
)
ROWS = 3000
SMALL = "1MB"  # a budget that cuts the table into a few chunks


@pytest.fixture(scope="module")
def table():
    """Sorted, so that chunks lack states; with gaps, and a column to bin."""
    random = np.random.default_rng(0)
    drawn = NET.sample(ROWS).cast(dict.fromkeys("acd", pl.String)).sort("a", "b")
    gappy = [column.set(pl.Series(random.random(ROWS) < 0.1), None) for column in drawn]
    return pl.DataFrame(gappy).with_columns(z=drawn["b"] + random.normal(size=ROWS).round(3))


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("parts")
    for number, part in enumerate([table[:1000], table[:0], table[1000:]]):
        part.write_parquet(path / f"{number}.parquet")
    return path


@pytest.fixture(scope="module")
def learned(table):
    return bn.learn(table, bins="auto")


@pytest.fixture(scope="module")
def client(learned):  # after `learned`, so that the workers find compiled kernels
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def partitions(table, client):
    import dask.dataframe as dd

    cuts = [0, 700, 700, 1900, ROWS]
    pieces = [table.to_pandas()[a:b] for a, b in zip(cuts, cuts[1:])]  # noqa: RUF007
    return dd.from_map(lambda piece: piece, pieces)


def assert_same(first, second):
    assert (first.domain, first.arcs) == (second.domain, second.arcs)
    for name in first.variables:
        np.testing.assert_allclose(first.table(name), second.table(name), rtol=0, atol=1e-9)


def test_streamed_is_the_same_as_in_memory(table, folder, learned, tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "_KEPT_SHARE", 0.01)  # most chunks go to disk
    table.write_csv(tmp_path / "t.csv")
    for data in (folder, tmp_path / "t.csv", table.lazy()):
        assert_same(bn.learn(bn.Source(data, memory=SMALL), bins="auto"), learned)


def test_bins_do_not_depend_on_the_chunks(tmp_path):
    random = np.random.default_rng(1)
    x = np.sort(random.lognormal(size=50_000)) * (random.random(50_000) < 0.9)
    table = pl.DataFrame({"x": x, "y": random.random(50_000) < x / (1 + x), "n": range(50_000)})
    table.write_csv(tmp_path / "t.csv")
    for target in (None, "y"):
        whole = discover(table, target=target)
        cut = discover(bn.Source(tmp_path / "t.csv", memory="20MB"), target=target)
        assert (cut.variables[0], cut.notes) == (whole.variables[0], whole.notes)
        assert (cut.collect().codes == whole.collect().codes).all()
    starts, lengths = zip(*cut.chunks.each(lambda rows: (rows.start, len(rows))))
    assert len(starts) > 3
    assert list(starts) == np.cumsum([0, *lengths[:-1]]).tolist()


def test_short_chunks_of_measurements_become_a_histogram():
    chunks = np.arange(3000).reshape(-1, 500) / 8
    total = reduce(
        partial(ColumnSummary.merge, rules=DEFAULT_RULES),
        (ColumnSummary({str(x): 1 for x in chunk}) for chunk in chunks),
    )
    assert not total.counts
    assert total.measures.histograms["point"].values().tolist() == chunks.ravel().tolist()


def test_a_column_is_typed_by_all_its_chunks(tmp_path):
    rows = ["1,03/04/2024"] * 500 + ["more,13/04/2024"]
    (tmp_path / "t.csv").write_text("\n".join(["n,day", *rows]))
    source = bn.Source(tmp_path / "t.csv", memory="1kB")
    assert [v.states for v in discover(source).variables] == [
        ("1", "more"),
        ("<2024-04-13", ">=2024-04-13"),
    ]
    assert [str(cell) for cell in bn.read_table(source).row(0)] == ["1", "2024-04-03 00:00:00"]


def test_a_cluster_gives_the_same_model(cli, client, partitions, folder, learned, tmp_path):
    assert_same(bn.learn(partitions, bins="auto"), learned)
    options = "--bins", "auto", "--scheduler", client.scheduler.address
    assert cli("learn", folder, "-o", tmp_path / "net.json", *options).status == 0
    assert_same(bn.load(tmp_path / "net.json"), learned)


def test_numbers_give_the_same_model_wherever_they_are(client, table, folder):
    here, rows = bn.learn(table), table.drop_nulls()
    for source in (bn.Source(folder, memory=SMALL), bn.Source(folder, scheduler=client)):
        there = bn.learn(source)
        assert there.arcs == here.arcs
        np.testing.assert_allclose(there.log_likelihood(rows), here.log_likelihood(rows), atol=1e-4)


def process(_):
    return os.getpid()


def test_a_cluster_predicts_on_its_workers(cli, client, partitions, table, folder, tmp_path):
    workers = set(encode(partitions, NET.domain).chunks.each(process))
    assert workers <= set(client.run(os.getpid).values())
    expected = NET.predict_proba(table, ["c"]).to_numpy()
    np.testing.assert_allclose(NET.predict_proba(partitions, ["c"]).compute(), expected)
    np.testing.assert_allclose(NET.log_likelihood(partitions), NET.log_likelihood(table))
    NET.save(tmp_path / "net.json")
    options = [
        "--target",
        "c",
        "-o",
        tmp_path / "p.parquet",
        "--scheduler",
        client.scheduler.address,
    ]
    assert cli("predict", tmp_path / "net.json", folder, *options).status == 0
    np.testing.assert_allclose(pl.read_parquet(tmp_path / "p.parquet")[:, -2:], expected)


def test_sequences_that_span_partitions_are_joined(client):
    from beliefnet.data.groups import groups

    table = pl.DataFrame({"who": [*np.arange(900) // 200, *np.arange(900) % 7], "t": range(1800)})
    pieces = list(
        groups(bn.Source(table, scheduler=client, memory=1), "who").each(pl.DataFrame.clone)
    )
    assert sum(piece["who"].n_unique() for piece in pieces) == 7
    assert pl.concat(pieces).sort("who", maintain_order=True).equals(table.sort("who", "t"))


def test_an_hmm_learns_from_sequences_that_span_partitions(client):
    truth = bn.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], bn.Categorical([[0.8, 0.2], [0.1, 0.9]]))
    table = pl.DataFrame({"who": np.arange(1800) // 70, "y": truth.sample(1800).observations})
    here, there = (
        truth.fit(data, sequence="who", max_iter=3)
        for data in (table, bn.Source(table, scheduler=client, memory=1))
    )
    np.testing.assert_allclose(there.transition, here.transition, rtol=0, atol=1e-9)


def test_a_malformed_address_is_a_message(table):
    pytest.importorskip("distributed")
    with pytest.raises(bn.BeliefnetError, match="cannot reach"):
        discover(bn.Source(table, scheduler="no-such-scheme://x"))


def test_a_mistake_on_a_worker_is_a_message(client, table):
    with pytest.raises(bn.UnknownName, match="'z' in column 'a'"):
        NET.fit(bn.Source(table.with_columns(a=pl.lit("z")), scheduler=client))


@pytest.mark.slow
def test_a_worker_killed_during_em_changes_nothing(client, partitions, table, monkeypatch):
    from beliefnet.data.chunks.dask import Remote

    each, passes, killed = Remote.each, [], []

    def each_with_a_death(chunks, *arguments):
        passes.append(1)
        for result in each(chunks, *arguments):
            if len(passes) == 5 and not killed:
                holder = client.who_has(chunks.futures[-1:])[chunks.futures[-1].key][0]
                killed.append(client.run(os.getpid, workers=[holder])[holder])
                os.kill(killed[0], signal.SIGKILL)
            yield result

    monkeypatch.setattr(Remote, "each", each_with_a_death)
    fitted = NET.fit(partitions)
    assert killed
    assert len(passes) > 6
    assert_same(fitted, NET.fit(table))


def test_a_full_disk_leaves_the_old_file(tmp_path):
    names = ["out.csv", "out.csv.gz", "out.parquet", "out.xlsx"]
    NET.sample(1)  # the compiled kernels must be on disk before it fills
    NET.save(tmp_path / "net.json")
    for name in names:
        (tmp_path / name).write_text("old")
    script = f"""
import resource
from beliefnet.cli.main import run
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
print([run(["sample", "net.json", "-n", "1000000", "-o", name]) for name in {names}])
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "[1, 1, 1, 1]\n"
    for name, line in zip(names, done.stderr.splitlines(), strict=True):
        assert line.startswith(f"error: cannot write {name}")
        assert (tmp_path / name).read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"net.json", *names}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")  # noqa: PTH110
def test_no_room_for_encoded_chunks_is_a_message(folder, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "wb"))  # noqa: PTH123, SIM115
    with pytest.raises(bn.BeliefnetError, match=r"No space left.*TMPDIR"):
        discover(bn.Source(folder, memory="1kB"))


def test_ctrl_c_leaves_the_old_file(tmp_path):
    NET.save(tmp_path / "net.json")
    (tmp_path / "out.parquet").write_text("old")
    command = [sys.executable, "-m", "beliefnet", "sample", "net.json", "-n", "1000000000"]
    with subprocess.Popen(
        [*command, "-o", "out.parquet"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as running:
        while running.poll() is None and not any(p.stat().st_size for p in tmp_path.glob(".*")):
            time.sleep(0.02)
        running.send_signal(signal.SIGINT)
        assert "Traceback" not in running.communicate()[1]
    assert running.returncode == 130
    assert {path.name for path in tmp_path.iterdir()} == {"net.json", "out.parquet"}
    assert (tmp_path / "out.parquet").read_text() == "old"


def test_a_cluster_object_is_a_scheduler(client, table):
    there = discover(bn.Source(table, scheduler=client.cluster))
    assert os.getpid() not in set(there.chunks.each(process))
    with pytest.raises(bn.BeliefnetError, match="must be an address"):
        discover(bn.Source(table, scheduler=8786))


def threads_with_a_note(_):
    warn("a note from a worker")
    return threads.count(), os.environ["POLARS_MAX_THREADS"]


def test_a_task_takes_one_thread_and_its_notes_reach_the_client(client, partitions):
    with pytest.warns(bn.BeliefnetWarning, match="a note from a worker"):
        assert set(encode(partitions, NET.domain).chunks.each(threads_with_a_note)) == {(1, "1")}
    strange = partitions.assign(a="z")
    with pytest.warns(bn.BeliefnetWarning, match="'z' in"):
        bn.learn(partitions[["a", "b"]]).predict_proba(strange, "b").compute()


def test_the_budget_holds_on_many_threads(folder, monkeypatch):
    monkeypatch.setenv("BELIEFNET_THREADS", "32")
    table = open_table(bn.Source(folder, memory="200kB"))
    started = []

    def counting(columns, cells):
        for reader in table.cut(columns, cells):
            started.append(reader)
            yield reader

    batches = spill.stream(replace(table, cut=counting), table.names).each(len)
    in_hand = [len(started) - done for done, _ in enumerate(batches)]
    assert len(in_hand) > 10
    assert max(in_hand) <= 4
