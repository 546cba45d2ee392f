"""Learning from panels: grids, traits, absorbing states and numbers that wander."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import beliefnet as bn

pytestmark = pytest.mark.filterwarnings("error")
KEYS = {"sequence": "id", "time": "year"}


def trial(people, years=6, seed=0, first=None, treated=None):
    """A marker drifts up unless it is treated, and kills. The dead have no readings."""
    rng = np.random.default_rng(seed)
    treated = rng.integers(2, size=people) if treated is None else np.full(people, treated)
    age = rng.normal(60, 8, people)
    marker = rng.normal((age - 60) / 8, 0.7) if first is None else np.full(people, first)
    dead, parts = np.zeros(people, bool), []
    for year in range(years):
        columns = {"id": np.arange(people), "year": year, "treated": treated, "age": age + year}
        columns |= {"marker": np.where(dead, np.nan, marker), "dead": dead.astype(int)}
        parts.append(pl.DataFrame(columns, nan_to_null=True))
        dead = dead | (rng.random(people) < expit(marker - 3))
        marker = 0.8 * marker + 0.5 - 0.8 * treated + rng.normal(0, 0.5, people)
    return pl.concat(parts).sort("id", "year")


TRIAL = trial(800)


@pytest.fixture(scope="module")
def model():
    return bn.DynamicNetwork.learn(TRIAL, **KEYS)


def test_what_lasts_is_found_and_kept(model, tmp_path):
    assert {("marker[t-1]", "dead"), ("treated", "marker")} <= set(model.arcs)
    assert {("age", "marker"), ("marker", "age")} & set(model.first.arcs)
    model.save(tmp_path / "model.json")
    again = bn.load(tmp_path / "model.json")
    assert again == model
    drawn = again.sample(6, sequences=500)
    changes = drawn.select(pl.col("treated", "age", "dead").diff().over("id")).drop_nulls()
    assert set(changes["treated"]) == {0}
    assert_allclose(changes["age"], 1)
    assert set(changes["dead"]) == {0, 1}
    assert (drawn["marker"].is_null() == (drawn["dead"] == 1)).all()
    assert np.isfinite(model.log_likelihood(drawn))


@pytest.mark.parametrize("treated", [0, 1])
def test_a_forecast_is_that_of_a_long_simulation(model, treated):
    truth = trial(20_000, first=1.5, treated=treated, seed=1).group_by("year").mean().sort("year")
    start = pl.DataFrame(
        {"id": "new", "year": 3, "treated": 0, "age": 60, "marker": 1.5, "dead": 0}
    )
    found = model.forecast(start, 5, do={"treated": treated}).to_frame()
    assert found[:, :3].rows() == [("new", k, 3 + k) for k in range(1, 6)]
    assert_allclose(found["dead=1"], truth["dead"][1:], atol=0.06)
    assert_allclose(found["marker"], truth["marker"][1:], atol=0.12)  # among the living


def test_a_fit_keeps_what_lasts(model):
    other = trial(400, seed=2)
    refitted = model.fit(other)
    assert (refitted.arcs, refitted.ends) == (model.arcs, model.ends)
    assert refitted.log_likelihood(other) > model.log_likelihood(other)
    drawn = refitted.sample(6, sequences=200)
    changes = drawn.select(pl.col("treated", "dead").diff().over("id")).drop_nulls()
    assert (set(changes["treated"]), set(changes["dead"])) == ({0}, {0, 1})


def test_the_dead_stay_dead_and_have_no_readings(model):
    person = TRIAL.filter(pl.col("id") == TRIAL.filter(year=2, dead=1)["id"][0])
    for found in (model.forecast(person, 2).to_frame(), model.smooth(person).to_frame()[2:]):
        assert_allclose(found["dead=1"], 1)
        assert found["marker"].is_null().all()
    assert model.log_likelihood(person) == pytest.approx(model.log_likelihood(person[:3]))


def test_a_prediction_heeds_no_later_step(model):
    rows = TRIAL[:60].with_columns(pl.when(pl.col("year") != 1).then("marker"))
    other = rows.with_columns(pl.col("marker") + 2 * (pl.col("year") >= 3))
    found = [model.predict(table, particles=200).to_frame() for table in (rows, other)]
    early = rows["year"] <= 3
    assert found[0].filter(early).equals(found[1].filter(early))
    assert not found[0].equals(found[1])


def test_labels_alone_keep_traits_and_absorbing_states():
    model = bn.DynamicNetwork.learn(TRIAL.drop("age"), bins=3, **KEYS)
    assert ("marker[t-1]", "dead") in model.arcs
    found = model.forecast([{"treated": 1, "dead": 1}], 20)
    assert found.exact
    assert_allclose([found["dead"][:, 1], found["treated"][:, 1]], 1, atol=1e-9)


@pytest.mark.parametrize("bins", [None, 2])
def test_a_small_trial_may_declare_what_lasts(bins):
    small = TRIAL.filter(pl.col("id") < 12).drop("age")
    options = {"traits": "treated", "absorbing": {"dead": 1}, "bins": bins, **KEYS}
    model = bn.DynamicNetwork.learn(small, **options)
    assert_allclose(model.forecast([{"dead": 1}], 3)["dead"][:, 1], 1, atol=1e-9)
    for mistake in ({"traits": "marker"}, {"absorbing": {"dead": 0}}):
        with pytest.raises(bn.DataError, match="cannot be"):
            bn.DynamicNetwork.learn(small, **options | mistake)


def test_skipped_steps_are_gaps():
    rain = bn.Table("rain", [0, 1], [[0.9, 0.1], [0.2, 0.8]], ["rain[t-1]"])
    parts = [bn.Table("rain", [0, 1], [0.5, 0.5])], [rain]
    table = pl.DataFrame({"t": [8, 0, 2], "rain": [None, 0, 1]})
    model, written = bn.DynamicNetwork(*parts, time="t"), {"rain": [0, 1, None, None, None]}
    assert_allclose(model.filter(table)["rain"], model.filter(written)["rain"][[4, 0, 1]])
    assert model.decode(table).path["rain"].tolist() == [1, 0, 1]
    assert model.forecast(table).to_frame()["t"][0] == 10
    adjacent = bn.DynamicNetwork(*parts, time="t", step=False)
    assert_allclose(adjacent.filter(table)["rain"][0], [0.2, 0.8])


def test_uneven_visits_are_put_on_a_grid():
    table = trial(100).drop("age")
    late = np.random.default_rng(0).integers(-80, 80, len(table))
    visits = table.with_columns(pl.col("year") * 365 + late)
    found = bn.DynamicNetwork.learn(visits, step=365, **KEYS)
    assert found.transition == bn.DynamicNetwork.learn(table, **KEYS).transition


def test_growth_goes_on_past_the_data():
    rng = np.random.default_rng(0)
    sales = np.exp(rng.normal(5, 1, (30, 1)) + rng.normal(0.1, 0.03, (30, 12)).cumsum(axis=1))
    frames = [pl.DataFrame({"sales": own.round()}) for own in sales]
    last = 3 * sales.max()
    found = bn.DynamicNetwork.learn(frames).forecast({"sales": [last]}, 2)
    assert_allclose(found["sales"].mean, last * np.exp([0.1, 0.2]), rtol=0.04)


def test_intervals_heed_what_the_latest_steps_missed():
    rng = np.random.default_rng(0)
    spread = np.where(np.arange(21) < 15, 1.0, 3.0)
    walks = rng.normal(0, 30, (60, 1)) + rng.normal(0, spread, (60, 21)).cumsum(axis=1)
    model = bn.DynamicNetwork.learn([pl.DataFrame({"x": own}) for own in walks])
    assert model.forecast({"x": [0.0]})["x"].sd[0] == pytest.approx(3, rel=0.15)


def test_noise_gets_no_arcs():
    rng = np.random.default_rng(0)
    noise = TRIAL[:1200, :2].with_columns(
        a=rng.normal(size=1200), b=rng.exponential(size=1200), c=rng.integers(3, size=1200)
    )
    model = bn.DynamicNetwork.learn(noise, **KEYS)
    assert not model.arcs + model.first.arcs


def test_a_schedule_that_people_share_is_no_event_log():
    weeks = pl.col("year").replace_strict(range(6), [0, 1, 3, 8, 20, 52])
    visits = trial(60).select("id", weeks, high=pl.col("marker") > 0)
    entered_twice = pl.concat([visits, visits[:2]])
    assert bn.DynamicNetwork.learn(entered_twice, **KEYS).history is None
    late = np.random.default_rng(0).random(len(visits))
    assert bn.DynamicNetwork.learn(visits.with_columns(pl.col("year") + late), **KEYS).history


def test_a_label_with_many_states_follows_itself_on_few_steps():
    moves = 0.3 * np.roll(np.eye(12), 1, axis=1) + 0.7 / 12
    truth = bn.DynamicNetwork(
        [bn.Table("page", range(12), np.full(12, 1 / 12))],
        [bn.Table("page", range(12), moves, ["page[t-1]"])],
    )
    clicks = truth.sample(600).select(page=pl.format("p{}", "page"))
    new = truth.sample(2000, seed=1)
    assert not bn.DynamicNetwork.learn(clicks, score="bic").arcs
    found = bn.DynamicNetwork.learn(clicks).log_likelihood(
        new.select(page=pl.format("p{}", "page"))
    )
    halfway = (truth.log_likelihood(new) - 2000 * np.log(12)) / 2
    assert found > halfway


@pytest.mark.parametrize("bins", [None, 2])
def test_missed_visits_do_not_raise_the_risk_of_death(bins):
    rng = np.random.default_rng(0)
    death = rng.geometric(0.1, 1000).repeat(9)
    table = pl.DataFrame({"id": np.arange(9000) // 9, "year": np.arange(9000) % 9})
    table = table.with_columns(dead=pl.col("year") == death, x=rng.normal(size=9000))
    attended = pl.col("year").is_in([0, 8]) | (rng.random(9000) < 0.6)
    table = table.filter((pl.col("year") <= death) & (attended | pl.col("dead")))
    table = table.with_columns(pl.when(~pl.col("dead")).then("x"))
    model = bn.DynamicNetwork.learn(table, bins=bins, absorbing={"dead": True}, **KEYS)
    risk = model.forecast([{"dead": False}])["dead"][0, 1]
    assert risk == pytest.approx(0.1, abs=0.01)


def test_a_number_that_follows_itself_is_less_sure_where_its_input_is_new():
    random = np.random.default_rng(0)
    noise, push = random.normal(size=(2, 300))
    level = np.zeros(300)
    for t in range(1, 300):
        level[t] = 0.9 * level[t - 1] + push[t] + 0.3 * push[t] ** 2 + 0.3 * noise[t]
    table = pl.DataFrame({"level": level, "push": push, "kind": random.choice(["a", "b"], 300)})
    model = bn.DynamicNetwork.learn(table)
    assert list(model.transition[0].ranges) == ["push"]

    usual, new = (model.forecast(table, do={"push": value})["level"] for value in (0, 12))
    assert usual.sd[0] < 0.5
    assert new.sd[0] == pytest.approx(np.ptp(push + 0.3 * push**2), rel=0.25)


def test_numbers_that_grow_together_stay_sure_past_the_data():
    random = np.random.default_rng(2)
    shared = random.normal(0.008, 0.01, 300).cumsum()
    logs = {name: shared + random.normal(0, 0.005, 300).cumsum() for name in "xyz"}
    table = pl.DataFrame({name: 100 * np.exp(own) for name, own in logs.items()})
    found = bn.DynamicNetwork.learn(table).forecast(table, 20)
    assert all(found[name].sd[-1] < 0.12 * found[name].mean[-1] for name in "xyz")


def test_a_sample_of_a_growing_number_goes_on_past_the_data():
    rng = np.random.default_rng(0)
    price = 100 * np.exp(rng.normal(0.01, 0.04, 300).cumsum())
    table = pl.DataFrame({"price": price, "mood": rng.choice(["a", "b"], 300)})
    drawn = bn.DynamicNetwork.learn(table).sample(600)["price"]
    assert drawn.min() > 0 and drawn.max() > 2 * price.max()
