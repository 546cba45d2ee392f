"""Single values as users give them: labels, sets of labels, and gaps."""

from collections.abc import Collection, Sequence

import numpy as np

from beliefnet.core.types import Array, Label


def is_several(value: object) -> bool:
    """Whether a finding is a set of allowed states."""
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def is_gap(value: object) -> bool:
    """None, NaN, or pandas' NA or NaT."""
    if value is None or type(value).__name__ == "NAType":
        return True
    return not is_several(value) and bool(value != value)


def label_array(labels: Sequence[Label]) -> Array:
    """An array in which every label keeps its type."""
    kinds = {type(label) for label in labels}
    return np.array(labels, None if len(kinds) == 1 and str not in kinds else object)
