"""A table, with how its graph is to be searched for."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.graph import Parents
from beliefnet.core.types import Bools, Frame, Names
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.chunks.open_table import OpenTable
from beliefnet.data.columns.frames import find_column
from beliefnet.data.counted import as_cases
from beliefnet.data.encoding import discover, extend
from beliefnet.data.source import open_table
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.counting.counter import Counter
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.structure.constraints import OPTIONS as _CONSTRAINTS
from beliefnet.network.structure.constraints import Constraints, NameIndex, parents_of
from beliefnet.network.structure.experiments import NOTHING, Experiments
from beliefnet.network.structure.scores import BDeu, Score, score_of
from beliefnet.network.structure.search import Algorithm, FoundGraph, algorithm_of, search

_SETTINGS = ("tabu", "restarts", "alpha")
_TABLE = ("target", "ignore", "states", "bins", "numeric", "weights")
_SEARCH = ("score", "ess", "search", *_SETTINGS, "seed", "start", "order", "interventions")
OPTIONS = (*_TABLE, *_SEARCH, *_CONSTRAINTS)
WIDE = 100  # variables; among more, no stage of learning may repeat its work on all pairs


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
    experiments: Experiments | None = None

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
        if "interventions" in given:
            given = _with_regimes(opened, given)
        obstacle = _needs_bins(given, score)
        dataset = discover(opened, **those(_TABLE), keep_numbers=obstacle is None)
        if obstacle and "bins" not in given and any(v.edges is not None for v in dataset.variables):
            dataset = replace(dataset, notes=(*dataset.notes, f"{obstacle} needs numbers in bins"))
        rows, dataset = dataset.rows, as_cases(dataset)
        names = [variable.name for variable in dataset.variables]
        left_out = set(opened.names).difference(names)
        known = Constraints.of(names, left_out=left_out, siblings=siblings, **those(_CONSTRAINTS))
        start = target = None
        if "start" in given:
            arcs = given["start"].arcs if isinstance(given["start"], BayesNet) else given["start"]
            start = parents_of(NameIndex(names, left_out).arcs(arcs, "a starting arc"))
        if "target" in given:
            target = names.index(find_column(given["target"], names))
        named = "score" in given or not algorithm.automatic
        spec = cls(Cases(dataset), score, algorithm, known, start, seed, target, rows, named)
        if "interventions" in given:
            return spec._with_experiments(given["interventions"], opened.names)
        return spec

    def _with_experiments(self, column: str, columns: Sequence[str]) -> "SearchSpec":
        """Labels are then scored by their marginal likelihood, which BIC only approximates."""
        experiments, dataset = Experiments.of(self.dataset, column, columns)
        score = self.score if self.named or dataset.numeric else BDeu()
        known = experiments.constrained(self.constraints)
        cases = Cases(dataset)
        return replace(self, cases=cases, score=score, constraints=known, experiments=experiments)

    @cached_property
    def fixed(self) -> Bools:
        """[child, parent]: whether constraints or experiments would direct such an arc."""
        fixed = self.constraints.required | ~self.constraints.allowed.T
        return fixed | self.experiments.parted if self.experiments else fixed

    def search(self, counter: Counter, start: Parents | None = None) -> FoundGraph:
        """The graph for this table, or for one derived from it."""
        how = self.score, self.algorithm, self.constraints
        return search(counter, *how, start or self.start, self.seed, self.target)


def _with_regimes(table: OpenTable, given: dict[str, Any]) -> dict[str, Any]:
    """The options, with every label in the column of interventions declared as a state."""
    if "target" in given or given.get("search") == "pc":
        raise BeliefnetError("interventions cannot go with a target, or with the search 'pc'")
    name = find_column(given["interventions"], table.names)
    (regimes,) = extend(table, [Variable(name, (NOTHING,), learned=True)])
    states = {**given.get("states", {}), name: regimes.states}
    ignore = [other for other in checks.names(given.get("ignore")) if other != name]
    return given | {"interventions": name, "states": states, "ignore": ignore}


def _needs_bins(given: Mapping[str, Any], score: Score) -> str | None:
    """The option, if any, that works on tables of counts alone."""
    if given.get("tables", "auto") != "auto":
        return f"tables={given['tables']!r}"
    if given.get("search") == "pc":
        return "the search 'pc'"
    return None if score.is_likelihood else f"the score {score.name!r}"


def _is_empty(value: Any) -> bool:
    return isinstance(value, Sized) and len(value) == 0
