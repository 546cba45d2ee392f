"""Boxes, text and arrows at fixed places, written as SVG or painted by Matplotlib.

Units are pixels, with y pointing down. All users' text in a diagram passes through `shorten`.
"""

import math
import unicodedata
from dataclasses import dataclass, field
from functools import singledispatch
from html import escape
from itertools import pairwise
from typing import Any, NamedTuple

from beliefnet.core.errors import BeliefnetError
from beliefnet.core.text import plain
from beliefnet.views.style import INK, LINE, Figure, styled

Point = tuple[float, float]

MOST_CHARACTERS = 34
_SIDES = {"start": "left", "middle": "center", "end": "right"}  # SVG's names, and Matplotlib's


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str
    stroke: str = "none"
    radius: float = 0


class Text(NamedTuple):
    x: float
    y: float
    """Of the middle of the line."""
    words: str
    colour: str
    size: float
    anchor: str
    bold: bool = False


class Arrow(NamedTuple):
    curve: list[Point]
    """A start, then three points for each cubic piece."""
    tip: Point | None
    colour: str = LINE
    width: float = 1.4
    dashed: bool = False

    def head(self) -> list[Point]:
        if self.tip is None:
            return []
        (x, y), (tip_x, tip_y) = self.curve[-1], self.tip
        scale = (3 + self.width / 1.5) / (math.dist((x, y), self.tip) or 1)
        across, down = (tip_y - y) * scale, (x - tip_x) * scale
        return [self.tip, (x + across, y + down), (x - across, y - down)]

    def path(self) -> str:
        return f"M{_points(self.curve[:1])} C{_points(self.curve[1:])}"


def shorten(label: object, most: int = MOST_CHARACTERS) -> str:
    words = plain(label)
    return words if len(words) <= most else words[: most - 1] + "…"


def width_of(label: object, size: float = 12) -> float:
    """A generous estimate, since the font is the viewer's."""
    words = shorten(label)
    wide = (unicodedata.east_asian_width(c) in "WF" or c in "MWmw@%" for c in words)
    tall = sum(c.isupper() for c in words)
    return size * (sum(1.0 if w else 0.57 for w in wide) + 0.13 * tall)


@dataclass
class Scene:
    width: float = 0
    height: float = 0
    arrows: list[Arrow] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)

    def text(
        self, at: Point, label: object, colour: str = INK, size: float = 12, anchor: str = "start"
    ) -> None:
        self.texts.append(Text(*at, shorten(label), colour, size, anchor))

    def line(self, points: list[Point], colour: str, width: float = 1.8) -> None:
        pieces = (point for start, end in pairwise(points) for point in (start, end, end))
        self.arrows.append(Arrow([points[0], *pieces], None, colour, width))

    def caption(self, words: str, colour: str = INK) -> None:
        """Add a line of our own words below everything."""
        self.texts.append(Text(12, self.height + 6, plain(words), colour, 12, "start"))
        self.width = max(self.width, 24 + 7 * len(words))
        self.height += 22

    def svg(self) -> str:
        size = f'width="{self.width:.0f}" height="{self.height:.0f}"'
        parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" '
            f'viewBox="0 0 {self.width:.0f} {self.height:.0f}" style="max-width:100%;height:auto" '
            'font-family="system-ui, Helvetica, Arial, sans-serif">',
            f'<rect {size} fill="white"/>',
        ]
        for a in self.arrows:
            dashes = ' stroke-dasharray="5 4"' if a.dashed else ""
            parts.append(
                f'<path d="{a.path()}" fill="none" stroke="{a.colour}" stroke-width="{a.width:.2g}"'
                f'{dashes}/><polygon points="{_points(a.head())}" fill="{a.colour}"/>'
            )
        parts += (
            f'<rect x="{b.x:.1f}" y="{b.y:.1f}" width="{b.width:.1f}" height="{b.height:.1f}" '
            f'rx="{b.radius}" fill="{b.fill}" stroke="{b.stroke}"/>'
            for b in self.boxes
        )
        parts += (
            f'<text x="{t.x:.1f}" y="{t.y + 0.35 * t.size:.1f}" font-size="{t.size}" '
            f'fill="{t.colour}" text-anchor="{t.anchor}" font-weight="{600 if t.bold else 400}">'
            f"{escape(t.words)}</text>"
            for t in self.texts
        )
        return "\n".join([*parts, "</svg>\n"])

    def figure(self) -> Figure:
        with styled() as new_figure:
            from matplotlib import patches, path

            figure = new_figure(figsize=(self.width / 72, self.height / 72))
            axes = figure.add_axes((0, 0, 1, 1), xlim=(0, self.width), ylim=(self.height, 0))
            axes.set_axis_off()
            for a in self.arrows:
                line = path.Path(a.curve, [1] + [4] * (len(a.curve) - 1))  # move, then curves
                style = "--" if a.dashed else "-"
                axes.add_artist(
                    patches.PathPatch(line, fc="none", ec=a.colour, lw=a.width, ls=style)
                )
                if a.tip:
                    axes.add_artist(patches.Polygon(a.head(), fc=a.colour, ec="none"))
            for b in self.boxes:
                shape = f"round,pad=0,rounding_size={min(b.radius, b.width / 2)}"
                axes.add_artist(
                    patches.FancyBboxPatch(b[:2], *b[2:4], shape, fc=b.fill, ec=b.stroke)
                )
            for t in self.texts:
                label = axes.text(t.x, t.y + 0.35 * t.size, t.words, size=0.92 * t.size)
                label.set(color=t.colour, ha=_SIDES[t.anchor], weight=700 if t.bold else 400)
            return figure


def _points(points: list[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


@singledispatch
def paint(subject: object, **options: Any) -> Scene | Figure:
    """A graph as a scene, or a chart as a figure, according to the subject's class.

    Each module of pictures registers its painters here.
    """
    raise BeliefnetError(f"there is no picture of a {type(subject).__name__}")


def has_picture(kind: type) -> bool:
    return paint.dispatch(kind) is not paint.dispatch(object)
