"""Exact inference on a factor graph: one engine for a query, a batch and the E-step."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from beliefnet.core import checks
from beliefnet.core.arrays import log
from beliefnet.core.types import MISSING, Codes, Floats
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact import batch, costs, fused
from beliefnet.inference.exact.memory import TRIFLE
from beliefnet.inference.exact.planner import Draft, Planner
from beliefnet.inference.exact.runner import NONE, RowJob, Runner
from beliefnet.inference.exact.schedule import Goal, Schedule

DEFAULT_MEMORY = 2e9  # bytes
MOST_MEMORY = 32e9  # offsets have 32 bits

_FIRST_ROW = np.zeros(1, np.int64)
_NO_OUTPUTS = np.empty((0, 1))


class Engine(Runner):
    """Answers questions about one graph. Safe to share between threads.

    A case is `known`, a code or MISSING for every variable, and optionally a `likelihood` for every
    state of every variable. Rows are `codes` of shape (variables, rows); variables beyond those
    are unobserved. Impossible evidence gives a log evidence of -inf and no meaningful posterior.
    A row past the budget raises `TooLarge` or, with `refuse=False`, gets a log evidence of NaN.
    """

    def __init__(
        self, graph: FactorGraph, planner: Planner | None = None, memory: float = DEFAULT_MEMORY
    ) -> None:
        super().__init__(graph, planner or Planner(graph), min(memory, MOST_MEMORY))

    def with_values(self, values: Floats) -> "Engine":
        """An engine for other numbers, which shares this one's plans."""
        return replace(self, graph=self.graph.with_values(np.require(values, float, ["C", "W"])))

    def with_memory(self, memory: float) -> "Engine":
        """An engine with another budget. The last one is kept, with all that it has worked out."""
        other, budget = self.__dict__.get("_other", self), min(memory, MOST_MEMORY)
        if other.memory != budget:
            other = self.__dict__["_other"] = replace(self, memory=checks.number(budget, "memory"))
        return other

    def with_room(self) -> "Engine":
        """For working past the budget, which is of no use unless it holds a few small tables."""
        return self if self.memory >= TRIFLE else self.with_memory(TRIFLE)

    def ask(
        self, known: Codes, likelihood: Floats | None = None, wanted: Sequence[int] | None = None
    ) -> tuple[float, Floats]:
        """The log evidence, and marginals laid out by `graph.state_starts`: at least `wanted`."""
        marginals = np.zeros((len(self.planner.all_states), 1))
        if self._for_any_marginals:
            draft, schedule = self._for_any_marginals
            return self._run_case(draft, schedule, known, likelihood, marginals)[0], marginals[:, 0]
        goal = self.planner.goal_in_place(wanted)
        if likelihood is None and len(known) <= self.planner.routes.fused_variables:
            job = RowJob(known[:, None], _FIRST_ROW, NONE, np.array([-math.inf]), marginals, NONE)
            if not len(fused.answer_rows(self, goal, job)):
                return job.log_evidence.item(), marginals[:, 0]
        log_evidence = -math.inf
        for draft in self.drafts(goal, known, likelihood):
            log_evidence = self.solve(draft, known, likelihood, marginals)
        return log_evidence, marginals[:, 0]

    def joint(
        self, keep: Sequence[int], known: Codes, likelihood: Floats | None = None
    ) -> tuple[float, Floats]:
        """The log evidence, and the posterior with an axis for each variable in `keep`."""
        shape = self.graph.sizes[list(keep)].tolist()
        self.afford(16 * math.prod(shape), "this joint distribution")
        goal, result = self.planner.goal("joint", tuple(keep)), np.zeros(shape)
        draft, schedule = self._for_any_case(goal) or (self.draft(goal, known, likelihood), None)
        if draft is None:
            return -math.inf, result
        with self.reserved(draft.bytes):
            schedule = schedule or draft.lower()
            log_evidence, work = self._run_case(draft, schedule, known, likelihood, _NO_OUTPUTS)
        # The root lacks the variables with one state left, and has the rest in the plan's order.
        widths, order = draft.part.widths, draft.order.variables
        axes = [v for v in keep if widths[v] == 1]
        axes += order[len(order) - (len(keep) - len(axes)) :].tolist()
        root = work[schedule.tensors["start"][-1] :][: schedule.tensors["size"][-1]]
        root = root.reshape(widths[axes]).transpose([axes.index(v) for v in keep])
        result[np.ix_(*map(draft.states, keep))] = root
        return log_evidence, result

    def families(self, known: Codes, likelihood: Floats | None = None) -> tuple[float, Floats]:
        """The log evidence, and the posterior of each factor, laid out like `graph.values`."""
        posteriors = np.zeros(len(self.graph.values))
        draft = self.draft(self.planner.goal("counts"), known, likelihood)
        return self.solve(draft, known, likelihood, _NO_OUTPUTS, posteriors), posteriors

    def explain(
        self,
        over: Sequence[int],
        known: Codes,
        likelihood: Floats | None = None,
        draft: Draft | None = None,
    ) -> tuple[float, Codes]:
        """The most probable states of `over` (MPE, or marginal MAP), and their log probability."""
        goal = self.planner.goal("best", tuple(over))
        chosen = np.zeros((goal.outputs, 1))
        draft = draft or self.draft(goal, known, likelihood)
        log_joint = self.solve(draft, known, likelihood, chosen)
        return log_joint, self._winners(over, chosen)[:, 0]

    def marginals(
        self, codes: Codes, wanted: Sequence[int], refuse: bool = True
    ) -> tuple[Floats, Floats]:
        """The log evidence of each row, and probabilities of shape (states of `wanted`, rows)."""
        return batch.answer_rows(self, self.planner.goal("marginals", tuple(wanted)), codes, refuse)

    def counts(self, codes: Codes, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """The log evidence of each row, and the expected counts, laid out like `graph.values`."""
        return batch.count_rows(self, codes, weights)

    def best(
        self, codes: Codes, over: Sequence[int] | None = None, refuse: bool = True
    ) -> tuple[Floats, Codes]:
        """Each row's log probability at its most probable states of `over`, and the row so filled.

        By default `over` is every variable of `codes`. An impossible row is left as it is.
        """
        over = list(range(len(codes)) if over is None else over)
        logs, chosen = batch.answer_rows(
            self, self.planner.goal("best", tuple(over)), codes, refuse
        )
        filled = np.full((max(len(codes), max(over, default=0) + 1), len(logs)), MISSING, np.int16)
        filled[: len(codes)] = codes
        filled[over] = np.where(logs > -np.inf, self._winners(over, chosen), filled[over])
        return logs, filled

    def _winners(self, over: Sequence[int], chosen: Floats) -> Codes:
        """Codes, from an array of shape (states of `over`, rows) with a 1 at each chosen state."""
        sizes = self.graph.sizes[list(over)]
        firsts = sizes.cumsum() - sizes
        codes = np.zeros((len(over), chosen.shape[1]), np.int16)
        for state in range(1, sizes.max(initial=0)):
            has = sizes > state
            codes[has] += np.where(chosen[firsts[has] + state] > 0, np.int16(state), np.int16(0))
        return codes

    def _for_any_case(self, goal: Goal) -> tuple[Draft, Schedule] | None:
        """One plan for any evidence, if the graph is small enough for that to be quickest."""
        planner, most = self.planner, self.planner.routes.any_case_products

        def make() -> tuple[Draft, Schedule] | None:
            always, sometimes = planner.nothing, ~planner.nothing
            draft = planner.for_rows(goal, always, sometimes, uses=0)
            if costs.worth_searching_for_any_case(draft.products, most):
                draft = planner.for_rows(goal, always, sometimes, costs.USES_FOR_ANY_CASE)
            return (draft, draft.lower()) if draft.products <= most else None

        plan = planner.keep(goal.key, make) if len(self.graph.values) <= most else None
        return plan if plan and plan[0].bytes <= self.memory else None

    @cached_property
    def _for_any_marginals(self) -> tuple[Draft, Schedule] | None:
        return self._for_any_case(self.planner.goal("marginals"))

    def solve(
        self, draft: Draft | None, known: Codes, likelihood: Floats | None, *answers: Floats
    ) -> float:
        """Lower and run a case's own plan, within the budget. Returns the log evidence."""
        if draft is None:
            return -math.inf
        with self.reserved(draft.bytes):
            return self._run_case(draft, draft.lower(), known, likelihood, *answers)[0]

    def _run_case(
        self,
        draft: Draft,
        schedule: Schedule,
        known: Codes,
        likelihood: Floats | None,
        outputs: Floats,
        counts: Floats = NONE,
    ) -> tuple[float, Floats]:
        logs = np.empty(1)
        work = self.run(
            schedule, likelihood, known[:, None], _FIRST_ROW, NONE, logs, outputs, counts
        )
        if likelihood is not None:  # a variable with one state left has no leaf to carry its weight
            places = self.graph.state_starts[:-1][draft.part.widths == 1]
            logs += log(likelihood[places + draft.part.states[places]]).sum()
        return logs.item(), work
