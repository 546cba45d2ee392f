"""Random networks with every kind of mixed node, and plain likelihood weighting in NumPy."""

import numpy as np
from scipy.special import logsumexp, softmax

import beliefnet as bn
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Column, Term
from beliefnet.graphical.scale import IDENTITY, Scale
from beliefnet.inference.mixed.records import Evidence

LATENT = [-3, -1, 0, 1, 3]
SCALES = [
    None,
    Scale(LATENT, [-1.2, -0.8, -0.3, 0.7, 5]),  # skewed
    Scale(LATENT, [-1, -0.5, -0.5, 0.5, 4]),  # with an atom
    Scale(LATENT, [-2, -1, 0, 1.5, 4], step=0.5),
]


def random_term(rng, parents, outputs, strength):
    knots = {p.name: np.sort(rng.normal([-2, -0.7, 0.7, 2], 0.2)) for p in parents if p.numeric}
    shape = [4 + len(p.words) if p.numeric else len(p.states) for p in parents]
    return Term([p.name for p in parents], rng.normal(0, strength, (*shape, outputs)), knots)


def random_additive(rng, parents, outputs, strength=0.8):
    terms = [random_term(rng, [parent], outputs, strength) for parent in parents]
    if len(parents) > 1 and rng.random() < 0.4:
        terms.append(random_term(rng, parents[:2], outputs, strength / 2))
    return Additive(rng.normal(0, 0.3, outputs), tuple(terms))


def random_network(rng, size=7, noise=0.6):
    nodes = []
    for i in range(size):
        name = f"v{i}"
        above = [nodes[j].variable for j in rng.permutation(i)[: rng.integers(1, 4)]]
        names = [parent.name for parent in above]
        states = list("abcd"[: rng.integers(2, 5)])
        if rng.random() < 0.6:
            words = ("never",) if rng.random() < 0.2 else ()
            log_sd = random_additive(rng, above[:1], 1, 0.2)
            log_sd = log_sd._replace(bias=log_sd.bias + np.log(noise if above else 1))
            scores = random_additive(rng, above, 2) if words else None
            mean, scale = random_additive(rng, above, 1), SCALES[rng.integers(len(SCALES))]
            variable = Variable.number(name, words=words)
            ranges = {parent.name: (-0.8, 1.2, noise) for parent in above if parent.numeric}
            node = bn.Numeric(name, variable, names, mean, log_sd, scale, scores, ranges=ranges)
            nodes.append(node)
        elif any(parent.numeric for parent in above):
            bias, terms = random_additive(rng, above, len(states), 1.5)
            nodes.append(bn.Softmax(name, states, terms, names, bias))
        else:
            shape = [len(parent.states) for parent in above]
            nodes.append(bn.Table(name, states, rng.dirichlet([0.7] * len(states), shape), names))
    return bn.Network(nodes)


def simulate(net, rng, count, given=None):
    """Columns and log weights. The variables are in order; `given` maps names to (code, number)."""
    columns, log_weights = {"": Column(np.zeros(count, int))}, np.zeros(count)
    for node in net.distributions:
        if isinstance(node, bn.Numeric):
            scores = node.word_scores
            chances = np.ones((count, 1)) if scores is None else softmax(scores(columns), axis=1)
        elif isinstance(node, bn.Softmax):
            chances = softmax(node.scores(columns), axis=1)
        else:
            rows = net.table(node.name)[tuple(columns[p].codes for p in node.parents)]
            chances = np.broadcast_to(rows, (count, len(node.states)))
        if given and node.name in given:
            code, number = given[node.name]
            columns[node.name] = Column(np.full(count, code), np.full(count, number))
            with np.errstate(divide="ignore"):
                is_number = node.variable.numeric and code == 0
                log_weights += (
                    node.log_likelihood(columns) if is_number else np.log(chances[:, code])
                )
            continue
        codes = (rng.random((count, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        numbers = None
        if node.variable.numeric:
            numbers = (node.scale or IDENTITY)(rng.normal(*node.latent(columns)))
            numbers[codes > 0] = np.nan
        columns[node.name] = Column(codes, numbers)
    return columns, log_weights


def random_case(net, rng, observed=0.4):
    row, _ = simulate(net, rng, 1)
    return {
        v.name: (row[v.name].codes[0], row[v.name].numbers[0] if v.numeric else np.nan)
        for v in net.domain
        if rng.random() < observed
    }


def evidence_of(net, *cases, **shared):
    codes = [[case.get(v.name, (-1,))[0] for case in cases] for v in net.domain]
    numbers = [[case.get(v.name, (0, np.nan))[1] for case in cases] for v in net.numeric]
    numbers = np.array(numbers, float).reshape(-1, len(cases))
    return Evidence(np.array(codes, np.int16), numbers, **shared)


def summary(net, columns, log_weights):
    """The log evidence, all probabilities, means and deviations, and the effective samples."""
    weights = softmax(log_weights)
    counts = [np.bincount(columns[v.name].codes, weights, len(v.states)) for v in net.domain]
    means, sds = np.full((2, len(net.numeric)), np.nan)
    for k, variable in enumerate(net.numeric):
        codes, numbers = columns[variable.name]
        numbers, own = numbers[codes == 0], weights[codes == 0]
        if own.any():
            means[k] = np.average(numbers, weights=own)
            sds[k] = np.sqrt(np.average((numbers - means[k]) ** 2, weights=own))
    log_evidence = logsumexp(log_weights) - np.log(len(weights))
    return log_evidence, np.concatenate(counts), means, sds, 1 / (weights @ weights)
