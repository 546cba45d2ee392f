import numpy as np
import pytest

import beliefnet as bn
from beliefnet.temporal.kalman import fitting
from beliefnet.temporal.kalman.matrices import NOISES

LG = bn.LinearGaussian


@pytest.mark.parametrize(
    ("model", "method"),
    [(LG.local_level(), "auto"), (LG(1, 1, 1, 1), "em"), (LG(1, 1e-9, 1, 1e9), "auto")],
)
def test_the_nile(shared, model, method):
    path = shared / "sequences/nile.csv"
    fitted = model.fit(path, time="year", method=method)
    assert fitted.observation_noise.item() == pytest.approx(15_099, rel=1e-3)
    assert fitted.process_noise.item() == pytest.approx(1_469, rel=1e-3)
    assert fitted.smooth(path).means[0, 0] == pytest.approx(1111.7, abs=0.05)
    assert fitted.report.converged
    assert fitted.free_parameters == 2


@pytest.mark.parametrize(
    "estimate",
    [
        ["transition", "control", "process_noise", "observation_noise"],
        ["observation", "initial_mean", "initial_covariance"],
    ],
)
def test_em_climbs_to_where_the_likelihood_is_flat(estimate):
    random = np.random.default_rng(0)
    noise = [[1, 0.4, 0], [0.4, 2, 0], [0, 0, 0.5]]
    sensors = [[1, 0], [0.5, 1], [1, -1]]
    true = LG([[0.9, 0.2], [-0.1, 0.7]], [[1, 0.3], [0.3, 1]], sensors, noise, 1, 4, control=[1, 2])
    controls = [random.normal(size=5 + i) for i in range(25)]
    y = [true.sample(len(u), seed=i, controls=u).observations for i, u in enumerate(controls)]
    y = [np.where(random.random(part.shape) < 0.2, np.nan, part) for part in y]
    fitted = true.fit(y, controls=controls, estimate=estimate, method="em", restarts=1)
    assert np.diff(fitted.report.trace).min() > -1e-9
    for name in "transition", "observation", "process_noise", "initial_mean":
        assert (getattr(fitted, name) == getattr(true, name)).all() == (name not in estimate)
    for name in estimate:
        nudge = 1e-5 * random.normal(size=getattr(fitted, name).shape)
        nudge = nudge + nudge.T if name.endswith(("noise", "covariance")) else nudge
        up, down = (
            LG.from_dict(fitted.to_dict() | {name: getattr(fitted, name) + change})
            for change in (nudge, -nudge)
        )
        rise = up.log_likelihood(y, controls=controls) - down.log_likelihood(y, controls=controls)
        assert abs(rise) / 2e-5 < 0.02, name


@pytest.mark.parametrize("method", ["em", "gradient"])
def test_noise_keeps_its_structure(method):
    shape = np.array([[0.25, 0.5], [0.5, 1]])
    y = LG([[1, 1], [0, 1]], 3 * shape, np.eye(2), [4, 1], 0, 1).sample(400).observations
    fitted = LG([[1, 1], [0, 1]], shape, np.eye(2), 1).fit(y, method=method)
    assert fitted.process_noise / fitted.process_noise[1, 1] == pytest.approx(shape)
    assert fitted.process_noise[1, 1] == pytest.approx(3, rel=0.25)
    apart = LG([[1, 1], [0, 1]], [0, 1], np.eye(2), 1).fit(y, method=method, diagonal=True)
    assert np.count_nonzero(apart.process_noise) == 1
    assert np.count_nonzero(apart.observation_noise) == 2


def test_the_unit_of_time_changes_only_the_unit_of_the_answer():
    days = np.random.default_rng(0).exponential(size=150).cumsum()
    y = LG.constant_velocity(2, 9).sample(150, time=days).observations
    daily, fine = (LG.constant_velocity().fit(y, time=days * unit) for unit in (1, 86_400))
    assert fine.process_noise * 86_400**3 == pytest.approx(daily.process_noise, rel=1e-3)
    assert daily.observation_noise.item() == pytest.approx(9, rel=0.3)


def test_a_noise_that_varies_gets_one_scale():
    shape = np.random.default_rng(0).uniform(0.1, 10, 500)
    y = LG(1, 0.1, 1, 5 * shape).sample(500).observations
    fitted = LG(1, 1, 1, shape).fit(y)
    assert fitted.observation_noise.ravel() / shape == pytest.approx(5, rel=0.15)
    with pytest.raises(bn.BeliefnetError, match="EM cannot fit a noise that varies"):
        fitted.fit(y, method="em")


def test_mistakes_and_running_out():
    model, y = LG.local_level(), [1, 3, 2, 6, 5, 9]
    with pytest.raises(bn.UnknownName, match="did you mean 'process_noise'"):
        model.fit(y, estimate="proces_noise")
    with pytest.raises(bn.ModelError, match="finite initial_covariance"):
        model.fit(y, estimate="observation")
    with pytest.raises(bn.DataError, match="too few"):
        model.fit([1, None])
    with pytest.warns(bn.BeliefnetWarning, match="without converging"):
        assert not model.fit(y, max_iter=2).report.converged


def test_a_fitted_model_remembers_how_time_is_counted():
    table = {"t": [0, 60, 90, 200, 260], "y": [1, 3, 2, 6, 5]}
    fitted = LG.local_level().fit(table, time="t")
    assert fitted.log_likelihood(table) == pytest.approx(fitted.report.objective)
    with pytest.raises(bn.UnknownName, match="'t'"):
        fitted.filter({"y": table["y"]})


@pytest.mark.parametrize("estimate", ["process_noise", "observation_noise"])
@pytest.mark.parametrize("continuous", [False, True])
def test_a_fit_is_the_same_with_its_trials_side_by_side(monkeypatch, estimate, continuous):
    random = np.random.default_rng(0)
    options = {"continuous": True} if continuous else {"control": [1, 2]}
    model = LG([[-0.5, 0.2], [0, -0.3]], [[1, 0.3], [0.3, 2]], np.eye(2), [1, 2], **options)
    given = {"time" if continuous else "controls": random.exponential(size=60).cumsum()}
    y = [model.sample(60, seed=seed, **given).observations for seed in range(3)]
    y[0][::7, 1] = np.nan
    together = model.fit(y, estimate=estimate, **given)
    assert together.log_likelihood(y, **given) == pytest.approx(together.report.objective)
    monkeypatch.setattr(fitting, "_SHORT", 0)
    monkeypatch.setattr(fitting, "_CURVED", 0)
    plain = model.fit(y, estimate=estimate, **given)
    assert getattr(together, estimate) == pytest.approx(getattr(plain, estimate), abs=1e-3)
    assert together.report.iterations < plain.report.iterations


def test_a_best_variance_of_zero_is_reached():
    y = np.resize([1.0, -1.0], 50)
    fitted = LG.local_level().fit(y)
    assert fitted.report.converged
    assert fitted.process_noise.item() < 1e-8
    assert fitted.observation_noise.item() == pytest.approx(y.var(ddof=1), rel=1e-4)


@pytest.mark.parametrize("method", ["em", "gradient"])
def test_noises_written_as_variances_stay_uncorrelated(method, tmp_path):
    tied = [[2, 1.5], [1.5, 2]]
    y = LG(0.5 * np.eye(2), tied, np.eye(2), tied, 0, 1).sample(150).observations
    LG(0.5 * np.eye(2), [1, 1], np.eye(2), 1, 0, 1).save(tmp_path / "m.json")
    model = bn.load(tmp_path / "m.json")
    for _ in range(2):
        model = model.fit(y, method=method, tol=1e-6)
        assert model.process_noise[0, 1] == model.observation_noise[0, 1] == 0
    assert model.fit(y, method=method, tol=1e-6, diagonal=False).process_noise[0, 1] > 0.5
    matrix = LG(0.5 * np.eye(2), np.eye(2), np.eye(2), 1, 0, 1).fit(y, method=method, tol=1e-6)
    assert matrix.process_noise[0, 1] > 0.5


WALK = np.random.default_rng(0).normal(size=40).cumsum()


@pytest.mark.parametrize(
    ("model", "y", "options"),
    [
        (
            LG([[1, 1], [0, 1]], 1, [1, 0], 1, 0, 1),
            np.arange(51.0, 59),
            {"estimate": [*NOISES, "initial_mean", "initial_covariance"]},
        ),
        (LG.trend(), 7 + 0.1 * np.arange(30), {}),
        (LG.local_level(), np.zeros(8), {}),
        (LG.local_level(dimensions=2), np.c_[WALK, np.ones(40)], {}),
        (LG(1, 1, [[1], [1]], np.eye(2)), np.c_[WALK, WALK], {"method": "em"}),
    ],
)
def test_an_unbounded_likelihood_is_not_converged(model, y, options):
    with pytest.warns(bn.BeliefnetWarning, match="no maximum"):
        report = model.fit(y, **options).report
    assert not report.converged
    assert "no maximum" in report.notes[0]


def test_a_tiny_noise_is_not_an_unbounded_likelihood():
    fitted = LG.constant_velocity().fit(np.arange(39) + 1e-8 * np.diff(WALK))
    assert fitted.report.converged
    assert fitted.observation_noise.item() == pytest.approx(1e-16, rel=0.5)


def test_a_fitted_model_keeps_its_unit_of_time(tmp_path):
    days = np.datetime64("2024-01-01") + np.arange(40)
    LG.local_level().fit({"day": days, "y": WALK}, time="day").save(tmp_path / "m.json")
    dated, counted = bn.load(tmp_path / "m.json"), LG.local_level().fit(WALK, time=range(40))
    for call in (
        lambda: dated.filter({"day": range(40), "y": WALK}),
        lambda: dated.smooth(WALK, time=np.arange(40)),
        lambda: dated.online().update(1.0, time=3),
        lambda: counted.filter(WALK, time=days),
    ):
        with pytest.raises(bn.DataError, match="fitted with time counted in"):
            call()
    online, rows = dated.online(), dated.online()
    for day, value in zip(days.tolist(), WALK):
        online.update(value)
        rows.update({"Y": value, "day": day, "note": "x"})
    found = [dated.log_likelihood(WALK), online.log_likelihood, rows.log_likelihood]
    assert found == pytest.approx([dated.report.objective] * 3)
    assert dated.forecast([1.0]).covariances == pytest.approx(
        counted.forecast([1.0]).covariances, rel=1e-3
    )


def test_an_absent_sequence_column_is_an_error():
    fitted = LG.local_level().fit({"who": ["a", "b"] * 20, "y": WALK}, sequence="who")
    with pytest.raises(bn.BeliefnetError, match="'who'"):
        fitted.smooth({"y": WALK})
    assert len(fitted.smooth({"y": WALK}, sequence=False)) == 1


def test_times_row_numbers_and_ids_are_not_readings():
    table = {"n": range(40), "year": range(1901, 1941), "site_id": [7] * 40, "y": WALK}
    with pytest.warns(bn.BeliefnetWarning, match="left out 'n'.*'year'.*'site_id'"):
        assert LG.local_level().fit(table).columns == ("y",)
