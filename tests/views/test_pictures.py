"""Every picture renders, shows the right figures, and keeps users' text as text."""

import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import beliefnet as bn

AWKWARD = ["<script>&", "$1 - $2", '"q" \\N\x1b']


def words(subject, **options):
    root = ElementTree.fromstring(bn.draw(subject, **options).svg())
    assert not list(root.iterfind(".//{*}script"))
    return [element.text for element in root.iterfind(".//{*}text")]


@pytest.fixture(scope="module")
def rows():
    return bn.examples.everyday().sample(600)


def test_a_network_shows_its_beliefs_and_its_tables():
    net = bn.examples.burglary()
    shown = words(net, given={"JohnCalls": "yes", "MaryCalls": "yes"})
    assert shown[:5] == ["Burglary", "no", "71.6%", "yes", "28.4%"]
    assert {"P(Alarm | Burglary, Earthquake)", "0.94"} <= set(words(net, tables="Alarm"))
    assert "Approximate" in words(net.query(method="gibbs", samples=100))[-1]
    assert net._repr_svg_() == bn.draw(net).svg()


def test_text_stays_text(cli, tmp_path):
    net = bn.Network([bn.Table(name, AWKWARD, [0.2, 0.3, 0.5]) for name in AWKWARD], AWKWARD[0])
    assert words(net)[:4] == [AWKWARD[0], AWKWARD[0], "20.0%", AWKWARD[1]]
    assert AWKWARD[1] in words(bn.evaluate(net, net.sample(50), AWKWARD[0]))
    net.save(tmp_path / "m.json")
    for kind in ("html", "png", "svg"):
        assert cli("show", tmp_path / "m.json", "-o", tmp_path / f"m.{kind}").status == 0
    assert "<script" not in (tmp_path / "m.html").read_text(encoding="utf-8")
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")
    assert ".svg, .png or .html" in cli("show", tmp_path / "m.json", "-o", tmp_path / "m.gif").err


def test_graphs_and_learning(rows):
    truth, learned = bn.examples.everyday(), bn.learn(rows)
    comparison = bn.compare(truth, learned)
    assert f"{len(comparison.removed)} only in the first (dashed)" in words(comparison)
    assert set(truth.variables) < set(words(bn.equivalence_class(truth)))
    confidence = bn.arc_confidence(rows, resamples=4)
    assert "100%" in words(confidence)
    assert "100%" in words(learned, confidence=confidence, bars=False)
    tree = bn.DecisionTree.learn(rows, "transport")
    assert words(tree).count(f"{tree.root.column}?") == 1
    assert "Learning curve" in words(
        bn.learning_curve(lambda r: bn.DecisionTree.learn(r, "day"), rows, "day", folds=2)
    )
    assert "em, converged" in words(bn.Report("em", trace=(-9, -5, -4)))
    assert "weather" in words(bn.missing(bn.examples.everyday_table()))


def test_a_test_for_a_gap_and_a_word_beside_bins_are_shown():
    random = np.random.default_rng(0)
    sick, dose = random.random(400) < 0.5, random.uniform(1, 9, 400).round(2)
    tree = bn.DecisionTree.learn({"lab": np.where(sick, dose, np.nan), "sick": sick}, "sick")
    assert {"lab?", "is missing"} < set(words(tree))
    net = bn.learn({"dose": np.where(sick, dose.astype(str), "never").tolist(), "sick": sick})
    assert "never" in words(net)
    assert "never" in words(net, tables="dose")


def test_programs():
    program, facts = bn.examples.folders_program(), bn.examples.folders(12)
    assert {"t.id", "d.folder"} < set(words(program))
    fitted = program.fit(facts)
    assert set(fitted.unroll(facts).variables[:3]) < set(words(fitted, facts=facts))


def test_time():
    hmm = bn.HMM([0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], bn.Categorical([[0.9, 0.1], [0.2, 0.8]]))
    assert {"stays 90.0%", "30.0%"} < set(words(hmm))
    for result in (hmm.smooth([0, 1, 1]), hmm.decode([0, 1, 1])):
        assert {"state 0", "state 1"} < set(words(result))
    values = np.random.default_rng(0).normal(size=80) + np.repeat([0, 6], 40)
    assert "state 1" in words(bn.segment(values, states=2))
    level = bn.LinearGaussian.local_level(process_noise=1, observation_noise=1)
    assert "95% interval" in words(level.smooth(values))
    assert "level[t-1]" in words(level)
    track = bn.track(pl.DataFrame({"time": np.arange(80.0), "x": values.cumsum(), "y": values}))
    assert {"2 sd", "smoothed"} < set(words(track))


def test_a_series_is_drawn_in_order_of_time():
    times = np.random.default_rng(0).permutation(40)
    found = bn.segment(pl.DataFrame({"time": times, "x": times + 0.5}), states=2)
    assert list(bn.draw(found).figure().axes[0].lines[0].get_ydata()) == list(np.arange(40) + 0.5)


def test_a_series_is_drawn_along_a_pandas_index_of_dates():
    pd = pytest.importorskip("pandas")
    days = pd.date_range("2024-01-01", periods=40, name="day")
    found = bn.segment(pd.DataFrame({"x": np.random.default_rng(0).normal(size=40)}, days))
    assert bn.draw(found).figure().axes[0].get_xlabel() == "day"


def test_a_dynamic_networks_results():
    rain = bn.Table("rain", ["_no", "yes"], [[0.9, 0.1], [0.2, 0.8]], ["rain[t-1]"])
    net = bn.DynamicNetwork([bn.Table("rain", ["_no", "yes"], [0.5, 0.5])], [rain])
    log = pl.DataFrame({"rain": ["_no", None, "yes"]})
    for result in (net.smooth(log), net.decode(log)):
        assert {"rain", "_no", "yes"} < {word.strip() for word in words(result)}
        with pytest.raises(bn.BeliefnetError, match="did you mean 'variables'"):
            bn.draw(result, variable="rain")


def test_without_the_extra_the_message_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(bn.MissingExtra, match=r"pip install .*\[viz\]"):
        bn.draw(bn.examples.burglary())
    assert bn.examples.burglary()._repr_svg_() is None


def test_the_table_of_a_variable_that_is_named_zero():
    assert "P(0)" in bn.draw(bn.Network([bn.Table(0, ["a", "b"], [0.5, 0.5])]), tables=0).svg()


def test_a_confusion_matrix_rounds_a_surveys_cases():
    net = bn.Network([bn.Table("vote", ["no", "yes"], [0.1, 0.9])])
    found = bn.evaluate(net, {"vote": ["no", "yes", "yes"]}, "vote", weights=[0.5, 1, 2])
    assert {"0.3", "2"} <= set(words(found))
