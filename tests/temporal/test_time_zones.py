"""Results keep the time zone of the data, and count in its days and months."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import beliefnet as bn

ZONE = "America/New_York"


def days(zone=ZONE):
    when = pl.datetime_range(date(2024, 2, 1), date(2024, 4, 30), "1d", time_zone=zone, eager=True)
    noise = np.random.default_rng(0).normal(size=90)
    return pl.DataFrame({"when": when, "y": np.repeat([0, 9, 0], 30) + noise})


def events(zone=ZONE, start=1_704_200_000):
    """About 140 days of them, through a change of the clocks."""
    random = np.random.default_rng(0)
    seconds = start + random.exponential(20_000, 600).cumsum().astype(int)
    when = pl.Series(seconds * 10**6).cast(pl.Datetime("us", zone))
    return pl.DataFrame({"when": when, "what": random.choice(["a", "b"], 600)})


@pytest.fixture(scope="module")
def habits():
    return bn.DynamicNetwork.learn(events(), time="when")


@pytest.mark.parametrize("zone", [ZONE, "UTC"])
@pytest.mark.parametrize("states", [None, 2])
def test_segment_keeps_the_zone(zone, states):
    table = days(zone)
    found = bn.segment(table, states)
    assert found.to_frame()["when"].equals(table["when"], check_dtypes=True)
    assert found.segments["first"].equals(table["when"][[0, 30, 60]], check_dtypes=True)
    assert found.segments["last"].equals(table["when"][[29, 59, 89]], check_dtypes=True)


# In São Paulo, 4 November 2018 had no midnight.
@pytest.mark.parametrize("log", [events(), events("America/Sao_Paulo", 1_535_000_000)])
def test_segment_counts_events_by_local_day(log):
    found = bn.segment(log.select("when"))
    starts = found.to_frame()["when"]
    assert starts.dtype == log["when"].dtype
    dates = log["when"].dt.date()
    assert found.values[:, 0].tolist() == [(dates == day).sum() for day in starts.dt.date()]


def test_segment_counts_an_hour_that_comes_twice_as_two():
    when = pl.Series("when", 1_730_500_000 + np.arange(1500) * 300) * 10**6
    found = bn.segment(when.cast(pl.Datetime("us", ZONE)).to_frame())
    assert found.to_frame()["when"].dtype == pl.Datetime("us", ZONE)
    assert set(found.values[1:-1, 0]) == {12}


@pytest.mark.parametrize(
    "learn",
    [
        lambda table: bn.HMM.learn(table, 2, time="when"),
        lambda table: bn.DynamicNetwork.learn(table, time="when"),
        lambda table: bn.LinearGaussian.structural().fit(table),
    ],
)
def test_every_kind_forecasts_local_midnights(learn):
    table = days()[:39]
    ahead = learn(table).forecast(table, 2).to_frame()["when"]
    assert ahead.equals(days()["when"][39:41], check_dtypes=True)


def test_unusual_hours_keep_the_zone(habits):
    periods = habits.anomalies(events(), "6h")["when"]
    assert periods[0] == datetime(2024, 1, 2, 6, tzinfo=ZoneInfo(ZONE))
    assert periods.dtype == events()["when"].dtype
    assert not habits.anomalies(events(), "2h")["when"].has_nulls()


def test_unusual_months_are_those_of_the_calendar(habits):
    months = events()["when"].dt.date().dt.month_start().value_counts().sort("when")
    assert habits.anomalies(events(), "1mo").select("when", "events").rows() == months.rows()


def test_a_sample_of_events_keeps_the_zone(habits):
    assert habits.sample(3)["when"].dtype == events()["when"].dtype


def test_pandas_keeps_its_zone():
    table = days().to_pandas()
    assert bn.segment(table).to_frame()["when"].equals(table["when"])
    ahead = bn.LinearGaussian.structural().fit(table).forecast(table[:39], 2).to_frame()
    assert ahead["when"].tolist() == table["when"][39:41].tolist()
    assert bn.DynamicNetwork.learn(events().to_pandas(), time="when").history.zone == ZONE


@pytest.mark.parametrize("states", [None, 2])
@pytest.mark.parametrize("as_series", [False, True])
def test_segment_takes_the_dates_of_a_pandas_index(states, as_series):
    table = days().to_pandas().set_index("when")
    found = bn.segment(table["y"] if as_series else table, states)
    assert found.segments["first"].tolist() == table.index[[0, 30, 60]].tolist()
    assert found.to_frame()["when"].tolist() == table.index.tolist()
    counted = bn.segment(table.assign(row=range(90)), states, columns="y")
    assert counted.segments["first"].equals(found.segments["first"])
    assert bn.segment(table, time=False).segments["first"].tolist() == [0, 30, 60]


@pytest.mark.parametrize("step", ["6h", "1d", "1mo"])
@pytest.mark.parametrize("values", [np.arange(60) % 7 % 2 > 0, np.sin(np.arange(60) ** 2)])
def test_a_sample_on_a_grid_keeps_the_zone_and_the_calendar(step, values, tmp_path):
    when = pl.datetime_range(date(2020, 1, 1), date(2025, 1, 1), step, time_zone=ZONE, eager=True)
    table = pl.DataFrame({"when": when[:60], "y": values})
    bn.DynamicNetwork.learn(table, time="when").fit(table).save(tmp_path / "model.json")
    drawn = bn.load(tmp_path / "model.json").sample(5)["when"]
    assert drawn.dtype == when.dtype
    assert drawn[1:].equals(drawn[:-1].dt.offset_by(step))
