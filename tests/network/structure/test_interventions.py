import json

import numpy as np
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.network.directions import unsettled

COPY = [[0.85, 0.15], [0.25, 0.75]]
CHAIN = {("a", "b"), ("b", "c")}


def experiments(net, settings, rows=500):
    """A batch for each setting, with the columns in the order that is least like the truth."""
    batches = [
        net.intervene(do)
        .sample(rows, seed)
        .with_columns(set=pl.lit(";".join(do) or None, pl.String))
        for seed, do in enumerate(settings)
    ]
    return pl.concat(batches, how="vertical_relaxed").select("set", *net.variables[::-1])


@pytest.fixture(scope="module")
def labels():
    nodes = [bn.Table(child, [0, 1], COPY, [parent]) for parent, child in sorted(CHAIN)]
    net = bn.Network([bn.Table("a", [0, 1], [0.5, 0.5]), *nodes])
    return experiments(net, [{}, {}, {"b": 1}, {"a": 0, "c": 1}])


@pytest.mark.parametrize("search", ["auto", "exact", "tabu", "chow-liu"])
def test_experiments_direct_a_chain(labels, search):
    net = bn.learn(labels, interventions="set", search=search)
    assert net.variables == ("c", "b", "a")
    assert set(net.arcs) == CHAIN
    assert not unsettled(net, ["b"], ["a", "c"])


def test_a_table_is_counted_where_its_variable_was_not_set(labels):
    net = bn.learn(labels, interventions="set", prior=0)
    natural = labels.filter(pl.col("set").ne_missing("b"))
    shares = natural.group_by("a").agg(pl.col("b").mean()).sort("a")["b"]
    assert net.table("b")[:, 1] == pytest.approx(shares.to_list())


def test_gaps_and_the_bootstrap(labels, blank):
    gappy = blank(labels.drop("set"), 0.2).with_columns(labels["set"])
    net = bn.learn(gappy, interventions="set")
    assert set(net.arcs) == CHAIN
    assert net.table("b") == pytest.approx(np.array(COPY), abs=0.06)
    confidence = bn.arc_confidence(labels, 5, interventions="set")
    assert confidence.variables == net.variables
    assert confidence.of("a", "b").direction == 1


def test_numbers_and_labels_together():
    net = bn.Network(
        [
            bn.Normal("a", 0, 1),
            bn.Normal("b", 1, 1, {"a": 0.8}),
            bn.Softmax("c", ["no", "yes"], [[0, 1.5]], ["b"], [0, -1.5]),
        ]
    )
    learned = bn.learn(experiments(net, [{}, {"b": 2.5}, {"c": "yes"}]), interventions="set")
    assert set(learned.arcs) == CHAIN
    b = learned.query("b", {"a": -1})["b"]
    assert (b.mean, b.sd) == pytest.approx((0.2, 1), abs=0.12)


def test_a_variable_that_was_always_set_has_no_parents(labels):
    net = bn.learn(labels.with_columns(set=pl.lit("b")), interventions="set")
    assert net.parents("b") == ()


def test_mistakes(labels):
    with pytest.raises(bn.UnknownName, match="'bb' among the interventions"):
        bn.learn(labels.with_columns(pl.col("set").replace("b", "bb")), interventions="set")
    for options in ({"target": "c"}, {"search": "pc"}, {"tables": "tree"}):
        with pytest.raises(bn.BeliefnetError, match="interventions cannot go with"):
            bn.learn(labels, interventions="set", **options)


def test_sachs_by_the_places_of_its_columns(shared, cli):
    table = shared / "tables/sachs.interventional.txt"
    arcs = json.loads(cli("learn", table, "--interventions", "INT", "--json").out)["arcs"]
    assert set(map(tuple, arcs)) >= set(bn.load(shared / "networks/sachs.bif.gz").arcs)
    assert len(arcs) <= 17 + 8
