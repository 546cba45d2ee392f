"""Names for the types that every layer passes around."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Label: TypeAlias = str | int | bool | float
FilePath: TypeAlias = str | PathLike[str]
Frame: TypeAlias = Any  # a pandas, Polars, Arrow or Dask table, a path, or a Source
Names: TypeAlias = str | Sequence[str] | None  # one name, or several
Document: TypeAlias = dict[str, Any]  # a piece of our JSON format

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.int16]  # positions of states; MISSING where not observed

MISSING = -1
MAX_STATES = 32_767

VECTOR_WIDTH = 8  # floats in one value of `simd.py`
