"""The coverage of effects.

How often the 95% interval holds the true effect, in synthetic tables of 400 to 600 rows from
`benchmarks/effect_tables.py`. Chance alone moves a share of 100 tables by about 2 points. Beside it
is a linear regression on the same columns, in the complete rows. It takes about five minutes.
"""

import warnings
from collections.abc import Iterator

import numpy as np

import beliefnet as bn
from benchmarks import effect_tables as tables
from benchmarks.harness import Figure

CASES = {
    "curved confounding": (tables.curved, 150),
    "40 weak confounders": (tables.many_weak, 80),
    "a dose, with heavy and uneven noise": (tables.dose, 100),
    "a yes or no, on the treated, in a survey": (tables.treated_survey, 150),
    "a front door": (tables.front_door, 150),
    "curved, with gaps in the outcome": (tables.outcome_gaps, 100),
    "curved, with gaps in two confounders": (tables.confounder_gaps, 120),
}


def run(only: str = "") -> Iterator[Figure]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bn.BeliefnetWarning)
        yield from (coverage(name) for name in CASES if only in name)


def coverage(name: str) -> Figure:
    make, count = CASES[name]
    results = []
    for seed in range(count):
        table, options, truth = make(np.random.default_rng([1, seed]))
        found = bn.effect(table, "t", "y", **options)
        low, high = found.interval
        slope, error = regression(table, options.get("adjust", []))
        covered = low <= truth <= high, abs(slope - truth) < 1.96 * error
        results.append((found.estimate - truth, found.error**2, *covered))
    bias, variance, ours, theirs = np.mean(results, axis=0)
    spread = np.std(results, axis=0, ddof=1)[0]
    return Figure(
        f"{name} ({count} tables)",
        f"{ours:.1%}; bias {bias:+.3f}, deviation {spread:.3f}, stated error {variance**0.5:.3f}",
        f"92 to 98%; linear regression: {theirs:.0%}",
        0.92 <= round(ours, 3) <= 0.98,
    )


def regression(table: dict, adjust: list[str]) -> tuple[float, float]:
    """The slope of t, and its error."""
    rows = np.column_stack([table[name] for name in ("y", "t", *adjust)])
    rows = rows[~np.isnan(rows).any(axis=1)]
    y, design = rows[:, 0], np.column_stack([rows[:, 1:], np.ones(len(rows))])
    slopes, (squares,), *_ = np.linalg.lstsq(design, y)
    variance = squares / (len(y) - len(slopes))
    return slopes[0], np.sqrt(variance * np.linalg.inv(design.T @ design)[0, 0])
