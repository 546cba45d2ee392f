"""The decision tree that users call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, ModelError
from beliefnet.core.model import Model
from beliefnet.core.text import counted, plain
from beliefnet.core.types import Document, Floats, Frame, Label, Names
from beliefnet.core.variable import Variable
from beliefnet.data.columns.decoding import decode
from beliefnet.data.columns.frames import find_column
from beliefnet.data.counted import tell_of_survey
from beliefnet.data.tables import like, probabilities_like
from beliefnet.data.weights import Weights
from beliefnet.trees.features import read_examples
from beliefnet.trees.learning import learn_nodes
from beliefnet.trees.nodes import Nodes, column_sizes
from beliefnet.trees.predicting import answer
from beliefnet.trees.rules import Node, walk
from beliefnet.trees.splitting import GrowthOptions

_SHOWN = 400  # nodes; `str` leaves out the levels past this


@checks.public
class DecisionTree(Model):
    """A classifier that a person can read. Make one with `DecisionTree.learn`."""

    kind = "decision-tree"
    target: str
    """The column that it predicts."""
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
        weights: Weights = None,
        seed: int | None = 0,
    ) -> Self:
        """Grow a tree that predicts the column `target`, and prune it.

        - `frame`: a table, or the path of one.
        - `target`: the column of classes.
        - `criterion`: "gain", or "gain-ratio".
        - `splits`: "grouped" lets states share a branch, which is usually more accurate;
          "multiway" gives each state its own.
        - `prune`: whether to keep only the tests that beat chance.
        - `max_depth`: the most tests on a path.
        - `min_leaf`: the fewest rows that a branch may get.
        - `ignore`: columns to leave out.
        - `numeric`: columns that are numbers, even if they look like identifiers.
        - `states`: the labels of some columns, which makes them categories.
        - `weights`: a column's name, or a number for each row.
        - `seed`: changes nothing, since learning draws no random numbers.
        """
        checks.seed(seed)
        options = GrowthOptions(
            ratio=checks.one_of(criterion, "criterion", ("gain", "gain-ratio")) == "gain-ratio",
            multiway=checks.one_of(splits, "kind of split", ("grouped", "multiway")) == "multiway",
            min_leaf=checks.number(min_leaf, "min_leaf", strict=True),
        )
        if max_depth is not None:
            max_depth = min(checks.whole(max_depth, "max_depth"), options.max_depth)
            options = options._replace(max_depth=max_depth)
        examples = read_examples(
            frame, target, numeric, ignore=ignore, states=states, weights=weights
        )
        nodes, report = learn_nodes(examples, options, prune)
        return cls(examples.domain, nodes).with_report(report)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the columns that it learned from, then the target's."""
        return tuple(variable.name for variable in self.domain)

    def variable(self, name: str) -> Variable:
        """The variable of the column `name`."""
        name = checks.one_of(str(name), "variable", self.variables)
        return self.domain[self.variables.index(name)]

    def states(self, name: str) -> tuple[Label, ...]:
        """The labels of the column `name`; for the target, the classes."""
        return self.variable(name).states

    @property
    def leaves(self) -> int:
        """The number of leaves."""
        return int(self._nodes.leaves.sum())

    @property
    def free_parameters(self) -> int:
        """The number of probabilities in the leaves that can vary freely."""
        return self.leaves * (len(self.domain[-1].states) - 1)

    @property
    def depth(self) -> int:
        """The most tests on the way to a leaf."""
        return len(self._nodes.levels) - 1

    @property
    def root(self) -> Node:
        """The first node: `root.column` is the first test, and `root.gain` its gain in bits."""
        return next(self.nodes())

    def nodes(self, max_depth: int | None = None) -> Iterator[Node]:
        """Each node, followed by its subtrees, down to `max_depth` tests if that is given."""
        unit = "case" if self.report and tell_of_survey(self.report.notes) else "row"
        return walk(self._nodes, self.domain[:-1], self.domain[-1], max_depth, unit)

    def rules(self) -> list[Node]:
        """The leaves, those with the most rows first. Each prints as an if-then rule."""
        leaves = (node for node in self.nodes() if node.column is None)
        return sorted(leaves, key=lambda leaf: -leaf.rows)

    def predict_proba(self, frame: Frame, targets: Names = None) -> Frame:
        """A column "TARGET=STATE" for each class. A gap goes down every branch of a value.

        - `frame`: a table, or the path of one.
        - `targets`: if given, the tree's own target; a network takes the same argument.
        """
        return probabilities_like(frame, self.domain[-1:], self._probabilities(frame, targets))

    def predict(self, frame: Frame, targets: Names = None) -> Frame:
        """The most probable class of each row. `frame` and `targets` are as in `predict_proba`."""
        codes = self._probabilities(frame, targets).argmax(axis=0).astype(np.int16)
        return like(frame, decode(self.domain[-1:], codes[None]))

    def log_likelihood(self, frame: Frame) -> Floats:
        """For each row of `frame`, the log probability of its class; 0 if it has none."""
        probabilities, truth = answer(self.domain, self._nodes, frame, labelled=True)
        return np.where(truth < 0, 0, np.log(probabilities[truth, np.arange(len(truth))]))

    def _probabilities(self, frame: Frame, targets: Names) -> Floats:
        for name in checks.names(targets):
            if find_column(name, self.variables) != self.target:
                raise BeliefnetError(f"this tree predicts {self.target!r}, not {name!r}")
        return answer(self.domain, self._nodes, frame)[0]

    def to_dict(self) -> Document:
        """The tree as plain values, as its file holds it."""
        *features, target = (variable.to_dict() for variable in self.domain)
        return {"features": features, "target": target, "nodes": self._nodes.to_dict()}

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        """The tree that `to_dict` gave as `document`."""
        domain = [Variable.from_dict(item) for item in (*document["features"], document["target"])]
        return cls(domain, Nodes.from_dict(document["nodes"], column_sizes(domain[:-1])))

    def __str__(self) -> str:
        shown = max(1, sum(end <= _SHOWN for end in self._nodes.levels) - 1)
        head = f"Decision tree for {plain(self.target)}: {self._size()}"
        cut = f" (shown to depth {shown}; its rules list every leaf)" if shown < self.depth else ""
        return "\n".join([head + cut, *(node.line() for node in self.nodes(shown))])

    def __repr__(self) -> str:
        return f"<DecisionTree for {self.target!r}: {self._size()}>"

    def _size(self) -> str:
        return f"{counted(self.leaves, 'leaf', 'leaves')}, depth {self.depth}"
