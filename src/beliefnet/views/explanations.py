"""Why an answer is what it is: its contributions as a waterfall, and what each finding changed."""

from itertools import accumulate, pairwise

import numpy as np

from beliefnet.network.advice.results import Explanation, change_text, value_text
from beliefnet.views.scene import Box, Scene, paint, width_of
from beliefnet.views.style import BLUE, INK, LINE, MUTED, RED

_ROW, _PLOT = 22, 320  # pixels
_MOST_FINDINGS = 10

Row = tuple[str, float, float, str]
"""A label, where its bar begins and ends, and its figure."""


@paint.register(Explanation)
def explanation(found: Explanation) -> Scene:
    scene, unit = Scene(0, 12), found.unit
    scene.caption(found.headline)
    if sums := found.contributions:
        summands = sums.summands()
        levels = accumulate((amount for _, amount in summands), initial=sums.baseline)
        rows = [("baseline", sums.baseline, sums.baseline, value_text(sums.baseline, unit))]
        for (name, amount), ends in zip(summands, pairwise(levels)):
            rows.append((name, *ends, change_text(amount, unit)))
        rows.append(("total", sums.total, sums.total, value_text(sums.total, unit)))
        _bars(scene, f"Contributions to the {sums.scale}", rows)
    if found.findings:
        shown = found.findings[:_MOST_FINDINGS]
        rows = [(f.variable, 0, f.change, change_text(f.change, unit, f.error)) for f in shown]
        _bars(scene, "What each finding changed, given all the others", rows)
    if not found.exact:
        scene.caption("APPROXIMATE, by sampling", RED)
    return scene


def _bars(scene: Scene, title: str, rows: list[Row]) -> None:
    scene.height += 8
    scene.caption(title, MUTED)
    left = 24 + max(width_of(label) for label, *_ in rows)
    ends = np.array([row[1:3] for row in rows])
    places = np.interp(ends, [ends.min(), ends.max()], [left, left + _PLOT]).tolist()
    top, start = scene.height, places[0][0]
    scene.line([(start, top), (start, top + _ROW * len(rows))], LINE, 1)
    for (label, *_, figure), (begin, end) in zip(rows, places):
        y = scene.height + _ROW / 2
        shade = INK if begin == end else BLUE if end > begin else RED
        scene.text((left - 12, y), label, anchor="end")
        scene.boxes.append(Box(min(begin, end), y - 7, max(abs(end - begin), 1), 14, shade))
        scene.text((left + _PLOT + 14, y), figure, MUTED)
        scene.width = max(scene.width, left + _PLOT + 26 + width_of(figure))
        scene.height += _ROW
    scene.height += 8
