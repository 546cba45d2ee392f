"""A family's probability in each row, for each state of the target, from the other rows' counts.

Tables are smoothed by `strength` cases from the table that ignores the target. A row that stands
for several cases leaves one of them out.
"""

from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints

_LEAST_LOG = -300.0  # a product of two such odds is still above zero


class Contexts(NamedTuple):
    contexts: Ints
    """Numbers each row's states of the parents, the target aside, below `distinct`."""
    distinct: int
    truth: Codes
    weights: Floats


@kernel
def target_chances(table_rows: Contexts, strength: float, out: Floats) -> None:
    contexts, count, truth, weights = table_rows
    rows, classes = out.shape
    table = np.zeros((count + 1, classes + 1))  # the last row and column hold sums
    for r in range(rows):
        for at in (contexts[r], count):
            table[at, truth[r]] += weights[r]
            table[at, classes] += weights[r]
    for r in range(rows):
        at, own = contexts[r], min(weights[r], 1.0)
        for k in range(classes):
            mine = own if k == truth[r] else 0.0
            pooled = (table[count, k] - mine + 1 / classes) / (table[count, classes] - own + 1)
            out[r, k] = (table[at, k] - mine + strength * pooled) / (
                table[at, classes] - own + strength
            )


@kernel
def child_chances(
    table_rows: Contexts, child: Codes, states: int, strength: float, out: Floats
) -> None:
    contexts, count, truth, weights = table_rows
    rows, classes = out.shape
    table = np.zeros((count, states + 1, classes + 1))  # the last state and class hold sums
    for r in range(rows):
        if child[r] >= 0:
            at, x, y = np.uint64(contexts[r]), np.uint64(child[r]), np.uint64(truth[r])
            table[at, x, y] += weights[r]
            table[at, x, classes] += weights[r]
            table[at, states, y] += weights[r]
            table[at, states, classes] += weights[r]
    for r in range(rows):
        at, x, own = np.uint64(contexts[r]), np.uint64(max(child[r], 0)), min(weights[r], 1.0)
        pooled = (table[at, x, classes] - own + 1 / states) / (table[at, states, classes] - own + 1)
        for k in range(classes):
            mine = own if k == truth[r] else 0.0
            chance = (table[at, x, k] - mine + strength * pooled) / (
                table[at, states, k] - mine + strength
            )
            out[r, k] = chance if child[r] >= 0 else 1.0


@kernel
def exponentiate(logs: Floats) -> None:
    """In place, scaled so that each row's largest is 1 and none is 0."""
    for r in range(len(logs)):
        top = -np.inf
        for k in range(logs.shape[1]):
            top = max(top, logs[r, k])
        for k in range(logs.shape[1]):
            logs[r, k] = np.exp(max(logs[r, k] - top, _LEAST_LOG))


@kernel
def log_likelihood(rest: Floats, chances: Floats, truth: Codes, weights: Floats) -> float:
    total = 0.0
    for r in range(len(truth)):
        evidence = 0.0
        for k in range(rest.shape[1]):
            evidence += rest[r, k] * chances[r, k]
        total += weights[r] * np.log(rest[r, truth[r]] * chances[r, truth[r]] / evidence)
    return total
