"""The points of the tracks in a GPX file, of version 1.0 or 1.1."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import ParseError

import polars as pl
from defusedxml.ElementTree import iterparse

from beliefnet.core import files
from beliefnet.core.errors import DataError
from beliefnet.data.chunks.open_table import OpenTable, table_in_memory
from beliefnet.data.columns.rules import Rules

_COLUMNS = ("track", "time", "latitude", "longitude", "elevation", "hdop")

Point = list[str | None]


def open_gpx(path: Path, rules: Rules) -> OpenTable:
    """A row for each point. A track without a name of its own is named after the file."""
    rows, names = [], set()
    with files.open_binary(path, DataError) as file:
        try:
            for number, (given, points) in enumerate(_tracks(file), 1):
                name = given or path.name.partition(".")[0]
                name = f"{name} ({number})" if name in names else name
                names.add(name)
                rows += [[name, *point] for point in points]
        except (ParseError, ValueError, LookupError) as error:  # also entities, and odd encodings
            raise DataError(f"cannot read {path} as GPX: {error}") from None
    if not rows:
        raise DataError(f"{path} has no track points; routes and waypoints are not read")
    table = pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")
    rules = replace(rules, untyped=True, decimal=".", text_columns=frozenset(["track"]))
    return table_in_memory(dict(table.to_dict()), rules)


def _tracks(file: IO[bytes]) -> Iterator[tuple[str, list[Point]]]:
    points: list[Point] = []
    for _, element in iterparse(file):
        space, brace, tag = element.tag.rpartition("}")
        if tag == "trkpt":
            time, elevation, hdop = (
                element.findtext(space + brace + field) for field in ("time", "ele", "hdop")
            )
            points.append([time, element.get("lat"), element.get("lon"), elevation, hdop])
            element.clear()
        elif tag == "trk":
            yield element.findtext(f"{space}{brace}name", "").strip(), points
            points = []
