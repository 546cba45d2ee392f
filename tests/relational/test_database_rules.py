"""Paths, comparisons, aggregates, and the rules under which evidence adds up."""

import statistics

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import beliefnet as bn
from beliefnet.core.errors import ModelError
from beliefnet.relational.additive.learning import SumLearner
from beliefnet.relational.additive.model import GroundSum
from beliefnet.relational.grounding.linked import LinkedRows

AGGREGATES = {"count": len, "sum": sum, "mean": statistics.mean, "min": min, "max": max}
CONDITIONS = {
    "p.user = o.user": lambda p, o: p["user"] == o["user"] is not None,
    "p.user = o.user, p.day < o.day": lambda p, o: (
        p["user"] == o["user"] is not None and p["day"] < o["day"]
    ),
    "o.day >= p.day, p.user.town = o.user.town": lambda p, o: (
        p["town"] == o["town"] is not None and p["day"] <= o["day"]
    ),
    "p.user = o.user, p.day > o.day, p.x < 0.5": lambda p, o: (
        p["user"] == o["user"] is not None and p["day"] > o["day"] and (p["x"] or 1) < 0.5
    ),
    "p.day = o.day, p != o": lambda p, o: p["day"] == o["day"] and p is not o,
}


@pytest.fixture(scope="module")
def visits(blank):
    rng = np.random.default_rng(0)
    users = pl.DataFrame({"id": range(8), "town": rng.choice(["a", "b", "c"], 8)})
    gappy = blank(pl.DataFrame({"user": rng.integers(8, size=60), "x": rng.normal(size=60)}), 0.15)
    table = gappy.with_columns(id=np.arange(60), day=rng.integers(20, size=60), y=np.arange(60) % 2)
    facts = bn.Facts({"users": users, "visit": table}, links={"visit.user": "users"})
    joined = table.join(users.rename({"id": "user"}), "user", "left", maintain_order="left")
    return facts, joined.to_dicts()


def summary(facts, condition, influent):
    text = f"Logistic {{ If visit(o), visit(p), {condition} then {influent} Qinf o.y }}"
    ground = GroundSum.of(bn.Program.parse(text).blocks[0], facts)
    (statement,) = ground.block.statements
    (reference,) = statement.references
    linked = LinkedRows(statement, ground.cases(np.arange(len(ground.known))))
    return linked.summary(reference, reference.aggregate).to_list()


@pytest.mark.parametrize("condition", CONDITIONS)
def test_aggregates_equal_a_loop_over_all_pairs(visits, condition):
    facts, rows = visits
    holds = CONDITIONS[condition]
    linked = [[p["x"] for p in rows if holds(p, o) and p["x"] is not None] for o in rows]
    for name, function in AGGREGATES.items():
        expected = [function(xs) if xs or name in ("count", "sum") else None for xs in linked]
        assert summary(facts, condition, f"{name}(p.x)") == pytest.approx(expected)


def test_the_latest_row_and_the_time_since(visits):
    facts, rows = visits
    condition = "p.user = o.user, p.day < o.day"
    earlier = [[p for p in rows if CONDITIONS[condition](p, o)] for o in rows]
    lapses = [o["day"] - max(p["day"] for p in ps) if ps else None for o, ps in zip(rows, earlier)]
    assert summary(facts, condition, "since(p.day)") == lapses
    for found, own in zip(summary(facts, condition, "latest(p.x)"), earlier):
        known = sorted((p for p in own if p["x"] is not None), key=lambda p: p["day"])
        assert found == (known[-1]["x"] if known else None)


@pytest.fixture(scope="module")
def alarms():
    """Each event adds its own amount to the log odds of its item's alarm."""
    rng = np.random.default_rng(0)
    items, kinds, x = rng.integers(2000, size=5000), rng.integers(3, size=5000), rng.random(2000)
    counts = np.zeros((2000, 3))
    np.add.at(counts, (items, kinds), 1)
    alarm = rng.logistic(counts @ [1.2, 0.4, -1] + 3 * x - 2) > 0
    item = pl.DataFrame({"id": range(2000), "x": x, "alarm": alarm})
    item = item.with_columns(pl.when(pl.col("id") >= 200).then("alarm"))
    event = pl.DataFrame({"item_id": items, "kind": np.array(["a", "b", "c"])[kinds]})
    features = np.column_stack([counts, x])
    peer = LogisticRegression().fit(features[200:], alarm[200:]).predict_proba(features[:200])
    return bn.Facts({"item": item, "event": event}), peer[:, 1]


ALARMS = """{} {{
  If item(i) then i.x Qinf i.alarm
  If item(i), event(e), e.item = i then e.kind Qinf ({}) i.alarm
}}"""


def test_evidence_adds_up_as_in_logistic_regression(alarms):
    facts, peer = alarms
    program = bn.Program.parse(ALARMS.format("Logistic", "Logistic")).fit(facts)
    ours = program.predict_proba(facts)["alarm=True"].to_numpy()
    assert np.abs(ours - peer).mean() < 0.02
    explanation = program.explain(facts, 5, True)
    assert explanation.probability == pytest.approx(ours[5])
    log_odds = explanation.baseline + sum(reason.effect for reason in explanation.reasons)
    assert log_odds == pytest.approx(np.log(ours[5] / (1 - ours[5])))
    assert program.table(0).columns == ["term", "at", "alarm=False", "alarm=True"]
    with pytest.raises(ModelError, match="does not unroll"):
        program.unroll(facts)


def test_refinement_may_choose_logistic(alarms):
    facts, peer = alarms
    prior = bn.Program.parse(ALARMS.format("WeightedMean", "NoisyOR"))
    program = prior.refine(facts, choose_rules=True, restarts=1)
    assert program.blocks[0].rule == "Logistic"
    assert np.abs(program.predict_proba(facts)["alarm=True"].to_numpy() - peer).mean() < 0.02


def test_refinement_keeps_a_weak_influent_unless_a_penalty_is_given():
    counts = {("a", 0): 276, ("a", 1): 224, ("b", 0): 230, ("b", 1): 270}  # a deviance of 8.5
    rows = [pair for pair, count in counts.items() for _ in range(count)]
    facts = {"t": pl.DataFrame(rows, ["x", "y"], orient="row").with_row_index("id")}
    prior = bn.Program.parse("If t(t) then t.x Qinf t.y")
    assert prior.refine(facts).statements[0].influents == ("t.x",)
    assert prior.refine(facts, penalty=1.5).statements[0].influents == ()


def test_aggregates_in_a_table(alarms):
    facts, _ = alarms
    text = 'If item(i), event(e), e.item = i, e.kind = "a" then count(e) Qinf i.alarm'
    chances = bn.Program.parse(text).fit(facts).table(0)["alarm=True"]
    assert chances.min() < 0.4 < 0.85 < chances.max()


def test_a_number_its_interval_and_its_reasons():
    rng = np.random.default_rng(0)
    weights, owners = rng.exponential(size=3000), rng.integers(1000, size=3000)
    truth = 5 + 2 * np.bincount(owners, weights, 1000) + rng.normal(size=1000)
    boxes = pl.DataFrame({"box_id": range(1000), "cost": [None] * 400 + truth[400:].tolist()})
    facts = bn.Facts({"boxes": boxes, "parts": pl.DataFrame({"box_id": owners, "kg": weights})})
    program = bn.Program.learn(facts, "boxes.cost")
    assert [statement.influents for statement in program.statements] == [("sum(p.kg)",)]
    means = program.predict(facts)["cost"].to_numpy()
    assert np.std(means - truth[:400]) < 1.15
    _, low, high = program.predict_interval(facts, level=0.8)
    assert np.mean(
        (low.to_numpy() < truth[:400]) & (truth[:400] < high.to_numpy())
    ) == pytest.approx(0.8, abs=0.07)
    explanation = program.explain(facts, 3)
    assert explanation.baseline + explanation.reasons[0].effect == pytest.approx(means[3])


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("If visit(o) then o.usr.town", "did you mean 'user'"),
        ("If visit(o), visit(p), p.y = o.y then count(p)", "reads a target"),
        ("If visit(o) then median(o.x)", "unknown aggregate 'median'"),
        ("If visit(o), o.user.town < 3 then o.x", "has no order"),
        ("If visit(o), visit(p), p.user = o.user then since(p.day)", "needs a test"),
    ],
)
def test_mistakes_in_a_rule(visits, statement, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        bn.Program.parse(f"Logistic {{ {statement} Qinf o.y }}").fit(visits[0])


def test_an_influent_outside_the_data_leaves_the_baseline_alone():
    rng = np.random.default_rng(0)
    x = np.append([1, 3], rng.uniform(0, 2, 1000))
    y = np.exp(x + rng.normal(0, 0.3, len(x)))
    facts = {"box": {"id": range(len(x)), "x": x, "y": [None, None, *y[2:]]}}
    program = bn.Program.parse("Additive { If box(b) then b.x Qinf b.y }").fit(facts)
    inside, outside = program.explain(facts, 0), program.explain(facts, 1)
    assert outside.baseline == pytest.approx(inside.baseline, rel=0.02)
    assert outside.baseline + outside.reasons[0].effect == pytest.approx(outside.value)


def test_a_duration_is_predicted_in_seconds():
    x = np.random.default_rng(0).uniform(0, 100, 200)
    waits = pl.Series([None, *(500 + x[1:]) * 1000]).cast(pl.Int64).cast(pl.Duration("ms"))
    facts = {"call": pl.DataFrame({"id": range(200), "x": x, "wait": waits})}
    program = bn.Program.learn(facts, "call.wait")
    assert program.predict(facts)["wait"][0] == pytest.approx(500 + x[0], abs=1)


def test_words_among_the_numbers_of_a_target_are_not_left_out_silently():
    days = ["never"] * 5 + [None] + [f"{day}.5" for day in range(94)]
    facts = {"call": {"id": range(100), "x": np.arange(100) / 3, "days": days}}
    with pytest.warns(UserWarning, match="left out 5 of the values of 'days'.*'never'"):
        program = bn.Program.learn(facts, "call.days")
    assert program.predict(facts)["id"].to_list() == [5]


def test_a_key_may_have_the_name_of_an_answer():
    x = np.random.default_rng(0).normal(size=100)
    seats = {"x": x, "row": [None, *np.where(x[1:] > 0, "front", "back").tolist()]}
    facts = bn.Facts({"seat": seats})
    assert bn.Program.learn(facts, "seat.row").predict(facts).columns == ["row_", "row"]
    facts = bn.Facts({"seat": seats | {"rank": range(100)}}, keys={"seat": "rank"})
    ranks = bn.Program.learn(facts, "seat.row").rank(facts)
    assert ranks.columns == ["rank", "rank_", "row", "probability"]
    assert ranks["rank_"].to_list() == [1, 2]


def calls_with_words(gaps):
    """The first 30 calls were never answered, so they have no `x` either."""
    x = np.random.default_rng(0).normal(size=200)
    days = ["never"] * 30 + [None] * gaps + [f"{it:.2f}" for it in x[30 + gaps :]]
    return {"call": {"id": range(200), "x": [None] * 30 + x[30:].tolist(), "days": days}}


@pytest.mark.parametrize("gaps", [0, 1])
def test_targets_that_are_words_are_not_taken_for_rows_to_predict(gaps):
    with pytest.warns(UserWarning, match="left out 30 of the values"):
        program = bn.Program.learn(calls_with_words(gaps), "call.days")
    asked = [note for note in program.report.notes if "left to predict" in note]
    assert asked == ["'days' is unknown in 1 cases, which are left to predict"] * gaps
    assert "left out 30 cases in which 'days' is not a finite number" in program.report.notes
    assert program.statements[0].influents == ("c.x",)


def weighed_pets():
    """With a decimal comma, "2,125" kg is about 2, though it may as well be 2125."""
    kg = np.random.default_rng(0).uniform(1, 9, 200)
    cells = ["never", *(f"{it:.3f}".replace(".", ",") for it in kg[1:])]
    pets = pl.DataFrame({"id": range(200), "owner_id": range(200), "kg": cells})
    owners = pl.DataFrame({"id": range(200), "y": kg})
    return bn.Facts({"owner": owners, "pet": bn.Source(pets, decimal=",")}), kg


@pytest.mark.parametrize("function", ["mean", "max", "latest"])
def test_numbers_among_words_follow_the_decimal_mark_of_their_source(function):
    facts, kg = weighed_pets()
    rule = f"If owner(o), pet(p), p.owner = o, p.kg < 5 then {function}(p.kg) Qinf o.y"
    ground = GroundSum.of(bn.Program.parse(f"Additive {{ {rule} }}").blocks[0], facts)
    (amounts,) = (it.numbers for name, it in SumLearner(ground, 0).columns.items() if name != "y")
    np.testing.assert_allclose(amounts[1:], np.where(kg < 5, kg, np.nan)[1:], atol=1e-3)


def test_a_target_among_words_follows_the_decimal_mark_of_its_source():
    facts, kg = weighed_pets()
    with pytest.warns(UserWarning, match="left out 1 of the values"):
        program = bn.Program.learn(facts, "pet.kg")
    assert program.explain(facts, 1).value == pytest.approx(kg[1], abs=0.1)


def test_a_column_of_numbers_among_words_is_typed_once(monkeypatch):
    facts, _ = weighed_pets()
    bn.Program.learn(facts, "owner.y")
    monkeypatch.delattr("beliefnet.data.columns.numbers._read")
    assert bn.Program.learn(facts, "owner.y").statements[0].influents


def rising(time):
    """A rising level, of which the last tenth is to be predicted."""
    rng = np.random.default_rng(0)
    day = np.arange(400)
    level = pl.Series(day / 40 + rng.normal(size=400)).scatter(day[360:], None)
    rows = {"id": day, "person_id": rng.integers(40, size=400), time: day, "level": level}
    return {"person": pl.DataFrame({"id": range(40)}), "visit": pl.DataFrame(rows)}


def test_a_time_that_is_a_number_may_go_past_its_range_whatever_its_name():
    programs = [bn.Program.learn(rising(it), "visit.level", time=it) for it in ("year", "wave")]
    assert programs[1].statements[0].influents == ("v.wave",)
    assert str(programs[1]).replace("wave", "year") == str(programs[0])


def test_refining_a_text_keeps_the_time_that_learning_kept(cli, tmp_path):
    facts = bn.Facts(rising("wave"))
    text = str(bn.Program.learn(facts, "visit.level", time="wave"))
    assert bn.Program.parse(text).refine(facts, time="wave").statements[0].influents == ("v.wave",)
    facts.save(tmp_path / "facts")
    (tmp_path / "rules.txt").write_text(text)
    assert (
        "v.wave" in cli("refine", tmp_path / "rules.txt", tmp_path / "facts", "--time", "wave").out
    )


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize("target", ["level", "high"])
def test_predictions_keep_columns_of_their_rows(cli, tmp_path, key, target):
    tables = rising("year")
    visits = tables["visit"].with_columns(high=pl.col("level") > 5, year=pl.col("year") // 2)
    tables["visit"] = visits.select(*key, "person_id", "year", target)
    folder, model, answers = tmp_path / "facts", tmp_path / "m.json", tmp_path / "out.csv"
    bn.Facts(tables).save(folder)
    bn.Program.learn(folder, f"visit.{target}").save(model)
    kept = [*key, "year", "person_id"]
    flags = [word for name in kept for word in ("--keep", name)]
    extras = ["--interval", "0.9"] if target == "level" else ["--top", "1"]
    for extra in ([], extras):
        assert cli("predict", model, folder, *flags, *extra, "-o", answers).status == 0
        assert pl.read_csv(answers)[kept].equals(visits[360:][kept])
    assert "did you mean 'year'" in cli("predict", model, folder, "--keep", "yaer").err


def test_rows_without_a_time_are_noted():
    tables = rising("day")
    tables["visit"][[3, 4], "day"] = None
    notes = bn.Program.learn(tables, "visit.level", time="day").report.notes
    assert any(note.startswith("visit.day has no time in 2 rows") for note in notes)


def test_a_mean_of_targets_is_explained_with_how_many_it_has():
    rng = np.random.default_rng(0)
    team = np.append(np.arange(200) // 4, 50)
    score = rng.normal(size=51)[team] + rng.normal(0, 0.1, 201)
    facts = {"player": {"id": range(201), "team": team, "score": score}}
    rule = "If player(p), player(q), q.team = p.team then mean(q.score) Qinf p.score"
    program = bn.Program.parse(f"Additive {{ {rule} }}").fit(facts)
    assert program.explain(facts, 0).reasons[0].value.endswith(", from 3 known")
    assert program.explain(facts, 200).reasons[0].value == "none known"


def test_a_program_that_found_nothing_says_so():
    facts = {"coin": {"id": range(100), "x": [0, 0, 1, 1] * 25, "side": ["a", "b"] * 50}}
    assert "no influent helps to predict 'side'" in str(bn.Program.learn(facts, "coin.side").report)
