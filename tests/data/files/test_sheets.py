"""Workbooks."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter

import beliefnet as bn
from beliefnet.data.files.writing import write_table


@pytest.mark.parametrize("error", ["#NAME?", "#REF!", "#NUM!", "#NULL!", "#DIV/0!", "#N/A"])
def test_an_error_is_a_gap(tmp_path, error):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([["x", "c"], [0.1234567890123, "a"], [0, "b"], [1e-12, "b"]]):
            sheet.write_row(i, 0, row)
        sheet.write_formula(2, 0, "=oops()", None, error)
    assert bn.read_table(tmp_path / "t.xlsx")["x"].to_list() == [0.1234567890123, None, 1e-12]


def test_words_among_numbers_change_neither(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["pets", "None", 1, 2])
        sheet.write_column(0, 1, ["p", 1e-12, "?", 0.1234567890123])
    assert bn.read_table(tmp_path / "t.xlsx").rows() == [
        ("None", 1e-12),
        ("1", None),
        ("2", 0.1234567890123),
    ]


def test_the_first_visible_sheet_is_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        hidden, shown = book.add_worksheet("lists"), book.add_worksheet("data")
        for sheet in (hidden, shown):
            sheet.write_row(0, 0, ["a", "b"])
            sheet.write_row(1, 0, [sheet.name, 1])
        shown.activate()
        hidden.hide()
    with pytest.warns(bn.BeliefnetWarning, match="read sheet 'data'"):
        assert bn.read_table(tmp_path / "t.xlsx")[0, 0] == "data"
    assert bn.read_table(bn.Source(tmp_path / "t.xlsx", sheet="lists"))[0, 0] == "lists"


@pytest.mark.parametrize(
    ("value", "back"),
    [
        (1234567890123456789, 1234567890123456789),
        (Decimal("12345678901234567.25"), "12345678901234567.25"),
        (b"\xff\0a", "b'\\xff\\x00a'"),
        (timedelta(days=2, seconds=3), timedelta(days=2, seconds=3)),
        (timedelta(hours=-1), "-1 day, 23:00:00"),
        (time(1, 2, 3), "01:02:03"),
        (date(1850, 1, 2), datetime(1850, 1, 2)),
        (datetime(2024, 1, 2, 3, tzinfo=timezone(timedelta(hours=2))), datetime(2024, 1, 2, 1)),
        (datetime(2024, 1, 2, 3, tzinfo=UTC), datetime(2024, 1, 2, 3)),
        (float("-inf"), float("-inf")),
        (float("nan"), None),
        ("<r>a</r>", "<r>a</r>"),
        ([1, 2], "[1, 2]"),
        (True, True),
    ],
)
def test_a_value_survives_beside_its_answer(tmp_path, value, back):
    write_table(pl.DataFrame({"x": [value], "p": [0.25]}), tmp_path / "t.xlsx")
    table = bn.read_table(tmp_path / "t.xlsx")
    assert [str(cell) for cell in table.row(0)] == [str(back), "0.25"]


def test_a_cell_that_is_too_long_is_refused(tmp_path):
    with pytest.raises(bn.TooLarge, match=r"column 'x' of row 2 .*32,767"):
        write_table(pl.DataFrame({"x": ["a", "a" * 40_000], "p": [1, 2]}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_workbook_with_a_title_and_several_sheets(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("notes").write_column(0, 0, ["text", "hello"])
        sheet = book.add_worksheet("flats")
        sheet.write(1, 1, "Flats to let")
        for number, row in enumerate([["a", "b", "c"], ["x", 1, 0.1234567890123], [], ["y", 2, 2]]):
            sheet.write_row(3 + number, 1, row)
    with pytest.warns(bn.BeliefnetWarning, match="--sheet|skipped") as said:
        table = bn.read_table(tmp_path / "t.xlsx")
    assert "--sheet" in str(said[0].message)
    assert bn.read_table(bn.Source(tmp_path / "t.xlsx", sheet="notes")).rows() == [("hello",)]
    assert table.to_dict(as_series=False) == {
        "a": ["x", "y"],
        "b": [1, 2],
        "c": [0.1234567890123, 2],
    }


def test_identifiers_in_text_cells_are_labels(tmp_path):
    ids = [str(200 + i % 75) for i in range(300)]
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for j, column in enumerate([["id", *ids], ["n", *range(300)], ["mixed", 7, *ids[1:]]]):
            sheet.write_column(0, j, column)
    assert bn.read_table(tmp_path / "t.xlsx").row(1) == ("201", 1, 201)
