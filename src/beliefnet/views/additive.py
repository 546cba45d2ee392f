"""An additive node as a panel for each parent or pair, the most important first."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from beliefnet.core.text import counted
from beliefnet.core.types import Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Column
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.network.advice.mixed import levels
from beliefnet.network.advice.shapes import POINTS, Grids, decomposed, on_grid
from beliefnet.network.network import Network
from beliefnet.views.histograms import rough
from beliefnet.views.panels import HEIGHT, MOST_ROWS, WIDTH, Panel
from beliefnet.views.scene import Scene, shorten
from beliefnet.views.style import MUTED

MOST_TERMS = 12
_MOST_CURVES = 5  # in one panel


class Axis(NamedTuple):
    variable: Variable
    labels: list[str]
    points: Column | None
    """If it runs along a line: a number, or a count that was learned as a label."""


class Shape(NamedTuple):
    axes: list[Axis]
    """Labels before numbers."""
    values: Floats
    """An axis for each parent's grid, and one for the outputs."""
    variances: Floats
    """Of each output, over the cases of the network."""

    @property
    def is_heat_map(self) -> bool:
        *others, last = self.axes
        curves = math.prod(len(axis.labels) for axis in others)
        return bool(others) and (last.points is None or curves > _MOST_CURVES)


def additive_node(
    scene: Scene, net: Network, node: Numeric | Softmax, top: int, across: int
) -> None:
    """Add the `top` terms of each of the node's sums below the scene, `across` to a row."""
    for what, model, outputs in _sums(node):
        shapes = _shapes(net, model)
        if shapes:
            scene.caption(f"Added to {what}")
            _panels(scene, shapes[:top], outputs, across)
        if len(shapes) > top:
            scene.caption(f"and {counted(len(shapes) - top, 'smaller term')}", MUTED)
    if isinstance(node, Numeric) and node.scale is not None and node.mean.terms:
        numbers = np.asarray(net.prior_grids[node.name].points.numbers)[:POINTS]
        lows, highs = node.scale.interval(numbers)
        # An atom has a whole range of latent values.
        latent = np.full(POINTS, np.median(highs)).clip(lows, highs)
        panel = Panel(scene, 12, scene.height)
        panel.title("The latent value of", node.name)
        alone = Variable.number(node.name, node.variable.unit)
        panel.curves(alone, Column(np.zeros(POINTS), numbers), latent[:, None], _span([latent]))
        scene.width = max(scene.width, WIDTH)
        scene.height += HEIGHT


def _sums(node: Numeric | Softmax) -> list[tuple[str, Additive, Sequence[object]]]:
    """Each in words, with the names of its outputs."""
    name = shorten(node.name)
    if isinstance(node, Softmax):
        return [_odds(node.scores, name, node.states)]
    subject = name if node.scale is None else f"the latent value of {name}"
    sums: list[tuple[str, Additive, Sequence[object]]] = [(subject, node.mean, [name])]
    if not isinstance(node, Normal):  # whose deviation may be zero, and is a plain table
        sums.append((f"the log deviation of {name}", node.log_sd, [name]))
    if node.word_scores is not None:
        sums.append(_odds(node.word_scores, name, node.states))
    return sums


def _odds(
    scores: Additive, name: str, states: Sequence[object]
) -> tuple[str, Additive, Sequence[object]]:
    """Only differences of scores count: for two states the one, and else each from their mean."""
    if len(states) == 2:
        what, contrasts = f"the log odds of {name}={shorten(states[1])}", np.array([[-1.0], [1.0]])
    else:
        what = f"the log odds of each state of {name}"
        contrasts = np.eye(len(states)) - 1 / len(states)
    terms = tuple(term.with_values(term.values @ contrasts) for term in scores.terms)
    return what, Additive(scores.bias @ contrasts, terms), states


def _shapes(net: Network, model: Additive) -> list[Shape]:
    found, grids = [], net.prior_grids
    for names, shape in decomposed(model, grids)[1].items():
        axes = [_axis(net.variable(name), grids) for name in names]
        axes.sort(key=lambda axis: axis.points is not None)
        values, weights = on_grid(shape, [axis.variable.name for axis in axes], grids)
        found.append(Shape(axes, values, np.tensordot(weights, values**2, weights.ndim)))
    return sorted(found, key=lambda shape: -shape.variances.sum())


def _axis(variable: Variable, grids: Grids) -> Axis:
    if variable.numeric:
        points = grids[variable.name].points
        numbers = np.asarray(points.numbers)[:POINTS]
        labels = [rough(x, variable.unit, np.ptp(numbers)) for x in numbers]
        return Axis(variable, [*labels, *variable.words], points)
    labels, counts = list(map(str, variable.states)), levels(variable)
    if MOST_ROWS < len(counts) <= POINTS and counts == sorted(counts):  # with more, they are ids
        return Axis(variable, labels, Column(np.zeros(len(counts)), np.array(counts)))
    return Axis(variable, labels, None)


def _panels(scene: Scene, shapes: list[Shape], outputs: Sequence[object], across: int) -> None:
    variances = np.sum([shape.variances for shape in shapes], axis=0)
    kept = np.sort(np.argsort(-variances, kind="stable")[:_MOST_CURVES])
    names = [outputs[i] for i in kept] if len(kept) > 1 else []
    if names:
        Panel(scene, 12, 0).legend(scene.height + 6, names)
        scene.height += 20
    span = _span([shape.values[..., kept] for shape in shapes if not shape.is_heat_map])
    for i, shape in enumerate(shapes):
        panel = Panel(scene, 12 + WIDTH * (i % across), scene.height + HEIGHT * (i // across))
        *others, last = (axis.variable.name for axis in shape.axes)
        if others:
            output = int(np.argmax(shape.variances))
            panel.title(" & ".join(others), f"& {last}")
            if names:
                panel.note(panel.right, panel.top - 29, f"for {outputs[output]}", "end")
            apart = panel._replace(first_colour=len(names))  # from the colours of the outputs
            _interaction(apart, shape, output, span)
        else:
            panel.title(last)
            _single(panel, shape.axes[0], shape.values[:, kept], span)
    scene.width = max(scene.width, WIDTH * min(across, len(shapes)))
    scene.height += HEIGHT * math.ceil(len(shapes) / across)


def _span(parts: list[Floats]) -> Floats:
    """An axis that holds zero and all these values, which all panels share."""
    low, high = min([0, *map(np.min, parts)]), max([0, *map(np.max, parts)])
    return np.array([low, high if high > low else 1])


def _single(panel: Panel, axis: Axis, values: Floats, span: Floats) -> None:
    if axis.points is not None:
        panel.curves(axis.variable, axis.points, values, span)
        return
    shown = np.arange(len(values))
    if len(values) > MOST_ROWS:
        order = np.argsort(-values[:, np.argmax(values.var(axis=0))], kind="stable")
        shown = np.r_[order[: MOST_ROWS // 2], order[-(MOST_ROWS // 2) :]]
        panel.note(panel.x, panel.y + HEIGHT - 36, f"the highest and lowest of {len(values):,}")
    panel.bars([axis.labels[i] for i in shown], values[shown], span)


def _interaction(panel: Panel, shape: Shape, output: int, span: Floats) -> None:
    """The last parent runs across, and the combinations of the others are curves or rows."""
    *others, last = shape.axes
    rows = [", ".join(labels) for labels in product(*(axis.labels for axis in others))]
    values = shape.values[..., output].reshape(len(rows), -1)
    footer = panel.y + HEIGHT - 16
    if last.points is not None and not shape.is_heat_map:
        panel.curves(last.variable, last.points, values.T, span)
        panel.legend(footer, rows)
        return
    down = _picked(values, others[0].points if len(others) == 1 else None)
    along = _picked(values.T, last.points)
    columns = [last.labels[i] for i in along]
    darkest = panel.heat([rows[i] for i in down], columns, values[np.ix_(down, along)])
    size = rough(darkest, "number", 10 * darkest)
    panel.note(panel.x, footer, f"from red, -{size}, to blue, +{size}")


def _picked(values: Floats, points: Column | None) -> Ints:
    """The rows to show: evenly spread points and two words, or the states that matter most."""
    if points is None:
        return np.sort(np.argsort(-np.abs(values).max(axis=1), kind="stable")[:MOST_ROWS])
    words = np.flatnonzero(points.codes)[:2]
    numbers, count = np.count_nonzero(points.codes == 0), MOST_ROWS - len(words)
    return np.r_[((np.arange(count) + 0.5) * numbers / count).astype(np.int64), words]
