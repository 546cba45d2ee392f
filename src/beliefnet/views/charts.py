"""Charts of how learning went, and of how good its result is."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from beliefnet.core import text
from beliefnet.core.report import Report
from beliefnet.evaluation.results import Calibration, Evaluation, LearningCurve
from beliefnet.network.missingness import Gaps
from beliefnet.optimize.selection import Selection
from beliefnet.views.scene import paint, shorten
from beliefnet.views.style import AMBER, BLUE, INK, LINE, MUTED, PALE, Axes, Figure, styled

_MOST_CLASSES = 20
_MOST_COUNTED = 10  # classes, for the counts to fit in their cells


@contextmanager
def chart(rows: int = 1, columns: int = 1, size: Any = (6.4, 3.8), **options: Any) -> Iterator[Any]:
    """A new figure's axes, as a flat array."""
    with styled() as new_figure:
        figure = new_figure(figsize=size, layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False, **options).ravel()


@paint.register(Report)
def trace(report: Report) -> Figure:
    values = report.trace or (report.objective,)
    with chart() as (axes,):
        marker = "o" if len(values) < 60 else ""
        axes.plot(range(1, len(values) + 1), values, color=BLUE, marker=marker, ms=4)
        ending = "converged" if report.converged else "NOT converged"
        axes.set(xlabel="accepted step", ylabel="objective")
        axes.set_title(f"{shorten(report.method)}, {ending}")
        axes.locator_params(axis="x", integer=True)
        axes.grid(axis="y", color=PALE)
    return axes.figure


@paint.register(LearningCurve)
def learning_curve(curve: LearningCurve) -> Figure:
    with chart() as (axes,):
        lines = ("held out", curve.held_out, BLUE), ("training", curve.training, AMBER)
        for name, results, shade in lines:
            if results:
                losses = np.array([result.log_loss for result in results], float)
                errors = np.array([result.standard_error("log_loss") or 0 for result in results])
                axes.plot(curve.sizes, losses, color=shade, marker="o", ms=4, label=name)
                band = losses - errors, losses + errors
                axes.fill_between(curve.sizes, *band, color=shade, alpha=0.15, lw=0)
        axes.set(xlabel="rows learned from", ylabel="log loss", title="Learning curve")
        axes.grid(axis="y", color=PALE)
        axes.legend()
    return axes.figure


@paint.register(Calibration)
def calibration(found: Calibration) -> Figure:
    with chart(size=(4.4, 4.2)) as (axes,):
        _calibration(axes, found)
    return axes.figure


def _calibration(axes: Axes, found: Calibration) -> None:
    axes.plot([0, 1], [0, 1], color=LINE, ls="--")
    axes.plot(found.stated, found.observed, color=BLUE)
    areas = 12 + 150 * found.cases / found.cases.max()
    axes.scatter(found.stated, found.observed, areas, color=BLUE, zorder=3, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="stated probability", ylabel="share that came true")
    axes.set_title(f"Calibration: off by {found.error:.3f} on average")


@paint.register(Evaluation)
def evaluation(result: Evaluation) -> Figure:
    if result.confusion is None or result.calibration is None:
        losses = [fold.log_loss for fold in result.folds or [result]]
        with chart() as (axes,):
            axes.bar(list(map(str, range(1, len(losses) + 1))), losses, 0.6, color=BLUE)
            overall = "" if result.log_loss is None else text.number(result.log_loss)
            axes.set(xlabel="fold", ylabel="log loss", title=f"Log loss {overall}")
        return axes.figure
    kept = np.sort(np.argsort(-result.confusion.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    counts = result.confusion[np.ix_(kept, kept)]
    labels = [shorten(result.states[i]) for i in kept]
    with chart(1, 2, (9.2, 4.2)) as (left, right):
        _calibration(left, result.calibration)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        right.imshow(shares, cmap="Blues", vmin=0, vmax=1.15)
        if len(kept) <= _MOST_COUNTED:
            for (i, j), count in np.ndenumerate(counts):
                shade = "white" if shares[i, j] > 0.6 else INK
                right.text(j, i, text.cases(count), ha="center", va="center", color=shade)
        right.set_xticks(range(len(kept)), labels, rotation=30, ha="right")
        right.set_yticks(range(len(kept)), labels)
        right.set(xlabel="predicted", ylabel="true", title=f"Accuracy {result.accuracy:.3f}")
        right.spines[:].set_visible(False)
    return left.figure


@paint.register(Selection)
def selection(found: Selection[Any]) -> Figure:
    scores = [candidate.score for candidate in found.candidates]
    with chart() as (axes,):
        axes.plot(scores, color=BLUE, marker="o", ms=5)
        axes.plot(np.argmax(scores), max(scores), "o", color=AMBER, ms=10)
        axes.set_xticks(range(len(scores)), [shorten(c.name) for c in found.candidates])
        axes.set(xlabel="candidate", ylabel=f"{found.criterion} score", title="The highest wins")
        axes.grid(axis="y", color=PALE)
    return axes.figure


@paint.register(Gaps)
def gaps(found: Gaps) -> Figure:
    columns = found.columns[:40]
    with chart(size=(6.4, 1.3 + 0.26 * len(columns))) as (axes,):
        shares = [100 * column.missing / found.rows for column in columns]
        bars = axes.barh(range(len(columns)), shares, 0.7, color=BLUE)
        axes.bar_label(bars, fmt="{:.1f}%", padding=3, color=MUTED)
        axes.set_yticks(range(len(columns)), [shorten(column.name) for column in columns])
        axes.invert_yaxis()
        title = f"{found.complete_rows:,} of {found.rows:,} rows are complete"
        axes.set(xlabel="cells missing, %", title=title)
    return axes.figure
