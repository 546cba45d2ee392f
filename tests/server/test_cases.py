"""A case as the page asks it: which findings are refused, and with what they conflict."""

from itertools import product

import numpy as np
import pytest
from fastapi.testclient import TestClient

import beliefnet as bn
from beliefnet.server import create_app


def finding(variable, *values, forced=False):
    return {"variable": variable, "values": list(values), "forced": forced}


def asker(model):
    client = TestClient(create_app(model), base_url="http://localhost")
    return lambda *findings, route="case", **more: client.post(
        f"/api/{route}", json={"findings": findings, **more}
    ).json()


def gates(seed):
    """Three coins, and five variables that are functions of two earlier ones."""
    rng = np.random.default_rng(seed)
    nodes = [bn.Table(f"v{i}", ["0", "1"], [0.5, 0.5]) for i in range(3)]
    for i in range(3, 8):
        parents = [f"v{p}" for p in rng.choice(i, 2, replace=False)]
        nodes.append(
            bn.Table(f"v{i}", ["0", "1"], np.eye(2)[rng.integers(2, size=(2, 2))], parents)
        )
    return bn.Network(nodes)


def worlds(net):
    for codes in product([0, 1], repeat=len(net.variables)):
        world = dict(zip(net.variables, codes))
        families = ((name, [*net.parents(name), name]) for name in net.variables)
        if all(net.table(name)[tuple(world[v] for v in family)] for name, family in families):
            yield world


@pytest.mark.parametrize("seed", range(6))
def test_refusals_and_their_conflicts_agree_with_enumeration(seed):
    net, rng = gates(seed), np.random.default_rng(seed)
    ask, possible_worlds = asker(net), list(worlds(net))

    def possible(findings):
        return any(
            all(str(world[f["variable"]]) in f["values"] for f in findings)
            for world in possible_worlds
        )

    findings = [finding(name, str(rng.integers(2))) for name in rng.permutation(net.variables)]
    kept = []
    for one in findings:
        kept += [one] if possible([*kept, one]) else []
    answer = ask(*findings)
    assert answer["findings"] == kept
    assert [r["finding"] for r in answer["refused"]] == [f for f in findings if f not in kept]
    for refusal in answer["refused"]:
        clash = [refusal["finding"], *refusal["conflicts"]]
        assert not possible(clash)
        assert all(possible([f for f in clash if f is not spared]) for spared in clash)


def test_a_refused_finding_leaves_the_one_that_it_was_to_replace(net):
    markup, two = map(str, net.states("<b>odd</b>"))
    findings = [finding("Earthquake", "yes"), finding("<b>odd</b>", two)]
    answer = asker(net)(*findings, finding("Alarm", "maybe"), finding("<b>odd</b>", markup))
    assert answer["findings"] == findings
    wrong, impossible = answer["refused"]
    assert "unknown state 'maybe'" in wrong["reason"]
    assert impossible["conflicts"] == findings[:1]


def test_an_intervention_tells_nothing_of_its_causes(net):
    ask = asker(net)
    seen = ask(finding("Alarm", "yes"))["beliefs"][net.index("Burglary")]["p"]
    forced = ask(finding("Alarm", "yes", forced=True))["beliefs"][net.index("Burglary")]["p"]
    assert (seen[1], forced[1]) == pytest.approx((0.3736, 0.001), abs=1e-4)
    about = {"route": "curve", "target": "Burglary", "state": "yes", "along": "Alarm"}
    assert ask(**about)["points"][1] == {"value": "yes", "y": pytest.approx(seen[1])}
    assert ask(**about, forced=True)["points"][1]["y"] == pytest.approx(0.001)


def test_a_diagram_is_solved():
    oil = bn.Table("Oil", ["dry", "wet"], [0.6, 0.4])
    profit = bn.Utility("Profit", [[0, -70], [0, 120]], ["Oil", "Drill"])
    ask = asker(bn.InfluenceDiagram([oil, bn.Decision("Drill", ["no", "yes"]), profit]))
    assert ask()["beliefs"][1:] == [{"p": [0, 1]}, {"utility": pytest.approx(0.4 * 120 - 0.6 * 70)}]
    assert ask(finding("Oil", "dry"))["plan"]["policy"]["Drill"]["rows"][0]["choice"] == "no"
    assert "no interventions" in ask(finding("Oil", "dry", forced=True))["refused"][0]["reason"]
    assert "influence diagram" in ask(route="curve", target="Oil", along="Drill")["detail"]


def test_a_diagram_values_information_and_needs_no_utility_to_be_shown():
    nodes = [bn.Table("Oil", ["dry", "wet"], [0.6, 0.4]), bn.Decision("Drill", ["no", "yes"])]
    unfinished = asker(bn.InfluenceDiagram(nodes))()
    assert (unfinished["plan"], unfinished["beliefs"][0]["p"]) == (None, [0.6, 0.4])
    profit = bn.Utility("Profit", [[0, -70], [0, 120]], ["Oil", "Drill"])
    ask = asker(bn.InfluenceDiagram([*nodes, profit]))
    saved = pytest.approx(0.6 * 70)
    assert ask(route="information")["ranking"] == [{"option": "Oil", "score": saved}]
    assert ask(finding("Oil", "dry"), route="information")["ranking"] == []


def test_a_long_policy_is_cut_to_its_likeliest_rows():
    chances = np.arange(1, 81) / 3240
    nodes = [bn.Table("n", range(80), chances), bn.Decision("d", ["no", "yes"], ["n"])]
    gain = bn.Utility("u", np.outer(np.arange(80) - 39.5, [0, 1]), ["n", "d"])
    policy = asker(bn.InfluenceDiagram([*nodes, gain]))()["plan"]["policy"]["d"]
    assert policy["total"] == 80
    assert [row["given"]["n"] for row in policy["rows"]] == list(range(79, 29, -1))


def test_an_intervention_along_an_unsettled_arc_says_so():
    net = bn.learn({"a": [0, 1] * 50, "b": [0, 1] * 45 + [1, 0] * 5})
    ask, doubt = asker(net), "did not settle the direction of 'a -- b'"
    assert not ask(finding("a", "1"))["doubt"]
    forced = ask(finding("a", "1", forced=True))
    assert doubt in forced["doubt"] and doubt in forced["warnings"][0]
    assert doubt in ask(route="curve", target="b", state="1", along="a", forced=True)["doubt"]


def test_a_question_about_another_revision_is_refused(net):
    client = TestClient(create_app(net), base_url="http://localhost")
    revision = client.get("/api/model").json()["revision"]
    assert client.post("/api/case", json={}, headers={"If-Match": revision}).status_code == 200
    assert client.post("/api/case", json={}, headers={"If-Match": "older"}).status_code == 412
    assert client.post("/api/edit", json={"variable": "Alarm", "remove": True}).status_code == 404
