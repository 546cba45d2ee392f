"""Notebooks ask a model itself for its picture, but models lie below the code that draws them."""

from collections.abc import Callable

svg: Callable[[object], str | None]
"""Set by the package's `__init__`, which may see every layer."""
