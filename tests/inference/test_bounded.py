"""Mini-buckets, and the answers past the memory budget, against sums over the full joint table."""

import math
import subprocess
import sys
import tracemalloc
import warnings
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import full_joint, grid, random_network

import beliefnet as bn
from beliefnet.core import progress
from beliefnet.core.arrays import log
from beliefnet.formats.uai import read_evidence
from beliefnet.inference.approximate.belief_propagation import propagate_beliefs
from beliefnet.inference.bounded import (
    branching,
    checkpointing,
    conditioning,
    neighbourhoods,
    regions,
    summing,
)
from beliefnet.inference.bounded.diffusion import diffuse
from beliefnet.inference.bounded.minibuckets import eliminate
from beliefnet.inference.bounded.partition import partition_within
from beliefnet.inference.bounded.reduction import reduce_case
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact import costs, engine
from beliefnet.inference.exact.schedule import SUM

pytestmark = pytest.mark.kernels
seeds = st.integers(0, 10**6)


def random_case(seed):
    """A model with zeros and ties, directed or not; evidence; and the joint table times that."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 10))
    if seed % 3:
        sizes = rng.choice([1, 2, 2, 2, 3, 4], size)
        weights = [0, *[1, 2, 0.5] * 4] if seed % 2 else [0, *np.exp(rng.normal(0, 2, 30))]
        scopes = [rng.permutation(size)[: rng.choice([0, 1, 2, 2, 2, 3])] for _ in range(2 * size)]
        tables = [rng.choice(weights, sizes[scope]) + (not len(scope)) for scope in scopes]
        variables = [bn.Variable(str(v), range(width)) for v, width in enumerate(sizes)]
        factors = [bn.Factor(list(map(str, s)), t) for s, t in zip(scopes, tables)]
        model, joint = bn.MarkovNetwork(variables, factors), np.ones(sizes)
        for scope, table in zip(scopes, tables):
            joint = np.einsum(joint, range(size), table, scope.tolist(), range(size))
    else:
        model = random_network(seed, size, most_parents=4)
        joint = full_joint(model)
    known, likelihood = {}, {}
    for v, variable in enumerate(model.domain):
        weight = np.ones(len(variable.states))
        if rng.random() < 0.15:
            weight = np.eye(len(weight))[rng.integers(len(weight))]
            known[variable.name] = variable.states[weight.argmax()]
        if rng.random() < 0.3:
            likelihood[variable.name] = rng.choice([0, 0.3, 0.3, 1, 1, 2.5, 2.5], len(weight))
        weight = weight * likelihood.get(variable.name, 1)
        joint = np.einsum(joint, range(size), weight, [v], range(size))
    return model, {"given": known, "likelihood": likelihood}, joint


def summed(joint, axes):
    return np.einsum(joint, range(joint.ndim), list(axes))


def marginals_of(joint):
    return np.concatenate([summed(joint, [v]) for v in range(joint.ndim)]) / joint.sum()


def flat(posterior):
    return np.array([p for marginal in posterior.values() for p in marginal.values()])


def ising(side, coupling, field=1.0, least=-1.0):
    rng, factors = np.random.default_rng(0), []
    for v in range(side * side):
        factors.append(bn.Factor([str(v)], np.exp(rng.uniform(-field, field) * np.array([1, -1]))))
        for other in [v + 1] * ((v + 1) % side > 0) + [v + side] * (v + side < side * side):
            logs = coupling * rng.uniform(least, 1) * np.array([[1, -1], [-1, 1]])
            factors.append(bn.Factor([str(v), str(other)], np.exp(logs)))
    return bn.MarkovNetwork([bn.Variable(str(v), (0, 1)) for v in range(side * side)], factors)


@pytest.fixture
def any_budget(monkeypatch):
    """Lets a budget be small enough for a small model to be past it."""
    monkeypatch.setattr(engine, "TRIFLE", 0)


@pytest.fixture
def little_work(monkeypatch, any_budget):
    monkeypatch.setattr(costs, "MOST_TO_CONDITION", 0)
    monkeypatch.setattr(costs, "MOST_TO_ESTIMATE", 5e8)


@settings(max_examples=300)
@given(seeds, st.sampled_from([1, 8, 10**6]), st.sampled_from([0, 0.6, 1]), st.booleans())
def test_branch_and_bound(seed, limit, ratio, narrow):
    model, evidence, joint = random_case(seed)
    case = model.case(**evidence)
    draft = model.engine.draft(model.engine.planner.goal("best", tuple(range(joint.ndim))), *case)
    if draft is None:
        assert not joint.any()
        return
    reduced = reduce_case(draft, case.likelihood)
    graph, order, logs = reduced.graph, reduced.order.variables, log(reduced.graph.values)
    diffuse(graph, logs, seed % 4)
    parts = partition_within(graph, order, math.inf, limit)
    top, tables = eliminate(parts, logs, 0)
    search = branching.BranchAndBound(graph, order, 0, parts, tables, 10**6, 0)
    if narrow:  # as if every context were too wide to list
        search._search.nodes["width"][:-1] = 100
    found = search.run(math.inf, ratio)
    assert found.ended
    if not joint.any():
        assert top == -math.inf or found.states is None
        return
    best = math.log(joint.max())
    value = math.log(joint[tuple(reduced.model_codes(found.states[:, None])[:, 0])])
    assert [top - found.cost, reduced.log_value(found.states)] == pytest.approx([value] * 2)
    assert ratio * found.cost - 1e-9 <= top - best >= found.bound - 1e-9
    assert parts.splits or top == pytest.approx(best)
    assert search.run(top - best - 1e-6, 1.0).states is None


@settings(max_examples=200)
@given(seeds, st.sampled_from([1, 8, 10**6]), st.integers(1, 3))
def test_weighted_mini_buckets_bound_the_sum(seed, limit, passes):
    model, evidence, joint = random_case(seed)
    case, over = model.case(**evidence), range(0 if passes > 1 else seed % 3 % joint.ndim)
    draft = model.engine.draft(model.engine.planner.goal("best", tuple(over)), *case)
    if draft is None:
        assert not joint.any()
        return
    reduced = reduce_case(draft, case.likelihood)
    parts = partition_within(reduced.graph, reduced.order.variables, math.inf, limit)
    top, _ = eliminate(parts, log(reduced.graph.values), sum(reduced.stages == SUM), passes)
    truth = summed(joint, over).max()
    assert math.exp(top) >= truth * (1 - 1e-9)
    assert parts.splits or math.exp(top) == pytest.approx(truth)


@settings(max_examples=200)
@given(seeds, st.integers(0, 3), st.booleans())
def test_slices_and_checkpoints_are_exact(seed, cuts, checkpoints):
    model, evidence, joint = random_case(seed)
    machine, case = model.engine, model.case(**evidence)
    draft = whole = machine.draft(machine.planner.goal("marginals"), *case)
    if whole is None:
        assert not joint.any()
        return
    for _ in range(min(cuts, len(whole.order.variables))):
        draft = conditioning._without(machine, draft, conditioning._heaviest(draft))
    plans = (checkpointing.plan_moves(draft, 1.05**k, math.inf) for k in range(50, 400))
    moves = next(moves for moves, cost in plans if cost < math.inf) if checkpoints else None
    found = np.zeros(sum(joint.shape))
    slicing = conditioning.Slicing(draft, 1e8, moves)
    log_evidence = conditioning.sum_slices(machine, whole, slicing, case.likelihood, found)
    assert math.exp(log_evidence) == pytest.approx(joint.sum())
    assert not joint.any() or found == pytest.approx(marginals_of(joint))


def test_checkpoints_notice_what_floats_cannot_hold():
    """State 1 is all but ruled out at each end of a chain, and wins in the middle."""
    names = [str(v) for v in range(12)]
    factors = [bn.Factor(pair, np.eye(2)) for pair in pairwise(names)]
    factors += [bn.Factor([v], [1, 1e-100 if v in ("0", "1", "10", "11") else 1e60]) for v in names]
    machine = bn.MarkovNetwork([bn.Variable(v, (0, 1)) for v in names], factors).engine
    draft = machine.draft(machine.planner.goal("marginals"), machine.unobserved())
    slicing = conditioning.Slicing(draft, 1, checkpointing.plan_moves(draft, 1e6, math.inf)[0])
    with pytest.raises(FloatingPointError):
        conditioning.sum_slices(machine, draft, slicing, None, np.zeros(24))


@pytest.mark.parametrize("seed", range(40))
def test_estimates_are_within_their_errors(seed, little_work):
    model, evidence, joint = random_case(seed)
    with warnings.catch_warnings(action="ignore"):
        if not joint.any():
            with pytest.raises(bn.ImpossibleEvidence):
                model.query(**evidence, memory=1)
            return
        found = model.query(**evidence, memory=1)
    assert np.abs(flat(found) - marginals_of(joint)).max() <= (found.error or 1e-9) <= 0.02
    assert abs(found.log_evidence - math.log(joint.sum())) < 0.03


@pytest.mark.parametrize("seed", range(60))
def test_the_most_probable_states_with_no_memory(seed, little_work):
    model, evidence, joint = random_case(seed)
    over = range(joint.ndim) if seed % 4 else range(joint.ndim // 2 + 1)
    names, truth = [model.variables[v] for v in over], summed(joint, over)
    with warnings.catch_warnings(action="ignore"):
        if not joint.any():
            with pytest.raises(bn.ImpossibleEvidence):
                model.most_probable(over=names, **evidence, memory=1)
            return
        best = model.most_probable(over=names, **evidence, memory=1)
    value = math.log(truth[tuple(model.variable(k).code(s) for k, s in best.assignment.items())])
    assert best.exact or len(over) < joint.ndim
    assert best.log_probability == pytest.approx(value, abs=1e-9 if best.exact else 0.03)
    assert math.log(truth.max()) <= best.log_probability + (best.gap or 0) + 1e-9


def test_a_search_that_is_cut_short_gives_its_gap(monkeypatch):
    model = ising(14, 2.0)
    truth = model.most_probable(method="junction-tree").log_probability
    assert model.most_probable(memory="300KB").log_probability == pytest.approx(truth)
    monkeypatch.setattr(costs, "MOST_TO_ESTIMATE", 1)
    with pytest.warns(bn.BeliefnetWarning, match="below the best"):
        best = model.most_probable(memory="300KB")
    assert not best.exact and "APPROXIMATE" in str(best) and best.to_dict()["gap"] == best.gap
    assert best.log_probability <= truth + 1e-9 <= best.log_probability + best.gap
    assert best.log_probability == pytest.approx(model.query(given=best.assignment).log_evidence)


@pytest.mark.parametrize("summed_out", [0, 20])
def test_neighbourhood_search_reaches_the_best_states_of_a_small_model(summed_out):
    model = ising(9, 2.0)
    free, known = np.arange(summed_out, 81), model.engine.unobserved()
    known[free] = 0
    found = neighbourhoods.improve(model.engine, Case(known, None), free, 1e9)
    assert found[free].tolist() == model.engine.explain(free, model.engine.unobserved())[1].tolist()


def test_a_twentieth_of_the_memory_stays_exact_and_within_the_budget():
    model = ising(16, 5.0)
    truth, budget = model.query(), model.plan().bytes / 20
    ising(13, 1.0).query(memory="300KB")  # imports and compiles
    tracemalloc.start()
    try:
        found = model.query(memory=budget)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.exact and flat(found) == pytest.approx(flat(truth))
    assert found.log_evidence == pytest.approx(truth.log_evidence)
    assert peak < budget + 3e6  # the plan's own records


def test_the_error_shrinks_with_the_budget_and_two_modes_are_not_missed(little_work):
    model = ising(12, 1.5, field=0.05, least=0.0)
    truth = flat(model.query())
    loopy = model.query(method="belief-propagation")
    assert loopy.converged and np.abs(flat(loopy) - truth).max() > 0.1
    with pytest.warns(bn.BeliefnetWarning, match="approximate"):
        poor, good = (model.query(memory=memory) for memory in (1e4, 3e5))
    assert not poor.converged and good.error < poor.error
    for found in (poor, good):
        assert np.abs(flat(found) - truth).max() <= found.error == found.to_dict()["error"]


def by_regions(model, given, memory):
    """The marginals from loopy propagation, and those from regions that fit this memory."""
    case, within = model.case(given), model.engine.with_memory(memory)
    _, beliefs, how = propagate_beliefs(model, within, case)
    whole = within.draft(within.planner.goal("marginals"), *case)
    return beliefs, regions.refine(within, case, whole, how.inspect, beliefs, 1e10)


def test_regions_get_closer_as_they_grow():
    model, given = ising(10, 1.0), {"45": 1, "7": 0}
    truth = flat(model.query(given=given))
    (loopy, small), (_, large) = (by_regions(model, given, memory) for memory in (1e4, 1e5))
    errors = [np.abs(found - truth).mean() for found in (loopy, small, large)]
    assert errors[0] > errors[1] > errors[2] and errors[2] < errors[0] / 10


def test_a_region_that_holds_everything_is_exact():
    net, given = grid(4, 3), {"3_3": 1, "1_2": {0, 2}}
    assert by_regions(net, given, 1e9)[1] == pytest.approx(flat(net.query(given=given)))


def test_far_past_the_budget_regions_beat_loopy_propagation(little_work):
    model = ising(14, 1.0)
    truth, loopy = flat(model.query()), flat(model.query(method="belief-propagation"))
    with pytest.warns(bn.BeliefnetWarning, match="approximate"):
        found = model.query(memory=3e4)
    assert found.method == "local-elimination" and not found.converged
    assert np.abs(flat(found) - truth).max() <= found.error
    assert np.abs(flat(found) - truth).mean() < np.abs(loopy - truth).mean() / 2


def test_tables_past_the_budget(any_budget):
    net = grid(6, 3)
    rows = pl.DataFrame({"5_5": [0, 1, 0], "2_5": [None, 2, None], "0_0": [None] * 3})
    with warnings.catch_warnings(action="error"):
        for verb in (net.predict_proba, net.log_likelihood):
            assert np.array(verb(rows, memory="30KB")) == pytest.approx(np.array(verb(rows)))
        assert net.impute(rows, memory="10KB").equals(net.impute(rows))
        best = net.most_probable({"5_5": 0}, memory="30KB")
        assert best.posterior == pytest.approx(net.most_probable({"5_5": 0}).posterior)


def test_long_work_can_be_stopped():
    def stop(description, done, total):
        if description == "slices" and done:
            raise KeyboardInterrupt

    model, token = ising(13, 1.0), progress.watcher.set(stop)
    with pytest.raises(KeyboardInterrupt):
        model.query(memory="300KB")
    progress.watcher.reset(token)
    assert model.query(memory=1.1 * model.plan().bytes).exact  # the memory was given back


def test_everyday_questions_import_none_of_this():
    code = (
        "import sys, beliefnet as bn; net = bn.examples.burglary(); net.query();"
        "net.most_probable(); net.impute(net.sample(3)); print(*sys.modules)"
    )
    assert summing.__package__ not in subprocess.check_output(
        [sys.executable, "-c", code], text=True
    )


@pytest.mark.parametrize("name", ["CSP_11", "Promedus_14", "Segmentation_11", "linkage_16"])
def test_competition_models(name, shared):
    model, known = (
        bn.load(shared / f"uai/{name}.uai"),
        read_evidence(shared / f"uai/{name}.uai.evid"),
    )
    best = model.most_probable(known, memory="2MB")
    truth = model.most_probable(known, method="junction-tree")
    assert best.exact and best.log_probability == pytest.approx(truth.log_probability)
