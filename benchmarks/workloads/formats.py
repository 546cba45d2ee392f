"""Reading BIF, and from a file to its first answer.

Each side turns the same unpacked file into a checked model, and every table is compared. A first
answer is that reading, then all marginals with a fifth of the variables observed, in a process that
has answered before; pyAgrum runs the fastest of its engines. It holds the numbers that it reads in
single precision, so the tolerance is 1e-6 for tables and 1e-4 for answers.
"""

import gzip
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyagrum

import beliefnet as bn
from benchmarks import networks
from benchmarks.harness import Speed, data, measure
from benchmarks.workloads import exact

READ = ("munin2", "diabetes", "barley", "pathfinder", "link", "alarm")


def reading(path: Path) -> Speed:
    ours = measure(partial(bn.load, path))
    peer = measure(partial(pyagrum.loadBN, str(path)))
    for variable in ours.result.variables:
        table = peer.result.cpt(variable)
        axes = table.names[::-1]
        order = [axes.index(member) for member in (*ours.result.parents(variable), variable)]
        theirs = table.toarray().transpose(order)
        np.testing.assert_allclose(ours.result.table(variable), theirs, atol=1e-6)
    return Speed(f"read {path.name}", ours, {"pyAgrum": peer}, 2)


def first_answer(path: Path) -> Speed:
    net = bn.load(path)
    [case] = networks.cases(networks.observed_rows(net, 1))
    net.query(given=case)  # loads the kernels

    def theirs(kind, threads):
        model = pyagrum.loadBN(str(path))
        engine = kind(model)
        engine.setNumberOfThreads(threads)
        engine.setEvidence(case)
        engine.makeInference()
        return np.concatenate([engine.posterior(name).toarray() for name in net.variables])

    ours = measure(lambda: bn.load(path).query(given=case).items())
    tried = [measure(partial(theirs, *engine), budget=0.2) for engine in exact.agrum_engines(net)]
    peer = min(tried, key=lambda timing: timing.seconds)
    np.testing.assert_allclose(exact.flat([ours.result])[0], peer.result, rtol=0, atol=1e-4)
    return Speed(f"first answer from {path.name}", ours, {"pyAgrum": peer}, 3)


def run(only: str) -> Iterator[Speed]:
    cases = [("read", reading, name) for name in READ]
    cases += [("first answer from", first_answer, name) for name in exact.NETWORKS]
    with tempfile.TemporaryDirectory() as folder:
        for words, workload, name in cases:
            if only in f"{words} {name}.bif":
                path = Path(folder) / f"{name}.bif"
                path.write_bytes(gzip.decompress(data(f"networks/{name}.bif.gz").read_bytes()))
                yield workload(path)
