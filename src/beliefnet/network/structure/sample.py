"""The rows that the shape of a large table is judged from."""

from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.chunks.resampling import subsample

_CELLS = 1 << 21  # 16 MB of numbers
# A small budget makes the sample smaller. It is copied twice, beside the chunks that are kept.
_BYTES_PER_CELL, _FEWEST_CELLS = 64, 1 << 19
_FEWEST_ROWS, _MOST_ROWS = 2000, 50_000  # however wide or narrow the table is


def bounded_sample(dataset: Dataset, most: int = _MOST_ROWS) -> Dataset:
    """All the rows or an even share of them, as one chunk in memory."""
    cells = min(_CELLS, max(dataset.chunks.memory / _BYTES_PER_CELL, _FEWEST_CELLS))
    rows = min(max(cells // len(dataset.variables), _FEWEST_ROWS), most)
    return subsample(dataset, rows / max(dataset.rows, 1))
