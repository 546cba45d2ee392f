"""Months and quarters that are written without a day order the steps, as dates do."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.data.columns.date_text import periods


@pytest.mark.parametrize(
    "text",
    ["2024-04", "2024/4", "2024M04", "2024 Q2", "2024-Q2", "Apr 2024", "April-2024", "04/2024"],
)
def test_spellings(text):
    assert periods(pl.Series([None, text])).to_list() == [None, date(2024, 4, 1)]


@pytest.mark.parametrize("texts", [["2011-12", "2012-13"], ["Fall 2024"], ["1234-05"], [None]])
def test_other_labels_stay(texts):
    assert periods(pl.Series(texts, dtype=pl.String)).to_list() == texts


@pytest.mark.filterwarnings("ignore::beliefnet.BeliefnetWarning")
@pytest.mark.parametrize("named", [{}, {"time": "month"}])
def test_a_newest_first_file_with_a_month_skipped(named):
    steps = np.delete(np.arange(48), 40)
    sales = (
        0.2 * steps + 3 * np.sin(steps * np.pi / 6) + np.random.default_rng(0).normal(0, 0.1, 47)
    )
    months = [f"{2015 + step // 12}-{step % 12 + 1:02d}" for step in steps]
    table = pl.DataFrame({"month": months, "sales": sales}).reverse()
    model = bn.LinearGaussian.structural(trend=True, seasons=[12]).fit(table, **named)
    assert model.forecast(table, 2).to_frame()["sales"].to_list() == pytest.approx(
        [9.6, 11.3], abs=0.3
    )
