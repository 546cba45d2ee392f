"""A table, with how its graph is to be searched for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.core.graph import Parents
from beliefnet.core.types import Frame, Label
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.columns.frames import find_column
from beliefnet.data.encoding import discover
from beliefnet.data.source import open_table
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.counting.counter import Counter
from beliefnet.network.structure.constraints import Arcs, Constraints, Index, parents_of
from beliefnet.network.structure.scores import Score
from beliefnet.network.structure.search import Found, Search, search


@dataclass(frozen=True)
class SearchSpec:
    dataset: Dataset
    score: Score
    method: Search
    constraints: Constraints
    start: Parents | None
    seed: int
    searches: list[Found] = field(default_factory=list)
    """What each call of `solve` found."""

    def solve(self, dataset: Dataset, start: Parents | None = None) -> Parents:
        """The graph for this table, or for one derived from it."""
        start = start or self.start
        found = search(
            Counter(dataset), self.score, self.method, self.constraints, start, self.seed
        )
        self.searches.append(found)
        return found.parents


def pose(
    frame: Frame,
    target: str | None = None,
    score: str = "bic",
    search: str = "auto",
    seed: int = 0,
    *,
    ignore: Iterable[str] = (),
    states: Mapping[str, Sequence[Label]] | None = None,
    bins: Any = None,
    weights: Any = None,
    order: Sequence[str] | None = None,
    start: BayesNet | Arcs | None = None,
    ess: float | None = None,
    tabu: int | None = None,
    restarts: int | None = None,
    alpha: float | None = None,
    **given: Any,
) -> SearchSpec:
    """Read the table and check the options, which are those of `learn`."""
    whole(seed, "seed")
    rule = Score(score, 1.0 if ess is None else ess)
    if ess is not None and rule.name != "bdeu":
        raise BeliefnetError(f"ess applies to the score 'bdeu', not to {score!r}")
    # Checked before the table is read, which may take long.
    method = Search(search, tabu, restarts, alpha, None if target is None else 0)
    if start is not None and not method.resumes:
        raise BeliefnetError(f"the search {search!r} takes no starting graph")
    given = {name: value for name, value in given.items() if value is not None}
    if order is not None and len(order):
        if given.get("tiers"):
            raise BeliefnetError("give tiers or an order, not both")
        given["tiers"] = order
    opened = open_table(frame)
    skip = () if ignore is None else ignore
    dataset = discover(
        opened, target=target, ignore=skip, states=states, bins=bins, weights=weights
    )
    total = Counter(dataset).weight
    if total < min(2, dataset.rows / 2):
        raise DataError(
            f"the weights add up to {total:.3g}, but a weight is a number of cases; "
            f"scale them to add up to the {dataset.rows:,} rows"
        )
    if total < dataset.rows / 2:
        note = f"by their weights, the {dataset.rows:,} rows count as only {total:,.0f} cases"
        dataset = replace(dataset, notes=(*dataset.notes, note))
    names = [variable.name for variable in dataset.variables]
    goal = None if target is None else names.index(find_column(target, names))
    left_out = set(opened.names).difference(names)
    constraints = Constraints.of(names, left_out=left_out, **given)
    first = None
    if start is not None:
        arcs = start.arcs if isinstance(start, BayesNet) else start
        first = parents_of(Index(names, left_out).arcs(arcs, "a starting arc"))
    return SearchSpec(dataset, rule, replace(method, target=goal), constraints, first, seed)
