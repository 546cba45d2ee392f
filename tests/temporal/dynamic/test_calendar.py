"""Numbers on a grid of dates, which follow the hour and the weekday."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import beliefnet as bn


def usual(when):
    weekend = (when.dt.weekday() > 5).to_numpy()
    return 50 - 20 * weekend + 10 * np.sin(when.dt.hour().to_numpy() * np.pi / 12)


def demand(step, start, zone="Europe/Paris"):
    """It ends a week after the clocks go back."""
    when = pl.datetime_range(start, date(2024, 11, 4), step, time_zone=zone, eager=True)
    noise = np.random.default_rng(0).normal(size=len(when))
    return pl.DataFrame({"when": when, "y": usual(when) + noise})


@pytest.fixture(scope="module", params=[("2h", date(2024, 9, 1)), ("1d", date(2024, 1, 1))])
def case(request):
    table = demand(*request.param)
    past = table.filter(pl.col("when").dt.date() < date(2024, 10, 24))
    past = past.filter(pl.int_range(pl.len()) % 40 != 20)
    future = table.filter(pl.col("when") > past["when"][-1])
    return bn.DynamicNetwork.learn(past, time="when"), past, future


def test_a_forecast_follows_the_local_calendar(case):
    model, past, future = case
    ahead = model.forecast(past, len(future)).to_frame()
    assert ahead.columns == ["step", "when", "y", "y_low", "y_high"]
    assert ahead["when"].equals(future["when"])
    assert np.abs(ahead["y"] - usual(future["when"])).mean() < 1.5


def test_online_saved_and_refitted_models_agree(case, tmp_path):
    model, past, future = case
    expected = model.log_likelihood(future)
    live = model.online()
    for row in future.iter_rows(named=True):
        live.update(row)
    assert_allclose(live.log_likelihood, expected)
    model.save(tmp_path / "model.json")
    assert bn.load(tmp_path / "model.json").log_likelihood(future) == expected
    assert_allclose(model.fit(past).log_likelihood(future), expected, rtol=0.2)


def test_a_sample_follows_its_own_times(case):
    drawn = case[0].sample(200)[1:]
    assert np.abs(drawn["y"] - usual(drawn["when"])).mean() < 2


def test_it_needs_times_and_is_no_event_log(case):
    model, past, _ = case
    with pytest.raises(bn.DataError, match="needs a column of times"):
        model.forecast({"y": [50.0, 51.0]})
    with pytest.raises(bn.BeliefnetError, match="event log"):
        model.anomalies(past)


def test_a_calendar_that_says_nothing_is_dropped():
    table = demand("1d", date(2024, 1, 1))
    table = table.with_columns(y=np.random.default_rng(0).normal(size=len(table)))
    assert bn.DynamicNetwork.learn(table, time="when").history is None


@pytest.mark.parametrize(
    ("step", "day"), [("1d", 1), ("1w", 1), ("1mo", 1), ("1mo", 16), ("1mo", 31), ("3mo", 1)]
)
def test_years_of_dates_give_the_month(step, day):
    first = {"1d": 2020, "1w": 2016}.get(step, 2004)
    when = pl.date_range(date(first, 1, day), date(2024, 12, 31), step, eager=True)
    season = 10 * np.cos(when.dt.month().to_numpy() * np.pi / 6)
    table = pl.DataFrame(
        {"when": when, "y": season + np.random.default_rng(0).normal(size=len(when))}
    )
    past = table.filter(pl.col("when").dt.year() < 2024)
    model = bn.DynamicNetwork.learn(past, time="when")
    ahead = model.forecast(past[-2:], len(table) - len(past), particles=200).to_frame()
    assert np.abs(ahead["y"] - season[len(past) :]).mean() < 1
    drawn = model.sample(60)[1:]
    assert np.abs(drawn["y"] - 10 * np.cos(drawn["when"].dt.month() * np.pi / 6)).mean() < 2
