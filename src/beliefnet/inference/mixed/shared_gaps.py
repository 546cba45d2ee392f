"""Many rows of a Gaussian network that observe the same columns.

Their means are linear in what they observe, and their deviations are all the same. So a few probing
rows give a matrix, and one product answers the rest.
"""

import numpy as np

from beliefnet.inference.mixed.closed import in_pieces
from beliefnet.inference.mixed.records import Evidence, Marginals, Question

_ROWS_PER_PROBE = 8  # fewer rows are as quickly answered one by one
_STEP = 2.0**100  # so far beyond any number that dividing by it leaves a slope with all its digits


def applies(evidence: Evidence, question: Question) -> bool:
    codes, numbers, likelihood, ranges = evidence
    if question.log_evidence or likelihood is not None or ranges is not None:
        return False
    if codes.shape[1] <= _ROWS_PER_PROBE * (1 + (codes[:, :1] == 0).sum()):
        return False
    if (codes.min(axis=1) != codes.max(axis=1)).any():
        return False
    return not any(np.isnan(numbers[k].sum()) for k in np.flatnonzero(codes[:, 0] == 0))


def probes(evidence: Evidence) -> Evidence:
    """The first row, and then that row with a step in each of its numbers."""
    seen = np.flatnonzero(evidence.codes[:, 0] == 0)
    rows = evidence.take(np.zeros(1 + len(seen), np.int64))
    rows.numbers[seen, 1 + np.arange(len(seen))] += _STEP
    return rows


def extend(probed: Marginals, evidence: Evidence) -> Marginals:
    """From the answers to the `probes`, those to all the rows. What never varies is not copied."""
    seen, rows = np.flatnonzero(evidence.codes[:, 0] == 0), evidence.codes.shape[1]
    first, origin = probed.means[:, :1], evidence.numbers[seen, :1]
    matrix = np.hstack([first, (probed.means[:, 1:] - first) / _STEP])
    means = np.empty((len(matrix), rows))

    def multiply(piece: slice) -> None:
        inputs = np.ones((1 + len(seen), piece.stop - piece.start))
        np.subtract(evidence.numbers[seen, piece], origin, out=inputs[1:])
        np.matmul(matrix, inputs, out=means[:, piece])

    list(in_pieces(multiply, rows))
    quantiles = means[:, None] + (probed.quantiles[..., :1] - first[:, None])
    probabilities, sds = (
        np.broadcast_to(a[:, :1], means.shape) for a in (probed.probabilities, probed.sds)
    )
    return Marginals(np.zeros(rows), probabilities, means, sds, quantiles, np.ones(rows, bool))
