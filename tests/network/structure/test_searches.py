import os
import subprocess
import sys
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structure_oracles import all_graphs, dataset_of, family_scores, sampled, slow_counts

import beliefnet as bn
from beliefnet.core.graph import topological_order
from beliefnet.network.counting.counter import Counter, FamilyBatch
from beliefnet.network.counting.g_test import g_tests
from beliefnet.network.structure import search as searching
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.scores import SCORES, score_of
from beliefnet.network.structure.search import SEARCHES, algorithm_of, thinning
from beliefnet.network.structure.search.chow_liu import best_branching

seeds = st.integers(0, 10**6)
graphs = cache(all_graphs)


def search(dataset, *arguments, **options):
    return searching.search(Counter(dataset), *arguments, **options)


def total(scores, graph):
    return sum(scores[family] for family in enumerate(graph))


def random_constraints(seed, size):
    rng = np.random.default_rng(seed)
    a, b, c, d = (f"v{v}" for v in rng.permutation(size)[:4])
    return Constraints.of(
        [f"v{v}" for v in range(size)],
        required=[(b, c)], forbidden=[(c, d), (a, b)], tiers=[[a], [c, d]], max_parents=2,
    )  # fmt: skip


def obeys(graph, constraints):
    return all(
        len(above) <= constraints.max_parents
        and constraints.allowed[v, list(above)].all()
        and constraints.required[v, list(above)].sum() == constraints.required[v].sum()
        for v, above in enumerate(graph)
    )


def is_acyclic(graph):
    try:
        return bool(topological_order(graph))
    except bn.ModelError:
        return False


@pytest.mark.kernels
@pytest.mark.parametrize(("seed", "name"), [*enumerate(SCORES)])
def test_exact_search_agrees_with_brute_force_on_five_variables(seed, name):
    codes, sizes = sampled(seed, 5, 400)
    scores = family_scores(codes, sizes, name)
    assert len(graphs(5)) == 29_281
    found = search(dataset_of(codes, sizes), score_of(name), "exact")
    assert found.score == pytest.approx(max(total(scores, graph) for graph in graphs(5)))
    assert found.score == pytest.approx(total(scores, found.parents))


@pytest.mark.kernels
@settings(max_examples=15)
@given(seeds)
def test_exact_and_default_search_find_the_best_graph_that_constraints_allows(seed):
    codes, sizes = sampled(seed, 4, 400)
    scores, constraints = family_scores(codes, sizes, "bic"), random_constraints(seed, 4)
    best = max(total(scores, graph) for graph in graphs(4) if obeys(graph, constraints))
    for method in ("exact", "auto"):
        found = search(dataset_of(codes, sizes), None, method, constraints)
        assert obeys(found.parents, constraints)
        assert found.score == pytest.approx(best)


@pytest.mark.kernels
def test_the_default_search_nearly_always_reaches_the_optimum_on_ten_variables():
    tables = [dataset_of(*sampled(seed, 10, 1000)) for seed in range(12)]
    short = [search(t, method="exact").score - search(t).score for t in tables]
    assert min(short) >= 0
    assert np.count_nonzero(short) <= 2


def neighbours(graph):
    for child, parent in product(range(len(graph)), repeat=2):
        toggled = list(graph)
        toggled[child] = tuple(sorted(set(graph[child]) ^ {parent}))
        turned = list(toggled)
        turned[parent] = tuple(sorted({*graph[parent], child}))
        yield from filter(is_acyclic, [toggled, turned][: 1 + (parent in graph[child])])


@pytest.mark.kernels
@settings(max_examples=15)
@given(seeds)
def test_hill_climbing_agrees_with_a_plain_climb(seed):
    codes, sizes = sampled(seed, 5, 400)
    scores = family_scores(codes, sizes, "bic")
    graph = [()] * 5
    while True:
        step = max(neighbours(graph), key=lambda g: round(total(scores, g), 7))
        if total(scores, step) <= total(scores, graph) + 1e-6:
            break
        graph = step
    found = search(dataset_of(codes, sizes), None, "hill-climb")
    assert found.score == pytest.approx(total(scores, graph))


def test_tabu_and_restarts_never_lose_and_sometimes_win():
    tables = [dataset_of(*sampled(seed, 12, 1000)) for seed in range(6)]
    plain = np.array([search(t, method="hill-climb").score for t in tables])
    for method in (algorithm_of("tabu"), algorithm_of("hill-climb", restarts=4)):
        gains = [search(t, method=method).score for t in tables] - plain
        assert gains.min() >= 0 < gains.max()


def test_k2_adds_the_best_earlier_parent_until_none_gains():
    codes, sizes = sampled(3, 5, 500)
    scores, order = family_scores(codes, sizes, "k2"), [3, 0, 4, 2, 1]
    wanted = [()] * 5
    for place, v in enumerate(order):
        for _ in range(place):
            options = [wanted[v], *(tuple(sorted({*wanted[v], p})) for p in order[:place])]
            wanted[v] = max(options, key=lambda parents: scores[v, parents])
    constraints = Constraints.of([f"v{v}" for v in range(5)], tiers=[f"v{v}" for v in order])
    assert search(dataset_of(codes, sizes), score_of("k2"), "k2", constraints).parents == tuple(
        wanted
    )


@given(seeds)
@settings(max_examples=40)
def test_the_best_branching_agrees_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    gains = np.where(rng.random((4, 5)) < 0.2, -np.inf, rng.integers(0, 9, (4, 5)))
    gains[:, -1] = 0
    trees = [g for g in graphs(4) if max(map(len, g)) < 2]
    best = max(sum(gains[v, above].sum() for v, above in enumerate(g)) for g in trees)
    found = best_branching(gains)
    assert is_acyclic([[p] * (p < 4) for p in found.tolist()])
    assert gains[range(4), found].sum() == best


def test_trees(fork, table):
    edges = set(map(frozenset, bn.learn(table, search="chow-liu").arcs))
    assert edges == set(map(frozenset, fork.arcs))
    star = {("C", name) for name in "ABDE"}
    assert set(bn.learn(table, "C", search="naive-bayes").arcs) == star
    (further,) = set(bn.learn(table, "C", search="tan").arcs) - star
    assert set(further) == {"A", "B"}
    assert len(bn.learn(table, "C", "loglik", "tan").arcs) == 4 + 3


@pytest.mark.kernels
def test_g_tests_agree_with_scipy():
    from scipy.stats import chi2_contingency

    codes = np.random.default_rng(0).integers(-1, [[2], [3], [4]], (3, 900))
    batch = FamilyBatch(np.array([[0, 1]]), np.array([0]), np.array([2]))
    found = g_tests(Counter(dataset_of(codes, [2, 3, 5])), batch)
    strata = slow_counts(codes, [2, 3, 4], 0, [1, 2])
    tests = [chi2_contingency(s, correction=False, lambda_="log-likelihood") for s in strata]
    assert np.ravel(found) == pytest.approx([sum(t.statistic for t in tests), 3 * 3])


def test_pc_finds_the_same_class_with_the_columns_shuffled(fork, table):
    rng = np.random.default_rng(0)
    for _ in range(5):
        net = bn.learn(table.select(rng.permutation(table.columns).tolist()), search="pc")
        assert bn.equivalence_class(net) == bn.equivalence_class(fork)


@pytest.mark.parametrize("name", sorted(set(SEARCHES) - {"naive-bayes", "tan"}))
@pytest.mark.parametrize("score", ["bic", "loglik", "k2"])
def test_every_search_obeys_constraints_with_every_kind_of_score(name, score):
    for seed in range(3):
        codes, sizes = sampled(seed, 7, 500)
        codes[np.random.default_rng(seed).random(codes.shape) < 0.1 * seed] = -1
        constraints = random_constraints(seed, 7)
        method = algorithm_of(name, restarts=2 if name == "tabu" else 0)
        found = search(dataset_of(codes, sizes), score_of(score), method, constraints)
        assert is_acyclic(found.parents) and obeys(found.parents, constraints)


@pytest.mark.parametrize("name", SEARCHES)
def test_chunks_do_not_change_the_graph(name):
    codes, sizes = sampled(9, 8, 1500)
    codes, sizes = np.vstack([codes, codes[:2]]), sizes + sizes[:2]  # copies make ties
    weights = np.random.default_rng(0).random(1500)
    tables = [dataset_of(codes, sizes, weights, cuts) for cuts in ([], [0, 400, 401])]
    assert len({search(t, method=name, target=3).parents for t in tables}) == 1


def test_a_long_table_starts_from_a_sample_and_ends_on_all_rows(monkeypatch):
    codes, sizes = sampled(9, 8, 6000)
    tables = [dataset_of(codes, sizes, None, cuts) for cuts in ([], [0, 400, 401])]
    plain = search(tables[0])
    monkeypatch.setattr(searching, "_LONG", 1000)
    whole, chunked = map(search, tables)
    assert whole == chunked
    assert whole.score == search(tables[0], method="exact").score
    assert whole.passes < plain.passes


def test_neither_the_hash_seed_nor_the_threads_change_the_network(tmp_path):
    codes, _ = sampled(2, 12, 30_000)
    np.savetxt(tmp_path / "t.csv", codes.T, "%d", ",", header=",".join("abcdefghijkl"), comments="")
    command = [sys.executable, "-m", "beliefnet", "learn", "t.csv", "--target=c", "-o"]
    for number in "15":
        changed = os.environ | {"PYTHONHASHSEED": number, "BELIEFNET_THREADS": number}
        output = f"{number}.json"
        subprocess.run(
            [*command, output], cwd=tmp_path, env=changed, check=True, capture_output=True
        )
    assert (tmp_path / "1.json").read_text() == (tmp_path / "5.json").read_text()


def test_independent_columns_give_an_empty_graph_at_once():
    codes = np.random.default_rng(0).integers(0, 15, (30, 25_000))
    for name in ("auto", "hill-climb"):
        found = search(dataset_of(codes, [15] * 30), method=name)
        assert not any(found.parents)
        assert found.passes <= 3


def test_wide_tables_are_screened(monkeypatch):
    codes = np.random.default_rng(0).integers(0, 2, (40, 500))
    codes[20:] = codes[:20]
    monkeypatch.setattr(searching, "_MOST_UNSCREENED", 30)
    monkeypatch.setattr(searching, "_CANDIDATES", 1)
    found = search(dataset_of(codes, [2] * 40), method="hill-climb")
    assert {abs(v - p) for v, above in enumerate(found.parents) for p in above} == {20}
    assert sum(map(len, found.parents)) == 20


def test_chance_arcs_are_dropped_only_from_a_graph_too_wide_for_inference(monkeypatch):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 2, (60, 200))
    codes[30:] = codes[:30] ^ (rng.random((30, 200)) < 0.1)
    table = dataset_of(codes, [2] * 60)
    assert search(table).dropped == 0
    monkeypatch.setattr(thinning, "MOST_ENTRIES", 200)
    found = search(table)
    assert found.dropped > 10
    assert all(v in found.parents[v + 30] or v + 30 in found.parents[v] for v in range(30))


def test_exact_search_refuses_what_it_cannot_finish():
    codes = np.random.default_rng(0).integers(0, 2, (23, 50))
    with pytest.raises(bn.TooLarge, match="at most 22 variables, not 23"):
        search(dataset_of(codes, [2] * 23), method="exact")
    with pytest.raises(bn.TooLarge, match="set max_parents"):
        search(dataset_of(codes[:20], [2] * 20), score_of("k2"), "exact")


@pytest.mark.parametrize("name", ["alarm", "insurance", "child"])
def test_the_default_search_reaches_the_true_graphs_score(shared, name):
    true = bn.load(shared / f"networks/{name}.bif.gz")
    frame = true.sample(20_000, seed=3)
    assert bn.score(bn.learn(frame), frame) >= bn.score(true, frame) - 1e-4


def test_chance_arcs_do_not_bar_a_strong_one(shared):
    # In this sample, arcs that gain under one nat each stand in the way of one that gains twenty.
    true = bn.load(shared / "networks" / "andes.bif.gz")
    frame = true.sample(60_000, seed=4)
    assert bn.learn(frame).report.objective >= bn.score(true, frame)
