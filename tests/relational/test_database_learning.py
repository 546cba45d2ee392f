"""Programs that are proposed from links: what they find, and what they must not see."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import beliefnet as bn
from beliefnet.relational.additive.learning import SumLearner
from beliefnet.relational.additive.model import GroundSum
from beliefnet.relational.additive.proposal import Proposer
from beliefnet.relational.additive.ranking import elimination_order
from beliefnet.relational.additive.routes import Routes
from beliefnet.relational.additive.turns import turns_of

SIZE = 600
LINKS = {"orders.buyer": "people", "orders.twin": "orders", "people.favourite": "orders"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.sqlite"
    bn.examples.shop(path, 1500)
    return path


@pytest.fixture(scope="module")
def learned(shop):
    return bn.Program.learn(shop, "orders.returned", time="placed")


def influents(program):
    return {influent for statement in program.statements for influent in statement.influents}


def test_it_finds_the_true_program(shop, learned):
    true = {"o.buyer.age", "mean(r.returned)", "mean(i.product.category)"}
    assert true <= influents(learned)
    assert len(influents(learned)) <= 5
    answers = learned.predict_proba(shop)
    assert answers.columns == ["order_id", "returned=no", "returned=yes"]
    assert answers["order_id"].to_list() == list(range(1350, 1500))


def test_the_printed_program_and_the_saved_one_give_the_same_answers(shop, learned, tmp_path):
    learned.save(tmp_path / "shop.json")
    expected = learned.predict_proba(shop)[:, 1:].to_numpy()
    for again in bn.load(tmp_path / "shop.json"), bn.Program.parse(str(learned)).fit(shop):
        assert str(again) == str(learned)
        np.testing.assert_allclose(again.predict_proba(shop)[:, 1:].to_numpy(), expected)


def test_the_commands(shop, learned, cli, tmp_path):
    saved, target = tmp_path / "shop.json", ("--target", "orders.returned")
    printed = cli("learn", shop, *target, "--time", "placed", "-o", saved)
    assert printed.out.strip() == str(learned)
    answers = pl.read_csv(cli("predict", saved, shop).out.encode())
    np.testing.assert_allclose(answers.to_numpy(), learned.predict_proba(shop).to_numpy())
    best = pl.read_csv(cli("predict", saved, shop, "--top", 1).out.encode())
    np.testing.assert_allclose(best["probability"], answers[:, 1:].max_horizontal())
    reasons = json.loads(cli("explain", saved, shop, 1350, "--state", "yes", "--json").out)
    assert reasons["probability"] == pytest.approx(answers["returned=yes"][0])
    assert "1,350 cases of returned" in cli("evaluate", saved, shop).out
    assert "--target TABLE.COL" in cli("learn", shop).err
    assert "--score does not apply" in cli("learn", shop, *target, "--score", "bic").err
    assert "is the key" in cli("learn", shop, "--target", "orders.order_id").err


def test_a_folder_with_a_link_that_is_given(shop, cli, tmp_path):
    bn.Facts(shop).save(tmp_path / "shop")
    saved, link = tmp_path / "age.json", ("--link", "orders.buyer=customers")
    learning = cli("learn", tmp_path / "shop", "--target", "customers.age", *link, "-o", saved)
    assert "o.buyer = c" in learning.out
    (tmp_path / "shop/customers.csv").write_text("customer_id,city,age\n3,Lyon,\n4,Lyon,30\n")
    answer = pl.read_csv(cli("predict", saved, tmp_path / "shop", "--interval", 0.9).out.encode())
    assert answer.columns == ["customer_id", "age_predicted", "age_low", "age_high"]
    ((key, mean, low, high),) = answer.rows()
    assert key == 3
    assert 18 <= low < mean < high <= 80


def tangle(y, seed=0):
    """An order leads back to itself as its own twin, through its buyer and through its items."""
    rng, orders = np.random.default_rng(seed), np.arange(SIZE)
    buyers = rng.integers(100, size=SIZE)
    columns = {"buyer": buyers, "twin": np.where(orders % 3, orders, orders // 2), "y": y}
    columns |= {"day": orders // 3, "x": rng.normal(size=SIZE)}
    people, favourites = np.unique(buyers, return_index=True)
    items = {"order_id": orders.repeat(2), "part_id": rng.integers(400, size=2 * SIZE)}
    calls = {"person": rng.integers(100, size=SIZE), "day": rng.integers(200, size=SIZE)}
    return {
        "orders": pl.DataFrame({"order_id": orders, **columns}),
        "people": pl.DataFrame({"id": people, "favourite": favourites}),
        "parts": pl.DataFrame({"part_id": range(400), "kg": rng.random(400)}),
        "items": pl.DataFrame(items),
        "calls": pl.DataFrame(calls | {"minutes": rng.random(SIZE)}),
    }


def linked(tables):
    return bn.Facts(tables, links=LINKS | {"calls.person": "people"})


@pytest.mark.parametrize("states", [2, 4])
def test_noise_is_not_predicted_by_a_way_back_to_the_row(states):
    y = np.random.default_rng(1).integers(states, size=SIZE)
    program = bn.Program.learn(linked(tangle(y)), "orders.y")
    details = program.report.details
    assert details["target_log_loss"] > details["baseline_log_loss"] - 0.01
    assert len(influents(program)) <= 1


def test_a_written_rule_does_not_see_its_own_target_either():
    y = np.random.default_rng(1).integers(2, size=SIZE)
    program = bn.Program.parse("""Logistic {
      If orders(o) then o.twin.y, o.buyer.favourite.y Qinf o.y
      If orders(o), orders(p), p.buyer = o.buyer then sum(p.y), max(p.y), latest(p.y) Qinf o.y
      If orders(o), orders(p), p.buyer = o.buyer, p.day <= o.day then mean(p.y) Qinf o.y
    }""").fit(linked(tangle(y)))
    assert program.report.details["target_log_loss"] > 0.68
    assert program.held_out(linked(tangle(y))).mean_reciprocal_rank < 0.8


def proposed_values(tables, influents=None, time=()):
    """The influents of the whole proposal, and their values in every case, as learning has them."""
    block, _ = Proposer(Routes(linked(tangle(np.arange(SIZE) % 2)), "orders.y", time, ())).block()
    ground = GroundSum.of(block, linked(tables))
    influents = influents or SumLearner(ground, 0).influents
    turns = turns_of(ground, 0).turns
    columns = ground.columns(influents, ground.cases(np.arange(SIZE), turns))
    del columns["y"]
    values = [it.codes if it.numbers is None else it.numbers for it in columns.values()]
    return influents, np.column_stack(values)


def test_no_proposed_influent_of_a_row_changes_with_its_target():
    y = np.random.default_rng(1).integers(2, size=SIZE)
    read, before = proposed_values(tangle(y))
    assert {"o.twin.y", "o.buyer.favourite.y", "mean(r.y)"} <= {it.text for it in read}
    for case in (1, 2, 300):
        _, after = proposed_values(tangle(y ^ (np.arange(SIZE) == case)), read)
        np.testing.assert_allclose(after[case], before[case])
        assert not np.allclose(after, before, equal_nan=True)


def test_no_proposed_influent_changes_with_later_rows():
    tables = tangle(np.random.default_rng(1).integers(2, size=SIZE))
    read, before = proposed_values(tables, time=["day"])
    assert {"mean(r.y)", "mean(c.minutes)"} <= {it.text for it in read}
    later = pl.col("day") > 100
    orders = tables["orders"].with_columns(
        y=pl.col("y") ^ (pl.col("day") >= 100).cast(int), x=pl.col("x") + later
    )
    items = tables["items"].filter(pl.col("order_id") // 3 <= 100)
    changed = {"orders": orders, "calls": tables["calls"].filter(~later), "items": items}
    _, after = proposed_values(tables | changed, read, ["day"])
    np.testing.assert_allclose(after[:303], before[:303])
    assert not np.allclose(after, before, equal_nan=True)


def test_a_leak_in_later_rows_is_used_only_if_no_time_is_given():
    y = np.random.default_rng(1).integers(2, size=SIZE)
    refunded = np.flatnonzero(y)
    refunds = pl.DataFrame({"order_id": refunded, "day": refunded // 3 + 5, "sum": refunded % 7})
    facts = linked(tangle(y) | {"refunds": refunds})
    assert "nearly perfect" in str(bn.Program.learn(facts, "orders.y").report)
    for options in {"time": "day"}, {"ignore": "refunds"}:
        assert "refunds" not in str(bn.Program.learn(facts, "orders.y", **options))


def test_what_is_filled_in_afterwards_is_left_out():
    y = np.random.default_rng(1).integers(2, size=SIZE)
    tables = tangle([*y[:500].tolist(), *[None] * 100])
    refunded = np.flatnonzero(y[:500])
    tables["refunds"] = pl.DataFrame({"order_id": refunded, "sum": refunded % 7})
    fee = pl.when(pl.col("y") == 1).then(5.5).when(pl.col("y") == 0).then(0)
    tables["orders"] = tables["orders"].with_columns(fee=fee)
    program = bn.Program.learn(linked(tables), "orders.y")
    assert "'o.fee'" in str(program.report)
    assert program.predict_proba(linked(tables))["y=1"].is_between(0.35, 0.65).all()


def test_many_labels_are_copied_from_linked_rows():
    rng = np.random.default_rng(0)
    genres, albums = rng.choice([*"abcdefghijklmnopqrst"], 150), rng.integers(150, size=900)
    tracks = pl.DataFrame({"track_id": range(900), "album_id": albums, "genre": genres[albums]})
    hidden = pl.when(pl.col("track_id") >= 100).then("genre")
    facts = bn.Facts({"tracks": tracks.with_columns(hidden)})
    program = bn.Program.learn(facts, "tracks.genre")
    assert (program.predict(facts)["genre"].cast(str) == tracks["genre"][:100]).mean() > 0.95


def test_a_number_is_evaluated_as_its_predictions_are(cli, tmp_path):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 400))
    rows = pl.DataFrame({"id": range(400), "x": x, "y": 3 * x + noise})
    program = bn.Program.learn({"rows": rows}, "rows.y")
    blank = {"rows": rows.with_columns(y=pl.lit(None, float))}
    errors = program.predict(blank)["y"] - rows["y"]
    _, low, high = program.predict_interval(blank)
    found = bn.evaluate(program, {"rows": rows})
    assert found.rmse == pytest.approx(np.sqrt((errors**2).mean()))
    assert found.rmse == pytest.approx(program.held_out({"rows": rows}).rmse)
    assert found.coverage == pytest.approx(((low <= rows["y"]) & (rows["y"] <= high)).mean())
    assert found.log_loss == pytest.approx(np.log(2 * np.pi * np.e * noise.var()) / 2, abs=0.05)
    bn.Facts({"rows": rows}).save(tmp_path / "rows")
    program.save(tmp_path / "y.json")
    printed = cli("evaluate", tmp_path / "y.json", tmp_path / "rows", "--folds", 3, "--json")
    assert json.loads(printed.out)["rmse"] == pytest.approx(noise.std(), abs=0.05)


def seasons():
    """Players with a wide table of games, a narrow one of prizes, and a team in each year."""
    rng = np.random.default_rng(0)
    names = [f"p{i}" for i in range(50)]
    games = pl.DataFrame({"player_id": np.repeat(names, 4), "year": [1, 2, 3, 4] * 50})
    games = games.with_columns(team=rng.choice([f"t{i}" for i in range(20)], 200))
    teams = games.select("year", "team").unique(maintain_order=True)
    return {
        "players": pl.DataFrame({"player_id": names, "alias": names, "famous": [0, 1] * 25}),
        "games": games.hstack(pl.DataFrame(rng.random((200, 80)))),
        "teams": teams.with_columns(wins=rng.random(len(teams))),
        "prizes": pl.DataFrame({"player_id": names[:20] * 2, "sum": rng.random(40)}),
    }


def test_a_wide_table_does_not_crowd_out_a_narrow_one_and_an_alias_is_no_link():
    facts = bn.Facts(seasons())
    assert facts.schema.links_from("players") == []
    block, notes = Proposer(Routes(facts, "players.famous", (), ())).block()
    assert "only the nearest 200" in notes[-1]
    assert "max(r.sum)" in influents(block)


def test_rows_that_meet_only_at_one_time_are_not_proposed_as_earlier():
    block, _ = Proposer(Routes(bn.Facts(seasons()), "games.column_0", ["year"], ())).block()
    ground = GroundSum.of(block, bn.Facts(seasons()))
    assert len(block.statements) > 2
    assert all(SumLearner(ground, 0).reaches)


def test_influents_are_given_up_as_least_squares_would():
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(6, 6)) @ rng.normal(size=(6, 50))

    def missed(kept):
        slopes = np.linalg.lstsq(parts[kept].T, parts.sum(axis=0))[0]
        return np.square(slopes @ parts[kept] - parts.sum(axis=0)).sum()

    left, expected, misses = list(range(6)), [], []
    while left:
        expected.append(min(left, key=lambda gone: missed([it for it in left if it != gone])))
        left.remove(expected[-1])
        misses.append(missed(left))
    order, found = elimination_order(parts @ parts.T)
    assert order == expected
    assert found == pytest.approx(misses, rel=0.1)  # but for the ridge


def test_a_case_whose_rows_hold_only_words_has_a_gap():
    rng = np.random.default_rng(0)
    kg = ["never", "never", *map(str, rng.random(198))]
    tables = {
        "owner": pl.DataFrame({"id": range(100), "y": rng.integers(2, size=100)}),
        "pet": pl.DataFrame({"id": range(200), "owner_id": np.arange(200) // 2, "kg": kg}),
    }
    rule = "Logistic { If owner(o), pet(p), p.owner = o then max(p.kg) Qinf o.y }"
    program = bn.Program.parse(rule)
    ground = GroundSum.of(program.blocks[0], bn.Facts(tables))
    columns = ground.columns(SumLearner(ground, 0).influents, ground.cases(np.array([0])))
    assert np.isnan(columns["[0] max(p.kg)"].numbers).all()


def test_a_table_of_one_column_says_whether_a_row_is_in_it():
    rng = np.random.default_rng(0)
    flagged = rng.random(400) < 0.3
    fraud = [None] * 40 + (flagged & (rng.random(400) < 0.8))[40:].tolist()
    tables = {
        "orders": pl.DataFrame({"order_id": range(400), "x": rng.random(400), "fraud": fraud}),
        "flags": pl.DataFrame({"order_id": np.flatnonzero(flagged)}),
    }
    chances = bn.Program.learn(tables, "orders.fraud").predict_proba(tables)["fraud=True"]
    assert chances.to_numpy() == pytest.approx(0.8 * flagged[:40], abs=0.1)


def test_weak_influents_go_even_if_a_long_step_would_lose_a_strong_one():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5, 5000))
    rows = pl.DataFrame(x.T).with_columns(y=[3, 3, 3, 3, 0.1] @ x + rng.normal(size=5000))
    program = bn.Program.learn({"rows": rows}, "rows.y")
    assert sorted(program.statements[0].influents) == [f"r.column_{i}" for i in range(4)]


def test_a_year_goes_on_past_its_range_as_a_date_does():
    rng = np.random.default_rng(0)
    year = np.arange(2000, 2020).repeat(40)
    price = np.where(year < 2019, 2.0 * (year - 2000) + rng.normal(size=800), np.nan)
    tables = {"sales": pl.DataFrame({"year": year, "price": price}).fill_nan(None)}
    assert bn.Program.learn(tables, "sales.price").predict(tables)["price"].mean() > 35


@pytest.mark.slow
def test_refining_keeps_what_tells_unlikely_advisers_apart(shared):
    prior = bn.Program.parse("""Logistic {
      If {student(s), professor(p), publication(t, s), publication(t, p)}
        then Qinf (Logistic) advisedby(s, p)
      If {student(s), professor(p), ta(c, s, q), taughtby(c, p, q)}
        then Qinf (Logistic) advisedby(s, p)
      If {student(s), professor(p), not tempadvisedby(s, _)}
        then s.inphase, s.yearsinprogram, p.hasposition Qinf advisedby(s, p)
      If {student(s), professor(p), publication(t, s)} then count(t) Qinf advisedby(s, p)
      If {student(s), professor(p), publication(t, p)} then count(t) Qinf advisedby(s, p)
    }""")
    areas = []
    for fold in sorted((shared / "relational/uwcse").glob("fold*")):
        train, test = bn.Facts(fold / "train"), bn.Facts(fold / "test")
        answers = [program.held_out(test) for program in (prior.fit(train), prior.refine(train))]
        areas.append([roc_auc_score(it.truth, it.probabilities[:, 1]) for it in answers])
    written, refined = np.mean(areas, axis=0)
    assert refined > written - 0.01


@pytest.mark.parametrize("form", ["{:,.2f}", "${:.2f}"])
def test_numbers_beside_a_word_are_read_however_they_are_written(form):
    amounts = np.random.default_rng(0).uniform(0, 1500, 300)

    def loss(form):
        cells = ["never" if i % 30 == 1 else form.format(x) for i, x in enumerate(amounts)]
        table = pl.DataFrame({"id": range(300), "x": cells, "y": amounts > 1250})
        return bn.Program.learn({"sales": table}, "sales.y").report.details["target_log_loss"]

    assert loss(form) == loss("{:.2f}") < 0.1
