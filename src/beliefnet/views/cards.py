"""Graphs whose nodes are cards: a title, and perhaps a histogram or a bar for each state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from beliefnet.views.histograms import Histogram
from beliefnet.views.layout import lay_out
from beliefnet.views.scene import Box, Point, Scene, Text, shorten, width_of
from beliefnet.views.style import BLUE, INK, LINE, MUTED, PALE, tint

TITLE, ROW, BAR = 26, 18, 56  # pixels
PLOT_ROWS = 3  # that a histogram takes, with the numbers at its ends

_MOST_ROWS = 8
_LONGEST_NOTE = 42  # characters: a date and its interval
_INTERVAL = 112  # pixels


@dataclass(frozen=True)
class Card:
    title: str
    bars: Mapping[Any, float] = field(default_factory=dict)
    note: str = ""
    accent: str = BLUE
    marked: bool = False
    histogram: Histogram = field(default_factory=Histogram)
    intervals: Mapping[Any, tuple[float, float]] = field(default_factory=dict)
    """Of the bars. They are written after the figures."""

    @property
    def rows(self) -> list[tuple[Any, float]]:
        """The states in order; of many, the most probable, and the rest as one."""
        if len(self.bars) <= _MOST_ROWS:
            return list(self.bars.items())
        best = sorted(self.bars, key=lambda state: -self.bars[state])[: _MOST_ROWS - 1]
        rest = [p for state, p in self.bars.items() if state not in best]
        return [
            *((s, p) for s, p in self.bars.items() if s in best),
            (f"{len(rest)} more", sum(rest)),
        ]

    @property
    def _interval_room(self) -> int:
        return _INTERVAL if self.intervals else 0

    @property
    def size(self) -> Point:
        widths = [width_of(state, 11) + BAR + 70 + self._interval_room for state, _ in self.rows]
        lines = len(self.rows) + 1 if self.note else len(self.rows)
        if self.histogram.heights:
            widths += [140, 2 * width_of(self.histogram.high, 10) + 32]
            widths += [6.5 * min(len(self.note), _LONGEST_NOTE) + 20]
            lines += PLOT_ROWS
        width = max(width_of(self.title, 13) + 22, width_of(self.note, 11) + 20, 44, *widths)
        return width, TITLE + ROW * lines + 6 if lines else TITLE

    def paint(self, scene: Scene, x: float, y: float) -> None:
        width, height = self.size
        if self.marked:
            fill, stroke, trough = tint(self.accent, 0.13), self.accent, "white"
        else:
            fill, stroke, trough = "white" if height > TITLE else PALE, LINE, PALE
        scene.boxes.append(Box(x, y, width, height, fill, stroke, 7))
        at, anchor = (x + 10, "start") if self.bars else (x + width / 2, "middle")
        middle = y + TITLE / 2 + (1 if self.bars else 0)
        scene.texts.append(Text(at, middle, shorten(self.title), INK, 12.5, anchor, bold=True))
        middle = y + TITLE + ROW / 2
        if self.histogram.heights:
            self._paint_histogram(scene, x + 10, y + TITLE, width - 20)
            middle += PLOT_ROWS * ROW
        if self.note and self.histogram.heights:
            note = shorten(self.note, _LONGEST_NOTE)
            scene.texts.append(Text(x + width / 2, middle, note, INK, 11, "middle"))
            middle += ROW
        right = x + width - self._interval_room
        for state, p in self.rows:
            start = right - BAR - 52
            scene.text((x + 10, middle), state, INK, 11)
            scene.boxes.append(Box(start, middle - 4.5, BAR, 9, trough, radius=2))
            scene.boxes.append(Box(start, middle - 4.5, BAR * p, 9, self.accent, radius=2))
            scene.text((right - 8, middle), percent(p), MUTED, 11, "end")
            if state in self.intervals:
                ends = " to ".join(map(percent, self.intervals[state]))
                scene.text((right - 2, middle), f"({ends})", MUTED, 11)
            middle += ROW
        if self.note and not self.histogram.heights:
            scene.text((at, middle), self.note, MUTED, 11, anchor)

    def _paint_histogram(self, scene: Scene, x: float, y: float, width: float) -> None:
        _, low, high, heights, _ = self.histogram
        tallest, each = (PLOT_ROWS - 1) * ROW, width / len(heights)
        for i, share in enumerate(heights):
            top = y + tallest * (1 - share)
            scene.boxes.append(Box(x + i * each, top, each - 0.6, tallest * share, self.accent))
        scene.boxes.append(Box(x, y + tallest, width, 0.8, LINE))
        scene.text((x, y + tallest + ROW / 2), low, MUTED, 10)
        scene.text((x + width, y + tallest + ROW / 2), high, MUTED, 10, "end")


@dataclass(frozen=True)
class Arc:
    tail: int
    head: int
    colour: str = MUTED
    width: float = 1.3
    dashed: bool = False
    directed: bool = True
    label: str = ""


def percent(p: float) -> str:
    """Only what is certain reads 0% or 100%."""
    if p in (0, 1):
        return f"{p:.0%}"
    return "<0.1%" if p < 0.001 else ">99.9%" if p > 0.999 else f"{p:.1%}"


def card_graph(cards: Sequence[Card], arcs: Sequence[Arc], **placing: Any) -> Scene:
    layout = lay_out(
        [card.size for card in cards],
        [(arc.tail, arc.head) for arc in arcs],
        directed=[arc.directed for arc in arcs] or None,
        label_widths=[width_of(arc.label, 11) for arc in arcs],
        **placing,
    )
    scene = Scene(layout.width, layout.height)
    for arc, arrow, at in zip(arcs, layout.arrows, layout.labels):
        scene.arrows.append(arrow._replace(colour=arc.colour, width=arc.width, dashed=arc.dashed))
        if at:
            scene.text(at, arc.label, INK, 11, "middle")
    for card, corner in zip(cards, layout.corners):
        card.paint(scene, *corner)
    return scene
