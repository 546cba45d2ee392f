"""Where nodes and arcs go. Graphviz decides, and is told only numbers, never users' text."""

import math
import threading
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from beliefnet.core.errors import TooLarge, require
from beliefnet.views.scene import Arrow, Point

MOST_NODES, MOST_ARCS = 2_500, 6_000

_LAYERED_ARCS = 400  # beyond this, layers are slow to untangle and too wide to read
_WIDEST = 4_000  # pixels; a hub with dozens of children makes one layer too long to take in
_MARGIN = 14
_MOST_PACKED = 40  # nodes; more do not fit a screen however they are packed
_LEGIBLE = 0.85  # the least scale at which layers are kept
_GAPS = (60, 26)  # between packed columns, and within one: room for arcs to pass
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
    nudge: bool = False,
) -> Placement:
    """Parents above their children; or at `positions`, if every node has its own.

    Where nodes would overlap there, all are spread out; or with `nudge`, those alone give way.
    """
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
        overlap = "scale" if placed and not nudge else "vpsc"
        graph.graph_attr.update(overlap=overlap, sep="+10" if nudge else "+14", mode="sgd")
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


def fitting(sizes: Sequence[Point], arcs: Sequence[tuple[int, int]], room: Point) -> Placement:
    """Layers, if they can be read in this `room`; otherwise columns, with parents to the left."""

    def scale(width: float, height: float) -> float:
        return min(room[0] / width, room[1] / height, 1)

    down = lay_out(sizes, arcs)
    if len(sizes) > _MOST_PACKED or scale(down.width, down.height) >= _LEGIBLE:
        return down
    across = lay_out(sizes, arcs, sideways=True)
    if scale(across.width, across.height) >= _LEGIBLE:
        return across
    order = sorted(range(len(sizes)), key=across.corners.__getitem__)
    heights = [height + _GAPS[1] for _, height in sizes]
    step = max(width for width, _ in sizes) + _GAPS[0]
    tries = (_columns(order, heights, most) for most in accumulate(sorted(heights, reverse=True)))
    columns = max(
        tries, key=lambda c: scale(step * len(c), max(sum(heights[v] for v in one) for one in c))
    )
    positions: list[Point] = list(sizes)
    for x, column in enumerate(columns):
        y = -sum(heights[v] for v in column) / 2
        for v in sorted(column, key=lambda v: across.corners[v][1]):
            positions[v] = (step * x, y + heights[v] / 2)
            y += heights[v]
    return lay_out(sizes, arcs, positions=positions, nudge=True)


def _columns(order: list[int], heights: list[float], most: float) -> list[list[int]]:
    """The nodes in this order, with a new column wherever one would grow taller than `most`."""
    columns: list[list[int]] = [[]]
    for node in order:
        if sum(heights[v] for v in (*columns[-1], node)) > most:
            columns.append([])
        columns[-1].append(node)
    return columns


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
