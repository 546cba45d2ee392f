"""What an event log's times and earlier rows say at each event, and when the next one comes.

On a grid of dates, only the hour, the weekday and the month are left of that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from beliefnet.core.dates import DAY
from beliefnet.core.errors import DataError
from beliefnet.core.types import MAX_STATES, MISSING, Document, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.data.sequences.grid import MONTH
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Column, Columns
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.numeric import Numeric
from beliefnet.temporal.dynamic import rhythm
from beliefnet.temporal.dynamic.persistence import latest, one_back, taken

WAIT = "log wait"
TIME = ""  # the key of the times among a step's columns, which no variable can have

_LAGS = ("[t-1]", "[t-2]", "[t-3]")  # further back, the time since each kind says more
_MOST_KINDS = 12  # the commonest events, which each get the time since they last happened
_UNIX = (3e8, 4e9)  # plain numbers in this range are taken for seconds since 1970: 1979 to 2096
_WEEKDAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")  # from 1 January 1970
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_WEEK, _YEAR = 7 * DAY, 12 * MONTH
_LEAST_YEARS = 2  # in fewer, a season cannot be told from a trend
_NONE = "(none)"
_LEAST_SPREAD = 1e-9  # of log waits, so that a timetable has a finite likelihood
_NO_WAIT = Numeric(WAIT, Variable.number(WAIT), (), 0, 0)


@dataclass(frozen=True, eq=False)
class History:
    """The inputs of the steps of an event log or a grid. Each is known as soon as the time is."""

    time: str
    dated: bool
    per_second: int
    """Units of time in a second; 0 if the times have no hour or weekday."""
    zone: str | None
    tick: float
    """The shortest wait above zero. It is added to a duration before the logarithm is taken."""
    event: str | None
    events: Sequence[Label]
    """The states of `event`."""
    kinds: Sequence[int]
    """The codes of those events whose last time is an input."""
    sequence: str | None
    people: Sequence[Label]
    wait: Numeric
    """The log wait until a step, given the variables and the inputs of the step before."""
    rates: Sequence[float] | None = None
    """Of events in each hour of the day, if `wait` is on the operational clock that they make."""
    step: float | None = None
    """The seconds between the steps of a grid, which has no use for `wait`; None for events."""
    months: bool = False
    """Whether the month is an input."""

    @classmethod
    def of_grid(cls, layout: SequenceLayout, step: float) -> Self:
        """For dates that are `step` seconds apart."""
        assert layout.times is not None and layout.clock is not None
        time, zone = layout.clock.name, layout.zone
        months = bool(step <= _YEAR / 2 and np.ptp(layout.times) >= _LEAST_YEARS * _YEAR)
        found = cls(time, True, 1, zone, step, None, [], [], None, [], _NO_WAIT)
        return replace(found, step=step, months=months)

    @classmethod
    def of(cls, event: Variable | None, columns: Columns, layout: SequenceLayout) -> Self:
        """For this log, with a wait that is still to be learned."""
        assert layout.times is not None and layout.clock is not None
        waits = np.diff(layout.times)[~layout.first_steps[1:]]
        counts = np.bincount(columns[event.name].codes + 1)[1:] if event else np.zeros(0)
        names = layout.names or ()
        found = cls(
            time=layout.clock.name,
            dated=layout.dated,
            per_second=1 if layout.dated else _units_per_second(layout.times),
            zone=layout.zone,
            tick=float(waits[waits > 0].min()) if waits.any() else 1.0,
            event=event.name if event else None,
            events=list(event.states) if event else [],
            kinds=sorted(np.argsort(-counts, kind="stable")[:_MOST_KINDS].tolist()),
            sequence=layout.sequence if 1 < len(names) < MAX_STATES else None,
            people=[str(name) for name in names if len(names) < MAX_STATES],
            wait=_NO_WAIT,
        )
        return found._with_best_clock(columns, layout) if found.per_second else found

    def _with_best_clock(self, columns: Columns, layout: SequenceLayout) -> Self:
        """By the BIC of waits that are log-normal, with a median for each event before them."""
        assert layout.times is not None
        later = np.flatnonzero(~layout.first_steps)
        starts, ends = layout.times[later - 1], layout.times[later]
        before = columns[self.event].codes[later - 1] + 1 if self.event else np.zeros_like(later)

        def log_likelihood(waits: Floats) -> float:
            logs = np.log(waits + self.tick)
            means = np.bincount(before, logs) / np.maximum(np.bincount(before), 1)
            spread = max(float(np.std(logs - means[before])), _LEAST_SPREAD)
            return float(-len(logs) * np.log(spread) - logs.sum())

        local = self.local(ends)
        rates = rhythm.hourly_rates(local)
        paced = replace(self, rates=rates.tolist())
        jacobian = np.log(rates[rhythm.hours_of(local)]).sum()
        cost = (len(rates) - 1) / 2 * np.log(len(later))
        score = log_likelihood(paced._converted(rhythm.operational, starts, ends - starts))
        return paced if score + jacobian - cost > log_likelihood(ends - starts) else self

    @cached_property
    def inputs(self) -> tuple[Variable, ...]:
        durations = () if self.step else (WAIT, *self._since)
        found = [Variable.number(name, words=("never",)) for name in durations]
        weekly = self.per_second and (self.step or 0) < _WEEK
        if weekly and not self.in_days:
            found.append(Variable.number(f"hour of {self.time}"))
        if weekly:
            found.append(Variable(f"weekday of {self.time}", _WEEKDAYS))
        if self.months:
            found.append(Variable(f"month of {self.time}", _MONTHS))
        if self.event:
            found += [Variable(self.event + lag, (*self.events, _NONE)) for lag in _LAGS[1:]]
        if self.sequence:
            found.append(Variable(self.sequence, (*self.people, _NONE)))
        return tuple(found)

    @property
    def in_days(self) -> bool:
        """Whether steps are whole days or months. Times are then local, where days are as long."""
        return self.step is not None and not (self.step % DAY and self.step % MONTH)

    @cached_property
    def _since(self) -> dict[str, int]:
        return {f"log time since {self.event}={self.events[code]}": code for code in self.kinds}

    def observed(self, columns: Columns, layout: SequenceLayout) -> dict[str, Column]:
        """The inputs at every step of a log."""
        times = layout.times
        if not layout.steps:
            raise DataError("the log has no rows")
        if times is None or layout.dated != self.dated or not np.isfinite(times).all():
            kind = "dates" if self.dated else "numbers"
            what = "a model of hours, weekdays or months" if self.step else "an event log"
            raise DataError(f"{what} needs a column of times, as {kind}; name it with time=")
        if self.step:
            firsts = times[layout.starts[layout.owners]]
            firsts = self.local(firsts) if self.in_days else firsts
            if not self.step % MONTH:  # from a month's middle, mean months keep to the calendar's
                firsts = (_months(firsts) + 0.5) * MONTH
            return self._clock(firsts + self.step * layout.positions)
        now = _numbers(times)
        found = self._clock(times)
        found[WAIT] = self._log(times - np.asarray(one_back(now, layout).numbers))
        if self.event:
            events = lagged = columns[self.event]
            for name, code in self._since.items():
                happened = latest(events.codes == code, layout)
                last = one_back(taken(now, happened), layout)
                found[name] = self._log(times - np.asarray(last.numbers))
            for lag in _LAGS:
                lagged = one_back(lagged, layout)
                found[self._lag(lag)] = self._or_none(lagged)
        if self.sequence:
            known = {name: code for code, name in enumerate(self.people)}
            names = layout.names or [_NONE] * len(layout)
            people = [known.get(str(name), len(known)) for name in names]
            found[self.sequence] = Column(np.array(people, np.int16)[layout.owners])
        return found

    def following(self, last: Columns, waits: Floats) -> dict[str, Column]:
        """The inputs of the step that comes so long after `last`."""
        found = self._clock(np.asarray(last[TIME].numbers) + waits) | {WAIT: self._log(waits)}
        if self.event:
            for name, code in self._since.items():
                before = np.where(last[self.event].codes == code, 0, self.duration(last[name]))
                found[name] = self._log(before + waits)
            lags = [self._lag(lag) for lag in _LAGS]
            found |= {
                lag: self._or_none(last[name]) for lag, name in zip(lags, [self.event, *lags])
            }
        if self.sequence:
            found[self.sequence] = last[self.sequence]
        return found

    def duration(self, logs: Column) -> Floats:
        return np.maximum(np.exp(np.asarray(logs.numbers)) - self.tick, 0)

    def for_wait(self, columns: Columns) -> dict[str, Column]:
        """These steps, with their waits on the clock of the `wait` node."""
        if self.rates is None:
            return dict(columns)
        waits = self.duration(columns[WAIT])
        starts = np.asarray(columns[TIME].numbers) - np.nan_to_num(waits)
        return {**columns, WAIT: self._log(self._converted(rhythm.operational, starts, waits))}

    def drawn_waits(self, last: Columns, logs: Column) -> Floats:
        """From draws of the `wait` node after these steps. None is longer than the longest that
        was seen, since a tail in logarithms goes far."""
        scale = self.wait.scale
        longest = np.inf if scale is None or scale.high is None else np.exp(scale.high) - self.tick
        waits = np.minimum(self.duration(logs), max(longest, 0))
        return self._converted(rhythm.actual, np.asarray(last[TIME].numbers), waits)

    def _converted(self, convert: Callable[..., Floats], starts: Floats, waits: Floats) -> Floats:
        if self.rates is None:
            return waits
        return self.per_second * convert(self.rates, self.local(starts), waits / self.per_second)

    def local(self, times: Floats) -> Floats:
        """Seconds since 1970 on the clocks of the log's time zone."""
        seconds = times / self.per_second
        if self.zone is None:
            return seconds
        import polars as pl

        moments = pl.Series(seconds * 1e3).cast(pl.Int64).cast(pl.Datetime("ms", self.zone))
        return moments.dt.replace_time_zone(None).to_physical().to_numpy() / 1e3

    def _clock(self, times: Floats) -> dict[str, Column]:
        found = {TIME: _numbers(times)}
        if self.per_second:
            local = times if self.in_days else self.local(times)
            days, seconds = np.divmod(local, DAY)
            found[f"hour of {self.time}"] = _numbers(seconds / rhythm.HOUR)
            found[f"weekday of {self.time}"] = Column((days % 7).astype(np.int16))
            if self.months:
                found[f"month of {self.time}"] = Column((_months(local) % 12).astype(np.int16))
        return found

    def _lag(self, lag: str) -> str:
        """The nearest is kept only to become the next: as a parent, it is in the interface."""
        return lag if lag == _LAGS[0] else f"{self.event}{lag}"

    def _or_none(self, events: Column) -> Column:
        return Column(np.where(events.codes == MISSING, len(self.events), events.codes))

    def _log(self, durations: Floats) -> Column:
        """NaN becomes the word "never"."""
        return Column(np.isnan(durations).astype(np.int16), np.log(durations + self.tick))

    def to_dict(self) -> Document:
        document = {field.name: getattr(self, field.name) for field in fields(self)}
        return document | {"wait": self.wait.to_dict()}

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        wait: Document = {"wait": Distribution.from_dict(document["wait"])}
        return cls(**document | wait)


def _units_per_second(times: Floats) -> int:
    """Of plain numbers that look like seconds or milliseconds since 1970; or else 0."""
    for units in (1, 1000):
        if _UNIX[0] * units < times.min() and times.max() < _UNIX[1] * units:
            return units
    return 0


def _months(seconds: Floats) -> Ints:
    """Whole months of the calendar since 1970."""
    return seconds.astype("M8[s]").astype("M8[M]").astype(np.int64)


def _numbers(values: Floats) -> Column:
    return Column(np.zeros(len(values), np.int16), values)
