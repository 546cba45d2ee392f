"""What users observe, as codes of shape (variables, steps)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.errors import DataError, listing, unknown, warn
from beliefnet.core.types import MISSING, Bools, Codes, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.column import code_of, codes_of
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.arrays import read_step
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.hmm.chain import BATCH


class SequenceBatch(NamedTuple):
    """Some whole sequences, which one thread or worker takes at a time."""

    codes: Codes
    starts: Ints

    def first_steps(self) -> Bools:
        """For each step, whether it is the first of its sequence."""
        first = np.zeros(self.starts[-1] + 1, np.bool_)
        first[self.starts] = True
        return first[:-1]

    def one_step_back(self, variables: Ints) -> Codes:
        """The codes of these variables at the step before each, or MISSING at the first."""
        earlier = np.roll(self.codes[variables], 1, axis=1)
        earlier[:, self.first_steps()] = MISSING
        return earlier


class StepCodes(NamedTuple):
    """All the sequences, laid end to end in order of time."""

    codes: Codes
    layout: SequenceLayout

    def batches(self, steps: int = BATCH) -> list[tuple[slice, SequenceBatch]]:
        """Each batch, after the steps that it holds."""
        return [
            (span, SequenceBatch(np.ascontiguousarray(self.codes[:, span]), starts))
            for span, starts in self.layout.batches(steps)
        ]


def read_codes(
    y: Any, domain: Sequence[Variable], sequence: str | None = None, time: str | None = None
) -> StepCodes:
    """Anything that `DynamicNetwork` takes as observations."""
    if sequence is None and time is None:  # dicts are read without the cost of making a table
        if isinstance(y, list | tuple) and all(map(frames.is_step, y)):
            keys = dict.fromkeys(key for step in y for key in step or ())
            columns = {key: [(step or {}).get(key) for step in y] for key in keys}
            return _from_columns(columns, domain, len(y))
        if isinstance(y, list | tuple):
            return _end_to_end([read_codes(part, domain) for part in y])
        if isinstance(y, Mapping) and not frames.is_step(y):
            lengths = {len(values) if hasattr(values, "__len__") else 1 for values in y.values()}
            if len(lengths) > 1:
                raise DataError(f"the columns differ in length: {listing(sorted(lengths))}")
            return _from_columns(y, domain, *lengths)
    if not frames.is_frame(y) or (isinstance(y, Mapping) and frames.is_step(y)):
        raise DataError(
            "observations must be a frame, a dict of lists, or a list with a dict for each step"
        )
    from beliefnet.data.encoding import encode

    table, layout = frames.arrange(y, sequence, time)
    unread = sequence is None and "sequence" in {*table.columns} - {v.name for v in domain}
    if unread and table["sequence"].n_unique() > 1:  # as `sample` writes it
        warn("all rows count as one sequence; to split them, give sequence='sequence'")
    return StepCodes(encode(table, domain).collect().codes, layout)


def read_one_step(observation: Any, domain: Sequence[Variable]) -> Codes:
    """A dict or a pandas row, as the code of each variable."""
    if not (observation is None or hasattr(observation, "keys")):
        raise DataError("an update takes one step: a dict with a state for some variables")
    values = read_step(observation, len(domain), [variable.name for variable in domain])
    return np.array(list(map(code_of, values, domain)), np.int16)


def _from_columns(columns: Mapping[Any, Any], domain: Sequence[Variable], steps: int) -> StepCodes:
    codes = np.full((len(domain), steps), MISSING, np.int16)
    places = {variable.name: v for v, variable in enumerate(domain)}
    for name, values in columns.items():
        if name not in places:
            raise unknown("variable", name, places)
        codes[places[name]] = codes_of(values, domain[places[name]])
    return StepCodes(codes, SequenceLayout.of([steps]))


def _end_to_end(parts: Sequence[StepCodes]) -> StepCodes:
    layout = SequenceLayout.of([part.layout.steps for part in parts])
    indexes = [part.layout.index for part in parts]
    if all(index is not None for index in indexes):
        layout = replace(layout, index=indexes[0].append(indexes[1:]))
    return StepCodes(np.hstack([part.codes for part in parts]), layout)
