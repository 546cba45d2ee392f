"""Every path through the kernels, against conditioning the joint Gaussian in exact arithmetic."""

from decimal import Decimal, localcontext
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beliefnet as bn
from beliefnet.temporal.kalman import passes
from beliefnet.temporal.kalman.series import Conventions, read_series

HUGE = Decimal("1e60")  # stands for an infinite variance


def joint(model, y, controls=None):
    """Write down the joint Gaussian of all states and readings, and condition on one at a time.

    Returns the filtered and smoothed (means, covariances), the covariances of neighbouring
    states, and the log-likelihood.
    """
    exact = np.vectorize(lambda x: HUGE if x == np.inf else Decimal(float(x)), otypes=[object])
    (steps, p), n = y.shape, len(model.states)

    def at(name, t):
        array = getattr(model, name)
        return exact(array[t] if array.ndim == 3 else array)

    with localcontext(prec=160):
        size = steps * (n + p)
        mean, cov = exact(np.zeros(size)), exact(np.zeros((size, size)))
        xs = [slice(t * (n + p), t * (n + p) + n) for t in range(steps)]

        def add(new, old, matrix, noise):
            mean[new] = matrix @ mean[old]
            cov[new, : new.start] = matrix @ cov[old, : new.start]
            cov[: new.start, new] = cov[new, : new.start].T
            cov[new, new] = matrix @ cov[old, new] + noise

        mean[:n], cov[:n, :n] = exact(model.initial_mean), exact(model.initial_covariance)
        for t, x in enumerate(xs):
            if t:
                add(x, xs[t - 1], at("transition", t - 1), at("process_noise", t - 1))
                if controls is not None:
                    mean[x] += at("control", t - 1) @ exact(controls[t - 1])
            add(slice(x.stop, x.stop + p), x, at("observation", t), at("observation_noise", t))

        total, filtered = 0.0, []
        for t, x in enumerate(xs):
            for j in np.flatnonzero(~np.isnan(y[t])):
                k = x.stop + j
                variance, error = cov[k, k], Decimal(y[t, j]) - mean[k]
                if variance > 1e-50:
                    gain = cov[k] / variance
                    mean, cov = mean + gain * error, cov - np.outer(gain, cov[k])
                    volume = variance / HUGE if variance > 1e40 else variance
                    total -= (float(error**2 / variance) + np.log(2 * np.pi * float(volume))) / 2
            filtered.append((mean[x], cov[x, x]))

    def floats(items):
        array = np.array(list(items), float)
        return np.where(np.abs(array) > 1e40, np.copysign(np.inf, array), array)

    smoothed = [(mean[x], cov[x, x]) for x in xs]
    crosses = floats(cov[a, b] for a, b in pairwise(xs))
    return [*map(floats, zip(*filtered))], [*map(floats, zip(*smoothed))], crosses, total


def random_case(seed, kind):
    """Entries are multiples of 1/8, so that singular matrices are exactly singular."""
    random = np.random.default_rng(seed)
    n, p, steps = random.integers(1, 5), random.integers(1, 4), random.integers(1, 10)
    if kind == "wide":
        n, p, steps = random.integers(7, 11), random.integers(7, 11), 3

    def entries(*shape, varies=True):
        time = (steps + 1,) * (varies and random.random() < 0.3)
        return random.integers(-8, 9, time + shape) / 8

    def noise(size, varies=True):
        singular = kind in ("singular", "all") and random.random() < 0.7
        root = entries(random.integers(size) if singular else size, size, varies=varies)
        return root.mT @ root + (not singular) * np.eye(size) / 8

    start = noise(n, varies=False) * (2.0**40 if kind == "huge" else 1)
    if kind in ("diffuse", "all"):
        unknown = random.random(n) < 0.7
        start = np.where(np.diag(unknown), np.inf, start * np.outer(~unknown, ~unknown))
    model = bn.LinearGaussian(
        entries(n, n),
        noise(n),
        entries(p, n),
        noise(p),
        entries(n, varies=False),
        start,
        control=entries(n, 2),
    )
    controls = random.normal(size=(steps, 2))
    y = model.sample(steps, seed=seed, controls=controls).observations
    y[random.random(y.shape) < random.choice([0, 0.3, 0.7])] = np.nan
    return model, y, controls


def in_square_root_form(model, y, controls=None):
    width, options = model.observation.shape[-2], (None, None, None, controls)
    series = read_series(y, width, model.matrices.inputs, options, Conventions())
    return model.matrices.run(series, "pairs")


def assert_agrees(result, expected, tolerance=1e-7):
    means, covariances = expected
    known = np.isfinite(np.diagonal(covariances, 0, 1, 2))
    assert (np.isfinite(result.deviations) == known).all()
    scale = np.sqrt(np.where(known, np.abs(np.diagonal(covariances, 0, 1, 2)), 0)) + 1e-6
    assert (np.abs(result.means - means) <= tolerance * (scale + np.abs(means) + 1))[known].all()
    both = known[:, :, None] & known[:, None, :]
    room = tolerance * scale[:, :, None] * scale[:, None, :]
    assert (np.abs(result.covariances[both] - covariances[both]) <= room[both]).all()
    assert (result.covariances == result.covariances.mT).all()


@pytest.mark.kernels
@pytest.mark.parametrize("kind", ["plain", "singular", "diffuse", "huge", "all", "wide"])
def test_random_models_agree_with_the_joint_gaussian(kind):
    @settings(max_examples=3 if kind == "wide" else 25)
    @given(st.integers(0, 10**6))
    def check(seed):
        model, y, controls = random_case(seed, kind)
        filtered, smoothed, crosses, total = joint(model, y, controls)
        assert_agrees(model.filter(y, controls=controls), filtered)
        assert_agrees(model.smooth(y, controls=controls), smoothed)
        assert model.log_likelihood(y, controls=controls) == pytest.approx(total, abs=1e-6)
        if np.isfinite(smoothed[1]).all() and len(y) > 1 and kind != "huge":
            pairs = in_square_root_form(model, y, controls)
            assert pairs.crosses[1:] == pytest.approx(crosses, rel=1e-6, abs=1e-8)

    check()


@pytest.mark.kernels
@pytest.mark.parametrize("start", [1.0, 1e12, np.inf])
@pytest.mark.parametrize("work", [3e8, 5e4])
def test_steady_state_and_pieces_change_nothing(start, work, monkeypatch):
    model = bn.LinearGaussian([[1, 1], [0, 0.9]], [0.5, 0.1], np.eye(2), [[2, 1], [1, 3]], 0, start)
    y = model.sample(900, seed=1).observations
    y[300:303], y[500:700, 0] = np.nan, np.nan
    parts = [y, y[:0], y[:2], y[250:400]]
    rooted = in_square_root_form(model, parts)
    monkeypatch.setattr(passes, "_WORK", work)
    smoothed = model.smooth(parts)
    assert_agrees(smoothed, (rooted.means, rooted.covariances), 1e-11)
    assert smoothed.log_likelihoods == pytest.approx(rooted.log_likelihoods, rel=1e-12)
    online = model.online()
    assert_agrees(model.filter(y), [*map(np.array, zip(*map(online.update, y)))], 1e-11)
    assert online.log_likelihood == pytest.approx(smoothed[0].log_likelihood, rel=1e-12)


def weekly(start, noise):
    transition = np.zeros((8, 8))
    transition[:2, :2], transition[2, 2:], transition[3:, 2:7] = [[1, 1], [0, 1]], -1, np.eye(5)
    process = [noise, noise, noise, 0, 0, 0, 0, 0]
    return bn.LinearGaussian(transition, process, [1, 0, 1, 0, 0, 0, 0, 0], noise, 0, start)


@pytest.mark.parametrize(("start", "noise"), [(1e7, 1e-4), (1e12, 1e-10), (1e20, 1e-10), (None, 1)])
def test_trend_and_weekly_season_with_a_huge_start_and_tiny_noise(start, noise):
    model = weekly(start, noise)
    y = weekly(1.0, noise).sample(300).observations
    y[[2, 9]] = np.nan
    covariances = model.smooth(y).covariances
    assert (covariances == covariances.mT).all()
    assert np.linalg.eigvalsh(covariances).min() > 0
    assert_agrees(model.smooth(y[:17]), joint(model, y[:17])[1])
