"""Influence diagrams in the files of other tools."""

import contextlib

import pytest
from decision_examples import Worlds, random_diagram, wildcatter

import beliefnet as bn

pytestmark = pytest.mark.filterwarnings("ignore::beliefnet.BeliefnetWarning")

EXTENSIONS = [".json", ".xdsl", ".net", ".xmlbif"]
PYAGRUM = {  # the greatest expected utility that it finds
    "formats/xmlbif/agrum_OilWildcatter.xml": 22.5,
    "formats/xmlbif/agrum_decAsia.xml": 47.55222,
    "formats/xmlbif/agrum_mikailo.bifxml": 145.45816,
    "formats/xdsl/agrum_Pinball.xdsl": 276.25,
    "formats/xdsl/smile_tutorial4.xdsl": 500,
    "formats/xdsl/makebelieve_Umbrella.xdsl": 75.6,
    "formats/net/unbbayes_mildew3.net": 8.504582,
    "decisions/agrum_ClemenFigure04.12.xml": 4.6348,
    "decisions/agrum_Pinball.xml": 276.25,
    "decisions/pig_4_no_forgetting.bifxml": 729.225,
}


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_diagram_comes_back_whole(extension, tmp_path):
    odd = bn.InfluenceDiagram(
        [
            bn.Utility("net <gain>", [[0.1, -2e-7], [3e12, 4]], ["utility", "go on?"]),
            bn.Decision("go on?", [False, True], ["utility"]),
            bn.Table("utility", ["<1", "1+"], [0.25, 0.75]),
            bn.Utility("fixed", -3),
        ]
    )
    for diagram in (odd, wildcatter(), *map(random_diagram, range(5))):
        diagram.save(tmp_path / f"a{extension}")
        assert bn.load(tmp_path / f"a{extension}") == diagram


@pytest.mark.parametrize(("file", "value"), PYAGRUM.items())
def test_public_diagrams_have_their_known_values(file, value, shared):
    assert bn.load(shared / file).solve().expected_utility == pytest.approx(value, rel=1e-7)


def test_netica_stored_the_policy_that_is_found(shared):
    diagram = bn.load(shared / "formats/dne/rnetica_CostOfTesting.dne")
    plan = diagram.solve()
    assert plan.expected_utility == pytest.approx(Worlds(diagram).best(forgetting=False))
    assert plan.policy["Test"].choose() == "No"
    assert plan.policy["Instruction"].choose({"Test": "Yes", "Screening": "Fail"}) == "Tier2"


def test_pyagrum_solves_what_is_written(tmp_path):
    pyagrum = pytest.importorskip("pyagrum")
    wildcatter().save(tmp_path / "oil.bifxml")
    diagram = pyagrum.loadID(str(tmp_path / "oil.bifxml"))
    inference = pyagrum.ShaferShenoyLIMIDInference(diagram)
    inference.addNoForgettingAssumption(["Test", "Drill"])
    inference.makeInference()
    assert inference.MEU()["mean"] == pytest.approx(22.5)


def test_mau_nodes_weight_the_utilities(tmp_path):
    def loaded(mau):
        path = tmp_path / "a.xdsl"
        wildcatter().save(path)
        path.write_text(path.read_text().replace("</nodes>", f"{mau}</nodes>"))
        return bn.load(path)

    inner = '<mau id="A"><parents>Fee</parents><weights>2</weights></mau>'
    outer = '<mau id="B"><parents>A Profit Fee</parents><weights>3 0.5 1</weights></mau>'
    diagram = loaded(inner + outer)
    assert diagram.table("Fee").tolist() == [0, -70]
    assert diagram.table("Profit")[1].tolist() == [-35, 25, 100]
    with pytest.raises(bn.FormatError, match="'A' is not a weighted sum"):
        loaded('<mau id="A"><parents>Fee</parents><expression>Fee^2</expression></mau>')


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_damaged_file_is_refused_or_still_solves(extension, mutations, tmp_path):
    path, solved = tmp_path / f"a{extension}", 0
    wildcatter().save(path)
    for data in mutations(path.read_bytes(), 100):
        path.write_bytes(data)
        with contextlib.suppress(bn.FormatError, bn.TooLarge):
            solved += bn.load(path).solve().exact
    assert 0 < solved < 100
