"""A survey's weights, beside counts of cases."""

import numpy as np
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.data.encoding import discover

RANDOM = np.random.default_rng(0)
ROWS = 1500
A = RANDOM.integers(0, 2, ROWS)
TABLE = pl.DataFrame(
    {"a": A, "b": A ^ (RANDOM.random(ROWS) < 0.2)}
    | {f"noise{i}": RANDOM.integers(0, 3, ROWS) for i in range(6)}
)
WEIGHTS = RANDOM.lognormal(5, 1.5, ROWS)
WHOLE = np.ceil(WEIGHTS)
ROOT = bn.Network([bn.Table("a", [0, 1], [0.5, 0.5])])


def kish(weights):
    return weights.sum() ** 2 / (weights**2).sum()


@pytest.mark.parametrize("scale", [1e-200, 1, 1e3])
@pytest.mark.parametrize("memory", [None, "200KB"])
def test_a_survey_is_worth_its_effective_size_whatever_its_scale(scale, memory):
    fitted = ROOT.fit(bn.Source(TABLE, memory=memory), weights=WEIGHTS * scale, prior=0)
    shares = np.bincount(A, WEIGHTS) / WEIGHTS.sum()
    assert fitted.distribution("a").counts == pytest.approx(shares * kish(WEIGHTS))


def test_equal_survey_weights_change_nothing():
    assert bn.learn(TABLE, weights=np.full(ROWS, 0.3)) == bn.learn(TABLE)


def test_noise_stays_noise_under_weights_that_vary_much():
    assert set(map(frozenset, bn.learn(TABLE, weights=WEIGHTS).arcs)) == {frozenset("ab")}
    strengths = [arc.strength for arc in bn.arc_confidence(TABLE, 20, weights=WEIGHTS).arcs]
    assert strengths[0] == 1 and max(strengths[1:], default=0) < 0.8


@pytest.mark.parametrize(
    "call",
    [
        lambda data, **given: bn.learn(data, **given).arcs,
        lambda data, **given: round(bn.score(ROOT, data, **given), 5),
        lambda data, **given: bn.arc_confidence(data, 3, **given),
        lambda data, **given: str(bn.cluster(data, [1, 2], **given)),
        lambda data, **given: str(bn.DecisionTree.learn(data, "b", **given)),
        lambda data, **given: str(bn.cross_validate(bn.DecisionTree.learn, data, "b", **given)),
    ],
    ids=["learn", "score", "arc_confidence", "cluster", "tree", "cross_validate"],
)
def test_whole_weights_are_a_surveys_if_the_source_says_so(call):
    declared = bn.Source(TABLE.with_columns(w=WHOLE), weighting="survey")
    assert call(declared, weights="w") == call(TABLE, weights=WHOLE / 7)


def test_fractions_count_cases_if_the_source_says_so_and_in_an_update():
    counts = np.bincount(A, WEIGHTS)
    fitted = ROOT.fit(bn.Source(TABLE, weighting="counts"), weights=WEIGHTS, prior=0)
    assert fitted.distribution("a").counts == pytest.approx(counts)
    updated = fitted.update(TABLE, weights=WEIGHTS)
    assert updated.distribution("a").counts == pytest.approx(2 * counts)


def test_the_command_says_how_it_took_the_weights(cli, tmp_path):
    TABLE.with_columns(w=WHOLE).write_csv(path := tmp_path / "poll.csv")
    counted = cli("learn", path, "--weights", "w", "--weighting", "counts", "--max-parents", 0).err
    assert f"count as {WHOLE.sum():,.0f} cases" in counted
    told = cli("learn", path, "--weights", "w").err
    assert f"worth {kish(WHOLE):,.0f} cases" in told
    with pytest.raises(bn.BeliefnetError, match="survey"):
        bn.Source(TABLE, weighting="poll")


@pytest.mark.parametrize("rows", [ROWS, 40_000])
def test_a_row_number_is_left_out_under_a_surveys_weights(rows):
    random = np.random.default_rng(0)
    table = {"n": np.arange(rows), "age": random.integers(18, 90, rows)}
    found = discover(table, weights=random.lognormal(size=rows), keep_numbers=True)
    assert found.row_numbers == ("n",) and [v.name for v in found.variables] == ["age"]


def cases_of(table, weights, **source):
    return (
        ROOT.fit(bn.Source(table, **source), weights=weights, prior=0)
        .distribution("a")
        .counts.sum()
    )


GRID = pl.DataFrame(list(np.ndindex(2, 30, 20)), schema=["a", "age", "town"], orient="row")
PEOPLE = TABLE.with_columns(income=RANDOM.lognormal(10, 1, ROWS).round())


@pytest.mark.parametrize("memory", [None, "200KB"])
@pytest.mark.parametrize("table", [TABLE, PEOPLE, PEOPLE.with_row_index(), TABLE["a", "b"]])
def test_large_whole_weights_of_a_sample_are_a_surveys(table, memory):
    assert cases_of(table, WHOLE, memory=memory) == pytest.approx(kish(WHOLE))


@pytest.mark.parametrize("memory", [None, "200KB"])
@pytest.mark.parametrize(
    ("table", "counts"),
    [
        (GRID, WHOLE[:1200]),
        (GRID.with_row_index().sample(900, seed=0), WHOLE[:900]),
        (TABLE, np.full(ROWS, 1000)),
        (TABLE, WHOLE % 20),
        (TABLE[:100], WHOLE[:100]),
    ],
    ids=["a census", "with row numbers and empty cells", "equal", "small", "few rows"],
)
def test_other_whole_weights_count_cases(table, counts, memory):
    assert cases_of(table, counts, memory=memory) == counts.sum()


def test_large_whole_weights_count_cases_if_the_source_says_so():
    assert cases_of(TABLE, WHOLE, weighting="counts") == WHOLE.sum()


def sampled_by_outcome(rows, bias, slope, oversampling, seed=0):
    """Rows with `y` are taken so many times as often, and weighted to make up for it."""
    rng = np.random.default_rng(seed)
    x, *idle = rng.normal(size=(4, 200_000))
    y = rng.random(len(x)) < 1 / (1 + np.exp(-bias - slope * x))
    chances = np.where(y, oversampling, 1.0)
    table = pl.DataFrame({"x": x, "y": y} | {f"idle{i}": own for i, own in enumerate(idle)})
    table = table.with_columns(w=1.1 / chances)
    return table[np.flatnonzero(rng.random(len(x)) < rows * chances / chances.sum())]


CASE_CONTROL = sampled_by_outcome(1500, -5.5, 1, 40)


def slope_of(net):
    high, low = (net.query("y", {"x": x})["y"][True] for x in (1.5, 0.5))
    return np.log(high / low)


@pytest.mark.parametrize("memory", [None, "200KB"])
def test_each_label_of_a_survey_has_its_design_effect(memory):
    dataset = discover(bn.Source(CASE_CONTROL.select("y", "w"), memory=memory), weights="w")
    y, weights = CASE_CONTROL["y"].to_numpy(), CASE_CONTROL["w"].to_numpy()
    share = np.average(y, weights=weights)
    variance = np.sum(np.square(weights * (y - share))) / weights.sum() ** 2
    plain = share * (1 - share) / kish(weights)
    assert dataset.design_effects == pytest.approx([variance / plain], rel=1e-4)


def test_counts_have_no_design_effect():
    source = bn.Source(CASE_CONTROL.select("y", "w"), weighting="counts")
    assert discover(source, weights="w").design_effects.tolist() == [1]


def test_an_oversampled_outcome_is_learned_from_all_its_rows():
    net = bn.learn(CASE_CONTROL, target="y", weights="w")
    for model in (net, net.fit(CASE_CONTROL, weights="w")):
        assert slope_of(model) == pytest.approx(1, abs=0.2)
        assert model.distribution("y").cases == pytest.approx(kish(CASE_CONTROL["w"].to_numpy()))


def test_an_undersampled_outcome_gets_no_parents_from_noise():
    tables = [sampled_by_outcome(2000, -2.5, 0, 0.1, seed) for seed in range(8)]
    assert sum(bool(bn.learn(t, target="y", weights="w").parents("y")) for t in tables) <= 1


def test_an_oversampled_outcome_has_the_interval_of_its_design():
    table = CASE_CONTROL.select(pl.col("x") > 1, "y", "w")
    y, weights = table["y"].to_numpy(), table["w"].to_numpy()
    error = np.linalg.norm(weights * (y - np.average(y, weights=weights))) / weights.sum()
    net = bn.learn(table, target="y", weights="w")
    low, high = net.query("y", interval=0.95).intervals["y"][True]
    assert net.parents("y") == ("x",)
    assert 0.9 < (high - low) / (2 * 1.96 * error) < 1.3


def test_the_record_finds_an_oversampled_outcome_among_uneven_weights():
    weights = CASE_CONTROL["w"] * np.random.default_rng(0).lognormal(0, 1.5, len(CASE_CONTROL))
    (factor,) = bn.learn(CASE_CONTROL.select("y"), weights=weights.to_numpy()).record.weights
    assert factor.means[1] / factor.means[0] < 0.1


def as_labels(table):
    return table.with_columns(pl.col("x", "^idle.*$") > 0.5)


def with_gaps(table):
    return as_labels(table).with_columns(pl.when(pl.int_range(pl.len()) % 5 > 0).then("x"))


def rounded(table):
    return table.with_columns((4 * pl.col("idle0")).round())


def neighbours(net):
    return {name for arc in net.arcs if "y" in arc for name in arc} - {"y"}


@pytest.mark.parametrize("form", [as_labels, with_gaps, rounded, pl.DataFrame.clone])
def test_the_search_finds_the_cause_of_an_oversampled_outcome(form):
    assert neighbours(bn.learn(form(CASE_CONTROL), weights="w")) == {"x"}


@pytest.mark.parametrize("form", [as_labels, pl.DataFrame.clone])
def test_the_search_joins_no_noise_to_an_undersampled_outcome(form):
    tables = [form(sampled_by_outcome(2000, -2.5, 0, 0.05, seed)) for seed in range(8)]
    assert sum(bool(neighbours(bn.learn(table, weights="w"))) for table in tables) <= 1


@pytest.mark.parametrize("arc", [("x", "y"), ("y", "x")])
def test_smoothing_does_not_swamp_an_oversampled_outcome(arc):
    table = as_labels(CASE_CONTROL).select("x", "y", "w")
    low = table.filter(~pl.col("x"))
    share = np.average(low["y"], weights=low["w"])
    net = bn.learn(table, weights="w", required=[arc])
    for model in (net, net.fit(table, weights="w")):
        assert model.query("y", {"x": False})["y"][True] == pytest.approx(share, rel=0.02)


def test_the_table_of_an_oversampled_outcome_has_the_interval_of_its_design():
    y, weights = CASE_CONTROL["y"].to_numpy(), CASE_CONTROL["w"].to_numpy()
    error = np.linalg.norm(weights * (y - np.average(y, weights=weights))) / weights.sum()
    net = bn.learn(CASE_CONTROL.select("y", "w"), weights="w")
    low, high = net.query("y", interval=0.95).intervals["y"][True]
    assert 0.9 < (high - low) / (2 * 1.96 * error) < 1.2


def test_outcomes_that_were_oversampled_together_are_not_joined():
    joined = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        people = rng.random((100_000, 5)) < [0.01, 0.01, 0.01, 0.3, 0.5]
        chances = np.where(people[:, :3].any(axis=1), 0.25, 0.0125)
        taken = rng.random(len(people)) < chances
        joined += bool(bn.learn(pl.DataFrame(people[taken]), weights=0.11 / chances[taken]).arcs)
    assert joined <= 3


def test_equivalent_graphs_of_a_survey_have_one_score():
    table = as_labels(CASE_CONTROL).select("x", "y", "w")
    nets = [bn.learn(table, weights="w", required=[arc]) for arc in (("x", "y"), ("y", "x"))]
    assert len({bn.score(net, table, weights="w") for net in nets}) == 1


def test_a_tree_counts_a_survey_in_cases():
    tree = bn.DecisionTree.learn(TABLE, "b", weights=WEIGHTS)
    assert f"{kish(WEIGHTS):,.1f} cases)" in str(tree)
    assert str(tree.rules()[0]).endswith(" cases)")
