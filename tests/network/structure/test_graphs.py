import json
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest
from structure_oracles import all_graphs, dataset_of, network_of

import beliefnet as bn
from beliefnet.core.pdag import PDAG
from beliefnet.data.chunks.resampling import resample


def test_a_class_directs_the_arcs_that_all_its_graphs_share():
    classes = defaultdict(list)
    for graph in all_graphs(4):
        arcs = {(p, v) for v, above in enumerate(graph) for p in above}
        edges = frozenset(map(frozenset, arcs))
        pairs = [(pair, v) for v, above in enumerate(graph) for pair in combinations(above, 2)]
        colliders = frozenset((pair, v) for pair, v in pairs if frozenset(pair) not in edges)
        classes[edges, colliders].append((graph, arcs))
    assert len(classes) == 185
    for members in classes.values():
        shared = set.intersection(*(arcs for _, arcs in members))
        for graph, arcs in members:
            found = bn.equivalence_class(network_of(graph))
            assert set(found.directed) == {(f"v{p}", f"v{v}") for p, v in shared}
            assert len(found.undirected) == len(arcs - shared)
        extension = tuple(tuple(sorted(above)) for above in PDAG.of(graph).extension())
        assert extension in [graph for graph, _ in members]


def test_a_comparison_lists_the_differences():
    chain, other = network_of([(), (0,), (1,), (2,)]), network_of([(1,), (), (1,), (0,)])
    found = bn.compare(chain, other)
    assert (found.shared, found.reversed) == ((("v1", "v2"),), (("v0", "v1"),))
    assert (found.removed, found.added) == ((("v2", "v3"),), (("v0", "v3"),))
    assert (found.shd, found.class_shd) == (3, 2)
    assert "only in the second:\n  v0 -> v3" in str(found)


def test_the_bootstrap_tells_sure_arcs_from_absent_ones(fork, table):
    found = bn.arc_confidence(table, 15, search="exact")
    assert all(found.of(*arc).strength == 1 for arc in fork.arcs)
    assert found.of("C", "D").direction > 0.8 > 0.2 > found.of("D", "C").direction
    assert found.of("A", "E").strength < 0.4
    pair = table.select("C", "D")
    assert bn.arc_confidence(pair, 3).of("C", "D").direction == 0.5
    assert bn.arc_confidence(pair, 3, order=["D", "C"]).of("D", "C").direction == 1


@pytest.mark.parametrize("weights", [None, np.full(5000, 3.0)])
def test_a_resample_is_poisson_and_independent_of_the_chunks(weights):
    codes = np.arange(5000)[None]
    whole, cut = (
        resample(dataset_of(codes, [5000], weights, cuts), 0, 1).collect() for cuts in ([], [9, 77])
    )
    taken = np.bincount(whole.codes[0], whole.weights)
    assert np.array_equal(taken, np.bincount(cut.codes[0], cut.weights))
    mean = 1 if weights is None else 3
    assert (taken.mean(), taken.var()) == pytest.approx((mean, mean), rel=0.08)


def test_the_compare_command(cli, fork, table, tmp_path):
    first, second, data = tmp_path / "a.json", tmp_path / "b.json", tmp_path / "t.csv"
    fork.save(first)
    bn.learn(table, "C", search="naive-bayes").save(second)
    table.write_csv(data)
    found = json.loads(cli("compare", first, second, "--data", data, "--json").out)
    assert found["reversed"] == [["A", "C"], ["B", "C"]]
    assert found["scores"][0] == bn.score(fork, table) > found["scores"][1]
    assert "data cannot settle the direction:\n  A -- C" in cli("compare", second).out


def test_the_command_rates_arcs_by_the_resamples_that_it_keeps(table, tmp_path, cli):
    data, model = tmp_path / "data.csv", tmp_path / "net.json"
    table[:300].write_csv(data)
    outcome = cli("learn", data, "--bootstrap", 40, "--keep-resamples", "-o", model, "--json")
    kept = [set(map(frozenset, other.arcs)) for other in bn.load(model).resamples]
    rated = json.loads(outcome.out)["confidence"]["arcs"]
    strengths = {frozenset((arc["parent"], arc["child"])): arc["strength"] for arc in rated}
    assert strengths == {edge: sum(edge in one for one in kept) / 40 for edge in set.union(*kept)}
    assert "needs --bootstrap" in cli("learn", data, "--keep-resamples").err
