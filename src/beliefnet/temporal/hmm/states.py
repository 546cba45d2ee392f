"""How many states an HMM has, and what they are called."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.core import arrays, checks
from beliefnet.core.errors import BeliefnetError, DataError, listing
from beliefnet.core.report import Report
from beliefnet.core.types import Label
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.optimize.selection import choose_size, log_likelihood, penalty
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.baum_welch import e_step
from beliefnet.temporal.hmm.diagnostics import noted
from beliefnet.temporal.hmm.parameters import HMMParameters
from beliefnet.temporal.hmm.training import TrainingData

_MOST_CHOSEN = 20  # states that BIC may choose
_AT_THE_END = f"the search ends at {_MOST_CHOSEN} states; ask for more by number"


def state_names(states: Any, data: TrainingData) -> tuple[Label, ...] | None:
    """The labels of the states, unless their number is still to be chosen."""
    found = data.labels
    if states is None:
        if data.labelled and not found:
            raise DataError("no step has a label, so say how many states there are")
        return tuple(found) or None
    size = len(states) if np.ndim(states) else checks.whole(states, "states", 1)
    arrays.check_table_size("the HMM", (size, size))
    if np.ndim(states):
        return tuple(states)
    if all(type(label) is int and 0 <= label < size for label in found):
        return tuple(range(size))
    if len(found) > size:
        raise BeliefnetError(
            f"states={size}, but the labels name {len(found):,} states: {listing(found)}; "
            "a step whose state is not known has None or NaN"
        )
    return (*found, *(f"unlabelled {number + 1}" for number in range(size - len(found))))


def best_by_bic(model_of: Callable[[int], Any], data: TrainingData) -> Any:
    def cost(model: Any) -> float:
        """Only first steps bear on the start."""
        free = len(model.states) - 1
        others = model.free_parameters - free
        return penalty("bic", data.sequences) * free + penalty("bic", data.steps) * others

    chosen = choose_size(range(1, min(_MOST_CHOSEN, data.steps) + 1), model_of, cost)
    if chosen.best < _MOST_CHOSEN:
        return chosen.model
    return noted(chosen.model, _AT_THE_END)


def chosen_as(model: Any, search: Report) -> Any:
    """A model in place of the winner of `best_by_bic`, with the report of that search."""
    report = model.report
    passes = search.iterations + report.iterations
    details = report.details | {"selection": search.details["selection"]}
    model = model.with_report(replace(report, iterations=passes, details=details))
    return noted(model, _AT_THE_END) if len(model.states) == _MOST_CHOSEN else model


def is_memoryless(model: Any, batches: Chunks[Batch], steps: int) -> bool:
    """Whether BIC prefers to draw each step's state afresh, which makes the HMM a mere mixture."""
    size, shares = len(model.states), arrays.normalised(np.array(model.report.details["visits"]))
    mixture = HMMParameters(shares, np.tile(shares, (size, 1)), model.emission)
    gain = log_likelihood(model) - batches.total(e_step, mixture)[0]
    return bool(gain < penalty("bic", steps) * (size - 1) ** 2)
