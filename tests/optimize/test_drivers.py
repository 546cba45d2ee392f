"""The shared drivers, on a mixture of two Poisson distributions."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.optimize.checkpoints import checkpoint
from beliefnet.optimize.em import run_em, same_support
from beliefnet.optimize.gradient import finite_differences, run_gradient

# Days with 0, 1, ... death notices in The Times (Hasselblad, 1969), on which plain EM crawls.
DAYS = np.array([162, 267, 271, 185, 111, 61, 27, 8, 3, 1.0])
NOTICES = np.arange(10)
START = np.array([0.3, 0.7, 1.0, 2.5])


def step(parameters, days=DAYS):
    shares, means = parameters[:2, None], parameters[2:, None]
    joint = shares * np.exp(-means) * means**NOTICES
    counts = joint / joint.sum(0) * days
    after = [*counts.sum(1) / days.sum(), *counts @ NOTICES / counts.sum(1)]
    return days @ np.log(joint.sum(0)), np.array(after)


def slope(logs):
    parameters = np.exp(logs)
    parameters[:2] /= parameters[:2].sum()
    objective, after = step(parameters)
    moves = (after - parameters) * DAYS.sum()
    return objective, moves * [1, 1, *after[:2]]


def test_acceleration_reaches_the_published_optimum_in_far_fewer_passes():
    _, plain, _ = run_em(step, [START], valid=None, max_iter=5000, tol=1e-13)
    found, fast, _ = run_em(step, [START], tol=1e-13)
    assert found == pytest.approx([0.3599, 0.6401, 1.2561, 2.6634], abs=1e-3)
    assert fast.converged and fast.iterations * 10 < plain.iterations
    assert np.diff(fast.trace).min() >= 0


def test_gradient_ascent_reaches_the_same_optimum():
    found, report = run_gradient(slope, [np.log(START)])
    assert report.converged and report.objective == slope(found)[0]
    assert np.exp(found[2:]) == pytest.approx([1.2561, 2.6634], abs=1e-3)


def test_gradient_ascent_steps_back_from_a_cliff():
    def cliff(x):
        return (-((x[0] - 0.1) ** 2) - 1 if x[0] < 0.2 else -np.inf), -2 * (x - 0.1)

    assert run_gradient(cliff, [np.zeros(1)])[0] == pytest.approx([0.1])


@pytest.mark.parametrize("passes", range(3, 9))
def test_a_short_run_reports_the_parameters_that_it_returns(passes):
    for driver, one_pass, start in (run_em, step, START), (run_gradient, slope, np.log(START)):
        found, report, *_ = driver(one_pass, [start], max_iter=passes, tol=0)
        assert (report.iterations, report.converged) == (passes, False)
        assert report.objective == one_pass(found)[0]


def test_one_pass_is_one_textbook_step():
    found, report, _ = run_em(step, [START], max_iter=1)
    assert (found == step(START)[1]).all() and report.iterations == 1 and not report.converged


def test_multistart_drops_poor_starts_and_survives_a_stuck_one():
    rng = np.random.default_rng(0)
    starts = [
        np.array([0.5, 0.5, 2, 2]),
        *(np.r_[0.5, 0.5, rng.gamma(2, size=2)] for _ in range(8)),
    ]
    alone = [run_em(step, [start], valid=None)[1] for start in starts]
    _, report, _ = run_em(step, starts, valid=None)
    assert report.objective == pytest.approx(max(r.objective for r in alone), abs=0.05)
    assert report.iterations * 2 < sum(r.iterations for r in alone)


@pytest.mark.parametrize("bad", [{"max_iter": 0}, {"max_iter": 2.5}, {"tol": -1}, {"tol": "x"}])
def test_bad_options_are_named(bad):
    with pytest.raises(bn.BeliefnetError, match=next(iter(bad))):
        run_em(step, [START], **bad)


@pytest.mark.parametrize("stop", [3, 17, 47])
def test_an_interrupted_fit_resumes_to_the_same_bits(tmp_path, stop):
    starts = [START, np.array([0.5, 0.5, 0.1, 6]), np.array([0.9, 0.1, 2, 3])]
    calls = []

    def counted(parameters):
        calls.append(1)
        if len(calls) == stop:
            raise KeyboardInterrupt
        return step(parameters)

    whole, report, _ = run_em(step, starts, valid=same_support, tol=1e-13)
    with pytest.raises(KeyboardInterrupt), checkpoint(tmp_path / "state"):
        run_em(counted, starts, tol=1e-13)
    with checkpoint(tmp_path / "state"):
        resumed, second, _ = run_em(counted, starts, tol=1e-13)
    assert (resumed == whole).all() and second == report
    assert len(calls) == report.iterations + 3  # the pass cut short, and two to identify the job


def test_other_jobs_and_other_files_are_refused_and_left_alone(tmp_path):
    path = tmp_path / "state"
    with checkpoint(path):
        run_em(step, [START], max_iter=4)
    saved = path.read_bytes()
    for one_pass, start in (lambda p: step(p, DAYS + 1), START), (step, START * [1, 1, 1, 2]):
        with pytest.raises(bn.FormatError, match="another job"), checkpoint(path):
            run_em(one_pass, [start])
    assert path.read_bytes() == saved
    path.write_text("a,b\n")
    with pytest.raises(bn.FormatError, match="not a checkpoint"), checkpoint(path):
        run_em(step, [START])
    assert path.read_text() == "a,b\n"


def test_the_winning_pass_hands_back_its_extra_also_from_a_checkpoint(tmp_path):
    starts = [np.array([0.5, 0.5, 2, 2]), START]
    for _ in ("fresh", "resumed"):
        with checkpoint(tmp_path / "state"):
            found, _, extra = run_em(lambda p: (*step(p), p.copy()), starts)
        assert (extra == found).all()


def fit_both_ways(net, max_iter):
    rows = pl.DataFrame(list(product([0, 1], repeat=4)), list("abcd"), orient="row")
    weights = np.array([90, 20, 25, 9, 18, 8, 7, 15, 22, 6, 9, 14, 8, 16, 12, 50])
    options = {"weights": weights, "restarts": 3, "max_iter": max_iter}
    return [net.fit(rows, method=method, **options) for method in ("em", "gradient")]


def test_a_checkpoint_of_release_0_1_0_resumes(tmp_path, latent_classes):
    """The file was written after six passes from each start."""
    path = shutil.copy(Path(__file__).with_name("checkpoint-0.1.0.json"), tmp_path)
    with checkpoint(path):
        stopped = fit_both_ways(latent_classes(), 3)
    assert [net.report.iterations for net in stopped] == [18, 18]
    with checkpoint(path):
        resumed = fit_both_ways(latent_classes(), 500)
    for net, unbroken in zip(resumed, fit_both_ways(latent_classes(), 500)):
        assert net.report.converged
        assert net.report.objective == pytest.approx(unbroken.report.objective, rel=1e-7)


def test_newtons_method_leaves_a_saddle():
    slope = finite_differences(lambda x: -((x[:, 0] ** 2 - 0.25) ** 2) - x[:, 1] ** 2, 2, True)
    point, report = run_gradient(slope, [np.array([0.0, 0.3])], curved=True)
    assert report.converged
    assert np.abs(point) == pytest.approx([0.5, 0], abs=1e-3)
