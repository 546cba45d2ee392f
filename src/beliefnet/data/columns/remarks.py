"""What was odd about some rows. The remarks of chunks add up, so that the user is told once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from beliefnet.core.errors import listing, warn
from beliefnet.core.text import counted
from beliefnet.core.types import Label
from beliefnet.core.variable import Variable

Unseen = dict[Label | None, int]
"""The rows that hold each value that is no state. None stands for all those past the first few."""

_MOST_UNSEEN = 100  # values that are kept for a column, which bounds the memory
_COLUMNS_SHOWN = 10
_VALUES_SHOWN = 3

_collected: ContextVar[list["Remarks"] | None] = ContextVar("collected", default=None)


class Remarks:
    def __init__(self, unseen: Mapping[str, Unseen] | None = None, impossible: int = 0) -> None:
        self.unseen = {name: dict(found) for name, found in (unseen or {}).items() if found}
        self.impossible = impossible

    def __add__(self, other: "Remarks") -> "Remarks":
        both = Remarks(self.unseen, self.impossible + other.impossible)
        for name, found in other.unseen.items():
            for value, count in found.items():
                add_unseen(both.unseen.setdefault(name, {}), value, count)
        return both

    def __or__(self, other: "Remarks") -> "Remarks":
        """The remarks of two questions about the same rows, which must not count twice."""
        return Remarks(self.unseen | other.unseen, max(self.impossible, other.impossible))

    def tell(self, variables: Sequence[Variable] = ()) -> None:
        """Warn, unless a caller higher up is `collecting`."""
        collected = _collected.get()
        if collected is not None:
            collected.append(self)
            return
        if self.unseen:
            warn(_unseen_message(self.unseen, variables) + _case_hint(self.unseen, variables))
        if self.impossible:
            rows = counted(self.impossible, "row")
            warn(f"no answer for {rows} of impossible evidence (probability 0)")


@contextmanager
def collecting() -> Iterator[list[Remarks]]:
    """Gather what would be told. It reaches through models' public calls, as no argument could."""
    collected: list[Remarks] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def add_unseen(unseen: Unseen, value: Label | None, count: int) -> None:
    key = value if value in unseen or len(unseen) < _MOST_UNSEEN else None
    unseen[key] = unseen.get(key, 0) + count


def notes_on_gaps(markers: Iterable[tuple[Variable, Counter[str]]]) -> tuple[str, ...]:
    """A note for each text that was read as a gap, from its counts in the variables' cells."""
    found: dict[str, Counter[str]] = {}
    for variable, counts in markers:
        for marker in counts.keys() - variable.codes:
            found.setdefault(marker, Counter())[variable.name] += counts[marker]
    return tuple(
        f"read {marker!r} as a gap in {counted(cells.total(), 'cell')} of {listing(cells, 6)}"
        for marker, cells in sorted(found.items())
    )


def _unseen_message(unseen: Mapping[str, Unseen], variables: Sequence[Variable]) -> str:
    kinds = {v.name: f" (not {v.unit}s)" for v in variables if v.edges is not None}
    parts = ["values that the model has not seen count as not observed"]
    for name in list(unseen)[:_COLUMNS_SHOWN]:
        parts.append(f"column {name!r}{kinds.get(name, '')}: {_commonest(unseen[name])}")
    if len(unseen) > _COLUMNS_SHOWN:
        parts.append(f"and {counted(len(unseen) - _COLUMNS_SHOWN, 'more column')}")
    return "; ".join(parts)


def _commonest(unseen: Unseen) -> str:
    named = Counter({value: count for value, count in unseen.items() if value is not None})
    top = dict(named.most_common(_VALUES_SHOWN))
    parts = [f"{value!r} in {counted(count, 'row')}" for value, count in top.items()]
    others = sum(unseen.values()) - sum(top.values())
    if others:
        parts.append(f"others in {counted(others, 'row')}")
    return ", ".join(parts)


def _case_hint(unseen: Mapping[str, Unseen], variables: Sequence[Variable]) -> str:
    for variable in variables:
        folded = {str(state).casefold() for state in variable.states}
        if any(str(value).casefold() in folded for value in unseen.get(variable.name, ())):
            return (
                ". Some differ from a state only in letter case: Source(fold_case=True) matches "
                "them (--fold-case)"
            )
    return ""
