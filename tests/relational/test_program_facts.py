"""Facts in all their forms, grounding, files and the command line."""

import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.relational.grounding import joins

PROLOG = """% people
student(ann). student('Bo, Jr.').
student(cy).   // a comment
professor(pat). professor(quinn).
year(ann, 1). year('Bo, Jr.', 5).
wrote(t1, ann). wrote(t1, pat). wrote(t2, ann). wrote(t2, pat).
wrote(t3, "Bo, Jr."). wrote(t3,
   quinn).
"""
ADVISING = """NoisyOR {
  If student(s), professor(p), wrote(t, s), wrote(t, p) then Qinf (NoisyOR) advises(p, s)
  If student(s), professor(p), not wrote(_, s) then s.year Qinf advises(p, s)
}"""


@pytest.fixture(scope="module")
def facts():
    return bn.examples.folders(120, unknown=0.1)


@pytest.fixture(scope="module")
def model(facts):
    return bn.examples.folders_program().fit(facts)


def numbers(frame):
    return frame.to_numpy()[:, 1:].astype(float)


def test_every_form_of_the_tables_gives_the_same_answers(facts, model, tmp_path):
    facts.save(tmp_path / "csv")
    (tmp_path / "csv" / "README.txt").write_text("Not a table.")
    for name, table in facts.items():
        table.write_parquet(tmp_path / f"{name}.parquet")
    pandas = {name: table.to_pandas() for name, table in facts.items()}
    mixed = pandas | {
        "doc": pandas["doc"]
        .astype({"lastAccessed": str})
        .rename(columns={"folder": "FOLDER"})
        .set_index("id"),
        "task": facts["task"].rename({"id": "ID"}).to_arrow(),
        "role": pandas["role"].astype({"doc": float, "task": str, "role": "category"}),
        "source": pl.concat([facts["source"]] * 2),
    }
    assert bn.Facts(tmp_path) == facts
    expected = model.predict_proba(facts)
    for form in (tmp_path / "csv", str(tmp_path), pandas, mixed):
        found = bn.examples.folders_program().fit(form).predict_proba(form)
        assert isinstance(found, pd.DataFrame if isinstance(form, dict) else pl.DataFrame)
        assert list(found["id"]) == list(expected["id"])
        np.testing.assert_allclose(numbers(found), numbers(expected), atol=1e-9)


def test_whole_number_folders_are_labels_and_whole_number_dates_are_binned():
    facts = bn.examples.folders(folders=200, tasks=60, unknown=0.1)
    doc = facts["doc"].with_columns(
        pl.col("folder").str.slice(1).cast(int), pl.col("lastAccessed").cast(int)
    )
    model = bn.examples.folders_program().fit(dict(facts) | {"doc": doc.to_pandas()})
    assert model.states() == tuple(sorted(set(doc["folder"].drop_nulls())))
    assert model.table(1)["s.lastAccessed"].n_unique() <= 10


def test_new_objects_and_a_missing_target_column(facts, model):
    doc = pl.DataFrame({"id": ["new", "idle"], "lastAccessed": [None, None]})
    role = pl.DataFrame({"d": ["new"], "r": ["unheard of"], "t": [0]})
    with pytest.warns(bn.BeliefnetWarning, match="do the tables' ids match"):
        found = model.predict_proba(dict(facts) | {"doc": doc, "role": role, "folder": doc})
    np.testing.assert_allclose(numbers(found), [model.parameters[0].background] * 2)


def test_a_gap_never_seen_in_training_averages_the_rows_that_agree(facts):
    text = "If doc(d), role(d, r, t), task(t) then r.id, t.creationDate Qinf d.folder"
    model = bn.Program.parse(text).fit(facts)
    doc, role = pl.DataFrame({"id": [1]}), pl.DataFrame({"d": [1], "r": ["input"], "t": [0]})
    task = pl.DataFrame({"id": [0], "creationDate": [None]})
    found = model.predict_proba({"doc": doc, "role": role, "task": task})
    table, uses = model.table(0), model.parameters[0].tables[0].uses
    weights = uses * (table["r.id"] == "input").to_numpy()
    np.testing.assert_allclose(numbers(found)[0], weights @ table[:, 2:].to_numpy() / weights.sum())


def test_a_gap_in_the_only_influent_averages_all_the_rows():
    text = "If doc(d), tag(t), has(d, t) then t.kind Qinf (NoisyOR) d.y"
    has = pl.DataFrame({"d": np.arange(400) // 10, "t": np.arange(400) % 11})
    tag = pl.DataFrame({"id": range(11), "kind": [*"aaaabbbbbbb"]})
    doc = pl.DataFrame({"id": range(40), "y": np.arange(40) % 2})
    model = bn.Program.parse(text).fit({"doc": doc, "tag": tag, "has": has})
    new = {"doc": doc[:1, :1], "tag": tag.with_columns(kind=None), "has": has[:1]}
    expected = np.average(model.table(0)["y=1"], weights=model.parameters[0].tables[0].uses)
    assert model.predict_proba(new)["y=1"][0] == pytest.approx(expected)
    assert expected < 0.2


def test_whole_numbers_that_name_the_targets_values_can_be_copied():
    rng = np.random.default_rng(0)
    home, task = rng.integers(200, size=300), rng.integers(300, size=600)
    tables = {
        "task": pl.DataFrame({"id": range(300), "home": home}),
        "doc": pl.DataFrame({"id": range(600), "folder": home[task]}),
        "of": pl.DataFrame({"doc": range(600), "task": task}),
    }
    text = "If task(t), doc(d), of(d, t) then t.home Qinf d.folder"
    assert "copies with probability 0.99" in str(bn.Program.parse(text).refine(tables))


def test_a_variable_without_a_type_takes_the_table_that_has_its_attribute(facts):
    short = "Mean { If role(d, r, t) then t.creationDate Qinf d.folder "
    short += "If source(s, d) then s.folder Qinf d.folder }"
    full = short.replace("If role", "If doc(d), task(t), role")
    full = full.replace("If source", "If doc(d), doc(s), source")
    found = [bn.Program.parse(it).fit(facts).predict_proba(facts) for it in (short, full)]
    np.testing.assert_allclose(*map(numbers, found), atol=1e-6)
    with pytest.raises(bn.ModelError, match=r"several types; .* as in doc\(s\)"):
        bn.Program.parse("If source(s, d) then s.lastAccessed Qinf d.folder").fit(facts)


def test_a_variable_without_a_table_ranges_over_its_columns(tmp_path):
    path = tmp_path / "web.pl"
    path.write_text("runs(c, ann). runs(c, bo). helps(cy). helps(bo). staff(ann). staff(zed).")
    text = "Mean { If runs(_, p) then Qinf staff(p) If helps(q) then Qinf staff(q) }"
    with pytest.warns(bn.BeliefnetWarning, match="left out 1 of the facts of 'staff'"):
        program = bn.Program.parse(text).fit(path)
    assert program.report.rows == 3
    path.write_text("runs(d, eve). helps(fay).")
    assert program.predict(path).rows() == [("eve", True), ("fay", False)]
    mixed = {"runs": pl.DataFrame({"c": [1], "p": [7.0]}), "helps": pl.DataFrame({"p": ["7", "x"]})}
    assert program.predict(mixed)["p"].to_list() == ["7", "x"]


def test_a_relation_without_a_header_does_not_lose_its_first_row(tmp_path):
    (tmp_path / "doc.csv").write_text("id,y\nd1,a\nd2,b\n")
    (tmp_path / "tag.csv").write_text("d1,red\nd2,blue\n")
    with pytest.raises(bn.DataError, match=r"tag\.csv seems to have no header row"):
        bn.Program.parse("If doc(d), tag(d, t) then t.id Qinf d.y").fit(tmp_path)


def test_a_label_that_was_never_learned_is_reported(facts, model):
    doc = facts["doc"].with_columns(pl.col("folder").replace("f3", "attic"))
    with pytest.warns(bn.BeliefnetWarning, match="attic"):
        held = model.held_out(dict(facts) | {"doc": doc})
    assert (held.truth == -1).sum() == (doc["folder"] == "attic").sum() > 0


def test_prolog_files_and_a_relation_as_the_target(tmp_path):
    (tmp_path / "train_facts.txt").write_text(PROLOG)
    (tmp_path / "train_pos.txt").write_text("advises(pat, ann).\n")
    (tmp_path / "train_neg.txt.gz").write_bytes(gzip.compress(b"advises(quinn, cy).\n"))
    facts = bn.Facts(tmp_path)
    assert facts["year"].rows() == [("ann", 1), ("Bo, Jr.", 5)]
    assert facts["advises"].rows() == [("pat", "ann")]
    program = bn.Program.parse(ADVISING).fit(facts)
    fires, leak = program.table(0)["advises=True"][0], program.parameters[0].weights[1]
    found = {(p, s): on for p, s, _, on in program.predict_proba(facts).rows()}
    assert len(found) == 5
    assert found["quinn", "ann"] == pytest.approx(leak)
    assert found["quinn", "Bo, Jr."] == pytest.approx(1 - (1 - leak) * (1 - fires))
    assert program.evidence(facts) == {"advises(pat, ann)": True}
    twice = program.explain(tmp_path / "train_facts.txt", ("pat", "ann"), True)
    assert twice.probability == pytest.approx(1 - (1 - leak) * (1 - fires) ** 2)


def test_a_one_column_relation_is_a_boolean_attribute(tmp_path):
    (tmp_path / "web.pl").write_text("page(a). page(b). page(c). staff(a). in(a, x). in(b, y).")
    program = bn.Program.parse('If page(p), in(p, "x") then Qinf p.staff').fit(tmp_path / "web.pl")
    assert program.table(0).row(0) == pytest.approx((0.3, 0.7))
    assert program.predict(tmp_path / "web.pl").rows() == [("b", False), ("c", False)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a(1).\nb(x) :- a(x).", "f.pl, line 2: expected a fact"),
        ("a(1).\n\na(1, 2).", "line 3: 'a' has 2 arguments here, but 1 before"),
        ("% nothing", "no tables or facts"),
    ],
)
def test_bad_fact_files(tmp_path, text, message):
    (tmp_path / "f.pl").write_text(text)
    with pytest.raises(bn.DataError, match=message):
        bn.Facts(tmp_path / "f.pl")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("If docs(d) then Qinf d.folder", "table 'docs' in the statement on line 1; did you mean"),
        ("If doc(d) then d.lastaccess Qinf d.folder", "did you mean 'lastAccessed'"),
        ("If doc(d) then Qinf d.foldr", "did you mean 'folder'"),
        ("If source(s, d) then Qinf d.foldr", "did you mean 'folder'"),
        ("If doc(d), task(t) then t.folder Qinf d.folder", "attribute 'folder' of 'task'"),
        ("If doc(d), role(d, r) then Qinf d.folder", "takes 3 arguments"),
        ("If doc(d), task(d, x) then Qinf d.folder", "lists objects and so takes 1 argument"),
        ("If doc(d), role(d) then Qinf d.folder", "takes 3 arguments"),
        ("If doc(d) then d.source Qinf d.folder", "'source' has several values for"),
        ("If doc(d) then Qinf (NoisyOR) d.folder", "two values, off and on, but 'folder' has"),
        ("If doc(d), doc(s), source(d, s) then Qinf source(s, d)", "cannot be a condition"),
        ("Mean { If doc(d) then Qinf d.a If task(d) then Qinf d.a }", "different types"),
    ],
)
def test_a_program_that_does_not_fit_the_facts(facts, text, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        bn.Program.parse(text).fit(facts)


@pytest.mark.parametrize(
    ("doc", "message"),
    [
        ({"id": [1, 1], "y": ["a", "b"]}, "different rows with the id 1"),
        ({"id": [1, None], "y": ["a", "b"]}, "row 2 of the table 'doc' has no id"),
        ({"id": [1, 2], "y": [None, None]}, "no value of 'y' is known"),
        ({"id": [[1], [2]], "y": ["a", "b"]}, "several values in a cell"),
    ],
)
def test_bad_tables(doc, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        bn.Program.parse("If doc(d) then Qinf d.y").fit({"doc": pl.DataFrame(doc)})


@pytest.mark.parametrize(
    ("condition", "message"),
    [("role(d, input, _)", 'for the value, write "input"'), ("role(_, d, _)", "ids match")],
)
def test_likely_slips_are_pointed_out(facts, condition, message):
    with pytest.warns(bn.BeliefnetWarning, match=message):
        bn.Program.parse(f"If doc(d), {condition} then Qinf d.folder").fit(facts)


def test_a_join_that_would_explode_is_refused_with_its_size():
    ids = np.arange(50_000)
    tables = {
        "doc": pl.DataFrame({"id": ids, "y": ids % 2}),
        "in": pl.DataFrame({"d": ids, "g": ids % 2}),
    }
    for condition, size in (("in(d, g), in(e, g)", "1,250,000,000"), ("doc(e)", "2,500,000,000")):
        with pytest.raises(bn.TooLarge, match=f"would have {size} rows"):
            bn.Program.parse(f"If doc(d), {condition} then Qinf d.y").fit(tables)


def test_bindings_agree_with_nested_loops(facts):
    text = """If doc(d), role(d, r, t), role(e, r, t), d != e, r != "input", not source(_, e)
        then Qinf d.folder"""
    found = joins.bindings(bn.Program.parse(text).statements[0], facts)
    roles, derived = set(facts["role"].rows()), set(facts["source"]["doc"])
    expected = [
        tuple(map(str, (d, r, t, e)))
        for d, r, t in roles
        for e, *same in roles
        if same == [r, t] and d != e and r != "input" and e not in derived
    ]
    assert sorted(found["?d", "?r", "?t", "?e"].rows()) == sorted(expected)


def test_saving_keeps_everything(facts, model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = bn.load(tmp_path / "model.json")
    assert loaded == model
    assert loaded.report == model.report
    np.testing.assert_allclose(
        numbers(loaded.predict_proba(facts)), numbers(model.predict_proba(facts))
    )
    assert bn.Program.parse(str(loaded)).blocks == model.blocks
    document = json.loads((tmp_path / "model.json").read_text())
    document["parameters"][0]["tables"].pop()
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(bn.BeliefnetError, match="do not fit its statements"):
        bn.load(tmp_path / "model.json")
    with pytest.raises(bn.ModelError, match="fit or refine it first"):
        bn.examples.folders_program().predict(facts)


def test_the_commands(cli, tmp_path):
    facts, folder, saved = bn.examples.folders(unknown=0.1), tmp_path / "facts", tmp_path / "m.json"
    facts.save(folder)
    (tmp_path / "prior.txt").write_text(str(bn.examples.folders_program()))
    refined = cli("refine", tmp_path / "prior.txt", folder, "-o", saved, "--json")
    assert json.loads(refined.out)["influents"] == [["t.id", "r.id"], ["s.folder"]]
    assert "Copy(s.folder)" in cli("show", saved).out
    assert cli("predict", saved, folder, "--target", "folder", "-o", tmp_path / "p.csv").status == 0
    expected = numbers(bn.load(saved).predict_proba(facts))
    np.testing.assert_allclose(numbers(pl.read_csv(tmp_path / "p.csv")), expected, atol=1e-6)
    assert "reciprocal rank" in cli("evaluate", saved, folder).out
    kept = cli("refine", tmp_path / "prior.txt", folder, "--search", "none")
    assert "was not saved" in kept.err
    assert "t.creationDate" in kept.out
    failed = cli("refine", tmp_path / "prior.txt", tmp_path / "nowhere", "-o", saved)
    assert failed.status == 1
    assert "no such file or folder" in failed.err
