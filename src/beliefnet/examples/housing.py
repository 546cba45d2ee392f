"""A synthetic table of labels, numbers and dates: homes that were sold."""

import numpy as np
import polars as pl

_DISTRICTS = np.array(["centre", "suburb", "village"])


def homes(rows: int = 2000, gaps: float = 0.05, seed: int = 0) -> pl.DataFrame:
    """Synthetic: sales of homes, with a share of `gaps` in the areas and the ages.

    Prices are skewed and rounded to thousands, and most homes in the centre have a garden of 0.
    """
    rng = np.random.default_rng(seed)
    district = rng.choice(len(_DISTRICTS), rows, p=[0.3, 0.5, 0.2])
    area = rng.lognormal(np.log([70, 110, 140])[district], 0.3)
    age = rng.gamma(2, np.array([30, 12, 25])[district]).round()
    has_garden = rng.random(rows) < np.array([0.1, 0.7, 0.95])[district]
    garden = has_garden * area * rng.lognormal(0.5, 0.5, rows)
    days = rng.integers(3 * 365, size=rows)
    rate = np.array([6000, 4000, 2500])[district] * (0.75 + 0.25 * np.exp(-age / 25))
    price = rate * (area + garden / 20) * rng.lognormal(0.05 * days / 365, 0.1)
    renovated = rng.random(rows) < 1 / (1 + np.exp(2 - age / 25))

    def with_gaps(values: np.ndarray) -> pl.Series:
        return pl.Series(values).set(pl.Series(rng.random(rows) < gaps), None)

    return pl.DataFrame(
        {
            "district": _DISTRICTS[district],
            "area": with_gaps(area.round(1)),
            "garden": garden.round().astype(np.int64),
            "age": with_gaps(age.astype(np.int64)),
            "renovated": renovated,
            "sold": np.datetime64("2022-01-01") + days,
            "price": price.round(-3).astype(np.int64),
        }
    )
