"""A network with its beliefs in its nodes, and its tables shaded."""

import math
from collections.abc import Iterable
from itertools import combinations, product

from beliefnet.core.errors import TooLarge
from beliefnet.core.labels import is_gap
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.answers import Posterior
from beliefnet.inference.evidence import Given
from beliefnet.network.structure.comparison import ArcConfidence
from beliefnet.views.cards import Arc, Card, card_graph
from beliefnet.views.painter import paint
from beliefnet.views.scene import Box, Scene, width_of
from beliefnet.views.style import AMBER, BLUE, INK, MUTED, RED, tint

MOST_ROWS, MOST_COLUMNS = 64, 24  # of a shaded table

_CELL = 21


@paint.register(GraphicalModel)
def model(
    net: GraphicalModel,
    given: Given | None = None,
    bars: bool = True,
    confidence: ArcConfidence | None = None,
    tables: str | Iterable[str] = (),
) -> Scene:
    if tables:
        return shaded_tables(net, [tables] if isinstance(tables, str) else tables)
    if bars:
        return posterior(net.query(given=given), confidence)
    return _graph(net, [Card(name) for name in net.variables], confidence)


@paint.register(Posterior)
def posterior(answer: Posterior, confidence: ArcConfidence | None = None) -> Scene:
    cards = []
    for name in answer.model.variables:
        seen = name in answer.given and not is_gap(answer.given[name])
        bars = dict(answer.get(name, {}))
        note = str(answer.given[name]) if seen and not bars else ""
        cards.append(Card(name, bars, note, AMBER if seen else BLUE, seen))
    scene = _graph(answer.model, cards, confidence)
    if not answer.exact:
        scene.caption(str(answer.diagnostics), RED)
    return scene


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


def shaded_tables(net: BayesNet, names: Iterable[str]) -> Scene:
    scene = Scene(0, 8)
    for name in names:
        parents, states = net.parent_variables(name), net.states(name)[:MOST_COLUMNS]
        scene.height += 8
        scene.caption(f"P({name}{' | ' * bool(parents)}{', '.join(net.parents(name))})")
        try:
            rows = net.table(name).reshape(-1, len(net.states(name)))
        except TooLarge:
            scene.caption(f"a {net.distribution(name).kind} node, too large to write out", MUTED)
            continue
        widths = [max(map(width_of, (p.name, *p.states))) + 14 for p in parents]
        cell = max(54, *(width_of(state) + 12 for state in states))
        lefts = [12 + sum(widths[:i]) for i in range(len(widths) + 1)]
        labels = product(*(parent.states for parent in parents))
        for given, row in [(net.parents(name), None), *zip(labels, rows[:MOST_ROWS].tolist())]:
            y = scene.height + _CELL / 2 - 4
            for left, label in zip(lefts, given):
                scene.text(left, y, label, INK if row else MUTED)
            for i, state in enumerate(states):
                x, p = lefts[-1] + i * cell, row[i] if row else math.nan
                if row:
                    scene.boxes.append(Box(x, y - _CELL / 2, cell, _CELL, tint(BLUE, p), "white"))
                shade = MUTED if not row else "white" if p > 0.65 else INK
                scene.text(x + cell / 2, y, f"{p:.3g}" if row else state, shade, anchor="middle")
            scene.height += _CELL
        scene.width = max(scene.width, lefts[-1] + cell * len(states) + 12)
        if len(rows) > MOST_ROWS or rows.shape[1] > MOST_COLUMNS:
            scene.height += 6
            scene.caption(f"the start of a table of {len(rows):,} by {rows.shape[1]:,}", MUTED)
        scene.height += 8
    return scene
