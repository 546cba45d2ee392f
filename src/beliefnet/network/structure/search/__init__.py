"""Searches for a graph. Each sees the data only through a scorer, or PC through its counts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, listing
from beliefnet.core.graph import Parents
from beliefnet.core.types import Bools
from beliefnet.network.counting.counter import Counter, families_of
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.scorer import Scorer, closest_pairs
from beliefnet.network.structure.scores import BIC, Score
from beliefnet.network.structure.search.chow_liu import chow_liu, naive_bayes, tan
from beliefnet.network.structure.search.exact import exact_search
from beliefnet.network.structure.search.hill_climbing import hill_climb, k2_search
from beliefnet.network.structure.search.interactions import interacting_sets
from beliefnet.network.structure.search.orders import search_orders
from beliefnet.network.structure.search.pc import pc
from beliefnet.network.structure.search.thinning import thinned

_MOST_UNSCREENED = 1000  # variables; past this, each gets only its best candidates as parents
_CANDIDATES = 100
_TABLES_PER_PAIR = 4  # of variables, that a search counts, roughly
_LONG = 50_000  # rows; past this, the default search starts from the graph of a sample
# Enough to find the graph's rough shape, which takes most of a search's passes.
_SAMPLE_SHARE, _MOST_SAMPLE_CELLS = 1 / 8, 1 << 23


class Algorithm(NamedTuple):
    run: Callable[..., Bools]
    """From a scorer, the constraints, the first arcs and its settings to the arcs that it finds."""
    settings: dict[str, Any]
    """Those that it takes, with their defaults."""
    resumes: bool = False
    """Whether it can both start from a graph and take that graph's arcs out again."""
    screened: bool = False
    """Whether, on a wide table, it is offered only each variable's best candidates."""
    automatic: bool = False
    """Whether it may start on a sample, and drop arcs to keep inference cheap."""

    def settings_with(self, seed: int, target: int | None) -> dict[str, Any]:
        known = {"seed": seed, "target": target}
        return {name: known.get(name, value) for name, value in self.settings.items()}


_RESTARTS = {"seed": 0, "restarts": 0}
SEARCHES = {
    "auto": Algorithm(search_orders, _RESTARTS, resumes=True, screened=True, automatic=True),
    "hill-climb": Algorithm(hill_climb, _RESTARTS | {"tabu": 0}, resumes=True, screened=True),
    "tabu": Algorithm(hill_climb, _RESTARTS | {"tabu": 10}, resumes=True, screened=True),
    "k2": Algorithm(k2_search, {}, screened=True),
    "exact": Algorithm(exact_search, {}),
    "chow-liu": Algorithm(chow_liu, {}),
    "naive-bayes": Algorithm(naive_bayes, {"target": None}),
    "tan": Algorithm(tan, {"target": None}),
    "pc": Algorithm(pc, {"alpha": 0.01}),
}


def algorithm_of(name: str, target: Any = None, **settings: Any) -> Algorithm:
    """A search by name, with the user's settings in place of its defaults."""
    algorithm = SEARCHES[checks.one_of(name, "search", SEARCHES)]
    if "target" in algorithm.settings and target is None:
        raise BeliefnetError(f"the search {name!r} needs a target")
    chosen = dict(algorithm.settings)
    for setting, given in settings.items():
        if setting == "alpha":
            value = checks.number(given, setting, 0, 1, strict=True)
        else:
            value = checks.whole(given, setting)
        if setting in chosen:
            chosen[setting] = value
        elif value != 0:
            takers = listing(other for other in SEARCHES if setting in SEARCHES[other].settings)
            raise BeliefnetError(f"{setting} applies to the search {takers}, not to {name!r}")
    return algorithm._replace(settings=chosen)


class FoundGraph(NamedTuple):
    parents: tuple[tuple[int, ...], ...]
    score: float
    passes: int
    dropped: int
    """Weak arcs that were left out to keep inference cheap."""


def search(
    counter: Counter,
    score: Score | None = None,
    method: Algorithm | str = "auto",
    constraints: Constraints | None = None,
    start: Parents | None = None,
    seed: int = 0,
    target: int | None = None,
) -> FoundGraph:
    """The best graph that `method` finds. Searches that do not resume ignore `start`."""
    algorithm = algorithm_of(method, target) if isinstance(method, str) else method
    passes_before = counter.passes
    counter.expect(_TABLES_PER_PAIR * len(counter.sizes) ** 2)
    scorer = Scorer(counter, score or BIC())
    constraints = constraints or Constraints.of(scorer.names)
    found = search_by(scorer, algorithm, constraints, start, seed, target)
    return found._replace(passes=counter.passes - passes_before)


def search_by(
    scorer: Scorer,
    algorithm: Algorithm,
    constraints: Constraints,
    start: Parents | None,
    seed: int,
    target: int | None = None,
) -> FoundGraph:
    """The same with any scorer of counts, whose passes are not counted."""
    settings = algorithm.settings_with(seed, target)
    arcs = constraints.first_graph(start if algorithm.resumes else None)
    constraints = narrowed(constraints, scorer, arcs, algorithm.screened)

    dataset = scorer.counter.dataset
    if algorithm.automatic and start is None:
        settings["interactions"] = interacting_sets(dataset, seed)
    if algorithm.automatic and start is None and dataset.rows > _LONG:
        share = min(_SAMPLE_SHARE, _MOST_SAMPLE_CELLS / (dataset.rows * len(scorer)))
        arcs = algorithm.run(scorer.on_sample(share), constraints, arcs, seed)
    arcs = algorithm.run(scorer, constraints, arcs, **settings)
    kept = thinned(scorer, constraints, arcs) if algorithm.automatic else arcs

    parents = parents_of(kept)
    return FoundGraph(parents, scorer.total(parents), 0, int((arcs & ~kept).sum()))


def narrowed(constraints: Constraints, scorer: Scorer, arcs: Bools, screened: bool) -> Constraints:
    """The constraints, less the arcs that are not worth trying. The first arcs stay allowed."""
    # A parent with one state tells nothing, but its gaps would change which rows are scored.
    allowed = arcs | (constraints.allowed & (scorer.sizes[:-1] > 1))
    if screened and len(scorer) > _MOST_UNSCREENED:
        allowed = arcs | sparse_candidates(scorer, allowed, _CANDIDATES)
    most = constraints.max_parents
    if scorer.score.max_parents is not None and most >= len(scorer):
        most = max(scorer.score.max_parents, int(arcs.sum(axis=1).max()))
    return replace(constraints, allowed=allowed, max_parents=most)


def sparse_candidates(scorer: Scorer, allowed: Bools, most: int) -> Bools:
    """The allowed arcs between each variable and those that tell most about it alone."""
    return closest_pairs(scorer.gains(families_of([()] * len(scorer)), allowed), most) & allowed
