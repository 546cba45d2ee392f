"""Recommending, asking and explaining, against brute force."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from oracles import full_joint, random_network

import beliefnet as bn

seeds = st.integers(0, 10**6)


def slice_of(net, names, finding):
    """The posterior over `names`, from the full joint table."""
    ((name, state),) = finding.items()
    table = np.einsum(
        full_joint(net), range(len(net.variables)), [net.index(n) for n in (name, *names)]
    )
    table = table[net.variable(name).code(state)]
    assume(table.any())
    return table / table.sum()


@settings(max_examples=40)
@given(seeds)
def test_recommendations_and_questions(seed):
    net = random_network(seed, least_states=2)
    seen, item, target, other = net.variables[:4]
    finding = {seen: net.states(seen)[0]}
    table = slice_of(net, [item, other, target], finding)

    ranking = net.recommend(item, {target: set(net.states(target)[1:])}, finding, by="conditioning")
    rows = zip(net.states(item), table.sum(axis=1))
    assert dict(ranking) == pytest.approx(
        {s: row[1:].sum() / row.sum() for s, row in rows if row.any()}
    )
    assert (np.diff(list(ranking.values())) < 1e-11).all()
    (a, b), score = next(
        iter(
            net.recommend(
                [item, other], {target: net.states(target)[0]}, finding, by="conditioning"
            ).items()
        )
    )
    row = table[net.variable(item).code(a), net.variable(other).code(b)]
    assert score == pytest.approx(row[0] / row.sum())

    questions = net.next_questions(target, finding)
    assert set(questions) == set(net.variables) - {seen, target}
    for name, bits in questions.items():
        pair = slice_of(net, [name, target], finding)
        apart = np.outer(pair.sum(axis=1), pair.sum(axis=0))
        expected = (pair[pair > 0] * np.log2(pair[pair > 0] / apart[pair > 0])).sum()
        assert bits == pytest.approx(expected, abs=1e-10)


@settings(max_examples=25)
@given(seeds)
def test_sensitivities_are_finite_differences(seed):
    net = random_network(seed, size=5, least_states=2)
    causes = net.variables[:2]
    strengths = [np.linspace(0.1, 0.7, len(net.states(cause))) for cause in causes]
    net = net.replace(bn.NoisyOr("sign", [0, 1], strengths, causes, leak=0.1))
    target, finding = net.variables[2], {"sign": 1}
    explanation = net.explain(target, finding, top=None)
    code = net.variable(target).code(explanation.state)
    assert explanation.probability == pytest.approx(slice_of(net, [target], finding).max())
    assert explanation.findings[0].without == pytest.approx(net.query()[target][explanation.state])

    listed = {
        (s.variable, *s.parents.values(), s.state): s.slope for s in explanation.sensitivities
    }
    for name in net.variables:
        family = [*net.parent_variables(name), net.variable(name)]
        for at, entry in np.ndenumerate(net.table(name)):
            if not 0 < entry < 1 or (len(net.states(name)) == 2 and at[-1] == 0):
                continue
            table = net.table(name).copy()
            table[at[:-1]] *= (1 - entry - 1e-7) / (1 - entry)
            table[at] = entry + 1e-7
            nudged = net.replace(bn.Table(name, net.states(name), table, net.parents(name)))
            slope = (slice_of(nudged, [target], finding)[code] - explanation.probability) / 1e-7
            key = (name, *(v.states[i] for v, i in zip(family, at)))
            assert listed.get(key, 0) == pytest.approx(slope, abs=1e-5, rel=1e-3)


def test_personalising_weighs_recent_rows_against_the_population():
    net = bn.Network([bn.Table.from_counts("likes", ["no", "yes"], [8000, 2000])])
    history = pl.DataFrame({"likes": ["no", "yes", "yes"]})
    assert net.personalise(history, strength=5).table("likes")[1] == pytest.approx(3 / 8)
    forgetful = net.personalise(history, strength=5, decay=0.5)
    assert forgetful.table("likes")[1] == pytest.approx(2.5 / 6.75)


def test_commands(cli, tmp_path):
    model, history = tmp_path / "everyday.json", tmp_path / "history.csv"
    bn.examples.everyday().save(model)
    history.write_text("weather,outing,enjoyed\n" + "rain,cinema,no\n" * 3)
    ask = ["recommend", model, "outing", "--outcome", "enjoyed=yes", "--given", "weather=rain"]
    best = json.loads(cli(*ask, "--json").out)["ranking"][0]
    assert best == {"option": "cinema", "score": pytest.approx(0.85)}
    assert cli(*ask, "--history", history).out.splitlines()[1].startswith("cafe")
    why = json.loads(cli("explain", model, "weather", "--given", "outing=park", "--json").out)
    assert (why["state"], why["questions"][0]["option"]) == ("sun", "enjoyed")
    assert (
        "both asked about and given" in cli("explain", model, "day", "--given", "day=weekend").err
    )


def test_improbable_outcomes_are_still_ranked():
    chances = [[1, 1e-20], [1, 1e-15]]
    item = bn.Table("item", ["a", "b"], [1, 1e-200])
    net = bn.Network([item, bn.Table("win", [0, 1], chances, ["item"])])
    assert list(net.recommend("item", {"win": 1})) == ["b", "a"]
