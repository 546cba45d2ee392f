"""Every kind of column gives the same states, codes and numbers."""

import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import beliefnet as bn
from beliefnet.core.variable import Variable
from beliefnet.data.column import code_of, codes_of, merged_states, number_of, numbers_of, states_of
from beliefnet.data.encoding import discover, encode


def masked(values):
    filler = next(value for value in values if value is not None)
    return np.ma.array(
        [filler if v is None else v for v in values], mask=[v is None for v in values]
    )


KINDS = [list, tuple, pl.Series, pd.Series, pa.array, masked, lambda v: np.array(v, object)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("repeats", [1, 500])
@pytest.mark.parametrize(
    ("values", "states", "codes"),
    [
        (["s10", "?", None, " s2", "s1"], ["s1", "s2", "s10"], [2, -1, -1, 1, 0]),
        ([3, None, 0, 3], [0, 3], [1, -1, 0, 1]),
        ([1.0, None, 0.0], [0, 1], [1, -1, 0]),
        ([True, None, False], [False, True], [1, -1, 0]),
    ],
)
def test_labels(kind, repeats, values, states, codes):
    column = kind(values * repeats)
    assert repr(states_of(column, "x")) == repr(states)
    variable = Variable("x", states)
    assert codes_of(column, variable).tolist() == codes * repeats
    assert encode({"x": column}, [variable]).collect().codes[0].tolist() == codes * repeats
    assert [code_of(value, variable) for value in values] == codes


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("values", "numbers"),
    [
        ([1.5, None, 2.0], [1.5, np.nan, 2]),
        (["1.5", "?", None], [1.5, np.nan, np.nan]),
        ([date(1970, 1, 2), None], [86400, np.nan]),
        (["1970-01-02", ""], [86400, np.nan]),
    ],
)
def test_numbers(kind, values, numbers):
    np.testing.assert_array_equal(numbers_of(kind(values), "x"), numbers)
    np.testing.assert_array_equal([number_of(value, "x") for value in values], numbers)


def test_values_that_do_not_fit_are_named():
    with pytest.raises(bn.DataError, match=r"'x' must hold numbers, not 'oops' \(data row 2\)"):
        numbers_of([1.5, "oops"], "x")
    with pytest.raises(bn.UnknownName, match="unknown state 2"):
        codes_of(np.array([0, 2]), Variable("x", (0, 1)))
    with pytest.warns(bn.BeliefnetWarning, match="2 in 1 row"):
        assert codes_of(np.array([0, 2]), Variable("x", (0, 1), learned=True)).tolist() == [0, -1]
    assert np.isnan(number_of(np.ma.masked, "x"))


def test_the_states_of_chunks_merge():
    assert merged_states([["s10", 2], [], ["s2", 2]]) == [2, "s2", "s10"]
    assert merged_states([["low", "high"], ["low", "high"]]) == ["low", "high"]


def test_plain_numbers_do_not_load_polars():
    program = (
        "import sys, numpy; from beliefnet.data.column import *; y = numpy.arange(3);"
        "codes_of(y, Variable('y', states_of(y, 'y'))); numbers_of(y, 'y');"
        "assert 'polars' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_chunks_carry_numbers_beside_codes(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000).round(4)
    frame = pl.DataFrame({"row": range(5000), "x": x, "y": rng.choice(["a", "b"], 5000)})
    frame.write_csv(tmp_path / "t.csv")
    for table in frame, bn.Source(tmp_path / "t.csv", memory=1000):
        found = discover(table, numeric=())
        assert ([v.name for v in found.numeric], found.row_numbers) == (["x"], ("row",))
        rows = found.collect()
        assert rows.codes.shape == (1, 5000)
        np.testing.assert_array_equal(rows.numbers, [x])


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_a_duration_of_numpy_is_seconds_whatever_its_unit(unit):
    wait, gap = np.array([5, "NaT"], "m8[s]").astype(f"m8[{unit}]")
    assert number_of(wait, "wait") == Variable.number("wait").measure(wait) == 5
    assert code_of(wait, Variable("wait", ("short", "long"), (10.0,))) == 0
    np.testing.assert_array_equal(numbers_of([wait, gap], "wait"), [5, np.nan])
    assert np.isnan(number_of(gap, "wait"))
