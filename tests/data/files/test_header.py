"""A row is left out only if the file proves that it is not data."""

import pytest

import beliefnet as bn
from beliefnet.data.encoding import discover

pytestmark = pytest.mark.filterwarnings("error::beliefnet.BeliefnetWarning")

NUMBERS = "".join(f"{i},{i * i}\n" for i in range(1, 9))


@pytest.mark.parametrize(
    "content",
    [
        "loss,cost,hurt\nPartial,2,0\nTotal,3,0\nPartial,1,0\nTotal,6,0\n",
        "brand,sales,change\nShell,10,-3\nBP,12,4\nEsso,9,-2\nAral,3,2\nTotal,11,1\n",
        "brand,sales\nShell,10\nBP,12\nTotal,90\n",
        "brand,sales\nShell,10\nTotal,10\n",
        "cover,paid\nnone,no\nsome,yes\nTotal,yes\n",
        "age,pay\ndeclined,withheld\n" + NUMBERS,
        "age,pay\n-,-\n" + NUMBERS,
        "age,pay\n\nnever,7\n" + NUMBERS,
        "age,pay\r\r\nnever,unknown\r\r\n" + NUMBERS.replace("\n", "\r\r\n"),
        "who,age,pay\nann,absent,excused\n" + "".join(f"p{i},{i},{i}\n" for i in range(9)),
        "sex,size\nm,s\nf,l\nf,m\nf,l\nf,m\nf,l\n",
        "who,pet,\n\nann,emu\nbob,cat\ncy,cat\n",
        "#id,size\nann,s\nbob,l\ncat,l\n",
    ],
)
def test_a_row_that_proves_nothing_is_kept(read, content):
    assert len(read(content)) == len(content.split()) - 1


@pytest.mark.parametrize("memory", ["1GB", "1kB"])
def test_totals_are_summed_over_the_whole_file(read, memory):
    rows = "item;n;price\n" + "a;1;0,5\n" * 2000
    with pytest.warns(bn.BeliefnetWarning, match="totals"):
        assert len(read(rows + "Total;2000;1000,0\n\n", memory=memory)) == 2000
    assert len(read(rows + "Total;2500;1400,0\n", memory=memory)) == 2001


@pytest.mark.parametrize("units", ["s,m/s", "[furlongs],(stone)", "°C,-", ",%"])
def test_symbols_above_numbers_are_units(read, units):
    with pytest.warns(bn.BeliefnetWarning, match="units"):
        assert read(f"a,b\n{units}\n{NUMBERS}").equals(read(f"a,b\n{NUMBERS}"))


@pytest.mark.parametrize(
    "content",
    [
        "0,1\n1,0\n0,1\n1,1\n",
        "0,1\n1,1.5\n2,1.7\n",
        "0,1,2\n0,1,1\n1,0,2\n",
        "never,3,4\n1,3,5\n2,4,4\n",
    ],
)
def test_a_first_row_of_data_is_not_taken_for_names(read, content):
    with pytest.raises(bn.DataError, match="header=False"):
        read(content)
    assert len(read(content, header=False)) == content.count("\n")


@pytest.mark.parametrize("content", ["0,1,2\n0,1,1\n1,0,0\n", "id,2019,2020\n1,5,6\n2,7,8\n"])
def test_numbers_may_be_names(read, content):
    assert read(content).columns == content.split()[0].split(",")


@pytest.mark.parametrize(
    "survey", ["a,b\nx,\n,y\nx,y\n", "a,b\n1,\n,2\n1,2\n", "a,b\n1,\n,\n1,2\n"]
)
def test_a_last_line_of_bare_commas_is_no_row(read, survey, tmp_path):
    with pytest.warns(bn.BeliefnetWarning, match="only empty cells"):
        assert read(survey).equals(read(survey + ",\n"))
    with pytest.warns(bn.BeliefnetWarning, match="only empty cells"):
        assert discover(tmp_path / "t.csv").rows == 3


def test_headings_of_groups_of_columns_are_not_the_names(read):
    rows = "1,Porto,70\n2,Lyon,41\n3,Porto,35\n"
    with pytest.warns(bn.BeliefnetWarning, match="above the table"):
        assert read("Who,,Facts\nid,city,age\n" + rows).equals(read("id,city,age\n" + rows))
    assert read("id,,age\n" + rows).columns == ["id", "column_2", "age"]


def test_where_the_blocks_end_does_not_matter(read):
    for rows in range(495, 505):
        with pytest.warns(bn.BeliefnetWarning, match="only empty cells"):
            assert len(read("a,b\n" + "1,2\n" * rows + ",\n" * 9, memory="1kB")) == rows


@pytest.mark.parametrize("labels", [["I like it much", "I do not care"], ["18 - 24", "25 - 34"]])
def test_a_short_name_above_longer_labels_is_no_title(read, labels):
    assert read("\n".join(["your answer", *labels * 5]))["your answer"].to_list() == labels * 5


def test_empty_lines_that_end_one_column_are_skipped_with_a_note(read):
    with pytest.warns(bn.BeliefnetWarning, match="only empty cells"):
        assert read("x\n1\n\n2\n\n\n")["x"].to_list() == [1, None, 2]
