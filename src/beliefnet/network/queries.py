"""Questions about one case, for directed and undirected models alike."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from beliefnet.core import checks, files, text
from beliefnet.core.errors import BeliefnetError, TooLarge, unknown, warn
from beliefnet.core.types import Codes, FilePath, Floats, Names
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.answers import Diagnostics, Joint, MostProbable, Plan, Posterior
from beliefnet.inference.evidence import (
    Case,
    Given,
    Likelihoods,
    by_name,
    impossible,
    read_case,
    with_indicators,
)
from beliefnet.inference.labelling import Labeller, TablePosterior

if TYPE_CHECKING:  # engines are imported on first use, since Numba is slow to load
    from beliefnet.inference.exact.engine import Engine
    from beliefnet.network.mixed_queries import MixedCase

Memory = float | str | None

_BY_ELIMINATION = ("auto", "junction-tree", "variable-elimination")
METHODS = (*_BY_ELIMINATION, "enumeration", "belief-propagation", "likelihood-weighting", "gibbs")
_SAMPLES = 100_000
_JUNCTION_TREE = Diagnostics("junction-tree")


class Queryable(GraphicalModel):
    """The four questions of `Network` and `MarkovNetwork`, which all take the same evidence.

    `given` maps a variable to a state, a number, a `Between`, or a set of allowed states.
    `likelihood` maps it to a weight for each state. `do` sets it by intervention.
    `memory` is the budget for exact inference, in bytes or as text like "8GB"; the default is 2 GB.
    """

    @cached_property
    def engine(self) -> "Engine":
        from beliefnet.inference.exact.engine import Engine

        return Engine(self.factor_graph)

    def engine_within(self, memory: Memory) -> "Engine":
        if memory is None:
            return self.engine
        return self.engine.with_memory(memory if type(memory) is float else text.parse_size(memory))

    @cached_property
    def _labeller(self) -> Labeller:
        return Labeller(self)

    def intervene(self, do: Given) -> Self:
        raise BeliefnetError("an undirected model has no causes to cut, so it takes no `do`")

    def case(self, given: Given | None, likelihood: Likelihoods | None = None) -> Case:
        """Evidence by name and label, as the arrays that `engine` takes.

        Every question reads its evidence here, so a subclass may add some of its own.
        """
        given = given if type(given) is dict else by_name(given)
        if self._indicators:
            given = with_indicators(self, given)
        weights = {} if likelihood is None else by_name(likelihood, "likelihood")
        return read_case(self, self.engine.unobserved(), given, weights)

    def _mixed_case(
        self, given: Given | None, likelihood: Likelihoods | None, do: Given | None, memory: Memory
    ) -> "MixedCase":
        raise NotImplementedError  # only a `Network` can fail to be tabular

    def _check_intervention(self, do: Given, targets: Names, *evidence: Any) -> None:
        """Warn if the answer rests on directions that the data left open."""

    def _query_interval(self, level: float, targets: Names, given: Any, **how: Any) -> Posterior:
        raise BeliefnetError("an undirected model has no record of data, and so no intervals")

    def _prepare(
        self, given: Given | None, likelihood: Likelihoods | None, do: Given | None, memory: Memory
    ) -> tuple[Self, "Engine", Case]:
        model = self if do is None or not by_name(do, "do") else self.intervene(do)
        return model, model.engine_within(memory), model.case(given, likelihood)

    @checks.public
    def query(
        self,
        targets: Names = None,
        given: Given | None = None,
        *,
        likelihood: Likelihoods | None = None,
        do: Given | None = None,
        method: str = "auto",
        memory: Memory = None,
        samples: int | None = None,
        seed: int | None = 0,
        max_iter: int = 200,
        tol: float = 1e-6,
        damping: float | None = None,
        interval: float | None = None,
    ) -> Posterior:
        """The marginal of each target, or of every variable, given the evidence.

        `method="auto"` is exact whenever that fits in `memory` or can be sliced to fit, and
        otherwise warns and gives an estimate with its `error`. The exact methods "junction-tree",
        "variable-elimination" and "enumeration" raise `TooLarge` instead. "belief-propagation"
        takes `max_iter`, `tol` and `damping`; "likelihood-weighting" and "gibbs" take `samples`
        (100,000) and `seed`.

        With numbers, "auto" is exact wherever there is a closed form, and otherwise samples until
        the errors are small, or as often as `samples` says.

        With `interval=0.95`, the answer's `intervals` show how unsure its learned numbers are.
        """
        if do is not None:
            self._check_intervention(do, targets, given, likelihood)
        if interval is not None:
            arguments: Any = {
                "likelihood": likelihood,
                "do": do,
                "method": method,
                "memory": memory,
            }
            arguments |= {"samples": samples, "seed": seed, "max_iter": max_iter, "tol": tol}
            return self._query_interval(interval, targets, given, damping=damping, **arguments)
        if not self.tabular and (self.numeric or method == "auto"):
            asked = range(len(self.domain)) if targets is None else targets_of(self, targets)
            mixed = self._mixed_case(given, likelihood, do, memory)
            return mixed.query(asked, method, samples, seed)
        model, engine, case = self._prepare(given, likelihood, do, memory)
        wanted = None if targets is None else targets_of(self, targets)
        options = (samples, seed, max_iter, tol, damping)
        log_evidence: float | None
        if method == "auto" or method == "junction-tree":
            try:
                log_evidence, flat = engine.ask(case.known, case.likelihood, wanted)
                how = _JUNCTION_TREE
            except TooLarge as error:
                if method != "auto":
                    raise
                log_evidence, flat, how = _past_budget(error, model, engine, case, wanted, seed)
        else:
            log_evidence, flat, how = _ask(method, model, engine, case, wanted, options)
        if log_evidence == -math.inf:
            raise impossible(given, likelihood, do)
        shown = given.copy() if type(given) is dict else by_name(given)
        if do is not None:
            shown |= by_name(do)
        return TablePosterior(model, self._labeller, wanted, flat, log_evidence, how, shown)

    @checks.public
    def joint(
        self,
        targets: Names,
        given: Given | None = None,
        *,
        likelihood: Likelihoods | None = None,
        do: Given | None = None,
        memory: Memory = None,
    ) -> Joint:
        """The joint distribution of some labels, given the evidence."""
        if do is not None:
            self._check_intervention(do, targets, given, likelihood)
        if not self.tabular:
            labels = targets_of(self, targets)
            try:
                return self._mixed_case(given, likelihood, do, memory).joint(labels)
            except TooLarge:
                if self.numeric:  # without numbers, the full tables may still fit
                    raise
        _, engine, case = self._prepare(given, likelihood, do, memory)
        keep = targets_of(self, targets)
        log_evidence, probabilities = engine.joint(keep, *case)
        if log_evidence == -math.inf:
            raise impossible(given, likelihood, do)
        return Joint(tuple(self.domain[v] for v in keep), probabilities, log_evidence)

    @checks.public
    def most_probable(
        self,
        given: Given | None = None,
        over: Names = None,
        *,
        likelihood: Likelihoods | None = None,
        do: Given | None = None,
        method: str = "auto",
        memory: Memory = None,
    ) -> MostProbable:
        """The most probable states of all unobserved variables; or of `over`, summing out the rest.

        Past `memory`, "junction-tree" raises `TooLarge`. "auto" searches, and if it cannot prove
        its states the best, it warns and gives their `gap`. Numbers are integrated out.
        """
        if method not in _BY_ELIMINATION:
            raise unknown("method", method, _BY_ELIMINATION, "for the most probable states")
        if do is not None:
            self._check_intervention(do, over, given, likelihood)
        if not self.tabular:
            labels = None if over is None else targets_of(self, over)
            try:
                return self._mixed_case(given, likelihood, do, memory).most_probable(labels, method)
            except TooLarge:
                if self.numeric:  # without numbers, the full tables may still fit
                    raise
        model, engine, case = self._prepare(given, likelihood, do, memory)
        unobserved = np.flatnonzero(case.known[: len(self.domain)] < 0).tolist()
        chosen = unobserved if over is None else targets_of(self, over)
        settled = determined(model, engine, [*chosen, *np.flatnonzero(case.known >= 0).tolist()])
        if method == "auto":
            log_probability, codes, gap = best_states(model, engine, case, [*chosen, *settled])
        else:
            (log_probability, codes), gap = engine.explain([*chosen, *settled], *case), None
        if gap is not None:
            warn(
                "exact inference is past the memory budget, so this answer is approximate; "
                f"its log probability is at most {gap:.3g} below the best"
            )
        if log_probability == -math.inf:
            raise impossible(given, likelihood, do)
        names, states = self.variables, self.all_states
        assignment = {names[v]: states[v][c] for v, c in zip(chosen, codes.tolist())}
        log_evidence = partial(_log_evidence, model, engine, case)
        return MostProbable(assignment, log_probability, gap is None, log_evidence, gap=gap)

    @checks.public
    def plan(
        self,
        targets: Names = None,
        given: Given | None = None,
        *,
        likelihood: Likelihoods | None = None,
        do: Given | None = None,
        memory: Memory = None,
    ) -> Plan:
        """What an exact `query` with these arguments would cost. Print it."""
        if self.numeric:
            mixed = self._mixed_case(given, likelihood, do, memory)
            wanted = range(len(self.domain)) if targets is None else targets_of(self, targets)
            if plan := mixed.engine.plan(mixed.evidence, wanted, memory):
                return plan
            raise BeliefnetError(
                "this question has no closed form, so it has no plan: a query keeps within "
                "`memory` by sampling, and its answer says how accurate it is"
            )
        _, engine, case = self._prepare(given, likelihood, do, memory)
        goal = engine.planner.goal_in_place(None if targets is None else targets_of(self, targets))
        costs = [(d.order, d.products, d.bytes) for d in engine.drafts(goal, *case)]
        if not costs:
            raise impossible(given, likelihood, do)
        orders, products, sizes = zip(*costs)
        eliminated = dict.fromkeys(v for order in orders for v in order.variables.tolist())
        return Plan(
            tuple(self.variables[v] for v in eliminated if v < len(self.domain)),
            max(order.widest for order in orders),
            sum(order.entries for order in orders),
            sum(products),
            max(sizes),
            engine.memory,
        )

    @checks.public
    def save(self, path: FilePath) -> None:
        """Write the format that the extension names. Only our own .json keeps everything."""
        if files.extension(path) == ".json":
            super().save(path)
        else:
            from beliefnet.formats import write

            write(self, path)  # type: ignore[arg-type]  # each subclass is one of the two

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = ("engine", "mixed", "versions")
        return {key: value for key, value in self.__dict__.items() if key not in rebuilt}


def targets_of(model: GraphicalModel, names: Names) -> list[int]:
    if type(names) is str:
        return [model.index(names)]
    if isinstance(names, Mapping):
        raise BeliefnetError("targets are names of variables; pass evidence as given=")
    return model.positions(names)


def _ask(
    method: str, model: GraphicalModel, engine: "Engine", case: Case, wanted: Any, options: Any
) -> tuple[float | None, Floats, Diagnostics]:
    """The log evidence and the marginals, by any method but the junction tree."""
    samples, seed, max_iter, tol, damping = options
    if checks.one_of(method, "method", METHODS) == "belief-propagation":
        from beliefnet.inference.approximate.belief_propagation import propagate_beliefs

        return propagate_beliefs(model, engine, case, max_iter, tol, damping)
    if method == "variable-elimination":
        starts = engine.graph.state_starts
        flat = np.zeros(starts[-1])
        for v in range(len(model.domain)) if wanted is None else wanted:
            flat[starts[v] : starts[v + 1]] = engine.joint([v], *case)[1]
        return engine.joint([], *case)[0], flat, Diagnostics(method)
    if method == "enumeration":
        from beliefnet.inference.enumeration import Enumeration

        sums = Enumeration(model, case)
        return *sums.ask(), Diagnostics(method, inspect=partial(sums.working, wanted or []))
    from beliefnet.inference.approximate.monte_carlo import estimate

    samples = _SAMPLES if samples is None else checks.whole(samples, "samples", 1)
    return estimate(model, engine, case, method, samples, seed)


def _past_budget(
    refusal: TooLarge,
    model: GraphicalModel,
    engine: "Engine",
    case: Case,
    wanted: list[int] | None,
    seed: int | None,
) -> tuple[float, Floats, Diagnostics]:
    from beliefnet.inference.bounded import summing

    found = summing.ask(model, engine, case, wanted, seed)
    if not found.how.exact:
        warn(f"{refusal}, so this answer is approximate; `error` estimates by how much")
    return found


def best_states(
    model: GraphicalModel, engine: "Engine", case: Case, over: list[int], share: float = 1.0
) -> tuple[float, Codes, float | None]:
    """As `Engine.explain`, with their gap if this share of the usual work proves nothing."""
    from beliefnet.inference.exact import costs

    draft = engine.draft(engine.planner.goal("best", tuple(over)), *case, uses=0)
    if draft is None:
        return -math.inf, case.known[over], None
    if draft.bytes <= engine.memory and not costs.worth_bounding(engine.graph, draft.products):
        return *engine.explain(over, *case, draft), None
    from beliefnet.inference.bounded.explaining import explain

    return explain(model, engine, case, over, draft, share)


def determined(model: GraphicalModel, engine: "Engine", fixed: Iterable[int]) -> list[int]:
    """The auxiliary variables that are functions of the `fixed` ones.

    Summing one out and maximising over it are the same, and the maximum is far cheaper.
    """
    graph, known = model.factor_graph, set(fixed)
    auxiliary = range(len(model.domain), len(graph.sizes))
    for v in auxiliary:  # each comes after its parents
        if engine.ranges[v, 0] == 1 and known.issuperset(graph.scope(v)[:-1].tolist()):
            known.add(v)
    return [v for v in auxiliary if v in known]


def _log_evidence(model: GraphicalModel, engine: "Engine", case: Case) -> float:
    try:
        return engine.joint([], *case)[0]
    except TooLarge as error:
        return _past_budget(error, model, engine, case, [], 0)[0]
