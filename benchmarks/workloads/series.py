"""Change points and seasonal models

Every call has the default settings. The annotated series are 14 of the Turing Change Point Dataset
(van den Burg and Williams, 2020), each marked by five people. F1 is that paper's: a change within
five steps of a mark is right, and step 0 counts as a change. **The constants of `segment` were
chosen with these 14 in view**, so expect less on other series. The synthetic series have 300 steps
and 20 seeds each; the rules were chosen on other seeds of the same kinds.

The structural models are fitted from a frame. statsmodels' `UnobservedComponents` gets arrays, the
same exact diffuse start, and the coefficients as states; building it is not timed.
"""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from scipy.signal import lfilter

import beliefnet as bn
from benchmarks.harness import Figure, Speed, data, measure

MARGIN = 5
SEEDS = range(1000, 1020)
STEPS = np.arange(300)
MIDDLE = (STEPS >= 100) & (STEPS < 200)

Draw = Callable[[np.random.Generator], np.ndarray]


def _autoregression(random: np.random.Generator, phi: float) -> np.ndarray:
    """Stationary, with a variance of 1."""
    return lfilter([np.sqrt(1 - phi**2)], [1, -phi], random.normal(size=600))[300:]


def _season(random: np.random.Generator, period: int) -> np.ndarray:
    return 3 * random.normal(size=period)[STEPS % period] + random.normal(size=300)


STEADY: dict[str, Draw] = {
    "white noise": lambda r: r.normal(size=300),
    "AR(1), 0.8": lambda r: _autoregression(r, 0.8),
    "AR(1), 0.95": lambda r: _autoregression(r, 0.95),
    "Student's t, 3": lambda r: r.standard_t(3, 300),
    "exponential": lambda r: r.exponential(size=300),
    "Poisson, 0.5": lambda r: r.poisson(0.5, 300),
    "negative binomial": lambda r: r.negative_binomial(1, 0.2, 300),
    "a line": lambda r: STEPS / 30 + r.normal(size=300),
    "a season of 12": lambda r: _season(r, 12),
}
# Each changes at steps 100 and 200.
CHANGING: dict[str, Draw] = {
    "level, by 2 deviations": lambda r: 2 * MIDDLE + r.normal(size=300),
    "level, under AR(1), 0.8": lambda r: 4 * MIDDLE + _autoregression(r, 0.8),
    "level, under a season": lambda r: 4 * MIDDLE + _season(r, 12),
    "level, under heavy tails": lambda r: 3 * MIDDLE + r.standard_t(3, 300),
    "trend": lambda r: np.clip(STEPS, 100, 200) / 5 + r.normal(size=300),
    "spread, threefold": lambda r: (1 + 2 * MIDDLE) * r.normal(size=300),
    "rate, from 1 to 3": lambda r: r.poisson(1 + 2 * MIDDLE),
}


def _hits(marks: set[int], found: set[int]) -> int:
    """Each found change may answer one mark."""
    left = set(found)
    for mark in sorted(marks):
        near = [step for step in left if abs(step - mark) <= MARGIN]
        if near:
            left.remove(min(near, key=lambda step: (abs(step - mark), step)))
    return len(found) - len(left)


def f1(annotators: Sequence[Sequence[int]], changes: Sequence[int]) -> float:
    found, marked = {0, *changes}, [{0, *marks} for marks in annotators]
    precision = _hits(set().union(*marked), found) / len(found)
    recall = np.mean([_hits(marks, found) / len(marks) for marks in marked])
    return float(2 * precision * recall / (precision + recall))


def _firsts(y: np.ndarray) -> list[int]:
    return bn.segment(y).segments["first"].to_list()


def annotated() -> Iterator[Figure]:
    folder = data("logs/change_points")
    ours, constant = [], []
    for name, marks in json.loads((folder / "annotations.json").read_text()).items():
        y = np.genfromtxt(folder / f"{name}.csv", skip_header=1)
        ours.append(f1(marks, _firsts(y)))
        constant.append(f1(marks, []))
    found, reference = float(np.mean(ours)), f'0.73; "no change" has {np.mean(constant):.3f}'
    yield Figure("14 annotated series: F1", f"{found:.3f}", reference, found >= 0.73)


def synthetic() -> Iterator[Figure]:
    for name, draw in STEADY.items():
        whole = sum(len(_firsts(draw(np.random.default_rng(seed)))) == 1 for seed in SEEDS)
        yield Figure(f"no change, {name}: left in one stretch", f"{whole} of {len(SEEDS)}")
    for name, draw in CHANGING.items():
        scores = [f1([[100, 200]], _firsts(draw(np.random.default_rng(seed)))) for seed in SEEDS]
        yield Figure(f"two changes of {name}: F1", f"{np.mean(scores):.2f}", '"no change" has 0.5')


def long_autoregression() -> Iterator[Figure | Speed]:
    for steps in 1_000, 10_000, 100_000:
        y = lfilter([1], [1, -0.8], np.random.default_rng(steps).normal(size=steps))
        count = len(_firsts(y))
        yield Figure(f"AR(1), 0.8, {steps:,} steps: stretches", str(count), "1", count == 1)
    yield Speed("segment that series of 100,000 steps", measure(partial(bn.segment, y)))


def _against_statsmodels(
    name: str, frame: pl.DataFrame, trend: bool, period: int
) -> Iterator[Speed]:
    """The first column is observed, and the others are regressors."""
    from statsmodels.tsa.api import UnobservedComponents

    table = frame.to_numpy().astype(float)
    peer = UnobservedComponents(
        table[:, 0],
        "lltrend" if trend else "llevel",
        seasonal=period,
        exog=table[:, 1:],
        mle_regression=False,
        use_exact_diffuse=True,
    )

    def fit() -> bn.LinearGaussian:
        model = bn.LinearGaussian.structural(trend, [period], frame.columns[1:])
        return model.fit(frame, columns=frame.columns[:1])

    fit()
    ours, theirs = measure(fit), measure(partial(peer.fit, disp=False, return_params=True))
    found, reached = ours.result.report.objective, peer.loglike(theirs.result)
    assert found >= reached - 1e-3
    note = f"log-likelihood {found:.2f}; statsmodels {reached:.2f}"
    yield Speed(name, ours, {"statsmodels": theirs}, 2, note)


def structural() -> Iterator[Speed]:
    belts = pl.read_csv(data("logs/Seatbelts.csv"))
    belts = belts.select(pl.col("drivers", "PetrolPrice").log(), "law")
    power = pl.read_csv(data("logs/elecdaily.csv"))
    power = power.select("Demand", "WorkDay", "Temperature", square=pl.col("Temperature") ** 2)
    for trend, level in (False, "level"), (True, "trend"):
        name = f"fit Seatbelts: {level}, 12 months, 2 regressors"
        yield from _against_statsmodels(name, belts, trend, 12)
        name = f"fit elecdaily: {level}, 7 days, 3 regressors"
        yield from _against_statsmodels(name, power, trend, 7)


def run(only: str) -> Iterator[Speed | Figure]:
    warnings.simplefilter("ignore")  # statsmodels warns of its own convergence
    for part in annotated, long_autoregression, synthetic, structural:
        if only in part.__name__:
            yield from part()
