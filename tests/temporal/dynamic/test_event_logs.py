"""Raw logs of person, time and event."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import beliefnet as bn
from beliefnet.data.sequences import frames
from beliefnet.graphical.additive import Column
from beliefnet.temporal.dynamic.history import WAIT, History
from beliefnet.temporal.dynamic.mixed.nodes import at

pytestmark = pytest.mark.filterwarnings("error")
KEYS = {"sequence": "who", "time": "when"}
EVENTS = ("eat", "nap", "work")
HOURS = np.array([0.5, 3.0, 1.5])  # the median wait after each


def diary(events, seed=0):
    """Naps come before 8, and by day work follows a meal. With each event's true log chance."""
    rng, rows = np.random.default_rng(seed), []
    for who in "ab":
        moment, code = datetime(2024, 1, 1), 0
        for _ in range(events):
            moment += timedelta(seconds=round(3600 * HOURS[code] * rng.lognormal(0, 0.4)))
            by_day = [0.05, 0.05, 0.9] if code == 0 else [0.6, 0.05, 0.35]
            chances = [0.05, 0.9, 0.05] if moment.hour < 8 else by_day
            code = rng.choice(3, p=chances)
            rows.append((who, moment, EVENTS[code], np.log(chances[code])))
    table = pl.DataFrame(rows, ["who", "when", "what", "log"], orient="row")
    return table.drop("log"), table["log"].to_numpy()


LOG, _ = diary(500)
NEW, TRUE_LOGS = diary(400, seed=1)


@pytest.fixture(scope="module")
def model():
    return bn.DynamicNetwork.learn(LOG, **KEYS)


def test_the_next_event_is_nearly_as_well_known_as_it_can_be(model, tmp_path):
    model.save(tmp_path / "model.json")
    NEW.reverse().write_csv(tmp_path / "log.csv")
    found = bn.load(tmp_path / "model.json").log_likelihood(tmp_path / "log.csv") / len(NEW)
    assert TRUE_LOGS.mean() - 0.1 < found < TRUE_LOGS.mean()
    assert bn.evaluate(model, NEW, "what").log_loss == pytest.approx(-found)


def test_a_prediction_heeds_only_earlier_events_and_its_own_time(model):
    asked = NEW[:30].with_columns(pl.when(pl.int_range(30) < 29).then("what"))
    assert_allclose(model.filter(asked)["what"][-1], model.predict(NEW)["what"][29])


def test_events_may_come_one_at_a_time(model):
    stream, log = model.online(), NEW[:20]
    for event in log.to_dicts():
        stream.update(event)
    assert stream.exact
    assert stream.log_likelihood == pytest.approx(model.log_likelihood(log))
    with pytest.raises(bn.DataError, match="earlier than"):
        stream.update(log.row(0, named=True))
    guess = stream.update(NEW.drop("what").row(20, named=True))["what"]
    assert_allclose(guess, model.predict(NEW)["what"][20], atol=0.02)


def test_a_lost_event_is_decoded(model):
    lost = (NEW["when"].dt.hour().is_between(2, 4) & (NEW["what"] == "nap")).arg_true()[5]
    log = NEW[: lost + 5]
    path = model.decode(log.with_columns(log["what"].scatter(lost, None))).path["what"]
    assert path.tolist() == NEW["what"][: lost + 5].to_list()


def test_a_fit_follows_new_habits_and_waits(model):
    swapped = pl.col("what").replace({"eat": "nap", "nap": "eat"})
    refitted = model.fit(LOG.with_columns(swapped))
    assert refitted.arcs == model.arcs
    found = refitted.log_likelihood(NEW.with_columns(swapped)) / len(NEW)
    assert TRUE_LOGS.mean() - 0.1 < found < TRUE_LOGS.mean()
    past = NEW[: (NEW["what"] == "nap").arg_true()[20] + 1].with_columns(swapped)
    assert refitted.forecast(past)["wait"].quantile(0.5) == pytest.approx(3 * 3600, rel=0.15)


@pytest.mark.parametrize("code", range(3))
def test_a_forecast_says_when(model, code):
    past = NEW[: (NEW["what"] == EVENTS[code]).arg_true()[20] + 1]
    found = model.forecast(past).to_frame(0.9).row(0, named=True)
    expected = 3600 * HOURS[code] * np.exp(0.4 * np.array([-1.645, 0, 1.645]))
    median = (found["when"] - past["when"][-1]).total_seconds()
    assert_allclose([found["wait_low"], median, found["wait_high"]], expected, rtol=0.15)


def test_a_forecast_skips_the_hours_in_which_nothing_happens(tmp_path):
    """Customers come at random, one an hour, while a shop is open from 9 to 17."""
    rng = np.random.default_rng(0)
    days, hours = np.divmod(rng.exponential(size=1500).cumsum(), 8)
    when = np.datetime64("2024-01-01") + (3600 * (24 * days + 9 + hours)).astype("m8[s]")
    log = pl.DataFrame({"when": when.astype("M8[us]"), "what": rng.choice(EVENTS, 1500)})
    bn.DynamicNetwork.learn(log, time="when").save(tmp_path / "model.json")
    model = bn.load(tmp_path / "model.json")
    assert model.sample(20, sequences=50)["when"].dt.hour().is_between(9, 16).mean() > 0.9
    last = np.flatnonzero(hours > 7.9)[-1]
    median = model.forecast(log[: last + 1])["wait"].quantile(0.5)[0] / 3600
    assert median == pytest.approx(16 + np.log(2), abs=0.25)
    assert 0.7 < model.anomalies(log)["score"].std() < 1.5


def test_a_sample_keeps_the_hours(model):
    drawn = model.sample(60, sequences=30)
    naps = (drawn["what"] == "nap").to_numpy()
    night = (drawn["when"].dt.hour() < 8).to_numpy()
    assert naps[night].mean() > 0.7 > 0.15 > naps[~night].mean()


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_inputs_are_what_a_loop_finds_whether_read_or_simulated(zone):
    shifted = (pl.col("when") + timedelta(days=68)).dt.replace_time_zone(zone and "UTC")
    log = LOG[:40].with_columns(shifted.dt.convert_time_zone(zone) if zone else shifted)
    layout = frames.arrange(log, **KEYS)[1]
    columns = {"what": Column(np.array([*map(EVENTS.index, log["what"])], np.int16))}
    history = History.of(bn.Variable("what", EVENTS), columns, layout)
    inputs = history.observed(columns, layout)
    last_meal = np.nan
    for row, (_, moment, event) in enumerate(log.rows()):
        since = history.duration(inputs["log time since what=eat"])[row]
        assert since == pytest.approx(moment.timestamp() - last_meal, nan_ok=True)
        assert int(inputs["hour of when"].numbers[row]) == moment.hour
        assert inputs["weekday of when"].codes[row] == (moment.weekday() - 3) % 7
        last_meal = moment.timestamp() if event == "eat" else last_meal
    assert inputs["what[t-2]"].codes.tolist() == [3, 3, *columns["what"].codes[:-2]]
    following = history.following(at(columns | inputs, np.s_[:-1]), np.diff(layout.times))
    for name, (codes, numbers) in at(inputs, np.s_[1:]).items():
        assert_allclose(following[name].codes, codes)
        if numbers is not None:
            assert_allclose(following[name].numbers, numbers, atol=1e-6)


def test_unusual_days_are_not_those_with_many_events(model):
    days = model.anomalies(NEW)
    assert days["events"].sum() == len(NEW)
    for log, period in ((NEW, "6h"), (NEW, "3d"), (LOG, "3d")):  # of 4 events, and of 45
        scores = model.anomalies(log, period)["score"]
        assert abs(scores.mean()) < 0.2
        assert 0.7 < scores.std() < 1.5
    day = datetime(2024, 1, 10).date()
    chosen = (pl.col("who") == "b") & (pl.col("when").dt.date() == day)
    backwards = pl.when(chosen).then(pl.col("what").reverse().over(chosen)).otherwise("what")
    for spoilt in (NEW.with_columns(backwards), NEW.filter(~chosen)):
        assert model.anomalies(spoilt).sort("score").row(-1)[:2] == ("b", day)


def test_the_command_finds_a_silent_day(model, cli, tmp_path):
    silent = (pl.col("who") == "b") & (pl.col("when").dt.date() == datetime(2024, 1, 10).date())
    NEW.filter(~silent).write_csv(tmp_path / "log.csv")
    model.save(tmp_path / "model.json")
    command = "anomalies", tmp_path / "model.json", tmp_path / "log.csv"
    assert cli(*command, "--top", 1).out.splitlines()[1].startswith("b,2024-01-10,")
    longer = pl.read_csv(cli(*command, "--period", "3d").out.encode())
    assert (
        longer["events"].to_list() == model.anomalies(NEW.filter(~silent), "3d")["events"].to_list()
    )


def test_noise_is_not_learned_and_the_times_may_be_ignored():
    noise = LOG.with_columns(LOG["what"].shuffle(0))
    assert not bn.DynamicNetwork.learn(noise, **KEYS).arcs
    plain = bn.DynamicNetwork.learn(LOG, events=False, **KEYS)
    assert plain.arcs == (("what[t-1]", "what"),)
    assert plain.decode(NEW).path["what"].tolist() == NEW["what"].to_list()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.filter({"what": ["eat"]}), "column of times"),
        (lambda model: model.forecast(NEW.clear()), "no rows"),
        (lambda model: model.unroll(2), "cannot unroll"),
        (lambda model: model.anomalies(NEW, 5), "duration"),
        (lambda model: model.learn(LOG, events=True), "needs time="),
        (lambda model: model.learn(LOG.rename({"what": WAIT}), **KEYS), "rename"),
    ],
)
def test_what_a_log_cannot_do_is_refused(model, call, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        call(model)
