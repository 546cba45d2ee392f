"""Latent class models, and the search for the number of classes by split-and-merge EM."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Floats
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.table import Table
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.fit import FitOptions, fit_network
from beliefnet.network.parameters.priors import Prior
from beliefnet.optimize.selection import Selection, choose_size, log_likelihood, penalty

LADDER = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32)
_FEW = 4  # up to this many classes, restarts are cheap and of use, and there are this many
_ROUGH = 1e-2  # a candidate's fit stops when a pass gains this share of the penalty for one class
_PATIENCE = 2  # tries in a row that are no better, before a direction is given up
_SPLIT_NOISE = 8  # the shape of the gamma noise that parts the halves of a class: about 35%


class ClassSearch:
    """Climbs through numbers of classes by splitting, then comes back down by merging.

    A fit with too few classes often has two true ones in one and one in two. A fit with too many
    seldom misses any, so merging its classes finds peaks that restarts do not.

    The class is the first variable of `cases`.
    """

    def __init__(self, cases: Cases, criterion: str, prior: Prior, options: FitOptions) -> None:
        self.cases, self.criterion, self.prior, self.options = cases, criterion, prior, options
        self.cost = penalty(criterion, cases.weight)
        self.fits: dict[int, BayesNet] = {}
        """The best so far for each number of classes."""
        self.passes = 0

    def run(self, allowed: Sequence[int] | None) -> Selection[BayesNet]:
        """Choose among these rising numbers, or else among all up to the top of `LADDER`."""
        best = self._choose(allowed or LADDER, self._by_splitting, _PATIENCE).best
        larger = [count for count in self.fits if count > best]
        if larger:
            down = [count for count in range(larger[0], 0, -1) if not allowed or count in allowed]
            self._choose(down, self._by_merging, _PATIENCE)
        return self._choose(sorted(self.fits), self.fits.__getitem__, None)

    def _choose(
        self, counts: Sequence[int], fit: Callable[[int], BayesNet], patience: int | None
    ) -> Selection[BayesNet]:
        return choose_size(
            counts, fit, lambda net: self.cost * net.free_parameters, self.criterion, patience
        )

    def _by_splitting(self, count: int) -> BayesNet:
        if not self.fits:
            return self._fit(alike(self.cases, count), 1e-6)
        smaller = self.fits[max(self.fits)]
        rng = np.random.default_rng([self.options.seed or 0, count])
        counts = _counts(smaller)
        sources = np.resize(np.argsort(self._fit_of(counts), kind="stable"), count)  # worst first
        pieces = np.bincount(sources)[sources, None]
        draws = rng.gamma(_SPLIT_NOISE, 1 / _SPLIT_NOISE, (count, counts.shape[1]))
        noise = np.where(pieces > 1, draws, 1)
        noise[:, 0] = 1
        return self._fit(_network(self.cases, counts[sources] / pieces * noise), self._tol(smaller))

    def _by_merging(self, count: int) -> BayesNet:
        if count == max(self.fits):
            return self.fits[count]
        larger = self.fits[min(other for other in self.fits if other > count)]
        return self._fit(
            _network(self.cases, self._merged(_counts(larger), count)), self._tol(larger)
        )

    def _fit_of(self, counts: Floats) -> Floats:
        """For each class, the log-likelihood of its cases under its own tables."""
        cells, columns = counts[:, 1:], len(self.cases.dataset.variables) - 1
        shares = cells * columns / np.maximum(cells.sum(axis=1, keepdims=True), 1e-300)
        return (cells * np.log(np.where(shares > 0, shares, 1))).sum(axis=1)

    def _merged(self, counts: Floats, wanted: int) -> Floats:
        """Keep pooling the two classes whose cases lose the least likelihood by it."""
        alive, losses = np.ones(len(counts), bool), np.empty((len(counts), len(counts)))

        def compare(k: int) -> None:
            apart = self._fit_of(counts)
            loss = apart[k] + apart - self._fit_of(counts[k] + counts)
            losses[k] = losses[:, k] = np.where(alive, loss, np.inf)
            losses[k, k] = np.inf

        for k in range(len(counts)):
            compare(k)
        for _ in range(len(counts) - wanted):
            kept, gone = divmod(int(losses.argmin()), len(counts))
            counts[kept] += counts[gone]
            alive[gone] = False
            losses[gone] = losses[:, gone] = np.inf
            compare(kept)
        return counts[alive]

    def _tol(self, near: BayesNet) -> float:
        each = self.cost * near.free_parameters / len(near.domain[0].states)
        return _ROUGH * each / max(-log_likelihood(near), 1)

    def _fit(self, start: BayesNet, tol: float) -> BayesNet:
        count = len(start.domain[0].states)
        restarts = self.options.restarts or (_FEW if 1 < count <= _FEW else 1)
        options = replace(self.options, tol=tol, restarts=restarts)
        net = fit_network(start, self.cases, prior=self.prior, **vars(options))
        assert net.report
        self.passes += net.report.iterations
        self.fits[count] = max(self.fits.get(count, net), net, key=log_likelihood)
        return self.fits[count]


def alike(cases: Cases, count: int) -> BayesNet:
    """Classes that do not differ, in whose place a fit takes random starts."""
    states = sum(len(variable.states) for variable in cases.dataset.variables[1:])
    return _network(cases, np.ones((count, 1 + states)))


def _counts(net: BayesNet) -> Floats:
    """A row for each class: its cases, then those in each state of each other variable."""
    return np.column_stack([np.asarray(item.counts) for item in net.distributions])


def _network(cases: Cases, counts: Floats) -> BayesNet:
    hidden, *observed = cases.dataset.variables
    bounds = pairwise(1 + offsets([len(variable.states) for variable in observed]))
    features = (
        Table.from_counts(variable.name, variable, counts[:, start:stop], [hidden.name])
        for variable, (start, stop) in zip(observed, bounds)
    )
    return BayesNet([Table.from_counts(hidden.name, range(len(counts)), counts[:, 0]), *features])
