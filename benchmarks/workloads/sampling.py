"""Answers with no closed form, on networks learned from real tables.

A fifth of the cells of up to 500 complete rows are blanked, and the gaps are filled.
A query observes a fifth of a row and asks for everything else. Its error is the largest among all
the probabilities and means, against the same query with 262,144 samples, as a share of what is
allowed: 0.005 in a probability, and 0.02 deviations in a mean.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import beliefnet as bn
from benchmarks.harness import Figure, data, measure

TABLES = ("Credit", "diamonds", "credit_data", "Boston", "brca")
CASES = 5


def error(post, truth) -> float:
    shares = [0.0]
    for name, marginal in truth.items():
        if not post.model.variable(name).numeric:
            shares += [abs(post[name][state] - p) / 0.005 for state, p in marginal.items()]
        elif marginal.sd > 0:
            shares.append(abs(post[name].mean - marginal.mean) / (0.02 * marginal.sd))
    return max(shares)


def table(name: str):
    frame = pd.read_csv(data(f"real/{name}.csv.gz")).dropna().head(1500)
    net, rows, random = bn.learn(frame), frame.head(500), np.random.default_rng(0)
    gappy = rows.mask(random.random(rows.shape) < 0.2)
    filling = measure(partial(net.impute, gappy), per=len(rows))
    micro = filling.seconds * 1e6
    yield Figure(f"{name}: fill a row's gaps", f"{micro:.0f} µs", "100 µs", micro <= 100)
    seconds, errors = [], []
    for _, row in rows.head(CASES).iterrows():
        given = row[random.random(len(row)) < 0.2].to_dict()
        ours = measure(partial(net.query, given=given), budget=0.1)
        seconds.append(ours.seconds)
        if ours.result.converged:
            errors.append(error(ours.result, net.query(given=given, samples=1 << 18, seed=1)))
    milli = float(np.median(seconds)) * 1e3
    yield Figure(f"{name}: median query", f"{milli:.0f} ms", "tens of ms", milli < 100)
    worst = max(errors, default=0.0)
    found = f"{worst:.2f}, with {len(errors)} of {CASES} converged"
    yield Figure(f"{name}: worst error of a converged query", found, "at most 1", worst <= 1)


def run(only: str):
    with warnings.catch_warnings(action="ignore"):
        for name in TABLES:
            if only in name:
                yield from table(name)
