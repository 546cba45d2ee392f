"""Every command, on small and large files.

Whole processes, on synthetic files of 1,000 and of 100,000 rows: `bn.examples.homes`, rows of
`bn.examples.everyday` with a tenth of the cells blank, a seasonal series with a step in it, an
event log, a walk, and `bn.examples.shop`. The first run ever has the small file and an empty kernel
cache, and should take at most ten times a process that runs one small cached Numba kernel.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import beliefnet as bn
from benchmarks.harness import Figure
from benchmarks.processes import first_run, later_run, one_kernel

LINES = (
    "learn homes.csv -o homes.json",
    "query homes.json price --given area=90..110",
    "query homes.json renovated --given age=60 --interval 0.95",
    "predict homes.json homes.csv --impute -o out.csv",
    "anomalies homes.json homes.csv -o out.csv",
    "sample homes.json -n {rows} -o out.csv",
    "show homes.json -o out.html",
    "cluster homes.csv -k 3",
    "learn homes.csv --target price -o price.json",
    "predict price.json homes.csv --target price --interval 0.9 -o out.csv",
    "evaluate price.json homes.csv --target price",
    "explain price.json price --given area=120 --given age=30",
    "effect homes.csv renovated price --adjust age,district,area",
    "learn outings.csv -o outings.json",
    "fit outings.json outings.csv -o out.json",
    "missing outings.csv",
    "recommend outings.json outing --outcome enjoyed=yes",
    "personalise outings.json outings.csv --adapt enjoyed -o out.json",
    "tree outings.csv --target transport",
    "learn log.csv --sequence who --time when -o log.json",
    "forecast log.json log.csv --steps 3",
    "learn sales.csv --kind hmm -o out.json",
    "learn sales.csv --kind structural --season 12 -o sales.json",
    "forecast sales.json sales.csv --steps 12",
    "segment sales.csv",
    "track walk.csv -o out.csv",
    "learn shop.sqlite --target orders.returned -o shop.json",
    "predict shop.json shop.sqlite -o out.csv",
)


def outings(rows, rng):
    table = bn.examples.everyday().sample(rows)
    return pl.DataFrame(cells.set(pl.Series(rng.random(rows) < 0.1), None) for cells in table)


def event_log(rows, rng):
    events = np.cumsum(rng.choice(4, rows, p=[0.1, 0.6, 0.2, 0.1])) % 4
    waits = rng.lognormal(7 + events / 2).astype("m8[s]")
    return pl.DataFrame(
        {
            "who": np.char.add("p", (np.arange(rows) // 100).astype(str)),
            "when": (np.datetime64("2024-01-01") + np.cumsum(waits)).astype("M8[ms]"),
            "what": np.array(["eat", "work", "walk", "rest"])[events],
        }
    )


def sales(rows, rng):
    steps = np.arange(rows)
    expected = 50 + 5 * np.sin(2 * np.pi * steps / 12) + 10 * (steps > rows / 2)
    return pl.DataFrame({"sales": rng.normal(expected, 2).round(2)})


def walk(rows, rng):
    path = rng.normal(0, 0.2, (2, rows)).cumsum(axis=1).cumsum(axis=1)
    x, y = rng.normal(path, 3).round(2)
    return pl.DataFrame({"time": np.arange(rows), "x": x, "y": y})


def write_inputs(folder, rows):
    rng = np.random.default_rng(0)
    tables = {
        "homes": bn.examples.homes(rows),
        "outings": outings(rows, rng),
        "log": event_log(rows, rng),
        "sales": sales(rows, rng),
        "walk": walk(rows, rng),
    }
    for name, table in tables.items():
        table.write_csv(Path(folder, f"{name}.csv"))
    bn.examples.shop(Path(folder, "shop.sqlite"), rows)


def run(only):
    limit = 10 * one_kernel()
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        write_inputs(small, 1000)
        write_inputs(large, 100_000)
        for line in LINES:
            if only not in line:
                continue
            first = first_run(line.format(rows=1000), small)
            later = later_run(line.format(rows=1000), small, budget=0)
            largest = later_run(line.format(rows=100_000), large, budget=0)
            figure = f"first run ever {first:.1f} s; later {later:.1f} s; large {largest:.1f} s"
            name = line.format(rows="ROWS").partition(" -o ")[0]
            yield Figure(f"`{name}`", figure, f"first run {limit:.1f} s", first <= limit)
