"""What every filter that takes one step at a time shares."""

import math
from abc import ABC, abstractmethod
from typing import Any

from beliefnet.core.errors import ImpossibleEvidence


class OnlineFilter(ABC):
    """A belief about the present step, in memory that does not grow."""

    steps = 0
    """The number of updates so far."""
    log_likelihood = 0.0
    """log P(all the observations so far)."""

    @abstractmethod
    def update(self, observation: Any = None) -> Any:
        """Take the next step, and return the belief after it. If it fails, nothing changes."""

    def _accept(self, observation: Any, log_evidence: float) -> None:
        """Count a step, given log P(it | the steps before), or refuse one that is impossible."""
        if log_evidence == -math.inf:
            raise ImpossibleEvidence(f"{observation!r} has probability zero at step {self.steps}")
        self.steps += 1
        self.log_likelihood += float(log_evidence)
