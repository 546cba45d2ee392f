"""Finding the tables of facts in files and folders."""

from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from beliefnet.core import files
from beliefnet.core.errors import DataError
from beliefnet.core.types import Frame
from beliefnet.data.source import Source
from beliefnet.relational.facts import prolog, sqlite
from beliefnet.relational.facts.schema import Schema

_TABLES = {".csv", ".tsv", ".parquet", ".xlsx", ".txt"}
_PROLOG = {".pl", ".db", ".facts", ".txt"}


def find_tables(places: Any) -> tuple[dict[str, Frame], Schema]:
    """The tables in some files and folders, and the keys that a database declares.

    A `Source` lends its options to every table.
    """
    found: dict[str, list[tuple[Path, Frame]]] = {}
    schema = Schema()
    for place in places if isinstance(places, list | tuple) else [places]:
        source = place if isinstance(place, Source) else Source(place)
        if not isinstance(source.data, str | PathLike):
            raise DataError("facts are a {name: table} dict, a folder, or SQLite or Prolog files")
        for path in _files_at(Path(source.data)):
            if sqlite.is_database(path):
                tables, declared = sqlite.open_database(replace(source, data=path))
                schema = schema.updated(declared)
            else:
                tables = _tables_in(path, source)
            for name, table in tables.items():
                found.setdefault(name, []).append((path, table))
    return {name: _one_table(name, *zip(*parts)) for name, parts in found.items()}, schema


def _files_at(place: Path) -> list[Path]:
    if not place.exists():
        raise DataError(f"cannot read {place}: no such file or folder")
    if not place.is_dir():
        return [place]
    inside = (path for path in place.iterdir() if path.is_file() and path.name[0] not in ".~")
    return sorted(path for path in inside if files.extension(path) in _TABLES | _PROLOG)


def _tables_in(path: Path, source: Source) -> dict[str, Frame]:
    """A frame for each predicate of a Prolog-style file; or else the file itself, unread."""
    name = Path(path.stem if files.is_gzipped(path) else path.name).stem
    extension = files.extension(path)
    if extension in _PROLOG:
        content = files.read_text(path, source.encoding)
        if extension not in _TABLES or prolog.looks_like_facts(content):
            predicates = prolog.read_facts(content, path)
            # What is false needs no listing in a closed world.
            return {} if _lists_false_facts(path, name, predicates) else predicates
    return {name: replace(source, data=path)}


def _lists_false_facts(path: Path, name: str, predicates: Collection[str]) -> bool:
    """Benchmarks keep their negative examples in train_neg.txt, beside train_pos.txt."""
    if name.rpartition("_")[2] != "neg" or name in predicates:
        return False
    twin = path.with_name(path.name.replace(name, name.removesuffix("neg") + "pos", 1))
    if predicates and name not in ("train_neg", "test_neg") and not twin.exists():
        raise DataError(
            f"by its name, {path} may list facts that are false; if so leave it out, and if they "
            "are true give it a name that does not end in neg"
        )
    return True


def _one_table(name: str, paths: tuple[Path, ...], parts: tuple[Frame, ...]) -> Frame:
    """Only a predicate may be spread over several files."""
    predicates = all(isinstance(part, pl.DataFrame) for part in parts)
    if predicates and len({part.width for part in parts}) == 1:
        return prolog.joined(parts)
    if len(parts) > 1:
        raise DataError(f"{' and '.join(map(str, paths))} hold different tables called {name!r}")
    return parts[0]
