"""What solving a diagram returns. Tables that only people need are worked out on first use."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from beliefnet.core import checks, graph, text
from beliefnet.core.errors import BeliefnetError, ImpossibleEvidence, listing, unknown
from beliefnet.core.model import Drawable
from beliefnet.core.types import Bools, Document, Floats, Ints, Label
from beliefnet.decisions.expectation import Potential
from beliefnet.decisions.problem import Problem
from beliefnet.decisions.solving import Solution
from beliefnet.graphical.influence import Diagram
from beliefnet.graphical.table import Table
from beliefnet.inference.evidence import Given, Likelihoods, by_name

if TYPE_CHECKING:
    import polars as pl

    from beliefnet.network.network import Network

_MOST_LINES = 32  # of a printed policy
_CHANCE = "P(situation)"


class Plan(Drawable):
    """A policy for each open decision, and the expected utility of following them all."""

    expected_utility: float
    exact: bool
    """Whether it is proved that no other policies do better."""

    def __init__(
        self,
        diagram: Diagram,
        problem: Problem,
        solution: Solution,
        given: Given,
        likelihood: Likelihoods,
    ) -> None:
        self.diagram, self._problem = diagram, problem
        self._rules, self.expected_utility, self.exact = solution
        self.given, self.likelihood = given, likelihood

    @cached_property
    def policy(self) -> dict[str, "Policy"]:
        """By the decisions' names, in the order in which they are made."""
        return _Policies({self.diagram.variables[v]: Policy(self, v) for v in self._problem.sees})

    @cached_property
    def utilities(self) -> dict[str, float]:
        """The expectation of each utility. They add up to `expected_utility`."""
        return {
            node.name: float(self._problem.ask([], [utility], self._tables).utility)
            for node, utility in zip(self.diagram.utilities, self._problem.utilities)
        }

    @cached_property
    def network(self) -> "Network":
        """The chance nodes, and the decisions as nodes that follow the plan. It has no evidence."""
        from beliefnet.network.network import Network

        tables = dict(self._tables)
        for v, state in self._problem.fixed.items():
            tables[v] = self._problem.policy_table(v, (), np.array(state))
        names, nodes = self.diagram.variables, list(self.diagram.chance.distributions)
        for v, (scope, table) in tables.items():
            nodes[v] = Table(names[v], nodes[v].variable, table, [names[p] for p in scope[:-1]])
        kept = (node for node, own in zip(nodes, self.diagram.nodes) if own.kind != "utility")
        return Network(kept, self.diagram.name)

    @cached_property
    def marginals(self) -> dict[str, dict[Label, float]]:
        """How likely each state of each chance node and decision is, if the plan is followed."""
        names = self.network.variables
        found = self.network.query(names, self.given, likelihood=self.likelihood)
        return {name: dict(found[name]) for name in names}

    @cached_property
    def _tables(self) -> dict[int, Potential]:
        table = self._problem.policy_table
        return {v: table(v, rule.parents, rule.choices) for v, rule in self._rules.items()}

    def to_dict(self, top: int | None = None) -> Document:
        """What `decide --json` prints. With `top`, only so many of a policy's likeliest rows."""
        policies = {name: policy.to_dict(top) for name, policy in self.policy.items()}
        head = {"expected_utility": self.expected_utility, "exact": self.exact}
        return head | {"utilities": self.utilities, "policy": policies}

    def __repr__(self) -> str:
        verdict = "the best possible" if self.exact else "the best found, NOT PROVED best"
        head = f"expected utility {amount(self.expected_utility)}, {verdict}"
        if self.policy:
            head += "\nin each situation: the choice, then the expected utility of each option"
        return "\n\n".join([head, *map(repr, self.policy.values())])


class _Policies(dict[str, "Policy"]):
    def __missing__(self, name: str) -> "Policy":
        raise unknown("open decision", name, self)


@checks.public
class Policy:
    """What to choose in each situation: a state of each of `parents`, the things that matter.

    `choices` and `probabilities` have an axis for each parent; `utilities` has one more, for the
    options.
    """

    def __init__(self, plan: Plan, decision: int) -> None:
        self._plan, self._decision, self._rule = plan, decision, plan._rules[decision]
        self._variable = plan.diagram.domain[decision]
        self._above = [plan.diagram.domain[v] for v in self._rule.parents]
        self.name, self.states = self._variable.name, self._variable.states
        self.parents = tuple(variable.name for variable in self._above)
        self.choices = np.array(self.states, object)[self._rule.choices, ...]

    @property
    def probabilities(self) -> Floats:
        """How likely each situation is under the plan."""
        return self._valued[0]

    @property
    def utilities(self) -> Floats:
        """The expected total of all utilities, if the other decisions keep to the plan.

        It is NaN in a situation that cannot arise.
        """
        return self._valued[1]

    @cached_property
    def _valued(self) -> tuple[Floats, Floats]:
        problem, rule = self._plan._problem, self._rule
        keep = [*rule.parents, self._decision]
        others = {v: table for v, table in self._plan._tables.items() if v != self._decision}
        found = problem.ask(keep, problem.utilities, others)
        utilities = np.where(found.weight > 0, found.utility, np.nan)
        if rule.extremal and not found.weight.all():
            # Situations that the plan avoids are reached by earlier decisions made at random.
            earlier = graph.reachable(problem.parents, keep)
            later = {v: table for v, table in others.items() if v not in earlier}
            astray = problem.ask(keep, problem.utilities, later)
            reached = (found.weight == 0) & (astray.weight > 0)
            utilities[reached] = astray.utility[reached]
        return np.asarray(found.probability.sum(axis=-1)), utilities

    def choose(self, given: Given | None = None) -> Label:
        """The option to take in one situation.

        - `given`: a state for each of `parents`. It may hold more.
        """
        return self.states[self._rule.choices[self._row(given)]]

    def options(self, given: Given | None = None) -> dict[Label, float]:
        """The expected utility of each option in one situation, which is `given` as to `choose`."""
        utilities = self.utilities[self._row(given)]
        if np.isnan(utilities).any():
            raise ImpossibleEvidence(f"that situation does not arise for {self.name!r}")
        return dict(zip(self.states, utilities.tolist()))

    def _row(self, given: Given | None) -> tuple[int, ...]:
        known = by_name(given)
        self._plan.diagram.positions(list(known))  # refuses a misspelt name
        absent = [name for name in self.parents if name not in known]
        if absent:
            raise BeliefnetError(f"the choice of {self.name!r} depends on {listing(absent)}")
        return tuple(variable.code(known[variable.name]) for variable in self._above)

    @cached_property
    def _arises(self) -> Bools:
        return ~np.isnan(self.utilities[..., 0])

    def _situations(
        self, places: Ints
    ) -> Iterator[tuple[dict[str, Label], Label, float, list[float]]]:
        for place in places:
            row = tuple(place)
            given = {v.name: v.states[code] for v, code in zip(self._above, row)}
            chance, utilities = float(self.probabilities[row]), self.utilities[row].tolist()
            yield given, self.choices[row], chance, utilities

    def _columns(self) -> list[str]:
        return [*self.parents, self.name, _CHANCE, *(f"{self.name}={s}" for s in self.states)]

    def to_frame(self) -> "pl.DataFrame":
        """A row for each situation that can arise, with the columns of the printed table."""
        import polars as pl

        from beliefnet.data.columns.decoding import labels_of
        from beliefnet.data.columns.frames import check_names

        check_names(self._columns(), "the policy")
        arises = self._arises
        codes = np.vstack([np.argwhere(arises).T, self._rule.choices[arises]]).astype(np.int16)
        labels = map(labels_of, [*self._above, self._variable], codes)
        columns = [*labels, self.probabilities[arises], *self.utilities[arises].T]
        return pl.DataFrame(dict(zip(self._columns(), columns)))

    def to_dict(self, top: int | None = None) -> Document:
        """A row for each situation that can arise, or for the `top` likeliest; and the `total`."""
        names, places = list(map(str, self.states)), np.argwhere(self._arises)
        total = len(places)
        if top is not None:
            places = places[np.argsort(-self.probabilities[self._arises], kind="stable")[:top]]
        rows = [
            {"given": given, "choice": choice, "probability": p, "options": dict(zip(names, each))}
            for given, choice, p, each in self._situations(places)
        ]
        return {"parents": list(self.parents), "rows": rows, "total": total}

    def __repr__(self) -> str:
        places = np.argwhere(self._arises)
        rows = [
            [*map(str, given.values()), str(choice), chance, *map(amount, utilities)]
            for given, choice, chance, utilities in self._situations(places[:_MOST_LINES])
        ]
        more = len(places) - len(rows)
        table = text.columns([self._columns(), *rows])
        return table + (f"\n... and {more:,} more; a frame or JSON has them all" if more else "")


def amount(utility: float) -> str:
    """With enough digits to tell close options apart."""
    return text.number(utility, 7)
