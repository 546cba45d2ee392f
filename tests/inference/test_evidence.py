"""Evidence and answers under names that are numbers, as a frame made from an array has."""

import pandas as pd
import pytest

import beliefnet as bn


@pytest.fixture
def net():
    copy = [[0.9, 0.1], [0.2, 0.8]]
    children = [bn.Table(name, [0, 1], copy, ["1"]) for name in "02"]
    return bn.Network([bn.Table("1", [0, 1], [0.5, 0.5]), *children])


@pytest.mark.parametrize("given", [{0: 1}, pd.DataFrame([[1, None, None]]).iloc[0]])
def test_a_number_names_the_variable_spelled_so(net, given):
    posterior = net.query([1, 2], given)
    assert posterior[1][1] == posterior["1"][1] == pytest.approx(8 / 9)
    assert posterior.given["0"] == 1
    assert net.joint([1], given)[1] == pytest.approx(8 / 9)
    assert net.most_probable(given, over=[1]).assignment == {"1": 1}
    assert net.sample(20, given=given)["0"].to_list() == [1] * 20


def test_numbers_name_likelihoods_interventions_and_messages(net):
    assert net.query(1, likelihood={1: [1, 3]})[1][1] == pytest.approx(0.75)
    assert net.query(0, do={1: 1})[0][1] == pytest.approx(0.8)
    messages = net.query(given={2: 1}, method="belief-propagation").messages
    assert messages.pi(1, 0) == messages.pi("1", "0") != messages.pi(1)


def test_marginals_are_the_same_one_by_one_and_all_together(net):
    net = net.replace(bn.Table("one", ["x"], [1]), bn.Table("three", list("cab"), [0.2, 0.3, 0.5]))
    post = net.query(given={"0": 1})
    assert [list(m.items()) for m in post.values()] == [list(post[n].items()) for n in post]
    assert list(post["three"].items()) == [("c", 0.2), ("a", 0.3), ("b", 0.5)]
    assert post["one"] == {"x": 1} and len(post) == 5 and "four" not in post


def test_importance_sampling_is_a_method_for_tables_too(net):
    rough = net.query("1", {"0": 1}, method="importance-sampling")
    assert rough["1"] == pytest.approx(net.query("1", {"0": 1})["1"], abs=0.01)
