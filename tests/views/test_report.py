"""The words of a report."""

import re

import pytest
from mixed_examples import body

import beliefnet as bn
from beliefnet.views.quality import approximation


def test_a_numeric_target_is_answered_in_a_sentence():
    net = bn.Network([bn.Normal("x", 0, 1), bn.Normal("y", 100, 10, slopes={"x": 5})])
    net = net.with_report(bn.Report("by hand", details={"target": "y"}))
    sentence = "y is 110 on average, and from 93.6 to 126.4 in 90% of such cases."
    assert sentence in bn.draw(net, given={"x": 2}).html()
    assert "on average" not in bn.draw(net, given={"y": 2}).html()


def test_an_approximate_answer_says_how_far_off_it_may_be():
    coin = bn.Network([bn.Table("coin", ["heads", "tails"], [0.5, 0.5])])
    assert approximation(coin.query()) == approximation(body().query()) == ""
    words = approximation(coin.query(method="likelihood-weighting", samples=2500))
    margin = float(re.search(r"about ([\d.]+)%", words)[1])
    assert margin == pytest.approx(100 * 2 * (0.25 / 2500) ** 0.5, abs=0.3)
    assert "not known" in approximation(bn.examples.everyday().query(method="belief-propagation"))
