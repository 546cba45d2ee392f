"""Questions about one case of a network with numbers, as a user puts them."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pytest
from scipy import integrate, special, stats

import beliefnet as bn

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def people():
    return bn.Network(
        [
            bn.Table("Sex", ["f", "m"], [0.5, 0.5]),
            bn.Normal("Height", intercept=[165, 178], sd=[6, 7], parents=["Sex"]),
            bn.Normal("Weight", intercept=-60, sd=8, slopes={"Height": 0.75}),
        ]
    )


@pytest.fixture(scope="module")
def players(people):
    return people.replace(bn.Softmax("Plays", ["no", "yes"], [[0, 0.2]], ["Height"], [0, -36]))


@pytest.fixture(scope="module")
def smokers():
    quit_at = bn.Variable.number("Quit", words=("never",))
    age = bn.Numeric("Quit", quit_at, [], 40, np.log(10), word_scores=[0, np.log(3)])
    effect = bn.Term("Quit", [[0, 0], [0, 1], [0, 2]], {"Quit": [0, 50]})
    return bn.Network([age, bn.Softmax("Ill", ["no", "yes"], [effect], ["Quit"])])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("172.5", 172.5),
        ("170..180", bn.Between(170, 180)),
        ("..180", bn.Between(None, 180)),
        (" -5 ..", bn.Between(-5)),
    ],
)
def test_text_means_what_it_spells(people, text, value):
    assert (
        people.query(given={"Height": text}).to_dict()
        == people.query(given={"Height": value}).to_dict()
    )


@pytest.mark.parametrize(
    "value",
    [
        "tall",
        "180..170",
        "1...2",
        np.inf,
        10**400,
        (170, 180),
        {"a": 1},
        bn.Between("a"),
        bn.Between(np.nan),
    ],
)
def test_what_is_no_number_is_refused_by_name(people, value):
    with pytest.raises(bn.BeliefnetError, match="'Height'"):
        people.query(given={"Height": value})


def test_gaps_are_no_evidence(people):
    assert (
        people.query(given={"Height": None, "Weight": np.nan}).to_dict() == people.query().to_dict()
    )


def test_labels_that_are_numbers_take_a_range():
    net = bn.Network([bn.Table("rooms", [1, 2, 3], [0.2, 0.2, 0.6]), bn.Table("a", ["x"], [1])])
    assert net.query(given={"rooms": bn.Between(2)})["rooms"] == pytest.approx(
        {1: 0, 2: 0.25, 3: 0.75}
    )
    assert net.query(given={"rooms": "..2"})["rooms"][1] == pytest.approx(0.5)
    with pytest.raises(bn.BeliefnetError, match="takes no range"):
        net.query(given={"a": bn.Between(2)})


def test_dates_are_read_and_shown_as_dates():
    day, start = 86400, 1_600_041_600  # 14 September 2020
    sent = bn.Normal(bn.Variable.number("sent", "date"), start, 10 * day)
    net = bn.Network(
        [sent, bn.Normal(bn.Variable.number("came", "date"), 3 * day, day, {"sent": 1})]
    )
    came = net.query("came", {"sent": date(2020, 9, 1)})["came"]
    assert "mean 2020-09-04, sd 1 days" in repr(came)
    assert came.cdf(["2020-09-05", date(2020, 9, 4)]) == pytest.approx(special.ndtr([1, 0]))
    assert came.cdf(np.datetime64("2020-09-05", "ns")) == pytest.approx(special.ndtr(1))
    post = net.query(given={"sent": "2020-09-14..2020-09-24"})
    assert np.exp(post.log_evidence) == pytest.approx(special.ndtr(1) - 0.5)


def test_a_number_has_its_whole_distribution(people):
    height, x = people.query()["Height"], np.array([[150.0, 170], [180, 200]])
    parts = stats.norm([165, 178], [6, 7])
    assert height.cdf(x) == pytest.approx(parts.cdf(x[..., None]).mean(axis=-1))
    assert height.density(x) == pytest.approx(parts.pdf(x[..., None]).mean(axis=-1))
    assert height.quantile(height.cdf(x)) == pytest.approx(x)
    assert height.probability("170..180") == pytest.approx(height.cdf(180) - height.cdf(170))
    assert (height.probability(170), height.probability(bn.Between())) == (0, 1)
    assert height.probability(bn.Between(300)) == pytest.approx(
        parts.sf(300).mean(), rel=1e-6, abs=0
    )
    given = people.query(given={"Height": 170})["Height"]
    assert (given.quantile(0.1), given.cdf(169), given.cdf(170), given.probability(170)) == (
        170,
        0,
        1,
        1,
    )
    with pytest.raises(bn.BeliefnetError, match="between 0 and 1"):
        height.quantile(90)


def test_an_intervention_cuts_the_causes_and_stays_exact(players):
    post = players.query(do={"Height": "185"})
    assert post.exact
    assert post.log_evidence == pytest.approx(0)
    assert (post["Sex"]["m"], post["Height"].mean, post["Height"].sd) == (0.5, 185, 0)
    assert (post["Weight"].mean, post["Plays"]["yes"]) == pytest.approx((78.75, special.expit(1)))
    with pytest.raises(bn.ImpossibleEvidence):
        players.query(given={"Height": 170}, do={"Height": 185})
    with pytest.raises(bn.BeliefnetError, match="takes a number"):
        players.intervene({"Height": bn.Between(1, 2)})


def test_words_are_values_of_their_own(smokers):
    post = smokers.query("Quit")
    assert (post["Quit"].mean, post["Quit"]["never"]) == pytest.approx((40, 0.75))
    assert post["Quit"].probability(bn.Between(40)) == pytest.approx(0.125)
    assert smokers.query("Quit", likelihood={"Quit": [3, 1]})["Quit"]["never"] == pytest.approx(0.5)
    for how in ("given", "do"):
        for value, score in [("never", 2), (25, 0.5)]:
            post = smokers.query(**{how: {"Quit": value}})
            assert post.exact
            assert post["Ill"]["yes"] == pytest.approx(special.expit(score))
    document = smokers.query(given={"Quit": "never"}).to_dict()["marginals"]["Quit"]
    assert document == {"mean": None, "sd": None, "quantiles": None, "words": {"never": 1}}


def test_what_has_no_closed_form_is_sampled_and_says_so(players):
    def weighted(x):
        return stats.norm.pdf(x, [165, 178], [6, 7]).mean() * special.expit(0.2 * x - 36)

    mass = integrate.quad(weighted, 120, 230)[0]
    post = players.query(given={"Plays": "yes"})
    height = post["Height"]
    assert not post.exact
    assert "APPROXIMATE" in repr(post)
    assert height.mean == pytest.approx(
        integrate.quad(lambda x: x * weighted(x), 120, 230)[0] / mass, abs=0.02 * height.sd
    )
    assert height.cdf(180) == pytest.approx(integrate.quad(weighted, 120, 180)[0] / mass, abs=0.005)
    assert 0 < post.standard_errors["Height"]["mean"] < 0.02 * height.sd
    assert json.dumps(post.to_dict(), allow_nan=False)
    assert not players.joint("Sex", {"Plays": "yes"}).exact
    assert players.query("Height", {"Weight": 70}).exact  # an unobserved child does not count
    with pytest.raises(bn.TooLarge, match="no closed form"):
        players.query(given={"Plays": "yes"}, method="junction-tree")


def test_evidence_that_needs_sampling_elsewhere_leaves_a_marginal_exact(players):
    net = players.replace(bn.Normal("Load", 0, 2, {"Weight": 0.5}))
    post = net.query("Load", {"Weight": 80, "Plays": "yes"})
    assert post.exact
    assert (post["Load"].mean, post["Load"].sd, post["Load"].cdf(40)) == pytest.approx((40, 2, 0.5))
    plays = net.query("Plays", {"Weight": 80}, samples=100_000)["Plays"]["yes"]
    expected = np.log(plays) + net.query([], {"Weight": 80}).log_evidence
    assert post.log_evidence == pytest.approx(expected, abs=4 * post.log_evidence_error + 1e-3)
    assert "±" in repr(post).splitlines()[-1]


def test_questions_that_numbers_do_not_allow_say_what_to_do(people):
    for ask, words in [
        (lambda: people.joint(["Sex", "Height"]), "about labels"),
        (lambda: people.most_probable(over="Height"), "about labels"),
        (lambda: people.query(method="gibbs"), "takes the methods"),
        (lambda: people.query(samples=0), "samples"),
        (lambda: people.query()["Height"][170], "is a number"),
    ]:
        with pytest.raises(bn.BeliefnetError, match=words):
            ask()


def test_threads_and_pickles_give_the_same_answers(people):
    def ask(weight):
        return people.query("Height", {"Weight": weight})["Height"].mean

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(50, 150))) == list(map(ask, range(50, 150)))
    post = pickle.loads(pickle.dumps(people.query(given={"Weight": 50})))
    assert post.model == people
    assert post["Height"].mean == ask(50)
    assert post["Height"].cdf(post["Height"].quantile(0.2)) == pytest.approx(0.2)


def test_the_command_line_reads_ranges(people, cli, tmp_path):
    people.save(tmp_path / "people.json")
    found = cli(
        "query",
        tmp_path / "people.json",
        "--given",
        "Height=170..180",
        "--do",
        "Weight=80",
        "--json",
    )
    expected = people.query(given={"Height": bn.Between(170, 180)}, do={"Weight": 80})
    assert json.loads(found.out) == expected.to_dict()
