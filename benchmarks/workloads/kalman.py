"""Kalman filtering, smoothing and tracking.

Random stable models with synthetic readings, NumPy arrays in and every mean and covariance out.
statsmodels runs through its low-level `KalmanSmoother`, built beforehand and asked for the states
alone, in the faster of its conventional and univariate modes. Gaps are single readings, at random.
`track` gets the marsh harrier's GPS file with some positions blanked, and its errors there are
compared with linear interpolation in time.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import beliefnet as bn
from benchmarks.harness import Figure, Speed, data, measure

# States, sensors, steps, the share of readings missing, and the target.
CASES = [
    (2, 1, 100, 0.0, 2),
    (2, 1, 200_000, 0.0, 10),
    (2, 1, 200_000, 0.1, 10),
    (6, 3, 100_000, 0.0, 10),
    (6, 3, 100_000, 0.1, 10),
    (12, 4, 30_000, 0.1, 2),
    (40, 10, 5_000, 0.1, 2),
]


def _model(n: int, p: int, *steps: int, sensor_noise: float = 1.0) -> bn.LinearGaussian:
    """Given `steps`, the transition and the sensors change at every one."""
    random = np.random.default_rng(n)
    transition = 0.95 * np.linalg.qr(random.normal(size=(*steps, n, n)))[0]
    root, sensors = random.normal(size=(2 * n, n)), random.normal(size=(*steps, p, n))
    if not sensor_noise:  # states that are read exactly need the square-root form
        sensors = np.eye(p, n)
    return bn.LinearGaussian(transition, root.T @ root / (10 * n), sensors, sensor_noise, 0, 1)


def _peer(model: bn.LinearGaussian, y: Any, univariate: bool) -> Any:
    from statsmodels.tsa.statespace import kalman_smoother as peer

    p, n = model.observation.shape[-2:]
    smoother = peer.KalmanSmoother(p, n, n)
    smoother.bind(y)
    for name, matrix in ("design", model.observation), ("transition", model.transition):
        smoother[name] = np.moveaxis(matrix, (-2, -1), (0, 1)).copy(
            "F"
        )  # its time axis is the last
    smoother["obs_cov"], smoother["state_cov"] = model.observation_noise, model.process_noise
    smoother["selection"] = np.eye(n)
    smoother.initialize_known(model.initial_mean.copy(), model.initial_covariance.copy())
    smoother.smoother_output = peer.SMOOTHER_STATE | peer.SMOOTHER_STATE_COV
    smoother.filter_univariate = univariate
    return smoother


def _compare(
    only: str, case: str, model: Any, steps: int, gaps: float, target: int
) -> Iterator[Speed]:
    y = model.sample(steps).observations
    y[np.random.default_rng(0).random(y.shape) < gaps] = np.nan
    for verb, kind in ("filter", "filtered"), ("smooth", "smoothed"):
        if only not in (name := f"{verb}, {case}"):
            continue
        getattr(model, verb)(y[:50])
        ours = measure(partial(getattr(model, verb), y), budget=0.3)
        modes = [measure(getattr(_peer(model, y, one), verb), budget=0.3) for one in (False, True)]
        theirs = min(modes, key=lambda timing: timing.seconds)
        means, spreads = (getattr(theirs.result, f"{kind}_state{end}") for end in ("", "_cov"))
        assert np.allclose(ours.result.means, means.T, atol=1e-6)
        assert np.allclose(ours.result.covariances, spreads.T, atol=1e-6)
        assert np.isclose(ours.result.log_likelihood, theirs.result.llf, rtol=1e-8)
        ours.result = theirs.result = modes = None
        yield Speed(name, ours, {"statsmodels": theirs}, target)


def _fits(only: str) -> Iterator[Speed]:
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    for steps in 100, 2_000, 20_000:
        if only in (name := f"fit a local level, {steps:,} steps"):
            y = bn.LinearGaussian.local_level(1, 9).sample(steps).observations
            peer = UnobservedComponents(y, "llevel")
            ours = measure(partial(bn.LinearGaussian.local_level().fit, y), budget=0.3)
            theirs = measure(partial(peer.fit, disp=False, return_params=True), budget=0.3)
            found = ours.result.observation_noise.item(), ours.result.process_noise.item()
            assert np.allclose(found, theirs.result, rtol=0.01)
            yield Speed(name, ours, {"statsmodels": theirs}, 2)


def _nile() -> Figure:
    path = data("sequences/nile.csv")
    model = bn.LinearGaussian.local_level().fit(path, time="year")
    level = model.smooth(path, time="year").means[0, 0]
    found = model.observation_noise.item(), model.process_noise.item(), level
    return Figure(
        "Nile, local level: the two variances and the 1871 level",
        "{:,.0f}, {:,.0f}, {:,.1f}".format(*found),
        "statsmodels: 15,099, 1,469, 1,111.7",
        bool(np.allclose(found, (15_099, 1_469, 1_111.7), rtol=0.005)),
    )


def _harrier() -> Iterator[Speed | Figure]:
    from beliefnet.tracking.earth import to_space

    path = data("sequences/marsh_harrier_H173481_gps.csv")
    table = bn.read_table(path)
    times = table["timestamp"].dt.epoch("s").to_numpy()
    fixes = table.select("location-lat", "location-long").to_numpy()
    rows, draws = np.arange(len(times)), np.random.default_rng(0).random(len(times))
    for name, held in {
        "every tenth fix": rows % 10 == 5,
        "a random fifth": draws < 0.2,
        "a random half": draws > 0.5,
        "runs of six in sixty": rows % 60 // 6 == 5,
    }.items():
        latitude, longitude = np.where(held, np.nan, fixes.T)
        result = bn.track({"time": times, "lat": latitude, "lon": longitude})
        linear = [np.interp(times, times[~held], column[~held]) for column in fixes.T]
        errors = [
            np.linalg.norm(to_space(*guess) - to_space(*fixes.T), axis=1)[held]
            for guess in (result.frame.select("lat", "lon").to_numpy().T, linear)
        ]
        ours, theirs = ((np.median(e), e.mean(), np.sqrt(np.square(e).mean())) for e in errors)
        radius = 2.448 * np.hypot(result.frame["position_sd"].to_numpy()[held], result.noise)
        form = "{:,.2f}, {:,.1f}, {:,.0f} m".format
        yield Figure(
            f"track, harrier, {name} held out: median, mean and RMS error",
            f"{form(*ours)}; {(errors[0] < radius).mean():.0%} inside the 95% circle",
            f"linear interpolation: {form(*theirs)}",
            bool(ours[0] <= theirs[0] and ours[1] <= theirs[1]),
        )
    yield Speed("track, harrier, 13,209 fixes from the file", measure(partial(bn.track, path)))


def run(only: str) -> Iterator[Speed | Figure]:
    for n, p, steps, gaps, target in CASES:
        case = f"{n} states, {p} sensors x {steps:,}" + f", {gaps:.0%} missing" * bool(gaps)
        yield from _compare(only, case, _model(n, p), steps, gaps, target)
    case = "6 states, 3 exact sensors x 50,000, 10% missing (square-root form)"
    yield from _compare(only, case, _model(6, 3, sensor_noise=0), 50_000, 0.1, 2)
    case = "6 states, 3 sensors x 30,000, matrices that vary"
    yield from _compare(only, case, _model(6, 3, 30_000), 30_000, 0.0, 2)
    if only in "Nile":
        yield _nile()
    yield from _fits(only)
    if only in "track, harrier":
        yield from _harrier()
