"""From what a user passes to the batches of rows that emissions score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from beliefnet.core import checks, progress, threads
from beliefnet.core.errors import DataError, listing, warn
from beliefnet.core.grouping import group_rows
from beliefnet.core.types import MAX_STATES, MISSING, Array, Codes, Floats, Ints, Names
from beliefnet.core.variable import Variable
from beliefnet.data.column import codes_of, numbers_of
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.arrays import as_numbers, stack
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Column, Columns
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.chain import BATCH, Evidence
from beliefnet.temporal.hmm.coding import Block, Coding
from beliefnet.temporal.hmm.emissions import Emission
from beliefnet.temporal.hmm.inputs import input_columns
from beliefnet.temporal.hmm.log_chain import LogChain
from beliefnet.temporal.hmm.parameters import HMMParameters
from beliefnet.temporal.results import rule_out

Verb = Callable[[LogChain], Callable[..., Floats]]
"""Picks a method of a chain."""

MOST_LABELS = 20  # a column with more values is not taken for labels beside numbers
_SPARE_ROWS = 64  # codes that need not occur, but are scored rather than sought out


@dataclass(frozen=True)
class Observed:
    """Observations that do not yet belong to a model."""

    layout: SequenceLayout
    columns: tuple[str, ...] | None
    values: Any
    """The columns as they were given: a list of a frame's, or the rows of an array."""
    labels: Any
    """A column with the states, at the steps where they are known; or None."""
    inputs: dict[str, Any]

    def numbers(self, places: slice = slice(None)) -> Floats:
        """These columns, with shape (steps, columns)."""
        if self.columns is None:
            return as_numbers(self.values[places].T, self.layout)
        columns = map(numbers_of, self.values[places], self.columns[places])
        return as_numbers(np.column_stack(list(columns)), self.layout)


@dataclass(frozen=True)
class Reading:
    """How to read observations."""

    numeric: bool | None
    """Whether every column must hold numbers; None keeps text only if it seems to be a reading."""
    width: int | None = None
    columns: Names = None
    sequence: str | None = None
    time: frames.Key = None
    labels: Any = None
    """The known states: the name of a column, or values shaped like the observations."""
    domain: Sequence[Variable] = ()
    """The model's own symbols, if it has them already."""
    inputs: Sequence[str] = ()

    def __call__(self, y: Any) -> Observed:
        labelled = str(self.labels) if isinstance(self.labels, str | int) else None
        if frames.is_frame(y):
            return self._from_frame(y, labelled)
        named = self.sequence, labelled, *self.inputs
        values, layout = frames.arrange_arrays(y, self.width, self.time, *named)
        return Observed(layout, None, values.T, self._listed_labels(layout), {})

    def _from_frame(self, y: Any, labelled: str | None) -> Observed:
        others = *checks.names(labelled), *self.inputs
        wanted = None if self.columns is None else checks.names(self.columns) + others
        table, layout = frames.arrange(y, self.sequence, self.time, wanted, self.domain)
        inputs, keys = read_inputs(table, self.inputs), (self.sequence, self.time, *others)
        names = frames.choose_columns(table, self.columns, keys, self.width, bool(self.numeric))
        if self.numeric is None and self.columns is None:
            names = _without_traits(table, names)
        for name in set(names).intersection(column.name for column in inputs.values()):
            raise DataError(f"{name!r} cannot both be observed and be a covariate or a regressor")
        if labelled is None:
            labels: Any = self._listed_labels(layout)
        else:
            labels = read_inputs(table, [labelled])[labelled]
        return Observed(layout, names, [table.get_column(name) for name in names], labels, inputs)

    def _listed_labels(self, layout: SequenceLayout) -> Array | None:
        if self.labels is None:
            return None
        values, theirs = stack(self.labels, 1)
        cut_alike = len(theirs) == 1 or np.array_equal(theirs.starts, layout.starts)
        if len(values) != layout.steps or not cut_alike:
            raise DataError("labels must give a state, or None, for every step of every sequence")
        return values[:, 0] if layout.order is None else values[layout.order, 0]


def read_inputs(table: Any, names: Sequence[str]) -> dict[str, Any]:
    from beliefnet.data.columns.frames import find_column

    return {name: table.get_column(find_column(name, table.columns)) for name in names}


def is_text(column: Any) -> bool:
    """Whether a column holds labels. Dates and durations count as numbers, in seconds."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind not in "OU":
            return False
    elif column.dtype.is_temporal():
        return False
    from beliefnet.data.sequences.roles import are_labels

    return are_labels({0: column})


def _without_traits(table: Any, names: tuple[str, ...]) -> tuple[str, ...]:
    """Beside numbers, text is a reading only if it has a few labels, and these come and go."""
    texts = [column for column in map(table.get_column, names) if is_text(column)]
    traits = []
    for column in texts if len(texts) < len(names) else ():
        labels = column.alias("").drop_nulls()
        if labels.n_unique() > MOST_LABELS or labels.n_unique() == len(labels.rle()):
            traits.append(column.name)
    if traits:
        warn(
            f"left out text that has many labels, or none that comes back: {listing(traits)}; "
            "name any that matter with columns= or sequence="
        )
    return tuple(name for name in names if name not in traits)


def _coded(observed: Observed, block: Block, places: slice, lenient: bool) -> list[Codes] | Floats:
    """A block's columns: each as codes if they are symbols or small counts, or else as numbers."""
    values, names = observed.values[places], observed.columns and observed.columns[places]
    if block.family.symbolic:
        symbols = block.symbols
        if names:  # for messages
            symbols = [replace(v, name=name or v.name) for v, name in zip(symbols, names)]
        return list(map(codes_of, values, symbols))
    numbers, top = block.checked(observed.numbers(places), observed.layout.locate, names, lenient)
    if block.family.discrete and top < MAX_STATES and not (numbers < 0).any():
        return list(np.fmax(numbers.T, MISSING).astype(np.int16))
    return numbers


def _as_numbers(part: list[Codes] | Floats) -> Floats:
    if not isinstance(part, list):
        return part
    return np.column_stack([np.where(codes < 0, np.nan, codes) for codes in part])


@dataclass
class Encoded:
    """Observations that have been checked, and coded, for a model."""

    layout: SequenceLayout
    columns: tuple[str, ...] | None
    coding: Coding
    codes: list[Codes]
    """Every column, if they are all discrete."""
    numbers: Any
    """Otherwise, shape (steps, columns)."""
    labels: Codes | None
    inputs: Columns

    @classmethod
    def of(cls, observed: Observed, coding: Coding, states: Variable | None) -> Self:
        labels = None
        if observed.labels is not None and states is not None:
            labels = codes_of(observed.labels, states)
        inputs = input_columns(coding.inputs.values(), observed.inputs)
        parts = [_coded(observed, block, at, coding.lenient) for block, at in coding.placed]
        if all(isinstance(part, list) for part in parts):
            codes = [column for part in parts for column in part]
            return cls(observed.layout, observed.columns, coding, codes, None, labels, inputs)
        numbers = parts[0] if len(parts) == 1 else np.hstack([*map(_as_numbers, parts)])
        return cls(observed.layout, observed.columns, coding, [], numbers, labels, inputs)

    def extended(self, steps: int, future: Columns) -> "Encoded":
        """With so many steps after each sequence, which have inputs but no observations."""
        starts = self.layout.starts

        def longer(values: Any, more: Any) -> Any:
            return None if values is None else np.insert(values, starts[1:].repeat(steps), more, 0)

        layout = SequenceLayout(starts + steps * np.arange(len(starts)), self.layout.names)
        codes = [longer(column, MISSING) for column in self.codes]
        inputs = {n: Column(*map(longer, column, future[n])) for n, column in self.inputs.items()}
        numbers, labels = longer(self.numbers, np.nan), longer(self.labels, MISSING)
        return Encoded(layout, self.columns, self.coding, codes, numbers, labels, inputs)

    def __post_init__(self) -> None:
        self.rows = self.coding.rows(self.numbers, self.inputs, self.layout.starts)
        self.design = self.coding.design(self.inputs)

    def batch(self, steps: slice, starts: Ints, keys: Ints) -> Batch:
        design = None if self.design is None else self.design[steps]
        known = None if self.labels is None else self.labels[steps]
        if not self.codes:
            index = np.arange(starts[-1], dtype=np.int32)
            return Batch(self.rows[steps], index, starts, False, known, keys, design)
        columns = [column[steps] for column in self.codes]
        if known is None and len(columns) == 1:
            top = int(columns[0].max(initial=0))
            if top < _SPARE_ROWS + len(columns[0]):
                rows = np.arange(MISSING, top + 1.0)[:, None]
                rows[0] = np.nan
                index = np.add(columns[0], 1, dtype=np.int32)
                return Batch(rows, index, starts, True, None, keys, design)
        stacked = np.stack(columns if known is None else [*columns, known])
        firsts, groups = group_rows(stacked, by_gaps=False)
        distinct = stacked[: len(columns), firsts].T
        rows = np.ascontiguousarray(np.where(distinct < 0, np.nan, distinct))
        known = None if known is None else known[firsts]
        return Batch(rows, groups.astype(np.int32), starts, True, known, keys, design)

    def evidence(self, emission: Emission) -> Evidence:
        """Of all the sequences at once."""
        starts = self.layout.starts
        return evidence_of(self.batch(slice(None), starts, starts), emission)

    def rule_out(self, parameters: HMMParameters, logs: Floats, out: Array) -> None:
        """Deal with the sequences that are impossible."""

        def first_impossible() -> int:
            chain = parameters.chain(self.design)
            return chain.first_impossible(self.evidence(parameters.emission))

        rule_out(self.layout, logs, out, first_impossible)

    def run(self, verb: Verb, parameters: HMMParameters, *out: Array) -> Floats:
        """A method of the chain on batches of sequences, shared among the threads."""
        if len(self.layout) == 1:
            return verb(parameters.chain(self.design))(self.evidence(parameters.emission), *out)

        def run_batch(job: tuple[slice, Ints]) -> Floats:
            steps, starts = job
            batch = self.batch(steps, starts, starts)
            method = verb(parameters.chain(batch.design))
            return method(evidence_of(batch, parameters.emission), *(part[steps] for part in out))

        jobs, logs = self.layout.batches(BATCH), [np.empty(0)]
        with progress.task("batches of sequences", len(jobs)) as advance:
            for found in threads.in_order(run_batch, jobs):
                logs.append(found)
                advance()
        return np.concatenate(logs)


def evidence_of(batch: Batch, emission: Emission) -> Evidence:
    def score(block: slice) -> Floats:
        logs = emission.log_likelihoods(batch.rows[block])
        if batch.labels is None:
            return logs
        known = batch.labels[block, None]
        return np.where((known < 0) | (known == np.arange(emission.size)), logs, -np.inf)

    return Evidence.scored(score, (len(batch.rows), emission.size), batch.index, batch.starts)
