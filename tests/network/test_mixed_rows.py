"""Row verbs on networks with numbers, against the algebra of a small Gaussian model."""

from datetime import date

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import norm

import beliefnet as bn
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import Scale

BODY = bn.Network(
    [
        bn.Table("Sex", ["f", "m"], [0.5, 0.5]),
        bn.Normal("Height", intercept=[165, 178], sd=[6, 7], parents=["Sex"]),
        bn.Normal("Weight", intercept=-60, sd=8, slopes={"Height": 0.75}),
    ]
)
PEOPLE = pl.DataFrame(
    {"Sex": ["f", "m", None], "Height": [170.0, None, 180.0], "Weight": [None, 80.0, 75.0]}
)
HEIGHT_OF_SECOND = 178 + 0.75 * 49 / (0.75**2 * 49 + 64) * (80 - 73.5)
MAN = norm.pdf(180, 178, 7) / (norm.pdf(180, 178, 7) + norm.pdf(180, 165, 6))
DAY = 86_400


def near(mean, sd):
    """A rounded number has no closed form, and sampling promises a fiftieth of a deviation."""
    return pytest.approx(mean, abs=0.02 * sd)


def rounded(name, middle, spread, step, unit="number", chance_of_never=0.0):
    """A normal number, rounded, that was seen within two deviations of its middle."""
    scale = Scale([0, 1], [middle, middle + spread], step, middle - 2 * spread, middle + 2 * spread)
    if not chance_of_never:
        return Numeric(name, bn.Variable.number(name, unit), [], 0.0, 0.0, scale)
    scores = {"bias": np.log([1 - chance_of_never, chance_of_never]).tolist(), "terms": []}
    return Numeric(name, bn.Variable.number(name, unit, ("never",)), [], 0.0, 0.0, scale, scores)


TYPED = bn.Network(
    [
        rounded("count", 100.25, 20.375, 1),
        rounded("share", 0.5, 0.1, 0.01),
        rounded("day", 19_723 * DAY, 30 * DAY, DAY, "date"),  # 2024-01-01
        rounded("wait", 40, 5, 1, chance_of_never=0.2),
        rounded("return", 40, 5, 1, chance_of_never=0.8),
    ]
)


@pytest.mark.parametrize("route", ["polars", "pandas", "dask", "file"])
def test_means_intervals_and_filled_gaps_by_every_route(route, tmp_path):
    PEOPLE.write_csv(tmp_path / "people.csv")
    frame = {
        "polars": PEOPLE,
        "pandas": PEOPLE.to_pandas(),
        "dask": dd.from_pandas(PEOPLE.to_pandas(), 2),
        "file": tmp_path / "people.csv",
    }[route]

    def table(result):
        assert isinstance(result, pl.DataFrame if route == "file" else type(frame))
        return bn.read_table(result.compute() if route == "dask" else result)

    means = table(BODY.predict(frame, "Weight"))["Weight"]
    np.testing.assert_allclose(means, [67.5, 73.5, 75])
    bounds = table(BODY.predict_interval(frame, "Weight", 0.8))
    assert bounds.columns == ["Weight_low", "Weight_high"]
    np.testing.assert_allclose(bounds.row(0), norm.interval(0.8, 67.5, 8))
    np.testing.assert_allclose(bounds.row(1), norm.interval(0.8, 73.5, np.hypot(8, 0.75 * 7)))
    filled = table(BODY.impute(frame))
    assert filled["Sex"].to_list() == ["f", "m", "m"]
    np.testing.assert_allclose(filled["Height"], [170, HEIGHT_OF_SECOND, 180])
    np.testing.assert_allclose(filled["Weight"], [67.5, 80, 75])
    assert table(BODY.anomalies(frame)).columns == ["score", "column", "expected"]
    assert table(BODY.impute(frame, draws=1)[0]).null_count().sum_horizontal().item() == 0


def test_probabilities_and_densities():
    answers = BODY.predict_proba(PEOPLE)
    assert answers.columns == ["Sex=f", "Sex=m"]
    np.testing.assert_allclose(answers["Sex=m"], [0, 1, MAN])
    assert BODY.log_likelihood(PEOPLE)[0] == pytest.approx(np.log(0.5 * norm.pdf(170, 165, 6)))
    with pytest.raises(bn.BeliefnetError, match=r"'Height' is a number.*predict_interval"):
        BODY.predict_proba(PEOPLE, "Height")
    with pytest.raises(bn.BeliefnetError, match="'Sex' is not a number"):
        BODY.predict_interval(PEOPLE, "Sex")


def test_a_table_with_no_rows_has_answers_with_no_rows():
    empty = PEOPLE.clear()
    assert BODY.impute(empty).schema == PEOPLE.schema
    assert BODY.predict(empty, "Height").shape == (0, 1)
    assert BODY.anomalies(empty).shape == BODY.sample(0).shape == (0, 3)


def test_words_and_dates_are_predicted_as_such():
    frame = {"count": [100]}
    row = TYPED.predict(frame, ["day", "wait", "return"]).row(0)
    assert (row[0], float(row[1]), row[2]) == (date(2024, 1, 1), near(40, 5), "never")
    assert TYPED.predict_proba(frame, "wait")["wait=never"][0] == pytest.approx(0.2)


def test_imputing_keeps_types_and_what_was_there():
    frame = pl.DataFrame(
        {
            "count": pl.Series([90, None], dtype=pl.Int16),
            "share": pl.Series([0.25, None], dtype=pl.Float32),
            "day": [date(2024, 2, 1), None],
            "wait": [35, None],
            "return": ["35", None],
        }
    )
    filled = TYPED.impute(frame)
    assert filled.schema == frame.schema
    assert filled.rows() == [frame.row(0), (100, near(0.5, 0.1), date(2024, 1, 1), 40, "never")]
    text = TYPED.impute({"day": ["25/01/2024", None], "count": ["$90", "?"]})
    assert text["day"].to_list() == ["25/01/2024", "01/01/2024"]
    unrounded = BODY.impute({"Height": [170, 170], "Weight": [70, None]})
    assert unrounded["Weight"].to_list() == [70, 67.5] and unrounded["Height"].dtype == pl.Int64


def test_numbers_among_words_stay_numbers_in_a_column_of_objects():
    frame = pd.DataFrame({"wait": [35, "never", None], "count": [90.0, np.nan, 91.0]})
    filled = TYPED.impute(frame)
    assert filled["wait"].tolist() == [35, "never", 40]
    assert filled["count"].tolist() == [90, near(100.25, 20), 91]


def test_synthetic_rows_have_the_types_rounding_and_range_of_their_columns():
    rows = TYPED.sample(4000)
    assert rows.dtypes == [pl.Int64, pl.Float64, pl.Date, pl.String, pl.String]
    assert (rows["share"].min(), rows["share"].max()) == (0.3, 0.7)
    assert all(len(str(share)) <= 4 for share in rows["share"])
    assert (rows["wait"] == "never").mean() == pytest.approx(0.2, abs=0.02)
    assert pl.concat(TYPED.sample_tables(4000)).equals(rows)
    assert set(TYPED.sample(5, given={"count": 500.5})["count"]) == {500.5}


def test_rows_are_drawn_given_evidence():
    heights = BODY.sample(20_000, given={"Sex": "m", "Weight": 80})["Height"]
    assert heights.mean() == pytest.approx(HEIGHT_OF_SECOND, abs=0.15)


def test_a_learners_own_indicator_stays_out_of_sight():
    flag = bn.Variable("Weight observed", ("missing", "observed"), learned=True)
    table = bn.Table(flag.name, flag, [[0.9, 0.1], [0.1, 0.9]], ["Sex"])
    net = BODY.replace(table).with_indicators({"Weight": flag.name})
    assert net.sample(3).columns == net.impute(PEOPLE).columns == PEOPLE.columns
    assert net.predict_proba({"Weight": [None]}).row(0) == pytest.approx((0.9, 0.1))


def test_draws_from_a_written_network_follow_its_posterior():
    frame = pl.concat([PEOPLE[1]] * 5000)
    first, second = BODY.impute(frame, draws=2)
    assert first["Weight"].equals(frame["Weight"]) and not first.equals(second)
    assert first["Height"].mean() == pytest.approx(HEIGHT_OF_SECOND, abs=0.3)
    assert first["Height"].var() == pytest.approx(1 / (1 / 49 + 0.75**2 / 64), rel=0.07)


@pytest.mark.parametrize("own_table", [True, False])
def test_draws_carry_the_uncertainty_of_the_parameters(own_table):
    seen = ["a", "b"] * 10
    frame = pl.DataFrame({"x": seen + [None] * 2000})
    net = bn.Network([bn.Table("x", ["a", "b"], [0.5, 0.5])])
    net = net.fit(frame if own_table else {"x": seen})
    shares = [(table["x"] == "a").mean() for table in net.impute(frame, draws=40)]
    assert np.std(shares) == pytest.approx(np.sqrt(0.25 / 20), rel=0.35)


def test_an_anomaly_is_the_cell_that_explains_the_row_least():
    frame = {"Sex": ["f", "f", "f", "x"], "Height": [165, 1650, 165, 178], "Weight": [63.75] * 4}
    frame["Weight"][2] += 8 * 5
    found = BODY.anomalies(frame)
    assert found["column"][1:].to_list() == ["Height", "Weight", "Sex"]
    assert found["score"][0] == pytest.approx(0, abs=1e-3)
    assert found["score"][2] == pytest.approx(5**2 / 2, abs=1e-3)
    assert found["score"][3] > 10 and found["expected"][3] == "m"
    assert list(map(float, found["expected"][1:3])) == pytest.approx([165, 63.75])


def test_anomalies_among_labels():
    net = bn.Network(
        [
            bn.Table("a", ["x", "y"], [0.5, 0.5]),
            bn.Table("b", ["x", "y"], [[0.9, 0.1], [0.1, 0.9]], ["a"]),
            bn.Table("c", ["x", "y", "z"], [[0.8, 0.2, 0], [0.2, 0.8, 0]], ["b"]),
        ]
    )
    frame = {"a": ["x", "x", None], "b": ["y", "x", None], "c": ["x", "z", None]}
    assert net.anomalies(frame).rows() == [
        (pytest.approx(np.log(0.9 * 0.8 / (0.1 * 0.2))), "b", "x"),
        (np.inf, "c", "x"),
        (0, None, None),
    ]


def test_a_number_is_evaluated_by_its_errors_intervals_and_density():
    rows = BODY.sample(3000)
    truth, means = rows["Weight"].to_numpy(), -60 + 0.75 * rows["Height"].to_numpy()
    result = bn.evaluate(BODY, bn.Source(rows, memory=500_000), "Weight")
    assert result.rmse == pytest.approx(np.sqrt(np.mean((truth - means) ** 2)))
    assert result.baseline == pytest.approx(truth.std())
    assert result.coverage == pytest.approx(np.mean(abs(truth - means) <= 8 * norm.ppf(0.95)))
    assert result.log_likelihood == pytest.approx(norm.logpdf(truth, means, 8).sum())
    assert "a constant" in str(result) and result.accuracy is None


@pytest.mark.parametrize("kind", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize("targets", ["day", ["return", "count", "day", "wait", "share"]])
def test_an_interval_with_its_mean_is_the_two_separate_answers(kind, targets):
    frame = kind({"count": [90.0, None, 120.0], "wait": ["never", "41", None]})
    both = TYPED.predict_interval(frame, targets, 0.8, mean=True)
    apart = TYPED.predict(frame, targets), TYPED.predict_interval(frame, targets, 0.8)
    if kind is pd.DataFrame:
        pd.testing.assert_frame_equal(both, pd.concat(apart, axis=1))
    else:
        assert both.equals(apart[0].hstack(apart[1]))
