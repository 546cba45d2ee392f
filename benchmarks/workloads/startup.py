"""Starting up.

Whole processes. The yardstick is a process that runs one small cached Numba kernel. A first run has
an empty kernel cache, so it interprets or compiles what it needs.
"""

import shutil
import tempfile
from pathlib import Path

import beliefnet as bn
from benchmarks.harness import Figure, data
from benchmarks.processes import first_run, later_run, one_kernel, python

QUERY = "query hepar2.bif.gz --given sex=male"
FIRST_RUNS = {
    "demo": "demo",
    "learn, 1,000 rows of labels": "learn child.csv -o model.json",
    "predict, the same rows": "predict model.json child.csv --target Disease -o out.csv",
    "learn, 4,000 rows of labels with gaps": "learn everyday.csv -o model.json",
    "learn, penguins": "learn penguins.csv.gz -o model.json",
    "query, penguins": "query model.json species --given body_mass_g=4000",
    "learn --target, 4,000 rows with gaps": "learn credit_data.csv.gz --target Status",
    "tree, the same": "tree credit_data.csv.gz --target Status",
}


def within(name, ours, theirs, yardstick, limit):
    figure = f"{ours:.2g} s, {ours / theirs:.2g} times"
    reference = f"{limit} times {yardstick}, {theirs:.2g} s"
    return Figure(name, figure, reference, ours <= limit * theirs)


def write_inputs(folder):
    for name in ("networks/hepar2.bif.gz", "real/penguins.csv.gz", "real/credit_data.csv.gz"):
        shutil.copy(data(name), folder)
    shutil.copy(bn.examples.everyday_table(), folder)
    bn.load(data("networks/child.bif.gz")).sample(1000).write_csv(Path(folder, "child.csv"))


def run(only):
    numpy = python("-c", "import numpy")
    for code in ("import beliefnet", "from beliefnet import Network"):
        yield within(f"`{code}`", python("-c", code), numpy, "`import numpy`", 2)
    kernel = one_kernel()
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(folder)
        first, later = first_run(QUERY, folder), later_run(QUERY, folder, budget=2)
        yield within("query, 70 variables: first run ever", first, kernel, "one kernel", 1)
        yield within("query, 70 variables: later", later, kernel, "one kernel", 1)
        for name, line in FIRST_RUNS.items():
            if only in name:
                first = first_run(line, folder)
                yield within(f"{name}: first run ever", first, kernel, "one kernel", 10)
        if only in "compile":
            yield Figure("`beliefnet compile`", f"{first_run('compile', folder):.0f} s")
