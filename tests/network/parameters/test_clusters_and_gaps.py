import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2_contingency

import beliefnet as bn


def test_bic_finds_the_number_of_clusters_and_what_sets_them_apart(blank):
    marks = [
        bn.Table(f"x{i}", [0, 1], [[0.1, 0.9] if i % 3 == k else [0.9, 0.1] for k in range(3)], "k")
        for i in range(9)
    ]
    rows = bn.Network([bn.Table("k", [0, 1, 2], [0.5, 0.3, 0.2]), *marks]).sample(2000)
    model = bn.cluster(blank(rows, 0.1), ignore="k")
    assert list(model.sizes.values()) == pytest.approx([0.5, 0.3, 0.2], abs=0.03)
    assert {(t.variable, t.state) for t in model.traits[2][:3]} == {("x2", 1), ("x5", 1), ("x8", 1)}
    assert (model.memberships(rows).to_numpy().argmax(axis=1) == rows["k"].to_numpy()).mean() > 0.97


def test_independent_columns_are_one_cluster():
    rows = pl.DataFrame(np.random.default_rng(0).integers(0, 3, (500, 3)), ["cluster", "b", "c"])
    assert bn.cluster(rows).sizes == {0: 1.0}


def test_a_few_labels_name_the_classes(latent_classes):
    rows = latent_classes(0.85).sample(3000)
    few = rows.with_columns(pl.when(pl.int_range(3000) < 30).then("class"))
    model = bn.cluster(few, labels="class")
    assert model.sizes == pytest.approx({"p": 0.8, "q": 0.2}, abs=0.03)


def test_two_clusters_of_votes_are_the_parties(shared):
    votes = bn.read_table(bn.Source(shared / "tables/house-votes-84.data", header=False))
    first = bn.cluster(votes, 2, ignore=votes.columns[0]).memberships(votes)["cluster=0"]
    assert ((first > 0.5) == (votes[:, 0] == "democrat")).mean() >= 0.85


@pytest.mark.parametrize("name", ["travel_sts/Data_STS.csv", "depaulmovie/ratings.txt"])
def test_surveys_are_learned_and_clustered_gaps_and_all(shared, name):
    path = shared / "tables" / name
    for model in bn.learn(path), bn.cluster(path, 2, restarts=2):
        assert np.isfinite(model.log_likelihood(path)).all()


def test_missing_names_the_direct_cause_and_not_what_goes_with_it(blank):
    rows = bn.examples.everyday().sample(4000)
    kept = np.random.default_rng(0).random(4000) > np.where(rows["weather"] == "rain", 0.5, 0.05)
    rows = rows.with_columns(
        pl.when(pl.Series(kept)).then("enjoyed"), blank(rows[["day"]], 0.1, 1)["day"]
    )
    found = bn.missing(rows)
    enjoyed, day = found.columns
    assert (enjoyed.missing, day.missing) == (
        rows["enjoyed"].null_count(),
        rows["day"].null_count(),
    )
    assert [d.column for d in enjoyed.depends_on] == ["weather"] and not day.depends_on
    table = np.bincount(2 * kept + (rows["weather"] == "rain").to_numpy()).reshape(2, 2)
    p_value = max(chi2_contingency(table, False, power).pvalue for power in (0, 1))
    assert np.log(enjoyed.depends_on[0].p_value) == pytest.approx(np.log(16 * p_value), rel=1e-3)
    assert found.complete_rows == len(rows.drop_nulls())
    assert [p.columns for p in found.patterns] == [("enjoyed",), ("day",), ("day", "enjoyed")]
    assert "cannot tell" in str(found)


def test_columns_with_many_states_raise_no_false_alarm(blank):
    codes = np.random.default_rng(0).integers(0, [2, 3, 40, 300], (1500, 4))
    rows = pl.DataFrame(codes, list("abcd")).select(
        pl.format("s{}", pl.col(n)).alias(n) for n in "abcd"
    )
    found = [bn.missing(blank(rows, 0.3, seed)).columns for seed in range(1, 11)]
    assert {len(columns) for columns in found} == {4}
    assert sum(any(column.depends_on for column in columns) for columns in found) <= 2


def test_missing_on_a_complete_table():
    assert str(bn.missing(pl.DataFrame({"a": [1, 2, 1]}))) == "3 rows, with no gaps"


@pytest.fixture
def files(tmp_path, latent_classes, blank):
    latent_classes(0.6).save(tmp_path / "net.json")
    blank(latent_classes().sample(500), 0.1).drop("class").write_csv(tmp_path / "rows.csv")
    return tmp_path / "net.json", tmp_path / "rows.csv", tmp_path / "out.json"


def test_fit_command_saves_what_python_gives_and_resumes(cli, files, tmp_path):
    model, data, out = files
    saved = ("--checkpoint", tmp_path / "state", "--restarts", 1)
    assert "NOT converged" in cli("fit", model, data, "--max-iter", 4, *saved).out
    outcome = cli("fit", model, data, "-o", out, "--json", *saved)
    assert json.loads(outcome.out)["converged"]
    assert bn.load(out) == bn.load(model).fit(data, restarts=1)
    assert "another job" in cli("fit", model, data, "--prior", 3, *saved).err


def test_fit_command_declares_and_updates(cli, files):
    model, data, out = files
    cli(
        "fit", model, data, "-o", out, "--hidden", "h=2:a,b", "--missing", "c=c", "--missing", "c=d"
    )
    assert bn.load(out).parents("c observed") == ("c", "d") and "h" in bn.load(out).parents("b")
    cli("fit", model, data, "-o", out, "--update", "--decay", 0.5)
    assert bn.load(out) == bn.load(model).update(data, 0.5)
    for wrong in ("--time", "t"), ("--decay", "0.5"), ("--hidden", "h=x"):
        outcome = cli("fit", model, data, *wrong)
        assert outcome.status == 1 and wrong[0] in outcome.err


def test_cluster_and_missing_commands(cli, files, tmp_path):
    _, data, out = files
    outcome = cli("cluster", data, "-o", out, "--memberships", tmp_path / "m.csv", "--json")
    assert len(json.loads(outcome.out)["clusters"]) == len(bn.load(out).states("cluster")) == 2
    assert pl.read_csv(tmp_path / "m.csv").columns == [*"abcd", "cluster=0", "cluster=1"]
    assert len(json.loads(cli("missing", data, "--json").out)["columns"]) == 4


def test_many_clusters_are_counted_rightly():
    rng = np.random.default_rng(4)
    tables = rng.dirichlet([0.5] * 3, (20, 14))
    answers = (bn.Table(f"x{i}", list("abc"), table, ["z"]) for i, table in enumerate(tables))
    rows = bn.Network([bn.Table("z", range(14), [1 / 14] * 14), *answers]).sample(3000).drop("z")
    assert len(bn.cluster(rows).sizes) == 14
    assert len(bn.cluster(rows, [2, 14, 40]).sizes) == 14


def test_a_column_with_one_value_and_many_gaps_gets_no_arcs():
    rows = bn.read_table(bn.examples.everyday_table())
    net = bn.learn(rows.with_columns(note=pl.when(pl.int_range(pl.len()) < 2).then(pl.lit("x"))))
    assert (net.parents("note"), net.children("note")) == ((), ())


def test_a_pattern_that_lacks_most_columns_names_the_others():
    rows = pl.DataFrame({f"c{i}": ["a", "b", "a" if i == 3 else None, None] for i in range(9)})
    assert "all the columns above but c3" in str(bn.missing(rows.with_columns(key=pl.lit("k"))))


def test_a_hidden_variable_with_too_many_states_is_refused_at_once():
    with pytest.raises(bn.TooLarge, match="'H'"):
        bn.examples.everyday().with_hidden("H", 10**12, ["weather"])


def mixed_groups(rows=600):
    rng = np.random.default_rng(0)
    group = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    spend = np.where(rng.random(rows) < 0.9 - 0.4 * group, 0, rng.lognormal(group))
    columns = {"size": rng.normal(6 * group), "income": rng.lognormal(2 * group, 0.5)}
    return pl.DataFrame(columns | {"spend": spend, "visits": rng.poisson(3 + 5 * group)}), group


def test_numbers_stay_numbers_however_skewed_and_often_zero(blank):
    rows, group = mixed_groups()
    found = bn.cluster(blank(rows, 0.1))
    assert [variable.name for variable in found.numeric] == rows.columns
    assert np.mean(found.predict(rows, "cluster")["cluster"].to_numpy() == group) > 0.99
    assert found.distribution("size").intercept == pytest.approx([0, 6, 12], abs=0.2)
    for trait in found.traits[2]:
        above = rows[trait.variable].to_numpy() > float(trait.state.removeprefix(">"))
        shares = above[group == 2].mean(), above[group != 2].mean()
        assert (trait.inside, trait.outside) == pytest.approx(shares, abs=0.1)
    assert not bn.cluster(rows, 2, bins="auto").numeric


def test_columns_that_are_independent_are_one_cluster_whatever_their_ties():
    rows, group = mixed_groups(1500)
    rows = rows.filter(group == 1).with_columns(pl.col("size").round(), fixed=pl.lit(3.5))
    assert len(bn.cluster(rows).sizes) == 1


def test_a_few_labels_name_the_clusters_of_numbers():
    rows, group = mixed_groups()
    names = np.array(["low", "mid", "high"])[group]
    labelled = rows.with_columns(kind=pl.Series([*names[:30], *[None] * 570], dtype=pl.String))
    found = bn.cluster(labelled, labels="kind")
    assert np.mean(found.predict(rows, "kind")["kind"].to_numpy() == names) > 0.99


def test_gaps_are_traced_to_a_number():
    rows, _ = mixed_groups()
    (column,) = bn.missing(rows.with_columns(pl.when(pl.col("size") < 5).then("spend"))).columns
    assert (column.name, column.depends_on[0].column) == ("spend", "size")


def test_clusters_that_were_personalised_print_as_a_network():
    table = {"a": ["x", "y"] * 20, "b": ["x", "y"] * 20}
    net = bn.cluster(table, 2).personalise(table | {"who": ["p", "q"] * 20}, by="who")
    assert str(net).startswith("4 variables, 5 arcs")
    with pytest.raises(bn.BeliefnetError, match="use query"):
        _ = net.sizes


@pytest.fixture(scope="module", params=["labels", "numbers"])
def groups(request):
    rng = np.random.default_rng(0)
    kind = rng.random(200) < 0.3
    table = {name: np.where(kind ^ (rng.random(200) < 0.1), "x", "y") for name in "abc"}
    if request.param == "numbers":
        table["c"] = rng.normal(5 * kind)
    return bn.cluster(table, 2, restarts=2)


def test_a_cluster_that_is_set_has_no_others_to_differ_from(groups):
    forced = groups.intervene({"cluster": 1})
    assert forced.traits == {0: (), 1: ()}
    assert str(forced) == "cluster 0: 0.0% of rows\ncluster 1: 100.0% of rows"


@pytest.mark.parametrize("name", ["cluster", "segment"])
def test_without_its_cluster_a_model_is_a_plain_network(groups, name):
    rest = groups.rename({"cluster": name}).remove([name, "c"])
    assert type(rest) is bn.Network and rest.report.rows == 200
    assert str(rest).startswith("2 variables, 1 arcs")
    assert rest.joint(["a", "b"]).probabilities == pytest.approx(
        groups.joint(["a", "b"]).probabilities
    )


def test_a_column_with_a_second_parent_is_not_left_out_in_silence(groups):
    tangled = groups.with_hidden("h", 2, ["a"])
    assert str(tangled).startswith("5 variables, 4 arcs")
    assert tangled.sizes == groups.sizes
    with pytest.raises(bn.BeliefnetError, match="'a' has other parents"):
        _ = tangled.traits


def test_edits_of_one_column_keep_the_traits_of_the_others(groups):
    others = {k: tuple(t for t in own if t.variable != "a") for k, own in groups.traits.items()}
    for edited in groups.remove("a"), groups.intervene({"a": "x"}):
        assert edited.traits == others
        assert str(edited).startswith("cluster 0: ")
