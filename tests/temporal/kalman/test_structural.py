"""Structural models and one-step predictions, against statsmodels and direct algebra."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import beliefnet as bn

structural = bn.LinearGaussian.structural
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:statsmodels")


def sales(steps=80, seed=0):
    """Quarters with a trend, a season and an effect of the price."""
    random = np.random.default_rng(seed)
    price, noise, drift, bend = random.normal(size=(4, steps))
    level = (0.5 * drift + 0.1 * bend.cumsum()).cumsum()
    season = np.resize([3.0, -1, -4, 2], steps)
    quarters = pl.date_range(date(2000, 1, 1), date(2099, 1, 1), "3mo", eager=True)[:steps]
    values = 100 + level + season - 2 * price + noise
    return pl.DataFrame({"quarter": quarters, "sales": values, "price": price})


def peer(y, exog=None, **parts):
    api = pytest.importorskip("statsmodels.tsa.api")
    return api.UnobservedComponents(
        y, exog=exog, mle_regression=False, use_exact_diffuse=True, **parts
    )


def variances(model, *states):
    drifts = [model.process_noise.diagonal()[model.states.index(name)] for name in states]
    return np.array([model.observation_noise.item(), *drifts])


@pytest.fixture(scope="module")
def fitted():
    return structural(True, [4], ["price"]).fit(sales(), columns=["sales"])


@pytest.mark.kernels
def test_fit_components_and_forecast_agree_with_statsmodels():
    table, future = sales(), np.array([1.0, 0, -1])
    table = table.with_columns(table["sales"].scatter([2, 30, 31], None))
    model = structural(True, [4], ["price"]).fit(table, columns=["sales"])
    theirs = peer(table["sales"].to_numpy(), table["price"].to_numpy(), level="lltrend", seasonal=4)
    assert model.report.converged
    assert model.report.objective > theirs.fit(disp=False).llf - 1e-4
    expected = theirs.smooth(variances(model, "level", "slope", "season_4"))
    assert model.log_likelihood(table) == pytest.approx(expected.llf)

    found = model.smooth(table).to_frame(0.9)
    assert_allclose(found["level"], expected.level.smoothed)
    assert_allclose(found["slope"], expected.trend.smoothed, atol=1e-8)
    assert_allclose(found["season_4"], expected.seasonal.smoothed, atol=1e-8)
    assert_allclose(found["sales"], found["level"] + found["season_4"] + found["price_effect"])
    half = 1.6448536 * np.sqrt(expected.level.smoothed_cov)
    assert_allclose((found["level_high"] - found["level"])[10:], half[10:], rtol=1e-5)
    coefficient = model.report.details["coefficients"]["price"]["mean"]
    assert coefficient == pytest.approx(expected.smoothed_state[-1, -1])

    ahead = model.forecast(table, 3, future={"price": future}).to_frame(0.9)
    wanted = expected.get_forecast(3, exog=future)
    assert ahead["quarter"].to_list() == [date(2020, month, 1) for month in (1, 4, 7)]
    assert_allclose(ahead["sales"], wanted.predicted_mean)
    assert_allclose(ahead.select("sales_low", "sales_high"), wanted.conf_int(alpha=0.1))

    steps = model.predict(table)
    assert_allclose(steps.observation_means[10:, 0], expected.forecasts[0, 10:])
    assert_allclose(
        steps.observation_covariances[10:].T[0], expected.forecasts_error_cov[0, :, 10:]
    )
    assert steps.to_frame()["sales"][:6].is_null().all()  # six states are still unknown


def test_harmonics_of_a_period_that_is_not_whole():
    random = np.random.default_rng(1)
    y = np.sin(np.arange(120) / 10.5 * 2 * np.pi) * np.linspace(2, 6, 120) + random.normal(size=120)
    model = structural(seasons={10.5: 2}).fit(y)
    theirs = peer(y, level="llevel", freq_seasonal=[{"period": 10.5, "harmonics": 2}])
    own = variances(model, "level", "season_10.5_cos_1")
    assert model.report.objective == pytest.approx(theirs.loglike(own))
    assert model.report.objective > theirs.fit(disp=False).llf - 1e-4


def test_with_nothing_drifting_it_is_least_squares():
    table = sales()
    model = structural(True, [4], ["price"], fixed=["level", "slope", "season_4"])
    model = model.fit(table, columns=["sales"])
    design = np.column_stack([np.tile(np.eye(4), (20, 1)), np.arange(80), table["price"]])
    weights, squares, *_ = np.linalg.lstsq(design, table["sales"])
    assert_allclose(model.smooth(table).observation_means[:, 0], design @ weights)
    assert model.observation_noise.item() == pytest.approx(squares[0] / (80 - 6))


def test_readings_without_noise_are_smoothed_to_themselves():
    y = sales()["sales"].to_numpy()
    document = structural(True, [4]).to_dict() | {"observation_noise": [[0.0]]}
    found = bn.LinearGaussian.from_dict(document).smooth(y).to_frame()
    assert_allclose(found[:, :3], y[:, None].repeat(3, axis=1), atol=1e-5)


def test_seasons_that_share_a_frequency_leave_nothing_unknown():
    y = np.random.default_rng(0).normal(size=60)
    model = structural(seasons=[3, 6, 4]).fit(y)
    assert np.isfinite(model.forecast(y, 2).observation_covariances).all()


def test_skipped_dates_are_gaps_and_rows_keep_their_order(fitted):
    table = sales()
    kept = np.random.default_rng(0).permutation(np.arange(1, 79))[:70]
    kept = np.append(kept, [79, 0])
    blanks = table.with_columns(table["sales"].scatter(np.setdiff1d(range(80), kept), None))
    assert fitted.log_likelihood(table[kept]) == pytest.approx(fitted.log_likelihood(blanks))
    found, expected = (fitted.smooth(each).to_frame() for each in (table[kept], blanks))
    assert_allclose(found, expected[kept], atol=1e-8)


@pytest.mark.parametrize("dated", [False, True])
def test_a_forecast_has_the_times_of_its_steps_though_most_rows_skip_one(dated):
    steps = np.cumsum([1, 2, 1, 2, 1, 2, 2, 1, 2] * 5)
    times = [date(2000 + i // 12, 1 + i % 12, 1) if dated else i for i in [*steps, 71, 72, 73]]
    y = steps + 0.01 * np.random.default_rng(0).normal(size=len(steps))
    table = pl.DataFrame({"when": times[:-3], "y": y})
    found = structural(trend=True).fit(table, time="when").forecast(table, 3).to_frame()
    assert found["when"].to_list() == times[-3:]
    assert_allclose(found["y"], [71, 72, 73], atol=0.05)


@pytest.mark.parametrize("periods", [False, True])
def test_a_pandas_index_of_dates_gives_the_times(periods):
    pd = pytest.importorskip("pandas")
    table = sales().drop("price").filter(pl.int_range(80) != 20)
    series = pd.Series(table["sales"].to_numpy(), pd.DatetimeIndex(table["quarter"].to_numpy()))
    series = series.to_period("Q") if periods else series
    expected = structural(seasons=[4]).fit(table).forecast(table).to_frame()
    for given in series, series.to_frame():
        found = structural(seasons=[4]).fit(given).forecast(given).to_frame()
        assert found["time"].tolist() == [pd.Timestamp(2020, 1, 1)]
        assert_allclose(found.iloc[:, 2:], expected[:, 2:])


def test_bands_are_the_columns_of_the_frame(fitted):
    found = fitted.smooth(sales())
    assert list(found.bands()) == ["sales", "level", "slope", "season_4", "price_effect"]
    assert_allclose(np.vstack(list(found.bands(0.5).values())).T, found.to_frame(0.5))


def test_running_out_of_passes_is_not_convergence():
    with pytest.warns(bn.BeliefnetWarning, match="without converging"):
        model = structural(True, [4]).fit(sales(), columns="sales", max_iter=2)
    assert not model.report.converged


def test_sequences_share_the_variances_alone():
    parts = [sales(40, seed).with_columns(shop=seed) for seed in (1, 2)]
    model = structural(seasons=4).fit(pl.concat(parts), columns="sales", sequence="shop")
    assert model.report.objective == pytest.approx(sum(map(model.log_likelihood, parts)))
    general = bn.LinearGaussian(*model.matrices.arrays.values())
    again = general.fit([part["sales"].to_numpy() for part in parts], diagonal=True)
    assert again.report.objective == pytest.approx(model.report.objective, abs=1e-4)


def test_saved_and_online(fitted, tmp_path):
    fitted.save(tmp_path / "model.json")
    online = bn.load(tmp_path / "model.json").online()
    for row in sales().iter_rows(named=True):
        online.update(row)
    assert online.log_likelihood == pytest.approx(fitted.log_likelihood(sales()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.with_columns(price=1.0), "'price' adds nothing"),
        (lambda t: t.with_columns(sales=3 * pl.col("price")), "exactly"),
        (lambda t: t[:6], "too few"),
        (lambda t: t.drop("price"), "unknown column 'price'"),
        (lambda t: pl.concat([t, t]).sort("quarter"), "the time repeats"),
    ],
)
def test_data_that_cannot_be_fitted(change, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        structural(True, [4], ["price"]).fit(change(sales()), columns=["sales"])


@pytest.mark.parametrize("noises", [(1e-14, 1), (1, 1e-14), (1e14, 1)])
@pytest.mark.parametrize("method", ["gradient", "em"])
@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_fit_does_not_stop_where_a_tiny_variance_makes_the_likelihood_flat(noises, method, unit):
    y = unit * bn.LinearGaussian.local_level(1, 9).sample(100).observations
    peak = structural().fit(y).report.objective
    report = bn.LinearGaussian(1, noises[0], 1, noises[1]).fit(y, method=method, restarts=1).report
    assert report.converged
    assert report.objective == pytest.approx(peak, abs=1e-3)


def test_a_long_series_reaches_the_same_peak_by_way_of_a_sample(monkeypatch):
    level, noise = np.random.default_rng(0).normal(size=(2, 6000))
    y = level.cumsum() / 10 + np.resize([10, 0, -10, 0], 6000) + noise
    found = structural(True, [4]).fit(y).report
    monkeypatch.setattr("beliefnet.temporal.kalman.structural_fit._SAMPLE", len(y))
    expected = structural(True, [4]).fit(y).report
    assert found.objective == pytest.approx(expected.objective, abs=1e-4)
    assert found.iterations < expected.iterations


def test_swings_that_grow_with_the_level_are_pointed_out(fitted):
    logs = sales()["sales"].to_numpy() / 15
    (note,) = structural(True, [4]).fit(np.exp(logs)).report.notes
    assert "logarithm" in note
    assert "logarithm" not in str(fitted.report)


@pytest.mark.parametrize("rows", [60, 16])
def test_the_report_agrees_with_the_filter(rows):
    table = sales()[:rows].with_columns(noise=np.random.default_rng(1).normal(size=rows))
    if rows == 16:  # one quarter is never seen, so part of the start stays unknown
        table = table.with_columns(sales=np.where(np.arange(rows) % 4 == 3, np.nan, table["sales"]))
    model = structural(False, [4], ["price", "noise"]).fit(table, columns="sales")
    filtered = model.filter(table)
    assert model.report.objective == pytest.approx(filtered.log_likelihood)
    found = model.report.details["coefficients"].values()
    assert [each["mean"] for each in found] == pytest.approx(filtered.means[-1, -2:])
    assert [each["sd"] for each in found] == pytest.approx(filtered.deviations[-1, -2:])


@pytest.mark.parametrize("seasons", [[365.25], [7, 365.25], [24, 168]])
def test_a_long_season_is_estimated_from_the_first_step_on(seasons, tmp_path):
    steps = np.arange(800)
    wave = 5 * np.sin(2 * np.pi * steps / seasons[-1])
    y = 20 + wave + np.random.default_rng(0).normal(size=800)
    model = structural(seasons=seasons).fit(y)
    smoothed = model.smooth(y).to_frame()
    assert_allclose(smoothed[f"season_{seasons[-1]}"], wave, atol=0.8)
    assert_allclose(smoothed["level"], 20, atol=0.8)
    assert model.log_likelihood(y) == pytest.approx(model.report.objective)
    assert model.log_likelihood(y) / len(y) > -2
    model.save(tmp_path / "model.json")
    assert bn.load(tmp_path / "model.json").log_likelihood(y) == model.log_likelihood(y)


@pytest.mark.parametrize("period", [52.18, 52.5])
def test_many_waves_are_smoothed_as_from_a_wide_start(period):
    y = 5 * np.sin(2 * np.pi * np.arange(200) / period) + np.random.default_rng(0).normal(size=200)
    model = structural(seasons=[period]).fit(y)
    matrices = model.transition, model.process_noise, model.observation, model.observation_noise
    wide = bn.LinearGaussian(*matrices, model.initial_mean, 1e8)
    assert_allclose(model.smooth(y).means, wide.smooth(y).means, atol=1e-4)


def test_a_sample_does_not_draw_from_the_wide_start():
    y = np.random.default_rng(0).normal(size=300)
    assert np.abs(structural(seasons=[100]).fit(y).sample(50).observations).max() < 10


def test_a_long_season_keeps_its_digits_before_a_fit():
    wave = np.sin(2 * np.pi * np.arange(1200) / 365.25)
    found = bn.LinearGaussian.structural(seasons=[365.25]).smooth(wave)
    assert np.abs(found.means).max() < 2
