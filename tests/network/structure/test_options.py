"""Counted rows, columns that are named by numbers, and options in all the forms that they take."""

import numpy as np
import pytest

import beliefnet as bn
from beliefnet.network.structure.search import SEARCHES


def counted_and_written_out(frame, gaps=0.0):
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < gaps)
    counted = frame.groupby(list(frame), dropna=False, observed=True).size().reset_index(name="n")
    counted.loc[::7, "n"] = 0
    return counted, counted.loc[counted.index.repeat(counted.n)].drop(columns="n")


def same_numbers(first, second):
    values = first.factor_graph.values
    return first.arcs == second.arcs and np.allclose(values, second.factor_graph.values, 1e-9)


@pytest.mark.parametrize("gaps", [0, 0.15])
@pytest.mark.parametrize(
    "options",
    [{}, {"target": "C"}, {"search": "pc"}, {"score": "bdeu"}, {"tables": "tree"}],
    ids=str,
)
def test_counted_rows_give_the_network_of_the_rows_written_out(table, options, gaps):
    counted, rows = counted_and_written_out(table.to_pandas(), gaps)
    net, wanted = bn.learn(counted, weights="n", **options), bn.learn(rows, **options)
    assert same_numbers(net, wanted)
    assert net.report.details == wanted.report.details
    assert net.report.rows == len(counted)


def test_counted_rows_give_the_bootstrap_of_the_rows_written_out(table):
    counted, rows = counted_and_written_out(table.head(300).to_pandas())
    assert bn.arc_confidence(counted, 12, weights="n") == bn.arc_confidence(rows, 12)


def test_too_many_cases_to_write_out_still_count_as_cases(table):
    counted, rows = counted_and_written_out(table.to_pandas())
    many = counted.assign(n=counted.n * 100)
    rows = rows.iloc[np.arange(len(rows)).repeat(100)]
    net, wanted = bn.learn(many, weights="n"), bn.learn(rows)
    assert net.report.objective == wanted.report.objective
    assert bn.equivalence_class(net) == bn.equivalence_class(wanted)
    found = bn.arc_confidence(many.assign(n=many.n * 10**6), 5, weights="n")
    assert found.of("C", "D").strength == 1


def test_the_default_search_ends_on_trillions_of_cases():
    rows = {"c": ["a", "b"] * 4, "x": list("stuvwxyz"), "y": ["p", "q"] * 4}
    assert len(bn.learn(rows, weights=[5e12, 6e12] * 4).arcs) == 2


@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize("prune", [False, True])
def test_counted_rows_give_the_tree_of_the_rows_written_out(gaps, prune):
    counted, rows = counted_and_written_out(bn.examples.everyday().sample(9000).to_pandas(), gaps)
    tree = bn.DecisionTree.learn(counted, "transport", weights="n", prune=prune)
    assert tree == bn.DecisionTree.learn(rows, "transport", prune=prune)


@pytest.fixture(scope="module")
def numbered(table):
    frame = table.head(800).to_pandas().set_axis(range(5), axis=1)
    frame[5], frame[6] = np.random.default_rng(0).random(800), np.arange(800) % 3
    frame[4] = frame[4].mask(frame[5] < 0.1)
    return frame


@pytest.mark.parametrize(
    "options",
    [
        lambda c: {"target": c(0), "ignore": [c(1)], "weights": c(6)},
        lambda c: {"ignore": c(0), "bins": {c(5): 2}, "states": {c(1): ["yes", "no"]}},
        lambda c: {"required": [(c(3), c(0))], "forbidden": [(c(0), c(2))]},
        lambda c: {"tiers": [[c(3), c(4)], c(0)], "candidates": {c(0): c(3), c(2): [c(0)]}},
        lambda c: {"order": [c(2), c(0)], "start": [(c(2), c(0))]},
        lambda c: {"target": c(0), "prior": {c(0): 5}},
        lambda c: {"hidden": {"H": (2, [c(0), c(3)])}, "missing": {c(4): c(0)}, "max_iter": 5},
    ],
)
def test_every_option_of_learn_takes_columns_that_are_named_by_numbers(numbered, options):
    assert bn.learn(numbered, **options(int)) == bn.learn(
        numbered.rename(columns=str), **options(str)
    )


def test_the_other_calls_take_columns_that_are_named_by_numbers(numbered):
    named = numbered.rename(columns=str)
    tree = bn.DecisionTree.learn(numbered, 0, ignore=1, numeric=[5], weights=6)
    assert tree == bn.DecisionTree.learn(named, "0", ignore=["1"], numeric="5", weights="6")
    assert tree.predict_proba(numbered, 0).equals(tree.predict_proba(named, ["0"]))
    assert tree.states(0) == ("no", "yes")
    assert bn.arc_confidence(numbered, 2, required=[(0, 1)], ignore=[5]).of(0, 1).strength == 1
    net = bn.learn(numbered, ignore=[4, 6])
    assert bn.score(net, numbered, weights=6) == bn.score(net, named, weights="6")


def test_an_unknown_keyword_is_named(fork, table):
    with pytest.raises(bn.BeliefnetError, match=r"'prior'.*arc_confidence"):
        bn.arc_confidence(table, prior=1)
    with pytest.raises(bn.BeliefnetError, match="did you mean 'max_parents'"):
        bn.learn(table, max_parent=1)
    with pytest.raises(bn.BeliefnetError, match="did you mean 'weights'"):
        bn.score(fork, table, weight="n")
    with pytest.raises(bn.BeliefnetError, match="did you mean 'max_depth'"):
        bn.DecisionTree.learn(table, "C", maxdepth=1)


def test_counts_may_be_floats_and_a_seed_may_be_none(fork, table):
    floats = {"tabu": 1e1, "restarts": 1e0, "max_parents": 2e0, "max_iter": 1e3, "seed": 1e0}
    wholes = {name: int(value) for name, value in floats.items()}
    assert bn.learn(table, search="tabu", **floats) == bn.learn(table, search="tabu", **wholes)
    assert set(bn.learn(table, seed=None).arcs) == set(fork.arcs)
    assert bn.arc_confidence(table, 2e0, seed=None).resamples == 2
    assert bn.DecisionTree.learn(table, "C", max_depth=1e0, seed=None).depth == 1
    assert len(list(bn.DecisionTree.learn(table, "C").nodes(1e0))) == 3


@pytest.mark.parametrize("name", SEARCHES)
def test_every_search_takes_no_restarts(table, name):
    assert bn.learn(table, "C", search=name, restarts=0) == bn.learn(table, "C", search=name)
