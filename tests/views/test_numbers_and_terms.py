"""Pictures of numbers, of additive nodes and of explanations."""

from xml.etree import ElementTree

import numpy as np
import pytest
from mixed_examples import body, clinic
from scipy import stats

import beliefnet as bn
from beliefnet.graphical.scale import Scale
from beliefnet.views.histograms import histogram

pytestmark = pytest.mark.slow


def words(subject, **options):
    root = ElementTree.fromstring(bn.draw(subject, **options).svg())
    assert "nan" not in ElementTree.tostring(root).decode()
    return [element.text for element in root.iterfind(".//{*}text")]


def test_a_card_has_the_mean_the_deviation_and_the_words():
    assert {"91.5 ± 8", "190"} < set(words(body(), given={"Sex": "m", "Height": 190}))
    assert {"never", "26.9%"} < set(words(clinic(), given={"ward": "a", "age": 50}))
    assert words(clinic(), given={"dose": "never"}).count("never") == 1
    assert "60..70" in words(body().query("Sex", {"Weight": bn.Between(60, 70)}))


def test_a_histogram_follows_the_distribution():
    net = body()
    masses = np.diff(stats.norm.cdf(np.linspace(*stats.norm.interval(0.99), 33)))
    drawn = histogram(net.distribution("Luck"), net.query("Luck")["Luck"])
    assert drawn.heights == pytest.approx(masses / masses.max(), abs=1e-3)

    whole = Scale(np.array([0.0, 1]), np.array([0.0, 1]), step=1)
    net = bn.Network([bn.Numeric("n", bn.Variable.number("n"), [], 5, 0, whole)])
    masses = np.diff(stats.norm.cdf(np.arange(1.5, 9), 5))
    drawn = histogram(net.distribution("n"), net.query("n")["n"])
    assert (drawn.low, drawn.high) == ("2", "8")
    assert drawn.heights == pytest.approx(masses / masses.max(), abs=1e-3)


def test_terms_are_ranked_and_capped():
    random = np.random.default_rng(0)
    names = [f"<x{i}>" for i in range(100)]
    offsets = np.c_[np.zeros(3000), random.normal(0, 20, 3000)]
    terms = [bn.Term(name, [[0, 0], [0, i / 10]], {name: [0, 1]}) for i, name in enumerate(names)]
    terms.append(bn.Term("id", offsets))
    pair = [[[0, 0], [0, 0]], [[0, 0], [0, 15]]]
    terms.append(bn.Term(names[:2], pair, {name: [0, 1] for name in names[:2]}))
    ids = bn.Table("id", [f"u{i}" for i in range(3000)], np.full(3000, 1 / 3000))
    y = bn.Softmax("y", ["no", "yes"], terms, ["id", *names])
    shown = words(bn.Network([ids, *map(bn.Normal, names), y]), tables="y", top=4)
    titles = [word for word in shown if word == "id" or "<x" in word]
    assert titles == ["id", "& <x1>", "<x0>", "<x99>", "<x98>"]
    best = offsets[:, 1].argmax()
    assert {f"u{best}", f"+{offsets[best, 1] - offsets[:, 1].mean():.0f}"} < set(shown)
    assert "the highest and lowest of 3,000" in shown
    assert shown[-1] == "and 98 smaller terms"


def test_the_command_line_and_the_report(cli, tmp_path):
    model, picture = tmp_path / "m.json", tmp_path / "why.svg"
    bn.Network([*clinic().distributions, *body().distributions]).save(model)
    assert cli("show", model, "-o", tmp_path / "m.html").status == 0
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    for heading in (
        "log odds of each state of course",
        "log odds of dose=never",
        "slope by Height",
    ):
        assert heading in page
    given = ["--given", "Sex=m", "--given", "Height=190"]
    assert "Height=190" in cli("explain", model, "Weight", *given, "--plot", picture).out
    assert "Contributions to the mean of Weight" in picture.read_text(encoding="utf-8")
    assert "m    81.3" in cli("recommend", model, "Sex", "--outcome", "Weight=high").out
