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


@pytest.mark.parametrize(("learned", "asked"), [(["007", "008"], "7"), (["7", "8"], "007")])
def test_a_padded_code_is_not_its_number(learned, asked):
    new = {"doc": pl.DataFrame({"id": [0], "size": [asked]})}
    assert BY_SIZE.fit(filed(learned)).predict_proba(new)["folder=a"][0] == 0.5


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


TAGGED = bn.Program.parse("If doc(d), tag(d, t) then t.id Qinf d.y")


def written(folder, form, **tables):
    """Tables of text as CSV files, or as the predicates of one Prolog file."""
    if form == "csv":
        for name, (head, *rows) in tables.items():
            (folder / f"{name}.csv").write_text("\n".join(map(",".join, [head, *rows])) + "\n")
        return folder
    _, *docs = tables.pop("doc")
    lines = [f"doc('{id}')." for id, _ in docs] + [f"y('{id}', {y})." for id, y in docs if y]
    lines += [f"{name}{row}." for name, (_, *rows) in tables.items() for row in rows]
    (folder / "facts.pl").write_text("\n".join(lines))
    return folder


@pytest.mark.parametrize("form", ["csv", "prolog"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("007", "7"),
        ("3.10", "3.1"),
        ("2E3", "2000"),
        ("+49", "49"),
        ("9007199254740993", "9007199254740992"),
        ("1234567890123456789", "1234567890123456788"),
        ("12345678901234567890123", "12345678901234567890124"),
    ],
)
@pytest.mark.parametrize("others", [("1", "2"), ("a", "b"), ("1.5", "2.5")], ids=str)
def test_keys_that_differ_stay_apart(tmp_path, form, first, second, others):
    """Only one of the two is tagged, in a table whose other keys are of another kind."""
    doc = [("id", "y"), (first, ""), (second, ""), (others[0], "red"), (others[1], "blue")]
    tag = [("doc", "tag"), (first, "x"), (others[0], "x")]
    program = TAGGED.fit(written(tmp_path, form, doc=doc, tag=tag))
    for rows in (tag, tag[:2]):
        found = program.predict_proba(written(tmp_path, form, doc=doc, tag=rows))
        assert dict(zip(map(str, found["id"]), found["y=red"])) == {first: 0.75, second: 0.5}


@pytest.mark.parametrize("spelling", ["1007", "1007.0", '"1,007"', " 1007", "1.007e+03"])
@pytest.mark.parametrize("other", ["2", "b", "2.5"])
def test_a_whole_number_is_one_key_however_it_is_written(tmp_path, spelling, other):
    doc = [("id", "y"), ("1007", ""), (other, "red"), ("3", "blue"), ("?", "?")]
    tag = [("doc", "tag"), (spelling, "x"), ("?", "?"), (other, "x")]
    facts = bn.Source(written(tmp_path, "csv", doc=doc, tag=tag), decimal=".")
    assert TAGGED.fit(facts).predict_proba(facts)["y=red"].to_list() == [0.75]


def test_the_values_of_a_file_are_read_as_a_networks_are(tmp_path):
    """A word among numbers leaves them numbers, and letter case is the user's to settle."""
    rows = [(str(n), f"{n}.5" if n % 10 else "never", "no" if n < 60 else "yes") for n in range(99)]
    written(tmp_path, "csv", doc=[("id", "size", "folder"), *rows, ("99", "1", "No")])
    with pytest.raises(bn.DataError, match="letter case"):
        BY_SIZE.fit(tmp_path)
    program = BY_SIZE.fit(bn.Source(tmp_path, fold_case=True))
    assert program.states() == ("no", "yes")
    new = pl.DataFrame({"id": [0, 1], "size": ["97.25", "never"]})
    found = program.predict_proba({"doc": new})["folder=yes"]
    np.testing.assert_allclose(found, [1, 0.4], atol=0.05)


def test_a_constant_is_no_other_text_and_a_moment_keeps_its_nanoseconds():
    doc = pl.DataFrame({"id": pl.Series([1, 2]).cast(pl.Datetime("ns")), "y": ["a", "b"]})
    facts = {"doc": doc, "tag": pl.DataFrame({"doc": doc["id"][:1], "tag": ["3.1"]})}
    program = bn.Program.parse('If doc(d), tag(d, t), t != "3.10" then Qinf d.y').fit(facts)
    assert program.table(0)["y=a"][0] == pytest.approx(0.75)


def test_ids_that_floats_have_rounded_are_refused():
    doc = pd.DataFrame({"id": [2**60, 2**60 + 1], "y": ["a", "b"]})
    tag = pd.DataFrame({"doc": [2**60 + 1, None], "tag": ["x", "x"]})
    with pytest.raises(bn.DataError, match=r"'doc' of 'tag' .* lost their last digits"):
        TAGGED.fit({"doc": doc, "tag": tag})
    with pytest.raises(bn.DataError, match="lost their last digits"):
        TAGGED.fit({"doc": doc.astype({"id": float}), "tag": tag[:0]})


@pytest.mark.parametrize(
    ("values", "constant"),
    [
        ([2.0, 2.5], "2.0"),
        ([2, 3], "2.0"),
        ([2.5, 3], "2.50"),
        ([True, False], '"True"'),
        (["3.10", "3.1"], "3.10"),
    ],
)
def test_a_constant_means_its_value(values, constant):
    facts = {
        "doc": pl.DataFrame({"id": [1, 2], "y": ["a", "b"]}),
        "tag": pl.DataFrame({"doc": [1, 2], "tag": pl.Series(values, strict=False)}),
    }
    for condition, expected in (
        (f"tag(d, {constant})", 0.75),
        (f"tag(d, t), t != {constant}", 0.25),
    ):
        program = bn.Program.parse(f"If doc(d), {condition} then Qinf d.y").fit(facts)
        assert program.table(0)["y=a"][0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("If doc(d), flag(d) then Qinf d.y", "d1\nd2\n"),
        ("If doc(d), not flag(d) then Qinf d.y", "d1\nd2\n"),
        ("If doc(d) then d.flag Qinf d.y", "d1,red\nd2,blue\n"),
        ("If doc(d) then Qinf flag(d)", "d1\nd2\n"),
        ("If doc(d), link(d, t), flag(t, _) then Qinf d.y", "t1,red\nt2,blue\n"),
    ],
)
def test_no_relation_loses_its_first_row_to_a_header(tmp_path, text, rows):
    (tmp_path / "doc.csv").write_text("id,y\nd1,a\nd2,b\n")
    (tmp_path / "link.csv").write_text("doc,thing\nd1,t1\n")
    (tmp_path / "flag.csv").write_text(rows)
    with pytest.raises(bn.DataError, match=r"flag\.csv seems to have no header row"):
        bn.Program.parse(text).fit(tmp_path)


def test_a_file_is_not_skipped_for_its_name_alone(tmp_path):
    (tmp_path / "rh_neg.pl").write_text("rh_neg(ann). born(ann, 'NA').")
    assert bn.Facts(tmp_path)["born"].rows() == [("ann", "NA")]
    (tmp_path / "fold_neg.pl").write_text("ill(ann).")
    with pytest.raises(bn.DataError, match="may list facts that are false"):
        bn.Facts(tmp_path)
    (tmp_path / "fold_pos.pl").write_text("ill(bo).")
    assert bn.Facts(tmp_path)["ill"].rows() == [("bo",)]


@pytest.mark.parametrize(("off", "on"), [("no", "yes"), ("none", "fault"), ("ok", "present")])
@pytest.mark.parametrize("declared", [False, True])
def test_noisy_or_turns_on_the_value_that_means_on(off, on, declared):
    y = pd.Categorical([on, off, off], [on, off]) if declared else [on, off, off]
    doc = pd.DataFrame({"y": y}, index=pd.Index([1, 2, 3], name="ID"))
    facts = {"doc": doc, "tag": pd.DataFrame([(1, "x")])}
    program = bn.Program.parse("If doc(d), tag(d, t) then Qinf (NoisyOR) d.y").fit(facts)
    assert program.states() == (off, on)


def test_options_are_read_as_everywhere():
    facts = filed([1, 2])
    assert BY_SIZE.refine(facts, restarts=0, seed=None, max_iter=1e2).statements[0].influents
    assert BY_SIZE.fit(facts, restarts=2.0, seed=1.0).rank(facts, top=1e0).is_empty()
    assert len(BY_SIZE.held_out(facts, folds=2.0, size=1e1, seed=None).truth) == 200
    for call in (BY_SIZE.fit, BY_SIZE.refine, BY_SIZE.held_out):
        with pytest.raises(bn.UnknownName, match="did you mean 'max_iter'"):
            call(facts, maxiter=3)


@pytest.mark.parametrize("form", ["${}", "{} mm", "{}e-2", "19{:02}-03-04"])
def test_amounts_and_dates_beside_a_word_are_binned(form):
    sizes = [form.format(n) if n % 10 else "never" for n in range(99)]
    doc = {"id": range(99), "size": sizes, "folder": ["no"] * 60 + ["yes"] * 39}
    (variable,) = BY_SIZE.fit({"doc": pl.DataFrame(doc)}).bins.values()
    assert variable.edges and variable.words == ("never",)


def test_numbers_beside_a_word_that_are_values_of_the_target_are_not_binned():
    folders = [str(n % 60 or "none") for n in range(180)]
    doc = pl.DataFrame({"id": range(180), "size": folders, "folder": folders})
    assert not BY_SIZE.fit({"doc": doc}).bins
