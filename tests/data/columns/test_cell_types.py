"""No value is dropped or changed on a guess, and every route types a column alike."""

import unicodedata
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.data.column import numbers_of
from beliefnet.data.columns.cell_types import measure
from beliefnet.data.encoding import decode, discover, encode, extend
from beliefnet.data.files.writing import write_table

FULL_WIDTH = str.maketrans({c: chr(ord(c) + 0xFEE0) for c in "0123456789.-"})
NUMBERS = (np.random.default_rng(0).normal(0, 900, 400).round(1) + 0.0).tolist()


@pytest.fixture
def saved(tmp_path):
    def save(values, **options):
        other = [i % 2 for i in range(len(values))]
        pl.DataFrame({"x": values, "n": other}).write_csv(tmp_path / "t.csv", **options)
        return tmp_path / "t.csv"

    return save


def routes(saved, values):
    """The same text as a file, a file in chunks, and typed frames."""
    path = saved(values)
    frames = {"x": values}, pl.DataFrame({"x": values}), pd.DataFrame({"x": values})
    return [bn.Source(path, header=True), bn.Source(path, header=True, memory=1), *frames]


def labels(dataset):
    return decode(dataset.variables, dataset.collect().codes)["x"].to_list()


@pytest.mark.parametrize(
    "spell",
    [
        lambda x: f"{x}".replace("-", "\u2212"),
        lambda x: f"({-x})" if x < 0 else f"{x}",
        lambda x: f"{-x}-" if x < 0 else f"{x}",
        lambda x: f"{x} mm",
        lambda x: f"{x}kg",
        lambda x: f"{x} °C",
        lambda x: f"{x}%",
        lambda x: f"-${-x:,.2f}" if x < 0 else f"${x:,.2f}",
        lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}",
        lambda x: f"{x} €".replace(".", ","),
        lambda x: f"CHF {x:,}".replace(",", "'"),
        lambda x: f"{x}".translate(FULL_WIDTH),
    ],
)
def test_numbers_as_people_write_them(saved, spell):
    text = [spell(x) for x in NUMBERS * 2]
    clean = discover({"x": NUMBERS * 2})
    assert numbers_of(text, "x").tolist() == NUMBERS * 2
    for table in routes(saved, text):
        assert bn.read_table(table)["x"].to_list() == NUMBERS * 2
        found = discover(table)
        assert found.variables[0] == clean.variables[0]
        assert labels(found) == labels(encode(table, found.variables[:1])) == labels(clean)


def test_a_model_takes_its_own_unit_and_no_other():
    (length,) = discover({"x": [f"{i / 2} mm" for i in range(100)]}, bins=2).variables
    length = bn.Variable.from_dict(length.to_dict())
    assert [length.find(v) for v in ("3 mm", "40mm", 40, "40 cm")] == [0, 1, 1, None]
    with pytest.warns(bn.BeliefnetWarning, match="'40 cm' in 1 row"):
        codes = encode({"x": ["3 mm", "40", "40 cm"]}, [length]).collect().codes
    assert codes.tolist() == [[0, 1, -1]]
    bare = discover({"x": np.arange(100) / 2}, bins=2).variables
    with pytest.warns(bn.BeliefnetWarning, match="'40%' in 1 row"):
        assert encode({"x": ["$40", "40%"]}, bare).collect().codes.tolist() == [[1, -1]]
    net = bn.Network([bn.Table("x", length, [0.9, 0.1])])
    assert net.impute({"x": ["40 mm", None]})["x"].to_list() == ["40 mm", "12 mm"]


@pytest.mark.parametrize("odd", ["about 3", "3.5 cm", "3,5x1"])
def test_a_cell_that_spoils_a_column_is_named(saved, odd):
    for table in routes(saved, [*(f"{x} mm" for x in NUMBERS), odd]):
        with pytest.raises(bn.DataError, match=odd):
            discover(table)


def test_numbered_names_are_left_out_with_an_example():
    found = discover({"x": [f"{i}{'ab'[i % 2]}" for i in range(100, 300)], "y": [0, 1] * 100})
    assert "left out column 'x'" in found.notes[0]
    assert "'100a'" in found.notes[0]


def test_an_impossible_date_is_named():
    days = [f"2023-{month:02}-{day:02}" for month in (1, 2) for day in range(1, 30)]
    with pytest.raises(bn.DataError, match="holds dates, apart from '2023-02-29'"):
        discover({"x": days})


@pytest.mark.parametrize(
    "values",
    [["5 mg", "10 mg"], ["(1)", "(2)"], ["1st", "2nd"], ["1", "2", "3+"], ["3.1", "3.10", "3.9"]],
)
def test_a_few_labels_with_digits_stay_as_they_are(saved, values):
    for table in routes(saved, values * 300):
        assert labels(discover(table)) == bn.read_table(table)["x"].to_list() == values * 300


@pytest.mark.parametrize("style", ["non_numeric", "always"])
def test_quoted_codes_stay_apart(saved, style):
    values = [f"{i}.{ending}" for i in range(240, 260) for ending in ("0", "00", "1")] * 5
    path = saved(values, quote_style=style)
    assert labels(discover(path)) == bn.read_table(path)["x"].to_list() == values


def test_identifiers_given_as_text_are_labels(saved):
    values = [str(200 + i % 75) for i in range(600)]
    for table in (
        {"x": values},
        pd.DataFrame({"x": values}),
        saved(values, quote_style="non_numeric"),
    ):
        found = discover(table)
        assert labels(found) == values
        assert "bins=" in found.notes[0]
        assert discover(table, bins={"x": 3}).variables[0].edges == (225, 250)
    assert discover(saved(values)).variables[0].edges
    assert discover({"x": [*values, "?"]}).variables[0].edges  # the marker made it text


@pytest.mark.parametrize("word", ["NA", "null", "nan"])
def test_a_word_is_a_label_where_cells_have_types(saved, word):
    values = [word, "EU", "APAC"] * 20
    for frame in {"x": values}, pl.DataFrame({"x": values}), pd.DataFrame({"x": values}):
        found = discover(frame)
        assert (labels(found), found.notes) == (values, ())
        assert bn.read_table(frame)["x"].to_list() == values
    assert word in extend({"x": values}, discover({"x": ["EU"]}).variables)[0].states
    assert labels(discover({"x": ["1", word, "2"]})) == ["1", None, "2"]
    assert discover(saved(values)).notes == (f"read {word!r} as a gap in 20 cells of 'x'",)


def test_text_that_is_read_as_a_gap_is_counted(saved):
    for cell in "{}.25", "{}", "label {}":
        values = [cell.format(i) for i in range(0, 4500, 3)] * 3 + ["?"] * 7
        for table in routes(saved, values):
            assert discover(table).notes[-1] == "read '?' as a gap in 7 cells of 'x'"


def test_a_word_among_numbers_is_a_state(saved, tmp_path):
    random = np.random.default_rng(0)
    never = random.random(3000) < 0.7
    days = np.where(never, "never", random.integers(1, 900, 3000).astype(str)).tolist()
    buys = random.random(3000) < np.where(never, 0.05, 0.9)
    found = [discover(table) for table in routes(saved, days)]
    assert len({dataset.variables[0] for dataset in found}) == 1
    assert all([v == "never" for v in labels(dataset)] == never.tolist() for dataset in found)

    net = bn.learn({"days": days, "buys": buys}, target="buys", bins="auto")
    for name in "net.json", "net.net", "net.bif", "net.xdsl", "net.xmlbif":
        net.save(tmp_path / name)
        again = bn.load(tmp_path / name)
        assert again.query("buys", {"days": 10})["buys"][True] == pytest.approx(0.9, abs=0.05)
        chances = again.predict_proba({"days": ["never", "10"]}, "buys")["buys=True"]
        assert chances.to_list() == pytest.approx([0.05, 0.9], abs=0.05)
    filled = net.impute({"days": [None, None, 3], "buys": [False, True, True]})["days"]
    assert (filled[0], filled[1].isdigit(), filled[2]) == ("never", True, "3")
    assert net.fit(net.sample(500)).states("days")[-1] == "never"


def test_numbers_and_words_side_by_side():
    found = discover({"x": [*NUMBERS, "never", None]}, numeric=())
    rows = found.collect()
    assert found.variables == found.numeric
    assert rows.codes[0, -3:].tolist() == [0, 1, -1]
    np.testing.assert_array_equal(rows.numbers[0], [*NUMBERS, np.nan, np.nan])


def test_years_of_two_digits_share_a_century(saved):
    def years(*short):
        return bn.read_table(saved([f"25/12/{y % 100:02}" for y in short]))["x"].dt.year().to_list()

    now = date.today().year
    for written in [now - 72, now - 59, now - 28], [now - 29, now - 26, now + 3], [now - 72]:
        assert years(*written) == written
    with pytest.raises(bn.DataError, match="two digits"):
        years(now - 97, now - 80, now - 40)


def test_serial_numbers_are_dates_only_where_dates_are_known(saved):
    assert bn.read_table(saved(["2024-01-30", "45322", "2024-02-01"]))["x"][1] == datetime(
        2024, 1, 31
    )
    assert bn.read_table(saved(["45321", "45322"]))["x"].to_list() == [45321, 45322]
    variables = discover({"x": [date(2024, 1, 30), date(2024, 1, 31)]}).variables
    assert encode({"x": [45321, 45322.5]}, variables).collect().codes.tolist() == [[0, 1]]


def test_the_unicode_forms_of_a_label_are_one(saved):
    joined, apart = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    for table in routes(saved, [joined, joined, apart, "tea"] * 10):
        found = discover(table)
        assert labels(found) == [joined, joined, joined, "tea"] * 10
        assert found.variables[0].find(apart) == 0
    assert bn.read_table(saved(["a\u00a0b", "a b"]))["x"].to_list() == ["a b", "a b"]
    variable = bn.Variable(apart, [apart, "tea"])
    assert encode({joined: [joined]}, [variable]).collect().codes.tolist() == [[0]]


@pytest.mark.parametrize(("known", "new"), [("3.1", "3.10"), ("007", "7"), ("7", "007")])
def test_a_new_code_is_not_the_known_one_of_the_same_number(known, new):
    variables = discover({"x": [known, "5"] * 9}).variables
    with pytest.warns(bn.BeliefnetWarning, match="not seen"):
        assert labels(encode({"x": [known, new, "5.0"]}, variables)) == [known, None, "5"]
    assert extend({"x": [new]}, variables)[0].states[-1] == new


def test_millimetres_are_not_metres():
    (length,) = discover({"x": [f"{i / 2} m" for i in range(100)]}, bins=2).variables
    assert [length.find(v) for v in ("40 m", "40 mm")] == [1, None]


def test_long_decimal_identifiers_stay_apart():
    values = [Decimal(2**62), Decimal(2**62 + 1)] * 20
    for frame in {"x": values}, pl.DataFrame({"x": values}):
        assert labels(discover(frame)) == values


def test_a_quoted_word_beside_bare_numbers_is_a_label(saved):
    values = ["NA", "EU", "APAC"] * 20
    path = saved(values, quote_style="non_numeric")
    assert labels(discover(path)) == bn.read_table(path)["x"].to_list() == values
    path = saved(["EU", None] * 20, quote_style="non_numeric", null_value="NA")
    assert labels(discover(path)) == ["EU", None] * 20


def test_fit_and_update_count_the_text_that_they_read_as_a_gap(saved):
    net = bn.Network([bn.Table("x", ["EU", "?"], [0.5, 0.5])])
    table = bn.Source(saved(["EU", "NA", "?"] * 400), memory=1)
    for fitted in net.fit(table), net.update(table):
        assert fitted.report.notes == ("read 'NA' as a gap in 400 cells of 'x'",)


def test_a_tree_refuses_a_misspelled_column():
    tree = bn.DecisionTree.learn({"weather": ["dry", "wet"] * 30, "y": [0, 1] * 30}, "y")
    with pytest.raises(bn.DataError, match="'wether' meant"):
        tree.predict({"wether": ["dry"]})


@pytest.mark.parametrize("limit", ["<0.5", "> 200", "90+"])
def test_a_limit_among_numbers_is_a_state(saved, limit):
    for table in routes(saved, [*map(str, NUMBERS), limit]):
        found = discover(table)
        assert found.variables[0].words == (limit,)
        assert labels(found)[-1] == labels(encode(table, found.variables[:1]))[-1] == limit


def test_a_bare_zero_may_stand_among_amounts_of_money(saved):
    for table in routes(saved, [*(f"${x}" for x in NUMBERS), "0"]):
        assert bn.read_table(table)["x"].to_list() == [*NUMBERS, 0]
        assert labels(discover(table)) == labels(discover({"x": [*NUMBERS, 0]}))
    with pytest.raises(bn.DataError, match=r"'0\.3'"):
        discover({"x": [*(f"{x}%" for x in NUMBERS), "0.3"]})


def test_durations_in_a_list_are_seconds():
    values = [timedelta(minutes=i) for i in range(100)]
    found = discover(pl.DataFrame({"x": values}))
    assert discover({"x": values}).variables == found.variables
    assert labels(encode({"x": values}, found.variables)) == labels(found)
    assert [found.variables[0].find(value) for value in values] == found.collect().codes[0].tolist()


def test_times_of_day_are_written_as_their_labels(tmp_path):
    frame = pl.DataFrame({"x": [time(9), time(17, 30)] * 5})
    write_table(frame, tmp_path / "t.csv")
    assert labels(discover(tmp_path / "t.csv")) == labels(discover(frame))


def test_a_limit_that_names_a_bin_is_that_bin():
    found = discover({"x": [*map(str, range(18, 90)), "<18"] * 3}, bins={"x": [18, 65]})
    assert found.variables[0].states == ("<18", "[18,65)", ">=65")
    assert labels(found)[-1] == "<18"


@pytest.mark.parametrize("copies", [1, 500])
def test_short_and_long_columns_are_tidied_alike(copies):
    cells = [" a ", "b\u00a0", "", " ? ", None, "NA"]
    found = bn.read_table({"x": pl.Series(cells * copies), "y": [1.5, np.nan, 2] * 2 * copies})
    assert found["x"].to_list() == ["a", "b", None, None, None, "NA"] * copies
    assert found["y"].to_list() == [1.5, None, 2] * 2 * copies


def test_moments_and_durations_are_measured_in_seconds():
    noon = pl.Series([datetime(1969, 12, 31, 12, 0, 0, 500_000), None])
    in_tokyo = noon.dt.cast_time_unit("ns").dt.replace_time_zone("Asia/Tokyo")
    for column, seconds in [
        (noon, -43_199.5),
        (in_tokyo, -43_199.5 - 9 * 3600),
        (noon.dt.date(), -86_400),
        (noon.dt.time(), 43_200.5),
        (noon - datetime(1969, 12, 31), 43_200.5),
    ]:
        assert measure(column).to_list() == [seconds, None]


def test_a_numeric_marker_is_a_gap_among_many_numbers():
    found = discover(bn.Source({"x": [*range(0, 6000, 2), *[-999] * 3000]}, gaps=[-999]), bins=2)
    assert found.variables[0].edges == (3000,)
