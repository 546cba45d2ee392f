"""Rows whose weights are numbers of cases."""

from dataclasses import replace

import numpy as np

from beliefnet.core.errors import DataError
from beliefnet.data.chunks.dataset import Dataset, Rows

MOST_CASES, _MOST_CELLS = 250_000, 1 << 26  # more would make a small table of counts slow


def few_cases(total: float, columns: int) -> bool:
    """Whether so many cases may be written out, with a row for each."""
    return total <= min(MOST_CASES, _MOST_CELLS / columns)


def check_cases(total: float, rows: int) -> None:
    """Refuse weights that are shares, which any prior or penalty would swamp."""
    if total < min(2, rows / 2):
        raise DataError(
            f"the weights add up to {total:.3g}, but a weight is a number of cases; "
            f"scale them to add up to the {rows:,} rows"
        )


def as_cases(dataset: Dataset) -> Dataset:
    """A few cases are written out, so that what a learner does row by row falls as on those."""
    total, uncounted = dataset.chunks.total(_weigh)
    check_cases(total, dataset.rows)
    if total < dataset.rows / 2:
        note = f"by their weights, the {dataset.rows:,} rows count as only {total:,.0f} cases"
        dataset = replace(dataset, notes=(*dataset.notes, note))
    if uncounted or not few_cases(total, len(dataset.variables) + len(dataset.numeric)):
        return dataset
    chunks = dataset.chunks.map(_repeated)
    placed = Dataset.placed(dataset.variables, chunks, list(chunks.each(len)))
    return replace(dataset, chunks=placed.chunks, rows=placed.rows)


def _weigh(rows: Rows) -> tuple[float, int]:
    """The total weight, and more than 0 unless the rows have whole numbers as weights."""
    if rows.weights is None:
        return len(rows), 1
    return rows.weights.sum(), int(np.count_nonzero(rows.weights % 1))


def _repeated(rows: Rows) -> Rows:
    counts = np.asarray(rows.weights, np.int64)
    numbers = None if rows.numbers is None else rows.numbers.repeat(counts, axis=1)
    return Rows(rows.codes.repeat(counts, axis=1), numbers=numbers)
