"""Each dialect, on small files written for the purpose."""

import gzip
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import beliefnet as bn
from beliefnet import formats
from beliefnet.formats import bif_plain
from beliefnet.formats.uai import read_evidence

# C has the parents A (2 states) and B (3 states), and no two of its rows are alike.
ON = np.array([[0.1, 0.2, 0.3], [0.4, 0.55, 0.65]])
C = np.stack([ON, 1 - ON], axis=-1)
FASTEST = "0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6 0.55 0.45 0.65 0.35"
SLOWEST = "0.1 0.2 0.3 0.4 0.55 0.65 0.9 0.8 0.7 0.6 0.45 0.35"
FIRST_PARENT_FASTEST = "0.1 0.9 0.4 0.6 0.2 0.8 0.55 0.45 0.3 0.7 0.65 0.35"
STATES = {"A": ["a0", "a1"], "B": ["b0", "b1", "b2"], "C": ["on", "off"]}
ROWS = [
    "(a0, b0) 0.1, 0.9;", "(a0, b1) 0.2, 0.8;", "(a0, b2) 0.3, 0.7;",
    "(a1, b0) 0.4, 0.6;", "(a1, b1) 0.55, 0.45;", "(a1, b2) 0.65, 0.35;",
]  # fmt: skip


def bif(*rows):
    """The first row is in line 8."""
    return """network n {}
variable A { type discrete [ 2 ] { a0, a1 }; }
variable B { type discrete [ 3 ] { b0, b1, b2 }; }
variable C { type discrete [ 2 ] { on, off }; }
probability ( A ) { table 0.5, 0.5; }
probability ( B ) { table 0.3333, 0.3333, 0.3333; }
probability ( C | A, B ) {
""" + "\n".join([*rows, "}"])


def each(template, item):
    return "".join(template.format(n, "".join(map(item.format, s))) for n, s in STATES.items())


def xmlbif(version, state, block, table):
    variables = each("<VARIABLE><NAME>{}</NAME>{}</VARIABLE>\n", f"<{state}>{{}}</{state}>")
    return f"""<BIF {version}><NETWORK>{variables}
<{block}><FOR>A</FOR><TABLE>.5 .5</TABLE></{block}>
<{block}><FOR>B</FOR><TABLE>.2 .3 .5</TABLE></{block}>
<{block}><FOR>C</FOR><GIVEN>A</GIVEN><GIVEN>B</GIVEN><TABLE>{table}</TABLE></{block}>
</NETWORK></BIF>"""


def xdsl(tag="cpt", body=f"<probabilities>{FASTEST}</probabilities>", after=""):
    return f"""<smile id="n"><nodes>
<cpt id="A"><state id="a0"/><state id="a1"/><probabilities>.5 .5</probabilities></cpt>
<cpt id="B"><state id="b0"/><state id="b1"/><state id="b2"/>
  <probabilities>.2 .3 .5</probabilities></cpt>
<{tag} id="C"><state id="on"/><state id="off"/><parents>A B</parents>{body}</{tag}>
</nodes>{after}</smile>"""


def net(potential=f"data = ({FASTEST});", before=""):
    nodes = each("node {} {{ states = ({}); position = (3 4); }} % a comment\n", '"{}  " ')
    return f"""net {{ name = "100% n"; }} {before}
{nodes}potential (A) {{ data = (.5 .5); }} potential (B | ) {{ data = (.2 .3 .5); }}
potential (C | A B) {{ {potential} }}"""


def dne(table=f"probs = ({FASTEST});", more=""):
    return f"""// ~->[DNET-1]->~
bnet n {{ visual V1 {{ nodefont = font {{shape= "Arial"; size= 9;}}; }};
node A {{ kind = NATURE; states = (a0, a1); probs = (.5, .5); title = "One \\
    line"; visual V1 {{ center = (3, 4); }}; }};
node B {{ states = (b0, b1, b2); parents = (); probs = (.2, .3, .5); }};
node C {{ states = (on, off); parents = (A, B); {table} }}; {more}
}};"""


DSC = f"""belief network "n"
{each("node {} {{ type : discrete [ # ] = {{ {} }}; }} ", '"{}", ')}
probability ( A ) {{ 0.5, 0.5; }} probability ( B ) {{ .2, .3, .5; }}
probability ( C | A, B ) {{ (0, 0) : .1, .9; (1, 0) : .4, .6; (0, 1) : .2, .8;
  (1, 1) : .55, .45; (0, 2) : .3, .7; default : .65, .35; }}"""
DSC = DSC.replace("#", "{}").replace("[ {} ]", "[ %d ]") % (2, 3, 2)
JAVABAYES = f"""/* several
lines */ network "n" {{ property "see http://a;b" ; }}
variable "A" {{ type discrete[2] {{ "a0" "a1" }}; property "position = (3, 4)" ; }}
variable "B" {{ type discrete[3] {{ "b0" "b1" "b2" }}; }} // 3 values
variable "C" {{ type discrete[2] {{ "on" "off" }}; }}
probability ( "A" ) {{ table .5 .5 ; }} probability ( "B" ) {{ table .2 .3 .5 ; }}
probability ( "C" "A" "B" ) {{ table {SLOWEST} ; }}"""
UAI = f"BAYES 3\n2 3 2\n3\n1 0\n1 1\n3 0 1 2\n2 .5 .5 # A\n3 .2 .3 .5\n12\n{FASTEST}"
DIALECTS = {
    "rows.bif": bif(*ROWS),
    "shuffled.bif": bif(*ROWS[::-1]),
    "default.bif": bif("default 0.1 0.9;", *ROWS[1:]),
    "positions.bif": bif("(0, 0) 0.1, 0.9;", *ROWS[1:]),
    "javabayes.BIF": JAVABAYES,
    "bnlearn.dsc": DSC,
    "new.xml03": xmlbif('VERSION="0.3"', "OUTCOME", "DEFINITION", FASTEST),
    "weka.bif": xmlbif('VERSION="0.3"', "OUTCOME", "DEFINITION", FASTEST),
    "old.XML": '<?XML VERSION="1.0"?>' + xmlbif("", "VALUE", "PROBABILITY", SLOWEST),
    "hugin.net": net(),
    "class.net": "class n { inputs = ();" + net().partition("}")[2] + "}",
    "genie.xdsl": xdsl(),
    "netica.dne": dne(),
    "short.dnet": dne("probs = ((.1, .2, .3), (.4, .55, .65));"),
}


@pytest.fixture
def load(tmp_path):
    def call(name, text, **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return bn.load(tmp_path / name, **options)

    return call


@pytest.mark.parametrize("name", DIALECTS)
def test_every_dialect_gives_the_same_table(name, load):
    model = load(name, DIALECTS[name])
    assert {v: list(model.states(v)) for v in model.variables} == STATES
    assert model.parents("C") == ("A", "B")
    assert_allclose(model.table("C"), C)
    assert load(name + ".GZ", gzip.compress(DIALECTS[name].encode())) == model


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["rows.bif", "hugin.net", "netica.dne", "new.xml03", "old.XML"])
def test_files_saved_on_windows(name, encoding, load):
    saved = DIALECTS[name].replace("\n", "\r\n").encode(encoding)
    assert load(name, saved) == load(name, DIALECTS[name])


@pytest.mark.parametrize("name", ["rows.bif", "hugin.net", "genie.xdsl"])
def test_windows_1252_needs_no_option(name, load):
    text = DIALECTS[name].replace("off", "arrêt€")
    with pytest.warns(bn.BeliefnetWarning, match="Windows-1252; if 'arrêt€' is garbled"):
        assert load(name, text.encode("cp1252")) == load(name, text)
    assert load(name, text).states("C") == ("on", "arrêt€")


@pytest.mark.parametrize("name", ["rows.bif", "hugin.net", "genie.xdsl"])
def test_another_code_page_is_named(name, load):
    saved = DIALECTS[name].replace("off", "síť").encode("cp1250")
    with pytest.raises(bn.FormatError, match=r"line \d.*--encoding"):
        load(name, saved)
    assert load(name, saved, encoding="cp1250").states("C") == ("on", "síť")


def test_xml_may_declare_any_encoding(load):
    text = '<?xml version="1.0" encoding="Shift_JIS"?>' + DIALECTS["genie.xdsl"].split("?>")[-1]
    assert load("a.xdsl", text.replace("off", "停止").encode("shift_jis")).states("C")[1] == "停止"


@pytest.mark.parametrize("name", ["rows.bif", "hugin.net", "netica.dne"])
def test_lines_may_end_in_a_carriage_return_alone(name, load):
    assert load(name, DIALECTS[name].replace("\n", "\r")) == load(name, DIALECTS[name])


def test_stray_bytes_in_a_comment_do_no_harm(load):
    assert load("a.bif", b"// S\xf8ren\n" + bif(*ROWS).encode()) == load("b.bif", bif(*ROWS))


def test_the_order_of_labelled_rows_does_not_matter(load):
    assert load("a.bif", bif(*ROWS)) == load("b.bif", bif(*ROWS[3:], *ROWS[:3]))


def test_rounded_rows_are_renormalised(load):
    assert_allclose(load("a.bif", bif(*ROWS)).table("B"), [1 / 3] * 3, rtol=1e-15)


@pytest.mark.parametrize("state", ["<5", ">=7.5", "Asy/Patch", "(0_5]", "[1_2)", "very low"])
def test_odd_states_in_bif(state, load):
    model = load("a.bif", bif(*ROWS).replace("b1", state))
    assert model.states("B")[1] == state
    assert_allclose(model.table("C"), C)


def test_weka_quotes_are_taken_off(load):
    text = DIALECTS["new.xml03"].replace("a0", r"'\'(-inf-5.55]\''").replace("a1", "'a 1'")
    assert load("a.xml", text).states("A") == ("(-inf-5.55]", "a 1")


@pytest.mark.parametrize(
    ("header", "heights"),
    [("", (-4, -9)), ("node_size = (80 40);", (5, 0)), ('UnBBayes_Color = "1";', (4, 9))],
)
def test_positions_of_net_files_are_turned_so_that_y_points_down(header, heights, load):
    node = 'node {0} {{ states = ("x"); position = (3 {1}); }} potential ({0}) {{ data = (1); }}'
    model = load("a.net", f"net {{ {header} }} {node.format('A', 4)} {node.format('B', 9)}")
    assert [variable.position for variable in model.domain] == [(3, y) for y in heights]


def test_titles_and_positions(load):
    for name in ("javabayes.BIF", "netica.dne"):
        assert load(name, DIALECTS[name]).variable("A").position == (3, 4)
    assert load("a.dne", dne()).variable("A").title == "One line"


def test_genie_nodes_go_by_their_shown_names_unless_those_clash(load):
    shown = """<extensions><genie><node id="A"><name>Same</name></node><submodel id="s">
    <node id="B"><name>Same</name></node>
    <node id="C"><name>The child</name><position>0 0 6 8</position></node>
    </submodel></genie></extensions>"""
    model = load("a.xdsl", xdsl(after=shown))
    assert model.variables == ("A", "B", "The child")
    assert (model.variable("A").title, model.variable("The child").position) == ("Same", (3, 4))


def test_xdsl_signed_by_pyagrum_has_its_parents_the_other_way(load):
    table = f"<probabilities>{FIRST_PARENT_FASTEST}</probabilities>"
    model = load(
        "a.xdsl", xdsl("cpt", table, '<extensions><genie app="aGrUM 3.3.1"/></extensions>')
    )
    assert model.parents("C") == ("B", "A")
    assert_allclose(model.table("C"), C.transpose(1, 0, 2))


def test_noisy_max_in_bif(load):
    rows = ["(a0, b0) .9 .1;", "(a1, b0) .5 .5;", "(a0, b1) .4 .6;", "(a0, b2) .2 .8;"]
    model = load("a.bif", bif("property function max;", *rows))
    assert isinstance(model.distribution("C"), bn.NoisyMax)
    assert_allclose(model.table("C")[..., 0], 0.9 * np.outer([1, 0.5], [1, 0.4, 0.2]))


def test_noisy_max_in_xdsl(load):
    body = """<strengths>0 1 2 0 1</strengths>
    <parameters>.5 .5 0 1  .8 .2 .6 .4 0 1  .1 .9</parameters>"""
    model = load("a.xdsl", xdsl("noisymax", body))
    assert isinstance(model.distribution("C"), bn.NoisyMax)
    assert model.states("C") == ("on", "off")
    assert_allclose(model.table("C")[..., 1], 0.9 * np.outer([0.5, 1], [0.4, 1, 0.2]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.xdsl",
            xdsl("deterministic", "<resultingstates>on off off on on off</resultingstates>"),
        ),
        ("a.dne", dne("functable = ((on, off, #1), (#0, on, off));")),
    ],
    ids=["xdsl", "dne"],
)
def test_deterministic_nodes(name, text, load):
    model = load(name, text)
    assert isinstance(model.distribution("C"), bn.Deterministic)
    assert model.table("C")[..., 0].tolist() == [[1, 0, 0], [1, 1, 0]]


def test_netica_levels_become_bins(load):
    more = "node D { discrete = FALSE; levels = (0, 1.5, 4, INFINITY); probs = (.2, .3, .5); };"
    variable = load("a.dne", dne(more=more)).variable("D")
    assert variable.states == ("0 to 1.5", "1.5 to 4", "4 to INFINITY")
    assert variable.code(2.0) == 1


def netica_node(fields):
    return f"bnet n {{ node T {{ discrete = FALSE; {fields} }}; }};"


def genie_node(states, domain):
    table = "<probabilities>.2 .3 .5</probabilities>"
    return f'<smile><nodes><cpt id="T">{states}{domain}{table}</cpt></nodes></smile>'


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.dne", netica_node("levels = (INFINITY, 10, 0); probs = (.3, .7);"), {15: 0.3, 5: 0.7}),
        (
            "a.dne",
            netica_node("levels = (0, 0, 10, 10, 20); probs = (.1, .2, .3, .4);"),
            {0: 0.1, 1e-9: 0.2, 10: 0.3, 10.001: 0.4},
        ),
        ("a.dne", netica_node("levels = (9, 0, 0); probs = (.3, .7);"), {0: 0.7, 1: 0.3}),
        (
            "a.net",
            'node T { states = ("low" "high"); state_values = (0 10 infinity);'
            "subtype = interval; } potential (T) { data = (.3 .7); }",
            {5: 0.3, 10: 0.7, "high": 0.7},
        ),
        (
            "a.xdsl",
            genie_node("<state/>" * 3, "<intervals>-inf 0 0 inf</intervals>"),
            {-1: 0.2, 0: 0.3, 1: 0.5},
        ),
        (
            "a.xdsl",
            genie_node(
                '<state id="a"/><state id="b"/><state id="c"/>', "<intervals>0 1 2 3</intervals>"
            ),
            {0.5: 0.2, "c": 0.5},
        ),
        ("a.xdsl", genie_node("<state/>" * 3, "<pointvalues>1 2.5 4</pointvalues>"), {2.5: 0.3}),
    ],
)
def test_raw_numbers_find_their_intervals(name, text, expected, load, tmp_path):
    load(name, text).save(tmp_path / "b.bif")
    for model in (load(name, text), bn.load(tmp_path / "b.bif")):
        assert {x: model.table("T")[model.variable("T").code(x)] for x in expected} == expected


def test_levels_that_descend_turn_every_table_that_has_them(load):
    more = """node D { discrete = FALSE; states = (hi, lo); levels = (20, 10, 0); parents = (A);
        functable = (#0, 5); };
    node E { states = (on, off); parents = (A, D); probs = (.1, .2, .3, .4);
        numcases = (1, 2, 3, 4); };
    node F { states = (on, off); parents = (D); functable = (on, off); };"""
    model = load("a.dne", dne(more=more))
    assert model.states("D") == ("lo", "hi")
    assert model.table("D").tolist() == model.table("F").tolist() == [[0, 1], [1, 0]]
    assert_allclose(model.table("E")[..., 0], [[0.2, 0.1], [0.4, 0.3]])
    assert_allclose(model.distribution("E").counts.sum(axis=-1), [[2, 1], [4, 3]])


@pytest.mark.parametrize(
    "text",
    [
        "MARKOV\n2 # nbr Nodes\n2 2\n1 # nbr Factors\n2 1 0\n\n4 # {0, 1}\n1 2 3 4",
        UAI.replace("3 0 1 2", "3 0 1 2 # C"),
    ],
)
def test_uai_that_seems_to_be_from_pyagrum_gets_a_warning(text, load):
    with pytest.warns(bn.BeliefnetWarning, match="pyAgrum"):
        load("a.uai", text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.net", net(f"data = ({FASTEST}); experience = ((1 2 3) (4 5 6));")),
        ("a.dne", dne(f"probs = ({FASTEST}); numcases = (1, 2, 3, 4, 5, 6);")),
    ],
    ids=["net", "dne"],
)
def test_experience_becomes_counts(name, text, load):
    assert_allclose(load(name, text).distribution("C").counts, C * np.arange(1, 7).reshape(2, 3, 1))


def test_hugin_weights_are_scaled_with_a_warning(load):
    with pytest.warns(bn.BeliefnetWarning, match="'C' holds weights"):
        model = load("a.net", net("data = (1 9 2 8 3 7 2 3 55 45 13 7);"))
    assert_allclose(model.table("C"), C)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (dne(more='node T { kind = CONSTANT; title = "A caption"; };'), "left out 'T'"),
        (dne(f"probs = ({FASTEST}); evidence = on;"), "findings saved for 'C'"),
        (dne(f'probs = ({FASTEST}); equation = "x";'), "tables of 'C' are used"),
    ],
    ids=["constant", "finding", "equation"],
)
def test_what_netica_files_hold_besides_is_named(text, message, load):
    with pytest.warns(bn.BeliefnetWarning, match=message):
        assert load("a.dne", text).variables == ("A", "B", "C")


def temporal(order=1, place="plate"):
    later = f"""<dynamic><cpt id="C" order="{order}"><parents>C</parents>
    <probabilities>{FASTEST} {FASTEST}</probabilities></cpt></dynamic>"""
    text = xdsl(after=later).replace('id="B">', f'id="B" dynamic="{place}">')
    return text.replace('id="C">', 'id="C" dynamic="plate">')


def test_temporal_arcs_follow_the_ordinary_parents():
    kind, (initial, (a, b, c)) = formats.read(temporal(), ".xdsl")
    assert kind == "dynamic-network"
    assert_allclose(initial[2].probabilities, C)
    assert c.parents == ("A", "B", "C[t-1]")
    assert_allclose(c.probabilities.ravel(), np.tile(C.ravel(), 2))
    assert b == initial[1]
    assert a.parents == ("A[t-1]",)  # outside the plate, so it never changes
    assert a.dense([a.variable]).tolist() == [[1, 0], [0, 1]]


def test_temporal_arcs_load_as_a_dynamic_network(load, tmp_path):
    model = load("a.xdsl", temporal())
    assert isinstance(model, bn.DynamicNetwork)
    model.save(tmp_path / "a.json")
    assert bn.load(tmp_path / "a.json") == model


def test_uai(load):
    model = load("a.uai", UAI)
    assert (model.variables, model.states("1")) == (("0", "1", "2"), (0, 1, 2))
    assert_allclose(model.table("2"), C)
    markov = load("b.uai", UAI.replace("BAYES", "MARKOV").replace("0.9", "7"))
    assert isinstance(markov, bn.MarkovNetwork)
    assert markov.factors[2].values[0, 0, 1] == 7


@pytest.mark.parametrize(
    ("text", "given"),
    [("", {}), ("0", {}), ("1 4 0", {"4": 0}), ("1\n0\n", {}), ("1\n2 3 1 0 2", {"3": 1, "0": 2})],
)
def test_evidence_files(text, given, tmp_path):
    (tmp_path / "a.evid").write_text(text)
    assert read_evidence(tmp_path / "a.evid") == given


@pytest.mark.parametrize("text", ["2 1 0", "1 x 0", "2\n1 0 1\n1 0 0", "2 1 0 1 1"])
def test_bad_evidence_files(text, tmp_path):
    (tmp_path / "a.evid").write_text(text)
    with pytest.raises(bn.FormatError, match=r"a\.evid: "):
        read_evidence(tmp_path / "a.evid")


ENTITY = '<!DOCTYPE BIF [<!ENTITY e "a0">]>' + DIALECTS["new.xml03"].replace("a0", "&e;")
REFUSALS = [
    ("a.bif", bif("(a0, b0) .1, .6;", *ROWS[1:]), "the row 'A=a0, B=b0' of 'C' sums to 0.7"),
    ("a.net", net().replace("0.8", "0.5"), "the row 'A=a0, B=b1' of 'C' sums to 0.7"),
    ("a.uai", UAI.replace("0.8", "0.5"), "line 9: the row '0=0, 1=1' of '2' sums to 0.7"),
    ("a.bif", bif(*ROWS[:5]), "line 7: the row 'A=a1, B=b2' of 'C' is missing"),
    ("a.bif", bif(*ROWS[:5], ROWS[0]), "the row 'A=a0, B=b0' of 'C' is given twice"),
    ("a.bif", bif(*ROWS[:2], "(a0, bb2) .3 .7;"), "line 10: unknown state 'bb2' of 'B'; did you"),
    ("a.bif", bif(ROWS[0], "(a0, b1) .2 x;"), "line 9: expected a number, found 'x'"),
    ("a.bif", bif("(a0, b0) .1 .9 .2;", "(a0, b1) .8;", *ROWS[2:]), "line 8: expected 2 numbers"),
    ("a.bif", bif("(a0, b0, a0) .1 .9;", "(b1) .2 .8;", *ROWS[2:]), "line 8: expected a state for"),
    ("a.bif", bif(ROWS[0][:-1], *ROWS[1:]), "line 8: expected a state for each"),
    ("a.bif", bif("(a0, b0) nan nan;", *ROWS[1:]), "not finite"),
    ("a.bif", bif("(a0, b0) -1 2;", *ROWS[1:]), "negative"),
    ("a.bif", bif("table 1 0;"), "expected 12 numbers in the table of 'C', found 2"),
    ("a.bif", bif("property function plus;", *ROWS), "'C' has the function 'plus'"),
    ("a.bif", bif(*ROWS)[:-1], "expected '}', found the end of the file"),
    ("a.bif", bif().rpartition("probability")[0], "line 4: 'C' has no table"),
    ("a.bif", bif(*ROWS).replace("A, B", "A, D"), "line 7: unknown variable 'D'"),
    ("a.bif", bif(*ROWS).replace("[ 3 ]", "[ 4 ]"), "line 3: expected 4 states of 'B', found 3"),
    ("a.bif", bif(*ROWS).replace("variable B", "varible B"), "line 3: expected 'network' or"),
    ("a.bif", bif(*ROWS).replace("( A ) { table", "( A | C ) { default"), "cycle"),
    ("a.bif", "variable X { type continuous; }", "'X' is a continuous node"),
    ("a.bif", "", "no variables"),
    ("a.net", net(before="function D { }"), "line 1: 'D' is a function node"),
    ("a.net", net(before="continuous node D { }"), "line 1: 'D' has no table"),
    ("a.net", net("model_nodes = (); model_data = (A + B);"), "'C' is an equation node"),
    ("a.net", net().replace("); position", ") position"), "line 2: expected ';', found '='"),
    ("a.dne", dne(more="node U { kind = UTILITY; };"), "line 6: 'U' has no table"),
    ("a.dne", dne(more="node X { discrete = FALSE; };"), "'X' is a continuous node"),
    ("a.dne", dne('equation = "C = A";'), "'C' is an equation node"),
    ("a.dne", dne(f"probs = ({FASTEST}); delays = (0, 1);"), "time delays of 'C'"),
    ("a.dne", "bnet n {" + "a b {" * 5000, "nested at most"),
    ("a.xdsl", xdsl("noisyadder"), "line 5: 'C' is a noisyadder node"),
    ("a.xdsl", temporal(order=2), "'C' has arcs of order 2"),
    ("a.xdsl", temporal(place="anchor"), "'B' exists only at the start or end"),
    ("a.xdsl", xdsl().replace("</nodes>", "</node>"), "line 6: expected well-formed XML"),
    ("a.xml", xdsl(), "expected <bif>, found <smile>"),
    ("a.xml", ENTITY, "entities are not expanded"),
    ("a.uai", UAI.replace("0 1 2", "0 1 3"), "line 6: expected a variable from 0 to 2"),
    ("a.uai", UAI + " 1", "expected the end of the file"),
    ("a.uai", "MARKOV 999999999999 2", "found the end of the file"),
    ("a.txt", "", "the extension names the format"),
]


@pytest.mark.parametrize(("name", "text", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals_name_the_file_and_the_cause(name, text, message, load, tmp_path):
    with pytest.raises(bn.FormatError) as caught:
        load(name, text)
    assert str(caught.value).startswith(f"{tmp_path / name}: ")
    assert message in str(caught.value)


@pytest.mark.parametrize("parents", [24, 45])
def test_a_default_row_cannot_ask_for_a_huge_table(parents, load):
    names = [f"v{i}" for i in range(parents)]
    text = "".join(f"variable {v} {{ type discrete [2] {{ 0, 1 }}; }}" for v in ["c", *names])
    text += "".join(f"probability ({v}) {{ table 1 0; }}" for v in names)
    with pytest.raises(bn.TooLarge, match="'c'"):
        load("a.bif", text + f"probability (c | {', '.join(names)}) {{ default 1 0; }}")


@pytest.mark.parametrize(
    "text", ["1 9999999999 0", "200 " + "30000 " * 200, "2 30000 30000 1 2 0 1"]
)
def test_uai_sizes_are_checked_before_they_are_allocated(text, load):
    with pytest.raises(bn.TooLarge):
        load("a.uai", "MARKOV " + text)


@pytest.mark.filterwarnings("ignore::beliefnet.BeliefnetWarning")
@pytest.mark.parametrize("name", [*DIALECTS, "a.uai", "temporal.xdsl"])
def test_damaged_files_load_or_are_refused(name, mutations, load):
    text = {"a.uai": UAI, "temporal.xdsl": temporal(), **DIALECTS}[name]
    refused = 0
    for data in mutations(text.encode(), 100):
        try:
            load(name, data)
        except bn.BeliefnetError:
            refused += 1
    assert refused > 20


def test_reading_bif_imports_nothing_heavy(tmp_path):
    (tmp_path / "a.bif").write_text(bif(*ROWS))
    code = "import sys, beliefnet; beliefnet.load('a.bif'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert {"polars", "scipy", "numba"}.isdisjoint(modules.split())


@pytest.mark.parametrize("spacing", [("(", "("), ("(a", "( a"), (", b", ",b"), (") 0", " ) 0")])
def test_a_plain_bif_is_read_in_bulk_as_it_is_row_by_row(spacing, load, monkeypatch):
    text = bif(*(row.replace(*spacing) for row in reversed(ROWS)))
    assert bif_plain.read(text)
    in_bulk = load("a.bif", text)
    monkeypatch.setattr(bif_plain, "ordered_rows", lambda *_: None)
    assert in_bulk == load("a.bif", text)
    assert_allclose(in_bulk.table("C"), C)
    assert not in_bulk.table("C").flags.writeable


@pytest.mark.parametrize(
    "rows",
    [
        ("(a0, b0) 0.1; 0.9", "(a0, b1) 0.2, 0.8;"),
        ("(a0, b0) 0.1, 0.9, 0.2;", "(a0, b1) 0.8;"),
        ("(a0, b0) 0.1, 0.9, nan;", "(a0, b1) 0.2, 0.8;"),
        ("(a0, b0) -0.1, 1.1;", "(a0, b1) 0.2, 0.8;"),
        ("(a0, b0) 0.1, 0.9;", "(a0, b0) 0.2, 0.8;"),
    ],
)
def test_rows_whose_faults_cancel_are_refused(rows, load):
    with pytest.raises(bn.FormatError, match=r"line \d"):
        load("a.bif", bif(*rows, *ROWS[2:]))
