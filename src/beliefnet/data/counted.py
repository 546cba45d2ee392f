"""Rows whose weights are numbers of cases."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from beliefnet.core.errors import DataError
from beliefnet.data.chunks.dataset import Dataset, Rows

MOST_CASES, _MOST_CELLS = 250_000, 1 << 26  # more would make a small table of counts slow
_AS_SURVEY = "the weights are taken as a survey's"


def few_cases(total: float, columns: int) -> bool:
    """Whether so many cases may be written out, with a row for each."""
    return total <= min(MOST_CASES, _MOST_CELLS / columns)


def check_cases(total: float, rows: int) -> None:
    """Refuse weights that leave so few cases that any prior or penalty would swamp them."""
    if total < min(2, rows / 2):
        raise DataError(
            f"by their weights, the {rows:,} rows are worth {total:.3g} cases, which is too few; "
            "shares are not counts, and no row of a survey may outweigh all the others"
        )


def as_cases(dataset: Dataset) -> Dataset:
    """A few cases are written out, so that what a learner does row by row falls as on those."""
    total, uncounted = dataset.chunks.total(_weigh)
    check_cases(total, dataset.rows)
    dataset = replace(dataset, notes=(*dataset.notes, *_notes(dataset, total)))
    if uncounted or not few_cases(total, len(dataset.variables) + len(dataset.numeric)):
        return dataset
    chunks = dataset.chunks.map(_repeated)
    placed = Dataset.placed(dataset.variables, chunks, list(chunks.each(len)))
    return replace(dataset, chunks=placed.chunks, rows=placed.rows)


def _notes(dataset: Dataset, total: float) -> list[str]:
    """How the weights were taken, where that makes a difference."""
    rows, cases = f"the {dataset.rows:,} rows", f"{total:,.0f} cases"
    if dataset.survey:
        return [f"{_AS_SURVEY}, by which {rows} are worth {cases}"]
    if total < dataset.rows / 2:
        return [f"by their weights, {rows} count as only {cases}"]
    if total > dataset.rows * 2:
        hint = 'if they are a survey\'s, use Source(weighting="survey") or --weighting survey'
        return [f"by their weights, {rows} count as {cases}; {hint}"]
    return []


def tell_of_survey(notes: Iterable[str]) -> bool:
    """Whether the notes of learning say that its weights were a survey's."""
    return any(note.startswith(_AS_SURVEY) for note in notes)


def _weigh(rows: Rows) -> tuple[float, int]:
    """The total weight, and more than 0 unless the rows have whole numbers as weights."""
    if rows.weights is None:
        return len(rows), 1
    return rows.weights.sum(), int(np.count_nonzero(rows.weights % 1))


def _repeated(rows: Rows) -> Rows:
    counts = np.asarray(rows.weights, np.int64)
    numbers = None if rows.numbers is None else rows.numbers.repeat(counts, axis=1)
    return Rows(rows.codes.repeat(counts, axis=1), numbers=numbers)
