"""The keys of a forecast carry on those of the data."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from beliefnet.data.sequences.frames import arrange
from beliefnet.temporal.horizon import ahead, forecast_frame

PARIS = ZoneInfo("Europe/Paris")


@pytest.mark.parametrize(
    "times",
    [
        [1990, 1995, 2000, 2005, 2010],
        [0.5, 0.75, 1.0, 1.25, 1.5],
        [date(2023, month, 1) for month in range(1, 6)],
        [date(2024, month, 1) - timedelta(1) for month in range(1, 6)],
        [date(year, 7, 1) for year in range(2021, 2026)],
        [date(2024, 1, 3) + timedelta(28 * i) for i in range(5)],
        [datetime(2024, 1, 1, hour) for hour in range(5)],
        [datetime(2024, 3, day, 9, tzinfo=PARIS) for day in range(27, 32)],
        [timedelta(minutes=10 * i) for i in range(5)],
    ],
)
def test_times_go_on_as_they_began(times):
    _, layout = arrange(pl.DataFrame({"when": times[:3], "y": 0.0}), time="when")
    found = forecast_frame(ahead(layout, 2), {"y": np.zeros(2)})
    assert found.equals(pl.DataFrame({"step": [1, 2], "when": times[3:], "y": 0.0}))


def test_each_sequence_goes_on_from_its_own_end():
    frame = pl.DataFrame({"who": ["b", "a", "b", "a"], "step": [4, 0, 6, 2]})
    _, layout = arrange(frame, "who", "step")
    found = forecast_frame(ahead(layout, 2), {"y": np.arange(4)})
    assert found.columns == ["who", "step_", "step", "y"]
    assert found.rows() == [("b", 1, 8, 0), ("b", 2, 10, 1), ("a", 1, 4, 2), ("a", 2, 6, 3)]
