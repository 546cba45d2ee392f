"""Data larger than memory, and a cluster.

`beliefnet learn` and `beliefnet predict` run as processes, with default settings, on Parquet files
of 5 and 50 million rows sampled from alarm. Times include start-up, and memory is the process's
peak resident size. The cluster is two single-threaded Dask workers on this machine's loopback,
beside two threads in one process, on a million rows with 20% of the cells missing: it shows what
a cluster costs, not what more machines gain.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import beliefnet as bn
from beliefnet.core.text import size
from beliefnet.data.chunks import dask
from beliefnet.data.encoding import decode, encode
from benchmarks.harness import Figure, data, measure

_SMALL, _LARGE = 5_000_000, 50_000_000
_TARGET = "HYPOVOLEMIA"


def _command(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of one command."""
    start = time.perf_counter()
    # A child's peak starts at its parent's size, so a small process does the starting.
    starter = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-c", starter, sys.executable, "-m", "beliefnet", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, int(done.stdout) * 1024 / 1e6


def _streamed(folder: Path) -> Iterator[Figure]:
    truth = data("networks/alarm.bif.gz")
    figures: dict[str, list[tuple[float, float]]] = {"learn": [], "predict": []}
    for rows in (300_000, _SMALL, _LARGE):  # the first compiles what is not yet compiled
        table, model, out = (folder / name for name in ("in.parquet", "net.json", "out.parquet"))
        _command("sample", truth, "-n", rows, "-o", table)
        figures["learn"].append(_command("learn", table, "-o", model))
        figures["predict"].append(_command("predict", model, table, "--target", _TARGET, "-o", out))
    assert pl.scan_parquet(out).select(pl.len()).collect().item() == _LARGE
    last = pl.scan_parquet(out).tail(1000).collect()
    expected = bn.load(truth).predict_proba(last, [_TARGET])
    assert np.abs(last.select(expected.columns).to_numpy() - expected.to_numpy()).mean() < 0.005
    for name, (_, (small, low), (large, high)) in figures.items():
        yield Figure(
            f"{name}, 50 million rows: time",
            f"{large:.1f} s, {large / small:.1f} times the {small:.1f} s for 5 million",
            "at most 11 times",
            large <= 11 * small,
        )
        yield Figure(
            f"{name}, 50 million rows: peak memory",
            f"{high:.0f} MB ({low:.0f} MB for 5 million)",
            "under 1,500 MB",
            high < 1500,
        )


def _seconds_per_pass(net: bn.Network, source: bn.Source) -> tuple[float, bn.Network]:
    """The difference between a short and a longer fit, which leaves the reading out."""
    net.fit(source, max_iter=1)
    short, long = (
        measure(lambda n=n: net.fit(source, max_iter=n, tol=0), budget=0) for n in (1, 4)
    )
    passes = long.result.report.iterations - short.result.report.iterations
    return (long.seconds - short.seconds) / passes, long.result


def _on_a_cluster(folder: Path) -> Iterator[Figure]:
    import dask
    from distributed import Client, LocalCluster

    net, path = bn.load(data("networks/alarm.bif.gz")), folder / "gaps.parquet"
    codes = encode(net.sample(1_000_000), net.domain).collect().codes
    codes[np.random.default_rng(0).random(codes.shape, np.float32) < 0.2] = -1
    decode(net.domain, codes).write_parquet(path)
    here, expected = _seconds_per_pass(net, bn.Source(path))
    options = {"host": "127.0.0.1", "dashboard_address": None, "env": {"BELIEFNET_THREADS": "1"}}
    with (
        dask.config.set(temporary_directory=str(folder)),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        Client(workers) as client,
    ):
        source = bn.Source(path, scheduler=client)
        there, fitted = _seconds_per_pass(net, source)
        for name in net.variables:
            np.testing.assert_allclose(fitted.table(name), expected.table(name), atol=1e-9)
        chunks = encode(source, net.domain).chunks
        count = len(list(chunks.each(len)))
        idle = measure(lambda: chunks.total(len)).seconds
        sent, received = _traffic(lambda: net.fit(source, max_iter=2, tol=0))
    yield Figure(
        "cluster: one EM pass, 1 million rows", f"{there:.2f} s", f"{here:.2f} s on threads"
    )
    yield Figure("cluster: a pass that does nothing", f"{idle * 1e3:.0f} ms for {count} chunks")
    yield Figure(
        "cluster: bytes moved in an EM pass",
        f"{size(sent)} to each worker, {size(received)} back from each chunk",
        f"a chunk's codes are {size(codes.nbytes / count)}",
    )


def _traffic(work: Callable[[], object]) -> tuple[int, int]:
    """The pickled size of the arguments of the last pass, and of one chunk's result."""
    each, sizes = dask.Remote.each, [0, 0]

    def counted(chunks, function, *arguments):
        for result in each(chunks, function, *arguments):
            sizes[:] = len(pickle.dumps(arguments)), len(pickle.dumps(result))
            yield result

    with mock.patch.object(dask.Remote, "each", counted):
        work()
    return sizes[0], sizes[1]


def run(only: str) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        if only in "learn, predict, 50 million rows":
            yield from _streamed(Path(folder))
        if only in "cluster":
            yield from _on_a_cluster(Path(folder))
