"""The workbench's own routes: its guards, tables, learning, editing and downloads."""

import gzip
import io
import json
import threading
import zipfile
from itertools import product

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import beliefnet as bn
from beliefnet.core import progress
from beliefnet.graphical.additive import Term
from beliefnet.network.editing import with_arcs_reversed
from beliefnet.server import tables
from beliefnet.server.session import Session
from beliefnet.server.workbench import create_workbench
from benchmarks.browsers import until


class Bench:
    def __init__(self, folder):
        self.folder = folder / "uploads"
        self.folder.mkdir()
        self.app = create_workbench(Session(100_000), "secret", self.folder, "once")
        self.client = TestClient(self.app, base_url="http://localhost/secret/api")

    def post(self, route, status=200, **body):
        response = self.client.post(route, json=body)
        assert response.status_code == status, response.text
        return response.json()

    def upload(self, name, content, route="open", **query):
        return self.client.post(route, params={"name": name, **query}, content=content)

    def learn(self, **body):
        self.post("learn", **body)
        until(lambda: not self.client.get("state").json()["job"]["running"], seconds=600)
        return self.client.get("state").json()

    def model(self, extension=".json"):
        path = self.folder.parent / f"downloaded{extension}"
        path.write_bytes(self.client.post("download", json={"extension": extension}).content)
        return bn.load(path)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture(scope="module")
def rows():
    return bn.examples.everyday().sample(300)


def test_every_request_needs_the_token(bench):
    client = TestClient(bench.app, base_url="http://localhost")
    for path in "/", "/base.css", "/openapi.json", "/api/state", "/secre/", "/secrets/", "/é/":
        assert client.get(path).status_code == 403
    assert client.post("/api/open?name=a.csv", content="a\n1\n").status_code == 403
    assert client.get("/once").url.path == "/secret/"
    assert client.get("/once").status_code == client.get("/").status_code == 403
    assert client.get("/secret/", headers={"Host": "elsewhere.invalid"}).status_code == 400


def test_an_upload_has_a_limit_and_its_name_is_only_a_name(bench, tmp_path):
    refused = bench.upload("big.csv", "a\n" * 50_001)
    assert refused.status_code == 413 and "limit of 100 kB" in refused.text
    damaged = bench.upload("m.bif", "network {")
    assert damaged.json()["detail"].startswith("m.bif:")
    assert list(bench.folder.iterdir()) == []
    found = bench.upload("../a.csv.gz", gzip.compress(b"a,b\n1,x\n2,y\n")).json()["table"]
    assert (found["name"], found["rows"]) == ("../a.csv.gz", 2)
    assert [path.name for path in tmp_path.iterdir()] == ["uploads"]


def test_uploads_do_not_pile_up(bench, tmp_path):
    bn.examples.burglary().save(tmp_path / "m.json")
    bench.upload("m.json", (tmp_path / "m.json").read_bytes())
    assert list(bench.folder.iterdir()) == []
    for number in range(6):
        bench.upload(f"{number}.csv", "a,b\n1,x\n2,y\n")
    assert len(list(bench.folder.iterdir())) == 3
    names = [bench.post("travel", steps=-1)["table"]["name"] for _ in range(3)]
    assert names == ["4.csv", "3.csv", "3.csv"]
    assert bench.post("prepare", recipe={"target": "b"})["table"]["rows"] == 2


def test_a_table_that_could_mean_two_things_is_corrected(bench):
    lines = [f"0{1 + i % 9}/0{1 + i % 7}/2024,{i % 3},{i}" for i in range(40)]
    found = bench.upload("t.csv", "\n".join(["day,size,id", *lines])).json()["table"]
    assert "day_first" in found["error"] and str(bench.folder) not in found["error"]
    assert [column["name"] for column in found["columns"]] == ["day", "size", "id"]
    reading = found["reading"] | {"day_first": True}
    day, size, row = bench.post("prepare", reading=reading, recipe={})["table"]["columns"]
    assert (day["kind"], day["ends"][0], size["bars"]) == ("date", "2024-01-01", [14, 13, 13])
    assert size["kind"] == "label" and "kind" not in row
    roles = {"day": "ignore", "size": "number", "id": "label"}
    columns = bench.post("prepare", recipe={"roles": roles})["table"]["columns"]
    assert [column.get("kind") for column in columns] == [None, "number", "label"]


@pytest.mark.slow
def test_learning_gives_what_the_library_gives(bench, rows):
    bench.upload("days.csv", rows.write_csv())
    bench.post("prepare", recipe={"target": "outing"})
    assert bench.learn()["unsaved"]
    expected = bn.cross_validate(bn.learn, rows, "outing")
    found = bench.client.get("model").json()
    assert found["title"] == "Predicting outing from days.csv"
    assert found["quality"]["log_loss"] == pytest.approx(expected.log_loss, rel=0.02)
    shares = rows["outing"].value_counts(normalize=True)["proportion"].to_numpy()
    entropy = -shares @ np.log(shares)
    assert found["quality"]["log_loss_without_arcs"] == pytest.approx(entropy, abs=0.03)
    first = bench.model()
    assert not bench.client.get("state").json()["unsaved"]

    gone = first.arcs[0]
    bench.post("prepare", recipe={"target": "outing", "forbidden": [gone]})
    bench.learn(keep="other arcs")
    assert set(bench.model().arcs) == set(first.arcs[1:])
    for _ in range(2):
        bench.post("travel", steps=-1)
    assert bench.model() == first


def test_cancelling_stops_the_work_and_keeps_the_model(bench, rows, monkeypatch):
    stopped = threading.Event()

    def endless(*arguments, **options):
        try:
            with progress.task("thinking") as advance:
                until(lambda: advance())
        finally:
            stopped.set()

    monkeypatch.setattr(tables, "learn", endless)
    revision = bench.post("edit", variable="a", add="table")["revision"]
    bench.upload("days.csv", rows.write_csv())
    bench.post("learn")
    until(lambda: bench.client.get("state").json()["job"]["doing"] == "thinking")
    assert bench.post("cancel")["job"] is None
    assert stopped.wait(60)
    assert bench.client.get("state").json()["revision"] == revision


def test_a_model_built_by_hand(bench):
    for name in "rain", "wet", "spare":
        bench.post("edit", variable=name, add="table")
    bench.post("edit", variable="rain", rows={0: [0.8, 0.2]})
    bench.post("edit", variable="wet", parents=["rain"], rows={0: [0.9, 0.1], 1: [0.3, 0.7]})
    bench.post("edit", variable="wet", parents=["rain", "spare"])
    bench.post("edit", variable="spare", remove=True)
    states = [("heavy", 1), ("none", 0), ("snow", None)]
    bench.post("edit", variable="rain", states=states, name="sky")
    net = bench.model(".xdsl")
    assert dict(net.query("sky")["sky"]) == pytest.approx({"heavy": 0.2, "none": 0.8, "snow": 0})
    assert net.table("wet") == pytest.approx(np.array([[0.3, 0.7], [0.9, 0.1], [0.9, 0.1]]))
    assert "cycle" in bench.post("edit", 422, variable="sky", parents=["wet"])["detail"]
    assert "twice" in bench.post("edit", 422, variable="sky", name="wet")["detail"]
    assert "sum" in bench.post("edit", 422, variable="wet", rows={0: [1, 1]})["detail"]
    bench.post("edit", variable="wet", parents=[])
    assert bench.model().table("wet")[1] == pytest.approx(0.2 * 0.7 + 0.8 * 0.1)


def test_cards_stay_where_they_are_put(bench):
    bench.post("edit", variable="a", add="table")
    x, y = bench.model().variable("a").position
    bench.post("edit", variable="b", add="table", position=[x + 900, y - 300])
    bench.post("edit", variable="b", parents=["a"], name="c")
    first, second = (variable.position for variable in bench.model().domain)
    assert np.subtract(second, first) == pytest.approx([900, -300], abs=1)


def test_downloads_keep_text_as_text_and_say_what_they_lose(bench, tmp_path):
    net = bn.Network([bn.Table.from_counts("=x", ["=1+1", "b"], [1, 3])])
    net.save(tmp_path / "m.json")
    bench.upload("m.json", (tmp_path / "m.json").read_bytes())
    lossy = bench.client.post("download", json={"extension": ".bif"})
    assert "no room for the counts" in json.loads(lossy.headers["X-Notes"])
    assert bench.post("download", 422, extension=".exe")["detail"].startswith("cannot write model")
    table = "note,=x\n=cmd(),b\nplain,b\n"
    answers = bench.upload("t.csv", table, "answers", target="=x")
    frame = pl.read_csv(io.BytesIO(answers.content))
    assert frame.columns == ["note", "'=x", "'=x==1+1", "'=x=b"]
    assert frame.row(0) == ("'=cmd()", "b", 0.25, 0.75)
    sheet = bench.upload("t.csv", table, "answers", target="=x", extension=".xlsx").content
    assert b"<f>" not in zipfile.ZipFile(io.BytesIO(sheet)).read("xl/worksheets/sheet1.xml")
    assert pl.read_excel(sheet).row(0) == ("=cmd()", "b", 0.25, 0.75)
    assert list(bench.folder.iterdir()) == []


def test_the_command_refuses_what_it_cannot_open(cli, tmp_path):
    assert "no table or model" in cli("workbench", tmp_path / "absent.csv", "--no-browser").err
    bn.examples.folders_program().save(tmp_path / "p.json")
    assert "of kind 'program'" in cli("workbench", tmp_path / "p.json", "--no-browser").err


def open_stones(bench):
    """Keyhole surgery looks better only because it was given the small stones."""
    cells = product(["open", "keyhole"], ["small", "large"], ["yes", "no"])
    counts = 81, 6, 192, 71, 234, 36, 55, 25
    lines = (f"{','.join(cell)}\n" * count for cell, count in zip(cells, counts))
    bench.upload("stones.csv", "method,size,cured\n" + "".join(lines))


@pytest.mark.parametrize("utility_first", [False, True])
def test_a_decision_comes_after_what_its_ranking_adjusts_for(bench, utility_first):
    open_stones(bench)
    bench.post("prepare", recipe={"target": "cured"})
    bench.learn()
    net = bench.model()
    assert ("method", "size") in net.arcs
    if utility_first:
        bench.post("edit", variable="worth", add="utility")
        bench.post("edit", variable="size", name="width")
    remark = bench.post("edit", variable="method", decide=True)["remark"]
    assert remark.endswith("takes 'method' to be a cause of 'cured'")
    cure = bn.Utility("cure", {"yes": 1, "no": 0}, ["cured"])
    diagram = bn.InfluenceDiagram([*bench.model().nodes, cure])
    for method, chance in net.recommend("method", {"cured": "yes"}).items():
        assert diagram.solve({"method": method}).expected_utility == pytest.approx(chance)


@pytest.mark.parametrize("target", [None, "method"])
def test_a_decision_is_refused_where_its_arcs_depend_on_an_unknown_outcome(bench, target):
    open_stones(bench)
    bench.post("prepare", recipe={"target": target, "required": [["method", "cured"]]})
    bench.learn()
    refusal = bench.client.post("edit", json={"variable": "method", "decide": True})
    assert refusal.is_client_error
    assert "the column to predict" in refusal.text


@pytest.mark.parametrize("edit", [{"decide": True}, {"variable": "worth", "add": "utility"}])
def test_an_outcome_too_wide_for_a_diagram_is_sent_to_choose(bench, tmp_path, edit):
    causes = [bn.Table(f"x{i}", ["no", "yes"], [0.5, 0.5]) for i in range(20)]
    terms = [Term([cause.name], np.eye(2)) for cause in causes]
    outcome = bn.Softmax("y", ["no", "yes"], terms, [cause.name for cause in causes])
    bn.Network([*causes, outcome]).save(tmp_path / "wide.json")
    bench.upload("wide.json", (tmp_path / "wide.json").read_bytes())
    assert "press Choose" in bench.client.post("edit", json={"variable": "x0"} | edit).text


def test_a_decision_that_was_learned_to_do_nothing_says_so(bench):
    bench.upload("flat.csv", "pill,cured\n" + "a,no\na,yes\nb,no\nb,yes\n" * 20)
    bench.learn()
    assert "kept no effect" in bench.post("edit", variable="pill", decide=True)["remark"]


def test_reversed_arcs_keep_the_joint_and_make_no_cycle():
    rng = np.random.default_rng(0)
    parents = {"p": "", "v": "p", "q": "", "a": "vq", "b": "va", "c": "v", "d": "vc"}
    net = bn.Network(
        bn.Table(name, [0, 1], rng.dirichlet([1, 1], [2] * len(above)), list(above))
        for name, above in parents.items()
    )
    turned = with_arcs_reversed(net, "v", ["b", "a", "d"])
    assert turned.children("v") == ("c", "d")
    expected = net.joint(list(parents)).probabilities
    assert turned.joint(list(parents)).probabilities == pytest.approx(expected)
