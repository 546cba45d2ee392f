"""A kind of distribution from outside the package is one class."""

import numpy as np
import pytest
from toy_distributions import Binomial, Shifted

import beliefnet as bn


def network(log_odds=(-1.0, 1.5), shifts=(0.7, 0.2, 0.1)):
    return bn.Network(
        [
            bn.Table("skill", ["low", "high"], [0.4, 0.6]),
            Binomial("hits", range(3), log_odds, ["skill"]),
            Shifted("noted", range(3), shifts, ["hits"]),
        ]
    )


def test_counts_give_the_textbook_estimates():
    rows = network().sample(2000)
    fitted = network((0, 0), [1 / 3] * 3).fit(rows, prior=0)
    rate = rows.filter(skill="high")["hits"].mean() / 2
    assert fitted.distribution("hits").numbers[1] == pytest.approx(np.log(rate / (1 - rate)))
    shifts = np.bincount((rows["noted"] - rows["hits"]).to_numpy() % 3) / len(rows)
    assert fitted.distribution("noted").numbers == pytest.approx(shifts)
    assert fitted.free_parameters == 1 + 2 + 2


def test_em_and_gradient_ascent_reach_the_same_peak_with_gaps(blank):
    rows, start = blank(network().sample(5000), 0.3), network((0, 0), [1 / 3] * 3)
    by_em, by_gradient = (start.fit(rows, method=m, tol=1e-12) for m in ("em", "gradient"))
    for name in ("hits", "noted"):
        found = by_em.distribution(name).numbers
        assert found == pytest.approx(by_gradient.distribution(name).numbers, abs=1e-4)
        assert found == pytest.approx(network().distribution(name).numbers, abs=0.1)


def test_an_update_is_close_to_a_fit_to_all_the_rows(tmp_path):
    rows = network().sample(4000)
    network().fit(rows[:2000]).save(tmp_path / "half.json")
    updated, whole = bn.load(tmp_path / "half.json").update(rows[2000:]), network().fit(rows)
    for name in ("hits", "noted"):
        wanted = whole.distribution(name).numbers
        assert updated.distribution(name).numbers == pytest.approx(wanted, abs=2e-3)


def test_it_is_queried_saved_and_loaded(tmp_path):
    network().save(tmp_path / "toy.json")
    loaded = bn.load(tmp_path / "toy.json")
    assert loaded == network() != network((0, 0))
    assert type(loaded.distribution("hits")) is Binomial
    both = loaded.query("hits", {"skill": "high"})["hits"][2]
    assert both == pytest.approx((1 + np.exp(-1.5)) ** -2)


def test_a_table_that_is_no_distribution_is_refused():
    with pytest.raises(bn.ModelError, match="rows that sum to 1"):
        network(shifts=(0.7, 0.2, 0.2))
    with pytest.raises(bn.ModelError, match=r"needs the shape \(2, 3\)"):
        network(log_odds=(0, 0, 0))


def test_a_kind_has_one_class():
    with pytest.raises(bn.ModelError, match="already belongs to Table"):
        type("Rival", (bn.Distribution,), {"kind": "table"})
    nameless = type("Nameless", (bn.Distribution,), {"dense": None})
    with pytest.raises(bn.ModelError, match="needs a `kind`"):
        nameless("a", [0, 1])


def test_a_tree_is_renamed_with_its_tests():
    tree = bn.TreeTable("b", [0, 1], [{"test": "a", "cases": [[0]]}, [1, 0], [0, 1]], ["a"])
    renamed = tree.renamed({"a": "x", "b": "y"})
    net = bn.Network([bn.Table("x", [0, 1], [0.3, 0.7]), renamed])
    assert net.query("y")["y"][1] == pytest.approx(0.7)
    assert bn.Distribution.from_dict(renamed.to_dict()) == renamed
