"""Tables as people save them read as the clean file does, or are refused with the cause."""

import gzip
from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import beliefnet as bn
from beliefnet.data.encoding import discover
from beliefnet.data.files.writing import write_table

CLEAN = """\
day,city,price,rooms
2024-01-31,Zürich,1250.5,2
2024-02-01,"Paris, TX",980.25,
2024-03-15,São Paulo,?,12
2024-11-02,None,12000.75,2
2024-11-03,Zürich,7.5,3
2024-11-04,Zürich,8.5,3
"""
TABLE = pl.DataFrame(
    {
        "day": [datetime(2024, *d) for d in [(1, 31), (2, 1), (3, 15), (11, 2), (11, 3), (11, 4)]],
        "city": ["Zürich", "Paris, TX", "São Paulo", "None", "Zürich", "Zürich"],
        "price": [1250.5, 980.25, None, 12000.75, 7.5, 8.5],
        "rooms": [2, None, 12, 2, 3, 3],
    }
)
HEAD, BODY = CLEAN.split("\n", 1)


def saved(tmp_path, content, name="t.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def spelled(day="%Y-%m-%d", **options):
    return TABLE.write_csv(datetime_format=day, **options)


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": spelled(separator=";", decimal_comma=True),
    "thousands": CLEAN.replace("12000.75", '"12,000.75"'),
    "tabs": spelled(separator="\t"),
    "spaces": spelled(separator=" ", null_value="NA").replace(" 2", "   2"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "excel's hint": "sep=;\n" + spelled(separator=";"),
    "blank rows": f"{HEAD}\n\n{BODY}  \n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": HEAD + "\n" + BODY.replace("\n", ",\n"),
    "short rows": CLEAN.replace("980.25,", "980.25"),
    "spaces around values": CLEAN.replace(",", " , ").replace("Paris ,  TX", "Paris, TX"),
    "whole numbers with a point": CLEAN.replace(",12\n", ",12.0\n"),
    "all quoted": spelled(quote_style="always"),
    "an empty line after each": CLEAN.replace("\n", "\r\r\n"),
    "day first": spelled("%d/%m/%Y"),
    "month first": spelled("%-m/%-d/%y"),
    "dotted dates": spelled("%d.%m.%Y"),
    "month names": spelled("%b %-d, %Y", separator="|"),
    "mixed dates": CLEAN.replace("2024-02-01", "1 February 2024"),
    "time zones": CLEAN.replace("2024-02-01", "2024-02-01T01:00:00+01:00"),
}


@pytest.mark.parametrize("variant", SAME)
def test_same_as_the_clean_file(tmp_path, variant):
    assert_frame_equal(bn.read_table(saved(tmp_path, SAME[variant])), TABLE)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Flats to let\n\n" + CLEAN, "above the table.*'Flats to let'"),
        ("Flats,,,\n,,,\n" + CLEAN, "above the table|only empty"),
        ("Flats, to let, May, 2024\n\n" + CLEAN, "above the table"),
        ("# flats, to let, in, May\n" + CLEAN, "above the table"),
        (CLEAN + "  \n,,,\n\n", "only empty cells"),
        (CLEAN + "Total,,14247.5,22\n", "totals"),
        (f"{HEAD}\n,,EUR,count\n{BODY}", "not data"),
        (CLEAN.replace("2024-11-02", HEAD + "\n2024-11-02"), "repeats"),
    ],
)
def test_rows_that_are_not_data_are_skipped_aloud(tmp_path, content, said):
    with pytest.warns(bn.BeliefnetWarning, match=said):
        assert_frame_equal(bn.read_table(saved(tmp_path, content)), TABLE)


@pytest.mark.parametrize(
    "name", ["t.csv", "t.TSV", "t.csv.gz", "t.parquet", "t.jsonl", "t.jsonl.gz", "t.xlsx"]
)
def test_what_is_written_reads_back(tmp_path, name):
    awkward = ["=1+1", "'=A1", "-x", "@me", "{=1}", 'a "b",\nc']
    table = TABLE.with_columns(pl.Series("=cmd", awkward), pl.Series("^a.*$", [-1, 2, 3, 4, 5, 6]))
    write_table([table[:2], table[:0], table[2:]], tmp_path / name)
    read = bn.read_table(tmp_path / name)
    assert read.columns == table.columns
    assert read.rows() == table.rows()


@pytest.mark.parametrize(
    ("content", "message", "option", "column"),
    [
        ("a,1\nb,2\na,3\n", "--no-header", {"header": False}, [1, 2, 3]),
        ("a,1\nb,2\na,3\n", "--header", {"header": True}, [2, 3]),
        ("ann,rare,1\nbob,x,2\ncat,x,3\n", "--no-header", {"header": False}, [1, 2, 3]),
        ("d\n03/04/2024\n", "--day-first", {"day_first": True}, [datetime(2024, 4, 3)]),
        ("d\n03/04/2024\n", "--month-first", {"day_first": False}, [datetime(2024, 3, 4)]),
        ("k;x\na;1.234\nb;12\n", "--decimal", {"decimal": ","}, [1234, 12]),
        ('k,x\na,"1,234"\nb,12\n', "--decimal", {"decimal": "."}, [1234, 12]),
    ],
)
def test_an_ambiguous_file_names_the_option(tmp_path, content, message, option, column):
    path = saved(tmp_path, content)
    with pytest.raises(bn.DataError, match=message):
        bn.read_table(path)
    assert bn.read_table(bn.Source(path, **option))[:, -1].to_list() == column


def test_labels_that_differ_in_case(tmp_path):
    path = saved(tmp_path, "a,b\nyes,1\nYes,1\nno,2\nyes,2\n")
    with pytest.raises(bn.DataError, match=r"'Yes', 'yes'.*--fold-case"):
        discover(path)
    folded = discover(bn.Source(path, fold_case=True))
    assert folded.variables[0].states == ("no", "yes")
    assert folded.collect().codes[0].tolist() == [1, 1, 0, 1]
    assert discover(bn.Source(path, fold_case=False)).variables[0].states == ("no", "Yes", "yes")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "a,a\n1,2\n", "two columns named 'a'"),
        ("t.csv", CLEAN + "1,2,3,4,5\n", "line 8: expected 4 cells"),
        ("t.csv", CLEAN + 'x,y,z,"open\nx,y,z,w\n', "line 8: a quote"),
        ("t.csv", b"PK\x03\x04\x14\0\0\0\x08", "not a text table"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cannot read"),
        ("t.parquet", CLEAN, "cannot read"),
        ("t.xlsx", CLEAN, "cannot read"),
        ("t.jsonl", '{"a": 1}\n{"a": ', "line 2: JSON Lines"),
        ("t.arff", "@attribute a {x,y}\n@data\nz\n", "'z' is not a declared value"),
        ("t.arff", "@attribute a {x,y}\n@data\n{0 x}\n", "sparse"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, name, content, message):
    with pytest.raises(bn.DataError, match=message):
        bn.read_table(saved(tmp_path, content, name))


@pytest.mark.parametrize("label", ["$1", "é", "Баре", "中文", "👩", "¤§¶"])
def test_short_text_is_not_taken_for_another_encoding(tmp_path, label):
    assert bn.read_table(saved(tmp_path, f"t,u\n{label},5%\n$2,7%\n"))["t"][0] == label


def test_a_row_may_equal_the_header(tmp_path):
    path = saved(tmp_path, "rain,wet\nrain,wet\nrain,dry\nsun,dry\n")
    assert len(bn.read_table(bn.Source(path, header=True))) == 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "header", "rows"),
    [
        ("a,b\n\nrare,odd\n" + "x,u\ny,v\n" * 10, None, 21),
        ("a,,,d\nx,u,1,2\ny,v,2,3\nx,u,1,4\n", True, 3),
        ("loss,n\npartial,1\nnone,3\npartial,4\ntotal,2\n", None, 4),
        ("loss,n\ntotal,2\n", None, 1),
        ("id,b,c\nbob,n/a,<5\n" + "".join(f"p{i},{i},{i}\n" for i in range(9)), None, 10),
        (",\nx,\n,y\n", False, 3),
        ("a,b\n,\n", None, 1),
    ],
)
def test_odd_rows_of_data_are_kept(tmp_path, content, header, rows):
    assert len(bn.read_table(bn.Source(saved(tmp_path, content), header=header))) == rows


def test_a_spreadsheets_leftover_rows_go_even_where_gaps_are_common(tmp_path):
    with pytest.warns(bn.BeliefnetWarning, match="only empty cells"):
        assert len(bn.read_table(saved(tmp_path, "a,b\nx,\n,y\n,\n,\n"))) == 2


def test_curly_and_straight_quotes_are_one_label(tmp_path):
    dataset = discover(saved(tmp_path, "a,b\ndon\u2019t,1\ndon't,1\ndon't,2\n"))
    assert dataset.variables[0].states == ("don't",)
    assert dataset.collect().codes[0].tolist() == [0, 0, 0]


def test_a_stray_quote_is_text(tmp_path):
    path = saved(tmp_path, 'size,n\n5\'10",1\n6\',2\n6",3\n7",4\n')
    assert bn.read_table(path)["size"].to_list() == ["5'10\"", "6'", '6"', '7"']
    path = saved(tmp_path, 'word\ttag\n"\tPUNCT\nhi\tINTJ\n"\tPUNCT\n"ho"\tINTJ\n')
    assert bn.read_table(path)["word"].to_list() == ['"', "hi", '"', "ho"]


def test_rows_of_gaps_are_kept_where_they_are_data(tmp_path):
    assert bn.read_table(saved(tmp_path, "y\n1\n\n3\n"))["y"].to_list() == [1, None, 3]
    assert bn.read_table(saved(tmp_path, "y\n1,5\n3\n\n"))["y"].to_list() == [1.5, 3]
    assert bn.read_table(saved(tmp_path, "x,y\n1,2\n,\n3,4\n"))["y"].to_list() == [2, None, 4]
    assert discover(saved(tmp_path, "a,b\nx,\n,\n,y\n")).rows == 3


def test_gaps_are_adjustable(tmp_path):
    path = saved(tmp_path, "country,x\nNA,-999\nDE,1\n")
    assert bn.read_table(bn.Source(path, gaps=[-999])).rows() == [("NA", None), ("DE", 1)]
    typed = bn.Source(pl.DataFrame({"x": [-999.0, 1.0, 1.0]}), gaps=[-999])
    assert discover(typed).collect().codes.tolist() == [[-1, 0, 0]]


def test_json_lines_with_nan_and_keys_that_come_late(tmp_path):
    path = saved(tmp_path, '{"a": NaN}\n\n{"a": 1, "b": "x"}\n', "t.jsonl")
    assert bn.read_table(path).rows() == [(None, None), (1, "x")]


def test_arff_keeps_the_declared_order(tmp_path):
    text = """% flats
@RELATION flats
@attribute 'floor area' {small, 'very large', medium}
@attribute rent NUMERIC
@data
'very large', 3
% no area
?, 4
small,?
"""
    dataset = discover(saved(tmp_path, text, "t.arff"))
    assert [v.states for v in dataset.variables] == [("small", "very large", "medium"), (3, 4)]
    assert dataset.collect().codes.tolist() == [[1, -1, 0], [0, 1, -1]]


def test_many_files_are_one_table(tmp_path):
    (tmp_path / "parts").mkdir()
    write_table(TABLE[:2], tmp_path / "parts/1.csv")
    write_table(TABLE[2:, ::-1].rename(str.upper), tmp_path / "parts/2.csv")
    for frame in (tmp_path / "parts", str(tmp_path / "parts/*.csv")):
        assert_frame_equal(bn.read_table(frame), TABLE)
    TABLE.write_parquet(tmp_path / "hive", partition_by="rooms")
    assert_frame_equal(bn.read_table(tmp_path / "hive"), TABLE, check_row_order=False)
    write_table(TABLE.drop("city"), tmp_path / "parts/3.csv")
    with pytest.raises(bn.DataError, match="differ in the columns 'city'"):
        bn.read_table(tmp_path / "parts")


SHARED = {  # rows, variables, and whether there is a header
    "adult.data.csv.gz": (32561, 15, True),
    "agaricus-lepiota.data": (8124, 23, True),
    "anes96.csv": (944, 10, True),
    "breast-cancer-wisconsin.data": (699, 11, False),
    "car.data": (1728, 7, False),
    "depaulmovie/ratings.txt": (5043, 6, True),
    "house-votes-84.data": (435, 17, False),
    "in-vehicle-coupon-recommendation.csv": (12678, 26, True),
    "incarmusic/Data_InCarMusic.xlsx": (4012, 11, True),
    "nursery.arff": (12960, 9, True),
    "restaurant.csv": (12, 11, False),
    "sachs.discretised.txt": (853, 11, True),
    "sachs.interventional.txt": (5400, 12, True),
    "soybean.arff": (683, 36, True),
    "travel_sts/Data_STS.csv": (2534, 28, True),
}


@pytest.mark.filterwarnings("ignore:read sheet")
@pytest.mark.parametrize("name", SHARED)
def test_public_tables_read_as_they_are(shared, name):
    rows, variables, header = SHARED[name]
    if not header:
        with pytest.raises(bn.DataError, match="--no-header"):
            discover(shared / "tables" / name)
    dataset = discover(bn.Source(shared / "tables" / name, header=None if header else False))
    assert (dataset.rows, len(dataset.variables)) == (rows, variables)
