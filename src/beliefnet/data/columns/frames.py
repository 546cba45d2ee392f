"""pandas, Polars and Arrow tables as plain columns, and results in the caller's kind of table."""

import difflib
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError, listing, unknown, warn
from beliefnet.core.labels import label
from beliefnet.core.types import Frame, Label
from beliefnet.data.columns.forks import refuse_broken_fork

ColumnArray: TypeAlias = Any  # a Polars series, or a NumPy, pandas or Arrow array
ColumnBatch: TypeAlias = dict[str, ColumnArray]  # some rows of a table, by column

_SEPARATORS = re.compile(r"(?<!\d)[\s_.-]+|[\s_.-]+(?!\d)")
_NEAR = 0.85  # difflib's ratio, for about one slip in seven letters
_MOST_PAIRS = 10_000  # of names to compare, which keeps a wide table's search under a second


def is_a(thing: object, module: str, kind: str) -> bool:
    """`isinstance` for a package that need not be installed, and is never imported for it."""
    return isinstance(thing, getattr(sys.modules.get(module), kind, ()))


def batch_of(frame: Frame) -> ColumnBatch:
    """The columns of a table in memory, without a copy."""
    if isinstance(frame, pl.DataFrame):
        names, arrays = frame.columns, frame.get_columns()
    elif is_a(frame, "pandas", "DataFrame"):
        names, arrays = list(map(str, frame.columns.tolist())), _pandas_columns(frame)
    elif is_a(frame, "pyarrow", "Table"):
        names, arrays = frame.column_names, frame.columns
    elif is_a(frame, "pyarrow", "RecordBatch"):
        return batch_of(sys.modules["pyarrow"].table(frame))
    elif isinstance(frame, Mapping):
        names, arrays = list(map(str, frame)), list(map(column_of, frame.values()))
        lengths = set(map(len, arrays))
        if len(lengths) > 1:
            raise DataError(f"the columns differ in length: {listing(sorted(lengths))}")
    elif isinstance(frame, list | tuple):
        return batch_of(_by_column(frame))
    elif hasattr(frame, "__arrow_c_stream__"):
        return batch_of(pl.DataFrame(frame))
    else:
        raise DataError(
            f"expected a pandas, Polars or Arrow table or a path, not a {type(frame).__name__}"
        )
    check_names(names, "the table")
    return dict(zip(names, arrays))


def _pandas_columns(frame: Frame) -> list[ColumnArray]:
    # `items` takes 20 microseconds a column: several times all the rest of predicting one row.
    if hasattr(type(frame), "_iter_column_arrays"):
        return list(frame._iter_column_arrays())
    return [column_of(column) for _, column in frame.items()]


def _by_column(rows: Sequence[Mapping[Any, Any] | None]) -> dict[Any, list[Any]]:
    if not all(row is None or isinstance(row, Mapping) for row in rows):
        raise DataError("a list of dicts must hold a dict, or None, for every row")
    filled = [row or {} for row in rows]
    names = dict.fromkeys(name for row in filled for name in row) or {"": None}
    return {name: [row.get(name) for row in filled] for name in names}


def column_of(values: Any) -> ColumnArray:
    """Any column as one of the arrays that frames hold. A list is a column of objects."""
    refuse_broken_fork()
    if isinstance(values, pl.Series) or is_a(values, "pyarrow", "ChunkedArray"):
        return values
    if is_a(values, "pyarrow", "Array"):
        return sys.modules["pyarrow"].chunked_array([values])
    if is_a(values, "pandas", "Series") or is_a(values, "pandas", "Index"):
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        values = [values]
    if getattr(values, "ndim", 1) != 1:
        raise DataError(f"a column must have one axis, not the shape {values.shape}")
    if is_a(values, "numpy.ma", "MaskedArray"):
        return series_of(values.data).set(pl.Series(np.ma.getmaskarray(values)), None)
    return values if hasattr(values, "dtype") else np.fromiter(values, object)


def check_names(names: Sequence[str], where: str) -> None:
    if len(set(names)) < len(names):
        raise DataError(f"{where} has two columns named {Counter(names).most_common(1)[0][0]!r}")


def height(batch: ColumnBatch) -> int:
    return len(next(iter(batch.values()), ()))


def series_of(array: ColumnArray) -> pl.Series:
    """A column as a nameless Polars series. Declared categories of text become an Enum.

    Nameless, because Polars reads a name such as "*" or "^a.*$" as a pattern.
    """
    if isinstance(array, pl.Series):
        return array.alias("")
    if is_a(array, "pandas", "Categorical") and array.categories.dtype.kind not in "mM":
        return _from_categories(array.categories.tolist(), array.codes)
    if is_a(array, "pandas.arrays", "ArrowExtensionArray"):
        array = array.__arrow_array__()
    if is_a(array, "pyarrow", "ChunkedArray"):
        declared = arrow_categories(array)
        if declared:
            return _from_categories(*declared)
        if (getattr(array.type, "tz", None) or "").startswith(("+", "-")):  # unknown to Polars
            array = array.cast(sys.modules["pyarrow"].timestamp(array.type.unit))
        return pl.Series(array).alias("")
    if is_a(array, "pandas", "Categorical"):
        return series_of(np.asarray(array))
    if array.dtype.kind in "mM":
        zone = getattr(array, "tz", None)
        naive = array.tz_convert(None) if zone else array
        moments = pl.Series(np.asarray(naive).astype(f"{array.dtype.kind}8[us]"))
        if zone:
            with suppress(pl.exceptions.PolarsError):  # it knows no zone such as +05:30
                return moments.dt.convert_time_zone(str(zone))
        return moments
    if isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
        return pl.Series(array)
    if array.dtype.kind in "biuf":  # a pandas array with a mask
        numbers = pl.Series(array.to_numpy(array.dtype.type, na_value=array.dtype.type(0)))
        return numbers.set(pl.Series(np.asarray(array.isna())), None)
    cells = np.asarray(array, dtype=object).tolist()
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) == 1 and kinds <= {date, datetime, time, timedelta, list}:
        with suppress(TypeError, ValueError, pl.exceptions.PolarsError):  # lists may be uneven
            return pl.Series(cells)
    labels = list(map(label, cells))
    untyped = isinstance(array, np.ndarray) and labels.count(None) == len(labels)
    return pl.Series(labels, dtype=pl.Null) if untyped else series_of_labels(labels)


def series_of_labels(labels: Sequence[Label | None]) -> pl.Series:
    """Labels in their own type, or as text if they have several."""
    kinds = {type(value) for value in labels} - {type(None)}
    if kinds == {int, float}:
        return pl.Series(labels, dtype=pl.Float64)
    if len(kinds) == 1:
        return pl.Series(labels)
    return pl.Series([None if value is None else str(value) for value in labels], dtype=pl.String)


def arrow_categories(array: ColumnArray) -> tuple[list[object], np.ndarray] | None:
    """The dictionary of an Arrow column that has one, and its indices, with -1 for null."""
    if not hasattr(array.type, "index_type"):
        return None
    joined = array.combine_chunks()
    return joined.dictionary.to_pylist(), joined.indices.cast("int32").fill_null(-1).to_numpy()


def _from_categories(categories: Iterable[object], codes: np.ndarray) -> pl.Series:
    values = series_of_labels([*map(label, categories), None])
    if values.dtype == pl.String:
        values = values.cast(pl.Enum(values.drop_nulls().unique(maintain_order=True)))
    return values.gather(codes.astype(np.int64))


def to_polars(batch: ColumnBatch) -> pl.DataFrame:
    return pl.DataFrame({name: series_of(array) for name, array in batch.items()})


def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Chunks as one frame, in types that hold them all. Categories that differ become text."""
    chunks = list(frames)
    if len(chunks) == 1:
        return chunks[0]
    types = {pair for chunk in chunks for pair in chunk.schema.items()}
    kinds = Counter(name for name, _ in types)
    text: Any = {dtype: pl.String for name, dtype in types if dtype == pl.Enum and kinds[name] > 1}
    return pl.concat(
        [chunk.cast(text) for chunk in chunks] if text else chunks, how="vertical_relaxed"
    )


def to_pandas(column: pl.Series) -> ColumnArray:
    """A pandas or NumPy array, made without pyarrow. Nulls do not turn labels into floats."""
    pandas = sys.modules["pandas"]
    column = column.alias("")
    dtype = column.dtype
    if isinstance(dtype, pl.Enum):
        codes = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return pandas.Categorical.from_codes(codes, dtype.categories.to_list())
    if zone := getattr(dtype, "time_zone", None):
        return pandas.array(column.to_numpy()).tz_localize("UTC").tz_convert(zone)
    if column.has_nulls() and (dtype.is_integer() or dtype == pl.Boolean):
        masked = pandas.arrays.IntegerArray if dtype.is_integer() else pandas.arrays.BooleanArray
        values = column.fill_null(strategy="zero").to_numpy(writable=True)
        return masked(values, column.is_null().to_numpy(writable=True))
    return column.to_numpy(writable=True)


@lru_cache(maxsize=4096)
def _loose(name: str) -> str:
    """The same for has_car, "Has car" and hasCar, but not for x1_2 and x12."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return _SEPARATORS.sub("", folded) or folded


def match_columns(wanted: Sequence[str], names: Iterable[str]) -> dict[str, str]:
    """The column for each wanted name that has one: its namesake, or else nearly that."""
    names = set(names)
    found = {name: name for name in wanted if name in names}
    if len(found) < min(len(wanted), len(names)):
        spare: dict[str, list[str]] = {}
        for name in sorted(names.difference(found)):
            spare.setdefault(_loose(name), []).append(name)
        claims = Counter(_loose(name) for name in wanted if name not in found)
        for name in wanted:
            columns = None if name in found else spare.get(_loose(name))
            if columns:
                if len(columns) > 1 or claims[_loose(name)] > 1:
                    raise DataError(
                        f"column {columns[0]!r} matches {name!r} only up to letter case or "
                        "spacing, and so does another name; spell the column exactly"
                    )
                found[name] = columns[0]
    return found


def refuse_misspellings(absent: Iterable[str], spare: Iterable[str]) -> None:
    """A variable with no column is not observed, unless a spare column looks like it."""
    for name, column in _near_misses(tuple(absent), tuple(spare)).items():
        doubt = f"the table lacks {name!r}; is column {column!r} meant?"
        if abs(len(_loose(name)) - len(_loose(column))) <= 1:  # product_id is no slip for product
            raise DataError(f"{doubt} If so, rename it; if not, add an empty column {name!r}")
        warn(f"{doubt} It is not used")


@lru_cache(maxsize=64)
def _near_misses(absent: tuple[str, ...], spare: tuple[str, ...]) -> dict[str, str]:
    """The spare column that may be a misspelling of each absent name. x10 is none of x11."""
    if len(absent) * len(spare) > _MOST_PAIRS:
        return {}
    found = {}
    for name in absent:
        digits = re.findall(r"\d+", name)
        alike = {_loose(column): column for column in spare if re.findall(r"\d+", column) == digits}
        for nearest in difflib.get_close_matches(_loose(name), alike, 1, _NEAR):
            found[name] = alike[nearest]
    return found


def find_column(name: object, names: Sequence[str]) -> str:
    """The column that a user means by `name`."""
    found = match_columns([str(name)], names)
    if not found:
        raise unknown("column", name, names)
    return found[str(name)]
