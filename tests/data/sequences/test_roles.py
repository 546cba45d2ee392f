"""Which column is the time, and which columns are readings."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.data.sequences import roles
from beliefnet.data.sequences.frames import choose_columns
from beliefnet.data.sequences.roles import find_time

RNG = np.random.default_rng(0)
STEPS, SHUFFLE, NOISE = np.arange(40), RNG.permutation(40), RNG.normal(size=40)
DAYS = pl.Series([date(2024, 1, 1) + timedelta(int(day)) for day in STEPS])


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"row": STEPS + 1, "year": STEPS + 1900}, "year"),
        ({"index": STEPS, "yr": STEPS + 1900}, "yr"),
        ({"row": STEPS, "when": DAYS[SHUFFLE]}, "when"),
        ({"shipped": DAYS[SHUFFLE], "ordered": DAYS}, "ordered"),
        ({"year": 2000 - STEPS}, "year"),
        ({"year": 1900 + SHUFFLE}, "year"),
        ({"year": STEPS // 12, "t": STEPS}, "t"),
        ({"Time (s)": np.abs(NOISE).cumsum()}, "Time (s)"),
        ({"day": STEPS % 7}, None),
        ({"day": (STEPS + 15) % 40}, None),
        ({"time": np.abs(NOISE)}, None),
        ({"total": np.abs(NOISE).cumsum()}, None),
        ({"born": DAYS[[0] * 40]}, None),
        ({"when": DAYS[STEPS % 20]}, None),
    ],
)
def test_the_time_column(columns, expected):
    assert find_time(pl.DataFrame(columns | {"x": NOISE})) == expected


def test_times_are_judged_within_each_sequence():
    table = pl.DataFrame({"who": STEPS // 10, "day": STEPS % 10, "x": NOISE})
    assert (find_time(table), find_time(table, "who")) == (None, "day")


def test_a_name_is_enough_where_a_time_is_required():
    assert find_time(pl.DataFrame({"x": STEPS, "t": NOISE}), required=True) == "t"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("when", DAYS),
        ("n", STEPS),
        ("n", STEPS % 10),
        ("n", -0.1 * STEPS),
        ("Unnamed: 0", np.cumsum(1 + SHUFFLE)),
        ("day_of_week", SHUFFLE % 7),
        ("weekday", ["Mon", "Tue"] * 20),
        ("time", np.abs(NOISE).cumsum()),
        ("epoch", 10**9 + np.cumsum(1 + SHUFFLE)),
        ("created_at", 10**9 - np.cumsum(1 + SHUFFLE)),
        ("event_time", np.abs(NOISE).cumsum()),
        ("elapsed", DAYS - DAYS[0]),
        ("clock", [f"10:{minute:02}" for minute in STEPS]),
        ("subject", STEPS // 10 * 1000),
        ("patientId", SHUFFLE),
        ("id", ["a", "b"] * 20),
    ],
)
def test_times_row_numbers_and_ids_are_no_readings(name, values):
    table = pl.DataFrame({name: values, "x": SHUFFLE % 3})
    with pytest.warns(bn.BeliefnetWarning, match=f"left out '{name}'"):
        assert choose_columns(table, None, (), None, None) == ("x",)
    assert choose_columns(table, [name, "x"], (), None, None) == (name, "x")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("time", np.abs(NOISE)),
        ("step", SHUFFLE),
        ("index", np.abs(NOISE).cumsum()),
        ("user", SHUFFLE % 9),
        ("reaction_time", np.abs(NOISE)),
        ("population", np.cumsum(1 + SHUFFLE)),
        ("T", 90 - np.abs(NOISE).cumsum()),
        ("day_sales", SHUFFLE),
        ("paid", SHUFFLE % 2),
        ("stage", STEPS // 10),
    ],
)
def test_readings_stay_whatever_their_names(name, values):
    table = pl.DataFrame({name: values, "x": NOISE})
    assert choose_columns(table, None, (), None, None) == (name, "x")


@pytest.mark.filterwarnings("error")
def test_no_guess_leaves_a_model_short_of_columns():
    assert choose_columns(pl.DataFrame({"page_id": SHUFFLE}), None, (), None, None) == ("page_id",)
    assert choose_columns(pl.DataFrame({"x": STEPS, "y": NOISE}), None, (), 2, True) == ("x", "y")


@pytest.mark.parametrize(("decimal", "unit"), [(",", 1), (".", 1000)])
def test_numbers_among_words_take_the_named_decimal_mark(decimal, unit):
    table = pl.DataFrame({"kg": ["never", *(f"{1 + i * 7 % 30},125" for i in range(30))]})
    assert roles.is_measured(table["kg"])
    source = bn.Source(table, decimal=decimal)
    assert bn.DynamicNetwork.learn(source).filter(source)["kg"].mean[1] == pytest.approx(
        1.125 * unit
    )
    with pytest.raises(bn.DataError, match="not 'never'"):
        bn.HMM.learn(source, 2)
