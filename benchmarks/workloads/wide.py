"""Wide tables.

Default `bn.learn`, in seconds of CPU. Columns are five hidden normal factors with random loadings,
plus noise; labels are those cut into three equal parts, and "both" has every other column so cut.
A tenth of the cells are blank in 2,000 rows, or a fifth in the widest tables. The likelihood is of
200 further, complete rows. Memory is the peak of Python's and NumPy's allocations.
"""

import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import beliefnet as bn
from benchmarks.harness import Figure

KINDS = ("labels", "numbers", "both")
HELD_OUT = 200


def run(only: str = "") -> Iterator[Figure]:
    for kind in (kind for kind in KINDS if only in kind):
        bn.learn(factor_table(kind, 110 if kind == "labels" else 12, 1000, 0.1)[0])
        yield from ten_times(kind)
        _, seconds = learned(factor_table(kind, 3000, 1000, 0.2)[0])
        yield Figure(f"3,000 columns of {kind}", f"{seconds:.1f} s", "30 s", seconds <= 30)
    if only in "states":
        _, seconds = learned(factor_table("labels", 20, 20_000, 0.2, states=100)[0])
        name = "20 columns of 100 states, 20,000 rows"
        yield Figure(name, f"{seconds:.1f} s", "3 s", seconds <= 3)
    if only in "budget":
        yield small_budget()


def factor_table(
    kind: str, columns: int, rows: int, gaps: float, states: int = 3
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Rows with gaps, and some complete ones."""
    rng, count = np.random.default_rng(1), rows + HELD_OUT
    numbers = rng.normal(size=(columns, 5)) @ rng.normal(size=(5, count))
    numbers += rng.normal(size=numbers.shape)
    labels = np.array([f"s{state}" for state in range(states)])
    known, held = {}, {}
    for j, values in enumerate(numbers):
        if kind == "labels" or (kind == "both" and j % 2):
            values = labels[values.argsort().argsort() * states // count]
        column = pl.Series(values)
        held[f"x{j}"] = column[rows:]
        known[f"x{j}"] = column[:rows].scatter(np.flatnonzero(rng.random(rows) < gaps), None)
    return pl.DataFrame(known), pl.DataFrame(held)


def learned(table: pl.DataFrame | bn.Source) -> tuple[bn.Network, float]:
    start = time.process_time()
    return bn.learn(table), time.process_time() - start


def ten_times(kind: str) -> Iterator[Figure]:
    _, narrow = learned(factor_table(kind, 30, 2000, 0.1)[0])
    table, held = factor_table(kind, 300, 2000, 0.1)
    net, wide = learned(table)
    found = f"{wide / narrow:.1f} times: {narrow:.2f} s and {wide:.2f} s"
    yield Figure(f"30 to 300 columns of {kind}", found, "15 times", wide <= 15 * narrow)

    first, *others = net.variables
    exact = net.query(first, held[others[::2]].row(0, named=True)).exact
    assert not net.impute(table[:20]).null_count().sum_horizontal().item()
    likelihood = net.log_likelihood(held).mean() / held.width
    found = f"{'exact' if exact else 'sampled'}; log-likelihood {likelihood:.3f} a cell"
    yield Figure(f"a query on 300 columns of {kind}, half observed", found, "exact", bool(exact))


def small_budget() -> Figure:
    with tempfile.TemporaryDirectory() as folder:
        table = pl.DataFrame(np.random.default_rng(0).normal(size=(20_000, 200)))
        table.write_parquet(path := Path(folder) / "table.parquet")
        bn.learn(bn.Source(path, memory="40MB"))  # which loads the kernels
        tracemalloc.start()
        bn.learn(bn.Source(path, memory="40MB"))
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        small, large = (learned(bn.Source(path, memory=memory))[1] for memory in ("40MB", "1GB"))
    found = f"{small / large:.1f} times the {large:.2f} s under 1 GB; {peak:.0f} MB"
    met = small <= 2 * large and peak <= 40
    return Figure("200 numeric columns under a 40 MB budget", found, "2 times; 40 MB", met)
