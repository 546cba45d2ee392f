"""How unusual each day of an event log is, whatever the number of its events."""

from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core import arrays
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.types import MISSING, Floats, Frame, Ints
from beliefnet.core.variable import Variable, previous
from beliefnet.data.columns.decoding import typed_numbers
from beliefnet.data.sequences import grid
from beliefnet.graphical.additive import Columns
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import IDENTITY
from beliefnet.temporal.dynamic.history import WAIT
from beliefnet.temporal.dynamic.nodes import at, chances
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.persistence import one_back
from beliefnet.temporal.dynamic.runs import Runs
from beliefnet.temporal.dynamic.two_slice import TwoSlice

_MONDAY = 4 * 86_400  # the first one of 1970, where weeks start


def unusual_periods(net: TwoSlice, observed: StepCodes, period: Any) -> Frame:
    """Under the model, each surprise less its expectation is a martingale difference. So their sum
    over its standard deviation has mean 0 and variance about 1, for few events as for many."""
    history, layout, period = net.history, observed.layout, grid.checked_step(period)
    if history is None:
        raise BeliefnetError("anomalies are those of an event log; learn with events=True")
    runs, is_duration = Runs(net, observed), isinstance(period, timedelta)
    if (
        not period
        or (is_duration and not history.per_second)
        or (history.dated and not is_duration)
    ):
        raise BeliefnetError('period must be a duration such as "1d" for dates, and else a number')
    assert layout.times is not None
    times, origin = (history.local(layout.times), _MONDAY) if is_duration else (layout.times, 0)
    now = runs.values | history.observed(runs.values, layout)
    columns = runs.columns | {previous(name): one_back(c, layout) for name, c in now.items()}

    def periods(rows: Ints, moments: Floats) -> dict[str, Any]:
        starts = moments - (moments - origin) % grid.length_of(period)
        return {"sequence": layout.owners[rows], "start": starts}

    parts = [pl.DataFrame(periods(np.arange(layout.steps), times) | {"events": 1})]
    for item in (history.wait, *(item for item in net.transition if item.name not in net.traits)):
        seen = [columns[name].codes != MISSING for name in (item.name, *item.parents)]
        rows = np.flatnonzero(np.all([~layout.first_steps, *seen], axis=0))
        family = at(columns, rows)
        if isinstance(item, Numeric):
            excess, variance = _of_number(item, family)
        else:
            excess, variance = _of_label(
                chances(net.later, item.name, family).T, family[item.name][0]
            )
        # A long silence belongs to the day in its middle, and not to the one that ends it.
        moments = (times[rows] + times[rows - 1]) / 2 if item.name == WAIT else times[rows]
        parts.append(
            pl.DataFrame(periods(rows, moments) | {"excess": excess, "variance": variance})
        )

    sums = pl.concat(parts, how="diagonal").group_by("sequence", "start").sum()
    sums = sums.sort("sequence", "start")
    clock = Variable.number(history.time, "date" if is_duration else "number")
    starts = typed_numbers(clock, sums["start"].to_numpy(), grid.length_of(period))
    score = (sums["excess"] / sums["variance"].sqrt()).fill_nan(None)
    table = pl.DataFrame({history.time: starts, "events": sums["events"], "score": score})
    if layout.sequence:
        table.insert_column(0, pl.Series(layout.sequence, layout.names).gather(sums["sequence"]))
    return layout.frame(table, per_step=False)


def _of_label(probabilities: Floats, codes: Ints) -> tuple[Floats, Floats]:
    """Each row's surprise over the entropy, and the variance of that."""
    surprises = -arrays.log(np.maximum(probabilities, np.finfo(float).tiny))
    surprises -= (probabilities * surprises).sum(axis=1, keepdims=True)
    return surprises[np.arange(len(codes)), codes], (probabilities * surprises**2).sum(axis=1)


def _of_number(item: Numeric, family: Columns) -> tuple[Floats, Floats]:
    """The same on the latent scale, where a surprise is half a squared standard normal. A value
    that stands for an interval, as a rounded one does, counts by the mean over it."""
    from scipy.stats import truncnorm

    mean, sd = item.latent(family)
    low, high = (
        (end - mean) / sd for end in (item.scale or IDENTITY).interval(family[item.name][1])
    )
    squares, wide = np.square(low), high > low
    if wide.any():
        centres, variances = truncnorm.stats(low[wide], high[wide], moments="mv")
        squares[wide] = np.square(centres) + variances
    is_number = np.isfinite(squares)
    return np.where(is_number, (squares - 1) / 2, 0), is_number / 2
