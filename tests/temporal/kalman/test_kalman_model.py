import datetime as dt

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import beliefnet as bn
from beliefnet.core.protocols import Generative, SequenceModel
from beliefnet.temporal.kalman.matrices import discretise

LG, NAN = bn.LinearGaussian, np.nan


def test_one_of_two_sensors_is_missing():
    result = LG(1, 0, [[1], [1]], np.eye(2), 0, 1).filter([[2, None]])
    assert (result.means.item(), result.covariances.item()) == pytest.approx((1, 0.5))


@pytest.mark.parametrize("noise", [[1, 100], [[[1]], [[100]], [[7]]]])
def test_process_noise_leads_from_its_step_to_the_next(noise):
    result = LG(1, noise, 1, 1, 0, 1).smooth([NAN] * 3)
    assert result.covariances.ravel() == pytest.approx([1, 2, 102])
    assert result.log_likelihood == 0


def test_an_unknown_start_is_exact():
    result = LG.local_level().filter([None, 1e9])
    assert result.means[1, 0] == 1e9
    assert result.covariances.ravel() == pytest.approx([np.inf, 1], rel=1e-14)


def test_a_reading_that_contradicts_certainty_is_impossible():
    model = LG(1, 1, [[1], [2]], 0, 0, 1)
    assert model.filter([[0.3, 0.6]]).means.item() == pytest.approx(0.3)
    with pytest.raises(bn.ImpossibleEvidence, match="step 1 of sequence 1"):
        model.smooth([[[1, 2]], [[1, 2], [1, 3]]])
    online = model.online()
    with pytest.raises(bn.ImpossibleEvidence):
        online.update([1, 3])
    assert (online.update([1, 2]).mean.item(), online.steps) == (pytest.approx(1), 1)
    assert online.update(NAN).covariance.item() == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transition": [[1, 0]]}, "transition must have shape"),
        ({"observation": [1, 0, 0]}, r"observation must have shape \(1, 2\)"),
        ({"process_noise": [[1, 2], [2, 1]]}, "positive semi-definite"),
        ({"process_noise": [[0, 1e-9], [1e-9, 1]]}, "positive semi-definite"),
        ({"process_noise": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"observation_noise": -1}, "negative variance"),
        ({"initial_mean": [1, 2, 3]}, "2 numbers"),
        ({"initial_covariance": [[np.inf, 1], [1, 1]]}, "initial_covariance"),
        ({"transition": [[NAN, 0], [0, 1]]}, "not finite"),
    ],
)
def test_bad_matrices_are_named(change, message):
    good = {"transition": np.eye(2), "process_noise": 1, "observation": [1, 0]}
    with pytest.raises(bn.ModelError, match=message):
        LG(**good | {"observation_noise": 1} | change)


def test_bad_data_is_named():
    with pytest.raises(bn.DataError, match="process_noise is given for 2 steps, but 3"):
        LG(1, [1, 2], 1, 1).filter([1, 2, 3, 4])
    with pytest.raises(bn.DataError, match="needs controls="):
        LG(1, 1, 1, 1, control=1).filter([1, 2])
    with pytest.raises(bn.DataError, match="backwards at step 2"):
        LG.trend().filter([1, 2, 3], time=[0, 2, 1])
    with pytest.raises(bn.ModelError, match="explosive"):
        LG(10, 1, 1, 1, 0, 1).filter([NAN] * 500)


def test_a_forecast_is_filtering_gaps():
    random = np.random.default_rng(0)
    sensors, u = random.normal(size=(9, 1, 2)), random.normal(size=9)
    model = LG([[1, 1], [0, 0.8]], [1, 2], sensors, 0.5, [1, 2], 3, control=[1, -1])
    y = random.normal(size=6)
    whole = model.filter([*y, NAN, NAN, NAN], controls=u)
    ahead = model.forecast(y, 3, controls=u[:6], future_controls=u[6:])
    assert ahead.means == pytest.approx(whole.means[6:])
    assert ahead.covariances == pytest.approx(whole.covariances[6:])
    assert ahead.observation_means == pytest.approx(np.matvec(sensors[6:], whole.means[6:]))
    spread = sensors[6:] @ whole.covariances[6:] @ sensors[6:].mT + 0.5
    low, high = ahead.observation_interval(0.95)
    assert high - low == pytest.approx(2 * 1.959964 * np.sqrt(spread[:, 0]))
    online = model.online()
    means = [online.update(value, control=push).mean for value, push in zip(y, u)]
    assert np.array(means) == pytest.approx(whole.means[:6])


def test_forecasts_of_many_sequences_and_of_none():
    model = LG(1, 1, 1, 1, 5, 2)
    ahead = model.forecast([[], [7.0, 8.0]], 2)
    assert ahead[0].covariances.ravel() == pytest.approx([2, 3])
    assert ahead[1].means == pytest.approx(model.forecast([7, 8], 2).means)
    assert model.smooth([]).means.shape == (0, 1)


def test_a_sum_can_be_forecast_while_its_parts_are_unknown():
    ahead = LG(np.eye(2), 1, [1, 1], 1).forecast([4.0])
    assert np.isinf(ahead.deviations).all()
    assert ahead.observation_covariances.item() == pytest.approx(1 + 2 + 1)


def test_continuous_time_agrees_with_the_matrix_exponential():
    drift, diffusion = np.array([[-0.1, 2], [-2, -0.5]]), np.array([[1, 0.2], [0.2, 3]])
    times = np.array([0, 1e-3, 0.7, 9])
    for time, move, noise in zip(times, *discretise(drift, diffusion, times)):
        block = expm(np.block([[-drift, diffusion], [0 * drift, drift.T]]) * time)
        assert move == pytest.approx(block[2:, 2:].T, abs=1e-12)
        assert noise == pytest.approx(move @ block[:2, 2:], abs=1e-11)


def test_ready_made_models_follow_irregular_times():
    times, y = np.array([0, 0.5, 0.5, 4, 1e4]), [1, 2, 2.5, NAN, 7]
    steps = np.diff(times)
    moves = [[[1, h], [0, 1]] for h in steps]
    noises = [[[h**3, 1.5 * h**2], [1.5 * h**2, 3 * h]] for h in steps]
    model, written = LG.constant_velocity(3, 2), LG(moves, noises, [1, 0], 2)
    assert model.smooth(y, time=times).covariances == pytest.approx(written.smooth(y).covariances)
    online = model.online()
    for time, value in zip(times, y):
        online.update(value, time=dt.datetime(2020, 1, 1) + dt.timedelta(seconds=time))
    assert online.mean == pytest.approx(written.filter(y).means[-1])
    curve = LG.constant_acceleration().forecast(times[:4] ** 2, 2, time=times[:4], interval=[1, 2])
    assert curve.means == pytest.approx(np.array([[25, 10, 2], [49, 14, 2]]))
    assert curve.layout.times.tolist() == [5, 7]


def test_a_frame_keeps_the_order_of_its_rows():
    frame = pd.DataFrame(
        {"who": list("ababa"), "t": [3, 1, 1, 2, 2], "y": [5, 1, 2, None, 4], "u": [0, 1, 2, 3, 4]}
    )
    model = LG(1, 1, 1, 1, control=1)
    result = model.smooth(frame, sequence="who", time="t", controls="u")
    alone = model.smooth([2, 4, 5], controls=[2, 4, 0])
    assert result.means[[2, 4, 0]] == pytest.approx(alone.means)
    assert result[0].log_likelihood == pytest.approx(alone.log_likelihood)
    again = model.smooth(frame, columns="y", sequence="who", time="t", controls=frame["u"])
    assert (again.means == result.means).all()


def test_samples_have_the_stationary_moments():
    states, y = LG(0.8, 0.36, [[1], [2]], [[1, 0.5], [0.5, 1]], 0, 1).sample(50_000, seed=3)
    assert np.cov(y.T) == pytest.approx(np.array([[2, 2.5], [2.5, 5]]), rel=0.05)
    assert np.corrcoef(states[1:, 0], states[:-1, 0])[0, 1] == pytest.approx(0.8, abs=0.01)


def test_models_save_and_load(tmp_path, cli):
    varying = LG(np.eye(2), np.ones((3, 2, 2)), [1, 0], 1, [1, 2], [np.inf, 4], control=[1, 0])
    for model in varying, LG.trend().fit({"flow": [1, 3, 2, 6, 5, 9]}):
        model.save(tmp_path / "model.json")
        loaded = bn.load(tmp_path / "model.json")
        assert (loaded, loaded.report) == (model, model.report)
    assert "observes: flow" in cli("show", tmp_path / "model.json").out


def test_an_empty_sequence_with_an_unknown_start():
    model = bn.LinearGaussian.local_level()
    assert model.smooth([]).means.shape == (0, 1)
    assert model.log_likelihood([np.empty(0), np.ones(3)]) == model.log_likelihood(np.ones(3))


@pytest.mark.parametrize(
    "y",
    [
        np.ma.masked_invalid([100, 101, NAN]),
        np.ma.masked_equal([[100], [101], [-999]], -999),
        [100, 101, np.ma.masked],
        [100, "101", "?"],
        [100, 101, pd.NA],
        [{"y": 100, "note": "a"}, {"y": 101}, {"y": "?"}],
    ],
)
def test_every_kind_of_gap_by_every_route(y):
    model = LG(1, 1, 1, 1, columns="y")
    online = model.online()
    assert [online.update(step) for step in y][-1].mean.item() == pytest.approx(302 / 3)
    assert model.filter(y).means[-1].item() == pytest.approx(302 / 3)


def test_columns_may_be_named_by_numbers():
    frame = pd.DataFrame([[7, 2.0, 5.0], [7, 0.5, 1.0], [8, 1.0, 2.0], [7, 3.0, 4.0]])
    expected = LG.local_level().log_likelihood([[1, 5, 4], [2]], time=[[0.5, 2, 3], [1]])
    assert LG.local_level().log_likelihood(frame, sequence=0, time=1) == pytest.approx(expected)
    pushed = LG(1, 1, 1, 1, control=1)
    found = pushed.log_likelihood(frame, columns=2, controls=1)
    assert found == pushed.log_likelihood(frame[2].to_numpy(), controls=frame[1])


def test_options_are_those_of_every_model():
    model = LG.local_level()
    assert isinstance(model, SequenceModel) and isinstance(model, Generative)
    y = model.sample(1e2, seed=None).observations
    assert (y != model.sample(100, seed=None).observations).all()
    assert model.fit(y, restarts=0, seed=None, max_iter=1e3).report.converged
    assert len(model.forecast(y, 1e1).means) == 10
    assert next(model.sample_tables(3)).columns == ["y", "level"]
    for call in lambda: model.sample(1e11), lambda: model.forecast(y, 1e11):
        with pytest.raises(bn.TooLarge):
            call()
    with pytest.raises(bn.UnknownName, match="did you mean 'time'"):
        model.online().update(1, tiem=2)
