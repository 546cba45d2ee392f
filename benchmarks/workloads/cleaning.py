"""Anomalies and multiple imputation.

In the first 1,500 complete rows of each table, one number that is not 0 is multiplied by 100 in one
row of twenty. The network is learned from the clean half of the rows, or from the spoilt table
itself. Multiple imputation is tried on 100 synthetic tables of 300 rows, with 5 draws for each.
"""

import time
import warnings
from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

import beliefnet as bn
from benchmarks.harness import Figure, data

TABLES = ("penguins", "credit_data", "Boston", "concrete", "Credit", "diamonds")


def run(only: str = "") -> Iterator[Figure]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bn.BeliefnetWarning)
        for name in TABLES:
            if only in name:
                yield from anomalies(name)
        if only in "imputation":
            yield from (coverage(skewed) for skewed in (False, True))


def with_strays(table: pl.DataFrame, seed: int = 0) -> tuple[pl.DataFrame, np.ndarray]:
    """One value that is not 0, in one row of twenty, times 100; and each row's column or ""."""
    rng = np.random.default_rng(seed)
    columns = {c.name: c.to_numpy(writable=True) for c in table if is_number(c)}
    culprits = np.full(len(table), "", object)
    for row in rng.choice(len(table), len(table) // 20, replace=False):
        culprits[row] = rng.choice([name for name, values in columns.items() if values[row]])
        columns[culprits[row]][row] *= 100
    return table.with_columns(pl.Series(*pair) for pair in columns.items()), culprits


def is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and column.n_unique() > 10


def anomalies(name: str) -> Iterator[Figure]:
    table = bn.read_table(data(f"real/{name}.csv.gz")).drop_nulls().head(1500)
    for how, clean, rest in (("clean rows", table[::2], table[1::2]), ("itself", None, table)):
        dirty, culprits = with_strays(rest)
        strays = culprits != ""
        learned_from = dirty if clean is None else clean
        net = bn.learn(learned_from)
        start = time.process_time()
        found = net.anomalies(dirty)
        seconds = time.process_time() - start
        auc = roc_auc_score(strays, found["score"].rank())
        right = np.mean(found["column"].to_numpy()[strays] == culprits[strays])
        peer = roc_auc_score(strays, outlier_factors(clean, dirty))
        yield Figure(
            f"anomalies in {name}, learned from {how}",
            f"AUC {auc:.3f}, the right column in {right:.0%}, {seconds:.2f} s",
            f"0.97 and 90%; local outlier factor on standardised numbers: {peer:.3f}",
            auc >= 0.97 and right >= 0.9,
        )


def outlier_factors(clean: pl.DataFrame | None, dirty: pl.DataFrame) -> np.ndarray:
    names = [column.name for column in dirty if is_number(column)]
    known = (dirty if clean is None else clean).select(names).to_numpy()
    peer = LocalOutlierFactor(novelty=clean is not None).fit(known / known.std(axis=0))
    if clean is None:
        return -peer.negative_outlier_factor_
    return -peer.score_samples(dirty.select(names).to_numpy() / known.std(axis=0))


def coverage(skewed: bool, trials: int = 100, rows: int = 300, draws: int = 5) -> Figure:
    """Of x's slope of 0.5, when 40% of x is blank, and more often where y is high."""
    hits, complete_hits, slopes = 0, 0, []
    for trial in range(trials):
        rng = np.random.default_rng(trial)
        z = rng.normal(size=rows)
        x = 0.5 * z + rng.normal(size=rows)
        x = np.exp(x / 2) * 2 if skewed else x
        y = 0.5 * x + 0.5 * z + rng.normal(size=rows)
        blank = rng.random(rows) < np.where(y > np.median(y), 0.65, 0.15)
        table = pl.DataFrame({"x": np.where(blank, np.nan, x), "z": z, "y": y})
        slope, margin = pooled(bn.learn(table).impute(table, draws=draws, seed=trial))
        hits += abs(slope - 0.5) <= margin
        slopes.append(slope)
        slope, variance = regression(table.drop_nans())
        complete_hits += abs(slope - 0.5) <= 1.96 * np.sqrt(variance)
    return Figure(
        f"multiple imputation of a {'skewed' if skewed else 'normal'} predictor",
        f"95% intervals cover in {hits / trials:.1%}; mean slope {np.mean(slopes):.3f}",
        f"90 to 98%, and 0.5; complete rows alone: {complete_hits / trials:.1%}",
        0.9 <= hits / trials <= 0.98,
    )


def regression(table: pl.DataFrame) -> tuple[float, float]:
    """The slope of y by x, beside z, and its variance."""
    design = np.column_stack([table["x"], table["z"], np.ones(len(table))])
    slopes, squares, *_ = np.linalg.lstsq(design, table["y"].to_numpy())
    return slopes[0], squares[0] / (len(table) - 3) * np.linalg.inv(design.T @ design)[0, 0]


def pooled(tables: list[pl.DataFrame]) -> tuple[float, float]:
    """Rubin's rules: the slope, and half the width of its 95% interval."""
    slopes, variances = np.transpose([regression(table) for table in tables])
    between = (1 + 1 / len(tables)) * slopes.var(ddof=1)
    total = variances.mean() + between
    freedom = (len(tables) - 1) * (total / between) ** 2
    return slopes.mean(), stats.t.ppf(0.975, freedom) * np.sqrt(total)
