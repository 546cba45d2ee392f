"""The same observations give the same answer, whatever holds them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import beliefnet as bn
from beliefnet.data.sequences.arrays import read_step, step_numbers

pytestmark = pytest.mark.filterwarnings("error")

PAIR = bn.HMM([1], [[1]], bn.Gaussian([[0, 1]], [[1, 1]]), columns=["a", "b"])
MASKED = np.ma.masked_equal([[0.5, -999], [-999, -999], [2, 3]], -999)
STEPS = [{"A": 0.5, "b": "?", "note": "x"}, {"note": "y"}, {"A": 2, "b": "3"}]
EXPECTED = stats.norm.logpdf([0.5, 2, 3 - 1]).sum()


@pytest.mark.parametrize(
    "y",
    [
        MASKED,
        list(MASKED),
        [[0.5, "?"], None, [2, 3]],
        [[0.5, pd.NA], [None, np.nan], [2, 3]],
        STEPS,
        [STEPS[:1], STEPS[2:]],
        {"a": MASKED[:, 0], "B": ["?", None, 3], "note": [1, 2, 3]},
        [pl.DataFrame({"a": [0.5], "b": [None]}), pd.DataFrame({"A": [2], "B": [3]})],
        [{"a": [0.5], "b": [None]}, {"a": [2], "b": [3]}],
    ],
)
def test_gaps_letter_case_and_extra_columns(y):
    assert PAIR.log_likelihood(y) == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    "steps",
    [
        MASKED,
        [list(row) for row in MASKED],
        [[0.5, "?"], np.ma.masked, (2, 3)],
        STEPS[::2],
        [pl.DataFrame({"b": [None], "a": [0.5]}), pd.DataFrame({"b": [3], "a": [2]})],
        [
            row
            for _, row in pd.DataFrame(
                MASKED.filled(np.nan)[:, ::-1], columns=["b", "a"]
            ).iterrows()
        ],
    ],
)
def test_one_step_at_a_time(steps):
    live = PAIR.online()
    for step in steps:
        live.update(step)
    assert live.log_likelihood == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    ("step", "message"),
    [({"c": 1}, "unknown column 'c'"), ([1], "2 values"), ({"a": [1, 2]}, "one step")],
)
def test_a_wrong_step_changes_nothing(step, message):
    live = PAIR.online()
    with pytest.raises(bn.BeliefnetError, match=message):
        live.update(step)
    assert (live.steps, live.log_likelihood) == (0, 0)


def test_symbols_are_learned_alike_from_a_list_and_a_frame():
    y = ["s10", "?", "s2", "s1"]
    masked = np.ma.masked_equal(y, "?")
    for given in (y, np.array(y), masked, pd.Series(y), {"y": y}, pl.DataFrame({"y": y})):
        emission = bn.HMM.learn(given, 1).emission
        assert emission.symbols == ("s1", "s2", "s10")
        assert_allclose(emission.table, 1 / 3)


def test_a_mark_for_a_gap_does_not_make_numbers_symbols():
    assert bn.HMM.learn([1.5, "?", 2.5, 5.0], 1).emission.means == pytest.approx([3])


@pytest.mark.parametrize(
    ("symbols", "y"),
    [
        (["?", "NA", "x"], ["?", "NA", "x"]),
        (["3.10", "03", "3.2", "3.1", "3"], ["3.10", "03", "3.2"]),
        (["3.10", "03", "3.2", "3.1", "3"], ["3.10", "03", "?", "3.2"]),
    ],
)
def test_a_symbol_that_looks_like_a_gap_or_a_number_is_a_symbol(symbols, y, tmp_path):
    table = [0.1, 0.2, 0.3, 0.15, 0.25] if len(symbols) == 5 else [0.1, 0.2, 0.7]
    hmm = bn.HMM([1], [[1]], bn.Categorical([table], symbols))
    pl.DataFrame({"y": y}).write_csv(tmp_path / "y.csv")
    for given in (y, {"y": y}, pd.DataFrame({"y": y}), tmp_path / "y.csv"):
        assert hmm.log_likelihood(given) == pytest.approx(np.log(table[:3]).sum())


def test_columns_named_by_numbers():
    frame = pd.DataFrame({0: [7, 7, 8, 8], 1: [2, 1, 1, 2], 2: [1.0, 5, 7, 3], 3: list("abba")})
    hmm = bn.HMM.learn(frame, columns=[2], sequence=0, time=1, labels=3)
    assert_allclose(hmm.emission.means, [2, 6])
    assert hmm.start[1] > 0.9
    assert hmm.decode(frame).path.tolist() == list("abba")
    assert hmm.online().update(frame.iloc[1]).argmax() == 1
    assert bn.segment(frame, columns=2, sequence=0, time=1, labels=3).path.tolist() == list("abba")


def test_a_remembered_column_must_be_there(tmp_path):
    y = np.random.default_rng(0).normal(size=20)
    table = pl.DataFrame({"who": [1, 2] * 10, "t": np.arange(20) // 2, "x": y})
    bn.HMM.learn(table, 2, sequence="who", time="t", restarts=0).save(tmp_path / "hmm.json")
    hmm = bn.load(tmp_path / "hmm.json")
    for name in table.columns:
        for call in (hmm.smooth, hmm.fit):
            with pytest.raises(bn.BeliefnetError, match=f"'{name}'"):
                call(table.rename({name: "other"}))
    first, whole = hmm.log_likelihood(y[::2]), hmm.log_likelihood(table)
    assert hmm.log_likelihood({"x": y[::2]}, sequence=False, time=False) == pytest.approx(first)
    assert hmm.log_likelihood(table.partition_by("who", include_key=False)) == pytest.approx(whole)
    dated = table.reverse().with_columns(pl.col("t").cast(pl.Date)).rename({"who": "WHO"})
    assert hmm.log_likelihood(dated) == pytest.approx(whole)


@pytest.mark.parametrize("dtype", ["m8[s]", "m8[us]", "m8[ns]", "M8[ns]"])
def test_arrays_of_durations_and_moments_are_seconds_with_nat_for_a_gap(dtype):
    model = bn.HMM([1], [[1]], bn.Gaussian([5], [1]))
    waits = np.array(["NaT", 5, 7], f"{dtype[:2]}[s]").astype(dtype)
    for y in (waits, list(waits), pd.Series(waits)):
        assert_allclose(model.log_likelihood(y), stats.norm.logpdf([0, 2]).sum())
    for step in (waits[1], waits[1:2], [waits[1]], {"wait": waits[1]}):
        assert step_numbers(read_step(step, 1)) == 5
