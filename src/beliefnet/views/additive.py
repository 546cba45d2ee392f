"""An additive node as a panel for each parent or pair, the most important first."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from beliefnet.core.errors import listing
from beliefnet.core.types import Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Column
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.network.advice.shapes import POINTS, Grids, decomposed, on_grid
from beliefnet.network.network import Network
from beliefnet.views.histograms import rough
from beliefnet.views.panels import HEIGHT, MOST_ROWS, WIDTH, Panel
from beliefnet.views.scene import Scene, shorten
from beliefnet.views.style import MUTED

MOST_TERMS = 12
_MOST_CURVES = 5  # in one panel


class Shape(NamedTuple):
    parents: list[Variable]
    """Labels before numbers."""
    values: Floats
    """An axis for each parent's grid, and one for the outputs."""
    variances: Floats
    """Of each output, over the cases of the network."""


def additive_node(
    scene: Scene, net: Network, node: Numeric | Softmax, top: int, across: int
) -> None:
    """Add the `top` terms of each of the node's sums below the scene, `across` to a row."""
    for what, model, outputs in _sums(node):
        shapes = _shapes(net, model)
        if shapes:
            scene.caption(f"Added to {what}")
            _panels(scene, net.prior_grids, shapes[:top], outputs, across)
        if len(shapes) > top:
            smaller = (" & ".join(shorten(p.name) for p in s.parents) for s in shapes[top:])
            scene.caption(f"Smaller terms: {listing(smaller, across)}", MUTED)
    if isinstance(node, Numeric) and node.scale is not None and node.mean.terms:
        numbers = np.asarray(net.prior_grids[node.name].points.numbers)[:POINTS]
        latent = np.clip(0, *node.scale.interval(numbers))  # an atom has a whole range of them
        panel = Panel(scene, 12, scene.height)
        panel.title(f"The normal score of {node.name}")
        alone = Variable.number(node.name, node.variable.unit)
        panel.curves(alone, Column(np.zeros(POINTS), numbers), latent[:, None], _span([latent]))
        scene.width = max(scene.width, WIDTH)
        scene.height += HEIGHT


def _sums(node: Numeric | Softmax) -> list[tuple[str, Additive, Sequence[object]]]:
    """Each in words, with the names of its outputs."""
    name = shorten(node.name)
    if isinstance(node, Softmax):
        return [_odds(node.scores, name, node.states)]
    subject = name if node.scale is None else f"the normal score of {name}"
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
    found = []
    for names, shape in decomposed(model, net.prior_grids)[1].items():
        parents = sorted(map(net.variable, names), key=lambda parent: parent.numeric)
        values, weights = on_grid(shape, [parent.name for parent in parents], net.prior_grids)
        found.append(Shape(parents, values, np.tensordot(weights, values**2, weights.ndim)))
    return sorted(found, key=lambda shape: -shape.variances.sum())


def _panels(
    scene: Scene, grids: Grids, shapes: list[Shape], outputs: Sequence[object], across: int
) -> None:
    variances = np.sum([shape.variances for shape in shapes], axis=0)
    kept = np.sort(np.argsort(-variances, kind="stable")[:_MOST_CURVES])
    names = [outputs[i] for i in kept] if len(kept) > 1 else []
    if names:
        Panel(scene, 12, 0).legend(scene.height + 6, names)
        scene.height += 20
    span = _span([shape.values[..., kept] for shape in shapes])
    for i, (parents, values, own) in enumerate(shapes):
        panel = Panel(scene, 12 + WIDTH * (i % across), scene.height + HEIGHT * (i // across))
        title = " & ".join(parent.name for parent in parents)
        if len(parents) == 1:
            _single(panel, grids, parents[0], values[:, kept], span)
        else:
            output = int(np.argmax(own))
            title += f", for {outputs[output]}" if names else ""
            apart = panel._replace(first_colour=len(names))  # from the colours of the outputs
            _interaction(apart, grids, parents, values[..., output], span)
        panel.title(title)
    scene.width = max(scene.width, WIDTH * min(across, len(shapes)))
    scene.height += HEIGHT * math.ceil(len(shapes) / across)


def _span(parts: list[Floats]) -> Floats:
    """An axis that holds zero and all these values, which all panels share."""
    low, high = min(0, *map(np.nanmin, parts)), max(0, *map(np.nanmax, parts))
    return np.array([low, high if high > low else 1])


def _single(panel: Panel, grids: Grids, parent: Variable, values: Floats, span: Floats) -> None:
    if parent.numeric:
        panel.curves(parent, grids[parent.name].points, values, span)
        return
    shown = np.arange(len(values))
    if len(values) > MOST_ROWS:
        order = np.argsort(-values[:, np.argmax(values.var(axis=0))], kind="stable")
        shown = np.r_[order[: MOST_ROWS // 2], order[-(MOST_ROWS // 2) :]]
        words = f"the highest and lowest of {len(values):,}"
        panel.note(panel.x, panel.y + HEIGHT - 32, words)
    panel.bars([parent.states[i] for i in shown], values[shown], span)


def _interaction(
    panel: Panel, grids: Grids, parents: list[Variable], values: Floats, span: Floats
) -> None:
    """The last parent runs across, and the combinations of the others are curves or rows."""
    *others, last = parents
    rows = [", ".join(labels) for labels in product(*(_labels(p, grids) for p in others))]
    values = values.reshape(len(rows), -1)
    footer = panel.y + HEIGHT - 14
    if last.numeric and len(rows) <= _MOST_CURVES:
        panel.curves(last, grids[last.name].points, values.T, span)
        panel.legend(footer, rows)
        return
    down = _picked(values, [p.numeric for p in others] == [True])
    along = _picked(values.T, last.numeric)
    labels = _labels(last, grids)
    darkest = panel.heat(
        [rows[i] for i in down], [labels[i] for i in along], values[np.ix_(down, along)]
    )
    size = rough(darkest, "number", 10 * darkest)
    panel.note(panel.x, footer, f"from red, -{size}, to blue, +{size}")


def _labels(parent: Variable, grids: Grids) -> list[str]:
    if not parent.numeric:
        return list(map(str, parent.states))
    numbers = np.asarray(grids[parent.name].points.numbers)[:POINTS]
    return [*(rough(x, parent.unit, 10 * np.ptp(numbers)) for x in numbers), *parent.words]


def _picked(values: Floats, numeric: bool) -> Ints:
    """The rows to show: evenly spread quantiles and a few words, or the states that matter most."""
    if not numeric:
        return np.sort(np.argsort(-np.abs(values).max(axis=1), kind="stable")[:MOST_ROWS])
    words = np.arange(POINTS, len(values))[:2]
    count = MOST_ROWS - len(words)
    return np.r_[((np.arange(count) + 0.5) * POINTS / count).astype(np.int64), words]
