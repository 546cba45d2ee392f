"""Hugin's continuous nodes, and the formats that cannot hold numbers or additive nodes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import beliefnet as bn

# Written as Hugin, deal and UnBBayes space their text. Discrete and continuous parents alternate.
TEXT = """net { }
node A { states = ("a0" "a1"); }
discrete node B { states = ("b0" "b1" "b2"); }
continuous node X { label = "An x"; position = (10 20); }
continuous node e1 { }
continuous node Y { }
potential (A) { data = (0.5 0.5); }
potential (B) { data = (0.2 0.3 0.5); }
potential (X) { data = normal ( -2, 0.25 ); }
potential (e1) { data=( normal ( 1e1 , 0 ) ); }
potential (Y | A X B e1)
{
    data = (( normal ( 1 + 2 * X + 3 * e1, 4 )	%  A=a0  B=b0
              normal ( -1.5 -2 * e1, 9 )
              normal ( .5+1e-1 * X, 1 ))
            ( normal ( 0 + -4 * X, 16 )
              normal ( X - e1, 25 )
              normal ( 2*e1 - 7, 1E2 )));
}
"""


def load(text, tmp_path):
    (tmp_path / "a.net").write_text(text)
    return bn.load(tmp_path / "a.net")


@pytest.fixture
def net():
    day = replace(bn.Variable.number("the day", "date"), learned=True, title="Day")
    return bn.Network(
        [
            bn.Table("Sex", ["f", "m"], [0.5, 0.5]),
            bn.Table("Sport", [0, 1, 2], [0.2, 0.3, 0.5]),
            bn.Normal(day, 1.7e9, 86400),
            bn.Normal("normal", [165, 178], [6.1, 7.3], parents=["Sex"]),
            bn.Normal(
                "Weight",
                [[-60, -61, -62], [-50, -51, -52]],
                0,
                {"normal": [[0.7], [0.8]], "the day": -1e-9},
                ["Sex", "Sport"],
            ),
        ]
    )


def test_the_second_number_is_a_variance_and_the_last_parent_is_fastest(tmp_path):
    net = load(TEXT, tmp_path)
    x, y = net.distribution("X"), net.distribution("Y")
    assert (x.intercept, x.sd, x.variable.title) == (-2, 0.5, "An x")
    assert net.distribution("e1").sd == 0
    assert y.parents == ("A", "B", "X", "e1")
    assert_allclose(y.intercept, [[1, -1.5, 0.5], [0, 0, -7]])
    assert_allclose(y.slopes["X"], [[2, 0, 0.1], [-4, 1, 0]])
    assert_allclose(y.slopes["e1"], [[3, -2, 0], [0, -1, 2]])
    assert_allclose(y.sd, [[2, 3, 1], [4, 5, 10]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("normal ( X - e1, 25 )", "", "line 11: expected 6 normal distributions.*found 5"),
        ("X - e1", "X e1", "a linear sum for 'Y', found 'X e1'"),
        ("X - e1", "X * e1", "a linear sum"),
        ("X - e1", "", "a linear sum"),
        ("X - e1", "2 * A", "unknown continuous parent 'A' of 'Y'"),
        ("e1, 25", "e1, X", "expected a number for 'Y', found 'X'"),
        ("0.25", "-0.25", "line 9: the variance of 'X'.*negative"),
        ("0.25", "1e999", "not finite"),
        ("normal ( -2, 0.25 )", "(0.5 0.5)", r"expected normal\(mean, variance\) for 'X'"),
        ("data = normal ( -2, 0.25 );", "", "expected 'data' in the potential of 'X'"),
        ("potential (A)", "potential (A | X)", "discrete node 'A' has continuous parents: 'X'"),
        ("continuous node Y", "continuous Y", "line 6: expected"),
    ],
)
def test_faults_are_named(old, new, message, tmp_path):
    with pytest.raises(bn.FormatError, match=message):
        load(TEXT.replace(old, new), tmp_path)


@pytest.mark.filterwarnings("error")
def test_a_round_trip_keeps_everything(net, tmp_path):
    net.save(tmp_path / "a.net")
    assert bn.load(tmp_path / "a.net") == net
    text = (tmp_path / "a.net").read_text()
    assert f"normal (165.0, {6.1**2!r})" in text
    edited = load(text.replace("-52.0 + 0.8", "-52.0 + 0.9"), tmp_path)
    assert_allclose(edited.distribution("Weight").slopes["normal"], [[0.7] * 3, [0.8, 0.8, 0.9]])


@pytest.mark.parametrize("extension", [".bif", ".xmlbif", ".xdsl", ".uai", ".net"])
def test_a_format_refuses_what_it_cannot_hold(extension, net, tmp_path):
    path = tmp_path / f"a{extension}"
    if extension != ".net":
        with pytest.raises(bn.FormatError, match=r"'Weight'.*\.json or \.net.*bins=\"auto\""):
            net.save(path)
    skewed = bn.Numeric("Z", bn.Variable.number("Z"), [], 0, 0)
    for node in (bn.Softmax("Ill", ["no", "yes"], [[0, 0.1]], ["Weight"]), skewed):
        with pytest.raises(bn.FormatError, match=r"as \.json, or learn it with bins=\"auto\""):
            net.replace(node).save(path)

    coins = [bn.Table(f"c{i}", [0, 1], [0.5, 0.5]) for i in range(100)]
    wide = bn.Softmax("y", [0, 1], [np.eye(2)] * 100, [coin.name for coin in coins])
    with pytest.raises(bn.FormatError, match=r"'y' would have 2.5e\+30 entries.*tables=\"full\""):
        bn.Network([*coins, wide]).save(path)
    assert list(tmp_path.iterdir()) == []


def test_the_graph_alone_can_always_be_written(net, tmp_path):
    net.save(tmp_path / "a.dot")
    assert '"normal" -> "Weight"' in (tmp_path / "a.dot").read_text()


def test_models_of_labels_refuse_numbers():
    with pytest.raises(bn.ModelError, match="'x' is a number, and a Markov network"):
        bn.MarkovNetwork([bn.Variable.number("x")], [])
