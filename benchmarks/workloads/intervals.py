"""How often 95% intervals hold the truth.

Each trial draws a table from a known network, learns from it, and asks a few questions. There are
few trials here, so a share is known to 2 or 3 points; set BELIEFNET_TRIALS for more. The peer for
the time is what users would do otherwise: refit on 200 bootstrap samples.
"""

import os

import numpy as np
import polars as pl
from scipy.special import expit

import beliefnet as bn
from benchmarks.harness import Figure, Speed, measure

TRIALS = int(os.environ.get("BELIEFNET_TRIALS", "60"))
FEWER = TRIALS // 4  # where a trial takes a second or more
LABELS = bn.Network(
    [
        bn.Table("a", [0, 1], [0.6, 0.4]),
        bn.Table("b", [0, 1], [[0.7, 0.3], [0.35, 0.65]], ["a"]),
        bn.Table("c", [0, 1], [[[0.8, 0.2], [0.5, 0.5]], [[0.4, 0.6], [0.15, 0.85]]], ["a", "b"]),
        bn.Table("d", [0, 1], [[0.85, 0.15], [0.25, 0.75]], ["c"]),
    ]
)
CASES = pl.DataFrame({"a": [None, 0, 1, 1, None, None], "b": [None, 1, 0, None, 1, None]})
CASES = CASES.with_columns(d=pl.Series([None, None, None, 0, 1, 1]))


def run(only=""):
    cases = (tables, gaps, shrunk, curves, curves_with_gaps, numbers, gaussian, cost)
    for case in cases:
        if only in case.__name__:
            yield from case()


def coverage(name, trial, count=TRIALS):
    """`trial(rng)` gives the truths, and the low and the high ends of their intervals."""
    found = np.array([trial(np.random.default_rng([7, number])) for number in range(count)])
    truth, low, high = found.transpose(1, 0, 2)
    held = (low <= truth) & (truth <= high)
    each = f"{held.mean(axis=0).min():.0%} to {held.mean(axis=0).max():.0%} by question"
    share = held.mean()
    return Figure(
        f"{name} ({count} tables)", f"{share:.1%} ({each})", "92 to 98%", 0.92 <= share <= 0.98
    )


def ends(net, cases, target):
    found = net.predict_proba(cases, target, interval=0.95)
    return found[f"{target}=1_low"].to_numpy(), found[f"{target}=1_high"].to_numpy()


def blanked(table, rng, **chances):
    gaps = {name: pl.Series(rng.random(len(table)) < p) for name, p in chances.items()}
    return table.with_columns(pl.when(~lost).then(name) for name, lost in gaps.items())


def labels(spoil):
    truth = LABELS.predict_proba(CASES, "c")["c=1"].to_numpy()

    def trial(rng):
        table, weights = spoil(LABELS.sample(800, int(rng.integers(2**31))), rng)
        return truth, *ends(LABELS.fit(table, weights=weights), CASES, "c")

    return trial


def at_random(table, rng):
    return blanked(table, rng, a=0.4, b=0.4, c=0.4, d=0.4), None


def by_a_label(table, rng):
    return blanked(table, rng, c=np.where(table["a"], 0.8, 0.1), b=0.2), None


def survey(table, rng):
    chances = np.where(table["a"], 0.2, 0.9) * np.where(table["d"], 1, 0.4)
    kept = rng.random(len(table)) < chances
    return table.filter(kept), 1 / chances[kept]


def tables():
    yield coverage("tables, complete rows", labels(lambda table, rng: (table, None)))
    yield coverage("tables, a survey's weights", labels(survey))


def gaps():
    yield coverage("tables, 40% gaps", labels(at_random))
    yield coverage("tables, gaps that go with a label", labels(by_a_label))


def shrunk():
    def trial(rng):
        scores = sum(rng.normal(0, 0.8 / k, (3,) * k + (1,) * (4 - k)) for k in (1, 2, 3, 4))
        table = np.stack([expit(-scores), expit(scores)], axis=-1)
        roots = [bn.Table(name, range(3), [0.5, 0.3, 0.2]) for name in "abcd"]
        truth = bn.Network([*roots, bn.Table("y", [0, 1], table, list("abcd"), shrunk=True)])
        cases = blanked(truth.sample(20), rng, a=0.3, b=0.3, c=0.3, d=0.3)
        net = truth.fit(truth.sample(600, int(rng.integers(2**31))))
        return truth.predict_proba(cases, "y")["y=1"].to_numpy(), *ends(net, cases, "y")

    yield coverage("a shrunk table, 7 cases a row", trial)


def signal(table):
    x, z, group = (table[name].to_numpy() for name in ("x", "z", "group"))
    return np.sin(1.5 * x) + 0.6 * z + 0.5 * (group == "b") - 0.4 * (group == "c")


def predictors(rng, rows):
    x = rng.normal(size=rows)
    z = 0.5 * x + rng.normal(size=rows)
    return pl.DataFrame({"x": x, "z": z, "group": rng.choice(list("abc"), rows)})


def curved_label(lost):
    def trial(rng):
        table, cases = predictors(rng, 1500), predictors(rng, 20)
        table = table.with_columns(y=(rng.random(1500) < expit(signal(table))).astype(int))
        net = bn.learn(blanked(table, rng, x=lost, z=lost), target="y")
        return expit(signal(cases)), *ends(net, cases, "y")

    return trial


def curves():
    yield coverage("a label with curves", curved_label(0))


def curves_with_gaps():
    yield coverage("a label with curves, 25% gaps", curved_label(0.25), FEWER)


def means(net, cases, name):
    answers = [net.query(name, case, interval=0.95) for case in cases.iter_rows(named=True)]
    return np.transpose([answer.intervals[name]["mean"] for answer in answers])


def numbers():
    def trial(rng):
        table, cases = predictors(rng, 600), predictors(rng, 4)
        table = table.with_columns(y=signal(table) + rng.normal(size=600))
        return signal(cases), *means(bn.learn(table, target="y"), cases, "y")

    yield coverage("a number's mean, with curves", trial)


def gaussian():
    truth = bn.Network([bn.Normal("x"), bn.Normal("y", 1, 0.7, {"x": 0.8})])
    cases = pl.DataFrame({"x": [None, -1.0, 2.0]})

    def trial(rng):
        net = truth.fit(blanked(truth.sample(300, int(rng.integers(2**31))), rng, x=0.4, y=0.3))
        return [1, 0.2, 2.6], *means(net, cases, "y")

    yield coverage("normal nodes, 35% gaps", trial, TRIALS // 2)


def cost():
    table, _ = at_random(LABELS.sample(5000), np.random.default_rng(0))
    net = LABELS.fit(table)

    def refitted():
        resamples = (table.sample(fraction=1, with_replacement=True, seed=i) for i in range(200))
        answers = [net.fit(other).query("c", {"a": 1})["c"][1] for other in resamples]
        return np.quantile(answers, [0.025, 0.975])

    ours = measure(lambda: net.with_report(net.report).query("c", {"a": 1}, interval=0.95))
    theirs = measure(refitted)
    assert np.allclose(ours.result.intervals["c"][1], theirs.result, atol=0.01)
    yield Speed("a first interval, with gaps", ours, {"refitting": theirs}, target=1)
