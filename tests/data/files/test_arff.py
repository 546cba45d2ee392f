"""The expected values are those that Weka 3.6 reads."""

from datetime import datetime

import pytest

import beliefnet as bn

HEAD = "@relation r\n@attribute x {}\n@attribute c {{a,b}} % was {{a,b,c}}\n@data\n"


@pytest.mark.parametrize(
    ("kind", "rows", "values"),
    [
        ("numeric", "1 a\n007\tb\n", [1, 7]),
        ("REAL [0,9]", "1.5,a % checked\n  % none\n\n'2' , b,\n", [1.5, 2]),
        ("{'?',y}", "'?',a\n?,b\n", ["?", None]),
        ("{\"x y\" 'p,q' NA}", "\"x y\",a\n'p,q',b\nNA,b\n", ["x y", "p,q", "NA"]),
        ("string", "'l\\nm',a\n'50\\% \\'x\\'',b\n'\\101%',b\n", ["l\nm", "50% 'x'", "A%"]),
        ("string", "'\\'=x',a\n'{1}',b\n", ["'=x", "{1}"]),
        (
            'date "yy/MM/dd"',
            "24/03/04,a\n60/01/02,b\n",
            [datetime(2024, 3, 4), datetime(1960, 1, 2)],
        ),
        ("date 'dd-MM-yyyy h:mm a'", "'03-04-2024 1:05 PM',a\n", [datetime(2024, 4, 3, 13, 5)]),
        ("date \"yyyyMM'T'HHZ\"", "202403T10+0200,a\n?,a\n", [datetime(2024, 3, 1, 8), None]),
        ("date", "2024-03-04T05:06:07,a\n", [datetime(2024, 3, 4, 5, 6, 7)]),
        ("{a,b}", "?,a\n", [None]),
        ("numeric", "3.1,a\n3.10,b\n007,a\n100,a\n", [3.1, 3.1, 7, 100]),
        ("string", "NA,a\nEU,b\n?,a\n", ["NA", "EU", None]),
        ("{a,b}", "", []),
    ],
)
def test_values(read, kind, rows, values):
    table = read(HEAD.format(kind) + rows, "t.arff")
    assert table["x"].to_list() == values
    assert table["c"].dtype.categories.to_list() == ["a", "b"]


@pytest.mark.parametrize(
    ("kind", "rows", "message"),
    [
        ("string", "x,a\nNew York,b\n", "line 6: expected 2 values"),
        ("string", "'x\n", "line 5: expected 2 values"),
        ("date yyyy-MM-dd", "03/04/2024,a\n", "date format of attribute 'x'"),
        ("date yyyy-ww", "2024-07,a\n", "'ww' is not supported"),
    ],
)
def test_refusals(read, kind, rows, message):
    with pytest.raises(bn.DataError, match=message):
        read(HEAD.format(kind) + rows, "t.arff")


@pytest.mark.filterwarnings("ignore:the rows of")
def test_a_row_counts_as_much_as_its_weight(read, tmp_path):
    table = read(HEAD.format("{u,v}") + "u,a,{500}\nv,b\nv,b {99} % many\n", "t.arff")
    assert table["weight"].to_list() == [500, 1, 99]
    net = bn.learn(tmp_path / "t.arff")
    assert net.variables == ("x", "c")
    assert net.query("c")["c"]["a"] == pytest.approx(5 / 6, abs=0.01)
