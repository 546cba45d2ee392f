"""Every model of time orders rows by their dates, and remembers its key columns, in one way."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import beliefnet as bn

pytestmark = pytest.mark.filterwarnings("error", "ignore:left out", "ignore:the rows were put")

STEPS = 60
RNG = np.random.default_rng(0)
X = np.arange(STEPS) % 3 * (RNG.random(STEPS) < 0.9)  # which reads differently backwards
DAYS = pd.date_range("2024-01-01", periods=STEPS)
UNEVEN = DAYS[0] + pd.to_timedelta(RNG.integers(1, 9999, STEPS).cumsum(), "min")
ROWS = np.arange(STEPS)
BACKWARDS, SHUFFLED = ROWS[::-1], RNG.permutation(STEPS)
CYCLE = np.roll(np.eye(3), 1, axis=1) * 0.7 + 0.1
MODELS = {
    "hmm": bn.HMM([0.8, 0.1, 0.1], CYCLE, bn.Gaussian([0, 1, 2], [0.2] * 3), columns=["x"]),
    "dynamic": bn.DynamicNetwork(
        [bn.Table("x", range(3), [0.8, 0.1, 0.1])], [bn.Table("x", range(3), CYCLE, ["x[t-1]"])]
    ),
    "kalman": bn.LinearGaussian(0.5, 1, 1, 1, 2, 1, columns=["x"]),
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


def plain(model, rows=ROWS):
    return pytest.approx(model.log_likelihood({"x": X[rows]}))


@pytest.mark.parametrize(
    ("name", "times", "rows"),
    [
        ("when", UNEVEN, BACKWARDS),
        ("when", DAYS, SHUFFLED),
        ("when", pd.date_range("2024", periods=STEPS, freq="MS"), SHUFFLED),
        ("when", UNEVEN, np.roll(ROWS, 20)),
        ("when", DAYS[ROWS // 6], BACKWARDS),
        ("year", 1900 + ROWS, BACKWARDS),
        ("year", 1900 + ROWS, SHUFFLED),
    ],
)
def test_dates_order_the_rows(model, name, times, rows, tmp_path):
    table = pd.DataFrame({name: times, "x": X, "note": "a"}).iloc[rows]
    table.to_csv(tmp_path / "log.csv", index=False)
    forms = table, table.set_index(name), pl.from_pandas(table), tmp_path / "log.csv", [table]
    for y in (*forms, table.to_dict("records")):
        with pytest.warns(bn.BeliefnetWarning, match=f"put in order of '{name}'"):
            assert model.log_likelihood(y) == plain(model)
        assert model.log_likelihood(y, time=False) == plain(model, rows)


@pytest.mark.parametrize("name", ["hmm", "kalman"])
@pytest.mark.parametrize("index", [DAYS, DAYS.tz_localize("Asia/Kolkata"), DAYS.to_period()])
def test_the_index_orders_a_series_and_results_keep_its_rows(name, index):
    model, series = MODELS[name], pd.Series(X, index)[::-1]
    field = "means" if name == "kalman" else "probabilities"
    for y in (series, [series]):
        with pytest.warns(bn.BeliefnetWarning, match="order of the index"):
            found = getattr(model.filter(y), field)
        assert found[::-1] == pytest.approx(getattr(model.filter(X), field))


@pytest.mark.parametrize(
    "learn",
    [
        lambda y: bn.HMM.learn(y, 3, restarts=1),
        lambda y: bn.segment(y, 3, restarts=1).model,
        bn.DynamicNetwork.learn,
        bn.LinearGaussian.local_level().fit,
    ],
)
def test_learning_and_validation_from_a_log_that_runs_backwards(learn):
    table = pd.DataFrame({"when": DAYS, "x": X})
    expected = learn(table).log_likelihood(table), bn.hold_out(learn, table).log_likelihood
    for y in (table[::-1], table.set_index("when")[::-1]):
        found = learn(y).log_likelihood(y), bn.hold_out(learn, y).log_likelihood
        assert found == pytest.approx(expected)


def test_dates_in_no_order_are_refused_until_the_user_says(model):
    table = pl.DataFrame({"when": UNEVEN.to_numpy(), "x": X})[SHUFFLED]
    with pytest.raises(bn.DataError, match=r"not in order of 'when'.*time="):
        model.fit(table)
    assert model.log_likelihood(table, time="when") == plain(model)
    assert model.log_likelihood(table.with_columns(step=ROWS)) == plain(model, SHUFFLED)
    fitted = model.fit(table, time=False)
    fitted = type(model).from_dict(fitted.to_dict())
    assert fitted.log_likelihood(table) == plain(fitted, SHUFFLED)
    assert bn.hold_out(model, table, time=False).cases == STEPS / 5


@pytest.mark.parametrize(
    "dates", [DAYS[ROWS % 20], UNEVEN[ROWS % 20 * 3 + ROWS // 20], DAYS[2 - ROWS // 20]]
)
def test_stacked_series_and_their_traits_are_not_sorted(model, dates):
    table = pd.DataFrame({"when": dates, "x": X, "who": ROWS // 20})
    with pytest.warns(bn.BeliefnetWarning, match="keep their order.*sequence="):
        assert model.log_likelihood(table) == plain(model)
    apart = model.log_likelihood(table[["x", "who"]], sequence="who")
    assert model.log_likelihood(table, sequence="who") == apart


def test_a_trait_does_not_hide_the_dates_of_each_sequence(model):
    table = pd.DataFrame(
        {"born": DAYS[ROWS // 6], "when": DAYS[ROWS % 6], "who": ROWS // 6, "x": X}
    )
    mixed = table.iloc[SHUFFLED].reset_index(drop=True).reindex(range(STEPS + 1))  # and a blank row
    with pytest.warns(bn.BeliefnetWarning, match="order of 'when'"):
        found = model.log_likelihood(mixed, sequence="who")
    assert found == pytest.approx(model.log_likelihood(table, sequence="who"))


@pytest.mark.parametrize(
    "other",
    [
        {"month": np.where(ROWS < 30, 12, 1)},
        {"hour": ROWS % 24},
        {"time": RNG.random(STEPS)},
        {"time_left": BACKWARDS},
        {"T": BACKWARDS},
        {"when": ["03/04/2024", "01/02/2024"] * 30},
    ],
)
def test_other_columns_order_nothing(model, other):
    assert model.log_likelihood(pl.DataFrame({"x": X} | other)) == plain(model)


@pytest.mark.parametrize("times", [DAYS, ROWS / 4])
@pytest.mark.parametrize("model", [*MODELS.values(), bn.LinearGaussian.local_level()], ids=repr)
def test_a_model_reads_its_own_samples(model, times, cli, tmp_path):
    table = pd.DataFrame({"who": ROWS // 20, "when": times, "x": X})
    fitted = model.fit(table, sequence="who", time="when")
    fitted.save(tmp_path / "model.json")
    cli("sample", tmp_path / "model.json", "-n", 9, "-o", tmp_path / "drawn.csv")
    drawn = pl.read_csv(tmp_path / "drawn.csv")
    assert drawn.columns[:3] == ["who", "when", "x"]
    bare = fitted.log_likelihood(drawn.select("x"), sequence=False, time=False)
    assert fitted.log_likelihood(tmp_path / "drawn.csv") == pytest.approx(bare)


def test_what_a_fit_remembers(model):
    table = pl.DataFrame({"who": ROWS // 20, "t": ROWS, "x": X})
    fitted = model.fit(table, sequence="who", time="t")
    parts = table.partition_by("who", include_key=False)
    assert (fitted.fit(parts).sequence, fitted.fit(table, sequence=False).sequence) == ("who", None)
    with pytest.raises(bn.DataError, match="'who' is not among"):
        fitted.smooth(table.rename({"who": "user"}).to_dict(as_series=False))


@pytest.mark.parametrize("keys", [("who", "t"), (0, 1)])
def test_validation_divides_by_the_remembered_columns(model, keys):
    sequence, time = keys
    table = pd.DataFrame({sequence: ROWS // 20, time: ROWS, "x": X})
    fitted = model.fit(table, sequence=sequence, time=time)
    expected = bn.cross_validate(fitted, table, folds=3).log_likelihood
    parts = [part.drop(columns=sequence) for _, part in table.groupby(sequence)]
    given = bn.cross_validate(fitted, table, folds=3, sequence=sequence, time=time)
    listed = bn.cross_validate(fitted, parts, folds=3)
    assert [given.log_likelihood, listed.log_likelihood] == pytest.approx([expected] * 2)
    alone = bn.cross_validate(fitted, table.drop(columns=sequence), folds=3, sequence=False)
    assert alone.cases == 45
    assert bn.evaluate(fitted, table).log_likelihood == pytest.approx(fitted.log_likelihood(table))
    assert bn.select([fitted], table, criterion="cv", folds=3).best == 0
