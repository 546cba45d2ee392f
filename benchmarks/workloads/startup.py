"""Starting up.

Whole processes, the best of several runs. The yardstick for a query is a process that runs one
small cached Numba kernel. A first run has an empty kernel cache, so it interprets or compiles
what it needs.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

import beliefnet as bn
from benchmarks.harness import Figure, data, measure

ONE_KERNEL = """
import numba, numpy
@numba.njit(cache=True)
def total(values):
    return values.sum()
total(numpy.ones(3))
"""


def seconds(*arguments, budget=2.0, **environment):
    command = [sys.executable, *map(str, arguments)]
    settings = {"check": True, "capture_output": True, "env": os.environ | environment}
    return measure(lambda: subprocess.run(command, **settings), budget=budget).seconds


def within(name, ours, theirs, yardstick, limit):
    figure = f"{ours:.2g} s, {ours / theirs:.2g} times"
    return Figure(
        name, figure, f"{limit} times {yardstick}, {theirs:.2g} s", ours <= limit * theirs
    )


def run(only):
    numpy = seconds("-c", "import numpy", budget=0.5)
    for code in ("import beliefnet", "from beliefnet import Network"):
        yield within(f"`{code}`", seconds("-c", code, budget=0.5), numpy, "`import numpy`", 2)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "one.py").write_text(ONE_KERNEL)
        kernel = seconds(Path(folder, "one.py"), budget=3)
        model, table = Path(folder, "model.json"), Path(folder, "cases.csv")
        bn.load(data("networks/child.bif.gz")).sample(1000).write_csv(table)
        credit, nile = data("real/credit_data.csv.gz"), Path(folder, "series.csv")
        pl.DataFrame(
            {"level": bn.LinearGaussian(1, 1, 1, 9, 0, 1).sample(200).observations[:, 0]}
        ).write_csv(nile)
        jobs = {
            "query, 70 variables": (
                1,
                "query",
                data("networks/hepar2.bif.gz"),
                "--given",
                "sex=male",
            ),
            "demo": (10, "demo"),
            "learn, 1,000 rows of labels": (10, "learn", table, "-o", model),
            "predict, the same rows": (
                10,
                "predict",
                model,
                table,
                "--target",
                "Disease",
                "-o",
                f"{folder}/out.csv",
            ),
            "learn, penguins": (10, "learn", data("real/penguins.csv.gz"), "-o", model),
            "query, penguins": (10, "query", model, "species", "--given", "body_mass_g=4000"),
            "learn --target, 4,000 rows with gaps": (
                10,
                "learn",
                credit,
                "--target",
                "Status",
                "-o",
                model,
            ),
            "tree, the same": (10, "tree", credit, "--target", "Status"),
            "segment, 200 steps": (10, "segment", nile),
        }
        for index, (name, (limit, *arguments)) in enumerate(jobs.items()):
            if only in name:
                cache = {"NUMBA_CACHE_DIR": f"{folder}/{index}", "BELIEFNET_COMPILE": ""}
                first = seconds("-m", "beliefnet", *arguments, budget=0, **cache)
                yield within(f"{name}: first run ever", first, kernel, "one kernel", limit)
                if limit == 1:
                    later = seconds("-m", "beliefnet", *arguments, **cache)
                    yield within(f"{name}: later", later, kernel, "one kernel", limit)
        if only in "compile":
            whole = seconds("-m", "beliefnet", "compile", budget=0, NUMBA_CACHE_DIR=f"{folder}/all")
            yield Figure("`beliefnet compile`", f"{whole:.0f} s")
