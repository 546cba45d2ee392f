"""Step lengths and turning angles, as hidden Markov models of movement take them."""

import numpy as np

from beliefnet.core.types import Floats, Ints
from beliefnet.tracking import earth


def steps_and_turns(points: Floats, starts: Ints, geographic: bool) -> dict[str, Floats]:
    """For each fix, the distance to the next, and the turn to the left that is made there.

    `points` are in order of time within each sequence, with NaN for gaps, and in space if they
    are `geographic`. A turn next to a step of length zero is a gap. One axis has no turns.
    """
    leaving = np.roll(points, -1, axis=0) - points
    leaving[starts[1:] - 1] = np.nan
    lengths = np.linalg.norm(leaving, axis=1)
    if points.shape[1] == 1:
        return {"step": lengths}
    arriving = np.roll(leaving, 1, axis=0)
    if geographic:  # both as seen at the fix, to the east and to the north
        lengths = earth.along_surface(lengths)
        leaving = np.column_stack(earth.to_surface(points, leaving)[2:])
        arriving = np.column_stack(earth.to_surface(points, arriving)[2:])
    turns = (leaving[:, 0] + 1j * leaving[:, 1]) * (arriving[:, 0] - 1j * arriving[:, 1])
    return {"step": lengths, "angle": np.where(turns == 0, np.nan, np.angle(turns))}
