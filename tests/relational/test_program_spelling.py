"""A key or a label means the same whatever stands beside it, and whatever its table's format."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.core.protocols import LinkedModel

pytestmark = pytest.mark.filterwarnings("error")

BY_SIZE = bn.Program.parse("If doc(d) then d.size Qinf d.folder")
MONDAY, TUESDAY = datetime(2024, 1, 1), datetime(2024, 1, 2, 12)


def filed(sizes):
    """A hundred documents of the first size in folder "a", and of the second in "b"."""
    sizes = pl.Series(sizes).gather([0, 1] * 100)
    return {"doc": pl.DataFrame({"id": range(200), "size": sizes, "folder": ["a", "b"] * 100})}


@pytest.mark.parametrize(
    ("learned", "asked"),
    [
        ([1.0, 1.5], [1.0, 1.5]),
        ([1.0, 1.5], [1.0, 1.0]),
        ([1.0, 1.5], [1]),
        ([1, 2], [1.0, 2.5]),
        ([1.0, 1.5], ["1.0", "large"]),
        (["1.50", "large"], [1.5]),
        ([Decimal("10.00"), Decimal("1.50")], [10]),
        ([True, False], ["TRUE"]),
        (["True", "False"], [True]),
        ([date(2024, 1, 1), date(2024, 1, 2)], [MONDAY, TUESDAY]),
        ([MONDAY, TUESDAY], pl.Series([MONDAY]).cast(pl.Datetime("ns", "UTC"))),
    ],
    ids=str,
)
def test_an_influent_is_read_by_its_own_value(learned, asked):
    program = BY_SIZE.fit(filed(learned))
    found = program.predict_proba({"doc": pl.DataFrame({"id": range(len(asked)), "size": asked})})
    assert found["folder=a"][0] == pytest.approx(100.5 / 101)
    assert isinstance(program, LinkedModel)


def test_a_program_saved_by_the_first_release_still_finds_its_rows():
    """Each of its statements learned the first of two values as 100 to 0 for "a"."""
    program = bn.load(Path(__file__).with_name("spelled-by-column.json"))
    assert [program.table(i)[0, 0] for i in range(3)] == ["1.0", "1.0", f"{MONDAY}.000000"]
    facts = {
        "doc": pl.DataFrame({"id": [7], "size": [1.0], "seen": [MONDAY]}),
        "rated": pd.DataFrame({"doc": [7], "stars": [1]}),
    }
    np.testing.assert_allclose(program.predict_proba(facts)["folder=a"], program.table(0)[0, 1])
    assert program.table(0)[0, 1] > 0.97
