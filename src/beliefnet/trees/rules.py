"""A decision tree in words: its nodes as an outline, and its leaves as rules."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import dates, text
from beliefnet.core.text import plain
from beliefnet.core.types import Bools, Label
from beliefnet.core.variable import Variable
from beliefnet.trees.nodes import ABSENCE, Nodes

_LISTED = 8  # states; a longer list is worded by those that it leaves out, if they are fewer
_SHOWN = 20  # states in a line of the outline; a rule has them all


@dataclass(frozen=True)
class Node:
    """A place in a tree. As text, it is the rule that leads there."""

    depth: int
    """The number of tests above it."""
    branch: str
    """The answer to the test above, such as "age < 30.5"; empty for the root."""
    conditions: tuple[str, ...]
    """All that is known of the rows that arrive, with one condition for each column."""
    rows: float
    """How many arrived in learning. A row with a gap arrives in part."""
    target: str
    """The column that the tree predicts."""
    probabilities: dict[Label, float]
    """Of each class, for a row that arrives."""
    column: str | None
    """What is tested next; None for a leaf."""
    gain: float
    """The information gain of that test, in bits."""
    unit: str = "row"
    """What `rows` counts: "row", or "case" where a survey's weights give an effective number."""

    @property
    def prediction(self) -> Label:
        """The most probable class."""
        return max(self.probabilities, key=self.probabilities.__getitem__)

    def _verdict(self) -> str:
        rows = text.cases(self.rows)
        chance = f"{min(self.probabilities[self.prediction], 0.999):.1%}"
        return (
            f"{plain(self.prediction)} ({chance}, {rows} {self.unit}{'' if rows == '1' else 's'})"
        )

    def __str__(self) -> str:
        given = f"if {' and '.join(self.conditions)} then" if self.conditions else "always"
        return f"{given} {plain(self.target)} = {self._verdict()}"

    def line(self) -> str:
        """This node's line in the outline of its tree."""
        test = f"; test {plain(self.column)}, gain {self.gain:.3f} bits" if self.column else ""
        return f"{'|  ' * self.depth}{self.branch or 'all rows'}: {self._verdict()}{test}"


class _Known(NamedTuple):
    """What the tests above a node say of one column."""

    words: str = ""
    states: Any = True
    """Whether each is possible."""
    low: float = -math.inf
    high: float = math.inf


def walk(
    nodes: Nodes, features: Sequence[Variable], target: Variable, max_depth: int | None, unit: str
) -> Iterator[Node]:
    """Each node, followed by its subtrees."""
    stack: list[tuple[int, int, str, dict[int, _Known]]] = [(0, 0, "", {})]
    while stack:
        node, depth, branch, known = stack.pop()
        question, f = divmod(int(nodes.column[node]), max(len(features), 1))
        yield Node(
            depth,
            branch,
            tuple(each.words for each in known.values()),
            float(nodes.rows[node]),
            target.name,
            dict(zip(target.states, nodes.probabilities[node].tolist())),
            None if nodes.leaves[node] else features[f].name,
            float(nodes.gain[node]),
            unit,
        )
        if depth == max_depth:
            continue
        for b in reversed(range(nodes.branches[node])):
            feature, before = features[f], known.get(f, _Known())
            taken = nodes.routes[nodes.start[node] :][: nodes.states[node]] == b
            if question == ABSENCE:
                branch, now = _after_absence(feature, before, taken[1])
            elif len(taken):
                branch, now = _after_states(feature, before, taken)
            else:
                branch, now = _after_threshold(feature, before, float(nodes.threshold[node]), b > 0)
            stack.append((int(nodes.first[node]) + b, depth + 1, branch, known | {f: now}))


def _after_absence(feature: Variable, before: _Known, missing: bool) -> tuple[str, _Known]:
    """The words for a branch, and all that is then known of the feature."""
    branch = f"{plain(feature.name)} is {'missing' if missing else 'not missing'}"
    return branch, before if before.words and not missing else before._replace(words=branch)


def _after_states(feature: Variable, before: _Known, taken: Bools) -> tuple[str, _Known]:
    allowed = taken & before.states
    words = _among(feature, allowed, None)
    return _among(feature, allowed, _SHOWN), before._replace(words=words, states=allowed)


def _after_threshold(
    feature: Variable, before: _Known, cut: float, above: bool
) -> tuple[str, _Known]:
    low, high = (cut, before.high) if above else (before.low, cut)
    name = plain(feature.name)
    words = branch = f"{name} {'>=' if above else '<'} {_number(cut, feature)}"
    if math.isfinite(low) and math.isfinite(high):
        words = f"{_number(low, feature)} <= {name} < {_number(high, feature)}"
    return branch, before._replace(words=words, low=low, high=high)


def _among(feature: Variable, allowed: Bools, most: int | None) -> str:
    if feature.edges is not None and allowed[0]:  # the first state stands for all numbers
        rest = np.append(False, allowed[1:])
        words = f" or {_among(feature, rest, most)}" if rest.any() else ""
        condition = f"{plain(feature.name)} is a {feature.unit}{words}"
        return f"({condition})" if words else condition
    negated = feature.edges is None and allowed.sum() > max(_LISTED, len(allowed) / 2)
    codes = np.flatnonzero(~allowed if negated else allowed)
    name, labels = plain(feature.name), [plain(feature.states[code]) for code in codes[:most]]
    if len(labels) < len(codes):
        labels.append(f"and {len(codes) - len(labels):,} more")
    if len(labels) == 1:
        return f"{name} {'!=' if negated else '='} {labels[0]}"
    return f"{name} {'not in' if negated else 'in'} {{{', '.join(labels)}}}"


def _number(value: float, feature: Variable) -> str:
    if feature.unit == "date":
        return dates.iso(value).replace("T", " ")
    return repr(value).removesuffix(".0")
