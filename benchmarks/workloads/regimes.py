"""HMMs with covariates, lags and mixed columns

Every fit has the default settings. The references for speed and accuracy (Dutilh et al., 2011) are
depmixS4's published fits, and that for elk (Morales et al., 2004) is the likelihood at moveHMM's
parameters. statsmodels' `MarkovRegression` has a variance for each regime, as ours has, and on the
federal funds rate it gets the better of its own start and our result. Its random starts are not
used: they end unconverged, with a regime of four steps and a variance of 1e-30.

The timed series is synthetic, with two regimes whose transitions follow one covariate. There
statsmodels has its default single start, and we have four.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import beliefnet as bn
from benchmarks.harness import Figure, Speed, data, measure


def published() -> Iterator[Figure]:
    speed = pl.read_csv(data("logs/speed.csv"))
    for name, columns, covariates, expected in (
        ("response time", ["rt"], [], -88.73),
        ("transitions on the pay-off", ["rt"], ["Pacc"], -44.20),
        ("with accuracy too", ["rt", "corr"], ["Pacc"], -255.53),
    ):
        found = bn.HMM.learn(speed, 2, columns=columns, covariates=covariates).log_likelihood(speed)
        met = abs(found - expected) < 0.01
        yield Figure(f"speed, {name}: log-likelihood", f"{found:.2f}", f"{expected:.2f}", met)
    elk = pl.read_csv(data("logs/elk_steps.csv"), null_values="NA")
    families = {"step": "gamma", "angle": "von-mises"}
    for name, lag in (("", None), (", with moveHMM's timing", 0)):
        hmm = bn.HMM.learn(
            elk, 2, families, sequence="ID", covariates="dist_water", covariate_lag=lag
        )
        found = hmm.log_likelihood(elk)
        yield Figure(f"elk{name}: log-likelihood", f"{found:.2f}", "-1887.48", found >= -1887.48)


def federal_funds() -> Iterator[Figure]:
    from statsmodels.tsa.api import MarkovRegression

    rates = pl.read_csv(data("logs/fedfunds.csv"))
    table = rates.with_columns(lag=pl.col("fedfunds").shift()).drop_nulls().to_numpy()
    hmm = bn.HMM.learn(rates, 2, columns="fedfunds", lags=1, regressors=["ogap", "inf"])
    peer = MarkovRegression(table[:, 0], 2, exog=table[:, 1:], switching_variance=True)
    rule = hmm.emission
    ours = np.hstack([hmm.transition[:, 0], rule.intercepts, *rule.slopes.T, rule.variances])
    best, found = max(peer.fit().llf, peer.fit(ours).llf), hmm.log_likelihood(rates)
    reference = f"{best:.2f} (statsmodels)"
    yield Figure("fedfunds: log-likelihood", f"{found:.2f}", reference, found >= best - 0.01)
    errors = hmm.predict(rates).observations - rates["fedfunds"].to_numpy()
    error = np.sqrt(np.nanmean(errors**2))
    yield Figure("fedfunds: one-step RMSE", f"{error:.3f}", "0.88", error <= 0.88)


def against_statsmodels(name: str, steps: int) -> Speed:
    from statsmodels.tsa.api import MarkovRegression

    terms = [bn.Term.line("x", np.array([0, 1.0, -1.0, 0]))]
    moves, emission = [[0.9, 0.1], [0.2, 0.8]], bn.Gaussian([0, 2], [1, 0.5])
    truth = bn.HMM([0.5, 0.5], moves, emission, columns="y", terms=terms)
    x = np.random.default_rng(1).normal(size=steps)
    log = pl.DataFrame({"x": x, "y": truth.sample(steps, inputs={"x": x}).observations})
    inputs = np.column_stack([np.ones(steps), x])
    peer = MarkovRegression(log["y"].to_numpy(), 2, exog_tvtp=inputs, switching_variance=True)
    bn.HMM.learn(log[:100], 2, covariates="x")
    ours, theirs = measure(partial(bn.HMM.learn, log, 2, covariates="x")), measure(peer.fit)
    # The first state's probabilities are learned here, and are the stationary ones there.
    assert 0 <= ours.result.log_likelihood(log) - theirs.result.llf < 3
    return Speed(name, ours, {"statsmodels": theirs}, 5)


def run(only: str) -> Iterator[Speed | Figure]:
    warnings.filterwarnings("ignore", module="statsmodels")
    if only in (name := "learning, 2 states x 3,000 steps, a covariate on the transitions"):
        yield against_statsmodels(name, 3000)
    if only in "speed, elk":
        yield from published()
    if only in "fedfunds":
        yield from federal_funds()
