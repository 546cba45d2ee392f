"""The nodes of the treatment and the outcome, made fit to impute from.

They were learned to predict new rows, so their terms are shrunk and their deviations allow for
their own errors. Either would weaken the ties of an imputed confounder, and so leave a bias.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar

from beliefnet.causal.nuisance import Nodes
from beliefnet.causal.study import Study
from beliefnet.core import arrays
from beliefnet.core.types import Floats
from beliefnet.graphical.additive import Additive, Columns, Term
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import IDENTITY
from beliefnet.graphical.softmax import Softmax
from beliefnet.network.intervals.regressions import Smooth
from beliefnet.optimize.gradient import run_gradient

_REPLAYED = 3000  # rows that give the shape of a posterior; all the cases give its width


def imputers(study: Study, nodes: Nodes, random: np.random.Generator) -> list[Distribution]:
    """Both nodes, with coefficients that are drawn from their posteriors."""
    outcome = nodes.outcome.node
    scores = outcome.scores if isinstance(outcome, Softmax) else outcome.mean
    prognostic = [term for term in scores.terms if study.treatment.name not in term.parents]
    drawn = []
    for fitted in nodes:
        node, (rows, weights) = fitted.node, fitted.learned_from()
        if fitted is nodes.treatment and isinstance(node, Softmax):
            node = _with_slopes(node, prognostic, rows, weights)
        parents = [it for it in (*study.covariates, study.treatment) if it.name in node.parents]
        some = random.permutation(len(weights))[:_REPLAYED]
        replayed = {name: column.at(some) for name, column in rows.items()}
        own = Smooth(node, parents, replayed, float(weights.sum())).draw(random)
        drawn.append(_with_own_spread(own, rows, weights) if isinstance(own, Numeric) else own)
    return drawn


def _with_slopes(node: Softmax, terms: Sequence[Term], rows: Columns, weights: Floats) -> Softmax:
    """The node plus the multiples of these terms that fit best, so it is not shrunk along them."""
    parts = [term(rows) for term in terms]
    features = np.hstack([np.ones((len(weights), 1)), *parts])
    sizes = np.sqrt(np.average(np.square(features), 0, weights)) + np.finfo(float).tiny
    features /= sizes
    start, states = node.scores(rows), len(node.states)
    truth = np.eye(states)[rows[node.name].codes]

    def objective(slopes: Floats) -> tuple[float, Floats]:
        logs = arrays.log_softmax(start + features @ slopes.reshape(-1, states))
        pull = features.T @ ((truth - np.exp(logs)) * weights[:, None])
        value = weights @ (logs * truth).sum(axis=1) - slopes @ slopes / 2
        return float(value), pull.ravel() - slopes

    slopes, _ = run_gradient(objective, [np.zeros(len(sizes) * states)], tol=1e-6)
    ends = np.cumsum([1, *(part.shape[1] for part in parts)])
    bias, *each = np.split(slopes.reshape(-1, states) / sizes[:, None], ends)
    added = (term.with_values(term.values @ own) for term, own in zip(terms, each))
    scores = node.scores.plus(Additive(bias[0], tuple(added)))
    return node.with_scores(scores, parents=scores.parents)


def _with_own_spread(node: Numeric, rows: Columns, weights: Floats) -> Numeric:
    """With its deviation rescaled to its errors in these rows, as a Gibbs sampler would have it."""
    values, scale = np.asarray(rows[node.name].numbers), node.scale or IDENTITY
    means, deviations = node.latent(rows)

    def loss(growth: float) -> float:
        return -float(weights @ scale.log_likelihood(values, means, deviations * math.exp(growth)))

    return node.widened(minimize_scalar(loss, bounds=(-1, 1), options={"xatol": 2e-3}).x)
