"""Latent class models, and the search for the number of classes by split-and-merge EM."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Bools, Floats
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
        self.fits: dict[int, Any] = {}
        """The best so far for each number of classes."""
        self.passes = 0

    def run(self, allowed: Sequence[int] | None) -> Selection[Any]:
        """Choose among these rising numbers, or else among all up to the top of `LADDER`."""
        best = self._choose(allowed or LADDER, self._by_splitting, _PATIENCE).best
        larger = [count for count in self.fits if count > best]
        if larger:
            down = [count for count in range(larger[0], 0, -1) if not allowed or count in allowed]
            self._choose(down, self._by_merging, _PATIENCE)
        return self._choose(sorted(self.fits), self.fits.__getitem__, None)

    def _choose(
        self, counts: Sequence[int], fit: Callable[[int], Any], patience: int | None
    ) -> Selection[Any]:
        return choose_size(
            counts, fit, lambda net: self.cost * net.free_parameters, self.criterion, patience
        )

    def _by_splitting(self, count: int) -> Any:
        if not self.fits:
            return self._fit(self.alike(count), 1e-6)
        smaller = self.fits[max(self.fits)]
        rng = np.random.default_rng([self.options.seed or 0, count])
        counts = self.counts(smaller)
        sources = np.resize(np.argsort(self.fit_of(counts), kind="stable"), count)  # worst first
        pieces = np.bincount(sources)[sources]
        start = self.parted(counts[sources] / pieces[:, None], pieces > 1, rng)
        return self._fit(start, self._tol(smaller))

    def _by_merging(self, count: int) -> Any:
        if count == max(self.fits):
            return self.fits[count]
        larger = self.fits[min(other for other in self.fits if other > count)]
        return self._fit(self._merged(self.counts(larger), count), self._tol(larger))

    def _merged(self, counts: Floats, wanted: int) -> Floats:
        """Keep pooling the two classes whose cases lose the least likelihood by it."""
        alive, losses = np.ones(len(counts), bool), np.empty((len(counts), len(counts)))

        def compare(k: int) -> None:
            apart = self.fit_of(counts)
            loss = apart[k] + apart - self.fit_of(counts[k] + counts)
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

    def _tol(self, near: Any) -> float:
        each = self.cost * near.free_parameters / len(self.counts(near))
        return _ROUGH * each / max(abs(log_likelihood(near)), 1)

    def _fit(self, start: Floats, tol: float) -> Any:
        count = len(start)
        restarts = self.options.restarts or (_FEW if 1 < count <= _FEW else 1)
        model = self.fitted(start, replace(self.options, tol=tol, restarts=restarts))
        self.passes += model.report.iterations
        self.fits[count] = max(self.fits.get(count, model), model, key=log_likelihood)
        return self.fits[count]

    # The model of a class, which is here a table for each variable

    def alike(self, count: int) -> Floats:
        """The counts of classes that do not differ, in whose place a fit takes random starts."""
        states = sum(len(variable.states) for variable in self.cases.dataset.variables[1:])
        return np.ones((count, 1 + states))

    def counts(self, model: Any) -> Floats:
        """A row for each class: its cases, then those in each state of each other variable."""
        return np.column_stack([np.asarray(item.counts) for item in model.distributions])

    def fitted(self, counts: Floats, options: FitOptions) -> Any:
        start = _network(self.cases, counts)
        return fit_network(start, self.cases, prior=self.prior, **vars(options))

    def fit_of(self, counts: Floats) -> Floats:
        """For each class, the log-likelihood of its cases under its own tables."""
        cells, columns = counts[:, 1:], len(self.cases.dataset.variables) - 1
        shares = cells * columns / np.maximum(cells.sum(axis=1, keepdims=True), 1e-300)
        return (cells * np.log(np.where(shares > 0, shares, 1))).sum(axis=1)

    def parted(self, counts: Floats, split: Bools, rng: np.random.Generator) -> Floats:
        """With noise in the classes that are parts of one."""
        draws = rng.gamma(_SPLIT_NOISE, 1 / _SPLIT_NOISE, counts.shape)
        noise = np.where(split[:, None], draws, 1)
        noise[:, 0] = 1
        return counts * noise


def _network(cases: Cases, counts: Floats) -> BayesNet:
    hidden, *observed = cases.dataset.variables
    bounds = pairwise(1 + offsets([len(variable.states) for variable in observed]))
    features = (
        Table.from_counts(variable.name, variable, counts[:, start:stop], [hidden.name])
        for variable, (start, stop) in zip(observed, bounds)
    )
    return BayesNet([Table.from_counts(hidden.name, range(len(counts)), counts[:, 0]), *features])
