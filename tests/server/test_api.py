"""The JSON API, over real sockets on loopback."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import beliefnet as bn
from beliefnet.inference.exact.engine import Engine
from beliefnet.server import create_app, routing, service

CALLS = {"JohnCalls": "yes", "MaryCalls": "yes"}


@pytest.fixture(scope="module")
def client(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
        yield client


def test_a_query_answers_as_the_command_does(client, net, cli, tmp_path):
    net.save(tmp_path / "m.json")
    printed = cli("query", tmp_path / "m.json", "Burglary", "--given", "Alarm=yes", "--json").out
    answer = client.post("/api/query", json={"given": {"Alarm": "yes"}, "targets": ["Burglary"]})
    assert answer.json() == json.loads(printed)


def test_the_other_routes(client, net):
    assert [v["name"] for v in client.get("/api/model").json()["variables"]] == list(net.variables)
    table = client.get("/api/table", params={"variable": "Alarm"}).json()
    assert table["rows"][2] == {
        "given": ["yes", "no"],
        "probabilities": pytest.approx([0.06, 0.94]),
    }
    impossible = {"Earthquake": "yes", "<b>odd</b>": net.states("<b>odd</b>")[0]}
    rows = [CALLS | {"Burglary": "no"}, impossible, {"Alarm": None}]
    batch = client.post("/api/predict", json={"rows": rows, "targets": ["Burglary"]}).json()
    chances = [row and row["Burglary=yes"] for row in batch["rows"]]
    assert chances == [pytest.approx(0.284172, abs=1e-6), None, pytest.approx(0.001)]
    offer = {"options": "Burglary", "outcome": {"Alarm": "yes"}}
    assert client.post("/api/recommend", json=offer).json()["ranking"][0]["option"] == "yes"
    offer |= {"utilities": 10, "costs": {"yes": 100}}
    assert client.post("/api/recommend", json=offer).json()["ranking"][0]["option"] == "no"
    forced = {"target": "Burglary", "state": "yes", "do": {"Alarm": "yes"}}
    assert client.post("/api/explain", json=forced).json()["answer"] == pytest.approx(0.001)
    case = {"target": "Burglary", "given": CALLS}
    assert client.post("/api/questions", json=case).json()["ranking"][0]["option"] == "Alarm"
    assert client.post("/api/explain", json=case).json()["findings"][0]["variable"] == "MaryCalls"
    schema = client.get("/openapi.json").json()["paths"]["/api/query"]["post"]["requestBody"]
    assert "given" in schema["content"]["application/json"]["schema"]["properties"]


@pytest.mark.parametrize(
    ("route", "body", "status", "reason"),
    [
        ("query", {"given": {"Alarn": "yes"}}, 422, "did you mean 'Alarm'"),
        ("query", {"given": {"Alarm": 3}}, 422, "unknown state 3"),
        ("query", {"given": {"Alarm": {"a": 1}}}, 422, "given.Alarm"),
        ("query", {"given": {"Alarm": []}}, 422, "probability zero"),
        ("query", {"evidence": {}}, 422, "evidence"),
        ("query", {"likelihood": {"Alarm": [1, -1]}}, 422, "weight of 0 or more"),
        ("query", {"method": "gibbs", "samples": 10**9}, 413, "limit"),
        ("query", "{", 422, "Invalid JSON"),
        pytest.param("query", " " * 4_000_001, 413, "bytes", id="too-long"),
        ("predict", {"rows": [{}, {"Alarm": "x"}]}, 422, "row 1"),
        ("predict", {"rows": "rows.csv"}, 422, "rows"),
        ("recommend", {"options": [], "outcome": {}}, 422, "name the options"),
        ("explain", {"target": "Alarm", "given": {"Alarm": "no"}}, 422, "both"),
    ],
)
def test_bad_input_is_refused_and_the_server_carries_on(client, route, body, status, reason):
    response = client.post(f"/api/{route}", content=body if type(body) is str else json.dumps(body))
    assert response.status_code == status
    assert reason in response.json()["detail"]
    assert client.post("/api/query", json={}).status_code == 200


def test_another_host_name_is_refused(client):
    assert client.get("/api/model", headers={"Host": "elsewhere.invalid"}).status_code == 400
    assert client.get("/api/model", headers={"Host": "localhost:1"}).status_code == 200


def test_many_clients_get_the_answers_that_one_does(client, net):
    jobs = [
        (f"/api/{route}", {"given": {name: "yes"}} | extra)
        for name in net.variables[1:5]
        for route, extra in (("query", {}), ("explain", {"target": "Burglary"}))
    ]
    alone = [client.post(route, json=body).json() for route, body in jobs]
    with ThreadPoolExecutor(32) as pool:
        together = pool.map(lambda job: client.post(job[0], json=job[1]).json(), jobs * 20)
    assert list(together) == alone * 20


def test_a_port_in_use_gets_a_message(cli, net, tmp_path):
    net.save(tmp_path / "m.json")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("serve", tmp_path / "m.json", "--port", taken.getsockname()[1])
    assert outcome.status == 1
    assert "cannot listen on 127.0.0.1" in outcome.err


def test_a_label_may_be_a_very_long_number():
    net = bn.Network([bn.Table("card", [10**20, 1], [0.25, 0.75])])
    client = TestClient(create_app(net), base_url="http://localhost")
    assert client.post("/api/query", json={}).json()["marginals"]["card"][str(10**20)] == 0.25


def in_process(net):
    return TestClient(create_app(net), base_url="http://localhost")


def test_rows_give_what_a_frame_gives(client, net):
    rows = [{"johncalls": " yes", "id": 1}, {"johncalls": "?", "MaryCalls": "no"}, {}]
    answer = client.post("/api/predict", json={"rows": rows, "targets": ["Alarm"]}).json()
    assert answer["rows"] == net.predict_proba(pl.DataFrame(rows), "Alarm").to_dicts()
    assert answer["ignored"] == ["id"]
    for rows in [], [{}]:
        assert len(client.post("/api/predict", json={"rows": rows}).json()["rows"]) == len(rows)


@pytest.mark.filterwarnings("ignore::beliefnet.BeliefnetWarning")
def test_rows_of_a_learned_network_give_what_a_frame_gives():
    dose = np.random.default_rng(0).uniform(0, 10, 300)
    table = pl.DataFrame({"dose": dose, "arm": ["a", "b"] * 150, "well": dose > 5})
    net = bn.learn(table)
    rows = [{"dose": "7.5", "arm": "c"}, {"dose": "1", "arm": "NA"}]
    answer = in_process(net).post("/api/predict", json={"rows": rows, "targets": ["well"]}).json()
    assert answer["rows"] == net.predict_proba(pl.DataFrame(rows), "well").to_dicts()
    assert answer["unseen"] == {"arm": {"c": 1}}


def begin_request(url, route, body, length):
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=60)
    head = f"POST /api/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall((head + body).encode())
    return connection


def test_a_batch_is_dropped_with_its_client(url, client, monkeypatch):
    began, left, ended = threading.Event(), threading.Event(), threading.Event()
    marginals, departure, pieces = Engine.marginals, routing._departure, []

    def held(self, *arguments):
        pieces.append(arguments)
        began.set()
        left.wait(60)
        return marginals(self, *arguments)

    async def noticed(request):
        await departure(request)
        asyncio.get_running_loop().call_soon(left.set)  # once this task is done

    class Ending(routing.ClientDisconnect):
        def __init__(self):
            ended.set()

    monkeypatch.setattr(Engine, "marginals", held)
    monkeypatch.setattr(routing, "_departure", noticed)
    monkeypatch.setattr(routing, "ClientDisconnect", Ending)
    monkeypatch.setattr(service, "_PIECE_SECONDS", 0)
    body = json.dumps({"rows": [{}] * 10_000})
    with begin_request(url, "predict", body, len(body)):
        assert began.wait(60)
    assert ended.wait(60)
    assert len(pieces) == 1
    assert client.post("/api/query", json={}).status_code == 200


def test_a_stalled_upload_times_out(url, monkeypatch):
    monkeypatch.setattr(routing, "MOST_BODY_SECONDS", 0.05)
    with begin_request(url, "query", "{", 100) as connection:
        reply = connection.makefile("rb").read()  # to the end: the server hangs up
    assert reply.startswith(b"HTTP/1.1 408")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_the_server_during_an_upload(net, tmp_path):
    net.save(tmp_path / "m.json")
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from beliefnet.server import routing; routing.MOST_BODY_SECONDS = 1e6;"
        "from beliefnet.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, "serve", tmp_path / "m.json", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if "Serving on" in line).split()[2]
            with begin_request(url, "query", "{", 100):
                httpx.post(f"{url}api/query", json={}, trust_env=False, timeout=60)
                server.send_signal(signal.SIGINT)
                assert "Traceback" not in server.communicate(timeout=60)[1]
        finally:
            server.kill()
