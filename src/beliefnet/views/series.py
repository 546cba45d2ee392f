"""Charts over time: segments, beliefs, estimates with their uncertainty, and tracks."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.labels import natural_key
from beliefnet.core.types import Floats, Ints, Names
from beliefnet.temporal.dynamic.results import Marginals, Numbers, Trajectory
from beliefnet.temporal.hmm.results import Beliefs, StatePath
from beliefnet.temporal.kalman.results import Estimates
from beliefnet.temporal.results import Steps
from beliefnet.temporal.segmenting.results import Segmentation
from beliefnet.tracking.result import Track
from beliefnet.views.charts import chart
from beliefnet.views.scene import paint, shorten
from beliefnet.views.style import BLUE, INK, LINE, MUTED, RED, Axes, Figure, colour, tint

_MOST_PANELS = 4
_MOST_POINTS = 4_000  # a longer series is thinned, and a longer track is drawn as pixels
_MOST_KEYS = 12  # in a legend; each has a prefix or a space, or one such as "_a" would be dropped
_BAND = tint(BLUE, 0.2)
_METRES_PER_DEGREE = 111_195


def _thinned(found: Steps) -> tuple[Ints, Ints]:
    """Evenly spaced steps, sequence by sequence in order of time, and the row that holds each."""
    layout = found.layout
    if not layout.steps:
        raise BeliefnetError("there are no steps to draw")
    steps = np.arange(0, layout.steps, -(-layout.steps // _MOST_POINTS))
    return steps, steps if layout.order is None else layout.order[steps]


def _shade_states(
    axes: Axes, places: Any, visited: Any, states: Any, prefix: str = "", strength: float = 0.75
) -> None:
    """Colour the background by the state at each place, up to halfway to its neighbours."""
    inner = (places[1:] + places[:-1]) / 2
    ends = 2 * places[[0, -1]] - inner[[0, -1]] if len(inner) else places[0] + np.array([-0.5, 0.5])
    borders = np.concatenate([ends[:1], inner, ends[1:]])
    for code, state in enumerate(states):
        inside = np.diff([here == state for here in visited.tolist()], prepend=False, append=False)
        edges = borders[np.flatnonzero(inside)].reshape(-1, 2)
        stretches = [(first, last - first) for first, last in edges]
        bars = axes.broken_barh(stretches, (0, 1), lw=0, transform=axes.get_xaxis_transform())
        bars.set(color=tint(colour(code), strength), label=f"{prefix} {shorten(state)}")


def _stack(axes: Axes, steps: Ints, probabilities: Floats, states: Any, prefix: str = "") -> None:
    shades = [tint(colour(i), 0.75) for i in range(len(states))]
    labels = [f"{prefix} {shorten(state)}" for state in states[:_MOST_KEYS]]
    axes.stackplot(steps, probabilities.T, labels=labels, colors=shades, lw=0)
    axes.set(ylim=(0, 1), yticks=[0, 0.5, 1])


def _panels(count: int, height: float = 1.3) -> Any:
    count = min(count, _MOST_PANELS)
    return chart(count, size=(9, 1.4 + height * count), sharex=True)


def _legend(axes: Any) -> Figure:
    axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside upper left", ncols=6)
    return axes.figure


@paint.register(Segmentation)
def segmentation(found: Segmentation) -> Figure:
    steps, rows = _thinned(found)
    width = found.values.shape[1]
    names = found.columns or [f"reading {i}" for i in range(width)]
    stamps = found.stamps[rows]
    # Several sequences lie end to end, so their times do not make one axis.
    timed = found.time and len(found) == 1 and stamps.dtype.kind in "iufM"
    with _panels(width) as panels:
        places = _along(panels[-1], stamps) if timed else steps
        for axes, name, values in zip(panels, names, found.values[rows].T):
            _shade_states(axes, places, found.path[rows], found.states, "state", 0.25)
            axes.plot(places, values, color=INK, lw=0.9)
            axes.set(ylabel=shorten(name), xmargin=0)
        panels[-1].set_xlabel(shorten(found.time) if timed else "step")
        return _legend(panels[0])


def _along(axes: Axes, stamps: Any) -> Floats:
    """Times as places on the horizontal axis, which learns to write them if they are dates."""
    from matplotlib import dates

    if stamps.dtype.kind != "M":
        return stamps.astype(np.float64)
    locator = dates.AutoDateLocator()
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    return dates.date2num(stamps)


@paint.register(Beliefs)
def beliefs(found: Beliefs) -> Figure:
    shown = {"probability": (found.probabilities, found.states)}
    return _by_variable(found, partial(_stack, prefix="state"), shown, 1.6)


@paint.register(StatePath)
def path(found: StatePath) -> Figure:
    shown = {"path": (found.path, found.states)}
    return _by_variable(found, partial(_shade_states, prefix="state"), shown, 0.6)


@paint.register(Marginals)
def marginals(found: Marginals, variables: Names = ()) -> Figure:
    states = {variable.name: variable.states for variable in found.domain}
    shown: dict[str, Any]
    shown = {name: (found[name], states[name]) for name in _chosen(variables, states)}
    shown |= {name: (found.summaries[name], None) for name in shown.keys() & found.summaries}
    warning = "" if found.exact else "APPROXIMATE, by particles"
    return _by_variable(found, _stack_or_band, shown, 1.3, warning)


def _stack_or_band(axes: Axes, steps: Ints, array: Floats, states: Any) -> None:
    if states is not None:
        return _stack(axes, steps, np.nan_to_num(array), states)
    axes.fill_between(steps, *Numbers(array).interval(0.95), color=_BAND, label="95% interval")
    axes.plot(steps, Numbers(array).mean, color=BLUE, label="mean")


@paint.register(Trajectory)
def trajectory(found: Trajectory, variables: Names = ()) -> Figure:
    paths = {name: found.path[name] for name in _chosen(variables, found.path)}
    shown = {name: (p, sorted(set(p) - {None}, key=natural_key)) for name, p in paths.items()}
    return _by_variable(found, _shade_states, shown, 0.8)


def _by_variable(
    found: Steps, fill: Any, shown: dict[str, tuple[Any, Any]], height: float, warning: str = ""
) -> Figure:
    """A panel for each name, filled from its array over the steps and its states."""
    steps, rows = _thinned(found)
    with _panels(len(shown), height) as panels:
        for axes, (name, (array, states)) in zip(panels, shown.items()):
            axes.set(ylabel=shorten(name), xmargin=0)
            if states is not None:
                axes.set(yticks=[])
            fill(axes, steps, array[rows], states)
            handles, labels = (keys[:_MOST_KEYS] for keys in axes.get_legend_handles_labels())
            columns = 1 + len(labels) // 5
            axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns)
        panels[0].set_title(warning, color=RED)
        panels[-1].set_xlabel("step")
        return panels[0].figure


def _chosen(variables: Names, known: Collection[str]) -> list[str]:
    return [checks.one_of(name, "variable", known) for name in checks.names(variables) or known]


@paint.register(Estimates)
def estimates(found: Estimates) -> Figure:
    steps, rows = _thinned(found)
    bands = found.bands(0.95)
    with _panels(len(bands), 1.5) as panels:
        for axes, (name, band) in zip(panels, bands.items()):
            mean, low, high = np.where(np.isfinite(band), band, np.nan)[:, rows]
            axes.fill_between(steps, low, high, color=_BAND, label="95% interval")
            axes.plot(steps, mean, color=BLUE, label="mean")
            axes.set(ylabel=shorten(name), xmargin=0)
        panels[-1].set_xlabel("step")
        return _legend(panels[0])


@paint.register(Track)
def track(found: Track) -> Figure:
    """The first two axes as a map, with a disc of two standard deviations around each position."""
    from beliefnet.data.tables import read_table

    keys = [key for key in (found.sequence, found.time) if key]
    table = read_table(found.frame)
    order = table.select(keys).with_row_index(" row").sort(keys)[" row"].to_numpy()
    table, measured = table[order], found.measured[order]
    names = list(found.columns[1::-1] if found.geographic else found.columns[:2])
    smooth = np.column_stack([table[name].to_numpy() for name in names])
    measured = measured[:, 1::-1] if found.geographic else measured[:, :2]
    spread = table["position_sd" if found.geographic else f"{names[0]}_sd"].to_numpy()
    groups = table[found.sequence].rle_id().to_numpy() if found.sequence else np.zeros(len(table))
    with chart(size=(7, 5.5)) as (axes,):
        if len(names) == 1:
            steps = np.arange(len(table))
            low, high = smooth[:, 0] - 2 * spread, smooth[:, 0] + 2 * spread
            axes.fill_between(steps, low, high, color=_BAND, label="2 sd")
            smooth, measured = (np.column_stack([steps, a]) for a in (smooth, measured))
            names.insert(0, "fix")
        else:
            _discs(axes, smooth, 2 * spread, found.geographic)
        dense = len(table) > _MOST_POINTS
        axes.plot(*measured.T, ".", color=MUTED, ms=3, label="measured", rasterized=dense)
        for i, part in enumerate(np.split(smooth, np.flatnonzero(np.diff(groups)) + 1)):
            axes.plot(
                *part.T, color=colour(i), lw=1.2, label=None if i else "smoothed", rasterized=dense
            )
        axes.set(xlabel=shorten(names[0]), ylabel=shorten(names[1]))
        return _legend(axes)


def _discs(axes: Axes, centres: Floats, radii: Floats, geographic: bool) -> None:
    from matplotlib.collections import EllipseCollection

    stretch = 1 / np.cos(np.radians(np.nanmean(centres[:, 1]))) if geographic else 1.0
    heights = 2 * radii / (_METRES_PER_DEGREE if geographic else 1)
    discs = EllipseCollection(heights * stretch, heights, 0, units="xy", offsets=centres)
    discs.set(offset_transform=axes.transData, color=_BAND, lw=0)
    discs.set_rasterized(len(centres) > _MOST_POINTS)
    axes.add_collection(discs, autolim=False)
    axes.plot([], [], "o", color=_BAND, mec=LINE, ms=9, label="2 sd")
    axes.set_aspect(stretch, adjustable="datalim")
