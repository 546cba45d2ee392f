"""Tables of labels, with no target.

`bn.learn` with default settings, beside `tables="full"`, which is BIC's graph with plain tables,
and beside independent columns. Every column is read as labels, with its gaps. The figure is the
mean log-likelihood of a random quarter of the rows, which is held out; higher is better. The last
rows are for a parity among columns of noise, and for the survey weights of the HI table.
"""

import time

import numpy as np
import polars as pl

import beliefnet as bn
from benchmarks.harness import Figure, data

TABLES = {
    "coupon": "tables/in-vehicle-coupon-recommendation.csv",
    "mushroom": "tables/agaricus-lepiota.data",
    "house votes": "tables/house-votes-84.data",
    "car": "tables/car.data",
    "anes96": "tables/anes96.csv",
    "Caravan": "real/Caravan.csv.gz",
    "soup": "real/soup.csv.gz",
    "InstEval": "choices/InstEval.csv.gz",
    "activities": "logs/activities.csv",
    # No setting was chosen with these three in view.
    "soybean": "tables/soybean.arff",
    "nursery": "tables/nursery.arff",
    "DePaulMovie": "tables/depaulmovie/ratings.txt",
}


def read(name: str) -> pl.DataFrame:
    header = False if name in ("house votes", "car") else None
    table = bn.read_table(bn.Source(data(TABLES[name]), header=header))
    if name == "activities":
        return table.select("activity", before=pl.col("activity").shift().over("person"))
    return table.select(pl.exclude("rownames", "^'?(popul|age)'?$").cast(pl.String))


def held_out(name: str) -> Figure:
    table = read(name)
    states = {c.name: sorted(c.drop_nulls().unique()) for c in table}
    held = np.random.default_rng(0).permutation(len(table)) % 4 == 0
    values, texts = [], []
    for options in ({}, {"tables": "full"}, {"max_parents": 0}):
        start = time.perf_counter()
        net = bn.learn(table.filter(~held), states=states, **options)
        seconds = time.perf_counter() - start
        values.append(net.log_likelihood(table.filter(held)).mean())
        texts.append(f"{values[-1]:.2f}, with {len(net.arcs)} arcs in {seconds:.2f} s")
    reference = f"plain tables {texts[1]}; independent {values[2]:.2f}"
    return Figure(name, texts[0], reference, bool(values[0] >= values[1]))


def parity() -> Figure:
    random = np.random.default_rng(0)
    coins = random.integers(0, 2, (5000, 43))
    odd = (coins[:, :3].sum(axis=1) + (random.random(5000) < 0.2)) % 2
    table = pl.DataFrame(coins, [f"x{i}" for i in range(43)]).with_columns(J=odd)
    start = time.perf_counter()
    net = bn.learn(table)
    seconds = time.perf_counter() - start
    found = any({v, *net.parents(v)} >= {"x0", "x1", "x2", "J"} for v in net.variables)
    ours = f"{'found' if found else 'missed'} in {seconds:.2f} s"
    return Figure("parity of three, wrong in a fifth of the rows, in 40 of noise", ours, "", found)


def survey() -> Figure:
    table = bn.read_table(data("causal/HI.csv.gz")).drop(
        "rownames", "whrswk", "experience", "husby"
    )
    arcs = len(bn.learn(table, weights="wght", bins="auto").arcs)
    noisy = table.with_columns(noise=np.random.default_rng(0).integers(0, 3, len(table)))
    rated = bn.arc_confidence(noisy, 50, weights="wght", bins="auto")
    noise = max((a.strength for a in rated.arcs if "noise" in (a.parent, a.child)), default=0)
    ours, met = f"{arcs}; {noise:.2f}", abs(arcs - 13) <= 2 and noise < 0.5
    return Figure("HI's labels: arcs; strongest arc of noise", ours, "about 13; under 0.5", met)


def run(only: str):
    for name in ("car", "house votes"):  # loads the kernels
        held_out(name)
    yield from (held_out(name) for name in TABLES if only in name)
    yield from (workload() for workload in (parity, survey) if only in workload.__name__)
