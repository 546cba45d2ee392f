"""`learn`, `forecast` and `predict` for each model of time, against the same calls in Python."""

import io
import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import beliefnet as bn

KEYS = "--sequence", "shop", "--time", "day"
KINDS = {
    "dynamic": (),
    "hmm": ("--states", 2, "--column", "sales", "--restarts", 1),
    "structural": ("--season", 7, "--column", "sales"),
}


@pytest.fixture
def shops(tmp_path):
    """Two shops over eight weeks, with the rows shuffled."""
    random = np.random.default_rng(0)
    days = pl.date_range(date(2024, 1, 1), date(2024, 2, 25), eager=True)
    price = random.normal(size=112)
    sales = 20 + 5 * (np.arange(112) // 14 % 2) - price + random.normal(size=112)
    table = pl.DataFrame(
        {"shop": ["a"] * 56 + ["b"] * 56, "day": [*days, *days], "sales": sales, "price": price}
    )
    table[random.permutation(112)].write_csv(tmp_path / "shops.csv")
    return tmp_path / "shops.csv"


def table_of(outcome):
    assert outcome.status == 0, outcome.err
    return pl.read_csv(io.StringIO(outcome.out), try_parse_dates=True)


def learned(cli, data, kind, *options):
    path = data.with_name("model.json")
    outcome = cli("learn", data, *KEYS, "--kind", kind, *KINDS[kind], *options, "-o", path)
    assert outcome.status == 0, outcome.err
    return path


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("command", ["forecast", "predict"])
def test_a_table_with_only_a_header_is_refused(cli, shops, kind, command):
    path = learned(cli, shops, kind)
    shops.write_text("shop,day,sales,price\n")
    outcome = cli(command, path, shops)
    assert outcome.status
    assert "has no rows" in outcome.err


@pytest.mark.parametrize("kind", KINDS)
def test_learn_forecast_and_predict(cli, shops, kind):
    path = learned(cli, shops, kind)
    model = bn.load(path)
    assert (model.sequence, model.time) == ("shop", "day")

    ahead = table_of(cli("forecast", path, shops, "--steps", 2, "--interval", 0.8))
    assert sorted(ahead.select("shop", "step", "day").rows()) == [
        (shop, step, date(2024, 2, 25 + step)) for shop in "ab" for step in (1, 2)
    ]
    assert_frame_equal(ahead.drop("day"), model.forecast(shops, 2).to_frame(0.8).drop("day"))

    rows = table_of(cli("predict", path, shops, "--target", "sales", "--interval", 0.8))
    assert_frame_equal(rows[:, :4], pl.read_csv(shops, try_parse_dates=True))
    expected = model.predict(shops).to_frame(0.8).select("sales", "sales_low", "sales_high")
    assert_frame_equal(rows[:, 4:], expected.rename({"sales": "sales_predicted"}))


def test_hidden_states_are_given_all_the_steps(cli, shops):
    path = learned(cli, shops, "hmm")
    rows = table_of(cli("predict", path, shops, "--keep", "day"))
    assert rows.columns == ["day", "sales_predicted", "state=0", "state=1"]
    np.testing.assert_allclose(rows[:, 2:], bn.load(path).smooth(shops).probabilities)


@pytest.mark.parametrize("kind", ["hmm", "structural"])
def test_a_forecast_needs_the_regressors_of_its_steps(cli, shops, kind):
    path = learned(cli, shops, kind, "--regressor", "price")
    assert "'price'" in cli("forecast", path, shops).err
    sales = []
    for price in 0, 1:
        (future := shops.with_name("future.csv")).write_text(f"price\n{price}\n")
        sales.append(table_of(cli("forecast", path, shops, "--future", future))["sales"])
    np.testing.assert_allclose(sales[1] - sales[0], -1, atol=0.5)


def test_do_sets_a_variable_in_each_step(cli, shops):
    path = learned(cli, shops, "dynamic")
    ahead = table_of(cli("forecast", path, shops, "--steps", 2, "--do=price=1", "--do=price=2"))
    np.testing.assert_allclose(ahead["price"], [1, 2, 1, 2])


def test_cells_are_copied_as_they_stand_and_a_blank_row_is_left_out(cli, shops):
    path = learned(cli, shops, "structural")
    shops.write_text("shop,day,SALES\n007,2024-01-02,1.50\n,,\n007,2024-01-01,2\n")
    lines = cli("predict", path, shops, "--target", "sales").out.splitlines()
    assert lines[1:] == ["007,2024-01-02,1.50,", "007,2024-01-01,2,"]


def test_json_has_the_model_and_its_report(cli, shops):
    outcome = cli("learn", shops, *KEYS, "--kind", "structural", *KINDS["structural"], "--json")
    document = json.loads(outcome.out)
    assert (document["kind"], document["report"]["converged"]) == ("linear-gaussian", True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--season", 7], "--season needs --kind structural"),
        (["--kind", "hmm", "--step", "1d"], "--step needs --kind dynamic"),
        (["--target", "sales"], "--target does not apply to a model of time"),
        (["--kind", "kalmann"], "structural"),
    ],
)
def test_options_of_another_kind_are_named(cli, shops, options, message):
    outcome = cli("learn", shops, *KEYS, *options)
    assert outcome.status == 1
    assert message in outcome.err


def test_a_network_has_no_time(cli, shops, tmp_path):
    bn.Network([bn.Table("shop", ["a", "b"], [0.5, 0.5])]).save(path := tmp_path / "net.json")
    assert "no model of time" in cli("forecast", path, shops).err
    assert "do not apply" in cli("predict", path, shops, "--time", "day").err
