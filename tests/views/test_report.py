"""The words of a report."""

import re

import pytest
import scipy.stats
from mixed_examples import body

import beliefnet as bn
from beliefnet.views.quality import approximation


def test_a_numeric_target_is_answered_in_a_sentence():
    net = bn.Network([bn.Normal("x", 0, 1), bn.Normal("y", 100, 10, slopes={"x": 5})])
    net = net.with_report(bn.Report("by hand", details={"target": "y"}))
    sentence = "y is 110 on average, and from 93.6 to 126.4 in 90% of such cases."
    assert sentence in bn.draw(net, given={"x": 2}).html()
    assert "on average" not in bn.draw(net, given={"y": 2}).html()


def test_weighted_cases_are_not_called_rows():
    counted = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [40, 10, 10, 40]}
    found = bn.cross_validate(bn.learn, counted, weights="n").to_dict()
    net = bn.learn(counted, weights="n")
    net = net.with_report(bn.Report("by hand", details={"validation": found}))
    assert "Measured on 100 cases" in bn.draw(net).html()


def test_intervals_are_listed():
    net = bn.Network([bn.Table.from_counts("<coin>", ["heads", "tails"], [300, 100])])
    row = r"<td>&lt;coin&gt;<td>heads<td>75.0%<td>([\d.]+)% to ([\d.]+)%"
    expected = 100 * scipy.stats.beta(300, 100).ppf([0.025, 0.975])
    for picture in bn.draw(net, interval=0.95), bn.draw(net.query(interval=0.95)):
        ends = re.search(row, picture.html()).groups()
        assert list(map(float, ends)) == pytest.approx(expected, abs=0.8)
    assert f"({ends[0]}% to {ends[1]}%)" in picture.svg()
    assert "How sure" not in bn.draw(net).html()


def test_an_intervention_that_the_data_cannot_settle_is_doubted():
    net = bn.learn({"a": [0, 1] * 50, "b": [0, 1] * 45 + [1, 0] * 5})
    with pytest.warns(bn.BeliefnetWarning, match="did not settle"):
        page = bn.draw(net, do={"a": 1}).html()
    assert "a is set to 1 by intervention" in page and "These figures are in doubt" in page


def test_a_plan_is_reported_as_a_table_of_what_to_choose():
    oil = bn.Table("Oil", ["<dry>", "wet"], [0.6, 0.4])
    profit = bn.Utility("Profit", [[0, -7000], [0, 12_000]], ["Oil", "Drill"])
    plan = bn.InfluenceDiagram([oil, bn.Decision("Drill", ["no", "yes"], ["Oil"]), profit]).solve()
    page = bn.draw(plan).html()
    assert "expected utility is 4,800." in page and "<dry>" not in page
    assert "<td>&lt;dry&gt;<td>60.0%<td>no<td>0<td>-7,000" in page


def test_an_approximate_answer_says_how_far_off_it_may_be():
    coin = bn.Network([bn.Table("coin", ["heads", "tails"], [0.5, 0.5])])
    assert approximation(coin.query()) == approximation(body().query()) == ""
    words = approximation(coin.query(method="likelihood-weighting", samples=2500))
    margin = float(re.search(r"about ([\d.]+)%", words)[1])
    assert margin == pytest.approx(100 * 2 * (0.25 / 2500) ** 0.5, abs=0.3)
    assert "not known" in approximation(bn.examples.everyday().query(method="belief-propagation"))
