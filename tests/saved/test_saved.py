"""Models saved by earlier releases open whole, and answer as they did when they were saved."""

import json
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import beliefnet as bn
from beliefnet import storage
from beliefnet.core.model import FORMAT_VERSION

SAVED = sorted(p for p in Path(__file__).parent.glob("v*/*.json") if p.stem != "answers")
READINGS = [[1.0, 2.0], [None, 0.0], [4.0, 3.0]]
DAYS = [date(2024, 1, 1), date(2024, 1, 3), date(2024, 1, 8), date(2024, 1, 9)]
PATIENTS = {
    "ward": ["a", "b", "c", "a"],
    "age": [41.0, 58.0, 95.0, 20.0],
    "dose": ["0", "never", "12", "70"],
    "course": ["better", "same", "worse", "same"],
    "call": [False, None, True, None],
}
DOSES = {"dose": [-4.0, 5.0, 13.0, 40.0]}
FACTS = {
    "doc": {"id": [0, 1], "folder": ["a", None]},
    "source": {"from": [0], "to": [1]},
}
WALK = {"step": [0.0, 2.5, 0.4], "angle": [3.0, 0.1, None], "water": [0.2, 1.5, 0.7]}
SALES = {"sales": [5.0, 7.5, None, 6.0, 8.0, 4.5, 6.5, 9.0], "price": [1, 2, 2, 3, 1, 2, 3, 1]}
VISITS = {"id": 1, "year": [0, 1], "arm": "a", "marker": [0.5, 1.5], "dead": False}
DIARY = {
    "who": "a",
    "when": [datetime(2024, 3, 1, hour) for hour in (7, 9)],
    "what": ["eat", "work"],
}
HOURS = {
    "when": [
        datetime(2024, 3, 30, hour, tzinfo=ZoneInfo("Europe/Paris")) for hour in (0, 6, 12, 18)
    ],
    "y": [30.0, 41.0, 29.0, 22.0],
}
SHOP = {
    "customers": {"customer_id": [1, 2], "age": [30.0, 61.0]},
    "orders": {"order_id": [1, 2, 3], "customer_id": [1, 2, 2], "returned": [None, True, None]},
}


def marginals(model, given):
    return [p for marginal in model.query(given=given).values() for p in marginal.values()]


def smoothed(model):
    return model.smooth(READINGS).probabilities


def heights(model):
    answer = model.query(given={"Weight": 80})
    return [answer["Sex"]["m"], answer["Height"].mean, answer["Height"].sd, answer.log_evidence]


def rough_interval(model):
    """Rounded, since it comes from random draws."""
    return np.round(model.query("cured", {"drug": "a"}, interval=0.9).intervals["cured"][1], 1)


QUESTIONS = {
    "normal": heights,
    "intervals": rough_interval,
    "hmm-covariates": lambda model: model.smooth(pl.DataFrame(WALK)).probabilities,
    "hmm-regression": lambda model: model.smooth(pl.DataFrame(SALES)).probabilities,
    "structural": lambda model: model.log_likelihood(pl.DataFrame(SALES)),
    "panel": lambda model: model.log_likelihood(pl.DataFrame(VISITS)),
    "event-log": lambda model: model.log_likelihood(pl.DataFrame(DIARY)),
    "calendar": lambda model: model.log_likelihood(pl.DataFrame(HOURS)),
    "database": lambda model: model.predict_proba(
        bn.Facts({name: pl.DataFrame(table) for name, table in SHOP.items()})
    ).drop("order_id"),
    "influence-diagram": lambda model: model.solve().policy["Test"].utilities,
    "additive": lambda model: model.log_likelihood(pl.DataFrame(PATIENTS)),
    "learned": lambda model: model.log_likelihood(pl.DataFrame(PATIENTS)),
    "ranges": lambda model: model.predict_interval(pl.DataFrame(DOSES), "response", 0.9),
    "tree-gaps": lambda model: model.predict_proba(pl.DataFrame({"dose": [None, "never", "2"]})),
    "kalman-dated": lambda model: model.smooth({"x": [1.0, None, 4.0, 2.0], "day": DAYS}).means,
    "network": lambda model: marginals(model, {"age": 61.5, "income": None, "softmax": "b"}),
    "markov-network": lambda model: marginals(model, {"a": True}),
    "dynamic-network": lambda model: model.smooth({"seen": ["yes", None, "no"]})["rain"],
    "hmm-categorical": lambda model: model.smooth(["x", None, "y"]).probabilities,
    "hmm-gaussian": smoothed,
    "hmm-mixture": smoothed,
    "hmm-poisson": smoothed,
    "linear-gaussian": lambda model: model.smooth(READINGS).means,
    "decision-tree": lambda model: model.predict_proba(pl.DataFrame({"age": [30.0, None, 70.0]})),
    "program": lambda model: model.predict_proba(
        bn.Facts({name: pl.DataFrame(table) for name, table in FACTS.items()})
    ).drop("id"),
}


def holds(now, then):
    """Whether everything that was saved is still there."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return type(now) is type(then) and now == then


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_model_opens(path, tmp_path):
    model = bn.load(path)
    recorded = json.loads(path.with_name("answers.json").read_text())[path.stem]
    assert np.ravel(QUESTIONS[path.stem](model)) == pytest.approx(recorded, rel=1e-9)

    model.save(tmp_path / "again.json")
    again, saved = (json.loads(p.read_bytes()) for p in (tmp_path / "again.json", path))
    assert f"v{saved.pop('version')}" == path.parent.name
    assert again["version"] == FORMAT_VERSION
    assert holds(again, saved)


def test_each_kind_is_pinned_in_the_current_version():
    current = [path for path in SAVED if path.parent.name == f"v{FORMAT_VERSION}"]
    assert {json.loads(path.read_bytes())["kind"] for path in current} == set(storage._KINDS)
