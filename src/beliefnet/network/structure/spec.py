"""A table, with how its graph is to be searched for."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.graph import Parents
from beliefnet.core.types import Frame, Names
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.columns.frames import find_column
from beliefnet.data.counted import as_cases
from beliefnet.data.encoding import discover
from beliefnet.data.source import open_table
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.counting.counter import Counter
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.structure.constraints import OPTIONS as _CONSTRAINTS
from beliefnet.network.structure.constraints import Constraints, NameIndex, parents_of
from beliefnet.network.structure.scores import BDeu, Score, score_of
from beliefnet.network.structure.search import Algorithm, FoundGraph, algorithm_of, search

_SETTINGS = ("tabu", "restarts", "alpha")
_TABLE = ("target", "ignore", "states", "bins", "numeric", "weights")
OPTIONS = (*_TABLE, "score", "ess", "search", *_SETTINGS, "seed", "start", "order", *_CONSTRAINTS)


@dataclass(frozen=True)
class SearchSpec:
    cases: Cases
    score: Score
    algorithm: Algorithm
    constraints: Constraints
    start: Parents | None
    seed: int
    target: int | None
    rows: int
    """Of the table as it was given."""
    named: bool = True
    """Whether the user chose the score or the search."""

    @property
    def dataset(self) -> Dataset:
        return self.cases.dataset

    @classmethod
    def read(
        cls, frame: Frame, options: Mapping[str, Any], siblings: Iterable[Names] = ()
    ) -> "SearchSpec":
        """Check the options, which are those of `learn`, and read the table."""
        seed = checks.seed(options.get("seed", 0))
        given = {name: value for name, value in options.items() if value is not None}

        def those(names: Sequence[str]) -> dict[str, Any]:
            return {name: given[name] for name in names if name in given}

        score = score_of(given.get("score", "bic"), **those(["ess"]))
        if "ess" in given and not isinstance(score, BDeu):
            raise BeliefnetError(f"ess applies to the score 'bdeu', not to {score.name!r}")
        name = options.get("search", "auto")
        algorithm = algorithm_of(name, given.get("target"), **those(_SETTINGS))
        if "start" in given and not algorithm.resumes:
            raise BeliefnetError(f"the search {name!r} takes no starting graph")
        if not _is_empty(given.get("order", ())):
            if not _is_empty(given.get("tiers", ())):
                raise BeliefnetError("give tiers or an order, not both")
            given["tiers"] = given["order"]

        opened = open_table(frame)
        obstacle = _needs_bins(given, score)
        dataset = discover(opened, **those(_TABLE), keep_numbers=obstacle is None)
        if obstacle and "bins" not in given and any(v.edges is not None for v in dataset.variables):
            dataset = replace(dataset, notes=(*dataset.notes, f"{obstacle} needs numbers in bins"))
        cases = Cases(as_cases(dataset))
        names = [variable.name for variable in cases.dataset.variables]
        left_out = set(opened.names).difference(names)
        known = Constraints.of(names, left_out=left_out, siblings=siblings, **those(_CONSTRAINTS))
        start = target = None
        if "start" in given:
            arcs = given["start"].arcs if isinstance(given["start"], BayesNet) else given["start"]
            start = parents_of(NameIndex(names, left_out).arcs(arcs, "a starting arc"))
        if "target" in given:
            target = names.index(find_column(given["target"], names))
        named = "score" in given or not algorithm.automatic
        return cls(cases, score, algorithm, known, start, seed, target, dataset.rows, named)

    def directed(self, graph: Parents) -> list[tuple[int, int]]:
        """Those (parent, child) arcs of a graph that the constraints do not let turn round."""
        fixed = self.constraints.required | ~self.constraints.allowed.T
        arcs = ((parent, child) for child, above in enumerate(graph) for parent in above)
        return [(a, b) for a, b in arcs if max(a, b) < len(fixed) and fixed[b, a]]

    def search(self, counter: Counter, start: Parents | None = None) -> FoundGraph:
        """The graph for this table, or for one derived from it."""
        how = self.score, self.algorithm, self.constraints
        return search(counter, *how, start or self.start, self.seed, self.target)


def _needs_bins(given: Mapping[str, Any], score: Score) -> str | None:
    """The option, if any, that works on tables of counts alone."""
    if given.get("tables", "auto") != "auto":
        return f"tables={given['tables']!r}"
    if given.get("search") == "pc":
        return "the search 'pc'"
    return None if score.is_likelihood else f"the score {score.name!r}"


def _is_empty(value: Any) -> bool:
    return isinstance(value, Sized) and len(value) == 0
