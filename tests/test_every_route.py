"""The same data gives the same answer, whatever the model and however the data reaches it."""

import csv
import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

import beliefnet as bn
from beliefnet.server import create_app

pytestmark = pytest.mark.slow

# Labels that an encoder might merge, reorder or take for something else.
LABELS = [
    ["s1", "s2", "s10"],
    ["stationG_lnX_stN", "stationU_lnH_stL", "stationA_lnA_stA"],
    ["café", "男", 'a "b", c'],
    [0, 1, 2],
    [-3, 7, 40_000],
    [0.5, 1, 2.25],
]
CHANCES = np.array([[0.6, 0.3, 0.1], [0.1, 0.2, 0.7], [0.3, 0.4, 0.3]])


@st.composite
def tables(draw):
    """The states, and columns of them and of numbers. Long ones take other paths than short."""
    states = draw(st.sampled_from(LABELS))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    rows = draw(st.sampled_from([9, 60]))
    a = np.append([0, 1, 2], rng.integers(3, size=rows - 3))
    b = np.where(rng.random(rows) < 0.8, a, rng.integers(3, size=rows))
    b[:3] = a[:3]
    x = (a + rng.normal(size=rows)).round(2) + 0.001
    columns = {"a": [states[i] for i in a], "b": [states[i] for i in b], "x": x.tolist()}
    for row in range(3, rows):
        if rng.random() < 0.4:
            columns[rng.choice(list(columns))][row] = None
    return states, columns


def spelled(columns, gap):
    return {name: [gap if v is None else v for v in column] for name, column in columns.items()}


def records(columns):
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def masked(column):
    """What lies under the mask is a real value, so that ignoring the mask shows."""
    values = [column[0] if v is None else v for v in column]
    return np.ma.array(values, mask=[v is None for v in column])


@contextmanager
def routes(columns):
    """The table in every form that users have it in."""
    polars = pl.DataFrame(columns, strict=False)
    labels = [name for name in columns if name != "x"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        polars.write_parquet(folder / "t.parquet")
        polars.write_ndjson(folder / "t.jsonl")
        with (folder / "t.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([columns, *zip(*spelled(columns, "?").values())])
        yield {
            "polars": polars,
            "lazy": polars.lazy(),
            "arrow": pa.table(columns),
            "pandas": pd.DataFrame(columns),
            "pandas objects": pd.DataFrame(spelled(columns, np.nan), dtype=object),
            "pandas with NA": pd.DataFrame(columns).convert_dtypes(),
            "pandas with ?": pd.DataFrame(spelled(columns, "?"), dtype=object),
            "pandas categories": pd.DataFrame(columns).astype(dict.fromkeys(labels, "category")),
            "dict": columns,
            "dict with ?": spelled(columns, "?"),
            "masked": {name: masked(column) for name, column in columns.items()},
            "records": records(columns),
            "sparse records": [
                {name: v for name, v in row.items() if v is not None} for row in records(columns)
            ],
            "source": bn.Source(polars),
            **{name: folder / f"t.{name}" for name in ("csv", "parquet", "jsonl")},
        }


def agree(answer, forms, expected=None):
    """Every form gives the `expected` answer, or else the same as the first."""
    for name, form in forms.items():
        found = np.asarray(answer(form), float)
        expected = found if expected is None else expected
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-12, err_msg=name)


def disguised(columns):
    """With names in another letter case, and a column that the model does not know."""
    return {name.upper(): column for name, column in columns.items()} | {"extra": columns["a"]}


def likelihoods(states, column):
    """For each row, which states its value allows."""
    return np.array([[value in (None, state) for state in states] for value in column], float)


def forward(start, transition, emitted):
    """The textbook's log-likelihood of a chain."""
    belief, total = np.array(start), 0.0
    for likelihood in emitted:
        belief = belief * likelihood
        total += np.log(belief.sum())
        belief = belief / belief.sum() @ transition
    return total


def network(states):
    return bn.Network([bn.Table("a", states, CHANCES[0]), bn.Table("b", states, CHANCES, ["a"])])


def online(model, steps):
    follower = model.online()
    for step in steps:
        follower.update(step)
    return follower.log_likelihood


def as_series(column):
    """One column in every form that a model of time takes without names."""
    return {
        "list": column,
        "list with ?": ["?" if v is None else v for v in column],
        "list with NaN": [np.nan if v is None else v for v in column],
        "objects": np.array(column, object),
        "masked array": masked(column),
        "pandas series": pd.Series(column),
        "polars series": pl.Series(column, strict=False),
    }


@settings(max_examples=18)
@given(tables(), st.booleans())
def test_a_network_answers(table, disguise):
    states, columns = table
    net = network(states)
    joint = CHANCES[0][:, None] * CHANCES
    a, b = (likelihoods(states, columns[name]) for name in "ab")
    posterior = b @ joint.T
    posterior /= posterior.sum(axis=1, keepdims=True)
    columns = disguised(columns) if disguise else columns
    with routes(columns) as forms:
        agree(net.log_likelihood, forms, np.log(np.einsum("ri,ij,rj->r", a, joint, b)))
        agree(lambda form: net.predict_proba(form, "a"), forms, posterior)
    client = TestClient(create_app(net), "http://127.0.0.1")

    def over_http(rows):
        answer = client.post("/api/predict", json={"rows": rows, "targets": ["a"]}).json()
        return [list(row.values()) for row in answer["rows"]]

    rows = {"null": records(columns), "?": records(spelled(columns, "?"))}
    agree(over_http, json.loads(json.dumps(rows)), posterior)


@settings(max_examples=12)
@given(tables())
@pytest.mark.parametrize(
    "learn",
    [
        lambda form, states: network(states).fit(form),
        lambda form, states: bn.learn(form, bins=2),
        lambda form, states: bn.DecisionTree.learn(form, "b"),
    ],
    ids=["fit", "learn", "tree"],
)
def test_row_models_learn(learn, table):
    states, columns = table
    with routes(columns) as forms:
        del forms["pandas categories"]  # which declare another order of the states
        agree(lambda form: learn(form, states).log_likelihood(columns), forms)
        agree(learn(columns, states).log_likelihood, forms)


@settings(max_examples=18)
@given(tables())
def test_an_hmm_of_symbols(table):
    states, columns = table
    hmm = bn.HMM(CHANCES[0], CHANCES, bn.Categorical(CHANCES[::-1], states))
    expected = forward(CHANCES[0], CHANCES, likelihoods(states, columns["a"]) @ CHANCES[::-1].T)
    with routes(disguised(columns)) as forms:
        agree(lambda form: hmm.log_likelihood(form, columns="a"), forms, expected)
    agree(hmm.log_likelihood, as_series(columns["a"]), expected)
    agree(lambda form: online(hmm, form), as_series(columns["a"]), expected)


@settings(max_examples=6)
@given(tables())
def test_an_hmm_learns_the_same_symbols_as_a_network(table):
    states, columns = table
    with routes(columns) as forms:
        del forms["pandas categories"]
        for name, form in (forms | as_series(columns["a"])).items():
            options = {"columns": "a"} if name in forms else {}
            hmm = bn.HMM.learn(form, 1, emission="categorical", **options)
            assert hmm.emission.variables[0].states == bn.learn(columns).states("a"), name
            assert set(hmm.emission.variables[0].states) == set(states), name


@settings(max_examples=6)
@given(tables())
@pytest.mark.parametrize(
    "model",
    [
        bn.HMM(CHANCES[0], CHANCES, bn.Gaussian([0, 1, 2], [1, 1, 1])),
        bn.LinearGaussian.local_level(),
    ],
    ids=["hmm", "kalman"],
)
def test_models_of_numbers(model, table):
    _, columns = table
    expected = model.log_likelihood(np.array(columns["x"], float))
    with routes(disguised(columns)) as forms:
        agree(lambda form: model.log_likelihood(form, columns="x"), forms, expected)
    agree(model.log_likelihood, as_series(columns["x"]), expected)
    agree(lambda form: online(model, form), as_series(columns["x"]), expected)


@settings(max_examples=18)
@given(tables(), st.booleans())
def test_a_dynamic_network(table, disguise):
    states, columns = table
    first, sensor = network(states).distributions
    dbn = bn.DynamicNetwork([first], [bn.Table("a", states, CHANCES, ["a[t-1]"]), sensor])
    a, b = (likelihoods(states, columns[name]) for name in "ab")
    expected = forward(CHANCES[0], CHANCES, a * (b @ CHANCES.T))
    with routes(disguised(columns) if disguise else columns) as forms:
        agree(dbn.log_likelihood, forms, expected)
        steps = {name: forms[name] for name in ("records", "sparse records")}
        steps["records with ?"] = records(forms["dict with ?"])
        steps["pandas rows"] = [row for _, row in forms["pandas objects"].iterrows()]
        agree(lambda form: online(dbn, form), steps, expected)


@settings(max_examples=12)
@given(tables())
def test_a_program(table):
    _, columns = table
    columns = {"id": list(range(len(columns["a"]) + 1))} | {
        "a": [*columns["a"], columns["a"][0]],
        "b": [*columns["b"], None],
    }
    prior = bn.Program.parse("If {thing(t)} then t.a Qinf t.b")
    fitted = prior.fit(bn.Facts({"thing": pl.DataFrame(columns, strict=False)}))

    def answers(program, form):
        found = bn.read_table(program.predict_proba(bn.Facts({"thing": form})))
        return found.drop("id").to_numpy()

    with routes(columns) as forms:
        agree(lambda form: answers(fitted, form), forms)
        del forms["pandas categories"]
        agree(lambda form: answers(prior.fit(bn.Facts({"thing": form})), form), forms)
