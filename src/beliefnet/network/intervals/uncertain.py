"""What a learned network needs to say how sure it is."""

import copy
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Self

from beliefnet.core.errors import BeliefnetError
from beliefnet.core.types import Document
from beliefnet.graphical.record import Record
from beliefnet.graphical.table import Table
from beliefnet.network.base import QueryableNet

if TYPE_CHECKING:
    from beliefnet.network.intervals.versions import Versions


class Uncertain(QueryableNet):
    """A network with plausible versions of itself."""

    resamples: tuple[Self, ...] = ()
    """From `bootstrap`: networks that were learned afresh, graph and all."""

    @cached_property
    def versions(self) -> "Versions[Self]":
        """`versions[i]` is a network with this graph, and numbers from their posterior."""
        from beliefnet.network.intervals.versions import Versions
        from beliefnet.regression.blas import one_thread

        with one_thread():
            return Versions(self, self.record or Record(0.0))

    def with_resamples(self, resamples: Iterable[Self]) -> Self:
        twin = copy.copy(self)
        twin._set(resamples=tuple(resamples))
        return twin

    def to_dict(self) -> Document:
        others = {"resamples": [other.to_dict() for other in self.resamples]}
        return super().to_dict() | (others if self.resamples else {})

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        net = super().from_dict(document)
        others = map(super().from_dict, document.get("resamples", ()))
        return net.with_resamples(others)

    @property
    def has_intervals(self) -> bool:
        """Whether it knows enough of the data behind it to answer with `interval=`."""
        return not self._why_no_intervals()

    def check_has_intervals(self) -> None:
        if reason := self._why_no_intervals():
            raise BeliefnetError(
                f"this network {reason}, so it has no intervals. They need one as `learn`, `fit` "
                "or `update` gave it, or as it was saved in .json"
            )

    def _why_no_intervals(self) -> str:
        nodes, record = self.distributions, self.record
        learned = [d for d in nodes if d.counts is not None or getattr(d, "cases", None)]
        if not learned or (record is None and self.report is not None):
            return "has no record of the data behind its numbers"
        if record is None or not record.edited:
            return ""
        if record.gaps or record.weights or not all(isinstance(d, Table) for d in learned):
            return "was edited or personalised after it was learned (to intervene, ask with do=)"
        return ""
