"""Searches for a graph. Each sees the data only through a `Scorer`, or PC through its counts."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, listing, unknown
from beliefnet.core.graph import Parents
from beliefnet.core.types import Bools
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.network.counting.counter import Counter
from beliefnet.network.structure.bootstrap import subsample
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scores import Score, Scorer
from beliefnet.network.structure.search.chow_liu import tree
from beliefnet.network.structure.search.exact import exact_search
from beliefnet.network.structure.search.hill_climbing import add_parents, hill_climb
from beliefnet.network.structure.search.orders import search_orders
from beliefnet.network.structure.search.pc import pc
from beliefnet.network.structure.search.thinning import thinned

SEARCHES = ("auto", "hill-climb", "tabu", "k2", "exact", "chow-liu", "naive-bayes", "tan", "pc")
_SETTINGS = {
    "tabu": ("hill-climb", "tabu"),
    "restarts": ("auto", "hill-climb", "tabu"),
    "alpha": ("pc",),
}
_TABU, _ALPHA = 10, 0.01
_WIDE = 1000  # variables; past this, each gets only its best candidates as parents
_CANDIDATES = 100
_LONG = 50_000  # rows; past this, the default search starts from the graph of a sample
_SAMPLE_SHARE, _MOST_SAMPLE_CELLS = 1 / 8, 1 << 23
_LIKELIHOOD_PARENTS = 4  # the likelihood alone would take every parent


@dataclass(frozen=True)
class Search:
    """A search by name, with its settings."""

    name: str = "auto"
    tabu: int | None = None
    restarts: int | None = None
    alpha: float | None = None
    target: int | None = None

    def __post_init__(self) -> None:
        if self.name not in SEARCHES:
            raise unknown("search", self.name, SEARCHES)
        for setting, searches in _SETTINGS.items():
            if getattr(self, setting) is not None and self.name not in searches:
                raise BeliefnetError(
                    f"{setting} applies to the search {listing(searches)}, not to {self.name!r}"
                )
        whole(self.tabu or 0, "tabu")
        whole(self.restarts or 0, "restarts")
        if self.alpha is not None and not (isinstance(self.alpha, Real) and 0 < self.alpha < 1):
            raise BeliefnetError(f"alpha must lie between 0 and 1, not {self.alpha!r}")
        if self.name in ("naive-bayes", "tan") and self.target is None:
            raise BeliefnetError(f"the search {self.name!r} needs a target")

    @property
    def resumes(self) -> bool:
        """Whether it can both start from a graph and take that graph's arcs out again."""
        return self.name in _SETTINGS["restarts"]


@dataclass(frozen=True)
class Found:
    """The outcome of a search."""

    parents: tuple[tuple[int, ...], ...]
    score: float
    passes: int
    dropped: int
    """Weak arcs that were left out to keep inference cheap."""


def search(
    counter: Counter,
    score: Score | None = None,
    method: Search | str = "auto",
    constraints: Constraints | None = None,
    start: Parents | None = None,
    seed: int = 0,
) -> Found:
    """The best graph that `method` finds. Searches that do not resume ignore `start`."""
    method = Search(method) if isinstance(method, str) else method
    score = score or Score()
    dataset = counter.dataset
    scorer = Scorer(dataset, score)
    constraints = constraints or Constraints.of(scorer.names)
    arcs = constraints.first_graph(start if method.resumes else None)
    # A parent with one state tells nothing, but its gaps would change which rows are scored.
    constraints = replace(constraints, allowed=arcs | constraints.allowed & (scorer.sizes[:-1] > 1))
    if score.name == "loglik" and constraints.max_parents >= len(scorer):
        constraints = replace(
            constraints, max_parents=max(_LIKELIHOOD_PARENTS, int(arcs.sum(axis=1).max()))
        )
    if len(scorer) > _WIDE and (method.resumes or method.name == "k2"):
        constraints = replace(constraints, allowed=arcs | _screen(scorer, constraints))
    match method.name:
        case "auto":
            if start is None and dataset.rows > _LONG:
                arcs = search_orders(Scorer(_sample(dataset), score), constraints, arcs, seed)
            arcs = search_orders(scorer, constraints, arcs, seed, method.restarts or 0)
        case "hill-climb" | "tabu":
            tabu = _TABU * (method.name == "tabu") if method.tabu is None else method.tabu
            arcs = hill_climb(scorer, constraints, arcs, seed, tabu, method.restarts or 0)
        case "k2":
            arcs = add_parents(scorer, constraints, arcs)
        case "exact":
            arcs = exact_search(scorer, constraints)
        case "chow-liu":
            arcs = tree(scorer, constraints, None, further=True)
        case "naive-bayes" | "tan":
            arcs = tree(scorer, constraints, method.target, further=method.name == "tan")
        case "pc":
            arcs = pc(scorer.counter, constraints, method.alpha or _ALPHA, scorer.most_cells)
    kept = thinned(scorer, constraints, arcs) if method.name == "auto" else arcs
    parents = parents_of(kept)
    return Found(parents, scorer.total(parents), scorer.counter.passes, int((arcs ^ kept).sum()))


def _sample(dataset: Dataset) -> Dataset:
    """Enough rows to find the graph's rough shape, which takes most of a search's passes."""
    share = min(_SAMPLE_SHARE, _MOST_SAMPLE_CELLS / (dataset.rows * len(dataset.variables)))
    return Dataset.of(dataset.variables, subsample(dataset, share))


def _screen(scorer: Scorer, constraints: Constraints) -> Bools:
    """The allowed arcs between each variable and those that tell most about it alone."""
    each = np.arange(len(scorer))[:, None].copy()
    gains = scorer.gains(each, constraints.allowed)
    kept = np.zeros(gains.shape, np.bool_)
    kept[each, np.argsort(-gains, axis=1, kind="stable")[:, :_CANDIDATES]] = True
    kept &= gains > 0
    return (kept | kept.T) & constraints.allowed
