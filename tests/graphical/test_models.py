"""Models are valid from construction, immutable, and saved whole."""

from itertools import product

import numpy as np
import pytest

import beliefnet as bn
from beliefnet.core import files

NO_YES = ["no", "yes"]
ROWS = [[0.9, 0.1], [0.2, 0.8]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: [bn.Table("A", NO_YES, ROWS, ["B"]), bn.Table("B", NO_YES, ROWS, ["A"])],
            "A -> B -> A",
        ),
        (lambda: [bn.Table("A", NO_YES, ROWS, ["A"])], "A -> A"),
        (lambda: [bn.Table("A", NO_YES, ROWS)], "'A' has shape"),
        (lambda: [bn.Table("A", [1], [1]), bn.Table("B", NO_YES, ROWS, ["A"])], "'B' has shape"),
        (
            lambda: [bn.Table("B", NO_YES, [[1, 0], [0.3, 0.4]], ["A"])],
            r"row \[1\] .* 'B' sums to 0.7",
        ),
        (lambda: [bn.Table("A", NO_YES, [1.5, -0.5])], "'A' holds the negative"),
        (lambda: [bn.Table("A", NO_YES, [np.nan, 1])], "'A' holds a value that is not finite"),
        (lambda: [bn.Table("A", [1, "1"], [0.5, 0.5])], "'A' has the state '1' twice"),
        (lambda: [bn.Table("A", [1], [1])] * 2, "'A' appears twice"),
        (lambda: [bn.Table("Rain", [1], [1]), bn.Table("B", [1], [[1]], ["rain"])], "mean 'Rain'"),
    ],
)
def test_an_invalid_model_is_refused_by_name(build, message):
    with pytest.raises(bn.ModelError, match=message):
        bn.Network(build())


def test_a_model_cannot_be_changed():
    source = np.array([0.8, 0.2])
    net = bn.Network([bn.Table("A", NO_YES, source)])
    source[0] = 0
    assert net.table("A").tolist() == [0.8, 0.2]
    with pytest.raises(ValueError, match="read-only"):
        net.table("A")[0] = 1
    with pytest.raises(AttributeError, match="immutable"):
        net.variables = ()


def test_json_keeps_types_bins_counts_and_compact_forms(tmp_path):
    age = bn.Variable("âge", ("low", "high"), edges=(40.5,), learned=True, title="Age")
    net = bn.Network(
        [
            bn.Table.from_counts("âge", age, [1, 2]),
            bn.Table("flag", [False, True], [0.3333, 0.6666]),
            bn.NoisyOr("or", [0, 1], [0.3, [0.1, 0.2]], ["âge", "flag"], 0.05),
            bn.Deterministic("kind", ["1", "x"], ["x", "1"], ["or"]),
        ]
    )
    net.save(tmp_path / "net.json.gz")
    loaded = bn.load(tmp_path / "net.json.gz")
    assert loaded == net
    assert [type(states[0]) for states in loaded.all_states] == [str, bool, int, str]
    assert loaded.distribution("âge").counts.tolist() == [1, 2]
    assert loaded.query("âge", {"âge": 40.5})["âge"]["high"] == 1


def test_noisy_max_is_the_highest_of_independent_levels():
    rng = np.random.default_rng(0)
    effects, leak = [rng.dirichlet([1] * 3, size) for size in (2, 4)], rng.dirichlet([1] * 3)
    roots = [bn.Table(name, range(size), [1 / size] * size) for name, size in (("a", 2), ("b", 4))]
    net = bn.Network([*roots, bn.NoisyMax("y", range(3), effects, ["a", "b"], leak)])
    expected = np.zeros((2, 4, 3))
    for a, b, i, j, k in product(range(2), range(4), *[range(3)] * 3):
        expected[a, b, max(i, j, k)] += effects[0][a, i] * effects[1][b, j] * leak[k]
    assert net.table("y") == pytest.approx(expected)
    assert net.joint(["a", "b", "y"]).probabilities == pytest.approx(expected / 8)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("or", any),
        ("and", all),
        ("xor", lambda x: sum(x) % 2),
        ("max", max),
        ("min", min),
        ("sum", sum),
    ],
)
def test_deterministic_functions(name, function):
    states = range(4 if name == "sum" else 2)
    roots = [bn.Table(root, [0, 1], [0.5, 0.5]) for root in "abc"]
    net = bn.Network([*roots, bn.Deterministic("y", states, name, list("abc"))])
    for values in product([0, 1], repeat=3):
        assert net.query("y", dict(zip("abc", values)))["y"][int(function(values))] == 1


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), files.replacing(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.txt", "old")]


def test_a_markov_network_keeps_factors_that_come_from_a_generator():
    variables = (bn.Variable(name, [0, 1]) for name in "ab")
    model = bn.MarkovNetwork(variables, (bn.Factor([name], [1, 3]) for name in "ab"))
    assert model.query("b")["b"] == pytest.approx({0: 0.25, 1: 0.75})


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: bn.Network(bn.Table("a", [0, 1], [0.5, 0.5])), "as a list"),
        (lambda: bn.MarkovNetwork(["a"], []), "over Variables, not 'a'"),
        (lambda: bn.MarkovNetwork([bn.Variable("a", [0, 1])], [[1, 3]]), "made of Factors"),
        (lambda: bn.NoisyOr("f", [0, 1], 0.3, ["a", "b"]), "an effect for each parent"),
    ],
)
def test_parts_of_the_wrong_kind_are_named(build, words):
    with pytest.raises(bn.ModelError, match=words):
        build()
