"""A model as the page draws it: its variables, their places and their tables."""

import math
import secrets
from collections.abc import Mapping
from functools import cached_property
from itertools import islice, product

import orjson

from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.decisions.diagram import InfluenceDiagram
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.influence import Decision, Node, Utility
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.network.network import Network
from beliefnet.server.routing import to_json
from beliefnet.server.service import MOST_NUMBERS, Service, limit
from beliefnet.views.layout import fitting, lay_out
from beliefnet.views.networks import distributions
from beliefnet.views.quality import quality, title
from beliefnet.views.scene import Point

MOST_TABLE_ROWS = 500

_TERMS = 8  # that are drawn of an additive node
_ROOM = (1000, 600)  # pixels that a laptop leaves for the graph
_WIDTH, _TITLE, _ROW, _PLOT, _INPUT = 196, 34, 20, 48, 26  # as in board.css
_MOST_ROWS = 6  # as in card.js

Model = Network | InfluenceDiagram


def nodes_of(model: Model) -> tuple[Node, ...]:
    return model.distributions if isinstance(model, Network) else model.nodes


class Viewer:
    """`positions` are the middles of the cards; by default those of the model's own file."""

    def __init__(
        self, model: Model, memory: float, positions: Mapping[str, Point] | None = None
    ) -> None:
        self.subject, self.memory = model, memory
        if positions is None:
            positions = {v.name: v.position for v in model.domain if v.position}
        self.positions = positions
        self.service = Service(model, memory) if isinstance(model, Network) else None
        self.revision = secrets.token_hex(8)

    def model(self) -> Document:
        """The variables with their states and parents; any `target`, and its measured `quality`."""
        model = self.subject
        variables = [
            node.variable.to_dict() | {"parents": node.parents, "kind": node.kind}
            for node in nodes_of(model)
        ]
        return {
            "name": model.name,
            "title": title(model),
            "kind": model.kind,
            "revision": self.revision,
            "variables": variables,
            "arcs": model.arcs,
            "target": model.report and model.report.details.get("target"),
            "notes": model.report.notes if model.report else (),
            "quality": quality(model),
            "intervals": isinstance(model, Network) and model.has_intervals,
        }

    def layout(self) -> Document:
        """Where the page draws each variable and arc."""
        return self._layout

    @cached_property
    def _layout(self) -> Document:
        model = self.subject
        sizes = list(map(_card_size, model.domain))
        arcs = [(p, child) for child, above in enumerate(model.parent_indices) for p in above]
        positions = [self.positions.get(name) for name in model.variables]
        if None in positions:
            found = fitting(sizes, arcs, _ROOM)
        else:
            found = lay_out(sizes, arcs, positions=positions, nudge=True)
        nodes = [
            {"box": [*corner, *size], "keys": keys_of(v)}
            for v, corner, size in zip(model.domain, found.corners, sizes)
        ]
        lines = [
            {"ends": ends, "path": a.path(), "head": a.head()}
            for ends, a in zip(arcs, found.arrows)
        ]
        return {"width": found.width, "height": found.height, "nodes": nodes, "arcs": lines}

    def middles(self) -> dict[str, Point]:
        """Of the cards as they are drawn."""
        boxes = zip(self.subject.variables, (node["box"] for node in self._layout["nodes"]))
        return {name: (x + width / 2, y + height / 2) for name, (x, y, width, height) in boxes}

    def family(self, name: str) -> tuple[Node, list[Variable]]:
        """A node, and the variables of its parents."""
        model = self.subject
        index = model.index(name)
        return nodes_of(model)[index], [model.domain[p] for p in model.parent_indices[index]]

    def table(self, variable: str) -> Document:
        """The first rows of a variable's conditional table. An additive node's terms, as `text`
        and as a picture in `svg`."""
        node, parents = self.family(variable)
        if not (isinstance(node, Numeric | Softmax) and isinstance(self.subject, Network)):
            return _rows(node, parents)
        scene = distributions(self.subject, [variable], _TERMS, across=1)
        terms = {"parents": node.parents, "text": node.describe(parents), "svg": scene.svg()}
        numeric = any(one.numeric for one in (node.variable, *parents))
        if numeric or math.prod(node.shape(parents)) > MOST_NUMBERS:
            return terms
        return terms | _rows(node, parents)


def table_of(node: Distribution | Utility, parents: list[Variable]) -> Floats:
    """An axis for each parent, and one for the states, of which a utility has one."""
    if isinstance(node, Utility):
        return node.values[..., None]
    entries = math.prod(node.shape(parents))
    if entries > node.numbers.size:  # a compact form, which would have to be written out
        limit(entries, MOST_NUMBERS, "entries in this table")
    return node.dense(parents)


def _rows(node: Node, parents: list[Variable]) -> Document:
    states = node.variable.states
    head = {"parents": node.parents, "states": states}
    if isinstance(node, Decision):
        return head | {"rows": [], "total": 0}
    rows = table_of(node, parents).reshape(-1, len(states))
    shown = min(MOST_TABLE_ROWS, int(MOST_NUMBERS // len(states)))
    labels = islice(product(*(parent.states for parent in parents)), shown)
    key = "utilities" if isinstance(node, Utility) else "probabilities"
    listed = [{"given": given, key: row} for given, row in zip(labels, rows[:shown].tolist())]
    return head | {"rows": listed, "total": len(rows)}


def keys_of(variable: Variable) -> list[str]:
    """The states or words, spelled as the keys of an answer are, which JavaScript would not do."""
    return list(variable.words if variable.numeric else orjson.loads(to_json(variable.codes)))


def _card_size(variable: Variable) -> Point:
    rows = len(variable.words if variable.numeric else variable.states)
    height = _TITLE + _ROW * min(rows, _MOST_ROWS)
    if variable.numeric:
        height += _PLOT
    if variable.edges is not None:
        height += _INPUT
    return _WIDTH, height
