"""The server.

32 keep-alive clients on loopback, in one process, post queries on alarm with a fifth of the
variables observed, and check each answer against the one that a lone client got. The yardstick
is an empty FastAPI route on the same Uvicorn, posted the same bodies. The rates are the best of
three runs of 6,400 requests.

Each route is then timed alone, through the test client, at its best of three. Alarm has 37
variables and pigs 441, with a fifth observed; the network of homes is learned, and has numbers.
`predict` gets 100 rows for alarm, and 1,000 for the others.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

from fastapi.testclient import TestClient

import beliefnet as bn
from beliefnet.server import create_app
from benchmarks import networks
from benchmarks.harness import Figure, data

EMPTY = """
import socket, sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/api/query")
async def nothing():
    return {}
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr)
uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False)).run([listener])
"""


@contextmanager
def serving(*arguments):
    with subprocess.Popen(
        [sys.executable, *arguments], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield next(int(m[1]) for line in server.stderr if (m := re.search(r"1:(\d+)", line)))
        finally:
            server.terminate()


async def client(port, messages):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    answers = []
    for message in messages:
        writer.write(message)
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200")
        answers.append(await reader.readexactly(int(re.search(rb"length: (\d+)", head)[1])))
    writer.close()
    return answers


async def rate(port, messages):
    alone, best = await client(port, messages), 0.0
    for _ in range(3):
        start = time.perf_counter()
        together = await asyncio.gather(*(client(port, messages) for _ in range(32)))
        best = max(best, 32 * len(messages) / (time.perf_counter() - start))
        assert together == [alone] * 32
    return best


def throughput():
    cases = networks.cases(networks.observed_rows(networks.load("alarm"), 200))
    bodies = [json.dumps({"given": case}) for case in cases]
    head = "POST /api/query HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    messages = [f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode() for body in bodies]
    with serving("-m", "beliefnet", "serve", data("networks/alarm.bif.gz"), "--port", "0") as port:
        ours = asyncio.run(rate(port, messages))
    with serving("-c", EMPTY) as port:
        empty = asyncio.run(rate(port, messages))
    figure = f"{ours:,.0f} a second, {ours / empty:.2f} of the empty route"
    return Figure(
        "`POST /api/query`, all marginals", figure, f"half of {empty:,.0f}", ours >= empty / 2
    )


def route_times(net, targets, rows):
    """The best time of each request to this model, by the name of its route."""
    client = TestClient(create_app(net), base_url="http://localhost/api")
    target, option = targets
    given = {name: x for name, x in rows[0].items() if name not in targets and x is not None}
    findings = [{"variable": name, "values": [str(x)]} for name, x in given.items()]
    state = None if net.variable(target).numeric else str(net.states(target)[0])
    bodies = {
        "query": {"given": given},
        "predict": {"rows": rows, "targets": [target]},
        "recommend": {"options": option, "outcome": {target: state or "high"}, "given": given},
        "questions": {"target": target, "given": given},
        "explain": {"target": target, "given": given},
        "case": {"findings": findings},
        "curve": {"findings": findings, "target": target, "state": state, "along": option},
    }
    calls = {route: partial(client.post, route, json=body) for route, body in bodies.items()}
    calls["model"] = partial(client.get, "model")
    calls["table"] = partial(client.get, "table", params={"variable": target})
    with client:
        return {route: best_time(call) for route, call in calls.items()}


def best_time(call):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        call().raise_for_status()
        times.append(time.perf_counter() - start)
    return min(times)


def routes():
    times = {}
    for name, count in ("alarm", 100), ("pigs", 1000):
        net = networks.load(name)
        target = next(v for v in reversed(net.variables) if net.parents(v))
        rows = networks.cases(networks.observed_rows(net, count))
        times[name] = route_times(net, (target, net.parents(target)[0]), rows)
    homes = bn.examples.homes()
    rows = homes.select("area", "age").head(1000).to_dicts()
    times["homes"] = route_times(bn.learn(homes), ("price", "district"), rows)
    for route in times["alarm"]:
        figure = "; ".join(f"{name} {1e3 * own[route]:,.1f} ms" for name, own in times.items())
        yield Figure(f"`/api/{route}`, one request", figure)


def run(only):
    if only in "throughput":
        yield throughput()
    if only in "routes":
        yield from routes()
