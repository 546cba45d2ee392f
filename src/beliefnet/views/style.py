"""The colours and type that all pictures share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from beliefnet.core.errors import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:  # Matplotlib is imported only when a chart is drawn
    Axes = Figure = Any

INK, MUTED, LINE, PALE = "#1c2733", "#66727f", "#b4bec9", "#eef2f6"
BLUE, AMBER, GREEN, RED = "#2f6fde", "#d9820b", "#1f9d61", "#d1433f"
SERIES = (BLUE, AMBER, GREEN, RED, "#8257d6", "#12a3b4", "#c94f9c", "#7d8a1f", "#8a5a3c", MUTED)

_SETTINGS = {
    "text.parse_math": False,  # a label such as "$10 - $20" stays text
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "beliefnet",
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": LINE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.formatter.useoffset": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
}
_LOCK = threading.RLock()  # Matplotlib's settings are global


@contextmanager
def styled() -> Iterator[Any]:
    """Our settings, for as long as a figure is built or rendered. Yields the `Figure` class."""
    with _LOCK, require("matplotlib", "viz").rc_context(_SETTINGS):
        yield require("matplotlib.figure", "viz").Figure


def colour(index: int) -> str:
    return SERIES[index % len(SERIES)]


def tint(base: str, strength: float) -> str:
    """From white at 0 to the colour itself at 1."""
    return "#" + "".join(
        f"{round(255 + (c - 255) * strength):02x}" for c in bytes.fromhex(base[1:])
    )
