"""The families of emissions against SciPy's, alone and side by side, and the choice among them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import beliefnet as bn

pytestmark = pytest.mark.filterwarnings("error")

STICKY = [[0.92, 0.08], [0.1, 0.9]]
MEMBERS = {
    "step": bn.Gamma([0.4, 4], [0.35, 3], [0.1, 0]),
    "angle": bn.VonMises([3, 0.2], [0.7, 3]),
    "calls": bn.Poisson([0.5, 4]),
    "awake": bn.Bernoulli([0.2, 0.9]),
    "mood": bn.Categorical([[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]], ["a", "b", "c"]),
    "heat": bn.Gaussian([36, 38], [0.3, 0.5]),
}
ANIMAL = bn.HMM([0.5, 0.5], STICKY, bn.Independent(list(MEMBERS.values())), columns=list(MEMBERS))
GAMMA = stats.gamma([(0.4 / 0.35) ** 2, 16 / 9], scale=[0.35**2 / 0.4, 9 / 4])


def log_with_gaps(steps):
    table = next(ANIMAL.sample_tables(steps)).drop("state")
    kept = np.random.default_rng(0).random((table.width, steps)) > 0.15
    return table.select(pl.when(pl.Series(k)).then(c) for k, c in zip(kept, table.columns))


def likelihoods(name, value):
    if value is None:
        return np.ones(2)
    if name == "step":
        return np.array([0.9, 1]) * GAMMA.pdf(value) if value else np.array([0.1, 0])
    return {
        "angle": lambda: stats.vonmises.pdf(value, [0.7, 3], [3, 0.2]),
        "calls": lambda: stats.poisson.pmf(value, [0.5, 4]),
        "awake": lambda: stats.bernoulli.pmf(value, [0.2, 0.9]),
        "mood": lambda: MEMBERS["mood"].table[:, "abc".index(value)],
        "heat": lambda: stats.norm.pdf(value, [36, 38], np.sqrt([0.3, 0.5])),
    }[name]()


def test_the_likelihood_of_six_families_with_gaps(tmp_path):
    log, joint, live = log_with_gaps(30), np.array([0.5, 0.5]), ANIMAL.online()
    assert (log["step"] == 0).any()
    for row in log.iter_rows(named=True):
        joint = joint * np.prod([likelihoods(*cell) for cell in row.items()], axis=0)
        assert_allclose(live.update(row), joint / joint.sum(), atol=1e-12)
        joint = joint @ STICKY
    ANIMAL.save(tmp_path / "animal.json")
    log.write_csv(tmp_path / "log.csv")
    for given in (log, log.to_pandas(), log.rows(), tmp_path / "log.csv"):
        found = bn.load(tmp_path / "animal.json").log_likelihood(given)
        assert found == pytest.approx(np.log(joint.sum()))


def test_intervals_are_the_quantiles_of_the_mixture():
    found = ANIMAL.predict(log_with_gaps(20).to_pandas()).to_frame(0.9)
    weights = found[["state=0", "state=1"]].to_numpy()

    def below(cdf, name, shift=0):
        return (weights * cdf(found[[name]].to_numpy() + shift)).sum(axis=1)

    assert_allclose(below(stats.norm([36, 38], np.sqrt([0.3, 0.5])).cdf, "heat_low"), 0.05)
    counts = stats.poisson([0.5, 4]).cdf
    assert (below(counts, "calls_high", -1) < 0.95).all() and min(
        below(counts, "calls_high")
    ) > 0.95
    amounts = below(lambda x: [0.1, 0] + np.array([0.9, 1]) * GAMMA.cdf(x), "step_low")
    assert_allclose(amounts, np.maximum(0.05, 0.1 * weights[:, 0]))
    assert_allclose(found["step"], weights @ [0.36, 4])
    assert_allclose(found["mood=c"], weights @ [0.1, 0.7])
    turns = stats.vonmises([0.7, 3], [3, 0.2]).cdf
    assert_allclose(below(turns, "angle_high") - below(turns, "angle_low"), 0.9)
    grid = np.linspace(-np.pi, np.pi, 200, endpoint=False)[:, None]
    pull = (likelihoods("angle", grid) * np.exp(1j * grid)).sum(axis=0)
    assert_allclose(found["angle"], np.angle(weights @ pull))


@pytest.mark.parametrize("spread", [0.01, 0.5, 30, 3000])
def test_one_state_is_scipys_estimate(spread):
    rng = np.random.default_rng(0)
    amounts, angles = rng.gamma(max(spread, 0.1), 1e-5, 500), rng.vonmises(3, spread, 500)
    y = np.column_stack([np.append(amounts, [0] * 125), np.append(angles, [np.nan] * 125)])
    gamma, circle = bn.HMM.learn(y, 1, ["gamma", "von-mises"]).emission.members
    shape, _, scale = stats.gamma.fit(amounts, floc=0)
    expected = [[shape * scale], [shape**0.5 * scale], [0.2]]
    assert_allclose([gamma.means, gamma.deviations, gamma.zeros], expected, rtol=1e-6)
    expected = stats.vonmises.fit(angles, fscale=1)[:2]
    assert_allclose([*circle.concentrations, *circle.means], expected, rtol=1e-6)


def test_each_column_gets_the_family_that_made_it():
    log = log_with_gaps(800)
    hmm = bn.HMM.learn(log, 2, restarts=2)
    assert [m.kind for m in hmm.emission.members] == [m.kind for m in MEMBERS.values()]
    assert 0 < hmm.log_likelihood(log) - ANIMAL.log_likelihood(log) < 25
    assert ANIMAL.fit(log).log_likelihood(log) == pytest.approx(hmm.log_likelihood(log), abs=0.01)
    assert bn.evaluate(hmm, log).log_likelihood == pytest.approx(hmm.log_likelihood(log))
    assert all(head in str(hmm) for head in ("zero step", "concentration angle", "mood=a"))


@pytest.mark.parametrize(("means", "whole"), [([-1, 1], False), ([5, 9], False), ([50, 60], True)])
def test_gaussian_columns_stay_gaussian(means, whole):
    y = bn.HMM([1, 0], STICKY, bn.Gaussian(means, [0.6, 0.6])).sample(500).observations
    assert bn.HMM.learn(y.round() if whole else y, 2, restarts=1).emission.kind == "gaussian"


@pytest.mark.parametrize("name", ["step", "calls"])
def test_a_chosen_family_takes_later_values_that_it_did_not_expect(name, tmp_path):
    y = bn.HMM([1, 0], STICKY, MEMBERS[name]).sample(600).observations
    y = y[y > 0] if name == "step" else y
    bn.HMM.learn(y, 2, restarts=1).save(tmp_path / "hmm.json")
    hmm = bn.load(tmp_path / "hmm.json")
    assert hmm.emission.kind == MEMBERS[name].kind
    expected = hmm.log_likelihood([0, None, 2])
    assert np.isfinite(expected)
    with pytest.warns(bn.BeliefnetWarning, match="-1 at step 1.*is a gap"):
        assert hmm.log_likelihood([0, -1, 2]) == pytest.approx(expected)
    with pytest.warns(bn.BeliefnetWarning, match="is a gap"):
        assert_allclose(hmm.online().update(-1), hmm.start)
    with pytest.raises(bn.DataError, match="-1 at step 1"):
        bn.HMM.learn(y, 1, hmm.emission.kind).smooth([0, -1])


def test_many_alike_columns_share_a_family():
    rates = np.random.default_rng(0).gamma(9, size=(2, 30))
    y = bn.HMM([1, 0], STICKY, bn.Poisson(rates)).sample(300).observations
    assert_allclose(bn.HMM.learn(y, 2, restarts=1).emission.rates.sum(0), rates.sum(0), rtol=0.1)


def test_a_dict_names_the_columns_and_a_flag_may_never_be_set():
    log = pd.DataFrame({"a": [0, 0, 0, 0], "b": list("xyxx"), "c": [1.5, 2, 3, 4]})
    hmm = bn.HMM.learn(log, 1, {"b": "bernoulli", "a": "bernoulli"})
    assert hmm.columns == ("b", "a")
    assert_allclose(hmm.emission.probabilities, [[0.25, 0]], atol=1e-8)
    for emission, message in (
        ({"c": "bernoulli"}, "two values, but 'c'"),
        ({"c": "mixture", "a": "poisson"}, "all the columns"),
        ({"d": "gamma"}, "'d'"),
        (["gamma"], "1 families for 3 columns"),
    ):
        with pytest.raises(bn.BeliefnetError, match=message):
            bn.HMM.learn(log, 1, emission)
    with pytest.raises(bn.DataError, match="90 at step 1 is not an angle in radians"):
        bn.HMM.learn([1, 90, 180], 1, "von-mises")


@pytest.mark.parametrize("seed", range(3))
def test_a_short_series_of_counts_is_poisson(seed):
    counts = np.random.default_rng(seed).poisson(3, 70)
    assert repr(bn.HMM.learn(counts)) == "<HMM: 1 state, poisson emissions>"


@pytest.mark.parametrize("noise", [stats.gumbel_r(), stats.t(3), stats.lognorm(1)])
def test_skewed_or_heavy_noise_has_one_state_and_keeps_its_shape(noise):
    y, later = noise.rvs((2, 1000), random_state=0)
    hmm = bn.HMM.learn(y, restarts=2)
    assert len(hmm.states) == 1
    assert "no regimes" in hmm.report.notes[-1]
    assert hmm.log_likelihood(later) > noise.logpdf(later).sum() - 0.12 * len(later)


def test_earthquakes_are_counts_with_regimes(shared):
    counts = np.loadtxt(shared / "sequences/earthquakes.txt")
    hmm = bn.HMM.learn(counts)
    assert repr(hmm) == "<HMM: 3 states, poisson emissions>"
    assert hmm.log_likelihood(counts) == pytest.approx(-328.527, abs=1e-3)  # as hmmlearn finds
