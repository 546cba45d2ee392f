from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import check_estimator

import beliefnet as bn
from beliefnet.core import progress
from beliefnet.sklearn import NetworkClassifier, NetworkImputer, NetworkRegressor, TreeClassifier


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x = rng.random(200)
    return pd.DataFrame(
        {"x": x, "user": np.arange(200) % 7, "y": x + rng.normal(0, 0.1, 200) > 0.8}
    )


def spying(seen, learner):
    def learn(data):
        seen.append(data)
        return learner(data)

    return learn


def test_folds_are_stratified_and_each_row_is_held_out_once(frame):
    seen, learner = [], partial(bn.DecisionTree.learn, target="y")
    result = bn.cross_validate(spying(seen, learner), frame, "y", folds=4)
    held = [frame.drop(part.index) for part in seen]
    assert sorted(pd.concat(held).index) == list(frame.index)
    assert np.ptp([part.y.sum() for part in held]) <= 1
    right = [(learner(a).predict(b).y == b.y).mean() for a, b in zip(seen, held)]
    assert [fold.accuracy for fold in result.folds] == pytest.approx(right)
    assert result.accuracy == pytest.approx(np.mean(right))
    assert result.standard_error("accuracy") == pytest.approx(np.std(right, ddof=1) / 2)


def test_a_group_is_never_divided(frame):
    seen = []
    bn.cross_validate(spying(seen, partial(bn.DecisionTree.learn, target="y")), frame, group="user")
    assert len(seen) == 5
    assert all(set(part.user).isdisjoint(frame.drop(part.index).user) for part in seen)


def test_bins_and_structure_are_learned_inside_each_fold():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.random((120, 15))).add_prefix("x").assign(y=np.arange(120) % 2)
    assert bn.cross_validate(bn.learn, noise, "y", folds=3).accuracy < 0.62
    assert bn.cross_validate(bn.DecisionTree.learn, noise, "y", prune=False).accuracy < 0.62


def test_a_learning_curve_closes_the_gap():
    rows = bn.examples.everyday().sample(2000)
    curve = bn.learning_curve(bn.examples.everyday(), rows, sizes=[40, 0.25, 1.0], folds=2)
    assert curve.sizes == (40, 250, 1000) and curve.held_out[0].cases == 2000
    gaps = [held.log_loss - own.log_loss for held, own in zip(curve.held_out, curve.training)]
    assert gaps[0] > gaps[1] > gaps[2] > 0


def test_a_series_is_learned_from_its_past_alone():
    hmm = bn.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], bn.Categorical([[0.8, 0.2], [0.1, 0.9]]))
    y = np.asarray(hmm.sample(120).observations).ravel()
    for data in (y, pd.DataFrame({"y": y})):
        seen = []
        result = bn.cross_validate(spying(seen, lambda data: hmm), data, folds=3)
        assert [len(part) for part in seen[-3:]] == [30, 60, 90] and result.cases == 90
        assert result.log_likelihood == pytest.approx(
            hmm.log_likelihood(y) - hmm.log_likelihood(y[:30])
        )
    parts = np.split(y, [10, 40, 90])
    table = pd.DataFrame({"y": y, "who": np.repeat(list("abcd"), [10, 30, 50, 30])})
    for result in (
        bn.cross_validate(lambda data: hmm, parts),
        bn.cross_validate(lambda data, sequence: hmm, table, sequence="who"),
    ):
        assert len(result.folds) == 4
        assert result.log_likelihood == pytest.approx(hmm.log_likelihood(parts))


def test_a_program_is_measured_through_its_facts():
    facts, program = bn.examples.folders(), bn.examples.folders_program()
    result = bn.cross_validate(program, facts, folds=2)
    own = program.held_out(facts, folds=2)
    assert result.mean_reciprocal_rank == pytest.approx(own.mean_reciprocal_rank)
    curve = bn.learning_curve(program, facts, sizes=[10, 1.0], folds=2)
    assert curve.held_out[0].accuracy < curve.held_out[1].accuracy


class Polynomial:
    def __init__(self, data, degree):
        self.curve = np.polynomial.Polynomial.fit(data.x, data.y, degree)
        self.variance = np.mean((data.y - self.curve(data.x)) ** 2)
        self.free_parameters = degree + 2

    def log_likelihood(self, data):
        misses = (data.y - self.curve(data.x)) ** 2 / self.variance
        return -(misses + np.log(2 * np.pi * self.variance)) / 2


@pytest.mark.parametrize("criterion", ["bic", "cv"])
def test_select_finds_the_degree(criterion):
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 2, 80)
    data = pd.DataFrame({"x": x, "y": x**3 - 2 * x + rng.normal(0, 0.5, 80)})
    candidates = {degree: partial(Polynomial, degree=degree) for degree in range(20)}
    choice = bn.select(candidates, data, criterion=criterion, patience=3)
    assert (choice.best, choice.model.curve.degree(), len(choice.candidates)) == (3, 3, 7)
    if criterion == "bic":
        fit = choice.model.log_likelihood(data).sum()
        assert choice.candidates[3].score == pytest.approx(fit - 5 * np.log(80) / 2)
        assert bn.select([choice.model], data, criterion="aic").candidates[
            0
        ].score == pytest.approx(fit - 5)


def test_likelihoods_of_different_bins_are_not_compared(frame):
    with pytest.raises(bn.BeliefnetError, match="cannot be compared"):
        bn.select({bins: partial(bn.learn, bins=bins) for bins in (2, 8)}, frame)


@pytest.mark.parametrize(
    "call, message",
    [
        (partial(bn.cross_validate, bn.learn, folds=1), "folds"),
        (partial(bn.cross_validate, bn.learn, folds=300), "too few"),
        (partial(bn.cross_validate, bn.DecisionTree.learn), "target"),
        (partial(bn.cross_validate, "tree"), "a learner is"),
        (partial(bn.hold_out, bn.learn, share=20), "between 0 and 1"),
        (partial(bn.learning_curve, bn.learn, sizes=[500]), "from 1 to 160"),
        (partial(bn.select, []), "no candidates"),
    ],
)
def test_mistakes_are_named(frame, call, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        call(frame)


@pytest.mark.parametrize("classifier", [TreeClassifier(), NetworkClassifier()], ids=repr)
def test_scikit_learn_accepts_the_classifier(classifier):
    check_estimator(classifier, on_skip=None)
    X = pd.DataFrame({"class": ["a", "b", None] * 20})
    y = ["NA", "?", "NA"] * 20
    assert classifier.fit(X, y).predict(X.head(2)).tolist() == ["NA", "?"]


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [NetworkRegressor(), NetworkImputer()], ids=repr)
def test_scikit_learn_accepts_the_regressor_and_the_imputer(estimator):
    check_estimator(estimator, on_skip=None)


def test_a_feature_that_counts_the_rows_is_used_and_filled():
    x = np.arange(60.0)
    y = 2 * x + np.random.default_rng(0).normal(size=60)
    model = NetworkRegressor().fit(x[:, None], y)
    ((low, high),) = model.predict_interval([[30.0]])
    assert 55 < low < model.predict([[30.0]])[0] < high < 65
    frame = pd.DataFrame({0: np.where(x == 30, np.nan, x), 1: y}, index=x + 100)
    assert NetworkImputer().fit_transform(frame).loc[130, 0] == pytest.approx(30, abs=2)


def test_the_seed_shuffles_the_folds_of_a_numeric_target():
    net = bn.Network([bn.Normal("x"), bn.Normal("y", slopes={"x": 2})])
    rows = net.sample(500)
    first, second = (bn.cross_validate(net, rows, "y", seed=seed) for seed in (0, 1))
    assert first.rmse != second.rmse and first.rmse == pytest.approx(1, abs=0.1)
    assert first.baseline == pytest.approx(rows["y"].std(ddof=0))


def test_arguments_in_other_forms():
    rows, learn = bn.examples.everyday().sample(60), bn.DecisionTree.learn
    by_class, by_method = (bn.hold_out(how, rows, "transport") for how in (bn.DecisionTree, learn))
    assert by_class.log_loss == by_method.log_loss
    with pytest.raises(bn.BeliefnetError, match="learner comes first"):
        bn.cross_validate(rows, learn, "transport")
    with pytest.raises(bn.BeliefnetError, match="list of numbers"):
        bn.learning_curve(learn, rows, "transport", sizes=5)
    with pytest.raises(bn.BeliefnetError, match=r"bn\.load"):
        bn.evaluate("tree.json", rows)


COUNTED = pl.DataFrame(
    [(a, b, y, 90 if y == a % 2 else 10) for a in range(4) for b in range(3) for y in (0, 1)],
    ["a", "b", "y", "n"],
    orient="row",
)


def written_out(counted):
    return counted[np.repeat(np.arange(len(counted)), counted["n"].to_numpy())].drop("n")


@pytest.mark.parametrize("form", ["polars", "pandas", "source", "array", "partial"])
@pytest.mark.parametrize("learner", [bn.learn, bn.DecisionTree.learn])
def test_counted_rows_are_validated_as_the_cases_that_they_stand_for(form, learner):
    data = {"pandas": COUNTED.to_pandas(), "source": bn.Source(COUNTED)}.get(form, COUNTED)
    options = {"weights": "n"}
    if form == "array":
        data, options = COUNTED.drop("n"), {"weights": COUNTED["n"].to_numpy()}
    if form == "partial":
        learner, options = partial(learner, weights="n"), {}
    result = bn.cross_validate(learner, data, "y", **options)
    assert (result.cases, result.accuracy) == (1200, pytest.approx(0.9))
    assert result.log_loss == pytest.approx(-0.9 * np.log(0.9) - 0.1 * np.log(0.1), abs=0.01)
    assert bn.hold_out(learner, data, "y", **options).accuracy == pytest.approx(0.9, abs=0.05)
    curve = bn.learning_curve(learner, data, "y", sizes=[300, 900], **options)
    assert [point.accuracy for point in curve.held_out] == pytest.approx([0.9, 0.9])


@pytest.mark.parametrize("target", ["y", None])
def test_weights_measure_as_the_rows_written_out(target):
    rng = np.random.default_rng(0)
    counted = COUNTED.with_columns(n=rng.integers(0, 9, len(COUNTED)))
    net = bn.learn(written_out(COUNTED).sample(200, seed=0))
    odd = pl.DataFrame({"a": [0, 1], "b": [0, 1], "y": [None, 7], "n": [3, 4]})
    counted = pl.concat([counted, odd]) if target else counted
    ours = bn.evaluate(net, counted, target, weights="n")
    assert str(ours) == str(bn.evaluate(net, written_out(counted), target))
    halved = bn.evaluate(
        net, bn.Source(counted.drop("n"), weighting="counts"), target, weights=counted["n"] / 2.5
    )
    assert (halved.cases, halved.log_loss) == pytest.approx((ours.cases / 2.5, ours.log_loss))


def test_selection_counts_weighted_cases():
    candidates = {"none": partial(bn.learn, max_parents=0), "arcs": bn.learn}
    ours = bn.select(candidates, COUNTED, weights="n")
    assert ours.best == "arcs"
    assert str(ours) == str(bn.select(candidates, written_out(COUNTED)))


UNEVEN = COUNTED.with_columns(n=np.random.default_rng(0).integers(0, 9, len(COUNTED)))
WAYS = [bn.cross_validate, bn.hold_out, partial(bn.learning_curve, sizes=[1, 2, 1.0])]


@pytest.mark.parametrize("validate", WAYS)
@pytest.mark.parametrize("group", [None, "a"])
@pytest.mark.parametrize("most", [1, 9])
def test_a_few_counted_cases_give_exactly_what_their_rows_would(validate, group, most):
    counted = UNEVEN.with_columns(pl.col("n").clip(0, most))
    ours = validate(bn.DecisionTree.learn, counted, "y", group=group, weights="n")
    assert str(ours) == str(validate(bn.DecisionTree.learn, written_out(counted), "y", group=group))


@pytest.mark.filterwarnings("ignore:values that the model has not seen")
def test_many_counted_cases_are_dealt_without_writing_them_out():
    counted = COUNTED.with_columns(pl.col("n") * 10**8)
    curve = bn.learning_curve(bn.learn, counted, "y", sizes=[1, 3, 0.5], weights="n")
    assert [point.cases for point in curve.training[:2]] == [5, 15]
    assert curve.held_out[2].cases == counted["n"].sum()
    assert curve.held_out[2].accuracy == pytest.approx(0.9)


def test_a_file_that_weighs_its_rows_is_validated_by_its_cases(tmp_path):
    head = "@relation r\n@attribute a {0,1,2,3}\n@attribute b {0,1,2}\n@attribute y {0,1}\n@data\n"
    path = tmp_path / "counted.arff"
    path.write_text(head + "".join(f"{a},{b},{y},{{{n}}}\n" for a, b, y, n in COUNTED.rows()))
    with pytest.warns(UserWarning, match="have weights"):
        result = bn.cross_validate(lambda rows: bn.learn(rows), path, "y")
    assert (result.cases, result.accuracy) == (1200, pytest.approx(0.9))


@pytest.mark.parametrize("own", ["distance", [0.3, 0.7], 0.5])
def test_a_learners_own_weights_reach_it_unchanged(frame, own):
    def learner(rows, weights):
        assert weights == own
        return bn.learn(rows)

    assert bn.cross_validate(learner, frame, "y", weights=own).cases == len(frame)
    assert bn.select([partial(learner, weights=own)], frame).best == 0


@pytest.mark.parametrize("learner", [partial(bn.DecisionTree.learn, target="y"), bn.cluster])
def test_counts_that_are_shares_are_refused(learner):
    shares = bn.Source(COUNTED.with_columns(pl.col("n") / 1200), weighting="counts")
    with pytest.raises(bn.DataError, match="worth 1 cases"):
        learner(shares, weights="n")


def test_columns_may_be_named_by_numbers():
    numbered = pd.DataFrame(COUNTED.to_numpy())
    result = bn.cross_validate(bn.learn, numbered, 2, weights=np.int64(3))
    assert (result.cases, result.accuracy) == (1200, pytest.approx(0.9))
    steps = pd.DataFrame({0: np.arange(60) // 10, 1: np.random.default_rng(0).normal(size=60)})
    result = bn.cross_validate(bn.HMM.learn, steps, folds=3, states=1, sequence=0)
    assert [fold.cases for fold in result.folds] == [20, 20, 20]


def test_a_model_of_the_gaps_is_not_compared_with_one_of_the_values_alone():
    rows = written_out(COUNTED).with_columns(pl.when(pl.col("b") > 0).then("a"))
    with pytest.raises(bn.BeliefnetError, match="the gaps that they model"):
        bn.select([bn.learn, partial(bn.learn, missing={"a": ["b"]})], rows)


def test_counts_with_fractions_are_not_held_out_whole_in_silence():
    counts = bn.Source(COUNTED.with_columns(pl.col("n") + 0.5), weighting="counts")
    with pytest.warns(bn.BeliefnetWarning, match="held out whole"):
        bn.hold_out(bn.learn, counts, "y", weights="n")


def test_mistakes_in_choosing_among_finished_models_and_in_sizes_are_refused():
    net = bn.learn(COUNTED, weights="n")
    with pytest.raises(bn.BeliefnetError, match="did you mean 'weights'"):
        bn.select([net], COUNTED, weigths="n")
    with pytest.raises(bn.DataError, match="worth 1 cases"):
        bn.select([net], bn.Source(COUNTED, weighting="counts"), weights=COUNTED["n"] / 1200)
    with pytest.raises(bn.BeliefnetError, match="a size must be a number"):
        bn.learning_curve(net, COUNTED, sizes=["all"])


@pytest.mark.parametrize("form", [pl.DataFrame, pd.DataFrame, bn.Source])
@pytest.mark.parametrize("learner", [bn.learn, partial(bn.learn, seed=1)])
def test_the_folds_of_a_table_of_counts_are_not_taken_for_a_survey(form, learner):
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(["u", "v"], 600) for name in "abc"} | {"n": np.full(600, 1000)}
    curve = bn.learning_curve(learner, form(columns), weights="n", folds=2, sizes=[200_000])
    assert curve.held_out[0].cases == 600_000 and curve.training[0].cases == 400_000
    # What was learned from 200,000 cases and not from 600 has arcs for the sample's chance links.
    exact = bn.learn(form(columns), weights="n")
    loss = bn.evaluate(exact, form(columns), weights="n").log_loss
    assert curve.held_out[0].log_loss == pytest.approx(loss, abs=2e-4)


@pytest.mark.parametrize("form", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize("weights", ["n", 3, np.full(600, 1000)])
def test_a_users_learner_is_given_plain_frames_whose_counts_stay_counts(form, weights):
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(["u", "v"], 600) for name in "abc"}
    if np.ndim(weights) == 0:
        columns[weights if form is pd.DataFrame else str(weights)] = np.full(600, 1000)
    notes = []

    def learner(rows, weights):
        assert isinstance(rows, form)
        net = bn.learn(rows, weights=weights)
        notes.extend(net.report.notes)
        return net

    assert bn.hold_out(learner, form(columns), weights=weights).cases > 100_000
    assert any("600 rows count as 4" in note for note in notes)


@pytest.mark.parametrize("target", ["vote", None])
@pytest.mark.parametrize("form", [pl.DataFrame, partial(bn.Source, weighting="survey")])
def test_a_surveys_folds_count_by_their_share_of_all_the_weight(form, target):
    region = np.arange(100) % 5
    votes, weights = np.where(region, "no", "yes"), np.where(region, 0.1, 9.6)
    poll = form({"region": region, "vote": votes, "w": weights})
    net = bn.Network([bn.Table("vote", ["no", "yes"], [0.1, 0.9])])
    found = bn.cross_validate(lambda data, weights: net, poll, target, weights="w", group="region")
    assert found.log_loss == pytest.approx(-0.96 * np.log(0.9) - 0.04 * np.log(0.1))
    assert found.cases == pytest.approx(weights.sum() ** 2 / (weights @ weights))


@pytest.mark.parametrize("learner", [bn.learn, bn.DecisionTree.learn])
def test_a_surveys_model_that_is_measured_without_weights_says_so(learner):
    poll = COUNTED.with_columns(pl.col("n") / 7)
    model = learner(poll, target="y", weights="n")
    assert "these rows were given none" in str(bn.evaluate(model, poll))
    assert not bn.evaluate(model, poll, weights="n").notes


def test_progress_counts_rows_whatever_they_weigh():
    net, seen = bn.learn(COUNTED, weights="n"), []
    token = progress.watcher.set(lambda *state: seen.append(state))
    bn.evaluate(net, COUNTED, "y", weights="n")
    progress.watcher.reset(token)
    assert seen[-1] == ("rows", len(COUNTED), len(COUNTED))


def test_a_learner_may_still_say_that_its_weights_are_a_surveys():
    def learner(rows, weights):
        net = bn.learn(bn.Source(rows, weighting="survey"), weights=weights)
        assert any("taken as a survey's" in note for note in net.report.notes)
        return net

    bn.hold_out(learner, COUNTED.with_columns(pl.col("n") * 1000), weights="n")


def test_a_users_model_may_give_one_log_likelihood_for_a_whole_fold(frame):
    class Flat:
        def log_likelihood(self, data):
            return -2.0 * len(data)

    found = bn.cross_validate(lambda data: Flat(), frame)
    assert (found.cases, found.log_loss) == (200, 2)
