"""A table on a cluster, rearranged so that each sequence lies in one chunk."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from beliefnet.core.types import Frame
from beliefnet.data.chunks.dask import Remote
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.columns.frames import find_column, stacked
from beliefnet.data.source import open_table
from beliefnet.data.tables import read_chunks


def groups(
    frame: Frame, by: str, columns: Sequence[str] | None = None
) -> Chunks[pl.DataFrame] | None:
    """A distributed table with all the rows of each value of `by` in one chunk, in their order.

    Only the values that span chunks move. The result is None for a table that is not distributed.
    """
    table = open_table(frame, steps=True)
    if table.client is None:
        return None
    by = find_column(by, table.names)
    chunks = read_chunks(table, columns)
    assert isinstance(chunks, Remote)
    moves = _moves(chunks, by)
    submit = partial(table.client.submit, pure=False)
    arriving: list[dict[int, Any]] = [{} for _ in chunks.futures]  # by the chunk they come from
    for (i, home), moved in moves.group_by("chunk", "home"):
        arriving[home][i] = submit(_rows_with, chunks.futures[i], by, moved["key"], True)
    for i, future in enumerate(chunks.futures):
        arriving[i][i] = submit(_rows_with, future, by, moves.filter(chunk=i)["key"], False)
    joined = (submit(_joined, *(rows[i] for i in sorted(rows))) for rows in arriving)
    return Remote(table.client, joined)


def _moves(chunks: Chunks[pl.DataFrame], by: str) -> pl.DataFrame:
    """Each key that must leave a chunk, and its new home. The homes take turns, to stay even."""
    found = (keys.with_columns(chunk=i) for i, keys in enumerate(chunks.each(_keys, by)))
    places = pl.concat(found, how="vertical_relaxed").group_by("key").agg("chunk")
    chunk = pl.col("chunk")
    spanning = places.filter(chunk.list.len() > 1).sort("key").with_row_index()
    homes = spanning.with_columns(home=chunk.list.get(pl.col("index") % chunk.list.len()))
    return homes.explode("chunk").filter(chunk != pl.col("home"))


def _keys(rows: pl.DataFrame, by: str) -> pl.DataFrame:
    return _key(rows, by).unique().drop_nulls().to_frame("key")


def _key(rows: pl.DataFrame, by: str) -> pl.Series:
    """As text, because partitions may differ in their categories."""
    keys = rows.get_column(by).alias("").cast(pl.String)
    return keys.str.strip_suffix(".0") if rows.schema[by].is_float() else keys


def _rows_with(rows: pl.DataFrame, by: str, keys: pl.Series, wanted: bool) -> pl.DataFrame:
    return rows.filter(_key(rows, by).is_in(keys.implode()).fill_null(False) == wanted)


def _joined(*frames: pl.DataFrame) -> pl.DataFrame:
    return stacked(frames)
