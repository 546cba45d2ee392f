"""Policies, options and the value of information, beside every strategy tried in turn."""

from itertools import product

import numpy as np
import pytest
from decision_examples import Worlds, pigs, random_diagram, wildcatter

import beliefnet as bn
from beliefnet.decisions import expectation, local_search, pareto

SEEDS = 30


@pytest.fixture(params=["enumeration", "engine"])
def route(request, monkeypatch):
    if request.param == "engine":
        monkeypatch.setattr(expectation, "_MOST_ENUMERATED", 0)


def check_options(plan, worlds):
    """Each situation's probability and utilities, against a sum over all the worlds."""
    for name, policy in plan.policy.items():
        followed, free = worlds.following(plan), worlds.following(plan, but=name)
        for row in np.ndindex(policy.choices.shape):
            here = np.all([c == s for c, s in zip(worlds.of(policy.parents), row)], axis=0)
            chance = (followed * here).sum() / followed.sum()
            assert policy.probabilities[row] == pytest.approx(chance, abs=1e-12)
            if chance > 0:
                options = range(len(policy.states))
                means = [worlds.mean(free * here * (worlds.codes[name] == o)) for o in options]
                np.testing.assert_allclose(policy.utilities[row], means, atol=1e-9)
                assert means[policy.states.index(policy.choices[row])] >= max(means) - 1e-9


@pytest.mark.parametrize("forgetting", [False, True])
def test_policies_equal_brute_force(route, forgetting):
    tried = 0
    for seed in range(SEEDS):
        diagram = random_diagram(seed)
        worlds = Worlds(diagram)
        if (best := worlds.best(forgetting)) is None:
            continue
        plan = diagram.solve(forgetting=forgetting)
        assert plan.exact
        assert plan.expected_utility == pytest.approx(best, abs=1e-9)
        assert worlds.mean(worlds.following(plan)) == pytest.approx(best, abs=1e-9)
        assert sum(plan.utilities.values()) == pytest.approx(best, abs=1e-9)
        check_options(plan, worlds)
        tried += 1
    assert tried > SEEDS / 2


@pytest.mark.parametrize("forgetting", [False, True])
def test_evidence_equals_brute_force(route, forgetting):
    tried = 0
    for seed in range(SEEDS):
        diagram, rng = random_diagram(seed), np.random.default_rng(seed)
        hard, soft = rng.permutation([n for n in diagram.variables if n[0] == "c"])[:2].tolist()
        given = {hard: 1} | ({diagram.decisions[0].name: 0} if seed % 2 else {})
        likelihood = {soft: rng.random(len(diagram.states(soft)))}
        worlds = Worlds(diagram, given, likelihood)
        try:
            plan = diagram.solve(given, likelihood=likelihood, forgetting=forgetting)
        except bn.ImpossibleEvidence:
            assert not worlds.weight.any()
            continue
        except bn.BeliefnetError as error:
            assert "depends on the decision" in str(error)
            continue
        if (best := worlds.best(forgetting)) is not None:
            assert plan.expected_utility == pytest.approx(best, abs=1e-9)
            check_options(plan, worlds)
            tried += 1
    assert tried > SEEDS / 6


def test_local_search_owns_up_and_finds_the_best_of_small_diagrams(monkeypatch):
    monkeypatch.setattr(pareto, "_MOST_WORK", 0)
    monkeypatch.setattr(local_search, "_KICKS_PER_DECISION", 8)
    searched = 0
    for seed in range(SEEDS):
        diagram = random_diagram(seed)
        plan, worlds = diagram.solve(forgetting=True), Worlds(diagram)
        if not plan.exact:
            assert "NOT PROVED" in str(plan)
            assert plan.expected_utility == pytest.approx(worlds.best(True), abs=1e-9)
            check_options(plan, worlds)
            searched += 1
    assert searched > SEEDS / 6


def test_the_wildcatter_has_the_published_values():
    diagram = wildcatter()
    plan = diagram.solve()
    assert plan.policy["Test"].options() == pytest.approx({"no": 20, "yes": 22.5})
    drill = plan.policy["Drill"]
    results = diagram.states("Result")
    assert [drill.choose({"Test": "yes", "Result": r}) for r in results] == ["yes", "yes", "no"]
    assert drill.options({"Test": "no", "Result": "open"}) == pytest.approx({"no": 0, "yes": 20})
    assert diagram.value_of_information()["Oil"] == pytest.approx(55 - 22.5)
    assert plan.marginals["Drill"]["no"] == pytest.approx(0.41)
    assert drill.to_frame().row(3) == pytest.approx(("yes", "closed", "yes", 0.24, -10, 77.5))


@pytest.mark.parametrize(
    ("months", "forgetting", "value"),
    [(4, False, 729.225), (4, True, 726.8121), (10, True, 655.696), (100, True, 647.333)],
)
def test_the_pig_is_solved_with_proof(months, forgetting, value):
    plan = pigs(months).solve(forgetting=forgetting)
    assert plan.exact
    assert plan.expected_utility == pytest.approx(value, abs=5e-4)


def test_the_pig_of_ten_months_equals_every_strategy_tried():
    """A strategy is worth a vector, over the pig's health, and there are 4 ** 9 of them."""
    diagram = pigs(10)
    test, course, values = diagram.table("t1"), diagram.table("h2"), np.array([[1000.0, 300]])
    acts = [test @ np.eye(2)[list(policy)] for policy in product([0, 1], repeat=2)]
    for _ in range(9):
        steps = [(np.einsum("hd,hdn->nh", act, course), -100 * act[:, 1]) for act in acts]
        values = np.concatenate([values @ moves + cost for moves, cost in steps])
    best = (values @ [0.9, 0.1]).max()
    assert diagram.solve(forgetting=True).expected_utility == pytest.approx(best, rel=1e-12)


@pytest.mark.parametrize("forgetting", [False, True])
def test_the_value_of_information_is_that_of_an_arc(forgetting):
    tried = 0
    for seed in range(SEEDS // 3):
        diagram = random_diagram(seed)
        last, before = diagram.decisions[-1], Worlds(diagram).best(forgetting)
        gains = diagram.value_of_information(decision=last.name, forgetting=forgetting)
        for name, gain in gains.items():
            wiser = bn.Decision(last.name, last.states, dict.fromkeys([*last.parents, name]))
            others = [node for node in diagram.nodes if node.kind != "decision"]
            after = bn.InfluenceDiagram([*others, *diagram.decisions[:-1], wiser])
            if before is not None:
                assert gain == pytest.approx(Worlds(after).best(forgetting) - before, abs=1e-9)
                tried += gain > 0
    assert tried > 3


def test_a_vast_penalty_costs_no_precision(route):
    plan = bn.InfluenceDiagram(
        [
            bn.Table("x", [0, 1], [0.3, 0.7]),
            bn.Decision("d", ["banned", "a", "b"]),
            bn.Utility("u", [[-1e30, -1e30], [1e-9, 0], [0, 1e-9]], ["d", "x"]),
            bn.Utility("v", [0, 1e-9, 1e-9], ["d"]),
        ]
    ).solve()
    assert plan.policy["d"].choose() == "b"
    assert plan.expected_utility == pytest.approx(1.7e-9, rel=1e-12, abs=0)


def test_evidence_too_unlikely_for_a_float_still_decides():
    rare = [[1, 1e-200], [1, 3e-200]]
    signs = [bn.Table(name, [0, 1], rare, ["x"]) for name in "ab"]
    guess = [bn.Decision("d", [0, 1]), bn.Utility("u", np.eye(2), ["d", "x"])]
    diagram = bn.InfluenceDiagram([bn.Table("x", [0, 1], [0.5, 0.5]), *signs, *guess])
    assert diagram.solve({"a": 1, "b": 1}).policy["d"].options() == pytest.approx({0: 0.1, 1: 0.9})


def test_a_decision_keeps_only_what_is_relevant():
    """Once the pig's health is seen, nothing that was known before can matter."""
    nodes = [
        bn.Decision(n.name, n.states, [f"h{n.name[1:]}"]) if n.kind == "decision" else n
        for n in pigs(40).nodes
    ]
    plan = bn.InfluenceDiagram(nodes).solve()
    assert [policy.parents for policy in plan.policy.values()] == [(f"h{i}",) for i in range(1, 40)]


def test_a_policy_past_the_budget_is_refused_with_the_way_out():
    with pytest.raises(bn.TooLarge, match=r"'d99' would have .* rows.*forgetting=True"):
        pigs(100).solve()
    with pytest.raises(bn.TooLarge, match="1 kB"):
        pigs(4).solve(memory="1kB")
