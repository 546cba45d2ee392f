"""Conditional linear Gaussian networks the slow way: every world of labels, and dense algebra."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats

import beliefnet as bn


def random_gaussian_network(seed, labels=4, numbers=5):
    """Labels of every kind of node, with some zeros; then numbers that depend on anything."""
    rng, nodes, sizes = np.random.default_rng(seed), [], {}

    def some(names):
        return list(rng.permutation(names)[: rng.integers(3)])

    for name in (f"d{i}" for i in range(labels)):
        parents, kind = some(list(sizes)), rng.integers(3)
        shape, size = [sizes[parent] for parent in parents], int(rng.integers(2, 4))
        if kind == 0 and shape == [2, 2]:
            nodes.append(bn.NoisyOr(name, [0, 1], rng.random(2), parents, leak=0.1))
        elif kind == 1:
            weights = [rng.normal(size=(own, size)) for own in shape]
            nodes.append(bn.Softmax(name, range(size), weights, parents, rng.normal(size=size)))
        else:
            table = rng.random([*shape, size]) * (rng.random([*shape, size]) > 0.2)
            table[..., 0] += 0.01
            nodes.append(bn.Table(name, range(size), table / table.sum(-1)[..., None], parents))
        sizes[name] = len(nodes[-1].states)
    for i in range(numbers):
        parents = some(list(sizes))
        shape = [sizes[parent] for parent in parents]
        slopes = {p: rng.normal(size=shape) for p in some([f"x{j}" for j in range(i)])}
        sd = rng.uniform(0.3, 2, [size if rng.random() < 0.5 else 1 for size in shape])
        nodes.append(bn.Normal(f"x{i}", rng.normal(size=shape), sd, slopes, parents))
    return bn.Network([nodes[i] for i in rng.permutation(len(nodes))])


class World(NamedTuple):
    states: dict
    weight: float
    """The probability of the labels, times the density of the observed numbers."""
    mean: np.ndarray
    covariance: np.ndarray


def worlds(net, given, likelihood=None):
    """Each possible combination of the labels, with the numbers' posterior in it."""
    labels = [v.name for v in net.domain if not v.numeric]
    numbers = [v.name for v in net.numeric]
    seen = [i for i, name in enumerate(numbers) if name in given]
    values = np.array([given[numbers[i]] for i in seen])
    tables = {name: net.table(name) for name in labels}
    for codes in product(*([given[n]] if n in given else net.states(n) for n in labels)):
        states, weight = dict(zip(labels, codes)), 1.0
        for name in labels:
            weight *= tables[name][(*(states[p] for p in net.parents(name)), states[name])]
        for name, weights in (likelihood or {}).items():
            weight *= weights[states[name]]
        mean, covariance = _prior(net, numbers, states)
        if seen:
            inner = covariance[np.ix_(seen, seen)]
            weight *= stats.multivariate_normal.pdf(values, mean[seen], inner)
            gain = covariance[:, seen] @ np.linalg.inv(inner)
            mean, covariance = (
                mean + gain @ (values - mean[seen]),
                covariance - gain @ covariance[seen],
            )
        if weight > 0:
            yield World(states, weight, mean, covariance)


def _prior(net, numbers, states):
    slopes, intercepts, sds = np.zeros((len(numbers), len(numbers))), [], []
    for i, node in enumerate(map(net.distribution, numbers)):
        at = [states[label] for label in node.labels]
        own = [node.intercept, node.sd, *node.slopes.values()]
        intercept, sd, *rest = (
            a[tuple(np.minimum(at, np.array(a.shape) - 1).astype(int))] for a in own
        )
        intercepts.append(intercept)
        sds.append(sd)
        slopes[i, [numbers.index(parent) for parent in node.slopes]] = rest
    spread = np.linalg.inv(np.eye(len(numbers)) - slopes)
    return spread @ intercepts, (spread * np.square(sds)) @ spread.T
