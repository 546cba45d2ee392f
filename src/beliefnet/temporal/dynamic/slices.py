"""A dynamic network as two engines, and its observations as codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from beliefnet.core import graph
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import DataError, listing, unknown, warn
from beliefnet.core.types import MISSING, Bools, Codes, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact.engine import Engine
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.hmm.observations import Labelled


@dataclass(frozen=True)
class Slices:
    """Both graphs begin with the model's variables, and end with any auxiliary ones.

    Between those, `later` has the interface one step back, with uniform distributions.
    """

    first: Engine
    later: Engine
    sizes: Ints
    """The number of states of each of the model's variables."""
    carried: Ints
    """The interface."""

    @classmethod
    def of(cls, model: TwoSlice) -> Self:
        carried = np.array([model.first.index(name) for name in model.interface], np.int64)
        first, later = Engine(model.first.factor_graph), Engine(model.later.factor_graph)
        return cls(first, later, first.graph.sizes[: len(model.domain)], carried)

    def with_values(self, first: Floats, later: Floats) -> Self:
        return replace(
            self, first=self.first.with_values(first), later=self.later.with_values(later)
        )

    @cached_property
    def state_starts(self) -> Ints:
        return offsets(self.sizes)

    def stand_in_logs(self, earlier: Codes) -> Floats:
        """What to add to a log evidence of `later` to condition on these codes of the interface."""
        return np.log(self.sizes[self.carried]) @ (earlier >= 0)


def parents_in(factors: FactorGraph) -> list[list[int]]:
    return [factors.scope(v)[:-1].tolist() for v in range(len(factors))]


def entries_of(factors: FactorGraph, variables: Sequence[int], named: int) -> Ints:
    """The places in `values` of these variables' tables, with those of their auxiliary chains."""
    chains = [[p for p in above if p >= named] for above in parents_in(factors)]
    owned = np.zeros(len(factors), np.bool_)
    owned[list(graph.reachable(chains, variables))] = True
    return np.flatnonzero(owned.repeat(np.diff(factors.value_starts)))


def beginnings(starts: Ints) -> Bools:
    """For each step, whether it is the first of its sequence."""
    first = np.zeros(starts[-1] + 1, np.bool_)
    first[starts] = True
    return first[:-1]


def one_step_back(codes: Codes, starts: Ints) -> Codes:
    """The codes of the step before each, or MISSING at the first."""
    earlier = np.roll(codes, 1, axis=1)
    earlier[:, beginnings(starts)] = MISSING
    return earlier


def read_codes(
    y: Any, domain: Sequence[Variable], sequence: str | None, time: str | None
) -> tuple[Codes, SequenceLayout]:
    """Observations as codes of shape (variables, steps)."""
    listed = isinstance(y, list | tuple)
    if sequence is None and time is None:
        if listed and all(map(is_step, y)):
            names = dict.fromkeys(name for step in y for name in step or ())
            columns = {name: [(step or {}).get(name) for step in y] for name in names}
            return _from_columns(columns, domain, len(y)), SequenceLayout.of([len(y)])
        if listed:
            parts = [read_codes(part, domain, None, None)[0] for part in y]
            return np.concatenate(parts, axis=1), SequenceLayout.of(
                [part.shape[1] for part in parts]
            )
        if isinstance(y, Mapping) and not is_step(y):
            lengths = {len(values) if np.ndim(values) else 1 for values in y.values()}
            if len(lengths) > 1:
                raise DataError(f"the columns differ in length: {listing(sorted(lengths))}")
            return _from_columns(y, domain, *lengths), SequenceLayout.of([*lengths])
    if not frames.is_frame(y) or (isinstance(y, Mapping) and is_step(y)):
        raise DataError(
            "observations must be a frame, a dict of lists, or a list with a dict for each step"
        )
    from beliefnet.data.encoding import encode

    table, layout = frames.arrange(y, sequence, time)
    unread = sequence is None and "sequence" in {*table.columns} - {v.name for v in domain}
    if unread and table["sequence"].n_unique() > 1:  # as `sample` writes it
        warn("all rows count as one sequence; to split them, give sequence='sequence'")
    return encode(table, domain).collect().codes, layout


def is_step(item: Any) -> bool:
    return item is None or (isinstance(item, Mapping) and not any(map(np.ndim, item.values())))


def _from_columns(columns: Mapping[str, Any], domain: Sequence[Variable], steps: int) -> Codes:
    codes = np.full((len(domain), steps), MISSING, np.int16)
    places = {variable.name: v for v, variable in enumerate(domain)}
    for name, values in columns.items():
        if name not in places:
            raise unknown("variable", name, places)
        column = np.asarray(values, None if hasattr(values, "dtype") else object).reshape(-1)
        codes[places[name]] = Labelled.of_array(name, column).codes(domain[places[name]])
    return codes
