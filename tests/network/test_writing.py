"""Writing a network by hand: tables by label, given arcs, renaming and removing."""

import itertools

import numpy as np
import pytest

import beliefnet as bn

ROOTS = [bn.Table("rain", ["no", "yes"], {"yes": 0.2, "no": 0.8}), bn.Table("n", [1, 2], [0.5] * 2)]
ROWS = {
    ("yes", 2): {"wet": 1},
    ("no", 1): [0.9, 0.1],
    ("yes", 1): {"wet": 0.8, "dry": 0.2},
    ("no", 2): [0.6, 0.4],
}


def lawn(rows):
    return bn.Network([*ROOTS, bn.Table("lawn", ["dry", "wet"], rows, ["rain", "n"])])


def test_rows_by_label_go_to_their_places():
    expected = lawn([[[0.9, 0.1], [0.6, 0.4]], [[0.2, 0.8], [0, 1]]])
    assert lawn(ROWS) == expected
    nested = {rain: {n: ROWS[rain, n] for n in (2, 1)} for rain in ("yes", "no")}
    assert lawn(nested) == expected
    assert expected.table("rain").tolist() == [0.8, 0.2]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS | {("no", 2): [0.6, 0.6]}, "rain=no, n=2"),
        (ROWS | {("no", 2): {"damp": 1}}, "rain=no, n=2.*damp"),
        (ROWS | {("no", "2"): [0.5, 0.5]}, "rain=no, n=2.*twice"),
        (dict(list(ROWS.items())[1:]), "rain=yes, n=2.*missing"),
    ],
)
def test_an_error_names_the_row_by_its_labels(rows, message):
    with pytest.raises(bn.ModelError, match=message):
        lawn(rows)


def test_given_arcs_are_fitted_by_counting():
    table = bn.examples.everyday().sample(300)
    arcs = [("weather", "outing"), ("day", "weather")]
    net = bn.from_arcs(arcs, table, isolated="has_car", prior=0)
    assert set(net.arcs) == set(arcs)
    assert set(net.variables) == {"weather", "outing", "day", "has_car"}
    rainy = table.filter(weather="rain")["outing"]
    answer = net.query("outing", do={"weather": "rain"})["outing"]
    assert answer["cinema"] == pytest.approx((rainy == "cinema").mean())
    with pytest.raises(bn.ModelError, match="cycle"):
        bn.from_arcs([*arcs, ("outing", "day")], table)


def test_renaming_changes_no_answer():
    net = bn.learn(bn.examples.homes(200))
    swapped = net.rename({"price": "area", "area": "price"})
    expected = net.query("price", {"area": 90})["price"].mean
    assert swapped.query("area", {"price": 90})["area"].mean == pytest.approx(expected)
    with pytest.raises(bn.ModelError):
        net.rename({"price": "area"})


def test_removing_keeps_the_joint_distribution_of_the_rest():
    net = bn.examples.burglary()
    for gone in itertools.combinations(net.variables, 2):
        rest = [name for name in net.variables if name not in gone]
        smaller = net.remove(gone)
        assert list(smaller.variables) == rest
        np.testing.assert_allclose(smaller.joint(rest).probabilities, net.joint(rest).probabilities)
