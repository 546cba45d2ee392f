"""Baum-Welch: published optima, textbook steps, and data that break other libraries."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import beliefnet as bn

pytestmark = pytest.mark.filterwarnings("error")

STICKY = [[0.9, 0.07, 0.03], [0.05, 0.9, 0.05], [0.1, 0.1, 0.8]]
TABLE = [[0.7, 0.2, 0.05, 0.05], [0.1, 0.1, 0.7, 0.1], [0.05, 0.15, 0.1, 0.7]]
MEANS = [[0.0, 0.0], [3.0, 1.0], [6.0, -2.0]]
EMISSIONS = {
    "categorical": bn.Categorical(TABLE),
    "poisson": bn.Poisson([[1, 9], [6, 2], [15, 5]]),
    "gaussian": bn.Gaussian(MEANS, [[[1, 0.6], [0.6, 1]]] * 3),
    "mixture": bn.GaussianMixture([[0.5, 0.5]] * 3, [[0, 12], [4, 16], [8, 20]], np.ones((3, 2))),
}


def truth(kind):
    return bn.HMM([0.5, 0.3, 0.2], STICKY, EMISSIONS[kind])


@pytest.mark.parametrize(("states", "expected"), [(2, -341.879), (3, -328.527)])
def test_earthquakes(shared, states, expected):
    counts = np.loadtxt(shared / "sequences/earthquakes.txt")
    hmm = bn.HMM.learn(counts, states=states, emission="poisson")
    assert hmm.log_likelihood(counts) == pytest.approx(expected, abs=6e-4)
    assert hmm.report.converged


@pytest.mark.kernels
@pytest.mark.parametrize("kind", ["categorical", "poisson", "gaussian"])
def test_one_pass_is_the_textbook_step(kind):
    hmm, y = truth(kind), truth(kind).sample(30, seed=2).observations
    pieces = np.split(y, 6)
    paths = np.array(list(itertools.product(range(3), repeat=5)))
    moves, beliefs = np.zeros((3, 3)), []
    for piece in pieces:
        likelihoods = {
            "categorical": lambda k, y: np.array(TABLE)[k, y],
            "poisson": lambda k, y: stats.poisson.pmf(y, hmm.emission.rates[k]).prod(1),
            "gaussian": lambda k, y: stats.multivariate_normal.pdf(
                y, MEANS[k], [[1, 0.6], [0.6, 1]]
            ),
        }[kind]
        table = np.array([likelihoods(k, piece) for k in range(3)])
        weights = hmm.start[paths[:, 0]] * table[paths, np.arange(5)].prod(1)
        weights *= hmm.transition[paths[:, :-1], paths[:, 1:]].prod(1)
        weights /= weights.sum()
        np.add.at(moves, (paths[:, :-1], paths[:, 1:]), weights[:, None])
        beliefs += [np.bincount(column, weights) for column in paths.T]
    fitted, beliefs = hmm.fit(pieces, max_iter=1, smoothing=0), np.array(beliefs)
    assert_allclose(fitted.start, beliefs[::5].mean(0), atol=1e-12)
    assert_allclose(fitted.transition, moves / moves.sum(1, keepdims=True), atol=1e-12)
    values = np.eye(4)[y] if kind == "categorical" else y
    assert_allclose(fitted.emission.expected(), beliefs.T @ values / beliefs.sum(0)[:, None])
    if kind == "gaussian":
        assert_allclose(fitted.emission.covariances[1], np.cov(y.T, aweights=beliefs[:, 1], ddof=0))
    assert (fitted.report.iterations, fitted.report.converged) == (1, False)


@pytest.mark.parametrize("kind", EMISSIONS)
def test_learning_with_gaps_beats_the_true_model(kind):
    y = [truth(kind).sample(200 + 50 * seed, seed=seed).observations * 1.0 for seed in range(3)]
    for seed, part in enumerate(y):
        part[np.random.default_rng(seed).random(part.shape) < 0.15] = np.nan
    hmm = bn.HMM.learn(y, 3, kind, covariance="full", restarts=4)
    assert hmm.log_likelihood(y) > truth(kind).log_likelihood(y)
    assert hmm.report.objective == pytest.approx(hmm.log_likelihood(y))
    assert hmm.transition.min() > 0


def test_full_covariances_with_gaps_reach_a_stationary_point():
    y = truth("gaussian").sample(300).observations
    y[np.random.default_rng(0).random(y.shape) < 0.3] = np.nan
    hmm = truth("gaussian").fit(y, tol=1e-13)
    for nudge in (1e-3, -1e-3):
        moved = bn.Gaussian(hmm.emission.means, hmm.emission.covariances + nudge * (1 - np.eye(2)))
        assert bn.HMM(hmm.start, hmm.transition, moved).log_likelihood(y) < hmm.log_likelihood(y)


@pytest.mark.parametrize("seed", range(6))
def test_the_objective_of_mixtures_never_falls(seed):
    y = [truth("gaussian").sample(30 + 10 * n, seed=9 * seed + n).observations for n in range(3)]
    y[0][::4, 1] = np.nan
    covariance = ("diagonal", "full")[seed % 2]
    hmm = bn.HMM.learn(y, 2, "mixture", covariance=covariance, restarts=1, max_iter=1, seed=seed)
    logs = []
    for _ in range(15):
        logs.append((hmm := hmm.fit(y, max_iter=1)).log_likelihood(y))
    assert np.diff(logs).min() > -1e-6
    assert np.diff(hmm.fit(y, max_iter=30).report.trace).min() >= 0


@pytest.mark.parametrize("kind", EMISSIONS)
@pytest.mark.parametrize("last", [1, 100])
def test_six_states_for_two_values_and_an_outlier(kind, last):
    y = [0] * 20 + [1] * 20 + [0] * 20 + [last]
    hmm = bn.HMM.learn(y, states=6, emission=kind, restarts=2, max_iter=60)
    assert_allclose(hmm.transition.sum(1), 1)
    assert_allclose(hmm.smooth(y).probabilities.sum(1), 1)
    assert np.isfinite(hmm.log_likelihood(y))
    if last == 1:
        assert len(hmm.report.details["unused_states"]) >= 1
        assert "unused states" in str(hmm.report)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_the_floor_follows_the_scale_of_constant_and_duplicated_columns(covariance):
    states, y = truth("gaussian").sample(200, seed=4)
    y = np.column_stack([y, y[:, 0], np.full(200, 7.0)])
    models = [bn.HMM.learn(y * unit, 3, covariance=covariance, restarts=2) for unit in (1e-9, 1e9)]
    assert_allclose(models[0].emission.variances * 1e36, models[1].emission.variances, rtol=1e-2)
    assert (models[0].decode(y * 1e-9).path == states).mean() > 0.95


def test_states_far_apart_keep_their_small_variances():
    far = bn.HMM([1, 0], [[0.9, 0.1], [0.1, 0.9]], bn.Gaussian([1e9, 1e9 + 1e6], [1e-2, 4e-2]))
    hmm = bn.HMM.learn(far.sample(2000).observations, 2, restarts=2)
    assert_allclose(hmm.emission.variances, [1e-2, 4e-2], rtol=0.15)


def test_zeros_stay_zeros():
    start = bn.HMM([1, 0, 0], np.triu(np.ones((3, 3))) / [[3], [2], [1]], EMISSIONS["gaussian"])
    hmm = start.fit(truth("gaussian").sample(200).observations, restarts=3, smoothing=1)
    assert ((hmm.transition == 0) == (start.transition == 0)).all()
    assert hmm.start.tolist() == [1, 0, 0]


def test_restarts_keep_the_zeros_of_a_table():
    table = np.array(TABLE) * [[1, 1, 0, 0], [0, 1, 1, 1], [1, 0, 0, 1]]
    start = bn.HMM([1, 0, 0], STICKY, bn.Categorical(table / table.sum(1, keepdims=True)))
    y = np.append(0, truth("categorical").sample(200).observations)
    assert ((start.fit(y, restarts=4).emission.table == 0) == (table == 0)).all()


def test_smoothing_does_not_drag_large_rates():
    hmm = bn.HMM.learn([10**6, 10**6, 0, 0], emission="poisson", labels=[1, 1, 0, 0])
    assert_allclose(hmm.emission.rates, [1e-9, 1e6])


def test_symbols_that_the_sample_lacks_are_learned_without_smoothing():
    y = np.arange(60_000) % 2
    y[::6000] = np.arange(2, 12)
    assert bn.HMM.learn(y, 2, "categorical", smoothing=0, restarts=2).emission.table.any(0).all()


def test_labels_give_counts():
    table = {"word": list("abaab"), "tag": list("xyxxy"), "line": [1, 1, 2, 2, 2]}
    hmm = bn.HMM.learn(pd.DataFrame(table), labels="tag", sequence="line", smoothing=1)
    assert (hmm.states, hmm.emission.symbols, hmm.columns) == (("x", "y"), ("a", "b"), ("word",))
    assert_allclose(hmm.start, [3 / 4, 1 / 4])
    assert_allclose(hmm.transition, [[2 / 5, 3 / 5], [1 / 2, 1 / 2]])
    assert_allclose(hmm.emission.table, [[4 / 5, 1 / 5], [1 / 4, 3 / 4]])
    assert len(hmm.decode(table)) == 2  # the model remembers the sequence column
    assert hmm.online().update({"word": "a"}).argmax() == 0
    with pytest.warns(bn.BeliefnetWarning, match="'word': 'c' in 1 row"):
        found = hmm.log_likelihood({"word": ["a", "c"]}, sequence=False)
    assert found == pytest.approx(hmm.log_likelihood(["a"]))


def test_a_few_labels_name_the_states():
    states, y = truth("gaussian").sample(600, seed=1)
    names = np.array(["low", "mid", "high"], object)[states]
    labels = np.where(np.arange(600) % 40 == 0, names, None)
    hmm = bn.HMM.learn(y, labels=labels, restarts=2)
    assert (hmm.decode(y).path == names).mean() > 0.95


def test_the_number_of_states_is_chosen():
    hmm = bn.HMM.learn(truth("poisson").sample(500).observations, emission="poisson", restarts=2)
    assert len(hmm.states) == hmm.report.details["selection"]["best"] == 3


def test_large_data_race_on_a_sample_and_the_seed_decides(tmp_path):
    y = truth("gaussian").sample(60_000).observations.reshape(600, 100, 2)
    first, second = (bn.HMM.learn(y, 3, covariance="full", restarts=2) for _ in range(2))
    assert first == second
    assert_allclose(first.transition, STICKY, atol=0.01)
    first.save(tmp_path / "model.json")
    assert bn.load(tmp_path / "model.json").report == first.report


def test_a_cluster_gives_the_same_model():
    distributed, dask_frames = map(pytest.importorskip, ("distributed", "dask.dataframe"))
    y = truth("gaussian").sample(600).observations
    frame = pd.DataFrame({"a": y[:, 0], "b": y[:, 1], "unit": np.arange(600) // 250})
    frame = frame.assign(sign=np.where(y[:, 1] > 0, "up", "down"), x=np.sin(np.arange(600)))
    options = {"states": 2, "sequence": "unit", "restarts": 1, "max_iter": 3}
    options |= {"covariates": "x", "lags": 1}
    local = bn.HMM.learn(pl.from_pandas(frame), **options)
    with distributed.Client(processes=False, n_workers=1, dashboard_address="127.0.0.1:0"):
        remote = bn.HMM.learn(dask_frames.from_pandas(frame, npartitions=5), **options)
    assert_allclose(remote.transition, local.transition, atol=1e-9)
    assert_allclose(remote.predict(frame).observations, local.predict(frame).observations)
    assert [member.kind for member in remote.emission.members] == ["regression", "categorical"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"emission": "gausian"}, "did you mean 'gaussian'"),
        ({"states": 0}, "states must be"),
        ({"states": 100_000}, "limit"),
        ({"y": [None, None]}, "nothing to learn"),
        ({"y": [-1, 2], "emission": "poisson"}, "not a count"),
        ({"labels": [0]}, "for every step"),
        ({"smoothing": -1}, "smoothing must be"),
        ({"sequence": "id"}, "not a frame"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        bn.HMM.learn(**{"y": [1, 2, 3], "states": 2} | options)


def test_whole_numbers_name_only_the_states_and_symbols_that_occur():
    states, y = truth("categorical").sample(300)
    hmm = bn.HMM.learn(100 * y + 1, emission="categorical", labels=10 * states + 10)
    assert (hmm.states, hmm.emission.symbols) == ((10, 20, 30), (1, 101, 201, 301))
    assert bn.HMM.learn(y, 3, "categorical", labels=states + 1).states == (1, 2, 3)
    with pytest.warns(bn.BeliefnetWarning, match="has not seen"):
        assert hmm.log_likelihood([0]) == pytest.approx(0)


def test_measurements_beside_text_are_not_taken_for_symbols():
    y = truth("gaussian").sample(100).observations[:, 0]
    with pytest.warns(bn.BeliefnetWarning, match="left out.*'site'"):
        hmm = bn.HMM.learn(pl.DataFrame({"site": "north", "level": y}), 2, restarts=1)
    assert (hmm.emission.kind, hmm.columns) == ("gaussian", ("level",))


@pytest.mark.parametrize(("kind", "size", "seed"), [("gaussian", 6, 5), ("mixture", 5, 4)])
def test_states_are_rearranged_to_leave_a_poor_optimum(kind, size, seed):
    rng, stay = np.random.default_rng(seed), 0.5 * (kind == "gaussian")
    moves = stay * np.eye(size) + (1 - stay) * rng.dirichlet([0.5] * size, size)
    if kind == "gaussian":
        emission = bn.Gaussian(2 * rng.normal(size=(size, 2)), rng.uniform(0.4, 1.5, (size, 2)))
    else:
        shares, shape = rng.dirichlet([5, 5], size), (size, 2, 2)
        emission = bn.GaussianMixture(
            shares, 4 * rng.normal(size=shape), rng.uniform(0.4, 1.5, shape)
        )
    hmm = bn.HMM(np.full(size, 1 / size), moves, emission)
    y = hmm.sample(3000, seed=seed).observations
    assert bn.HMM.learn(y, size, kind).log_likelihood(y) > hmm.fit(y).log_likelihood(y) - 1


def share_right(path, states):
    return max((path == states).mean(), (path != states).mean())


@pytest.mark.parametrize(
    "other",
    [pd.date_range("2020-01-01", periods=400), np.arange(400), ["north"] * 400],
    ids=["dates", "row numbers", "text"],
)
def test_whole_numbers_beside_dates_are_measurements(other):
    states = np.arange(400) // 50 % 2
    sales = np.random.default_rng(0).normal(1000 + 300 * states, 100).round().astype(int)
    frame = pd.DataFrame({"other": other, "sales": sales})
    with pytest.warns(bn.BeliefnetWarning, match="left out.*'other'"):
        hmm = bn.HMM.learn(frame, 2)
    assert share_right(hmm.decode(frame).path, states) >= 0.99


@pytest.mark.parametrize("options", [{}, {"covariance": "full"}, {"emission": "mixture"}])
@pytest.mark.parametrize(
    "levels", [[0, 1], [-0.001, 0.001], [10, 20, 30], [0] * 30 + [1], [0, 1, 10], [0, 1] * 4 + [99]]
)
def test_a_column_of_few_values_does_not_take_over(levels, options):
    rng, states = np.random.default_rng(1), np.arange(400) // 40 % 2
    y = np.column_stack([rng.normal(4 * states), rng.choice(levels, 400)])
    assert share_right(bn.HMM.learn(y, 2, **options).decode(y).path, states) > 0.95


def test_a_flag_that_is_too_rare_for_the_sample_has_a_resolution():
    y = np.zeros(50_000)
    y[30_000] = 2
    hmm = bn.HMM.learn(y, 1)
    assert_allclose(hmm.emission.variances, [4 / (2 * np.pi)])


@pytest.mark.parametrize("kind", EMISSIONS)
@pytest.mark.parametrize("fixed", ["emission", ["start", "transition"]])
def test_fixed_parts_stay_as_they_are(kind, fixed):
    given, y = truth(kind), truth(kind).sample(200).observations
    fitted = given.fit(y, fixed=fixed, restarts=3, max_iter=20)
    for part in ("start", "transition", "emission"):
        assert (fitted.to_dict()[part] == given.to_dict()[part]) == (part in fixed)
    assert fitted.log_likelihood(y) > given.log_likelihood(y)


def test_transitions_for_a_known_sensor(cli, tmp_path):
    def chain(stay):
        sensor = bn.Categorical([[0.9, 0.1], [0.2, 0.8]])
        return bn.HMM([0.5, 0.5], [[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]], sensor)

    y = chain([0.95, 0.9]).sample(2000).observations
    best = optimize.minimize(
        lambda p: -chain(p).log_likelihood(y), [0.9] * 2, bounds=[(0.5, 0.99)] * 2
    )
    pl.DataFrame({"y": y}).write_csv(tmp_path / "y.csv")
    chain([0.6, 0.6]).save(model := tmp_path / "hmm.json")
    cli("fit", model, tmp_path / "y.csv", "--fixed", "emission", "--fixed", "start", "-o", model)
    assert_allclose(bn.load(model).transition.diagonal(), best.x, atol=1e-3)


def test_options_are_checked_as_everywhere():
    hmm, y = truth("poisson"), truth("poisson").sample(1e1, seed=None).observations
    assert hmm.fit(y, restarts=0, max_iter=1e1, seed=None) == hmm.fit(y, max_iter=10)
    assert len(bn.segment(y, 2.0, restarts=0, seed=None).states) == 2
    assert hmm.sample_paths(y, 1e1, seed=None).shape == (10, 10)
    for call in (hmm.smooth, hmm.forecast, hmm.fit, bn.HMM.learn, bn.segment):
        with pytest.raises(bn.BeliefnetError, match="did you mean 'sequence'"):
            call(y, sequnce="id")
    with pytest.raises(bn.BeliefnetError, match="did you mean 'emission'"):
        hmm.fit(y, fixed="emissions")
    for call in (
        hmm.sample,
        hmm.sample_tables,
        partial(hmm.forecast, y),
        partial(hmm.sample_paths, y),
    ):
        with pytest.raises(bn.TooLarge):
            call(1e11)


def test_lasting_levels_stay_apart_however_unequal_their_gaps():
    states = np.arange(300) // 25 % 3
    y = np.array([0, 1, 100])[states]
    assert bn.HMM.learn(y, 3).decode(y).path.tolist() == states.tolist()


def test_values_that_heap_buy_no_states_but_one_that_lasts_is_a_state():
    rng, states = np.random.default_rng(0), np.arange(400) // 10 % 2
    y = rng.normal(2 + 2 * states, 0.35).round(2)
    heaped = np.where(rng.random(400) < 0.25, y.round(), y)
    assert len(bn.HMM.learn(heaped, restarts=2).states) == 2
    y[100:160] = 4
    assert bn.HMM.learn(y, 3).emission.variances.min() < 1e-4


def test_a_column_that_drifts_is_pointed_out():
    rng = np.random.default_rng(0)
    levels = np.repeat([0, 5, 0, 5], 75) + rng.normal(size=300)
    table = {"walk": rng.normal(size=300).cumsum(), "levels": 3 * levels}
    assert bn.HMM.learn(table, 2, columns=["levels"]).report.notes == ()
    assert bn.HMM.learn(table, 2, columns=["walk"], lags=1).report.notes == ()
    (note,) = bn.HMM.learn(table, 2, columns=["walk"]).report.notes
    assert "foretells 'walk' better" in note


def test_a_hurried_candidate_that_wins_is_fitted_to_the_end(monkeypatch):
    truth = bn.HMM([1, 0, 0], 0.85 * np.eye(3) + 0.05, bn.Gaussian([0, 2, 5], [1, 1, 1]))
    y = truth.sample(10_000).observations
    monkeypatch.setattr("beliefnet.temporal.hmm.search.LARGE", 1)
    found = bn.HMM.learn(y, emission="gaussian").report
    assert found.converged
    assert found.details["selection"]["best"] == 3
    assert found.objective == pytest.approx(truth.fit(y).report.objective, abs=0.01)
