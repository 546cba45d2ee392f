"""Advice on networks with numbers or wide additive nodes, against algebra and simulation."""

import json

import numpy as np
import pytest
from mixed_examples import body, clinic
from scipy import special, stats

import beliefnet as bn
from beliefnet.graphical.additive import Column

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def net():
    return clinic()


@pytest.fixture(scope="module")
def simulated():
    """The clinic's equations, written out by hand."""
    random, rows = np.random.default_rng(1), 1_000_000
    ward = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    age = random.normal(np.array([45, 55, 60])[ward], 10)
    mean = 0.2 + (age - 50) * np.where(age < 50, 0.035, 0.005) + np.array([0, 0.5, -0.4])[ward]
    z = random.normal(mean, np.exp(np.array([-0.2, 0, -0.4]))[ward])
    dose = np.where(z < 1, np.maximum(5 * (z + 1), 0), 10 + 15 * (z - 1))
    never = random.random(rows) < special.expit(np.array([-1, -2, 0]))[ward]
    return ward, age, np.where(never, np.nan, dose)


def parts(found):
    return {tuple(term.parents): term.amount for term in found.contributions.terms}


def adds_up(found):
    sums = found.contributions
    return sums.baseline + sum(parts(found).values()) + sums.rest == pytest.approx(sums.total)


def test_a_mean_is_explained_exactly():
    net = body().replace(bn.Normal("Weight", [-62, -58], 8, {"Height": 0.75}, ["Sex"]))
    found = net.explain("Weight", {"Luck": 1, "Sex": "m", "Height": 190})
    assert found.exact and found.state is None and found.probability is None
    assert (found.answer, found.prior) == pytest.approx((84.5, -60 + 0.75 * 171.5))
    assert [f.variable for f in found.findings] == ["Height", "Sex", "Luck"]
    assert found.findings[0].without == pytest.approx(-58 + 0.75 * 178)
    assert found.findings[2].change == 0
    assert parts(found) == pytest.approx({("Height",): 0.75 * (190 - 171.5), ("Sex",): 2})
    assert found.contributions.rest == 0
    assert "Height=190" in str(found) and "APPROXIMATE" not in str(found)

    sums = net.explain("Weight", {"Sex": "m"}).contributions
    assert sums.unknown == ("Height",)
    assert sums.rest == pytest.approx(0.75 * (178 - 171.5))


def test_a_pair_has_only_what_neither_parent_does_alone():
    found = body().explain("Weight", {"Sex": "m", "Height": 190})
    assert parts(found) == pytest.approx(
        {
            ("Height",): 0.775 * 18.5,
            ("Sex",): -10 + 0.075 * 171.5,
            ("Sex", "Height"): 0.075 * 18.5,
        }
    )


@pytest.mark.parametrize("state", ["better", "same", "worse"])
def test_contributions_add_up_to_the_log_odds(net, state):
    found = net.explain("course", {"age": 64, "dose": "never", "ward": "b"}, state=state)
    columns = {
        "age": Column(np.array([0]), np.array([64.0])),
        "dose": Column(np.array([1]), np.array([np.nan])),
        "ward": Column(np.array([1])),
    }
    p = special.softmax(net.distribution("course").scores(columns)[0])
    p = p[net.variable("course").code(state)]
    assert found.probability == pytest.approx(p)
    assert found.contributions.total == pytest.approx(special.logit(p))
    assert found.contributions.rest == 0 and adds_up(found)

    found = net.explain("course", {"age": 64, "dose": bn.Between(5), "call": True}, state=state)
    assert found.contributions.unknown == ("dose", "ward")
    assert found.contributions.total == pytest.approx(special.logit(found.probability))
    assert adds_up(found)
    json.dumps(found.to_dict(), allow_nan=False)


def test_a_skewed_number_adds_up_in_its_own_unit(net, simulated):
    ward, age, dose = simulated
    found = net.explain("dose", {"age": 60, "ward": "b"})
    near = np.abs(age - 60) < 1
    assert found.answer == pytest.approx(np.nanmean(dose[near & (ward == 1)]), abs=0.2)
    assert found.contributions.rest == 0 and adds_up(found)
    without = {finding.variable: finding.without for finding in found.findings}
    expected = {"age": np.nanmean(dose[ward == 1]), "ward": np.nanmean(dose[near])}
    assert without == pytest.approx(expected, abs=0.2)
    assert not found.exact and "APPROXIMATE" in str(found)


def test_a_range_or_a_word_is_explained(net, simulated):
    ward, age, dose = simulated
    given = {"ward": {"a", "b"}, "age": "50.."}
    for state, event in ((bn.Between(10), dose >= 10), ("never", np.isnan(dose))):
        found = net.explain("dose", given, state=state)
        assert found.probability == pytest.approx(event[(ward < 2) & (age > 50)].mean(), abs=0.01)
        without = {finding.variable: finding.without for finding in found.findings}
        expected = {"ward": event[age > 50].mean(), "age": event[ward < 2].mean()}
        assert without == pytest.approx(expected, abs=0.01)
        assert found.prior == pytest.approx(event.mean(), abs=0.01)


def test_a_hundred_findings_of_which_half_do_nothing():
    slopes = np.r_[np.linspace(0.3, 0.5, 50) * (-1) ** np.arange(50), np.zeros(50)]
    names = [f"x{i}" for i in range(100)]
    weights = [[0, slope] for slope in (*slopes, 1, 1)]
    parents = [*names, "hidden 1", "hidden 2"]
    net = bn.Network([*map(bn.Normal, parents), bn.Softmax("y", [0, 1], weights, parents)])
    found = net.explain("y", dict.fromkeys(names, 2), state=1)
    assert not found.exact and adds_up(found)
    assert [parts(found)[name,] for name in names] == pytest.approx(2 * slopes, abs=1e-6)
    changes = {finding.variable: finding.change for finding in found.findings}
    signs = np.sign([changes[name] for name in names])
    assert list(signs[:50]) == list(np.sign(slopes[:50]))
    assert np.count_nonzero(signs[50:]) <= 1
    assert "86 smaller terms" in str(found)


def test_a_network_of_tables_has_contributions_too():
    a, b = bn.Table("a", [0, 1], [0.75, 0.25]), bn.Table("b", [0, 1], [0.5, 0.5])
    y = bn.Softmax("y", ["no", "yes"], [[[0, 0], [0, 2]], [[1, 0], [0, 0]]], ["a", "b"])
    found = bn.Network([a, b, y]).explain("y", {"a": 1, "b": 0})
    assert parts(found) == pytest.approx({("a",): 1.5, ("b",): -0.5})
    assert found.sensitivities and adds_up(found)


def test_information_between_normals():
    slopes = {"strong": 2.0, "middling": 0.7, "weak": 0.1, "none": 0.0}
    nodes = [bn.Normal(name, slopes={"x": slope}) for name, slope in slopes.items()]
    net = bn.Network([bn.Normal("x"), *nodes, bn.Normal("apart")])
    found = net.next_questions("x")
    bits = {name: np.log2(1 + slope**2) / 2 for name, slope in slopes.items()} | {"apart": 0}
    assert dict(found) == pytest.approx(bits, rel=0.06, abs=0.002)
    assert found["none"] == found["apart"] == 0
    assert not found.exact and "APPROXIMATE" in str(found)

    assert dict(net.next_questions("weak", {"x": 1}, among=["x", "strong"])) == {"strong": 0}
    assert net.next_questions("strong", {"x": bn.Between(0)}).best == "x"


def test_information_between_labels_is_that_of_the_tables():
    random = np.random.default_rng(0)
    ids = bn.Table("id", range(1000), np.full(1000, 0.001))
    tables = [ids, bn.Table("liked", [0, 1], random.dirichlet([2, 2], 1000), ["id"])]
    tables += [bn.Table("said", [0, 1], [[0.8, 0.2], [0.3, 0.7]], ["liked"])]
    tables += [bn.Table("noise", range(1000), np.full((2, 1000), 0.001), ["liked"])]
    exact = bn.Network(tables).next_questions("liked")
    found = bn.Network([*tables, bn.Normal("x")]).next_questions("liked", among=list(exact))
    assert dict(found) == pytest.approx(dict(exact), abs=0.015)
    assert found["noise"] == 0


def test_options_by_a_mean_or_a_range():
    net, given = body(), {"Height": 170}
    means = {"m": -70 + 0.85 * 170, "f": -50 + 0.7 * 170}
    high, low = (net.recommend("Sex", {"Weight": way}, given) for way in ("high", "low"))
    assert dict(high) == pytest.approx(means) and high.exact
    assert (list(high), list(low)) == (["m", "f"], ["f", "m"])
    within = {sex: np.ptp(stats.norm.cdf([60, 70], mean, 8)) for sex, mean in means.items()}
    assert dict(net.recommend("Sex", {"Weight": "60..70"}, given)) == pytest.approx(within)


def test_options_by_an_atom_under_a_range(net, simulated):
    ward, age, dose = simulated
    found = net.recommend("ward", {"dose": 0}, {"age": bn.Between(high=50), "ward": ["a", "c"]})
    expected = {name: (dose[(ward == i) & (age < 50)] == 0).mean() for i, name in enumerate("abc")}
    del expected["b"]
    assert dict(found) == pytest.approx(expected, abs=0.01)
    assert all(0 <= entry["error"] < 0.01 for entry in found.to_dict()["ranking"])


@pytest.mark.parametrize("items", [5, 2000])
def test_items_by_their_expected_rating(items):
    random, people = np.random.default_rng(0), 300
    by_item, by_person = random.normal(size=(items, 3)), random.normal(size=(people, 3))
    net = bn.Network(
        [
            bn.Table("item", range(items), np.full(items, 1 / items)),
            bn.Table("person", range(people), np.full(people, 1 / people)),
            bn.Softmax("stars", [1, 2, 5], [by_item, by_person], ["item", "person"]),
        ]
    )
    assert net.tabular == (items == 5)
    p = special.softmax(by_item + by_person[7], axis=1)
    for wanted, scores in (("high", p @ [1, 2, 5]), ("2..", 1 - p[:, 0]), (5, p[:, 2])):
        found = net.recommend("item", {"stars": wanted}, {"person": 7})
        assert list(found) == np.argsort(-scores).tolist()
        assert [found[item] for item in range(items)] == pytest.approx(scores)


@pytest.mark.parametrize("way", ["high", "low"])
def test_the_best_of_many_sampled_options(way):
    effects = np.random.default_rng(0).permutation(np.linspace(-3, 3, 100))
    weights = [np.c_[np.zeros(100), effects], [0, 0.6], [0, 0.8]]
    liked = bn.Softmax("liked", [0, 1], weights, ["item", "a", "b"])
    items = bn.Table("item", range(100), np.full(100, 0.01))
    net = bn.Network([items, bn.Normal("a"), bn.Normal("b"), liked])
    found = net.recommend("item", {"liked": way}, top=3)
    points, shares = special.roots_hermitenorm(40)
    best = np.argsort(effects if way == "low" else -effects)[:3]
    expected = special.expit(effects[best, None] + points) @ shares / shares.sum()
    assert dict(found) == pytest.approx(dict(zip(best.tolist(), expected)), abs=0.005)
    assert not found.exact


def test_a_number_that_was_set_to_a_word(net):
    cut = net.intervene({"dose": "never"})
    found = cut.explain("course", {"age": 64, "dose": "never", "ward": "b"})
    assert parts(found)["dose",] == pytest.approx(0) and adds_up(found)
    with pytest.raises(bn.BeliefnetError, match="'dose' cannot be a number here"):
        cut.explain("dose")


def test_dates_are_shown_as_dates():
    sent = bn.Normal(bn.Variable.number("sent", "date"), 1.7e9, 1e6)
    came = bn.Normal(bn.Variable.number("came", "date"), [86400, 864000], 0, {"sent": 1}, ["by"])
    net = bn.Network([bn.Table("by", ["air", "sea"], [0.5, 0.5]), sent, came])
    shown = str(net.explain("came", {"sent": "2024-03-01", "by": "sea"}))
    assert "came is 2024-03-11" in shown and "+4.5 days" in shown
    assert "air  2024-03-02" in str(net.recommend("by", {"came": "low"}, {"sent": "2024-03-01"}))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda net: net.recommend("Height", {"Sex": "f"}), "options to rank must be labels"),
        (lambda net: net.recommend("Sex", {"Weight": 70}), "never exactly 70; ask about a range"),
        (lambda net: net.recommend("Sex", {"Weight": "high", "Luck": "0.."}), "cannot join"),
        (lambda net: net.recommend("Sex", {"Weight": "heavy"}), "takes a number"),
        (lambda net: net.explain("Weight", {"Weight": "60..70"}), "both asked about and given"),
        (lambda net: net.explain("Weight", {"Sex": []}), "probability zero"),
        (lambda net: net.explain("Sex", {"Sex": []}), "probability zero"),
        (lambda net: net.next_questions("Weight", {"Sex": []}), "probability zero"),
        (lambda net: net.recommend("Sex", {"Weight": "high"}, {"Sex": []}), "probability zero"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        ask(body())
