"""Every route, on a network with numbers."""

import pytest
from fastapi.testclient import TestClient
from mixed_examples import body, clinic
from scipy import stats

import beliefnet as bn
from beliefnet.server import create_app

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def net():
    day = bn.Normal(bn.Variable.number("<i>day</i>", "date"), 1.7e9, 1e6)
    return bn.Network([*body().distributions, *clinic().distributions, day])


@pytest.fixture(scope="module")
def client(net):
    return TestClient(create_app(net), base_url="http://localhost")


def post(client, route, status=200, **body):
    response = client.post(f"/api/{route}", json=body)
    assert response.status_code == status, response.text
    return response.json()


def test_numbers_ranges_words_and_dates_as_evidence(client):
    given = {"Sex": "m", "Height": "178..", "dose": "never", "<i>day</i>": "2024-01-01"}
    answer = post(client, "query", given=given, histograms=True)
    assert answer["marginals"]["Height"]["mean"] == pytest.approx(
        stats.halfnorm.mean(178, 7), abs=0.1
    )
    assert answer["marginals"]["dose"]["mean"] is None
    assert answer["marginals"]["dose"]["words"] == {"never": 1}
    assert answer["histograms"]["<i>day</i>"]["summary"] == "2024-01-01"
    heights = answer["histograms"]["Height"]["heights"]
    assert heights[0] > 0.9 and heights[-1] < 0.1

    answer = post(client, "query", do={"Height": 170}, given={"Sex": "f"}, targets=["Weight"])
    assert answer["exact"] and answer["marginals"]["Weight"]["mean"] == pytest.approx(69)


def test_predictions_with_intervals(client):
    rows = [{"Sex": "f", "Height": 170, "Weight": 1}, {"age": 40, "dose": "never"}, {}]
    answer = post(client, "predict", rows=rows, targets=["Weight"], interval=0.8)
    first = answer["rows"][0]
    assert "approximate" not in answer
    assert first["Weight"] == pytest.approx(69)
    assert (first["Weight_low"], first["Weight_high"]) == pytest.approx(
        stats.norm.interval(0.8, 69, 8)
    )
    answer = post(client, "predict", rows=rows, targets=["dose", "call"])
    first = answer["rows"][0]
    assert first["dose=never"] + first["dose=any number"] == pytest.approx(1)
    assert answer["approximate"] == 3 and "call=True" in first
    assert post(client, "predict", rows=rows)["rows"][1]["dose"] is None
    assert post(client, "predict", rows=[{}], targets=["Luck"])["rows"][0]["Luck"] == pytest.approx(
        0
    )


def test_advice(client, net):
    given = {"Sex": "m", "Height": 190}
    found = post(client, "explain", target="Weight", given=given)
    assert [found["answer"], found["contributions"]["total"]] == pytest.approx([91.5, 91.5])
    found = post(client, "explain", target="Weight", given=given, state="..91.5")
    assert found["probability"] == pytest.approx(0.5)
    found = post(client, "questions", target="Weight", top=1)
    assert (found["ranking"][0]["option"], found["exact"]) == ("Height", False)
    found = post(client, "recommend", options="Sex", outcome={"Weight": "low"})
    assert found["ranking"][0] == {"option": "f", "score": pytest.approx(65.5)}


def test_every_node_can_be_read(client, net):
    variables = client.get("/api/model").json()["variables"]
    assert [v["name"] for v in variables if v.get("numeric")] == [v.name for v in net.numeric]
    assert client.get("/api/layout").json()["nodes"][net.index("dose")]["keys"] == ["never"]
    for node in net.distributions:
        found = client.get("/api/table", params={"variable": node.name}).json()
        assert ("rows" in found) == (node.kind == "table") != ("svg" in found)
        assert "<i>" not in found.get("svg", "")


def test_refusals(client):
    assert "takes a number" in post(client, "query", 422, given={"Height": "tall"})["detail"]
    assert "lower one first" in post(client, "query", 422, given={"Height": "9..1"})["detail"]
    assert "takes the methods" in post(client, "query", 422, method="gibbs")["detail"]
    assert "past this server's limit" in post(client, "query", 413, samples=10**9)["detail"]
    assert "interval" in post(client, "predict", 422, rows=[], interval=1)["detail"]
    rows = [{"Height": 170}, {"Height": "tall"}]
    assert "row 1" in post(client, "predict", 422, rows=rows)["detail"]


def test_a_curve_follows_a_mean_along_a_number(client):
    man = {"variable": "Sex", "values": ["m"]}
    points = post(client, "curve", findings=[man], target="Weight", along="Height")["points"]
    assert len(points) > 9
    for point in points:
        mean = 91.5 + 0.85 * (point["x"] - 190)
        assert point["y"] == pytest.approx(mean)
        assert point["high"] - point["y"] == pytest.approx(point["y"] - point["low"], rel=1e-3)
