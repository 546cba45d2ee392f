"""Every kind of question, through the public interface."""

import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import full_joint, random_network

import beliefnet as bn
from beliefnet.inference.exact.costs import Routes

CALLS = {"JohnCalls": "yes", "MaryCalls": "yes"}
EXACT = ["junction-tree", "variable-elimination", "enumeration"]
METHODS = [*EXACT, "belief-propagation", "likelihood-weighting", "gibbs"]
BINARY = [0, 1]


def flat(posterior):
    return [p for marginal in posterior.values() for p in marginal.values()]


def on(probability):
    return np.stack([1 - np.array(probability), probability], axis=-1)


def naive_bayes(rates):
    features = [bn.Table(f"f{i}", BINARY, on(rate), ["class"]) for i, rate in enumerate(rates)]
    return bn.Network([bn.Table("class", BINARY, [0.5, 0.5]), *features])


def chain(length, states):
    rng = np.random.default_rng(0)
    rest = (
        bn.Table(f"x{i}", range(states), rng.dirichlet([1] * states, states), [f"x{i - 1}"])
        for i in range(1, length)
    )
    return bn.Network([bn.Table("x0", range(states), [1 / states] * states), *rest])


@pytest.mark.parametrize("method", [*EXACT, "belief-propagation"])
def test_burglary(method):
    posterior = bn.examples.burglary().query("Burglary", CALLS, method=method)
    assert posterior["Burglary"]["yes"] == pytest.approx(0.284172, abs=5e-7)
    assert math.exp(posterior.log_evidence) == pytest.approx(0.00208410, abs=1e-8)
    assert (posterior.exact, posterior.method) == (True, method)


def test_enumeration_shows_its_working():
    working = bn.examples.burglary().query("Burglary", CALLS, method="enumeration").working
    assert "0.001 * 0.002 * 0.95 * 0.9 * 0.7 = 1.197e-06" in working
    assert "P(Burglary=yes | evidence) = 0.284172" in working


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from(EXACT[:2]))
def test_exact_methods_agree_with_enumeration(seed, method):
    net, rng = random_network(seed), np.random.default_rng(seed)
    a, b, c, d = rng.permutation(net.variables)[:4].tolist()
    question = {
        "given": {a: net.states(a)[-1], b: set(net.states(b)[:2])},
        "likelihood": {c: rng.random(len(net.states(c)))},
        "do": {d: net.states(d)[0]} if seed % 2 else None,
    }
    try:
        expected = net.query(method="enumeration", **question)
    except bn.ImpossibleEvidence:
        with pytest.raises(bn.ImpossibleEvidence):
            net.query(method=method, **question)
        return
    posterior = net.query(method=method, **question)
    assert flat(posterior) == pytest.approx(flat(expected))
    assert posterior.log_evidence == pytest.approx(expected.log_evidence)
    assert [list(m) for m in posterior.values()] == [list(net.states(v)) for v in net.variables]


@pytest.mark.parametrize("name", ["asia", "alarm", "insurance", "pathfinder", "andes", "pigs"])
def test_agrees_with_pyagrum(shared, name):
    import pyagrum as gum

    from benchmarks.networks import cases, observed_rows, to_agrum

    net = bn.load(shared / f"networks/{name}.bif.gz")
    frame = observed_rows(net, 40)
    peer, batch = gum.LazyPropagation(to_agrum(net)), net.predict_proba(frame)
    for row, case in enumerate(cases(frame[:2])):
        peer.setEvidence(case)
        expected = np.concatenate([peer.posterior(v).toarray() for v in net.variables])
        assert np.allclose(flat(net.query(given=case)), expected, rtol=0, atol=1e-9)
        assert np.allclose(batch.iloc[row], expected, rtol=0, atol=1e-9)


def test_childless_variables_are_planned_apart_when_together_they_do_not_fit():
    rng = np.random.default_rng(0)
    roots = [bn.Table(f"r{i}", BINARY, rng.dirichlet([1, 1])) for i in range(40)]
    pairs = [(a, b) for a, b in product(roots, roots) if a.name < b.name]
    leaves = [
        bn.Table(a.name + b.name, BINARY, on(rng.random((2, 2))), [a.name, b.name])
        for a, b in pairs
    ]
    posterior = bn.Network(roots + leaves).query(method="junction-tree")
    for (a, b), leaf in zip(pairs, leaves):
        expected = np.einsum("i,j,ijk", a.probabilities, b.probabilities, leaf.probabilities)
        assert list(posterior[leaf.name].values()) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["Grids_13", "Pedigree_11", "Promedus_24", "Segmentation_11"])
def test_competition_models(shared, cli, name):
    path = shared / f"uai/{name}.uai"
    answer = json.loads(cli("query", path, "--evidence", f"{path}.evid", "--json").out)
    numbers = iter(path.with_suffix(".uai.MAR").read_text().split()[2:])
    solution = [float(next(numbers)) for size in numbers for _ in range(int(size))]
    assert flat(answer["marginals"]) == pytest.approx(solution, abs=1e-5)
    log10 = float(path.with_suffix(".uai.PR").read_text().split()[-1])
    assert answer["log_evidence"] / math.log(10) == pytest.approx(log10, abs=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_a_contradiction_is_impossible_even_where_it_could_be_pruned(method):
    net = bn.Network(
        [
            bn.Table("A", BINARY, [0.5, 0.5]),
            bn.Table("B", BINARY, [0.5, 0.5]),
            bn.Deterministic("C", BINARY, "or", ["A", "B"]),
            bn.Table("D", BINARY, on([0.1, 0.8]), ["C"]),
        ]
    )
    with pytest.raises(bn.ImpossibleEvidence, match="C=1"):
        net.query("D", {"A": 0, "B": 0, "C": 1}, method=method)
    frame = pl.DataFrame({"A": [0, 1], "B": [0, 0], "C": [1, 1]})
    with pytest.warns(bn.BeliefnetWarning, match="1 row of impossible"):
        assert net.predict_proba(frame, "D")["D=1"].to_list() == [None, pytest.approx(0.8)]


@pytest.mark.parametrize("half", [1000, 1500])  # at 1500 the odds pass the range of a float
@pytest.mark.parametrize("method", [*EXACT, "belief-propagation"])
def test_thousands_of_findings(method, half):
    net = naive_bayes([[0.1, 0.2]] * half + [[0.2, 0.1]] * half)
    findings = dict.fromkeys(net.variables[1:], 1)
    posterior = net.query("class", findings, method=method)
    assert posterior["class"][1] == pytest.approx(0.5)
    assert posterior.log_evidence == pytest.approx(-3.912023 * half)


def test_thousands_of_findings_in_a_batch():
    net = naive_bayes([[1e-4, 0.5]] * 150 + [[0.5, 1e-4]] * 150)
    frame = pl.DataFrame({name: [1, 1, None, 1] for name in net.variables[1:]})
    assert net.predict_proba(frame, "class")["class=1"].to_list() == pytest.approx([0.5] * 4)
    assert net.log_likelihood(frame)[0] == pytest.approx(150 * math.log(0.5e-4))


@pytest.mark.parametrize("method", ["junction-tree", "belief-propagation"])
def test_overwhelming_odds_survive_a_deterministic_link(method):
    net = naive_bayes([[1e-4, 0.5]] * 200).replace(
        bn.Table("copy", BINARY, np.eye(2), ["class"]),
        *(bn.Table(f"g{i}", BINARY, on([0.5, 1e-4]), ["copy"]) for i in range(200)),
    )
    findings = {name: 1 for name in net.variables if name[0] in "fg"}
    assert net.query("copy", findings, method=method)["copy"][1] == pytest.approx(0.5)


def test_marginal_map_is_not_part_of_the_most_probable_explanation():
    net = bn.Network(
        [bn.Table("A", BINARY, [0.4, 0.6]), bn.Table("B", BINARY, on([1, 0.5]), ["A"])]
    )
    best = net.most_probable()
    assert best.assignment == {"A": 0, "B": 1}
    assert best.log_probability == pytest.approx(math.log(0.4))
    assert net.most_probable(over=["A"]).assignment == {"A": 1}
    assert net.most_probable({"B": 1}).posterior == pytest.approx(4 / 7)


def test_imputation_is_joint():
    net = bn.Network(
        [bn.Table("A", range(3), [0.4, 0.3, 0.3]), bn.Table("B", BINARY, on([0, 1, 1]), ["A"])]
    )
    filled = net.impute(pd.DataFrame({"A": [None, 2], "B": [None, None]}))
    assert filled.to_numpy().tolist() == [[0, 0], [2, 1]]


def test_an_intervention_tells_nothing_about_its_causes():
    net = chain(3, 2)
    posterior = net.query(do={"x1": 1})
    assert posterior["x0"] == pytest.approx(net.query("x0")["x0"])
    assert list(posterior["x2"].values()) == pytest.approx(net.table("x2")[1])
    assert posterior.log_evidence == pytest.approx(0)


def test_queries_leave_nothing_behind():
    net = bn.examples.everyday()
    plain = flat(net.query())

    def disturb(_):
        net.query(likelihood={"weather": {"sun": 0.1, "rain": 0.9}})
        with pytest.raises(bn.ImpossibleEvidence):
            net.query(given={"has_car": "no", "transport": "car"})
        return flat(net.query())

    assert all(again == plain for again in ThreadPoolExecutor(4).map(disturb, range(200)))
    assert flat(pickle.loads(pickle.dumps(net)).query()) == plain


def test_a_flat_likelihood_changes_nothing():
    net = bn.Network([bn.Table("A", BINARY, [0.8, 0.2])])
    assert flat(net.query(likelihood={"A": [0.5, 0.5]})) == pytest.approx([0.8, 0.2])


def test_many_targets_need_no_joint_table():
    net = chain(22, 5)
    result = net.predict_proba(pl.DataFrame({"x0": [3], "x21": [1]}), net.variables[1:21])
    assert result.row(0) == pytest.approx(flat(net.query(net.variables[1:21], {"x0": 3, "x21": 1})))
    with pytest.raises(bn.TooLarge):
        net.joint(net.variables[1:21])


def test_equal_rows_are_computed_once(monkeypatch):
    net, seen = chain(5, 2), []
    run = type(net.engine).run
    monkeypatch.setattr(
        type(net.engine), "run", lambda *a, **k: (seen.extend(a[4]), run(*a, **k))[1]
    )
    assert len(net.predict_proba(net.sample(50_000), "x2")) == 50_000
    assert 16 <= len(seen) <= 64


def test_frames_keep_their_kind_and_a_target_is_not_its_own_evidence():
    net = bn.examples.burglary()
    frame = pd.DataFrame(
        {"Burglary": ["no", "no"], **{k: [v, None] for k, v in CALLS.items()}}, index=[7, 3]
    )
    result = net.predict_proba(frame, "Burglary")
    assert result["Burglary=yes"].to_dict() == pytest.approx({7: 0.284172, 3: 0.001}, abs=1e-6)
    assert net.predict(pl.from_pandas(frame), ["Alarm"])["Alarm"].to_list() == ["yes", "no"]
    assert net.predict_proba(frame)["Burglary=no"].tolist() == [1, 1]
    assert net.log_likelihood(frame)[1] == pytest.approx(math.log(0.999))
    assert net.predict_proba(frame[:0], "Alarm").shape == (0, 2)


def test_the_thread_count_changes_no_bit(monkeypatch):
    net = random_network(3, size=30, least_states=2, zeros=0)
    codes = np.random.default_rng(0).integers(-1, 2, (30, 20_000), np.int16)
    results = []
    for count in "13":
        monkeypatch.setenv("BELIEFNET_THREADS", count)
        results.append(
            (net.engine.counts(codes)[1].tobytes(), net.sample(40_000).hash_rows().sum())
        )
    assert results[0] == results[1]


def test_two_hundred_causes():
    rng = np.random.default_rng(0)
    priors, strengths = rng.random(200) / 50, rng.random(200)
    causes = [bn.Table(f"c{i}", BINARY, on(p)) for i, p in enumerate(priors)]
    names = [cause.name for cause in causes]
    net = bn.Network([*causes, bn.NoisyOr("effect", BINARY, strengths, names, leak=0.01)])
    off = 0.99 * np.prod(1 - priors * strengths)
    off_given_first = off * (1 - strengths[0]) / (1 - priors[0] * strengths[0])
    for method in ("auto", "belief-propagation"):
        posterior = net.query(given={"effect": 1}, method=method)
        assert posterior.exact
        assert posterior["c0"][1] == pytest.approx(priors[0] * (1 - off_given_first) / (1 - off))
    with pytest.warns(bn.BeliefnetWarning, match="approximate"):
        best = net.most_probable({"effect": 1})
    likeliest = np.argmax(priors / (1 - priors) * (1 - 0.99 * (1 - strengths)))
    assert [name for name, state in best.assignment.items() if state] == [f"c{likeliest}"]
    assert not best.exact
    counted = bn.Network([*causes, bn.Deterministic("any", BINARY, "or", names)])
    assert counted.query("any")["any"][0] == pytest.approx(np.prod(1 - priors))


def test_a_wide_grid_is_refused_or_approximated_and_says_so(monkeypatch):
    monkeypatch.setattr("beliefnet.inference.exact.costs.MOST_TO_ESTIMATE", 1e8)

    def cell(row, column):
        above = [f"{r},{c}" for r, c in ((row - 1, column), (row, column - 1)) if min(r, c) >= 0]
        return bn.Table(f"{row},{column}", BINARY, on(np.full((2,) * len(above), 0.3)), above)

    grid = bn.Network(cell(row, column) for row, column in product(range(60), repeat=2))
    assert not grid.plan().fits
    for method in EXACT:
        with pytest.raises(bn.TooLarge, match=r"would (need|sum) .*\d"):
            grid.query("59,59", method=method)
    with pytest.warns(bn.BeliefnetWarning, match="approximate"):
        posterior = grid.query("59,59")
    assert posterior["59,59"][1] == pytest.approx(0.3, abs=posterior.error)
    assert posterior.error < 0.1
    assert "APPROXIMATE" in str(posterior)
    assert posterior.to_dict()["exact"] is False
    assert grid.query("3,3").exact


@given(st.integers(0, 10**6))
def test_d_separation_is_independence(seed):
    net = random_network(seed, most_parents=2, zeros=0, least_states=2)
    a, b, *rest = np.random.default_rng(seed).permutation(6)[: 2 + seed % 3].tolist()
    table = np.einsum(full_joint(net), range(6), [a, b, *rest])
    apart = np.allclose(table * table.sum((0, 1)), table.sum(1)[:, None] * table.sum(0), 1e-11, 0)
    names = np.array(net.variables)
    assert net.d_separated(names[a], names[b], names[rest]) == apart
    blanket = net.markov_blanket(names[a])
    assert net.d_separated(names[a], set(names) - {names[a], *blanket}, blanket)


def test_mistakes_name_the_nearest_spelling():
    net = bn.examples.burglary()
    with pytest.raises(bn.UnknownName, match="did you mean 'Burglary'"):
        net.query("burglery")
    with pytest.raises(bn.UnknownName, match="state 'Yes' of 'Alarm'; did you mean 'yes'"):
        net.query(given={"Alarm": "Yes"})
    with pytest.raises(bn.UnknownName, match="state 1 of 'Alarm'"):
        net.query(given={"Alarm": 1})
    with pytest.raises(bn.BeliefnetError, match="no weight to 'no'"):
        net.query(likelihood={"Alarm": {"yes": 1}})
    assert flat(
        net.query(given={"Alarm": None, "Burglary": math.nan, "Earthquake": pd.NA})
    ) == flat(net.query())


def test_pandas_rows_and_weights_are_read_by_label():
    net = bn.examples.burglary()
    assert net.query(given=pd.Series(CALLS)) == net.query(given=CALLS)
    backwards = {"Alarm": pd.Series({"yes": 0.9, "no": 0.1})}
    assert net.query(likelihood=backwards) == net.query(likelihood={"Alarm": [0.1, 0.9]})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net: net.query(CALLS), "pass evidence as given="),
        (lambda net: net.most_probable(["Alarm"]), "given must be a dict"),
        (lambda net: net.query(given={"Alarm": {"no": 1, "yes": 9}}), "belong in likelihood="),
        (lambda net: net.query(given={"Alarm": "yes"}, do={"Alarm": "no"}), r"do\(Alarm=no\)"),
        (lambda net: net.query(3), "unknown variable 3"),
        (lambda net: net.sample(2.5), "rows must be a whole number"),
        (lambda net: net.query(method="gibbs", seed=-1), "seed must be"),
    ],
)
def test_arguments_in_the_wrong_place_are_refused(mistake, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        mistake(bn.examples.burglary())


def test_answers_can_be_pickled():
    best = bn.examples.burglary().most_probable(CALLS)
    assert pickle.loads(pickle.dumps(best)).posterior == best.posterior


def test_a_long_run_of_queries_keeps_its_answers():
    net = random_network(3, size=12, least_states=2, zeros=0.4)
    net.engine.planner.routes = Routes(any_case_products=0)

    def answer(states):
        try:
            posterior = net.query(net.variables[2:7], dict(zip(net.variables, states)))
        except bn.ImpossibleEvidence:
            return None
        return posterior.to_dict()

    cases = list(product(*net.all_states[:4]))[:50]
    first = list(map(answer, cases))
    assert None in first
    assert any(first)
    for _ in range(150 // len(cases) + 1):
        assert list(map(answer, cases)) == first


def test_most_probable_causes_of_a_wide_compact_node():
    causes = [bn.Table(f"c{i}", BINARY, [0.99 - i / 1000, 0.01 + i / 1000]) for i in range(200)]
    names, rows = [cause.name for cause in causes], pl.DataFrame({"y": [0, 1]})
    net = bn.Network([*causes, bn.Deterministic("y", BINARY, "or", names)])
    best = net.most_probable({"y": 1})
    assert best.exact
    assert [name for name, state in best.assignment.items() if state] == ["c199"]
    assert net.impute(rows)["c199"].to_list() == [0, 1]
    assert net.describe("y").startswith("y = or(c0, c1")

    noisy = net.replace(bn.NoisyOr("y", BINARY, [0.9] * 200, names))
    with pytest.warns(bn.BeliefnetWarning, match="filled approximately"):
        assert noisy.impute(rows)["c199"].to_list() == [0, 1]
    assert noisy.describe("y").splitlines()[-1].split() == ["c199=1", "0.1", "0.9"]
