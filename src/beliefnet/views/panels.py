"""Small charts inside a scene: curves, bars and heat maps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Column
from beliefnet.views.histograms import rough
from beliefnet.views.scene import Box, Scene, Text, shorten, width_of
from beliefnet.views.style import BLUE, INK, LINE, MUTED, RED, colour, tint

WIDTH, HEIGHT = 310, 216  # pixels, margins included
MOST_ROWS = 9  # of bars, or of a heat map

_PLOT = 126  # the height of the marks
_WORD = 44  # the width that a word takes beside a curve


class Panel(NamedTuple):
    scene: Scene
    x: float
    y: float
    first_colour: int = 0

    @property
    def top(self) -> float:
        return self.y + 40

    @property
    def right(self) -> float:
        return self.x + WIDTH - 24

    def title(self, first: str, second: str = "") -> None:
        """One or two lines, which end just above the marks."""
        for above, words in zip((14, 29), filter(None, (second, first))):
            line = Text(self.x, self.top - above, shorten(words), INK, 12.5, "start", bold=True)
            self.scene.texts.append(line)

    def note(self, x: float, y: float, words: object, anchor: str = "start") -> None:
        self.scene.text((x, y), words, MUTED, 10, anchor)

    def legend(self, y: float, names: Sequence[object]) -> None:
        x = self.x
        for i, name in enumerate(names):
            words = shorten(name, max(6, 44 // len(names)))
            self.scene.boxes.append(Box(x, y - 4, 8, 8, colour(self.first_colour + i), radius=2))
            self.note(x + 11, y, words)
            x += width_of(words, 10) + 17

    def curves(self, variable: Variable, points: Column, values: Floats, span: Floats) -> None:
        """`values` is (points, curves), and `span` the ends of the vertical axis."""
        assert points.numbers is not None
        numbers = points.numbers[points.codes == 0]
        words = variable.words[:2]
        left, right, bottom = self.x + 46, self.right - _WORD * len(words), self.top + _PLOT
        xs = np.interp(numbers, numbers[[0, -1]], [left, right]).tolist()
        for tick in _ticks(*span):
            y = float(np.interp(tick, span, [bottom, self.top]))
            self.scene.line([(left, y), (self.right, y)], LINE, 0.4 if tick else 1)
            self.note(left - 5, y, rough(tick, "number", np.ptp(span)), "end")
        for i, curve in enumerate(np.interp(values.T, span, [bottom, self.top]).tolist()):
            shade = colour(self.first_colour + i)
            self.scene.line(list(zip(xs, curve)), shade)
            for k, y in enumerate(curve[len(xs) :][: len(words)]):
                middle = right + _WORD * (k + 0.6)
                self.scene.boxes.append(Box(middle - 3.5, y - 3.5, 7, 7, shade, radius=3.5))
        for k, word in enumerate(words):
            self.note(right + _WORD * (k + 0.6), bottom + 17, shorten(word, 7), "middle")
        # The points are quantiles, so their marks show where the cases lie.
        self.scene.boxes += [Box(x - 0.3, bottom + 3, 0.6, 5, MUTED) for x in dict.fromkeys(xs)]
        spread = numbers[-1] - numbers[0]
        self.note(left, bottom + 17, rough(numbers[0], variable.unit, spread))
        self.note(right, bottom + 17, rough(numbers[-1], variable.unit, spread), "end")
        if variable.unit != "date" and not words:
            halfway = rough(numbers[0] + spread / 2, variable.unit, spread)
            self.note((left + right) / 2, bottom + 17, halfway, "middle")

    def bars(self, labels: Sequence[object], values: Floats, span: Floats) -> None:
        """`values` is (labels, bars), and `span` the ends of the horizontal axis."""
        left, each = self._row_labels(labels)
        ends = [left, self.right - 40]
        zero = float(np.interp(0, span, ends))
        thick = (each - 4) / values.shape[1]
        for (row, i), x in np.ndenumerate(np.interp(values, span, ends)):
            y = self.top + row * each + 2 + i * thick
            self.scene.boxes.append(Box(min(x, zero), y, abs(x - zero), thick, colour(i)))
        main = int(np.argmax(values.var(axis=0)))  # the one whose figures are given
        for row, value in enumerate(values[:, main]):
            words = ("+" if value > 0 else "") + rough(value, "number", np.ptp(span))
            at = self.right, self.top + (row + 0.5) * each
            self.scene.text(at, words, colour(main), 10, "end")
        self.scene.line([(zero, self.top), (zero, self.top + each * len(labels))], LINE, 1)

    def heat(self, rows: Sequence[object], columns: Sequence[object], values: Floats) -> float:
        """Blue above zero and red below. Returns the size of the darkest value."""
        left, each = self._row_labels(rows)
        wide, darkest = (self.right - left) / len(columns), float(np.abs(values).max())
        for (row, column), value in np.ndenumerate(values):
            shade = tint(BLUE if value > 0 else RED, abs(value) / (darkest or 1))
            self.scene.boxes.append(
                Box(left + column * wide, self.top + row * each, wide, each, shade, "white")
            )
        # Labels take turns on two lines, which gives each the width of two columns.
        for column, label in enumerate(columns):
            y = self.top + each * len(rows) + 8 + 11 * (column % 2)
            self.note(left + (column + 0.5) * wide, y, shorten(label, int(wide / 3)), "middle")
        return darkest

    def _row_labels(self, labels: Sequence[object]) -> tuple[float, float]:
        """Write them. Returns where the marks begin, and the height of a row."""
        texts = [shorten(label, 18) for label in labels]
        left = self.x + max(width_of(words, 10) for words in texts) + 8
        each = min(_PLOT / len(texts), 28)
        for row, words in enumerate(texts):
            self.scene.text((left - 6, self.top + (row + 0.5) * each), words, INK, 10, "end")
        return left, each


def _ticks(low: float, high: float) -> list[float]:
    """Two to five round numbers in a range."""
    power = 10 ** np.floor(np.log10((high - low) / 5))
    step = next(power * m for m in (1, 2, 5, 10) if (high - low) / (power * m) <= 5)
    return (np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step).tolist()
