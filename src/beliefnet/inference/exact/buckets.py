"""Dechter's bucket elimination on log tables, for callers that need every bucket's product.

The engine never forms those products, and is the quicker way to marginals and maxima.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import numpy as np

from beliefnet.core.arrays import log
from beliefnet.core.types import Floats


class Buckets:
    """Each table waits in the bucket of the first of its variables to be eliminated."""

    def __init__(self, order: Sequence[int]) -> None:
        self._ranks = {v: rank for rank, v in enumerate(order)}
        self._tables: dict[int | None, list[tuple[list[int], Floats]]] = defaultdict(list)

    def add(self, scope: list[int], logs: Floats) -> None:
        """Add a table with an axis for each variable of `scope`."""
        ordered = sorted(scope, key=self._ranks.__getitem__)
        logs = logs.transpose([scope.index(v) for v in ordered])
        self._tables[ordered[0] if ordered else None].append((ordered, logs))

    def product(self, *variables: int | None) -> tuple[list[int], Floats]:
        """Empty these buckets, and multiply their tables. The bucket None holds the constants.

        The axes of the product are in the order of elimination.
        """
        tables = [table for v in variables for table in self._tables.pop(v, ())]
        widths = {v: width for own, logs in tables for v, width in zip(own, logs.shape)}
        scope = sorted(widths, key=self._ranks.__getitem__)
        terms = [
            logs.reshape([widths[v] if v in own else 1 for v in scope]) for own, logs in tables
        ]
        return scope, reduce(np.add, sorted(terms, key=np.size) or [np.zeros(())])

    def sum_out(self, v: int) -> tuple[list[int], Floats]:
        """Eliminate a variable. Returns a scope that ends with it, and weights for its states."""
        scope, logs = self.product(v)
        peaks = np.nan_to_num(logs.max(axis=0), neginf=0.0)
        weights = np.exp(logs - peaks)
        self.add(scope[1:], log(weights.sum(axis=0)) + peaks)
        return [*scope[1:], v], np.moveaxis(weights, 0, -1)
