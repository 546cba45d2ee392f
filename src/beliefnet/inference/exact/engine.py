"""Exact inference on a factor graph: one engine for a query, a batch and the E-step."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from beliefnet.core.types import MISSING, Codes, Floats
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact import batch
from beliefnet.inference.exact import schedule as p
from beliefnet.inference.exact.fused import answer_easy_rows
from beliefnet.inference.exact.planner import Draft, Goal, Planner
from beliefnet.inference.exact.runner import NONE, Runner
from beliefnet.inference.exact.schedule import Schedule

DEFAULT_MEMORY = 2e9  # bytes
MOST_MEMORY = 32e9  # offsets have 32 bits

_SMALL = 25_000  # products; up to here, one plan for all evidence beats planning for each case
_FEW_VARIABLES = 150  # up to here, returning to Python between stages is much of the cost
_FIRST_ROW = np.zeros(1, np.int64)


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
        other = self.__dict__.get("_other", self)
        if other.memory != memory:
            other = self.__dict__["_other"] = replace(self, memory=memory)
        return other

    def ask(
        self, known: Codes, likelihood: Floats | None = None, wanted: Sequence[int] | None = None
    ) -> tuple[float, Floats]:
        """The log evidence, and marginals laid out by `graph.state_starts`: at least `wanted`."""
        marginals = np.zeros((len(self.planner.all_states), 1))
        if plan := self._for_any_marginals:
            return self._run_case(*plan, known, likelihood, marginals)[0], marginals[:, 0]
        goal, log_evidence = self.planner.goal_in_place(wanted), -math.inf
        if likelihood is None and len(known) <= _FEW_VARIABLES:
            log, codes = np.array([log_evidence]), known[:, None]
            if not len(answer_easy_rows(self, goal, codes, _FIRST_ROW, NONE, log, marginals, NONE)):
                return log.item(), marginals[:, 0]
        for draft in self.drafts(goal, known, likelihood):
            self.afford(draft.bytes)
            log_evidence = self._run_case(draft, draft.lower(), known, likelihood, marginals)[0]
        return log_evidence, marginals[:, 0]

    def joint(
        self, keep: Sequence[int], known: Codes, likelihood: Floats | None = None
    ) -> tuple[float, Floats]:
        """The log evidence, and the posterior with an axis for each variable in `keep`."""
        shape = self.graph.sizes[list(keep)].tolist()
        self.afford(16 * math.prod(shape), "this joint distribution")
        result = np.zeros(shape)
        if not (plan := self._plan(self.planner.goal("joint", tuple(keep)), known, likelihood)):
            return -math.inf, result
        draft, program = plan
        log_evidence, work = self._run_case(draft, program, known, likelihood, NONE[:, None])
        # The root lacks the variables with one state left, and has the rest in the plan's order.
        axes = [v for v in keep if draft.widths[v] == 1]
        axes += draft.order.variables[::-1][: len(keep) - len(axes)][::-1].tolist()
        root = work[program.tensors[-1, p.START] :][: program.tensors[-1, p.ENTRIES]]
        root = root.reshape(draft.widths[axes]).transpose(list(map(axes.index, keep)))
        states = (draft.states[self.graph.state_starts[v] :][: draft.widths[v]] for v in keep)
        result[np.ix_(*states)] = root
        return log_evidence, result

    def families(self, known: Codes, likelihood: Floats | None = None) -> tuple[float, Floats]:
        """The log evidence, and the posterior of each factor, laid out like `graph.values`."""
        posteriors = np.zeros(len(self.graph.values))
        if not (plan := self._plan(self.planner.goal("counts"), known, likelihood)):
            return -math.inf, posteriors
        return self._run_case(*plan, known, likelihood, NONE[:, None], posteriors)[0], posteriors

    def explain(
        self, over: Sequence[int], known: Codes, likelihood: Floats | None = None
    ) -> tuple[float, Codes]:
        """The most probable states of `over`, and their log probability with the evidence."""
        goal = self.planner.goal("best", tuple(over))
        chosen, plan = np.zeros((goal.outputs, 1)), self._plan(goal, known, likelihood)
        log_probability = self._run_case(*plan, known, likelihood, chosen)[0] if plan else -math.inf
        return log_probability, self._winners(over, chosen)[:, 0]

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
            codes[sizes > state] += (chosen[firsts[sizes > state] + state] > 0) * np.int16(state)
        return codes

    def _plan(
        self, goal: Goal, known: Codes, likelihood: Floats | None
    ) -> tuple[Draft, Schedule] | None:
        # Kept plans are per goal, and what is maximised over changes with every case.
        if goal.mode == "joint" and (plan := self._for_any_case(goal)):
            return plan
        if (draft := self.draft(goal, known, likelihood)) is None:
            return None
        self.afford(draft.bytes)
        return draft, draft.lower()

    def _for_any_case(self, goal: Goal) -> tuple[Draft, Schedule] | None:
        """One plan for any evidence, if the graph is small enough for that to be quickest."""

        def make() -> tuple[Draft, Schedule] | None:
            draft = self.planner.for_rows(goal, self.planner.nothing, ~self.planner.nothing, 30)
            return (draft, draft.lower()) if draft.products <= _SMALL else None

        plan = self.planner.keep(goal, make) if len(self.graph.values) <= _SMALL else None
        return plan if plan and plan[0].bytes <= self.memory else None

    @cached_property
    def _for_any_marginals(self) -> tuple[Draft, Schedule] | None:
        return self._for_any_case(self.planner.goal("marginals"))

    def _run_case(
        self,
        draft: Draft,
        program: Schedule,
        known: Codes,
        likelihood: Floats | None,
        outputs: Floats,
        counts: Floats = NONE,
    ) -> tuple[float, Floats]:
        log, maximise = np.empty(1), draft.goal.mode == "best"
        work = self.run(
            program, known[:, None], _FIRST_ROW, log, outputs, maximise, likelihood, NONE, counts
        )
        if likelihood is not None:  # a variable with one state left has no leaf to carry its weight
            places = self.graph.state_starts[:-1][draft.widths == 1]
            with np.errstate(divide="ignore"):
                log += np.log(likelihood[places + draft.states[places]]).sum()
        return log.item(), work
