"""`query`, `show` and `demo`."""

import json
import subprocess
import sys

import pytest

import beliefnet as bn

CALLS = ["--given", "JohnCalls=yes", "--given", "MaryCalls=yes"]


@pytest.fixture
def model(tmp_path):
    bn.examples.burglary().save(tmp_path / "burglary.json")
    return tmp_path / "burglary.json"


@pytest.fixture
def ask(cli, model):
    return lambda *arguments: json.loads(cli("query", model, *arguments, "--json").out)


def test_marginals(cli, model, ask):
    assert "0.284172" in cli("query", model, "Burglary", *CALLS).out
    answer = ask("Burglary", *CALLS)
    assert answer["marginals"]["Burglary"]["yes"] == pytest.approx(0.284172, abs=1e-6)
    assert answer["exact"] is True
    assert ask("--do", "Alarm=yes")["marginals"]["Burglary"]["yes"] == pytest.approx(0.001)
    weighted = ask("--likelihood", "Burglary=1,999")
    assert weighted["marginals"]["Burglary"]["yes"] == pytest.approx(0.5)
    either = ask("--given", "Alarm=yes", "--given", "Alarm=no")
    assert either["log_evidence"] == pytest.approx(0)
    assert "APPROXIMATE" in cli("query", model, "--method", "gibbs", "--samples", 500).out


def test_other_questions(cli, model, ask):
    best = ask("--most-probable", *CALLS)["assignment"]
    assert best == {"Burglary": "no", "Earthquake": "no", "Alarm": "yes"}
    joint = ask("Burglary", "Earthquake", "--joint")["joint"]
    assert joint[-1] == {"states": ["yes", "yes"], "probability": pytest.approx(2e-6)}
    assert ask("Burglary", "--blanket")["markov_blanket"] == {"Burglary": ["Earthquake", "Alarm"]}
    assert ask("Burglary", "--separated-from", "Earthquake")["d_separated"]
    assert not ask("Burglary", "--separated-from", "Earthquake", "--given", "Alarm")["d_separated"]
    assert ask("--plan")["widest"] == 3
    assert "1.197e-06" in cli("query", model, "Burglary", *CALLS, "--working").out
    messages = ask("--working", "--method", "belief-propagation")["messages"]
    assert messages["pi"]["Burglary -> Alarm"]["yes"] == pytest.approx(0.001)


def test_labels_may_hold_equals_signs_and_numbers_may_be_raw(cli, tmp_path):
    age = bn.Variable("age", ("young", "old"), edges=(40,))
    tables = [
        bn.Table("age", age, [0.5, 0.5]),
        bn.Table("a=b", ["<=50K", ">50K"], [[0.9, 0.1], [0.3, 0.7]], ["age"]),
    ]
    bn.Network(tables).save(tmp_path / "m.json")
    assert "0.750000" in cli("query", tmp_path / "m.json", "age", "--given", "a=b=<=50K").out
    assert "0.700000" in cli("query", tmp_path / "m.json", "a=b", "--given", "age=41.5").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Burglery"], "did you mean 'Burglary'"),
        (["--given", "Alarm"], "NAME=VALUE"),
        (["--given", "Alarm=maybe"], "'no', 'yes'"),
        (["--likelihood", "Alarm=1,x"], "must be numbers"),
        (["--method", "gibs"], "did you mean 'gibbs'"),
        (["--memory", "lots"], "such as 500MB"),
        (["--do", "Alarm=yes", "--given", "Alarm=no"], "probability zero"),
    ],
)
def test_a_mistake_gets_one_message(cli, model, arguments, message):
    outcome = cli("query", model, *arguments)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert message in outcome.err


def test_show(cli, model):
    assert "Burglary, Earthquake" in cli("show", model).out
    assert "0.94" in cli("show", model, "Alarm").out


def test_demo(cli, tmp_path):
    outcome = cli("demo", "-o", tmp_path / "demo.json")
    assert outcome.status == 0
    assert "90% from" in outcome.out
    learned = bn.load(tmp_path / "demo.json").query("renovated", {"age": 50})["renovated"]
    assert learned[True] == pytest.approx(0.5, abs=0.05)  # as the table was drawn


def test_a_query_loads_no_table_library_and_an_import_loads_nothing(model):
    script = (
        "import sys, beliefnet; assert 'numpy' not in sys.modules\n"
        "from beliefnet.cli.main import run; assert run(['query', sys.argv[1]]) == 0\n"
        "assert not {'polars', 'pandas', 'lark', 'scipy.optimize'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, model], check=False).returncode == 0
