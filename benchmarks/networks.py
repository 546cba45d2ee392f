"""The reference networks, cases drawn from them, and the peers' copies of them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import beliefnet as bn
from benchmarks.harness import data


def load(name: str) -> bn.Network:
    return bn.load(data(f"networks/{name}.bif.gz"))


def read_continuous(path: Path) -> bn.Network:
    """A conditional linear Gaussian network, from the JSON of the reference data."""
    nodes, sizes = [], {}
    for node in json.loads(path.read_text())["nodes"]:
        name, labels = node["name"], node["discrete_parents"]
        shape = [sizes[label] for label in labels]
        if node["kind"] == "discrete":
            sizes[name] = len(node["states"])
            table = np.reshape(node["table"], [*shape, -1], order="F")
            nodes.append(bn.Table(name, node["states"], table, labels))
        else:
            columns = np.column_stack([node["sd"], node["coefficients"]]).T
            sd, intercept, *slopes = (np.reshape(own, shape, order="F") for own in columns)
            by_parent = dict(zip(node["continuous_parents"], slopes))
            nodes.append(bn.Normal(name, intercept, sd, by_parent, labels))
    return bn.Network(nodes)


def observed_rows(net: bn.Network, rows: int, share: float = 0.2, seed: int = 1) -> pd.DataFrame:
    """Sampled rows, each of which keeps its own random share of the variables."""
    frame = net.sample(rows, seed=seed).to_pandas()
    ranks = np.random.default_rng(seed).random(frame.shape).argsort(axis=1)
    return frame.where(ranks < round(share * frame.shape[1]))


def cases(frame: pd.DataFrame) -> list[dict]:
    return [{k: v for k, v in row.items() if v == v} for row in frame.to_dict("records")]


def to_agrum(net: bn.Network):
    """A copy in double precision; pyAgrum's BIF reader rounds to single."""
    import pyagrum as gum

    peer = gum.BayesNet()
    for name in net.variables:
        peer.add(gum.LabelizedVariable(name, name, [str(state) for state in net.states(name)]))
    peer.beginTopologyTransformation()
    for name in net.variables:
        for parent in reversed(net.parents(name)):
            peer.addArc(parent, name)
    peer.endTopologyTransformation()
    for name in net.variables:
        peer.cpt(name).fillWith(net.table(name).ravel().tolist())
    return peer
