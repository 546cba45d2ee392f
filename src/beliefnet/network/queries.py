"""Questions about one case, for directed and undirected models alike."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from beliefnet.core import checks, files, text
from beliefnet.core.errors import BeliefnetError, TooLarge, unknown, warn
from beliefnet.core.types import FilePath, Names
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference import methods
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

_JUNCTION_TREE = Diagnostics("junction-tree")


class Queryable(GraphicalModel):
    """The four questions of `Network` and `MarkovNetwork`, which all take the same evidence."""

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

        - `targets`: a name or several; None is all.
        - `given`: maps a variable to a state, a number, a `Between`, or a set of allowed states.
        - `likelihood`: maps a variable to a weight for each state, by label or in state order.
        - `do`: maps a variable to a value that is set by intervention.
        - `method`: "auto" is exact if that fits in `memory` or can be sliced to fit, and otherwise
          warns and gives an estimate with its `error`. With numbers, it samples where there is no
          closed form. "junction-tree", "variable-elimination" and "enumeration" are exact or raise
          `TooLarge`. The others are "belief-propagation", "gibbs", and "likelihood-weighting" or
          "importance-sampling".
        - `memory`: the budget for exact inference, in bytes or as text like "8GB"; None is 2 GB.
        - `samples`: how many to draw. None is 100,000; or with numbers, until the errors are small.
        - `seed`: of the samples.
        - `max_iter`, `tol`: the most sweeps of belief propagation, and the change that ends it.
        - `damping`: the share of its old value that a message keeps. None is half, after 20 sweeps.
        - `interval`: a level such as 0.95, for `intervals` that show how unsure the learned numbers
          leave each answer.
        """
        if do is not None:
            self._check_intervention(do, targets, given, likelihood)
        if interval is not None:
            options = methods.Options(samples, seed, max_iter, tol, damping)
            rest: Any = {"likelihood": likelihood, "do": do, "method": method, "memory": memory}
            return self._query_interval(interval, targets, given, **rest, **options._asdict())
        if not self.tabular and (self.numeric or method == "auto"):
            asked = range(len(self.domain)) if targets is None else targets_of(self, targets)
            mixed = self._mixed_case(given, likelihood, do, memory)
            return mixed.query(asked, method, samples, seed)
        model, engine, case = self._prepare(given, likelihood, do, memory)
        wanted = None if targets is None else targets_of(self, targets)
        log_evidence: float | None
        if method in ("auto", "junction-tree"):
            try:
                log_evidence, flat = engine.ask(case.known, case.likelihood, wanted)
                how = _JUNCTION_TREE
            except TooLarge as refusal:
                if method != "auto":
                    raise
                found = methods.past_budget(model, engine, case, wanted, seed, refusal)
                log_evidence, flat, how = found
        else:
            options = methods.Options(samples, seed, max_iter, tol, damping)
            log_evidence, flat, how = methods.ask(model, engine, case, wanted, method, options)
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
        """The joint distribution of some labels, given the evidence.

        - `targets`: the variables, in the order of the answer's axes.
        - `given`, `likelihood`, `do`: the evidence, as for `query`.
        - `memory`: the budget, past which it raises `TooLarge`.
        """
        if targets is None:
            raise BeliefnetError("name the variables of the joint distribution")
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
        """The most probable states, taken together. Numbers are integrated out.

        - `given`, `likelihood`, `do`: the evidence, as for `query`.
        - `over`: the variables to choose states for, with the rest summed out (marginal MAP). None
          is all that are unobserved.
        - `method`: past `memory`, "junction-tree" raises `TooLarge`. "auto" searches, and if it
          cannot prove its states the best, it warns and gives their `gap`.
        - `memory`: the budget, as for `query`.
        """
        if method not in methods.BY_ELIMINATION:
            raise unknown("method", method, methods.BY_ELIMINATION, "for the most probable states")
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
        observed = np.flatnonzero(case.known >= 0).tolist()
        maximised = chosen + methods.determined(model, engine, chosen + observed)
        if method == "auto":
            log_probability, codes, gap = methods.best_states(model, engine, case, maximised)
        else:
            (log_probability, codes), gap = engine.explain(maximised, *case), None
        if gap is not None:
            warn(
                "exact inference is past the memory budget, so this answer is approximate; "
                f"its log probability is at most {text.number(gap, 3)} below the best"
            )
        if log_probability == -math.inf:
            raise impossible(given, likelihood, do)
        names, states = self.variables, self.all_states
        assignment = {names[v]: states[v][c] for v, c in zip(chosen, codes.tolist())}
        log_evidence = partial(methods.log_evidence, model, engine, case)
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
        """What an exact `query` with these arguments would cost. Print it.

        - `targets`, `given`, `likelihood`, `do`: the question, as for `query`.
        - `memory`: the budget that the plan's `fits` compares with.
        """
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
        """Write the format that the extension names. Only our own .json keeps everything.

        - `path`: ends in .json, .bif, .xmlbif, .net, .xdsl, .uai or .dot, and .gz may follow.
        """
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
