"""`InfluenceDiagram`: the verbs that users call."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

from beliefnet.core import checks, files, graph, progress, text
from beliefnet.core.errors import BeliefnetError, ModelError, listing, unknown, warn
from beliefnet.core.types import FilePath, Names
from beliefnet.decisions import solving
from beliefnet.decisions.plan import Plan, amount
from beliefnet.decisions.problem import Problem, lower, pose
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.influence import Decision, Diagram, Utility
from beliefnet.inference.evidence import Given, Likelihoods, by_name, impossible

if TYPE_CHECKING:
    from beliefnet.network.advice.results import Ranking

_NO_GAIN = 1e-12  # a smaller share of the expected utility is rounding


@checks.public
class InfluenceDiagram(Diagram):
    """Chance nodes, `Decision`s and `Utility`s. `solve` finds what to choose, and when.

    - `nodes`: a network among them stands for its distributions, less any whose name a decision
      takes.
    - `name`: a title.
    - `forgetting`: whether a decision sees its parents alone (a LIMID). Otherwise it also recalls
      the earlier decisions and all that they saw.
    """

    def solve(
        self,
        given: Given | None = None,
        *,
        likelihood: Likelihoods | None = None,
        forgetting: bool | None = None,
        memory: float | str = "2GB",
    ) -> Plan:
        """The policies of greatest expected utility.

        - `given`, `likelihood`: as in a query. Every decision knows them, and a decision that is
          given is made that way.
        - `forgetting`: overrides the diagram's own setting.
        - `memory`: the budget for a policy, and for inference. Past it, `TooLarge` is raised.
        """
        given, likelihood = by_name(given), by_name(likelihood, "likelihood")
        forgetting = self.forgetting if forgetting is None else forgetting
        problem = self._pose(given, likelihood, forgetting, memory)
        solution = solving.solve(problem, self.variables)
        if math.isnan(solution.value):
            raise impossible(given, likelihood, None)
        return Plan(self, problem, solution, given, likelihood)

    def value_of_information(
        self,
        variables: Names = None,
        decision: str | None = None,
        given: Given | None = None,
        *,
        likelihood: Likelihoods | None = None,
        forgetting: bool | None = None,
        memory: float | str = "2GB",
    ) -> "Ranking":
        """How much the expected utility would rise if each chance node, alone, were observed.

        - `variables`: by default, all that can be seen in time and are not given.
        - `decision`: the node is seen just before it; by default, before every decision that it
          can precede.
        - `given`, `likelihood`, `forgetting`, `memory`: as for `solve`.
        """
        from beliefnet.network.advice.results import Ranking

        forgetting = self.forgetting if forgetting is None else forgetting
        problem = self._pose(by_name(given), by_name(likelihood, "likelihood"), forgetting, memory)
        viewers = self._viewers(problem, variables, decision, forgetting)
        base = self.solve(given, likelihood=likelihood, forgetting=forgetting, memory=memory)
        gains, exact = {}, base.exact
        with progress.task("valuing information", len(viewers)) as advance:
            for v, decisions in viewers.items():
                _, value, proved = solving.solve(_revealed(problem, v, decisions), self.variables)
                gain = value - base.expected_utility
                rounding = _NO_GAIN * abs(base.expected_utility)
                gains[self.variables[v]] = gain if gain > rounding else 0.0
                exact &= proved
                advance()
        if not exact:
            warn("some of the policies compared are not proved best, so the gains may be off")
        ranked = dict(sorted(gains.items(), key=lambda item: -item[1]))
        return Ranking("observe", "gain in expected utility", ranked)

    def _pose(
        self, given: Given, likelihood: Likelihoods, forgetting: bool, memory: float | str
    ) -> Problem:
        if not self.utilities:
            raise ModelError("the diagram has no utility, so no choice is better than another")
        return pose(self._plain, self, given, likelihood, forgetting, text.parse_size(memory))

    @cached_property
    def _plain(self) -> Problem:
        return lower(self)

    def _viewers(
        self, problem: Problem, variables: Names, decision: str | None, forgetting: bool
    ) -> dict[int, list[int]]:
        """For each chance node to be valued, the decisions that would see it."""
        names = [self.variables[d] for d in problem.sees]
        if decision is not None and decision not in names:
            raise unknown("open decision", decision, names)
        asked = self.positions(variables)
        found = {}
        for v in asked or range(len(self.nodes)):
            causes = graph.reachable(problem.parents, [v])
            able: list[int] = []
            for d in problem.sees:
                if d not in causes:
                    able.append(d)
                elif not forgetting:  # what an earlier decision saw, this one would recall
                    able.clear()
            if decision is not None:
                first = self.index(decision)
                later = able[able.index(first) :] if first in able else []
                able = later[:1] if forgetting else later
            if able and v in problem.tables and v not in problem.findings:
                found[v] = able
        refused = [self.variables[v] for v in asked if v not in found]
        if refused:
            raise BeliefnetError(
                f"only a chance node that is not given, and does not depend on "
                f"{repr(decision) if decision else 'the last decision'}, can be observed in time; "
                f"not {listing(refused)}"
            )
        return found

    def describe(self, name: str) -> str:
        """The table of the node that has this `name`, for people."""
        node = self.node(name)
        parents = [self.variable(parent) for parent in node.parents]
        if isinstance(node, Distribution):
            return node.describe(parents)
        if isinstance(node, Decision):
            return text.columns([[node.name, f"a choice of {listing(node.variable.states)}"]])
        labels = product(*(map(str, parent.states) for parent in parents))
        rows = ([*given, amount(value)] for given, value in zip(labels, node.values.flat))
        return text.columns([[*node.parents, node.name], *rows])

    def save(self, path: FilePath) -> None:
        """Write the format that `path` names. Only our own .json keeps everything."""
        if files.extension(path) == ".json":
            super().save(path)
        else:
            from beliefnet.formats import write

            write(self, path)

    def __repr__(self) -> str:
        chance = len(self.nodes) - len(self.decisions) - len(self.utilities)
        return (
            f"<InfluenceDiagram: {text.counted(chance, 'chance node')}, "
            f"{text.counted(len(self.decisions), 'decision')}, "
            f"{text.counted(len(self.utilities), 'utility', 'utilities')}>"
        )

    def __str__(self) -> str:
        rows = [["node", "kind", "parents", "states"]]
        for node in self.nodes:
            kind = "chance" if isinstance(node, Distribution) else node.kind
            states = "" if isinstance(node, Utility) else ", ".join(map(str, node.variable.states))
            rows.append([node.name, kind, ", ".join(node.parents) or "-", states])
        title = f"{text.plain(self.name)}: " if self.name else ""
        order = text.plain(", ".join(decision.name for decision in self.decisions) or "none")
        memory = "without" if self.forgetting else "with"
        head = f"{title}an influence diagram {memory} memory. Decisions in order: {order}"
        return f"{head}\n{text.columns(rows)}"


def _revealed(problem: Problem, v: int, decisions: list[int]) -> Problem:
    """A copy in which these decisions also see `v`."""
    parents, sees = list(problem.parents), dict(problem.sees)
    for decision in decisions:
        if v not in sees[decision]:
            parents[decision] += (v,)
            sees[decision] += (v,)
    return replace(problem, parents=parents, sees=sees)
