"""Covariates, regressors, lags and least durations, against the enumeration of paths."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logsumexp, softmax

import beliefnet as bn
from beliefnet.temporal.hmm import log_chain

pytestmark = pytest.mark.filterwarnings("error", "ignore:divide by zero encountered in log")

START, MOVES = np.array([0.6, 0.4]), np.array([[0.8, 0.2], [0.3, 0.7]])
PER_X = np.array([[0, 1.2], [-0.8, 0]])
BY_DAY = np.array([[[0, 0], [0, 0]], [[0, -1], [0.5, 0]]])
DAY = bn.Variable("day", ["off", "work"])
INTERCEPTS, DEVIATIONS = np.array([0.0, 2.0]), np.array([0.5, 0.9])
SLOPES = np.array([[1.0, 0.5, 0.2], [-0.5, 0.1, -0.3]])  # of z, and of two lags


def model(lag=0, least=1, covariates=True):
    regression = bn.Regression(INTERCEPTS, DEVIATIONS**2, SLOPES, "z", lags=2)
    emission = bn.Independent([bn.Bernoulli([0.2, 0.7], ["no", "yes"]), regression])
    terms = [bn.Term.line("x", PER_X.ravel()), bn.Term("day", BY_DAY.reshape(2, 4))]
    options = {"terms": terms, "covariates": [DAY], "covariate_lag": lag} if covariates else {}
    return bn.HMM(START, MOVES, emission, columns=["ok", "y"], min_duration=least, **options)


def log_of(hmm, steps, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, steps))
    inputs = pl.DataFrame({"x": x, "z": z, "day": rng.choice(DAY.states, steps)})
    ok, y = hmm.sample(steps, inputs=inputs, seed=seed).observations.T
    return inputs.with_columns(ok=pl.Series(ok.tolist()), y=y.astype(float))


def enumerate_paths(hmm, log, seen=None):
    """Every path, with log P(it, the observations of the first `seen` steps)."""
    steps = len(log)
    x, z, y = (log[name].to_numpy() for name in "xzy")
    scores = np.log(MOVES) + np.zeros((steps, 1, 1))
    if hmm.terms:
        scores += np.nan_to_num(x)[:, None, None] * PER_X + BY_DAY[(log["day"] == "work").cast(int)]
    moves = softmax(scores, axis=2)
    paths, logs = list(itertools.product(range(2), repeat=steps)), []
    for path in paths:
        total, lasted = np.log(START[path[0]]), 1
        for t, state in enumerate(path):
            if t and lasted < hmm.min_duration[path[t - 1]]:
                total += 0 if state == path[t - 1] else -np.inf
            elif t:
                total += np.log(moves[t - hmm.covariate_lag, path[t - 1], state])
            lasted = lasted + 1 if t and state == path[t - 1] else 1
            if seen is not None and t >= seen:
                continue
            total += np.log(
                {"yes": [0.2, 0.7], "no": [0.8, 0.3], None: [1, 1]}[log["ok"][t]][state]
            )
            if t >= 2:
                mean = INTERCEPTS[state] + SLOPES[state] @ [z[t], y[t - 1], y[t - 2]]
                error = (y[t] - mean) / DEVIATIONS[state]
                total += np.nan_to_num(
                    -(error**2) / 2 - np.log(DEVIATIONS[state] * (2 * np.pi) ** 0.5)
                )
        logs.append(total)
    return np.array(paths), np.array(logs)


def beliefs(hmm, log, step, seen):
    paths, logs = enumerate_paths(hmm, log[: max(step + 1, seen)], seen)
    return np.bincount(paths[:, step], softmax(logs), 2)


VARIANTS = [(0, 1, True), (1, [2, 3], True), (0, 3, False)]


@pytest.mark.kernels
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_verb_agrees_with_enumeration(variant, tmp_path):
    model(*variant).save(tmp_path / "hmm.json")
    hmm = bn.load(tmp_path / "hmm.json")
    assert hmm == model(*variant)
    log = log_of(hmm, 6)
    log[3, "x"], log[1, "ok"], log[4, "z"] = None, None, None
    paths, logs = enumerate_paths(hmm, log)
    assert hmm.log_likelihood(log) == pytest.approx(logsumexp(logs))
    assert hmm.decode(log).path.tolist() == paths[logs.argmax()].tolist()
    assert hmm.decode(log).log_probability == pytest.approx(logs.max())
    found = hmm.predict(log), hmm.filter(log), hmm.smooth(log, lag=2), hmm.smooth(log)
    live, drawn = hmm.online(lag=2), hmm.sample_paths(log, 1000)
    for t in range(6):
        for result, seen in zip(found, (t, t + 1, min(t + 3, 6), 6)):
            assert_allclose(result.probabilities[t], beliefs(hmm, log, t, seen), atol=1e-12)
        assert_allclose(live.update(log.row(t, named=True)), found[1].probabilities[t], atol=1e-12)
        assert_allclose(live.lagged, beliefs(hmm, log, max(t - 2, 0), t + 1), atol=1e-12)
    assert live.log_likelihood == pytest.approx(logsumexp(logs))
    shares = np.bincount(drawn @ 2 ** np.arange(5, -1, -1), minlength=64) / 1000
    assert_allclose(shares, softmax(logs), atol=0.05)
    assert not shares[np.isinf(logs)].any()


@pytest.mark.kernels
@pytest.mark.parametrize("variant", VARIANTS)
def test_shuffled_sequences_on_two_threads_are_as_each_alone(variant, monkeypatch):
    hmm = model(*variant)
    logs = [log_of(hmm, 9 + n, n).with_columns(who=n, t=np.arange(9 + n)) for n in range(3)]
    future = log_of(hmm, 2)
    alone = [(hmm.smooth(log), hmm.forecast(log, 2, future=future)) for log in logs]
    step = hmm.fit(logs, max_iter=1)
    monkeypatch.setattr(log_chain, "WORTH_A_THREAD", 0)
    monkeypatch.setattr(log_chain, "_CALL", 5000)
    table, keys = (
        pl.concat(logs).sample(fraction=1, shuffle=True, seed=1),
        {"sequence": "who", "time": "t"},
    )
    smoothed, ahead = hmm.smooth(table, **keys), hmm.forecast(table, 2, future=future, **keys)
    for index, who in enumerate(smoothed.layout.names):
        assert_allclose(smoothed[index].probabilities, alone[who][0].probabilities, atol=1e-12)
        assert_allclose(ahead[index].observations, alone[who][1].observations)
    assert_allclose(hmm.fit(table, max_iter=1, **keys).transition, step.transition, atol=1e-9)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("gap", [None, 3])
def test_a_forecast_with_lags_has_the_moments_of_the_mixture_over_paths(variant, gap):
    hmm = model(*variant)
    log = log_of(hmm, 8)
    if gap:
        log[gap, "y"] = None
    paths, logs = enumerate_paths(hmm, log, 5)
    weights, z, y = softmax(logs), log["z"].to_numpy(), log["y"].to_numpy()
    means, noise = np.tile(y, (len(paths), 1)), np.zeros((len(paths), 8, 8))
    for t in [*[gap] * bool(gap), 5, 6, 7]:  # each value is linear in the steps' own noises
        slopes = SLOPES[paths[:, t]].T
        means[:, t] = INTERCEPTS[paths[:, t]] + slopes[0] * z[t]
        for lag in (1, 2):
            means[:, t] += slopes[lag] * means[:, t - lag]
            noise[:, t] += slopes[lag, :, None] * noise[:, t - lag]
        noise[:, t, t] = DEVIATIONS[paths[:, t]]
    found = hmm.forecast(log[:5], 3, future=log[5:].drop("y", "ok")).to_frame(0.9)
    assert found.columns == [
        "step",
        "ok=no",
        "ok=yes",
        "y",
        "y_low",
        "y_high",
        "state=0",
        "state=1",
    ]
    assert_allclose(found["state=1"], weights @ paths[:, 5:])
    assert_allclose(found["ok=yes"], 0.2 + 0.5 * weights @ paths[:, 5:])
    assert_allclose(found["y"], weights @ means[:, 5:])
    deviations = np.linalg.norm(noise, axis=2)[:, 5:]
    below = weights @ stats.norm.cdf(found["y_high"].to_numpy(), means[:, 5:], deviations)
    assert_allclose(below, 0.95, atol=0.01)
    if not gap:  # and the first step's interval is exact, as are the predictions
        assert below[0] == pytest.approx(0.95)
        assert_allclose(hmm.predict(log).to_frame(0.9).row(5), found.row(0)[1:])


@pytest.mark.parametrize(("lag", "least"), [(0, 1), (1, 4)])
def test_learning_finds_the_model_that_made_the_data(lag, least):
    truth = model(lag, least)
    log = log_of(truth, 2500)
    options = {"covariates": ["x", "day"], "regressors": "z", "lags": 2, "min_duration": least}
    hmm = bn.HMM.learn(log, 2, restarts=2, **options)
    assert (hmm.columns, hmm.covariate_lag) == (("ok", "y"), lag)
    assert f"chose covariate_lag={lag}" in str(hmm.report)
    assert 0 < hmm.log_likelihood(log) - truth.log_likelihood(log) < 20
    assert hmm.free_parameters == truth.free_parameters == 1 + 2 * 3 + 2 + 2 * 5
    assert_allclose(hmm.emission.members[1].slopes, SLOPES, atol=0.07)
    assert np.abs(hmm.transitions(log) - truth.transitions(log)).mean() < 0.03
    assert np.diff(np.flatnonzero(np.diff(hmm.decode(log).path))).min() >= least
    assert truth.fit(log).log_likelihood(log) == pytest.approx(hmm.log_likelihood(log), abs=0.05)
    assert (
        truth.fit(log, fixed="transition", max_iter=3).to_dict()["terms"]
        == truth.to_dict()["terms"]
    )


def test_known_states_give_a_logistic_regression_in_any_unit():
    rng = np.random.default_rng(0)
    x, states = rng.normal(size=600), [0]
    for value in x[1:]:
        states.append(rng.choice(2, p=softmax(np.log(MOVES) + value * PER_X, axis=1)[states[-1]]))
    states = np.array(states)
    log = pd.DataFrame({"y": rng.normal(states), "x": 1e9 + 1e4 * x, "s": states})
    hmm = bn.HMM.learn(log, labels="s", covariates="x", smoothing=0)
    left, moved = x[1:][states[:-1] == 0], states[1:][states[:-1] == 0]
    best = optimize.minimize(
        lambda b: np.logaddexp(0, (1 - 2 * moved) * (b[0] + b[1] * left)).sum(), [0, 0]
    ).x
    expected = 1 / (1 + np.exp(-best[0] - best[1] * x))
    assert_allclose(hmm.transitions(log)[:, 0, 1], expected, atol=1e-3)
    assert_allclose(
        hmm.transitions({"x": [None, log["x"].mean()]}), [hmm.transition] * 2, atol=1e-4
    )


def test_knots_make_a_curve():
    hour = np.arange(15_000) % 24
    bend = bn.Term("hour", np.outer([-2, 2, -2], [0, 1, 0, 1]), {"hour": [0, 12, 23]})
    truth = bn.HMM(START, MOVES, bn.Poisson([1, 9]), columns="n", terms=[bend])
    log = {"hour": hour, "n": truth.sample(len(hour), inputs={"hour": hour}).observations}
    hmm = bn.HMM.learn(
        log, 2, "poisson", covariates={"hour": [0, 12, 23]}, covariate_lag=0, restarts=1
    )
    assert_allclose(hmm.transitions(log), truth.transitions(log), atol=0.06)
    assert "0 to 1" in str(hmm)


def test_one_state_is_least_squares_with_labels_and_large_numbers():
    log = log_of(model(), 200).with_columns(pl.col("z") + 1e9)
    hmm = bn.HMM.learn(log, 1, columns="y", regressors=["z", "day"], lags=1)
    y = log["y"].to_numpy()
    table = np.column_stack([np.ones(199), log["z"][1:] - 1e9, log["day"][1:] == "work", y[:-1]])
    best, squares, *_ = np.linalg.lstsq(table, y[1:])
    assert_allclose(hmm.emission.slopes[0], best[1:], atol=1e-6)
    assert_allclose(hmm.emission.variances, squares / 199, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"columns": "rt"}, -88.73),
        ({"columns": "rt", "covariates": "Pacc"}, -44.20),
        ({"columns": ["rt", "corr"], "covariates": "Pacc"}, -255.53),
    ],
)
def test_the_published_fits_of_speed_and_accuracy(shared, options, expected):
    path = shared / "logs/speed.csv"
    assert bn.HMM.learn(path, 2, **options).log_likelihood(path) == pytest.approx(
        expected, abs=0.006
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda hmm, log: hmm.forecast(log, 2), "needs 'x', 'day', 'z'.*future="),
        (lambda hmm, log: hmm.forecast(log, 3, future=log[:2]), "needs 3 rows"),
        (lambda hmm, log: hmm.sample(5), "inputs="),
        (lambda hmm, log: hmm.smooth(log.drop("x")), "'x'"),
        (lambda hmm, log: hmm.smooth(np.ones((3, 2))), "not a frame"),
        (lambda hmm, log: hmm.learn(log, 2, columns="ok", lags=1), "Gaussian"),
        (lambda hmm, log: hmm.learn(log, 2, columns="y", lags=50), "no step has all"),
        (lambda hmm, log: hmm.learn(log, 2, columns="y", regressors="y"), "both be observed"),
        (lambda hmm, log: hmm.learn(log, 2, columns="y", min_duration=10**6), "32,767"),
        (lambda hmm, log: hmm.learn(log, 2, columns="y", lags=1, covariance="full"), "diagonal"),
    ],
)
def test_what_cannot_be_done_is_refused(call, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        call(model(), log_of(model(), 20))
