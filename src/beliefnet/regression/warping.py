"""Learning a number's scale along with its mean: a transformation model (Hothorn et al., 2018).

The column's range is cut into pieces, each with a latent length. The noise has deviation 1, so
those lengths set both the shape of the map and the size of the noise.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.graphical.additive import Column
from beliefnet.graphical.scale import Scale
from beliefnet.regression.design import Design
from beliefnet.regression.laplace import Covariance
from beliefnet.regression.likelihoods import Censored, Derivatives, Likelihood
from beliefnet.regression.pieces import pieces_of

_ROUGHNESS = (0.001, 0.1, 0.4, 1.5)  # deviations of the change in log slope from piece to piece
_ODDS_OF_STRAIGHT = 2.0  # in nats: a straight scale is simpler to read
_LONGEST = 1e5  # deviations of the noise across the range; an exact relation stops here
_MOST_STEPS, _SETTLED, _LARGEST_MOVE = 20, 0.05, 2  # of Newton's method on the log lengths
_SLIVER, _FAR = 1e-3, 1e3  # an atom at an end: the ramp onto it; its length over the others'


class _Objective(NamedTuple):
    """The log-likelihood of the lengths: counts . log(lengths), less a quadratic."""

    counts: Floats
    curvature: Floats
    pull: Floats


class Warped(Likelihood):
    """The likelihood of numbers, whose latent mean is the output."""

    def __init__(self, numbers: Floats, weights: Floats) -> None:
        from scipy.special import ndtri

        self.weights, self.pieces = weights, pieces_of(numbers, weights)
        edges, atoms, own, step, _, _ = self.pieces
        self.widths = np.where(atoms, step or 1, np.diff(edges))
        self.open = np.zeros(len(atoms))
        """-1 or 1 for an atom at an end, which takes all latent points beyond its inner edge."""
        self.open[[0, -1]] = np.where(atoms[[0, -1]], [-1, 1], 0)
        self.ramps = (np.arange(len(atoms))[:, None] < own).astype(float)
        """Shape (pieces, rows): how much of each piece lies below the row, less the mean."""
        within = np.where(atoms[own], 0.5, (numbers - edges[own]) / self.widths[own])
        self.ramps[own, np.arange(len(own))] = within
        self.ramps[self.open != 0] = 0
        self._centres = self.ramps @ weights / weights.sum()
        self.ramps -= self._centres[:, None]
        self._shares = np.where(atoms, 1, step / self.widths)  # of its piece, that a value takes
        mass = np.append(0, np.cumsum(np.bincount(own, weights, len(atoms)) + 0.25))
        self._set_lengths(np.diff(ndtri((mass + 0.5) / (mass[-1] + 1))))

    def _set_lengths(self, lengths: Floats) -> None:
        own = self.pieces.of_rows
        self.lengths = lengths * min(1, _LONGEST / lengths.sum())
        spans = self._shares * self.lengths
        self.latent = Censored(self.lengths @ self.ramps, spans[own], self.open[own])
        self._jacobians = np.log(np.where(self.open, 1, self.lengths) / self.widths)[own]

    def __call__(self, outputs: Floats) -> Derivatives:
        here = self.latent(outputs)
        return here._replace(losses=here.losses - self._jacobians)

    def adapt(self, outputs: Floats, design: Design, covariance: Covariance) -> float:
        """Improve the lengths, with the mean free to follow. Returns how far the latent grew."""
        here, stretch = self.latent.with_stretch(outputs)
        weighted = self.ramps * (here.information[0] * self.weights)
        curvature = weighted @ self.ramps.T - covariance.explained(design, weighted)
        eigenvalues, vectors = np.linalg.eigh(curvature)  # rounding may leave some below zero
        curvature = (vectors * np.abs(eigenvalues)) @ vectors.T
        pull = self.ramps @ (here.scores[0] * self.weights) - curvature @ self.lengths
        counts = np.bincount(self.pieces.of_rows, stretch * self.weights, len(self.widths))
        objective = _Objective(counts + 1e-3, curvature, pull)

        fits = [self._best_lengths(objective, roughness) for roughness in _ROUGHNESS]
        odds = [evidence for evidence, _, _ in fits]
        odds[0] += _ODDS_OF_STRAIGHT
        best = int(np.argmax(odds))
        _, lengths, self.freedom = fits[best]
        if best == 0:
            plain = ~self.pieces.atoms
            lengths[plain] = self.widths[plain] * lengths[plain].sum() / self.widths[plain].sum()
        before = self.lengths[self.open == 0].sum()
        self._set_lengths(lengths)
        return float(self.lengths[self.open == 0].sum() / before)

    def _best_lengths(self, objective: _Objective, roughness: float) -> tuple[float, Floats, float]:
        """With a random walk on the log slopes: the log evidence, the lengths, their freedom."""
        counts, curvature, pull = objective
        steps = np.diff(np.eye(len(counts))[~self.pieces.atoms], axis=0) / roughness
        penalty, origin, free = steps.T @ steps, np.log(self.widths), self.open == 0

        def value(logs: Floats) -> float:
            lengths, bends = np.exp(logs), steps @ (logs - origin)
            quadratic = lengths @ (curvature @ lengths / 2 + pull) + bends @ bends / 2
            return float(counts @ logs - quadratic)

        logs = np.log(self.lengths)
        reached = value(logs)
        for _ in range(_MOST_STEPS):
            lengths = np.exp(logs)
            slopes = counts - lengths * (curvature @ lengths + pull) - penalty @ (logs - origin)
            hessian = np.outer(lengths, lengths) * curvature + np.diag(counts) + penalty
            move = np.linalg.solve(hessian, slopes * free)
            if move @ slopes < _SETTLED:
                break
            move /= max(1, np.abs(move).max() / _LARGEST_MOVE)
            while value(logs + move) < reached and np.abs(move).max() > 1e-9:
                move /= 2
            logs = logs + move
            reached = value(logs)
        occam = np.linalg.slogdet(hessian)[1] / 2 + len(steps) * np.log(roughness)
        freedom = free.sum() - np.trace(np.linalg.solve(hessian, penalty))
        return reached - occam, np.exp(logs), freedom

    def in_node_units(self, coefficients: Floats) -> Floats:
        return coefficients * self.scale()[2]

    def for_other_rows(self) -> Callable[[Column], Likelihood]:
        return partial(_through_scale, *self.scale())

    def scale(self) -> tuple[Scale, float, float]:
        """A scale whose latent is about in the column's units; the shift and unit of that."""
        edges, atoms, _, step, low, high = self.pieces
        lengths = np.where(self.open == 0, self.lengths, 0)
        latent = np.append(0, lengths.cumsum()) - self._centres @ lengths
        # A line of the pieces' mean slope and height, by the rows that they hold.
        plain = ~atoms
        mass = np.bincount(self.pieces.of_rows, self.weights, len(atoms))[plain] + 1e-9
        rise = np.average(np.diff(edges)[plain], weights=mass)
        unit = rise / np.average(lengths[plain], weights=mass)
        shift = np.average((edges[:-1] - unit * latent[:-1])[plain], weights=mass)
        points = list(zip(latent, edges))
        if np.allclose(shift + unit * latent, edges, 0, 1e-9 * (edges[-1] - edges[0])):
            points = [points[0], points[-1]]
        far = _FAR * lengths.sum()
        for end, side, atom in ((0, -1, low), (-1, 1, high)):
            if atoms[end]:
                edge = points.pop(end)[0]
                points += [(edge + side * _SLIVER, atom), (edge + side * far, atom)]
                points.append((edge + side * (far + 1), atom + side * unit))
                points.sort()
        latent, values = np.transpose(points)
        return Scale(shift + unit * latent, values, step, low, high), shift, unit


def _through_scale(scale: Scale, shift: float, unit: float, column: Column) -> Likelihood:
    low, high = scale.interval(np.asarray(column.numbers))
    return Censored.between((low - shift) / unit, (high - shift) / unit)
