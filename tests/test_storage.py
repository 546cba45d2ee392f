"""Our own files: whole, damaged, foreign or from the future."""

import json

import pytest
from mixed_examples import clinic

import beliefnet as bn


@pytest.fixture
def path(tmp_path):
    age = bn.Variable("age", ["young", "old"], edges=[40], title="Age", position=(1, 2))
    model = bn.Network(
        [
            bn.Table.from_counts("age", age, [3, 1]),
            bn.NoisyOr("ill", [False, True], [0.5], ["age"], 0.1),
            bn.Deterministic("beds", [0, 1], [0, 1], ["ill"]),
        ]
    )
    model.with_report(bn.Report("em", 3, -1.5, trace=(-2.0, -1.5))).save(tmp_path / "a.json")
    return tmp_path / "a.json"


def test_types_bins_counts_and_the_report_survive(path):
    model = bn.load(path)
    assert repr([model.states("ill"), model.states("beds")]) == "[(False, True), (0, 1)]"
    assert model.variable("age").code(55) == 1
    assert model.distribution("age").counts.tolist() == [3, 1]
    assert model.report == bn.Report("em", 3, -1.5, trace=(-2.0, -1.5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "format version 3.*upgrade"),
        ({"version": "1"}, 'expected a "version"'),
        ({"format": "other"}, "not a beliefnet model"),
        ({"kind": "netwrok"}, "did you mean 'network'"),
        ({"kind": "markov-network"}, "'factors' is missing"),
        ({"variables": 3}, "damaged"),
        ({"name": []}, "name"),
        ({"report": {"method": "em", "trace": [], "notes": [], "objective": "x"}}, "damaged"),
    ],
)
def test_refusals(change, message, path):
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(bn.FormatError, match=rf"a\.json: .*{message}"):
        bn.load(path)


@pytest.mark.parametrize("data", [b"", b"[]", b'{"a":\n', b"\xff\xff\xff", b"[" * 200_000], ids=len)
def test_what_is_not_a_document(data, path):
    path.write_bytes(data)
    with pytest.raises(bn.FormatError):
        bn.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"log_sd": {"bias"', '"log_sd": {"bais"', "in the variable 'dose': the field 'bias' is"),
        ("[-1.0, 0.0, 0.0, 10.0,", "[-1.0, 0.0, 0.0, 50.0,", "variable 'dose': a scale must rise"),
        ('"low": null', '"low": "x"', "variable 'dose': a scale's low and high"),
        ("[0.0, 10.0, 40.0]}", "[0.0, 10.0]}", "'dose' on 'course' have 4 rows, not 3"),
        ('"sd": [10.0]', '"sd": [-1]', "deviation of 'age'.*negative"),
    ],
)
def test_a_damaged_node_is_named(old, new, message, path):
    clinic().save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(bn.FormatError, match=message):
        bn.load(path)


def every_kind():
    coin, rows = bn.Table("a", [0, 1], [0.5, 0.5]), [[0.9, 0.1], [0.2, 0.8]]
    step, table = bn.Table("a", [0, 1], rows, "a[t-1]"), {"x": [1.5, 9.5] * 20, "y": [0, 1] * 20}
    text = "If {task(t), doc(d), role(d, r, t)} then r.id Qinf (Mean) d.folder"
    return {
        "numbers": lambda: bn.Network(clinic().distributions[:4]),
        "markov-network": lambda: bn.MarkovNetwork([coin.variable], [bn.Factor(["a"], [1, 2])]),
        "dynamic-network": lambda: bn.DynamicNetwork([coin], [step]),
        "hmm": lambda: bn.HMM([0.5, 0.5], rows, bn.Gaussian([0, 1], [1, 1])),
        "linear-gaussian": lambda: bn.LinearGaussian(
            transition=[[1]], process_noise=[[1]], observation=[[1]], observation_noise=[[1]],
            initial_mean=[0], initial_covariance=[[1]],
        ),
        "decision-tree": lambda: bn.DecisionTree.learn(table, "y"),
        "program": lambda: bn.Program.parse(text).fit(bn.examples.folders()),
    }  # fmt: skip


@pytest.mark.parametrize("kind", ["network", *every_kind()])
def test_any_field_of_the_wrong_type_is_refused_or_harmless(kind, path):
    if kind != "network":
        every_kind()[kind]().save(path)
    document, refused = json.loads(path.read_text()), []

    def places(node):
        keys = list(node) if isinstance(node, dict) else range(len(node))
        whole = kind == "numbers" and node is document["variables"]
        for key in keys if isinstance(node, dict) or kind == "network" or whole else keys[:1]:
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    for node, key in list(places(document)):
        kept = node[key]
        for node[key] in (None, "x", "\ud800", -1, 10**400, float("nan"), [], [[1]], {}):
            path.write_text(json.dumps(document))
            try:
                model = bn.load(path)
            except (bn.FormatError, bn.TooLarge):
                refused.append(True)
            else:
                refused.append(False)
                assert str(model)
                model.save(path.with_suffix(".json.gz"))
        node[key] = kept
    assert sum(refused) > len(refused) / 2
