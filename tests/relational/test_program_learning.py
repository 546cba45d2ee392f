import math
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beliefnet as bn
from beliefnet.relational.grounding.grounder import ground
from beliefnet.relational.learning.likelihood import ConditionalLikelihood
from beliefnet.relational.learning.terms import TrainingCases

TRUE = [("t.id", "r.id"), ("s.folder",)]
TWO = """{} {{
  If item(i), left(i, x, k) then x.id Qinf ({}) i.y
  If item(i), right(i, x, k) then x.id Qinf ({}) i.y
}}"""


def influents(program):
    return [statement.influents for statement in program.statements]


def two_sided(labels, left, right):
    def table(pairs):
        return pl.DataFrame(
            [(*pair, k) for k, pair in enumerate(pairs)], ["i", "x", "k"], orient="row"
        )

    items = pl.DataFrame({"id": range(len(labels)), "y": labels})
    return bn.Facts({"item": items, "left": table(left), "right": table(right)})


def noisy_or_data(seed=0, count=4000):
    rng = np.random.default_rng(seed)
    sides = [
        np.column_stack([rng.integers(count, size=count), rng.integers(2, size=count)])
        for _ in "lr"
    ]
    off = np.full(count, 0.95)
    for pairs, strengths in zip(sides, np.array([[0.1, 0.6], [0.3, 0.8]])):
        np.multiply.at(off, pairs[:, 0], 1 - strengths[pairs[:, 1]])
    return two_sided(rng.random(count) > off, *(side.tolist() for side in sides))


@pytest.mark.kernels
@settings(max_examples=30)
@given(
    st.integers(0, 1000),
    st.sampled_from(["WeightedMean", "NoisyOR"]),
    st.tuples(*[st.sampled_from(["Mean", "NoisyOR"])] * 2),
)
def test_a_pass_agrees_with_enumerating_every_hidden_choice(seed, outer, inner):
    rng = np.random.default_rng(seed)
    labels = [0, 1, *rng.integers(2, size=3).tolist()]
    sides = [[(int(rng.integers(5)), "ab"[rng.integers(2)]) for _ in range(5)] for _ in "lr"]
    block = bn.Program.parse(TWO.format(outer, *inner)).blocks[0]
    cases = TrainingCases(ground([block], two_sided(labels, *sides)), 0)
    likelihood = ConditionalLikelihood(cases, block)
    theta = likelihood.step(likelihood.normalised(rng.gamma(2.0, size=len(likelihood.prior))))[1]
    learned = likelihood.parameters(theta)
    names = [table.keys.to_series().to_list() for table in learned.tables]
    tables = [table.dense(np.arange(len(rows))) for table, rows in zip(learned.tables, names)]

    def ways(i, rows):
        """(probability, value, [(statement, row, value drawn)]) for one statement."""
        if inner[i] == "Mean":
            return [(tables[i][r, v] / len(rows), v, [(i, r, v)]) for r in rows for v in (0, 1)]
        return [
            (tables[i][rows, drawn].prod(), max(drawn), [(i, *pair) for pair in zip(rows, drawn)])
            for drawn in product((0, 1), repeat=len(rows))
        ]

    expected, logs = [np.zeros_like(table) for table in tables], []
    for case, y in enumerate(labels):
        rows = [[names[i].index(x) for item, x in sides[i] if item == case] for i in (0, 1)]
        active = {i: ways(i, rows[i]) for i in (0, 1) if rows[i]}
        if outer == "NoisyOR":
            leak = [(p, v, []) for v, p in enumerate(learned.weights)]
            worlds = [
                (math.prod(p), max(v), [draw for each in draws for draw in each])
                for p, v, draws in (zip(*both) for both in product(leak, *active.values()))
            ]
        else:
            shares = learned.weights / (learned.weights[list(active)].sum() or 1)
            worlds = [(shares[i] * p, v, draws) for i in active for p, v, draws in active[i]]
            worlds = worlds or [(learned.background[y], y, [])]
        total = sum(p for p, v, _ in worlds if v == y)
        logs.append(math.log(total))
        for p, v, draws in worlds:
            for i, row, drawn in draws:
                expected[i][row, drawn] += p / total * (v == y)

    found, counts, _ = likelihood.expect(theta)
    np.testing.assert_allclose(found, logs, atol=1e-12)
    for i in (0, 1):
        terms = cases.terms(block, i)
        cells = np.where(terms.states < 0, 0, expected[i][terms.rows, terms.states])
        np.testing.assert_allclose(counts[slice(*likelihood.offsets[i : i + 2])], cells, atol=1e-12)
    logits, direction = np.log(theta) / likelihood._scale, rng.normal(size=len(theta)) * 1e-6
    rise = likelihood.gradient(logits + direction)[0] - likelihood.gradient(logits - direction)[0]
    assert rise == pytest.approx(2 * likelihood.gradient(logits)[1] @ direction, abs=1e-11)


def test_weights_are_right_when_a_statement_is_often_absent():
    rng, count = np.random.default_rng(0), 10_000
    x, z = rng.integers(3, size=(2, count))
    present = rng.random(count) < 0.4
    labels = np.where(present & (rng.random(count) < 0.7), z, x)
    left, right = (
        list(enumerate(x.tolist())),
        [(i, int(z[i])) for i in np.flatnonzero(present).tolist()],
    )
    program = bn.Program.parse(TWO.format("WeightedMean", "Mean", "Mean"))
    program = program.fit(two_sided(labels, left, right))
    np.testing.assert_allclose(program.parameters[0].weights, [0.3, 0.7], atol=0.03)
    assert program.report.converged
    assert (np.diff(program.report.trace) >= -1e-9).all()


def test_noisy_or_is_recovered_by_both_methods_and_chosen_from_the_data():
    facts, program = noisy_or_data(), bn.Program.parse(TWO.format(*["NoisyOR"] * 3))
    by_em, by_gradient = program.fit(facts), program.fit(facts, method="gradient", restarts=2)
    assert by_gradient.report.objective == pytest.approx(by_em.report.objective, abs=1e-2)
    for index, strengths in enumerate([[0.1, 0.6], [0.3, 0.8]]):
        np.testing.assert_allclose(by_em.table(index).sort("x.id")["y=True"], strengths, atol=0.04)
    assert by_em.parameters[0].weights[1] == pytest.approx(0.05, abs=0.02)
    means = bn.Program.parse(TWO.format(*["Mean"] * 3))
    assert means.refine(facts, choose_rules=True, score="bdeu").blocks == program.blocks


def test_thousands_of_instances_do_not_underflow():
    left = [(i, "a") for i in range(3) for _ in range(3000)]
    facts = two_sided([0, 1, 0, 1, None], left, [(3, "a"), (4, "a")])
    for outer in ("Mean", "NoisyOR"):
        program = bn.Program.parse(TWO.format(outer, "NoisyOR", "Mean")).fit(facts)
        assert program.table(0)["y=1"][0] < 1e-3
        assert np.isfinite(program.report.objective)


@pytest.mark.parametrize("score", ["held-out", "cbic", "bdeu"])
def test_refinement_recovers_the_true_program(score):
    facts, prior = bn.examples.folders(seed=1), bn.examples.folders_program()
    climbed = prior.refine(facts, score=score, tol=1e-5)
    pruned = prior.refine(facts, score=score, tol=1e-5, search="exhaustive")
    every = prior.refine(facts, score=score, tol=1e-5, search="exhaustive", prune=False)
    assert influents(climbed) == TRUE
    assert climbed == pruned == every
    assert climbed.report.details["fits"] < pruned.report.details["fits"]
    listed = every.report.details["candidates"]
    assert len({str(candidate["influents"]) for candidate in listed}) == 64
    assert listed[0]["score"] == pytest.approx(min(it["score"] for it in listed), abs=0.01)


def test_cbic_is_its_formula_and_the_penalty_is_adjustable():
    facts, prior = bn.examples.folders(), bn.examples.folders_program()
    model = prior.refine(facts, score="cbic", penalty=0.1)
    held = model.held_out(facts)
    fit = np.log(held.probabilities[np.arange(500), held.truth]).sum()
    assert model.free_parameters == 12 * 3 * 10 + 1 + 1
    score = model.report.details["candidates"][0]["score"]
    assert score == pytest.approx(-2 * fit + 0.1 * model.free_parameters * math.log(500))
    assert influents(prior.refine(facts, score="cbic", penalty=2)) == [(), ("s.folder",)]


def test_many_folders_and_unknown_ones():
    facts = bn.examples.folders(folders=200, tasks=40, unknown=0.2)
    model = bn.examples.folders_program().refine(facts)
    assert influents(model) == TRUE
    assert model.statements[1].copies
    assert "s.folder is unknown in" in str(model.report)
    assert model.predict_proba(facts).height == facts["doc"]["folder"].null_count()


@pytest.mark.parametrize("influent", ["s.y", "Copy(s.y)"])
def test_an_unknown_target_is_summed_out_where_it_is_an_influent(influent):
    """Copies show how they follow their sources, even if every one of those is unknown."""
    rng, count = np.random.default_rng(0), 3000
    kinds = rng.integers(3, size=2 * count)
    first = np.where(rng.random(2 * count) < 0.85, kinds, rng.integers(3, size=2 * count))
    copies = np.where(rng.random(count) < 0.7, first[:count], rng.integers(3, size=count))
    labels = [None] * count + [*first[count:].tolist(), *copies.tolist()]
    facts = {
        "doc": pl.DataFrame({"id": range(3 * count), "y": pl.Series(labels, dtype=int)}),
        "tag": pl.DataFrame({"d": range(2 * count), "t": kinds}),
        "source": pl.DataFrame({"s": range(count), "d": range(2 * count, 3 * count)}),
    }
    program = bn.Program.parse(f"""Mean {{
        If doc(d), tag(d, t) then t.id Qinf d.y
        If doc(d), doc(s), source(s, d) then {influent} Qinf d.y }}""").fit(facts)
    table = program.table(1).sort("s.y").drop("s.y").to_numpy()
    np.testing.assert_allclose(table, 0.7 * np.eye(3) + 0.1, atol=0.04)
    assert "it is summed out" in str(program.report)


def test_cross_validation_never_sees_the_label_that_it_predicts():
    facts, prior = bn.examples.folders(200), bn.examples.folders_program()
    held = prior.held_out(facts, folds=4, seed=3)
    hidden = facts["doc"]["folder"].clone().scatter(np.flatnonzero(held.fold == 2), None)
    rest = dict(facts) | {"doc": facts["doc"].with_columns(hidden)}
    expected = prior.fit(rest).predict_proba(rest).drop("id").to_numpy()
    np.testing.assert_allclose(held.probabilities[held.fold == 2], expected, atol=1e-9)
    assert held.ranks.sum() == pytest.approx(200)
    assert prior.held_out(facts, folds=4, size=10).mean_reciprocal_rank < held.mean_reciprocal_rank
    refined = prior.held_out(facts, folds=4, seed=3, score="bdeu")
    assert refined.mean_reciprocal_rank > held.mean_reciprocal_rank


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": "hillclimb"}, "did you mean 'hill-climb'"),
        ({"score": "CBIC"}, "did you mean 'cbic'"),
        ({"method": "newton"}, "unknown method"),
        ({"penalty": -1}, "penalty must be"),
        ({"restarts": -1}, "restarts must be"),
        ({"max_iter": 0}, "max_iter must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        bn.examples.folders_program().refine(bn.examples.folders(30), **options)


def test_cora(shared):
    papers, topics = np.loadtxt(shared / "relational/cora/cora_labels.txt", int).T
    known = pl.Series(topics).scatter(np.flatnonzero(papers % 5 == 0), None)
    cites = bn.Source(shared / "relational/cora/cora_edgelist.txt", header=False)
    facts = bn.Facts({"paper": pl.DataFrame({"id": papers, "topic": known}), "cites": cites})
    program = bn.Program.parse("""WeightedMean {
        If paper(p), paper(q), cites(p, q) then q.topic Qinf p.topic
        If paper(p), paper(q), cites(q, p) then q.topic Qinf p.topic
    }""").fit(facts, pseudo_likelihood=True)
    with pytest.warns(bn.BeliefnetWarning, match="approximate"):
        found = program.predict(facts)
    assert (found["topic"].to_numpy() == topics[papers % 5 == 0]).mean() >= 0.87
