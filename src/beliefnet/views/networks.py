"""A network with its beliefs in its nodes, and its tables shaded or its terms drawn."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, combinations, product
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, TooLarge
from beliefnet.core.labels import is_gap
from beliefnet.core.text import number
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.model import GraphicalModel
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.inference.answers import Posterior
from beliefnet.inference.evidence import Given
from beliefnet.network.markov import MarkovNetwork
from beliefnet.network.network import Network
from beliefnet.network.structure.comparison import ArcConfidence
from beliefnet.views.additive import MOST_TERMS, additive_node
from beliefnet.views.cards import Arc, Card, card_graph
from beliefnet.views.histograms import histogram, with_interval
from beliefnet.views.quality import approximation
from beliefnet.views.scene import Box, Scene, paint, width_of
from beliefnet.views.style import AMBER, BLUE, INK, MUTED, RED, tint

MOST_ROWS, MOST_COLUMNS = 64, 24  # of a shaded table

_CELL = 21


@paint.register(MarkovNetwork)
@paint.register(Network)
def model(
    net: Network | MarkovNetwork,
    given: Given | None = None,
    bars: bool = True,
    confidence: ArcConfidence | None = None,
    tables: str | Iterable[str] = (),
    top: int = MOST_TERMS,
    do: Given | None = None,
    interval: float | None = None,
) -> Scene:
    tables = checks.names(tables)
    if tables:
        if not isinstance(net, Network):
            raise BeliefnetError("tables= is for networks with arcs; this one has only factors")
        return distributions(net, tables, checks.whole(top, "top", 1))
    if bars:
        return posterior(net.query(given=given, do=do, interval=interval), confidence)
    return _graph(net, [Card(name) for name in net.variables], confidence)


@paint.register(Posterior)
def posterior(answer: Posterior, confidence: ArcConfidence | None = None) -> Scene:
    given = answer.given
    cards = [card_of(answer, name, given.get(name)) for name in answer.model.variables]
    scene = _graph(answer.model, cards, confidence)
    if answer.interval:
        scene.caption(f"in brackets, {100 * answer.interval:g}% intervals", MUTED)
    if not answer.exact:
        scene.caption(approximation(answer), AMBER if answer.converged else RED)
    return scene


def card_of(answer: Posterior, name: str, finding: object) -> Card:
    seen = not is_gap(finding)
    card = Card(name, accent=AMBER if seen else BLUE, marked=seen)
    if name not in answer:
        return replace(card, note=str(finding) if seen else "")
    intervals = (answer.intervals or {}).get(name, {})
    intervals = {key: (low, high) for key, (low, high) in intervals.items() if low < high}
    card = replace(card, intervals=intervals)
    marginal: Any = answer[name]
    net = answer.model
    if not (isinstance(net, BayesNet) and net.variable(name).numeric):
        return replace(card, bars=dict(marginal))
    drawn = histogram(net.distribution(name), marginal)
    words = marginal.words if drawn.heights or not seen else {}
    note = drawn.summary or (str(finding) if seen else "")
    if "mean" in intervals:
        mean, low, high = with_interval(marginal, *intervals["mean"])
        note = f"mean {mean} ({low} to {high})"
    return replace(card, bars=words, note=note, histogram=drawn)


def arcs_of(net: GraphicalModel) -> list[Arc]:
    if isinstance(net, BayesNet):
        return [Arc(p, child) for child, parents in enumerate(net.parent_indices) for p in parents]
    graph = net.factor_graph
    scopes = (sorted(graph.scope(f).tolist()) for f in range(len(graph)))
    pairs = dict.fromkeys(pair for scope in scopes for pair in combinations(scope, 2))
    return [Arc(*pair, directed=False) for pair in pairs]


def by_strength(tail: int, head: int, strength: float, directed: bool = True) -> Arc:
    shade = tint(INK, 0.25 + 0.6 * strength)
    return Arc(tail, head, shade, 0.7 + 2.8 * strength, strength < 0.5, directed, f"{strength:.0%}")


def _graph(net: GraphicalModel, cards: list[Card], confidence: ArcConfidence | None) -> Scene:
    arcs, names = arcs_of(net), net.variables
    if confidence is not None:
        arcs = [
            by_strength(a.tail, a.head, confidence.of(names[a.tail], names[a.head]).strength)
            for a in arcs
        ]
    return card_graph(cards, arcs, positions=[variable.position for variable in net.domain])


def distributions(
    net: Network, names: Iterable[str], top: int = MOST_TERMS, across: int = 3
) -> Scene:
    """Each one's table; or the `top` terms of an additive node, `across` to a row."""
    scene = Scene(0, 8)
    for name in names:
        scene.height += 8
        node = net.distribution(name)
        if isinstance(node, Numeric):
            card = card_of(net.query(name), node.name, None)
            card.paint(scene, 12, scene.height)
            scene.width = max(scene.width, card.size[0] + 24)
            scene.height += card.size[1] + 16
        if isinstance(node, Numeric) or (isinstance(node, Softmax) and node.scores.terms):
            additive_node(scene, net, node, top, across)
            continue
        given = ", ".join(net.parents(name))
        scene.caption(f"P({name} | {given})" if given else f"P({name})")
        try:
            _shade_table(scene, net, name)
        except TooLarge:
            scene.caption(f"a {net.distribution(name).kind} node, too large to write out", MUTED)
        scene.height += 8
    return scene


def _shade_table(scene: Scene, net: BayesNet, name: str) -> None:
    parents = net.parent_variables(name)
    rows = net.table(name).reshape(-1, len(net.states(name)))
    likeliest = np.sort(np.argsort(-rows[:MOST_ROWS].max(axis=0), kind="stable")[:MOST_COLUMNS])
    states = [net.states(name)[column] for column in likeliest]
    widths = [max(map(width_of, (p.name, *p.states))) + 14 for p in parents]
    cell = max(54, *(width_of(state) + 12 for state in states))
    *lefts, start = accumulate(widths, initial=12.0)
    middles = [start + (i + 0.5) * cell for i in range(len(states))]
    y = scene.height + _CELL / 2 - 4
    for x, parent in zip(lefts, parents):
        scene.text((x, y), parent.name, MUTED)
    for x, state in zip(middles, states):
        scene.text((x, y), state, MUTED, anchor="middle")
    shown = rows[:MOST_ROWS, likeliest].tolist()
    for labels, row in zip(product(*(p.states for p in parents)), shown):
        y += _CELL
        for x, label in zip(lefts, labels):
            scene.text((x, y), label)
        for x, p in zip(middles, row):
            scene.boxes.append(
                Box(x - cell / 2, y - _CELL / 2, cell, _CELL, tint(BLUE, p), "white")
            )
            scene.text((x, y), number(p, 3), "white" if p > 0.65 else INK, anchor="middle")
    scene.width = max(scene.width, start + cell * len(states) + 12)
    scene.height = y + _CELL / 2 + 4
    if len(rows) > MOST_ROWS or rows.shape[1] > MOST_COLUMNS:
        scene.height += 6
        size = f"{len(rows):,} by {rows.shape[1]:,}"
        scene.caption(f"the first rows and likeliest states of a table of {size}", MUTED)
