"""A block of particles, and the mixture that proposes them."""

from typing import NamedTuple, Self

import numpy as np

from beliefnet.core.types import Floats, Ints
from beliefnet.inference.mixed.nodes import Nodes
from beliefnet.inference.mixed.patches import MOST_STATES

COMPONENTS = 12  # each adds to the cost of every particle
SLACK = 100.0  # a stray is drawn with this many times its own deviation


class Mixture(NamedTuple):
    """Component k looks ahead by exp(linear[k] . f - f . quadratic[k] . f / 2), for features f.

    A label's features mark its state. A number's is its latent distance from the anchor, in units.
    A feature's row holds the look-ahead of its node, given the nodes before it.
    """

    size: Ints
    """One number: the components in use."""
    shares: Floats
    anchors: Floats
    """(components, nodes): the particle at which each was linearised."""
    linear: Floats
    quadratic: Floats
    """Only the lower triangle is kept."""
    sharp: Ints
    """For a number's feature, an observed child that all but fixes it, or NONE."""
    strays: Ints
    """A hidden number that the component takes for a stray, or NONE. The look-ahead places it."""


class Particles(NamedTuple):
    """The last axis is a block's columns."""

    points: Floats
    """For each node: a label's state, or a number's latent point, which is NaN for a word."""
    uniforms: Floats
    components: Ints
    log_weights: Floats
    log_joints: Floats
    """The density of each particle with the evidence; left out if all are drawn freely."""
    misfits: Floats
    """How unlikely, in logs, each particle makes the observed number that it fits worst."""
    ratios: Floats
    """For each component, its density over the network's, in logs; finally its responsibility."""
    twisted: Floats
    """(components, states, columns) of working memory."""

    @classmethod
    def of(cls, model: Nodes, columns: int) -> Self:
        states = min(max(model.nodes["width"].max(), 3), MOST_STATES)
        points, uniforms = np.zeros((2, len(model.nodes), columns))
        log_weights, log_joints, misfits = np.empty((3, columns))
        ratios, twisted = np.empty((COMPONENTS, columns)), np.empty((COMPONENTS, states, columns))
        components = np.zeros(columns, np.int64)
        return cls(points, uniforms, components, log_weights, log_joints, misfits, ratios, twisted)
