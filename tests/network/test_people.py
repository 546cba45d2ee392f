"""Personalising: people are shrunk towards the population as far as their rows ask."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logsumexp

import beliefnet as bn
from beliefnet.network.parameters import offsets

SHOP = bn.Network(
    [
        bn.Normal("price", 0, 1),
        bn.Softmax("buys", [0, 1], [[0, -1.5]], ["price"]),
        bn.Normal("minutes", 10, 2),
    ]
)
ITEMS = bn.Network(
    [
        bn.Table("item", range(8), np.full(8, 1 / 8)),
        bn.Table("likes", [0, 1], [[1 - p, p] for p in np.linspace(0.3, 0.7, 8)], ["item"]),
    ]
)


def shoppers(people, each, spread, seed=0):
    rng = np.random.default_rng(seed)
    who, price = np.arange(people).repeat(each), rng.normal(size=people * each)
    taste = spread * np.random.default_rng(9).normal(size=people)[who]
    chance = expit(taste - 1.5 * price)
    buys, minutes = (rng.random(len(who)) < chance) * 1, 10 + taste + rng.normal(size=len(who))
    return pl.DataFrame({"id": who, "price": price, "buys": buys, "minutes": minutes}), chance


def chances(net, rows):
    return net.predict_proba(rows, "buys")["buys=1"].to_numpy()


def test_the_offsets_and_their_evidence_agree_with_quadrature():
    rng = np.random.default_rng(0)
    scores, codes = 0.3 * rng.normal(size=(40, 2)), (rng.random(40) < 0.8) * 1
    found, evidence = offsets._mode(scores, codes, offsets.Groups(0 * codes, np.ones(40), 1), 1.0)
    grid = np.linspace(-8, 8, 4001)  # the difference of two offsets, whose variance is 2
    odds = (2 * codes - 1)[:, None] * (np.diff(scores) + grid)
    logs = np.log(expit(odds)).sum(axis=0) - grid**2 / 4 - np.log(4 * np.pi) / 2
    assert np.diff(found)[0, 0] == pytest.approx(grid[logs.argmax()], abs=0.02)
    assert evidence[0] == pytest.approx(logsumexp(logs) + np.log(0.004), abs=0.05)


@pytest.mark.parametrize(("spread", "most"), [(0, 0.03), (2, 0.1)])
def test_everyone_is_shrunk_by_how_much_people_differ(spread, most):
    history, _ = shoppers(200, 20, spread)
    future, truth = shoppers(200, 5, spread, seed=1)
    net = SHOP.personalise(history, by="id")
    assert net.parents("buys") == ("id", "price")
    assert np.abs(chances(net, future) - truth).mean() < most
    assert net.distribution("minutes").sd.item() == pytest.approx(1, abs=0.15)
    errors = net.predict(future, "minutes")["minutes"] - future["minutes"]
    assert errors.std() < 1.06


def test_a_long_history_is_believed_and_an_empty_one_changes_nothing():
    rng = np.random.default_rng(0)
    price = rng.normal(size=4000)
    history = pl.DataFrame({"price": price, "buys": (rng.random(4000) < expit(1 - 3 * price)) * 1})
    grid = pl.DataFrame({"price": np.linspace(-1, 1, 9)})
    found = chances(SHOP.personalise(history, "buys"), grid)
    assert found == pytest.approx(expit(1 - 3 * grid["price"].to_numpy()), abs=0.06)
    assert SHOP.personalise(history[:0]) == SHOP


def test_a_leaning_carries_over_to_unseen_items_and_a_taste_does_not():
    keen = pl.DataFrame({"item": [0, 1, 2, 3] * 4, "likes": 1})
    assert (ITEMS.personalise(keen, "likes").table("likes")[4:, 1] > 0.85).all()
    choosy = pl.DataFrame({"item": [0, 1, 2, 3] * 8, "likes": [1, 0, 1, 0] * 8})
    own = ITEMS.personalise(choosy, "likes")
    assert own.table("likes")[:4, 1] == pytest.approx([1, 0, 1, 0], abs=0.1)
    assert own.table("likes")[4:, 1] == pytest.approx(0.6, abs=0.2)
    assert own.distribution("item") == ITEMS.distribution("item")


def test_a_change_of_taste_is_followed_unless_no_decay_is_asked_for():
    history = pl.DataFrame({"price": 0.0, "buys": [0] * 30 + [1] * 30})
    found = [chances(SHOP.personalise(history, "buys", decay=d), history[:1])[0] for d in (None, 1)]
    assert found[0] > 0.8 and found[1] == pytest.approx(0.5, abs=0.01)


def test_a_strength_gives_everyone_the_table_that_they_would_get_alone():
    rows = ITEMS.sample(60).with_columns(who=pl.Series(["ann", "bo", "cy"] * 20))
    everyone = ITEMS.personalise(rows, "likes", by="who", strength=2, decay=0.9)
    for table, name in zip(everyone.table("likes"), everyone.states("who")):
        alone = ITEMS.personalise(rows.filter(who=name), "likes", strength=2, decay=0.9)
        assert table == pytest.approx(alone.table("likes"))
    with pytest.raises(bn.ModelError, match="already a variable"):
        everyone.personalise(rows, by="who")


def test_the_command_adapts_to_everyone_from_rows_with_gaps(cli, tmp_path, blank):
    history = blank(shoppers(30, 20, 2)[0], 0.1)
    model, data, output = (tmp_path / name for name in ("shop.json", "rows.csv", "all.json"))
    SHOP.save(model), history.write_csv(data)
    assert (
        cli("personalise", model, data, "--by", "id", "--adapt", "buys", "-o", output).status == 0
    )
    future, truth = shoppers(30, 5, 2, seed=1)
    assert np.abs(chances(bn.load(output), future) - truth).mean() < 0.12
