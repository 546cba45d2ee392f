"""Where nodes and arcs go. Graphviz decides, and is told only numbers, never users' text."""

import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from beliefnet.core.errors import TooLarge, require
from beliefnet.views.scene import Arrow, Point

MOST_NODES, MOST_ARCS = 2_500, 6_000

_LAYERED_ARCS = 400  # beyond this, layers are slow to untangle and too wide to read
_WIDEST = 4_000  # pixels; a hub with dozens of children makes one layer too long to take in
_MARGIN = 14
_LOCK = threading.Lock()  # Graphviz has global state


class Placement(NamedTuple):
    width: float
    height: float
    corners: list[Point]
    """The top left of each node."""
    arrows: list[Arrow]
    labels: list[Point | None]
    """The middle of each arc's label."""


def lay_out(
    sizes: Sequence[Point],
    arcs: Sequence[tuple[int, int]],
    *,
    directed: Sequence[bool] | None = None,
    label_widths: Sequence[float] | None = None,
    positions: Sequence[Point | None] = (),
    sideways: bool = False,
) -> Placement:
    """Parents above their children; or, spread out, at `positions` if every node has its own."""
    if len(sizes) > MOST_NODES or len(arcs) > MOST_ARCS:
        raise TooLarge(
            f"{len(sizes):,} nodes and {len(arcs):,} arcs are too many to draw; "
            f"the limits are {MOST_NODES:,} and {MOST_ARCS:,}"
        )
    placed = len(set(positions) - {None}) == len(sizes) > 1
    layered = not placed and len(arcs) <= _LAYERED_ARCS and (directed is None or any(directed))
    with _LOCK:
        graph = require("pygraphviz", "viz").AGraph(directed=True, strict=False)
        graph.graph_attr.update(rankdir="LR" if sideways else "TB", nodesep=0.3, ranksep=0.5)
        graph.graph_attr.update(overlap="scale" if placed else "vpsc", sep="+14", mode="sgd")
        graph.graph_attr.update(splines="true" if layered or len(arcs) < 100 else "line")
        graph.edge_attr.update(len=0.7 * max(math.hypot(*size) for size in sizes) / 36)
        graph.node_attr.update(shape="box", fixedsize="true", label="")
        for node, (width, height) in enumerate(sizes):
            graph.add_node(node, width=width / 72, height=height / 72)
        if placed:
            for node, (x, y) in enumerate(filter(None, positions)):
                graph.add_node(node, pos=f"{x},{-y}")
        for key, (tail, head) in enumerate(arcs):
            pointed = directed is None or directed[key]
            room = {"label": "x" * round(label_widths[key] / 7)} if label_widths else {}
            graph.add_edge(tail, head, str(key), dir="forward" if pointed else "none", **room)
        graph.layout("dot" if layered else "nop" if placed else "neato")
        left, bottom, right, top = _bounds(graph)
        if layered and not sideways and right - left > max(_WIDEST, 6 * (top - bottom)):
            graph.graph_attr.update(splines="line")
            graph.layout("neato")
        return _read_placement(graph, sizes, arcs)


def _bounds(graph: Any) -> list[float]:
    return [float(number) for number in graph.graph_attr["bb"].split(",")]


def _read_placement(
    graph: Any, sizes: Sequence[Point], arcs: Sequence[tuple[int, int]]
) -> Placement:
    left, bottom, right, top = _bounds(graph)

    def point(text: str) -> Point:
        x, y = map(float, text.split(",")[-2:])
        return x - left + _MARGIN, top - y + _MARGIN

    found = Placement(right - left + 2 * _MARGIN, top - bottom + 2 * _MARGIN, [], [], [])
    for node, (width, height) in enumerate(sizes):
        x, y = point(graph.get_node(node).attr["pos"])
        found.corners.append((x - width / 2, y - height / 2))
    for key, (tail, head) in enumerate(arcs):
        edge = graph.get_edge(tail, head, str(key)).attr
        points = edge["pos"].split()
        tip = point(points.pop(0)) if points[0].startswith("e") else None
        found.arrows.append(Arrow(list(map(point, points)), tip))
        found.labels.append(point(edge["lp"]) if edge.get("lp") else None)
    return found
