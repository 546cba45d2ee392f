import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import calibration, metrics

import beliefnet as bn
from beliefnet.evaluation.metrics import RocCurve, mean_reciprocal_rank, rank_histogram


@pytest.fixture(scope="module")
def net():
    return bn.examples.everyday()


@pytest.mark.parametrize("target", ["enjoyed", "outing"])
def test_measures_agree_with_scikit_learn(net, target):
    rows = net.sample(2000)
    result, stated = bn.evaluate(net, rows, target), net.predict_proba(rows, [target]).to_numpy()
    truth, binary = rows[target].to_physical().to_numpy(), stated.shape[1] == 2
    assert result.accuracy == pytest.approx(metrics.accuracy_score(truth, stated.argmax(1)))
    assert result.log_loss == pytest.approx(metrics.log_loss(truth, stated))
    scores = stated[:, 1] if binary else stated
    assert result.auc == pytest.approx(metrics.roc_auc_score(truth, scores, multi_class="ovr"))
    assert (result.confusion == metrics.confusion_matrix(truth, stated.argmax(1))).all()
    if binary:
        observed, mean = calibration.calibration_curve(truth, scores, n_bins=10, strategy="uniform")
        assert result.calibration.cases @ result.calibration.stated == pytest.approx(scores.sum())
        assert result.calibration.observed[-1] == pytest.approx(observed[-1], abs=0.02)
        assert result.calibration.stated[-1] == pytest.approx(mean[-1], abs=0.02)
    else:
        own = metrics.label_ranking_average_precision_score(np.eye(stated.shape[1])[truth], stated)
        assert result.mean_reciprocal_rank == pytest.approx(own, abs=0.01)  # it ranks ties last


def test_reciprocal_rank_is_averaged_over_ties():
    histogram = rank_histogram(
        np.array([[0.4, 0.2, 0.2, 0.2], [0.1, 0.7, 0.1, 0.1]]), np.array([2, 1])
    )
    assert histogram == pytest.approx([1, 1 / 3, 1 / 3, 1 / 3])
    assert mean_reciprocal_rank(histogram) == pytest.approx(((1 / 2 + 1 / 3 + 1 / 4) / 3 + 1) / 2)
    published = np.array([349, 107, 22, 15, 6, 0, 1])  # Natarajan, Wong and Tadepalli
    assert mean_reciprocal_rank(published) == pytest.approx(0.82985, abs=1e-5)


def test_auc_stays_close_in_bounded_memory():
    rng = np.random.default_rng(0)
    scores = rng.random((20, 5000)) ** 8
    hits = (rng.random(scores.shape) < scores) * 1.0
    parts = [RocCurve.of(s, h, 1 - h, 1000) for s, h in zip(scores, hits)]
    whole = sum(parts[1:], parts[0])
    assert len(whole.scores) <= 1000
    assert whole.area() == pytest.approx(
        metrics.roc_auc_score(hits.ravel(), scores.ravel()), abs=1e-3
    )


@pytest.mark.parametrize("target", ["outing", None])
def test_a_streamed_file_gives_the_same_result(net, tmp_path, target):
    rows = net.sample(3000)
    rows.write_parquet(tmp_path / "rows.parquet")
    streamed = bn.evaluate(net, bn.Source(tmp_path / "rows.parquet", memory=1), target)
    whole = bn.evaluate(net, rows, target)
    for name in ("cases", "log_loss", "accuracy", "auc", "mean_reciprocal_rank"):
        assert getattr(streamed, name) == pytest.approx(getattr(whole, name))
    assert target or whole.log_likelihood == pytest.approx(net.log_likelihood(rows).sum())


def test_odd_cases_count_against_the_model():
    tree = bn.DecisionTree.learn(pl.DataFrame({"x": ["a", "b"] * 9, "y": ["p", "q"] * 9}), "y")
    result = bn.evaluate(
        tree, pl.DataFrame({"x": ["a", "b", "a", "a"], "y": ["p", "q", "new", None]})
    )
    assert (result.cases, result.accuracy) == (3, pytest.approx(2 / 3))
    assert "never saw" in str(result) and "no value of 'y', left out: 1" in str(result)
    sure = bn.Network([bn.Table("x", [0, 1], [1, 0]), bn.Table("y", [0, 1], np.eye(2), ["x"])])
    with pytest.warns(bn.BeliefnetWarning, match="impossible"):
        result = bn.evaluate(sure, pl.DataFrame({"x": [0, 0, 1], "y": [0, 1, 1]}), "y")
    assert (result.accuracy, result.log_loss) == (pytest.approx(1 / 3), np.inf)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["log_loss"] is None


def test_any_object_with_predict_proba_can_be_measured():
    class Coin:
        def predict_proba(self, frame, targets):
            return pd.DataFrame({"y=0": 1 - frame.x, "y=1": frame.x})

    result = bn.evaluate(Coin(), pd.DataFrame({"x": [0.2, 0.9, 0.6], "y": [0, 1, 0]}), "y")
    assert result.log_likelihood == pytest.approx(np.log(0.8 * 0.9 * 0.4)) and result.auc == 1


def test_command(net, tmp_path, cli):
    net.save(model := tmp_path / "net.json")
    net.sample(400).write_csv(data := tmp_path / "rows.csv")
    answer = json.loads(cli("evaluate", model, data, "--target", "enjoyed", "--json").out)
    assert answer["accuracy"] == bn.evaluate(net, data, "enjoyed").accuracy
    assert "log-likelihood" in cli("evaluate", model, data).out
    assert "held out in 3 folds" in cli("evaluate", model, data, "--folds", 3).out
    tree = data, "--learner", "tree", "--target", "enjoyed"
    assert cli("evaluate", *tree, "--hold-out", 0.25).out.startswith("100 cases of enjoyed")
    assert json.loads(cli("evaluate", *tree, "--curve", "--json").out)["sizes"][-1] == 320
    for mistake, message in [
        ((model,), "MODEL and its DATA"),
        ((data, "--learner", "tree"), "--target"),
        ((model, data, "--target", "enjoy"), "did you mean 'enjoyed'"),
        ((*tree, "--search", "tan"), "search"),
    ]:
        outcome = cli("evaluate", *mistake)
        assert outcome.status == 1 and message in outcome.err
