"""Observations in every form, the columns that become variables, options and limits."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import beliefnet as bn
from beliefnet.inference.exact.engine import Engine

pytestmark = pytest.mark.filterwarnings("error")


def weather(states=(0, 1), names=("Rain", "Umbrella"), **keys):
    rain, umbrella = names
    transition = [
        bn.Table(rain, states, [[0.7, 0.3], [0.3, 0.7]], [f"{rain}[t-1]"]),
        bn.Table(umbrella, states, [[0.8, 0.2], [0.1, 0.9]], [rain]),
    ]
    return bn.DynamicNetwork([bn.Table(rain, states, [0.5, 0.5])], transition, **keys)


def visits(patients=600, length=5):
    """A patient's group decides the first visit's state; after that it follows itself."""
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=patients)
    first = rng.random(patients) < np.where(group, 0.9, 0.1)
    flips = rng.random((patients, length)) < 0.1
    flips[:, 0] = first
    columns = {
        "patient": np.arange(patients).repeat(length),
        "visit": np.tile(np.arange(length), patients),
        "group": np.array(["a", "b"])[group].repeat(length),
        "ill": flips.cumsum(axis=1).ravel() % 2,
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    "column",
    [
        [1, "?", 0],
        ["1", "", " 0 "],
        (1.0, np.nan, 0.0),
        [1, pd.NA, 0],
        [1, np.ma.masked, 0],
        np.ma.array([1, 1, 0], mask=[False, True, False]),
        pd.Series([1, None, 0], dtype="Int64", index=[5, 3, 4]),
        pl.Series([1, None, 0]),
    ],
    ids=lambda column: str(list(column)),
)
@pytest.mark.parametrize("name", ["Umbrella", "UMBRELLA"])
def test_dicts_and_lists_are_read_as_a_frame_is(column, name):
    model = weather()
    expected = model.filter(pl.DataFrame({"Umbrella": [1, None, 0]}))["Rain"]
    steps = [{name: value, "note": "extra"} for value in column]
    by_columns = {name: column, "note": [*"xyz"]}
    timed = by_columns | {"t": [1, 2, 3]}
    online = model.online()
    for found in (
        model.filter(by_columns)["Rain"],
        model.filter(timed, time="t")["Rain"],
        model.filter(steps)["Rain"],
        model.filter([steps, by_columns])[1]["Rain"],
        [online.update(step)["Rain"] for step in steps],
    ):
        assert_allclose(found, expected)


def test_the_online_filter_takes_a_pandas_row_and_survives_a_mistake():
    online = weather().online()
    for mistake in ({"Umbrela": 1}, {"Umbrella": 2}, {"Umbrella": [1, 0]}, [1]):
        with pytest.raises(bn.BeliefnetError):
            online.update(mistake)
    assert_allclose(online.update(pd.Series({"Umbrella": 1, "day": 3}))["Rain"], [2 / 11, 9 / 11])
    assert online.steps == 1
    with pytest.raises(bn.DataError, match="'Umbrela' meant"):
        online.update({"Rain": 1, "Umbrela": 1})


@pytest.mark.parametrize("states", [("NA", "EU"), ("3.10", "3.1"), ("007", "7"), ("?", "!")])
def test_declared_states_stay_themselves_in_every_form(states, tmp_path):
    model = weather(states)
    expected = weather().filter({"Umbrella": [0, 0]})["Rain"]
    columns = {"t": [1, 2], "Umbrella": [states[0]] * 2}
    pl.DataFrame(columns).write_csv(tmp_path / "log.csv")
    for y in (columns, pl.DataFrame(columns), pd.DataFrame(columns), tmp_path / "log.csv"):
        assert_allclose(model.filter(y)["Rain"], expected)
        assert_allclose(model.filter(y, time="t")["Rain"], expected)


def test_a_blank_row_is_no_step_but_a_row_without_its_key_is_refused():
    table = pd.DataFrame({"t": [2, None, 1], "Umbrella": [0, None, 1]}, index=[*"abc"])
    found = weather().filter(table, time="t").to_frame()
    assert found["Umbrella=1"].to_dict() == {"a": 0, "c": 1}
    with pytest.raises(bn.DataError, match="row 2 has no value"):
        weather().filter(table.fillna({"Umbrella": 1}), time="t")


def test_learning_heeds_the_options_of_a_source(tmp_path):
    (tmp_path / "log.csv").write_text("x\n" + "yes\nYes\nyes\nno\n" * 5)
    model = bn.DynamicNetwork.learn(bn.Source(tmp_path / "log.csv", fold_case=True))
    assert model.states("x") == ("no", "yes")


def test_pandas_gives_pandas_with_its_index():
    model = weather()
    table = pd.DataFrame({"Umbrella": [1, 0, 1], "t": [3, 1, 2]}, index=[*"abc"])
    for found in (model.filter(table, time="t"), model.smooth(table), model.smooth([table])[0]):
        assert list(found.to_frame().index) == [*"abc"]
        assert_allclose(found.to_frame()["Umbrella=1"], [1, 0, 1])
    for steps in (2, 3):
        assert list(model.forecast(table, steps).to_frame().index) == [*range(steps)]
    assert isinstance(model.smooth(pl.from_pandas(table)).to_frame(), pl.DataFrame)


def test_a_list_of_frames_is_sorted_within_each_and_answered_in_its_order():
    parts = [pl.DataFrame({"t": [2, 1], "Umbrella": [a, 1 - a]}) for a in (0, 1)]
    found = weather().filter(parts, time="t")
    assert_allclose(found["Umbrella"][:, 1], [0, 1, 1, 0])
    assert_allclose(found[0]["Rain"], weather().filter({"Umbrella": [1, 0]})["Rain"])


def test_a_frame_needs_the_columns_that_the_model_remembers():
    model = weather(sequence="id", time="day")
    table = pl.DataFrame({"id": [1, 1, 2], "day": [2, 1, 1], "Umbrella": [0, 1, 1]})
    for call in (model.filter, model.smooth, model.decode, model.forecast, model.fit):
        for name in ("id", "day"):
            with pytest.raises(bn.DataError, match=f"column '{name}' is not among"):
                call(table.drop(name))
    assert model.smooth(model.sample(3))[0].layout.steps == 3
    plain = weather().log_likelihood({"Umbrella": [0, 1, 1]})
    assert model.log_likelihood(table["Umbrella",], sequence=False, time=False) == plain
    assert model.log_likelihood({"Umbrella": [0, 1, 1]}) == plain
    assert model.log_likelihood(table.to_dicts()) == model.log_likelihood(table) != plain


def test_columns_named_by_numbers():
    table = weather().sample(40, sequences=10).to_pandas().set_axis(range(3), axis=1)
    model = bn.DynamicNetwork.learn(table, sequence=0, required=[(1, 2)], states={2: [0, 1]})
    assert (model.sequence, model.variables) == ("0", ("1", "2"))
    expected = model.filter(table[:1].drop(columns=1))["1"][0]
    assert_allclose(model.filter({2: [table[2][0]]})["1"][0], expected)
    assert_allclose(model.online().update({2: table[2][0]})["1"], expected)
    assert model.fit(table, fixed=[2]).transition[1] == model.transition[1]
    assert weather(names="12", sequence=0).sequence == "0"


def test_times_row_numbers_and_ids_are_no_variables():
    table = visits(40, 14)
    table["date"] = [date(2024, 1, 1) + timedelta(day) for day in table["visit"]]
    table["record_id"] = np.random.default_rng(0).permutation(len(table))
    table["weekday"] = table["visit"] % 7
    table["ward_id"] = table["patient"] % 3
    table = table.reset_index()
    with pytest.warns(bn.BeliefnetWarning, match="left out column 'visit'.*time="):
        model = bn.DynamicNetwork.learn(table, sequence="patient")
    assert model.variables == ("group", "ill", "weekday", "ward_id")
    for options in ({"states": {"visit": range(14)}}, {"required": [("visit[t-1]", "ill")]}):
        model = bn.DynamicNetwork.learn(table, sequence="patient", time="date", **options)
        assert "visit" in model.variables
        assert "left out column 'record_id': it is an id" in model.report.notes
    with pytest.warns(bn.BeliefnetWarning, match="sequence="):
        model = bn.DynamicNetwork.learn(weather().sample(50, sequences=4))
    assert model.variables == ("Rain", "Umbrella")


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_the_first_step_has_arcs_of_its_own(gaps):
    table = visits()
    expected = table.query("visit == 0 and group == 'b'")["ill"].mean()
    table["ill"] = table["ill"].mask(np.random.default_rng(1).random(len(table)) < gaps)
    model = bn.DynamicNetwork.learn(table, sequence="patient", time="visit")
    assert model.filter([{"group": "b"}])["ill"][0, 1] == pytest.approx(expected, abs=0.02)
    barred = [("group", "ill"), ("ill", "group")]
    model = bn.DynamicNetwork.learn(table, sequence="patient", time="visit", forbidden=barred)
    assert not model.first.arcs


def test_a_variable_without_memory_is_tied_unless_its_first_step_differs():
    table, rng = visits(), np.random.default_rng(1)
    table["coin"], later = rng.integers(2, size=(2, len(table)))
    table["tested"] = np.where(table["visit"] == 0, table["group"] == "b", later)
    model = bn.DynamicNetwork.learn(table, sequence="patient", time="visit")
    assert dict(zip(model.variables, model.tied))["coin"]
    assert model.filter([{"group": "b"}])["tested"][0, 1] > 0.98
    noise = pd.DataFrame(rng.integers(2, size=(900, 8)))
    few = bn.DynamicNetwork.learn([noise[:300], noise[300:600], noise[600:]])
    assert not few.first.arcs


def test_options_are_read_as_everywhere():
    model = weather()
    table = model.sample(1e2, sequences=2.0, seed=None).drop("sequence")
    assert len(model.unroll(2.0).variables) == 4
    assert (
        model.forecast(table, 1e1, method="particles", particles=1e2, seed=None).layout.steps == 10
    )
    assert model.fit(table, max_iter=1e1, restarts=0, seed=None) == model.fit(table, max_iter=10)
    bn.DynamicNetwork.learn(table, hidden={"H": 2.0}, max_iter=1e1, max_parents=2.0, seed=None)
    for mistake, message in [
        (lambda: bn.DynamicNetwork.learn(table, restarts=3), "unknown option 'restarts'"),
        (lambda: bn.DynamicNetwork.learn(table, hiden={}), "did you mean 'hidden'"),
        (lambda: model.filter(table, particle=5), "did you mean 'particles'"),
        (lambda: model.smooth(table, columns=["Rain"]), "unknown option 'columns'"),
        (lambda: model.online().update(observations={}), "did you mean 'observation'"),
    ]:
        with pytest.raises(bn.BeliefnetError, match=message):
            mistake()


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.sample(1e11),
        lambda model: model.sample(0, sequences=1e11),
        lambda model: model.sample_tables(1e11),
        lambda model: model.unroll(1e11),
        lambda model: model.forecast([None], 1e11),
        lambda model: model.online(method="particles", particles=1e11),
        lambda model: model.fit([{"Umbrella": 1}], restarts=1e11),
        lambda model: bn.DynamicNetwork.learn(model.sample(9), hidden={"H": 1e11}),
        lambda model: bn.DynamicNetwork.learn(model.sample(9), hidden=dict.fromkeys("XYZ", 5000)),
    ],
)
def test_what_cannot_fit_is_refused(call):
    with pytest.raises(bn.TooLarge):
        call(weather())


def test_a_hopeless_question_is_refused_before_the_engine_plans_anything(monkeypatch):
    names, table = [f"v{i}" for i in range(26)], np.full((2, 2, 2), [0.4, 0.6])
    model = bn.DynamicNetwork(
        [bn.Table(name, [0, 1], [0.5, 0.5]) for name in names],
        [
            bn.Table(b, [0, 1], table, [f"{a}[t-1]", f"{b}[t-1]"])
            for a, b in zip(np.roll(names, 1), names)
        ],
    )
    y = [{"v0": 1}] * 30
    assert model.smooth(y[:8]).exact
    for method in ("ask", "explain", "counts", "families"):
        monkeypatch.setattr(Engine, method, None)
    late = [dict.fromkeys(names, 1) | {"v1": None}] * 5 + y
    for call in (model.smooth, model.decode, model.fit, lambda y: model.filter(y, method="exact")):
        for observations in (y, [y[:2], late + y]):
            with pytest.raises(bn.TooLarge, match="33,554,432 states"):
                call(observations)
