"""A decision tree in words: its nodes as an outline, and its leaves as rules."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from beliefnet.core.text import plain
from beliefnet.core.types import Label
from beliefnet.core.variable import Variable
from beliefnet.trees.nodes import Nodes

_LISTED = 8  # states; a longer list is worded by those that it leaves out, if they are fewer
_SHOWN = 20  # states in a line of the outline; a rule has them all


@dataclass(frozen=True)
class Node:
    """A place in a tree. As text, it is the rule that leads there."""

    depth: int
    branch: str
    """The answer to the test above, such as "age < 30.5"; empty for the root."""
    conditions: tuple[str, ...]
    """All that is known of the rows that arrive, with one condition for each column."""
    rows: float
    """How many arrived in learning. A row with a gap arrives in part."""
    target: str
    probabilities: dict[Label, float]
    column: str | None
    """What is tested next; None for a leaf."""
    gain: float
    """The information gain of that test, in bits."""

    @property
    def prediction(self) -> Label:
        return max(self.probabilities, key=self.probabilities.__getitem__)

    def _verdict(self) -> str:
        rows = f"{self.rows:,.1f}".removesuffix(".0")
        chance = f"{min(self.probabilities[self.prediction], 0.999):.1%}"
        return f"{plain(self.prediction)} ({chance}, {rows} row{'s' * (rows != '1')})"

    def __str__(self) -> str:
        given = f"if {' and '.join(self.conditions)} then" if self.conditions else "always"
        return f"{given} {plain(self.target)} = {self._verdict()}"

    def line(self) -> str:
        """This node's line in the outline of its tree."""
        test = f"; test {plain(self.column)}, gain {self.gain:.3f} bits" if self.column else ""
        return f"{'|  ' * self.depth}{self.branch or 'all rows'}: {self._verdict()}{test}"


def walk(
    nodes: Nodes, features: Sequence[Variable], target: Variable, max_depth: int | None = None
) -> Iterator[Node]:
    """Each node, followed by its subtrees."""
    # What is known of a column is a range of numbers or a list of states, with its wording.
    stack: list[tuple[int, int, str, dict[int, tuple[Any, str]]]] = [(0, 0, "", {})]
    while stack:
        node, depth, branch, known = stack.pop()
        column = int(nodes.column[node])
        yield Node(
            depth,
            branch,
            tuple(words for _, words in known.values()),
            float(nodes.rows[node]),
            target.name,
            dict(zip(target.states, nodes.probabilities[node].tolist())),
            features[column].name if column >= 0 else None,
            float(nodes.gain[node]),
        )
        for b in reversed(range(0 if depth == max_depth else nodes.branches[node])):
            feature, cut = features[column], float(nodes.threshold[node])
            if feature.edges is None:
                before = known[column][0] if column in known else np.arange(len(feature.states))
                allowed: Any = before[nodes.routes[nodes.start[node] + before] == b]
                branch, words = _among(feature, allowed, _SHOWN), _among(feature, allowed, None)
            else:
                low, high = known[column][0] if column in known else (-math.inf, math.inf)
                allowed = (cut, high) if b else (low, cut)
                branch = f"{plain(feature.name)} {'>=' if b else '<'} {_number(cut, feature)}"
                words = branch
                if all(map(math.isfinite, allowed)):
                    low, high = (_number(end, feature) for end in allowed)
                    words = f"{low} <= {plain(feature.name)} < {high}"
            child = int(nodes.first[node]) + b
            stack.append((child, depth + 1, branch, known | {column: (allowed, words)}))


def _among(feature: Variable, codes: Any, most: int | None) -> str:
    negated = len(codes) > _LISTED and 2 * len(codes) > len(feature.states)
    if negated:
        codes = np.setdiff1d(np.arange(len(feature.states)), codes)
    name, labels = plain(feature.name), [plain(feature.states[code]) for code in codes[:most]]
    if len(labels) < len(codes):
        labels.append(f"and {len(codes) - len(labels):,} more")
    if len(labels) == 1:
        return f"{name} {'!=' if negated else '='} {labels[0]}"
    return f"{name} {'not in' if negated else 'in'} {{{', '.join(labels)}}}"


def _number(value: float, feature: Variable) -> str:
    if feature.unit == "date":
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=value)
        return moment.isoformat(" ").removesuffix("+00:00").removesuffix(" 00:00:00")
    return repr(value).removesuffix(".0")
