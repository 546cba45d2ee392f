"""Values as keys for joins: spelled as text, so that 7, 7.0 and "7" name the same object.

A value's spelling never depends on the other values of its column.
"""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.types import MAX_STATES, Ints
from beliefnet.core.variable import Variable

# Of a whole number, of a fraction of a second, or of a moment that has none.
_IDLE_ZEROS = r"^(-?\d+)\.0+$|(:\d\d\.\d*[1-9])0+$|( 00:00:00)?\.0{3,9}$"
_PADDED = re.compile(r"0\d")  # a code, such as 007, which is not the number 7
_MANY = 2000  # keys, from which an array that is indexed by their codes beats a join


def whole_as_integers(values: pl.Series) -> pl.Series:
    """Floats that are all whole numbers, as gaps make them in pandas, become integers again."""
    if not values.dtype.is_float():
        return values
    integers = values.cast(pl.Int64, strict=False)
    return integers if integers.eq_missing(values).all() else values


def spelled(values: pl.Series) -> pl.Series:
    """The values as categorical text. Text stays as it is."""
    if values.dtype.is_nested():
        raise DataError(f"{values.name!r} holds several values in a cell; make it a relation")
    if values.dtype.is_float():
        integers = values.cast(pl.Int64, strict=False)
        text = integers.cast(pl.String).zip_with(integers == values, values.cast(pl.String))
    elif values.dtype.is_decimal():
        text = values.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "$1")
    elif isinstance(values.dtype, pl.Datetime):
        text = _without_idle_zeros(values.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
    elif values.dtype == pl.Duration:
        text = values.dt.to_string("iso")
    else:
        text = values.cast(pl.String)
    return text.cast(pl.Categorical)


def _without_idle_zeros(values: pl.Series) -> pl.Series:
    return values.cast(pl.String).str.replace(_IDLE_ZEROS, "${1}${2}")


def spellings(variable: Variable) -> pl.Series:
    """A variable's states as facts spell them."""
    return spelled(pl.Series(variable.states, strict=False))


def respelled(values: pl.Series, known: pl.Series, identities: bool) -> pl.Series:
    """Spelled values, with the `known` spelling for those that are known in another.

    Release 0.1.0 saved the number 1 as "1.0" if its column held a fraction. Labels are also
    matched as any variable's are ("1.50" and 1.5, "True" and true), but identities are not.
    """
    labels = set(known.unique().to_list()) - {None}
    new = set(values.unique().to_list()) - labels - {None}
    if not (new and labels):
        return values
    pairs = zip(_without_idle_zeros(known).to_list(), known.to_list())
    changes = {short: label for short, label in pairs if short in new}
    if not identities and len(labels) <= MAX_STATES:
        variable = Variable("labels", tuple(labels))
        for value in new:
            code = variable.find(value)
            meant = None if code is None else str(variable.states[code])
            if meant and not (_PADDED.match(value) or _PADDED.match(meant)):
                changes[value] = meant
    return spelled(values.cast(pl.String).replace(changes)) if changes else values


def key_frame(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Spelled columns, named "0", "1", ..."""
    keys = (it if it.dtype == pl.Categorical() else spelled(it) for it in columns)
    return pl.DataFrame({str(index): column for index, column in enumerate(keys)})


def picked(values: pl.Series, places: Ints) -> pl.Series:
    """The values at these places, with null for -1."""
    return values.extend_constant(None, 1).gather(places)


def positions(rows: pl.DataFrame, among: pl.DataFrame) -> Ints:
    """Where each row of a key frame is in another, whose rows are distinct; -1 if it is absent."""
    if among.dtypes == rows.dtypes == [pl.Categorical()] and rows.height > _MANY and among.height:
        own, theirs = (_codes(frame.to_series()) for frame in (rows, among))
        places = np.full(max(own.max(), theirs.max()) + 1, -1)
        places[theirs] = np.arange(len(theirs))
        return places[own]
    found = rows.join(
        among.with_row_index("place"),
        on=among.columns,
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    return found["place"].cast(pl.Int64).fill_null(-1).to_numpy(writable=True)


def _codes(keys: pl.Series) -> Ints:
    """Equal keys have equal codes, in any column. A gap has 0."""
    return (keys.to_physical().cast(pl.Int64) + 1).fill_null(0).to_numpy()
