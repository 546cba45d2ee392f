"""Values as keys for joins: spelled as text, so that 7, 7.0 and "7" name the same object.

A value's spelling never depends on the other values of its column.
"""

import re
from collections.abc import Iterable

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.types import MAX_STATES, Ints
from beliefnet.core.variable import Variable

_IDLE_ZEROS = r"^(-?\d+)\.0+$|( 00:00:00)?\.0{3,9}$"  # of a whole number, or of a moment
_PADDED = r"^0\d"  # a code, such as 007, which is not the number 7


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
        text = _without_idle_zeros(values.dt.cast_time_unit("us").to_physical().cast(pl.Datetime))
    elif values.dtype == pl.Duration:
        text = values.dt.to_string("iso")
    else:
        text = values.cast(pl.String)
    return text.cast(pl.Categorical)


def _without_idle_zeros(values: pl.Series) -> pl.Series:
    return values.cast(pl.String).str.replace(_IDLE_ZEROS, "$1")


def check_exact(keys: pl.Series, table: str) -> None:
    """Refuse floats so large that each stands for several whole numbers."""
    most = 2.0**24 if keys.dtype == pl.Float32 else 2.0**53
    if keys.dtype.is_float() and (keys.is_finite() & (keys.abs() >= most)).any():
        raise DataError(
            f"the ids in column {keys.name!r} of {table!r} are floats, which have lost their last "
            "digits; give them as text or as integers (in pandas, a column with gaps needs Int64)"
        )


def spellings(variable: Variable) -> pl.Series:
    """A variable's states as facts spell them."""
    return spelled(pl.Series(variable.states, strict=False))


def respelled(values: pl.Series, known: pl.Series, identities: bool) -> pl.Series:
    """Spelled values, with the `known` spelling for those that are known in another.

    Release 0.1.0 saved the number 1 as "1.0" if its column held a fraction. Labels are also
    matched as any variable's are ("1.50" and 1.5, "True" and true), but identities are not.
    """
    known = known.cast(pl.String).drop_nulls().unique()
    new = values.drop_nulls().unique().cast(pl.String)
    new = new.filter(~new.is_in(known.implode()))
    if new.is_empty() or known.is_empty():
        return values
    short = _without_idle_zeros(known)
    asked = short.is_in(new.implode())
    changes = dict(zip(short.filter(asked), known.filter(asked)))
    if not identities and len(known) <= MAX_STATES:
        labels = Variable("labels", tuple(known))
        for value in new.filter(~new.str.contains(_PADDED)):
            code = labels.find(value)
            if code is not None and not re.match(_PADDED, known[code]):
                changes[value] = known[code]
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
    found = rows.join(
        among.with_row_index("place"),
        on=among.columns,
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    return found["place"].cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
