import math

import pytest

from beliefnet.core import text


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ((0.123456,), "0.1235"),
        ((999.96,), "1,000"),
        ((56149.7,), "56,150"),
        ((-4461.2, 4, True), "-4,461"),
        ((-0.0, 4, True), "+0"),
        ((483.1, 2), "483"),
        ((1234.5678, 6), "1,234.57"),
        ((1.5e-7,), "1.5e-07"),
        ((3e20,), "3e+20"),
        ((math.inf,), "inf"),
        ((math.nan,), "nan"),
    ],
)
def test_numbers_for_people(arguments, shown):
    assert text.number(*arguments) == shown
