"""Anything that users pass as a table, opened."""

import os
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import polars as pl

from beliefnet.core import checks
from beliefnet.core.errors import DataError
from beliefnet.core.text import parse_size
from beliefnet.core.types import Frame
from beliefnet.data.chunks.dask import connect, open_dask
from beliefnet.data.chunks.open_table import OpenTable, table_in_memory
from beliefnet.data.columns.forks import refuse_broken_fork
from beliefnet.data.columns.frames import batch_of, is_a
from beliefnet.data.columns.rules import DEFAULT_RULES, GAPS, Rules
from beliefnet.data.files.readers import FileOptions, open_files, open_lazy

_UNLIMITED_BYTES = 1e15  # what a budget of "inf" becomes


@checks.public
@dataclass(frozen=True, eq=False)
class Source:
    """A table, and how to read it. It is accepted wherever a frame or a path is."""

    data: Frame
    """A frame; a path to a file or a folder; a glob; or a list of paths."""
    _: KW_ONLY
    header: bool | None = None
    """Whether the first row names the columns. By default it must look as if it does."""
    gaps: Sequence[str] = GAPS
    """The text that means "not observed", as an empty cell always does."""
    separator: str | None = None
    """The character between the cells of a text file, or "tab"; by default it is found."""
    encoding: str | None = None
    """The encoding of a text file, such as "cp1250", if it is not Unicode or Windows-1252."""
    sheet: str | None = None
    """The sheet of a workbook; by default the first that has several columns."""
    decimal: str | None = None
    """The decimal mark, "." or ",", for numbers such as 1,234."""
    day_first: bool | None = None
    """Whether 03/04/2024 is in April, for columns whose other dates do not tell."""
    fold_case: bool | None = None
    """Whether labels that differ only in letter case are the same label."""
    weighting: str | None = None
    """What any weights are: "counts" of cases, or those of a "survey", of which only the ratios
    matter. By default fractions are a survey's, as are large whole numbers in a long table that is
    no tally."""
    memory: int | str | None = None
    """The budget for data, in bytes or as "500MB". The default is BELIEFNET_MEMORY, or 1 GB."""
    scheduler: Any = None
    """The address of a Dask scheduler, or a client, whose workers are to hold the data."""

    def __post_init__(self) -> None:
        gaps = [self.gaps] if isinstance(self.gaps, str | int | float) else self.gaps
        object.__setattr__(self, "gaps", tuple(str(gap).strip() for gap in gaps))
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not re.fullmatch(r"[\t !#-~]", self.separator):
            raise DataError(f"the separator must be one ASCII character, not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        if self.weighting is not None:
            checks.one_of(self.weighting, "weighting", ("counts", "survey"))


def open_table(frame: Frame, steps: bool = False, every_row: bool = False) -> OpenTable:
    """Find a table's columns, without reading its rows. The options are those of `Rules`."""
    if isinstance(frame, OpenTable):
        return frame
    refuse_broken_fork()
    source = frame if isinstance(frame, Source) else Source(frame)
    if isinstance(source.data, Source | OpenTable):
        return open_table(source.data, steps, every_row)
    if source is frame:
        gaps = frozenset(("", *source.gaps))
        rules = Rules(
            gaps, source.decimal, source.day_first, source.fold_case, weighting=source.weighting
        )
    else:
        rules = DEFAULT_RULES  # shared, so that what follows from them is worked out once
    if steps or every_row:
        rules = replace(rules, steps=steps, every_row=every_row)
    opened = _open(source, rules)
    if not opened.names:
        raise DataError("the table has no columns")
    if source.scheduler is not None and opened.client is None:
        opened = replace(opened, client=connect(source.scheduler))
    memory = os.environ.get("BELIEFNET_MEMORY") if source.memory is None else source.memory
    if memory is None:
        return opened
    return replace(opened, memory=int(min(parse_size(memory), _UNLIMITED_BYTES)))


def _open(source: Source, rules: Rules) -> OpenTable:
    data = source.data
    paths = data if isinstance(data, list | tuple) else [data]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        options = FileOptions(source.header, source.separator, source.encoding, source.sheet)
        return open_files(paths, options, rules)
    if isinstance(data, pl.LazyFrame):
        return open_lazy(data, rules)
    if is_a(data, "dask.dataframe", "DataFrame"):
        return open_dask(data, rules, source.scheduler)
    return table_in_memory(batch_of(data), rules)


def column_names(frame: Frame) -> list[str]:
    return list(open_table(frame).names)
