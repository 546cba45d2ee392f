"""How unusual each day of an event log is, whatever the number of its events."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core import arrays
from beliefnet.core.dates import DAY
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.types import Floats, Frame, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.columns.decoding import typed_numbers
from beliefnet.data.sequences import grid
from beliefnet.graphical.additive import Columns
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import IDENTITY
from beliefnet.temporal.dynamic.history import History
from beliefnet.temporal.dynamic.mixed.nodes import at, chances
from beliefnet.temporal.dynamic.mixed.runs import Runs
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.persistence import observes_all
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.horizon import in_zone

_MONDAY = 4 * 86_400  # the first one of 1970, where weeks start
_PRIOR_VARIANCE = 25  # of about 20 events with no excess, which a short log is judged against


def unusual_periods(net: TwoSlice, observed: StepCodes, period: Any) -> Frame:
    """Under the model, each surprise less its expectation is a martingale difference. So their sum
    over its standard deviation has mean 0 and variance about 1, for few events as for many."""
    history, layout = net.event_log, observed.layout
    if history is None:
        raise BeliefnetError("anomalies are those of an event log; learn with events=True")
    runs = Runs(net, observed)
    period = grid.checked_step(period)
    assert layout.times is not None
    if isinstance(period, timedelta) and history.per_second:
        times = history.local(layout.times)
    elif isinstance(period, float) and not history.dated:
        times = layout.times
    else:
        dates = 'dates, so period must be a duration such as "1d"'
        numbers = (
            "plain numbers, so period must be a number in their unit, as period=7 (--period 7)"
        )
        raise BeliefnetError(f"{history.time!r} holds {dates if history.dated else numbers}")

    events = pl.DataFrame({"sequence": layout.owners, "time": times, "events": 1})
    parts = pl.concat([events, *_surprises(runs, history, times)], how="diagonal")
    parts = parts.with_columns(time=_starts(parts["time"].to_numpy(), period))
    sums = parts.group_by("sequence", "time").sum().sort("sequence", "time")
    clock = Variable.number(history.time, "date" if isinstance(period, timedelta) else "number")
    length = DAY if _months(period) else grid.length_of(period)
    starts = typed_numbers(clock, sums["time"].to_numpy(), length)
    if starts.dtype == pl.Datetime:
        starts = in_zone(starts, history.zone)
    score = _scores(sums["excess"], sums["variance"])
    table = pl.DataFrame({history.time: starts, "events": sums["events"], "score": score})
    if layout.sequence:
        table.insert_column(0, pl.Series(layout.sequence, layout.names).gather(sums["sequence"]))
    return layout.frame(table, per_step=False)


def _starts(times: Floats, period: float | timedelta) -> Floats:
    """Of the period that each of these local times is in."""
    if months := _months(period):
        own = np.floor(times).astype("M8[s]").astype("M8[M]").astype(np.int64)
        return (own - own % months).astype("M8[M]").astype("M8[s]").astype(np.float64)
    origin = _MONDAY if isinstance(period, timedelta) else 0
    return times - (times - origin) % grid.length_of(period)


def _months(period: float | timedelta) -> int:
    """How many calendar months a period is; 0 if it is not made of them."""
    months, rest = divmod(grid.length_of(period), grid.MONTH)
    return int(months) if isinstance(period, timedelta) and not rest else 0


def _scores(excess: pl.Series, variance: pl.Series) -> pl.Series:
    """Each period's excess in deviations, less the rate at which the other periods have one.

    A model finds all of its own log a little less surprising than it expects, and all of a later
    one a little more. Left in, that would grow with the number of events.
    """
    rate = (excess.sum() - excess) / (variance.sum() - variance + _PRIOR_VARIANCE)
    return ((excess - rate * variance) / variance.sqrt()).fill_nan(None)


def _surprises(runs: Runs, history: History, times: Floats) -> Iterator[pl.DataFrame]:
    """For the wait and each variable that changes, at the later steps that observe its family."""
    net, layout = runs.net, runs.layout
    changing = [item for item in net.transition if item.name not in net.traits]
    for item in (history.wait, *changing):
        columns = runs.for_wait() if item is history.wait else runs.columns
        complete = observes_all(columns, [item.name, *item.parents])
        rows = np.flatnonzero(complete & runs.changes)
        family = at(columns, rows)
        if isinstance(item, Numeric):
            excess, variance = _of_number(item, family)
        else:
            probabilities = chances(net.later, item.name, family).T
            excess, variance = _of_label(probabilities, family[item.name].codes)
        # A long silence belongs to the day in its middle, and not to the one that ends it.
        moments = (times[rows] + times[rows - 1]) / 2 if item is history.wait else times[rows]
        places = {"sequence": layout.owners[rows], "time": moments}
        yield pl.DataFrame(places | {"excess": excess, "variance": variance})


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
    ends = (item.scale or IDENTITY).interval(np.asarray(family[item.name].numbers))
    low, high = ((end - mean) / sd for end in ends)
    squares, wide = np.square(low), high > low
    if wide.any():
        centres, variances = truncnorm.stats(low[wide], high[wide], moments="mv")
        squares[wide] = np.square(centres) + variances
    is_number = np.isfinite(squares)
    return np.where(is_number, (squares - 1) / 2, 0), is_number / 2
