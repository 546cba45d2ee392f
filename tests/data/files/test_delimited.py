"""Separators, quotes and encodings."""

import csv
import gzip
import sqlite3

import pytest

import beliefnet as bn
from beliefnet.data.files import text
from beliefnet.data.source import open_table


@pytest.mark.parametrize(
    "content",
    [
        'size,y\nsmall,a\n",b\nlarge,a\nsmall,b\n",a\nlarge,b\n',
        'size,y\nsmall,a\n",b\nlarge,a\nsmall,"\n',
        'size,y\nsmall,a\n",b\nlarge,a\n',
        'size,y,z\nsmall,a,u\nlarge,","\n',
    ],
)
def test_a_lone_quote_is_a_cell(read, content):
    assert read(content).rows() == [tuple(line.split(",")) for line in content.split()[1:]]


def test_lone_quotes_among_true_ones_are_refused_with_the_line(read):
    with pytest.raises(bn.DataError, match="line 3: a quote joins 3 lines"):
        read('city,y\n"Paris, TX",a\n",b\nLyon,a\n",b\n')


@pytest.mark.parametrize("between", ["", "5,middle\n"])
def test_two_quotes_that_only_open_are_refused_with_the_line(read, between):
    with pytest.raises(bn.DataError, match="line 2: a quote joins"):
        read(f'n,size\n1,"big\n{between}2,"small\n3,tiny\n')


def test_a_quote_that_may_swallow_rows_is_told(read):
    with pytest.warns(bn.BeliefnetWarning, match="line 2: a quote joins 3 lines"):
        read('size,y\n"big,a\nsmall,b\n12",a\nlarge,b\n')


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "cell", ["one\ntwo, three", "one,\ntwo\nthree", "a\n" + "b" * 200_000], ids=len
)
def test_a_quoted_cell_may_have_several_lines(read, cell):
    limit = csv.field_size_limit()
    assert read(f'id,text\n1,"{cell}"\n2,x\n').rows() == [(1, cell), (2, "x")]
    assert csv.field_size_limit() == limit < 200_000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "home city\nNew York\nSan Jose\nNew York\n"),
        ("t.tsv", "dose given\n5 pills\n10 drops\n"),
        ("t.csv", "name of city\nNew York City\nSalt Lake City\n"),
        ("t.txt", "city\nNew York City\nSalt Lake City\n"),
        ("t.csv", "start time\n2024-01-01 10:00\n2024-01-02 11:00\n"),
        ("t.csv", "day\n30 Jan 2024\n31 Jan 2024\n1 Feb 2024\n"),
        ("t.csv", "day of birth\n30 Jan 2024\n31 Jan 2024\n1 Feb 2024\n"),
    ],
)
def test_spaces_in_one_column_do_not_split_it(read, name, content):
    assert read(content, name).shape == (content.count("\n") - 1, 1)


def test_spaces_separate_where_the_file_shows_it_or_with_a_note(read):
    for content in ("x y\n1 2\n3 4\n", '"a" "b"\n"x" "u"\n"y" "v"\n'):
        assert read(content).shape == (2, 2)
    with pytest.warns(bn.BeliefnetWarning, match="separator="):
        assert read("rain wet\nyes no\nno no\n", "t.txt").shape == (2, 2)


@pytest.mark.parametrize(
    ("content", "quoted", "text_columns"),
    [
        ('"v","n","p"\n"3.1",1,"1,200"\nNA,2,"3,400"\n"3.10",3,"5,600"\n', {"v"}, {"v"}),
        ('"v","n"\n"3.1","1"\n"3.10","2"\n', {"v", "n"}, set()),
        ('v;n\n"3.1";1\n3.2;2\n', set(), set()),
    ],
)
def test_which_columns_were_quoted_is_passed_on(tmp_path, content, quoted, text_columns):
    (tmp_path / "t.csv").write_text(content)
    rules = open_table(tmp_path / "t.csv").rules
    assert (rules.quoted, rules.text_columns) == (quoted, text_columns)


@pytest.mark.parametrize("other", ["1", '"1"', '"x"'])
def test_quoted_codes_stay_apart(read, other):
    assert read(f'v,w\n"3.1",{other}\n"3.10",{other}\n')["v"].to_list() == ["3.1", "3.10"]


def test_another_code_page_is_never_read_silently(read):
    content = "city,n\nМосква,1\n".encode("cp1251")  # noqa: RUF001
    with pytest.warns(bn.BeliefnetWarning, match="'Ìîñêâà' is garbled.*encoding="):
        read(content)
    assert read(content, encoding="cp1251")[0, 0] == "Москва"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_the_start_that_tells_the_encoding_may_end_inside_a_letter(read, encoding, monkeypatch):
    for size in range(20, 28):
        monkeypatch.setattr(text, "_HEAD_BYTES", size)
        assert read(("a,b\n" + "中文,é\n" * 9).encode(encoding)).rows() == [("中文", "é")] * 9


def test_a_late_byte_of_another_encoding_is_refused_with_its_line(read, monkeypatch):
    monkeypatch.setattr(text, "_HEAD_BYTES", 100)
    with pytest.raises(bn.DataError, match=r"line 5002: .*encoding="):
        read(("a,b\n" + "x,y\n" * 5000 + "é,y\n").encode("cp1252"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "content",
    [
        b'<?xml version="1.0"?>\n<gpx version="1.1"><trk/></gpx>',
        b"<!DOCTYPE html>\n<html><table>",
        gzip.compress(b"a,b\n1,2\n", mtime=0),
        b"PAR1\x15\x04\x15\xff",
        b"ARROW1\0\0\xff",
        b"\x89PNG\r\n\x1a\n\0\xff",
    ],
)
def test_a_file_of_another_format_is_refused(read, content):
    with pytest.raises(bn.DataError, match="not a text table"):
        read(content)


def test_a_stray_control_byte_in_a_cell_is_no_binary_file(read):
    assert read(b"a,b\nx\0,1\ny,2\n")["b"].to_list() == [1, 2]


def test_a_database_is_refused(tmp_path):
    database = sqlite3.connect(tmp_path / "shop.db")
    database.execute("create table t (a)")
    database.close()
    with pytest.raises(bn.DataError, match="not a text table"):
        bn.learn(tmp_path / "shop.db")


def test_one_column_does_not_suggest_a_decimal_comma(read):
    content = "pay\n1,000\n2,500\n750\n"
    with pytest.raises(bn.DataError, match="'1,000' may mark decimals or thousands"):
        read(content)
    assert read(content, decimal=".")["pay"].to_list() == [1000, 2500, 750]
    for options in ({"decimal": ","}, {"separator": ";"}):
        assert read(content, **options)["pay"].to_list() == [1, 2.5, 750]
    assert read(content + "0,5\n")["pay"].to_list() == [1, 2.5, 750, 0.5]
    assert read("pay\n1,5\nNA\n2,25\n")["pay"].to_list() == [1.5, None, 2.25]


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("hosts", [3, 40, 150])
def test_addresses_are_not_numbers(read, tmp_path, separator, hosts):
    cells = [(f"192.168.100.{100 + i % hosts}", f"1.234.100.{200 + 5 * i}") for i in range(150)]
    table = read("\n".join(map(separator.join, [("host", "amount"), *cells])))
    assert table.row(0) == ("192.168.100.100", 1_234_100_200)
    for form in (tmp_path / "t.csv", table):
        kinds = {variable.name: variable.numeric for variable in bn.learn(form).domain}
        assert kinds == {"amount": True} | ({"host": False} if hosts < 150 else {})


@pytest.mark.parametrize("form", ["{},000.5", "${},000.50", "{}.000,5"])
def test_a_lone_column_may_have_commas_in_its_numbers(read, form):
    lines = ["price", "30", *map(form.format, range(1, 20))]
    assert read("\n".join(lines))["price"].to_list()[:3] == [30, 1000.5, 2000.5]


@pytest.mark.filterwarnings("ignore:skipped what is above")
def test_a_lone_column_that_could_be_two_is_asked_about(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("price\n1,101.5\n2,102.25\n")
    with pytest.raises(bn.DataError, match=r"one column of numbers such as '1,101\.5'"):
        bn.read_table(path)
    assert bn.read_table(bn.Source(path, header=True)).rows() == [(1101.5,), (2102.25,)]
    assert bn.read_table(bn.Source(path, header=False)).rows() == [(1, 101.5), (2, 102.25)]


def test_a_decimal_point_keeps_dotted_codes_as_labels(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("host,phone\n192.168.001.001,555.123.456\n")
    assert bn.read_table(bn.Source(path, decimal=".")).row(0) == ("192.168.001.001", "555.123.456")
