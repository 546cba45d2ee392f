"""Gaussian networks.

The mean and deviation of every unobserved variable, with a fifth of the variables observed: for one
case, and then the means for a table of rows. pgmpy cannot take rows with gaps of their own.
"""

import numpy as np
import pandas as pd

import beliefnet as bn
from benchmarks.harness import Figure, Speed, data, measure
from benchmarks.networks import observed_rows, read_continuous

ROWS = 100_000


def to_pgmpy(net: bn.Network):
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    peer = LinearGaussianBayesianNetwork(net.arcs)
    peer.add_nodes_from(net.variables)
    for node in net.distributions:
        beta = [float(own) for own in (node.intercept, *node.slopes.values())]
        peer.add_cpds(LinearGaussianCPD(node.name, beta, float(node.sd), list(node.parents)))
    return peer


def one_case(name: str, net: bn.Network, peer, row: pd.DataFrame) -> Speed:
    given = row.iloc[0].to_dict()
    names = peer.predict_probability(row)[0]

    def ask():
        return [(number.mean, number.sd) for number in net.query(names, given).values()]

    ours, theirs = measure(ask), measure(lambda: peer.predict_probability(row))
    _, means, covariance = theirs.result
    expected = np.column_stack([means[0], np.sqrt(np.diag(covariance))])
    np.testing.assert_allclose(ours.result, expected, atol=1e-5)  # pgmpy rounds its covariances
    return Speed(f"{name}: one case", ours, {"pgmpy": theirs}, target=10)


def shared_columns(name: str, net: bn.Network, peer, frame: pd.DataFrame) -> Speed:
    theirs = measure(lambda: peer.predict(frame), per=ROWS)
    names = list(theirs.result.columns)
    ours = measure(lambda: net.predict(frame, names), per=ROWS)
    np.testing.assert_allclose(ours.result, theirs.result, atol=1e-5)
    return Speed(f"{name}: a row, when all have the same columns", ours, {"pgmpy": theirs})


def own_gaps(name: str, net: bn.Network, peer, share: float) -> Figure:
    frame = observed_rows(net, ROWS // 5, share)
    net.impute(frame[:100])
    ours = measure(lambda: net.impute(frame), per=len(frame))
    expected = peer.predict(frame[:1].dropna(axis=1))
    np.testing.assert_allclose(ours.result[:1][expected.columns], expected, atol=1e-5)
    what = f"{name}: a row with its own gaps, {share:.0%} observed"
    return Figure(what, f"{ours.seconds * 1e6:.1f} µs", "20 µs", ours.seconds <= 20e-6)


def run(only: str = ""):
    for name in (name for name in ("ecoli70", "arth150") if only in name):
        net = read_continuous(data(f"continuous/{name}.json"))
        peer = to_pgmpy(net)
        frame = net.sample(ROWS).to_pandas().sample(frac=0.2, axis=1, random_state=0)
        net.predict(frame[:1000], [v for v in net.variables if v not in frame])
        yield one_case(name, net, peer, frame[:1])
        yield shared_columns(name, net, peer, frame)
        if name == "ecoli70":
            yield from (own_gaps(name, net, peer, share) for share in (0.2, 0.8))
