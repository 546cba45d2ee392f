"""HMM inference against the enumeration of paths, and against a plain recursion in logarithms."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import beliefnet as bn
from beliefnet.temporal.hmm import chain, log_chain

UMBRELLA = bn.HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], bn.Categorical([[0.1, 0.9], [0.8, 0.2]]))
KINDS = ["categorical", "columns", "poisson", "diagonal", "full", "mixture"]
pytestmark = pytest.mark.filterwarnings("error", "ignore:divide by zero encountered in log")


def rows(rng, *shape, zeros=0.0):
    weights = rng.gamma(1.0, size=shape) + 1e-3
    weights *= (rng.random(shape) >= zeros) | (weights == weights.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def random_hmm(rng, kind, size, narrow=1.0):
    def covariances(*shape):
        roots = rng.normal(size=(*shape, 3, 5))
        return narrow * roots @ roots.mT

    emission = {
        "categorical": lambda: bn.Categorical(rows(rng, size, 4, zeros=0.3)),
        "columns": lambda: bn.Categorical([rows(rng, size, 2), rows(rng, size, 3, zeros=0.3)]),
        "poisson": lambda: bn.Poisson(rng.gamma(2, 3, (size, 2)) * (rng.random((size, 2)) > 0.2)),
        "diagonal": lambda: bn.Gaussian(
            rng.normal(size=(size, 3)), narrow * rng.gamma(3, size=(size, 3))
        ),
        "full": lambda: bn.Gaussian(rng.normal(size=(size, 3)), covariances(size)),
        "mixture": lambda: bn.GaussianMixture(
            rows(rng, size, 2), rng.normal(size=(size, 2, 3)), covariances(size, 2)
        ),
    }[kind]()
    return bn.HMM(rows(rng, size, zeros=0.3), rows(rng, size, size, zeros=0.4), emission)


def with_gaps(rng, y):
    y = y.astype(float).reshape(len(y), -1)
    y[rng.random(y.shape) < 0.25] = np.nan
    return y


def density(emission, state, value):
    seen = ~np.isnan(value)

    def normal(mean, spread):
        spread = np.diag(spread) if spread.ndim == 1 else spread
        return stats.multivariate_normal(mean[seen], spread[seen][:, seen]).logpdf(value[seen])

    if not seen.any():
        return 0.0
    if isinstance(emission, bn.Categorical):
        return sum(np.log(t[state, int(v)]) for t, v in zip(emission.tables, value) if v == v)
    if isinstance(emission, bn.Poisson):
        return stats.poisson.logpmf(value[seen], emission.rates[state, seen]).sum()
    if isinstance(emission, bn.Gaussian):
        return normal(emission.means[state], emission.covariances[state])
    terms = list(map(normal, emission.means[state], emission.covariances[state]))
    return logsumexp(terms, b=emission.weights[state])


def enumerate_paths(hmm, logs):
    """Every path, with log P(path, observations)."""
    paths = np.array(list(itertools.product(range(len(hmm.start)), repeat=len(logs))))
    scores = np.log(hmm.start[paths[:, 0]]) + logs[np.arange(len(logs)), paths].sum(1)
    return paths, scores + np.log(hmm.transition[paths[:, :-1], paths[:, 1:]]).sum(1)


def posterior(hmm, logs, step):
    paths, scores = enumerate_paths(hmm, logs)
    return np.bincount(paths[:, step], np.exp(scores - logsumexp(scores)), len(hmm.start))


def test_umbrella_world():
    assert_allclose(UMBRELLA.filter([1, 1]).probabilities[:, 0], [0.818, 0.883], atol=5e-4)
    assert UMBRELLA.smooth([1, 1]).probabilities[0, 0] == pytest.approx(0.883, abs=5e-4)
    assert UMBRELLA.decode([1, 1, 0, 1, 1]).path.tolist() == [0, 0, 1, 0, 0]


@pytest.mark.kernels
@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from(KINDS), st.sampled_from([1.0, 1e-5]))
def test_agrees_with_enumeration(seed, kind, narrow):
    rng = np.random.default_rng(seed)
    size, steps, lag = rng.integers(1, 5), rng.integers(1, 6), rng.integers(0, 3)
    hmm = random_hmm(rng, kind, size, narrow)
    y = with_gaps(rng, hmm.sample(steps, seed=seed).observations)
    y = y if narrow == 1 or kind in KINDS[:3] else rng.permutation(y)  # against the transitions
    logs = np.array([[density(hmm.emission, k, value) for k in range(size)] for value in y])
    paths, scores = enumerate_paths(hmm, logs)

    smoothed, filtered, best = hmm.smooth(y), hmm.filter(y), hmm.decode(y)
    lagged, online = hmm.smooth(y, lag=lag), hmm.online(lag)
    for t in range(steps):
        assert_allclose(smoothed.probabilities[t], posterior(hmm, logs, t), atol=1e-7)
        assert_allclose(filtered.probabilities[t], posterior(hmm, logs[: t + 1], t), atol=1e-7)
        assert_allclose(lagged.probabilities[t], posterior(hmm, logs[: t + lag + 1], t), atol=1e-7)
        assert_allclose(online.update(y[t]), filtered.probabilities[t], atol=1e-9)
        assert_allclose(online.lagged, posterior(hmm, logs[: t + 1], max(t - lag, 0)), atol=1e-7)
    for found in (smoothed, filtered, lagged, online):
        assert found.log_likelihood == pytest.approx(logsumexp(scores), 1e-9, 1e-9)
    assert hmm.log_likelihood(y) == pytest.approx(logsumexp(scores), 1e-9, 1e-9)
    assert best.log_probability == pytest.approx(scores.max(), 1e-9, 1e-9)
    assert scores[(paths == best.path).all(1)][0] == pytest.approx(scores.max(), 1e-9, 1e-9)
    ahead = posterior(hmm, np.vstack([logs, np.zeros((2, size))]), steps + 1)
    assert_allclose(hmm.forecast(y, 2).probabilities[1], ahead, atol=1e-7)


def plain_recursions(hmm, logs):
    """Log-likelihood, smoothed beliefs, expected transitions and best score of one sequence."""
    arcs, alpha, beta = np.log(hmm.transition), np.zeros_like(logs), np.zeros_like(logs)
    alpha[0] = delta = np.log(hmm.start) + logs[0]
    for t in range(1, len(logs)):
        alpha[t] = np.logaddexp.reduce(alpha[t - 1, :, None] + arcs) + logs[t]
        beta[-t - 1] = np.logaddexp.reduce(arcs + logs[-t] + beta[-t], axis=1)
        delta = (delta[:, None] + arcs).max(0) + logs[t]
    total = np.logaddexp.reduce(alpha[-1])
    moves = np.exp(alpha[:-1, :, None] + arcs + (logs + beta)[1:, None] - total).sum(0)
    return total, np.exp(alpha + beta - total), moves, delta.max()


@pytest.mark.kernels
@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 19), st.sampled_from([1.0, 30.0, 1000.0]))
def test_many_sequences_in_short_calls_on_two_threads(seed, size, contrast):
    rng = np.random.default_rng(seed)
    hmm, lengths = (
        random_hmm(rng, "diagonal", size),
        rng.integers(0, 25, 1 + 3 * (seed % 2)) + 2 * (1 - seed % 2),
    )
    logs, starts = contrast * rng.normal(size=(lengths.sum(), size)), np.cumsum([0, *lengths])
    index = np.arange(len(logs), dtype=np.int32)
    evidence = chain.Evidence.of(logs, index, starts)
    beliefs, path = np.empty_like(logs), np.empty(len(logs), np.int64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_chain, "_CALL", 3000)
        patch.setattr(chain, "WORTH_A_THREAD", 0)
        patch.setattr(log_chain, "WORTH_A_THREAD", 0)
        totals, moves = chain.Chain(hmm.start, hmm.transition).expect(evidence, beliefs)
        scores = chain.Chain(hmm.start, hmm.transition).decode(evidence, path)
    for i in np.flatnonzero(lengths):
        steps = slice(starts[i], starts[i + 1])
        total, smoothed, counts, best = plain_recursions(hmm, logs[steps])
        own, moves = path[steps], moves - counts
        score = logs[steps][np.arange(len(own)), own].sum() + np.log(hmm.start[own[0]])
        score += np.log(hmm.transition[own[:-1], own[1:]]).sum()
        assert_allclose([totals[i], scores[i], score], [total, best, best], 1e-9, 1e-9)
        assert_allclose(beliefs[steps], smoothed, atol=1e-8)
    assert_allclose(moves, 0, atol=1e-7)


def test_a_state_that_underflows_is_not_lost():
    hmm = bn.HMM([0.5, 0.5], np.eye(2), bn.Categorical([[0.9, 0.1], [0.1, 0.9]]))
    y = [0] * 500 + [1] * 1001 + [0] * 500  # both directions would lose state 1
    assert_allclose(hmm.smooth(y).probabilities, np.tile([0.1, 0.9], (2001, 1)), atol=1e-9)
    assert_allclose(hmm.filter(y).probabilities[-1], [0.1, 0.9], atol=1e-9)
    assert hmm.log_likelihood(y) == pytest.approx(1000 * np.log(0.09) + np.log(0.5))


def test_narrow_emissions_in_many_dimensions_are_never_impossible():
    emission = bn.Gaussian(np.arange(3)[:, None] * np.ones(200), np.full((3, 200), 1e-6))
    hmm = bn.HMM([1, 0, 0], [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]], emission)
    y = np.full((4, 200), 2.0)
    assert_allclose(hmm.smooth(y).probabilities, np.eye(3)[[0, 1, 2, 2]])
    assert hmm.decode(y).path.tolist() == hmm.sample_paths(y)[0].tolist() == [0, 1, 2, 2]


def test_an_outlier_does_not_blunt_later_steps():
    hmm = bn.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], bn.Gaussian([0, 5], [1, 1]))
    y = [0, 1e12, 5, 0, 0, 5, 5]
    assert hmm.decode(y).path.tolist() == [0, 1, 1, 0, 0, 1, 1]
    assert hmm.smooth(y).probabilities.argmax(1).tolist() == [0, 1, 1, 0, 0, 1, 1]


def test_gaps_have_likelihood_one():
    gappy = [None, 1, None, 0, np.nan]
    expected = np.log(
        0.5 * np.array([0.9, 0.2]) @ np.array([[0.58, 0.42], [0.42, 0.58]]) @ [0.1, 0.8]
    )
    assert UMBRELLA.log_likelihood(gappy) == pytest.approx(expected)
    assert len(UMBRELLA.decode(gappy).path) == 5
    assert UMBRELLA.smooth([None] * 4).log_likelihood == pytest.approx(0, abs=1e-15)
    assert len(UMBRELLA.decode([None] * 4).path) == 4
    assert UMBRELLA.smooth([]).probabilities.shape == (0, 2)
    assert_allclose(UMBRELLA.forecast([], 1).probabilities, [UMBRELLA.start])


def test_sampled_paths_follow_the_posterior():
    rng = np.random.default_rng(3)
    hmm = random_hmm(rng, "columns", 3)
    y = hmm.sample(3).observations
    logs = np.array([[density(hmm.emission, k, v.astype(float)) for k in range(3)] for v in y])
    scores = enumerate_paths(hmm, logs)[1]
    shares = np.bincount(hmm.sample_paths(y, 4000) @ [9, 3, 1], minlength=27) / 4000
    assert_allclose(shares, np.exp(scores - logsumexp(scores)), atol=0.03)
    assert not shares[scores == -np.inf].any()


def test_samples_follow_the_model():
    hmm = random_hmm(np.random.default_rng(5), "full", 2)
    hmm = bn.HMM([1, 0], [[0.9, 0.1], [0.3, 0.7]], hmm.emission)
    states, y = hmm.sample(40_000, seed=1)
    assert states[0] == 0
    assert states[1:][states[:-1] == 1].mean() == pytest.approx(0.7, abs=0.02)
    assert_allclose(np.cov(y[states == 1].T), hmm.emission.covariances[1], atol=0.4)


def test_impossible_observations():
    hmm = bn.HMM([1, 0], np.eye(2), bn.Categorical(np.eye(2)), ["a", "b"])
    for method in (hmm.filter, hmm.smooth, hmm.decode, hmm.forecast):
        with pytest.raises(bn.ImpossibleEvidence, match="step 2"):
            method([0, 0, 1, 0])
    assert hmm.log_likelihood([1]) == -np.inf
    with pytest.warns(bn.BeliefnetWarning, match="1 of 3 sequences"):
        beliefs, path = hmm.smooth([[0], [0, 1], [0]]), hmm.decode([[0], [0, 1], [0]])
    assert_allclose(beliefs.probabilities[:, 0], [1, np.nan, np.nan, 1])
    assert path.path.tolist() == ["a", None, None, "a"]
    online = hmm.online()
    with pytest.raises(bn.ImpossibleEvidence):
        online.update(1)
    assert (online.update(0).tolist(), online.steps) == ([1, 0], 1)


def test_every_form_of_input_gives_the_same_answer(tmp_path):
    emission = bn.Categorical(UMBRELLA.emission.table, ["no", "yes"])
    hmm = bn.HMM(UMBRELLA.start, UMBRELLA.transition, emission, ["rain", "dry"])
    first, second = (UMBRELLA.smooth(y).probabilities for y in ([1, None, 0], [0, 0]))
    table = {"day": [3, 1, 1, 2, 2], "who": list("babba"), "*": ["no", "no", "yes", None, "no"]}
    pl.DataFrame(table).write_csv(tmp_path / "days.csv")
    for frame in (table, pd.DataFrame(table), pl.DataFrame(table), tmp_path / "days.csv"):
        found = hmm.smooth(frame, sequence="who", time="day")
        assert_allclose(found.probabilities, np.vstack([first, second])[[2, 3, 0, 1, 4]])
        assert_allclose(found[0].probabilities, first)
        assert found.layout.names == ("b", "a")
    listed = hmm.smooth([["yes", np.nan, "no"], [], ["no", "no"]])
    assert [len(part.probabilities) for part in listed] == [3, 0, 2]
    assert_allclose(listed[-1].probabilities, second)
    assert listed[0].log_likelihood == pytest.approx(UMBRELLA.log_likelihood([1, None, 0]))
    assert_allclose(UMBRELLA.smooth(pd.Series([1, None, 0], dtype="Int64")).probabilities, first)
    assert_allclose(UMBRELLA.smooth(np.ma.masked_less([1, -1, 0], 0)).probabilities, first)
    assert hmm.decode(["yes", "no", "no"]).path.tolist() == ["rain", "dry", "dry"]
    assert hmm.smooth(["yes", "yes"], labels=[None, "dry"]).probabilities[1].tolist() == [0, 1]


def test_threads_change_nothing(monkeypatch):
    y = UMBRELLA.sample(50_000).observations
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: UMBRELLA.smooth(y).probabilities, range(3)))
    monkeypatch.setenv("BELIEFNET_THREADS", "1")
    assert all((UMBRELLA.smooth(y).probabilities == other).all() for other in found)


@pytest.mark.parametrize("kind", KINDS)
def test_saves_and_loads(kind, tmp_path):
    hmm = random_hmm(np.random.default_rng(0), kind, 3)
    hmm.save(tmp_path / "model.json")
    assert bn.load(tmp_path / "model.json") == hmm
    assert "3 states" in str(hmm)


COUNTS = bn.HMM([1], [[1]], bn.Poisson([2.0]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: UMBRELLA.filter([0, 2]), "unknown state 2"),
        (lambda: UMBRELLA.filter(np.array([0, -1])), "unknown state -1"),
        (lambda: UMBRELLA.filter([0.5]), "unknown state 0.5"),
        (lambda: UMBRELLA.filter(np.zeros((5, 3))), "observes 1 value"),
        (lambda: UMBRELLA.filter({"a": [0], "b": [1]}), "choose with columns="),
        (lambda: UMBRELLA.filter({"a": [0], "id": [1]}, sequence="idd"), "did you mean 'id'"),
        (lambda: UMBRELLA.filter({"a": [0, 1], "t": [1, None]}, time="t"), "row 2 has no value"),
        (lambda: UMBRELLA.forecast([0], -1), "steps must be"),
        (lambda: COUNTS.filter([[1], [1, 2.5]]), "2.5 at step 1 of sequence 1 is not a count"),
        (lambda: COUNTS.filter([1, np.inf]), "infinite"),
        (lambda: COUNTS.filter(["a"]), "must hold numbers"),
        (lambda: bn.HMM([1, 0], np.eye(3), COUNTS.emission), "for 2 states"),
        (lambda: bn.HMM([1], [[0.7]], COUNTS.emission), "sums to 0.7"),
        (lambda: bn.Gaussian([0, 1], [1, 0]), "state 1 must be above zero"),
        (lambda: bn.Gaussian([[0, 0]], [[[1, 2], [2, 1]]]), "positive definite"),
        (lambda: bn.Categorical([0.5, 0.5]), "a row for each state"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        mistake()
