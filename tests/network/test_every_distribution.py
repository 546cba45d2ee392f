"""Every kind of distribution in every verb, against its full table and the full joint."""

import pickle
from itertools import product

import numpy as np
import polars as pl
import pytest
from oracles import full_joint
from toy_distributions import Binomial, Shifted

import beliefnet as bn
from beliefnet.core.protocols import Generative, RowModel

RNG = np.random.default_rng(0)
AB = ["a", "b"]


def rows(*shape):
    return RNG.dirichlet(np.full(shape[-1], 3.0), shape[:-1])


TESTS = [{"test": "a", "cases": [[0]]}, rows(3), {"test": "b", "cases": [[1]]}, rows(3), rows(3)]
KINDS = {
    "table": bn.Table("y", range(3), rows(3, 2, 3), AB),
    "noisy-or": bn.NoisyOr("y", range(2), [[0, 0.3, 0.6], 0.7], AB, 0.1),
    "noisy-max": bn.NoisyMax("y", range(3), [rows(3, 3), [[1, 0, 0], rows(3)]], AB, rows(3)),
    "sum": bn.Deterministic("y", range(3), "sum", AB),
    "outcomes": bn.Deterministic("y", range(3), [[0, 2], [1, 0], [2, 1]], AB),
    "softmax": bn.Softmax("y", range(3), [RNG.normal(size=(n, 3)) for n in (3, 2)], AB),
    "tree": bn.TreeTable("y", range(3), TESTS, AB),
    "toy with scores": Binomial("y", range(3), RNG.normal(size=(3, 2)), AB),
    "toy with counts": Shifted("y", range(3), rows(3), ["a"]),
}
ROOTS = [bn.Table("a", range(3), [0.3, 0.45, 0.25]), bn.Table("b", range(2), rows(3, 2), ["a"])]
SENSOR = np.array([[0.85, 0.15], [0.3, 0.7], [0.1, 0.9]])


@pytest.fixture(params=KINDS.values(), ids=KINDS)
def net(request):
    y = request.param
    return bn.Network([*ROOTS, y, bn.Table("z", range(2), SENSOR[: len(y.states)], ["y"])])


def normalised(array):
    return array / array.sum()


def given_row(joint, row):
    """The joint, with zero where it disagrees with a row that has None for a gap."""
    agrees = np.zeros_like(joint)
    agrees[tuple(slice(None) if code is None else code for code in row)] = 1
    return joint * agrees


def log_likelihood(net, table):
    joint = full_joint(net)
    counted = table.group_by(net.variables).len().rows()
    return sum(n * np.log(given_row(joint, row).sum()) for *row, n in counted)


def test_questions_about_one_case(net):
    joint = full_joint(net)[..., 1]
    for method in ("auto", "variable-elimination", "enumeration"):
        answer = net.query("a", {"z": 1}, method=method)
        assert list(answer["a"].values()) == pytest.approx(normalised(joint.sum((1, 2))))
        assert answer.log_evidence == pytest.approx(np.log(joint.sum()))
    for method in ("likelihood-weighting", "gibbs"):
        answer = net.query("a", {"z": 1}, method=method, samples=2e4)
        assert list(answer["a"].values()) == pytest.approx(normalised(joint.sum((1, 2))), abs=0.03)
    assert net.joint(["a", "y"], {"z": 1}).probabilities == pytest.approx(normalised(joint.sum(1)))
    best = np.unravel_index(joint.argmax(), joint.shape)
    assert tuple(net.most_probable({"z": 1}).assignment[name] for name in "aby") == best
    assert net.query("z", do={"y": 1})["z"][1] == pytest.approx(0.7)
    assert net.plan("a", {"z": 1}).fits


def test_questions_about_rows(net, blank):
    assert isinstance(net, RowModel)
    table, joint = blank(net.sample(30), 0.4), full_joint(net)
    masses = [given_row(joint, row) for row in table.rows()]
    assert net.log_likelihood(table) == pytest.approx([np.log(mass.sum()) for mass in masses])
    best = [np.unravel_index(mass.argmax(), mass.shape) for mass in masses]
    assert net.impute(table).rows() == best
    others = [given_row(joint, (a, b, None, z)).sum((0, 1, 3)) for a, b, _, z in table.rows()]
    wanted = np.array([normalised(mass) for mass in others])
    assert net.predict_proba(table, "y").to_numpy() == pytest.approx(wanted)
    assert net.predict(table, "y")["y"].to_list() == wanted.argmax(axis=1).tolist()


@pytest.mark.parametrize("z", [None, 1])
def test_samples(net, z):
    assert isinstance(net, Generative)
    given = None if z is None else {"z": z}
    drawn = net.sample(20_000, given=given)
    assert pl.concat(net.sample_tables(20_000, given=given)).equals(drawn)
    wanted = normalised(given_row(full_joint(net), (None, None, None, z)))
    found = np.zeros_like(wanted)
    np.add.at(found, tuple(drawn.to_numpy().T), 1 / len(drawn))
    assert found == pytest.approx(wanted, abs=0.012)
    assert not found[wanted == 0].any()


def test_advice(net):
    joint = full_joint(net)
    az = joint.sum((1, 2))
    assert dict(net.recommend("a", {"z": 1})) == pytest.approx(
        dict(enumerate(az[:, 1] / az.sum(1)))
    )
    bits = (az * np.log2(az / np.outer(az.sum(1), az.sum(0)))).sum()
    assert net.next_questions("a")["z"] == pytest.approx(bits)
    plain = net.replace(bn.Table("y", net.states("y"), net.table("y"), net.parents("y")))
    found, wanted = (model.explain("a", {"z": 1}, state=0, top=None) for model in (net, plain))
    assert found.probability == pytest.approx(normalised(az[:, 1])[0])
    slopes = [{str(s): s.slope for s in why.sensitivities} for why in (found, wanted)]
    assert slopes[0] == pytest.approx(slopes[1])


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_fits_reach_one_peak_of_the_enumerated_likelihood(net, blank, gaps):
    table = blank(net.sample(1500), gaps)
    fits = [net.fit(table, method=method, tol=1e-11) for method in ("auto", "gradient")]
    for fitted in fits:
        assert fitted.distribution("y").kind == net.distribution("y").kind
        found = log_likelihood(fitted, table)
        assert fitted.report.details["log_likelihood"] == pytest.approx(found)
        assert found > log_likelihood(net, table)
    assert full_joint(fits[0]) == pytest.approx(full_joint(fits[1]), abs=2e-4)


def test_updates_follow_the_rows(net, blank):
    table = blank(net.sample(3000), 0.2)
    updated = net.fit(table[:1500]).update(table[1500:])
    # What the first rows left unobserved is not revisited, so they agree within sampling error.
    assert full_joint(updated) == pytest.approx(full_joint(net.fit(table)), abs=0.01)
    odd = net.sample(40, given={"y": 1})
    for adapted in (net.personalise(odd), net.update(odd, decay=0.5)):
        assert log_likelihood(adapted, odd) > log_likelihood(net, odd)


def test_hidden_variables_and_declared_gaps(net, blank):
    table = blank(net.sample(300), 0.2)
    fitted = net.with_hidden("h", 2, AB).fit(table, missing={"y": "y"}, restarts=2, max_iter=20)
    assert fitted.log_likelihood(table).sum() == pytest.approx(
        fitted.report.details["log_likelihood"]
    )


def test_it_is_described_saved_and_renamed(net, tmp_path):
    fitted = net.fit(net.sample(100))
    assert "y" in fitted.describe("y") and "free parameters" in str(fitted)
    fitted.save(tmp_path / "net.json")
    for twin in (bn.load(tmp_path / "net.json"), pickle.loads(pickle.dumps(fitted))):
        assert twin == fitted and (full_joint(twin) == full_joint(fitted)).all()
    names = {name: name.upper() for name in net.variables}
    renamed = bn.Network(item.renamed(names) for item in net.distributions)
    assert renamed.query("A", {"Z": 1})["A"] == net.query("a", {"z": 1})["a"]


def test_a_tree_too_wide_for_a_full_table_is_fitted_through_its_chain():
    roots = [bn.Table(f"x{i}", range(2), [0.5, 0.5]) for i in range(30)]
    names = [root.name for root in roots]
    nodes = [{"test": "x0", "cases": [[0]]}, rows(2), {"test": "x9", "cases": [[1]]}, *rows(2, 2)]
    net = bn.Network([*roots, bn.TreeTable("y", range(2), nodes, names)])
    table = net.sample(500)
    leaves = net.fit(table, prior=0).distribution("y").probabilities
    parts = [table.filter(x0=0), *(table.filter(x0=a, x9=b) for a, b in product([1], [1, 0]))]
    assert leaves[:, 1] == pytest.approx([part["y"].mean() for part in parts])
