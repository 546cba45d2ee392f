"""JSON Lines: one object on each line."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.data.chunks.open_table import BatchReader, OpenTable
from beliefnet.data.columns.frames import ColumnBatch, batch_of
from beliefnet.data.columns.rules import Rules
from beliefnet.data.files.text import TextBlock, TextFile, reading

_CHARACTERS_PER_CELL = 4
_SCHEMA_CHARACTERS = 1 << 23  # at a time, while the columns are being found
# Python writes these words, which are not JSON, so Polars gets the nearest that is.
_CONSTANTS = {b"NaN": b"null", b"Infinity": b"1.7976931348623157e308"}
_STRING_OR_CONSTANT = re.compile(rb'"(?:[^"\\]++|\\.)*+"|NaN|Infinity')


def open_json_lines(file: TextFile, rules: Rules) -> OpenTable:
    def cut(columns: Sequence[str], cells: int) -> Iterator[BatchReader]:
        chosen = pl.Schema({name: schema[name] for name in columns})
        for block in file.blocks(0, _CHARACTERS_PER_CELL * cells):
            yield partial(_parse, file.path, block, chosen)

    # Any line may bring a new key, so finding the columns takes a pass of its own.
    blocks = (block for block in file.blocks(0, _SCHEMA_CHARACTERS) if block.data.strip())
    shapes = [pl.DataFrame(_parse(file.path, block, None)).clear() for block in blocks]
    if not shapes:
        raise DataError(f"{file.path} is empty")
    with reading(file.path):
        schema = pl.concat(shapes, how="diagonal_relaxed").schema
    return OpenTable(schema.names(), cut, rules)


def _parse(path: Path, block: TextBlock, schema: pl.Schema | None) -> ColumnBatch:
    data = block.data
    if any(word in data for word in _CONSTANTS):
        data = _STRING_OR_CONSTANT.sub(lambda match: _CONSTANTS.get(match[0], match[0]), data)
    try:
        with reading(path):
            return batch_of(pl.read_ndjson(data, schema=schema, infer_schema_length=None))
    except DataError:
        for number, line in enumerate(data.split(b"\n"), block.line):  # Polars names no line
            if line.strip() and not _is_object(line):
                message = f"{path}, line {number}: JSON Lines needs one object on each line"
                raise DataError(message) from None
        raise


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
