"""Round trips, and other tools' reading of what we write."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import full_joint, random_network

import beliefnet as bn
from beliefnet.formats import dot

NAMED = [".bif", ".xmlbif", ".net", ".xdsl"]
AWKWARD = ["blood pressure", "blood_pressure", "table", "node", "1", "x1", "'a'", "a//b", "<5", "é"]
TEXTS = st.sampled_from(AWKWARD) | st.text(
    st.sampled_from("ab1 \n\t\"'\\%;,{}()<>&=|/*#") | st.characters(codec="utf-8"), min_size=1
)
LABELS = st.lists(TEXTS | st.integers(-3, 3) | st.just(0.5), min_size=1, max_size=3, unique_by=str)


@st.composite
def networks(draw):
    names = draw(st.lists(TEXTS, min_size=1, max_size=4, unique=True))
    rng, tables = np.random.default_rng(draw(st.integers(0, 9))), []
    for name in names:
        states = draw(LABELS | st.just([False, True]))
        edges = range(len(states) - 1) if draw(st.booleans()) else None
        title = draw(st.none() | TEXTS.filter(lambda text, name=name: text != name))
        variable = bn.Variable(name, states, edges, title=title, position=rng.integers(-9, 9, 2))
        parents = [tables[i] for i in rng.permutation(len(tables))[:2]]
        rows = rng.dirichlet([0.1] * len(states), [len(parent.states) for parent in parents])
        tables.append(bn.Table(name, variable, rows, [parent.name for parent in parents]))
    return bn.Network(draw(st.permutations(tables)), draw(TEXTS))


@pytest.fixture
def net():
    """The child comes first, and has parents of 2 and 3 states."""
    rows = np.random.default_rng(0).dirichlet([1, 1], (2, 3))
    return bn.Network(
        [
            bn.Table("Größe", ["<5", "5+"], rows, ["blood pressure", "table"]),
            bn.Table("blood pressure", [False, True], [0.25, 0.75]),
            bn.Table("table", [0, 1, 2], [0.2, 0.8 - 1e-7, 1e-7]),
        ]
    )


@pytest.mark.filterwarnings("ignore:some tools")
@settings(max_examples=40)
@given(model=networks())
def test_round_trips_keep_everything(model, tmp_path_factory):
    for extension in [*NAMED, ".json", ".bif.gz"]:
        path = tmp_path_factory.getbasetemp() / f"round{extension}"
        model.save(path)
        back = bn.load(path)
        assert back == model
        assert repr(back.domain) == repr(model.domain)  # types, titles and positions too


@pytest.mark.parametrize("seed", range(5))
def test_uai_keeps_the_joint_distribution(seed, net, tmp_path):
    model = random_network(seed) if seed else net
    with pytest.warns(bn.BeliefnetWarning, match="no room for the names, labels or bins of '"):
        model.save(tmp_path / "a.uai")
    assert_allclose(full_joint(bn.load(tmp_path / "a.uai")), full_joint(model), rtol=1e-15)


def test_markov_networks_are_written_as_uai_alone(tmp_path):
    variables = [bn.Variable("0", [0, 1]), bn.Variable("1", [0, 1, 2])]
    factors = [bn.Factor(["1", "0"], [[1, 2], [3e-30, 4], [5, 6e30]]), bn.Factor([], 2.0)]
    model = bn.MarkovNetwork(variables, factors)
    model.save(tmp_path / "a.uai")
    assert bn.load(tmp_path / "a.uai") == model
    with pytest.raises(bn.FormatError, match=r"\.bif cannot hold a markov-network"):
        model.save(tmp_path / "a.bif")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("extension", [".bif", ".bifxml", ".net", ".xdsl", ".uai"])
def test_pyagrum_reads_what_we_write(extension, net, tmp_path):
    gum = pytest.importorskip("pyagrum")
    net.save(tmp_path / f"a{extension}")
    theirs = gum.loadBN(str(tmp_path / f"a{extension}"))
    (child,) = [node for node in theirs.nodes() if theirs.parents(node)]
    table = theirs.cpt(child).toarray()
    if extension in (".xdsl", ".uai"):  # it takes the numbers in order, but the parents reversed
        table = table.reshape(2, 3, 2)
    elif table.shape == (3, 2, 2):
        table = table.transpose(1, 0, 2)
    assert_allclose(table, net.table("Größe"), rtol=1e-6)


@pytest.fixture
def binned():
    """With labels, counts and positions as a learned and drawn network has them."""
    age = bn.Variable("age (years)", ["<-1.5", "[-1.5,40.8)", ">=40.8"], [-1.5, 40.8])
    city = bn.Variable("type", ["New York", 2], title="a node {x}; //", position=(30.4, 200.6))
    return bn.Network(
        [
            bn.Table.from_counts(age.name, replace(age, position=(80, 20)), [1, 2, 5]),
            bn.Table.from_counts("type", city, [[1, 3], [2, 2], [9, 1]], [age.name]),
        ],
        "my net",
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("extension", "reader"),
    [(".net", "NETReader"), (".xml", "XMLBIFReader"), (".bif", "BIFReader")],
)
def test_pgmpy_reads_a_learned_network(extension, reader, binned, tmp_path):
    readers = pytest.importorskip("pgmpy.readwrite")
    binned.save(tmp_path / f"a{extension}")
    model = getattr(readers, reader)(str(tmp_path / f"a{extension}")).get_model()
    (child,) = [table for table in model.get_cpds() if len(table.variables) == 2]
    assert_allclose(child.values.T, binned.table("type"))


def test_net_keeps_to_what_bnlearn_and_unbbayes_take(binned, tmp_path):
    binned.save(tmp_path / "a.net")
    text = (tmp_path / "a.net").read_text()
    assert 'states = ("<-1.5" "-1.5_40.8" ">=40.8");' in text
    assert re.findall(r"position = \((.*)\)", text) == ["80 231", "30 50"]
    assert " beliefnet =" not in text
    assert [v.position for v in bn.load(tmp_path / "a.net").domain] == [(80, 20), (30, 201)]
    (tmp_path / "old.net").write_text(text.replace("HR_beliefnet =", "beliefnet ="))
    assert bn.load(tmp_path / "old.net").domain == binned.domain


@pytest.mark.filterwarnings("ignore:.xml has no room")
def test_xmlbif_keeps_to_what_javabayes_and_weka_take(binned, tmp_path):
    binned.save(tmp_path / "a.xml")
    text = (tmp_path / "a.xml").read_text()
    names = "my_net age_years ltminus1_5 minus1_5_40_8 ge40_8 xtype New_York x2"
    assert re.findall("<(?:NAME|OUTCOME)>(.*)<", text) == names.split()
    assert "position = (30, 201)" in text
    assert bn.load(tmp_path / "a.xml").domain == binned.domain


@pytest.mark.filterwarnings("ignore:UAI numbers")
@pytest.mark.parametrize("extension", [".bif", ".net", ".xdsl", ".uai"])
def test_save_says_that_others_refuse_a_variable_of_one_state(extension, tmp_path):
    with pytest.warns(bn.BeliefnetWarning, match="pyAgrum, refuse variables of one state: 'a'"):
        bn.Network([bn.Table("a", ["x"], [1])]).save(tmp_path / f"a{extension}")


def test_xdsl_has_legal_identifiers_and_parents_first(net, tmp_path):
    net.save(tmp_path / "a.xdsl")
    text = (tmp_path / "a.xdsl").read_text(encoding="utf-8")
    assert text.index('<cpt id="blood_pressure">') < text.index("<parents>blood_pressure table<")
    assert "<name>blood pressure</name>" in text
    assert bn.load(tmp_path / "a.xdsl").parents("Größe") == ("blood pressure", "table")


def test_a_note_is_not_applied_to_a_variable_that_was_edited(net, tmp_path):
    path = tmp_path / "a.bif"
    net.save(path)
    path.write_text(path.read_text().replace("{ False, True }", "{ True, False }"))
    with pytest.warns(bn.BeliefnetWarning, match="'blood_pressure' was changed"):
        assert bn.load(path).table("blood_pressure").tolist() == [0.25, 0.75]


def test_names_outside_ascii_survive_the_c_locale(net, tmp_path):
    net.save(tmp_path / "a.json")
    code = f"""import beliefnet as bn
for extension in {[*NAMED, ".json"]}:
    bn.load("a.json").save("b" + extension)
    assert bn.load("b" + extension).variables[0] == {"Größe"!a}"""
    bare = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=bare).returncode == 0


def test_a_model_learned_from_integers_predicts_the_same_after_bif(tmp_path):
    import polars as pl

    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    frame = pl.DataFrame({"x": x, "a": (x > 0) * 10, "y": (x + rng.normal(size=300) > 0) * 1})
    model = bn.learn(frame, target="y", bins="auto")
    with pytest.warns(bn.BeliefnetWarning, match="no room for the counts behind the tables of '"):
        model.save(tmp_path / "a.bif")
    back = bn.load(tmp_path / "a.bif")
    assert back.predict(frame, ["y"]).equals(model.predict(frame, ["y"]))
    assert back.predict_proba(frame, ["y"]).equals(model.predict_proba(frame, ["y"]))


def test_net_keeps_counts(net, tmp_path):
    counted = bn.Network(
        bn.Table.from_counts(d.name, d.states, d.probabilities * 8, d.parents)
        for d in net.distributions
    )
    counted.save(tmp_path / "a.net")
    for old, new in zip(counted.distributions, bn.load(tmp_path / "a.net").distributions):
        assert_allclose(new.counts, old.counts)


def test_indicators_are_not_lost_silently(net, tmp_path):
    model = bn.Network(net.distributions, indicators={"table": "blood pressure"})
    with pytest.warns(bn.BeliefnetWarning, match="'blood pressure' record gaps"):
        model.save(tmp_path / "a.bif")


def test_compact_nodes_are_written_in_full_or_refused(tmp_path):
    def gate(count):
        causes = [bn.Table(f"c{i}", ["no", "yes"], [0.5, 0.5]) for i in range(count)]
        effect = bn.NoisyOr("e", ["no", "yes"], [0.3] * count, [c.name for c in causes])
        return bn.Network([*causes, effect])

    gate(3).save(tmp_path / "a.bif")
    with pytest.raises(bn.TooLarge, match=r"cannot write .*'e'"):
        gate(45).save(tmp_path / "a.bif")
    assert_allclose(bn.load(tmp_path / "a.bif").table("e"), gate(3).table("e"))


def test_graphviz_draws_names_as_they_are(tmp_path):
    graphviz = pytest.importorskip("pygraphviz")
    from xml.etree import ElementTree

    names = ['a"b', "back\\", "\\N &amp; <b>", "x -> y"]
    tables = [bn.Table(names[0], [0], [1])]
    tables += [bn.Table(name, [0], [[1]], [names[0]]) for name in names[1:]]
    tables[0] = bn.Table(names[0], replace(tables[0].variable, position=(1, 2)), [1])
    bn.Network(tables).save(tmp_path / "a.dot")
    graph = graphviz.AGraph(string=(tmp_path / "a.dot").read_text())
    picture = ElementTree.fromstring(graph.draw(format="svg", prog="dot"))
    assert sorted(text.text for text in picture.iterfind(".//{*}text")) == sorted(names)
    assert graph.number_of_edges() == 3
    assert dot.quote("two\nlines") == r'"two\nlines"'


def test_convert(net, cli, tmp_path):
    net.save(tmp_path / "a.json")
    assert cli("convert", tmp_path / "a.json", tmp_path / "b.NET.gz").status == 0
    assert bn.load(tmp_path / "b.NET.gz") == net
    for source, target, message in [
        ("a.json", "b.dne", "the ones written are"),
        ("absent.bif", "b.json", "No such file"),
    ]:
        outcome = cli("convert", tmp_path / source, tmp_path / target)
        assert (outcome.status, message in outcome.err) == (1, True)
        assert not (tmp_path / target).exists()


@pytest.mark.parametrize(
    ("command", "name", "message"),
    [
        ("learn", "a.dne", "the ones written are"),
        ("cluster", "absent/a.json", "No such file"),
        ("tree", "a.bif", "cannot hold a decision-tree"),
    ],
)
def test_a_bad_output_is_refused_before_the_data_are_read(command, name, message, cli, tmp_path):
    outcome = cli(command, tmp_path / "absent.csv", "-o", tmp_path / name)
    assert outcome.status == 1
    assert "cannot write" in outcome.err
    assert message in outcome.err


@pytest.mark.filterwarnings("ignore")
def test_pgmpy_reads_the_numbers_of_our_uai_as_markov(net, tmp_path):
    """Its reader of BAYES, like pyAgrum's, takes the entries in another order than the format's."""
    readers = pytest.importorskip("pgmpy.readwrite")
    net.save(tmp_path / "a.uai")
    text = (tmp_path / "a.uai").read_text().replace("BAYES", "MARKOV")
    first, second, third = readers.UAIReader(string=text).get_model().factors
    joint = first * second * third
    axes = [joint.variables.index(f"var_{v}") for v in range(3)]
    assert_allclose(joint.values.transpose(axes), full_joint(net))
