"""Tables whose numbers stay numbers."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.core.types import MISSING
from beliefnet.data.encoding import discover, encode

ROWS = 300


def mixed_table():
    rng = np.random.default_rng(0)
    waits = [str(days) for days in rng.integers(90, size=ROWS)]
    return pl.DataFrame(
        {
            "real": [None, *rng.normal(size=ROWS - 1)],
            "label": rng.choice(["a", "b"], ROWS),
            "single": (rng.integers(500, size=ROWS) / 10).astype(np.float32),
            "wait": ["never", None, *waits[2:]],
            "day": np.datetime64("2024-01-01") + rng.integers(50, size=ROWS),
        }
    )


@pytest.mark.parametrize("route", ["polars", "pandas", "arrow", "file", "chunks"])
def test_discover_and_encode_give_the_same_codes_and_numbers(route, tmp_path):
    table = mixed_table()
    table.write_csv(tmp_path / "rows.csv")
    source = {
        "polars": table,
        "pandas": table.to_pandas(),
        "arrow": table.to_arrow(),
        "file": tmp_path / "rows.csv",
        "chunks": bn.Source(tmp_path / "rows.csv", memory=1000),
    }[route]
    found = discover(source, target="real", keep_numbers=True)
    assert [v.name for v in found.variables] == table.columns
    assert [v.name for v in found.numeric] == ["real", "single", "wait", "day"]
    expected = [
        table["real"].to_numpy(),
        [float(str(value)) for value in table["single"].to_numpy()],
        table["wait"].cast(pl.Float64, strict=False).to_numpy(),
        [(day - date(1970, 1, 1)).total_seconds() for day in table["day"]],
    ]
    for rows in (found.collect(), encode(source, found.variables).collect()):
        np.testing.assert_array_equal(rows.numbers, expected)
        assert rows.codes[0, :2].tolist() == [MISSING, 0]
        assert rows.codes[3, :3].tolist() == [1, MISSING, 0]


@pytest.mark.parametrize(
    ("name", "values", "target", "numeric"),
    [
        ("x", range(20, 30), False, False),
        ("x", range(20, 31), False, True),
        ("x", range(24), False, False),
        ("x", range(1, 13), False, False),
        ("x", [*range(12), 13], False, True),
        ("x", range(25), False, True),
        ("x", range(1, 51), True, False),
        ("x", range(2, 20), True, True),
        ("x", np.arange(10) + 0.5, False, False),
        ("x", np.arange(11) + 0.5, False, True),
        ("shop_id", range(100, 400, 10), False, False),
    ],
)
def test_which_columns_are_numbers(name, values, target, numeric):
    table = {name: np.tile(values, 5)}
    found = discover(table, target=name if target else None, keep_numbers=True)
    assert found.variables[0].numeric == numeric


def test_bins_and_states_keep_labels():
    table = mixed_table()
    assert discover(table, bins="auto", keep_numbers=True).variables == discover(table).variables
    values = np.arange(20) + 0.5
    assert not discover({"x": values}, states={"x": values}, keep_numbers=True).numeric


def test_only_ordered_categories_are_ordered():
    labels = ["low", "high"] * 3
    table = pd.DataFrame({"plain": pd.Categorical(labels), "declared": labels})
    table["ranked"] = pd.Categorical(labels, ["low", "high"], ordered=True)
    found = discover(table, states={"declared": ["low", "high"]}, keep_numbers=True)
    assert [v.ordered for v in found.variables] == [False, False, True]


def test_an_infinite_value_is_a_gap_and_the_user_is_told():
    table = {"x": np.append(np.arange(20) + 0.5, np.inf)}
    found = discover(table, keep_numbers=True)
    assert found.notes == ("read 'inf' as a gap in 1 cell of 'x'",)
    with pytest.warns(bn.BeliefnetWarning, match="inf in 1 row"):
        again = encode(table, found.variables)
    for rows in (found.collect(), again.collect()):
        assert rows.codes[0, -1] == MISSING and np.isnan(rows.numbers[0, -1])


def test_text_in_a_declared_number_is_refused():
    with pytest.raises(bn.DataError, match="must hold numbers, not 'tall'"):
        encode({"x": ["1.5", "tall"]}, [bn.Variable.number("x")])


def test_times_that_become_labels_are_pointed_out():
    times = [f"{hour}:{minute}0" for hour in range(8, 18) for minute in range(6)]
    (note,) = discover({"caught": times * 5}, keep_numbers=True).notes
    assert note.startswith("column 'caught' holds times, which are read as labels")
