"""A score that is defined outside the package."""

import math

import numpy as np
import pandas as pd
import pytest
from structure_oracles import all_graphs, sampled, slow_counts, slow_score

import beliefnet as bn
from beliefnet.network.structure.scores import SCORES
from beliefnet.network.structure.search import SEARCHES


class Hits(bn.Score):
    """The cases whose state is the likeliest given their parents. It is positive, and lopsided."""

    def value(self, counts):
        return counts.max(axis=1).sum()

    def penalty(self, cases):
        return math.sqrt(cases) / 10


class HannanQuinn(bn.Score):
    equivalent = bounded = True

    def penalty(self, cases):
        return math.log(math.log(cases))


def slow(score, codes, sizes, graph):
    total, cases = 0.0, codes.shape[1]
    for child, parents in enumerate(graph):
        table = slow_counts(codes, sizes, child, parents).reshape(-1, sizes[child])
        value = sum(map(max, table)) if score is Hits else slow_score(table, "loglik")
        total += value - score().penalty(cases) * (table.size - len(table))
    return total


@pytest.mark.parametrize("score", [Hits, HannanQuinn])
def test_every_search_maximises_it(score):
    codes, _ = sampled(5, 4, 600)
    codes = np.array([np.unique(row, return_inverse=True)[1] for row in codes])
    sizes, frame = codes.max(axis=1) + 1, pd.DataFrame(codes.T).add_prefix("v")
    totals = {graph: slow(score, codes, sizes, graph) for graph in all_graphs(4)}
    trees = [graph for graph in totals if max(map(len, graph)) < 2]
    stars = [g for g in totals if not g[0] and all(0 in p and len(p) < 3 for p in g[1:])]
    optimum_over = {"exact": totals, "auto": totals, "chow-liu": trees, "tan": stars}
    for name in SEARCHES:
        target = "v0" if name in ("naive-bayes", "tan") else None
        net = bn.learn(frame, target, score(), name)
        reached = totals[tuple(map(tuple, net.parent_indices))]
        assert net.report.objective == bn.score(net, frame, score()) == pytest.approx(reached)
        if name in optimum_over:
            assert reached == pytest.approx(max(map(totals.get, optimum_over[name])))
        elif name in ("hill-climb", "tabu", "k2"):
            assert reached > totals[((),) * 4]


@pytest.mark.parametrize("score", [Hits, HannanQuinn])
@pytest.mark.parametrize("name", SEARCHES)
def test_it_learns_with_gaps_and_the_network_answers_and_saves(score, name, fork, table, tmp_path):
    frame = table.select("C", "D", "E").head(1500).to_pandas()
    gappy = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    bn.learn(gappy, "C" if name in ("naive-bayes", "tan") else None, score(), name).save(
        tmp_path / "net.json"
    )
    net = bn.load(tmp_path / "net.json")
    assert net.report.details["score"] == score.__name__.lower()
    wanted = fork.query("D", {"C": "yes"})["D"]["yes"]
    assert net.query("D", {"C": "yes"})["D"]["yes"] == pytest.approx(wanted, abs=0.05)


def test_it_serves_a_target_and_the_bootstrap(table):
    assert bn.learn(table, "C", Hits()).markov_blanket("C")
    assert bn.arc_confidence(table, 3, score=Hits()).of("C", "D").strength == 1


@pytest.mark.parametrize("name", SCORES)
def test_the_value_of_a_built_in_score_can_be_asked_for(name):
    counts, score = np.array([[3, 0, 7], [1.5, 4, 4]]), SCORES[name]()
    found = score.value(counts) - score.penalty(counts.sum()) * 4
    assert found == pytest.approx(slow_score(counts, name))


def test_mistakes_in_it_are_named(table):
    class Broken(bn.Score):
        def value(self, counts):
            return math.nan

    with pytest.raises(bn.BeliefnetError, match="'broken' gave nan"):
        bn.learn(table, score=Broken())
    with pytest.raises(bn.BeliefnetError, match=r"write Hits\(\)"):
        bn.learn(table, score=Hits)
