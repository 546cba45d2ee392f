"""Questions about one case, for directed and undirected models alike."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from beliefnet.core import files, text
from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, TooLarge, unknown, warn
from beliefnet.core.types import FilePath, Floats
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.answers import Diagnostics, Joint, Labeller, MostProbable, Plan, Posterior
from beliefnet.inference.evidence import Case, Given, Likelihoods, by_name, impossible, read_case

if TYPE_CHECKING:
    from beliefnet.inference.exact.engine import Engine

Names = str | Iterable[str]

METHODS = (
    "auto", "junction-tree", "variable-elimination", "enumeration", "belief-propagation",
    "likelihood-weighting", "gibbs",
)  # fmt: skip
_JUNCTION_TREE = Diagnostics("junction-tree")


class Asking(GraphicalModel):
    """Every question takes the same evidence.

    `given` maps a variable to a state, to a raw number if it is binned, or to a set of allowed
    states. `likelihood` maps it to a weight for each state. `do` sets it by intervention.
    `memory` is the budget for exact inference, in bytes or as text like "8GB"; the default is 2 GB.
    """

    @cached_property
    def engine(self) -> "Engine":
        from beliefnet.inference.exact.engine import Engine

        return Engine(self.factor_graph)

    @cached_property
    def _labeller(self) -> Labeller:
        return Labeller(self)

    def intervene(self, do: Given) -> Self:
        raise BeliefnetError("an undirected model has no causes to cut, so it takes no `do`")

    def query(
        self,
        targets: Names | None = None,
        given: Given | None = None,
        *,
        likelihood: Likelihoods | None = None,
        do: Given | None = None,
        method: str = "auto",
        memory: float | str | None = None,
        samples: int = 100_000,
        seed: int | None = 0,
        max_iter: int = 200,
        tol: float = 1e-6,
        damping: float | None = None,
    ) -> Posterior:
        """The marginal of each target, or of every variable, given the evidence.

        `method="auto"` is exact whenever that fits in `memory`, and otherwise warns and uses
        belief propagation. The exact methods "junction-tree", "variable-elimination" and
        "enumeration" raise `TooLarge` instead. "belief-propagation" takes `max_iter`, `tol` and
        `damping`; "likelihood-weighting" and "gibbs" take `samples` and `seed`.
        """
        model, engine, case = self._prepare(given, likelihood, do, memory)
        wanted = None if targets is None else self._targets(targets)
        log_evidence: float | None
        refusal = ""
        if method == "auto" or method == "junction-tree":
            try:
                (log_evidence, flat), how = engine.ask(case[0], case[1], wanted), _JUNCTION_TREE
            except TooLarge as error:
                if method != "auto":
                    raise
                method, refusal = "belief-propagation", str(error)
        if method == "belief-propagation":
            from beliefnet.inference.approximate.belief_propagation import propagate_beliefs

            log_evidence, flat, how = propagate_beliefs(model, engine, case, max_iter, tol, damping)
            if refusal and not how.exact:
                warn(f"{refusal}, so this answer is approximate")
        elif method != "auto" and method != "junction-tree":
            log_evidence, flat, how = model._ask_by(method, engine, case, wanted, samples, seed)
        if log_evidence == -math.inf:
            raise impossible(given, likelihood, do)
        shown = by_name(given) if do is None else by_name(given) | by_name(do)
        return Posterior(model, self._labeller, wanted, flat, log_evidence, how, shown)

    def _ask_by(
        self, method: str, engine: "Engine", case: Case, wanted: list[int] | None, samples: int,
        seed: int | None,
    ) -> tuple[float | None, Floats, Diagnostics]:  # fmt: skip
        starts = engine.graph.state_starts
        if method == "variable-elimination":
            log_evidence, flat = engine.joint([], *case)[0], np.zeros(starts[-1])
            for v in range(len(self.domain)) if wanted is None else wanted:
                flat[starts[v] : starts[v + 1]] = engine.joint([v], *case)[1]
            return log_evidence, flat, Diagnostics(method)
        if method == "enumeration":
            from beliefnet.inference.enumeration import Enumeration

            sums = Enumeration(self, case)
            return *sums.ask(), Diagnostics(method, inspect=partial(sums.working, wanted or []))
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        from beliefnet.inference.approximate.monte_carlo import estimate

        return estimate(self, engine, case, method, whole(samples, "samples", 1), seed)

    def joint(
        self,
        targets: Names,
        given: Given | None = None,
        *,
        likelihood: Likelihoods | None = None,
        do: Given | None = None,
        memory: float | str | None = None,
    ) -> Joint:
        """The exact joint distribution of the targets, given the evidence."""
        _, engine, case = self._prepare(given, likelihood, do, memory)
        keep = self._targets(targets)
        log_evidence, probabilities = engine.joint(keep, *case)
        if log_evidence == -math.inf:
            raise impossible(given, likelihood, do)
        return Joint(tuple(self.domain[v] for v in keep), probabilities, log_evidence)

    def most_probable(
        self,
        given: Given | None = None,
        over: Names | None = None,
        *,
        likelihood: Likelihoods | None = None,
        do: Given | None = None,
        method: str = "auto",
        memory: float | str | None = None,
    ) -> MostProbable:
        """The most probable states of all unobserved variables; or of `over`, summing out the rest.

        Past `memory`, "auto" warns and searches locally, and "junction-tree" raises `TooLarge`.
        """
        if method not in METHODS[:3]:
            raise unknown("method", method, METHODS[:3], "for the most probable states")
        model, engine, case = self._prepare(given, likelihood, do, memory)
        unobserved = np.flatnonzero(case.known[: len(self.domain)] < 0).tolist()
        chosen, exact = unobserved if over is None else self._targets(over), True
        try:
            settled = model._settled([*chosen, *np.flatnonzero(case.known >= 0).tolist()])
            log_probability, codes = engine.explain([*chosen, *settled], *case)
        except TooLarge as error:
            if method != "auto":
                raise
            from beliefnet.inference.approximate.local_search import climb

            (log_probability, codes), exact = climb(model, engine, case, chosen), False
            if log_probability == -math.inf:
                raise
            warn(f"{error}, so this answer is approximate")
        if log_probability == -math.inf:
            raise impossible(given, likelihood, do)
        assignment = {self.variables[v]: self.all_states[v][c] for v, c in zip(chosen, codes)}
        return MostProbable(assignment, log_probability, exact, partial(_weigh, engine, case))

    def plan(
        self,
        targets: Names | None = None,
        given: Given | None = None,
        *,
        likelihood: Likelihoods | None = None,
        do: Given | None = None,
        memory: float | str | None = None,
    ) -> Plan:
        """What an exact `query` with these arguments would cost. Print it."""
        _, engine, case = self._prepare(given, likelihood, do, memory)
        goal = engine.planner.goal_in_place(None if targets is None else self._targets(targets))
        costs = [(d.order, d.products, d.bytes) for d in engine.drafts(goal, *case)]
        if not costs:
            raise impossible(given, likelihood, do)
        orders, products, sizes = zip(*costs)
        eliminated = dict.fromkeys(v for order in orders for v in order.variables.tolist())
        return Plan(
            tuple(self.variables[v] for v in eliminated if v < len(self.domain)),
            max(order.widest for order in orders), sum(order.entries for order in orders),
            sum(products), max(sizes), engine.memory,
        )  # fmt: skip

    def save(self, path: FilePath) -> None:
        """Write the format that the extension names. Only our own .json keeps everything."""
        if files.extension(path) == ".json":
            super().save(path)
        else:
            from beliefnet.formats import write

            write(self, path)

    def _positions(self, names: Names) -> list[int]:
        if isinstance(names, str) or not isinstance(names, Iterable):
            return [self.index(names)]
        return list(dict.fromkeys(map(self.index, names)))

    def _targets(self, names: Names) -> list[int]:
        if isinstance(names, Mapping):
            raise BeliefnetError("targets are names of variables; pass evidence as given=")
        return self._positions(names)

    def _settled(self, fixed: Iterable[int]) -> list[int]:
        """The auxiliary variables that are functions of the `fixed` ones.

        Summing one out and maximising over it are the same, and the maximum is far cheaper.
        """
        graph, known = self.factor_graph, set(fixed)
        auxiliary = range(len(self.domain), len(graph.sizes))
        for v in auxiliary:  # each comes after its parents
            if self.engine.ranges[v, 0] == 1 and known.issuperset(graph.scope(v)[:-1].tolist()):
                known.add(v)
        return [v for v in auxiliary if v in known]

    def _prepare(
        self, given: Given | None, likelihood: Likelihoods | None, do: Given | None, memory: Any
    ) -> tuple[Self, "Engine", Case]:
        model = self if do is None or not by_name(do, "do") else self.intervene(do)
        return model, model._engine(memory), model.case(given, likelihood)

    def _engine(self, memory: float | str | None) -> "Engine":
        if memory is None:
            return self.engine
        return self.engine.with_memory(memory if type(memory) is float else text.parse_size(memory))

    def case(self, given: Given | None, likelihood: Likelihoods | None = None) -> Case:
        """Evidence by name and label, as the arrays that `engine` takes."""
        weights = {} if likelihood is None else by_name(likelihood, "likelihood")
        return read_case(self, self.engine.unobserved(), self._findings(given), weights)

    def _findings(self, given: Given | None) -> Given:
        return given if type(given) is dict else by_name(given)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "engine"}


def _weigh(engine: "Engine", case: Case) -> float:
    return engine.joint([], *case)[0]
