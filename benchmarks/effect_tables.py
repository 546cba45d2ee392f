"""Synthetic tables with a known effect of t on y. Each comes with the options of `effect`."""

import numpy as np
from scipy.special import expit


def _confounders(rng, rows, count, shared=0.3):
    common = rng.normal(size=rows)
    return np.sqrt(shared) * common + np.sqrt(1 - shared) * rng.normal(size=(count, rows))


def _coin(rng, log_odds):
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


def _study(x, t, y, truth, **options):
    names = [f"x{i}" for i in range(len(x))]
    return dict(zip(names, x)) | {"t": t, "y": y}, {"adjust": names} | options, truth


def curved(rng, rows=500):
    x = _confounders(rng, rows, 3)
    t = _coin(rng, 0.5 * (x[0] ** 2 - 1) + np.sin(2 * x[1]) + 0.5 * x[2])
    mean = x[0] ** 2 + np.sin(2 * x[1]) + x[2] + 0.5 * x[1] * x[2]
    return _study(x, t, mean + t * (1 + 0.5 * x[2]) + rng.normal(size=rows), 1.0)


def many_weak(rng, rows=400, count=40):
    x = _confounders(rng, rows, count, shared=0)
    total = x.sum(axis=0) / np.sqrt(count)
    t = _coin(rng, 0.7 * total)
    return _study(x, t, 0.2 * t + 0.5 * total + rng.normal(size=rows), 0.2)


def dose(rng, rows=400):
    x = _confounders(rng, rows, 3)
    t = np.abs(x[0]) + 0.5 * x[1] + rng.normal(size=rows)
    y = 0.5 * t + x[0] ** 2 + x[1] + x[2] + rng.standard_t(5, rows) * np.exp(0.3 * x[2])
    return _study(x, t, y, 0.5)


def treated_survey(rng, rows=1000):
    """A yes or no, on the treated. Rows with a high x0 are sampled three times as often."""

    def people(size):
        x = _confounders(rng, size, 2)
        base = x[0] + np.cos(2 * x[1]) - 1
        return x, _coin(rng, 0.8 * x[0] + np.cos(2 * x[1]) - 1), base, 0.8 - 0.6 * x[0]

    _, t, base, gain = people(100_000)
    truth = np.mean((expit(base + gain) - expit(base))[t == 1])
    x, t, base, gain = people(rows)
    chances = np.where(x[0] > 0, 0.9, 0.3)
    kept = rng.random(rows) < chances
    y = _coin(rng, base + t * gain)
    return _study(x[:, kept], t[kept], y[kept], truth, on="treated", weights=1 / chances[kept])


def front_door(rng, rows=400):
    hidden = rng.normal(size=rows)
    t = _coin(rng, 1.5 * hidden)
    m = t + rng.normal(size=rows)
    y = 0.5 * m + 0.3 * m**2 + hidden + rng.normal(size=rows)
    arcs = [("u", "t"), ("u", "y"), ("t", "m"), ("m", "y")]
    return {"t": t, "m": m, "y": y}, {"graph": arcs}, 0.8


def outcome_gaps(rng, rows=500):
    table, options, truth = curved(rng, rows)
    lost = _coin(rng, table["x2"] + table["t"] - 2) == 1
    return table | {"y": np.where(lost, np.nan, table["y"])}, options, truth


def confounder_gaps(rng, rows=400):
    """A fifth of x0 is lost at random, and of x1 where the outcome is high."""
    table, options, truth = curved(rng, rows)
    lost = {"x0": rng.random(rows) < 0.2, "x1": _coin(rng, 0.4 * table["y"] - 2.2) == 1}
    return table | {n: np.where(gone, np.nan, table[n]) for n, gone in lost.items()}, options, truth
