"""Change points: the evidence against dense algebra, the search against enumeration, and cases."""

import json
import math
from datetime import date, timedelta
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from scipy import integrate, signal, stats

import beliefnet as bn
from beliefnet.temporal.segmenting.evidence import SUMS, Noise, grow
from beliefnet.temporal.segmenting.partition import SHORTEST, best_partition

STEPS = np.arange(300)
MIDDLE = (STEPS >= 100) & (STEPS < 200)


def noise_of(is_rate=False, scale=1.0, correlation=0.0):
    return Noise._make(np.array([part]) for part in (is_rate, scale, correlation, 1e-9, 0.0, 1.0))


def evidence(y, noise):
    out = np.empty(len(y))
    grow(np.zeros((1, 1, SUMS)), np.array(y, float)[:, None], noise, out)
    return out[-1]


def autoregression(random, phi, steps=300):
    return signal.lfilter([math.sqrt(1 - phi**2)], [1, -phi], random.normal(size=steps))


def firsts(y, **options):
    return bn.segment(y, **options).segments["first"].to_list()


def dense_evidence(y, phi, sloped):
    """Generalised least squares, and an Occam factor for the variance and each coefficient."""
    steps = np.flatnonzero(~np.isnan(y))
    root = np.linalg.cholesky(phi ** np.abs(steps[:, None] - steps) / (1 - phi**2))
    design = np.linalg.solve(root, np.vander(steps, 1 + sloped, increasing=True))
    count, free = len(steps), len(steps) - 1 - sloped
    variance = np.linalg.lstsq(design, np.linalg.solve(root, y[steps]))[1][0] / free
    precisions = np.linalg.qr(design)[1].diagonal() ** 2 / variance
    widths = math.tau * np.array([1, 2 / steps[-1] ** 2])[: 1 + sloped]
    fit = count * math.log(math.tau * variance) + free + 2 * np.log(root.diagonal()).sum()
    return -(fit + math.log(1 + 2 * count) + np.log1p(widths * precisions).sum()) / 2


@pytest.mark.kernels
@pytest.mark.parametrize("phi", [0, 0.8])
@pytest.mark.parametrize("slope", [0, 0.3])
def test_the_evidence_of_a_level_or_line_with_gaps(phi, slope):
    y = slope * np.arange(30) + autoregression(np.random.default_rng(0), phi, 30)
    y[[4, 11, 12]] = np.nan
    expected = max(dense_evidence(y, phi, sloped) for sloped in (False, True))
    assert evidence(y, noise_of(correlation=float(phi))) == pytest.approx(expected)


def test_the_evidence_of_a_rate_is_its_integral():
    counts = np.array([2, 0, 5, 1])

    def density(rate):
        return stats.poisson.pmf(counts, rate).prod() * stats.expon.pdf(rate, scale=3)

    found = evidence(counts, noise_of(True, 3.0)) - sum(map(math.lgamma, counts + 1))
    assert found == pytest.approx(math.log(integrate.quad(density, 0, 50)[0]))


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_the_best_of_all_partitions(seed):
    random, noise = np.random.default_rng(seed), noise_of(scale=9.0)
    y = random.normal(size=15) + 6 * random.normal(size=3).repeat([4, 6, 5])

    def score(bounds):
        prior = math.lgamma(len(bounds) - 1) - (len(bounds) - 2) * math.log(15)
        return prior + sum(evidence(y[begin:end], noise) for begin, end in pairwise(bounds))

    every = [(0, *cuts, 15) for count in range(5) for cuts in combinations(range(1, 15), count)]
    best = max((bounds for bounds in every if np.diff(bounds).min() >= SHORTEST), key=score)
    found, bounds = best_partition(y[:, None], noise, np.array([0, 15]))
    assert (found, tuple(bounds)) == (pytest.approx(score(best)), best)


STEADY = {
    "autocorrelation": lambda r: autoregression(r, 0.8, 2000),
    "heavy tails": lambda r: r.standard_t(2, 2000),
    "skew": lambda r: r.lognormal(size=300),
    "rare events": lambda r: r.poisson(0.5, 300),
    "a line": lambda r: STEPS / 30 + r.normal(size=300),
    "a season": lambda r: 3 * r.normal(size=12)[STEPS % 12] + r.normal(size=300),
    "rounding": lambda r: (20 + 0.3 * r.normal(size=300)).round(),
    "copies": lambda r: autoregression(r, 0.5)[:, None] + 0.2 * r.normal(size=(300, 6)),
}
CHANGING = {
    "level": lambda r: 3 * MIDDLE + r.normal(size=300),
    "level under autocorrelation": lambda r: 6 * MIDDLE + autoregression(r, 0.8),
    "level under a season": lambda r: 4 * (MIDDLE + np.sin(STEPS / 2)) + r.normal(size=300),
    "level under spikes": lambda r: 3 * MIDDLE + 20 * (STEPS % 47 == 20) + r.normal(size=300),
    "trend": lambda r: np.clip(STEPS, 100, 200) / 2 + r.normal(size=300),
    "spread": lambda r: (1 + 5 * MIDDLE) * r.normal(size=300),
    "rate": lambda r: r.poisson(1 + 5 * MIDDLE),
}


@pytest.mark.parametrize("name", STEADY)
def test_what_is_no_change(name):
    assert firsts(STEADY[name](np.random.default_rng(0))) == [0]


@pytest.mark.parametrize("name", CHANGING)
def test_what_is_a_change(name):
    within = 12 if name == "trend" else 3  # a bend is seen through a blur
    found = firsts(CHANGING[name](np.random.default_rng(0)))
    assert found == pytest.approx([0, 100, 200], abs=within)


@pytest.mark.parametrize("length", [5, 9, 40])
@pytest.mark.parametrize("levels", [(1, 5, 3), (1, 2, 3), (10, 50, 30, 10)])
def test_levels_without_noise(levels, length):
    found = bn.segment(np.repeat(levels, length)).segments
    assert found["steps"].to_list() == [length] * len(levels)
    assert found["state"].to_list() == np.unique(levels, return_inverse=True)[1].tolist()


def test_regimes_that_take_turns_are_no_season():
    regime = STEPS // 25 % 2
    found = bn.segment(4 * regime + np.random.default_rng(0).normal(size=300))
    assert np.mean(found.path == regime) > 0.98


def test_dates_of_events_are_a_series_of_rates():
    counts = np.random.default_rng(0).poisson(1 + 5 * MIDDLE)
    days = [date(2020, 1, 1) + timedelta(int(day)) for day in STEPS.repeat(counts)]
    found = firsts(pl.DataFrame({"when": days}))
    assert [(day - date(2020, 1, 1)).days for day in found] == pytest.approx([0, 100, 200], abs=3)


def test_coal_mining_disasters_became_rarer_around_1890(shared, cli):
    stretches = json.loads(cli("segment", shared / "logs/coal.csv", "--json").out)["segments"]
    assert 1886 <= stretches[1]["first"] <= 1893
    assert len(stretches) <= 3


@pytest.mark.parametrize("seed", range(2))
def test_a_slow_uneven_cycle_is_no_change_but_uneven_jumps_are(seed):
    random, steps = np.random.default_rng(seed), np.arange(2500)
    ends = random.normal(130, 13, 25).cumsum()
    turns = np.interp(steps, [0, *ends], range(26))
    noise = random.normal(0, 0.2, len(steps))
    cycle = random.uniform(0.6, 1.4, 26)[turns.astype(int)] * np.sin(math.tau * turns)
    assert firsts(cycle + noise) == [0]
    assert firsts(cycle + noise + 4 * (steps >= 1700)) == [0, 1700]
    for jumping in (turns.astype(int) % 2, turns % 1):
        assert firsts(3 * jumping + noise) == [0, *np.ceil(ends[ends < 2497])]
