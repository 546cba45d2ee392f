"""The decision tree that users call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, DataError, ModelError, listing, unknown, warn
from beliefnet.core.model import Model
from beliefnet.core.report import Report
from beliefnet.core.text import plain
from beliefnet.core.types import MISSING, Codes, Document, Floats, Frame, Label
from beliefnet.core.variable import Variable
from beliefnet.trees.nodes import Nodes
from beliefnet.trees.rules import Node, walk

if TYPE_CHECKING:
    from beliefnet.data.columns.frames import ColumnBatch
    from beliefnet.data.columns.remarks import Remarks
    from beliefnet.data.encoding import Encoder
    from beliefnet.data.weights import Weights

_SHOWN = 400  # nodes; `str` leaves out the levels past this
_CRITERIA = ("gain", "gain-ratio")
_SPLITS = ("grouped", "multiway")


class DecisionTree(Model):
    """A classifier that a person can read. Make one with `DecisionTree.learn`."""

    kind = "decision-tree"
    target: str
    domain: tuple[Variable, ...]
    """The columns that it learned from, then the target. Numbers and dates have a single bin."""
    _nodes: Nodes

    def __init__(self, domain: Sequence[Variable], nodes: Nodes) -> None:
        if len({variable.name for variable in domain}) < len(domain):
            raise ModelError("a variable of the tree appears twice")
        nodes.check(len(domain[-1].states))
        self._set(target=domain[-1].name, domain=tuple(domain), _nodes=nodes)

    @classmethod
    def learn(
        cls,
        frame: Frame,
        target: str,
        *,
        criterion: str = "gain",
        splits: str = "grouped",
        prune: bool = True,
        max_depth: int | None = None,
        min_leaf: float = 1,
        ignore: Iterable[str] = (),
        numeric: Iterable[str] = (),
        states: Mapping[str, Sequence[Label]] | None = None,
        weights: "Weights" = None,
        seed: int = 0,
    ) -> Self:
        """Grow a tree that predicts the column `target`, and prune it.

        `criterion` is "gain" or "gain-ratio". With `splits="multiway"` a test on a category has a
        branch for each state; "grouped" lets states share a branch, which is usually more
        accurate. `min_leaf` is the fewest rows that a branch may get. Columns in `numeric` are
        numbers even if they look like identifiers, and those in `states` are categories with these
        labels. `weights` is a column or a number for each row, and counts rows. Learning draws no
        random numbers, so `seed` changes nothing.
        """
        from beliefnet.trees.features import read_examples
        from beliefnet.trees.learning import learn_nodes

        if criterion not in _CRITERIA:
            raise unknown("criterion", criterion, _CRITERIA)
        if splits not in _SPLITS:
            raise unknown("kind of split", splits, _SPLITS)
        if max_depth is not None:
            whole(max_depth, "max_depth")
        if not (isinstance(min_leaf, Real) and min_leaf > 0):
            raise BeliefnetError(f"min_leaf must be a number above 0, not {min_leaf!r}")
        examples = read_examples(frame, target, ignore, numeric, states, weights)
        if not examples.features:
            left_out = "".join(f"; {note}" for note in examples.notes)
            warn(f"there is no column to test{left_out} (numeric= or --numeric keeps numbers)")
        nodes, grown = learn_nodes(
            examples, criterion == "gain-ratio", splits == "multiway", prune, min_leaf, max_depth
        )
        tree = cls([item.variable for item in (*examples.features, examples.target)], nodes)
        if tree.leaves == 1 and examples.counters:
            warn(
                f"no column predicts {tree.target!r}; if {listing(examples.counters)} is more than "
                "a row number, keep it with numeric= or --numeric"
            )
        notes, labelled = list(examples.notes), examples.target.column.codes >= 0
        if unlabelled := len(labelled) - int(labelled.sum()):
            notes.append(f"rows with no value of {tree.target!r}, left out: {unlabelled:,}")
        if tree.leaves < grown:
            hint = "; prune=False or --no-prune keeps them" * (tree.leaves == 1)
            notes.append(f"pruned from {grown:,} leaves to {tree.leaves:,}{hint}")
        fit = float((nodes.counts * np.log(nodes.probabilities))[nodes.branches == 0].sum())
        details = {"criterion": criterion, "splits": splits, "leaves_grown": grown}
        return tree.with_report(
            Report("decision tree", 1, fit, rows=len(labelled), notes=tuple(notes), details=details)
        )

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.domain)

    def variable(self, name: str) -> Variable:
        if name not in self.variables:
            raise unknown("variable", name, self.variables)
        return self.domain[self.variables.index(name)]

    def states(self, name: str) -> tuple[Label, ...]:
        return self.variable(name).states

    @property
    def leaves(self) -> int:
        return int((self._nodes.branches == 0).sum())

    @property
    def free_parameters(self) -> int:
        return self.leaves * (len(self.domain[-1].states) - 1)

    @cached_property
    def _levels(self) -> list[int]:
        """The number of nodes down to each depth."""
        ends, nodes = [1], self._nodes
        while ends[-1] < len(nodes.first):
            ends.append(int(nodes.first[ends[-1]]))
        return ends

    @property
    def depth(self) -> int:
        """The most tests on the way to a leaf."""
        return len(self._levels) - 1

    @property
    def root(self) -> Node:
        """The first node: `root.column` is the first test, and `root.gain` its gain in bits."""
        return next(self.nodes())

    def nodes(self, max_depth: int | None = None) -> Iterator[Node]:
        """Each node, followed by its subtrees."""
        return walk(self._nodes, self.domain[:-1], self.domain[-1], max_depth)

    def rules(self) -> list[Node]:
        """The leaves, those with the most rows first. Each prints as an if-then rule."""
        return sorted((node for node in self.nodes() if not node.column), key=lambda n: -n.rows)

    def predict_proba(self, frame: Frame, targets: str | Sequence[str] | None = None) -> Frame:
        """A column "TARGET=STATE" for each class. A row with a gap goes down every branch."""
        from beliefnet.data.columns.decoding import probability_frame
        from beliefnet.data.tables import like

        return like(frame, probability_frame(self.domain[-1:], self._answer(frame, targets)[0]))

    def predict(self, frame: Frame, targets: str | Sequence[str] | None = None) -> Frame:
        """One column, with the most probable class of each row."""
        from beliefnet.data.columns.decoding import decode
        from beliefnet.data.tables import like

        codes = self._answer(frame, targets)[0].argmax(axis=0).astype(np.int16)
        return like(frame, decode(self.domain[-1:], codes[None]))

    def log_likelihood(self, frame: Frame) -> Floats:
        """The log probability of each row's class given its other columns; 0 if it has none."""
        probabilities, truth = self._answer(frame, None, labelled=True)
        return np.where(truth < 0, 0, np.log(probabilities[truth, np.arange(len(truth))]))

    def _answer(
        self, frame: Frame, targets: str | Sequence[str] | None, labelled: bool = False
    ) -> tuple[Floats, Codes]:
        """Probabilities of shape (classes, rows), and if `labelled` the rows' own classes."""
        from beliefnet.data.chunks.spill import stream
        from beliefnet.data.columns.frames import find_column, match_columns
        from beliefnet.data.encoding import Encoder
        from beliefnet.data.source import open_table

        for name in [targets] if isinstance(targets, str) else targets or ():
            if find_column(name, self.variables) != self.target:
                raise BeliefnetError(f"this tree predicts {self.target!r}, not {name!r}")
        opened, tested = open_table(frame), [self.domain[index] for index in self._nodes.tested]
        found = match_columns(self.variables, opened.names)
        if labelled:
            find_column(self.target, opened.names)
        if absent := [variable.name for variable in tested if variable.name not in found]:
            if len(absent) == len(tested):
                raise DataError(
                    f"the table has none of the columns that the tree tests, {listing(absent, 6)}; "
                    f"its own are {listing(opened.names, 6)}"
                )
            warn(f"the table lacks {listing(absent)}, which the tree tests; read as gaps")
        coded = [v for v in tested if v.edges is None and v.name in found]
        encoder = Encoder(opened, [*coded, self.domain[-1]] if labelled else coded)
        columns = [*(found[v.name] for v in tested if v.name in found), *encoder.columns]
        chunks = stream(opened, list(dict.fromkeys(columns)))
        probabilities, truth, remarks = zip(*chunks.each(_answer_piece, self, encoder, found))
        sum(remarks[1:], remarks[0]).tell(self.domain)
        if len(truth) == 1:
            return probabilities[0], truth[0]
        return np.concatenate(probabilities, axis=1), np.concatenate(truth)

    def to_dict(self) -> Document:
        names = ("column", "branches", "threshold", "routes", "counts", "gain")
        return {
            "features": [variable.to_dict() for variable in self.domain[:-1]],
            "target": self.domain[-1].to_dict(),
            "nodes": {name: getattr(self._nodes, name).tolist() for name in names},
        }

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        domain = [Variable.from_dict(item) for item in (*document["features"], document["target"])]
        nodes = document["nodes"]
        fields: dict[str, Any] = {
            name: np.array(nodes[name], np.int64) for name in ("column", "branches", "routes")
        }
        for name in ("threshold", "counts", "gain"):
            fields[name] = arrays.numbers(
                nodes[name], f"the tree's {name}", signed=name != "counts"
            )
        sizes = [len(v.states) if v.edges is None else 0 for v in domain[:-1]]
        return cls(domain, Nodes(**fields, sizes=np.array(sizes, np.int64)))

    def __str__(self) -> str:
        shown = max(1, sum(end <= _SHOWN for end in self._levels) - 1)
        head = f"Decision tree for {plain(self.target)}: {self._size()}"
        cut = f" (shown to depth {shown}; its rules list every leaf)" if shown < self.depth else ""
        return "\n".join([head + cut, *(node.line() for node in self.nodes(shown))])

    def __repr__(self) -> str:
        return f"<DecisionTree for {self.target!r}: {self._size()}>"

    def _size(self) -> str:
        return f"{self.leaves:,} {'leaf' if self.leaves == 1 else 'leaves'}, depth {self.depth}"


def _answer_piece(
    piece: "ColumnBatch", tree: DecisionTree, encoder: "Encoder", found: dict[str, str]
) -> tuple[Floats, Codes, "Remarks"]:
    from beliefnet.data.columns.remarks import Remarks
    from beliefnet.trees.features import numbers_of

    rows, unread = encoder(piece), {}
    coded = iter(rows.codes)
    columns: list[Any] = []
    for index in tree._nodes.tested:
        variable = tree.domain[index]
        if variable.name not in found:
            gap = MISSING if variable.edges is None else np.nan
            columns.append(np.broadcast_to(gap, len(rows)))
        elif variable.edges is None:
            columns.append(next(coded))
        else:
            numbers, unread[variable.name] = numbers_of(
                piece[found[variable.name]], variable, encoder.rules
            )
            columns.append(numbers)
    truth = np.array(next(coded, ()), np.int16)
    return tree._nodes.predict(columns, len(rows)), truth, rows.remarks + Remarks(unread)
