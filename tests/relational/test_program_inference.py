"""Predictions against enumeration, the unrolled network and ProbLog."""

import math
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.relational.prediction import predictor

RULES = ("Mean", "WeightedMean", "NoisyOR")
TEXT = """{outer} {{
  If {{doc(d), tag(d, t)}} then t.id, d.kind Qinf ({inner}) d.y
  If {{doc(d), doc(s), source(s, d)}} then {source} Qinf ({inner}) d.y
}}"""


def world(seed, docs, states, hidden):
    """Plain lists: labels, kinds, (doc, tag) and (source, doc) pairs."""
    rng = np.random.default_rng(seed)
    labels = [int(y) for y in rng.integers(states, size=docs)]
    for doc in rng.choice(docs, hidden, replace=False):
        labels[doc] = None
    kinds = [[None, "a", "b"][k] for k in rng.integers(3, size=docs)]
    tags = [(d, t) for d in range(docs) for t in "pqr" if rng.random() < 0.4]
    sources = [(s, d) for d in range(docs) for s in range(max(0, d - 5), d) if rng.random() < 0.55]
    return labels, kinds, tags, sources


def facts_of(labels, kinds, tags, sources):
    return {
        "doc": pl.DataFrame({"id": range(len(labels)), "y": labels, "kind": kinds}),
        "tag": pl.DataFrame(tags, schema=["doc", "tag"], orient="row"),
        "source": pl.DataFrame(sources, schema=["source", "doc"], orient="row"),
    }


def fitted(outer, inner, states=2, source="s.y"):
    program = bn.Program.parse(TEXT.format(outer=outer, inner=inner, source=source))
    return program.fit(facts_of(*world(0, 30, states, 3)), max_iter=4)


def lookup(program, index):
    width = len(program.statements[index].influents)
    rows = {row[:width]: np.array(row[width:]) for row in program.table(index).rows()}
    uses = dict(zip(rows, program.parameters[0].tables[index].uses))

    def row(*values):
        alike = [key for key in rows if all(v in (None, k) for v, k in zip(values, key))]
        if values in rows or not alike:
            return rows.get(values, program.parameters[0].background)
        return np.average([rows[key] for key in alike], axis=0, weights=[uses[k] for k in alike])

    return row


def combine(rule, parts, weights):
    if rule == "NoisyOR":
        off = math.prod(part[0] for part in parts)
        return np.array([off, 1 - off])
    return np.average(parts, axis=0, weights=weights)


def enumerated(program, labels, kinds, tags, sources):
    """The definition: multiply every document's conditional, and sum."""
    block, learned = program.blocks[0], program.parameters[0]
    by_tag, by_source = lookup(program, 0), lookup(program, 1)

    def conditional(doc, values):
        first = [by_tag(t, kinds[doc]) for d, t in tags if d == doc]
        second = [by_source(str(values[s])) for s, d in sources if d == doc]
        active = [(i, rows) for i, rows in enumerate([first, second]) if rows]
        parts = [combine(block.statements[i].rule, rows, None) for i, rows in active]
        if block.rule == "NoisyOR":
            return combine("NoisyOR", [learned.weights, *parts], None)
        weights = [learned.weights[i] for i, _ in active]
        return combine("Mean", parts, weights) if parts else learned.background

    hidden = [doc for doc, label in enumerate(labels) if label is None]
    marginals = np.zeros((len(hidden), len(program.states())))
    for guess in product(program.states(), repeat=len(hidden)):
        values = dict(enumerate(labels)) | dict(zip(hidden, guess))
        joint = math.prod(conditional(doc, values)[values[doc]] for doc in values)
        marginals[range(len(hidden)), guess] += joint
    return marginals / marginals.sum(axis=1, keepdims=True)


def predicted(program, facts):
    return program.predict_proba(facts).drop("id").to_numpy()


def unrolled(program, facts, names):
    answer = program.unroll(facts).query(names)
    assert answer.exact
    return [list(answer[name].values()) for name in names]


CASES = [(*pair, 2, "s.y") for pair in product(RULES, RULES)]
CASES += [("WeightedMean", "Mean", 3, "s.y"), ("Mean", "Mean", 4, "Copy(s.y)")]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_predictions_agree_with_enumeration_and_the_unrolled_network(case):
    program = fitted(*case)
    for seed in (1, 2):
        small = world(seed, 9, case[2], 7 - case[2])
        facts, expected = facts_of(*small), enumerated(program, *small)
        names = [f"doc({doc}).y" for doc, label in enumerate(small[0]) if label is None]
        np.testing.assert_allclose(predicted(program, facts), expected, atol=1e-12)
        np.testing.assert_allclose(unrolled(program, facts, names), expected, atol=1e-12)


@pytest.mark.parametrize(("outer", "inner"), list(product(RULES, RULES)))
def test_predictions_agree_with_problog(outer, inner):
    from problog import get_evaluatable
    from problog.program import PrologString

    program = fitted(outer, inner)
    learned, by_tag, by_source = program.parameters[0], lookup(program, 0), lookup(program, 1)
    labels, kinds, tags, sources = small = world(3, 5, 2, 3)

    def select(rule, head, bodies, weights):
        if rule == "NoisyOR":
            return [f"{head} :- {body}." for body in bodies]
        shares = np.array(weights) / sum(weights)
        choice = "; ".join(f"{p:.17f}::pick({head}, {j})" for j, p in enumerate(shares))
        return [f"{choice}.", *(f"{head} :- pick({head}, {j}), {b}." for j, b in enumerate(bodies))]

    lines = []
    for doc, label in enumerate(labels):
        mine = [t for d, t in tags if d == doc], [s for s, d in sources if d == doc]
        lines += [f"{by_tag(t, kinds[doc])[1]:.17f}::on({doc}, {t})." for t in mine[0]]
        lines += [f"{by_source('1')[1]:.17f}::on({doc}, {s}) :- y({s})." for s in mine[1]]
        lines += [f"{by_source('0')[1]:.17f}::on({doc}, {s}) :- \\+y({s})." for s in mine[1]]
        active = [i for i in (0, 1) if mine[i]]
        for i in active:
            lines += select(
                inner, f"q({doc}, {i})", [f"on({doc}, {x})" for x in mine[i]], [1] * len(mine[i])
            )
        if active:
            lines += select(
                outer, f"y({doc})", [f"q({doc}, {i})" for i in active], learned.weights[active]
            )
        if outer == "NoisyOR" or not active:
            alone = learned.weights if outer == "NoisyOR" else learned.background
            lines.append(f"{alone[1]:.17f}::y({doc}).")
        lines.append(
            f"query(y({doc}))."
            if label is None
            else f"evidence(y({doc}), {str(label == 1).lower()})."
        )
    answers = get_evaluatable().create_from(PrologString("\n".join(lines))).evaluate()
    expected = [answers[term] for term in sorted(answers, key=str)]
    np.testing.assert_allclose(predicted(program, facts_of(*small))[:, 1], expected, atol=1e-9)


def test_two_targets_that_influence_each_other_and_two_unknowns_in_one_instance():
    program = bn.Program.parse("""
        If doc(d), doc(s), doc(u), source(s, d), source(u, d) then s.y, u.y, s.kind Qinf d.y
        If doc(d) then d.y Qinf d.kind""").fit(facts_of(*world(0, 60, 3, 5)))
    facts = facts_of(*world(4, 6, 3, 4))
    found = program.predict_proba(facts)
    for target, columns in (("y", ["y=0", "y=1", "y=2"]), ("kind", ["kind=a", "kind=b"])):
        alone = program.predict_proba(facts, target)
        expected = unrolled(program, facts, [f"doc({doc}).{target}" for doc in alone["id"]])
        np.testing.assert_allclose(alone[columns].to_numpy(), expected, atol=1e-12)
        assert found.join(alone, on="id", how="semi")[columns].equals(alone[columns])


@pytest.mark.parametrize("rule", ["Mean", "NoisyOR"])
def test_unrolling_grows_in_proportion_to_the_instances(rule):
    facts = facts_of([None] * 201, ["a"] * 201, [(0, "p")], [(s, 200) for s in range(200)])
    program = fitted(rule, rule)
    assert program.unroll(facts).factor_graph.values.size < 200 * 30
    np.testing.assert_allclose(
        predicted(program, facts)[-1:], unrolled(program, facts, ["doc(200).y"])
    )


def test_the_known_targets_of_an_unrolled_network_can_be_changed(tmp_path):
    program = fitted("Mean", "Mean", 3)

    def facts(*labels):
        return facts_of(labels, ["a"] * 3, [(1, "p")], [(0, 1), (1, 2)])

    network = program.unroll(facts(0, None, 1))
    for options, labels in [
        ({"given": program.evidence(facts(0, None, 1))}, (0, None, 1)),
        ({"given": {"doc(0).y": 2}}, (2, None, 1)),
        ({"given": pd.Series({"doc(0).y": 2, "doc(2).y": 0})}, (2, None, 0)),
        ({"given": {"doc(2).y": None}}, (0, None, None)),
        ({"do": {"doc(2).y": 0}}, (0, None, None)),
    ]:
        found = network.query("doc(1).y", **options)["doc(1).y"]
        np.testing.assert_allclose(list(found.values()), predicted(program, facts(*labels))[0])
    with pytest.warns(bn.BeliefnetWarning, match="not its 2 known targets"):
        network.save(tmp_path / "net.json")
    assert bn.load(tmp_path / "net.json") == network


def test_an_answer_that_is_not_exact_says_so(monkeypatch):
    monkeypatch.setattr(predictor, "MAX_COUPLED", 1)
    with pytest.warns(bn.BeliefnetWarning, match="approximated from their influents alone"):
        found = predicted(fitted("Mean", "Mean"), facts_of(*world(1, 9, 2, 5)))
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_a_cycle_is_named_unless_pseudo_likelihood_is_asked_for():
    labels, kinds, tags, sources = world(0, 30, 2, 0)
    labels[3] = labels[4] = None
    facts = facts_of(labels, kinds, tags, [*sources, (3, 4), (4, 3)])
    program = bn.Program.parse("If doc(d), doc(s), source(s, d) then s.y Qinf d.y")
    with pytest.raises(bn.ModelError, match=r"doc\(3\).y -> doc\(4\).y -> doc\(3\).y"):
        program.fit(facts)
    program = program.fit(facts, pseudo_likelihood=True)
    with pytest.warns(bn.BeliefnetWarning, match="cycles, so predictions are approximate"):
        found = dict(zip((3, 4), predicted(program, facts)))
    table = program.table(0).drop_nulls().sort("s.y").drop("s.y").to_numpy()
    for doc in found:  # the fixed point
        parents = {s for s, d in facts["source"].rows() if d == doc}
        beliefs = [found[s] if s in found else np.eye(2)[labels[s]] for s in parents]
        np.testing.assert_allclose(found[doc], np.mean(beliefs, axis=0) @ table, atol=1e-6)
    with pytest.raises(bn.ModelError, match="cycle"):
        program.unroll(facts)
    with pytest.raises(bn.ModelError, match=r"doc\(7\).y influences itself"):
        program.fit(facts_of(labels, kinds, tags, [(7, 7)]))


@pytest.mark.parametrize(("outer", "inner"), list(product(RULES[1:], RULES[::2])))
def test_shares_of_an_answer(outer, inner):
    program = fitted(outer, inner)
    facts = facts_of([0, 1, None], ["a"] * 3, [(2, "p")], [(0, 2), (1, 2)])
    why = program.explain(facts, 2, 1)
    assert why.probability == pytest.approx(predicted(program, facts)[0, 1])
    assert sum(why.statements.values()) + why.background == pytest.approx(1)
    assert sum(item.share for item in why.instances) + why.background == pytest.approx(1)
    first = lookup(program, 0)("p", "a")
    if outer == "NoisyOR":
        assert why.statements[0] == pytest.approx(np.log(first[0]) / np.log(1 - why.probability))
    else:
        assert why.statements[0] == pytest.approx(
            program.parameters[0].weights[0] * first[1] / why.probability
        )
    assert {"d": "2", "s": "1"} in [item.binding for item in why.instances]
    assert "s.y=1" in str(why)
    with pytest.raises(bn.UnknownName, match="unknown id 9"):
        program.explain(facts, 9)


def test_ranks_and_modes_follow_the_probabilities():
    program, facts = fitted("Mean", "Mean", 4), facts_of(*world(1, 12, 4, 5))
    chances, ranks = predicted(program, facts), program.rank(facts, top=2)
    assert ranks.columns == ["id", "rank", "y", "probability"]
    np.testing.assert_allclose(ranks["probability"], -np.sort(-chances)[:, :2].ravel())
    assert program.predict(facts)["y"].to_list() == chances.argmax(axis=1).tolist()
    nothing = facts_of(*world(1, 12, 4, 0))
    assert program.predict_proba(nothing).shape == (0, 5)
    assert program.rank(nothing).height == program.predict(nothing).height == 0
