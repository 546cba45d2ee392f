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
    if geographic:
        lengths = earth.along_surface(lengths)
        ahead, behind = (earth.to_surface(points, v)[2:] for v in (leaving, np.roll(leaving, 1, 0)))
    else:
        ahead, behind = leaving.T[:2], np.roll(leaving, 1, axis=0).T[:2]
    turns = (ahead[0] + 1j * ahead[1]) * (behind[0] - 1j * behind[1])
    return {"step": lengths, "angle": np.where(turns == 0, np.nan, np.angle(turns))}
