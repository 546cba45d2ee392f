"""`recommend` by intervention, and with costs and utilities, on Charig's kidney stones."""

import json

import numpy as np
import pytest

import beliefnet as bn

STONES = {
    "method": ["open"] * 4 + ["keyhole"] * 4,
    "size": ["small", "small", "large", "large"] * 2,
    "cured": ["yes", "no"] * 4,
    "count": [81, 6, 192, 71, 234, 36, 55, 25],
}
ARCS = [("size", "method"), ("size", "cured"), ("method", "cured")]
CURED = {"cured": "yes"}
OPEN, KEYHOLE = np.array([[81 / 87, 192 / 263], [234 / 270, 55 / 80]]) @ [357 / 700, 343 / 700]


@pytest.fixture(scope="module")
def net():
    return bn.from_arcs(ARCS, STONES, weights="count", prior=0)


def test_a_choice_is_set_and_a_person_is_observed(net):
    chosen = net.recommend("method", CURED)
    assert (chosen.by, chosen.adjusted) == ("intervention", ("size",))
    assert dict(chosen) == pytest.approx({"open": OPEN, "keyhole": KEYHOLE})
    seen = net.recommend("method", CURED, by="conditioning")
    assert dict(seen) == pytest.approx({"keyhole": 289 / 350, "open": 273 / 350})
    people = net.recommend("size", CURED, {"method": "open"})
    assert people.by == "conditioning"
    assert dict(people) == pytest.approx({"small": 81 / 87, "large": 192 / 263})


def test_costs_and_utilities(net, cli, tmp_path):
    expected = {"keyhole": 1200 * KEYHOLE - 200, "open": 1200 * OPEN - 200 - 80}
    worths = {"yes": 1000, "no": -200}
    found = net.recommend("method", "cured", utilities=worths, costs={"open": 80})
    assert (found.best, dict(found)) == ("keyhole", pytest.approx(expected))
    one = net.recommend("method", CURED, utilities=1000, costs={"open": 30})
    assert one["open"] == pytest.approx(1000 * OPEN - 30)

    net.save(tmp_path / "stones.json")
    money = ["--utility", "yes=1000", "--utility", "no=-200", "--cost", "open=80", "--json"]
    out = cli("recommend", tmp_path / "stones.json", "method", "--outcome", "cured", *money).out
    scores = {entry["option"]: entry["score"] for entry in json.loads(out)["ranking"]}
    assert scores == pytest.approx(expected)


@pytest.mark.parametrize("knowledge", [{}, {"tiers": [["size"], ["method"], ["cured"]]}])
def test_a_dropped_arc_gives_a_tie_and_advice_that_works(knowledge):
    learned = bn.learn(STONES, weights="count", **knowledge)
    with pytest.warns(bn.BeliefnetWarning, match=r"required=\[\('method', 'cured'\)\]"):
        ranking = learned.recommend("method", CURED)
    assert ranking.best is None
    assert ranking["open"] == pytest.approx(ranking["keyhole"])

    again = bn.learn(STONES, weights="count", required=[("method", "cured")], **knowledge)
    expected = {"open": OPEN, "keyhole": KEYHOLE}
    assert dict(again.recommend("method", CURED)) == pytest.approx(expected, abs=0.004)


def test_a_target_is_adjusted_for_its_other_parents():
    ranking = bn.learn(STONES, weights="count", target="cured").recommend("method", CURED)
    assert (ranking.best, ranking.by, ranking.adjusted) == ("open", "intervention", ("size",))


def test_options_with_no_effect_get_one_score_though_they_are_sampled():
    rng = np.random.default_rng(0)
    age = rng.normal(size=2000)
    chances = 1 / (1 + np.exp(-2 * age))
    rows = {"age": age, "offer": rng.random(2000) < chances, "bought": rng.random(2000) < chances}
    learned = bn.learn(rows, tiers=[["age"], ["offer"], ["bought"]])
    with pytest.warns(bn.BeliefnetWarning, match="kept no effect"):
        ranking = learned.recommend("offer", {"bought": True})
    assert ranking[True] == ranking[False] == pytest.approx(0.5, abs=0.03)


def test_an_adjusted_interval_is_as_wide_as_that_of_a_regression():
    rng = np.random.default_rng(0)
    age = rng.normal(size=1000)
    offer = rng.random(1000) < 1 / (1 + np.exp(-age))
    spend = 3 * age + 2 * offer + rng.normal(size=1000)
    learned = bn.learn({"age": age, "offer": offer, "spend": spend}, target="spend")
    found = learned.recommend("offer", {"spend": "low"}, utilities=10, interval=0.95, top=1)
    assert (list(found.intervals), found.adjusted) == ([False], ("age",))
    low, high = found.intervals[False]
    error = np.sqrt((9 + 2.2) / 1000)  # of 3 times the mean age, and of the intercept
    assert low < found[False] < high
    assert (high - low) / 10 == pytest.approx(2 * 1.96 * error, rel=0.3)
